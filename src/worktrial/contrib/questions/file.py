"""Reads the questions of one file, as people write them and as benchmarks are published."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from string import ascii_uppercase
from typing import Any

from worktrial.contrib.questions import columns as roles
from worktrial.contrib.questions import keys
from worktrial.contrib.questions.latex import last_box
from worktrial.contrib.questions.rows import QUESTION_ROWS
from worktrial.contrib.questions.settings import Columns
from worktrial.plugins import InputError
from worktrial.plugins.files import (
    BadFile,
    Mark,
    Number,
    Row,
    Sheet,
    as_input_error,
    decimal_mark,
    fold,
    parse_json,
    parse_number,
    read_sheet,
)
from worktrial.plugins.text import Problems, composed, shown, suggest

GRADES = ("choice", "exact", "numeric", "pattern", "judge")
_NO_GATE = ("gate", None)  # As Parquet fills it in.
MAX_PROBLEMS = 20
_TOLERANCES = ("tolerance", "relative tolerance")
_MAX_LABEL = 200
# A command, or a formula between dollar signs that are no prices.
_LATEX = re.compile(r"\\(?:[a-z]{2,}+(?![\\.])|[!(\[])|\$(?:[a-z(\\]|\d+[a-z^])[^$\n]{0,80}\$")


@dataclass(slots=True)
class Question:
    place: str  # Its file and line, for messages.
    id: str | None
    text: str
    answers: list[str]  # Bare keys, any of which is right. For a choice, letters.
    choices: list[str]
    rubric: list[str | dict[str, Any]]
    grade: str = ""
    shuffled: bool = False  # Its file always has the right choice first.
    lists_choices: bool = False  # Its text has them already.
    asks_for: str = "your answer"
    tolerances: dict[str, float] = field(default_factory=dict)
    labels: dict[str, str | float] = field(default_factory=dict)


@dataclass
class Reading:
    """How to read question files, and what was met in them."""

    columns: Columns = field(default_factory=Columns)
    # A stored run has already been asked its questions, so no column can be lost to it now.
    of_stored_run: bool = False
    names: dict[str, str] = field(default_factory=dict)  # Of every column, by folded name.
    cautions: list[str] = field(default_factory=list)


def read_questions(
    path: Path, reading: Reading | None = None, url: str | None = None
) -> list[Question]:
    """`url` is where the file was fetched from."""
    reading, where = reading or Reading(), url or shown(path)
    wanted = (*roles.USUAL_NAMES, *roles.named_by(reading.columns))
    with as_input_error(where):
        sheet = read_sheet(path, PurePosixPath(where).suffix.lower(), wanted, QUESTION_ROWS)
        reading.names |= sheet.names
        if not sheet.rows:
            raise BadFile(QUESTION_ROWS.wrong_count)
        if not reading.of_stored_run:
            reading.cautions += [
                f"{where}: the column '{name}' names files, which the model is not given. "
                "For work on files, use `worktrial task import`."
                for name in roles.refuse_files(sheet, reading.columns, path.parent)
            ]
        return _Reader(sheet, reading, where).questions()


class _Reader:
    """Takes from each row the cells that have a role. What is left may become its labels."""

    def __init__(self, sheet: Sheet, reading: Reading, where: str) -> None:
        self._sheet, self._reading, self._where = sheet, reading, where
        self._layout = roles.layout_of(sheet, reading.columns)
        self._problems = Problems()
        self._in_maths = sheet.mark != "," and any(self._signs_of_maths())
        self._mark = self._decimal_mark()
        self._has_typed_answers = False  # Numbers, where the choices are texts.

    def questions(self) -> list[Question]:
        read: list[tuple[Question, Row]] = []
        numbers: dict[str, int] = {}
        for number, cells in self._sheet.rows:
            place = f"{self._where}:{number}"
            place = place if self._sheet.has_lines else f"{self._where}, row {number}"
            row = {name: cell for name, cell in cells.items() if name not in self._layout.ignored}
            try:
                question = self._as_given(place, row)
                if question.id and (first := numbers.setdefault(question.id, number)) != number:
                    raise BadFile(f"{self._sheet.place(first)} has the id '{question.id}' too")
                read.append((question, row))
            except BadFile as error:
                self._blame(place, error)
        self._problems.raise_if_any()
        given = [question.answers for question, _ in read]
        naming = self._naming([question for question, _ in read])
        for question, _ in read:
            try:
                self._settle_key(question, naming)
            except BadFile as error:
                self._blame(question.place, error)
        self._problems.raise_if_any()
        self._label(read, given)
        return [question for question, _ in read if question.answers or question.rubric]

    def _blame(self, place: str, error: BadFile) -> None:
        self._problems.add(f"{place}: {error}.")
        if len(self._problems.found) >= MAX_PROBLEMS:
            self._problems.raise_if_any()

    def _cells(self, names: Sequence[str]) -> Iterator[str]:
        cells = (row.get(name) for _, row in self._sheet.rows for name in names)
        return (cell for cell in cells if isinstance(cell, str))

    def _signs_of_maths(self) -> Iterator[object]:
        yield "problem" in self._layout.question
        yield from map(_LATEX.search, self._cells([*self._layout.answer, *self._layout.question]))

    def _decimal_mark(self) -> Mark | None:
        if self._in_maths or self._sheet.mark == ".":
            return "."
        return decimal_mark(self._cells([*self._layout.answer, *_TOLERANCES])) or self._sheet.mark

    def _as_given(self, place: str, row: Row) -> Question:
        layout = self._layout
        typed = any(isinstance(row.get(name), Number) for name in layout.answer)
        text, choices = self._text(row), self._choices(row)
        answers, name = _take(row, layout.answer), _take(row, layout.id)
        rubric, grade = self._rubric(row), self._own(row, "grade")
        if not text:
            raise BadFile("has no question. Give it one, as text")
        if not answers and not rubric:
            raise BadFile("has no answer. Give it one, or a rubric")
        question = Question(place, name[0] if name else None, text, answers, [], rubric)
        question.grade = grade[0].lower() if grade else ""
        if question.grade not in ("", *GRADES):
            mend = suggest(question.grade, GRADES).rstrip(".")
            raise BadFile(
                f"there is no grade '{question.grade}'. {mend} "
                "(if the column is a label, add --column label=grade)"
            )
        self._has_typed_answers |= typed and any(not isinstance(c, Number) for c in choices)
        question.choices = [_text_of(choice, "choices") for choice in choices]
        if not choices and (wrong := [text for n in layout.wrong for text in _take(row, [n])]):
            if len(answers) != 1:
                raise BadFile("should have one right answer beside its wrong ones")
            question.choices, question.shuffled = [*answers, *wrong], True
        count, fewest = len(question.choices), 1 if self._is_mmlu_pro else 2
        if count > len(ascii_uppercase) or (count and sum(map(bool, question.choices)) < fewest):
            raise BadFile("should have from 2 to 26 choices, such as Oslo | Bern")
        for key in _TOLERANCES:
            for given in self._own(row, key)[:1]:
                tolerance = float(keys.plain_number(given, self._mark))
                question.tolerances[key.replace(" ", "_")] = tolerance
        return question

    def _own(self, row: Row, name: str) -> list[str]:
        """A column that means something to worktrial, unless the user says that it is a label."""
        return [] if name in self._layout.labels else _take(row, [name])

    def _rubric(self, row: Row) -> list[Any]:
        """A criterion with a weight has a task's keys, or HealthBench's."""
        given = None if "rubric" in self._layout.labels else row.get("rubric")
        items = given if isinstance(given, list) else [given]
        if not any(isinstance(item, dict) for item in items):
            return self._own(row, "rubric")
        del row["rubric"]
        names = {"criterion": "text", "points": "weight"}
        return [
            {names.get(k, k): v for k, v in item.items() if k != "tags" and (k, v) != _NO_GATE}
            if isinstance(item, dict)
            else item
            for item in items
        ]

    def _text(self, row: Row) -> str:
        layout = self._layout
        if not layout.joined:
            texts = _take(row, layout.question)
            return texts[0] if len(texts) == 1 else ""
        parts = {name: "\n".join(_take(row, [name])) for name in dict.fromkeys(layout.question)}
        if layout.template and any(parts.values()):
            return roles.filled(layout.template, parts)
        return "\n\n".join(filter(None, parts.values()))

    def _choices(self, row: Row) -> list[Any]:
        """From a list, from one cell that has a JSON list or bars, or from a column for each."""
        layout = self._layout
        if name := next((name for name in layout.choices if name in row), None):
            return _listed(row.pop(name))
        choices = [row.pop(name, "") for name in layout.each_choice]
        return choices if any(choice != "" for choice in choices) else []

    def _naming(self, questions: Sequence[Question]) -> keys.Naming:
        layout = self._layout
        for naming in ("answer_text", "index0", "index1"):
            if layout.answer_role == naming:
                return naming
        answered = [
            (
                answer,
                _without_empty_end(question.choices, 0) if self._lettered else question.choices,
            )
            for question in questions
            if question.choices and not question.shuffled and question.grade in ("", "choice")
            for answer in question.answers
        ]
        if not answered:
            return None
        hint: keys.Naming = "answer_text"
        first = layout.each_choice[0] if layout.each_choice else ""
        if first.endswith("0"):  # The index is then the name of a column.
            hint = "index0"
        elif self._has_typed_answers or first.endswith("1") or "index" in layout.answer[0]:
            hint = None
        return keys.naming_of(answered, self._sheet.names[layout.answer[0]], hint=hint)

    @property
    def _is_mmlu_pro(self) -> bool:
        """It fills lists up to ten with N/A, which its authors hide. A few have one real option."""
        return {"options", "answer index"} <= self._sheet.names.keys()

    @property
    def _lettered(self) -> bool:
        """Columns A, B, C of someone's own table. Copies of MMLU have lost cells that said None."""
        series = self._layout.each_choice
        return bool(series) and series[0][-1] == "a" and "subject" not in self._sheet.names

    def _settle_key(self, question: Question, naming: keys.Naming) -> None:
        if not question.grade and (question.choices or question.rubric):
            question.grade = "choice" if question.choices else "judge"
        if question.grade == "choice" and question.choices:
            self._settle_choice(question, "answer_text" if question.shuffled else naming)
            return
        question.choices = _without_empty_end(question.choices, 0)
        if question.grade in ("judge", "pattern"):
            return
        given, bare = question.answers, [keys.bare_key(answer) for answer in question.answers]
        if self._layout.answer == ["solution"] and bare == given and any(map(roles.is_prose, bare)):
            raise BadFile(
                "its solution has no \\boxed{} or #### to mark the key. Name the column that has "
                "the key, with --column answer=NAME"
            )
        question.answers = bare = [one for key in bare if key for one in keys.accepted(key)]
        if not bare:
            self._reading.cautions.append(f"{question.place}: left out, as its key is empty.")
        elif question.grade in ("", "choice") and (
            choices := keys.choices_within(question.text, bare)
        ):
            question.grade, question.choices, question.lists_choices = "choice", choices, True
            question.answers = [key.strip("()") for key in bare]
        elif question.grade == "choice":
            raise BadFile("should have from 2 to 26 choices, such as Oslo | Bern")
        else:
            self._settle_value(question, given)

    def _settle_value(self, question: Question, given: Sequence[str]) -> None:
        is_worked = question.answers != given
        numbers = [keys.without_padding(key) for key in question.answers]
        are_numbers = all(keys.is_number(n, in_maths=self._in_maths or is_worked) for n in numbers)
        if "," in "".join(numbers) and any(map(last_box, given)):
            are_numbers = False  # MATH's boxes hold both 58,500 and the two angles 70,110.
        question.grade = question.grade or ("numeric" if are_numbers else "exact")
        if question.grade == "numeric":
            mark = "." if is_worked else self._mark
            question.answers = [keys.plain_number(number, mark) for number in numbers]
            # What is asked depends on the cell as it is written, and not on how a key is found in
            # it. So a better way of finding keys needs only new grades, and no new trials.
            question.asks_for = "the number" if numbers == given else question.asks_for

    def _settle_choice(self, question: Question, naming: keys.Naming) -> None:
        letters = (keys.letters_of(a, question.choices, naming) for a in question.answers)
        question.answers = list(dict.fromkeys(letter for each in letters for letter in each))
        question.asks_for = "the letter"
        needed = max((ascii_uppercase.index(letter) + 1 for letter in question.answers), default=0)
        choices = question.choices = _without_empty_end(question.choices, needed)
        while self._is_mmlu_pro and choices[needed:][-1:] == ["N/A"]:
            choices.pop()
        if "" in choices and self._lettered:
            raise BadFile("its choices should be lettered from A, with none left empty")
        if "" in choices:
            letter = ascii_uppercase[choices.index("")]
            self._reading.cautions.append(f"{question.place}: choice {letter} is empty.")

    def _label(self, read: Sequence[tuple[Question, Row]], given: Sequence[list[str]]) -> None:
        """`given` are the answers as the file has them."""
        sheet, layout, doubtful = self._sheet, self._layout, []
        for name in sheet.names:
            cells = [(question, row[name]) for question, row in read if name in row]
            if name not in layout.labels:
                are_keys = (
                    _gives_away(row[name], question, answers)
                    for (question, row), answers in zip(read, given, strict=True)
                    if name in row
                )
                if roles.is_workings(name, sheet, layout) or all(are_keys):
                    continue
                if roles.may_be_needed(name, [value for _, value in cells], sheet, layout):
                    if all(_is_shown(*cell) for cell in cells):
                        continue
                    doubtful.append(name)
            for question, value in cells:
                if isinstance(value, str) and len(value) <= _MAX_LABEL:
                    question.labels[name.replace(" ", "_")] = self._label_of(name, value)
        if doubtful and not self._reading.of_stored_run:
            raise InputError(f"{self._where}: {roles.unexplained(doubtful, sheet, layout)}")

    def _label_of(self, name: str, value: str) -> str | float:
        minutes = name == "human minutes" and parse_number(value, self._mark or ".")
        return float(minutes) if minutes else composed(str(value)).strip()


def _gives_away(value: Any, question: Question, given: Sequence[str]) -> bool:
    forms = {*given, *question.answers}
    for index, (letter, text) in enumerate(zip(ascii_uppercase, question.choices, strict=False)):
        forms |= {text, str(index), str(index + 1)} if letter in question.answers else set()
    return isinstance(value, str | bool) and keys.bare_key(str(value).strip()) in forms


def _is_shown(question: Question, value: Any) -> bool:
    shown_text = " ".join(question.text.split())
    return isinstance(value, str) and f" {' '.join(composed(value).split())} " in f" {shown_text} "


def _without_empty_end(choices: list[str], needed: int) -> list[str]:
    """Questions with fewer choices than others leave their last columns empty."""
    return choices[: max([needed, *(at for at, text in enumerate(choices, start=1) if text)])]


def _listed(given: Any) -> list[Any]:
    if isinstance(given, str) and given.startswith("["):
        try:
            given = parse_json(given)
        except ValueError:
            raise BadFile('its choices should look like ["Oslo", "Bern"], or Oslo | Bern') from None
    if isinstance(given, str):
        return re.split(r"\n" if "\n" in given else r"\|", given)
    if isinstance(given, dict):
        cells = {fold(key): item for key, item in given.items()}
        if len(series := roles.series_in(list(cells))) != len(cells):
            raise BadFile("its choices should be a list, or lettered from A")
        return [cells[name] for name in series]
    return given if isinstance(given, list) else [given]


def _take(row: Row, names: Sequence[str]) -> list[str]:
    """Remove the first of these that the row has, and return its texts."""
    if (name := next((name for name in names if name in row), None)) is None:
        return []
    value = row.pop(name)
    texts = (_text_of(item, name) for item in (value if isinstance(value, list) else [value]))
    return [text for text in texts if text]


def _text_of(item: Any, name: str) -> str:
    if item is not None and not isinstance(item, str | bool):
        raise BadFile(f"{name} should be text, or a list of texts")
    return "" if item is None else composed(str(item)).strip().encode(errors="replace").decode()
