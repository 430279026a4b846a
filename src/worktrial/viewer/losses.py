"""Which checks took points from a submission, for which of its files, and at which places."""

from collections.abc import Sequence
from dataclasses import dataclass

from worktrial.core.errors import InputError
from worktrial.core.marks import CheckMarks, Mark
from worktrial.core.records import CheckResult, GradeRecord
from worktrial.core.revisions import gives_marks
from worktrial.store.marks import read_marks
from worktrial.store.trial import Grades, SnapshotFolder
from worktrial.viewer.trial_details import TrialDetails


@dataclass(frozen=True)
class Loss:
    """A check that fell short."""

    check: CheckResult
    points: float  # Of the whole score. A gate takes them all.
    files: Sequence[str]
    marks: Sequence[Mark] = ()
    more_marks: int = 0
    is_kept: bool = False  # Otherwise `files` is only what its name or its rubric suggests.
    is_old: bool = False  # It would have marks, were it graded again.
    damage: str | None = None  # Why its marks cannot be read.

    def marks_on(self, name: str) -> list[Mark]:
        return [mark for mark in self.marks if mark.at.file == name]


def losses_of(details: TrialDetails, try_number: int = 0, submission: int = 0) -> list[Loss]:
    """Of what it left at the end, or else of one use of `submit`. The greatest comes first."""
    grades, grade = _current_grade(details, try_number, submission)
    checks = grade.checks if grade else () if details.stored else details.detail.checks
    weights, losses = sum(check.weight for check in checks) or 1, []
    for position, check in enumerate(checks, start=1):
        if check.fell_short:
            points = 1.0 if check.gate else check.weight * (1 - (check.score or 0)) / weights
            try:
                kept = read_marks(grades, grade, position) if grades and grade else None
                losses.append(_loss(check, points, kept, bool(grade)))
            except InputError as error:
                losses.append(Loss(check, points, _files_named(check), damage=str(error)))
    return sorted(losses, key=lambda loss: -loss.points)


def _loss(check: CheckResult, points: float, kept: CheckMarks | None, is_of_run: bool) -> Loss:
    if kept is None:
        return Loss(check, points, _files_named(check), is_old=is_of_run and gives_marks(check))
    files = list(dict.fromkeys(mark.at.file for mark in kept.marks)) or kept.outputs
    return Loss(check, points, files, kept.marks, kept.more, is_kept=True)


def _files_named(check: CheckResult) -> list[str]:
    """Unless its author has named it, a check is called by its type and its file."""
    kind, _, name = check.name.partition(" ")
    is_default = kind == check.type or (check.type is None and gives_marks(check))
    return [check.output] if check.output else [name] if name and is_default else []


def _current_grade(
    details: TrialDetails, try_number: int, submission: int
) -> tuple[Grades | None, GradeRecord | None]:
    stored, files = details.stored, details.deliverables(try_number, submission)
    if stored is None or files is None:
        return None, None
    digest = stored.plan.tasks_by_key[stored.record.task_key].grading_digest
    if not submission:
        trial = stored.run.trial(stored.record)
        return trial.grades, trial.state(digest).grade
    snapshot = SnapshotFolder(files.parent.parent, submission)
    record = snapshot.record()
    grade = snapshot.grades.current(record.submission.digest, digest) if record else None
    return snapshot.grades, grade
