"""The `table` check: the share of rows that are right, whatever their order."""

import asyncio
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Annotated

from pydantic import BeforeValidator, Field

from worktrial.core.errors import InputError, SettingError, first_few, suggest
from worktrial.core.records import PASS_MARK
from worktrial.core.settings import as_list
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import read_text, shorten, shown
from worktrial.core.units import MB, plural
from worktrial.grading.matching import Cell, Expected, RowMatcher, Tolerance
from worktrial.grading.outputs import LEGACY_ENCODING, BadOutput, read_output
from worktrial.grading.settings import FileCheckSettings
from worktrial.sheets.delimited import BadTable, Row, Table, fold, read_table
from worktrial.sheets.numbers import Mark, decimal_mark, is_ambiguous, parse_number

MOST_REFERENCE = 16 * MB
_ROWS_SAMPLED = 10_000  # For the decimal mark.


class TableSettings(FileCheckSettings):
    key: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    tolerance: float = Field(0.0, ge=0)
    relative_tolerance: float = Field(0.0, ge=0)


class TableCheck:
    settings_model = TableSettings

    def __init__(self, settings: TableSettings, hidden: Hidden) -> None:
        self.name = f"table {settings.output}"
        self._output = settings.output
        self._tolerance = Tolerance(
            Decimal(str(settings.tolerance)), Decimal(str(settings.relative_tolerance))
        )
        path = settings.reference_in(hidden)
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise SettingError("reference", "the table check reads CSV and TSV. Save it as CSV.")
        text = read_text(path, MOST_REFERENCE, fallback=LEGACY_ENCODING)
        self._most_bytes = 4 * MB + 4 * len(text)
        try:
            self._expected = _read_reference(text, settings.key)
        except BadTable as error:
            raise InputError(f"{shown(path)}: {error}.") from None

    async def judge(self, grading: Grading) -> Verdict:
        return await asyncio.to_thread(self._judge, grading.submission)

    def _judge(self, submission: Submission) -> Verdict:
        try:
            text = read_output(submission, self._output, self._most_bytes)
            return self._compare(read_table(text, self._expected.columns))
        except BadOutput as bad:
            return Verdict(0.0, str(bad))
        except BadTable as error:
            return Verdict(0.0, f"output/{self._output} {error}")

    def _compare(self, table: Table) -> Verdict:
        expected = self._expected
        positions = _positions(table, expected.columns)
        numeric = {
            positions[index]
            for row in expected.rows[:_ROWS_SAMPLED]
            for index, cell in enumerate(row)
            if cell.number is not None
        }
        mark = decimal_mark(_sample(table, numeric)) or _usual_mark(table)
        matcher = RowMatcher(expected, self._tolerance)
        for line, cells in table.rows():
            chosen = [cells[position] for position in positions]
            matcher.add(line, [Cell(text, parse_number(text, mark)) for text in chosen])
            if any(cells[len(table.header) :]):
                raise BadTable(_too_wide(line))
        right, surplus, mistakes = matcher.finish()
        if right == len(expected.rows) and not surplus:
            return Verdict(
                1.0, f"all {plural(right, 'row')} right" if right else "no rows, rightly"
            )
        summary = f"{right:,} of {plural(len(expected.rows), 'row')} right"
        summary += f", and {surplus:,} too many" if surplus else ""
        # One wrong row in a long table must not round up to a pass.
        score = min(right / (len(expected.rows) + surplus), PASS_MARK)
        return Verdict(score, f"{summary}: {mistakes}")


def _positions(table: Table, columns: list[str]) -> list[int]:
    header = [fold(name) for name in table.header]
    if absent := [name for name in columns if fold(name) not in header]:
        has = first_few([shorten(name, 30) for name in table.header], 8)
        raise BadTable(f"has no column {first_few([repr(n) for n in absent])} (it has: {has})")
    if twice := [name for name in columns if header.count(fold(name)) > 1]:
        raise BadTable(f"has the column '{twice[0]}' twice")
    return [header.index(fold(name)) for name in columns]


def _sample(table: Table, positions: set[int]) -> Iterator[str]:
    return (cells[p] for _, cells in islice(table.rows(), _ROWS_SAMPLED) for p in positions)


def _usual_mark(table: Table) -> Mark:
    """Spreadsheets separate with semicolons where the comma is the decimal mark."""
    return "," if table.delimiter == ";" else "."


def _too_wide(line: int) -> str:
    return f"has more cells than columns in line {line}. Quote cells that hold the separator"


def _read_reference(text: str, key: list[str]) -> Expected:
    table = read_table(text, key)
    columns = [name for name in table.header if name]
    for name in key:
        if fold(name) not in map(fold, columns):
            raise SettingError(
                "key", f"the reference has no column '{name}'. {suggest(name, columns)}"
            )
    positions = _positions(table, columns)
    keys = [[fold(name) for name in columns].index(fold(name)) for name in key]
    values = {position for index, position in enumerate(positions) if index not in keys}
    mark = decimal_mark(_sample(table, values))
    rows: list[list[Cell]] = []
    lines: dict[tuple[str, ...], int] = {}
    for line, cells in table.rows(strict=True):
        _check_reference_row(table, (line, cells), values if mark is None else set())
        row = [
            Cell(cells[p], parse_number(cells[p], mark or ".") if p in values else None)
            for p in positions
        ]
        identity = tuple(row[index].text for index in keys)
        if keys and lines.setdefault(identity, line) != line:
            raise BadTable(
                f"lines {lines[identity]} and {line} have the same key, {'/'.join(identity)!r}. "
                "Add another column to the check's key"
            )
        rows.append(row)
    if not keys:
        _check_header_is_certain(table, rows)
    return Expected(columns, keys, rows)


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
        raise BadTable(
            f"line {table.header_line} may or may not be the header. Start the file with it and "
            "a plain row, quote cells that hold the separator, or give the check a `key`"
        )


def _check_reference_row(table: Table, row: Row, unsettled: set[int]) -> None:
    """`unsettled` are the columns whose decimal mark nothing in the file settles."""
    line, cells = row
    if any(cells[len(table.header) :]):
        raise BadTable(_too_wide(line))
    for position, name in enumerate(table.header):
        if cells[position] and not name:
            raise BadTable(
                f"has values in column {position + 1}, which has no name in line "
                f"{table.header_line}. Name it or, if that is no header, give the check a `key`"
            )
    for cell in (cells[position] for position in unsettled):
        # Between commas or tabs, 1.234 has a decimal point. Anything else could be either.
        if ("," in cell or table.delimiter == ";") and is_ambiguous(cell):
            raise BadTable(
                f"has '{cell}' in line {line}, which could be a thousands separator or a decimal "
                "mark. Save it with commas between cells, decimal points, and no such separator"
            )
