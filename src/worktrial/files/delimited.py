"""Reads a table from CSV and its kin, as spreadsheets and people really save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from worktrial.core.text import composed
from worktrial.files.errors import BadFile

DELIMITERS = (",", ";", "\t", "|")
MOST_LINE = 1_000_000  # Characters.
_HEADER_WITHIN = 20  # Rows that are not empty.

Row = tuple[int, list[str]]  # The line number, and the cells.


def fold(name: str) -> str:
    """A column's name without what people vary freely: case, and spaces or underscores."""
    return re.sub(r"[\s_]+", " ", name.casefold()).strip()


@dataclass(frozen=True)
class Table:
    text: str
    delimiter: str
    header: list[str]
    header_line: int
    has_title: bool

    def rows(self, strict: bool = False) -> Iterator[Row]:
        """Read afresh at each call, so that a large table is never held as cells."""
        width = len(self.header)
        for line, cells in _rows(self.text, self.delimiter, strict):
            if line > self.header_line:
                yield line, cells + [""] * (width - len(cells))


def read_table(
    text: str, wanted: Sequence[str] = (), delimiters: Sequence[str] = DELIMITERS
) -> Table:
    """The header is the row that names most of the `wanted` columns. Rows above it are titles."""
    if re.search(f"^[^\n]{{{MOST_LINE}}}", text, re.MULTILINE):
        raise BadFile(f"has a line of more than {MOST_LINE:,} characters")
    text = composed(text)
    if text.startswith("```"):  # As it was copied from a chat. Lines keep their numbers.
        text = re.sub(r"\A```\w*|```\s*\Z", "", text)
    if announced := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):  # Excel's own hint.
        delimiters, text = (announced[1],), text[announced.end() - 1 :]
    names = set(map(fold, wanted))
    best: tuple[tuple[int, ...], Table] | None = None
    for delimiter in delimiters:
        top = _top_rows(text, delimiter)
        for position, (line, cells) in enumerate(top):
            rank = (len(names & set(map(fold, cells))), *_header_likeness(top, position))
            if best is None or rank > best[0]:
                best = rank, Table(text, delimiter, cells, line, position > 0)
    if best is None:
        next(_rows(text, ","), None)  # Raises, if it is malformed and not just empty.
        raise BadFile("is empty")
    return best[1]


def _header_likeness(top: list[Row], position: int) -> tuple[int, int, int]:
    """A header is as wide as the rows below it, and a title is narrower or mostly empty."""
    cells = top[position][1]
    usual = Counter(len(row) for _, row in top).most_common(1)[0][0]
    named = sum(map(bool, cells))
    # pandas and pivot tables leave the first column without a name. A title is in that column.
    fits = len(cells) == usual and (named > 1 or usual == 1 or not cells[0])
    return (fits and usual > 1), fits, -top[position][0]


def _top_rows(text: str, delimiter: str) -> list[Row]:
    rows = []
    try:
        for row in islice(_rows(text, delimiter), _HEADER_WITHIN):
            rows.append(row)
    except BadFile:
        pass
    return rows


def _rows(text: str, delimiter: str, strict: bool = False) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE))
    last_good = 0
    lines = (match[0] for match in re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            last_good = reader.line_num
            if any(stripped := [cell.replace("\xa0", " ").strip() for cell in cells]):
                yield reader.line_num, stripped
    except csv.Error as error:
        raise BadFile(
            f"cannot be read from line {last_good + 1}: {error}. Check its quotes"
        ) from None
