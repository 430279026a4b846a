"""What a submission was graded against, for showing beside it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from worktrial.core.plan import PlanRecord, TaskRecord


@dataclass(frozen=True)
class Expected:
    path: Path


@dataclass(frozen=True)
class Reference:
    files: Mapping[str, Expected] = field(default_factory=dict)  # By the deliverable's name.
    named: Mapping[str, Path] = field(default_factory=dict)  # By their own, as marks give them.
    why_absent: str | None = None
    # What the agent was given, if that can be had as it was.
    instruction: str | None = None
    input: Mapping[str, Path] = field(default_factory=dict)


# From the run's folder, its plan, and one of its tasks.
FindReference = Callable[[Path, PlanRecord, TaskRecord], Reference]
