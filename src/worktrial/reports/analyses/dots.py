"""The chart that most analyses share: one row a system, with a dot and its interval."""

from collections.abc import Sequence
from typing import Any

from worktrial.reports.charts import COLOURS, GREY, label

MAX_ROWS = 40


def height_for(rows: int) -> float:
    return 1.6 + 0.22 * min(rows, MAX_ROWS)


def name_rows(axes: Any, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [label(name, 44) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    axes.tick_params(axis="y", length=0)


def draw_dots(
    axes: Any,
    values: Sequence[float | None],
    intervals: Sequence[Sequence[float] | None],
    colour: str = COLOURS[0],
    shift: float = 0,
    name: str | None = None,
) -> None:
    for row, ends in enumerate(intervals):
        if ends:
            axes.plot(ends, [row + shift] * 2, color=colour, linewidth=1.4, alpha=0.7)
    rows = [row + shift for row, value in enumerate(values) if value is not None]
    known = [value for value in values if value is not None]
    axes.plot(known, rows, "o", color=colour, markersize=4, label=name)


def footnote(figure: Any, note: str, shown: int = 0, count: int = 0) -> None:
    some = f" The first {shown} of {count:,} systems." if shown < count else ""
    figure.supxlabel(note + some, size=8.5, color=GREY)
