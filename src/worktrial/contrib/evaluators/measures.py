"""Sets an evaluator's predictions, and a stratified sample's, against whole benchmarks.

The measures are agreement and concordance over the targets, with a bootstrap of the systems.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor
from typing import Literal

import numpy as np

from worktrial.contrib.evaluators.building import Pool, budgets_of
from worktrial.contrib.evaluators.format import Evaluator
from worktrial.contrib.evaluators.replay import replay_all
from worktrial.contrib.evaluators.results import Results, mean_of_known
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.contrib.evaluators.stats.design import Budget
from worktrial.contrib.evaluators.stats.metrics import (
    TIE,
    agreement,
    ceiling,
    concordance,
    pair_orders,
)
from worktrial.plugins.records import Record
from worktrial.plugins.results import Floats, Interval, Ints, bounds_over_tasks, central_interval

FEWEST_MATCHED = 6  # Systems, as EvalResearchBench asks of a target.

Verdict = Literal["better", "worse", "undecided"]
Reference = tuple[str | None, Floats]  # A target's domain, and each system's score on it.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Target:
    """A benchmark, or the part of it that lies in one domain."""

    benchmark: str | None
    domain: str | None  # Whose score is to predict it. None is the overall score.
    sealed: bool
    columns: list[int]  # Its tasks, in the results that it was found in.

    def scores(self, results: Results) -> Floats:
        """NaN for a system with under half as many results as the one that has the most."""
        scores = results.scores[:, self.columns]
        counts = (~np.isnan(scores)).sum(axis=1)
        return np.where(2 * counts >= counts.max(), mean_of_known(scores, 1), np.nan)


def targets_in(results: Results, evaluator: Evaluator) -> list[Target]:
    domains = {domain.name: domain for domain in evaluator.domains}
    own = [(task.name, domain) for domain in evaluator.domains for task in domain.tasks]
    columns, *others = results.columns_of([name for name, _ in own]).tolist()
    respelled = {column for its in others for column in its} - set(columns)
    owners = dict(zip(columns, own, strict=True))
    by = evaluator.by if evaluator.by and results.has_labels(evaluator.by) else None
    labels = results.labels(by) if by else [None] * len(results.tasks)
    # The evaluator may know a benchmark by no name, or by one that these results lack.
    known_as = {results.tasks[c][0]: name[0] for c, (name, _) in owners.items() if c >= 0}
    groups: dict[tuple[str | None, str | None, bool], list[int]] = defaultdict(list)
    for column, ((benchmark, _), label) in enumerate(zip(results.tasks, labels, strict=True)):
        if column in respelled:
            continue  # A live run's few results, beside a table that has the whole target.
        aliases = {benchmark, known_as.get(benchmark, benchmark)}
        aiming = [name for name, domain in domains.items() if aliases & set(domain.targets)]
        domain: str | None
        if column in owners:
            domain = owners[column][1].name
            if domain not in aiming:
                continue  # It was written for the evaluator, and is no part of a target.
        elif label in domains:
            domain = label
        else:
            choices = aiming or list(domains)
            domain = choices[0] if len(choices) == 1 else None
        groups[benchmark, domain, not aiming].append(column)
    return [Target(*key, its) for key, its in groups.items()]


def without_bare_answers(results: Results, evaluator: Evaluator) -> Results:
    """Without the benchmarks of which these results hold only what the evaluator asks.

    A live run is such. As a target, it would have the evaluator judged by its own answers.
    """
    names = [task.name for task in evaluator.tasks]
    known = ~np.isnan(results.aligned(names).scores)
    benchmarks = np.array([str(benchmark) for benchmark, _ in names])
    parts = (benchmarks == each for each in np.unique(benchmarks))
    thin = [p for p in parts if 0 < known[:, p].sum(axis=1).max() < _NEARLY_ALL * p.sum()]
    if not thin:
        return results
    asked = np.zeros_like(known)
    starts = np.cumsum([0, *(len(domain.tasks) for domain in evaluator.domains)])
    for row, sessions in enumerate(replay_all(evaluator, results)):
        for start, session in zip(starts, sessions, strict=False):
            asked[row, [start + task for task in session.answered]] = True
    bare = np.zeros(len(names), bool)
    for part in thin:
        bare[part] = asked[:, part].sum() >= _NEARLY_ALL * known[:, part].sum()
    return results.on(np.setdiff1d(range(len(results.tasks)), results.columns_of(names)[:, bare]))


@dataclass(frozen=True)
class Predictions:
    """Arrays are draws x systems, with NaN for what is unknown. Only a sample has several draws."""

    domains: dict[str, Floats]
    tasks: Floats
    costs: Floats

    @classmethod
    def replayed(cls, evaluator: Evaluator, results: Results) -> "Predictions":
        sessions = replay_all(evaluator, results)
        domains, tasks, costs = {}, np.zeros(len(sessions)), np.zeros(len(sessions))
        for place, domain in enumerate(evaluator.domains):
            found = (its[place].estimate() for its in sessions)
            domains[domain.name] = np.array([[each.score if each else np.nan for each in found]])
            prices = results.aligned([task.name for task in domain.tasks]).prices
            for row, its in enumerate(sessions):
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
        rows = [found[system] for system in systems]
        domains = {
            domain.name: np.array([[row.domains[place].score for row in rows]], float)
            for place, domain in enumerate(evaluator.domains)
        }
        tasks = np.array([[len(row.tasks_used) for row in rows]], float)
        return cls(domains, tasks, np.array([[row.cost_usd for row in rows]], float))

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


class Measures(Record):
    """Means over the targets. Intervals are for systems like these."""

    agreement: float
    agreement_interval: Interval
    concordance: float
    concordance_interval: Interval
    tasks: float  # For one system, on average.
    cost_usd: float | None


def in_points(ends: Interval, sign: str = "") -> str:
    """Rounded outwards, so that it never claims more than was found."""
    low, high = floor(round(ends[0] * 1000, 6)) / 10, ceil(round(ends[1] * 1000, 6)) / 10
    return f"{low:{sign}.1f} to {high:{sign}.1f}"


def matched(references: Sequence[Reference], *all_found: Predictions) -> list[Reference]:
    """The targets that can be judged, each with just the systems that every side has scored."""
    kept = []
    for domain, scores in references:
        unscored = np.isnan(np.vstack([found.of(domain) for found in all_found])).any(axis=0)
        known = scores[~unscored & ~np.isnan(scores)]
        if len(known) >= FEWEST_MATCHED and np.ptp(known) > TIE:
            kept.append((domain, np.where(unscored, np.nan, scores)))
    return kept


def systems_in(references: Sequence[Reference]) -> int:
    return int(np.any([~np.isnan(scores) for _, scores in references], axis=0).sum())


def ceiling_of(references: Sequence[Reference]) -> float:
    """Each domain has an ordering of its own, and each target counts equally."""
    domains = defaultdict(list)
    for domain, scores in references:
        domains[domain].append(scores)
    return sum(ceiling(its) * len(its) for its in domains.values()) / len(references)


@dataclass(frozen=True)
class Measured:
    """Each array holds the figure for these systems, and then one for each resample of them."""

    agreement: Floats
    concordance: Floats
    systems: float
    tasks: float
    cost_usd: float | None

    @classmethod
    def of(cls, found: Predictions, references: Sequence[Reference], counts: Floats) -> "Measured":
        """`counts` is resamples x systems. Measures that share it are paired."""
        figures = []
        for domain, scores in references:
            known = ~np.isnan(scores)
            figures.append(_figures(found.of(domain)[:, known], scores[known], counts[:, known]))
        agreement, concordance = mean_of_known(np.array(figures), 0)
        return cls(agreement, concordance, systems_in(references), *found.mean_use())

    @classmethod
    def mean(cls, runs: Sequence["Measured"], counts: Floats) -> "Measured":
        """Over several splits, which are resampled too: `counts` is resamples x runs."""
        weights = np.vstack([np.ones(len(runs)), counts]).T

        def over_runs(figures: Floats) -> Floats:
            with np.errstate(invalid="ignore"):
                known = (weights * ~np.isnan(figures)).sum(0)
                return np.asarray(np.nansum(weights * figures, 0) / known)

        costs = [run.cost_usd for run in runs if run.cost_usd is not None]
        return cls(
            over_runs(np.array([run.agreement for run in runs])),
            over_runs(np.array([run.concordance for run in runs])),
            float(np.mean([run.systems for run in runs])),
            float(np.mean([run.tasks for run in runs])),
            float(np.mean(costs)) if costs else None,
        )

    def summary(self) -> Measures:
        agreement, low, high = self.agreement[0], *_interval(self.agreement)
        # Resamples of a perfect order are all perfect. No order is surer than independent pairs.
        pairs = np.array(self.systems * (self.systems - 1) / 2)
        least, most = bounds_over_tasks(pairs, pairs * agreement, pairs * agreement)
        return Measures(
            agreement=agreement,
            agreement_interval=(min(low, float(least)), max(high, float(most))),
            concordance=self.concordance[0],
            concordance_interval=_interval(self.concordance),
            tasks=self.tasks,
            cost_usd=self.cost_usd,
        )

    def against(self, baseline: "Measured") -> tuple[float, Interval, Verdict]:
        """The gain in agreement, with its interval."""
        gains = self.agreement - baseline.agreement
        low, high = _interval(gains)
        verdict: Verdict = "better" if low > TIE else "worse" if high < -TIE else "undecided"
        return float(gains[0]), (low, high), verdict


def _interval(figures: Floats) -> Interval:
    low, high = central_interval(figures[~np.isnan(figures)])
    return min(low, float(figures[0])), max(high, float(figures[0]))


def _figures(draws: Floats, target: Floats, counts: Floats) -> list[Floats]:
    """Both measures, as means over the draws. A resample is a weight on each system."""
    agreed = np.mean([agreement(draw, target) for draw in draws])
    concurred = np.mean([concordance(draw, target) for draw in draws])
    theirs = pair_orders(target)
    ours = sum(map(pair_orders, draws)) / len(draws)
    with np.errstate(invalid="ignore", divide="ignore"):
        pairs = ((counts @ np.abs(theirs)) * counts).sum(axis=1)
        agreements = 0.5 + ((counts @ (ours * theirs)) * counts).sum(axis=1) / (2 * pairs)
        shares = counts / counts.sum(axis=1, keepdims=True)
        product = shares @ (draws * target).T
        apart = (shares @ draws.T) * (shares @ target)[:, None]
        squares = shares @ (draws**2 + target**2).T
        concordances = (2 * (product - apart) / (squares - 2 * apart)).mean(axis=1)
    concordances = np.where(pairs > 0, np.clip(concordances, -1, 1), np.nan)
    return [np.append(agreed, np.clip(agreements, 0, 1)), np.append(concurred, concordances)]
