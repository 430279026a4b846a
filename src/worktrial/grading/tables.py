"""Opens a reference table and a submitted one, whether each is CSV, TSV or xlsx."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, count, islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from worktrial.core.errors import SettingError, first_few, suggest
from worktrial.core.task import Submission
from worktrial.core.text import shorten
from worktrial.files.columns import AMBIGUOUS, LINE, columns_with, frame_of, mark_of, orders_of
from worktrial.files.delimited import Table, fold, read_table
from worktrial.files.errors import BadFile, as_input_error
from worktrial.files.numbers import Mark, is_ambiguous
from worktrial.files.office import is_archive, unpacked_size
from worktrial.files.units import PERCENT, unit_in_name
from worktrial.files.values import Style, read_value
from worktrial.files.xlsx import Sheet, Uncalculated, Workbook, read_workbook, unpacked_limit
from worktrial.files.xlsx_parts import KIND
from worktrial.grading.labels import holds_codes
from worktrial.grading.outputs import (
    form_of,
    output_file,
    output_limit,
    read_output,
    read_reference,
)
from worktrial.grading.row_marks import Source
from worktrial.grading.rows import Expected, Rows

_SOURCE_SHEET = re.compile(r"\b(raw|source|input|original|data|before)\b")
_RESULT_SHEET = re.compile(
    r"\b(results?|summary|output|answers?|final|report|clean(ed)?|corrected|updated|after)\b"
)
_APPENDIX = r"(?i)^(notes?|assumptions?|method(ology)?|legend|sources?):?$"
_ROWS_SEEN = 100
_XLSX_PER_CSV = 20  # The bytes that a short cell takes in each.


class _Opened(NamedTuple):
    table: Table
    uncalculated: Uncalculated | None = None
    sheet: Sheet | None = None


@dataclass(frozen=True)
class _Form:
    """How a reference is saved, for a strict check."""

    encoding: str | None
    delimiter: str
    header: list[str]
    header_line: int


class ReferenceTable:
    def __init__(
        self,
        path: Path,
        key: list[str],
        columns: Sequence[str] = (),
        sheet: str | None = None,
        strict: bool = False,
    ) -> None:
        if path.suffix.lower() in (".xls", ".ods"):
            raise SettingError("reference", "should be CSV, TSV or xlsx. Save it as one of them.")
        self._sheet = sheet
        with as_input_error(path):
            if is_workbook := is_archive(path):
                book = read_workbook(path, trusted=True)
                table, uncalculated, chosen = _table_in(book, sheet, [*key, *columns])
                if uncalculated:
                    raise BadFile(uncalculated.why)
            else:
                table, chosen = read_table(read_reference(path), [*key, *columns]), None
            has_shares = is_workbook and PERCENT in book.units
            self.expected = _expected_of(table, key, columns, is_workbook, strict, has_shares)
            self.source = _source(path.name, table, chosen, self.expected.columns)
            self._unpacked = unpacked_size(path, KIND) if is_workbook else 0
        self.size = len(table.text)
        encoding = form_of(path.read_bytes()) if strict and not is_workbook else None
        self._form = _Form(encoding, table.delimiter, table.header, table.header_line)

    def submitted(self, submission: Submission, name: str) -> tuple[Rows, Source]:
        """The output's rows, with the reference's columns, and where in its file they lie."""
        if name.lower().endswith((".xlsx", ".xlsm")):
            opened = self._in_workbook(submission, name)
        else:
            opened = _Opened(self._in_text(submission, name))
        return self._rows(opened), _source(name, opened.table, opened.sheet, self.expected.columns)

    def _rows(self, opened: _Opened) -> Rows:
        table, uncalculated, sheet = opened
        wanted, is_workbook = self.expected.rows, sheet is not None
        form, found = self._form, (table.delimiter, table.header, table.header_line)
        if wanted.is_strict and found != (form.delimiter, form.header, form.header_line):
            header = shorten(form.delimiter.join(form.header), 200)
            raise BadFile(f"must have exactly {header!r} as line {form.header_line}")
        positions = _positions(table, self.expected.columns)
        frame = frame_of(table)
        if wanted.is_strict:
            return Rows(_chosen(frame, positions), frame[LINE], wanted.styles, True, uncalculated)
        if not uncalculated:
            frame = _without_notes(table, frame, positions, wanted.cells)
        cells = _chosen(frame, positions)
        # The reference says which columns hold numbers, and never how the output's are read.
        numeric = [i for i in range(cells.width) if _has_numbers(wanted.cells[:, i])]
        amounts = [i for i in numeric if i not in self.expected.keys]
        mark = _mark(table, cells[:, amounts], is_workbook)
        if mark is None:  # Spreadsheets separate with semicolons where the comma is the mark.
            mark = "," if table.delimiter == ";" and _has(cells[:, amounts], r"\d,\d") else "."
        # Dates that show no order of their own follow the task's.
        orders = zip(orders_of(cells), wanted.styles, strict=True)
        styles = [task._replace(mark=mark, order=own or task.order) for own, task in orders]
        return Rows(cells, frame[LINE], styles, uncalculated=uncalculated)

    def _in_workbook(self, submission: Submission, name: str) -> _Opened:
        room = unpacked_limit(max(self._unpacked, _XLSX_PER_CSV * self.size))
        book = read_workbook(output_file(submission, name, room), room)
        wanted = self.expected.rows
        return _table_in(
            book, self._sheet, self.expected.columns, len(wanted), not wanted.is_strict
        )

    def _in_text(self, submission: Submission, name: str) -> Table:
        text = read_output(submission, name, output_limit(self.size), self._form.encoding)
        return read_table(text, self.expected.columns)


def _source(name: str, table: Table, sheet: Sheet | None, columns: list[str]) -> Source:
    positions = _positions(table, columns)
    if sheet is None:
        return Source(name, [at + 1 for at in positions], separator=table.delimiter)
    # The table lacks the sheet's hidden columns, and a line break in a cell adds a line to it.
    hidden, rows = sheet.hidden_columns, []
    seen = list(islice((n for n in count(1) if n not in hidden), len(table.header)))
    if '"' in table.text:
        quotes = accumulate(line.count('"') for line in table.text.split("\n"))
        rows = list(accumulate((1 - so_far % 2 for so_far in quotes), initial=1))
    return Source(name, [seen[at] for at in positions], sheet.name, rows=rows)


def _without_notes(
    table: Table, frame: pl.DataFrame, positions: list[int], wanted: pl.DataFrame
) -> pl.DataFrame:
    """Without what stands to the right of the table, or below it under a heading such as Notes."""
    gaps = (at for at, name in enumerate(table.header) if not name and at > max(positions))
    width = next(gaps, len(table.header))
    is_filled = pl.col(list(map(str, range(width)))) != ""
    if width < len(table.header):
        frame = frame.filter(pl.any_horizontal(is_filled))
    first = pl.col(str(next(at for at, name in enumerate(table.header) if name)))
    headings = frame.filter(pl.col(LINE).diff() > 1).filter(
        first.str.contains(_APPENDIX), pl.sum_horizontal(is_filled) == 1
    )
    if (
        len(headings)
        and not wanted.select(pl.any_horizontal(pl.all().str.contains(_APPENDIX).any())).item()
    ):
        return frame.filter(pl.col(LINE) < headings[LINE][0])
    return frame


def _has_numbers(cells: pl.Series) -> bool:
    some = cells.filter(cells != "").head(_ROWS_SEEN)
    return any(read_value(cell).number is not None for cell in some)


def _has(cells: pl.DataFrame, pattern: str) -> bool:
    return columns_with(cells, pattern).width > 0


def _mark(table: Table, cells: pl.DataFrame, is_workbook: bool) -> Mark | None:
    """None if nothing in the file settles it."""
    if is_workbook:  # Its own numbers come with a point. Only those stored as text have a comma.
        return "." if _has(cells, r"^-?\d+\.\d+(%| \D+)?$") else mark_of(cells) or "."
    if table.delimiter != ";" and not _has(cells, r"\d,\d|\d\.\d{3}\.\d"):
        return "."
    return mark_of(cells)


def _table_in(
    book: Workbook,
    sheet: str | None,
    wanted: Sequence[str],
    rows: int | None = None,
    units: bool = False,
) -> _Opened:
    """With no sheet named, the one whose shape is likest. Its values have no say in that."""
    names = [book.name_of(sheet)] if sheet else book.sheets
    texts = {name: book.every_sheet[name].as_csv(wanted, units=units) for name in names}
    tables = {
        name: read_table(text, wanted, delimiters=",")
        for name, text in texts.items()
        if sheet or text.strip(',"\n')
    }
    if not tables:
        raise BadFile("is empty")

    def likeness(name: str) -> tuple[int, ...]:
        table = tables[name]
        header = {*map(fold, table.header)} - {""}
        has, is_result = len(header & {*map(fold, wanted)}), bool(_RESULT_SHEET.search(fold(name)))
        is_source = not is_result and bool(_SOURCE_SHEET.search(fold(name)))
        if rows is None:
            return has, is_source < bool(wanted)
        off = abs(table.text.count("\n") - table.header_line - rows)
        return has, off <= max(3, rows / 4), not is_source, is_result, -len(header), -off

    chosen = book.every_sheet[max(tables, key=likeness)]
    return _Opened(tables[chosen.name], chosen.uncalculated(wanted), chosen)


def _positions(table: Table, columns: list[str]) -> list[int]:
    header = [fold(name) for name in table.header]
    if absent := [name for name in columns if fold(name) not in header]:
        has = first_few([shorten(name, 30) for name in table.header], 8)
        raise BadFile(f"has no column {first_few([repr(n) for n in absent])} (it has: {has})")
    if twice := [name for name in columns if header.count(fold(name)) > 1]:
        raise BadFile(f"has the column '{twice[0]}' twice")
    return [header.index(fold(name)) for name in columns]


def _chosen(frame: pl.DataFrame, positions: list[int]) -> pl.DataFrame:
    return frame.select(pl.col(str(p)).alias(str(index)) for index, p in enumerate(positions))


def column_of(columns: list[str], name: str, setting: str) -> int:
    if fold(name) not in (folded := [fold(column) for column in columns]):
        message = f"the reference has no column '{name}'. {suggest(name, columns)}"
        raise SettingError(setting, message)
    return folded.index(fold(name))


def _expected_of(
    table: Table,
    key: list[str],
    wanted: Sequence[str],
    is_workbook: bool,
    strict: bool,
    has_shares: bool,
) -> Expected:
    columns = [name for name in table.header if name]
    chosen = {column_of(columns, name, "key") for name in key}
    chosen |= {column_of(columns, name, "columns") for name in wanted}
    columns = [name for index, name in enumerate(columns) if index in chosen or not wanted]
    keys = list(dict.fromkeys(column_of(columns, name, "key") for name in key))
    cells = _chosen(frame := frame_of(table, strict=True), _positions(table, columns))
    _check_columns_are_named(table, frame)
    amounts = cells[:, [index for index in range(len(columns)) if index not in keys]]
    if (mark := _mark(table, amounts, is_workbook)) is None:
        _check_numbers_are_certain(table, amounts, frame[LINE])
    styles = [
        Style(mark or ".", order, holds_codes(name), has_shares and unit_in_name(name) == PERCENT)
        for name, order in zip(columns, orders_of(cells), strict=True)
    ]
    rows = Rows(cells, frame[LINE], styles, strict)
    if keys:
        _check_keys_differ(cells[:, keys], rows.lines)
    elif not wanted:
        _check_header_is_certain(table, rows)
    return Expected(columns, keys, rows)


def _check_columns_are_named(table: Table, frame: pl.DataFrame) -> None:
    for position, name in enumerate(table.header):
        if not name and (frame[:, position] != "").any():
            raise BadFile(
                f"has values in column {position + 1}, which has no name in line "
                f"{table.header_line}. Name it or, if that is no header, give the check a `key`"
            )


def _check_numbers_are_certain(table: Table, amounts: pl.DataFrame, lines: pl.Series) -> None:
    for cells in amounts:
        for row in cells.str.contains(AMBIGUOUS).arg_true().head(_ROWS_SEEN):
            # Between commas or tabs, 1.234 has a decimal point. Anything else could be either.
            if ("," in cells[row] or table.delimiter == ";") and is_ambiguous(cells[row]):
                raise BadFile(
                    f"has '{cells[row]}' in line {lines[row]}, which could be a thousands "
                    "separator or a decimal mark. Save it with commas between cells, decimal "
                    "points, and no such separator"
                )


def _check_keys_differ(keys: pl.DataFrame, lines: pl.Series) -> None:
    if keys.n_unique() < len(keys):
        repeated = keys.filter(keys.is_duplicated()).row(0, named=True)
        first, second = keys.with_columns(lines).filter(**repeated)[LINE].head(2)
        raise BadFile(
            f"lines {first} and {second} have the same key, {'/'.join(repeated.values())!r}. "
            "Add another column to the check's key"
        )


def _check_header_is_certain(table: Table, rows: Rows) -> None:
    """A key names the header. Without one, only numbers can tell a header from a title."""
    top = rows.cells.head(_ROWS_SEEN)
    are_numbers = [[read_value(cell).number is not None for cell in cells] for cells in top]
    tops = [i for i, column in enumerate(are_numbers) if len(column) > 1 and all(column[1:])]
    words_above_numbers = tops and all(top[0, i] and not are_numbers[i][0] for i in tops)
    # Only the first line is set apart by an empty one, as a title would be.
    lines = [table.header_line, *(line for line, _ in islice(table.rows(), 2))]
    set_apart = len(lines) == 3 and lines[1] - lines[0] > 1 == lines[2] - lines[1]
    if words_above_numbers or ((table.has_title or set_apart) and not any(map(any, are_numbers))):
        raise BadFile(
            f"line {table.header_line} may or may not be the header. Start the file with it and "
            "a plain row, quote cells that hold the separator, or give the check a `key`"
        )
