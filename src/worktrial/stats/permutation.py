"""How often chance would part two sets of trials so far, if one system had made them both."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from math import comb, sqrt

import numpy as np
from scipy.special import ndtr

from worktrial.stats.arrays import Floats

_MAX_SPLITS = 10_000  # Of one task's trials. Where there are more, this many are drawn.
_MAX_TASKS = 200  # That vary. The sum of more is taken to be normal.
_TASK_POINTS, _SUM_POINTS = 64, 2048
_Distribution = tuple[Floats, Floats]  # The values, and the chance of each.


def chance_of_fall(current: Sequence[Floats], baseline: Sequence[Floats]) -> float:
    """The one-sided p-value of the mean difference, when trials are shuffled within each task.

    With one trial a side this is the sign-flip test. Each item holds one task's trials.
    """
    pairs = [(now, np.concatenate([now, was])) for now, was in zip(current, baseline, strict=True)]
    pairs = [(now, both) for now, both in pairs if both.min() < both.max()]
    seen = sum(_gap(now.sum(), len(now), both) for now, both in pairs)
    if len(pairs) > _MAX_TASKS:
        weights = np.array([1 / len(now) + 1 / (len(both) - len(now)) for now, both in pairs])
        variance = weights @ [both.var(ddof=1) for _, both in pairs]
        step = np.median(weights * [np.ptp(both) for _, both in pairs])  # For continuity.
        return float(ndtr((seen + step / 2) / sqrt(variance)))
    sums, chances = np.zeros(1), np.ones(1)
    for now, both in pairs:
        gaps, odds = _gaps_by_chance(tuple(np.sort(both)), len(now))
        sums, chances = _merged(sums, chances, _SUM_POINTS)
        sums, chances = np.add.outer(sums, gaps).ravel(), np.outer(chances, odds).ravel()
    tied = sums <= max(seen, sums.min()) + 1e-9 * np.ptp(sums)
    return min(float(chances[tied].sum()), 1.0)


def _gap(total: Floats, count: int, both: Floats) -> Floats:
    """Between the mean of `count` trials with this total, and the mean of the rest."""
    gap: Floats = total / count - (both.sum() - total) / (len(both) - count)
    return gap


@lru_cache(1024)
def _gaps_by_chance(trials: tuple[float, ...], count: int) -> _Distribution:
    both = np.array(trials)
    values, times = np.unique(both, return_counts=True)
    if len(values) == 2:  # Passes and failures, whose chances are hypergeometric.
        highs = range(max(count - times[0], 0), min(times[1], count) + 1)
        ways = [comb(times[1], high) * comb(times[0], count - high) for high in highs]
        totals = count * values[0] + np.array(highs) * (values[1] - values[0])
        return _gap(totals, count, both), np.array([way / comb(len(both), count) for way in ways])
    if comb(len(both), count) <= _MAX_SPLITS:
        totals = np.array(list(map(sum, combinations(trials, count))))
    else:
        random = np.random.default_rng(0)  # The same trials always get the same verdict.
        totals = random.multivariate_hypergeometric(times, count, _MAX_SPLITS) @ values
    return _merged(_gap(totals, count, both), np.full(len(totals), 1 / len(totals)), _TASK_POINTS)


def _merged(values: Floats, chances: Floats, points: int) -> _Distribution:
    """Very close values become their mean. Passes and failures nearly always stay exact."""
    if len(values) <= points:
        return values, chances
    bins = np.rint((values - values.min()) / (np.ptp(values) or 1) * points).astype(int)
    weights = np.bincount(bins, chances)
    used = weights > 0
    return np.bincount(bins, chances * values)[used] / weights[used], weights[used]
