"""The `text` check: a file says what the reference says, holds some phrases, or fits a pattern."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from worktrial.core.agent import ShellText
from worktrial.core.check import Convention, FileCheckSettings, Words
from worktrial.core.errors import SettingError
from worktrial.core.marks import Location, Mark
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import composed, shorten
from worktrial.core.units import KB
from worktrial.grading import conventions
from worktrial.grading.lines import Lines, differences
from worktrial.grading.outputs import (
    BadOutput,
    form_of,
    marked,
    output_limit,
    read_output,
    read_reference,
    tally,
)
from worktrial.grading.phrases import forbidden_marks, lacking_marks
from worktrial.grading.worker import capped_verdict

_COMPARED_IN_PLACE = 16 * KB  # So short a text, only compared, is not worth a process.


def valid_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"is no regular expression: {error}. Put it in 'single quotes'.") from None
    return pattern


Pattern = Annotated[str, Field(min_length=1), AfterValidator(valid_pattern)]


class TextSettings(FileCheckSettings):
    equals: ShellText | None = None
    contains: Words = Field(default_factory=list)
    excludes: Words = Field(default_factory=list)
    pattern: Pattern | None = None
    ignore_case: bool = False
    strict: bool = False


class TextCheck:
    settings_model = TextSettings

    def __init__(self, settings: TextSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._searches = bool(settings.contains or settings.excludes or settings.pattern)
        if self._searches + (settings.equals is not None) + bool(settings.reference) > 1:
            message = "compares with a reference, or with `equals`, or searches. Make two checks."
            raise SettingError("", message)
        self._expected, saved = settings.equals or "", b""
        if not self._searches and settings.equals is None:
            path = settings.reference_in(hidden)
            self._expected, saved = read_reference(path), path.read_bytes()
        self._form = form_of(saved) if settings.strict else None

    def conventions(self) -> list[Convention]:
        return [conventions.FORM] if self._settings.strict else []

    async def judge(self, grading: Grading) -> Verdict:
        entry = grading.submission.files.find(self._settings.output)
        if entry and (self._searches or max(entry.size, len(self._expected)) > _COMPARED_IN_PLACE):
            name, size = self._settings.output, len(self._expected)
            return await capped_verdict(name, self._compare, grading, size)
        try:
            return self._compare(grading.submission)
        except BadOutput as bad:
            return Verdict(0.0, str(bad))

    def _compare(self, submission: Submission) -> Verdict:
        settings = self._settings
        most = output_limit(len(self._expected))
        text = read_output(submission, settings.output, most, self._form)
        if self._searches:
            return self._search(text)
        reference = settings.reference_name if settings.equals is None else ""
        found = Lines.of(settings.output, text, settings.strict)
        wanted = Lines.of(reference, self._expected, settings.strict)
        if differing := differences(found, wanted, settings.ignore_case):
            return marked(Verdict(0.0, differing.first), differing.marks, differing.total)
        return Verdict(1.0, "matches the reference")

    def _search(self, text: str) -> Verdict:
        settings = self._settings
        if not text.strip():
            return Verdict(0.0, f"output/{settings.output} is empty")
        name, ignore_case = settings.output, settings.ignore_case
        absent = unfound(name, text, settings.contains, settings.pattern, ignore_case)
        unwanted, marks = forbidden_marks(name, text, settings.excludes, ignore_case, text)
        wanted = len(settings.contains) + bool(settings.pattern)
        said = [mark.message for mark in absent] + unwanted
        verdict = tally(wanted - len(absent), wanted, "phrase", said, len(unwanted))
        return marked(verdict, absent + marks)


def unfound(
    file: str, text: str, phrases: list[str], pattern: str | None, ignore_case: bool
) -> list[Mark]:
    absent = lacking_marks(file, text, phrases, ignore_case)
    flags = re.MULTILINE | (re.IGNORECASE if ignore_case else 0)
    if pattern and not re.search(pattern, composed(text), flags):
        told = f"nothing matches {shorten(pattern, 80)}"
        absent.append(Mark(kind="missing", message=told, at=Location(file=file), expected=pattern))
    return absent
