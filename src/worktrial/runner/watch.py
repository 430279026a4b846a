"""Applies `stop_when` to one system, or to one pair, as their trials end."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from worktrial.core.records import now
from worktrial.core.stopping import TARGET_IN_WORDS, EarlyStop, StopWhen
from worktrial.core.tree import digest_of
from worktrial.core.units import plural
from worktrial.runner.plan import Trial
from worktrial.runner.resuming import Reached
from worktrial.stats import stopping


class Watch:
    """It reads scores only up to the first trial in the order that has not ended.

    Failures often end sooner than passes, and would otherwise be counted first.
    """

    def __init__(self, rule: StopWhen, systems: list[str], order: Sequence[Trial]) -> None:
        self.rule, self.systems = rule, systems
        lanes = [[trial for trial in order if trial.record.system == name] for name in systems]
        self.basis = digest_of(
            [[(t.record.id, t.task.grading_digest) for t in lane] for lane in lanes]
        )
        self.places = {
            trial.record.id: (row, column)
            for row, lane in enumerate(lanes)
            for column, trial in enumerate(lane)
        }
        self._tasks = np.unique([trial.task.id for trial in lanes[0]], return_inverse=True)[1]
        self._scores = np.full((len(lanes), len(lanes[0])), np.nan)
        self._ended = np.zeros(self._scores.shape, bool)
        self._costs: dict[str, float | None] = {}
        self._read = 0
        self._warned = False

    def note_start(self, trial: str) -> None:
        self._ended[self.places[trial]] = False  # It may have had a fault the last time.

    def note_end(self, trial: str, state: Reached) -> None:
        self._ended[self.places[trial]] = state.score is not None or state.has_fault
        if state.score is not None:
            self._scores[self.places[trial]] = state.score
            self._costs[trial] = state.cost_usd

    def look(self, started: set[str]) -> EarlyStop | None:
        ended, step = self._ended.all(axis=0), stopping.look_every(len(self._tasks))
        before, self._read = self._read, int(np.append(ended, False).argmin())
        if self._read // step == before // step and not ended.all():
            return None
        found = self._contest() if self.rule.compare else self._precision()
        if found is None:
            return None
        used = found.pop("used")
        skipped = [
            trial
            for trial, (_, column) in self.places.items()
            if column >= used and trial not in started
        ]
        costs = [cost for cost in self._costs.values() if cost is not None]
        priced = len(costs) == len(self._costs)
        return EarlyStop(
            rule=self.rule,
            systems=self.systems,
            basis=self.basis,
            time=now(),
            planned=len(self.places),
            trials_used=used * len(self.systems),
            saved=len(skipped) / len(self.places),
            saved_usd=round(fmean(costs) * len(skipped), 10) if priced else None,
            skipped=skipped,
            **found,
        )

    def _contest(self) -> dict[str, Any] | None:
        a, b = self._scores[:, : min(self._read, stopping.in_whole_rounds(self._tasks))]
        found = stopping.compare_sequentially(a - b)
        if found.verdict == "undecided":
            return None
        winner, loser = self.systems if found.verdict == "a" else reversed(self.systems)
        return {
            "used": found.pairs,
            "estimate": found.difference,
            "verdict": found.verdict,
            "reason": f"{winner} beats {loser} on exactly these tasks",
        }

    def _precision(self) -> dict[str, Any] | None:
        assert self.rule.half_width
        scores = self._scores[0, : self._read]
        found = stopping.precision(self._tasks, scores, self.rule.half_width, self.rule.target)
        if found is None or not found.reached:
            return None
        low, high = found.interval
        return {
            "used": found.trials,
            "estimate": found.score,
            "interval": found.interval,
            "reason": f"{self.systems[0]} scores {found.score:.3f} ({low:.3f} to {high:.3f} for "
            f"{TARGET_IN_WORDS[self.rule.target]})",
        }

    def doubts(self) -> list[str]:
        """What the size of the plan alone says against the rule being met."""
        tasks, planned, wanted = int(self._tasks.max()) + 1, len(self._tasks), self.rule.half_width
        if wanted is None:
            planned = stopping.in_whole_rounds(self._tasks)
            pairs = plural(planned, "pair of trials", "pairs of trials")
            hopeless = (
                f"stop_when cannot be met: {pairs} are too few to decide. Add tasks or repeats."
            )
            return [] if stopping.can_be_decided(planned) else [hopeless]
        least, most = stopping.half_width_range(np.bincount(self._tasks), self.rule.target)
        if most <= 1.1 * wanted:  # The widest needs every score to be a toss of a coin.
            return []
        return [
            f"stop_when {'cannot' if least > wanted else 'may not'} be met: all {planned:,} trials "
            f"of a system will give \u00b1{least:.3f} to \u00b1{most:.3f}, not \u00b1{wanted:g}. "
            + self._mend(most, "up to", tasks)
        ]

    def forecast(self) -> list[str]:
        """Said once, as soon as the scores so far show that the trials left will not be enough."""
        wanted, repeats = self.rule.half_width, np.bincount(self._tasks)
        if self._warned or wanted is None or not 2 * len(repeats) <= self._read < len(self._tasks):
            return []
        final = stopping.forecast(self._tasks, self._scores[0, : self._read], self.rule.target)
        if not final > 1.1 * wanted:  # It is an estimate, so a near miss may yet be a hit.
            return []
        self._warned, mend = True, self._mend(final, "about", len(repeats))
        return [
            f"{self.systems[0]} is on course for \u00b1{final:.3f} after all its trials, not "
            f"\u00b1{wanted:g}. {mend} Ctrl-C keeps what is done."
        ]

    def _mend(self, half_width: float, roughly: str, tasks: int) -> str:
        assert self.rule.half_width
        times = (half_width / self.rule.half_width) ** 2
        if self.rule.target == "like-these":
            needed = int(np.ceil(tasks * times))
            return f"More repeats help little: it takes {roughly} {needed:,} tasks."
        needed = int(np.ceil(len(self._tasks) / tasks * times))
        return f"It takes {roughly} {needed:,} trials of each task."
