"""Writes that a crash cannot tear, and reads that name what is damaged.

Whatever decides a trial's row must be read through here, or the index will not see it change.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from worktrial.core.appending import append_lines
from worktrial.core.errors import InputError
from worktrial.core.text import shown
from worktrial.store.stamps import note_read

Model = TypeVar("Model", bound=BaseModel)

_REDO = "move it away and run again to redo that step"
_HALF_PAIR = re.compile("[\ud800-\udfff]")


def _encode(record: BaseModel, indent: int | None) -> bytes:
    # JSON from a sandbox can spell half a surrogate pair, which UTF-8 cannot.
    text = json.dumps(record.model_dump(), ensure_ascii=False, default=_iso_time)
    data = _HALF_PAIR.sub("\ufffd", text).encode()
    if indent:  # Python's own indenting is slow. A record that is nested too deeply goes without.
        with contextlib.suppress(ValueError):
            data = to_json(from_json(data), indent=indent)
    return data + b"\n"


def encode_large(record: BaseModel) -> bytes:
    """With no copy of it as Python's objects, unless it holds a file name that is not UTF-8."""
    try:
        return record.model_dump_json(indent=1).encode() + b"\n"
    except ValueError:
        return _encode(record, indent=1)


def _iso_time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")


def write_record(path: Path, record: BaseModel, *, derived: bool = False) -> None:
    write_whole(path, _encode(record, indent=1), derived=derived)


def write_whole(path: Path, data: bytes, *, derived: bool = False) -> None:
    """Afterwards the file is on the disk, whole. Until then it does not exist.

    One that is `derived` can be made again, so a power cut may still take it, though never a part.
    """
    folder, name = os.path.split(path)
    unfinished = os.path.join(folder, f".{name}.part")
    try:
        with open(unfinished, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(unfinished)
        raise OSError(error.errno, error.strerror, shown(path)) from None
    os.rename(unfinished, path)
    if not derived:
        sync(folder or ".")


def append_record(path: Path, record: BaseModel) -> None:
    append_lines(path, _encode(record, indent=None))


def sync(path: Path | str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_record(path: Path | str, model: type[Model], mend: str = _REDO) -> Model | None:
    content = read_whole(path)
    return None if content is None else parse_record(content, path, model, mend)


def read_whole(path: Path | str) -> bytes | None:
    note_read(path)
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"{shown(Path(path))}: cannot be read: {error.strerror}.") from None


def parse_record(content: bytes, path: Path | str, model: type[Model], mend: str = _REDO) -> Model:
    try:
        with contextlib.suppress(ValidationError):  # The quick way. The other says more.
            return model.model_validate_json(content)
        parsed = json.loads(content)
        json.dumps(parsed, ensure_ascii=False).encode()  # Raises on half a pair, never written.
        return model.model_validate(parsed)
    except (ValueError, RecursionError) as error:
        detail = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise InputError(
            f"{shown(Path(path))}: damaged ({detail}). Restore it from a copy, or {mend}."
        ) from None


def read_lines(path: Path, model: type[Model]) -> Iterator[Model]:
    """A line that a crash tore is passed over."""
    note_read(path)
    if not path.exists():
        return
    with path.open("rb") as file:
        for line in file:
            try:
                yield model.model_validate_json(line)
            except ValidationError:
                continue


def numbered(folder: Path, prefix: str, suffix: str = "") -> list[int]:
    """The numbers N of the entries named PREFIX-N SUFFIX, in order."""
    return numbers_in(listing(folder), prefix, suffix)


def listing(folder: Path | str) -> list[str]:
    note_read(folder)
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def folders_in(folder: str) -> list[str]:
    """The names of those that are not hidden, in order."""
    note_read(folder)
    try:
        with os.scandir(folder) as entries:
            return sorted(each.name for each in entries if each.name[0] != "." and _is_folder(each))
    except OSError:
        return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    if not entry.is_symlink():
        return entry.is_dir()
    note_read(entry.path)  # What it leads to may come and go.
    return os.path.isdir(entry)


def numbers_in(names: list[str], prefix: str, suffix: str = "") -> list[int]:
    matches = map(_numbering(prefix, suffix).fullmatch, names)
    return sorted(int(match[1]) for match in matches if match)


@cache
def _numbering(prefix: str, suffix: str) -> re.Pattern[str]:
    return re.compile(rf"{prefix}-([1-9][0-9]*){re.escape(suffix)}")


def make_next(folder: Path, prefix: str) -> int:
    """Make the folder PREFIX-N with the next number, and return that."""
    number = max(numbered(folder, prefix), default=0) + 1
    (folder / f"{prefix}-{number}").mkdir()
    return number
