"""Walks a JSON file of any size, holding one value of it at a time."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from worktrial.core.errors import InputError
from worktrial.core.text import shown
from worktrial.results.logs import jsonfile
from worktrial.results.logs.jsonfile import AGAIN, ends_early, opened, refuse_if_too_large

_FIRST_PIECE = 2**16
_PIECE = 2**22
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class JsonStream:
    """After each of `each_key`, take its `value` or go through its `items`."""

    def __init__(self, path: Path, file: io.TextIOWrapper, offset: int) -> None:
        self._path, self._file = path, file
        self._text, self._at = "", 0
        self._counted, self._offset = 0, offset  # A place in the text, and its byte in the file.
        self._lines_before = 0
        self._piece = _FIRST_PIECE

    def each_key(self) -> Iterator[str]:
        for _ in self._between("{", "}"):
            if self._next() != '"':
                raise self._not_json("Expecting a key")
            key = self.value()
            self._take(":")
            yield key

    def items(self) -> Iterator[tuple[int, Any]]:
        """Each with its byte offset, for `value_at`. Null is an empty list."""
        if self._next() == "n" and self.value() is None:
            return
        for _ in self._between("[", "]"):
            self._next()
            yield self._byte(), self.value()

    def skip(self) -> None:
        if self._next() != "[":
            self.value()
            return
        for _ in self.items():
            pass

    def value(self) -> Any:
        self._next()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                # A number at the very end of the text may go on after it.
                if end + len("e+") < len(self._text) or not isinstance(value, int | float):
                    self._at = end
                    return value
                length = end - self._at
                if not self._read_on():
                    self._at += length
                    return value
            except json.JSONDecodeError as error:
                if not ends_early(error):
                    self._at = error.pos
                    raise self._not_json(error.msg) from None
                if not self._read_on():
                    raise self._cut_short() from None
            except (RecursionError, ValueError):
                raise self._not_json("too deep or too long") from None

    def end(self) -> None:
        if self._next():
            raise self._not_json("there is more after its end")

    def _between(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self._next() == closing:
            self._take(closing)
            return
        yield
        while self._take("," + closing) == ",":
            yield

    def _take(self, marks: str) -> str:
        if not (mark := self._next()):
            raise self._cut_short()
        if mark not in marks:
            raise self._not_json(f"Expecting {' or '.join(map(repr, marks))}")
        self._at += 1
        return mark

    def _next(self) -> str:
        """The next character that is not space, or nothing at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _byte(self) -> int:
        self._offset += len(self._text[self._counted : self._at].encode(self._file.encoding))
        self._counted = self._at
        return self._offset

    def _read_on(self) -> bool:
        """Drops what was taken. A long value doubles the text, so it is parsed but a few times."""
        self._byte()
        self._lines_before = self._line() - 1
        self._text, self._at, self._counted = self._text[self._at :], 0, 0
        room = jsonfile.MAX_BYTES + 1 - len(self._text)
        more = self._file.read(min(max(self._piece, len(self._text)), room))
        self._text, self._piece = self._text + more, min(2 * self._piece, _PIECE)
        if not room or len(self._text) > _PIECE:
            # Of the text that has just been read, only the start may belong to this value.
            known = self._text[: len(self._text) - len(more)]
            refuse_if_too_large(known, self._path, f"the value at line {self._line():,}")
        return bool(more)

    def _line(self) -> int:
        return self._lines_before + self._text.count("\n", 0, self._at) + 1

    def _not_json(self, why: str) -> InputError:
        if not self._next():
            return self._cut_short()
        return InputError(
            f"{shown(self._path)}: line {self._line():,} is not JSON ({why}). {AGAIN}"
        )

    def _cut_short(self) -> InputError:
        self._at = len(self._text)
        return InputError(f"{shown(self._path)}: is cut short at line {self._line():,}. {AGAIN}")


@contextmanager
def streamed(path: Path) -> Iterator[JsonStream]:
    """The caller takes all of the file's one value."""
    with opened(path) as (file, start):
        stream = JsonStream(path, file, start)
        yield stream
        stream.end()


def value_at(path: Path, offset: int) -> Any:
    with opened(path, offset) as (file, start):
        return JsonStream(path, file, start).value()
