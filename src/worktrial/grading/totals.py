"""A row of totals that nobody asked for is harmless if it is right."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from worktrial.files.layout import TOTAL
from worktrial.files.units import DATE, PERCENT
from worktrial.files.values import Tolerance, read_value
from worktrial.grading.rows import Expected, Rows


def without_right_total(expected: Expected, found: Rows, tolerances: Sequence[Tolerance]) -> Rows:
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
