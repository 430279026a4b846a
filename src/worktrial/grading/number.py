"""The `number` check: a file holds one number, near enough to the right one."""

import re
from decimal import Decimal

from worktrial.core.check import Convention, FileCheckSettings, Margin
from worktrial.core.errors import InputError
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import shorten, shown
from worktrial.core.units import KB
from worktrial.files.numbers import decimal_mark, is_ambiguous, parse_number
from worktrial.grading import conventions
from worktrial.grading.matching import Tolerance
from worktrial.grading.outputs import BadOutput, read_output, read_reference

_MOST_BYTES = 4 * KB
# Not the digits in a name or a unit, such as Q3, INV-204 or m^2.
_NUMBER = re.compile(
    r"(?<![\w^.,])(?<!\w-)([-+]?)[$€£¥]?"
    r"((?:\d+(?:[.,'\u2019]\d+|[ \xa0\u202f]\d{3}(?!\d))*|[.,]\d+)(?:[eE][-+]?\d+)?)"
)


# What makes a number another number, a bound, or one end of a range.
_QUALIFIED = re.compile(
    r"[<>≤≥√π]|\\(?:sqrt|pi|frac|log|ln)|\d\s*(?:[!^]|[-/*]\s*\d|[kM]\b|bn\b)"
    r"|\d\s+(?:hundred|thousand|[mb]illion|trillion|pi)\b|\b(?:than|least|most|not|sqrt)\b"
)
_TIMES_TEN = re.compile(r"\s*(?:[\u00d7x*·]|\\times|\\cdot)\s*10\^\{?([-+]?\d{1,3})\}?")


class NumberSettings(FileCheckSettings):
    equals: Decimal | None = None
    tolerance: Margin = 0.0
    relative_tolerance: Margin = 0.0
    strict: bool = False


class NumberCheck:
    settings_model = NumberSettings

    def __init__(self, settings: NumberSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._tolerance = Tolerance.of(settings.tolerance, settings.relative_tolerance)
        if settings.equals is not None:
            self._expected = settings.equals
            return
        path = settings.reference_in(hidden)
        written = numbers_in(read_reference(path)[:_MOST_BYTES])
        if len(written) != 1 or (number := value_of(written[0])) is None:
            raise InputError(f"{shown(path)}: should hold one number, such as 1181.50.")
        if "," in written[0] and is_ambiguous(written[0]):
            raise InputError(
                f"{shown(path)}: the comma in {written[0]} could group thousands or mark decimals. "
                "Write it with a decimal point and no comma."
            )
        self._expected = number

    def conventions(self) -> list[Convention]:
        margin = self._tolerance.margin(self._expected)
        return conventions.rounding(f"output/{self._settings.output}", [self._expected], margin)

    async def judge(self, grading: Grading) -> Verdict:
        try:
            return self._compare(grading.submission)  # So few bytes need no process of their own.
        except BadOutput as bad:
            return Verdict(0.0, str(bad))

    def _compare(self, submission: Submission) -> Verdict:
        name, strict = self._settings.output, self._settings.strict
        text = read_output(submission, name, _MOST_BYTES, "UTF-8" if strict else None).strip()
        if strict and not re.fullmatch(r"-?\d+(\.\d+)?", text):
            return Verdict(0.0, f"output/{name} holds {shorten(text, 40)!r}, not a bare number")
        return compare_number(text, self._expected, self._tolerance)


def _tidied(text: str) -> str:
    text = re.sub("[\u2212\u2013]", "-", text).replace("{,}", ",").replace("\\,", " ")
    return _TIMES_TEN.sub(r"e\1", text.replace("\\$", "$"))


def numbers_in(text: str) -> list[str]:
    text = _tidied(text)
    if accounting := re.fullmatch(r"\s*\([$€£¥]?([\d.,]+)\)\s*", text):
        return ["-" + accounting[1]]
    return [sign + digits for sign, digits in _NUMBER.findall(text)]


def value_of(written: str) -> Decimal | None:
    return parse_number(written, decimal_mark([written]) or ".")


def compare_number(text: str, expected: Decimal, tolerance: Tolerance) -> Verdict:
    """Words and units around it are fine. Several numbers are several guesses."""
    written = numbers_in(text)
    if len(written) != 1 or (found := value_of(written[0])) is None:
        what = "more than one number" if len(written) > 1 else "no number"
        return Verdict(0.0, f"{shorten(text, 60)!r} holds {what}; expected {expected}")
    if _QUALIFIED.search(_tidied(text)):
        return Verdict(0.0, f"{shorten(text, 60)!r} is not one plain number; expected {expected}")
    # 1,234 is right if either reading is. Nobody writes 12 or 1.2 with zeros to three places.
    other = parse_number(written[0], ",") if re.search(r",\d\d[1-9]$", written[0]) else None
    if any(tolerance.allows(one, expected) for one in (found, other) if one is not None):
        return Verdict(1.0, f"{written[0]} is right")
    within = f" within {margin:.6g}" if (margin := tolerance.margin(expected)) else ""
    return Verdict(0.0, f"{written[0]}, expected {expected}{within}")
