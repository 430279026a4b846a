"""What a source knows beyond the results table: how its trials were run, and what each did."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from worktrial.core.conditions import Conditions
from worktrial.core.records import CheckResult, Record, Usage
from worktrial.core.trajectory import Trajectory
from worktrial.results.conversations import ShownConversation


class Headline(Record):
    """The figure that a log gives for itself."""

    metric: str
    value: float
    standard_error: float | None = None
    trials: int | None = None  # That it says the figure rests on.
    note: str | None = None  # How it was worked out, if that is not as the mean of the scores.
    is_score: bool = True  # False for a figure such as a perplexity.


@dataclass(frozen=True)
class Origin:
    """One system on one benchmark, as one source has it. The names are those in the table."""

    tool: str  # As people call it: worktrial, Inspect, Harbor, ALE, EEE, lm-eval, HELM.
    path: Path
    system: str
    benchmark: str | None
    conditions: Conditions
    headline: Headline | None = None
    cut_short: str | None = None  # In words, what it lacks: some of its trials, or all of them.


@dataclass(frozen=True)
class Detail:
    """What one trial was asked, what it did, and why it got its score. All of it is untrusted."""

    instruction: str | None = None
    references: Sequence[str] = ()  # The right answers, where a log holds them as text.
    answer: str | None = None
    checks: Sequence[CheckResult] = ()  # Their reasons may quote the references.
    usage: Usage | None = None
    trajectory: Trajectory | None = None
    folder: Path | None = None  # To which the paths of the trajectory's images are relative.
    deliverables: Path | None = None  # The folder of what it left.
    conversation: ShownConversation | None = None  # Only if its task has an app or a user.


class Evidence(Protocol):
    """Where one trial's records lie. It is small: they are read only when asked for."""

    def detail(self) -> Detail: ...
