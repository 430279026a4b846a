"""What is frozen of one domain's evaluator. It holds no system's name, results or score."""

from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from worktrial.stats.arrays import Floats

Method = Literal["adaptive", "subset", "stratified"]
METHODS: tuple[Method, ...] = get_args(Method)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Budget(Frozen):
    """For one system. Dollars are counted at each task's mean past cost."""

    tasks: int | None = Field(None, gt=0)
    usd: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if (self.tasks is None) == (self.usd is None):
            raise ValueError("a budget is in tasks or in dollars")
        return self


class Design(Frozen):
    method: Method
    budget: Budget
    tasks: tuple[int, ...]  # Those that may be asked. A fixed method asks them in this order.
    strata: tuple[int, ...]
    weights: tuple[float, ...]
    costs: tuple[float, ...] | None
    known_range: tuple[float, float]
    link: tuple[float, float, float]
    intercepts: tuple[float, ...] = ()
    slopes: tuple[float, ...] = ()

    @property
    def limit(self) -> float:
        return self.budget.tasks or self.budget.usd or 0

    def charges(self) -> Floats:
        """What each task of the pool takes from the budget."""
        return np.ones(len(self.weights)) if self.budget.tasks else np.array(self.costs)


class Estimate(NamedTuple):
    score: float
    low: float
    high: float
    beyond: Literal["above", "below"] | None  # The systems that the evaluator was built from.
