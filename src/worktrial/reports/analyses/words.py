"""Numbers as the terminal, the charts and the viewer show them."""

from collections.abc import Callable, Sequence

from worktrial.core.units import format_usd


def span(ends: Sequence[float | None] | None, show: Callable[[float], str]) -> str:
    """An interval, of which an end may be open."""
    if ends is None:
        return ""
    low, high = ends
    if low is None:
        return "unknown" if high is None else f"under {show(high)}"
    return f"over {show(low)}" if high is None else f"{show(low)} to {show(high)}"


def ranks(ends: tuple[int, int]) -> str:
    return str(ends[0]) if ends[0] == ends[1] else f"{ends[0]}-{ends[1]}"


def chance(share: float) -> str:
    """Random draws cannot show that anything is certain."""
    return ">99%" if share > 0.99 else "<1%" if share < 0.01 else f"{share:.0%}"


def length(minutes: float) -> str:
    """Of work, so never in days, which could be of 8 hours or of 24."""
    size = abs(minutes)
    amount, unit = (
        (minutes * 60, "s")
        if 0 < size < 1
        else (minutes, "min")
        if size < 120
        else (minutes / 60, "h")
    )
    return f"{amount:,.{int(abs(amount) < 9.95)}f}".removesuffix(".0") + f" {unit}"


def period(days: float) -> str:
    return f"{days:.0f} days" if days < 60 else f"{days / 30.4375:,.1f} months"


def dollars(amount: float) -> str:
    return "-" * (amount < 0) + format_usd(abs(amount))


def tokens(count: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{float(f'{count / size:.3g}'):g}{letter}"
    return f"{count:.0f}"
