"""Reads a file of records, such as questions: from JSON, JSON Lines, Parquet, CSV, TSV or xlsx."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from worktrial.core.text import shorten
from worktrial.core.units import MB, format_size
from worktrial.files.delimited import Table, fold, read_table
from worktrial.files.errors import BadFile
from worktrial.files.jsontext import keys_with_rows, map_leaves
from worktrial.files.numbers import Mark
from worktrial.files.text import read_text
from worktrial.files.xlsx import read_workbook

MAX_BYTES = 256 * MB
MAX_ROWS = 200_000
ROW_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet", ".csv", ".tsv", ".xlsx")

Row = dict[str, Any]  # By folded name, without what is empty.


class Number(str):
    """A value that its file types as a number, as it was written: 1.10 is not always 1.1."""

    __slots__ = ()


# pandas writes an empty cell as NaN.
_DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=lambda c: None if c == "NaN" else c
)


@dataclass(frozen=True)
class RowKind:
    plural: str
    example: str  # Of one, as JSON.
    marks: tuple[str, ...]  # Folded names. An object with one is a row, though it holds a list.
    table: Callable[[str, Sequence[str], Sequence[str]], Table] = read_table

    @property
    def wrong_count(self) -> str:
        return f"should hold from 1 to {MAX_ROWS:,} {self.plural}"


@dataclass
class Sheet:
    kind: RowKind
    rows: list[tuple[int, Row]] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)  # As they were written, by folded name.
    metadata: set[str] = field(default_factory=set)  # The names that lay under `metadata`.
    mark: Mark | None = None  # The decimal mark that the file's format suggests.
    has_lines: bool = True  # Otherwise its rows are counted.

    def add(self, number: int, cells: dict[str, Any]) -> None:
        if len(self.rows) >= MAX_ROWS:
            raise BadFile(self.kind.wrong_count)
        more = cells.pop("metadata") if isinstance(cells.get("metadata"), dict) else {}
        self.metadata.update(map(fold, more))
        row = {}
        for name, value in (more | cells).items():
            self.names.setdefault(folded := fold(name), name)
            if value not in (None, "", []):
                row[folded] = value
        self.rows.append((number, row))

    def place(self, number: int) -> str:
        return f"{'line' if self.has_lines else 'row'} {number}"


def read_sheet(path: Path, suffix: str, wanted: Sequence[str], kind: RowKind) -> Sheet:
    """`wanted` are names of columns, which tell a table's header from a title."""
    if suffix in (".jsonl", ".ndjson"):
        return _json_lines(read_text(path, MAX_BYTES), kind)
    if suffix == ".json":
        return _json(read_text(path, MAX_BYTES), kind)
    if suffix in (".xlsx", ".parquet", ".arrow") and not path.is_file():
        raise BadFile("no such file")
    if suffix in (".parquet", ".arrow"):
        return _columns(path, suffix, kind)
    if suffix == ".xlsx":
        book = read_workbook(path, MAX_BYTES, trusted=True)
        sheets = [sheet for sheet in book.sheets.values() if sheet]
        if uncalculated := next(
            filter(None, (sheet.uncalculated(wanted) for sheet in sheets)), None
        ):
            raise BadFile(uncalculated.why)
        texts = [sheet.as_csv(wanted, hidden=True) for sheet in sheets]  # Answers may be hidden.
        tables = [kind.table(text, wanted, ",") for text in texts or [""]]
        best = max(tables, key=lambda one: len({*map(fold, one.header)} & {*wanted}))
        return _cells(best, ".", kind)
    table = kind.table(read_text(path, MAX_BYTES), wanted, ",;\t|")
    return _cells(table, "," if table.delimiter == ";" else None, kind)


def parse_json(text: str) -> Any:
    return _DECODER.decode(text)


def _cells(table: Table, mark: Mark | None, kind: RowKind) -> Sheet:
    header = [fold(name) for name in table.header]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise BadFile(f"has the column '{twice[0]}' twice. Keep one")
    # A column with no name is most often the index that pandas writes. It may be anything.
    names = [name or f"column {n}" for n, name in enumerate(table.header, start=1)]
    sheet = Sheet(kind, names={fold(name): name for name in names}, mark=mark)
    for line, cells in table.rows(strict=True):
        if any(cells[len(names) :]):
            raise BadFile(f"has more cells than columns in line {line}. Quote those with commas")
        sheet.add(line, dict(zip(names, cells, strict=False)))
    return sheet


def _json_lines(text: str, kind: RowKind) -> Sheet:
    sheet = Sheet(kind)
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        try:
            row = parse_json(line)
        except (ValueError, RecursionError) as error:
            why = getattr(error, "msg", "nested too deeply")
            raise BadFile(f"line {number} is not JSON ({why}). Write one object a line") from None
        if not isinstance(row, dict):
            raise BadFile(f"line {number} should look like {kind.example}")
        sheet.add(number, row)
    return sheet


def _json(text: str, kind: RowKind) -> Sheet:
    try:
        document = parse_json(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # JSON Lines are often named .json.
            return _json_lines(text, kind)
        raise BadFile(f"line {error.lineno} is not JSON ({error.msg})") from None
    return _counted(_objects_in(document, kind), kind)


def _objects_in(document: Any, kind: RowKind) -> Iterator[dict[str, Any]]:
    """A list of rows, an object that holds such a list (BBH), or one row (MATH)."""
    around: dict[str, Any] = {}
    if isinstance(document, dict):
        lists = keys_with_rows(document)
        if len(lists) != 1 or {*kind.marks} & {*map(fold, document)}:
            document = [document]
        else:
            # What stands beside the list holds for each row, and may be part of it.
            around, document = document, document.pop(lists[0])
    if not isinstance(document, list) or not all(isinstance(row, dict) for row in document):
        raise BadFile(f"should look like [{kind.example}]")
    return (around | row for row in document)


def _columns(path: Path, suffix: str, kind: RowKind) -> Sheet:
    import polars as pl

    if path.stat().st_size > MAX_BYTES:
        raise BadFile(f"is larger than the limit of {format_size(MAX_BYTES)}")
    try:
        data, classes = path.read_bytes(), {}
        if suffix == ".arrow":  # As Hugging Face's save_to_disk writes it.
            frame = pl.read_ipc_stream(data, n_rows=MAX_ROWS + 1)
        else:
            frame = pl.read_parquet(data, n_rows=MAX_ROWS + 1)
            classes = _class_names(pl.read_parquet_metadata(data).get("huggingface", "{}"))
        # Through text, so that a 32-bit 0.1 stays 0.1.
        floats = pl.selectors.float().fill_nan(None).cast(pl.String).cast(pl.Float64)
        rows = map_leaves(_as_in_json, frame.with_columns(floats).to_dicts())
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        why = shorten(str(error).partition("\n")[0], 100)
        raise BadFile(
            f"cannot be read as {suffix[1:].title()} ({why}). Download it again"
        ) from None
    for row in rows:
        row |= {k: names.get(row[k], row[k]) for k, names in classes.items() if k in row}
    return _counted(rows, kind)


def _class_names(metadata: str) -> dict[str, dict[str, str]]:
    """Hugging Face stores a class as its index, and the classes' names in the file's metadata."""
    try:
        return {
            column: {str(index): str(name) for index, name in enumerate(feature["names"])}
            for column, feature in json.loads(metadata)["info"]["features"].items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def _as_in_json(value: Any) -> Any:
    if value is None or isinstance(value, str | bool | bytes):
        return value
    return Number(value) if isinstance(value, int | float) else str(value)


def _counted(rows: Iterable[dict[str, Any]], kind: RowKind) -> Sheet:
    sheet = Sheet(kind, has_lines=False)
    for number, row in enumerate(rows, start=1):
        sheet.add(number, row)
    return sheet
