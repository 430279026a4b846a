"""A model's votes between two trials. They lie apart from people's, and are only appended."""

from datetime import datetime
from typing import Literal

from worktrial.core.records import Count, Record
from worktrial.store.reviews import Choice, Side, Versioned, add_lines, lines_in
from worktrial.store.run import RunFolder

_FOR_LEFT = {"left": 1.0, "tie": 0.5, "right": 0.0}


class Ballot(Record):
    choice: Choice
    reason: str


class ModelVote(Versioned):
    """It has ballots, or a forfeit, or neither if the model gave no vote."""

    time: datetime
    judge: str
    judge_digest: str
    scripted: bool = False
    task: str
    left: Side
    right: Side
    lengths: tuple[Count, Count]  # The characters of the left's text, and of the right's.
    ballots: tuple[Ballot, Ballot] | None = None  # With the left shown first, and then the right.
    forfeit: Literal["left", "right"] | None = None  # The model fails on this side's work alone.
    failure: str = ""
    not_shown: tuple[str, ...] = ()

    @property
    def for_left(self) -> float | None:
        """The two orders make one vote, so two that contradict each other make a tie."""
        if self.ballots:
            return sum(share_for_left(ballot.choice) for ballot in self.ballots) / 2
        return None if self.forfeit is None else 1 - share_for_left(self.forfeit)


def share_for_left(choice: Choice) -> float:
    return _FOR_LEFT[choice]


def model_votes_in(run: RunFolder) -> list[ModelVote]:
    """The latest of each judge on each pair."""
    votes = lines_in(run.model_votes.path / "votes.jsonl", ModelVote, "votes")
    return list({(v.judge_digest, v.left.trial, v.right.trial): v for v in votes}.values())


def add_model_vote(run: RunFolder, vote: ModelVote) -> None:
    add_lines(run.model_votes.path / "votes.jsonl", [vote], "votes")
