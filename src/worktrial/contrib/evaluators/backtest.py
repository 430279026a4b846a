"""Builds and assesses again and again, each time on systems that the evaluator has not seen."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, get_args

import numpy as np
import polars as pl

from worktrial.contrib.evaluators.building import FEWEST_SYSTEMS, Recipe, fit_evaluator, pools_of
from worktrial.contrib.evaluators.measures import (
    FEWEST_MATCHED,
    Measured,
    Measures,
    Predictions,
    Sampler,
    Verdict,
    ceiling_of,
    matched,
    targets_in,
)
from worktrial.contrib.evaluators.results import Results, mean_of_known
from worktrial.contrib.evaluators.stats.design import METHODS, Budget, Method
from worktrial.plugins import InputError
from worktrial.plugins.records import Record
from worktrial.plugins.results import Floats, Interval, Ints, resampled_counts
from worktrial.plugins.text import plural

Split = Literal["random", "newest", "strongest"]
SPLITS: tuple[Split, ...] = get_args(Split)
_RESAMPLES = 1000


@dataclass(frozen=True)
class BacktestOptions:
    """What to try. Without `splits`, all that the results allow."""

    budgets: Sequence[Budget]
    methods: Sequence[Method] = METHODS
    splits: Sequence[Split] = ()
    seeds: int = 10
    by: str | None = None
    held_targets: int = 0  # Benchmarks that each seed seals, and on which it is then judged.


class Point(Measures):
    """One method at one budget, as a mean over the seeds."""

    method: Method
    budget: Budget
    seeds: int
    systems: float  # That had a score and a target, on average.
    baseline: Measures | None  # The stratified sample at the same cost. None for that itself.
    difference: float | None
    difference_interval: Interval | None
    verdict: Verdict | None


class SplitResult(Record):
    split: Split
    development_systems: int
    sealed_systems: int
    ceiling: float
    points: list[Point]


class Backtest(Record):
    targets: Literal["development", "sealed"]
    splits: list[SplitResult]
    warnings: list[str]


def usual_budgets(results: Results, by: str | None) -> list[Budget]:
    """Smaller ones where the results have few tasks: asking them all would show nothing."""
    most = min(100, len(results.tasks) // 2)
    domains = len(set(results.labels(by))) if by else 1
    return [Budget(tasks=n) for n in sorted({max(most // part, domains) for part in (4, 2, 1)})]


def backtest(
    results: Results,
    options: BacktestOptions,
    on_seed: Callable[[int, int], None] = lambda *_: None,
) -> Backtest:
    """`on_seed` is told how many are done, and of how many."""
    results = results.of_rows(np.flatnonzero(~np.isnan(results.scores).all(axis=1)))
    if len(results.systems) < (fewest := FEWEST_SYSTEMS + FEWEST_MATCHED):
        raise InputError(
            f"a backtest needs {fewest} systems, {FEWEST_SYSTEMS} to build from and "
            f"{FEWEST_MATCHED} to hold out, and these sources have {len(results.systems)}."
        )
    if options.held_targets >= len(results.benchmarks):
        raise InputError(
            f"--hold-out-targets {options.held_targets}: these sources have "
            f"{plural(len(results.benchmarks), 'benchmark')}, and one must be left to build from."
        )
    warnings = list(results.warnings)
    found: list[SplitResult] = []
    rankings = _rankings(results, options.splits, warnings)
    for done, (split, ranking) in enumerate(rankings.items()):
        runs = _Runs(results, options, split)
        for seed in range(options.seeds):
            runs.add(seed, ranking)
            on_seed(done * options.seeds + seed + 1, len(rankings) * options.seeds)
        found += runs.result(warnings)
    if not found:
        raise InputError(*warnings[len(results.warnings) :])
    targets = "sealed" if options.held_targets else "development"
    return Backtest(targets=targets, splits=found, warnings=warnings)


def _rankings(
    results: Results, splits: Sequence[Split], warnings: list[str]
) -> dict[Split, Floats]:
    """For each split, the number by which the highest systems are held out."""
    days = dict(results.frame.group_by("system").agg(pl.col("release_date").min().cast(int)).rows())
    dates = np.array([days[system] for system in results.systems], float)
    every: dict[Split, Floats] = {
        "random": np.zeros(len(dates)),
        "newest": np.nan_to_num(dates, nan=-np.inf),
        "strongest": _strengths(results),
    }
    chosen = {split: every[split] for split in splits or SPLITS}
    dated = dates[~np.isnan(dates)]
    if "newest" in chosen and (len(dated) < _held("newest", len(dates)) or not np.ptp(dated)):
        why = "too few systems have different values of `release_date`."
        if splits:
            raise InputError(f"--split newest: {why}")
        warnings.append(f"The newest are not held out, as {why}")
        del chosen["newest"]
    elif "newest" in chosen and (undated := len(dates) - len(dated)):
        warnings.append(f"Taken as old, for want of a date: {plural(undated, 'system')}.")
    return chosen


def _strengths(results: Results) -> Floats:
    """The mean lead over the others, so that skipping a hard benchmark makes nobody strong."""
    leads = results.scores - mean_of_known(results.scores, 0)
    return results.mean_over_benchmarks(leads).round(9)


def _held(split: Split, systems: int) -> int:
    share = systems // 2 if split == "random" else systems // 3
    return min(max(share, FEWEST_MATCHED), systems - FEWEST_SYSTEMS)


class _Runs:
    """One kind of split. All its seeds and methods share their resamples, so they are paired."""

    def __init__(self, results: Results, options: BacktestOptions, split: Split) -> None:
        self._results, self._options, self._split = results, options, split
        self._held = _held(split, len(results.systems))
        self._counts = resampled_counts(len(results.systems), _RESAMPLES)
        self._runs: dict[tuple[Method, Budget], list[list[Measured]]] = defaultdict(list)
        self._ceilings: dict[bytes, float] = {}
        self._seen: list[bytes] = []

    def _divide(self, seed: int, ranking: Floats) -> tuple[Results, Ints]:
        """The development data, and the rows of the sealed systems. Chance breaks ties."""
        random, results = np.random.default_rng(seed), self._results
        ranked = np.lexsort((random.random(len(ranking)), ranking))
        order = random.permutation(len(results.benchmarks))[self._options.held_targets :]
        systems = [results.systems[row] for row in ranked[: -self._held]]
        benchmarks = [results.benchmarks[place] for place in order]
        return results.only(systems, benchmarks), np.sort(ranked[-self._held :])

    def add(self, seed: int, ranking: Floats) -> None:
        options, (development, rows) = self._options, self._divide(seed, ranking)
        sealed = self._results.of_rows(rows)
        pools = pools_of(development, options.by)
        sampler, references = None, []
        for method, budget in product(options.methods, options.budgets):
            evaluator = fit_evaluator(pools, Recipe(budget, method, seed), options.by)
            if sampler is None:  # Every evaluator of one seed has the same tasks and targets.
                sampler = Sampler(evaluator, sealed)
                references = [
                    (target.domain, target.scores(self._results)[rows])
                    for target in targets_in(self._results, evaluator)
                    if target.sealed == bool(options.held_targets)
                ]
            sides = [Predictions.replayed(evaluator, sealed)]
            if method != "stratified" and (baseline := sampler.at_cost_of(sides[0], [seed])):
                sides.append(baseline)
            if usable := matched(references, *sides):
                counts = self._counts[:, rows]
                self._runs[method, budget].append([Measured.of(s, usable, counts) for s in sides])
        if usable := matched(references, sides[0]):
            # Finding the best ordering is slow, and many seeds have the same targets.
            self._seen.append(key := b"".join(scores.tobytes() for _, scores in usable))
            if key not in self._ceilings:
                self._ceilings[key] = ceiling_of(usable)

    def result(self, warnings: list[str]) -> Iterator[SplitResult]:
        if not self._seen:
            warnings.append(
                f"The {self._split} split has no figures: no target has {FEWEST_MATCHED} "
                "held-out systems of different scores."
            )
            return
        points = [_point(*key, runs) for key, runs in self._runs.items()]
        if (fewest := min(point.systems for point in points)) < self._held:
            warnings.append(
                f"In the {self._split} split, some figures rest on only {fewest:.1f} of "
                f"{self._held:,} systems on average. The others lacked a score or a target."
            )
        yield SplitResult(
            split=self._split,
            development_systems=len(self._results.systems) - self._held,
            sealed_systems=self._held,
            ceiling=float(np.mean([self._ceilings[key] for key in self._seen])),
            points=points,
        )


def _point(method: Method, budget: Budget, runs: list[list[Measured]]) -> Point:
    counts = resampled_counts(len(runs), _RESAMPLES, seed=1)
    ours, *rest = (Measured.mean(side, counts) for side in zip(*runs, strict=False))
    difference, interval, verdict = ours.against(rest[0]) if rest else (None, None, None)
    return Point(
        **dict(ours.summary()),
        method=method,
        budget=budget,
        seeds=len(runs),
        systems=ours.systems,
        baseline=rest[0].summary() if rest else None,
        difference=difference,
        difference_interval=interval,
        verdict=verdict,
    )
