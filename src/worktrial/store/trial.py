"""One trial's folder: its tries, its sealed submissions and their grades."""

import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from worktrial.core.conversation import StateComparison
from worktrial.core.records import (
    Call,
    FaultRecord,
    GradeRecord,
    Phase,
    Record,
    SnapshotRecord,
    Spend,
    TryRecord,
    now,
)
from worktrial.core.revisions import is_outdated
from worktrial.core.task import Task
from worktrial.core.trajectory import Step, Trajectory
from worktrial.core.tree import Entry, Tree
from worktrial.store.files import (
    append_record,
    listing,
    make_next,
    numbered,
    numbers_in,
    read_lines,
    read_record,
    sync,
    write_record,
)
from worktrial.store.labels import Answers, with_labels
from worktrial.store.prices import Prices

_TRY, _GRADE = "try.json", "grade.json"
_AS_RECORDED = Prices()
_MAX_SEALED = 1_000_000  # Files. No task's reference and input make room for so many.


class _PhaseBegun(Record):
    phase: Phase
    time: datetime


@dataclass(frozen=True)
class SealedFiles:
    path: Path

    def sync(self) -> Tree:
        """Put the files on the disk before any record vouches for them."""
        tree = self._scan()
        for path in (self.path, *(entry.source for entry in tree.entries)):
            sync(path)
        return tree

    def write_only(self, name: str, content: bytes) -> Tree:
        """Make the folder with this one file, and put both on the disk."""
        self.path.mkdir()
        with open(file := self.path / name, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        sync(self.path)
        return Tree(self.path, (Entry(name, file, False, len(content)),))

    def verified(self, digest: str) -> Tree | None:
        """None if the files are no longer those that were sealed."""
        whole = self._scan()
        if whole.digest == digest:
            return whole
        # Opening the folder in a file browser may have left litter in it.
        tidy = Tree.scan(self.path, max_entries=_MAX_SEALED)
        return tidy if tidy.digest == digest else None

    def logs(self) -> list[Path]:
        """Where else the agent's own words were kept, if these are a try's last files."""
        return [self.path.with_name(name) for name in ("stdout.log", "traffic.jsonl")]

    def copy_from(self, other: "SealedFiles") -> None:
        shutil.copytree(other.path, self.path, copy_function=_link_or_copy, dirs_exist_ok=True)
        self.sync()

    def _scan(self) -> Tree:
        return Tree.scan(self.path, lambda _: False, _MAX_SEALED)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


class _CallingFolder:
    """A try's or a grade's folder, with the model calls that were made for it."""

    def __init__(self, path: Path, number: int) -> None:
        self.number = number
        self.path = path
        self.traffic = path / "traffic.jsonl"

    def add_call(self, call: Call) -> None:
        append_record(self.path / "calls.jsonl", call)

    def calls(self) -> list[Call]:
        lines = read_lines(self.path / "calls.jsonl", Call)
        return list({call.number: call for call in lines}.values())

    def spend(self) -> Spend:
        return _spend_on(self.calls())


def _spend_on(calls: Iterable[Call]) -> Spend:
    return Spend.total(map(Spend.of, calls))


def _at_cost_of(calls: Iterable[Call], record: SnapshotRecord) -> SnapshotRecord:
    spend = record.spend.model_copy(update={"cost_usd": _spend_on(calls).cost_usd})
    return record.model_copy(update={"spend": spend})


class GradeFolder(_CallingFolder):
    def __init__(self, parent: Path, number: int) -> None:
        super().__init__(parent / f"grade-{number}", number)

    def check_log(self, position: int) -> Path:
        return self.path / f"check-{position}.log"

    def state_comparison(self, position: int) -> StateComparison | None:
        """None unless that check, counted from 1, compared an app's state."""
        return read_record(StateComparison.beside(self.check_log(position)), StateComparison)

    def record(self) -> GradeRecord | None:
        return read_record(self.path / _GRADE, GradeRecord)

    def finish(self, record: GradeRecord) -> None:
        write_record(self.path / _GRADE, record)


@dataclass(frozen=True)
class Grades:
    """The grades in a trial's folder, or in a snapshot's."""

    path: Path

    def all(self) -> list[GradeRecord]:
        folders = (GradeFolder(self.path, number) for number in numbered(self.path, "grade"))
        return list(filter(None, (folder.record() for folder in folders)))

    def spends(self, priced: Callable[[Call], Call]) -> list[Spend]:
        """From the calls themselves, since a grade that was interrupted has no record."""
        folders = (GradeFolder(self.path, number) for number in numbered(self.path, "grade"))
        return [_spend_on(map(priced, folder.calls())) for folder in folders]

    def new(self) -> GradeFolder:
        return GradeFolder(self.path, make_next(self.path, "grade"))

    def current(self, submission_digest: str, grading_digest: str | None) -> GradeRecord | None:
        return _current(str(self.path), listing(self.path), submission_digest, grading_digest)


def _current(
    folder: str, names: list[str], submission_digest: str, grading_digest: str | None
) -> GradeRecord | None:
    """The latest grade, if it is of this submission by this grader."""
    paths = (f"{folder}/grade-{n}/{_GRADE}" for n in reversed(numbers_in(names, "grade")))
    latest = next(filter(None, (read_record(path, GradeRecord) for path in paths)), None)
    key = latest and (latest.submission_digest, latest.grading_digest)
    return latest if key == (submission_digest, grading_digest) else None


class SnapshotFolder:
    """What the agent handed in with `submit`, while it went on working."""

    def __init__(self, try_folder: Path, number: int) -> None:
        self.number = number
        self.path = try_folder / f"snapshot-{number}"
        self.submission = SealedFiles(self.path / "submission")
        self.grades = Grades(self.path)

    def record(self) -> SnapshotRecord | None:
        return read_record(self.path / "snapshot.json", SnapshotRecord)

    def finish(self, record: SnapshotRecord) -> None:
        write_record(self.path / "snapshot.json", record)


class TryFolder(_CallingFolder):
    def __init__(self, trial: Path, number: int, prices: Prices = _AS_RECORDED) -> None:
        super().__init__(trial / f"try-{number}", number)
        self._prices = prices
        self.prompt = self.path / "prompt.txt"
        self.stage_log = self.path / "stage.log"
        self.stdout = self.path / "stdout.log"
        self.stderr = self.path / "stderr.log"
        self.submission = SealedFiles(self.path / "submission")
        self.user = _CallingFolder(self.path / "user", number)  # Of the model that plays it.
        self._trajectory = self.path / "trajectory.json"

    def begin(self, phase: Phase) -> None:
        append_record(self.path / "phases.jsonl", _PhaseBegun(phase=phase, time=now()))

    def phases(self) -> dict[Phase, datetime]:
        """When each last began."""
        return {one.phase: one.time for one in read_lines(self.path / "phases.jsonl", _PhaseBegun)}

    def add_prompt(self, prompt: str) -> None:
        with self.prompt.open("a", errors="replace") as file:
            file.write(f"\n{prompt}" if file.tell() else prompt)

    def add_tool_step(self, step: Step) -> None:
        append_record(self.path / "tools.jsonl", step)

    def tool_steps(self) -> list[Step]:
        return list(read_lines(self.path / "tools.jsonl", Step))

    def new_snapshot(self) -> SnapshotFolder:
        return SnapshotFolder(self.path, make_next(self.path, "snapshot"))

    def snapshots(self) -> list[tuple[SnapshotFolder, SnapshotRecord]]:
        folders = (SnapshotFolder(self.path, n) for n in numbered(self.path, "snapshot"))
        found = [
            (folder, record.model_copy(update={"spend": self._prices.as_known(record.spend)}))
            for folder in folders
            if (record := folder.record())
        ]
        if not found or (calls := self._repriced_calls()) is None:
            return found
        return [
            (folder, _at_cost_of(calls[: record.spend.calls], record)) for folder, record in found
        ]

    def record(self) -> TryRecord | None:
        """None while it runs, or if the runner was killed."""
        record = read_record(self.path / _TRY, TryRecord)
        if record is None or not (self._prices.may_bypass or self._prices.differ_from(record)):
            return record
        spend = self._prices.as_known(self.current_spend(record))
        return record.model_copy(update={"spend": spend})

    def current_spend(self, record: TryRecord | None) -> Spend:
        """At the current price."""
        if record is None:
            return _spend_on(map(self._prices.of_agents, self.calls()))
        calls = self._repriced_calls(record)
        return record.spend if calls is None else _spend_on(calls)

    def _repriced_calls(self, record: TryRecord | None = None) -> list[Call] | None:
        """None if the record stands: its price is the current one, or its log is damaged."""
        record = record or read_record(self.path / _TRY, TryRecord)
        if record is None or not self._prices.differ_from(record):
            return None
        calls = list(map(self._prices.of_agents, self.calls()))
        return calls if _spend_on(calls).tokens == record.spend.tokens else None

    def finish(self, record: TryRecord) -> None:
        write_record(self.path / _TRY, record)

    def has_trajectory(self) -> bool:
        return self._trajectory.exists()

    def trajectory(self) -> Trajectory | None:
        trajectory = read_record(self._trajectory, Trajectory)
        if trajectory and (calls := self._repriced_calls()):
            costs, steps = {call.number: call.cost_usd for call in calls}, list(trajectory.steps)
            for step in steps:
                steps += (inner for within in step.subagents.values() for inner in within)
                step.cost_usd = costs.get(step.call or 0, step.cost_usd)
        return trajectory

    def write_trajectory(self, trajectory: Trajectory) -> None:
        write_record(self._trajectory, trajectory, derived=True)


@dataclass(frozen=True)
class TrialState:
    tries: int
    spend: Spend  # Over all tries.
    last_try: TryRecord | None
    grade: GradeRecord | None  # The current one.

    @property
    def sealed(self) -> bool:
        return self.last_try is not None and self.last_try.submission is not None

    @property
    def score(self) -> float | None:
        return self.grade.score if self.grade else None

    @property
    def awaits_people(self) -> bool:
        return self.grade is not None and self.grade.score is None and self.grade.fault is None

    @property
    def is_graded(self) -> bool:
        """As far as a run can take it."""
        return self.score is not None or self.awaits_people

    @property
    def fault(self) -> FaultRecord | None:
        latest = self.grade or self.last_try
        return latest.fault if latest else None


@dataclass(frozen=True)
class TrialFolder:
    path: Path
    prices: Prices = _AS_RECORDED
    answers: Callable[[str], Answers] = lambda digest: {}  # People's, on that submission.
    on_try: Callable[[], None] = lambda: None

    @property
    def grades(self) -> Grades:
        return Grades(self.path)

    def tries(self) -> list[TryFolder]:
        return [TryFolder(self.path, n, self.prices) for n in numbered(self.path, "try")]

    def new_try(self) -> TryFolder:
        # Never the run folder itself: if that was moved away, the run must stop.
        for folder in (self.path.parent.parent, self.path.parent, self.path):
            folder.mkdir(exist_ok=True)
        new = TryFolder(self.path, make_next(self.path, "try"))
        self.on_try()
        return new

    def state(self, grading_digest: str | None) -> TrialState:
        """Resuming and reporting ask this of every trial, so it lists once, and makes no `Path`."""
        folder = str(self.path)
        names = listing(folder)
        numbers = numbers_in(names, "try")
        records = [read_record(f"{folder}/try-{n}/{_TRY}", TryRecord) for n in numbers]
        spends = [
            record.spend
            if record and not self.prices.differ_from(record)
            else TryFolder(self.path, number, self.prices).current_spend(record)
            for number, record in zip(numbers, records, strict=True)
        ]
        last, grade = records[-1] if records else None, None
        if last and last.submission:
            grade = _current(folder, names, last.submission.digest, grading_digest)
            if grade and not grade.fault and any(check.by_people for check in grade.checks):
                grade = with_labels(grade, self.answers(grade.submission_digest))
        spend = Spend.total(spends)
        spend = self.prices.as_known(spend) if numbers else spend
        return TrialState(len(numbers), spend, last, grade)

    def state_under(self, task: Task) -> TrialState:
        """For deciding what to do: a grade by a check that has been mended since is none."""
        state = self.state(task.grading_digest)
        outdated = state.grade is not None and is_outdated(state.grade, task)
        return replace(state, grade=None) if outdated else state

    def playing_user(self) -> Spend:
        """What the simulated user cost, over all tries."""
        calls = (call for folder in self.tries() for call in folder.user.calls())
        return _spend_on(map(self.prices.of_users, calls))

    def judging(self) -> Spend:
        """What judges cost, over all grades, those of snapshots included."""
        snapshots = [one.grades for folder in self.tries() for one, _ in folder.snapshots()]
        priced = self.prices.of_judges
        return Spend.total(s for grades in (self.grades, *snapshots) for s in grades.spends(priced))
