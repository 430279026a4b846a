"""What people would have given, from a judge's scores of all trials and their labels of a few.

This is prediction-powered inference with a tuned weight for the judge (PPI++). The method is in
docs/reference/statistics.md.
"""

from dataclasses import dataclass
from math import ceil, hypot, sqrt

import numpy as np
from scipy.special import stdtrit

from worktrial.stats.arrays import Floats, Ints
from worktrial.stats.scores import Interval

_MAX_SKIPPED = 0.1
_PRIOR = 0.25  # The judge is believed at first, as firmly as one label could make it.
_STRANGE = 3.9  # Standard errors. A random sample lies further out once in 10,000 times.


@dataclass(frozen=True)
class Uncertainty:
    """How far a mean may be off, because only some trials were labelled."""

    labels: int = 0
    draws: float = 0.0  # Fewer, if whole tasks were drawn, or some weigh more.
    size: float = 1.0  # How many independent trials they are worth. It grows as few are left.
    spread: float = 0.0  # The variance of the judge's errors, on the scale of the mean.
    third: float = 0.0  # Their third moment.
    largest: Interval = (0.0, 0.0)  # The largest error that there could be, downwards and upwards.
    room: Interval = (0.0, 0.0)  # If every trial without a label were a 0, or a 1.
    # What unlabelled trials hide of the mean's own variance, were tasks or repeats drawn again.
    over_tasks: float = 0.0
    over_repeats: float = 0.0

    def like_these(self) -> Interval:
        return self.margins(self.over_tasks)

    def these_tasks(self, risk: float = 0.025) -> Interval:
        return self.margins(self.over_repeats, risk)

    def margins(self, hidden: float = 0.0, risk: float = 0.025) -> Interval:
        """Downwards and upwards. It is Wilson's interval, for errors of any size."""
        square = float(stdtrit(max(self.draws - 2, 1), risk)) ** 2
        share, ends = square / (self.size + square), []
        for sign, largest, room in zip((-1, 1), self.largest, self.room, strict=True):
            # One made-up error of the largest size stands for those too rare to have been seen.
            spread = (self.size * self.spread + largest**2) / (self.size + 1)
            third = (self.size * sign * self.third + largest**3) / (self.size + 1)
            lean = share * third / (spread or 1) / 2  # The variance changes as the mean moves.
            end = max(lean + sqrt(lean**2 + share * spread), share * largest)
            ends.append(hypot(min(end, room), sqrt(square * hidden)))
        return ends[0], ends[1]


def widened(centre: float, interval: Interval, *margins: Interval, least: float = 0) -> Interval:
    """With further, independent causes of error."""
    down = hypot(centre - interval[0], *(each[0] for each in margins))
    up = hypot(interval[1] - centre, *(each[1] for each in margins))
    return max(round(centre - down, 12), least), min(round(centre + up, 12), 1.0)


def correct(
    judge: Floats, people: Floats, weights: Floats, units: Ints
) -> tuple[Floats, Uncertainty]:
    """Each trial's label, or else a prediction, such that their weighted sum is the estimate.

    `people` is NaN outside a random sample. A trial's weight is its share of the system's score,
    and its unit is its task, or its cluster of tasks.
    """
    from scipy.optimize import brentq

    known = ~np.isnan(people)
    if known.all():
        return people, Uncertainty(len(people))
    own, rest = weights[known] / weights[known].sum(), weights[~known]
    apart = judge[known] - own @ judge[known]
    judge_variance = own @ apart**2 + _PRIOR / len(own)
    slope = np.clip((own @ (apart * people[known]) + _PRIOR / len(own)) / judge_variance, 0, 1)
    errors = people[known] - slope * judge[known]
    bias = own @ errors
    predicted = slope * judge[~known] + bias
    # Predictions are scores, from 0 to 1. What that cuts from some is given to the others.
    mean = np.clip(np.average(predicted, weights=rest), 1e-12, 1 - 1e-12)
    shift = brentq(lambda by: np.average((predicted + by).clip(0, 1), weights=rest) - mean, -3, 3)
    filled = people.copy()
    filled[~known] = (predicted + shift).clip(0, 1).round(10)

    # An error is measured as if its own label had had no part in the fit.
    leverage = own * (1 + apart**2 / judge_variance * (0 < slope < 1))
    errors = (errors - bias) / np.maximum(1 - leverage, 0.3)
    whole, left = weights.sum(), 1 - known.mean()
    parts, variance = own * errors, own @ errors**2
    together = _excess_of_pairs(known, units)
    draws = together * len(np.unique(units[known])) + (1 - together) * len(own)
    spread = parts @ parts + max(together * _crossed(parts, units[known]), 0)
    spread *= 1 + together / max(draws - 2, 1)
    size = (variance / spread if variance > 1e-12 else 1 / (own @ own)) / left
    # Errors on one task are taken to go together, until pairs of labels show that they do not.
    pairs = _crossed(np.ones(len(own)), units[known])
    alike = np.clip((_crossed(errors, units[known]) / (variance or 1) + 8) / (pairs + 8), 0, 1)
    return filled, Uncertainty(
        labels=len(own),
        draws=draws / (len(own) * own @ own),
        size=size,
        spread=variance * whole**2,
        third=own @ errors**3 * whole**3,
        largest=(
            max(bias + slope * judge[~known].max(), 0) * whole,
            max(1 - bias - slope * judge[~known].min(), 0) * whole,
        ),
        room=(mean * rest.sum(), (1 - mean) * rest.sum()),
        over_tasks=variance * (rest @ rest + alike * left * _crossed(weights, units)),
        over_repeats=variance * (rest @ rest),
    )


def _crossed(values: Floats, units: Ints) -> float:
    """The sum of the products of two different values of one unit."""
    sums = np.bincount(units, values)
    return float(sums @ sums - values @ values)


def _excess_of_pairs(known: Floats, units: Ints) -> float:
    """0 if trials were drawn one by one, and 1 if whole units were."""
    share, both = known.mean(), _crossed(known.astype(float), units)
    by_chance = share**2 * _crossed(np.ones(len(units)), units)
    return float(np.clip((1 - by_chance / both) / (1 - share), 0, 1)) if both else 0.0


def random_start(labelled: Floats) -> int:
    """How many trials of a random order make the sample: the most of which few were skipped.

    Whoever skips the hard ones, or labels those that catch the eye, draws no random sample.
    """
    enough = labelled & ((~labelled).cumsum() <= _MAX_SKIPPED * np.arange(1, len(labelled) + 1))
    return int(np.flatnonzero(enough).max(initial=-1)) + 1


def looks_random(known: Floats, traits: Floats, units: Ints) -> bool:
    """Whether the labelled trials are like the rest in each row of `traits`, from 0 to 1."""
    share = known.mean()
    pairs = _crossed(known.astype(float), units) / (_crossed(np.ones(len(units)), units) or 1)
    for trait in traits - traits.mean(axis=1, keepdims=True):
        together = max((pairs - share**2) * _crossed(trait, units), 0)
        if abs(trait[known].sum()) > 1 + _STRANGE * sqrt(
            share * (1 - share) * trait @ trait + together
        ):
            return False
    return True


def labels_to_halve(labels: int, trials: int) -> int:
    """How many more would halve the interval for these trials."""
    return ceil(round(4 / (1 / labels + 3 / trials), 9)) - labels
