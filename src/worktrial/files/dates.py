"""Dates and times as people and spreadsheets write them, in one form."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Literal

Order = Literal["day", "month"]  # Which comes first in 03/04/2026.

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 9)
} | {"sept": 9}
MONTH = "|".join(sorted(_MONTH_OF, key=len, reverse=True))
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? "
_DAY, _YEAR = r"(\d\d?)(?:st|nd|rd|th)?", r"(\d{4}|\d\d)"
_YEAR_FIRST = r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?"
_YEAR_LAST = rf"(\d\d?)([-/.])(\d\d?)[-/.]{_YEAR}"
STARTS_YEAR_LAST = r"^\d\d?[-/.]\d\d?[-/.]\d\d"  # Only for these can an `Order` matter.
_DAY_FIRST = rf"{_DAY}\.?[ /-]?(?:of )?({MONTH})\.?,?[ /-]?{_YEAR}"
_MONTH_FIRST = rf"({MONTH})\.?[ -]{_DAY},?[ -]{_YEAR}"
_ZONE = r" ?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)"
_TIME = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(?: ?([ap])\.?m\b\.?)?"
_ANY_DAY = "|".join((_YEAR_FIRST, _YEAR_LAST, _DAY_FIRST, _MONTH_FIRST))
DATE_PATTERN = (  # In any letter case.
    rf"(?:{WEEKDAY})?(?P<day>{_ANY_DAY})(?:(?:T|,? (?:at )?)(?P<time>{_TIME})(?P<zone>{_ZONE})?)?"
)
_DATE = re.compile(DATE_PATTERN, re.A | re.I)
_FORMS = [
    re.compile(form, re.A | re.I) for form in (_YEAR_FIRST, _YEAR_LAST, _DAY_FIRST, _MONTH_FIRST)
]
_WHOLE_MONTHS = [
    re.compile(form, re.A | re.I)
    for form in (
        rf"(?P<month>{MONTH})\.?,?[ -](?P<year>\d{{4}}|(?<=-)\d\d)",  # Excel writes Mar-26.
        r"(?P<month>0[1-9]|1[0-2])/(?P<year>(?:19|20)\d\d)",
        r"(?P<year>(?:19|20)\d\d)/(?P<month>0[1-9]|1[0-2])",
    )
]
_DAY_ZERO = datetime(1899, 12, 30)  # From which spreadsheets count.
_LAST_SHORT_YEAR = 68  # As in POSIX, 69 is 1969.


def date_order(cells: Iterable[str]) -> Order | None:
    """The order that most of the dates which can be read only one way are in."""
    orders = Counter(_order_of(match) for cell in cells if (match := _FORMS[1].match(cell)))
    if orders["day"] == orders["month"]:
        return None
    return "day" if orders["day"] > orders["month"] else "month"


def _order_of(match: re.Match[str]) -> Order | None:
    if int(match[3]) > 12:
        return "month"
    return "day" if int(match[1]) > 12 or match[2] == "." else None


def parse_date(text: str, order: Order | None = None) -> datetime | None:
    """In UTC, if it names a zone. None if it is no date, or could be either of two."""
    if not (match := _DATE.fullmatch(text)):
        return None
    try:
        day = _day(match["day"], order)
        clock = parse_time(match["time"]) if match["time"] else time()
        if day is None or clock is None:
            return None
        return datetime.combine(day, clock) - _offset(match["zone"] or "")
    except (ValueError, OverflowError):
        return None


def _day(text: str, order: Order | None) -> date | None:
    if match := _FORMS[0].fullmatch(text):
        return date(*map(int, match.groups()))
    if match := _FORMS[1].fullmatch(text):
        first, second, order = int(match[1]), int(match[3]), _order_of(match) or order
        is_version = match[2] == "." and len(text) < 8  # Such as 1.2.10.
        if is_version or text.count(match[2]) != 2 or not (order or first == second):
            return None
        month, day = (second, first) if order == "day" else (first, second)
        return date(_year(match[4]), month, day)
    if match := _FORMS[2].fullmatch(text):
        return date(_year(match[3]), _MONTH_OF[match[2].lower()], int(match[1]))
    match = _FORMS[3].fullmatch(text)
    return date(_year(match[3]), _MONTH_OF[match[1].lower()], int(match[2])) if match else None


def _year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) == 4 else year + (2000 if year <= _LAST_SHORT_YEAR else 1900)


def _offset(zone: str) -> timedelta:
    digits = re.sub(r"\D", "", zone)
    offset = timedelta(hours=int(digits[:2] or 0), minutes=int(digits[2:] or 0))
    return -offset if "-" in zone else offset


def parse_time(text: str) -> time | None:
    if not (match := re.fullmatch(_TIME, text, re.A | re.I)):
        return None
    hour, minute, second = (int(part or 0) for part in match.group(1, 2, 3))
    if half := match[5]:
        hour = hour % 12 + 12 * (half.lower() == "p") if hour <= 12 else 24
    if hour > 23 or minute > 59 or second > 59:
        return None
    return time(hour, minute, second, int((match[4] or "").ljust(6, "0")[:6]))


def iso_date(text: str, order: Order | None = None) -> str:
    """Also of a whole month. Text that is no date, or could be either of two, stays as it is."""
    if moment := parse_date(text, order):
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    for form in _WHOLE_MONTHS:
        if match := form.fullmatch(text):
            month = _MONTH_OF.get(match["month"].lower()) or int(match["month"])
            return f"{_year(match['year'])}-{month:02}"
    return text


def as_serial(moment: datetime) -> Decimal:
    """A spreadsheet shows a date whose format was lost as a count of days."""
    return Decimal((moment - _DAY_ZERO) // timedelta(microseconds=1)) / 86_400_000_000


def from_serial(days: int) -> date:
    return (_DAY_ZERO + timedelta(days)).date()
