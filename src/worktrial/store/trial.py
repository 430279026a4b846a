"""One trial's folder: its tries, its sealed submission and its grades."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from worktrial.core.records import (
    Call,
    FaultRecord,
    GradeRecord,
    Phase,
    Record,
    Spend,
    TryRecord,
    now,
)
from worktrial.core.trajectory import Trajectory
from worktrial.core.tree import Tree
from worktrial.store.files import (
    append_record,
    numbered,
    read_lines,
    read_record,
    sync,
    write_record,
)


class _PhaseBegun(Record):
    phase: Phase
    time: datetime


class TryFolder:
    def __init__(self, trial: Path, number: int) -> None:
        self.number = number
        self.path = trial / f"try-{number}"
        self.prompt = self.path / "prompt.txt"
        self.stage_log = self.path / "stage.log"
        self.stdout = self.path / "stdout.log"
        self.stderr = self.path / "stderr.log"
        self.traffic = self.path / "traffic.jsonl"
        self.submission = self.path / "submission"
        self._trajectory = self.path / "trajectory.json"

    def begin(self, phase: Phase) -> None:
        append_record(self.path / "phases.jsonl", _PhaseBegun(phase=phase, time=now()))

    def add_call(self, call: Call) -> None:
        append_record(self.path / "calls.jsonl", call)

    def calls(self) -> list[Call]:
        lines = read_lines(self.path / "calls.jsonl", Call)
        return list({call.number: call for call in lines}.values())

    def spend(self) -> Spend:
        return Spend.total(map(Spend.of, self.calls()))

    def submitted(self, digest: str) -> Tree | None:
        """The sealed files, or None if they are no longer those."""
        whole = self._scan_submission()
        if whole.digest == digest:
            return whole
        # Opening the folder in a file browser may have left litter in it.
        tidy = Tree.scan(self.submission)
        return tidy if tidy.digest == digest else None

    def _scan_submission(self) -> Tree:
        return Tree.scan(self.submission, skip=lambda _: False)

    def sync_submission(self) -> Tree:
        """Put the submission on the disk before any record vouches for it."""
        tree = self._scan_submission()
        for path in (self.submission, *(entry.source for entry in tree.entries)):
            sync(path)
        return tree

    def record(self) -> TryRecord | None:
        """None while it runs, or if the runner was killed."""
        return read_record(self.path / "try.json", TryRecord)

    def finish(self, record: TryRecord) -> None:
        write_record(self.path / "try.json", record)

    def has_trajectory(self) -> bool:
        return self._trajectory.exists()

    def trajectory(self) -> Trajectory | None:
        return read_record(self._trajectory, Trajectory)

    def write_trajectory(self, trajectory: Trajectory) -> None:
        write_record(self._trajectory, trajectory)


class GradeFolder:
    def __init__(self, trial: Path, number: int) -> None:
        self.number = number
        self.path = trial / f"grade-{number}"

    def check_log(self, position: int) -> Path:
        return self.path / f"check-{position}.log"

    def record(self) -> GradeRecord | None:
        return read_record(self.path / "grade.json", GradeRecord)

    def finish(self, record: GradeRecord) -> None:
        write_record(self.path / "grade.json", record)


@dataclass(frozen=True)
class TrialState:
    tries: int
    spend: Spend  # Over all tries.
    last_try: TryRecord | None
    grade: GradeRecord | None  # The latest, if it is of this submission by the current grader.

    @property
    def sealed(self) -> bool:
        return self.last_try is not None and self.last_try.submission is not None

    @property
    def score(self) -> float | None:
        return self.grade.score if self.grade else None

    @property
    def fault(self) -> FaultRecord | None:
        latest = self.grade or self.last_try
        return latest.fault if latest else None


@dataclass(frozen=True)
class TrialFolder:
    path: Path

    def tries(self) -> list[TryFolder]:
        return [TryFolder(self.path, number) for number in numbered(self.path, "try")]

    def grades(self) -> list[GradeFolder]:
        return [GradeFolder(self.path, number) for number in numbered(self.path, "grade")]

    def new_try(self) -> TryFolder:
        return TryFolder(self.path, self._make_next("try"))

    def new_grade(self) -> GradeFolder:
        return GradeFolder(self.path, self._make_next("grade"))

    def _make_next(self, prefix: str) -> int:
        number = max(numbered(self.path, prefix), default=0) + 1
        (self.path / f"{prefix}-{number}").mkdir(parents=True)
        return number

    def state(self, grading_digest: str | None) -> TrialState:
        tries = [(folder, folder.record()) for folder in self.tries()]
        spend = Spend.total(record.spend if record else folder.spend() for folder, record in tries)
        last = tries[-1][1] if tries else None
        grade = None
        if last and last.submission:
            latest = next(filter(None, (f.record() for f in reversed(self.grades()))), None)
            key = (last.submission.digest, grading_digest)
            if latest and (latest.submission_digest, latest.grading_digest) == key:
                grade = latest
        return TrialState(len(tries), spend, last, grade)
