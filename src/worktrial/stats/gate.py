"""Whether a system got worse on exactly these tasks. docs/reference/gate.md gives the method.

Only the noise of the trials counts, since the tasks are not a sample. A change is a *gain*, so
below 0 is worse. Each end of an interval is wrong at most `risk` of the time.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, sqrt
from typing import Literal

import numpy as np
from scipy.special import ndtri

from worktrial.stats.arrays import Floats, Ints
from worktrial.stats.correction import Uncertainty, widened
from worktrial.stats.permutation import chance_of_fall
from worktrial.stats.scores import Interval

FALSE_ALARMS = 0.05
Verdict = Literal["not_worse", "worse", "undecided"]

_LAST_LOOK = (
    0.6  # Its share of the risk. It has the most trials, so the share does most good there.
)
_MORE_REPEATS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50)
_FEW_TASKS = 10
_TINY = 1e-9
_HUGE = 1e9


@dataclass(frozen=True)
class Sample:
    """One side's trials. Tasks are numbered from 0, and each has at least one trial."""

    tasks: Ints
    values: Floats
    more: int = 0  # For a forecast: further repeats, which would be like those that there are.

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.tasks)

    @property
    def sizes(self) -> Floats:
        return self.counts + self.more

    @cached_property
    def means(self) -> Floats:
        means: Floats = np.bincount(self.tasks, self.values) / self.counts
        return means

    @cached_property
    def variances(self) -> Floats:
        squares = np.bincount(self.tasks, (self.values - self.means[self.tasks]) ** 2)
        variances: Floats = squares / np.maximum(self.counts - 1, 1)
        return variances

    def by_task(self) -> list[Floats]:
        ordered = self.values[np.argsort(self.tasks, kind="stable")]
        parts = np.split(ordered, self.counts.cumsum()[:-1])
        return [np.resize(part, len(part) + self.more) for part in parts] if self.more else parts

    def filled(self, value: float) -> "Sample":
        """With this value for each that is unknown, which is NaN."""
        return replace(self, values=np.nan_to_num(self.values, nan=value))

    def known_of(self, chosen: Floats) -> "Sample":
        """The known values of the tasks that `chosen` marks, which are numbered anew."""
        kept = chosen[self.tasks] & ~np.isnan(self.values)
        return Sample((chosen.cumsum() - 1)[self.tasks[kept]], self.values[kept])

    @property
    def has_known(self) -> Floats:
        """For each task, whether any of its values is known."""
        return np.bincount(self.tasks, ~np.isnan(self.values)) > 0

    @property
    def unknown(self) -> int:
        return int(np.isnan(self.values).sum())


Estimator = Callable[[Sample, Sample, float], Interval]


def verdict_of(gain: Interval, margin: float) -> Verdict:
    low, high = gain
    return "not_worse" if low >= -margin else "worse" if high < 0 else "undecided"


def gain_in_score(
    current: Sample,
    baseline: Sample,
    risk: float,
    labelled: tuple[Uncertainty, Uncertainty] | None = None,
) -> Interval:
    """For values from 0 to 1. It holds whatever the unknown ones would have been.

    `labelled` has the uncertainty of the two sides' scores, if people's labels have corrected them.
    """
    if current.unknown or baseline.unknown:
        low, _ = gain_in_score(current.filled(0), baseline.filled(1), risk, labelled)
        _, high = gain_in_score(current.filled(1), baseline.filled(0), risk, labelled)
        return low, high
    ends = _gain_in_score(current, baseline, risk)
    if labelled is None:
        return ends
    now, was = (side.these_tasks(risk) for side in labelled)
    return widened(float((current.means - baseline.means).mean()), ends, now, was[::-1], least=-1)


def _gain_in_score(current: Sample, baseline: Sample, risk: float) -> Interval:
    gain = round(float((current.means - baseline.means).mean()), 12)
    square = float(ndtri(risk)) ** 2
    noise = square * _variance(current, baseline, gain)
    # The spread between tasks is itself measured, which widens the interval as Student's t does.
    doubt = square * float((1 - _trust_in_repeats(current, baseline)).mean()) / len(current.counts)
    least = sqrt(noise / (1 - doubt)) if doubt < 1 else inf
    down = max(least, _reach(noise, _unseen(current, baseline, risk)))
    up = max(least, _reach(noise, _unseen(baseline, current, risk), -gain))
    return _confirmed((max(gain - down, -1.0), min(gain + up, 1.0)), current, baseline, risk)


def _trust_in_repeats(current: Sample, baseline: Sample) -> Floats:
    """The repeats' share of a task's degrees of freedom. A single trial shows no noise at all."""
    fewest = np.minimum(current.sizes, baseline.sizes)
    trust: Floats = (2 * fewest - 2) / (2 * fewest - 1)
    return trust


def _variance(current: Sample, baseline: Sample, centre: float) -> float:
    """Of the mean difference: from the repeats, and from how the tasks' differences spread.

    The second also counts real differences between tasks as noise, so it errs on the wide side.
    """
    spread = (current.means - baseline.means - centre) ** 2
    within, saved = np.zeros((2, len(spread)))
    for side, other in ((current, baseline), (baseline, current)):
        # A single trial's variance is a guess, which only a forecast comes to use.
        guess = np.where(other.counts > 1, other.variances, spread / 2)
        variances = np.where(side.counts > 1, side.variances, guess)
        within += variances / side.sizes
        saved += variances * (1 / side.counts - 1 / side.sizes)
    trust = _trust_in_repeats(current, baseline)
    return float(trust @ within + max((1 - trust) @ (spread - saved), 0)) / len(spread) ** 2


def _unseen(falling: Sample, rising: Sample, risk: float) -> float:
    """The largest change that could have left no trace in so many trials: about 3 / trials.

    It needs one side to be truly lower than it seems, or the other higher, where there is room.
    """
    fall, rise = (
        1 - risk ** (float((1 / s.sizes).mean()) / len(s.sizes)) for s in (falling, rising)
    )
    room_to_fall, room_to_rise = falling.means.mean(), 1 - rising.means.mean()
    return float(max(min(fall, room_to_fall), min(rise, room_to_rise), min(fall, rise)))


def _reach(noise: float, unseen: float, to_zero: float = 0) -> float:
    """How far an end lies from the estimate: the largest h with h² = noise + unseen · h.

    For rare failures that is within 2% of the exact bound. Above a fall, the allowance for the
    unseen fades towards no change, `to_zero` ahead, where the permutation test guards in its place.
    """
    half = unseen / 2
    reach = half + sqrt(half**2 + noise)
    if to_zero <= 0 or reach <= to_zero / 2:
        return reach
    beyond = half**2 + noise - unseen * to_zero
    if beyond >= 0 and half + sqrt(beyond) >= to_zero:
        return half + sqrt(beyond)
    return sqrt(half**2 + noise + unseen * to_zero) - half


def _confirmed(gain: Interval, higher: Sample, lower: Sample, risk: float) -> Interval:
    """An interval leaves out 0 only if the permutation test agrees. It is a gain to be `higher`."""
    low, high = (round(end, 12) + 0.0 for end in gain)
    if (higher.more or lower.more) and len(higher.counts) > _FEW_TASKS:
        return low, high  # A forecast is rough, and among many tasks the test is slow and agrees.
    if high < 0 and chance_of_fall(higher.by_task(), lower.by_task()) > risk + _TINY:
        high = 0.0
    if low > 0 and chance_of_fall(lower.by_task(), higher.by_task()) > risk + _TINY:
        low = -_TINY
    return low, high


def saving(current: Sample, baseline: Sample, risk: float) -> Interval:
    """Of an amount such as cost, as a share of the baseline's. An open end is infinite.

    An unknown amount could be any, so with one of the current ones unknown no saving is shown.
    """
    if not (current.unknown or baseline.unknown):
        return _saving(current, baseline, risk)
    low = -inf if current.unknown else _saving(current, baseline.filled(0), risk)[0]
    if not (known := baseline.has_known).any():
        return low, 1.0
    return low, _saving(current.filled(0).known_of(known), baseline.known_of(known), risk)[1]


def _saving(current: Sample, baseline: Sample, risk: float) -> Interval:
    """Fieller's interval: the ratios by which the baseline, scaled, would fit the current side."""
    from scipy.optimize import brentq

    now, was = float(current.means.mean()), float(baseline.means.mean())
    if not was:
        return _confirmed((-inf, -_TINY), baseline, current, risk) if now else (0.0, 0.0)

    def misfit(ratio: float) -> float:
        scaled = replace(baseline, values=baseline.values * ratio)
        noise = float(ndtri(risk)) ** 2 * _variance(current, scaled, 0)
        return (now - ratio * was) ** 2 - noise - (1e-14 * now) ** 2

    ratio, far = now / was, _HUGE * (1 + now / was)
    least = brentq(misfit, 0, ratio, xtol=1e-14) if misfit(0) > 0 else 0.0
    most = brentq(misfit, ratio, far, xtol=1e-14, maxiter=500) if misfit(far) > 0 else inf
    if (current.counts != baseline.counts).any() and not current.more:
        least, most = (_widened(end, ratio, current, baseline, risk) for end in (least, most))
    return _confirmed((1 - most, 1 - least), baseline, current, risk)


def _widened(end: float, ratio: float, current: Sample, baseline: Sample, risk: float) -> float:
    """Amounts are skewed, which cancels out only between sides with as many repeats as each other.

    So this moves an end outwards, up to 3 times as far, until the permutation test rules it out.
    """
    now, was = current.by_task(), baseline.by_task()
    for _ in range(8 if 0 < end < inf else 0):
        scaled = [trials * end for trials in was]
        chance = chance_of_fall(now, scaled) if end > ratio else chance_of_fall(scaled, now)
        if chance <= risk:
            break
        end = max(ratio + 1.15 * (end - ratio), 0)
    return end


def repeats_to_settle(
    estimator: Estimator, current: Sample, baseline: Sample, risk: float, margin: float
) -> tuple[int | None, int | None]:
    """How many more of the current side would give a verdict, or failing that of both sides.

    It supposes that the difference and the noise stay as they seem. None is more than 50.
    """

    def fewest(*, of_both: bool) -> int | None:
        def settles(more: int) -> bool:
            sides = replace(current, more=more), replace(baseline, more=more * of_both)
            return verdict_of(estimator(*sides, risk), margin) != "undecided"

        place = bisect_left(_MORE_REPEATS, True, key=settles)
        return _MORE_REPEATS[place] if place < len(_MORE_REPEATS) else None

    alone = fewest(of_both=False)
    return alone, None if alone else fewest(of_both=True)


def looks_up_to(first: int, cap: int) -> list[int]:
    """The numbers of repeats after which a run that goes on is judged. Each is twice the last."""
    looks = [first]
    while looks[-1] < cap:
        looks.append(min(2 * looks[-1], cap))
    return looks


def share_of_risk(looks: list[int], repeats: int) -> float:
    """The looks' shares add up to 1, so stopping at any of them raises no more false alarms."""
    if repeats == looks[-1]:
        return _LAST_LOOK if len(looks) > 1 else 1.0
    return (1 - _LAST_LOOK) / max(len(looks) - 1, 1)
