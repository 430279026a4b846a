"""A task's files on their way to a service, and the service's on their way back."""

import base64
import errno
import mimetypes
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worktrial.plugins import AgentCrashed, Fault, Tree
from worktrial.plugins.files import text_or_none
from worktrial.plugins.text import MB, format_size, shorten

MAX_SENT = 32 * MB
MAX_IN_MESSAGE = 1 * MB
MAX_RETURNED = 10_000
_NAMES_FAULT = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EILSEQ)
_UNSAFE = re.compile(r"[\x00-\x1f\\\ud800-\udfff]|^[A-Za-z]:")


@dataclass(frozen=True)
class File:
    name: str  # With forward slashes, from the task's `input` or `output`.
    content: bytes
    text: str | None = None  # Of a task's file that is text, in whatever encoding.

    @property
    def media_type(self) -> str:
        plain = "application/octet-stream" if self.text is None else "text/plain"
        return mimetypes.guess_type(self.name)[0] or plain

    def as_json(self) -> dict[str, str | None]:
        coded = base64.b64encode(self.content).decode()
        return {
            "name": self.name,
            "media_type": self.media_type,
            "base64": coded,
            "text": self.text,
        }


def has_files(folder: Path) -> bool:
    return folder.is_dir() and bool(os.listdir(folder))


def read_files(folder: Path) -> list[File]:
    if (tree := Tree.scan(folder)).size > MAX_SENT:
        raise Fault(
            "service",
            f"the task's files hold {format_size(tree.size)}, and a request may carry "
            f"{format_size(MAX_SENT)}. If the service has them already, "
            "add `settings: {send_files: false}`.",
            lasting=True,
        )
    contents = ((entry.path, entry.source.read_bytes()) for entry in tree.files())
    return [File(name, content, text_or_none(content)) for name, content in contents]


def as_appendix(files: Sequence[File]) -> str:
    """For the end of a message, where the request has no place for files."""
    unfit = next((f"input/{file.name} is not text" for file in files if file.text is None), "")
    if sum(len(file.content) for file in files) > MAX_IN_MESSAGE:
        unfit = f"input/ holds more than {format_size(MAX_IN_MESSAGE)}"
    if unfit:
        raise Fault(
            "service",
            f"{unfit}, so the task's files cannot go in the message. "
            'Add files: "{{files}}" to `request`, and have the service read it.',
            lasting=True,
        )
    parts = []
    for file in files:
        text = file.text or ""
        fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
        body = text.removesuffix("\n")
        parts.append(f"\n\nThe file input/{file.name}:\n{fence}\n{body}\n{fence}")
    return "".join(parts)


def files_in(listed: Any) -> list[File] | None:
    """From `[{name, text | base64}]`. None if it has another shape."""
    if not isinstance(listed, list):
        return None
    files = []
    for item in listed:
        match item:
            case {"name": str(name), "base64": str(coded)}:
                try:
                    content = base64.b64decode("".join(coded.split()), validate=True)
                except ValueError:
                    raise AgentCrashed(f"Its file {shorten(name, 80)!r} is not base64.") from None
                files.append(File(name, content))
            case {"name": str(name), "text": str(text)}:
                files.append(File(name, text.encode(errors="replace")))
            case _:
                return None
    return files


def write_files(folder: Path, files: Sequence[File]) -> None:
    if len(files) > MAX_RETURNED:
        raise AgentCrashed(f"It returned more than {MAX_RETURNED:,} files.")
    for file in files:
        # Instructions speak of output/NAME, so a service may well use that name.
        parts = file.name.removeprefix("./").removeprefix("output/").split("/")
        refusal = AgentCrashed(
            f"It returned a file named {shorten(file.name, 80)!r}, which no output can be."
        )
        if _UNSAFE.search(file.name) or {"", ".", ".."} & set(parts) or len(parts) > 64:
            raise refusal
        try:
            path = folder.joinpath(*parts)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.content)
        except OSError as error:
            if error.errno in _NAMES_FAULT:
                raise refusal from None
            raise
