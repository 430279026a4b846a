"""When enough trials have been run. Both rules read scores in an order that was fixed beforehand.

Scores lie in [0, 1], whether they are binary, graded or ordinal. NaN is a trial without a score.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from worktrial.core.stopping import Target
from worktrial.stats.scores import (
    Interval,
    Numbers,
    bounds_over_tasks,
    fixed_half_width,
    noise_terms,
)

MIN_TASKS = 20  # Before that many, or all, have been seen, a narrow interval is mostly luck.
EVIDENCE_NEEDED = 20  # One over the 5% chance of a false winner.
_MAX_LOOKS = 200
_STAKES = np.geomspace(0.02, 0.9, 12)


@dataclass(frozen=True)
class Precision:
    """Where the half-width rule stands after so many trials."""

    reached: bool
    trials: int
    score: float
    interval: Interval


@dataclass(frozen=True)
class SequentialTest:
    """Where A against B stands after so many pairs of trials."""

    verdict: Literal["a", "b", "undecided"]
    pairs: int
    difference: float
    evidence: float  # An e-value.


def look_every(planned: int) -> int:
    """After how many trials the half-width rule looks again."""
    return max(1, planned // _MAX_LOOKS)


def precision(
    tasks: Numbers, scores: Numbers, half_width: float, target: Target
) -> Precision | None:
    """At the first look at which the interval is narrow enough, or else at the last.

    `tasks` numbers the task of every planned trial of one system, round by round, each round in
    random order. `scores` are those of the trials so far. None if there is no score yet.
    """
    done, step = len(scores), look_every(len(tasks))
    if np.isnan(scores).all():
        return None
    looks = np.union1d(np.arange(step, done + 1, step), [done])
    sums = _running_sums(tasks[:done], scores)[:, looks - 1]
    looks, sums = looks[sums[2] > 0], sums[:, sums[2] > 0]
    total, squares, seen = sums[:3]
    mean = np.clip(total / seen, 0, 1)
    # Until every task has been repeated, those seen are a random sample of the rest. So the
    # interval for tasks like these serves for exactly these too.
    low, high = bounds_over_tasks(seen, total, squares)
    repeats = np.bincount(tasks)
    if target == "exactly-these":
        half = fixed_half_width(sums[2:])
        known = (looks >= np.minimum(repeats, 2).sum()) & ~np.isnan(half)
        low = np.where(known, np.maximum(mean - half, 0), low)
        high = np.where(known, np.minimum(mean + half, 1), high)
    reached = np.maximum(mean - low, high - mean) <= half_width
    reached &= looks >= min(MIN_TASKS, np.count_nonzero(repeats))
    reached &= (looks % step == 0) | (looks == len(tasks))
    at = int(reached.argmax()) if reached.any() else -1
    interval = float(low[at]), float(high[at])
    return Precision(bool(reached[at]), int(looks[at]), float(mean[at]), interval)


def _running_sums(tasks: Numbers, scores: Numbers) -> Numbers:
    """After each trial: the sum of the task means, of their squares, and of their `noise_terms`."""
    order = np.argsort(tasks, kind="stable")
    graded = ~np.isnan(scores[order])
    values = np.where(graded, scores[order], 0)
    first = np.diff(tasks[order], prepend=-1) != 0
    start = np.flatnonzero(first)[np.cumsum(first) - 1]
    parts = np.array([graded, values, values**2])
    running = parts.cumsum(axis=1)
    count, total, squares = running - (running - parts)[:, start]
    mean = total / np.maximum(count, 1)
    variance = np.maximum(squares - total * mean, 0) / np.maximum(count - 1, 1)
    terms = np.vstack([mean, mean**2, noise_terms(count, variance)])
    changes = np.empty_like(terms)
    changes[:, order] = np.where(first, terms, np.diff(terms, prepend=0))
    sums: Numbers = np.maximum(changes.cumsum(axis=1), 0)
    return sums


def in_whole_rounds(tasks: Numbers) -> int:
    """How many of these trials, which come round by round, are in rounds that have every task.

    Only those may decide a comparison. In the rest, tasks with more trials would count for more.
    """
    counts = np.unique(tasks, return_counts=True)[1]
    return int(counts.min() * len(counts))


def compare_sequentially(differences: Numbers) -> SequentialTest:
    """At the first pair that decides it, or else at the last. A difference is A's score less B's.

    A gambler starts with 1, splits it between A and B and a range of stakes, and bets on each pair.
    If neither system is better the game is fair, so by Ville's inequality the chance of ever
    holding 20 is at most 5%, however often one looks.
    """
    graded = ~np.isnan(differences)
    if not graded.any():
        return SequentialTest("undecided", len(differences), 0.0, 1.0)
    gaps = np.nan_to_num(differences)
    wealth = np.zeros((2, len(gaps)))
    for stake in _STAKES:
        logs = np.log1p(np.outer([stake, -stake], gaps)).cumsum(axis=1)
        wealth += np.exp(np.minimum(logs, 100)) / (2 * len(_STAKES))
    decided = wealth.sum(axis=0) >= EVIDENCE_NEEDED
    at = int(decided.argmax()) if decided.any() else len(gaps) - 1
    return SequentialTest(
        verdict="undecided" if not decided[at] else "a" if wealth[0, at] > wealth[1, at] else "b",
        pairs=at + 1,
        difference=float(gaps[: at + 1].sum() / graded[: at + 1].sum()),
        evidence=float(wealth[:, at].sum()),
    )


def half_width_range(repeats: Numbers, target: Target) -> Interval:
    """The narrowest and the widest that the interval can be, with so many trials of each task."""
    steady, even = (
        fixed_half_width(noise_terms(repeats, np.full(len(repeats), v)).sum(axis=1))
        for v in (0, 0.25)
    )
    if target == "exactly-these" and not np.isnan(steady):
        return float(steady), float(even)
    # Every task scores 0.5, or half of them pass and half fail.
    tasks = np.array(len(repeats))
    low, _ = bounds_over_tasks(tasks, tasks / 2, tasks * np.array([0.25, 0.5]))
    return float(0.5 - low[0]), float(0.5 - low[1])


def forecast(tasks: Numbers, scores: Numbers, target: Target) -> float:
    """The half-width to expect after all of `tasks`, from the `scores` so far. NaN if unknown."""
    total, squares, seen, _, repeated, variances, noise = _running_sums(
        tasks[: len(scores)], scores
    )[:, -1]
    if not repeated:
        return np.nan
    final = noise_terms(np.bincount(tasks), np.full(tasks.max() + 1, variances / repeated)).sum(
        axis=1
    )
    if target == "exactly-these":
        return float(fixed_half_width(final))
    # Repeats take their noise out of the task means, and leave what sets the tasks apart.
    low, high = bounds_over_tasks(seen, total, max(squares - noise, total**2 / seen) + final[-1])
    return float(max(total / seen - low, high - total / seen))


def can_be_decided(pairs: int) -> bool:
    """Whether so many pairs would be enough if A won every one outright."""
    return compare_sequentially(np.ones(min(pairs, 100))).verdict == "a"
