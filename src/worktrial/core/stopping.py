"""The rule by which a run stops early, and the record of its having done so."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from worktrial.core.records import Record
from worktrial.core.settings import Settings

Target = Literal["exactly-these", "like-these"]
TARGET_IN_WORDS = {"exactly-these": "exactly these tasks", "like-these": "tasks like these"}


class StopWhen(Settings):
    half_width: float | None = Field(None, gt=0, lt=0.5)
    compare: list[str] | None = None
    target: Target = "exactly-these"
    shadow: bool = False

    @model_validator(mode="after")
    def _is_one_rule(self) -> Self:
        if (self.half_width is None) == (self.compare is None):
            raise ValueError("give one rule, such as half_width: 0.03, or compare: [A, B].")
        if self.compare is not None and not len(self.compare) == len(set(self.compare)) == 2:
            raise ValueError("compare takes the names of two different agents.")
        if self.compare and self.target != "exactly-these":
            raise ValueError("compare decides for exactly these tasks. Leave out target.")
        return self

    def in_words(self) -> str:
        if self.compare:
            return f"{' against '.join(self.compare)} is decided"
        return f"a score is known to \u00b1{self.half_width:g} for {TARGET_IN_WORDS[self.target]}"


class EarlyStop(Record):
    """One system reached its half-width, or two were told apart."""

    rule: StopWhen
    systems: list[str]
    basis: str  # A digest of the trials in their order, and of how each is graded.
    time: datetime
    reason: str
    planned: int
    trials_used: int  # Those on which the decision rests.
    estimate: float  # The score, or A's less B's.
    interval: tuple[float, float] | None = None
    verdict: Literal["a", "b"] | None = None
    saved: float  # The share of the planned trials that had not started.
    saved_usd: float | None  # At the average cost of those that were graded.
    skipped: list[str]  # Their ids. In shadow mode they run all the same.

    def in_words(self) -> str:
        start = "In shadow, would have stopped" if self.rule.shadow else "Stopped"
        cost = f", about ${self.saved_usd:,.2f}" if self.saved_usd else ""
        return (
            f"{start} after {self.trials_used:,} of {self.planned:,} trials: {self.reason}. "
            f"That saves {len(self.skipped):,} ({self.saved:.0%}{cost})."
        )
