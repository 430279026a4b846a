"""Reads the cells of an xlsx workbook, with its formulas worked out afresh."""

import contextlib
import csv
import datetime
import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from worktrial.core.errors import first_few
from worktrial.core.text import shorten
from worktrial.files.archive import refuse_larger
from worktrial.files.delimited import fold
from worktrial.files.errors import BadFile
from worktrial.files.formulas import Engine, Place, is_error

KIND = "an xlsx workbook"
_LAST_ROW = 1_048_576
_MOST_SPILLED = 200_000
_MOST_GRID = 20_000_000  # Rows times columns, empty cells included.

Position = tuple[int, int]  # The row and the column, from 1.


class Address(NamedTuple):
    sheet: str
    position: Position

    def __str__(self) -> str:
        from openpyxl.utils import get_column_letter

        return f"{self.sheet}!{get_column_letter(self.position[1])}{self.position[0]}"


class Cell(NamedTuple):
    text: str = ""  # Dates are as in 2026-03-31, and numbers have a decimal point.
    is_number: bool = False
    formula: str | None = None
    number_format: str = "General"


Sheet = dict[Position, Cell]


@dataclass(frozen=True)
class Workbook:
    sheets: dict[str, Sheet]  # Those that are shown come first.
    merges: dict[str, list[tuple[int, int, int]]]  # Down a column: it, and the top and bottom row.

    def name_of(self, wanted: str) -> str:
        for name in self.sheets:
            if fold(name) == fold(wanted):
                return name
        has = first_few([shorten(name, 31) for name in self.sheets], 8)
        raise BadFile(f"has no sheet '{wanted}' (it has: {has})")

    def as_csv(self, name: str) -> str:
        """With a line for each row, so that messages can name it."""
        cells = dict(self.sheets[name := self.name_of(name)])
        height, width = (max((position[axis] for position in cells), default=0) for axis in (0, 1))
        if height * width > _MOST_GRID:
            raise BadFile(f"has cells as far out as row {height:,} and column {width:,}")
        for column, top, bottom in self.merges[name]:  # One label, for all the rows beside it.
            if label := cells.get((top, column)):
                cells |= {(row, column): label for row in range(top, min(bottom, height) + 1)}
        text, empty = io.StringIO(), Cell()
        csv.writer(text, lineterminator="\n").writerows(
            [cells.get((row, column), empty).text for column in range(1, width + 1)]
            for row in range(1, height + 1)
        )
        return text.getvalue()


def read_workbook(
    path: Path,
    most_bytes: int,
    changes: Mapping[Address, str] | None = None,
    *,
    trusted: bool = False,
) -> Workbook:
    """`most_bytes` limits its unpacked size, and `changes` are typed into their cells first.

    The values saved for the formulas of a `trusted` file are taken as they are.
    """
    refuse_larger(path, KIND, most_bytes)
    try:
        with _opened(path, saved_values=False) as source:
            shown_first = sorted(source.worksheets, key=lambda one: one.sheet_state != "visible")
            sheets = {sheet.title: _cells_of(sheet) for sheet in shown_first}
            book = Workbook(sheets, {sheet.title: _merges_of(sheet) for sheet in shown_first})
        _recalculate(path, book, changes or {}, trusted)
    except (BadFile, MemoryError, RecursionError):
        raise
    except BaseException as error:  # The libraries raise all sorts, Rust's panics among them.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        raise BadFile(f"cannot be read as {KIND} ({shorten(str(error), 100)})") from None
    return book


@contextlib.contextmanager
def _opened(path: Path, saved_values: bool) -> Iterator[Any]:
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        yield load_workbook(file, read_only=True, data_only=saved_values, keep_links=False)


def _filled(sheet: Any) -> Iterator[tuple[Position, Any]]:
    sheet.reset_dimensions()  # Writers state wrong ones.
    # It makes up every empty row before the next, whatever number that claims to have.
    for number, row in enumerate(sheet.iter_rows(), start=1):
        if number > _LAST_ROW:
            raise BadFile(f"has a row past {_LAST_ROW:,}, the last that a sheet can have")
        yield from (((cell.row, cell.column), cell) for cell in row if cell.value is not None)


def _cells_of(sheet: Any) -> Sheet:
    from openpyxl.utils import range_boundaries

    cells: Sheet = {}
    spilled: Sheet = {}
    for position, source in _filled(sheet):
        cell = Cell(number_format=source.number_format)
        if source.data_type != "f":
            cells[position] = _with_value(cell, source.value)
        elif isinstance(source.value, str):
            cells[position] = cell._replace(formula=source.value)
        else:  # An array formula, which fills a range.
            left, top, right, bottom = (n or 1 for n in range_boundaries(source.value.ref))
            formula = cell._replace(formula=f"{{{getattr(source.value, 'text', '')}}}")
            filled = product(range(top, bottom + 1), range(left, right + 1))
            spilled |= dict.fromkeys(islice(filled, _MOST_SPILLED), formula)
    return cells | spilled


def _merges_of(sheet: Any) -> list[tuple[int, int, int]]:
    from openpyxl.utils import column_index_from_string

    with sheet._get_source() as part:  # Read as a stream, openpyxl passes them over.
        found = re.findall(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):\1(\d{1,7})"', part.read())
    return [(column_index_from_string(c.decode()), int(a), int(b)) for c, a, b in found]


def _with_value(cell: Cell, value: object) -> Cell:
    if isinstance(value, bool):
        return cell._replace(text=str(value).upper(), is_number=False)
    if isinstance(value, int | float):
        # Spreadsheets show 15 digits, and binary fractions differ beyond them.
        return cell._replace(text=f"{value + 0:.15g}", is_number=True)
    if isinstance(value, datetime.datetime):
        value = value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return cell._replace(text="" if value is None else str(value).strip(), is_number=False)


def _recalculate(path: Path, book: Workbook, changes: Mapping[Address, str], trusted: bool) -> None:
    """A program that writes formulas saves no values for them, or any that it likes."""
    from openpyxl.styles.numbers import is_date_format
    from openpyxl.utils.datetime import from_excel

    formulas = {
        (name, position): cell.formula
        for name, cells in book.sheets.items()
        for position, cell in cells.items()
        if cell.formula
    }
    if not formulas and not changes:
        return
    engine = Engine(path, formulas)
    typed = {(book.name_of(sheet), position): text for (sheet, position), text in changes.items()}
    for place, text in typed.items():
        engine.type_in(place, text)
    values = engine.values([*formulas, *typed])
    doubtful = {
        p for p in formulas if not changes and (trusted or engine.is_doubtful(p, values[p]))
    }
    if saved := _saved_values(path, doubtful) if doubtful else {}:
        for place in saved:
            if not formulas[place].startswith("{"):
                engine.pin(place, saved[place])
        values = engine.values(list(formulas)) | saved
    for (name, position), value in values.items():
        cell = book.sheets[name].get(position, Cell())
        book.sheets[name][position] = _with_value(cell, value)
        if isinstance(value, float) and is_date_format(cell.number_format):
            with contextlib.suppress(OverflowError, ValueError):
                book.sheets[name][position] = _with_value(cell, from_excel(value))


def _saved_values(path: Path, places: set[Place]) -> dict[Place, float | str | bool]:
    from openpyxl.utils.datetime import to_excel

    as_days: Callable[[object], float] = to_excel
    saved: dict[Place, float | str | bool] = {}
    with _opened(path, saved_values=True) as source:
        for sheet in source.worksheets:
            for position, cell in _filled(sheet):
                if (sheet.title, position) in places and not is_error(cell.value):
                    value = as_days(cell.value) if cell.is_date else cell.value
                    saved[sheet.title, position] = float(value) if type(value) is int else value
    return saved if any(saved.values()) else {}  # Some libraries save 0 for every formula.
