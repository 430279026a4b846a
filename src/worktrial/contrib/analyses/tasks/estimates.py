"""The figures and flags of each task, and those of the benchmark as a whole."""

from collections import defaultdict
from math import isnan
from typing import Literal

import numpy as np
import polars as pl

from worktrial.contrib.analyses.tasks import items
from worktrial.plugins import Graded, InputError, Loaded
from worktrial.plugins.records import Record
from worktrial.plugins.results import (
    IS_BASELINE,
    Floats,
    Interval,
    bounds_over_tasks,
    instability,
    interval_over_tasks,
    numbered,
    refuse_past,
    unlinked,
)
from worktrial.plugins.text import first_few, plural

MAX_TASKS, MAX_SYSTEMS, MAX_PAIRS = 50_000, 2000, 5_000_000
MAX_LOGGED_TASKS = 2000  # Whose instructions are read.
_MAX_COPIES = 3  # An instruction that more tasks share is a template.
_COLUMNS = "system", "harness", "benchmark", "task", "variant", "score", "passed", "cost_usd"
_FOR_WARNINGS = "^(status|scripted|isolated|reset|deterministic|human_score|release_date)$"
_MIN_TRIALS = 3  # With fewer, nearly every task was never solved or always.
Flag = Literal["reversed", "unstable", "duplicate", "never_solved", "always_solved"]


class TaskName(Record):
    task: str | None
    benchmark: str | None


class Duplicate(TaskName):
    by: Literal["results", "instruction"]


class TaskFigures(TaskName):
    flags: list[Flag]
    systems: int
    trials: int
    score: float
    pass_rate: float
    pass_rate_interval: Interval
    discrimination: float | None
    discrimination_interval: Interval | None
    instability: float | None
    instability_interval: Interval | None
    usual_instability: float | None
    duplicates: list[Duplicate]
    cost_per_trial_usd: float | None
    priced_trials: int


class Place(Record):
    rank: int
    score: float
    score_interval: Interval
    tasks: int


class Ranked(Place):
    system: str
    without_flagged: Place | None


class Saturation(Record):
    best: Ranked
    solved_tasks: int  # By any system.
    solved_share_interval: Interval


class Uninformative(Record):
    """The tasks that were never or always solved, and on which every trial scored the same."""

    tasks: int
    trials: int
    priced_trials: int
    cost_usd: float | None
    share_of_cost: float | None


class TaskQuality(Record):
    tasks: list[TaskFigures]
    reliability: float | None
    reliability_interval: Interval | None
    saturation: Saturation
    ranking: list[Ranked]
    uninformative: Uninformative
    untested: list[str]  # Which flags these results could not have raised, and why.
    warnings: list[str]


def quality_of(results: Loaded) -> TaskQuality:
    """Find the tasks that mislead or tell nothing, and how reliable the benchmark is."""
    graded = _contestants(results)
    frame = graded.frame
    by_task = _by_task(frame)
    system, task = numbered(frame["system"]), frame["task_number"].to_numpy()
    names = frame["system"].unique(maintain_order=True).to_list()
    cells = frame.with_columns(system=system).group_by("system", "task_number", maintain_order=True)
    rows, columns, means = cells.agg(pl.mean("score")).get_columns()
    scores = np.full((len(names), by_task.height), np.nan)
    scores[rows, columns] = means
    if len(apart := unlinked(rows.to_numpy(), columns.to_numpy() + len(names), len(names))):
        alone = first_few([names[n] for n in apart])
        graded.warnings.append(f"No shared tasks link these systems to the rest: {alone}.")

    benchmark = numbered(by_task["benchmark"])
    ability = items.abilities(scores, benchmark)
    trials = frame["score"].to_numpy(), task, system, numbered(frame["variant"]), benchmark[task]
    repeats = instability(by_task.height, *trials)
    copies, comparable = items.copies(scores, ability)
    pairs = dict.fromkeys(copies, "results") | dict.fromkeys(_same(results, graded), "instruction")
    duplicates = _duplicates(by_task, pairs)
    correlations = np.transpose(items.discrimination(scores, ability))
    rates = by_task["pass_rate"].to_numpy()
    is_tried = by_task["trials"].to_numpy() >= _MIN_TRIALS
    flags: dict[Flag, Floats] = {
        "reversed": items.reversed_tasks(scores, ability, correlations[:, 0]),
        "unstable": repeats.unstable,
        "duplicate": np.array([bool(each) for each in duplicates]),
        # Partial scores can tell systems apart, though none has full marks.
        "never_solved": is_tried & (by_task["best"] < 0.5).to_numpy() & ~(correlations[:, 1] > 0),
        "always_solved": is_tried & (rates == 1),
    }
    tasks = [
        TaskFigures(
            **{name: value for name, value in row.items() if name in TaskFigures.model_fields},
            flags=[flag for flag, raised in flags.items() if raised[n]],
            **_estimate("discrimination", *correlations[n]),
            **_estimate("instability", repeats.value[n], repeats.low[n], repeats.high[n]),
            usual_instability=None if isnan(repeats.usual[n]) else repeats.usual[n],
            duplicates=duplicates[n],
        )
        for n, row in enumerate(by_task.iter_rows(named=True))
    ]
    dropped = np.any([raised for flag, raised in flags.items() if flag != "duplicate"], axis=0)
    dropped[[later for _, later in pairs]] = True  # The first of a set of duplicates stays.
    ranking = _ranking(names, scores, ~dropped)
    is_few = len(names) < items.MIN_SYSTEMS
    if is_few and (flags["never_solved"] | flags["always_solved"]).any():
        told = "a task that was never or always solved may still tell others apart"
        graded.warnings.append(f"With only {plural(len(names), 'system')}, {told}.")
    untested = {
        f"never or always solved, which needs {_MIN_TRIALS} trials of a task": not is_tried.any(),
        f"reversed, which needs {items.MIN_SYSTEMS} systems": is_few,
        "unstable, which needs two systems' repeats of five tasks": np.isnan(repeats.usual).all(),
        "duplicate results, which needs more systems": not comparable,
    }
    alpha, interval = items.reliability(scores) or (None, None)
    return TaskQuality(
        tasks=tasks,
        reliability=alpha,
        reliability_interval=interval,
        saturation=_saturation(ranking, rates > 0),
        ranking=ranking,
        uninformative=_uninformative(by_task),
        untested=[words for words, holds in untested.items() if holds],
        warnings=graded.warnings,
    )


def _contestants(results: Loaded) -> Graded:
    frame = results.some_trials().select(*_COLUMNS, _FOR_WARNINGS)  # Sorting copies each one.
    frame = frame.with_columns(source_row=pl.int_range(pl.len())).filter(~IS_BASELINE)
    if frame.is_empty():
        raise InputError("only the controls ran. Run a system other than oracle and noop.")
    graded = Graded(frame)
    if not graded.tasks_are_named:
        raise InputError(
            "these results name no tasks. Name their column with --column task=COLUMN."
        )
    systems, tasks = graded.frame["system"].n_unique(), graded.frame["task_number"].n_unique()
    refuse_past(tasks, MAX_TASKS, "tasks")
    refuse_past(systems, MAX_SYSTEMS, "systems")
    refuse_past(systems * tasks, MAX_PAIRS, "pairs of system and task")
    graded.warn_of_different_tasks()
    return graded


def _by_task(frame: pl.DataFrame) -> pl.DataFrame:
    """Each system counts once, however many repeats it has."""
    weight = 1 / pl.len().over("system", "task_number")
    weighted = frame.with_columns(
        weight=weight, rate=pl.mean("passed").over("system", "task_number")
    )
    tasks = weighted.group_by("task_number").agg(
        pl.first("task", "benchmark"),
        systems=pl.n_unique("system"),
        trials=pl.len(),
        score=pl.col("score").dot("weight") / pl.sum("weight"),
        pass_rate=(pl.col("passed") * pl.col("weight")).sum() / pl.sum("weight"),
        squares=(pl.col("rate") ** 2).dot("weight"),
        is_flat=(pl.max("score") == pl.min("score")) | pl.col("passed").all(),
        best=pl.max("score"),
        cost=pl.sum("cost_usd"),
        cost_per_trial_usd=pl.mean("cost_usd"),
        priced_trials=pl.count("cost_usd"),
    )
    # Rounded, since the last digits of a sum depend on how Polars shares it out.
    tasks = tasks.sort("task_number").with_columns(pl.col(pl.Float64).round(12))
    systems, trials, rate, squares = tasks["systems", "trials", "pass_rate", "squares"].to_numpy().T
    # The interval is for systems like these or, where only one ran, for more trials of that one.
    count, squares = np.where(systems > 1, [systems, squares], [trials, trials * rate])
    ends = np.column_stack(bounds_over_tasks(count, count * rate, squares))
    return tasks.with_columns(pass_rate_interval=pl.Series(ends))


def _estimate(name: str, value: float, low: float, high: float) -> dict[str, object]:
    known = {name: value, f"{name}_interval": (low, high)}
    return dict.fromkeys(known) if isnan(value) else dict(known)


def _same(results: Loaded, graded: Graded) -> list[tuple[int, int]]:
    """Pairs of tasks that ask the same. An instruction alone cannot tell, as inputs may differ."""
    tasks: dict[object, set[int]] = defaultdict(set)
    rows, row = graded.frame.select("source_row", "task_number"), pl.col("source_row")
    for number, task in rows.filter(row < len(results.from_runs)).rows():
        stored = results.from_runs[number].stored
        planned = stored.plan.tasks_by_key[stored.record.task_key]
        tasks[planned.seen_digest, planned.environment_digest].add(task)
    logged = rows.filter(row.is_between(len(results.from_runs), len(results.evidence), "left"))
    logged = logged.unique("task_number", keep="first").sort("source_row")
    if logged.height > MAX_LOGGED_TASKS:
        graded.warnings.append(f"Past {MAX_LOGGED_TASKS:,} tasks, logs' instructions are not read.")
        logged = logged.clear()
    # A log does not say what the inputs were, so the right answers must be known, and the same.
    answers: dict[str, dict[int, tuple[str, ...]]] = defaultdict(dict)
    for number, task in logged.rows():
        if (detail := results.detail(number)).instruction:
            answers[" ".join(detail.instruction.casefold().split())][task] = (*detail.references,)
    for words, own in answers.items():
        if len(own) <= _MAX_COPIES and len(set(own.values())) == 1 and all(map(any, own.values())):
            tasks[words] = set(own)
    return [(first, later) for first, *rest in map(sorted, tasks.values()) for later in rest]


def _duplicates(by_task: pl.DataFrame, pairs: dict[tuple[int, int], str]) -> list[list[Duplicate]]:
    names = by_task.select("task", "benchmark").to_dicts()
    found: list[list[Duplicate]] = [[] for _ in names]
    for pair, by in sorted(pairs.items()):
        for one, other in (pair, pair[::-1]):
            found[one].append(Duplicate.model_validate(names[other] | {"by": by}))
    return found


def _ranking(names: list[str], scores: Floats, kept: Floats) -> list[Ranked]:
    def places(part: Floats) -> dict[int, Place]:
        own = {n: known for n, row in enumerate(part) if len(known := row[np.isfinite(row)])}
        means = np.array([row.mean() for row in own.values()])
        return {
            n: Place(
                rank=1 + (means > mean + 1e-12).sum(),
                score=mean,
                score_interval=interval_over_tasks(row),
                tasks=len(row),
            )
            for (n, row), mean in zip(own.items(), means, strict=True)
        }

    without = places(scores[:, kept])
    ranking = [
        Ranked(**dict(place), system=names[n], without_flagged=without.get(n))
        for n, place in places(scores).items()
    ]
    return sorted(ranking, key=lambda each: each.rank)


def _saturation(ranking: list[Ranked], solved: Floats) -> Saturation:
    """A system that ran only a few of the tasks cannot show that the benchmark is used up."""
    most = max(each.tasks for each in ranking)
    return Saturation(
        best=next(each for each in ranking if 2 * each.tasks >= most),
        solved_tasks=solved.sum(),
        solved_share_interval=interval_over_tasks(solved),
    )


def _uninformative(by_task: pl.DataFrame) -> Uninformative:
    flat = by_task.filter("is_flat")
    trials, priced, cost = flat["trials", "priced_trials", "cost"].sum().row(0)
    total = float(by_task["cost"].sum())
    is_known = priced or (total and not trials)
    return Uninformative(
        tasks=flat.height,
        trials=trials,
        priced_trials=priced,
        cost_usd=cost if is_known else None,
        share_of_cost=cost / total if is_known and total else None,
    )
