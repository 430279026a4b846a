"""Compares a submitted column with the reference's, as `Tolerance.accepts` does two values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from worktrial.files.units import DATE, PERCENT, is_currency, unit_in_name, units_agree
from worktrial.files.values import Tolerance, is_noise
from worktrial.grading.labels import unit_of_bare
from worktrial.grading.pairing import Numbers, Places

_ROUNDING = 2.0**-51  # Of decimals into floats. A difference of just the tolerance is within it.
_NUMBER, _UNIT, _TEXT = pl.col("number"), pl.col("unit"), pl.col("text")


@dataclass(frozen=True)
class Columns:
    """The two, as `values_of` gives them. Only cells with the same `text` can be equal."""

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
        given, right = numbers_in(found), numbers_in(wanted)
        rounding = _ROUNDING * np.maximum(abs(given), abs(right))
        beyond = abs(given - right) - self.margins[wanted_rows] - rounding
        is_near: Any = beyond <= 0
        if not is_near.all():
            is_float = (found["is_float"] | wanted["is_float"]).to_numpy()
            is_near |= is_float & is_noise(np.minimum(beyond, 1e280), abs(right))
        return np.asarray(is_alike.to_numpy() & is_near)

    def ranges(self) -> tuple[Numbers, Numbers]:
        """For each wanted cell, the numbers outside which none agrees with it."""
        right = numbers_in(self.wanted)
        reach = self.margins + _ROUNDING * (abs(right) + self.margins)
        if self.found["is_float"].any() or self.wanted["is_float"].any():
            reach += np.where(right == 0, 1e-9, np.minimum(abs(right) / 1e10, 1e-6))
            reach += abs(right) / 1e14
        return right - reach, right + reach


def numbers_in(values: pl.DataFrame) -> Numbers:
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
