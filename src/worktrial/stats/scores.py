"""How sure a mean over tasks is, and how often repeated trials pass. All intervals are at 95%.

An interval is for one of two things. *Tasks like these* is the mean over all the tasks of which
these are a sample. *Exactly these tasks* is what endless repeats of this sample would give.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

Interval = tuple[float, float]
Numbers = NDArray[Any]

FEW_TASKS = 10
Z_95 = 1.959964  # The normal quantile for a 95% interval.


def interval_over_tasks(means: ArrayLike, groups: ArrayLike | None = None) -> Interval:
    """For tasks like these, from one mean in [0, 1] a task. `groups` numbers their clusters."""
    values = np.asarray(means, float)
    sums = np.array([len(values), values.sum(), values @ values])
    low, high = bounds_over_tasks(*sums / design_effect(values, groups))
    return float(low), float(high)


def bounds_over_tasks(count: Numbers, total: Numbers, squares: Numbers) -> tuple[Numbers, Numbers]:
    """The same from sums of the task means, for many samples at once.

    It is the Bayesian bootstrap with one more task, which is split between a score of 0 and a score
    of 1, so that the interval keeps its width when every task scores alike. For each bound, 0.6 of
    that task is on the bound's side, which is close to the mid-p interval for pass-or-fail tasks.
    With few tasks all of it is, which is the Clopper-Pearson interval.
    """
    outer = np.where(count < FEW_TASKS, 1.0, 0.6)
    return padded_bounds(count, total, squares, outer, 1 - outer)


def padded_bounds(
    count: Numbers, total: Numbers, squares: Numbers, outer: ArrayLike, inner: ArrayLike
) -> tuple[Numbers, Numbers]:
    """`outer` made-up tasks lie at the end of [0, 1] that a bound faces, `inner` at the other."""
    size = count + np.add(outer, inner)

    def quantile(ones: ArrayLike, level: float) -> Numbers:
        """Of the mean under Dirichlet weights, by the beta with the same two moments."""
        mean = np.clip((total + ones) / size, 1e-12, 1 - 1e-12)
        variance = np.maximum((squares + ones) / size - mean**2, 1e-15) / (size + 1)
        strength = np.maximum(mean * (1 - mean) / variance - 1, 1e-3)
        return np.round(betaincinv(mean * strength, (1 - mean) * strength, level), 10)  # type: ignore[no-any-return]

    mean = np.clip(total / count, 0, 1)
    low, high = quantile(inner, 0.025), quantile(outer, 0.975)
    return np.minimum(low, mean), np.maximum(high, mean)


def design_effect(values: Numbers, groups: ArrayLike | None) -> float:
    """How many tasks are worth one independent task, when those of a group go together.

    The variance is from leaving out one group at a time. As in Korn and Graubard's interval, it is
    raised for resting on few groups.
    """
    if groups is None:
        return 1.0
    codes = np.unique(groups, return_inverse=True)[1]
    sizes, count = np.bincount(codes), len(values)
    if len(sizes) in (1, count):
        return float(count / len(sizes))
    residuals = values - values.mean()
    effective = count**2 / (sizes @ sizes)  # Fewer than there are, if their sizes differ.
    if (spread := residuals @ residuals) < 1e-12:
        return float(count / effective)
    shifts = np.bincount(codes, residuals) / (count - sizes)
    ratio = (shifts @ shifts) * (len(sizes) - 1) / len(sizes) / (spread / count**2)
    return float(np.clip(ratio * (stdtrit(max(effective - 1, 0.5), 0.975) / Z_95) ** 2, 1, count))


def noise_terms(trials: Numbers, variances: Numbers) -> Numbers:
    """What each task adds to `fixed_half_width`, from its trials' count and sample variance."""
    repeated = trials > 1
    variances = np.where(repeated, variances, 0)
    return np.array([trials > 0, trials, repeated, variances, variances / np.maximum(trials, 1)])


def fixed_half_width(terms: Numbers) -> Numbers:
    """For exactly these tasks, from the sum of their `noise_terms`. NaN if too few were repeated.

    The variance is that within tasks, and a task with one trial borrows the others' average. It is
    padded by 2.5 trials' worth, because a surprise that rare may not have been seen yet.
    """
    tasks, trials, repeated, variances, mean_variances = terms
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = (mean_variances + (tasks - repeated) * variances / repeated) / tasks**2
        width = np.sqrt(stdtrit(trials - tasks, 0.975) ** 2 * variance + (2.5 / trials) ** 2)
    return np.where(2 * repeated >= tasks, width, np.nan)


def interval_for_these_tasks(
    means: Numbers, trials: Numbers, variances: Numbers
) -> Interval | None:
    """None unless half the tasks were repeated: only repeats show how a task's score varies."""
    if trials.max() < 2:
        return None
    half = float(fixed_half_width(noise_terms(trials, variances).sum(axis=1)))
    mean = float(means.mean())
    return None if np.isnan(half) else (max(mean - half, 0.0), min(mean + half, 1.0))


def interval_of_amount(means: Numbers) -> Interval | None:
    """Student's interval over tasks, for what has no upper limit, such as cost."""
    if len(means) < 2:
        return None
    half = stdtrit(len(means) - 1, 0.975) * means.std(ddof=1) / np.sqrt(len(means))
    return max(float(means.mean() - half), 0.0), float(means.mean() + half)


def all_of_k(trials: Numbers, hits: Numbers, most: int, weights: Numbers | None = None) -> Numbers:
    """For k from 1 to `most`, the mean chance that k trials of a task all hit, without bias."""
    chance, rates = np.ones(len(trials)), []
    for drawn in range(most):
        chance = chance * np.maximum(hits - drawn, 0) / (trials - drawn)
        rates.append(np.average(chance, weights=weights))
    return np.array(rates)


def on_frontier(costs: Numbers, scores: Numbers) -> Numbers:
    """For each, whether no other is as cheap and as good, and better in one of the two."""
    best, result = (-np.inf, np.inf), np.zeros(len(costs), bool)
    for index in np.lexsort((-scores, costs)):
        if scores[index] > best[0] or (scores[index], costs[index]) == best:
            best, result[index] = (scores[index], costs[index]), True
    return result
