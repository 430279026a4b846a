"""Dates as a spreadsheet writes them back, in one form."""

import datetime
import re
from collections.abc import Iterable
from typing import Literal

Order = Literal["day", "month"]  # Which comes first in 03/04/2026.

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MIDNIGHT = r"(?:[ T]0?0:00(?::00)?)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_MIDNIGHT}", re.A)
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}){_MIDNIGHT}", re.A)


def date_order(cells: Iterable[str]) -> Order | None:
    """None unless the dates themselves settle it."""
    orders: set[Order] = set()
    for match in filter(None, map(_YEAR_LAST.fullmatch, cells)):
        if int(match[1]) > 12 or match[2] == ".":
            orders.add("day")
        elif int(match[3]) > 12:
            orders.add("month")
    return orders.pop() if len(orders) == 1 else None


def iso_date(text: str, order: Order | None) -> str:
    """Text that is no date, or could be either of two, comes back as it is."""
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = map(int, match.groups())
    elif (match := _YEAR_LAST.fullmatch(text)) and (order or int(match[1]) == int(match[3])):
        year, month, day = int(match[4]), int(match[1]), int(match[3])
        month, day = (day, month) if order == "day" else (month, day)
    else:
        return text
    try:
        return datetime.date(year, month, day).isoformat()
    except ValueError:
        return text
