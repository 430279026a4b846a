"""Which tasks a system can do at all, how reliably and how cheaply, and how that has changed."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from scipy.special import stdtrit

from worktrial.contrib.analyses.curves.steps import Steps
from worktrial.plugins import interval_over_tasks
from worktrial.plugins.records import Record
from worktrial.plugins.results import (
    Floats,
    Interval,
    Ints,
    central_interval,
    numbered,
    resampled_counts,
)

_RESAMPLES = 400
_DAYS_A_YEAR = 365.25
_OUTCOMES = ("reach", "reliability", "log10_efficiency")


class Figure(Record):
    value: float
    interval: Interval | None


class Regression(Record):
    """How an outcome changes with a year's later release, with a task's ease, and with both."""

    outcome: str
    feedback: str | None
    systems: int
    per_year: Figure
    per_ease: Figure
    per_year_and_ease: Figure


@dataclass(frozen=True)
class Reach:
    """None unless half the tasks were repeated: to be within reach, a task must pass twice."""

    reach: Figure | None
    reliability: Figure | None
    efficiency: Figure | None
    tasks: pl.DataFrame  # The `_OUTCOMES` on each repeated task, with its `rate` of passes.


def share(by_task: Floats, *, scale: float = 1, signed: bool = False) -> Figure:
    """The mean of values in [0, 1], or if `signed` in [-1, 1], times `scale`."""
    least = -1 if signed else 0
    ends = interval_over_tasks(np.clip((by_task - least) / (1 - least), 0, 1))
    low, high = ((end * (1 - least) + least) * scale for end in ends)
    return Figure(value=by_task.mean() * scale, interval=(low, high))


def reach_of(trials: pl.DataFrame, passes: Steps, cap: float, counted_in: str) -> Reach:
    trials = trials.with_columns(
        solved=pl.Series((passes.scores > 0) & (passes.spends <= cap)),
        amount=pl.col(counted_in).cast(pl.Float64),
    )
    solving = trials.filter(pl.col("solved").sum().over("task_number") > 1, "solved")
    solving = solving.filter(pl.col("amount") > 0)
    efficiency = None
    if solving.height:
        solving = solving.filter(without_outliers(solving["amount"].to_numpy()))
        numbers, amounts = (solving[column].to_numpy() for column in ("task_number", "amount"))
        interval = median_interval(numbers, amounts)
        efficiency = Figure(value=np.median(amounts), interval=interval)
    solved = pl.col("solved")
    medians = solving.group_by("task_number").agg(
        log10_efficiency=pl.col("amount").median().log10()
    )
    tasks = (
        trials.group_by("system", "feedback", "task_number", maintain_order=True)
        .agg(
            pl.col("release_date").min(),
            pl.len(),
            rate=solved.mean(),
            reach=(solved.sum() > 1).cast(pl.Float64),
            reliability=pl.when(solved.sum() > 1).then(solved.mean()),
        )
        .filter(pl.col("len") > 1)
        .join(medians, "task_number", how="left", maintain_order="left")
    )
    if 2 * tasks.height < len(passes.trials):
        return Reach(None, None, None, tasks.clear())
    rates = tasks["reliability"].drop_nulls().to_numpy()
    reliability = share(rates) if len(rates) else None
    return Reach(share(tasks["reach"].to_numpy()), reliability, efficiency, tasks)


def regressions_of(reaches: list[Reach]) -> list[Regression]:
    """Under each kind of feedback apart. A task's ease is its median pass rate over the systems."""
    tasks = pl.concat([each.tasks for each in reaches]).with_columns(
        ease=pl.col("rate").median().over("feedback", "task_number"),
        years=(pl.col("release_date") - date(2020, 1, 1)).dt.total_days() / _DAYS_A_YEAR,
    )
    found = []
    for part in tasks.partition_by("feedback", maintain_order=True):
        for outcome in _OUTCOMES:
            rows = part.drop_nulls([outcome, "years"])
            columns = (rows[name].to_numpy() for name in ("task_number", "years", "ease", outcome))
            if rows.height and (terms := regression(numbered(rows["system"]), *columns)):
                year, ease, both = (Figure(value=value, interval=ends) for value, ends in terms)
                row = Regression(
                    outcome=outcome,
                    feedback=rows["feedback"][0],
                    systems=rows["system"].n_unique(),
                    per_year=year,
                    per_ease=ease,
                    per_year_and_ease=both,
                )
                found.append(row)
    return found


def without_outliers(amounts: Floats) -> np.typing.NDArray[np.bool_]:
    """Marks those within three standard deviations, on a log scale."""
    logs = np.log(amounts)
    kept: np.typing.NDArray[np.bool_] = abs(logs - logs.mean()) <= 3 * logs.std() + 1e-9
    return kept


def median_interval(tasks: Ints, amounts: Floats) -> Interval | None:
    """By resampling tasks, which is of no use with fewer than six."""
    order = np.argsort(amounts)
    distinct, tasks = np.unique(tasks[order], return_inverse=True)
    if len(distinct) < 6:
        return None
    running = (counts[tasks].cumsum() for counts in resampled_counts(len(distinct), _RESAMPLES))
    return central_interval(amounts[order][[np.searchsorted(c, c[-1] / 2) for c in running]])


def regression(
    systems: Ints, tasks: Ints, years: Floats, ease: Floats, outcomes: Floats
) -> list[tuple[float, Interval]] | None:
    """The coefficients of years, ease and their product, each centred. None if one never varies.

    The intervals are clustered both by system and by task.
    """
    years, ease = years - years.mean(), ease - ease.mean()
    design = np.array([np.ones_like(years), years, ease, years * ease])
    if (count := len(np.unique(systems))) < 4 or np.linalg.matrix_rank(design) < 4:
        return None
    square = design @ design.T
    fitted = np.linalg.solve(square, design @ outcomes)
    influence = np.linalg.solve(square, design * (outcomes - fitted @ design))
    by_row = (influence**2).sum(axis=1)
    by_task = np.array([(np.bincount(tasks, each) ** 2).sum() for each in influence])
    # There are few systems, so each is left out in turn, which the formula for many understates.
    others = (systems != system for system in np.unique(systems))
    refits = [np.linalg.lstsq(design.T[kept], outcomes[kept])[0] for kept in others]
    by_system = np.var(refits, axis=0) * (count - 1)
    variances = np.max([by_system + by_task - by_row, by_system, by_task], axis=0)
    halves = stdtrit(count - 1, 0.975) * np.sqrt(variances)
    return [
        (float(value), (float(value - half), float(value + half)))
        for value, half in zip(fitted[1:], halves[1:], strict=True)
    ]
