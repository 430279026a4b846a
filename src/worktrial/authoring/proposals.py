"""Proposes checks for a good deliverable, and the words that tell an agent what they demand."""

import contextlib
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

from worktrial.core.errors import first_few
from worktrial.files.dates import parse_date
from worktrial.files.delimited import Table, read_table
from worktrial.files.documents import DOCUMENTS, PICTURES, content_of
from worktrial.files.errors import BadFile
from worktrial.files.formula_syntax import Position
from worktrial.files.jsontext import parse
from worktrial.files.layout import body_of, guess_table, total_label
from worktrial.files.numbers import decimal_mark
from worktrial.files.text import text_or_none
from worktrial.files.units import DATE, PERCENT
from worktrial.files.values import Style, read_value
from worktrial.files.xlsx import Address, Cell, Sheet, read_workbook
from worktrial.grading import conventions
from worktrial.grading.outputs import MAX_REFERENCE, read_reference
from worktrial.grading.phrases import lacking

_MAX_PLACES = 6
_MAX_FACTS = 8
_MAX_CANDIDATES = 100
_MAX_CELLS_NAMED = 40
# An id such as INV-204, or an amount with decimals or thousands.
_FACT = re.compile(
    r"\b[A-Z]{1,6}-?\d[\w-]+|(?<![\w.,])\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?<![\w.])\d+\.\d{2,}(?!\w|\.\d)"
)
# One number with its label and unit, as in "Total: 42 kg".
_LABELLED = re.compile(r"[^\d\n]+(?:[:=]| is) +([^\w\s]*\d\S*?)(?: [^\d\n]*|\.)?")


@dataclass(frozen=True)
class Columns:
    """A good table, from which its check is proposed."""

    what: str  # Such as "a table".
    cells: dict[str, list[str]]
    places: dict[str, int]  # The decimal places of those that have fractions.
    totals: dict[str, str]  # The names of its rows of totals, and the column that has each.


@dataclass(frozen=True)
class Proposal:
    check: dict[str, Any]
    demand: str  # For the instruction.
    advice: str = ""  # For the author, in a comment.
    labels: dict[str, list[str]] = field(default_factory=dict)  # The words of some columns.
    columns: Columns | None = None


def proposals_for(
    path: Path, name: str, is_form: Callable[[Table], bool] = lambda _: False
) -> list[Proposal]:
    """Raises `BadFile` for a file that is not what its name says.

    `is_form` says whether a sheet that looks like a table is labels with values beside them.
    """
    suffix, base = path.suffix.lower(), {"output": name}
    if path.is_dir():
        return [Proposal({"type": "files", **base}, "a folder")]
    if suffix == ".xlsx":
        return list(_for_workbook(path, name, is_form))
    if suffix in (".csv", ".tsv"):
        return [_for_delimited(read_reference(path), base)]
    if suffix == ".json":
        return [_for_json(parse(read_reference(path)), base)]
    if suffix in (*DOCUMENTS, ".md"):
        return [_for_document(path, name)]
    if suffix in PICTURES:
        advice = "Compares pixels. For a picture that can be drawn in many ways, use a script."
        return [Proposal({"type": "image", **base, "tolerance": 8}, "a picture", advice)]
    if suffix == ".npy":
        return [Proposal({"type": "array", **base, "relative_tolerance": 1e-06}, "a NumPy array")]
    with path.open("rb") as file:
        start = file.read(min(path.stat().st_size, MAX_REFERENCE))
    if start.startswith(b"SQLite format 3\0"):
        return [_for_database(path, base)]
    if (text := text_or_none(start)) is None:
        raise BadFile("is of a kind that no check reads. Grade it with a script")
    return [_for_text(text.strip(), base)]


def with_labels(proposal: Proposal, given: str) -> Proposal:
    """Name the words that an agent could not take from the input. The others are the answer."""
    unstated = {n: w for n, w in proposal.labels.items() if lacking(given, w, ignore_case=True)}
    sentences = [f"`{name}` is one of {_listed(words)}" for name, words in unstated.items()]
    return replace(proposal, demand=". ".join([proposal.demand, *sentences]))


def _for_delimited(text: str, base: dict[str, Any]) -> Proposal:
    """A first row of results must not be taken for a header, which the instruction would quote."""
    if table := guess_table(text):
        return _for_table(table, base, "a table")
    table = read_table(text)
    cells = [*table.header, *(cell for _, row in table.rows() for cell in row)]
    if all(numbers := [_number_in(cell) is not None for cell in cells]) and not numbers[1:]:
        return _for_text(text.strip(), base)
    first = [n for n in map(_number_in, table.header) if n is not None]
    steps = {after - before for before, after in pairwise(first)}
    counts_up = steps == {1} or (len(steps) == 1 and len(first) > 2)
    if not first or (counts_up and not all(numbers)):  # As in "customer,30,60,90".
        return _for_table(table, base, "a table")
    if not all(numbers):
        raise BadFile("has results in its first row. Add a header, to tell agents the columns")
    check, demand = {"type": "array", **base}, "rows of numbers, with no header"
    if places := _places_of([n for n in map(_number_in, cells) if n is not None]):
        check["tolerance"] = _tolerance(places)
        demand += f". Give numbers to {places} decimal places or more"
    return Proposal(check, demand)


def _number_in(cell: str) -> Decimal | None:
    value = read_value(cell)
    return None if value.unit == DATE else value.number


def _for_workbook(path: Path, name: str, is_form: Callable[[Table], bool]) -> Iterator[Proposal]:
    book = read_workbook(path, trusted=True)
    for title, sheet in book.sheets.items():
        if not sheet:
            continue
        table = guess_table(book.as_csv(title), delimiters=",")
        if table and not is_form(table):
            shown: dict[int, int] = {}
            for (row, column), cell in sheet.cells():
                if cell.is_number and row > table.header_line:
                    places = _places_in(sheet, (row, column), cell)
                    shown[column - 1] = max(shown.get(column - 1, 0), places)
            if len(book.sheets) == 1:  # Then its name is no part of the work.
                yield _for_table(table, {"output": name}, "a sheet", shown)
            else:
                base = {"output": name, "sheet": title}
                yield _for_table(table, base, f"a sheet named `{title}`", shown)
        elif proposal := _for_form(name, title, sheet):
            yield proposal


def _places_in(sheet: Sheet, position: Position, cell: Cell) -> int:
    """The decimal places that a workbook displays, but enough not to show a small number as 0."""
    number = Decimal(cell.text)
    shown = _places_shown(sheet.formats.get(position, "General"))
    needed = min(-number.adjusted(), _MAX_PLACES) + 1 if 0 < abs(number) < 1 else 0
    return _places_of([number]) if shown is None else max(shown, needed)


def _places_shown(number_format: str) -> int | None:
    first = number_format.partition(";")[0]
    if not (match := re.search(r"0(?:\.(0+))?", first[first.rfind("#") + 1 :])):
        return None
    return len(match[1] or "") + 2 * ("%" in first)


def _for_table(
    table: Table, base: dict[str, Any], what: str, shown: dict[int, int] | None = None
) -> Proposal:
    """`shown` has, by column, the decimal places that a workbook displays."""
    rows = [cells for _, cells in body_of(table)]
    columns = {name: [row[n] for row in rows] for n, name in enumerate(table.header) if name}
    mark = "." if shown is not None else decimal_mark(c for r in rows for c in r) or "."
    places = {}
    for name, cells in columns.items():
        values = (read_value(cell, Style(mark)) for cell in cells)
        numbers = [n for _, n, unit in values if n is not None and unit not in (DATE, PERCENT)]
        if written := _places_of(numbers):
            displayed = (shown or {}).get(table.header.index(name))
            places[name] = written if displayed is None else displayed
    totals: dict[str, str] = {}
    for row in rows:
        label, column = next((p for p in zip(row, table.header, strict=False) if p[0]), ("", ""))
        # Below a subtotal, an invoice has its tax and its sum, with their names among the figures.
        if total_label(row) or (totals and not row[0] and label[:1].isalpha()):
            totals[label] = column
    key = key_of([{name: cells for name, cells in columns.items() if name not in places}])
    return for_columns(Columns(what, columns, places, totals), base, key)


def for_columns(table: Columns, base: dict[str, Any], key: list[str]) -> Proposal:
    what, columns, places = table.what, table.cells, table.places
    check = {"type": "table", **base} | ({"key": key[0] if len(key) == 1 else key} if key else {})
    check |= {} if key else {"columns": list(columns)}  # Either one says which row is the header.
    demand = f"{what}, with a header row and the columns {_listed(list(columns))}"
    if key:
        demand += f". One row for each {' and '.join(f'`{name}`' for name in key)}, in any order"
    if places:
        check["tolerance"] = {name: _tolerance(count) for name, count in places.items()}
        alike = {n: [name for name in places if places[name] == n] for n in places.values()}
        parts = [f"{_listed(names)} to {count}" for count, names in alike.items()]
        demand += f". Give {' and '.join(parts)} decimal places or more"
    for name, cells in columns.items():
        if any(parse_date(cell, "day") for cell in cells):
            demand += f". Write `{name}` as YYYY-MM-DD"
        elif odd := next(
            (cell for cell in cells if re.fullmatch(r"[-\d.,/: ]*\d ?%|[\d/]{6,}/\d+", cell)), None
        ):
            demand += f". Write `{name}` in the form {re.sub('[0-9]', '0', odd)}"
    if table.totals:
        named = ", ".join(f"`{label}` under `{name}`" for label, name in table.totals.items())
        demand += f". Add a row of totals for each of these, with no other text in it: {named}"
    labels = {
        name: words for name, cells in columns.items() if (words := conventions.labels(cells))
    }
    return Proposal(check, demand, labels=labels, columns=table)


def _places_of(numbers: list[Decimal]) -> int:
    if all(number == number.to_integral_value() for number in numbers):
        return 0
    return min(max(-int(number.as_tuple().exponent) for number in numbers), _MAX_PLACES)


def _tolerance(places: int) -> float:
    """Enough for rounding a half the other way."""
    return float(Decimal(10) ** -places) if places else 0.5


def key_of(tables: Sequence[dict[str, list[str]]]) -> list[str]:
    """The first column that tells each table's rows apart, or the first two or three that do."""
    candidates = list(tables[0])[:8]
    counts = {n for n in candidates if all(c.isdigit() for table in tables for c in table[n])}
    # A count that happens to differ in every row is a result, and no name for it.
    candidates[1:] = [n for n in candidates[1:] if n not in counts]
    if all(len(cells) == 1 for table in tables for cells in table.values()):
        candidates = [n for n in candidates if n not in counts]
    for size in (1, 2, 3):
        for names in combinations(candidates, size):
            if all(tells_apart(names, table) for table in tables):
                return list(names)
    return []


def tells_apart(key: Sequence[str], columns: dict[str, list[str]]) -> bool:
    rows = list(zip(*(columns[name] for name in key), strict=True))
    return len(set(rows)) == len(rows)


def _for_form(name: str, title: str, sheet: Sheet) -> Proposal | None:
    """A sheet of labelled figures, and no table."""
    cells = dict(sheet.cells())
    figures = {place: cell for place, cell in cells.items() if cell.is_number}
    if not figures:
        return None
    addresses = [str(Address(title, place)) for place in figures]
    described = []
    for (row, column), address in zip(figures, addresses, strict=True):
        beside = (cells.get((row, left)) for left in range(column - 1, 0, -1))
        label = next((cell.text for cell in beside if cell and not cell.is_number), "")
        described.append(f"{label or 'a number'} in {address.rpartition('!')[2]}")
    check: dict[str, Any] = {"type": "workbook", "output": name, "cells": addresses}
    demand = f"a sheet named `{title}`, with {first_few(described, _MAX_CELLS_NAMED)}"
    if _places_of([Decimal(cell.text) for cell in figures.values()]):
        count = max(_places_in(sheet, *figure) for figure in figures.items())
        check["tolerance"] = _tolerance(count)
        demand += f". Give numbers to {count} decimal places or more"
    has_formulas = any(cell.formula for cell in figures.values())
    advice = "Add `formulas: true` if typed values will not do." if has_formulas else ""
    return Proposal(check, demand, advice)


def _for_json(value: Any, base: dict[str, Any]) -> Proposal:
    numbers: list[Decimal] = []

    def shape(part: Any) -> str:
        if isinstance(part, dict):
            return "{" + ", ".join(f'"{key}": {shape(item)}' for key, item in part.items()) + "}"
        if isinstance(part, list):
            shapes = [shape(item) for item in part]  # All, for the sake of their numbers.
            return f"[{', '.join([*shapes[:1], '...'])}]"
        if isinstance(part, Decimal):
            numbers.append(part)
        return {Decimal: "number", str: "text", bool: "true or false"}.get(type(part), "null")

    check, demand = {"type": "json", **base}, f"JSON of the shape `{shape(value)}`"
    if places := _places_of(numbers):
        check["tolerance"] = _tolerance(places)
        demand += f". Give numbers to {places} decimal places or more"
    return Proposal(check, demand, "Add `unordered: true` if its lists may come in any order.")


def _for_document(path: Path, name: str) -> Proposal:
    content = content_of(path, name)
    headings = [] if path.suffix.lower() == ".pdf" else [h for h in content.headings if h.strip()]
    return for_facts(name, content.text, facts_in(content.text), headings)


def facts_in(text: str, pattern: re.Pattern[str] = _FACT) -> list[str]:
    """Those that a check would find in it."""
    found = list(dict.fromkeys(pattern.findall(text)))[:_MAX_CANDIDATES]
    return [fact for fact in found if not lacking(text, [fact], True)]


def for_facts(name: str, text: str, facts: list[str], headings: list[str]) -> Proposal:
    if not (facts := facts[:_MAX_FACTS]):
        rubric = ["It says what the reference says, and nothing that contradicts it."]
        advice = (
            "It has no ids or amounts to look for. Write a criterion for each thing it must do."
        )
        return Proposal({"type": "judge", "output": name, "rubric": rubric}, "a document", advice)
    # Without a limit, all of the input pasted in would hold every fact.
    words = max(100, round(2 * len(text.split()), -2))
    check = {"type": "document", "output": name, "contains": facts, "max_words": words}
    demand = f"a document of at most {words} words"
    demand += f", under the heading{'s' * (len(headings) > 1)} {_listed(headings)}" * bool(headings)
    return Proposal(check, demand, "Keep only the facts that every good answer would state.")


def _for_database(path: Path, base: dict[str, Any]) -> Proposal:
    query = (
        "SELECT t.name, group_concat(c.name, ', ')"
        " FROM sqlite_master t, pragma_table_info(t.name) c"
        " WHERE t.type = 'table' AND t.name NOT GLOB 'sqlite_*' GROUP BY t.name"
    )
    try:
        address = f"{path.absolute().as_uri()}?immutable=1"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            tables = [f"{table}({columns})" for table, columns in database.execute(query)]
    except sqlite3.Error as error:
        raise BadFile(f"cannot be read as a SQLite database ({error})") from None
    return Proposal({"type": "sqlite", **base}, f"a SQLite database with {_listed(tables)}")


def _for_text(text: str, base: dict[str, Any]) -> Proposal:
    labelled = _LABELLED.fullmatch(text)
    value = read_value(labelled[1] if labelled else text)
    if value.number is not None and value.unit != DATE:
        if places := _places_of([value.number * (100 if value.unit == PERCENT else 1)]):
            check = {"type": "number", **base, "tolerance": _tolerance(places)}
            return Proposal(check, f"one number, to {places} decimal places or more")
        return Proposal({"type": "number", **base}, "one number")
    advice = "Demands these very words. For freer text, use `contains: [...]`, or a judge."
    return Proposal({"type": "text", **base}, "plain text, with the answer and no more", advice)


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
