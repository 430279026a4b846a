"""Which files some work has read, and whether they are still as they were then."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

# File times are coarse, on FAT to 2 s. So what changed this lately may change again unnoticed.
SETTLING_NS = 3 * 10**9


@dataclass
class Reads:
    stamps: dict[str, int] = field(default_factory=dict)  # By path, from just before it was read.
    settled: bool = True  # Any later change to them will change a stamp.


_reads: ContextVar[Reads | None] = ContextVar("reads", default=None)


@contextlib.contextmanager
def noting_reads() -> Iterator[Reads]:
    """Of every file and folder that `store.files` reads, or looks for in vain."""
    token = _reads.set(reads := Reads())
    try:
        yield reads
    finally:
        _reads.reset(token)


def note_read(path: Path | str) -> None:
    if (reads := _reads.get()) is None or (name := str(path)) in reads.stamps:
        return
    now = time.time_ns()
    try:
        status = os.stat(name)
    except OSError as error:
        reads.stamps[name] = error.errno or 0
        return
    reads.stamps[name] = _stamp(status)
    if min(abs(now - status.st_ctime_ns), abs(now - status.st_mtime_ns)) < SETTLING_NS:
        reads.settled = False


def stamp_of(path: Path | str | bytes, within: int | None = None) -> int:
    """`within` is an open folder, from which a relative path is found more quickly."""
    try:
        return _stamp(os.stat(path, dir_fd=within))
    except OSError as error:
        return error.errno or 0


def stamps_in(folder: Path, paths: Iterable[str | bytes]) -> list[int]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        return [stamp_of(path, handle) for path in paths]
    finally:
        os.close(handle)


def _stamp(status: os.stat_result) -> int:
    """A program can put a file's mtime back, as `cp -p` does, but not its ctime."""
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino))
