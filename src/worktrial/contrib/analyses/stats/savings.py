"""What an agent saves, from one figure a task."""

import numpy as np
from scipy.special import stdtrit

from worktrial.stats.arrays import Floats, central_interval
from worktrial.stats.scores import FEW_TASKS, Interval

_DRAWS = 4000
_MAX_WEIGHTS = 200


def ratio_interval(
    gains: Floats, bases: Floats, worst: Floats, best: Floats, seed: int = 0
) -> Interval:
    """For the sum of `gains` over the sum of `bases`, on tasks like these.

    It is the Bayesian bootstrap with one more task, like one of these at random. That task has its
    `worst` gain for the lower bound and its `best` for the upper, so that the interval keeps its
    width when every task went well. A few long tasks can hold most of the time, so the longer a
    task, the likelier the added one is like it.
    """
    random = np.random.default_rng(seed)
    reach = best - worst + 1e-12
    # The longest tasks get a weight each. The sum of the many others is as good as normal.
    pairs = np.column_stack([gains, bases])[np.argsort(-reach - abs(gains))]
    longest, others = pairs[:_MAX_WEIGHTS], pairs[_MAX_WEIGHTS:]
    sums = random.standard_exponential((_DRAWS, len(longest))) @ longest
    sums += random.multivariate_normal(others.sum(axis=0), others.T @ others, _DRAWS, "ignore")
    like = random.choice(len(gains), _DRAWS, p=reach / reach.sum())
    added = random.standard_gamma(1 if len(gains) < FEW_TASKS else 0.6, _DRAWS)
    lows, highs = (
        (sums[:, 0] + added * gain[like]) / (sums[:, 1] + added * bases[like])
        for gain in (worst, best)
    )
    return central_interval(lows)[0], central_interval(highs)[1]


def measured_gain(
    without: Floats, assisted: Floats, *, paired: bool
) -> tuple[float, Interval | None]:
    """The share of the time that was saved. Student's interval, on the log of the ratio of means.

    If not `paired`, the two are the times of different tasks.
    """
    ratio = assisted.mean() / without.mean()
    if min(len(without), len(assisted)) < 2:
        return float(1 - ratio), None
    # Leaving out one task at a time is nearer the truth than a formula when times are skewed.
    left_out = [np.log(np.maximum(x.sum() - x, x.min())) for x in (assisted, without)]
    shifts = [left_out[0] - left_out[1]] if paired else left_out
    effective = min(x.sum() ** 2 / (x @ x) for x in (without, assisted))  # Long tasks dominate.
    half = stdtrit(max(effective - 1, 1), 0.975) * np.sqrt(
        sum(x.var() * (len(x) - 1) for x in shifts)
    )
    factor = np.exp(min(half, 50))
    return float(1 - ratio), (float(1 - ratio * factor), float(1 - ratio / factor))
