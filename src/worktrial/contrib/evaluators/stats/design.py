"""What is frozen of one domain's evaluator. It holds no system's name, results or score."""

from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from worktrial.contrib.evaluators.stats.curves import Curves, Frozen
from worktrial.stats.arrays import Floats

Method = Literal["adaptive", "subset", "stratified"]
METHODS: tuple[Method, ...] = get_args(Method)


class Budget(Frozen):
    """For one system. Dollars are counted at each task's mean past cost."""

    tasks: int | None = Field(None, gt=0)
    usd: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if (self.tasks is None) == (self.usd is None):
            raise ValueError("a budget is in tasks or in dollars")
        return self

    @property
    def limit(self) -> float:
        return (self.tasks or self.usd or 0) * (1 + 1e-9)  # Sums of prices are not exact.


class Link(Frozen):
    """From the score on the pool to a target that is not the pool's own."""

    level: float
    slope: PositiveFloat
    error: NonNegativeFloat  # Half of the 95% interval, if the score on the pool were known.


class Design(Frozen):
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


class Estimate(NamedTuple):
    score: float
    low: float
    high: float
    beyond: Literal["above", "below"] | None  # The systems that the evaluator was built from.
