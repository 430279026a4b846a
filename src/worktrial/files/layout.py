"""Tells a table's own rows from the titles above it and the notes below."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from worktrial.files.dates import ISO_DATE
from worktrial.files.delimited import DELIMITERS, Row, Table, read_table
from worktrial.files.numbers import parse_amount

_NOTE = re.compile(r"(source|note|nb)s?\b.*:|\*", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?(total|sum)s?\b", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")
_ROWS_SEEN = 40


def body_of(table: Table, strict: bool = False) -> Iterator[Row]:
    """Its rows, without those that are one cell of remarks."""
    last, set_apart = table.header_line, False
    for line, cells in table.rows(strict):
        filled = [cell for cell in cells if cell]
        alone = len(filled) == 1 < sum(map(bool, table.header))
        set_apart = alone and (set_apart or line > last + 1)
        if not (alone and (_NOTE.match(filled[0]) or (set_apart and filled[0].count(" ") > 1))):
            yield line, cells
        last = line


def total_label(cells: Sequence[str]) -> str | None:
    first = next(filter(None, cells), "")
    return first if _TOTAL.match(first) else None


def guess_table(text: str, delimiters: Sequence[str] = DELIMITERS) -> Table | None:
    """For a table whose columns nobody has named: its header is the first full row of names."""
    rough = read_table(text, delimiters=delimiters)
    whole = Table(rough.text, rough.delimiter, [], 0, has_title=False)
    top = list(islice(whole.rows(), _ROWS_SEEN))
    widest = max(sum(map(bool, cells)) for _, cells in top)
    for position, (line, cells) in enumerate(top[:-1]):
        if len(names := [cell for cell in cells if cell]) == widest:
            if not all(map(_is_name, names)) or len(set(names)) < widest:
                break
            return Table(rough.text, rough.delimiter, cells, line, has_title=position > 0)
    return None


def _is_name(cell: str) -> bool:
    is_value = parse_amount(cell, ".") is not None or parse_amount(cell, ",") is not None
    return bool(_YEAR.fullmatch(cell)) or not (is_value or ISO_DATE.fullmatch(cell))
