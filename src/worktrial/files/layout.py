"""Tells a table's own rows from the titles above it and the notes below."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from worktrial.files.delimited import DELIMITERS, Row, Table, read_table, rows_of
from worktrial.files.values import read_value

_NOTE = re.compile(r"(source|note|nb)s?\b.*:|\*", re.IGNORECASE)
TOTAL = r"(?i)^(grand |sub)?(total|sum|gesamt|summe|gesamtsumme|totale|totaal|合計|合计)s?\b"
_YEAR = re.compile(r"(19|20)\d\d")
_ROWS_SEEN = 40


def body_of(table: Table, strict: bool = False) -> Iterator[Row]:
    """Its rows, without those that are one cell of remarks."""
    rows = list(table.rows(strict))
    above = [table.header_line, *(line for line, _ in rows)]
    alone = (
        (line, last, "".join(cells))
        for (line, cells), last in zip(rows, above, strict=False)
        if sum(map(bool, cells)) == 1 < sum(map(bool, table.header))
    )
    remarks = set(remarks_among(alone))
    return (row for row in rows if row[0] not in remarks)


def remarks_among(alone: Iterable[tuple[int, int, str]]) -> list[int]:
    """Of rows with one cell, each with its line and that of the row above, the lines of remarks."""
    remarks, last_set_apart = [], None
    for line, above, cell in alone:
        if is_set_apart := above == last_set_apart or line > above + 1:
            last_set_apart = line
        if _NOTE.match(cell) or (is_set_apart and cell.count(" ") > 1):
            remarks.append(line)
    return remarks


def total_label(cells: Sequence[str]) -> str | None:
    first = next(filter(None, cells), "")
    return first if re.match(TOTAL, first) else None


def guess_table(text: str, delimiters: Sequence[str] = DELIMITERS) -> Table | None:
    """For a table whose columns nobody has named: its header is the first full row of names."""
    rough = read_table(text, delimiters=delimiters)
    top = list(islice(rows_of(rough.text, rough.delimiter), _ROWS_SEEN))
    widest = max(sum(map(bool, cells)) for _, cells in top)
    for position, (line, cells) in enumerate(top[:-1]):
        if len(names := [cell for cell in cells if cell]) == widest:
            if not all(map(_is_name, names)) or len(set(names)) < widest:
                break
            return Table(rough.text, rough.delimiter, cells, line, has_title=position > 0)
    return None


def _is_name(cell: str) -> bool:
    return bool(_YEAR.fullmatch(cell)) or read_value(cell).number is None
