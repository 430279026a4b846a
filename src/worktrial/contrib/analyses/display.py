"""What these analyses show alike: lengths of work, sums of money, and names on a dated chart."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np

from worktrial.plugins import label
from worktrial.plugins.results import GREY
from worktrial.plugins.text import format_usd

POINT_LABEL = {
    "textcoords": "offset points",
    "size": 7.5,
    "bbox": {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.8},
    "arrowprops": {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkB": 3},
}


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


def name_points(axes: Any, points: Sequence[tuple[date, float, str]]) -> None:
    """From the top down, leaving out a name that would overlap the one above it."""
    from matplotlib.dates import ConciseDateFormatter

    dates = ConciseDateFormatter(axes.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(dates)
    axes.autoscale_view()
    left, right = axes.get_xlim()
    place = axes.transScale + axes.transLimits
    above = np.inf
    for day, value, name in sorted(points, key=lambda point: -point[1]):
        across = axes.convert_xunits(day)
        if above - (height := place.transform((across, value))[1]) > 0.03:
            side = 1 if across - left < 0.3 * (right - left) else -1  # Away from the edge.
            where = POINT_LABEL | {"ha": "left" if side > 0 else "right"}
            axes.annotate(label(name, 28), (day, value), (16 * side, -8 * side), **where)
            above = height
