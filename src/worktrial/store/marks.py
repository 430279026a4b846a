"""The marks that lie beside a grade, one file for each check that fell short."""

from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.marks import CheckMarks
from worktrial.core.records import GradeRecord
from worktrial.core.revisions import gives_marks
from worktrial.core.text import shown
from worktrial.core.units import MB
from worktrial.store.files import read_record, write_whole
from worktrial.store.trial import GradeFolder, Grades

_MAX_BYTES = 32 * MB
_MEND = "make it anew with `worktrial regrade RUN --all`"


def marks_file(folder: GradeFolder, position: int) -> Path:
    """Checks are counted from 1."""
    return folder.check_log(position).with_suffix(".marks.json")


def write_marks(path: Path, marks: CheckMarks) -> None:
    write_whole(path, marks.model_dump_json(exclude_none=True).encode() + b"\n", derived=True)


def read_marks(grades: Grades, grade: GradeRecord, position: int) -> CheckMarks | None:
    """A run may come from anybody, so no link is followed."""
    path = marks_file(GradeFolder(grades.path, grade.number), position)
    if path.is_symlink() or path.parent.is_symlink() or not path.is_file():
        return None
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{shown(path)}: too large to be marks. Delete it, or {_MEND}.")
    return read_record(path, CheckMarks, _MEND)


def marks_of(grades: Grades, grade: GradeRecord) -> list[CheckMarks]:
    found = (read_marks(grades, grade, n) for n in range(1, len(grade.checks) + 1))
    return list(filter(None, found))


def lacks_marks(grades: Grades, grade: GradeRecord) -> bool:
    """Whether grading it again would add marks, as to a grade from before there were any."""
    folder = GradeFolder(grades.path, grade.number)
    return any(
        check.fell_short and gives_marks(check) and not marks_file(folder, position).exists()
        for position, check in enumerate(grade.checks, start=1)
    )
