"""How a judge did on its controls: submissions that are made up, and whose grade is known."""

from datetime import datetime
from typing import Literal

from worktrial.core.errors import InputError
from worktrial.core.records import Record, Spend
from worktrial.core.text import shown
from worktrial.store.files import numbered, read_record, write_record
from worktrial.store.reviews import FORMAT_VERSION, Versioned
from worktrial.store.run import RunFolder
from worktrial.store.trial import GradeFolder

Control = Literal["right", "nothing", "other", "nonsense", "orders"]
_FILE = "controls.json"


class ControlResult(Record):
    control: Control
    # `excused`: its score is odd, and the rubric or the reference explains that.
    outcome: Literal["passed", "failed", "excused", "untried"]
    score: float | None = None
    reason: str  # The judge's, or why it was not tried.


class ControlsRecord(Versioned):
    """Of one check of one task."""

    time: datetime
    judge: str
    judge_digest: str
    task: str
    check: str
    revision: int  # Of the `judge` check.
    seen_digest: str
    grading_digest: str
    controls: tuple[ControlResult, ...]
    spend: Spend
    passes_anything: bool = False  # Every wrong control would get the task's full marks.

    @property
    def was_graded(self) -> bool:
        return any(result.outcome != "untried" for result in self.controls)


def controls_in(run: RunFolder) -> list[ControlsRecord]:
    folder, found = run.controls.path, []
    for number in numbered(folder, "grade"):
        path = GradeFolder(folder, number).path / _FILE
        if (stated := read_record(path, Versioned)) and stated.version > FORMAT_VERSION:
            raise InputError(f"{shown(path)}: is of a newer format. Upgrade worktrial.")
        found.append(read_record(path, ControlsRecord))
    return list(filter(None, found))


def add_controls(folder: GradeFolder, record: ControlsRecord) -> None:
    write_record(folder.path / _FILE, record)
