"""Reads an xlsx workbook as a person sees it, with its formulas calculated afresh.

A sheet is read when it is first asked for, and its values stay in the reader's own compact form.
"""

import contextlib
import datetime
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from decimal import Decimal
from functools import cache, cached_property
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from worktrial.core.errors import first_few
from worktrial.core.text import shorten
from worktrial.core.units import MB
from worktrial.files.delimited import csv_text, fold
from worktrial.files.errors import BadFile, CannotRead
from worktrial.files.formula_plan import Place
from worktrial.files.formula_syntax import Box, Position
from worktrial.files.formulas import Inputs, Results, Rows, calculate, typed_value
from worktrial.files.merges import unmerged
from worktrial.files.office import reading_as, refuse_larger
from worktrial.files.units import PERCENT
from worktrial.files.xlsx_parts import (
    KIND,
    MAX_UNPACKED,
    Error,
    Formula,
    Layout,
    Package,
    Value,
    is_notable,
)

_MIN_SPILLED = 200_000

Vary = Callable[[Value], Value | None]


class Address(NamedTuple):
    sheet: str
    position: Position

    def __str__(self) -> str:
        return f"{self.sheet}!{Box.at(self.position)}"


class Cell(NamedTuple):
    text: str = ""  # Dates are as in 2026-03-31, and numbers have a decimal point.
    is_number: bool = False
    formula: str | None = None
    is_hidden: bool = False
    is_error: bool = False
    unknown: str | None = None  # What it has that could not be calculated, as "a formula that...".


class Uncalculated(NamedTuple):
    rows: int  # That have a cell which could not be calculated.
    why: str  # To follow the file's name.


def unpacked_limit(reference_bytes: int) -> int:
    """How large an output may be, unpacked: the answer however it is saved, and its data beside."""
    return 32 * MB + 4 * reference_bytes


def read_workbook(path: Path, max_bytes: int = MAX_UNPACKED, trusted: bool = False) -> "Workbook":
    """`max_bytes` limits its unpacked size.

    In a `trusted` file, a formula that no engine could ever calculate has its saved value.
    """
    refuse_larger(path, KIND, max_bytes)
    with reading_as(KIND):
        return Workbook(Package(path.read_bytes(), max_bytes), trusted)


class Workbook:
    def __init__(
        self,
        package: Package,
        trusted: bool,
        typed: Mapping[Place, str] | None = None,
        vary: Vary | None = None,
    ) -> None:
        self.package, self._trusted, self._vary = package, trusted, vary
        self._typed = typed or {}
        self.every_sheet = {name: Sheet(self, name) for name in package.parts}
        self.units = set(package.units.values())  # That any of its formats shows.
        self.sheets = {name: self.every_sheet[name] for name in package.shown}

    def name_of(self, wanted: str) -> str:
        """A hidden sheet is found only in a trusted file."""
        for name in self.every_sheet if self._trusted else self.sheets:
            if fold(name) == fold(wanted):
                return name
        if fold(wanted) in map(fold, self.every_sheet):
            raise BadFile(f"has its sheet '{wanted}' hidden")
        has = first_few([shorten(name, 31) for name in self.sheets], 8)
        raise BadFile(f"has no sheet '{wanted}' (it has: {has})")

    def as_csv(self, name: str, columns: Collection[str] = ()) -> str:
        """Raises `CannotRead` if a formula cannot be calculated: in one of `columns`, if given."""
        if uncalculated := self.sheets[name].uncalculated(columns):
            raise CannotRead(uncalculated.why)
        return self.sheets[name].as_csv(columns)

    def with_typed(self, typed: Mapping[Address, str]) -> "Workbook":
        """As it is once these are typed into their cells. A sheet that it lacks is passed over."""
        names = {fold(name): name for name in self.every_sheet}
        own = {(names[fold(s)], p): text for (s, p), text in typed.items() if fold(s) in names}
        return Workbook(self.package, self._trusted, own)

    def with_inputs(self, vary: Vary) -> "Workbook":
        """As its formulas come out if each value that they read goes through `vary`."""
        return Workbook(self.package, self._trusted, None, vary)

    def calculated_in(self, name: str) -> dict[int, dict[int, Value]]:
        """By row and column: what takes the place of the saved values."""
        rows: dict[int, dict[int, Value]] = defaultdict(dict)
        layout = self.package.layout(name)
        for (row, column), error in layout.errors.items():
            rows[row][column] = error
        if layout.formulas or self._typed:
            changes = {**self._entered, **self._results.values}
            for row, column in self._saved_arrays(name):
                rows[row][column] = ""
            for (sheet, (row, column)), value in changes.items():
                if sheet == name:
                    rows[row][column] = value
        return rows

    def unknown_in(self, name: str) -> dict[Position, str]:
        unknown = self._results.unknown if self.package.layout(name).formulas else {}
        return {position: why for (sheet, position), why in unknown.items() if sheet == name}

    def formulas_in(self, name: str) -> dict[Position, str]:
        """An array formula is in each cell that it fills."""
        found: dict[Position, str] = {}
        for position, formula in self.package.layout(name).formulas.items():
            box = self._results.boxes.get((name, position)) or Box.at(position)
            found |= dict.fromkeys(box.positions(), f"={formula.text}")
        return found

    @cached_property
    def _entered(self) -> dict[Place, Value]:
        typed = self._typed.items()
        return {place: typed_value(text) for place, text in typed if not text.startswith("=")}

    @cached_property
    def _results(self) -> Results:
        layouts = {name: self.package.layout(name) for name in self.every_sheet}
        formulas = {
            (name, position): formula
            for name, layout in layouts.items()
            for position, formula in layout.formulas.items()
            if (name, position) not in self._typed
        }
        formulas |= {p: Formula(text[1:]) for p, text in self._typed.items() if text[:1] == "="}
        uses_saved = self._trusted and not self._typed and not self._vary
        with reading_as(KIND):
            inputs = Inputs(
                formulas,
                self._constants,
                layouts,
                self.package.names(),
                self.package.iterates,
                max((row for _, (row, _) in self._typed), default=0),
                max(_MIN_SPILLED, self.package.max_cells),
                self._saved if uses_saved else None,
            )
            return calculate(inputs)

    def _saved_arrays(self, name: str) -> set[Position]:
        """The cells that array formulas filled when it was saved."""
        layout = self.package.layout(name)
        boxes = [formula.box for formula in layout.formulas.values() if formula.box]
        boxes = [
            Box(*b[:2], min(b.bottom, layout.height), min(b.right, layout.width)) for b in boxes
        ]
        return {position for box in boxes for position in box.positions()}

    def _saved(self, places: Collection[Place]) -> dict[Place, Value]:
        wanted = defaultdict(list)
        for sheet, (row, column) in places:
            wanted[sheet, row].append(column)
        saved = {
            (sheet, (number, column)): _as_value(row[column - 1])
            for sheet in {sheet for sheet, _ in places}
            for number, row in enumerate(self.package.rows(sheet), 1)
            for column in wanted.get((sheet, number), ())
            if column <= len(row) and row[column - 1] != ""
        }
        return saved if any(saved.values()) else {}  # Some libraries save 0 for every formula.

    def _constants(self, name: str) -> Rows:
        layout = self.package.layout(name)
        others: dict[int, dict[int, Value | None]] = defaultdict(dict)
        for (row, column), error in layout.errors.items():
            others[row][column] = error
        for row, column in (*layout.formulas, *self._saved_arrays(name)):
            others[row][column] = None
        for sheet, (row, column) in self._typed:
            if sheet == name:
                others[row][column] = self._entered.get((sheet, (row, column)))
        for number, saved in _numbered(self.package.rows(name), others):
            cells = {n: _as_value(value) for n, value in enumerate(saved, 1) if value != ""}
            for column, value in others.get(number, {}).items():
                cells.pop(column, None)
                cells |= {} if value is None or value == "" else {column: value}
            if self._vary:
                varied = {column: self._vary(value) for column, value in cells.items()}
                cells = {column: value for column, value in varied.items() if value is not None}
            yield number, cells


class Sheet:
    def __init__(self, book: Workbook, name: str) -> None:
        self._book, self._package, self.name = book, book.package, name

    def __bool__(self) -> bool:
        layout = self._package.layout(self.name)
        return bool(layout.formulas) or self._package.grid(self.name).start is not None

    @property
    def hidden_rows(self) -> Container[int]:
        return self._package.layout(self.name).hidden_rows

    @property
    def hidden_columns(self) -> Container[int]:
        return self._package.layout(self.name).hidden_columns

    @cached_property
    def formats(self) -> dict[Position, str]:
        """The number formats of its cells, but for General."""
        return self._package.formats_in(self.name)

    @cached_property
    def units(self) -> dict[Position, str]:
        """The per cent signs and currencies that cells' formats show."""
        return self._package.units_in(self.name)

    def cells(self) -> Iterator[tuple[Position, Cell]]:
        """Those that are not empty, row by row, keeping none."""
        layout, book = self._package.layout(self.name), self._book
        formulas, unknown = book.formulas_in(self.name), book.unknown_in(self.name)
        is_shown, merges = self.name in book.sheets, sorted(layout.merges, reverse=True)
        open_merges: list[Box] = []
        for row, values in enumerate(self._values(), 1):
            while merges and merges[-1].top <= row:
                open_merges.append(merges.pop())
            open_merges = [box for box in open_merges if box.bottom >= row]
            is_hidden = not is_shown or row in layout.hidden_rows
            for column, value in enumerate(values, 1):
                position = row, column
                if value == "" and position not in formulas:
                    continue
                is_covered = any(b.holds(*position) and b[:2] != position for b in open_merges)
                shows_nothing = layout.formats.get(position, "").startswith(";;")
                yield (
                    position,
                    Cell(
                        "" if position in unknown else _text(value),
                        type(value) in (float, int) and position not in unknown,
                        formulas.get(position),
                        is_hidden or is_covered or shows_nothing or column in layout.hidden_columns,
                        isinstance(value, Error) and position not in unknown,
                        unknown.get(position),
                    ),
                )

    def as_csv(
        self, wanted: Collection[str] = (), *, hidden: bool = False, units: bool = False
    ) -> str:
        """With a line for each row, so that messages can name it. Uncalculated cells are empty."""
        return csv_text(self.table(wanted, hidden, units))

    def table(
        self, wanted: Collection[str] = (), hidden: bool = False, units: bool = False
    ) -> Iterator[list[str]]:
        """Unless `hidden` is set, a hidden row is empty, and a hidden column is left out.

        With `units`, a number has the one that its format shows, as in 12.5% or 3.5 €.
        """
        layout = self._package.layout(self.name)
        rows = self._texts(wanted, hidden, units)
        if hidden or not (layout.hidden_rows or layout.hidden_columns):
            return rows
        return (
            []
            if number in layout.hidden_rows
            else list(compress(row, (n + 1 not in layout.hidden_columns for n in range(len(row)))))
            for number, row in enumerate(rows, 1)
        )

    def every_row(self) -> Iterator[list[str]]:
        """With what is hidden, or covered by a merge."""
        return (list(map(_text, row)) for row in self._values())

    def uncalculated(self, wanted: Collection[str] = ()) -> Uncalculated | None:
        """Of the cells that are seen, and are under one of the `wanted` names if there are any."""
        layout, names = self._package.layout(self.name), {fold(name) for name in wanted}
        unknown = self._book.unknown_in(self.name)
        named: set[int] = set()
        found = []
        for row, texts in enumerate(self._texts(wanted, False) if unknown else (), 1):
            for column, text in enumerate(texts, 1):
                is_hidden = row in layout.hidden_rows or column in layout.hidden_columns
                if (row, column) in unknown and not is_hidden and (column in named or not names):
                    found.append((row, column))
                named |= {column} if fold(text) in names else set()
        if not found:
            return None
        why = f"has, in {Address(self.name, found[0])}, {unknown[found[0]]}"
        return Uncalculated(len({row for row, _ in found}), why)

    def _texts(
        self, wanted: Collection[str], hidden: bool, units: bool = False
    ) -> Iterator[list[str]]:
        layout, shown = self._package.layout(self.name), self.units if units else {}
        blank: dict[int, list[int]] = defaultdict(list)
        for (row, column), code in layout.formats.items():
            blank[row] += [column] * (code.startswith(";;") and not hidden)
        for row, column in self._book.unknown_in(self.name):
            blank[row].append(column)

        def rows() -> Iterator[list[str]]:
            for number, values in enumerate(self._values(), 1):
                texts = list(map(_text, values))
                for index, value in enumerate(values) if shown else ():
                    if type(value) in (float, int) and (unit := shown.get((number, index + 1))):
                        texts[index] = _with_unit(texts[index], unit)
                for column in blank.get(number, ()):
                    texts[column - 1 : column] = [""]
                yield texts

        return unmerged(rows(), layout.merges, wanted) if layout.merges else rows()

    def _values(self) -> Iterator[list[Any]]:
        """Every row from the first, all of one length."""
        layout, grid = self._package.layout(self.name), self._package.grid(self.name)
        calculated = self._book.calculated_in(self.name)
        width = max([grid.end[1] + 1 if grid.end else 0, *map(max, calculated.values())])
        self._package.refuse_far_out(max(calculated, default=0), width)
        codes: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for (row, column), code in layout.formats.items():
            codes[row] += [(column - 1, len(code))] * (is_notable(code) and code[0] == "0")
        for number, values in _numbered(self._package.rows(self.name), calculated):
            values += [""] * (width - len(values))  # noqa: PLW2901
            for column, value in calculated.get(number, {}).items():
                values[column - 1] = _formatted(value, self._format_at(layout, (number, column)))
            for index, digits in codes.get(number, ()):
                if index < width and type(code := values[index]) is float and code.is_integer():
                    values[index] = f"{code:0{digits}.0f}"
            yield values

    def _format_at(self, layout: Layout, position: Position) -> str:
        if position in layout.formulas or position in layout.errors:
            return layout.formats.get(position, "General")
        return self.formats.get(position, "General")


def _numbered(rows: Iterator[list[Any]], more: Collection[int]) -> Iterator[tuple[int, list[Any]]]:
    """Followed by empty rows, up to the last of `more`."""
    number = 0
    for number, row in enumerate(rows, 1):
        yield number, row
    for later in range(number + 1, max(more, default=0) + 1):
        yield later, []


def _as_value(saved: Any) -> Value:
    """A date is a count of days."""
    if isinstance(saved, Value):
        return saved
    from openpyxl.utils.datetime import to_excel

    as_days: Callable[[object], float] = to_excel
    return float(saved if isinstance(saved, int) else as_days(saved))


def _formatted(value: Value, number_format: str) -> object:
    if type(value) is float and number_format != "General" and _is_date(number_format):
        from openpyxl.styles.numbers import is_timedelta_format
        from openpyxl.utils.datetime import from_excel

        with contextlib.suppress(OverflowError, ValueError):
            return from_excel(value, timedelta=is_timedelta_format(number_format))
    return value


@cache
def _is_date(number_format: str) -> bool:
    from openpyxl.styles.numbers import is_date_format

    return is_date_format(number_format)


def _with_unit(number: str, unit: str) -> str:
    return f"{Decimal(number).scaleb(2):f}%" if unit == PERCENT else f"{number} {unit}"


def _text(value: Any) -> str:
    kind = type(value)
    if kind is float:
        # Spreadsheets show 15 digits, and binary fractions differ beyond them. Long ids do not.
        return f"{value:.0f}" if 1e15 <= abs(value) < 2**53 else f"{value + 0:.15g}"
    if kind is str:
        return value.strip()  # type: ignore[no-any-return]
    if kind is bool:
        return str(value).upper()
    if kind is datetime.datetime:
        nearest = value + datetime.timedelta(seconds=0.5 * (value.year < datetime.MAXYEAR))
        return str(nearest.isoformat(" ", "seconds")).removesuffix(" 00:00:00")
    if kind is datetime.time:
        return _text(datetime.datetime.combine(datetime.date.min, value))[11:] or "00:00:00"
    if kind is datetime.timedelta:
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)
