"""Dates as people and spreadsheets write them, in one form."""

import datetime
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal

Order = Literal["day", "month"]  # Which comes first in 03/04/2026.

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MIDNIGHT = r"(?:[ T]0?0:00(?::00)?)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_MIDNIGHT}", re.A)
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}){_MIDNIGHT}", re.A)
_IN_WORDS = re.compile(
    r"(?:(\d\d?)[ -]([a-z]{3,9})|([a-z]{3,9})\.? (\d\d?)),?[ -](\d{4})", re.A | re.I
)
_MONTHS = "january february march april may june july august september october november december"
_DAY_ZERO = datetime.date(1899, 12, 30)  # From which spreadsheets count.


def date_order(cells: Iterable[str]) -> Order | None:
    """None unless the dates themselves settle it."""
    orders: set[Order] = set()
    for match in filter(None, map(_YEAR_LAST.fullmatch, cells)):
        if int(match[3]) > 12:
            orders.add("month")
        elif int(match[1]) > 12 or match[2] == ".":
            orders.add("day")
    return orders.pop() if len(orders) == 1 else None


def iso_date(text: str, order: Order | None) -> str:
    """Text that is no date, or could be either of two, comes back as it is."""
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = map(int, match.groups())
    elif (match := _YEAR_LAST.fullmatch(text)) and (order or int(match[1]) == int(match[3])):
        year, month, day = int(match[4]), int(match[1]), int(match[3])
        month, day = (day, month) if order == "day" else (month, day)
    elif match := _IN_WORDS.fullmatch(text):
        year, day, name = int(match[5]), int(match[1] or match[4]), (match[2] or match[3]).lower()
        month = next((n for n, m in enumerate(_MONTHS.split(), 1) if m.startswith(name)), 0)
    else:
        return text
    try:
        return datetime.date(year, month, day).isoformat()
    except ValueError:
        return text


def has_dates(cells: Sequence[str]) -> bool:
    order = date_order(cells)
    return any(ISO_DATE.fullmatch(iso_date(cell, order)) for cell in cells)


def from_serial(text: str) -> str:
    """A spreadsheet shows a date whose format was lost as a count of days."""
    if not re.fullmatch(r"[1-7]\d{4}", text, re.A):
        return text
    return (_DAY_ZERO + datetime.timedelta(int(text))).isoformat()


def as_serial(text: str) -> Decimal | None:
    try:
        day = datetime.date.fromisoformat(text) if ISO_DATE.fullmatch(text) else None
    except ValueError:
        return None
    return None if day is None else Decimal((day - _DAY_ZERO).days)
