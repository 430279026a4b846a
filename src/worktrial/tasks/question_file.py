"""Reads questions and their answers from JSON Lines, CSV, TSV or xlsx."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from worktrial.core.errors import InputError, Problems, first_few, suggest
from worktrial.core.text import composed, read_text, shorten, shown
from worktrial.core.units import MB
from worktrial.sheets.delimited import BadTable, fold, read_table
from worktrial.sheets.numbers import Mark, decimal_mark, is_ambiguous, parse_number
from worktrial.sheets.xlsx import read_workbook

MOST_BYTES = 256 * MB
MOST_QUESTIONS = 200_000
GRADES = ("choice", "exact", "numeric", "pattern", "judge")
# The first of each that a row has is taken.
_QUESTION, _ANSWER = ("question", "input", "prompt"), ("answer", "target", "expected")
_CHOICES, _TOLERANCES = ("choices", "options"), ("tolerance", "relative tolerance")
_LETTERED = re.compile(r"(?:(?:choice|option) ?)?([a-z])")
_MOST_PROBLEMS = 20
_LONGEST_LABEL = 200

Row = dict[str, Any]  # By folded name, without what is empty.


@dataclass(frozen=True, slots=True)
class Question:
    line: int
    id: str | None
    text: str
    answers: list[str]
    choices: list[str]
    grade: str
    rubric: list[str]
    tolerances: dict[str, float]
    labels: dict[str, str | float]


def read_questions(path: Path) -> list[Question]:
    try:
        rows, mark = _rows(path)
    except BadTable as error:
        raise InputError(f"{shown(path)}: {error}.") from None
    if not 0 < len(rows) <= MOST_QUESTIONS:
        raise InputError(f"{shown(path)}: should hold from 1 to {MOST_QUESTIONS:,} questions.")
    problems, questions = Problems(), []
    lines: dict[str, int] = {}
    for line, row in rows:
        try:
            questions.append(question := _question(line, row, mark))
            if question.id and lines.setdefault(question.id, line) != line:
                raise BadTable(f"line {lines[question.id]} has the id '{question.id}' too")
        except BadTable as error:
            problems.add(f"{shown(path)}:{line}: {error}.")
            if len(problems.found) >= _MOST_PROBLEMS:
                break
    problems.raise_if_any()
    return questions


def _rows(path: Path) -> tuple[list[tuple[int, Row]], Mark | None]:
    """With the file's decimal mark, if anything settles it."""
    suffix, wanted = path.suffix.lower(), (*_QUESTION, *_ANSWER, "rubric")
    if suffix in (".jsonl", ".ndjson"):
        rows = list(_json_rows(path))
        return rows, decimal_mark(_numbers_of(rows))
    if suffix == ".xlsx":
        if not path.is_file():
            raise BadTable("no such file")
        book = read_workbook(path, MOST_BYTES, trusted=True)
        texts = [book.as_csv(name) for name, cells in book.sheets.items() if cells]
        tables = [read_table(text, wanted, delimiters=",") for text in texts or [""]]
        table = max(tables, key=lambda one: len({*map(fold, one.header)} & {*wanted}))
    else:
        table = read_table(read_text(path, MOST_BYTES, fallback="cp1252"), wanted)
    header = [fold(name) for name in table.header]
    for names in (_QUESTION, (*_ANSWER, "rubric")):
        if not set(names) & set(header):
            has = first_few([shorten(name, 30) for name in table.header], 8)
            raise BadTable(f"has no column '{names[0]}' (it has: {has}). Rename one")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise BadTable(f"has the column '{twice[0]}' twice. Keep one")
    rows = []
    for line, cells in table.rows(strict=True):
        if any(cells[len(header) :]):
            raise BadTable(f"has more cells than columns in line {line}. Quote those with commas")
        rows.append((line, {n: cell for n, cell in zip(header, cells, strict=False) if n and cell}))
    mark = "." if suffix == ".xlsx" else decimal_mark(_numbers_of(rows))
    return rows, mark if mark or table.delimiter != ";" else ","


def _numbers_of(rows: list[tuple[int, Row]]) -> Iterator[str]:
    cells = (row.get(name) for _, row in rows for name in (*_ANSWER, *_TOLERANCES))
    return (cell for cell in cells if isinstance(cell, str))


def _json_rows(path: Path) -> Iterator[tuple[int, Row]]:
    for number, line in enumerate(read_text(path, MOST_BYTES).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            # Numbers stay as they were written: 1.10 is not the answer 1.1 to every question.
            row = json.loads(line, parse_float=str, parse_int=str)
        except (ValueError, RecursionError) as error:
            why = getattr(error, "msg", "nested too deeply")
            raise BadTable(f"line {number} is not JSON ({why}). Write one object a line") from None
        if not isinstance(row, dict):
            raise BadTable(f'line {number} should look like {{"question": "…", "answer": "…"}}')
        more = row.pop("metadata") if isinstance(row.get("metadata"), dict) else {}
        yield number, {fold(k): v for k, v in (more | row).items() if v not in (None, "", [])}


def _question(line: int, row: Row, mark: Mark | None) -> Question:
    row = dict(row)
    text, answers = _take(row, _QUESTION), _take(row, _ANSWER)
    choices, rubric = _choices(row), _take(row, ("rubric",))
    if len(text) != 1:
        raise BadTable("has no question. Give it one, as text")
    if not answers and not rubric:
        raise BadTable("has no answer. Give it one, or a rubric")
    name, asked = _take(row, ("id",)), _take(row, ("grade",))
    numbers = [parse_number(answer, decimal_mark([answer]) or ".") for answer in answers]
    usual = (
        "choice" if choices else "judge" if rubric else "exact" if None in numbers else "numeric"
    )
    if (grade := asked[0].lower() if asked else usual) not in GRADES:
        raise BadTable(f"there is no grade '{grade}'. {suggest(grade, GRADES).rstrip('.')}")
    if grade == "choice":
        answers = [_letter_of(answer, choices) for answer in answers]
    elif grade == "numeric":
        answers = [_plain_number(answer, mark) for answer in answers]
    tolerances = {
        key.replace(" ", "_"): float(_plain_number(given[0], mark))
        for key in _TOLERANCES
        if (given := _take(row, (key,)))
    }
    labels: dict[str, str | float] = {
        key.replace(" ", "_"): value
        for key, value in row.items()
        if isinstance(value, str) and len(value) <= _LONGEST_LABEL
    }
    if minutes := parse_number(str(labels.get("human_minutes", "")), mark or "."):
        labels["human_minutes"] = float(minutes)
    return Question(
        line,
        name[0] if name else None,
        text[0],
        answers,
        choices,
        grade,
        rubric,
        tolerances,
        labels,
    )


def _take(row: Row, names: tuple[str, ...]) -> list[str]:
    """Remove the first of these that the row has, and return its texts."""
    name = next((name for name in names if name in row), None)
    value = row.pop(name) if name else []
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | bool) for item in items):
        raise BadTable(f"{name} should be text, or a list of texts")
    texts = (composed(item).strip() if isinstance(item, str) else str(item) for item in items)
    return [text.encode(errors="replace").decode() for text in texts if text]


def _choices(row: Row) -> list[str]:
    """From a list, from one cell that has a JSON list or bars, or from columns A, B, C."""
    given = next((row[name] for name in _CHOICES if name in row), None)
    if isinstance(given, str):
        try:
            given = json.loads(given, parse_float=str, parse_int=str) if given[0] == "[" else given
        except ValueError:
            raise BadTable(
                'its choices should look like ["Oslo", "Bern"], or Oslo | Bern'
            ) from None
    if isinstance(given, str):
        given = re.split(r"\n" if "\n" in given else r"\|", given)
    if given is None or isinstance(given, dict):
        cells = {fold(key): item for key, item in given.items()} if given else row
        lettered = {match[1]: match[0] for match in map(_LETTERED.fullmatch, cells) if match}
        letters = list(ascii_uppercase.lower()[: len(lettered)])
        if not {"a", "b"} <= lettered.keys() and not given:
            return []
        if sorted(lettered) != letters:
            raise BadTable("its choices should be lettered from A, with none left empty")
        given = [cells.pop(lettered[letter]) for letter in letters]
    for name in _CHOICES:
        row.pop(name, None)
    choices = _take({"choices": given}, _CHOICES)
    if not 2 <= len(choices) == len(given) <= len(ascii_uppercase):
        raise BadTable("should have from 2 to 26 choices, none empty, such as Oslo | Bern")
    return choices


def _letter_of(answer: str, choices: list[str]) -> str:
    letters = ascii_uppercase[: len(choices)]
    by_text = {letter for letter, text in zip(letters, choices, strict=True) if text == answer}
    by_text = by_text or {
        letter for letter, text in zip(letters, choices, strict=True) if fold(text) == fold(answer)
    }
    meant = by_text | ({answer.strip("()").upper()} & set(letters))
    if len(meant) == 1:
        return meant.pop()
    if meant:
        either = " or ".join(f"({letter})" for letter in sorted(meant))
        raise BadTable(f"the answer '{answer}' could be {either}. Write it as one of those")
    counted = " (a number could count from 0 or from 1)" if answer.isdigit() else ""
    raise BadTable(
        f"the answer '{shorten(answer, 40)}' is none of its {len(choices)} choices{counted}. "
        "Give the right one's letter or text"
    )


def _plain_number(text: str, mark: Mark | None) -> str:
    if (number := parse_number(text, decimal_mark([text]) or mark or ".")) is None:
        raise BadTable(f"'{shorten(text, 40)}' should be a number, such as 1181.5")
    if mark is None and "," in text and is_ambiguous(text):
        raise BadTable(
            f"the comma in {text} could group thousands or mark decimals. Write no comma"
        )
    return f"{number:f}"
