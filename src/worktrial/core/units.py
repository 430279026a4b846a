"""Durations, sizes and money, as people write and read them."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

KB, MB, GB = 2**10, 2**20, 2**30

_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_BYTES = {"b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix in ("", "b", "ib")
}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*"


def _sum_amounts(text: str, units: dict[str, int]) -> float | None:
    text = text.strip().lower()
    amounts = re.findall(_AMOUNT, text)
    if not re.fullmatch(f"(?:{_AMOUNT})+", text) or any(u not in units for _, u in amounts):
        return None
    return sum(float(number) * units[unit] for number, unit in amounts)


def _parse_duration(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = str(value)
    seconds = _sum_amounts(text, _SECONDS) if text[-1:].isalpha() else None
    if seconds is None and re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if seconds is None:
        raise ValueError(f"'{value}' is not a duration. Write it as 90s, 10m or 1h30m.")
    return seconds


def _parse_size(value: object) -> int:
    # A small bare number is nearly always megabytes or gigabytes with the unit forgotten.
    if isinstance(value, int) and value >= 100 * KB:
        return value
    size = _sum_amounts(str(value), _BYTES)
    if size is None:
        raise ValueError(f"'{value}' is not a size. Write it with a unit, as 500MB or 2GB.")
    return int(size)


Duration = Annotated[float, BeforeValidator(_parse_duration), Field(gt=0, allow_inf_nan=False)]
Size = Annotated[int, BeforeValidator(_parse_size), Field(ge=100 * KB)]


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def duration_in_words(seconds: float) -> str:
    """Exact, for a limit that an agent or a person is told."""
    for unit, length in (("hour", 3600), ("minute", 60), ("second", 1)):
        if seconds % length == 0:
            return plural(int(seconds // length), unit)
    return f"{seconds:g} seconds"


def format_duration(seconds: float) -> str:
    """Short and rounded, for a table."""
    if seconds < 10:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    return f"{minutes // 60}h{minutes % 60:02}m"


def format_size(size: float) -> str:
    for unit, length in (("TB", 1024 * GB), ("GB", GB), ("MB", MB), ("KB", KB)):
        if size >= length:
            return f"{size / length:.1f}".removesuffix(".0") + f" {unit}"
    return plural(int(size), "byte")


def format_usd(amount: float | None) -> str:
    if amount is None:
        return "unpriced"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
