"""How often two people who judge the same thing give the same verdict."""

import numpy as np
from numpy.typing import ArrayLike

from worktrial.stats.scores import Interval, interval_over_tasks


def agreement_among(
    counts: ArrayLike, tasks: ArrayLike, mirrored: bool = False
) -> tuple[float, Interval, float | None]:
    """The share of twos that agree, its interval, and kappa, with each task counted once.

    `counts` has a row for each thing that several people judged, and a column for each verdict.
    With `mirrored`, the columns could as well be in the reverse order, as left and right could.
    """
    given = np.asarray(counts, float)
    people, task = given.sum(axis=1), np.unique(tasks, return_inverse=True)[1]
    weight = 1 / np.bincount(task)[task]
    means = np.bincount(task, weight * (given * (given - 1)).sum(axis=1) / (people * (people - 1)))
    shares = np.average(given / people[:, None], axis=0, weights=weight)
    shares = (shares + shares[::-1]) / 2 if mirrored else shares
    by_chance = 1 - shares @ shares  # Of differing.
    kappa = round(float(1 - (1 - means.mean()) / by_chance), 12) if by_chance > 1e-12 else None
    return round(float(means.mean()), 12), interval_over_tasks(means), kappa
