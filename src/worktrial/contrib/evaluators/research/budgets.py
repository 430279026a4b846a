"""Budgets that outlast one command, and one system's share of a budget."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from worktrial.core.records import Spend
from worktrial.gateway.budget import Budget
from worktrial.store.trial import TrialFolder, TryFolder


@dataclass
class Share(Budget):
    """A call is admitted only while both this and the whole have room."""

    whole: Budget = field(default_factory=Budget)

    @property
    def is_spent(self) -> bool:
        return super().is_spent or self.whole.is_spent

    @property
    def is_held(self) -> bool:
        return super().is_held or self.whole.is_held

    def add(self, cost_usd: float) -> None:
        super().add(cost_usd)
        self.whole.add(cost_usd)

    @contextlib.contextmanager
    def holding(self, ceiling_usd: float) -> Iterator[None]:
        with super().holding(ceiling_usd), self.whole.holding(ceiling_usd):
            yield


def spend_of(trials: Iterable[TrialFolder]) -> Spend:
    """Over all their tries and grades: a judge is paid for too."""
    return Spend.total(s for trial in trials for s in (trial.state(None).spend, trial.judging()))


def priced(trials: Iterable[TrialFolder]) -> float:
    """What is known of their cost."""
    return sum(spend_of([trial]).cost_usd or 0.0 for trial in trials)


def seconds_used(trial: TrialFolder) -> float:
    """The agent's time, over all tries."""
    return sum(map(_seconds_of, trial.tries()))


def _seconds_of(folder: TryFolder) -> float:
    if (record := folder.record()) and record.seconds is not None:
        return record.seconds
    if not folder.prompt.exists():
        return 0.0
    # The runner was killed. The agent lived at least until it last wrote or called its model.
    signs = (path for path in (folder.prompt, folder.stdout, folder.traffic) if path.exists())
    return max(path.stat().st_mtime for path in signs) - folder.prompt.stat().st_mtime
