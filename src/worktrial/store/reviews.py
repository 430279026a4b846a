"""The votes of blind review. They are only appended, and need no lock on the run."""

import os
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from worktrial.core.errors import InputError
from worktrial.core.records import Record
from worktrial.core.text import shown
from worktrial.store.files import read_lines
from worktrial.store.run import RunFolder

FORMAT_VERSION = 1

Choice = Literal["left", "right", "tie"]


class _Version(Record):
    version: int = FORMAT_VERSION


class Side(Record):
    trial: str
    system: str  # As it was named then. A vote goes by the trial, so it outlasts a new name.
    submission_digest: str
    files: int


class Vote(_Version):
    time: datetime
    task: str
    left: Side
    right: Side
    choice: Choice
    seconds: float = Field(ge=0, allow_inf_nan=False)  # For which the pair was on the screen.
    reviewer: str | None = None


def votes_path(run: RunFolder) -> Path:
    return run.path / "reviews" / "votes.jsonl"


def votes_in(run: RunFolder) -> list[Vote]:
    path = votes_path(run)
    newest = max((line.version for line in read_lines(path, _Version)), default=0)
    if newest > FORMAT_VERSION:
        raise InputError(
            f"{shown(path)}: holds votes of format {newest}, and this worktrial reads up to "
            f"{FORMAT_VERSION}. Upgrade worktrial."
        )
    return list(read_lines(path, Vote))


def add_vote(run: RunFolder, vote: Vote) -> None:
    """In one write, so that the votes of two viewers cannot be mixed."""
    path, line = votes_path(run), vote.model_dump_json().encode() + b"\n"
    if path.is_symlink() or path.parent.is_symlink():
        raise InputError(f"{shown(path)}: is behind a link. Put the file itself there.")
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("ab+", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" * torn + line)
            os.fsync(file.fileno())
    except OSError as error:
        raise InputError(
            f"{shown(path)}: the vote cannot be stored: {error.strerror}. Mend the folder's "
            "permissions, or review a copy of the run."
        ) from None
