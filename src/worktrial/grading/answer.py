"""The `answer` check: the last answer in a reply to a question."""

import re
from decimal import Decimal
from string import ascii_uppercase
from typing import Literal

from pydantic import Field

from worktrial.core.agent import ShellText
from worktrial.core.check import CheckSettings, InsidePath, Margin, Words
from worktrial.core.errors import SettingError
from worktrial.core.task import ANSWER_FILE, Grading, Hidden, Submission, Verdict
from worktrial.core.text import shorten
from worktrial.core.units import MB
from worktrial.grading.matching import Tolerance
from worktrial.grading.number import compare_number
from worktrial.grading.outputs import BadOutput, read_output
from worktrial.grading.phrases import plain
from worktrial.grading.text import valid_pattern
from worktrial.grading.worker import capped_verdict
from worktrial.sheets.dates import date_order, iso_date
from worktrial.sheets.numbers import parse_number

_MOST_ANSWER = 2000  # Characters, at the end of the reply, in which it is looked for.
_LEAD = re.compile(r"\banswer[*_]{0,2}(?: is\b:?|\s?:)[*_]{0,2}", re.IGNORECASE)
_LETTERED = re.compile(r"(?:option )?\(?([a-z])(?:\)|(?=[\s.:*])|$)[\s.:*-]*(.*)")
_WRAPPED = re.compile(r"(\*\*|`|\"|'|\$)(.+)\1|\\(?:boxed|text)\{(.+)\}|\\\((.+)\\\)")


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
            if settings.by == "numeric" and parse_number(right, ".") is None:
                raise SettingError("equals", f"'{right}' should be a number, such as 1181.5.")
            if settings.by == "choice" and right not in letters:
                raise SettingError("equals", f"'{right}' should be the letter of a choice.")
            try:
                valid_pattern(right if settings.by == "pattern" else "")
            except ValueError as error:
                raise SettingError("equals", str(error)) from None

    async def judge(self, grading: Grading) -> Verdict:
        if self._settings.by == "pattern":  # A pattern can take forever.
            return await capped_verdict(self._settings.output, self._compare, grading.submission)
        try:
            return self._compare(grading.submission)
        except BadOutput as bad:
            return Verdict(0.0, str(bad))

    def _compare(self, submission: Submission) -> Verdict:
        settings = self._settings
        answer = final_answer(read_output(submission, settings.output, 4 * MB))
        if not answer:
            return Verdict(0.0, "gave no answer")
        if settings.by == "numeric":
            tolerance = Tolerance.of(settings.tolerance, settings.relative_tolerance)
            numbers = (parse_number(right, ".") or Decimal(0) for right in settings.equals)
            verdicts = [compare_number(answer, number, tolerance) for number in numbers]
            return max(verdicts, key=lambda verdict: verdict.score)
        if settings.by == "pattern":
            is_right = any(re.fullmatch(right, answer, re.IGNORECASE) for right in settings.equals)
        elif settings.by == "choice":
            is_right = self._letter(answer) in settings.equals
        else:
            is_right = _same(answer) in map(_same, settings.equals)
        given = repr(shorten(answer, 80))
        if is_right:
            return Verdict(1.0, f"{given} is right")
        return Verdict(0.0, f"{given}, expected {shorten(settings.equals[0], 80)!r}")

    def _letter(self, answer: str) -> str | None:
        """B, (B), "B) Paris" and Paris all name one choice. "A or B" names none."""
        choices = dict(zip(ascii_uppercase, map(_same, self._settings.choices), strict=False))
        if lettered := _LETTERED.fullmatch(_same(answer)):
            letter, text = lettered[1].upper(), lettered[2].strip("()")
            if letter in choices and text in ("", choices[letter].strip("()")):
                return letter
        return next((letter for letter, text in choices.items() if text == _same(answer)), None)


def final_answer(reply: str) -> str:
    """What follows the last "ANSWER:". Without one, the last line."""
    end = reply.strip()[-_MOST_ANSWER:]
    if leads := list(_LEAD.finditer(end)):
        return _unwrapped(end[leads[-1].end() :].strip().partition("\n")[0])
    return _unwrapped(end.rpartition("\n")[2])


def _unwrapped(answer: str) -> str:
    answer = answer.strip().removesuffix(".")
    while wrapped := _WRAPPED.fullmatch(answer):
        answer = (wrapped[2] or wrapped[3] or wrapped[4]).strip()
    # "**ANSWER: B**" leaves the end of its emphasis behind.
    return answer.removesuffix("**").removesuffix(".").strip()


def _same(answer: str) -> str:
    text = plain(_unwrapped(answer), ignore_case=True)
    return iso_date(text, date_order([text]))
