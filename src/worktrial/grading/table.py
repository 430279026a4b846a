"""The `table` check: the share of rows that are right."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Annotated

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, PlainSerializer

from worktrial.core.check import Convention, FileCheckSettings, Margin, Words
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.files.errors import CannotRead
from worktrial.files.layout import TOTAL
from worktrial.files.units import DATE, PERCENT
from worktrial.files.values import Tolerance, read_value
from worktrial.grading import conventions
from worktrial.grading.outputs import marked, tally
from worktrial.grading.row_marks import RowMarks
from worktrial.grading.rows import Comparison, Expected, Rows, tolerances_for
from worktrial.grading.tables import ReferenceTable, column_of
from worktrial.grading.worker import capped_verdict

_ALL = ""  # In place of a column's name, where one number is given.
_SETTINGS = ("tolerance", "relative_tolerance")

Margins = Annotated[
    dict[str, Margin],
    BeforeValidator(lambda given: given if isinstance(given, dict) else {_ALL: given}),
    PlainSerializer(lambda margins: margins.get(_ALL, margins)),
]


class TableSettings(FileCheckSettings):
    key: Words = Field(default_factory=list)
    columns: Words = Field(default_factory=list)
    sheet: str | None = None
    ordered: bool = False
    tolerance: Margins = Field(default_factory=dict)
    relative_tolerance: Margins = Field(default_factory=dict)
    strict: bool = False


class TableCheck:
    settings_model = TableSettings

    def __init__(self, settings: TableSettings, hidden: Hidden) -> None:
        self._settings = settings
        path = settings.reference_in(hidden)
        self._reference = ReferenceTable(
            path, settings.key, settings.columns, settings.sheet, settings.strict
        )
        expected = self._reference.expected
        given = {_ALL: 0.0} | settings.tolerance, {_ALL: 0.0} | settings.relative_tolerance
        self._tolerances = tolerances_for(expected, Tolerance.of(given[0][_ALL], given[1][_ALL]))
        for margins, part, setting in zip(given, Tolerance._fields, _SETTINGS, strict=True):
            for name in margins.keys() - {_ALL}:
                index, own = column_of(expected.columns, name, setting), Decimal(str(margins[name]))
                self._tolerances[index] = self._tolerances[index]._replace(**{part: own})

    def conventions(self) -> list[Convention]:
        settings, expected = self._settings, self._reference.expected
        found = conventions.named("column", expected.columns)
        if settings.sheet and settings.output.lower().endswith(".xlsx"):
            found += conventions.named("sheet", [settings.sheet])
        for index, name in enumerate(expected.columns):
            cells, within = expected.rows.cells[:, index], self._tolerances[index]
            found += conventions.named("value", conventions.labels(cells.to_list()))
            if not within.relative and index not in expected.keys:
                values = (read_value(c, expected.rows.styles[index]) for c in cells.head(1000))
                numbers = (n for _, n, unit in values if n and unit not in (DATE, PERCENT))
                found += conventions.rounding(f"the column '{name}'", numbers, within.absolute)
        return found + [conventions.ORDER] * settings.ordered + [conventions.FORM] * settings.strict

    async def judge(self, grading: Grading) -> Verdict:
        name, size = self._settings.output, self._reference.size
        return await capped_verdict(name, self._compare, grading, size)

    def _compare(self, submission: Submission) -> Verdict:
        settings, expected, tolerances = self._settings, self._reference.expected, self._tolerances
        found, source = self._reference.submitted(submission, settings.output)
        found = _without_right_total(expected, found, tolerances)
        outcome = Comparison(expected, found, tolerances).outcome(settings.ordered)
        # It goes unscored only if it may be right. An odd formula does not hide a wrong answer.
        right, unknown = outcome.right, found.uncalculated
        if unknown and right + unknown.rows >= len(found) == len(expected.rows) > right:
            raise CannotRead(unknown.why)
        reference = replace(self._reference.source, file=settings.reference_name)
        faults = RowMarks(outcome, source, reference)
        verdict = tally(right, len(expected.rows), "row", faults.reason, outcome.surplus)
        return marked(verdict, faults.marks, faults.total)


def _without_right_total(expected: Expected, found: Rows, tolerances: Sequence[Tolerance]) -> Rows:
    """A row of totals that nobody asked for is harmless if it is right."""
    if found.is_strict or len(found) <= 1:
        return found
    is_total = _totals(found)
    if not is_total.any() and not _may_be_totals(expected.rows).any():
        is_total = _may_be_totals(found) & (np.arange(len(found)) == len(found) - 1)
    if is_total.sum() != 1 or _totals(expected.rows).any():
        return found
    total, others = found.where(is_total), found.where(~is_total)
    # One wrong row is charged once, whether the total follows it or not.
    is_right = any(_adds_up(total, rows, tolerances) for rows in (others, expected.rows))
    return others if is_right else found


def _totals(rows: Rows) -> NDArray[np.bool_]:
    """Rows whose first cell that is not empty says so."""
    first = pl.coalesce(pl.when(pl.all() != "").then(pl.all()))
    is_total = first.str.contains(TOTAL).fill_null(False)
    return rows.cells.select(is_total).to_series().to_numpy()


def _may_be_totals(rows: Rows) -> NDArray[np.bool_]:
    """pandas calls its last row All, or leaves it without a name."""
    return rows.cells[:, 0].is_in(["", "All", "ALL", "all", "Overall", "overall"]).to_numpy()


def _adds_up(total: Rows, rows: Rows, tolerances: Sequence[Tolerance]) -> bool:
    """Some cell is its column's sum. Any other is the sum, the mean, or a rate among the rows'."""
    sums = 0
    for index, cell in enumerate(total.cells.row(0)):
        given = read_value(cell, total.styles[index])
        if given.number is None:
            continue
        values = rows.values(index).filter(pl.col("unit") != DATE)
        if not len(numbers := values["number"].drop_nulls().to_numpy()):
            return False
        number = float(given.number)
        margin = float(tolerances[index].in_unit(given.unit).margin(given.number))
        if abs(number - numbers.sum()) <= margin + 1e-12 * abs(numbers).sum():
            sums += 1
            continue
        rounding = 10.0 ** int(given.number.as_tuple().exponent) / 2
        is_mean = abs(number - numbers.mean()) <= max(margin, rounding)
        is_rate = given.unit == PERCENT or abs(numbers).max() <= 1
        if not is_mean and not (is_rate and numbers.min() <= number <= numbers.max()):
            return False
    return sums > 0
