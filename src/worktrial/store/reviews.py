"""The votes of blind review. They are only appended, and need no lock on the run."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from worktrial.core.appending import append_lines
from worktrial.core.errors import InputError
from worktrial.core.records import Record
from worktrial.core.text import shown
from worktrial.store.files import Model, read_lines, sync

if TYPE_CHECKING:  # A run reads its labels, and they are stored as votes are.
    from worktrial.store.run import RunFolder

FORMAT_VERSION = 1

Choice = Literal["left", "right", "tie"]


class Versioned(Record):
    version: int = FORMAT_VERSION


class Side(Record):
    trial: str
    system: str  # As it was named then. A vote goes by the trial, so it outlasts a new name.
    submission_digest: str
    files: int


class Vote(Versioned):
    time: datetime
    task: str
    left: Side
    right: Side
    choice: Choice
    seconds: float = Field(ge=0, allow_inf_nan=False)  # For which the pair was on the screen.
    reviewer: str | None = None


def votes_path(run: "RunFolder") -> Path:
    return run.path / "reviews" / "votes.jsonl"


def votes_in(run: "RunFolder") -> list[Vote]:
    return lines_in(votes_path(run), Vote, "votes")


def add_vote(run: "RunFolder", vote: Vote) -> None:
    add_lines(votes_path(run), [vote], "votes")


def lines_in(path: Path, model: type[Model], noun: str) -> list[Model]:
    newest = max((line.version for line in read_lines(path, Versioned)), default=0)
    if newest > FORMAT_VERSION:
        raise InputError(
            f"{shown(path)}: holds {noun} of format {newest}, and this worktrial reads up to "
            f"{FORMAT_VERSION}. Upgrade worktrial."
        )
    return list(read_lines(path, model))


def add_lines(path: Path, records: Iterable[Versioned], noun: str) -> None:
    """In one write, so that the lines of two viewers cannot be mixed."""
    lines = b"".join(record.model_dump_json().encode() + b"\n" for record in records)
    if path.is_symlink() or path.parent.is_symlink():
        raise InputError(f"{shown(path)}: is behind a link. Put the file itself there.")
    try:
        path.parent.mkdir(exist_ok=True)
        append_lines(path, lines)
        sync(path)
    except OSError as error:
        raise InputError(
            f"{shown(path)}: the {noun} cannot be stored: {error.strerror}. Mend the folder's "
            "permissions, or review a copy of the run."
        ) from None
