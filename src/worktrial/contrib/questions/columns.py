"""Works out what each column of a question file is for, so that none is dropped on a guess."""

import os
import re
import shlex
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from worktrial.contrib.questions.settings import ANSWER_ROLES, Columns
from worktrial.plugins.files import BadFile, Sheet, fold, leaves
from worktrial.plugins.text import first_few, shorten

# Of these, the first that a row has is taken.
_QUESTION = ("question", "input", "prompt", "problem")
_ANSWER = ("answer", "target", "expected")
_CHOICES = ("choices", "options")
# In a file with no usual answer, the first of these that the file has.
_OTHER_ANSWERS = ("correct answer", "final answer", "answer key", "answer index", "solution")
USUAL_NAMES = (*_QUESTION, *_ANSWER, *_OTHER_ANSWERS, "rubric")

_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]+?)\s*\}\}")
_MARKED = re.compile(r"(?:(?:choice|option) ?)?([a-z])|(?:choice|option) ?(\d+)")
_WRONG = re.compile(r"((incorrect|wrong) answer|distractor)(s| ?\d+)")
# Worked solutions, and the answer in other forms. They are neither shown nor kept as labels.
_WORKINGS = re.compile(
    r"((worked|reference|gold|model|full|final|correct|right|long|short|ground truth|gt) )?"
    r"(solution|explanation|rationale|reasoning|answer|cot|chain of thought)s?"
    r"( (text|content|index|idx|letter|key))?|why|working|justification|canary( string)?"
)
_OF_SVAMP = re.compile("equation|formula")
_OF_GPQA = re.compile(
    r"(pre.revision|extra revised|revision comments|self.reported|majority non.expert) .*"
    r"|.* n?ev \d|.*validator.*|question writer"
)
# Whatever these hold, the question may need it.
_PARTS = re.compile(
    r"(.* )?(context|passage|paragraph|body|article|story|document|premise|hypothesis|scenario"
    r"|background|instruction|question|input|prompt|problem|query|stem|text|sentence|statement"
    r"|table|code|snippet|equation|formula|expression|image|img|picture|figure|diagram|audio|video"
    r"|attachment|choice|option)s?( ?\d+| (url|path|file|text))?|file ?(name|path)"
    r"|(choice|option|op|answer|ans|ending|candidate) ?[a-j0-9]"
)
# Whatever these hold, it describes the question.
_LABELS = re.compile(
    r"(.* )?(topic|subject|category|subcategory|type|domain|subdomain|subfield|level|difficulty"
    r"|difficulty estimate|benchmark|industry|occupation|license|url|id|tags|keywords)"
    r"|title|source|src"
)
_OF_FILES = re.compile(r"(input|attachment|deliverable)s?( ?(file|folder|path)?s?( ?\d+)?)")
# A sentence may end in a file's name, so only a path may have spaces.
_FILE = re.compile(
    r"(?i)(\S{1,99}/[^?]{0,200}|\S{1,200})\.(xlsx?|csv|tsv|docx?|pptx|pdf|txt|json|zip)"
)
_COUNT = re.compile(r"(n|num|number of) .*")
_MEDIA = re.compile(r"^data:\w+/|\.(png|jpe?g|gif|webp|svg|pdf|mp[34]|wav)$", re.IGNORECASE)
# Six words, three that end as a sentence does, several lines, or a script that has no spaces.
_PROSE = re.compile(r"(\S+\s+){5}|(\S+\s+){2}\S*[.?!:]$|\n|[\u0e00-\u0eff\u3000-\u9fff]{12}|。")


@dataclass(frozen=True)
class Layout:
    """The columns of one file, by their folded names."""

    question: Sequence[str]  # Alternatives, unless `joined` or there is a template.
    joined: bool
    template: str | None
    answer: Sequence[str]  # Alternatives.
    answer_role: str
    id: Sequence[str]
    choices: Sequence[str]  # Alternatives, each of which holds all the choices.
    each_choice: Sequence[str]  # A column for each choice.
    wrong: Sequence[str]  # Wrong answers, among which the right one is to be shuffled.
    labels: frozenset[str]
    ignored: frozenset[str]


def names_in(given: str, known: Container[str] = ()) -> list[str]:
    """The folded names in `Body`, `Body+Question` or `{{Body}} {{Question}}`."""
    if fold(given) in known:
        return [fold(given)]
    return [fold(name) for name in _PLACEHOLDER.findall(given) or given.split("+")]


def named_by(columns: Columns, known: Container[str] = ()) -> Iterator[str]:
    for given in columns.model_dump(exclude_defaults=True).values():
        for each in given if isinstance(given, list) else [given]:
            yield from names_in(each, known)


def filled(template: str, texts: dict[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: texts[fold(found[1])], template).strip()


def layout_of(sheet: Sheet, columns: Columns) -> Layout:
    """A role that the user gave holds for each file that has its columns."""

    def given(text: str | None) -> list[str]:
        names = names_in(text, sheet.names) if text else []
        return names if all(name in sheet.names for name in names) else []

    def listed(texts: Sequence[str]) -> frozenset[str]:
        return frozenset(name for text in texts for name in names_in(text, sheet.names))

    labels, ignored = listed(columns.label), listed(columns.ignore)
    role = next((role for role in ANSWER_ROLES if given(getattr(columns, role))), "answer")
    question, answer = given(columns.question), given(getattr(columns, role))
    choices, task_id = given(columns.choices), given(columns.id)
    taken = {*labels, *ignored, *question, *answer, *choices, *task_id}
    free = [name for name in sheet.names if name not in taken]
    is_template = bool(question and _PLACEHOLDER.search(columns.question or ""))
    if not question and {"body", "question"} <= {*free}:  # SVAMP
        question = ["body", "question"]
    usual = [name for name in _QUESTION if name in free]
    if not question and not usual:
        raise _lacking("question", sheet)
    answer = answer or [name for name in _ANSWER if name in free]
    if not answer and "rubric" not in free:
        answer = [name for name in _OTHER_ANSWERS if name in free][:1]
        if not answer:
            raise _lacking("answer", sheet)
    return Layout(
        question=question or usual,
        joined=bool(question),
        template=columns.question if is_template else None,
        answer=answer,
        answer_role=role,
        id=task_id or [name for name in free if name == "id"],
        choices=choices[: len(choices) == 1] if choices else [n for n in _CHOICES if n in free],
        each_choice=choices if choices[1:] else [] if choices else series_in(free),
        wrong=[name for name in free if _WRONG.fullmatch(name)],
        labels=labels,
        ignored=ignored,
    )


def _lacking(role: str, sheet: Sheet) -> BadFile:
    has = first_few([shorten(name, 30) for name in sheet.names.values()], 8)
    return BadFile(
        f"has no column '{role}' (it has: {has}). Say which it is, with --column {role}=NAME"
    )


def series_in(names: Sequence[str]) -> list[str]:
    """Columns such as A, B, C or `option a`, `option b` or choice0, choice1."""
    by_mark = {found[1] or found[2]: found[0] for found in map(_MARKED.fullmatch, names) if found}
    for marks in (ascii_lowercase, map(str, count(0)), map(str, count(1))):
        if len(series := [by_mark[m] for m in takewhile(by_mark.__contains__, marks)]) > 1:
            return series
    return []


def is_workings(name: str, sheet: Sheet, layout: Layout) -> bool:
    return bool(
        _WORKINGS.fullmatch(name)
        or ("body" in sheet.names and _OF_SVAMP.fullmatch(name))
        or (layout.wrong and _OF_GPQA.fullmatch(name))
    )


def may_be_needed(name: str, values: Sequence[Any], sheet: Sheet, layout: Layout) -> bool:
    """Whether a column that has no role could be part of the question."""
    if (_PARTS.fullmatch(name) and not _COUNT.fullmatch(name)) or (
        layout.each_choice and re.fullmatch("[a-j]", name)
    ):
        return not all(isinstance(value, bool) for value in values)  # Such as has_image.
    if name in sheet.metadata or _LABELS.fullmatch(name):
        return False
    return any(map(_is_content, values))


def _is_content(value: Any) -> bool:
    if not isinstance(value, str):
        return not isinstance(value, bool)  # A list, an object or bytes can be no label.
    return _is_media(value) or (is_prose(value) and not re.fullmatch(r"https?://\S+", value))


def refuse_files(sheet: Sheet, columns: Columns, folder: Path) -> list[str]:
    """A model is never sent a file. Returns the columns that name some, and may be mere labels."""
    others, said = [], {*named_by(columns, sheet.names)}
    for name in (name for name in sheet.names if name not in said):
        cells = [row[name] for _, row in sheet.rows[:200] if isinstance(row.get(name), str)]
        parts = [[p.strip().replace("\\", "/") for p in re.split("[;|\n]", c)] for c in cells]
        there = sum(all(_is_beside(folder, one) for one in each) for each in parts)
        named = sum(all(map(_FILE.fullmatch, each)) for each in parts)
        if _OF_FILES.fullmatch(name) and 2 * max(there, named) > len(cells):
            raise BadFile(
                f"its column '{sheet.names[name]}' names files, and a question is only text. To "
                "give an agent files, use `worktrial task import`. Or give the column a role, as "
                f"with --column {shlex.quote(f'ignore={sheet.names[name]}')}"
            )
        if name not in _ANSWER and named and 2 * there > len(cells):
            others.append(sheet.names[name])
    return others


def _is_beside(folder: Path, name: str) -> bool:
    return bool(name.strip("./")) and not name.isdigit() and os.path.exists(folder / name)


def is_prose(text: str) -> bool:
    return len(text) > 100 or _PROSE.search(text.strip()) is not None


def unexplained(names: Sequence[str], sheet: Sheet, layout: Layout) -> str:
    """The refusal of columns that may be part of the question, with the flags that settle it."""

    def flag(role: str, these: Sequence[str]) -> str:
        return "--column " + shlex.quote(f"{role}={'+'.join(sheet.names[n] for n in these)}")

    own = layout.question if layout.joined else layout.question[:1]
    after = [name for name in names if name in _QUESTION or name in _CHOICES]
    show = flag("question", [*(name for name in names if name not in after), *own, *after])
    listed = first_few([f"'{shorten(sheet.names[name], 30)}'" for name in names], 8)
    it = "them" if names[1:] else "it"
    ways = [f"To show {it} to the model:  {show}"]
    if layout.template:
        ways = [f"To show {it}, put {{{{{sheet.names[names[0]]}}}}} in the template."]
    if any(map(_is_media, leaves([row.get(name) for _, row in sheet.rows for name in names]))):
        ways = ["Only text can be shown to the model, and no image or other file."]
    elif names[1:] and not layout.each_choice and len({name[:-1] for name in names}) == 1:
        ways.append(f"If they are the choices:  {flag('choices', names)}")
    ways.append(f"To leave {it} out:  {flag('ignore', names)}")
    ways.append(f"To keep {it} only for grouping results:  {flag('label', names)}")
    ways += ["Each column may also be given a role of its own."] if names[1:] else []
    column = "columns" if names[1:] else "column"
    return "\n    ".join([f"the {column} {listed} may be part of the question.", *ways])


def _is_media(value: Any) -> bool:
    return isinstance(value, bytes) or (isinstance(value, str) and bool(_MEDIA.search(value)))
