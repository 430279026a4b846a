"""Pairs a submitted table's rows with the reference's, and says where they differ."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from worktrial.files.columns import values_of
from worktrial.files.units import DATE, PERCENT, is_currency, unit_in_name, units_agree
from worktrial.files.values import EXACT, Style, Tolerance, is_noise
from worktrial.files.xlsx import Uncalculated
from worktrial.grading.labels import is_label, unit_of_bare
from worktrial.grading.order import longest_rising
from worktrial.grading.pairing import Numbers, Places, pair

_ROUNDING = 2.0**-51  # Of decimals into floats. A difference of just the tolerance is within it.
_NUMBER, _UNIT, _TEXT = pl.col("number"), pl.col("unit"), pl.col("text")


@dataclass(frozen=True)
class Rows:
    cells: pl.DataFrame  # Of text, with a column for each of those that are compared.
    lines: pl.Series
    styles: list[Style]
    is_strict: bool = False  # Then only plain numbers are numbers.
    uncalculated: Uncalculated | None = None  # Such formulas' cells are empty.

    def __len__(self) -> int:
        return len(self.lines)

    def __reduce__(self) -> tuple[object, ...]:
        """A frame that is pickled whole takes five times its size in memory."""
        rest = self.lines, self.styles, self.is_strict, self.uncalculated
        return self._of_columns, (self.cells.get_columns(), *rest)

    @classmethod
    def _of_columns(cls, columns: list[pl.Series], *rest: Any) -> "Rows":
        return cls(pl.DataFrame(columns), *rest)

    def values(self, index: int) -> pl.DataFrame:
        return values_of(self.cells[:, index], self.styles[index], self.is_strict)

    def where(self, is_kept: NDArray[np.bool_]) -> "Rows":
        kept = pl.Series(is_kept)
        return replace(self, cells=self.cells.filter(kept), lines=self.lines.filter(kept))


@dataclass(frozen=True)
class Expected:
    columns: list[str]
    keys: list[int]  # Positions in `columns`.
    rows: Rows


class Outcome(NamedTuple):
    expected: Expected
    found: Rows
    right: int
    surplus: int
    places: Places  # For each found row, the reference's, or -1.
    differs: NDArray[np.bool_]  # By column and found row.
    wrong: Places  # These three are of found rows,
    extra: Places
    misplaced: Places
    missing: Places  # and this of the reference's.


def tolerances_for(expected: Expected, tolerance: Tolerance) -> list[Tolerance]:
    """One that is given for a whole table holds for its amounts, and not for years and ids."""
    if not any(tolerance):
        return [EXACT] * len(expected.columns)
    number = pl.col("number")
    facts = number.min(), number.max().alias("most"), (number % 1 == 0).all().alias("is_whole")
    # Sorted, so that the rows' order makes no difference. A few thousand show what a column is.
    cells = expected.rows.cells
    sample = cells if len(cells) <= 2000 else cells.bottom_k(2000, by=cells[:, 0].hash())
    numeric = {}
    for index in set(range(len(expected.columns))) - set(expected.keys):
        values = values_of(sample[:, index], expected.rows.styles[index])
        if len(amounts := values.filter(number.is_not_null(), pl.col("unit") != DATE)):
            numeric[index] = amounts.select(facts).row(0)
    has_fractions = not all(is_whole for _, _, is_whole in numeric.values())
    labels = {
        index
        for index, (least, most, is_whole) in numeric.items()
        if is_whole and is_label(expected.columns[index], least, most, has_fractions)
    }
    if labels == set(numeric):  # It can be meant for nothing else.
        labels = set()
    return [EXACT if index in labels else tolerance for index in range(len(expected.columns))]


def places_by_key(expected: Expected, found: Rows) -> Places:
    """For each found row, the reference's row with its key, or -1."""
    wanted = expected.rows.cells[:, expected.keys].with_row_index("place")

    def places(keys: pl.DataFrame) -> pl.Series:
        joined = keys.join(wanted, on=keys.columns, how="left", maintain_order="left")
        return joined["place"].cast(pl.Int64)

    styles_agree = all(found.styles[i] == expected.rows.styles[i] for i in expected.keys)
    known = places(found.cells[:, expected.keys])
    if not found.is_strict and (known.has_nulls() or not styles_agree):
        known = places(pl.DataFrame([_respelled(expected.rows, found, i) for i in expected.keys]))
    return known.fill_null(-1).to_numpy()


def _respelled(wanted: Rows, found: Rows, index: int) -> pl.Series:
    """A column of keys as the reference spells them: 1.0 as 1, and 25-Mar-26 as 2026-03-25."""

    def meanings(rows: Rows) -> pl.DataFrame:
        cells = rows.cells[:, index].unique()
        text, number = pl.col("text"), "#" + (pl.col("number") + 0.0).cast(pl.String)
        values = values_of(cells, rows.styles[index])
        return values.select(cell=cells, meaning=pl.coalesce(text, number), unit="unit")

    # Where the reference has both 1.1 and 1.10, only the spelling tells them apart.
    distinct = meanings(wanted).unique("meaning", keep="none")
    same = meanings(found).join(distinct, on="meaning")
    for given, right in same.select("unit", "unit_right").unique().rows():
        if not units_agree(given, right):
            same = same.remove(unit=given, unit_right=right)
    return found.cells[:, index].replace(same["cell"], same["cell_right"])


@dataclass(frozen=True)
class Columns:
    """Compares a submitted column with the reference's, as `Tolerance.accepts` does two values.

    Both are as `values_of` gives them. Only cells with the same `text` can be equal.
    """

    found: pl.DataFrame
    wanted: pl.DataFrame
    margins: Numbers

    @classmethod
    def of(
        cls, name: str, found: pl.DataFrame, wanted: pl.DataFrame, tolerance: Tolerance
    ) -> "Columns":
        found, wanted = _with_units(name, found, wanted)
        is_long = _NUMBER.is_not_null() & _TEXT.is_not_null()
        if any(tolerance) or not wanted.select(is_long.any()).item():  # No ids with many digits.
            found, wanted = (
                one.with_columns(pl.when(_NUMBER.is_null()).then(_TEXT)) for one in (found, wanted)
            )
        currencies = list(filter(is_currency, _units_in(wanted)))
        if len(currencies) > 1:  # Then an amount says nothing without its own.
            text = pl.when(_UNIT.is_in(currencies)).then(_UNIT).otherwise(_TEXT).alias("text")
            found, wanted = found.with_columns(text), wanted.with_columns(text)
        absolute = pl.when(_UNIT == PERCENT).then(0.01).otherwise(1) * float(tolerance.absolute)
        margin = pl.max_horizontal(absolute, _NUMBER.abs() * float(tolerance.relative))
        margins = wanted.select(pl.when(_UNIT == DATE).then(0).otherwise(margin)).to_series()
        return cls(found, wanted, margins.to_numpy())

    def agree(self, found_rows: Places, wanted_rows: Places) -> NDArray[np.bool_]:
        found, wanted = self.found[found_rows], self.wanted[wanted_rows]
        is_alike = found["text"].eq_missing(wanted["text"]) & (
            (found["unit"] == wanted["unit"]) | (found["unit"] == "") | (wanted["unit"] == "")
        )
        given, right = _numbers_in(found), _numbers_in(wanted)
        rounding = _ROUNDING * np.maximum(abs(given), abs(right))
        beyond = abs(given - right) - self.margins[wanted_rows] - rounding
        is_near: Any = beyond <= 0
        if not is_near.all():
            is_float = (found["is_float"] | wanted["is_float"]).to_numpy()
            is_near |= is_float & is_noise(np.minimum(beyond, 1e280), abs(right))
        return np.asarray(is_alike.to_numpy() & is_near)

    def ranges(self) -> tuple[Numbers, Numbers]:
        """For each wanted cell, the numbers outside which none agrees with it."""
        right = _numbers_in(self.wanted)
        reach = self.margins + _ROUNDING * (abs(right) + self.margins)
        if self.found["is_float"].any() or self.wanted["is_float"].any():
            reach += np.where(right == 0, 1e-9, np.minimum(abs(right) / 1e10, 1e-6))
            reach += abs(right) / 1e14
        return right - reach, right + reach


class Comparison:
    """Each reference row can be earned once. There is a tolerance for each column."""

    def __init__(self, expected: Expected, found: Rows, tolerances: Sequence[Tolerance]) -> None:
        self._expected, self._found, self._tolerances = expected, found, tolerances
        self._compared = [i for i in range(len(expected.columns)) if i not in expected.keys]

    def outcome(self, ordered: bool = False) -> Outcome:
        expected = self._expected
        places = places_by_key(expected, self._found) if expected.keys else self._by_content()
        outcome = self._outcome_of(places, ordered)
        if ordered and not expected.keys:
            rows, theirs = self._right_in_place()
            if len(rows) > outcome.right:
                return self._outcome_of(self._around(rows, theirs), ordered, rows)
        return outcome

    def _outcome_of(self, places: Places, ordered: bool, in_order: Places | None = None) -> Outcome:
        expected, found = self._expected, self._found
        paired = np.flatnonzero(places >= 0)
        differs = self._differences(paired, places[paired])
        is_wrong = np.asarray(differs.any(axis=0))
        # Of rows with the same key, a right one counts, wherever it stands.
        best_first = paired[np.argsort(is_wrong[paired], kind="stable")]
        counted = np.sort(best_first[np.unique(places[best_first], return_index=True)[1]])
        right = counted[~is_wrong[counted]]
        if in_order is None:
            in_order = right[longest_rising(places[right].tolist())] if ordered else right
        extra = np.setdiff1d(np.arange(len(found)), counted, assume_unique=True)
        missing = np.setdiff1d(np.arange(len(expected.rows)), places[counted], assume_unique=True)
        wrong, misplaced = counted[is_wrong[counted]], np.setdiff1d(right, in_order, True)
        # Without a key, a wrong row stands in for a missing one, and is not charged twice.
        surplus = len(extra) if expected.keys else max(len(found) - len(expected.rows), 0)
        at_fault = wrong, extra, misplaced, missing
        return Outcome(expected, found, len(in_order), surplus, places, differs, *at_fault)

    def _columns(self, index: int) -> Columns:
        values = self._found.values(index), self._expected.rows.values(index)
        name = "" if self._expected.rows.styles[index].has_shares else self._expected.columns[index]
        return Columns.of(name, *values, self._tolerances[index])

    def _differences(self, found_rows: Places, wanted_rows: Places) -> NDArray[np.bool_]:
        """By column and found row, whether the cell differs from that of the row's partner."""
        found, wanted = self._found, self._expected.rows

        def differs(index: int) -> NDArray[np.bool_]:
            given, right = found.cells[:, index][found_rows], wanted.cells[:, index][wanted_rows]
            differing = (given != right).to_numpy(writable=True)
            differing |= found.styles[index] != wanted.styles[index]
            if len(rows := np.flatnonzero(differing)):
                differing[rows] = ~self._columns(index).agree(found_rows[rows], wanted_rows[rows])
            return differing

        cells = np.zeros((len(self._expected.columns), len(found)), bool)
        with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
            columns = threads.map(differs, self._compared)
            for index, differing in zip(self._compared, columns, strict=True):
                cells[index, found_rows[differing]] = True
        return cells

    def _by_content(self) -> Places:
        count, texts, found, ranges = len(self._found), [], [], []
        for index in self._compared:
            columns = self._columns(index)
            text = pl.concat([columns.found["text"], columns.wanted["text"]])
            texts.append(text.alias(str(index)))
            if columns.wanted["number"].count():
                found.append(_numbers_in(columns.found))
                ranges.append(columns.ranges())
        low, high = (np.array([one[side] for one in ranges]) for side in (0, 1))
        groups = np.unique(pl.DataFrame(texts).hash_rows().to_numpy(), return_inverse=True)[1]
        partners = pair(np.array(found), groups[:count], low, high, groups[count:])
        places = np.full(count, -1)
        places[partners[partners >= 0]] = np.flatnonzero(partners >= 0)
        return places

    def _right_in_place(self) -> tuple[Places, Places]:
        """Found rows and their partners, counted from the top and then from the bottom.

        Equal rows can pair either way.
        """
        found, wanted = np.arange(len(self._found)), np.arange(len(self._expected.rows))
        size = min(len(found), len(wanted))
        top, bottom = (found[:size], wanted[:size]), (found[::-1][:size], wanted[::-1][:size])
        from_top, from_bottom = (
            self._differences(*p).sum(axis=0)[p[0]] == 0 for p in (top, bottom)
        )
        cut = (np.r_[0, from_top.cumsum()] + np.r_[0, from_bottom.cumsum()][::-1]).argmax()
        from_top[cut:], from_bottom[size - cut :] = False, False
        rows, theirs = (np.r_[top[n][from_top], bottom[n][from_bottom]] for n in (0, 1))
        return rows, theirs

    def _around(self, rows: Places, theirs: Places) -> Places:
        """These pairs, and the other rows paired among themselves."""
        expected, places = self._expected, np.full(len(self._found), -1)
        places[rows] = theirs
        is_free, is_open = places < 0, ~np.isin(np.arange(len(expected.rows)), theirs)
        if is_free.any() and is_open.any():
            left = replace(expected, rows=expected.rows.where(is_open))
            rest = Comparison(left, self._found.where(is_free), self._tolerances)._by_content()
            places[is_free] = np.where(rest < 0, -1, np.flatnonzero(is_open)[rest])
        return places


def _numbers_in(values: pl.DataFrame) -> Numbers:
    return values["number"].fill_null(0).to_numpy()


def _units_in(values: pl.DataFrame) -> list[str]:
    return values["unit"].filter(values["unit"] != "").unique().to_list()


def _with_units(
    name: str, found: pl.DataFrame, wanted: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Bare numbers take the unit in the column's name, and $ becomes the reference's USD."""
    is_bare = _NUMBER.is_not_null() & (_UNIT == "")
    if unit := unit_in_name(name):
        sizes = _NUMBER.filter(is_bare).abs()
        # Beside a reference that has 15%, the output's own numbers show how they are meant.
        usual = wanted.select(sizes.max()).item() or found.select(sizes.median()).item() or 0
        unit = unit_of_bare(name, usual)
    if unit:
        number = pl.when(is_bare).then(_NUMBER / (100 if unit == PERCENT else 1)).otherwise(_NUMBER)
        units = pl.when(is_bare).then(pl.lit(unit)).otherwise(_UNIT)
        found, wanted = (one.with_columns(number=number, unit=units) for one in (found, wanted))
    known, renamed = _units_in(wanted), {}
    for given in _units_in(found):
        if given not in known and len(like := [u for u in known if units_agree(given, u)]) == 1:
            renamed[given] = like[0]
    return found.with_columns(_UNIT.replace(renamed)) if renamed else found, wanted
