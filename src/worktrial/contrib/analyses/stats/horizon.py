"""Time horizons: the length of task, in a person's minutes, that a system passes so often."""

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, logit, stdtrit

from worktrial.stats.arrays import Floats, Ints, central_interval

_PENALTY = 1e-5  # On the slope, so that it stays finite when length parts passes from failures.
_FARTHEST = 30.0  # In log2 minutes: a tenth of a microsecond, and two thousand years.


def task_weights(groups: Ints) -> Floats:
    """A group of many similar tasks counts for more than a small one, but not in proportion."""
    weights: Floats = np.bincount(groups)[groups] ** -0.5
    return weights


def fit_lines(lengths: Floats, passes: Floats, weights: Floats) -> Floats:
    """The intercept and slope of a logistic regression, for each row of `weights`."""
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    powers = np.array([np.ones_like(lengths), lengths - lengths.mean()])
    products = np.array([powers[0], powers[1], powers[1], powers[1] ** 2]).T
    penalty = np.array([1e-12, _PENALTY])
    lines, moving = np.zeros((len(weights), 2)), np.arange(len(weights))
    for _ in range(100):
        chance, weight = expit(lines[moving] @ powers), weights[moving]
        slope = (weight * (passes - chance)) @ powers.T - penalty * lines[moving]
        curvature = ((weight * chance * (1 - chance)) @ products).reshape(-1, 2, 2)
        step = np.linalg.solve(curvature + np.diag(penalty), slope[..., None])[..., 0]
        size = abs(step).max(axis=1)
        lines[moving] += step / np.maximum(size / 2, 1)[:, None]  # A long step could overshoot.
        if not len(moving := moving[size > 1e-8]):
            break
    lines[:, 0] -= lines[:, 1] * lengths.mean()
    return lines


def crossing(lines: Floats, rate: float) -> Floats:
    """Where each line falls to this rate. One that does not fall is beyond either end."""
    intercept, slope = lines.T
    falls = slope < -1e-6
    beyond = np.where(intercept > logit(rate), np.inf, -np.inf)
    return np.where(falls, (logit(rate) - intercept) / np.where(falls, slope, 1), beyond)


def crossing_interval(
    lengths: Floats, passes: Floats, weights: Floats, rate: float
) -> tuple[float, float]:
    """The crossings that a likelihood ratio test cannot reject at 5%. An end may be infinite.

    A bootstrap would be far too narrow when a few tasks happen to part cleanly by length.
    """
    weights = weights / weights.sum()
    line = fit_lines(lengths, passes, weights[None])
    best = float(np.clip(crossing(line, rate)[0], -_FARTHEST, _FARTHEST))
    fitted = line[0, 0] + line[0, 1] * lengths

    def loss(logits: Floats) -> float:
        return float(weights @ (np.logaddexp(0, logits) - passes * logits))

    def loss_through(length: float) -> float:
        """The least, among the falling lines that cross here."""
        found = minimize_scalar(
            lambda log_slope: loss(logit(rate) - np.exp(log_slope) * (lengths - length)),
            bounds=(-12, 5),
        )
        return float(found.fun)

    noise = _noise(lengths - np.clip(best, lengths.min(), lengths.max()), passes, weights, fitted)
    limit = loss_through(best) + noise * stdtrit(max(len(lengths) - 1, 1), 0.975) ** 2 / 2
    low, high = (
        np.sign(end) * np.inf
        if loss_through(end) < limit
        else brentq(lambda length: loss_through(length) - limit, best, end, xtol=1e-4)
        for end in (-_FARTHEST, _FARTHEST)
    )
    return float(low), float(high)


def _noise(offsets: Floats, passes: Floats, weights: Floats, fitted: Floats) -> float:
    """The intercept's variance over what the weighted likelihood takes it for.

    It is 1 / tasks if they weigh alike and ran once, and less as repeats average out luck.
    """
    variances = expit(fitted) * expit(-fitted) + 1e-6
    design = np.array([np.ones_like(offsets), offsets])
    inverse = np.linalg.pinv((design * weights * variances) @ design.T)
    luck = weights @ (passes * (1 - passes)) / (weights @ variances + weights.max())
    return float(
        max(1 - luck, 0.05) * (inverse[0] @ design * weights) ** 2 @ variances / inverse[0, 0]
    )


def record_setters(days: Floats, horizons: Floats) -> Ints:
    """Those whose horizon was the longest yet on the day of their release."""
    return np.flatnonzero(
        horizons >= np.where(days <= days[:, None], horizons, -np.inf).max(axis=1)
    )


def trend(days: Floats, horizons: Floats, resampled: Floats) -> tuple[float, tuple[float, float]]:
    """Doublings a day, from log2 horizons. `resampled` has one row of them for each resample.

    The interval spans two: from the choice of tasks, and from the scatter about the line.
    """
    centred = days - days.mean()
    weights = centred / (centred @ centred)
    slope = float(weights @ horizons)
    low, high = central_interval(np.clip(resampled, -100, 100) @ weights)
    if (freedom := len(days) - 2) > 0:
        residuals = horizons - horizons.mean() - slope * centred
        half = stdtrit(freedom, 0.975) * np.sqrt(
            residuals @ residuals / freedom * (weights @ weights)
        )
        low, high = min(low, slope - half), max(high, slope + half)
    return slope, (float(low), float(high))
