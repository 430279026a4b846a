"""Notices which trials of a run may have changed, without reading the others."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from worktrial.store.files import numbered
from worktrial.store.run import RunFolder

# A folder's time is coarse, so one that changed this lately may change again unnoticed.
_SETTLING_NS = 2 * 10**9


def changed_at(path: Path | str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def is_being_written(run: RunFolder) -> bool:
    """Trying the lock would be surer, but could turn away a runner that is just starting."""
    lock, locks = run.path / ".lock", Path("/proc/locks")
    try:
        if locks.exists():
            inode = f":{lock.stat().st_ino} "
            return any("FLOCK" in one and inode in one for one in locks.read_text().splitlines())
        os.kill(int(lock.read_text()), 0)
    except (OSError, ValueError, OverflowError):
        return False
    return True


class RunWatcher:
    """Make it before the run is read, so that nothing written meanwhile is missed."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.running = is_being_written(run)
        self._looked = self._swept = time.time_ns()
        self._lock_time = changed_at(run.path / ".lock")

    def outline(self) -> object:
        """If this changes, so may any trial's status."""
        path = self.run.path
        return numbered(path / "plans", "plan", ".json"), numbered(path / "stops", "stops", ".json")

    def touched(self) -> set[str] | None:
        """The ids of the trials whose folders gained a try or a grade. None if the run is idle."""
        was_running, self.running = self.running, is_being_written(self.run)
        lock_was, self._lock_time = self._lock_time, changed_at(self.run.path / ".lock")
        if not (self.running or was_running or lock_was != self._lock_time):
            return None
        began = time.time_ns()
        if self.running:  # A new trial shows in its task's folder.
            found = set(self._trials_since(self._looked, tasks_since=self._looked))
        else:  # A new try or grade of an old trial does not, so all are looked at, once.
            found = set(self._trials_since(self._swept, tasks_since=0))
            self._swept = began
        self._looked = began
        return found

    def _trials_since(self, since: int, tasks_since: int) -> Iterator[str]:
        for task in _folders_in(self.run.path / "trials"):
            if changed_at(task) >= tasks_since - _SETTLING_NS:
                for trial in _folders_in(task):
                    if changed_at(trial) >= since - _SETTLING_NS:
                        yield trial.rpartition(".")[2]


def _folders_in(folder: Path | str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []
