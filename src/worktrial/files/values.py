"""What a cell says, whatever its form, and when two cells say the same."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from worktrial.core.text import composed
from worktrial.files.dates import Order, as_serial, iso_date, parse_date, parse_time
from worktrial.files.numbers import MAX_LENGTH, Mark, narrow, read_amount
from worktrial.files.units import DATE, PERCENT, units_agree

FLOAT_DIGITS = 13  # A number with fewer significant digits was meant just as it is written.
_WORDS = {word: word for word in ("true", "false", "nan", "inf", "-inf")}
_WORDS |= {"infinity": "inf", "-infinity": "-inf"}


class Value(NamedTuple):
    text: str  # A number's is as it was written. Dates, times and truths have one spelling.
    number: Decimal | None = None  # With its sign and scale. Its digits are its precision.
    unit: str = ""


class Style(NamedTuple):
    """How a file writes what could be read two ways."""

    mark: Mark = "."
    order: Order | None = None
    has_codes: bool = False  # Then only whole numbers are numbers, and not 12E3, 5K or 1.10.
    has_shares: bool = False  # Then a bare 1.5 is 150%, whatever the column's name.


PLAIN = Style()


def read_value(text: str, style: Style = PLAIN) -> Value:
    text = composed(text).strip()
    if len(text) > MAX_LENGTH:
        return Value(text)
    if amount := read_amount(text, style.mark):
        if style.has_codes and (re.search(r"[^\W\d]", text) or amount[0] != int(amount[0])):
            return Value(text)
        return Value(text, *amount)
    if moment := parse_date(plain := narrow(text), style.order):
        return Value(iso_date(plain, style.order), as_serial(moment), DATE)
    if (clock := parse_time(plain)) is not None:
        return Value(clock.isoformat())
    return Value(_WORDS.get(text.lower()) or iso_date(text))


def with_unit(value: Value, unit: str) -> Value:
    """Gives it to a number that has none."""
    if value.number is None or value.unit or not unit:
        return value
    return Value(value.text, value.number.scaleb(-2 * (unit == PERCENT)), unit)


def is_noise(difference: Any, wanted: Any) -> Any:
    """Whether floating-point arithmetic can explain it. Both are sizes, or arrays of them."""
    from_sums = (difference * 10**10 <= wanted) & (difference * 10**6 <= 1)
    from_cancelling = (wanted == 0) & (difference * 10**9 <= 1)
    return from_sums | from_cancelling | (difference * 10**14 <= wanted)


def has_float_digits(number: Decimal) -> bool:
    _, digits, exponent = number.as_tuple()
    return len(digits) >= FLOAT_DIGITS and exponent != 0


class Tolerance(NamedTuple):
    absolute: Decimal = Decimal(0)
    relative: Decimal = Decimal(0)

    @classmethod
    def of(cls, absolute: float, relative: float) -> "Tolerance":
        return cls(Decimal(str(absolute)), Decimal(str(relative)))

    def margin(self, wanted: Decimal) -> Decimal:
        return max(self.absolute, self.relative * abs(wanted))

    def allows(self, found: Decimal, wanted: Decimal) -> bool:
        beyond = abs(found - wanted) - self.margin(wanted)
        is_float = has_float_digits(found) or has_float_digits(wanted)
        return beyond <= 0 or (is_float and bool(is_noise(beyond, abs(wanted))))

    def in_unit(self, unit: str) -> "Tolerance":
        """Around a percentage it is in points, and a date has none."""
        if unit == PERCENT:
            return Tolerance(self.absolute / 100, self.relative)
        return EXACT if unit == DATE else self

    def accepts(self, found: Value, wanted: Value) -> bool:
        if found.number is None or wanted.number is None or found.unit == wanted.unit == DATE:
            return found.text == wanted.text
        within = self.in_unit(DATE if found.unit == DATE else wanted.unit)
        return units_agree(found.unit, wanted.unit) and within.allows(found.number, wanted.number)


EXACT = Tolerance()
