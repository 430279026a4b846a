"""Puts a design to a system: which tasks come next, and what the answers so far say."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from worktrial.stats.arrays import Floats
from worktrial.stats.compact.design import Design, Estimate
from worktrial.stats.scores import interval_over_tasks

GRID = np.linspace(-6, 6, 61)


def next_tasks(
    design: Design,
    answered: Mapping[int, float],
    pending: Collection[int] = (),
    skipped: Collection[int] = (),
    count: int = 1,
) -> list[int]:
    """Up to `count` more. `pending` are in flight and use budget; `skipped` have no result."""
    charges, used = design.charges(), {*answered, *pending}
    left, order = design.limit - charges[list(used)].sum(), list(design.tasks)
    if design.method == "adaptive":
        belief, chance = _belief(design, answered)
        information = belief @ (chance * (1 - chance)) * np.square(design.slopes)
        order = np.argsort(-information / (charges + 1e-9), kind="stable").tolist()
    chosen: list[int] = []
    for task in order:
        if len(chosen) < count and charges[task] <= left and not (task in used or task in skipped):
            chosen.append(task)
            left -= charges[task]
    return chosen


def estimate(design: Design, answered: Mapping[int, float]) -> Estimate:
    """The target score with its 95% interval. Needs at least one answer."""
    scores = np.array(list(answered.values()))
    score, (low, high) = scores.mean(), interval_over_tasks(scores)
    if design.method == "adaptive":
        belief, chance = _belief(design, answered)
        chance[:, list(answered)] = scores
        pools = chance @ np.array(design.weights)
        score = belief @ pools
        half = 2.5 * np.sqrt(belief @ (pools - score) ** 2)
        low, high = score - half, score + half
    level, slope, noise = design.link
    middle = level + slope * score
    ends = middle + np.hypot(slope * (np.array([low, high]) - score), 2 * noise) * [-1, 1]
    least, most = design.known_range
    return Estimate(
        float(np.clip(middle, 0, 1)),
        float(np.clip(ends[0], 0, 1)),
        float(np.clip(ends[1], 0, 1)),
        "above" if score > most else "below" if score < least else None,
    )


def replay(design: Design, results: ArrayLike, at_once: int = 1) -> list[dict[int, float]]:
    """Each system's answers in the order asked, with `at_once` tasks chosen in each round."""
    sittings = []
    for row in np.asarray(results, float):
        answered: dict[int, float] = {}
        skipped: set[int] = set()
        while tasks := next_tasks(design, answered, (), skipped, at_once):
            skipped |= {task for task in tasks if np.isnan(row[task])}
            answered |= {task: float(row[task]) for task in tasks if task not in skipped}
        sittings.append(answered)
    return sittings


def weight_shares(design: Design, answered: Mapping[int, float]) -> dict[int, float]:
    """How far each answer can move this system's score, as shares that sum to 1."""
    swings = {
        task: abs(
            estimate(design, {**answered, task: 1}).score
            - estimate(design, {**answered, task: 0}).score
        )
        for task in answered
    }
    return {task: swing / (sum(swings.values()) or 1) for task, swing in swings.items()}


def _belief(design: Design, answered: Mapping[int, float]) -> tuple[Floats, Floats]:
    chance = expit(np.array(design.intercepts) + np.outer(GRID, design.slopes))
    asked, scores = chance[:, list(answered)], np.array(list(answered.values()))
    log = np.log(asked) @ scores + np.log1p(-asked) @ (1 - scores) - GRID**2 / 8
    belief = np.exp(log - log.max())
    return belief / belief.sum(), chance
