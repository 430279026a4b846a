"""What an evaluator says of many systems, and what a stratified sample says at the same cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from worktrial.contrib.evaluators.building import Pool, budgets_of
from worktrial.contrib.evaluators.format import Evaluator
from worktrial.contrib.evaluators.replay import rehearse
from worktrial.contrib.evaluators.results import Results, mean_of_known
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.contrib.evaluators.stats import Budget
from worktrial.contrib.evaluators.targets import targets_in
from worktrial.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class Predictions:
    """Arrays are draws x systems, with NaN for what is unknown. Only a sample has several draws."""

    domains: dict[str, Floats]
    tasks: Floats
    costs: Floats

    @classmethod
    def replayed(cls, evaluator: Evaluator, results: Results) -> "Predictions":
        papers = rehearse(evaluator, results)
        domains, tasks, costs = {}, np.zeros(len(papers)), np.zeros(len(papers))
        for place, domain in enumerate(evaluator.domains):
            found = (its[place].estimate() for its in papers)
            domains[domain.name] = np.array([[each.score if each else np.nan for each in found]])
            prices = results.aligned([task.name for task in domain.tasks]).prices
            for row, its in enumerate(papers):
                asked = list(its[place].answered)
                tasks[row] += len(asked)
                if evaluator.budget_usd:  # A trial that the budget stopped was paid for too.
                    costs[row] += np.nan if prices is None else its[place].spent
                else:
                    costs[row] += np.nan if prices is None else prices[row, asked].sum()
        return cls(domains, tasks[None], costs[None])

    @classmethod
    def measured(
        cls, evaluator: Evaluator, sessions: Sequence[SystemScore], systems: Sequence[str]
    ) -> "Predictions":
        found = {session.system: session for session in sessions}
        rows = [found.get(system) for system in systems]
        domains = {
            domain.name: np.array([[row and row.domains[place].score for row in rows]], float)
            for place, domain in enumerate(evaluator.domains)
        }
        tasks = np.array([[row and len(row.tasks_used) for row in rows]], float)
        return cls(domains, tasks, np.array([[row and row.cost_usd for row in rows]], float))

    @classmethod
    def joined(cls, draws: Sequence["Predictions"]) -> "Predictions":
        domains = {name: np.vstack([d.domains[name] for d in draws]) for name in draws[0].domains}
        return cls(
            domains, np.vstack([d.tasks for d in draws]), np.vstack([d.costs for d in draws])
        )

    def only(self, rows: Ints) -> "Predictions":
        domains = {name: scores[:, rows] for name, scores in self.domains.items()}
        return Predictions(domains, self.tasks[:, rows], self.costs[:, rows])

    def of(self, domain: str | None) -> Floats:
        """A domain's scores, or the overall ones."""
        if domain is None:
            return np.asarray(np.mean(list(self.domains.values()), axis=0))
        return self.domains[domain]

    def mean_use(self) -> tuple[float, float | None]:
        """The tasks and the dollars of one system, among those that were asked any."""
        sat = self.tasks > 0
        tasks, cost = (float(mean_of_known(each[sat], 0)) for each in (self.tasks, self.costs))
        return tasks, None if np.isnan(cost) else cost


class Sampler:
    """Draws stratified samples of each domain's development targets."""

    def __init__(self, evaluator: Evaluator, results: Results) -> None:
        # One score for a whole benchmark is a task only to an evaluator that takes it for one.
        takes_wholes = any(task.task is None for task in evaluator.tasks)
        columns: dict[str | None, list[int]] = {domain.name: [] for domain in evaluator.domains}
        for target in targets_in(results, evaluator):
            if target.domain in columns and not target.sealed:
                usable = (c for c in target.columns if takes_wholes or results.tasks[c][1])
                columns[target.domain] += usable
        self._results = results
        self._pools = [Pool(str(name), results.on(its)) for name, its in columns.items()]

    def at_cost_of(self, found: Predictions, seeds: Iterable[int]) -> Predictions | None:
        """In dollars where both sides know them, and otherwise in tasks. None without tasks."""
        tasks, usd = found.mean_use()
        if not (tasks > 0 and all(pool.tasks for pool in self._pools)):
            return None
        if usd and all(pool.results.prices is not None for pool in self._pools):
            whole = Budget(usd=usd)
        else:
            whole = Budget(tasks=max(round(tasks), len(self._pools)))
        budgets = budgets_of(self._pools, whole)
        return Predictions.joined([self._draw(budgets, seed) for seed in seeds])

    def _draw(self, budgets: Sequence[Budget], seed: int) -> Predictions:
        domains = (
            pool.fit("stratified", budget, seed) or pool.fit("stratified", Budget(tasks=1), seed)
            for pool, budget in zip(self._pools, budgets, strict=True)
        )
        return Predictions.replayed(Evaluator(domains=tuple(filter(None, domains))), self._results)
