"""The run folder as a whole: its format version, its lock, its plans, where each trial lies."""

import contextlib
import fcntl
import os
import secrets
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

from worktrial.core.errors import InputError
from worktrial.core.places import RUN_MARKER, is_run_folder
from worktrial.core.records import PlanRecord, Record, TrialRecord, now
from worktrial.core.text import shown, slug
from worktrial.core.tree import is_litter
from worktrial.store.files import numbered, read_record, write_record
from worktrial.store.trial import TrialFolder

FORMAT_VERSION = 1


class _Version(Record):
    version: int


class _Marker(_Version):
    format: Literal["worktrial-run"] = "worktrial-run"
    id: str
    created: datetime


class RunFolder:
    def __init__(self, path: Path) -> None:
        """Touches nothing. The folder need not exist yet, but may not be something else."""
        self.path = path.resolve()
        if is_run_folder(self.path):
            self._check_version()
        elif self.path.exists() and not self._is_empty():
            raise InputError(
                f"{shown(self.path)}: not a run folder (it has no {RUN_MARKER}), and not empty. "
                "Give --out a new folder."
            )

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        if not is_run_folder(path):
            inside = [shown(marker.parent) for marker in sorted(path.glob(f"*/{RUN_MARKER}"))]
            mend = f"Did you mean {inside[0]}?" if inside else "Give the folder that `run` wrote."
            what = f"not a run folder (it has no {RUN_MARKER})" if path.exists() else "not found"
            raise InputError(f"{shown(path)}: {what}. {mend}")
        return cls(path)

    def _is_empty(self) -> bool:
        leftovers = (".lock", f".{RUN_MARKER}.part")
        try:
            return all(path.name in leftovers or is_litter(path) for path in self.path.iterdir())
        except OSError:
            return False

    def _check_version(self) -> None:
        marker = read_record(self.path / RUN_MARKER, _Version)
        if marker and marker.version > FORMAT_VERSION:
            raise InputError(
                f"{shown(self.path)}: written in run format {marker.version}, and this worktrial "
                f"reads up to {FORMAT_VERSION}. Upgrade worktrial."
            )

    @property
    def id(self) -> str:
        """The same in every copy of the run."""
        marker = read_record(self.path / RUN_MARKER, _Marker)
        assert marker is not None
        return marker.id

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Create the folder if need be, and be its only writer. The lock dies with its holder."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".lock").open("a+")
        except OSError as error:
            raise InputError(
                f"{shown(self.path)}: cannot be written: {error.strerror}. "
                "Mend its permissions, or give --out another folder."
            ) from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                raise InputError(
                    f"{shown(self.path)} is in use by another worktrial (process "
                    f"{lock.read(20) or 'unknown'}). Wait for it, or give --out another folder."
                ) from None
            lock.truncate(0)
            lock.write(str(os.getpid()))
            lock.flush()
            self.__dict__.pop("_trial_paths", None)  # Another writer may have added some.
            if not is_run_folder(self.path):
                marker = _Marker(version=FORMAT_VERSION, id=secrets.token_hex(8), created=now())
                write_record(self.path / RUN_MARKER, marker)
            yield

    def plan(self) -> PlanRecord | None:
        numbers = numbered(self.path / "plans", "plan", ".json")
        return read_record(self._plan_path(numbers[-1]), PlanRecord) if numbers else None

    def all_plans(self) -> Iterator[PlanRecord]:
        for number in numbered(self.path / "plans", "plan", ".json"):
            if plan := read_record(self._plan_path(number), PlanRecord):
                yield plan

    def current_plan(self) -> PlanRecord:
        if (plan := self.plan()) is None:
            raise InputError(f"{shown(self.path)}: nothing has been run here yet.")
        return plan

    def add_plan(self, plan: PlanRecord) -> None:
        previous = self.plan()
        if previous is None or previous.model_dump() != plan.model_dump():
            (self.path / "plans").mkdir(exist_ok=True)
            number = max(numbered(self.path / "plans", "plan", ".json"), default=0) + 1
            write_record(self._plan_path(number), plan)

    def _plan_path(self, number: int) -> Path:
        return self.path / "plans" / f"plan-{number}.json"

    def trial(self, trial: TrialRecord) -> TrialFolder:
        """Found by id, so that a system keeps its trials when it is renamed."""
        name = f"{slug(trial.system)}.{trial.repeat}.{slug(trial.id)}"
        fresh = self.path / "trials" / slug(trial.task) / name
        return TrialFolder(self._trial_paths.get(trial.id, fresh))

    def stored_trials(self) -> dict[str, TrialFolder]:
        """By id, including those that the current plan no longer has."""
        return {trial: TrialFolder(path) for trial, path in self._trial_paths.items()}

    @cached_property
    def _trial_paths(self) -> dict[str, Path]:
        paths = (path for path in self.path.glob("trials/*/*.*.*") if path.is_dir())
        return {path.name.rpartition(".")[2]: path for path in paths}
