"""Trials gathered into cells, one for each system on each task, which is the unit of evidence."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from worktrial.core.errors import InputError, suggest
from worktrial.results.columns import ROLES, find_column
from worktrial.results.runs import OWN_COLUMNS
from worktrial.stats.scores import Numbers

MAX_SYSTEMS = 10_000
MAX_GROUPS = 1000


def column_named(frame: pl.DataFrame, name: str, flag: str) -> str:
    """A column that can sort trials into groups."""
    usable = [c.name for c in frame if c.null_count() < len(c) and not c.dtype.is_nested()]
    roles = [role for role, others in ROLES.items() if find_column(name, others) and role in usable]
    # A task's own label of that name has stood aside for worktrial's column, and is what is meant.
    if name.lower() in OWN_COLUMNS and f"task_{name.lower()}" in usable:
        return f"task_{name.lower()}"
    if column := find_column(name, usable) or next(iter(roles), None):
        return column
    raise InputError(f"{flag} {name}: these sources have no such column. {suggest(name, usable)}")


def grouped_by(frame: pl.DataFrame, by: str) -> list[tuple[str | None, pl.DataFrame]]:
    """Each value with its trials. Numbers go by their size, though a table gives them as text."""
    if (count := frame[by].n_unique()) > MAX_GROUPS:
        raise InputError(
            f"--by {by}: {count:,} values are more than the limit of {MAX_GROUPS:,}. "
            "Choose a column with fewer."
        )
    parts = frame.partition_by(by)
    text = pl.concat([part[by].head(1) for part in parts]).cast(pl.String)
    keys = pl.DataFrame({"number": text.cast(pl.Float64, strict=False), "text": text})
    order = keys.with_row_index().sort("number", "text", nulls_last=True)["index"]
    return [(text[index], parts[index]) for index in order]


def numbered(values: pl.Series) -> Numbers:
    """A number for each distinct value, in the order in which they first come. Null is -1."""
    if not values.count():
        return np.full(len(values), -1)
    text = values.cast(pl.String)
    codes = text.cast(pl.Enum(text.unique(maintain_order=True).drop_nulls())).to_physical()
    return codes.cast(pl.Int64).fill_null(-1).to_numpy()


def numbered_apart(values: pl.Series) -> Numbers:
    """Likewise, but each null has a number of its own: two blanks are not known to be alike."""
    codes = numbered(values)
    return np.where(codes < 0, codes.max() + (codes < 0).cumsum(), codes)


def _compacted(keys: Numbers) -> tuple[Numbers, Numbers]:
    """The distinct keys in order, and where each key is among them."""
    if keys.max() > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0  # Much quicker than sorting.
    return np.flatnonzero(present), (present.cumsum() - 1)[keys]


def _a_row_of_each(codes: Numbers) -> Numbers:
    rows = np.zeros(codes.max() + 1, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows


class Tally:
    """Cells are in order of system, then of task. Systems and tasks go by their numbers."""

    def __init__(self, frame: pl.DataFrame, cluster: str | None = None) -> None:
        if frame.is_empty():
            raise InputError("every trial of these sources was skipped, so there are no results.")
        self.frame = frame
        self.system_of_row = numbered(frame["system"])
        self.systems: list[str] = frame["system"][_a_row_of_each(self.system_of_row)].to_list()
        if len(self.systems) > MAX_SYSTEMS:
            raise InputError(
                f"{len(self.systems):,} systems are more than the limit of {MAX_SYSTEMS:,}. "
                "See that --column system=COLUMN names the right column."
            )
        keys = (numbered(frame["benchmark"]) + 1) * (frame.height + 1) + numbered(frame["task"]) + 1
        self.tasks_are_named = bool(keys.all())
        if not self.tasks_are_named:  # Then each row is a task of its own.
            keys = np.where(keys == 0, keys.max() + 1 + np.arange(frame.height), keys)
        self.task_of_row = _compacted(keys)[1]
        self._row_of_task = _a_row_of_each(self.task_of_row)
        self.task_count = len(self._row_of_task)
        cells, self.cell_of_row = _compacted(
            self.system_of_row * self.task_count + self.task_of_row
        )
        self.system, self.task = np.divmod(cells, self.task_count)
        self._starts = np.searchsorted(self.system, np.arange(len(self.systems) + 1))
        self.planned = np.bincount(self.cell_of_row)
        self.scores = self.amounts("score")
        self.group_of_task = None if cluster is None else self._groups(cluster)

    def with_scores(self, score: pl.Series, passed: pl.Series) -> "Tally":
        other = copy(self)
        other.frame = self.frame.with_columns(score=score, passed=passed)
        other.scores = other.amounts("score")
        return other

    def _groups(self, column: str) -> Numbers:
        """A task that is in no group is a group by itself."""
        groups = np.full(self.task_count, -1)
        codes = numbered(self.frame[column])
        np.maximum.at(groups, self.task_of_row, codes)
        if (split := np.flatnonzero((codes >= 0) & (codes != groups[self.task_of_row]))).size:
            raise InputError(
                f"--cluster {column}: the task '{self.frame['task'][int(split[0])]}' has more than "
                "one value there. Choose a column that puts each task in one group."
            )
        return np.where(groups < 0, groups.max() + 1 + np.arange(self.task_count), groups)

    def groups(self, tasks: Numbers) -> Numbers | None:
        return None if self.group_of_task is None else self.group_of_task[tasks]

    def cells_of(self, system: int) -> slice:
        return slice(self._starts[system], self._starts[system + 1])

    def amounts(self, column: str, only: pl.Series | None = None) -> "Amounts":
        """Of the rows that have a value there, and among those `only` the ones that it marks."""
        series = self.frame[column] if only is None else self.frame[column].set(~only, None)
        cells = self.cell_of_row
        if series.null_count():
            cells, series = cells[series.is_not_null().to_numpy()], series.drop_nulls()
        counts = (
            self.planned
            if cells is self.cell_of_row
            else np.bincount(cells, minlength=len(self.planned))
        )
        return Amounts(cells, series.cast(pl.Float64).to_numpy(), counts)

    def by_variant(self, amounts: "Amounts", column: str) -> tuple["Amounts", Numbers]:
        """A column's amounts with each variant apart, and the cell that each such part is of."""
        if not self.frame["variant"].count():
            return amounts, np.arange(len(self.planned))
        variants = numbered(self.frame["variant"]) + 1
        stride = variants.max() + 1
        keys, part_of_row = _compacted(self.cell_of_row * stride + variants)
        parts = part_of_row[self.frame[column].is_not_null().to_numpy()]
        counts = np.bincount(parts, minlength=len(keys))
        return Amounts(parts, amounts.values, counts), keys // stride

    def matrix(self, systems: list[int]) -> Numbers:
        """The mean score of each of these systems on each task, or NaN."""
        means = np.full((len(systems), self.task_count), np.nan)
        for row, system in enumerate(systems):
            cells = self.cells_of(system)
            means[row, self.task[cells]] = self.scores.means[cells]
        return means

    def task_names(self, tasks: Numbers) -> list[tuple[str | None, str | None]]:
        """The benchmark and the name of each."""
        return self.frame.select("benchmark", "task")[self._row_of_task[tasks]].rows()

    def system_named(self, name: str) -> int:
        alike = [each for each in self.systems if each.casefold() == name.casefold()]
        if name not in alike and len(alike) != 1:
            raise InputError(f"no system is named '{name}'. {suggest(name, self.systems)}")
        return self.systems.index(name if name in alike else alike[0])


@dataclass(frozen=True)
class Amounts:
    """The known values of one column, summed up for each cell. A cell without any has NaN."""

    cells: Numbers
    values: Numbers
    counts: Numbers

    @cached_property
    def totals(self) -> Numbers:
        return np.bincount(self.cells, self.values, len(self.counts))

    @cached_property
    def means(self) -> Numbers:
        with np.errstate(invalid="ignore"):
            return self.totals / self.counts

    @cached_property
    def variances(self) -> Numbers:
        if self.counts.max() < 2:
            return np.zeros(len(self.counts))
        squares = np.bincount(self.cells, self.values**2, len(self.counts))
        spread = np.maximum(squares - self.totals * self.means, 0)
        return np.asarray(spread / np.maximum(self.counts - 1, 1))

    def known(self, cells: slice) -> Numbers:
        """The means of those of these cells that have one."""
        return self.means[cells][self.counts[cells] > 0]
