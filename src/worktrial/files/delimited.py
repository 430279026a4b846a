"""Reads a table from CSV and its kin, as spreadsheets and people really save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from worktrial.core.text import composed
from worktrial.files.errors import BadFile

DELIMITERS = (",", ";", "\t", "|")
MAX_LINE = 1_000_000  # Characters.
_HEADER_WITHIN = 20  # Rows that are not empty.
_MARKDOWN_WITHIN = 4000  # Characters.
_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)
_RULE = re.compile(r"^(?=.*\|) *\|?(?: *:?-+:? *\|)* *:?--+:? *\|? *$", re.MULTILINE)
_EMPHASISED = re.compile(r"\A(\*\*|`|\*)([^*`]+)\1\Z")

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
        for line, cells in rows_of(self.text, self.delimiter, strict):
            if line > self.header_line:
                yield line, cells + [""] * (width - len(cells))


def read_table(
    text: str, wanted: Sequence[str] = (), delimiters: Sequence[str] = DELIMITERS
) -> Table:
    """The header is the row that names most of the `wanted` columns. Rows above it are titles."""
    _refuse_long_lines(text)
    text = without_markdown(composed(text))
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
        next(rows_of(text, ","), None)  # Raises, if it is malformed and not just empty.
        raise BadFile("is empty")
    return best[1]


def _refuse_long_lines(text: str) -> None:
    start = 0
    while len(text) - start >= MAX_LINE:
        if not (start := text.rfind("\n", start, start + MAX_LINE) + 1):
            raise BadFile(f"has a line of more than {MAX_LINE:,} characters")


def without_markdown(text: str) -> str:
    """A table as it was copied from a chat: in a fence, or drawn with bars.

    Lines keep their numbers.
    """
    start = text[:_MARKDOWN_WITHIN].partition('"')[0]  # A quoted cell may hold Markdown.
    if opening := _FENCE.search(start):
        inside = _FENCE.split(text[opening.end() :])
        if len(inside) <= 2:  # Several tables would be several guesses.
            text = "\n" * start.count("\n", 0, opening.end()) + inside[0]
            start = text[:_MARKDOWN_WITHIN].partition('"')[0]
    if not (rule := _RULE.search(start)):
        return text
    lines, below_header = text.split("\n"), start.count("\n", 0, rule.end())
    return csv_text(
        _markdown_cells(line)
        if "|" in line and number >= below_header - 1 and not _RULE.fullmatch(line)
        else []
        for number, line in enumerate(lines)
    )


def csv_text(rows: Iterable[Sequence[str]], delimiter: str = ",") -> str:
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _markdown_cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
    return [_EMPHASISED.sub(r"\2", cell.strip()).replace("\\|", "|") for cell in cells]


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
        for row in islice(rows_of(text, delimiter), _HEADER_WITHIN):
            rows.append(row)
    except BadFile:
        pass
    return rows


def rows_of(text: str, delimiter: str, strict: bool = False) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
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
