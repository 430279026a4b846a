"""Which stored grades were given by a check that has since been mended."""

from collections.abc import Iterable

from worktrial.core.records import CheckResult, GradeRecord
from worktrial.core.task import Task, WeightedCheck

# Raise a check's revision with any change that could give a stored submission another score.
# It is no part of a task's digests, so trials, locks and evaluators keep their identities.
REVISIONS = {
    "answer": 2,
    "array": 2,
    "document": 2,
    "files": 2,
    "image": 2,
    "json": 2,
    "judge": 2,
    "metric": 2,
    "number": 2,
    "sqlite": 2,
    "table": 2,
    "tests": 2,
    "text": 2,
    "workbook": 2,
}
CHECKS_WITH_MARKS = [
    "array",
    "document",
    "files",
    "image",
    "json",
    "number",
    "sqlite",
    "table",
    "text",
    "workbook",
]
# The first revision's grades hold no type, only a name. A question's check is named for its way.
_TYPE_BY_NAME = dict.fromkeys(("choice", "exact", "numeric", "pattern"), "answer")
# How the first release told of a Harbor reward that it had forced into the scale.
_CLAMPED = "since a score is from 0 to 1"


def type_of(check: WeightedCheck) -> str | None:
    return getattr(check.settings, "type", None)


def revision_of(check_type: str | None) -> int:
    return REVISIONS.get(check_type or "", 1)


def is_outdated(grade: GradeRecord, task: Task | None = None) -> bool:
    """Without the task, a check that an old grade knows only by a name of the user's is missed."""
    types = [type_of(check) for check in task.checks] if task else map(_type_in, grade.checks)
    return are_behind(revisions_in(grade), types)


def revisions_in(grade: GradeRecord) -> list[int]:
    return [0 if _CLAMPED in result.reason else result.revision for result in grade.checks]


def are_behind(revisions: Iterable[int], types: Iterable[str | None]) -> bool:
    return any(own < revision_of(kind) for own, kind in zip(revisions, types, strict=False))


def gives_marks(result: CheckResult) -> bool:
    """Whether it is of a built-in check that says where it took points away."""
    return _type_in(result) in CHECKS_WITH_MARKS


def _type_in(result: CheckResult) -> str:
    return result.type or _TYPE_BY_NAME.get(result.name) or result.name.rpartition(" ")[0]
