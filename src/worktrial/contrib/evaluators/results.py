"""Results as evaluators read them: one mean score for each system on each task."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
import polars as pl

from worktrial.contrib.evaluators.format import TaskName
from worktrial.plugins import Graded, InputError, digest_of
from worktrial.plugins.results import (
    Floats,
    Ints,
    Tally,
    column_named,
    refuse_past,
    without_skipped,
)
from worktrial.plugins.text import suggest

MAX_SYSTEMS, MAX_CELLS = 1_000, 2_000_000


@dataclass(frozen=True)
class Results:
    """Arrays are systems x tasks, with NaN for what is unknown."""

    systems: list[str]
    tasks: list[TaskName]
    scores: Floats
    costs: Floats  # Of one trial.
    cut_off: Floats  # The share of the trials in which an answer was cut off.
    frame: pl.DataFrame  # Every trial, whatever was selected since. Only for its labels.
    warnings: list[str]

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "Results":
        warnings = Graded(frame).warnings
        # Sorted, so that the order of a file's rows changes no random draw and no last digit.
        frame = without_skipped(frame)[0].sort("benchmark", "task", "system", "score", "cost_usd")
        tally = Tally(frame.with_columns(cut_off=pl.col("cut_off") > 0))
        if not tally.tasks_are_named:
            raise InputError(
                "an evaluator needs the task of every trial, and these sources lack some. "
                "Fill them in, or say which column holds them with --column task=COLUMN."
            )
        refuse_past(len(tally.systems), MAX_SYSTEMS, "systems")
        refuse_past(len(tally.systems) * tally.task_count, MAX_CELLS, "pairs of system and task")
        arrays = np.full((3, len(tally.systems), tally.task_count), np.nan)
        for array, column in zip(arrays, ("score", "cost_usd", "cut_off"), strict=True):
            array[tally.system, tally.task] = tally.amounts(column).means
        scores, costs, cut_off = arrays
        tasks = tally.task_names(np.arange(tally.task_count))
        whole = cls(tally.systems, tasks, scores, costs, cut_off, frame, warnings)
        return whole.only(tally.systems)

    def only(
        self,
        systems: Collection[str] | None = None,
        benchmarks: Collection[str | None] | None = None,
    ) -> "Results":
        """Systems come in order of name."""
        rows = [r for r, name in enumerate(self.systems) if systems is None or name in systems]
        columns = [
            column
            for column, (benchmark, _) in enumerate(self.tasks)
            if benchmarks is None or benchmark in benchmarks
        ]
        return self.part(sorted(rows, key=self.systems.__getitem__), columns)

    def part(self, rows: Sequence[int] | Ints, columns: Sequence[int] | Ints) -> "Results":
        cells = np.ix_(np.array(rows, int), np.array(columns, int))
        return replace(
            self,
            systems=[self.systems[row] for row in rows],
            tasks=[self.tasks[column] for column in columns],
            scores=self.scores[cells],
            costs=self.costs[cells],
            cut_off=self.cut_off[cells],
        )

    def of_rows(self, rows: Sequence[int] | Ints) -> "Results":
        return self.part(rows, range(len(self.tasks)))

    def on(self, columns: Sequence[int] | Ints) -> "Results":
        return self.part(range(len(self.systems)), columns)

    def aligned(self, names: Sequence[TaskName]) -> "Results":
        """On exactly these tasks, in this order. One that is not here has no result."""
        gap = np.full((len(self.systems), 1), np.nan)
        columns = self.columns_of(names)
        known = ~np.isnan(np.hstack([self.scores, gap])[:, columns])
        chosen = columns[known.argmax(axis=1), np.arange(len(names))]
        scores, costs, cut_off = (
            np.take_along_axis(np.hstack([array, gap]), chosen, axis=1)
            for array in (self.scores, self.costs, self.cut_off)
        )
        return replace(self, tasks=list(names), scores=scores, costs=costs, cut_off=cut_off)

    def columns_of(self, names: Sequence[TaskName]) -> Ints:
        """Spellings x names: where each task is, or -1, with the closest spelling first.

        A run calls `benchmark/task` or `task` what a table has in two columns. Where one side names
        no benchmark, the task's name decides, if no other task has it.
        """
        places = {name: column for column, name in enumerate(self.tasks)}
        here, there = (Counter(task for b, task in its if b) for its in (self.tasks, names))
        named = {task: (b, task) for b, task in self.tasks if b and here[task] == 1}
        wanted = set(names)

        def spellings(benchmark: str | None, task: str | None) -> list[int]:
            others: list[TaskName | None] = [None, named.get(task)]
            if benchmark is not None:
                others = [(None, f"{benchmark}/{task}"), (None, task) if there[task] == 1 else None]
            free = (places.get(each, -1) if each and each not in wanted else -1 for each in others)
            return [places.get((benchmark, task), -1), *free]

        found = [sorted(spellings(*name), key=lambda column: column < 0) for name in names]
        columns = np.array(found, int).reshape(-1, 3).T
        return columns[: max(1, np.count_nonzero((columns >= 0).any(axis=1)))]

    @property
    def benchmarks(self) -> list[str | None]:
        return list(dict.fromkeys(benchmark for benchmark, _ in self.tasks))

    def mean_over_benchmarks(self, values: Floats) -> Floats:
        """For each system, the mean of its known values, with each benchmark counting equally."""
        names = np.array([str(benchmark) for benchmark, _ in self.tasks])
        each = [mean_of_known(values[:, names == name], 1) for name in np.unique(names)]
        return mean_of_known(np.array(each), 0)

    @cached_property
    def prices(self) -> Floats | None:
        """Each cost, or where it is unknown the task's mean, or else the mean of all."""
        known = ~np.isnan(self.costs)
        if not np.nansum(self.costs) > 0:
            return None
        means = np.nan_to_num(mean_of_known(self.costs, axis=0), nan=self.costs[known].mean())
        return np.where(known, self.costs, means)

    def has_labels(self, column: str) -> bool:
        return column in self.frame.columns and bool(self.frame[column].count())

    def labels(self, column: str) -> list[str | None]:
        """Each task's value in a column, or None where it has none or several."""
        value = (
            pl.col(column_named(self.frame, column, "--domain-column")).cast(pl.String).drop_nulls()
        )
        only = pl.when(value.n_unique() == 1).then(value.first()).alias("_label")
        found = self.frame.group_by("benchmark", "task").agg(only).rows()
        known = {(benchmark, task): label for benchmark, task, label in found}
        return [known.get(name) for name in self.tasks]

    def fingerprints(self, names: Sequence[TaskName]) -> list[str]:
        """By which a system's results on these tasks are known again, without its name."""
        rows = np.nan_to_num(self.aligned(names).scores).round(6)  # Whatever --empty says.
        return [digest_of(row.tolist())[:16] for row in rows]


def mean_of_known(values: Floats, axis: int) -> Floats:
    """NaN where nothing is known, and without NumPy's warning of it."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.nansum(values, axis) / (~np.isnan(values)).sum(axis))


def matching(patterns: Sequence[str], names: Sequence[str | None], flag: str) -> set[str]:
    """The names that are given exactly, or else by a pattern with * and ?."""
    known, found = [name for name in names if name is not None], set()
    for pattern in patterns:
        alike = [name for name in known if fnmatchcase(name.casefold(), pattern.casefold())]
        if pattern not in known and not alike:
            mend = suggest(pattern, known) if known else "These sources name none."
            raise InputError(f"{flag} {pattern}: matches nothing in these sources. {mend}")
        found |= {pattern} if pattern in known else set(alike)
    return found


def development_part(
    frame: pl.DataFrame, systems: Sequence[str] | None, targets: Sequence[str] | None
) -> Results:
    """Without the sealed systems and benchmarks, which go before anything is made of the trials."""
    for column, patterns, flag in (
        ("system", systems, "--sealed-system"),
        ("benchmark", targets, "--sealed-target"),
    ):
        sealed = matching(patterns or (), frame[column].unique().to_list(), flag)
        frame = frame.filter(~pl.col(column).is_in(list(sealed)).fill_null(False))
        if sealed and frame.is_empty():
            raise InputError(f"{flag}: seals every {column}. Leave some to build from.")
    return Results.of(frame)
