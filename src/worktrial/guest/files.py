"""Moves files into and out of the sandbox."""

from __future__ import annotations

import contextlib
import os
import stat
import sys

from worktrial.guest import wire
from worktrial.guest.channel import Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, Iterator

if sys.platform == "win32":
    from worktrial.guest.windows_paths import check_name, exact, is_link

    _OPEN_FLAGS = os.O_BINARY
else:
    _OPEN_FLAGS = os.O_NONBLOCK  # Opening a FIFO would otherwise wait for ever.
    is_link = os.path.islink

    def exact(path: str) -> str:
        return path

    def check_name(path: str, taken: set[str]) -> None:
        """Any name of the host's will do."""


class _Refused(Exception):
    pass


def make_folder(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
    os.makedirs(exact(request["path"]), exist_ok=True)
    return {}


def read(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
    with _open_regular(exact(request["path"])) as file:
        file.seek(request["offset"])
        _send(file, request["max_bytes"], stream)
    return {}


def write(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
    with _open_regular(exact(request["path"]), writing=True) as file:
        file.writelines(stream)
    return {}


def upload(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
    """Each note names a folder or a file, and a file's data follows its note."""
    os.makedirs(exact(request["path"]), exist_ok=True)
    messages = iter(stream)
    taken: set[str] = set()
    for note in messages:
        check_name(note["path"], taken)
        path = exact(os.path.join(request["path"], note["path"]))
        if note["kind"] == "folder":
            os.makedirs(path, exist_ok=True)
            continue
        with open(path, "wb") as file:
            while file.tell() < note["size"]:
                file.write(next(messages))
        os.chmod(path, 0o755 if note["executable"] else 0o644)
    return {}


def download(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
    """Lists first and sends second, so that a folder past a limit is refused unread."""
    root = exact(request["path"])
    _unlock_folders_above(root)
    if is_link(root) or not os.path.isdir(root):
        stream.send({"path": ".", "kind": "link" if is_link(root) else "absent"})
        return {}
    entries = []
    try:
        for entry in _walk(os.path.realpath(root), "", request["exclude"]):
            entries.append(entry)
            if len(entries) > request["max_files"]:
                raise _Refused("count")
    except _Refused as refusal:
        return {"refused": str(refusal)}
    size = sum(note.get("size", 0) for note, _ in entries)
    if size > request["max_bytes"]:
        return {"refused": "size", "size": size}
    for note, source in entries:
        stream.send(note)
        if note["kind"] == "file":
            with _open_regular(source) as file:
                _send(file, note["size"], stream)
    return {}


def _walk(root: str, prefix: str, exclude: list[str]) -> Iterator[tuple[dict[str, Any], str]]:
    with os.scandir(os.path.join(root, *prefix.split("/"))) as listing:
        for item in listing:
            path = prefix + item.name
            if path in exclude:
                continue
            if len(os.fsencode(path)) > wire.MAX_PATH or path.count("/") >= wire.MAX_DEPTH:
                raise _Refused("depth")
            linked = is_link(item.path)
            source = _file_behind(item.path, root) if linked else item.path
            status = os.lstat(source)
            if linked and source == item.path:
                yield {"path": path, "kind": "link"}, source
            elif stat.S_ISDIR(status.st_mode):
                os.chmod(source, status.st_mode | 0o500)
                yield {"path": path, "kind": "folder"}, source
                yield from _walk(root, path + "/", exclude)
            elif stat.S_ISREG(status.st_mode):
                os.chmod(source, status.st_mode | 0o400)
                facts = {"size": status.st_size, "executable": bool(status.st_mode & 0o100)}
                yield {"path": path, "kind": "file", **facts}, source
            else:
                yield {"path": path, "kind": "special"}, source


def _file_behind(link: str, root: str) -> str:
    """A link to another file of the same submission counts as a copy of it. No other does."""
    if not os.path.isfile(link):
        return link
    target = os.path.realpath(link)
    return target if target.startswith(root + os.sep) else link


def _unlock_folders_above(path: str) -> None:
    """An agent must not be able to turn its failure into a fault with chmod."""
    if path != os.path.dirname(path):
        _unlock_folders_above(os.path.dirname(path))
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode) and status.st_mode & 0o500 != 0o500:
            os.chmod(path, status.st_mode | 0o500)


def _open_regular(path: str, writing: bool = False) -> BinaryIO:
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if writing else os.O_RDONLY
    descriptor = os.open(path, flags | _OPEN_FLAGS, 0o666)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"not a regular file: {path!r}")
    return os.fdopen(descriptor, "wb") if writing else os.fdopen(descriptor, "rb")


def _send(file: BinaryIO, most: int, stream: Stream) -> None:
    while most > 0:
        data = file.read(min(most, wire.CHUNK))
        if not data:
            return
        stream.send(data)
        most -= len(data)
