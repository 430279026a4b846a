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

FORMAT_VERSION = 1  # Of labels, and all else that is stored as votes are.
VOTES_VERSION = 2

Choice = Literal["left", "right", "tie"]
# Each is to follow "the reviewer" or "you".
WHY_NOT_BLIND = {
    "trial": "had opened the page of one of the two trials",
    "ratings": "had opened the ratings after starting to review",
    "results": "opened a page that names systems while the pair was open",
    "download": "downloaded a file that could not be cleaned of names",
    "pages": "saw pages in which names could not be hidden",
}


class Versioned(Record):
    version: int = FORMAT_VERSION


class Side(Record):
    trial: str
    system: str  # As it was named then. A vote goes by the trial, so it outlasts a new name.
    submission_digest: str
    files: int


class Vote(Versioned):
    version: int = VOTES_VERSION
    time: datetime
    task: str
    left: Side
    right: Side
    choice: Choice
    seconds: float = Field(ge=0, allow_inf_nan=False)  # For which the pair was on the screen.
    reviewer: str | None = None
    browser: str | None = None  # A random id, which tells apart those who give no name.
    ticket: str | None = None  # The address under which the pair was dealt.
    not_blind: tuple[str, ...] = ()  # Keys of `WHY_NOT_BLIND`.

    @property
    def voter(self) -> tuple[str, str | None]:
        """Ada is one person, in any browser and however she types her name."""
        return (self.reviewer.casefold(), None) if self.reviewer else ("", self.browser)


class Undo(Versioned):
    version: int = VOTES_VERSION
    time: datetime
    undoes: datetime  # The time of the vote that it takes back.


def votes_path(run: "RunFolder") -> Path:
    return run.path / "reviews" / "votes.jsonl"


def votes_in(*copies: "RunFolder", undone: bool = False) -> list[Vote]:
    """Those that stand, each once, in the copies of one run. With `undone`, the others too."""
    paths = [votes_path(run) for run in copies]
    votes = dict.fromkeys(vote for path in paths for vote in lines_in(path, Vote, "votes"))
    gone = () if undone else {undo.undoes for path in paths for undo in read_lines(path, Undo)}
    return [vote for vote in votes if vote.time not in gone]


def add_vote(run: "RunFolder", vote: Vote | Undo) -> None:
    add_lines(votes_path(run), [vote], "votes")


def lines_in(path: Path, model: type[Model], noun: str) -> list[Model]:
    newest = max((line.version for line in read_lines(path, Versioned)), default=0)
    if newest > (known := model.model_fields["version"].default):
        raise InputError(
            f"{shown(path)}: holds {noun} of format {newest}, and this worktrial reads up to "
            f"{known}. Upgrade worktrial."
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
