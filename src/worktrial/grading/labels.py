"""What a column's or a field's name says about its numbers."""

import re

from worktrial.files.units import PERCENT, unit_in_name

_LABELS = """id ids key code no nr number num sku zip zipcode postcode phone ref account invoice
    year yr fy quarter month week rank index version date timestamp"""
_THINGS = ("customer", "client", "employee", "user", "store", "order", "product", "item", "room")
_CODES = ("id", "code", "sku", "version", "section", "clause")
_YEARS = (1900, 2100)


def is_label(name: str, least: float, most: float, beside_fractions: bool) -> bool:
    """Whether whole numbers from `least` to `most` name things, as years and ids do.

    A tolerance that is meant for amounts does not hold for them.
    """
    words = words_of(name)
    if words[:1] in (["year"], ["years"]) and are_years(least, most):  # As in year_of_birth.
        return True
    if _is_measure(words):
        return False
    if len(words) == 1 and words[0] in _THINGS:
        return True
    if words and words[-1] in [*_LABELS.split(), "#"]:
        return words[-1] not in ("year", "yr", "fy") or len(words) == 1 or are_years(least, most)
    return beside_fractions and are_years(least, most)


def holds_codes(name: str) -> bool:
    """Whether what only looks like an amount is text here, as the part 12E3 or version 1.10."""
    words = words_of(name)
    is_numbered = len(words) > 1 and words[-1] in ("no", "nr") and not unit_in_name(name)
    return bool(words) and not _is_measure(words) and (words[-1] in _CODES or is_numbered)


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _is_measure(words: list[str]) -> bool:
    """As cost_per_year is."""
    return bool({"per", "by", "of", "this", "last", "next"} & set(words))


def are_years(least: float, most: float) -> bool:
    return _YEARS[0] <= least <= most <= _YEARS[1]


def unit_of_bare(name: str, largest: float) -> str:
    """The unit of bare numbers up to that size. Under "Margin %", 15 is 15%, and so is 0.15."""
    unit = unit_in_name(name)
    return "" if unit == PERCENT and largest <= 1 else unit
