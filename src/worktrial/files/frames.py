"""Holds a table's cells in Polars, so that a large one is read quickly and takes little memory."""

import re
from itertools import islice

import polars as pl

from worktrial.files.delimited import Table
from worktrial.files.errors import BadFile
from worktrial.files.layout import remarks_among

LINE = "line"
_ROWS_AT_ONCE = 10_000


def frame_of(table: Table, strict: bool = False) -> pl.DataFrame:
    """The rows that `body_of` gives. Columns are named by position, from "0", and one is `LINE`."""
    frame = _read_quickly(table)
    if frame is None:
        frame = _read_carefully(table, strict)
    filled = frame.select(pl.sum_horizontal(pl.exclude(LINE) != "")).to_series()
    if (filled > 1).all():
        return frame
    frame, filled = frame.filter(filled > 0), filled.filter(filled > 0)
    if sum(map(bool, table.header)) == 1:
        return frame
    above = pl.col(LINE).shift(fill_value=table.header_line)
    alone = frame.select(LINE, above=above, cell=pl.concat_str(pl.exclude(LINE))).filter(
        filled == 1
    )
    return frame.filter(~pl.col(LINE).is_in(remarks_among(alone.iter_rows())))


def _schema(table: Table) -> dict[str, type[pl.String]]:
    return {str(position): pl.String for position in range(len(table.header))}


def _read_quickly(table: Table) -> pl.DataFrame | None:
    """None where Polars could differ from the csv module, or cannot say what is wrong."""
    start = 0
    for _ in range(table.header_line):
        start = table.text.find("\n", start) + 1 or len(table.text)
    body = table.text[start:].replace("\xa0", " ").encode()
    has_quotes = b'"' in body
    if not table.delimiter.isascii() or (has_quotes and not _quotes_whole_cells(table, body)):
        return None
    try:
        frame = pl.read_csv(
            body, has_header=False, separator=table.delimiter, schema=_schema(table)
        )
    except pl.exceptions.PolarsError:
        return None
    cells, lines = pl.all().fill_null(""), pl.lit(1)
    if has_quotes and frame.height < body.count(b"\n"):
        lines += pl.sum_horizontal(cells.str.count_matches("\n", literal=True))
    if has_quotes or b" " in body or b"\t" in body or not table.text.isascii():
        cells = cells.str.strip_chars()
    last_line = (pl.repeat(0, pl.len(), dtype=pl.Int64) + lines).cum_sum() + table.header_line
    return frame.select(cells, last_line.alias(LINE))


def _quotes_whole_cells(table: Table, body: bytes) -> bool:
    end = re.escape(table.delimiter).replace("\\\t", "\t") + r"\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{end}]*)'
    return bool(pl.Series([body]).cast(pl.String).str.contains(rf"\A(?:{cell}[{end}])*{cell}\z")[0])


def _read_carefully(table: Table, strict: bool) -> pl.DataFrame:
    width, rows = len(table.header), table.rows(strict)
    schema = _schema(table) | {LINE: pl.Int64}
    parts = [pl.DataFrame(schema=schema)]
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        for line, cells in some:
            if any(cells[width:]):
                raise BadFile(
                    f"has more cells than columns in line {line}. "
                    "Quote cells that hold the separator"
                )
        cut = [[*cells[:width], line] for line, cells in some]
        parts.append(pl.DataFrame(cut, schema=schema, orient="row"))
    return pl.concat(parts, rechunk=True)
