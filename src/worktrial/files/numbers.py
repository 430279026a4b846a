"""Numbers as they are written: with a decimal point or comma, a sign, a scale and a unit."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

from worktrial.files.units import CURRENCY, PERCENT, is_currency, unit_of, units_agree

Mark = Literal[".", ","]

MAX_LENGTH = 80  # Characters.
# Full-width forms, and the dashes and triangles that stand for a minus.
_PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0xFFE5: 0xA5, 0xFFE1: 0xA3}
_PLAIN |= dict.fromkeys(map(ord, "\u2212\u2010\u2011\u2012\u2013\u25b3\u25b2"), ord("-"))
_SPACERS = " '\u2019\xa0\u202f\u2009"
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "lakh": 5}
_SCALES |= {"crore": 7, "mn": 6, "mio": 6, "mln": 6, "bn": 9, "mrd": 9, "tn": 12, "k": 3, "tsd": 3}
_SCALES |= {"千": 3, "万": 4, "億": 8, "亿": 8}
_SCALES_OF_MONEY = {"m": 6, "mm": 6, "b": 9, "t": 12}  # Without a currency, 5 m is a length.
_WORD = r"[^\s\d().,+-]+[23.]?"
_AMOUNT = re.compile(
    rf"(?P<before>[-+(\s]*(?:(?P<currency>{CURRENCY})[-+(\s]*)?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_SPACERS}]*\d)?[.,]?(?:[eE][-+]?\d+)?)"
    r"(?:\s*[x*\u00d7·]\s*10\^\{?(?P<power>[-+]?\d{1,3})\}?)?"
    rf"(?P<after>[-)\s]*(?P<first>{_WORD})?\s*(?P<second>{_WORD})?[-)\s]*)"
)
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1, "(-)": -1}


def _digits(mark: str, spacer: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{spacer}{_SPACERS}]\d{{3}})+"
    if mark == ".":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # Lakhs and crores.
    # A leading zero marks a code, such as 00123, and not a number.
    whole = rf"(?:0|[1-9]\d*|{grouped})"
    return rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d{{1,3}})?"


DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}  # A number without its sign.
_PATTERNS = {mark: re.compile(digits, re.A) for mark, digits in DIGITS.items()}
_BARE = {
    mark: str.maketrans({mark: "."} | dict.fromkeys(spacer + _SPACERS))
    for mark, spacer in (".,", ",.")
}


def narrow(text: str) -> str:
    """With plain digits and signs, and of the same length."""
    return text if text.isascii() else text.translate(_PLAIN)


def parse_amount(text: str, mark: Mark) -> tuple[Decimal, str] | None:
    """The number and its unit: $5K is 5000 $, and 15% is 0.15 %.

    Decimal, so that a difference of exactly the tolerance is within it.
    """
    parts = _AMOUNT.fullmatch(narrow(text)) if len(text) <= MAX_LENGTH else None
    if not parts or not _PATTERNS[mark].fullmatch(parts["digits"]):
        return None
    # A minus may come last, as SAP writes it. Accountants write brackets.
    sign = _SIGNS.get(re.sub(r"[^-+()]", "", parts["before"] + parts["after"]))
    words = [word for word in parts.group("first", "second") if word]
    meaning = _meaning(parts["currency"], words, is_attached=parts["after"][:1] != " ")
    if sign is None or meaning is None:
        return None
    power, unit = meaning
    _, digits, exponent = Decimal(parts["digits"].translate(_BARE[mark])).as_tuple()
    return Decimal((sign < 0, digits, int(exponent) + power + int(parts["power"] or 0))), unit


def _meaning(currency: str | None, words: list[str], is_attached: bool) -> tuple[int, str] | None:
    """The power of ten and the unit that the words around a number give it."""
    unit, power = unit_of(currency or "") or "", 0
    if words and (scale := _scale(words, bool(unit), is_attached)):
        power, words = scale, words[1:]
    if not words:
        return power, unit
    after = unit_of(words[0]) if len(words) == 1 else None
    if after is None or not units_agree(unit, after):
        return None
    return power - 2 * (after == PERCENT), max(unit, after, key=len)  # In $5 CAD, CAD says more.


def _scale(words: list[str], has_currency: bool, is_attached: bool) -> int | None:
    word = words[0].lower().removesuffix(".")
    if has_currency or is_currency(unit_of(words[-1]) or ""):
        if word in _SCALES_OF_MONEY:
            return _SCALES_OF_MONEY[word]
    elif words[0] in ("K", "M", "B"):  # Set apart, 5 K is a temperature.
        return (_SCALES | _SCALES_OF_MONEY)[word] if is_attached else None
    return _SCALES.get(word) or _SCALES.get(word.removesuffix("s"))


def parse_number(text: str, mark: Mark) -> Decimal | None:
    """Only a bare number, with no unit or scale."""
    amount = None if re.search(r"[^\W\deE]", text) else parse_amount(text, mark)
    return amount[0] if amount and not amount[1] else None


def read_amount(text: str, mark: Mark = ".") -> tuple[Decimal, str] | None:
    """The mark decides only where both would do, as in 1,234."""
    return parse_amount(text, mark) or parse_amount(text, "," if mark == "." else ".")


def decimal_mark(cells: Iterable[str]) -> Mark | None:
    """The mark that most cells which can be read only one way use. None if there is none."""
    lead = 0
    is_known = False
    for cell in cells:
        if "." in cell or "," in cell:
            with_point, with_comma = (parse_amount(cell, m) is not None for m in (".", ","))
            lead += with_point - with_comma
            is_known |= with_point != with_comma
    return None if not is_known else "." if lead >= 0 else ","


def is_ambiguous(cell: str) -> bool:
    """True for such as 1,234, which is one number with a decimal point and another without."""
    with_point, with_comma = parse_amount(cell, "."), parse_amount(cell, ",")
    return with_point is not None and with_comma is not None and with_point != with_comma
