"""The `answer` check: the last answer in a reply to a question."""

import re
from collections import deque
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

_MOST_ANSWER = 2000  # Characters.
_LEADS = [
    re.compile(r"ANSWER[*_]{0,2} ?:(?:\*\*|__)?"),
    re.compile(r"answer[*_]{0,2} ?:(?:\*\*|__)?", re.IGNORECASE),
    re.compile(r"\banswer is\b:?", re.IGNORECASE),
]
_LETTER_FIRST = re.compile(
    r"(?:option )?\(?(?P<letter>[a-z])(?:\)|(?=[\s.:])|$)[\s.:\u2013\u2014-]*+(?P<text>.*)", re.I
)
_LETTER_LAST = re.compile(r"(?P<text>.*) \((?P<letter>[a-z])\)", re.IGNORECASE)
_WRAPPED = re.compile(r"([*_`\"'$])(.+)\1|\\(?:boxed|text)\{(.+)\}|\\\((.+)\\\)")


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
        answer = final_answer(read_output(submission, settings.output, 1 * MB))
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
        """B, (B), "B) Paris", "Paris (B)" and Paris all name one choice. "A or B" names none."""
        choices = dict(zip(ascii_uppercase, self._settings.choices, strict=False))
        for form in (_LETTER_FIRST, _LETTER_LAST):
            if (named := form.fullmatch(answer)) and (letter := named["letter"].upper()) in choices:
                said = _same(named["text"]).strip("()")
                if said in ("", _same(choices[letter]).strip("()")):
                    return letter
        exact = [letter for letter, text in choices.items() if text == answer]
        alike = exact or [
            letter for letter, text in choices.items() if _same(text) == _same(answer)
        ]
        return alike[0] if len(alike) == 1 else None


def final_answer(reply: str) -> str:
    """What follows the last "ANSWER:", or else the last "answer is", or else the last line."""
    for lead in _LEADS:
        if last := deque(lead.finditer(reply), maxlen=1):
            return _unwrapped(reply[last[0].end() :].strip().partition("\n")[0][:_MOST_ANSWER])
    return _unwrapped(reply.strip().rpartition("\n")[2][-_MOST_ANSWER:])


def _unwrapped(answer: str) -> str:
    answer = answer.strip().removesuffix(".")
    while wrapped := _WRAPPED.fullmatch(answer):
        answer = (wrapped[2] or wrapped[3] or wrapped[4]).strip()
    # Emphasis may also cover a part, or have begun before the mark. In 2**8 it is none.
    return re.sub(r"(?<!\w)\*\*|\*\*(?!\w)", "", answer).strip().removesuffix(".")


def _same(answer: str) -> str:
    text = plain(_unwrapped(answer), ignore_case=True)
    return iso_date(text, date_order([text]))
