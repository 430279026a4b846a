"""The flag that question files add to worktrial's commands."""

from worktrial.plugins.cli import Flag

COLUMN = Flag(
    ("run", "regrade", "task list", "task check"),
    "ROLE=COLUMN",
    "What a question file's column is for, such as question=Body+Question or label=notes.",
)
