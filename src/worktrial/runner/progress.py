"""How far a run has come. The runner writes here, and whoever displays it reads."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from worktrial.core.plan import TrialRecord
from worktrial.core.records import Phase
from worktrial.gateway.budget import Budget
from worktrial.store.trial import TrialState


@dataclass
class Activity:
    trial: TrialRecord
    phase: Phase = "provision"
    since: float = field(default_factory=time.monotonic)


@dataclass
class Progress:
    on_notice: Callable[[str], None] = lambda text: None
    on_trial_end: Callable[[TrialRecord, TrialState], None] = lambda trial, state: None
    run: Path | None = None  # Set once there is something to resume.
    total: int = 0
    done: int = 0  # Graded, by this command or an earlier one.
    missing: int = 0
    running: dict[str, Activity] = field(default_factory=dict)
    budget: Budget = field(default_factory=Budget)
    has_unpriced: bool = False  # Some spending cannot be counted.
    _began: float = 0.0
    _ended_here: int = 0

    def begin(self, total: int, done: int) -> None:
        self.total, self.done, self._began = total, done, time.monotonic()
        self._ended_here = 0

    def end_trial(self, trial: TrialRecord, state: TrialState) -> None:
        self._ended_here += 1
        self.done += state.is_graded
        self.missing += not state.is_graded
        self.has_unpriced |= state.spend.cost_usd is None
        self.on_trial_end(trial, state)

    def seconds_left(self) -> float | None:
        if not self._ended_here:
            return None
        left = self.total - self.done - self.missing
        return (time.monotonic() - self._began) / self._ended_here * left
