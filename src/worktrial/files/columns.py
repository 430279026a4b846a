"""Holds a table's cells in Polars, so that a large one is read quickly and takes little memory.

Whole columns are read as `read_value` reads one cell.
"""

import re
from collections.abc import Iterable
from itertools import islice

import polars as pl

from worktrial.files.dates import MONTH, STARTS_YEAR_LAST, WEEKDAY, Order, date_order
from worktrial.files.delimited import Table
from worktrial.files.errors import BadFile
from worktrial.files.layout import remarks_among
from worktrial.files.numbers import DIGITS, MAX_LENGTH, Mark, decimal_mark
from worktrial.files.units import CURRENCY, DATE
from worktrial.files.values import FLOAT_DIGITS, Style, has_float_digits, read_value

_SCHEMA = {"text": pl.String, "number": pl.Float64, "unit": pl.String, "is_float": pl.Boolean}
_EXACT_DIGITS = 15  # Of a whole number that a float holds for certain.
_FEW = 300  # Distinct cells, which Python reads sooner than Polars compiles a pattern.
_SAMPLE = 100  # Cells of each column that tell the decimal mark.
_ROWS_SAMPLED = 10_000
_PLAIN = r"^-?(?:0|[1-9][0-9]{0,14})(?:[MARK][0-9]{1,40})?(?:[eE][-+]?[0-9]{1,2})?$"
_WHOLE = r"^-?(?:0|[1-9][0-9]{0,14})(?:[MARK]0+)?$"
# Whatever else `read_value` could take for more than text.
_MAY_BE_VALUE = (
    r"(?i)^(?:(?:true|false|nan|-?inf|-?infinity)$"
    rf"|(?:[^\w]|[^\x00-\x7f]|{CURRENCY}|{MONTH}|{WEEKDAY}){{0,12}}\d)"
)
AMBIGUOUS = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"  # Or it may be: `is_ambiguous` knows.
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


def mark_of(frame: pl.DataFrame) -> Mark | None:
    """The decimal mark that its cells show, whatever their order. None if none tells."""
    if not frame.width:
        return None
    cell = pl.all()
    certain = cell.filter(cell.str.contains(r"\d[.,]\d") & ~cell.str.contains(AMBIGUOUS))
    sample = frame.select(certain.bottom_k_by(certain.hash(), _SAMPLE).implode()).row(0)
    return decimal_mark(text for cells in sample for text in cells)


def orders_of(frame: pl.DataFrame) -> list[Order | None]:
    """For each column, the order of day and month that its dates show, or else that all do."""
    dated = columns_with(frame, STARTS_YEAR_LAST)
    days = {
        cells.name: cells.filter(cells.str.contains(STARTS_YEAR_LAST)).str.head(10).unique()
        for cells in dated
    }
    usual = date_order(text for cells in days.values() for text in cells)
    return [date_order(days.get(name, ())) or usual for name in frame.columns]


def columns_with(frame: pl.DataFrame, pattern: str) -> pl.DataFrame:
    """Those in which such cells are more than a rarity."""
    sample = frame.gather_every(1 + len(frame) // _ROWS_SAMPLED)
    found = sample.select(pl.all().str.contains(pattern).any())
    return frame.select(column.name for column in found if column[0])


def values_of(cells: pl.Series, style: Style, plain_only: bool = False) -> pl.DataFrame:
    """Each cell's `text`, `number` and `unit`, and whether it has a float's digits, `is_float`.

    A number has no text, unless it is whole and has more digits than a float can hold.
    """
    cell = pl.col("cell")
    frame = cells.to_frame("cell")
    is_plain = cells.str.contains(
        (_WHOLE if style.has_codes else _PLAIN).replace("MARK", style.mark)
    )
    values = frame.select(
        text=pl.when(~is_plain).then(cell),
        number=pl.when(is_plain).then(_as_float(cell, style.mark)),
        unit=pl.lit(""),
        is_float=_is_float(cell, style.mark) & is_plain,
    )
    if plain_only or is_plain.all():
        return values
    is_more_than_text = (cell != pl.col("text")) | pl.col("number").is_not_null()
    others, parts = frame.filter(~is_plain).unique(), []
    if len(others) > _FEW:
        others = others.filter(cell.str.len_chars() <= MAX_LENGTH, cell.str.contains(_MAY_BE_VALUE))
    if len(others) > _FEW and not style.has_codes:
        parts.append(_amounts(others, style.mark))
        others = others.join(parts[0], on="cell", how="anti")
    parts.append(_one_by_one(others["cell"], style).filter(is_more_than_text))
    if not any(map(len, parts)):
        return values
    known = frame.join(pl.concat(parts), on="cell", how="left", maintain_order="left")
    is_known = known["unit"].is_not_null()
    return pl.DataFrame([known[name].zip_with(is_known, values[name]) for name in _SCHEMA])


def _as_float(digits: pl.Expr, mark: Mark) -> pl.Expr:
    with_point = digits if mark == "." else digits.str.replace(",", ".", literal=True)
    return with_point.cast(pl.Float64, strict=False)


def _is_float(digits: pl.Expr, mark: Mark) -> pl.Expr:
    """As `has_float_digits`."""
    enough = rf"[1-9](?:[{mark}]?[0-9]){{{FLOAT_DIGITS - 1}}}"
    long = pl.when(digits.str.len_bytes() > FLOAT_DIGITS).then(digits)
    return (long.str.contains(enough) & long.str.contains(f"[{mark}eE]")).fill_null(False)


def _amounts(distinct: pl.DataFrame, mark: Mark) -> pl.DataFrame:
    """Such as $(1,200.50). What stands around the digits is read once for each form, as $(1)."""
    parts = rf"^(?<before>[^\d.,]*)(?<digits>{DIGITS[mark]})(?<after>[^\d.,]*)$"
    split = distinct.with_columns(pl.col("cell").str.extract_groups(parts).alias("parts"))
    digits = pl.col("digits").str.replace_all(rf"[^\d{mark}eE+-]", "")
    split = split.unnest("parts").select(
        "cell",
        form=pl.col("before") + "1" + pl.col("after"),
        size=_as_float(digits, mark),
        is_float=_is_float(digits, mark),
    )
    split = split.filter(pl.col("size") < 10**_EXACT_DIGITS)
    forms = _one_by_one(split["form"].unique(), Style()).drop_nulls("number")
    joined = split.join(forms.drop("is_float"), left_on="form", right_on="cell")
    return joined.select("cell", "text", pl.col("number") * pl.col("size"), "unit", "is_float")


def _one_by_one(cells: Iterable[str], style: Style) -> pl.DataFrame:
    rows: list[tuple[str, str | None, float | None, str, bool]] = []
    for cell in cells:
        text, number, unit = read_value(cell, style)
        if number is None or not 1e-300 < (abs(number) or 1) < 1e300:
            rows.append((cell, text, None, "", False))
            continue
        whole = re.fullmatch(rf"(-?\d{{{_EXACT_DIGITS + 1},}})(?:\.0)?", str(number))
        is_float = unit != DATE and has_float_digits(number)
        rows.append((cell, whole[1] if whole else None, float(number), unit, is_float))
    return pl.DataFrame(rows, schema={"cell": pl.String} | _SCHEMA, orient="row")
