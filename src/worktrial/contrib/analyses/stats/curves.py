"""Score against budget. Each trial is a step: 0 until it has spent so much, then its score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from worktrial.stats.arrays import Floats, Ints, central_interval, resampled_counts
from worktrial.stats.scores import Interval

PLATEAU = 0.01  # A gain for each tenfold budget.
ONSET = 0.05
_RESAMPLES = 400


@dataclass(frozen=True)
class Steps:
    """One for each trial. Tasks are numbered from 0, and every task weighs the same."""

    tasks: Ints
    spends: Floats
    scores: Floats

    @cached_property
    def trials(self) -> Ints:
        return np.bincount(self.tasks)

    def totals(self, budget: float) -> Floats:
        return np.bincount(self.tasks, self.scores * (self.spends <= budget))

    def means(self, budget: float) -> Floats:
        return self.totals(budget) / self.trials

    def curve(self, budgets: Floats) -> Floats:
        order = np.argsort(self.spends)
        rises = (self.scores / self.trials[self.tasks] / len(self.trials))[order]
        reached = np.searchsorted(self.spends[order], budgets, side="right")
        return np.append(0, rises.cumsum())[reached]

    def cheapest(self) -> "Steps":
        """One step a task, at its cheapest trial that scored."""
        spends = np.full(len(self.trials), np.inf)
        np.minimum.at(spends, self.tasks, np.where(self.scores > 0, self.spends, np.inf))
        return Steps(np.arange(len(spends)), spends, np.isfinite(spends).astype(float))


def onset_and_plateau(steps: Steps, cap: float) -> tuple[float, float] | None:
    """The first budget that scores above 5%, and the first from which no doubling gains more than
    a plateau's worth. None if the score never gets there."""
    budgets = np.unique(steps.spends[(steps.spends <= cap) & (steps.scores > 0)])
    scores = steps.curve(budgets)
    if not (begun := scores > ONSET + 1e-12).any():
        return None
    growing = (scores - steps.curve(budgets / 2)) / np.log10(2) >= PLATEAU
    onset = float(budgets[begun][0])
    return onset, float(budgets[growing].max(initial=onset))


def any_of_k(passes: Steps, k: int, budget: float) -> Floats:
    """For each task, without bias, the chance that one of k trials passes within this budget."""
    failures, none = passes.trials - passes.totals(budget), np.ones(len(passes.trials))
    for drawn in range(k):
        none *= np.maximum(failures - drawn, 0) / (passes.trials - drawn)
    return 1 - none


def without_outliers(amounts: Floats) -> np.typing.NDArray[np.bool_]:
    """Marks those within three standard deviations, on a log scale."""
    logs = np.log(amounts)
    kept: np.typing.NDArray[np.bool_] = abs(logs - logs.mean()) <= 3 * logs.std() + 1e-9
    return kept


def median_interval(tasks: Ints, amounts: Floats) -> Interval | None:
    """By resampling tasks, which is of no use with fewer than six."""
    order = np.argsort(amounts)
    distinct, tasks = np.unique(tasks[order], return_inverse=True)
    if len(distinct) < 6:
        return None
    running = (counts[tasks].cumsum() for counts in resampled_counts(len(distinct), _RESAMPLES))
    return central_interval(amounts[order][[np.searchsorted(c, c[-1] / 2) for c in running]])


def regression(
    systems: Ints, tasks: Ints, years: Floats, ease: Floats, outcomes: Floats
) -> list[tuple[float, Interval]] | None:
    """The coefficients of years, ease and their product, each centred. None if one never varies.

    The intervals are clustered both by system and by task.
    """
    years, ease = years - years.mean(), ease - ease.mean()
    design = np.array([np.ones_like(years), years, ease, years * ease])
    if (count := len(np.unique(systems))) < 4 or np.linalg.matrix_rank(design) < 4:
        return None
    square = design @ design.T
    fitted = np.linalg.solve(square, design @ outcomes)
    influence = np.linalg.solve(square, design * (outcomes - fitted @ design))
    by_row = (influence**2).sum(axis=1)
    by_task = np.array([(np.bincount(tasks, each) ** 2).sum() for each in influence])
    # There are few systems, so each is left out in turn, which the formula for many understates.
    others = (systems != system for system in np.unique(systems))
    refits = [np.linalg.lstsq(design.T[kept], outcomes[kept])[0] for kept in others]
    by_system = np.var(refits, axis=0) * (count - 1)
    variances = np.max([by_system + by_task - by_row, by_system, by_task], axis=0)
    halves = stdtrit(count - 1, 0.975) * np.sqrt(variances)
    return [
        (float(value), (float(value - half), float(value + half)))
        for value, half in zip(fitted[1:], halves[1:], strict=True)
    ]
