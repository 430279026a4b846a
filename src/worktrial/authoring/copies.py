"""Copies of a right answer. Damaged ones must lose marks, and resaved ones must not."""

import codecs
import io
import json
import random
import re
import warnings
from collections.abc import Iterator, Set
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from worktrial.files.delimited import csv_text, read_table
from worktrial.files.errors import BadFile
from worktrial.files.numbers import parse_number
from worktrial.files.text import text_or_none

_TABLES = (".csv", ".tsv")
_PROSE = (".txt", ".md")
_NUMBER = re.compile(r"(?<![\w.-])-?\d+(\.\d+)?(?![\w-]|\.\d)")
_MAX_COLUMNS = 12
_PICTURES = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP")

Rows = list[list[str]]


class Copy(NamedTuple):
    how: str  # Completes "With the file ...".
    content: bytes
    is_wrong: bool = True  # False if it may still be right, and must only not crash the grader.


def damaged(name: str, data: bytes, readers: Set[str]) -> Iterator[Copy]:
    """`readers` are the types of the checks that name the file."""
    suffix, text = Path(name).suffix.lower(), text_or_none(data)
    if data.strip():
        yield Copy("emptied", b"")
    yield Copy("full of junk", b"\0\xff" + random.Random(0).randbytes(500))
    structured = text is None or suffix in (*_TABLES, ".json")
    # The second half of a database, or of a check of some fields only, may not matter.
    yield Copy("cut in half", data[: len(data) // 2], structured and len(data) > 200)
    if text is None and "image" not in readers:  # `shortcuts` tries that check, answer or none.
        yield from (Copy("made a blank picture", blank) for blank in blank_pictures(data)[:1])
    if suffix == ".xlsx":
        yield from _damaged_workbook(data, readers)
    elif text is not None and (table := _table_of(name, text, readers)):
        yield from _damaged_table(*table, readers)
    elif text is not None and suffix in (*_TABLES, *_PROSE, ".json"):
        changed = _NUMBER.sub(lambda match: _wrong(match[0]), text)
        numeric = bool(readers & {"number", "array"}) or suffix == ".json"
        if changed != text:
            yield Copy("given wrong numbers", changed.encode(), numeric and "a part" not in readers)


def blank_pictures(data: bytes) -> list[bytes]:
    """Of its size and format: in its commonest colour, in black, and in white."""
    import numpy as np
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=_PICTURES) as image:
            form, background = image.format, image.copy()
    except (OSError, ValueError, Image.DecompressionBombError):
        return []
    sample = np.asarray(background.resize((200, 200), Image.Resampling.NEAREST))
    colours, counts = np.unique(sample.reshape(200 * 200, -1), axis=0, return_counts=True)
    colour = colours[counts.argmax()].tolist()
    plain = Image.new(
        background.mode, background.size, colour[0] if len(colour) == 1 else tuple(colour)
    )
    if palette := background.getpalette():
        plain.putpalette(palette)
    blanks = []
    for blank in (plain, *(Image.new("L", plain.size, grey) for grey in (0, 255))):
        blank.save(saved := io.BytesIO(), form)
        blanks.append(saved.getvalue())
    return blanks


def _damaged_table(rows: Rows, delimiter: str, readers: Set[str]) -> Iterator[Copy]:
    header, *body = rows
    if not body:
        return
    yield Copy("short of its last row", _saved(rows[:-1], delimiter))
    yield Copy("given its last row twice", _saved([*rows, rows[-1]], delimiter))
    numeric = [n for n in range(len(header)) if any(_NUMBER.fullmatch(row[n]) for row in body)]
    # Only a check of whole rows is known to care for each column.
    apart = [[n] for n in numeric[:_MAX_COLUMNS]] if "table" in readers else [numeric]
    for columns in filter(None, apart):
        wrong = [
            [_wrong(c) if n in columns and _NUMBER.fullmatch(c) else c for n, c in enumerate(row)]
            for row in body
        ]
        where = f" in the column '{header[columns[0]]}'" if len(columns) == 1 else ""
        saved = _saved([header, *wrong], delimiter)
        yield Copy(f"given wrong numbers{where}", saved, not readers & {"metric", "a part"})
        if "table" in readers and "a part" not in readers:
            values = {
                row[n]: float(row[n]) for row in body for n in columns if _NUMBER.fullmatch(row[n])
            }
            most = _smaller_half(list(values.values()))
            small = {text for text, value in values.items() if 0 < abs(value) <= most}
            zeroed = [
                ["0" if n in columns and c in small else c for n, c in enumerate(row)]
                for row in body
            ]
            if small:
                yield Copy(
                    f"given 0 for the smaller numbers{where}", _saved([header, *zeroed], delimiter)
                )


def _smaller_half(numbers: list[float]) -> float:
    """The size up to which numbers are made 0. One tolerance for unlike figures can hide that."""
    sizes = sorted(abs(number) for number in numbers if number)
    return sizes[(len(sizes) - 1) // 2] if sizes else -1.0


def _damaged_workbook(data: bytes, readers: Set[str]) -> Iterator[Copy]:
    if (book := _workbook_of(data)) is None:
        return
    cells = (cell for sheet in book for row in sheet.iter_rows() for cell in row)
    numbers = [cell for cell in cells if cell.data_type == "f" or type(cell.value) in (int, float)]
    columns: dict[tuple[str, int], list[Any]] = {}
    for cell in numbers:
        columns.setdefault((cell.parent.title, cell.column), []).append(cell)
    typed = {cell: cell.value for cell in numbers if cell.data_type != "f"}
    if readers == {"table"} and any(typed.values()):
        for column in columns.values():
            most = _smaller_half([typed[cell] for cell in column if cell in typed])
            for cell in column:
                cell.value = 0 if cell in typed and abs(typed[cell]) <= most else cell.value
        yield Copy("given 0 for its smaller numbers", _saved_workbook(book))
    for cell in numbers:
        cell.value = 987654.0 if cell.data_type == "f" else float(_wrong(str(cell.value)))
    if numbers:
        yield Copy("given wrong numbers", _saved_workbook(book))


def resaved(name: str, data: bytes, readers: Set[str]) -> Iterator[Copy]:
    suffix, text = Path(name).suffix.lower(), text_or_none(data)
    if suffix == ".xlsx" and (book := _workbook_of(data)):
        yield Copy("saved by another program", _saved_workbook(book))
    if text is None or suffix not in (*_TABLES, *_PROSE, ".json"):
        return
    yield Copy("saved with a byte order mark", codecs.BOM_UTF8 + text.encode())
    yield Copy("saved with Windows line ends", text.replace("\n", "\r\n").encode())
    if text.endswith("\n"):
        yield Copy("saved with no line end at its end", text.removesuffix("\n").encode())
    else:
        yield Copy("saved with a line end at its end", text.encode() + b"\n")
    if suffix == ".json" and not readers & {"text", "files"}:
        try:
            laid_out = json.dumps(json.loads(text), indent=3, sort_keys=True)
        except ValueError:
            return
        yield Copy("laid out another way", laid_out.encode())
    elif table := _table_of(name, text, readers):
        yield from _resaved_table(*table, readers)


def _resaved_table(rows: Rows, delimiter: str, readers: Set[str]) -> Iterator[Copy]:
    header, *body = rows
    shouted = [name.upper() if name != name.upper() else name.lower() for name in header]
    yield Copy("given its header in another case", _saved([shouted, *body], delimiter))
    yield Copy("given its columns in another order", _saved([r[::-1] for r in rows], delimiter))
    if len(header) > 1:
        yield Copy("saved with semicolons", _saved(rows, ";"))
    # Only for a script, to which a first column is often a key, such as clause 4.2.
    if not readers & {"table", "metric"}:
        european = [
            [key, *(c.replace(".", ",") if _NUMBER.fullmatch(c) else c for c in rest)]
            for key, *rest in rows
        ]
        if european != rows:
            yield Copy("saved with decimal commas", _saved(european, ";"))


def _wrong(number: str) -> str:
    """Beyond any tolerance that still tells right from wrong."""
    value = Decimal(number)
    return f"{value * 2 + (7 if value >= 0 else -7):f}"


def _table_of(name: str, text: str, readers: Set[str]) -> tuple[Rows, str] | None:
    """The header and the rows, if the file is read as a table."""
    if Path(name).suffix.lower() not in _TABLES or readers & {"text", "files", "array"}:
        return None
    try:
        table = read_table(text)
        rows = [table.header, *(cells for _, cells in table.rows())]
    except BadFile:
        return None
    has_header = all(name and parse_number(name, ".") is None for name in table.header)
    is_even = all(len(row) == len(table.header) for row in rows)
    return (rows, table.delimiter) if has_header and is_even else None


def _saved(rows: Rows, delimiter: str) -> bytes:
    return csv_text(rows, delimiter).encode()


def _workbook_of(data: bytes) -> Any:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):
            return load_workbook(io.BytesIO(data))
    except Exception:  # noqa: BLE001 - it is then left to the other kinds of copy
        return None


def _saved_workbook(book: Any) -> bytes:
    book.save(saved := io.BytesIO())
    return saved.getvalue()
