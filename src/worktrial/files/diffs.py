"""Reads a unified diff, with git's extensions, for showing. It may be huge, damaged or hostile."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Literal

from worktrial.core.text import printable, shorten
from worktrial.core.units import MB, plural

SUFFIXES = (".diff", ".patch")
MAX_DIFFS, MAX_FILES = 5, 500
MAX_LINES, MAX_LINES_A_FILE, MAX_LETTERS = 5000, 1000, 500  # That are kept.
MAX_READ_LINES, MAX_READ_BYTES = 200_000, 32 * MB  # That are counted.
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_MODES = {"100755": "executable", "120000": "link", "160000": "submodule"}

Kind = Literal["hunk", "same", "added", "removed", "note"]
_KINDS: dict[str, Kind] = {" ": "same", "": "same", "+": "added", "-": "removed"}


@dataclass(frozen=True)
class Line:
    kind: Kind
    text: str
    old: int | None = None  # Its number in each version of the file.
    new: int | None = None

    @property
    def sign(self) -> str:
        return {"added": "+", "removed": "-"}.get(self.kind, " ")


@dataclass
class ChangedFile:
    path: str = ""
    status: Literal["changed", "new", "deleted", "renamed", "copied"] = "changed"
    old_path: str | None = None
    old_mode: str | None = None
    new_mode: str | None = None
    binary: bool = False
    added: int = 0
    removed: int = 0
    lines: list[Line] = field(default_factory=list)
    lines_left_out: int = 0

    @property
    def remark(self) -> str:
        """What happened to it, besides its lines."""
        words = [f"{self.status} from {self.old_path}" if self.old_path else self.status]
        if self.old_mode and self.new_mode:
            words.append(f"mode {self.old_mode} to {self.new_mode}")
        else:
            words.append(_MODES.get(self.new_mode or "", ""))
        return ", ".join(w for w in (*words, "binary" * self.binary) if w not in ("", "changed"))


@dataclass
class Diff:
    name: str
    files: list[ChangedFile] = field(default_factory=list)
    files_changed: int = 0  # With those that are not listed.
    added: int = 0
    removed: int = 0
    is_whole: bool = True  # Otherwise the counts are of its start.

    @property
    def summary(self) -> str:
        if self.is_whole and not self.files:
            return "No changes."
        counts = f"{plural(self.added, 'line')} added, {self.removed:,} removed"
        told = f"{plural(self.files_changed, 'file')} changed: {counts}."
        told += " That is only its start, as it is too large to read." * (not self.is_whole)
        return told + f" The first {MAX_FILES} files are listed." * (self.files_changed > MAX_FILES)

    def shortened(self, room: int) -> "Diff":
        """To so many lines, which are shared so that one long file does not hide the others."""
        shown = [0] * len(self.files)
        for share in (room // 8, room):
            for n, file in enumerate(self.files):
                more = min(len(file.lines) - shown[n], share, room)
                shown[n], room = shown[n] + more, room - more
        files = [
            replace(
                one, lines=one.lines[:n], lines_left_out=one.lines_left_out + len(one.lines) - n
            )
            for one, n in zip(self.files, shown, strict=True)
        ]
        return replace(self, files=files)


def diffs_in(folder: Path | None) -> list[Diff]:
    """Of a submission. No link is followed."""
    paths = (
        Path(at, name) for at, _, names in (os.walk(folder) if folder else ()) for name in names
    )
    named = sorted(path for path in paths if path.suffix.lower() in SUFFIXES)
    plain = islice((path for path in named if not path.is_symlink() and path.is_file()), MAX_DIFFS)
    return [diff for path in plain if (diff := read_diff(path, os.path.relpath(path, folder)))]


def read_diff(path: Path, name: str, hide: Callable[[str], str] = str) -> Diff | None:
    """None if it holds something else. `hide` is applied to all text."""
    reader = _Reader(Diff(printable(name)), hide)
    with path.open("rb") as file:
        for line in _lines(file):
            reader.take(line)
        reader.diff.is_whole = not file.read(1)
    for changed in reader.diff.files:  # A carriage return is news only if some lines lack it.
        is_crlf = all(one.text.endswith("\r") for one in changed.lines if one.old or one.new)
        texts = (one.text.removesuffix("\r" * is_crlf) for one in changed.lines)
        changed.lines = [
            replace(one, text=printable(text))
            for one, text in zip(changed.lines, texts, strict=True)
        ]
    return reader.diff if reader.diff.files or path.stat().st_size <= 1 else None


def _lines(file: BinaryIO) -> Iterator[str]:
    """Of a very long line, only the start."""
    is_a_start = True
    for _ in range(MAX_READ_LINES):
        if file.tell() >= MAX_READ_BYTES or not (piece := file.readline(20_000)):
            return
        if is_a_start:
            yield piece.removesuffix(b"\n").decode(errors="backslashreplace")
        is_a_start = piece.endswith(b"\n")


class _Reader:
    def __init__(self, diff: Diff, hide: Callable[[str], str]) -> None:
        self.diff, self._hide, self._room = diff, hide, MAX_LINES
        self._file, self._in_header = ChangedFile(), False
        self._old = self._new = range(0)  # The numbers of the lines that the hunk still has.

    def take(self, line: str) -> None:
        kind = _KINDS.get(line[:1].strip("\r"))
        if kind and (self._old or kind == "added") and (self._new or kind == "removed"):
            self._take_content(kind, line[1:])
        elif line.startswith("\\ "):
            self._keep("note", "No newline at the end of the file")
        else:
            self._old = self._new = range(0)
            self._take_header(line.removesuffix("\r"))

    def _take_content(self, kind: Kind, text: str) -> None:
        old = new = None
        if kind != "added":
            old, self._old = self._old[0], self._old[1:]
        if kind != "removed":
            new, self._new = self._new[0], self._new[1:]
        for counts in (self._file, self.diff):
            counts.added += old is None
            counts.removed += new is None
        self._keep(kind, text, old, new)

    def _keep(self, kind: Kind, text: str, old: int | None = None, new: int | None = None) -> None:
        if self._room and len(self._file.lines) < MAX_LINES_A_FILE:
            self._room -= 1
            self._file.lines.append(Line(kind, shorten(self._hide(text), MAX_LETTERS), old, new))
        else:
            self._file.lines_left_out += 1

    def _take_header(self, line: str) -> None:
        file = self._file
        if line.startswith("diff --git "):
            both = line.removeprefix("diff --git ")  # They differ only if a later line says so.
            self._begin(self._path(both[len(both) // 2 + 1 :], "b/"))
        elif line.startswith("--- ") and not self._in_header:
            self._begin(self._path(line[4:], "a/"))
        elif hunk := _HUNK.match(line):
            old, olds, new, news = (int(number or 1) for number in hunk.groups())
            self._old, self._new = range(old, old + olds), range(new, new + news)
            self._in_header = False
            self._keep("hunk", line)
        elif not self._in_header:
            return
        elif line.startswith("+++ "):
            if (path := self._path(line[4:], "b/")) == "/dev/null":
                file.status = "deleted"
            elif not file.old_path:
                file.status, file.path = "new" if file.path == "/dev/null" else file.status, path
        elif moved := re.match(r"(rename|copy) (from|to) (.*)", line):
            file.status = "renamed" if moved[1] == "rename" else "copied"
            setattr(file, "old_path" if moved[2] == "from" else "path", self._path(moved[3]))
        elif mode := re.fullmatch(r"(old|new|deleted)( file)? mode (\d{6})", line):
            setattr(file, "new_mode" if mode[1] == "new" else "old_mode", mode[3])
            if mode[2]:
                file.status = "new" if mode[1] == "new" else "deleted"
        elif line.startswith(("GIT binary patch", "Binary files ")):
            file.binary = True

    def _begin(self, path: str) -> None:
        self._file, self._in_header = ChangedFile(path), True
        self.diff.files_changed += 1
        if len(self.diff.files) < MAX_FILES:
            self.diff.files.append(self._file)

    def _path(self, written: str, prefix: str = "") -> str:
        """git quotes an unusual name as C would, and `diff -u` puts a tab and a time after it."""
        path = written.partition("\t")[0]
        if re.fullmatch(r'"(?:[^\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*+', path[:-1]):
            path = codecs.escape_decode(path[1:-1].encode())[0].decode(errors="backslashreplace")
        path = printable(self._hide(path.removeprefix(prefix))).replace("\n", "\\n")
        return shorten(path, MAX_LETTERS)
