"""The run folder as a whole: its format version, its lock, its plans, where each trial lies."""

import contextlib
import hashlib
import secrets
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

from worktrial.core.errors import InputError
from worktrial.core.places import RUN_MARKER, is_run_folder
from worktrial.core.plan import PlanRecord, TrialRecord
from worktrial.core.records import Record, Spend, now
from worktrial.core.stopping import EarlyStop
from worktrial.core.text import shown, slug
from worktrial.core.tree import is_litter
from worktrial.store.files import (
    encode_large,
    folders_in,
    make_next,
    numbered,
    parse_record,
    read_record,
    read_whole,
    write_record,
    write_whole,
)
from worktrial.store.labels import Answers, answers_in
from worktrial.store.prices import Prices, bypassing_in, prices_in
from worktrial.store.trial import Grades, TrialFolder, TryFolder
from worktrial.store.writer import LOCK, Notes, holding_lock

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
        self.notes = Notes()  # For the viewer, while it is being written.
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
        leftovers = (LOCK, f".{RUN_MARKER}.part")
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
        """Create the folder if need be, and be its only writer."""
        with holding_lock(self.path) as notes:
            self.forget_places()  # Another writer may have added some.
            if not is_run_folder(self.path):
                marker = _Marker(version=FORMAT_VERSION, id=secrets.token_hex(8), created=now())
                write_record(self.path / RUN_MARKER, marker)
            self.notes = notes
            try:
                yield
            finally:
                self.notes = Notes()

    def plan_path(self) -> Path | None:
        """Of the current plan."""
        numbers = numbered(self.path / "plans", "plan", ".json")
        return self._plan_path(numbers[-1]) if numbers else None

    def plan(self) -> PlanRecord | None:
        return read_record(path, PlanRecord) if (path := self.plan_path()) else None

    def all_plans(self, *, latest_first: bool = False) -> Iterator[PlanRecord]:
        for number in sorted(numbered(self.path / "plans", "plan", ".json"), reverse=latest_first):
            if plan := read_record(self._plan_path(number), PlanRecord):
                yield plan

    def current_plan(self) -> PlanRecord:
        return PlannedRun.current(self).plan

    def use_prices_of(self, plan: PlanRecord) -> None:
        self._prices, self._bypassing = prices_in(plan), bypassing_in(plan)

    def prices_of(self, system: str) -> Prices:
        return self._prices.get(system) or Prices()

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
        place = self.places.get(trial.id) or (
            f"trials/{slug(trial.task)}/{slug(trial.system)}.{trial.repeat}.{slug(trial.id)}"
        )
        prices = self.prices_of(trial.system)
        if self.may_bypass_gateway(trial):
            prices = replace(prices, may_bypass=True)
        on_try = partial(self.notes.mark, trial.id, "running")
        return TrialFolder(self.path / place, prices, partial(self.answers_on, trial), on_try)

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
        return self.places.keys()

    def stored_trials(self) -> dict[str, TrialFolder]:
        """By id, including those that the current plan no longer has."""
        return {trial: self.stored_trial(trial) for trial in self.places}

    def stored_trial(self, trial: str) -> TrialFolder:
        return TrialFolder(self.path / self.places[trial])

    @cached_property
    def places(self) -> Mapping[str, str]:
        """Each stored trial's folder, within the run, by its id. They are listed once."""
        return {
            name.rpartition(".")[2]: f"trials/{task}/{name}"
            for task in folders_in(f"{self.path}/trials")
            for name in folders_in(f"{self.path}/trials/{task}")
            if name.count(".") >= 2
        }

    def forget_places(self) -> None:
        self.__dict__.pop("places", None)


class Outline(Record):
    """The little of a plan that every report or page asks for."""

    name: str
    is_disturbed: bool
    budget_usd: Any
    stop_when: Any


class PlannedRun:
    """A run under one of its plans. A large plan is slow to parse, so that waits until needed."""

    def __init__(self, run: RunFolder, plan: PlanRecord | tuple[Path, bytes]) -> None:
        """A plan that is not parsed yet is its file's path and content."""
        self.run, self._given = run, plan

    @classmethod
    def current(cls, run: RunFolder) -> "PlannedRun":
        if (path := run.plan_path()) is None or (content := read_whole(path)) is None:
            raise InputError(f"{shown(run.path)}: nothing has been run here yet.")
        return cls(run, (path, content))

    @cached_property
    def plan(self) -> PlanRecord:
        """From here on, `run` has its prices."""
        given = self._given
        plan = (
            given if isinstance(given, PlanRecord) else parse_record(given[1], given[0], PlanRecord)
        )
        self.run.use_prices_of(plan)
        return plan

    @cached_property
    def digest(self) -> str:
        given = self._given
        content = encode_large(given) if isinstance(given, PlanRecord) else given[1]
        return hashlib.sha256(content).hexdigest()

    @cached_property
    def outline(self) -> Outline:
        """The index sets it, where it knows this plan."""
        stated = self.plan.recipe.experiment if self.plan.recipe else {}
        return Outline(
            name=self.plan.name,
            is_disturbed=bool(self.plan.disturbances),
            budget_usd=stated.get("budget_usd"),
            stop_when=stated.get("stop_when"),
        )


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
