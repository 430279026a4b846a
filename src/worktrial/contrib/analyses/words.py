"""Lengths of work and sums of money, in words."""

from worktrial.core.units import format_usd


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


def dollars(amount: float) -> str:
    return "-" * (amount < 0) + format_usd(abs(amount))
