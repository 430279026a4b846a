"""The `workbook` check: cells of an xlsx file, recalculated, and the formulas behind them."""

import re
from collections.abc import Iterator

from pydantic import Field

from worktrial.core.agent import ShellText
from worktrial.core.check import Convention, FileCheckSettings, Margin, Words
from worktrial.core.errors import SettingError
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import composed, shorten
from worktrial.core.units import MB
from worktrial.files.delimited import fold
from worktrial.files.errors import BadFile
from worktrial.files.formulas import is_error
from worktrial.files.numbers import parse_number
from worktrial.files.xlsx import Address, Cell, Position, Workbook, read_workbook
from worktrial.grading import conventions, matching
from worktrial.grading.matching import Tolerance
from worktrial.grading.outputs import output_file, reading_reference, tally
from worktrial.grading.tables import MOST_WORKBOOK, room_for_workbook
from worktrial.grading.worker import capped_verdict

_RANGE = re.compile(r"\$?([A-Z]{1,3})\$?([1-9]\d{0,6})(?::\$?([A-Z]{1,3})\$?([1-9]\d{0,6}))?")
# A cell, a whole column, or a name that is no function. Without one, as in =118, it is a constant.
_REFERS = re.compile(r"(?<![\w.])(?!(?:TRUE|FALSE)\b)[^\W\d][\w.]*+(?!\()", re.IGNORECASE)


class WorkbookSettings(FileCheckSettings):
    cells: Words = Field(default_factory=list)
    formulas: bool = False
    what_if: dict[str, ShellText] = Field(default_factory=dict)
    tolerance: Margin = 0.0
    relative_tolerance: Margin = 0.0


class WorkbookCheck:
    settings_model = WorkbookSettings

    def __init__(self, settings: WorkbookSettings, hidden: Hidden) -> None:
        self._settings = settings
        # Two right formulas may add in another order, and differ in their last digits.
        self._tolerance = Tolerance.of(settings.tolerance, settings.relative_tolerance or 1e-12)
        path = settings.reference_in(hidden)
        with reading_reference(path):
            book = read_workbook(path, MOST_WORKBOOK, trusted=True)
            self._changes = {
                Address(*_range(book, name, "what_if")[:2]): typed
                for name, typed in settings.what_if.items()
            }
            changed = read_workbook(path, MOST_WORKBOOK, self._changes) if self._changes else book
            self._most_unpacked = room_for_workbook(path)
        self._ranges = [_range(book, name, "cells") for name in settings.cells or book.sheets]
        self._expected = dict(self._cells_of(book))
        self._changed = {address: _cell(changed, address) for address in self._expected}
        if not self._expected:
            raise SettingError("cells", "are all empty in the reference. Name others.")
        for address, cell in (*self._expected.items(), *self._changed.items()):
            if cell.formula and is_error(cell.text):
                message = f"{address} of the reference works out as {cell.text}. Mend its formula."
                raise SettingError("reference", message)
        if self._changes and self._changed == self._expected:
            raise SettingError("what_if", "changes none of the cells that are checked.")

    def conventions(self) -> list[Convention]:
        live = self._settings.formulas or self._changes
        sheets = conventions.named("sheet", (address.sheet for address in self._expected))
        return [*sheets, conventions.LAYOUT] + ([conventions.FORMULAS] if live else [])

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading.submission)

    def _compare(self, submission: Submission) -> Verdict:
        path = output_file(submission, self._settings.output, 64 * MB)
        book = read_workbook(path, self._most_unpacked)
        changed = read_workbook(path, self._most_unpacked, self._changes) if self._changes else None
        mistakes = []
        for address, wanted in self._expected.items():
            mistake = self._difference(found := _cell(book, address), wanted)
            if not mistake and self._settings.formulas and _is_live(wanted) and not _is_live(found):
                mistake = "a typed value, expected a formula"
            if not mistake and changed:
                mistake = self._difference(_cell(changed, address), self._changed[address])
                what_if = ", ".join(f"{cell} = {typed}" for cell, typed in self._changes.items())
                mistake = mistake and f"{mistake} with {shorten(what_if, 80)}"
            if mistake:
                mistakes.append(f"{address}: {mistake}")
        right = len(self._expected) - len(mistakes)
        extra = [address for address, _ in self._cells_of(book) if address not in self._expected]
        mistakes += [f"{address} should be empty" for address in extra]
        sheets = dict.fromkeys(address.sheet for address in self._expected)
        absent = [f"there is no sheet '{name}'" for name in sheets if not _sheet(book, name)]
        return tally(right, len(self._expected), "cell", absent + mistakes, len(extra))

    def _cells_of(self, book: Workbook) -> Iterator[tuple[Address, Cell]]:
        for sheet, (top, left), (bottom, right) in self._ranges:
            for (row, column), cell in book.sheets.get(_sheet(book, sheet) or "", {}).items():
                if top <= row <= bottom and left <= column <= right and cell.text:
                    yield Address(sheet, (row, column)), cell

    def _difference(self, found: Cell, wanted: Cell) -> str | None:
        if wanted.is_number:
            given, right = (
                matching.Cell(cell.text, parse_number(cell.text, ".")) for cell in (found, wanted)
            )
            same = self._tolerance.accepts(given, right)
        else:
            same = composed(found.text).casefold() == composed(wanted.text).casefold()
        return None if same else f"{_show(found)}, expected {_show(wanted)}"


def _sheet(book: Workbook, name: str) -> str | None:
    return next((own for own in book.sheets if fold(own) == fold(name)), None)


def _cell(book: Workbook, address: Address) -> Cell:
    return book.sheets.get(_sheet(book, address.sheet) or "", {}).get(address.position, Cell())


def _is_live(cell: Cell) -> bool:
    return _REFERS.search(re.sub(r'"[^"]*"', "", cell.formula or "")) is not None


def _show(cell: Cell) -> str:
    return cell.text if cell.is_number else repr(shorten(cell.text, 40)) if cell.text else "empty"


def _range(book: Workbook, written: str, setting: str) -> tuple[str, Position, Position]:
    """From Summary!B2:C9, Summary!B2, B2 on the first sheet, or Summary for all of it."""
    from openpyxl.utils import column_index_from_string as column

    if setting == "cells" and (whole := _sheet(book, written)):
        return whole, (1, 1), (2**20, 2**14)
    sheet, _, cells = written.rpartition("!")
    if not (match := _RANGE.fullmatch(cells.upper())):
        raise SettingError(setting, f"'{written}' should look like Summary!B2 or Summary!B2:C9.")
    try:
        name = book.name_of(sheet.strip("'") or next(iter(book.sheets), ""))
    except BadFile as error:
        raise SettingError(setting, f"the reference {error}.") from None
    first = int(match[2]), column(match[1])
    return name, first, (int(match[4]), column(match[3])) if match[3] else first
