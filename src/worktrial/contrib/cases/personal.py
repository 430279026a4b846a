"""Points out personal data and secrets in texts and files, and replaces them.

    found = [*find(instruction), *find(Path("in.xlsx")), *find(Path("out.docx"))]
    replacer = Replacer(found)
    replacer.text(instruction)            # Also for a label, an id, or a file's name.
    left = replacer.file(source, target)  # Why the copy may still hold some, as sentences' ends.

A `str` is a text, and a `Path` a file with its name. A `Finding` has a `kind`, such as "email
address", and a `value`, which is the secret itself and must not be stored. One of the kind `UNREAD`
says instead what could not be searched, in words that follow the file's name.

A name is known only by its column, so give the `Replacer` all that was found in a case, or in all
cases, before it rewrites any part. Neither raises an error for a damaged file.
"""

import contextlib
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from worktrial.contrib.cases import personal_office as office
from worktrial.contrib.cases.personal_stand_ins import stand_in
from worktrial.contrib.cases.personal_values import NAME, Finding, Known, in_rows, in_text, labelled
from worktrial.plugins import InputError
from worktrial.plugins.files import (
    BadFile,
    CannotRead,
    content_of,
    decode,
    encoding_of,
    read_table,
    read_workbook,
    reading_as,
    refuse_larger,
    rows_of,
    text_or_none,
)
from worktrial.plugins.text import MB, format_size, shown

__all__ = ["UNREAD", "Finding", "Replacer", "find"]

UNREAD = "unread"
MAX_BYTES = 64 * MB  # Of a file, and of an Office file unpacked.
_JSON = (".json", ".jsonl", ".ndjson", ".ipynb")
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"'


def find(source: str | Path) -> list[Finding]:
    """Each value once."""
    found = list(in_text(source if isinstance(source, str) else source.stem))
    if isinstance(source, Path):
        try:
            with reading_as(_kind_of(source)):
                for finding in _in_file(source):
                    found.append(finding)
        except (BadFile, CannotRead) as error:
            found.append(Finding(UNREAD, str(error)))
    return list(dict.fromkeys(found))


def _kind_of(path: Path) -> str:
    """Raises `BadFile` for one that is too large."""
    if path.stat().st_size > MAX_BYTES:
        raise BadFile(f"is larger than {format_size(MAX_BYTES)}")
    if path.suffix.lower() in office.SUFFIXES:
        refuse_larger(path, "an Office file", MAX_BYTES)
        return "an Office file"
    with path.open("rb") as file:
        return "a PDF" if file.read(5) == b"%PDF-" else "text"


def _in_file(path: Path) -> Iterator[Finding]:
    kind, suffix = _kind_of(path), path.suffix.lower()
    if kind == "a PDF":
        from pypdf import PdfReader

        yield from in_text(content_of(path, "file.pdf").everything)
        reader = PdfReader(path)
        yield from labelled("author", str((reader.metadata and reader.metadata.author) or ""))
        if any(page.images.keys() for page in reader.pages):
            raise BadFile("has pictures, which cannot be searched")
    elif kind == "an Office file":
        yield from office.search(data := path.read_bytes())
        if suffix.startswith(".xl"):
            for sheet in read_workbook(path, MAX_BYTES, trusted=True).every_sheet.values():
                yield from in_rows(sheet.every_row())
        office.refuse_unread(data)
    elif (text := text_or_none(path.read_bytes())) is None:
        raise BadFile("is a picture or another kind of file that cannot be searched")
    elif suffix in _JSON:
        yield from in_text(re.sub(_JSON_STRING, lambda one: f'"{_unquoted(one[0])}"', text))
        for name, value in re.findall(rf"({_JSON_STRING})\s*:\s*({_JSON_STRING}|\d+)", text):
            yield from labelled(_unquoted(name), _unquoted(value))
    else:
        yield from in_text(text)
        with contextlib.suppress(BadFile):  # Most texts are no table.
            table = read_table(text)
            yield from in_rows(cells for _, cells in rows_of(table.text, table.delimiter))


def _unquoted(token: str) -> str:
    try:
        return str(json.loads(token))
    except ValueError:
        return token


class Replacer:
    """Stand-ins follow from a secret key, so nothing is kept of the originals."""

    def __init__(self, found: Iterable[Finding], key: bytes | None = None) -> None:
        """Without a `key`, the user's own is used, which is made on first use."""
        self._known = Known(one for one in found if one.kind != UNREAD)
        self._key = key or _users_key()

    def text(self, text: str) -> str:
        """Of the same length, so that it fits the runs of a paragraph or a fixed-width line."""
        pieces, done = [], 0
        for start, end, kind in self._known.spans(text):
            pieces += [text[done:start], stand_in(kind, text[start:end], self._key)]
            done = end
        return "".join([*pieces, text[done:]])

    def file(self, source: Path, target: Path) -> list[str]:
        """Writes `target`, which may be `source`. What cannot be rewritten is copied as it is."""
        found = find(source)
        left = [one.value for one in found if one.kind == UNREAD]
        try:
            with reading_as(kind := _kind_of(source)):
                if kind == "a PDF":
                    text = content_of(source, "file.pdf").everything
                    if kinds := sorted({kind for *_, kind in self._known.spans(text)}):
                        left.append(f"is a PDF, so it keeps what it has: {', '.join(kinds)}")
                    data = source.read_bytes()
                elif kind == "an Office file":
                    data = office.rewrite(source.read_bytes(), self.text)
                else:
                    data = self._plain(source.read_bytes(), source.suffix.lower() in _JSON)
        except BadFile as error:
            if source != target:
                shutil.copyfile(source, target)
            return left or [str(error)]
        target.write_bytes(data)
        if any(one.kind == NAME and self._known.keeps_some_of(one.value) for one in found):
            left.append("keeps a name that is also an everyday word, such as May or Price")
        return left

    def _plain(self, data: bytes, is_json: bool) -> bytes:
        decode(data)  # Refuses what is not text.
        text = data.decode(encoding := encoding_of(data))
        new = re.sub(rf"{_JSON_STRING}|[\d.]+", self._json, text) if is_json else self.text(text)
        try:
            return data if new == text else new.encode(encoding)
        except UnicodeEncodeError:  # An old code page may lack a stand-in's letter.
            return new.encode("utf-8-sig")

    def _json(self, token: re.Match[str]) -> str:
        """A string is decoded first, since an escape would hide a letter."""
        old = _unquoted(token[0]) if token[0][0] == '"' else token[0]
        if (new := self.text(old)) == old:
            return token[0]
        return new if old == token[0] else json.dumps(new, ensure_ascii=token[0].isascii())


def _users_key() -> bytes:
    """It is not in the cache, which people empty, nor among the tasks, which they share."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    path = Path(state, "worktrial", "stand-ins.key")
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as new:  # Mode 600.
                new.write(secrets.token_hex(32).encode())
                with contextlib.suppress(FileExistsError):  # Another import was first.
                    os.link(new.name, path)
        key = path.read_bytes().strip()
    except OSError as error:
        raise InputError(f"{shown(path)}: {error.strerror}. Set XDG_STATE_HOME.") from None
    if len(key) < 32:
        raise InputError(f"{shown(path)}: too short to be a key. Restore it, or delete it.")
    return key
