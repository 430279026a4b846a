"""Parts of a table or a text as they stand in the file, under its own line and column numbers.

A long file gives its start, and what surrounds the places that are asked for.
"""

from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from worktrial.core.marks import Location
from worktrial.core.records import Record
from worktrial.core.text import shorten
from worktrial.core.units import MB
from worktrial.files.delimited import DELIMITERS, read_table, rows_of
from worktrial.files.documents import DOCUMENTS, WORKBOOKS, content_of
from worktrial.files.errors import BadFile
from worktrial.files.text import decode
from worktrial.files.xlsx import read_workbook

MAX_UNPACKED = 256 * MB
MAX_SHEETS, MAX_COLUMNS, MAX_CELL, MAX_LINE = 12, 40, 300, 2000
_HEAD, _AROUND = 6, 3  # Rows: from the top, where titles and the header are, and about a place.
_SHORT = 40  # So few rows are shown whole.
_BESIDE = 60  # Characters about a span, in a line that is too long to show.


class Row(Record):
    number: int  # Of its last line, if a cell holds a line break.
    cells: list[str]  # Or the pieces of a line.
    spans: Sequence[tuple[int, int] | None] = ()  # For each piece, the span that it is.
    skipped: int = 0  # Rows before it.
    is_hidden: bool = False


class Excerpt(Record):
    form: Literal["sheet", "table", "text"]
    sheet: str | None = None
    columns: Sequence[int] = ()
    hidden_columns: Sequence[int] = ()
    rows: list[Row]
    skipped: int = 0  # Rows after the last.
    more_columns: int = 0


class Excerpts(Record):
    parts: Sequence[Excerpt] = ()
    more_sheets: int = 0
    problem: str | None = None


class Asked(Record):
    name: str  # Its ending says what kind of file it is.
    places: list[Location]
    most: int  # Rows, where no place is asked for.


def is_table(name: str, places: Sequence[Location]) -> bool:
    """A CSV file that only a check of text has marked is a text, as it was to that check."""
    if name.lower().endswith(WORKBOOKS) or any(place.separator for place in places):
        return True
    return name.lower().endswith((".csv", ".tsv")) and not any(place.line for place in places)


def excerpts_of(path: Path, asked: Asked) -> Excerpts:
    """Raises `BadFile`."""
    name = asked.name.lower()
    if name.endswith(WORKBOOKS):
        return _of_workbook(path, asked)
    is_document = name.endswith(DOCUMENTS)
    text = content_of(path, name).text if is_document else decode(path.read_bytes())
    if is_table(name, asked.places):
        named = [place.separator for place in asked.places if place.separator]
        try:
            table = read_table(text, delimiters=named[:1] or DELIMITERS)
            rows = rows_of(table.text, table.delimiter)
            return Excerpts(parts=[_of_table(rows, asked.places, asked.most)])
        except BadFile:
            pass  # Then its lines say best what is wrong with it.
    return Excerpts(parts=[_of_text(text, asked)])


def _of_workbook(path: Path, asked: Asked) -> Excerpts:
    """The sheets with marks come first. One that is hidden is shown only if it has some."""
    book, parts = read_workbook(path, MAX_UNPACKED), []
    marked = dict.fromkeys(p.sheet for p in asked.places if p.sheet in book.every_sheet)
    names = [name for name in marked | book.sheets if name is not None]
    for name in names[: max(MAX_SHEETS, len(marked))]:
        sheet = book.every_sheet[name]
        places = [place for place in asked.places if place.sheet == name]
        most = _SHORT if marked else asked.most
        part = _of_table(enumerate(sheet.every_row(), 1), places, most, sheet.hidden_rows, True)
        hidden = [column for column in part.columns if column in sheet.hidden_columns]
        changes = {"form": "sheet", "sheet": name, "hidden_columns": hidden}
        parts.append(part.model_copy(update=changes))
    return Excerpts(parts=parts, more_sheets=len(names) - len(parts))


def _of_table(
    rows: Iterable[tuple[int, list[str]]],
    places: Sequence[Location],
    most: int,
    hidden: Container[int] = (),
    is_sheet: bool = False,
) -> Excerpt:
    lines = sorted({place.line for place in places if place.line})
    kept, skipped = _chosen(rows, lines, _SHORT if places else most)
    if is_sheet:  # A cell that should have been filled may lie below the last row.
        last = kept[-1][0] + skipped if kept else 0
        for line in (line for line in lines if line > last):
            kept.append((line, [], skipped + line - last - 1))
            last, skipped = line, 0
    marked = {place.column for place in places if place.column}
    width = max((len(cells) for _, cells, _ in kept), default=0)
    columns = sorted({*range(1, min(width, MAX_COLUMNS) + 1), *marked})
    shown = [
        Row(
            number=number,
            cells=[shorten(cells[n - 1], MAX_CELL) if n <= len(cells) else "" for n in columns],
            skipped=before,
            is_hidden=number in hidden,
        )
        for number, cells, before in kept
    ]
    more = width - sum(column <= width for column in columns)
    return Excerpt(form="table", columns=columns, rows=shown, skipped=skipped, more_columns=more)


def _of_text(text: str, asked: Asked) -> Excerpt:
    lines = sorted({place.line for place in asked.places if place.line})
    numbered = enumerate(([line] for line in text.removesuffix("\n").split("\n")), 1)
    kept, skipped = _chosen(numbered if text else (), lines, _SHORT if lines else asked.most)
    rows = []
    for number, (line,), before in kept:
        spans = sorted({p.span for p in asked.places if p.span and p.line == number})
        cells, own = zip(*_pieces(line, spans), strict=True)
        rows.append(Row(number=number, cells=list(cells), spans=list(own), skipped=before))
    return Excerpt(form="text", rows=rows, skipped=skipped)


def _pieces(
    line: str, spans: list[tuple[int, int]]
) -> Iterator[tuple[str, tuple[int, int] | None]]:
    def between(text: str) -> str:
        is_long = len(line) > MAX_LINE and len(text) > 3 * _BESIDE
        return f"{text[:_BESIDE]} … {text[-_BESIDE:]}" if is_long else text

    done = 0
    for start, end in spans:
        if start >= done:
            yield between(line[done:start]), None
            yield shorten(line[start:end], MAX_CELL), (start, end)
            done = end
    yield between(line[done:]) if spans else shorten(line, MAX_LINE), None


def _chosen(
    rows: Iterable[tuple[int, list[str]]], lines: list[int], most: int
) -> tuple[list[tuple[int, list[str], int]], int]:
    """Rows with how many were passed over before each, and how many after the last.

    Up to `most` rows are all kept.
    """
    rest = iter(rows)
    start = list(islice(rest, most + 1))
    if len(start) <= most or not lines:
        return [(*row, 0) for row in start[:most]], len(start[most:]) + sum(1 for _ in rest)
    kept, skipped, above = [], 0, 0
    for position, (number, cells) in enumerate(row for part in (start, rest) for row in part):
        near = bisect_left(lines, above + 1 - _AROUND)
        if position < _HEAD or (near < len(lines) and lines[near] <= number + _AROUND):
            kept.append((number, cells, skipped))
            skipped = 0
        else:
            skipped += 1
        above = number
    return kept, skipped
