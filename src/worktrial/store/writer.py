"""A run's one writer: its lock, and the notes in that of which trials it has in hand.

Records cannot tell a try that is running from one whose runner was killed. The notes can, since
each writer starts them afresh, and they count only while it holds the lock.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from worktrial.core.errors import InputError
from worktrial.core.text import shown
from worktrial.core.units import MB

LOCK = ".lock"
_QUEUED = "queued"
_MAX_NOTES = 256 * MB

Stage = Literal["waiting", "running", "done"]


class Notes:
    """Without a lock, they go nowhere."""

    def __init__(self, lock: IO[bytes] | None = None) -> None:
        self._lock = lock

    def queue(self, trials: Iterable[str]) -> None:
        """These will be run or graded. Once it has been called, no others are expected to be."""
        self._write("".join(f"{trial} waiting\n" for trial in trials) + f"{_QUEUED}\n")

    def mark(self, trial: str, stage: Stage) -> None:
        self._write(f"{trial} {stage}\n")

    def _write(self, lines: str) -> None:
        if self._lock and not self._lock.closed:
            with contextlib.suppress(OSError):  # Only a courtesy. A full disk is told later.
                self._lock.write(lines.encode())


@contextlib.contextmanager
def holding_lock(run: Path) -> Iterator[Notes]:
    """It makes the folder if need be. The lock dies with its holder."""
    try:
        run.mkdir(parents=True, exist_ok=True)
        lock = open(run / LOCK, "ab+", buffering=0, opener=_open_plainly)  # noqa: SIM115
    except OSError as error:
        raise InputError(
            f"{shown(run)}: cannot be written: {error.strerror}. "
            "Mend that, or give --out another folder."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"{shown(run)} is in use by another worktrial (process "
                f"{_process_in(lock) or 'unknown'}). Wait for it, or give --out another folder."
            ) from None
        with contextlib.suppress(OSError):
            lock.truncate(0)
            lock.write(f"{os.getpid()}\n".encode())
        try:
            yield Notes(lock)
        finally:
            with contextlib.suppress(OSError):
                lock.truncate(0)


def _open_plainly(path: str, flags: int) -> int:
    """A run may come from anybody, with a link or a pipe for its lock."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)


def _process_in(lock: IO[bytes]) -> str:
    lock.seek(0)
    return lock.readline(20).decode(errors="replace").strip()


def is_being_written(run: Path) -> bool:
    """Trying the lock would be surer, but could turn away a runner that is just starting."""
    locks = Path("/proc/locks")
    try:
        with open(run / LOCK, "rb", opener=_open_plainly) as lock:
            if locks.exists():
                inode = f":{os.fstat(lock.fileno()).st_ino} "
                held = locks.read_text().splitlines()
                return any("FLOCK" in one and inode in one for one in held)
            os.kill(int(_process_in(lock)), 0)
    except (OSError, ValueError, OverflowError):
        return False
    return True


@dataclass(frozen=True)
class Writer:
    """What it has in hand, by the trials' ids."""

    running: frozenset[str] = frozenset()  # It has begun a try, or a grade, and not ended that.
    waiting: frozenset[str] | None = None  # None until it has decided what to do.


def writer_of(run: Path) -> Writer | None:
    if not is_being_written(run):
        return None
    try:
        with open(run / LOCK, "rb", opener=_open_plainly) as lock:
            *lines, _unfinished = lock.read(_MAX_NOTES).decode(errors="replace").split("\n")
    except OSError:
        return Writer()
    stages = dict(line.rpartition(" ")[::2] for line in lines)
    running, waiting = (
        frozenset(trial for trial, stage in stages.items() if stage == wanted)
        for wanted in ("running", "waiting")
    )
    return Writer(running, waiting if _QUEUED in lines else None)
