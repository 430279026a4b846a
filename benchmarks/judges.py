"""How near a corrected score comes to people's, and how often equal systems are called different.

    WORKTRIAL_DATA=... .venv/bin/python benchmarks/judges.py [SIMULATIONS]

The first part hides all but a random few of people's labels of 1,000 real agent runs, for each of
twenty judges. Everything goes through the functions that the commands call.
"""

import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from measuring import judge

from worktrial.contrib.analyses.judge.estimates import judge_of
from worktrial.reports.comparison import comparison_of
from worktrial.reports.gate import GateOptions, gate_of
from worktrial.reports.leaderboard import report_of
from worktrial.results.columns import TRIALS
from worktrial.results.reading import Reading
from worktrial.results.sources import Loaded, load_sources
from worktrial.stats.scores import Z_95

Random = np.random.Generator


def with_labels(trials: pl.DataFrame, count: int, random: Random, by: str) -> pl.DataFrame:
    """Each system keeps the labels of `count` trials, or of as many whole tasks as make that."""
    drawn = pl.Series(random.random(trials.height))
    lot = pl.col("lot") if by == "trial" else pl.col("lot").first().over("system", "task")
    rows = trials.with_columns(lot=drawn).with_columns(lot=lot)
    kept = pl.col("lot").rank("ordinal").over("system") <= count
    return rows.with_columns(pl.when(kept).then("human_score")).drop("lot")


def on_real_verdicts(trials: pl.DataFrame, count: int, by: str, simulations: int) -> list[bool]:
    random, rows = np.random.default_rng(count), []
    truth = dict(trials.group_by("system").agg(pl.mean("human_score")).rows())
    for _ in range(simulations):
        some = with_labels(trials, count, random, by)
        of_labels = dict(some.group_by("system").agg(pl.mean("human_score")).rows())
        for s in judge_of(Loaded(some, [])).systems:
            # A sample that is refused as not random counts as a miss, by the judge's own error.
            low, high = s.score_interval or (s.judge_score, s.judge_score)
            true, share = truth[s.system], of_labels[s.system]
            wilson = np.sqrt(share * (1 - share) * count + Z_95**2 / 4) / (count + Z_95**2)
            errors = (abs(s.judge_score - true), abs((s.score or s.judge_score) - true))
            widths = (high - low, 2 * Z_95 * wilson)
            rows.append((s.system, *errors, low <= true <= high, *widths))
    names = ["system", "before", "after", "holds", "width", "alone"]
    each = pl.DataFrame(rows, names, orient="row").group_by("system").mean()
    before, after, holds, width, alone = (each[name].to_numpy() for name in names[1:])
    print(f"\n{count} labels, drawn by {by}. The judges' own error is {100 * before.mean():.1f}.")
    ratios = width / alone
    print(f"Intervals hold {holds.mean():.1%} on average, and are {ratios.min():.2f} to")
    print(
        f"{ratios.max():.2f} as wide as Wilson's from the labels. Error: {100 * after.mean():.1f}."
    )
    met = [judge("The least that a judge's intervals hold", holds.min(), least=0.93)]
    if (count, by) == (100, "trial"):
        met.append(judge("Mean error, in points", 100 * after.mean(), most=4))
        met.append(judge("The widest, against the labels alone", ratios.max(), most=1))
    return met


def equal_systems(tasks: int, repeats: int, random: Random, quirks: float = 1) -> pl.DataFrame:
    """People pass each half the time. The judge passes 10% of A's failures, and 40% of B's.

    `quirks` is how far the two differ on single tasks, in log odds.
    """
    task = np.tile(np.arange(tasks).repeat(repeats), 2)
    is_b = np.arange(len(task)) >= len(task) / 2
    logit = (
        random.normal(0, 1.5, tasks)[task] + random.normal(0, quirks, (2, tasks))[1 * is_b, task]
    )
    people = random.random(len(task)) < 1 / (1 + np.exp(-logit))
    passed = random.random(len(task)) < np.where(people, 0.9, np.where(is_b, 0.4, 0.1))
    columns = {"system": np.where(is_b, "b", "a"), "task": task.astype(str), "passed": passed}
    frame = pl.DataFrame(columns | {"score": 1.0 * passed, "human_score": 1.0 * people})
    return pl.concat([pl.DataFrame(schema=TRIALS), frame], how="diagonal")


def on_equal_systems(tasks: int, repeats: int, count: int, simulations: int) -> list[bool]:
    random, called = np.random.default_rng(tasks + count), Counter[str]()
    for _ in range(simulations):
        trials = equal_systems(tasks, repeats, random)
        some, none = (with_labels(trials, n, random, "trial") for n in (count, 0))
        called["uncorrected"] += comparison_of(none, "a", "b").verdict != "undecided"
        called["compare"] += comparison_of(some, "a", "b").verdict != "undecided"
        board = report_of(some)
        called["report"] += "wins" in board.summary
        low, high = board.systems[board.systems[0].system == "a"].score_interval or (0, 0)
        called["holds"] += low <= 0.5 <= high
    shares = {name: times / simulations for name, times in called.items()}
    print(f"\n{tasks} tasks, {repeats} repeats, {count} labels each.", end=" ")
    print(f"Uncorrected, {shares['uncorrected']:.1%} are called different.")
    print(f"The report's interval for B holds {shares['holds']:.1%}.")
    return [judge(f"Called different by {n}", shares[n], most=0.06) for n in ("compare", "report")]


def false_alarms(tasks: int, repeats: int, count: int, simulations: int) -> bool:
    """The gate is about exactly these tasks, so here the two are equal on each."""
    random, alarms = np.random.default_rng(tasks + count), 0
    for _ in range(simulations):
        trials = with_labels(equal_systems(tasks, repeats, random, 0), count, random, "trial")
        a, b = (Loaded(side, []) for side in trials.partition_by("system"))
        alarms += gate_of(a, b, GateOptions()).verdict == "worse"
    return judge("The gate's false alarms", alarms / simulations, most=0.06)


def main() -> None:
    simulations = int(sys.argv[1]) if sys.argv[1:] else 2000
    path = Path(os.environ["WORKTRIAL_DATA"]) / "judge_verdicts.csv.gz"
    trials = load_sources([path], Reading(columns={"system": "judge"})).frame
    met = []
    for count, by in ((100, "trial"), (30, "trial"), (100, "task")):
        met += on_real_verdicts(trials, count, by, simulations)
    for design in ((200, 5, 100), (200, 5, 30), (200, 1, 10), (100, 1, 80), (20, 10, 50)):
        met += [*on_equal_systems(*design, simulations), false_alarms(*design, simulations)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
