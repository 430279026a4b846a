"""The `workbook` check: cells of an xlsx file, recalculated, and the formulas behind them."""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, product
from typing import NamedTuple

from pydantic import Field

from worktrial.core.agent import ShellText
from worktrial.core.check import Convention, FileCheckSettings, Margin, Words
from worktrial.core.errors import SettingError
from worktrial.core.marks import Location, Mark, MarkKind
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import shorten
from worktrial.files.dates import STARTS_YEAR_LAST, Order, date_order
from worktrial.files.delimited import fold
from worktrial.files.errors import BadFile, CannotRead, as_input_error
from worktrial.files.formula_syntax import LAST_COLUMN, LAST_ROW, Box, Position
from worktrial.files.office import unpacked_size
from worktrial.files.units import PERCENT, units_agree
from worktrial.files.values import EXACT, Style, Tolerance, read_value
from worktrial.files.xlsx import Address, Cell, Sheet, Workbook, read_workbook, unpacked_limit
from worktrial.files.xlsx_parts import KIND, Value
from worktrial.grading import conventions
from worktrial.grading.labels import are_years, is_label
from worktrial.grading.outputs import marked, output_file, tally
from worktrial.grading.worker import capped_verdict

_RANGE = re.compile(r"\$?[A-Z]{1,3}\$?[1-9]\d{0,6}(?::\$?[A-Z]{1,3}\$?[1-9]\d{0,6})?")
# A cell, a whole column, or a name that is no function. Without one, as in =118, it is a constant.
_REFERS = re.compile(r"(?<![\w.])(?!(?:TRUE|FALSE)\b)[^\W\d][\w.]*+(?!\()|\d:\$?\d", re.IGNORECASE)
_WHOLE_SHEET = Box(1, 1, LAST_ROW, LAST_COLUMN)
_EMPTY = Cell()
_YEAR_LAST = re.compile(STARTS_YEAR_LAST)


class WorkbookSettings(FileCheckSettings):
    cells: Words = Field(default_factory=list)
    formulas: bool = False
    what_if: dict[str, ShellText] = Field(default_factory=dict)
    tolerance: Margin = 0.0
    relative_tolerance: Margin = 0.0


class _Pair(NamedTuple):
    address: Address
    wanted: Cell
    found: Cell


class _Mistake(NamedTuple):
    kind: MarkKind
    words: str  # To follow the cell's address.
    pair: _Pair


@dataclass
class _Findings:
    orders: Callable[[], tuple[Order | None, Order | None]]  # Of both books' dates in text.
    mistakes: dict[Address, _Mistake] = field(default_factory=dict)
    extra: list[_Pair] = field(default_factory=list)
    unknown: dict[Address, _Pair] = field(default_factory=dict)


class WorkbookCheck:
    settings_model = WorkbookSettings

    def __init__(self, settings: WorkbookSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._tolerance = Tolerance.of(settings.tolerance, settings.relative_tolerance)
        self._reference = settings.reference_in(hidden)
        with as_input_error(self._reference):
            book = read_workbook(self._reference, trusted=True)
            self._size = unpacked_size(self._reference, KIND)
            self._typed = {}
            for name, typed in settings.what_if.items():
                sheet, box = _range(book, name, "what_if")
                self._typed[Address(sheet, box[:2])] = typed
            self._ranges: dict[str, list[Box]] = {}
            for sheet, box in (_range(book, one, "cells") for one in settings.cells or book.sheets):
                self._ranges.setdefault(sheet, []).append(box)
            self._hidden_sheets = book.every_sheet.keys() - book.sheets.keys()
            self._sheets, self._count = self._survey(book)
            self._labels = self._labels_in(book) if any(self._tolerance) else set()

    def _labels_in(self, book: Workbook) -> set[Address]:
        """A tolerance is meant for years and ids only where there is nothing else."""
        labels = {
            Address(name, at) for name in self._sheets for at in _labels(book.every_sheet[name])
        }
        numbers = (pair.address for pair in self._pairs(book, None) if pair.wanted.is_number)
        return set() if labels.issuperset(numbers) else labels

    def _survey(self, book: Workbook) -> tuple[list[str], int]:
        """The sheets that have cells to check, and how many. Refuses what could not work."""
        sheets, count, is_changed = {}, 0, False
        changed = book.with_typed(self._typed) if self._typed else None
        for address, cell, after in self._pairs(book, changed):
            if not self._is_expected(address, cell):
                continue
            for one in (cell, after):
                if one.unknown:
                    raise SettingError("reference", f"has, in {address}, {one.unknown}.")
                if one.formula and one.is_error:
                    message = f"{address} of the reference works out as {one.text}."
                    raise SettingError("reference", f"{message} Mend its formula.")
            sheets[address.sheet] = count = count + 1
            is_changed |= after.text != cell.text
        if not count:
            raise SettingError("cells", "are all empty in the reference. Name others.")
        if changed and not is_changed:
            raise SettingError("what_if", "changes none of the cells that are checked.")
        return list(sheets), count

    def conventions(self) -> list[Convention]:
        live = self._settings.formulas or self._typed
        sheets = conventions.named("sheet", self._sheets)
        return [*sheets, conventions.LAYOUT] + ([conventions.FORMULAS] if live else [])

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading, self._size)

    def _compare(self, submission: Submission) -> Verdict:
        room = unpacked_limit(self._size)
        book = read_workbook(output_file(submission, self._settings.output, room), room)
        reference = read_workbook(self._reference, trusted=True)
        findings, right, live = _Findings(cache(partial(_orders, book, reference))), set(), {}
        for pair in self._pairs(reference, book):
            address, wanted, found = pair
            if not self._is_expected(address, wanted):
                if found.unknown and not found.is_hidden:
                    findings.unknown[address] = pair
                elif found.text and not found.is_hidden and not wanted.text:
                    findings.extra.append(pair)
            elif self._settings.formulas and _is_live(wanted) and not _is_live(found):
                mistake = None if found.unknown else self._difference(pair, findings)
                typed = _Mistake("typed", ": a typed value, expected a formula", pair)
                findings.mistakes[address] = mistake or typed
            elif self._is_right(pair, findings):
                if self._typed:
                    right.add(address)
                is_figure = wanted.is_number and wanted.text != "0"
                if self._settings.formulas and is_figure and _is_live(wanted):
                    live[address] = pair
        findings.mistakes |= self._in_other_currencies(reference, book)
        for address in self._constant(live, reference, book):
            words = ": its formula gives the same value whatever the inputs"
            findings.mistakes[address] = _Mistake("typed", words, live[address])
        if right:
            what_if = ", ".join(f"{cell} = {typed}" for cell, typed in self._typed.items())
            changed = (one.with_typed(self._typed) for one in (reference, book))
            for pair in self._pairs(*changed):
                if pair.address in right and pair.address not in findings.mistakes:
                    self._is_right(pair, findings, f" with {shorten(what_if, 80)}")
        return self._verdict(findings, book)

    def _in_other_currencies(self, reference: Workbook, book: Workbook) -> dict[Address, _Mistake]:
        """Cells whose format shows one currency, where the reference's shows another."""
        pairs = product(*(one.units - {PERCENT} for one in (book, reference)))
        clashes = {pair for pair in pairs if not units_agree(*pair)}
        mistakes = {}
        for pair in self._pairs(reference, book) if clashes else ():
            address, wanted, found = pair
            if wanted.is_number and found.is_number and self._is_expected(address, wanted):
                sheets = (
                    one.every_sheet[_named(one, address.sheet) or ""] for one in (book, reference)
                )
                given, right = (sheet.units.get(address.position) for sheet in sheets)
                if (given, right) in clashes:
                    words = f": it is shown in {given}, expected {right}"
                    mistakes[address] = _Mistake("wrong", words, pair)
        return mistakes

    def _verdict(self, findings: _Findings, book: Workbook) -> Verdict:
        """What cannot be calculated leaves it without a score only if all else is right."""
        if findings.unknown and not findings.mistakes and not findings.extra:
            address, pair = next(iter(findings.unknown.items()))
            raise CannotRead(f"has, in {address}, {pair.found.unknown}")
        unproven = sorted(findings.unknown.keys() - findings.mistakes.keys())
        mistakes = [
            *findings.mistakes.values(),
            *(_Mistake("extra", " should be empty", pair) for pair in findings.extra),
            *(
                _Mistake("uncalculated", " could not be calculated", findings.unknown[address])
                for address in unproven
            ),
        ]
        absent = [self._no_sheet(name) for name in self._sheets if not _named(book, name)]
        said = [mark.message for mark in absent] + list(map(_said, mistakes))
        right = max(self._count - len(findings.mistakes) - len(unproven), 0)
        verdict = tally(right, self._count, "cell", said, len(findings.extra))
        return marked(verdict, chain(absent, (self._mark(m, book) for m in mistakes)), len(said))

    def _no_sheet(self, name: str) -> Mark:
        files = self._settings.output, self._settings.reference_name
        at, theirs = (Location(file=file, sheet=name) for file in files)
        return Mark(kind="missing", message=f"there is no sheet '{name}'", at=at, reference=theirs)

    def _mark(self, mistake: _Mistake, book: Workbook) -> Mark:
        (sheet, (row, column)), wanted, found = mistake.pair
        theirs = Location(file=self._settings.reference_name, sheet=sheet, line=row, column=column)
        own = {"file": self._settings.output, "sheet": _named(book, sheet) or sheet}
        is_about_formula = mistake.kind in ("typed", "uncalculated")
        got, expected = ((is_about_formula and c.formula) or c.text for c in (found, wanted))
        return Mark(
            kind=mistake.kind,
            message=_said(mistake),
            at=theirs.model_copy(update=own),
            reference=theirs,
            got=got or None,
            expected=expected or None,
        )

    def _is_right(self, pair: _Pair, findings: _Findings, suffix: str = "") -> bool:
        if pair.found.is_hidden and not pair.wanted.is_hidden:
            findings.mistakes[pair.address] = _Mistake("hidden", ": it is hidden", pair)
        elif pair.found.unknown:
            findings.unknown[pair.address] = pair
        elif mistake := self._difference(pair, findings):
            # With other inputs, its values are not those that the cell shows.
            cells = _Pair(pair.address, _EMPTY, _EMPTY) if suffix else pair
            findings.mistakes[pair.address] = _Mistake(mistake.kind, mistake.words + suffix, cells)
        else:
            return True
        return False

    def _constant(
        self, live: dict[Address, _Pair], reference: Workbook, book: Workbook
    ) -> list[Address]:
        """Those such as =20+0*A1, which stay the same where the reference's follow its inputs."""
        for vary in (_nudged, _emptied):
            if live:
                varied = self._pairs(reference.with_inputs(vary), book.with_inputs(vary))
                live = {
                    address: before
                    for address, wanted, found in varied
                    if (before := live.get(address))
                    and wanted.text != before.wanted.text
                    and found.text == before.found.text
                }
        return list(live)

    def _pairs(self, first: Workbook, second: Workbook | None) -> Iterator[_Pair]:
        """The cells within the ranges that either has. Large sheets are never held whole."""
        for sheet, boxes in self._ranges.items():
            ours, theirs = (_cells(book, sheet, boxes) for book in (first, second))
            other = next(theirs, None)
            for position, cell in ours:
                while other and other[0] < position:
                    yield _Pair(Address(sheet, other[0]), _EMPTY, other[1])
                    other = next(theirs, None)
                if other and other[0] == position:
                    yield _Pair(Address(sheet, position), cell, other[1])
                    other = next(theirs, None)
                else:
                    yield _Pair(Address(sheet, position), cell, _EMPTY)
            while other:
                yield _Pair(Address(sheet, other[0]), _EMPTY, other[1])
                other = next(theirs, None)

    def _is_expected(self, address: Address, wanted: Cell) -> bool:
        """What the reference hides is its own working, unless `cells` asks for it."""
        if wanted.is_hidden and address.sheet not in self._hidden_sheets:
            boxes = (box for box in self._ranges[address.sheet] if box != _WHOLE_SHEET)
            if not any(box.holds(*address.position) for box in boxes):
                return False
        return bool(wanted.text or wanted.unknown)

    def _difference(self, pair: _Pair, findings: _Findings) -> _Mistake | None:
        address, wanted, found = pair
        if found.text == wanted.text:
            return None
        is_dated = _YEAR_LAST.match(found.text) or _YEAR_LAST.match(wanted.text)
        own, tasks = findings.orders() if is_dated else (None, None)
        given = read_value(found.text, Style(order=own or tasks))
        right = read_value(wanted.text, Style(order=tasks))
        is_exact = address in self._labels and "." not in found.text
        if (EXACT if is_exact else self._tolerance).accepts(given, right):
            return None
        if right.number is None and given.text.casefold() == right.text.casefold():
            return None
        words = f": {_show(found)}, expected {_show(wanted)}"
        return _Mistake("wrong" if found.text else "missing", words, pair)


def _said(mistake: _Mistake) -> str:
    return f"{mistake.pair.address}{mistake.words}"


def _orders(book: Workbook, reference: Workbook) -> tuple[Order | None, Order | None]:
    own, tasks = (
        date_order(cell.text for sheet in one.sheets.values() for _, cell in sheet.cells())
        for one in (book, reference)
    )
    return own, tasks


def _labels(sheet: Sheet) -> Iterator[Position]:
    """Whole numbers that name things: under such a heading, or years beside `Year` or in a run."""
    above: dict[int, tuple[int, str]] = {}  # By column: its last filled row, and its heading.
    years: dict[Position, int] = {}
    left = 0, ""
    for (row, column), cell in sheet.cells():
        last, heading = above.get(column, (0, ""))
        heading = cell.text if not cell.is_number else heading if last == row - 1 else ""
        above[column] = row, heading
        if not cell.is_number:
            left = row, cell.text
        elif cell.text.isdecimal():
            number = int(cell.text)
            if is_label(heading, number, number, beside_fractions=False):
                yield row, column
            elif are_years(number, number):
                years[row, column] = number
                if left[0] == row and is_label(left[1], number, number, beside_fractions=False):
                    yield row, column
                for before in ((row - 1, column), (row, column - 1)):
                    if abs(years.get(before, 0) - number) == 1:
                        yield from (before, (row, column))


def _nudged(value: Value) -> Value:
    return value * random.Random(value).uniform(1.2, 1.8) + 1 if type(value) is float else value


def _emptied(value: Value) -> None:
    return None


def _named(book: Workbook, name: str) -> str | None:
    return next((own for own in book.every_sheet if fold(own) == fold(name)), None)


def _cells(book: Workbook | None, sheet: str, boxes: list[Box]) -> Iterator[tuple[Position, Cell]]:
    if book and (name := _named(book, sheet)):
        is_whole = _WHOLE_SHEET in boxes
        for position, cell in book.every_sheet[name].cells():
            if is_whole or any(box.holds(*position) for box in boxes):
                yield position, cell


def _is_live(cell: Cell) -> bool:
    return bool(cell.formula and _REFERS.search(re.sub(r'"[^"]*"', "", cell.formula)))


def _show(cell: Cell) -> str:
    return cell.text if cell.is_number else repr(shorten(cell.text, 40)) if cell.text else "empty"


def _range(book: Workbook, written: str, setting: str) -> tuple[str, Box]:
    """From Summary!B2:C9, Summary!B2, B2 on the first sheet, or Summary for all of it."""
    if setting == "cells" and (whole := _named(book, written)):
        return whole, _WHOLE_SHEET
    sheet, _, cells = written.rpartition("!")
    if not _RANGE.fullmatch(cells.upper()):
        raise SettingError(setting, f"'{written}' should look like Summary!B2 or Summary!B2:C9.")
    try:
        return book.name_of(sheet.strip("'") or next(iter(book.sheets), "")), Box.of(cells)
    except BadFile as error:
        raise SettingError(setting, f"the reference {error}.") from None
