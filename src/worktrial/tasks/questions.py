"""A question set: each row of a file is a task that a model can answer with no tools."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from pydantic import ValidationError

from worktrial.core import plugins
from worktrial.core.errors import InputError, SettingError
from worktrial.core.settings import Limits
from worktrial.core.task import (
    ANSWER_FILE,
    Hidden,
    LoadOptions,
    Solution,
    Task,
    WeightedCheck,
    Workings,
)
from worktrial.core.text import shown
from worktrial.core.tree import Entry, Tree, digest_of
from worktrial.tasks.question_file import Question, read_questions
from worktrial.tasks.stager import InputStager

QUESTION_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx")
_NOTHING = Tree(Path("/nothing"))
_LIMITS = Limits()
_HOW_TO_END = {"choice": "the letter", "numeric": "the number"}
_DEFAULT_RUBRIC = "Its final answer means the same as the reference."


class QuestionSet:
    def __init__(self, path: Path) -> None:
        self._path = path

    def each(self) -> Iterator[tuple[str, "_OneQuestion"]]:
        """Each id, and the format that loads it. A bad file is one task, which does not load."""
        try:
            questions = read_questions(self._path)
        except InputError as error:
            yield self._path.stem, _OneQuestion(self._path.stem, error)
            return
        seen: Counter[str] = Counter()
        for question in questions:
            # By what it asks and not by its row, so that adding a row reruns no other.
            name = question.id or digest_of([question.text, question.choices])[:10]
            seen[name] += 1
            task_id = f"{self._path.stem}/{name}" + (f"-{seen[name]}" if seen[name] > 1 else "")
            yield task_id, _OneQuestion(task_id, question)


@dataclass(frozen=True, slots=True)
class _OneQuestion:
    id: str
    question: Question | InputError

    def recognises(self, folder: Path) -> bool:
        return False  # Only a file that is named is taken for questions.

    def task_id(self, folder: Path) -> str:
        return self.id

    def hidden_places(self, folder: Path) -> list[Path]:
        return []

    async def load(self, folder: Path, options: LoadOptions) -> Sequence[Task]:
        if isinstance(question := self.question, InputError):
            raise question
        check, asked = _check_of(question, folder), _as_asked(question)
        assert check.settings is not None
        graded_by = check.settings.model_dump(exclude_defaults=True)
        # No answer can be made from a pattern, nor from a rubric alone.
        known = question.answers if question.grade != "pattern" else []
        reply = shlex.quote(f"ANSWER: {known[0]}") if known else None
        task = Task(
            id=self.id,
            format="questions",
            path=folder,
            instruction=f"{asked}\n\nWrite your reply to output/{ANSWER_FILE}.",
            stager=InputStager(_NOTHING),
            checks=(check,),
            seen_digest=digest_of(asked),
            grading_digest=digest_of(graded_by),
            grading_method="the sealed reply",
            private=(folder,),
            limits=_LIMITS,
            labels=question.labels,
            solution=_Reply(_NOTHING, f"printf %s {reply} > output/{ANSWER_FILE}")
            if reply
            else None,
            question=asked,
            workings=Workings(_NOTHING, _NOTHING, answers=known),
            files={folder.name: Entry(folder.name, folder, False)},
        )
        return [task]


class _Reply(Solution):
    @property
    def digest(self) -> str:
        return digest_of(self.script)


def _as_asked(question: Question) -> str:
    lettered = zip(ascii_uppercase, question.choices, strict=False)
    parts = [question.text, "\n".join(f"{letter}) {choice}" for letter, choice in lettered)]
    if question.grade != "judge":
        what = _HOW_TO_END.get(question.grade, "your answer")
        parts.append(f'End your reply with a line that has "ANSWER:" and then only {what}.')
    return "\n\n".join(filter(None, parts))


def _check_of(question: Question, path: Path) -> WeightedCheck:
    given: dict[str, Any]
    if question.grade == "judge":
        given = {"type": "judge", "rubric": question.rubric or [_DEFAULT_RUBRIC]}
        given["equals"] = "\nor\n".join(question.answers) or None
    else:
        given = {"type": "answer", "by": question.grade, "equals": question.answers}
        given |= {"choices": question.choices, **question.tolerances}
    check_class = plugins.load("check", given["type"])
    try:
        settings = check_class.settings_model(output=ANSWER_FILE, **given)
        check = check_class(settings, Hidden(_NOTHING, _NOTHING))
    except SettingError as error:
        raise InputError(f"{shown(path)}:{question.line}: the answer {error}") from None
    except ValidationError as error:
        key, message = error.errors()[0]["loc"][0], error.errors()[0]["msg"]
        raise InputError(f"{shown(path)}:{question.line}: {key}: {message}.") from None
    return WeightedCheck(question.grade, check, settings=settings, asks_judge=settings.asks_judge)
