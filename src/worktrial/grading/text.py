"""The `text` check: a file says what the reference says."""

import asyncio
from itertools import zip_longest

from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import composed, read_text, shorten
from worktrial.core.units import MB
from worktrial.grading.outputs import LEGACY_ENCODING, BadOutput, read_output
from worktrial.grading.settings import FileCheckSettings

MOST_REFERENCE = 16 * MB


class TextCheck:
    settings_model = FileCheckSettings

    def __init__(self, settings: FileCheckSettings, hidden: Hidden) -> None:
        self.name = f"text {settings.output}"
        self._output = settings.output
        reference = settings.reference_in(hidden)
        text = read_text(reference, MOST_REFERENCE, fallback=LEGACY_ENCODING)
        self._expected = _lines(text)
        self._most_bytes = 1 * MB + 4 * len(text)  # Room for the same text in any encoding.

    async def judge(self, grading: Grading) -> Verdict:
        return await asyncio.to_thread(self._compare, grading.submission)

    def _compare(self, submission: Submission) -> Verdict:
        try:
            found = _lines(read_output(submission, self._output, self._most_bytes))
        except BadOutput as bad:
            return Verdict(0.0, str(bad))
        for number, (got, wanted) in enumerate(zip_longest(found, self._expected), start=1):
            if got != wanted:
                pairs = enumerate(zip_longest(got or "", wanted or ""))
                start = max(0, next((column for column, (a, b) in pairs if a != b), 0) - 40)
                difference = f"{_quote(got, start)}, expected {_quote(wanted, start)}"
                return Verdict(0.0, f"line {number}: {difference}")
        return Verdict(1.0, "matches the reference")


def _lines(text: str) -> list[str]:
    """Without the differences that nobody can see."""
    plain = composed(text).strip()
    return [line.rstrip() for line in plain.split("\n")] if plain else []


def _quote(line: str | None, start: int) -> str:
    if line is None:
        return "nothing"
    return repr(("…" if start else "") + shorten(line[start:], 80))
