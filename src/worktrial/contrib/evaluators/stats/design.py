"""One domain's design, and how it is fitted. It holds no system's name, results or score."""

from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator
from scipy.special import stdtrit

from worktrial.contrib.evaluators.stats.curves import (
    ABILITIES,
    Curves,
    fit_curves,
    influence,
)
from worktrial.plugins import Settings
from worktrial.plugins.results import Floats, Ints

Method = Literal["adaptive", "subset", "stratified"]
METHODS: tuple[Method, ...] = get_args(Method)
MAX_BUDGET = 10**18  # In tasks. Any budget past a pool's size buys the whole pool.
RANGE_STEPS = 50  # The known range is rounded, so that it gives away no reference score.
MISFIT = 4  # A subset's errors of shape can all lean one way, so they count for more than luck.


class Budget(Settings):
    """For one system. Dollars are counted at each task's mean past cost."""

    tasks: int | None = Field(None, gt=0, le=MAX_BUDGET)
    usd: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if (self.tasks is None) == (self.usd is None):
            raise ValueError("a budget is in tasks or in dollars")
        return self

    @property
    def limit(self) -> float:
        return (self.tasks or self.usd or 0) * (1 + 1e-9)  # Sums of prices are not exact.


class Link(Settings):
    """From the score on the pool to a target that is not the pool's own."""

    level: float
    slope: PositiveFloat
    error: NonNegativeFloat  # Half of the 95% interval, if the score on the pool were known.


class Design(Settings):
    """`strata`, `weights` and `costs` have an entry for each task of the pool."""

    method: Method
    budget: Budget
    tasks: tuple[NonNegativeInt, ...] = Field(min_length=1)  # Those to ask, the preferred first.
    strata: tuple[NonNegativeInt, ...]
    weights: tuple[NonNegativeFloat, ...]  # Shares of the score on the pool.
    costs: tuple[NonNegativeFloat, ...] | None
    known_range: tuple[float, float]  # Of past scores on the pool, rounded outwards.
    subset_weights: tuple[PositiveFloat, ...] = ()  # A subset's, in the order of `tasks`.
    curves: Curves | None = None  # An adaptive design's.
    link: Link | None = None

    @model_validator(mode="after")
    def _parts_match(self) -> Self:
        size = len(self.weights)
        lists = [self.strata, self.costs or self.strata]
        if self.curves:
            lists += [self.curves.terms, self.curves.noise]  # type: ignore[list-item]
        if any(len(each) != size for each in lists) or max(self.tasks + self.strata) >= size:
            raise ValueError("its lists are not of one pool of tasks")
        if len(set(self.tasks)) < len(self.tasks) or not all(self.weights[t] for t in self.tasks):
            raise ValueError("it asks for a task twice, or for one without weight")
        if (self.method == "adaptive") != (self.curves is not None):
            raise ValueError("an adaptive design has curves, and no other has")
        if len(self.subset_weights) != len(self.tasks) * (self.method == "subset"):
            raise ValueError("a subset has a weight for each of its tasks, and no other design has")
        if self.budget.usd and not self.costs:
            raise ValueError("a budget in dollars needs costs")
        return self

    def charges(self) -> Floats:
        """What each task of the pool takes from the budget."""
        return np.ones(len(self.weights)) if self.budget.tasks else np.array(self.costs)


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
    """One domain's evaluator. Raises ValueError if the results cannot give one.

    It predicts the mean of all the tasks with these `weights`, or else `target`, which has a score
    for each system. `costs` is shaped as `results`, or has one price a task.
    """
    table, shares = _checked(results, weights)
    took_part = ~np.isnan(table[:, shares > 0]).all(axis=1)
    table = table[took_part]
    codes = np.unique(np.zeros(len(shares)) if strata is None else strata, return_inverse=True)[1]
    prices = _prices(costs, codes)
    charges = _charges(budget, prices, shares)
    tasks = _stratified_order(codes, shares, np.random.default_rng(seed))
    curves, subset_weights = None, np.empty(0)
    if method != "stratified":
        curves, expected = fit_curves(table, shares, codes)
        table = np.where(np.isnan(table), expected, table)
    if curves and method == "subset":
        tasks, subset_weights = _subset(curves, tasks, codes, shares, charges / budget.limit)
    scores = np.nan_to_num(table) @ shares / (~np.isnan(table) @ shares)
    steps = scores * RANGE_STEPS
    return Design(
        method=method,
        budget=budget,
        tasks=tasks.tolist(),
        strata=codes.tolist(),
        weights=shares.tolist(),
        costs=None if prices is None else prices.tolist(),
        known_range=(np.floor(steps.min()) / RANGE_STEPS, np.ceil(steps.max()) / RANGE_STEPS),
        subset_weights=subset_weights.tolist(),
        curves=curves if method == "adaptive" else None,
        link=None if target is None else _link(scores, np.asarray(target, float)[took_part]),
    )


def _checked(results: ArrayLike, weights: ArrayLike | None) -> tuple[Floats, Floats]:
    table = np.asarray(results, float)
    if table.ndim != 2 or (table < 0).any() or (table > 1).any():
        raise ValueError("results are a table of systems by tasks, with scores from 0 to 1")
    shares = np.ones(table.shape[1]) if weights is None else np.asarray(weights, float)
    if shares.shape != table.shape[1:] or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
        raise ValueError("each task needs a weight of 0 or more, and some task one above 0")
    if np.isnan(table[:, shares > 0]).all():
        raise ValueError("no system has a result on these tasks")
    return table, shares / shares.sum()


def _link(scores: Floats, target: Floats) -> Link:
    """A line through the past systems. With few or alike systems, its slope stays near 1."""
    known = ~np.isnan(target)
    if (count := int(known.sum())) < 3:
        raise ValueError("the target score is needed of at least 3 systems")
    x, y = scores[known] - scores[known].mean(), target[known] - target[known].mean()
    slope = max((x @ y + 0.01) / (x @ x + 0.01), 0.1)
    variance = ((y - slope * x) ** 2).sum() / (count - 2)
    # The line's own error is taken two standard deviations out, where the strongest systems are.
    error = stdtrit(count - 2, 0.975) * np.sqrt(variance * (1 + 5 / count))
    level = target[known].mean() - slope * scores[known].mean()
    return Link(level=round(level, 3), slope=round(slope, 3), error=round(error, 3))


def _prices(costs: ArrayLike | None, strata: Ints) -> Floats | None:
    """Mean past costs. A task without one takes its stratum's mean, or else the pool's."""
    past = np.atleast_2d(np.asarray(np.nan if costs is None else costs, float))
    counts = (~np.isnan(past)).sum(axis=0)
    if not (known := counts > 0).any():
        return None
    means = np.nansum(past, axis=0) / np.maximum(counts, 1)
    priced = np.bincount(strata, known)
    usual = np.where(
        priced, np.bincount(strata, means) / np.maximum(priced, 1), means[known].mean()
    )
    return np.where(known, means, usual[strata])


def _charges(budget: Budget, prices: Floats | None, shares: Floats) -> Floats:
    if budget.tasks:
        return np.ones(len(shares))
    if prices is None:
        raise ValueError("a budget in dollars needs the past cost of some task")
    if (least := prices[shares > 0].min()) > budget.limit:
        raise ValueError(f"${budget.usd:g} buys no task: the cheapest has cost ${least:.3g}")
    return prices


def _stratified_order(strata: Ints, shares: Floats, random: np.random.Generator) -> Ints:
    """The tasks with weight, shuffled so that every start has the strata in proportion to it."""
    turns = np.full(len(strata), np.inf)
    for stratum in np.unique(strata[shares > 0]):
        members = random.permutation(np.flatnonzero((strata == stratum) & (shares > 0)))
        turns[members] = (np.arange(len(members)) + random.random()) / shares[members].sum()
    return np.argsort(turns)[: np.count_nonzero(shares)]


def _subset(
    curves: Curves, pool: Ints, strata: Ints, shares: Floats, charges: Floats
) -> tuple[Ints, Floats]:
    """Cuts each stratum into bands of difficulty. A band's most typical task takes its weight.

    Bands that no past system could solve keep their task, which a stronger system will need.
    `charges` are shares of the budget.
    """
    near = np.exp(-(((ABILITIES - curves.bends[-1]) / 1.5) ** 2) / 2)  # Where new systems may be.
    expected, near = curves.tables.expected, near / near.sum()
    pool = pool[charges[pool] <= 1]
    pool = pool[np.lexsort((expected[pool] @ near, strata[pool]))]
    need = (influence(shares) * np.sqrt((expected * (1 - expected)) @ near + 0.01))[pool]
    shapes = expected[pool] * np.sqrt(near)
    luck = ((expected * (1 - expected)) @ near * curves.tables.noise)[pool]
    dearness = np.sqrt(charges + charges.mean() / 10 + 1e-12)[pool]

    def choose(count: int) -> tuple[Ints, Floats]:
        widths = _at_most_one(need, count)
        bands = np.unique((np.cumsum(widths) - widths / 2).astype(int), return_inverse=True)[1]
        starts, weights = np.unique(bands, return_index=True)[1], np.bincount(bands, shares[pool])
        means = np.add.reduceat(shapes * shares[pool, None], starts) / weights[:, None]
        loss = (MISFIT * ((shapes - means[bands]) ** 2).sum(axis=1) + luck) * dearness
        return pool[np.lexsort((loss, bands))[starts]], weights

    fits, too_many = 1, len(pool) + 1
    while too_many - fits > 1:
        count = (fits + too_many) // 2
        fits, too_many = (
            (count, too_many) if charges[choose(count)[0]].sum() <= 1 else (fits, count)
        )
    tasks, weights = choose(fits)
    order = np.argsort(-weights, kind="stable")  # So that a run cut short loses the least.
    return tasks[order], weights[order] / weights.sum()


def _at_most_one(amounts: Floats, total: int) -> Floats:
    """Scales them to this total. Those that would pass 1 stay at 1, and the rest make up for it."""
    falling = np.sort(amounts)[::-1]
    scales = (total - np.arange(total)) / np.cumsum(falling[::-1])[::-1][:total]
    return np.minimum(amounts * scales.max(), 1)  # type: ignore[no-any-return]
