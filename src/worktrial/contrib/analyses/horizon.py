"""`analyze horizon`: how long a task, in a person's time, each system can do."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from math import isfinite
from typing import Annotated, Any

import numpy as np
import polars as pl
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, logit, stdtrit

from worktrial.contrib.analyses.display import length, name_points
from worktrial.plugins import (
    Analysis,
    Document,
    Graded,
    InputError,
    Loaded,
    Option,
    Table,
    Text,
    draw_dots,
    name_rows,
)
from worktrial.plugins.records import Record
from worktrial.plugins.results import (
    COLOURS,
    GREY,
    MAX_ROWS,
    Counted,
    Floats,
    Ints,
    central_interval,
    footnote,
    height_for,
    numbered_apart,
    refuse_past,
    span,
)
from worktrial.plugins.text import first_few, plural

MAX_SYSTEMS, MAX_PAIRS = 500, 250_000
_RESAMPLES, _BATCH = 1000, 100
_PENALTY = 1e-5  # On the slope, so that it stays finite when length parts passes from failures.
_FARTHEST = 30.0  # In log2 minutes: a tenth of a microsecond, and two thousand years.
_MINUTES = (1 / 60, 1 / 6, 1, 4, 15, 60, 240, 960, 6000, 60_000, 600_000)


# An end that the trials cannot place is null.
OpenInterval = tuple[float | None, float | None]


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
        self.weights = task_weights(numbered_apart(groups))

    def log_horizons(self, rate: float, counts: Floats | None = None) -> Floats:
        weights = self.weights[None] if counts is None else counts[:, self.numbers] * self.weights
        return crossing(fit_lines(self.lengths, self.passes, weights), rate)

    def estimate(self, rate: float) -> tuple[float | None, OpenInterval]:
        if np.ptp(self.lengths) == 0:
            return None, (None, None)
        point = self.log_horizons(rate)[0] if np.ptp(self.passes) else np.nan
        low, high = crossing_interval(self.lengths, self.passes, self.weights, rate)
        return _minutes(point), (_minutes(low), _minutes(high))


def _minutes(log2: float) -> float | None:
    return float(2**log2) if abs(log2) < _FARTHEST else None


def horizons_of(
    results: Loaded,
    *,
    since: Annotated[
        date | str | None, Option("Start the trend here: 2024, or 2024-06-30.", "DATE")
    ] = None,
) -> Horizons:
    """Find how long a task each system can do, and the doubling time."""
    start = _start(since)
    graded = Graded(results.some_trials())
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
    best = record_setters(_days(dated), np.array([row.p50_minutes for row in dated]))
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
    slope, (low, high) = trend(days, fitted, np.concatenate(resampled))
    likely, fastest, slowest = (
        float(1 / rate) if rate > 0 and isfinite(1 / rate) else None for rate in (slope, high, low)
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


def task_weights(groups: Ints) -> Floats:
    """A group of many similar tasks counts for more than a small one, but not in proportion."""
    return np.bincount(groups)[groups] ** -0.5


def fit_lines(lengths: Floats, passes: Floats, weights: Floats) -> Floats:
    """The intercept and slope of a logistic regression, for each row of `weights`."""
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    powers = np.array([np.ones_like(lengths), lengths - lengths.mean()])
    products = np.array([powers[0], powers[1], powers[1], powers[1] ** 2]).T
    penalty = np.array([1e-12, _PENALTY])
    lines, moving = np.zeros((len(weights), 2)), np.arange(len(weights))
    for _ in range(100):
        chance, weight = expit(lines[moving] @ powers), weights[moving]
        slope = (weight * (passes - chance)) @ powers.T - penalty * lines[moving]
        curvature = ((weight * chance * (1 - chance)) @ products).reshape(-1, 2, 2)
        step = np.linalg.solve(curvature + np.diag(penalty), slope[..., None])[..., 0]
        size = abs(step).max(axis=1)
        lines[moving] += step / np.maximum(size / 2, 1)[:, None]  # A long step could overshoot.
        if not len(moving := moving[size > 1e-8]):
            break
    lines[:, 0] -= lines[:, 1] * lengths.mean()
    return lines


def crossing(lines: Floats, rate: float) -> Floats:
    """Where each line falls to this rate. One that does not fall is beyond either end."""
    intercept, slope = lines.T
    falls = slope < -1e-6
    beyond = np.where(intercept > logit(rate), np.inf, -np.inf)
    return np.where(falls, (logit(rate) - intercept) / np.where(falls, slope, 1), beyond)


def crossing_interval(
    lengths: Floats, passes: Floats, weights: Floats, rate: float
) -> tuple[float, float]:
    """The crossings that a likelihood ratio test cannot reject at 5%. An end may be infinite.

    A bootstrap would be far too narrow when a few tasks happen to part cleanly by length.
    """
    weights = weights / weights.sum()
    line = fit_lines(lengths, passes, weights[None])
    best = float(np.clip(crossing(line, rate)[0], -_FARTHEST, _FARTHEST))
    fitted = line[0, 0] + line[0, 1] * lengths

    def loss(logits: Floats) -> float:
        return float(weights @ (np.logaddexp(0, logits) - passes * logits))

    def loss_through(length: float) -> float:
        """The least, among the falling lines that cross here."""
        found = minimize_scalar(
            lambda log_slope: loss(logit(rate) - np.exp(log_slope) * (lengths - length)),
            bounds=(-12, 5),
        )
        return float(found.fun)

    noise = _noise(lengths - np.clip(best, lengths.min(), lengths.max()), passes, weights, fitted)
    limit = loss_through(best) + noise * stdtrit(max(len(lengths) - 1, 1), 0.975) ** 2 / 2
    low, high = (
        np.sign(end) * np.inf
        if loss_through(end) < limit
        else brentq(lambda length: loss_through(length) - limit, best, end, xtol=1e-4)
        for end in (-_FARTHEST, _FARTHEST)
    )
    return float(low), float(high)


def _noise(offsets: Floats, passes: Floats, weights: Floats, fitted: Floats) -> float:
    """The intercept's variance over what the weighted likelihood takes it for.

    It is 1 / tasks if they weigh alike and ran once, and less as repeats average out luck.
    """
    variances = expit(fitted) * expit(-fitted) + 1e-6
    design = np.array([np.ones_like(offsets), offsets])
    inverse = np.linalg.pinv((design * weights * variances) @ design.T)
    luck = weights @ (passes * (1 - passes)) / (weights @ variances + weights.max())
    return float(
        max(1 - luck, 0.05) * (inverse[0] @ design * weights) ** 2 @ variances / inverse[0, 0]
    )


def record_setters(days: Floats, horizons: Floats) -> Ints:
    """Those whose horizon was the longest yet on the day of their release."""
    return np.flatnonzero(
        horizons >= np.where(days <= days[:, None], horizons, -np.inf).max(axis=1)
    )


def trend(days: Floats, horizons: Floats, resampled: Floats) -> tuple[float, tuple[float, float]]:
    """Doublings a day, from log2 horizons. `resampled` has one row of them for each resample.

    The interval spans two: from the choice of tasks, and from the scatter about the line.
    """
    centred = days - days.mean()
    weights = centred / (centred @ centred)
    slope = float(weights @ horizons)
    low, high = central_interval(np.clip(resampled, -100, 100) @ weights)
    if (freedom := len(days) - 2) > 0:
        residuals = horizons - horizons.mean() - slope * centred
        half = stdtrit(freedom, 0.975) * np.sqrt(
            residuals @ residuals / freedom * (weights @ weights)
        )
        low, high = min(low, slope - half), max(high, slope + half)
    return slope, (float(low), float(high))


def _document(found: Horizons) -> Document:
    rows = [
        [
            s.system,
            length(s.p50_minutes) if s.p50_minutes else "-",
            span(s.p50_minutes_interval, length),
            length(s.p80_minutes) if s.p80_minutes else "-",
            span(s.p80_minutes_interval, length),
            s.tasks,
            f"{s.release_date or ''}{' *' * s.in_trend}",
        ]
        for s in found.systems
    ]
    columns = ["System", ">50% horizon", "=95%", ">80% horizon", "=95%", ">Tasks", "=Released"]
    note = (
        "A system passes half of the tasks that take a person as long as its 50% horizon. "
        "Intervals are for tasks like these."
    )
    summary = Text("No doubling time: it needs a best system yet at each of two release dates.")
    if found.doubling_days:
        leaders = plural(sum(s.in_trend for s in found.systems), "system")
        ends = span(found.doubling_days_interval, _period)
        summary = Text(
            f"The 50% horizon doubled every {_period(found.doubling_days)} (95%: {ends}), over the "
            f"{leaders} marked *, each the best yet at its release.",
            "strong",
        )
    return Document(
        [Table(columns, rows, note=note)], summary, found.warnings, partial(_draw, found)
    )


def _period(days: float) -> str:
    return f"{days:.0f} days" if days < 60 else f"{days / 30.4375:,.1f} months"


def _draw(found: Horizons, figure: Any) -> None:
    systems = found.systems[:MAX_ROWS]
    known = [
        minutes
        for s in found.systems
        for minutes in (s.p50_minutes, s.p80_minutes, s.longest_minutes)
        if minutes
    ]
    limits = min(known) / 4, max(known) * 2

    def closed(ends: OpenInterval) -> tuple[float, float]:
        return ends[0] or limits[0], ends[1] or limits[1]

    with_trend = found.doubling_days is not None
    height = max(height_for(len(systems)) + 0.06 * len(systems), 5 * with_trend)
    figure.set_size_inches(7 + 6 * with_trend, height)
    axes, *beside = figure.subplots(1, 1 + with_trend, squeeze=False)[0]
    halves = [closed(s.p50_minutes_interval) for s in systems]
    draw_dots(axes, [s.p50_minutes for s in systems], halves, COLOURS[0], -0.15, "Passes 50%")
    most = [closed(s.p80_minutes_interval) for s in systems]
    draw_dots(axes, [s.p80_minutes for s in systems], most, COLOURS[4], 0.15, "Passes 80%")
    name_rows(axes, [s.system for s in systems])
    axes.set(xscale="log", xlim=limits, title="How long the task takes a person")
    _label_minutes(axes.xaxis)
    axes.legend(loc="upper left", bbox_to_anchor=(0, 0), borderaxespad=2, ncols=2)
    if found.doubling_days:
        _draw_trend(beside[0], found.systems, found.doubling_days)
    note = "Lines are 95% intervals for tasks like these."
    note += " An open end runs off the chart." * (
        not all(all(s.p50_minutes_interval) for s in systems)
    )
    footnote(figure, note, len(systems), len(found.systems))


def _label_minutes(axis: Any) -> None:
    low, high = axis.get_view_interval()
    ticks = [minutes for minutes in _MINUTES if low <= minutes <= high]
    ticks = ticks if len(ticks) > 1 else [low, high]
    axis.set_ticks(ticks, list(map(length, ticks)))
    axis.set_ticks([], minor=True)


def _draw_trend(axes: Any, systems: Sequence[Horizon], doubling_days: float) -> None:
    dated = [
        (s.release_date, s.p50_minutes, s) for s in systems if s.release_date and s.p50_minutes
    ]
    for day, minutes, s in dated:
        colour = COLOURS[0] if s.in_trend else GREY
        if all(s.p50_minutes_interval):
            axes.plot([day, day], s.p50_minutes_interval, color=colour, alpha=0.35, linewidth=1)
        axes.plot(day, minutes, "o", color=colour, markersize=4.5 if s.in_trend else 3)
    leaders = sorted((day, minutes, s.system) for day, minutes, s in dated if s.in_trend)
    days = np.array([day.toordinal() for day, _, _ in leaders])
    middle = np.exp(np.mean([np.log(minutes) for _, minutes, _ in leaders]))
    line = middle * 2 ** ((days[[0, -1]] - days.mean()) / doubling_days)
    axes.plot([leaders[0][0], leaders[-1][0]], line, "--", color=COLOURS[0], linewidth=1)
    axes.set(yscale="log", title=f"The best 50% horizon doubles every {_period(doubling_days)}")
    _label_minutes(axes.yaxis)
    name_points(axes, leaders)


def _needs(results: Loaded) -> str | None:
    lengths = results.scored().filter(pl.col("human_minutes") > 0)["human_minutes"]
    return None if lengths.n_unique() > 1 else "tasks of different human_minutes"


analysis = Analysis(
    horizons_of,
    _document,
    title="Time horizons",
    question="How long a task can each system do?",
    needs=_needs,
    in_report=True,
)
