"""The charts of `analyze bayes`, `horizon`, `index` and `ratings`."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from worktrial.reports.analyses.bayes import Ability, Bayes
from worktrial.reports.analyses.dots import MAX_ROWS, draw_dots, footnote, height_for, name_rows
from worktrial.reports.analyses.graded import OpenInterval
from worktrial.reports.analyses.horizon import Horizon, Horizons
from worktrial.reports.analyses.index import Index
from worktrial.reports.analyses.ratings import Ratings
from worktrial.reports.analyses.words import length, period
from worktrial.reports.charts import COLOURS, GREY, chart, label

_MAX_COMPARED = 20
_NAMES = {
    "size": 7.5,
    "bbox": {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.8},
    "arrowprops": {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkB": 3},
}
_MINUTES = (1 / 60, 1 / 6, 1, 4, 15, 60, 240, 960, 6000, 60_000, 600_000)


def plot_bayes(found: Bayes, path: Path) -> None:
    systems = found.systems[:_MAX_COMPARED]
    compared = len(systems) > 1
    width = 7.5 + compared * (1 + 0.27 * len(systems))
    with chart(path, width, 1.9 + 0.28 * len(systems)) as figure:
        ratios = [4, 1 + 0.27 * len(systems)][: 1 + compared]
        axes, *beside = figure.subplots(1, len(ratios), squeeze=False, width_ratios=ratios)[0]
        rows = range(len(systems))
        for ends, thickness, name in (
            ([s.score_interval for s in systems], 1.2, "Tasks like these"),
            ([s.score_interval_these_tasks for s in systems], 4.5, "Exactly these tasks"),
        ):
            axes.hlines(rows, *np.transpose(ends), COLOURS[0], linewidth=thickness, label=name)
        axes.plot([s.score for s in systems], rows, "o", color="white", mec="black", markersize=5)
        name_rows(axes, [s.system for s in systems])
        axes.set_title("Score, with 95% intervals")
        axes.legend(loc="upper left", bbox_to_anchor=(0, 0), borderaxespad=2, ncols=2)
        if compared:
            _draw_chances(beside[0], systems)
        note = "Chances are for tasks like these." if compared else ""
        footnote(figure, note, len(systems), len(found.systems))


def _draw_chances(axes: Any, systems: Sequence[Ability]) -> None:
    chances = np.array([[a.beats.get(b.system, np.nan) for b in systems] for a in systems])
    edges = np.arange(len(systems) + 1) - 0.5
    axes.pcolormesh(edges, edges, chances, cmap="RdBu", vmin=-0.3, vmax=1.3, ec="white", lw=0.5)
    for (row, column), chance in np.ndenumerate(chances):
        if row != column:
            shown = f"{np.clip(chance, 0.01, 0.99) * 100:.0f}"
            colour = "white" if abs(chance - 0.5) > 0.42 else "black"
            axes.text(column, row, shown, ha="center", va="center", size=7, color=colour)
    numbers = range(len(systems)), [str(place + 1) for place in range(len(systems))]
    axes.set_xticks(*numbers)
    axes.set_yticks(*numbers)
    axes.set(ylim=(len(systems) - 0.4, -0.6), title="% chance that row beats column")
    axes.tick_params(length=0)
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)


def plot_horizons(found: Horizons, path: Path) -> None:
    systems = found.systems[:MAX_ROWS]
    known = [
        minutes
        for s in found.systems
        for minutes in (s.p50_minutes, s.p80_minutes, s.longest_minutes)
        if minutes
    ]
    limits = min(known) / 4, max(known) * 2

    def closed(ends: OpenInterval) -> tuple[float, float]:
        return ends[0] or limits[0], ends[1] or limits[1]

    with_trend = found.doubling_days is not None
    height = max(height_for(len(systems)) + 0.06 * len(systems), 5 * with_trend)
    with chart(path, 7 + 6 * with_trend, height) as figure:
        axes, *beside = figure.subplots(1, 1 + with_trend, squeeze=False)[0]
        halves = [closed(s.p50_minutes_interval) for s in systems]
        draw_dots(axes, [s.p50_minutes for s in systems], halves, COLOURS[0], -0.15, "Passes 50%")
        most = [closed(s.p80_minutes_interval) for s in systems]
        draw_dots(axes, [s.p80_minutes for s in systems], most, COLOURS[4], 0.15, "Passes 80%")
        name_rows(axes, [s.system for s in systems])
        axes.set(xscale="log", xlim=limits, title="How long the task takes a person")
        _label_minutes(axes.xaxis)
        axes.legend(loc="upper left", bbox_to_anchor=(0, 0), borderaxespad=2, ncols=2)
        if found.doubling_days:
            _draw_trend(beside[0], found.systems, found.doubling_days)
        note = "Lines are 95% intervals for tasks like these."
        note += " An open end runs off the chart." * (
            not all(all(s.p50_minutes_interval) for s in systems)
        )
        footnote(figure, note, len(systems), len(found.systems))


def _label_minutes(axis: Any) -> None:
    low, high = axis.get_view_interval()
    ticks = [minutes for minutes in _MINUTES if low <= minutes <= high]
    ticks = ticks if len(ticks) > 1 else [low, high]
    axis.set_ticks(ticks, list(map(length, ticks)))
    axis.set_ticks([], minor=True)


def _draw_trend(axes: Any, systems: Sequence[Horizon], doubling_days: float) -> None:
    dated = [
        (s.release_date, s.p50_minutes, s) for s in systems if s.release_date and s.p50_minutes
    ]
    for day, minutes, s in dated:
        colour = COLOURS[0] if s.in_trend else GREY
        if all(s.p50_minutes_interval):
            axes.plot([day, day], s.p50_minutes_interval, color=colour, alpha=0.35, linewidth=1)
        axes.plot(day, minutes, "o", color=colour, markersize=4.5 if s.in_trend else 3)
    leaders = sorted((day, minutes, s.system) for day, minutes, s in dated if s.in_trend)
    days = np.array([day.toordinal() for day, _, _ in leaders])
    middle = np.exp(np.mean([np.log(minutes) for _, minutes, _ in leaders]))
    line = middle * 2 ** ((days[[0, -1]] - days.mean()) / doubling_days)
    axes.plot([leaders[0][0], leaders[-1][0]], line, "--", color=COLOURS[0], linewidth=1)
    axes.set(yscale="log", title=f"The best 50% horizon doubles every {period(doubling_days)}")
    _label_minutes(axes.yaxis)
    _name_points(axes, leaders)


def _name_points(axes: Any, points: Sequence[tuple[date, float, str]]) -> None:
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
            where = {"textcoords": "offset points", "ha": "left" if side > 0 else "right"}
            axes.annotate(label(name, 28), (day, value), (16 * side, -8 * side), **where, **_NAMES)
            above = height


def plot_index(found: Index, path: Path) -> None:
    systems = found.systems[:25]
    dated = sorted((s.release_date, s.index, s.system) for s in found.systems if s.release_date)
    with_dates = len({day for day, _, _ in dated}) > 1
    with chart(path, 7 + 6 * with_dates, max(height_for(len(systems)), 5 * with_dates)) as figure:
        axes, *beside = figure.subplots(1, 1 + with_dates, squeeze=False)[0]
        draw_dots(axes, [s.index for s in systems], [s.index_interval for s in systems])
        name_rows(axes, [s.system for s in systems])
        axes.set_title("Capability index")
        if with_dates:
            _draw_records(beside[0], dated)
        scale = ", ".join(f"{label(name, 28)} = {value:g}" for name, value in found.anchors.items())
        note = f"Lines are 95% intervals. Scale: {scale or 'mean 100, standard deviation 15'}."
        footnote(figure, note, len(systems), len(found.systems))


def _draw_records(axes: Any, dated: Sequence[tuple[date, float, str]]) -> None:
    days, values, _ = zip(*dated, strict=True)
    best_of_day = {point[0]: point for point in dated}.values()
    records = [p for p in best_of_day if all(p[1] >= q[1] for q in best_of_day if q[0] < p[0])]
    axes.plot(days, values, "o", color=GREY, alpha=0.4, markersize=3, markeredgewidth=0)
    days, values, _ = zip(*records, strict=True)
    axes.step(days, values, "o-", where="post", color=COLOURS[0], markersize=4, linewidth=1)
    axes.set_title("Every system by release date, and the best yet")
    _name_points(axes, records)


def plot_ratings(found: Ratings, path: Path) -> None:
    systems = found.systems[:MAX_ROWS]
    with chart(path, 8, height_for(len(systems))) as figure:
        axes = figure.subplots()
        draw_dots(axes, [s.rating for s in systems], [s.rating_interval for s in systems])
        name_rows(axes, [s.system for s in systems])
        axes.set_title(f"Rating, from {found.votes:,.0f} votes")
        note = "Lines are 95% intervals. A lead of 400 is odds of ten to one."
        footnote(figure, note, len(systems), len(found.systems))
