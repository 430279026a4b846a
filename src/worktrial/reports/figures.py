"""Numbers as the terminal, the charts and the viewer show them."""

from collections.abc import Callable, Sequence
from math import ceil, floor


def format_score(score: float | None) -> str:
    """A score that fell short is never rounded up to look like full marks."""
    return "-" if score is None else f"{score if score == 1 else min(round(score, 12), 0.99):.2f}"


def format_share(share: float | None) -> str:
    return "-" if share is None else f"{share if share == 1 else min(share, 0.99):.0%}"


def format_interval(interval: tuple[float, float] | None, *, percent: bool = False) -> str:
    """Rounded outwards, so that it never claims more than was found."""
    if interval is None:
        return ""
    ends = [round(100 * min(1e6, max(-1e6, end)), 6) for end in interval]  # A card may be damaged.
    low, high = floor(ends[0]), ceil(ends[1])
    return f"{low}-{high}%" if percent else f"{low / 100:.2f}-{high / 100:.2f}"


def format_bounds(bounds: tuple[float, float]) -> tuple[str, str]:
    """Of a score with missing trials. They are exact, and may lie close together."""
    low, high = bounds
    digits = 2 if high - low > 0.02 else 3
    return f"{low:.{digits}f}", f"{high:.{digits}f}"


def span(ends: Sequence[float | None] | None, show: Callable[[float], str]) -> str:
    """An interval, of which an end may be open."""
    if ends is None:
        return ""
    low, high = ends
    if low is None:
        return "unknown" if high is None else f"under {show(high)}"
    return f"over {show(low)}" if high is None else f"{show(low)} to {show(high)}"


def ranks(ends: tuple[int, int] | None) -> str:
    if ends is None:
        return "-"
    return str(ends[0]) if ends[0] == ends[1] else f"{ends[0]}-{ends[1]}"


def chance(share: float) -> str:
    """Random draws cannot show that anything is certain."""
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def tokens(count: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{float(f'{count / size:.3g}'):g}{letter}"
    return f"{count:.0f}"
