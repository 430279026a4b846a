"""The run folder as a whole: its format version, its lock, its plans, where each trial lies."""

import contextlib
import fcntl
import glob
import os
import secrets
from collections.abc import Iterator, Set
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from worktrial.core.errors import InputError
from worktrial.core.places import RUN_MARKER, is_run_folder
from worktrial.core.plan import PlanRecord, TrialRecord
from worktrial.core.records import Record, Spend, now
from worktrial.core.stopping import EarlyStop
from worktrial.core.text import shown, slug
from worktrial.core.tree import is_litter
from worktrial.store.files import (
    encode_large,
    make_next,
    numbered,
    read_record,
    write_record,
    write_whole,
)
from worktrial.store.labels import Answers, answers_in
from worktrial.store.prices import Prices, bypassing_in, prices_in
from worktrial.store.trial import Grades, TrialFolder, TryFolder

FORMAT_VERSION = 1
_MEND_MARKER = "put another run's in its place, with a new id"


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
        self._prices: dict[str, Prices] = {}
        self._bypassing: dict[str, set[str]] = {}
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
        marker = read_record(self.path / RUN_MARKER, _Version, _MEND_MARKER)
        if marker and marker.version > FORMAT_VERSION:
            raise InputError(
                f"{shown(self.path)}: written in run format {marker.version}, and this worktrial "
                f"reads up to {FORMAT_VERSION}. Upgrade worktrial."
            )

    @property
    def id(self) -> str:
        """The same in every copy of the run."""
        marker = read_record(self.path / RUN_MARKER, _Marker, _MEND_MARKER)
        assert marker is not None
        return marker.id

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Create the folder if need be, and be its only writer. The lock dies with its holder."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = (self.path / ".lock").open("ab+", buffering=0)
        except OSError as error:
            raise InputError(
                f"{shown(self.path)}: cannot be written: {error.strerror}. "
                "Mend that, or give --out another folder."
            ) from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                holder = lock.read(20).decode(errors="replace") or "unknown"
                raise InputError(
                    f"{shown(self.path)} is in use by another worktrial (process {holder}). "
                    "Wait for it, or give --out another folder."
                ) from None
            with contextlib.suppress(OSError):  # Only a courtesy. A full disk is told later.
                lock.truncate(0)
                lock.write(str(os.getpid()).encode())
            self.__dict__.pop("_trial_paths", None)  # Another writer may have added some.
            if not is_run_folder(self.path):
                marker = _Marker(version=FORMAT_VERSION, id=secrets.token_hex(8), created=now())
                write_record(self.path / RUN_MARKER, marker)
            yield

    def plan(self) -> PlanRecord | None:
        numbers = numbered(self.path / "plans", "plan", ".json")
        return read_record(self._plan_path(numbers[-1]), PlanRecord) if numbers else None

    def all_plans(self, *, latest_first: bool = False) -> Iterator[PlanRecord]:
        for number in sorted(numbered(self.path / "plans", "plan", ".json"), reverse=latest_first):
            if plan := read_record(self._plan_path(number), PlanRecord):
                yield plan

    def current_plan(self) -> PlanRecord:
        if (plan := self.plan()) is None:
            raise InputError(f"{shown(self.path)}: nothing has been run here yet.")
        self.use_prices_of(plan)
        return plan

    def use_prices_of(self, plan: PlanRecord) -> None:
        self._prices, self._bypassing = prices_in(plan), bypassing_in(plan)

    def may_bypass_gateway(self, trial: TrialRecord) -> bool:
        return trial.task in self._bypassing.get(trial.system, ())

    def add_plan(self, plan: PlanRecord) -> None:
        number = max(numbered(self.path / "plans", "plan", ".json"), default=0)
        # Compared as text, since reading a large plan back takes far more memory.
        content = encode_large(plan)
        if not number or self._plan_path(number).read_bytes() != content:
            (self.path / "plans").mkdir(exist_ok=True)
            write_whole(self._plan_path(number + 1), content)

    def _plan_path(self, number: int) -> Path:
        return self.path / "plans" / f"plan-{number}.json"

    def trial(self, trial: TrialRecord) -> TrialFolder:
        """Found by id, so that a system keeps its trials when it is renamed."""
        place = self._trial_paths.get(trial.id) or (
            f"trials/{slug(trial.task)}/{slug(trial.system)}.{trial.repeat}.{slug(trial.id)}"
        )
        prices = self._prices.get(trial.system) or Prices()
        if self.may_bypass_gateway(trial):
            prices = replace(prices, may_bypass=True)
        return TrialFolder(self.path / place, prices, partial(self.answers_on, trial))

    def answers_on(self, trial: TrialRecord, submission_digest: str) -> Answers:
        return answers_in(self).get((trial.id, submission_digest), {})

    def new_paraphrasing(self) -> TryFolder:
        """For the model calls that write one paraphrase."""
        (folder := self.path / "paraphrasing").mkdir(exist_ok=True)
        return TryFolder(folder, make_next(folder, "try"))

    def paraphrasing(self) -> Spend:
        return Spend.total(one.spend() for one in TrialFolder(self.path / "paraphrasing").tries())

    @property
    def controls(self) -> Grades:
        """The calls that put its judges on trial."""
        return Grades(self.path / "controls")

    @property
    def model_votes(self) -> Grades:
        """The calls by which models voted between its trials."""
        return Grades(self.path / "model-votes")

    def trying_judges(self) -> Spend:
        prices = next(iter(self._prices.values()), Prices())
        return Spend.total(self.controls.spends(prices.of_judges))

    def stored_ids(self) -> Set[str]:
        return self._trial_paths.keys()

    def stored_trials(self) -> dict[str, TrialFolder]:
        """By id, including those that the current plan no longer has."""
        return {trial: TrialFolder(self.path / place) for trial, place in self._trial_paths.items()}

    @cached_property
    def _trial_paths(self) -> dict[str, str]:
        places = glob.iglob("trials/*/*.*.*/", root_dir=self.path)
        return {place[:-1].rpartition(".")[2]: place for place in places}


class _Stops(Record):
    stops: list[EarlyStop]


def _latest(run: RunFolder) -> int:
    return max(numbered(run.path / "stops", "stops", ".json"), default=0)


def early_stops(run: RunFolder) -> list[EarlyStop]:
    record = read_record(run.path / "stops" / f"stops-{_latest(run)}.json", _Stops)
    return record.stops if record else []


def record_early_stops(run: RunFolder, stops: list[EarlyStop]) -> None:
    """Each change adds a file, and the last one lists those that stand."""
    if _timeless(stops) != _timeless(early_stops(run)):
        (run.path / "stops").mkdir(exist_ok=True)
        write_record(run.path / "stops" / f"stops-{_latest(run) + 1}.json", _Stops(stops=stops))


def _timeless(stops: list[EarlyStop]) -> list[object]:
    """A time loses its microseconds when it is stored."""
    return [stop.model_dump(exclude={"time"}) for stop in stops]


def skipped_by(stops: list[EarlyStop]) -> set[str]:
    return {trial for stop in stops if not stop.rule.shadow for trial in stop.skipped}
