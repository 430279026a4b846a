"""Gives a file's cells their types: names, numbers, scores and dates, as people write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import polars as pl

from worktrial.core.errors import InputError
from worktrial.core.text import composed, shorten
from worktrial.files.dates import Order, date_order, from_serial, iso_date, parse_date
from worktrial.files.numbers import decimal_mark, is_ambiguous, narrow, read_amount
from worktrial.files.units import PERCENT
from worktrial.results.files import Cells
from worktrial.results.reading import DateOrder, Mark, Reading

NOTHING = ["", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
_YES = ("true", "yes", "pass", "passed", "success", "resolved", "correct")
_NO = ("false", "no", "fail", "failed", "failure", "unresolved", "incorrect")
_WORDS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
_ORDERS: dict[DateOrder | None, Order] = {"dmy": "day", "mdy": "month"}
_SAMPLE = 2000
_TWO_WAYS = "That reads two ways. Give the decimal mark, with --decimal . or --decimal ,"


@dataclass(frozen=True)
class Values:
    cells: Cells
    file: str
    reading: Reading
    numeric: Sequence[str]  # The columns of numbers, which together tell the decimal mark.

    def refuse_any(self, column: str, wrong: pl.Series, complaint: str) -> None:
        if wrong.any():
            rows = wrong.arg_true()
            (cell,) = self.cells.frame[column].slice(rows[0], 1).to_list()
            empty = cell is None or not str(cell).strip()
            shown = "is empty" if empty else f"is '{shorten(str(cell), 60)}'"
            more = f" (the first of {len(rows):,} such rows)" if len(rows) > 1 else ""
            place = self.cells.place(rows[0])
            raise InputError(f"{self.file}, {place}: {column} {shown}{more}. {complaint}")

    def _text(self, column: str) -> pl.Series:
        series = self.cells.frame[column]
        if series.dtype.is_nested() or series.dtype == pl.Binary:
            self.refuse_any(column, series.is_not_null(), "Give one plain value in each row.")
            return pl.Series(column, [None] * len(series), pl.String)
        if series.dtype == pl.Duration:
            return series.dt.to_string("polars")
        if series.dtype.is_float():  # A whole number that was stored beside empty cells.
            return series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return series.cast(pl.String)

    def names(self, column: str) -> pl.Series:
        series = self._text(column)
        distinct = series.unique()
        odd = distinct.filter(distinct.str.contains(r"^[\s']|\s$|^$|[^ -~]"))
        tidied = {name: tidy for name in odd if (tidy := _tidy(name)) != name}
        return series.replace(tidied) if tidied else series

    def numbers(self, column: str, words: tuple[float, float] | None = None) -> pl.Series:
        """With `words`, it also takes percentages, and such as FALSE and pass for these two."""
        series = self.cells.frame[column]
        if column in self._plain and self._mark == ".":
            numbers = self._plain[column]
        elif series.dtype.is_numeric():
            numbers = series.cast(pl.Float64)
        else:
            numbers = self._parsed(column, words)
        self.refuse_any(column, numbers.is_infinite(), "Give a number, or leave it empty.")
        return numbers.fill_nan(None)

    def _parsed(self, column: str, words: tuple[float, float] | None) -> pl.Series:
        text, mark = self._text(column), self._mark
        quick = text
        if mark == ",":  # A point is left for the careful path, as it may group thousands.
            quick = text.str.replace_many({",": ".", ".": "?"})
        numbers = quick.cast(pl.Float64, strict=False)
        if numbers.null_count() == text.null_count():
            return numbers
        known: dict[str, float | None] = {}
        for cell in text.filter(numbers.is_null()).drop_nulls().unique(maintain_order=True):
            word = cell.strip().casefold()
            if word in NOTHING:
                known[cell] = None
            elif words and word in _WORDS:
                known[cell] = words[_WORDS[word]]
            elif (number := _number(cell, mark, bool(words))) is not None:
                known[cell] = number
            else:
                self.refuse_any(column, text == cell, "Give a number, or leave it empty.")
        return numbers.fill_null(text.replace_strict(known, default=None, return_dtype=pl.Float64))

    @cached_property
    def _plain(self) -> dict[str, pl.Series]:
        """The columns of text that hold only numbers as programs write them, as most do."""
        texts = self.cells.frame.select(pl.selectors.by_name(set(self.numeric))).select(
            pl.col(pl.String)
        )
        numbers = texts.cast(pl.Float64, strict=False)
        return {c.name: c for c in numbers if c.null_count() == texts[c.name].null_count()}

    @cached_property
    def _mark(self) -> Mark:
        if self.reading.decimal:
            return self.reading.decimal
        frame = self.cells.frame
        texts = [frame[column] for column in self.numeric if frame[column].dtype == pl.String]
        has_commas = any(
            text.str.contains(",", literal=True).any()
            for text in texts
            if text.name not in self._plain
        )
        if not has_commas and self.cells.delimiter != ";":
            return "."
        marked = {
            text.name: text.filter(text.str.contains("[.,]")).unique(maintain_order=True)[:_SAMPLE]
            for text in texts
        }
        if mark := decimal_mark(_bare(cell) for cells in marked.values() for cell in cells):
            return mark
        for column, cells in marked.items():
            for cell in cells:
                if is_ambiguous(_bare(cell)) and ("," in cell or self.cells.delimiter == ";"):
                    self.refuse_any(column, frame[column] == cell, _TWO_WAYS)
        return "."

    def refuse_unclear_counts(self, column: str) -> None:
        """Where nothing else shows the decimal mark, 1.234 tokens are hardly just over one."""
        series = self.cells.frame[column]
        if series.dtype == pl.String and self._mark == "." and not self.reading.decimal:
            unclear = series.str.contains(r"^[1-9]\d{0,2}\.\d{3}$")
            self.refuse_any(column, unclear, _TWO_WAYS)

    def percent_signs(self, column: str) -> pl.Series:
        series = self.cells.frame[column]
        if series.dtype != pl.String or column in self._plain:
            return pl.repeat(False, len(series), eager=True)
        return series.str.contains("[%\uff05]").fill_null(False)

    def dates(self, column: str) -> pl.Series:
        series = self.cells.frame[column]
        if series.dtype in (pl.Date, pl.Datetime):
            return series.cast(pl.Date)
        text = self._text(column)
        cells = text.drop_nulls().unique(maintain_order=True).to_list()
        order = _ORDERS.get(self.reading.dates) or date_order(map(_bare, cells))
        known: dict[str, date | None] = {}
        for cell in cells:
            found = {_date(cell, order or each) for each in _ORDERS.values()} - {None}
            if len(found) > 1:
                mend = "That reads two ways. Say which with --dates dmy or --dates mdy."
                self.refuse_any(column, text == cell, mend)
            if not found and cell.strip().casefold() not in NOTHING:
                self.refuse_any(column, text == cell, "Write a date as 2025-01-31.")
            known[cell] = found.pop() if found else None
        return text.replace_strict(known, default=None, return_dtype=pl.Date)


def _tidy(name: str) -> str | None:
    """Without colour codes, padding, or the apostrophe that keeps a cell from being a formula."""
    bare = re.sub(r"\x1b\[[0-9;]{0,20}m|[\0\u200b\ufeff]|^'(?=[=+@-])", "", name)
    return composed(bare.replace("\xa0", " ")).strip() or None


def _bare(cell: str) -> str:
    """Without the apostrophe that keeps a cell from being a formula."""
    return cell.strip().lstrip("'")


def _number(cell: str, mark: Mark, takes_percentages: bool) -> float | None:
    """A percentage is given in points. Of other units, only dollars are what a column can mean."""
    number, unit = read_amount(_bare(cell), mark) or (None, "")
    if number is None or unit not in ("", "$", "USD", *[PERCENT] * takes_percentages):
        return None
    return float(number * (100 if unit == PERCENT else 1))


def _date(cell: str, order: Order | None) -> date | None:
    """The day as it is written, whatever the time and its zone. A month counts as its first."""
    day = re.sub(r"(?:T|,? )\s*\d{1,2}:\d\d.*", "", narrow(_bare(cell[:100])))
    if re.fullmatch(r"[2-6]\d{4}", day):
        return from_serial(int(day))
    day = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", day)
    day = re.sub(r"^\d{4}([-/.])\d\d?$", r"\g<0>\g<1>01", iso_date(day, order))
    moment = parse_date(day, order)
    return moment.date() if moment else None
