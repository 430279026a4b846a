"""Reads JSON that nobody vouches for, within a bound on memory, and says what is wrong with it."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from worktrial.core.errors import InputError
from worktrial.core.text import shorten, shown
from worktrial.core.units import MB, format_size

MAX_BYTES = 256 * MB  # Of whatever is held at once: a small file, a line, one sample.
AGAIN = "Copy it again, as its tool wrote it."
_MAX_VALUES = 10_000_000
_LAST_TOKEN = re.compile(r"[\w.+\\-]{0,12}\s*")
_HEAD = 8192
_Model = TypeVar("_Model", bound=BaseModel)
_MARK_BYTES = codecs.BOM_UTF8 + codecs.BOM_UTF16


@contextmanager
def opened(path: Path, offset: int = 0) -> Iterator[tuple[io.TextIOWrapper, int]]:
    """The text from a byte offset on, and where it starts, which is after any byte order mark."""
    if not path.is_file():  # Opening a pipe would wait for ever.
        raise InputError(f"{shown(path)}: {'not a file' if path.exists() else 'no such file'}.")
    try:
        with path.open("rb") as file:
            first = file.read(8)
            unmarked = first.lstrip(_MARK_BYTES)
            start = file.seek(max(offset, len(first) - len(unmarked)))
            yield io.TextIOWrapper(file, json.detect_encoding(unmarked), newline="\n"), start
    except UnicodeDecodeError:
        raise InputError(f"{shown(path)}: is not UTF-8 text, or is cut short. {AGAIN}") from None
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot be read: {error.strerror}.") from None


def head_of(path: Path, size: int = _HEAD) -> str:
    """The start of a file, by which to recognise it. Empty if it cannot be read."""
    try:
        with opened(path) as (text, _):
            text.reconfigure(errors="replace")
            return text.read(size)
    except InputError:
        return ""


def read_json(path: Path) -> Any:
    with opened(path) as (text, _):
        if path.stat().st_size > MAX_BYTES:
            raise too_large(path, "the file")
        return parsed(text.read(), path)


def read_as(shape: type[_Model], path: Path) -> _Model:
    with understood(path, ""):
        return shape.model_validate(read_json(path))


def json_lines(path: Path) -> Iterator[tuple[int, int, Any]]:
    """The number, the byte offset and the value of each line that is not blank."""
    with opened(path) as (text, start):
        offset = start
        for number, line in enumerate(iter(lambda: text.readline(MAX_BYTES + 1), ""), 1):
            if not line.isspace():
                yield number, offset, parsed(line, path, f"line {number:,}")
            offset += len(line.encode(text.encoding))


def json_line_at(path: Path, offset: int) -> Any:
    with opened(path, offset) as (text, _):
        return parsed(text.readline(MAX_BYTES + 1), path, f"the line at byte {offset:,}")


def parsed(text: str | bytes, path: Path, place: str = "") -> Any:
    """`place` names the part of the file that the text is, unless it is all of it."""
    refuse_if_too_large(text, path, place or "the file")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = place or f"line {error.lineno:,}"
        why = "is cut short" if ends_early(error) else f"is not JSON ({error.msg})"
        if not text.strip():
            where, why = place or "the file", "is empty"
    except (RecursionError, ValueError):
        where, why = place or "the file", "is not JSON that can be read"
    raise InputError(f"{shown(path)}: {where} {why}. {AGAIN}")


def ends_early(error: json.JSONDecodeError) -> bool:
    """Whether more text could mend it. The end may fall within a word, a number or an escape."""
    in_a_token = bool(_LAST_TOKEN.fullmatch(error.doc, error.pos))
    return in_a_token or error.msg.startswith("Unterminated string")


def refuse_if_too_large(text: str | bytes, path: Path, place: str) -> None:
    """Text such as `[],[],[],` takes twenty times its size once it is parsed."""
    if len(text) > MAX_BYTES:
        raise too_large(path, place)
    if len(text) > _MAX_VALUES:
        marks = (
            sum(map(text.count, b",[{")) if isinstance(text, bytes) else sum(map(text.count, ",[{"))
        )
        if marks > _MAX_VALUES:
            raise InputError(
                f"{shown(path)}: {place} holds more than the limit of {_MAX_VALUES:,} values for "
                "one record. Leave it out, or give its scores as a table."
            )


def too_large(path: Path, place: str) -> InputError:
    return InputError(
        f"{shown(path)}: {place} is larger than the limit of {format_size(MAX_BYTES)} for one "
        "record. Leave it out, or give its scores as a table."
    )


@contextmanager
def understood(path: Path, place: str) -> Iterator[None]:
    """The boundary within which a log's values are taken to be of the types that they should be."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        if first["type"] == "missing":
            raise _misshapen(path, place, f"'{key}' is missing") from None
        wanted = "should be an object" if first["type"] == "model_type" else first["msg"]
        wanted = wanted.removeprefix("Input ").removeprefix("Value error, ")
        found = shorten(repr(first["input"]), 60)
        raise _misshapen(path, place, f"{key and repr(key)} is {found}: {wanted}".strip()) from None
    except KeyError as error:
        raise _misshapen(path, place, f"{error} is missing") from None
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError) as error:
        why = shorten(str(error), 120)
        raise _misshapen(path, place, f"a value is not of the kind expected ({why})") from None
    except RecursionError:
        raise _misshapen(path, place, "it is nested too deeply") from None


def _misshapen(path: Path, place: str, problem: str) -> InputError:
    where = ", ".join(filter(None, (shown(path), place)))
    return InputError(
        f"{where}: {problem}. Mend that, or copy the file again as its tool wrote it."
    )
