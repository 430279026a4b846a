"""How sure a mean over tasks is, and how often repeated trials pass."""

from collections.abc import Sequence
from math import comb

Interval = tuple[float, float]


def interval_over_tasks(means: Sequence[float]) -> Interval:
    """A 95% interval for the mean score on tasks like these, from one mean in [0, 1] a task.

    It is the Bayesian bootstrap with one more task, scored 0 for the lower bound and 1 for the
    upper, so it keeps its width when every task scores alike. For pass-or-fail tasks it equals the
    Clopper-Pearson interval, and like that one it errs on the wide side.
    """
    return _bootstrap_quantile([*means, 0.0], 0.025), _bootstrap_quantile([*means, 1.0], 0.975)


def _bootstrap_quantile(values: Sequence[float], level: float) -> float:
    """Of the mean under flat Dirichlet weights, by the beta with the same two moments."""
    from scipy.special import betaincinv  # Slow to import.

    count = len(values)
    mean = sum(values) / count
    variance = sum((value - mean) ** 2 for value in values) / (count * (count + 1))
    if variance < 1e-18:
        return mean
    strength = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * strength, (1 - mean) * strength, level))


def rank_ranges(intervals: Sequence[Interval]) -> list[tuple[int, int]]:
    """The best and the worst rank of each: one is above another only if their intervals part."""
    return [
        (
            1 + sum(other_low > high for other_low, _ in intervals),
            len(intervals) - sum(other_high < low for _, other_high in intervals),
        )
        for low, high in intervals
    ]


def pass_at_k(trials: int, passes: int, k: int) -> float:
    """The chance that at least one of k trials passes, estimated without bias."""
    return 1 - comb(trials - passes, k) / comb(trials, k)


def pass_all_k(trials: int, passes: int, k: int) -> float:
    """The chance that all of k trials pass, estimated without bias."""
    return comb(passes, k) / comb(trials, k)
