"""Simulates how often intervals cover the truth, and what early stopping saves and risks.

With $WORKTRIAL_DATA, task rates are also drawn from Terminal-Bench 2.0, and the published SWE-bench
and tau-bench figures are checked. Exits with 1 if a target is missed.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

import worktrial
from worktrial.stats.differences import interval_of_difference, interval_of_gap
from worktrial.stats.scores import Interval, Numbers, interval_for_these_tasks, interval_over_tasks
from worktrial.stats.stopping import compare_sequentially, precision

RUNS = 10_000
TASKS, REPEATS, GAP = 100, 10, 0.09
RARE = "Beta(0.02, 0.98)"
random = np.random.default_rng(0)
missed: list[str] = []

Draw = Callable[[], tuple[Numbers, float]]  # Rates for some tasks, and their population's mean.


def beta(a: float, b: float) -> Draw:
    return lambda: (random.beta(a, b, TASKS), a / (a + b))


def resampled(systems: Numbers) -> Draw:
    """One system at random, whose observed rate on each task is taken as the true one."""

    def draw() -> tuple[Numbers, float]:
        rates = random.choice(systems)
        return random.choice(rates, TASKS), rates.mean()

    return draw


def percent(name: str, outcomes: Sequence[float], least: float = 0, most: float = 100) -> str:
    value = 100 * np.mean(outcomes)
    if not least <= value <= most:
        missed.append(f"{name}: {value:.1f}, not {least} to {most}")
    return f"{value:.1f}"


def holds(interval: Interval | None, truth: float) -> bool:
    return interval is not None and interval[0] <= truth <= interval[1]


def rounds() -> Numbers:
    return np.concatenate([random.permutation(TASKS) for _ in range(REPEATS)])


def trials(rates: Numbers) -> Numbers:
    return (random.random(len(rates)) < rates).astype(float)


def coverage(name: str, draw: Draw) -> list[str]:
    cells, most = [], 100 if name == RARE else 97
    for repeats in (1, 5, 10):
        like, these, naive = [], [], []
        for _ in range(RUNS):
            rates, truth = draw()
            means = random.binomial(repeats, rates) / repeats
            like.append(holds(interval_over_tasks(means), truth))
            if repeats > 1:
                variances = means * (1 - means) * repeats / (repeats - 1)
                interval = interval_for_these_tasks(means, np.full(TASKS, repeats), variances)
                these.append(holds(interval, rates.mean()))
            error = np.sqrt(truth * (1 - truth) / (TASKS * repeats))  # Wilson's, by its test.
            naive.append(abs(means.mean() - truth) <= 1.96 * error)
        cells += [percent(f"{name} x{repeats}", each, 93, most) for each in (like, these) if each]
    return [*cells, percent("", naive)]


def graded(name: str, levels: int) -> list[str]:
    """Scores on a scale with so many steps, which fall around each task's own mean."""
    like, these, stopped = [], [], []
    for _ in range(RUNS):
        rates, tasks = random.beta(2, 1, TASKS), rounds()
        scores = random.binomial(levels - 1, rates[tasks]) / (levels - 1)
        cells = scores[np.argsort(tasks, kind="stable")].reshape(TASKS, REPEATS)[:, :5]
        means, variances = cells.mean(axis=1), cells.var(axis=1, ddof=1)
        like.append(holds(interval_over_tasks(means), 2 / 3))
        interval = interval_for_these_tasks(means, np.full(TASKS, 5), variances)
        these.append(holds(interval, rates.mean()))
        found = precision(tasks, scores, 0.02, "exactly-these")
        stopped.append(holds(found.interval if found else None, rates.mean()))
    return [percent(name, like, 93, 97), percent(name, these, 93), percent(name, stopped, 94)]


def stopping(name: str, draw: Draw) -> list[str]:
    saved, covered, seconds, false, found, pairs = [], [], [], [], [], []
    for _ in range(RUNS):
        rates, tasks = draw()[0], rounds()
        scores, others = trials(rates[tasks]), trials(rates[tasks])
        better = trials((rates + (1 - rates) * GAP / (1 - rates.mean()))[tasks])
        start = time.process_time()
        stop = precision(tasks, scores, 0.03, "exactly-these")
        middle = time.process_time()
        false.append(compare_sequentially(scores - others).verdict != "undecided")
        seconds.append((middle - start, time.process_time() - middle))
        assert stop is not None
        saved.append(1 - stop.trials / len(tasks))
        covered.append(holds(stop.interval, rates.mean()))
        decided = compare_sequentially(better - scores)
        found.append(decided.verdict == "a")
        pairs.append(1 - decided.pairs / len(tasks))
    milliseconds = 1000 * np.mean(seconds, axis=0).max()
    if milliseconds > 5:
        missed.append(f"{name}: {milliseconds:.1f} ms a decision")
    return [
        percent(f"{name} saved", saved, 55),
        percent(f"{name} covered at the stop", covered, 94),
        percent(f"{name} false winners", false, 0, 5),
        percent(f"{name} gaps found", found, 95),
        percent("", pairs),
        f"{milliseconds:.1f}",
    ]


def other_plans() -> None:
    """Where passes are rare, a run tends to stop while it has seen too few. No target is set."""
    print("\nCoverage at a stop, where every task passes 5% of the time")
    for tasks, repeats, half_width in ((1000, 1, 0.05), (20, 50, 0.03)):
        order = np.tile(np.arange(tasks), repeats)
        stops = (
            precision(order, trials(np.full(len(order), 0.05)), half_width, "exactly-these")
            for _ in range(RUNS)
        )
        covered = percent("", [holds(stop.interval if stop else None, 0.05) for stop in stops])
        print(f"{tasks} tasks x {repeats}, at {half_width}: {covered}")


def real_pairs(systems: Numbers) -> None:
    """Two real systems are strong on different tasks, which is harder than a shifted copy."""
    covered, false = [], []
    found: list[str] = []
    level: list[str] = []
    gaps = systems.mean(axis=1)[:, None] - systems.mean(axis=1)
    apart, alike = np.argwhere(abs(gaps - GAP) < 0.005), np.argwhere((gaps > 0) & (gaps < 0.002))
    for _ in range(RUNS):
        a, b = systems[random.choice(len(systems), 2, replace=False)]
        tasks = random.integers(len(a), size=TASKS)
        gap = (random.binomial(5, a[tasks]) - random.binomial(5, b[tasks])) / 5
        covered.append(holds(interval_of_difference(gap), a.mean() - b.mean()))
        gap = (random.binomial(5, a[tasks]) - random.binomial(5, a[tasks])) / 5
        false.append(not holds(interval_of_difference(gap), 0))
        order = np.concatenate([random.permutation(len(a)) for _ in range(REPEATS)])
        for pairs, verdicts in ((apart, found), (alike, level)):
            a, b = systems[random.choice(pairs)]
            verdicts.append(compare_sequentially(trials(a[order]) - trials(b[order])).verdict)
    print("\nPairs of Terminal-Bench systems")
    print("compare covers the difference:", percent("compare", covered, 93, 97))
    print("compare parts identical systems:", percent("compare, identical", false, 0, 5))
    print("stop_when finds 9 points:", percent("real gaps", [v == "a" for v in found], 95))
    parted = [verdict != "undecided" for verdict in level]
    print("stop_when parts level systems:", percent("level systems", parted, 0, 5))


def gaps(rates: tuple[float, float], repeats: int) -> list[str]:
    """Between two sets of tasks, whose mean pass rates are these."""
    random = np.random.default_rng(1)  # Its own, so that it can be run alone.

    def side(rate: float, tasks: int) -> tuple[float, Interval]:
        own = random.beta(rate, 1 - rate, tasks) if rate < 1 else np.ones(tasks)
        means = random.binomial(repeats, own) / repeats
        return means.mean(), interval_over_tasks(means)

    cells = []
    for a, b in ((3, 2), (16, 4), (40, 10), (160, 40)):
        found = [interval_of_gap(*side(rates[0], a), *side(rates[1], b)) for _ in range(RUNS)]
        covered = [holds(interval, rates[0] - rates[1]) for interval in found]
        shown = percent("", [low > 0 for low, _ in found])
        cells.append(f"{percent(f'gap of {rates} on {a}, {b}', covered, 93)} ({shown})")
    return cells


def published(data: Path) -> None:
    ours = {
        s["system"]: s["score"]
        for s in worktrial.report(data / "swebench_verified.csv.gz")["systems"]
    }
    theirs = pl.read_csv(data / "published/swebench_verified.csv").rows()
    same = [abs(100 * ours[system] - score) < 1e-9 for system, score in theirs if system in ours]
    print(f"\nSWE-bench Verified: {sum(same)} of {len(same)} ({percent('SWE-bench', same, 100)}%)")
    (tau,) = worktrial.report(data / "tau_airline_gpt4o.csv.gz")["systems"]
    rates = [round(rate, 3) for rate in tau["pass_all_k"].values()]
    print(f"tau-bench: {rates} ({percent('tau', [rates == [0.42, 0.273, 0.22, 0.2]], 100)}%)")


def show(columns: str, rows: dict[str, list[str]]) -> None:
    print(f"\n{columns}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> int:
    shapes = [(0.3, 0.3), (0.12, 0.12), (0.1, 0.9), (0.02, 0.98)]
    draws = {f"Beta({a}, {b})": beta(a, b) for a, b in shapes}
    if data := os.environ.get("WORKTRIAL_DATA"):
        frame = worktrial.load(Path(data, "terminal_bench_2.csv.gz"))
        means = frame.pivot("task", index="system", values="score", aggregate_function="mean")
        systems = means.drop("system").to_numpy()
        draws["Terminal-Bench 2.0"] = resampled(systems)
    columns = "Coverage: like these x1; like these, exactly these x5; the same x10; per trial x10"
    show(columns, {name: coverage(name, draw) for name, draw in draws.items()})
    columns = "Coverage x5: like these, exactly these; at a stop at 0.02"
    show(columns, {f"{n} levels": graded(f"{n} levels", n) for n in (5, 21)})
    columns = "At 0.03: saved, covered; A against B: false winners, gap found, saved; ms"
    show(columns, {name: stopping(name, draw) for name, draw in draws.items()})
    if data:
        real_pairs(systems)
        published(Path(data))
    cases = [
        ((0.5, 0.5), 1),
        ((0.5, 0.5), 5),
        ((0.9, 0.9), 1),
        ((0.8, 0.5), 1),
        ((1, 0.8), 1),
        ((1, 1), 1),
    ]
    columns = "A gap's coverage (and how often it is shown) on 3+2, 16+4, 40+10 and 160+40 tasks"
    show(columns, {f"{rates} x{repeats}": gaps(rates, repeats) for rates, repeats in cases})
    other_plans()
    for miss in missed:
        print(f"Missed: {miss}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
