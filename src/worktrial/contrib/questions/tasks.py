"""Makes a question into a task that a model can answer with no tools."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from pydantic import ValidationError

from worktrial.contrib.questions.file import Question
from worktrial.contrib.questions.keys import letters_of
from worktrial.plugins import (
    Hidden,
    InputDriver,
    InputError,
    Limits,
    LoadOptions,
    SettingError,
    Solution,
    Task,
    WeightedCheck,
    digest_of,
)
from worktrial.plugins.host import Entry, registry
from worktrial.plugins.records import QUESTIONS
from worktrial.plugins.tasks import ANSWER_FILE, NO_FILES, TaskContents

_LIMITS, _DRIVER = Limits(), InputDriver()
_DEFAULT_RUBRIC = "Its final answer means the same as the reference."


@dataclass(frozen=True, slots=True)
class OneQuestion:
    """Loads one question. A bad file is one task, which does not load."""

    id: str
    question: Question | InputError
    file: Entry
    url: str | None = None
    cautions: tuple[str, ...] = ()

    @property
    def problems(self) -> Sequence[str]:
        return self.question.problems if isinstance(self.question, InputError) else ()

    async def load(self, folder: Path, options: LoadOptions) -> Sequence[Task]:
        if isinstance(question := self.question, InputError):
            raise question
        if question.shuffled:
            question = _shuffled(question, options.seed)
        check, asked = _check_of(question), _as_asked(question)
        assert check.settings is not None
        graded_by = check.settings.model_dump(exclude_defaults=True)
        # No answer can be made from a pattern, nor from a rubric alone.
        known = question.answers if question.grade != "pattern" else []
        reply = shlex.quote(f"ANSWER: {known[0]}") if known else None
        task = Task(
            id=self.id,
            format=QUESTIONS,
            path=folder,
            instruction=f"{asked}\n\nWrite your reply to output/{ANSWER_FILE}.",
            driver=_DRIVER,
            checks=(check,),
            seen_digest=digest_of(asked),
            grading_digest=digest_of(graded_by),
            grading_method="the sealed reply",
            limits=_LIMITS,
            labels=question.labels,
            solution=_Reply(NO_FILES, f"printf %s {reply} > output/{ANSWER_FILE}")
            if reply
            else None,
            question=asked,
            contents=TaskContents(answers=known),
            url=self.url,
            files={self.file.path: self.file},
            cautions=self.cautions,
        )
        return [task]


class _Reply(Solution):
    @property
    def digest(self) -> str:
        return digest_of(self.script)


def _shuffled(question: Question, seed: int) -> Question:
    """The order depends on nothing but the seed and the question: not on its row, nor its key."""
    choices = sorted(question.choices, key=lambda choice: digest_of([seed, question.text, choice]))
    if question.grade != "choice":
        return replace(question, choices=choices)
    letters = letters_of(question.choices[0], choices, "answer_text")
    return replace(question, choices=choices, answers=letters)


def _as_asked(question: Question) -> str:
    choices = [] if question.lists_choices else question.choices
    lettered = zip(ascii_uppercase, choices, strict=False)
    parts = [question.text, "\n".join(f"{letter}) {choice}" for letter, choice in lettered)]
    if question.grade != "judge":
        what = question.asks_for
        parts.append(f'End your reply with a line that has "ANSWER:" and then only {what}.')
    return "\n\n".join(filter(None, parts))


def _check_of(question: Question) -> WeightedCheck:
    given: dict[str, Any]
    if question.grade == "judge":
        given = {"type": "judge", "rubric": question.rubric or [_DEFAULT_RUBRIC]}
        given["equals"] = "\nor\n".join(question.answers) or None
    else:
        given = {"type": "answer", "by": question.grade, "equals": question.answers}
        given |= {"choices": question.choices, **question.tolerances}
    check_class = registry.load("check", given["type"])
    try:
        settings = check_class.settings_model(output=ANSWER_FILE, **given)
        check = check_class(settings, Hidden(NO_FILES, NO_FILES))
    except SettingError as error:
        raise InputError(f"{question.place}: the answer {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        key = " ".join(part for part in first["loc"] if isinstance(part, str))
        message = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"{question.place}: {key}: {message}.") from None
    return WeightedCheck(question.grade, check, settings=settings, asks_judge=settings.asks_judge)
