"""`analyze horizon`: how long a task, in a person's time, each system can do."""

from datetime import date

import numpy as np
import polars as pl

from worktrial.core.errors import InputError, first_few
from worktrial.core.records import Record
from worktrial.reports.analyses.graded import Counted, Graded, OpenInterval, finite, refuse_past
from worktrial.reports.tally import numbered_apart
from worktrial.stats import horizon
from worktrial.stats.arrays import Floats

MAX_SYSTEMS, MAX_PAIRS = 500, 250_000
_RESAMPLES, _BATCH = 1000, 100
_FARTHEST = 30  # In log2 minutes.


class Horizon(Counted):
    p50_minutes: float | None
    p50_minutes_interval: OpenInterval
    p80_minutes: float | None
    p80_minutes_interval: OpenInterval
    shortest_minutes: float
    longest_minutes: float
    release_date: date | None
    in_trend: bool = False


class Horizons(Record):
    systems: list[Horizon]
    doubling_days: float | None
    doubling_days_interval: OpenInterval | None
    warnings: list[str]


class _Tasks:
    """One system's pass rate on each task."""

    def __init__(self, trials: pl.DataFrame) -> None:
        tasks = trials.group_by("task_number", maintain_order=True).agg(
            pl.col("passed").mean(),
            pl.col("human_minutes").mean(),
            pl.col("group", "benchmark").min(),
        )
        # Where a benchmark has groups, a task that is in none of them is a group by itself.
        has_groups = pl.col("group").count().over("benchmark") > 0
        groups = tasks.select(pl.when(has_groups).then("group").otherwise("benchmark")).to_series()
        self.numbers = tasks["task_number"].to_numpy()
        self.minutes = tasks["human_minutes"].to_numpy()
        self.lengths = np.log2(self.minutes)
        self.passes = tasks["passed"].to_numpy()
        self.weights = horizon.task_weights(numbered_apart(groups))

    def log_horizons(self, rate: float, counts: Floats | None = None) -> Floats:
        weights = self.weights[None] if counts is None else counts[:, self.numbers] * self.weights
        return horizon.crossing(horizon.fit_lines(self.lengths, self.passes, weights), rate)

    def estimate(self, rate: float) -> tuple[float | None, OpenInterval]:
        if np.ptp(self.lengths) == 0:
            return None, (None, None)
        point = self.log_horizons(rate)[0] if np.ptp(self.passes) else np.nan
        low, high = horizon.crossing_interval(self.lengths, self.passes, self.weights, rate)
        return _minutes(point), (_minutes(low), _minutes(high))


def _minutes(log2: float) -> float | None:
    return float(2**log2) if abs(log2) < _FARTHEST else None


def horizons_of(frame: pl.DataFrame, *, since: date | str | None = None) -> Horizons:
    """The 50% and 80% time horizons, and their doubling time among systems released `since`."""
    start = _start(since)
    graded = Graded(frame)
    mend = "Give it in each task.yaml, or name a table's column with --column human_minutes=COLUMN."
    graded.keep(pl.col("human_minutes") > 0, "human_minutes", mend)
    refuse_past(graded.frame["system"].n_unique(), MAX_SYSTEMS, "systems")
    pairs = graded.frame.select("system", "task_number").n_unique()
    refuse_past(pairs, MAX_PAIRS, "pairs of system and task")
    graded.warn_of_different_tasks()
    rows, tasks = [], {}
    for trials in graded.by_system():
        own = tasks[trials["system"][0]] = _Tasks(trials)
        (p50, p50_interval), (p80, p80_interval) = own.estimate(0.5), own.estimate(0.8)
        row = Horizon(
            **dict(graded.counted(trials)),
            p50_minutes=p50,
            p50_minutes_interval=p50_interval,
            p80_minutes=p80,
            p80_minutes_interval=p80_interval,
            shortest_minutes=own.minutes.min(),
            longest_minutes=own.minutes.max(),
            release_date=trials["release_date"].min(),
        )
        rows.append(row)
    rows.sort(key=lambda row: -(row.p50_minutes or row.p50_minutes_interval[0] or 0))
    leaders = _leaders(rows, start)
    days, interval = _doubling(leaders, tasks)
    names = {row.system for row in leaders if interval}
    return Horizons(
        systems=[row.model_copy(update={"in_trend": row.system in names}) for row in rows],
        doubling_days=days,
        doubling_days_interval=interval,
        warnings=graded.warnings + _warnings(rows, tasks),
    )


def _start(since: date | str | None) -> date:
    text = str(since or date.min)[:10]
    try:
        return date.fromisoformat(f"{text}-01-01" if len(text) == 4 else text)
    except ValueError:
        raise InputError(f"--since {since}: give a year, or a date such as 2024-06-30.") from None


def _days(rows: list[Horizon]) -> Floats:
    return np.array([row.release_date.toordinal() for row in rows if row.release_date], float)


def _leaders(rows: list[Horizon], start: date) -> list[Horizon]:
    dated = [row for row in rows if row.release_date and row.p50_minutes]
    if not dated:
        return []
    best = horizon.record_setters(_days(dated), np.array([row.p50_minutes for row in dated]))
    return [dated[i] for i in best if (dated[i].release_date or date.min) >= start]


def _doubling(
    leaders: list[Horizon], tasks: dict[str, _Tasks]
) -> tuple[float | None, OpenInterval | None]:
    days = _days(leaders)
    if len(set(days)) < 2:
        return None, None
    own = [tasks[row.system] for row in leaders]
    numbers = np.unique(np.concatenate([each.numbers for each in own]))
    random, resampled = np.random.default_rng(0), []
    for _ in range(_RESAMPLES // _BATCH):  # All systems meet the same resample of tasks.
        counts = np.zeros((_BATCH, numbers.max() + 1), np.float32)
        counts[:, numbers] = random.poisson(1, (_BATCH, len(numbers)))
        resampled.append(np.array([each.log_horizons(0.5, counts) for each in own]).T)
    fitted = np.concatenate([each.log_horizons(0.5) for each in own])
    slope, (low, high) = horizon.trend(days, fitted, np.concatenate(resampled))
    likely, fastest, slowest = (
        finite(1 / rate) if rate > 0 else None for rate in (slope, high, low)
    )
    return likely, (fastest, slowest)


def _warnings(rows: list[Horizon], tasks: dict[str, _Tasks]) -> list[str]:
    causes: dict[str, list[str]] = {}
    for row in rows:
        own = tasks[row.system]
        if row.p50_minutes:
            if row.shortest_minutes <= row.p50_minutes <= row.longest_minutes:
                continue
            cause = "Extrapolated, as the 50% horizon is outside the tasks' lengths"
        elif np.ptp(own.lengths) == 0:
            cause = "No horizon, as all tasks are of one length"
        elif own.passes.min() == 1 or own.passes.max() == 0:
            cause = f"No horizon, as {'every' if own.passes[0] else 'no'} trial passed"
        else:
            cause = "No horizon, as longer tasks did not fail more often"
        causes.setdefault(cause, []).append(row.system)
    return [f"{cause}: {first_few(names, 6)}." for cause, names in causes.items()]
