"""What a system's answers say of its target score."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from worktrial.contrib.evaluators.stats.curves import Curves, belief
from worktrial.contrib.evaluators.stats.design import Design
from worktrial.contrib.evaluators.stats.metrics import TIE
from worktrial.plugins.results import Z_95, Floats, Ints, bounds_over_tasks

# Errors that more answers do not remove. They were set by coverage on held-out systems.
MODEL_ERROR = 0.18  # In logits: a system is more than one ability.
CURVE_ERROR = 0.6  # In logits, for curves learned from one system.
EXTRAPOLATION_ERROR = 0.2  # As a share of the distance from the past systems' scores.


Beyond = Literal["above", "below"]


class Estimate(NamedTuple):
    score: float
    low: float
    high: float
    beyond: Beyond | None  # The systems that the evaluator was built from.


def estimate(design: Design, answered: Mapping[int, float]) -> Estimate:
    """The target score with its 95% interval. Needs at least one answer."""
    if not answered:
        raise ValueError("there is no estimate without an answer")
    tasks, scores = np.array([*answered]), np.array([*answered.values()], float)
    if design.curves:
        found = _by_curves(design, design.curves, tasks, scores)
    else:
        found = weighted_mean(_fixed_weights(design, tasks), scores)
    (score, low, high), (least, most) = found, design.known_range
    above, below = score > most + TIE, score < least - TIE
    if link := design.link:
        down, up = np.hypot(link.slope * np.array([score - low, high - score]), link.error)
        score = link.level + link.slope * score
        low, high = score - down, score + up
    score, low, high = np.clip([score, low, high], 0, 1).tolist()
    return Estimate(score, low, high, "above" if above else "below" if below else None)


def weight_shares(design: Design, answered: Mapping[int, float]) -> dict[int, float]:
    """How far each answer can move this system's score, as shares that sum to 1."""
    tasks, scores = np.array([*answered], int), np.array([*answered.values()], float)
    if design.curves:
        tables, weights = design.curves.tables, np.array(design.weights)
        each = tables.evidence(tasks, scores)
        others, target = each.sum(axis=0) - each, weights @ tables.expected
        credits = _credits(weights, tasks)
        rest = target - credits @ tables.expected[tasks]
        moved = belief(others + tables.log_pass[tasks]) - belief(others + tables.log_fail[tasks])
        swings = np.abs(moved @ rest + credits)
    else:
        swings = _fixed_weights(design, tasks)
    return dict(zip(answered, (swings / (swings.sum() or 1)).tolist(), strict=True))


def weighted_mean(weights: Floats, scores: Floats) -> tuple[float, float, float]:
    """With its interval for tasks like these."""
    shares = weights / weights.sum()
    worth, mean = 1 / (shares @ shares), shares @ scores  # Unequal weights are worth fewer tasks.
    low, high = bounds_over_tasks(worth + 1e-9, worth * mean, worth * (shares @ scores**2))
    return float(mean), float(min(low, mean)), float(max(high, mean))


def _fixed_weights(design: Design, tasks: Ints) -> Floats:
    """A subset has its own. In a sample, a stratum's answers share the stratum's weight."""
    if design.method == "subset":
        own = dict(zip(design.tasks, design.subset_weights, strict=True))
        return np.array([own[task] for task in tasks.tolist()])
    strata, weights = np.array(design.strata), np.array(design.weights)
    asked = strata[tasks]
    scale = np.bincount(strata, weights)[asked] / np.bincount(asked, weights[tasks])[asked]
    return np.asarray(weights[tasks] * scale)


def _by_curves(
    design: Design, curves: Curves, tasks: Ints, scores: Floats
) -> tuple[float, float, float]:
    tables, weights = curves.tables, np.array(design.weights)
    evidence, noise = tables.evidence(tasks, scores).sum(axis=0), tables.noise[tasks]
    # Past scores may have been means of repeats, and these from one trial each, or the reverse.
    errors = (scores - tables.expected[tasks] @ belief(evidence)) ** 2
    noisier = ((errors / noise).sum() + 1) / ((errors + scores * (1 - scores)).sum() + 1)
    posterior = belief(evidence / noisier)

    credits = _credits(weights, tasks)
    unknown = weights.copy()
    unknown[tasks] -= credits
    targets = unknown @ tables.expected + credits @ scores  # At each ability.
    score = float(posterior @ targets)
    order = np.argsort(targets)
    ends = np.interp(
        [0.025, 0.975], (np.cumsum(posterior[order]) - posterior[order] / 2), targets[order]
    )

    expected = tables.expected @ posterior
    rise = expected * (1 - expected)  # Of a task's score with ability.
    strata = np.array(design.strata)
    asked = np.bincount(strata[tasks], rise[tasks] / noise, strata.max() + 1)
    sensitivity = unknown @ rise
    imbalance = np.bincount(strata, unknown * rise) - sensitivity * asked / (asked.sum() + 1e-12)
    least, most = design.known_range
    variance = (
        noisier * unknown**2 @ (rise * tables.noise)  # Luck on the other tasks.
        + curves.stratum_spread**2 * imbalance @ imbalance
        + sensitivity**2 * (MODEL_ERROR**2 + CURVE_ERROR**2 / curves.systems) * tables.noise.mean()
        + (EXTRAPOLATION_ERROR * max(score - most, least - score, 0) * unknown.sum()) ** 2
    )
    below, above = np.hypot(ends - score, Z_95 * np.sqrt(variance))
    return score, float(score - below), float(score + above)


def _credits(weights: Floats, tasks: Ints) -> Floats:
    """How much of its weight an answered task carries by its own score, and not by its curve.

    A heavy task gets all of it only as the pool runs out. Otherwise luck on a small benchmark would
    move the score, and that carries over to no other benchmark.
    """
    pool = np.count_nonzero(weights)
    return np.asarray(np.clip(1 / pool, weights[tasks] * len(tasks) / pool, weights[tasks]))
