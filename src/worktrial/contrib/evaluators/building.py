"""Fits an evaluator to past results, one domain at a time."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from worktrial.contrib.evaluators.format import (
    ONE_DOMAIN,
    Domain,
    Evaluator,
    PoolTask,
    TaskName,
    task_in_words,
)
from worktrial.contrib.evaluators.results import Results
from worktrial.contrib.evaluators.stats.asking import next_tasks
from worktrial.contrib.evaluators.stats.design import Budget, Method, fit
from worktrial.plugins import InputError
from worktrial.plugins.results import column_named
from worktrial.plugins.text import first_few, format_usd, plural

FEWEST_SYSTEMS = 4

AtHand = Collection[TaskName] | None


@dataclass(frozen=True)
class Recipe:
    budget: Budget  # For one system, over all domains.
    method: Method = "adaptive"
    seed: int = 0


class Pool:
    """One domain's tasks, with the systems that have a result in it.

    If only some tasks are `at_hand`, those are asked, and the whole is still what is predicted.
    """

    def __init__(self, name: str, results: Results, at_hand: AtHand = None) -> None:
        seen = ~np.isnan(results.scores)
        self._targets = tuple(results.on(np.flatnonzero(seen.any(0))).benchmarks)
        seen &= np.array([at_hand is None or task in at_hand for task in results.tasks], bool)
        rows = np.flatnonzero(seen.any(1))
        self.name = name
        self.results = results.part(rows, np.flatnonzero(seen.any(0)))
        self._target = None
        if at_hand is not None and not set(results.tasks) <= set(at_hand):
            self._target = results.mean_over_benchmarks(results.scores)[rows]
        self.tasks = tuple(PoolTask(benchmark=b, task=task) for b, task in self.results.tasks)
        benchmarks = [task.benchmark for task in self.tasks]
        sizes = Counter(benchmarks)
        self._weights = [1 / sizes[benchmark] for benchmark in benchmarks]
        strata = benchmarks
        if len(sizes) == 1 and results.has_labels("group"):
            strata = self.results.labels("group")
        # A benchmark of which only the score is known is no stratum of its own.
        self._strata = [
            "" if task.task is None else str(stratum)
            for task, stratum in zip(self.tasks, strata, strict=True)
        ]

    def fit(self, method: Method, budget: Budget, seed: int) -> Domain | None:
        """None if the budget buys no task."""
        results, prices = self.results, self.results.prices
        costs = None if prices is None else results.costs
        if budget.usd and prices is not None and prices.mean(axis=0).min() > budget.usd:
            return None
        try:
            design = fit(
                method,
                results.scores,
                budget,
                strata=self._strata,
                weights=self._weights,
                target=self._target,
                costs=costs,
                seed=seed,
            )
        except ValueError as error:
            raise InputError(f"no evaluator can be built{self.where}: {error}.") from None
        if not next_tasks(design, {}):
            return None
        return Domain(name=self.name, tasks=self.tasks, design=design, targets=self._targets)

    @property
    def where(self) -> str:
        return "" if self.name == ONE_DOMAIN else f" in the domain '{self.name}'"


def domain_column(results: Results, by: str | None) -> str | None:
    """What `--domain-column` means: by default the column `domain`, if there is one."""
    if by is None:
        return "domain" if results.has_labels("domain") else None
    return None if by.casefold() == "none" else column_named(results.frame, by, "--domain-column")


def pools_of(results: Results, by: str | None, at_hand: AtHand = None) -> list[Pool]:
    labels = results.labels(by) if by else [ONE_DOMAIN] * len(results.tasks)
    if lost := [task_in_words(t) for t, its in zip(results.tasks, labels, strict=True) if not its]:
        raise InputError(
            f"the column '{by}' gives no domain, or several, to {plural(len(lost), 'task')}: "
            f"{first_few(lost)}. Give each task one, or give --domain-column none."
        )
    pools = [
        Pool(
            name, results.on([column for column, its in enumerate(labels) if its == name]), at_hand
        )
        for name in sorted(set(filter(None, labels)))
    ]
    for pool in pools:
        if at_hand is not None and not pool.tasks:
            raise InputError(
                f"--tasks: no task is at hand{pool.where}. Add some, or give --domain-column none."
            )
        if (count := len(pool.results.systems)) < FEWEST_SYSTEMS:
            raise InputError(
                f"an evaluator is built from at least {FEWEST_SYSTEMS} systems, and these sources "
                f"leave {count}{pool.where}. Add the results of more."
            )
    return pools


def budgets_of(pools: Sequence[Pool], budget: Budget) -> list[Budget]:
    """Equal parts. Tasks that a small domain cannot use go to the others."""
    if budget.tasks is None:
        return [Budget(usd=(budget.usd or 0) / len(pools)) for _ in pools]
    if budget.tasks < len(pools):
        raise InputError(
            f"--budget {budget.tasks}: too few tasks for {len(pools):,} domains. "
            "Raise it, or give --domain-column none."
        )
    left, parts = budget.tasks, {}
    for done, pool in enumerate(sorted(pools, key=lambda pool: len(pool.tasks))):
        parts[pool.name] = min(len(pool.tasks), left // (len(pools) - done))
        left -= parts[pool.name]
    return [Budget(tasks=parts[pool.name]) for pool in pools]


def fit_evaluator(pools: Sequence[Pool], recipe: Recipe, by: str | None) -> Evaluator:
    domains = []
    for pool, budget in zip(pools, budgets_of(pools, recipe.budget), strict=True):
        prices = pool.results.prices
        if budget.usd and prices is None:
            raise InputError(
                f"--system-usd: these sources have no costs{pool.where}. Say which column holds "
                "them with --column cost_usd=COLUMN, or give --budget TASKS."
            )
        if not (domain := pool.fit(recipe.method, budget, recipe.seed)):
            usual = format_usd(None if prices is None else float(prices.mean()))
            raise InputError(
                f"--system-usd {recipe.budget.usd:g}: buys no task{pool.where}, where one costs "
                f"{usual} on average. Raise it."
            )
        domains.append(domain)
    return Evaluator(domains=tuple(domains), by=by, budget_usd=recipe.budget.usd)


def build(
    results: Results, recipe: Recipe, by: str | None = None, at_hand: AtHand = None
) -> Evaluator:
    """`results` are the development data: whatever is sealed must be left out of them."""
    evaluator = fit_evaluator(pools_of(results, by, at_hand), recipe, by)
    names = [task.name for task in evaluator.tasks]
    took_part = ~np.isnan(results.aligned(names).scores).all(axis=1)
    marks = np.array(results.fingerprints(names))[took_part]
    return evaluator.model_copy(update={"built_from": tuple(sorted(marks.tolist()))})
