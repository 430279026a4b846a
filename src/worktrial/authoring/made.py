"""What a command that writes many tasks gives back."""

from worktrial.core.records import Record


class MadeTask(Record):
    task: str
    path: str
    is_new: bool = True  # False if an earlier run wrote it.
    doubts: tuple[str, ...] = ()  # Why a person should read it before it is used.


class SkippedCase(Record):
    case: str
    reason: str


class MadeTasks(Record):
    tasks: list[MadeTask]
    skipped: list[SkippedCase]
