"""The `answer` check: the last answer in a reply to a question."""

import re
from collections.abc import Iterable
from string import ascii_uppercase
from typing import Literal

from pydantic import Field

from worktrial.contrib.questions.answers.choices import listed_in, read_choice
from worktrial.contrib.questions.answers.maths import Comparison, as_maths
from worktrial.contrib.questions.answers.notation import spelling, tidy
from worktrial.contrib.questions.answers.quantities import Quantity, read_quantities
from worktrial.contrib.questions.answers.replies import Statement, statements
from worktrial.contrib.questions.answers.wording import GIVING_UP, is_an_answer, unwrapped, wordings
from worktrial.plugins import (
    BadOutput,
    CheckSettings,
    Grading,
    Hidden,
    SettingError,
    Submission,
    Verdict,
    read_output,
)
from worktrial.plugins.agents import ShellText
from worktrial.plugins.files import Tolerance, parse_number
from worktrial.plugins.tasks import (
    ANSWER_FILE,
    InsidePath,
    Margin,
    Words,
    capped_verdict,
    valid_pattern,
)
from worktrial.plugins.text import MB, shorten

_LETTER_KEY = re.compile(r"\( ?([A-Z]) ?\)|([A-Z])")


class AnswerSettings(CheckSettings):
    output: InsidePath = ANSWER_FILE
    by: Literal["choice", "exact", "numeric", "pattern"] = "exact"
    equals: Words = Field(min_length=1)  # Any of these is right. For a choice, its letter.
    choices: list[ShellText] = Field(default_factory=list, max_length=len(ascii_uppercase))
    tolerance: Margin = 0.0
    relative_tolerance: Margin = 0.0

    def outputs(self) -> tuple[str, ...]:
        return (self.output,)


class AnswerCheck:
    settings_model = AnswerSettings

    def __init__(self, settings: AnswerSettings, hidden: Hidden) -> None:
        self._settings = settings
        letters = list(ascii_uppercase[: len(settings.choices)])
        for right in settings.equals:
            if settings.by == "numeric" and _number(right) is None:
                raise SettingError("equals", f"'{right}' should be a number, such as 1181.5.")
            if settings.by == "choice" and right not in letters:
                raise SettingError("equals", f"'{right}' should be the letter of a choice.")
            try:
                valid_pattern(right if settings.by == "pattern" else "")
            except ValueError as error:
                raise SettingError("equals", str(error)) from None

    async def judge(self, grading: Grading) -> Verdict:
        settings = self._settings
        if settings.by == "pattern":  # A pattern can take forever.
            return await capped_verdict(settings.output, self._match, grading)
        try:
            reply = self._reply(grading.submission)
        except BadOutput as bad:
            return Verdict(0.0, str(bad), no_answer=True)
        question = grading.task.instruction if grading.task else ""
        verdicts = [await self._compare(reply, key, question) for key in settings.equals]
        return max(verdicts, key=lambda verdict: (verdict.score, not verdict.no_answer))

    def _reply(self, submission: Submission) -> str:
        return read_output(submission, self._settings.output, 1 * MB)

    async def _compare(self, reply: str, key: str, question: str) -> Verdict:
        statement = None
        for statement in statements(reply):
            try:
                is_right = await self._is_right(statement, key, question)
            except BadOutput as bad:
                return Verdict(0.0, f"{shorten(statement.text, 80)!r}: {bad}")
            if is_right is not None:
                return _verdict(statement, key, is_right)
        if statement and statement.kind == "mark" and not GIVING_UP.search(statement.text):
            return _verdict(statement, key, False)
        return _no_answer(reply)

    async def _is_right(self, statement: Statement, key: str, question: str) -> bool | None:
        """None if the statement holds no answer of the key's kind."""
        settings = self._settings
        if settings.by == "choice":
            return _is_chosen(statement, key, zip(ascii_uppercase, settings.choices, strict=False))
        if settings.by == "numeric":
            maths = [Quantity(_number(key) or key)]
        elif lettered := _LETTER_KEY.fullmatch(tidy(key)):
            letter, listed = lettered[1] or lettered[2], listed_in(question)
            choices = listed if letter in listed else dict.fromkeys(ascii_uppercase, "")
            return _is_chosen(statement, letter, choices.items())
        elif spelling(statement.text) == spelling(key) != "" or statement.text == key:
            return True
        elif not (maths := as_maths(key) or []):
            is_right = spelling(key) in filter(None, map(spelling, wordings(statement, question)))
            return is_right if is_right or is_an_answer(statement, key) else None
        if not (offered := read_quantities(statement, question)):
            return None
        tolerance = Tolerance.of(settings.tolerance, settings.relative_tolerance)
        return await Comparison(question, tolerance).is_right(offered, maths)

    def _match(self, submission: Submission) -> Verdict:
        reply, patterns = self._reply(submission), self._settings.equals
        for statement in statements(reply):
            texts = [unwrapped(statement.text), *wordings(statement)]
            is_right = any(re.fullmatch(one, text, re.I) for one in patterns for text in texts)
            if is_right or is_an_answer(statement, ""):
                return _verdict(statement, patterns[0], is_right)
        return _no_answer(reply)


def _number(key: str) -> str | None:
    """A key may have leading zeros, as AIME's do."""
    number = parse_number(re.sub(r"^0+(?=\d)", "", key), ".")
    return None if number is None else str(number)


def _is_chosen(statement: Statement, key: str, choices: Iterable[tuple[str, str]]) -> bool | None:
    letter = read_choice(statement, dict(choices))
    return None if letter is None else letter == key


def _verdict(statement: Statement, key: str, is_right: bool) -> Verdict:
    given = repr(shorten(unwrapped(statement.text), 80))
    if is_right:
        return Verdict(1.0, f"{given} is right")
    return Verdict(0.0, f"{given}, expected {shorten(key, 80)!r}")


def _no_answer(reply: str) -> Verdict:
    ending = f"; the reply ends {reply.strip()[-60:]!r}" if reply.strip() else ""
    return Verdict(0.0, f"gave no answer{ending}", no_answer=True)
