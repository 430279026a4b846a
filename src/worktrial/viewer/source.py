"""What is being viewed, kept up to date while a run is written."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from worktrial.core.errors import InputError
from worktrial.core.places import is_run_folder
from worktrial.results.reading import Reading
from worktrial.results.runs import RunTrial, frame_of
from worktrial.results.sources import Loaded, load_sources
from worktrial.store.files import numbered
from worktrial.store.labels import answers_in, stamp
from worktrial.store.results import results_of
from worktrial.store.run import RunFolder
from worktrial.viewer.analyses import installed
from worktrial.viewer.catalog import Catalog

_PAUSE = 0.5  # Seconds between looks, at the least.
_IDLE_SHARE = 5  # It rests this many times as long as it worked, to leave the runner the machine.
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
    """Notices which trials of a run may have changed, without reading the others.

    Make it before the run is read, so that nothing written meanwhile is missed.
    """

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.running = is_being_written(run)
        self._looked = self._swept = time.time_ns()
        self._lock_time = changed_at(run.path / ".lock")
        self._labels = stamp(run)

    def labelled(self) -> set[str] | None:
        """The ids of the trials that have labels. None if those have not changed."""
        was, self._labels = self._labels, stamp(self.run)
        return None if was == self._labels else {trial for trial, _ in answers_in(self.run)}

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


class Source:
    """`catalog` is replaced whole, so a page that holds one sees a single moment."""

    def __init__(self, paths: Sequence[Path], reading: Reading | None = None) -> None:
        self._paths, self._reading = list(paths), reading
        self.watchers = [RunWatcher(RunFolder(path)) for path in paths if is_run_folder(path)]
        self.problem: str | None = None  # Why what is shown may be out of date.
        self._outline = self._outline_now()
        self._version = time.time_ns() // 10**6  # So that a page notices a new viewer too.
        self._publish(self._load())

    def refresh(self) -> None:
        try:
            touched = [watcher.touched() for watcher in self.watchers]
            touched += [watcher.labelled() for watcher in self.watchers]
            if (outline := self._outline_now()) != self._outline:
                self._publish(self._load())
                self._outline = outline
            elif any(ids is not None for ids in touched):
                self._read_again(set().union(*filter(None, touched)))
        except (InputError, OSError) as error:
            self.problem = str(error)

    def follow(self, stopped: threading.Event) -> None:
        pause = _PAUSE
        while not stopped.wait(pause):
            began = time.monotonic()
            self.refresh()
            pause = max(_PAUSE, _IDLE_SHARE * min(time.monotonic() - began, 2))

    def _outline_now(self) -> object:
        files = [changed_at(path) for path in self._paths if path.is_file()]
        return files, [watcher.outline() for watcher in self.watchers]

    def _load(self) -> Loaded:
        numbers = {column for analysis in installed().values() for column in analysis.numbers}
        return load_sources(self._paths, self._reading, sorted(numbers))

    def _running(self) -> frozenset[Path]:
        return frozenset(watcher.run.path for watcher in self.watchers if watcher.running)

    def _publish(self, loaded: Loaded) -> None:
        self._version += 1
        catalog = Catalog(loaded, self._paths, self._running(), self._version)
        catalog.prepare()
        self.catalog, self.problem = catalog, None

    def _read_again(self, ids: set[str]) -> None:
        """These trials, and those that have begun and have no score yet."""
        loaded = self.catalog.loaded
        begun = (pl.col("tries") > 0) & pl.col("score").is_null()
        wanted = loaded.frame.head(len(loaded.from_runs)).select(
            pl.arg_where(begun | pl.col("trial").is_in(list(ids)))
        )
        fresh = {row: _as_it_is_now(loaded.from_runs[row]) for row in wanted.to_series()}
        changed = {row: t for row, t in fresh.items() if t.result != loaded.from_runs[row].result}
        if changed:
            self._publish(_with_rows(loaded, changed))
        elif self._running() != self.catalog.running:
            self._publish(loaded)


def _as_it_is_now(trial: RunTrial) -> RunTrial:
    stored = trial.stored
    (result,) = results_of(stored.run, stored.plan, [stored.record])
    # Its name may have been changed, to tell it from another run's system.
    result = result.model_copy(update={"system": stored.result.system})
    return RunTrial(replace(stored, result=result))


def _with_rows(loaded: Loaded, changed: dict[int, RunTrial]) -> Loaded:
    evidence, order = list(loaded.evidence), pl.int_range(loaded.frame.height, eager=True)
    for row, trial in changed.items():
        evidence[row] = trial
    order.scatter(list(changed), list(range(len(order), len(order) + len(changed))))
    added = frame_of([trial.result for trial in changed.values()])
    frame = pl.concat([loaded.frame, added], how="diagonal")[order]
    return replace(loaded, frame=frame, evidence=evidence)
