"""Writes that a crash cannot tear, and reads that name what is damaged."""

import json
import os
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from worktrial.core.errors import InputError
from worktrial.core.text import shown

Model = TypeVar("Model", bound=BaseModel)

_HALF_PAIR = re.compile("[\ud800-\udfff]")


def _encode(record: BaseModel, indent: int | None) -> bytes:
    # JSON from a sandbox can spell half a surrogate pair, which UTF-8 cannot.
    text = json.dumps(record.model_dump(), indent=indent, ensure_ascii=False, default=_iso_time)
    return _HALF_PAIR.sub("\ufffd", text).encode() + b"\n"


def _iso_time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")


def write_record(path: Path, record: BaseModel) -> None:
    write_whole(path, _encode(record, indent=1))


def write_whole(path: Path, data: bytes) -> None:
    """Afterwards the file is on the disk, whole. Until then it does not exist."""
    unfinished = path.with_name(f".{path.name}.part")
    with unfinished.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    unfinished.rename(path)
    sync(path.parent)


def append_record(path: Path, record: BaseModel) -> None:
    with path.open("ab") as file:
        file.write(_encode(record, indent=None))


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_record(path: Path, model: type[Model]) -> Model | None:
    try:
        return model.model_validate(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        detail = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise InputError(
            f"{shown(path)}: damaged ({detail}). Restore it from a copy, or move it away "
            "and run again to redo that step."
        ) from None


def read_lines(path: Path, model: type[Model]) -> Iterator[Model]:
    """A line that a crash tore is passed over."""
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
    pattern = re.compile(rf"{prefix}-([1-9][0-9]*){re.escape(suffix)}")
    names = os.listdir(folder) if folder.is_dir() else []
    return sorted(int(match[1]) for match in map(pattern.fullmatch, names) if match)


def make_next(folder: Path, prefix: str) -> int:
    """Make the folder PREFIX-N with the next number, and return that."""
    number = max(numbered(folder, prefix), default=0) + 1
    (folder / f"{prefix}-{number}").mkdir(parents=True)
    return number
