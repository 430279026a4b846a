"""Builds a design from past results."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from worktrial.stats.compact.design import Budget, Design, Method


def fit(
    method: Method,
    results: ArrayLike,
    budget: Budget,
    *,
    strata: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    target: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    seed: int = 0,
) -> Design:
    """One domain's evaluator. Raises ValueError if the results cannot give one."""
    table = np.asarray(results, float)
    size, seen = table.shape[1], ~np.isnan(table)
    codes = np.unique(np.zeros(size) if strata is None else strata, return_inverse=True)[1]
    shares = np.ones(size) if weights is None else np.asarray(weights, float)
    shares = shares / shares.sum()
    pool = np.nan_to_num(table) @ shares / (seen @ shares)
    goal = pool if target is None else np.asarray(target, float)
    known = ~np.isnan(goal)
    slope, level = np.polyfit(pool[known], goal[known], 1)
    prices = None
    if costs is not None:
        past = np.atleast_2d(np.asarray(costs, float))
        counts = (~np.isnan(past)).sum(axis=0)
        if counts.any():
            prices = np.where(counts, np.nansum(past, 0) / np.maximum(counts, 1), np.nanmean(past))
    if budget.usd and prices is None:
        raise ValueError("a budget in dollars needs the past cost of some task")
    ability = np.column_stack([np.ones(len(pool)), (pool - pool.mean()) / (pool.std() + 1e-9)])
    items, precision = np.tile([0.0, 1.0], (size, 1)), np.array([1 / 9, 4])
    for _ in range(12):
        chance = expit(ability @ items.T)
        gradient = np.nan_to_num(table - chance).T @ ability - (items - [0, 1]) * precision
        curvature = np.einsum("st,si,sj->tij", seen * chance * (1 - chance), ability, ability)
        items += np.linalg.solve(curvature + np.diag(precision), gradient[..., None])[..., 0]
    order = np.random.default_rng(seed).permutation(size)
    if method == "subset":
        charges = np.ones(size) if prices is None or budget.tasks else prices
        order = order[np.cumsum(charges[order]) <= (budget.tasks or budget.usd or 0)]
    return Design(
        method=method,
        budget=budget,
        tasks=order.tolist(),
        strata=tuple(codes.tolist()),
        weights=shares.tolist(),
        costs=None if prices is None else prices.tolist(),
        known_range=(np.floor(pool.min() * 50) / 50, np.ceil(pool.max() * 50) / 50),
        link=(level, slope, np.std(goal[known] - level - slope * pool[known])),
        intercepts=items[:, 0].tolist(),
        slopes=items[:, 1].tolist(),
    )
