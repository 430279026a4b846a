"""Opens a reference table and a submitted one, whether each is CSV, TSV or xlsx."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

from worktrial.core.errors import SettingError, first_few, suggest
from worktrial.core.task import Submission
from worktrial.core.text import shorten
from worktrial.core.units import MB
from worktrial.files.archive import is_archive, unpacked_size
from worktrial.files.dates import Order, as_serial, date_order, from_serial, has_dates, iso_date
from worktrial.files.delimited import Row, Table, fold, read_table
from worktrial.files.errors import BadFile
from worktrial.files.layout import body_of
from worktrial.files.numbers import Mark, decimal_mark, is_ambiguous, parse_amount, parse_number
from worktrial.files.xlsx import KIND, Workbook, read_workbook
from worktrial.grading.matching import Cell, Expected
from worktrial.grading.outputs import (
    form_of,
    output_file,
    read_output,
    read_reference,
    reading_reference,
    room_beside,
)

MOST_WORKBOOK = 32 * MB  # Of a reference, unpacked.
_OTHER_SHEETS = 12 * MB  # An output may carry its data along.
_ROWS_SAMPLED = 10_000  # For the decimal mark, and the order of day and month.


def room_for_workbook(reference: Path) -> int:
    """A cell takes some ten times the bytes in xlsx that it takes in CSV."""
    size = (
        unpacked_size(reference, KIND) if is_archive(reference) else 10 * reference.stat().st_size
    )
    return _OTHER_SHEETS + room_beside(min(size, MOST_WORKBOOK))


@dataclass(frozen=True)
class _Form:
    """How a reference is saved, for a strict check."""

    encoding: str | None
    delimiter: str
    header: list[str]
    header_line: int
    mark: Mark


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
        self._strict = strict
        with reading_reference(path):
            if is_archive(path):
                table = _table_in(
                    read_workbook(path, MOST_WORKBOOK, trusted=True), sheet, [*key, *columns]
                )
            else:
                table = read_table(read_reference(path), [*key, *columns])
            self.expected, mark = _expected_of(table, key, columns, is_archive(path))
            self._most_unpacked = room_for_workbook(path)
        self._orders = {} if strict else _make_dates_iso(self.expected)
        self._most_bytes = room_beside(len(table.text))
        encoding = None if is_archive(path) else form_of(path.read_bytes())
        self._form = _Form(encoding, table.delimiter, table.header, table.header_line, mark)

    def submitted(self, submission: Submission, name: str) -> Iterator[tuple[int, list[Cell]]]:
        """The output's rows, with the reference's columns, and its forms of numbers and dates."""
        table = self._open(submission, name)
        positions = _positions(table, self.expected.columns)
        readers = self._readers(table, positions)
        most = 10 * len(self.expected.rows) + _ROWS_SAMPLED
        for count, (line, cells) in enumerate(body_of(table)):
            if any(cells[len(table.header) :]):
                raise BadFile(_too_wide(line))
            if count == most:
                raise BadFile(f"has more than {most:,} rows, expected {len(self.expected.rows):,}")
            yield line, [read(cells[p]) for read, p in zip(readers, positions, strict=True)]

    def _open(self, submission: Submission, name: str) -> Table:
        form, columns, strict = self._form, self.expected.columns, self._strict
        if name.lower().endswith((".xlsx", ".xlsm")):
            book = read_workbook(output_file(submission, name, 64 * MB), self._most_unpacked)
            table = _table_in(book, self._sheet, columns)
        else:
            text = read_output(
                submission, name, self._most_bytes, form.encoding if strict else None
            )
            table = read_table(text, columns)
        found = (table.delimiter, table.header, table.header_line)
        if strict and found != (form.delimiter, form.header, form.header_line):
            header = shorten(form.delimiter.join(form.header), 200)
            raise BadFile(f"must have exactly {header!r} as line {form.header_line}")
        return table

    def _readers(self, table: Table, positions: list[int]) -> list[Callable[[str], Cell]]:
        if self._strict:
            return [lambda text: Cell(text, _bare_number(text, self._form.mark))] * len(positions)
        sample = self.expected.rows[:_ROWS_SAMPLED]
        columns = list(enumerate(positions))
        numeric = {p for i, p in columns if any(row[i].number is not None for row in sample)}
        mark = decimal_mark(_sample(table, numeric)) or self._likely_mark(table, numeric)

        def reader(index: int, position: int) -> Callable[[str], Cell]:
            if index in self._orders:
                order = date_order(_sample(table, {position})) or self._orders[index]
                return lambda text: Cell(
                    iso_date(from_serial(text), order), parse_amount(text, mark)
                )
            return lambda text: Cell(text, as_serial(text) or parse_amount(text, mark))

        return [reader(index, position) for index, position in columns]

    def _likely_mark(self, table: Table, numeric: set[int]) -> Mark:
        """Where all its numbers are such as 1,234: the one that fits the reference's."""
        known = {cell.number for row in self.expected.rows[:_ROWS_SAMPLED] for cell in row}
        known.discard(None)
        cells = list(islice((c for c in _sample(table, numeric) if "," in c or "." in c), 100))
        with_comma = sum(parse_number(cell, ",") in known for cell in cells)
        with_point = sum(parse_number(cell, ".") in known for cell in cells)
        if with_comma != with_point:
            return "," if with_comma > with_point else "."
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        return "," if table.delimiter == ";" else "."


def _make_dates_iso(expected: Expected) -> dict[int, Order | None]:
    """Returns the columns that hold dates, each with the order that they were written in."""
    orders = {}
    for index in range(len(expected.columns)):
        sample = [row[index].text for row in expected.rows[:_ROWS_SAMPLED]]
        if has_dates(sample):
            orders[index] = order = date_order(sample)
            for row in expected.rows:
                row[index] = row[index]._replace(text=iso_date(row[index].text, order))
    return orders


def number_in_reference(text: str, mark: Mark) -> Decimal | None:
    """A percentage stays text, since a tolerance could be meant in points or as a share."""
    return None if text.endswith("%") else parse_amount(text, mark)


def _bare_number(text: str, mark: Mark) -> Decimal | None:
    is_bare = text.removeprefix("-").replace(mark, "", 1).isdigit()
    return parse_number(text, mark) if is_bare else None


def _table_in(book: Workbook, sheet: str | None, wanted: Sequence[str]) -> Table:
    """With no sheet named, the first that has most of the columns."""
    names = [sheet] if sheet else [name for name, cells in book.sheets.items() if cells]
    if not names:
        raise BadFile("is empty")
    tables = (read_table(book.as_csv(name), wanted, delimiters=",") for name in names)
    return max(tables, key=lambda table: len({*map(fold, wanted)} & {*map(fold, table.header)}))


def _positions(table: Table, columns: list[str]) -> list[int]:
    header = [fold(name) for name in table.header]
    if absent := [name for name in columns if fold(name) not in header]:
        has = first_few([shorten(name, 30) for name in table.header], 8)
        raise BadFile(f"has no column {first_few([repr(n) for n in absent])} (it has: {has})")
    if twice := [name for name in columns if header.count(fold(name)) > 1]:
        raise BadFile(f"has the column '{twice[0]}' twice")
    return [header.index(fold(name)) for name in columns]


def _sample(table: Table, positions: set[int]) -> Iterator[str]:
    return (cells[p] for _, cells in islice(table.rows(), _ROWS_SAMPLED) for p in positions)


def _too_wide(line: int) -> str:
    return f"has more cells than columns in line {line}. Quote cells that hold the separator"


def column_of(columns: list[str], name: str, setting: str) -> int:
    if fold(name) not in (folded := [fold(column) for column in columns]):
        message = f"the reference has no column '{name}'. {suggest(name, columns)}"
        raise SettingError(setting, message)
    return folded.index(fold(name))


def _expected_of(
    table: Table, key: list[str], wanted: Sequence[str], typed: bool
) -> tuple[Expected, Mark]:
    """`typed` says that it came from a workbook, whose numbers are known to be numbers."""
    columns = [name for name in table.header if name]
    chosen = {column_of(columns, name, "key") for name in key}
    chosen |= {column_of(columns, name, "columns") for name in wanted}
    columns = [name for index, name in enumerate(columns) if index in chosen or not wanted]
    positions = _positions(table, columns)
    keys = [column_of(columns, name, "key") for name in key]
    values = {position for index, position in enumerate(positions) if index not in keys}
    mark = _mark_of_sheet(table, values) if typed else decimal_mark(_sample(table, values))
    rows: list[list[Cell]] = []
    lines: dict[tuple[str, ...], int] = {}
    for line, cells in body_of(table, strict=True):
        _check_reference_row(table, (line, cells), values if mark is None else set())
        row = [
            Cell(cells[p], number_in_reference(cells[p], mark or ".") if p in values else None)
            for p in positions
        ]
        identity = tuple(row[index].text for index in keys)
        if keys and lines.setdefault(identity, line) != line:
            raise BadFile(
                f"lines {lines[identity]} and {line} have the same key, {'/'.join(identity)!r}. "
                "Add another column to the check's key"
            )
        rows.append(row)
    if not keys and not wanted:
        _check_header_is_certain(table, rows)
    return Expected(columns, keys, rows), mark or "."


def _mark_of_sheet(table: Table, values: set[int]) -> Mark:
    """A workbook's own numbers come with a point. Only those stored as text can have a comma."""
    cells = list(_sample(table, values))
    if any("." in cell and parse_number(cell, ".") is not None for cell in cells):
        return "."
    return decimal_mark(cells) or "."


def _check_header_is_certain(table: Table, rows: list[list[Cell]]) -> None:
    """A key names the header. Without one, only numbers can tell a header from a title."""
    columns = list(zip(*rows, strict=True)) if len(rows) > 1 else []
    tops = [top for top, *rest in columns if all(cell.number is not None for cell in rest)]
    words_above_numbers = tops and all(cell.text and cell.number is None for cell in tops)
    has_numbers = any(cell.number is not None for row in rows for cell in row)
    # Only the first line is set apart by an empty one, as a title would be.
    lines = [table.header_line, *(line for line, _ in islice(table.rows(), 2))]
    set_apart = len(lines) == 3 and lines[1] - lines[0] > 1 == lines[2] - lines[1]
    if words_above_numbers or ((table.has_title or set_apart) and not has_numbers):
        raise BadFile(
            f"line {table.header_line} may or may not be the header. Start the file with it and "
            "a plain row, quote cells that hold the separator, or give the check a `key`"
        )


def _check_reference_row(table: Table, row: Row, unsettled: set[int]) -> None:
    """`unsettled` are the columns whose decimal mark nothing in the file settles."""
    line, cells = row
    if any(cells[len(table.header) :]):
        raise BadFile(_too_wide(line))
    for position, name in enumerate(table.header):
        if cells[position] and not name:
            raise BadFile(
                f"has values in column {position + 1}, which has no name in line "
                f"{table.header_line}. Name it or, if that is no header, give the check a `key`"
            )
    for cell in (cells[position] for position in unsettled):
        # Between commas or tabs, 1.234 has a decimal point. Anything else could be either.
        if ("," in cell or table.delimiter == ";") and is_ambiguous(cell):
            raise BadFile(
                f"has '{cell}' in line {line}, which could be a thousands separator or a decimal "
                "mark. Save it with commas between cells, decimal points, and no such separator"
            )
