"""The `number` check: a file holds one number, near enough to the right one."""

import contextlib
import re
from decimal import Decimal

from pydantic import Field

from worktrial.core.check import Convention, FileCheckSettings, Margin
from worktrial.core.errors import SettingError
from worktrial.core.marks import Location, Mark
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import shorten
from worktrial.core.units import KB
from worktrial.files.dates import MONTH
from worktrial.files.errors import BadFile, as_input_error
from worktrial.files.numbers import is_ambiguous
from worktrial.files.prose import Mention, mentions
from worktrial.files.units import DATE, PERCENT
from worktrial.files.values import Tolerance, Value, with_unit
from worktrial.grading import conventions
from worktrial.grading.outputs import BadOutput, read_output, read_reference

_MAX_BYTES = 16 * KB
_MARKUP = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\{,\}", ","),
        (r"\\,", " "),
        (r"\\times|\\cdot", "x"),
        (r"(?<=\d) M\b(?![-&/])", "M"),
        (r"(?i)\bper cent\b", "percent"),
        (r"\\(?:boxed|fbox|textbf|mathbf)\{", " "),
        (r"\\(?=[$%])|(?<!\d)\*\*|\*\*(?!\d)|`|</?[a-z]+>|\\(?:text|mathrm)\{|(?<=\d)\$(?= )", ""),
    )
]
# What makes the number beside it another number, a bound, or one that is denied.
_QUALIFIER_BEFORE = re.compile(
    r"(?:[<≤≥≠±√]=?|(?<![-=])>=?|\\(?:sqrt|frac|log|ln|[lg]eq?)|\b(?:sqrt|log|ln|than|not|up to"
    r"|at (?:least|most)|over|under|above|below|twice|(?:half|root) of)|n't)[\s({\[]*\Z",
    re.IGNORECASE,
)
_QUALIFIER_AFTER = re.compile(
    r"[\s}]*(?:(?<![a-z])[\^²³]|[π¼-¾‰]|\\(?:pi|sqrt|frac)"
    r"|(?:pi|dozens?|mil|cr|dr|squared|or (?:more|less|fewer)"
    r"|is(?: not|n't))\b)|\+",
    re.IGNORECASE,
)
_BEFORE_YEAR = re.compile(rf"(?i)\b(?:in|for|during|since|year|fy|[qh][1-4]|{MONTH})\.? \Z")
_YEAR = re.compile(r"(?:19|20)\d\d")
_ASKS_FOR_POINTS = re.compile(r"\b(?:as an?|in|what|the|which) (?:per ?cent(?:age)?\b|%)", re.I)
# Not one that is given, as in "a fee of 5 percent".
_NAMES_POINTS = re.compile(r"(?i)(?<!\d)(?<!\d[ -])(?:\bper ?cent(?:age)?\b|%(?![a-z.]\w|[a-z]))")
_ASKS_FOR_SHARE = re.compile(
    r"(?i)\bas a (?:fraction|decimal|proportion)"
    r"|\b(?:not|than) (?:as )?(?:an? |in )?(?:per ?cent|%)"
    r"|\b(?:between 0 and|from 0 to) 1\b(?![.,]?\d)"
)


class NumberSettings(FileCheckSettings):
    equals: Decimal | str | None = Field(None, union_mode="left_to_right")
    tolerance: Margin = 0.0
    relative_tolerance: Margin = 0.0
    strict: bool = False


class NumberCheck:
    settings_model = NumberSettings

    def __init__(self, settings: NumberSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._tolerance = Tolerance.of(settings.tolerance, settings.relative_tolerance)
        self._reference: Location | None = None
        if isinstance(settings.equals, Decimal):
            self._expected = Value(str(settings.equals), settings.equals)
        elif settings.equals is None:
            with as_input_error(path := settings.reference_in(hidden)):
                self._expected = _certain(text := read_reference(path))
            self._reference = _location(settings.reference_name, text, self._expected)
        else:
            try:
                self._expected = _certain(settings.equals)
            except BadFile as bad:
                raise SettingError("equals", f"{bad}.") from None

    def conventions(self) -> list[Convention]:
        number = self._expected.number or Decimal(0)
        number *= 100 if self._expected.unit == PERCENT else 1
        where = f"output/{self._settings.output}"
        return conventions.rounding(where, [number], self._tolerance.margin(number))

    async def judge(self, grading: Grading) -> Verdict:
        try:  # So few bytes need no process of their own.
            found, at = self._found(grading.submission)
        except BadOutput as bad:
            return Verdict(0.0, str(bad))
        wanted, instruction = self._expected, grading.task.instruction if grading.task else ""
        if PERCENT in (found.unit, wanted.unit) and _is_in_points(instruction, wanted):
            found, wanted = with_unit(found, PERCENT), with_unit(wanted, PERCENT)
        if self._tolerance.accepts(found, wanted):
            return Verdict(1.0, f"{found.text} is right")
        margin = self._tolerance.in_unit(wanted.unit).margin(wanted.number or Decimal(0))
        margin *= 100 if wanted.unit == PERCENT else 1
        within = f" within {float(margin):.6g}" if margin else ""
        mark = Mark(
            kind="wrong",
            message=(told := f"{found.text}, expected {wanted.text}{within}"),
            at=at,
            reference=self._reference,
            got=found.text,
            expected=wanted.text,
        )
        return Verdict(0.0, told, marks=[mark])

    def _found(self, submission: Submission) -> tuple[Value, Location]:
        name, strict = self._settings.output, self._settings.strict
        whole = read_output(submission, name, _MAX_BYTES, "UTF-8" if strict else None)
        text = whole.strip()
        if strict and not re.fullmatch(r"-?\d+(\.\d+)?", text):
            raise BadOutput(f"output/{name} holds {shorten(text, 40)!r}, not a bare number")
        try:
            value = number_in(text)
        except BadFile as bad:
            raise BadOutput(
                f"{shorten(text, 60)!r} {bad}; expected {self._expected.text}"
            ) from None
        return value, _location(name, whole, value)


def _location(file: str, text: str, value: Value) -> Location:
    """The first line that says it by itself. A date or a name may only hold its digits."""
    for number, line in enumerate(text[:_MAX_BYTES].split("\n"), start=1):
        with contextlib.suppress(BadFile):
            if number_in(line.strip()) == value:
                return Location(file=file, line=number)
    return Location(file=file)


def number_in(text: str) -> Value:
    """Words, dates and names around it are fine. Several numbers are several guesses."""
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    found = [
        one
        for one in mentions(text, spaces_group=True)
        if not (one.is_in_name or one.value.unit == DATE or re.search(r":\d\d:", one.value.text))
    ]
    found = [one for one in found if not _is_year(text, one)] or found
    if len({one.value[1:] for one in found}) != 1:
        raise BadFile(f"holds {'more than one' if found else 'no'} number")
    is_factorial = "!" in text and not re.search(r"[^\W\d]", text)
    for start, end, value, _ in found:
        is_qualified = _QUALIFIER_BEFORE.search(text, max(0, start - 30), start)
        if (
            value.number is None
            or is_factorial
            or is_qualified
            or _QUALIFIER_AFTER.match(text, end)
        ):
            raise BadFile("is not one plain number")
    return found[0].value


def _is_in_points(instruction: str, wanted: Value) -> bool:
    """A right number up to 1 may well be a share, so the instruction must then be plain."""
    may_be_share = not wanted.unit and -1 <= (wanted.number or 0) <= 1
    cue = _ASKS_FOR_POINTS if may_be_share else _NAMES_POINTS
    return bool(cue.search(instruction)) and not _ASKS_FOR_SHARE.search(instruction)


def _is_year(text: str, mention: Mention) -> bool:
    is_led = _BEFORE_YEAR.search(text, max(0, mention.start - 12), mention.start)
    is_in_label = re.match(r"[^\d\n,;]{0,30}: *\S*\d", text[mention.end :])  # 2025 total: 42
    return bool((is_led or is_in_label) and _YEAR.fullmatch(mention.value.text))


def _certain(reference: str) -> Value:
    try:
        value = number_in(reference[:_MAX_BYTES])
    except BadFile:
        raise BadFile("should hold one number, such as 1181.50") from None
    if "," in value.text and is_ambiguous(value.text):
        raise BadFile(
            f"the comma in {value.text} could group thousands or mark decimals. "
            "Write it with a decimal point and no comma"
        )
    return value
