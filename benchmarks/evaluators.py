"""Do compact evaluators order held-out systems better than a stratified sample of the same size?

    WORKTRIAL_DATA=... .venv/bin/python benchmarks/evaluators.py [tasks|dollars|others]...

Each evaluator is built and replayed as `evaluator build` and `evaluator run --replay` do it. Every
method sees the same splits. It exits with 1 if the adaptive method misses a threshold.
"""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from worktrial.contrib.evaluators.building import Pool, Recipe, fit_evaluator, pools_of
from worktrial.contrib.evaluators.replay import replay_all
from worktrial.contrib.evaluators.results import Results, mean_of_known
from worktrial.contrib.evaluators.stats.design import METHODS, Budget, Method
from worktrial.contrib.evaluators.stats.metrics import agreement, concordance
from worktrial.results.sources import load_sources
from worktrial.stats.arrays import Floats

MIN_LEADS = {25: 2.0, 50: 2.0, 100: 1.5}  # In points of agreement, by the number of tasks.
MIN_COVERAGE = 90


@dataclass(frozen=True)
class Split:
    pools: list[Pool]  # The development systems on the development benchmarks.
    held_out: Results  # The other systems on those benchmarks.
    targets: list[Floats]  # Their scores on each sealed benchmark, or else on the pool.
    seed: int


@dataclass(frozen=True)
class Case:
    name: str
    results: Results
    held: str  # "random" half, "strongest" third, or "all but 4".
    sealed_benchmarks: int = 0

    def split(self, seed: int) -> Split:
        results, random = self.results, np.random.default_rng(seed)
        order = random.permutation(len(results.systems))
        names = [results.benchmarks[place] for place in random.permutation(len(results.benchmarks))]
        sealed, pool = names[: self.sealed_benchmarks], names[self.sealed_benchmarks :]
        count = 4 if self.held == "all but 4" else len(order) // 2
        if self.held == "strongest":
            order = order[np.argsort(score_on(results)[order].round(9), kind="stable")]
            count = len(order) - len(order) // 3
        past, new = ([results.systems[row] for row in rows] for rows in np.split(order, [count]))
        held_out = results.only(new, pool)
        targets = [score_on(results.only(new, [name])) for name in sealed] or [score_on(held_out)]
        return Split(pools_of(results.only(past, pool), None), held_out, targets, seed)

    def __str__(self) -> str:
        return f"{self.name}, {self.held}"


def score_on(results: Results) -> Floats:
    return results.mean_over_benchmarks(results.scores)


def measure(split: Split, method: Method, budget: Budget) -> dict[str, float]:
    """Figures are in points, and means over the held-out systems and the targets."""
    evaluator = fit_evaluator(split.pools, Recipe(budget, method, split.seed), None)
    parts = [part for (part,) in replay_all(evaluator, split.held_out)]
    scores, lows, highs = np.array([(p.estimate() or [np.nan] * 3)[:3] for p in parts]).T
    truth = score_on(split.held_out)
    recorded = split.held_out.aligned([task.name for task in evaluator.tasks])
    asked = np.array([[task in p.answered for task in range(len(recorded.tasks))] for p in parts])
    plain = mean_of_known(np.where(asked, recorded.scores, np.nan), 1)
    prices = np.nan if recorded.prices is None else recorded.prices

    def over_targets(metric: Callable[[Floats, Floats], float], predicted: Floats) -> float:
        return 100 * float(np.nanmean([metric(predicted, target) for target in split.targets]))

    return {
        "agreement": over_targets(agreement, scores),
        "plain": over_targets(agreement, plain),
        "whole pool": over_targets(agreement, truth),
        "concordance": over_targets(concordance, scores),
        "coverage": 100 * np.mean((lows - 1e-9 <= truth) & (truth <= highs + 1e-9)),
        "width": 100 * np.nanmean(highs - lows),
        "tasks": asked.sum(axis=1).mean(),
        "usd": (asked * prices).sum(axis=1).mean(),
    }


def over_seeds(splits: Sequence[Split], method: Method, budget: Budget) -> pl.DataFrame:
    return pl.DataFrame([measure(split, method, budget) for split in splits])


def lead(ours: pl.DataFrame, sample: pl.DataFrame) -> Floats:
    """By seed, over the sample's weighted or plain mean, whichever did better in this case."""
    better = max("agreement", "plain", key=lambda column: mean(sample, column))
    return (ours["agreement"] - sample[better]).to_numpy()


def mean(runs: pl.DataFrame, column: str) -> float:
    return float(runs[column].to_numpy().mean())


def with_error(values: Floats) -> str:
    return f"{values.mean():+.1f} ± {1.96 * values.std(ddof=1) / np.sqrt(len(values)):.1f}"


def row(*cells: object) -> None:
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def at_equal_tasks(cases: Sequence[Case], seeds: range, judged: bool) -> bool:
    """`judged` cases have the thresholds, and the subset is measured on them too."""
    met, methods = True, [m for m in METHODS if judged or m != "subset"]
    print("\nAgreement; then concordance, coverage and width as", " / ".join(methods))
    row("Case", "Tasks", *methods, "its plain mean", "Lead", "Concordance", "Coverage", "Width")
    for case in cases:
        splits, samples, adaptive = [case.split(seed) for seed in seeds], {}, {}
        for tasks in MIN_LEADS if len(case.results.tasks) > 200 else (10, 25):
            runs = {method: over_seeds(splits, method, Budget(tasks=tasks)) for method in methods}
            ours = adaptive[tasks] = runs["adaptive"]
            sample = samples[tasks] = runs["stratified"]
            agreements = [mean(each, "agreement") for each in runs.values()]
            others = [
                " / ".join(f"{mean(each, column):.1f}" for each in runs.values())
                for column in ("concordance", "coverage", "width")
            ]
            ahead = lead(ours, sample)
            row(case, tasks, *agreements, mean(sample, "plain"), with_error(ahead), *others)
            if judged:
                met &= bool(ahead.mean() >= MIN_LEADS[tasks])
                met &= mean(ours, "coverage") >= MIN_COVERAGE
                met &= mean(ours, "width") <= mean(sample, "width")
        if judged:
            goal, whole = with_error(lead(adaptive[25], samples[100])), mean(ours, "whole pool")
            print(f"  25 adaptive against 100 sampled: {goal}. The whole pool: {whole:.1f}")
    return met


def at_equal_dollars(cases: Sequence[Case], seeds: range) -> None:
    """Both get what the held-out systems really spend, on average, on a sample of so many tasks."""
    print("\nAgreement at equal dollars; then tasks and dollars spent as adaptive / stratified")
    row("Case", "Budget", "adaptive", "stratified", "its plain mean", "Lead", "Tasks", "Dollars")
    for case in cases:
        splits = [case.split(seed) for seed in seeds]
        for tasks in MIN_LEADS:
            usd = round(mean(over_seeds(splits, "stratified", Budget(tasks=tasks)), "usd"))
            ours = over_seeds(splits, "adaptive", Budget(usd=usd))
            sample = over_seeds(splits, "stratified", Budget(usd=usd))
            agreements = mean(ours, "agreement"), mean(sample, "agreement"), mean(sample, "plain")
            used = (
                f"{mean(ours, unit):.0f} / {mean(sample, unit):.0f}" for unit in ("tasks", "usd")
            )
            row(case, f"${usd}", *agreements, with_error(lead(ours, sample)), *used)


def published(name: str) -> pl.DataFrame:
    return load_sources([Path(os.environ["WORKTRIAL_DATA"]) / f"{name}.csv.gz"]).trials()


def main_cases() -> list[Case]:
    """OpenHands' own harness without its weakest model, on the tasks that 90% of them ran."""
    name = pl.col("system").str.to_lowercase()
    frame = published("openhands_index")
    frame = frame.filter(name.str.starts_with("openhands/") & ~name.str.contains("nemotron-3-nano"))
    openhands = Results.of(
        frame.filter(name.n_unique().over("benchmark", "task") >= 0.9 * name.n_unique())
    )
    swebench = Results.of(published("swebench_verified"))
    whole = [Case("OpenHands", openhands, "", 2), Case("SWE-bench", swebench, "")]
    return [replace(case, held=held) for case in whole for held in ("random", "strongest")]


def simulated(graded: bool) -> Results:
    """A world that breaks the model: three skills, guessing, broken tasks, and a fifth missing."""
    random, systems, tasks = np.random.default_rng(1), 45, 300
    skills = random.normal(0, 1, (systems, 3)) * [1, 0.5, 0.5]
    needs = random.normal(0, 1, (3, tasks))
    needs[0] = np.exp(0.4 * needs[0])
    logits = skills @ needs + random.normal(0, 1.5, tasks)
    guess, works = 0.25 * (random.random(tasks) < 0.3), random.random(tasks) > 0.05
    if graded:
        logits += random.normal(0, 0.7, logits.shape)
    chance = works * (guess + (1 - guess) * expit(logits))
    scores = chance if graded else (random.random(chance.shape) < chance).astype(float)
    system, task = np.nonzero(random.random(scores.shape) > 0.2)
    frame = pl.DataFrame({"system": system, "task": task, "score": scores[system, task]})
    named = frame.with_columns(pl.col("system", "task").cast(pl.String))
    return Results.of(load_sources([named]).trials())


def other_cases() -> Iterator[Case]:
    for name, results in {
        "Terminal-Bench": Results.of(published("terminal_bench_2")),
        "Cyber": Results.of(published("cyber_horizons")),
        "Simulated": simulated(graded=False),
        "Simulated, graded": simulated(graded=True),
    }.items():
        yield from (Case(name, results, held) for held in ("random", "strongest", "all but 4"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["tasks", "dollars", "others"])
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0, help="develop on 1000 and up")
    options = parser.parse_args()
    if "WORKTRIAL_DATA" not in os.environ:
        parser.error("set WORKTRIAL_DATA to the folder of published results")
    if unknown := set(options.parts) - {"tasks", "dollars", "others"}:
        parser.error(f"the parts are tasks, dollars and others, not {', '.join(unknown)}")
    seeds, met = range(options.first_seed, options.first_seed + options.seeds), True
    if "tasks" in options.parts:
        met = at_equal_tasks(main_cases(), seeds, judged=True)
        print("Every threshold is met." if met else "A threshold is missed.")
    if "dollars" in options.parts:
        at_equal_dollars([case for case in main_cases() if case.results.prices is not None], seeds)
    if "others" in options.parts:
        at_equal_tasks(list(other_cases()), seeds, judged=False)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
