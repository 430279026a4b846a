"""Times `worktrial report` against Polars reading the same file and grouping it by system.

Exits with 1 if the command, or its call, takes over 5 times as long on a million rows, or if its
work grows faster than its input. Commands are timed by the clock. Calls, which leave out the
imports, are timed in CPU seconds.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from worktrial.reports.leaderboard import report_of
from worktrial.results.sources import load_sources

MAX_RATIO = 5
MAX_GROWTH = 1.25  # Of the time for each row, from the smallest file to the largest.
ROUNDS = 5
SHAPES = [(50, 1000, 5), (50, 4000, 5), (50, 16_000, 5), (100, 10_000, 1)]
POLARS = """
import sys, polars as pl
pl.read_csv(sys.argv[1]).group_by("system").agg(pl.col("score", "tokens", "cost_usd").mean())
"""


def write_table(path: Path, systems: int, tasks: int, repeats: int) -> int:
    random = np.random.default_rng(0)
    rows = systems * tasks * repeats
    system, task, repeat = np.unravel_index(random.permutation(rows), (systems, tasks, repeats))
    logits = random.normal(0, 1, systems)[system] + random.normal(0, 2, tasks)[task]
    pl.select(
        system="system-" + pl.lit(pl.Series(system)).cast(pl.String),
        task="repository__task-" + pl.lit(pl.Series(task)).cast(pl.String),
        repeat=repeat + 1,
        score=(random.logistic(size=rows) < logits).astype(int),
        tokens=random.integers(1000, 900_000, rows),
        cost_usd=random.gamma(2, 0.4, rows).round(4),
    ).write_csv(path)
    return rows


def medians(path: Path) -> list[float]:
    """Polars and the report as commands, then as calls. They take turns, to share any load."""

    def command(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    means = pl.col("score", "tokens", "cost_usd").mean()
    jobs: list[Callable[[], object]] = [
        lambda: command("-c", POLARS, path),
        lambda: command("-m", "worktrial", "report", path),
        lambda: pl.read_csv(path).group_by("system").agg(means),
        lambda: report_of(load_sources([path]).frame),
    ]
    clocks = [time.perf_counter] * 2 + [time.process_time] * 2
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(ROUNDS):
        for job, clock, taken in zip(jobs, clocks, seconds, strict=True):
            start = clock()
            job()
            taken.append(clock() - start)
    return list(map(median, seconds))


def main() -> int:
    print("Rows       Shape          Command: Polars, report, ratio   Call: Polars, report, ratio")
    ratios, per_row = [], []
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            rows = write_table(path := Path(folder, "results.csv"), *shape)
            base, ours, base_call, call = medians(path)
            print(
                f"{rows:<10,} {'x'.join(map(str, shape)):<14} {base:14.2f} {ours:7.2f} "
                f"{ours / base:6.1f} {base_call:15.2f} {call:7.2f} {call / base_call:6.1f}"
            )
            per_row.append(call / rows)
            if rows == 1_000_000:
                ratios += [ours / base, call / base_call]
    growth = per_row[2] / per_row[0]
    print(f"Time for each row, at 4 million rows against 250,000: {growth:.2f}")
    return int(max(ratios) > MAX_RATIO or growth > MAX_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
