"""Reads the cells of an xlsx workbook, with its formulas worked out afresh."""

import csv
import datetime
import io
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from worktrial.core.errors import first_few
from worktrial.core.text import shorten
from worktrial.sheets.archive import refuse_larger
from worktrial.sheets.delimited import BadTable, fold

KIND = "an xlsx workbook"
_NOT_IMPLEMENTED = ("#NAME?", "#N/IMPL!", "#ERROR!")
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

    def name_of(self, wanted: str) -> str:
        for name in self.sheets:
            if fold(name) == fold(wanted):
                return name
        has = first_few([shorten(name, 31) for name in self.sheets], 8)
        raise BadTable(f"has no sheet '{wanted}' (it has: {has})")

    def as_csv(self, name: str) -> str:
        """With a line for each row, so that messages can name it."""
        cells = self.sheets[self.name_of(name)]
        height, width = (max((position[axis] for position in cells), default=0) for axis in (0, 1))
        if height * width > _MOST_GRID:
            raise BadTable(f"has cells as far out as row {height:,} and column {width:,}")
        text, empty = io.StringIO(), Cell()
        csv.writer(text, lineterminator="\n").writerows(
            [cells.get((row, column), empty).text for column in range(1, width + 1)]
            for row in range(1, height + 1)
        )
        return text.getvalue()


def read_workbook(
    path: Path, most_bytes: int, changes: Mapping[Address, str] | None = None
) -> Workbook:
    """`changes` are typed into their cells first. `most_bytes` limits its unpacked size."""
    refuse_larger(path, KIND, most_bytes)
    try:
        sheets: dict[str, Sheet] = {}
        for name, position, cell in _cells(path, sheets, saved_values=False):
            sheets[name][position] = _cell_of(cell)
        book = Workbook(sheets)
        if changes or any(cell.formula for sheet in sheets.values() for cell in sheet.values()):
            _recalculate(path, book, changes or {})
    except (BadTable, MemoryError, RecursionError):
        raise
    except BaseException as error:  # The libraries raise all sorts, Rust's panics among them.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
        raise BadTable(f"cannot be read as {KIND} ({shorten(str(error), 100)})") from None
    return book


def _cells(
    path: Path, sheets: dict[str, Sheet], saved_values: bool
) -> Iterator[tuple[str, Position, Any]]:
    """Every cell that is not empty. Each sheet is added to `sheets` as it is reached."""
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        book = load_workbook(file, read_only=True, data_only=saved_values, keep_links=False)
        for sheet in sorted(book.worksheets, key=lambda one: one.sheet_state != "visible"):
            sheets.setdefault(sheet.title, {})
            sheet.reset_dimensions()  # Writers state wrong ones.
            for cell in (cell for row in sheet.iter_rows() for cell in row):
                if cell.value is not None and cell.row and cell.column:
                    yield sheet.title, (cell.row, cell.column), cell


def _cell_of(cell: Any) -> Cell:
    if cell.data_type == "f":
        formula = str(getattr(cell.value, "text", cell.value))
        return Cell(formula=formula, number_format=cell.number_format)
    return _with_value(Cell(number_format=cell.number_format), cell.value)


def _with_value(cell: Cell, value: object) -> Cell:
    if isinstance(value, bool):
        return cell._replace(text=str(value).upper(), is_number=False)
    if isinstance(value, int | float):
        # Spreadsheets show 15 digits, and binary fractions differ beyond them.
        return cell._replace(text=f"{value + 0:.15g}", is_number=True)
    if isinstance(value, datetime.datetime):
        value = value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    return cell._replace(text="" if value is None else str(value).strip(), is_number=False)


def _engine_for(path: Path) -> Any:
    import ironcalc
    from openpyxl import load_workbook

    try:
        return ironcalc.load_from_xlsx(str(path))
    except ironcalc.WorkbookError:  # It wants parts that Excel does without, such as styles.
        with tempfile.NamedTemporaryFile(suffix=".xlsx") as whole, path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):
                load_workbook(file, keep_links=False).save(whole.name)
            return ironcalc.load_from_xlsx(whole.name)


def _recalculate(path: Path, book: Workbook, changes: Mapping[Address, str]) -> None:
    """A program that writes formulas saves no values for them, or any that it likes."""
    from openpyxl.styles.numbers import is_date_format
    from openpyxl.utils.datetime import from_excel

    model = _engine_for(path)
    numbers = {sheet["name"]: n for n, sheet in enumerate(model.get_worksheets_properties())}
    for (sheet, position), typed in changes.items():
        model.set_user_input(numbers[book.name_of(sheet)], *position, typed)
        book.sheets[book.name_of(sheet)][position] = Cell(formula=typed)
    model.evaluate()
    unknown = set()
    for name, cells in book.sheets.items():
        for position, cell in cells.items():
            if cell.formula is not None:
                value: object = model.get_cell_value(numbers[name], *position)
                if isinstance(value, float) and is_date_format(cell.number_format):
                    value = from_excel(value)
                cells[position] = _with_value(cell, value)
                if value in _NOT_IMPLEMENTED:
                    unknown.add((name, position))
    if unknown and not changes:  # For a function that the engine lacks, the saved value must do.
        for name, position, saved in _cells(path, {}, saved_values=True):
            if (name, position) in unknown:
                book.sheets[name][position] = _with_value(book.sheets[name][position], saved.value)
