"""Numbers as they are written in tables, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

Mark = Literal[".", ","]

_LONGEST = 60
_WIDE = {0x2212: "-"} | {ord(c) + 0xFEE0: c for c in "0123456789.,+-"}  # Full-width forms.
_CURRENCY = re.compile(r"\s?(?:[$€£¥]|USD|EUR|GBP|CHF|JPY)\s?")
_SPACERS = " '\u2019\xa0\u202f"


def _pattern(mark: str, spacer: str) -> re.Pattern[str]:
    # A leading zero marks a code, such as 00123, and not a number.
    whole = rf"(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{spacer}{_SPACERS}]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d{{1,3}})?", re.A)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_number(text: str, mark: Mark) -> Decimal | None:
    """Decimal, so that a difference of exactly the tolerance is within it."""
    text = text if text.isascii() else text.translate(_WIDE)
    if text[-1:] == "-":  # How SAP writes a negative.
        text = "-" + text[:-1]
    if text[:1] == "(" and text[-1:] == ")":  # How accountants write a negative.
        text = "-" + text[1:-1]
    if len(text) > _LONGEST or not _PATTERNS[mark].fullmatch(text):
        return None
    return Decimal(re.sub(rf"[^0-9eE+\-{mark}]", "", text).replace(",", "."))


def parse_amount(text: str, mark: Mark) -> Decimal | None:
    """Also as a spreadsheet shows a number: with a currency's sign, or as a percentage."""
    if (number := parse_number(text, mark)) is not None or len(text) > _LONGEST:
        return number
    if text.endswith("%"):
        share = parse_number(text[:-1].rstrip(), mark)
        return None if share is None else share / 100
    return parse_number(_CURRENCY.sub("", text, count=1), mark)


def decimal_mark(cells: Iterable[str]) -> Mark | None:
    """The mark that most cells which can be read only one way use. None if there is none."""
    lead = 0
    telling = False
    for cell in cells:
        if "." in cell or "," in cell:
            with_point, with_comma = (parse_amount(cell, m) is not None for m in (".", ","))
            lead += with_point - with_comma
            telling |= with_point != with_comma
    return None if not telling else "." if lead >= 0 else ","


def is_ambiguous(cell: str) -> bool:
    """True for such as 1,234, which is one number with a decimal point and another without."""
    with_point, with_comma = parse_number(cell, "."), parse_number(cell, ",")
    return with_point is not None and with_comma is not None and with_point != with_comma
