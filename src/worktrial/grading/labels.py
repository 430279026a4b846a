"""What a column's or a field's name says about its numbers."""

import re

from worktrial.files.units import PERCENT, unit_in_name

_LABELS = """id ids key code no nr number num sku zip zipcode postcode phone ref account invoice
    year yr fy quarter month week rank index version"""
_YEARS = (1900, 2100)


def is_label(name: str, least: float, most: float, beside_fractions: bool) -> bool:
    """Whether whole numbers from `least` to `most` name things, as years and ids do.

    A tolerance that is meant for amounts does not hold for them.
    """
    words = re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if {"per", "by", "of", "this", "last", "next"} & set(words):  # As in cost_per_year.
        return False
    if words and words[-1] in [*_LABELS.split(), "#"]:
        return words[-1] not in ("year", "yr", "fy") or len(words) == 1 or _are_years(least, most)
    return beside_fractions and _are_years(least, most)


def _are_years(least: float, most: float) -> bool:
    return _YEARS[0] <= least <= most <= _YEARS[1]


def unit_of_bare(name: str, largest: float) -> str:
    """The unit of bare numbers up to that size. Under "Margin %", 15 is 15%, and so is 0.15."""
    unit = unit_in_name(name)
    return "" if unit == PERCENT and largest <= 1 else unit
