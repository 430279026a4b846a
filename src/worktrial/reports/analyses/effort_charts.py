"""The charts of `analyze curves` and `value`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from worktrial.core.units import plural
from worktrial.reports.analyses.curves import Curves, Effort
from worktrial.reports.analyses.dots import MAX_ROWS, draw_dots, footnote, height_for, name_rows
from worktrial.reports.analyses.value import Saving, Value
from worktrial.reports.charts import COLOURS, GREY, chart, label, left_out, log_axis

_PANELS = {
    "best": "Mean of trials: best submission",
    "cheapest_pass": "Share of tasks: cheapest pass of any trial",
    "first": "Mean of trials: first submission",
    "last": "Mean of trials: last submission",
}


def plot_curves(found: Curves, path: Path) -> None:
    systems = found.systems[: len(COLOURS)]
    several = any(s.iteration for s in systems)
    panels = {  # One that would only repeat the first is left out.
        rule: title if several else title.removesuffix(": best submission")
        for rule, title in _PANELS.items()
        if rule == "best" or any(getattr(s, rule) not in (None, s.best) for s in systems)
    }
    rows, columns = (2, 2) if len(panels) == 4 else (1, len(panels))
    with chart(path, 4 + 4 * columns, 1 + 3.4 * rows) as figure:
        grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
        for axes, (rule, title) in zip(grid.flat, panels.items(), strict=True):
            _draw_curves(axes, found, systems, rule)
            axes.set_title(title)
        for axes in grid[-1]:
            axes.set_xlabel("Tokens a trial" if found.against == "tokens" else "Cost a trial")
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper")
        note = "Bands are 95% intervals for tasks like these."
        note += " Dashed: no feedback." * any(s.feedback == "none" for s in systems)
        if others := len(found.systems) - len(systems):
            note += f" Grey: {plural(others, 'other system')}."
        footnote(figure, note + left_out(found.left_out, f"with no {found.against} on record"))


def _draw_curves(axes: Any, found: Curves, systems: Sequence[Effort], rule: str) -> None:
    for s in found.systems[len(systems) :]:
        if curve := getattr(s, rule):
            axes.plot(found.budgets, curve.scores, color=GREY, linewidth=0.5, alpha=0.5)
    for s, colour in zip(systems, COLOURS, strict=False):
        if curve := getattr(s, rule):
            low, high = np.transpose(curve.intervals)
            alpha = 0.14 if len(systems) < 4 else 0.07
            axes.fill_between(found.budgets, low, high, color=colour, alpha=alpha, linewidth=0)
            dashes = "--" if s.feedback == "none" else "-"
            axes.plot(found.budgets, curve.scores, dashes, color=colour, label=label(s.system, 36))
    # Budgets in which none of these systems scores yet are of no interest.
    begun = min(int(np.argmax(np.array(s.best.scores) > 0.005)) for s in systems)
    least = min(found.budgets[begun] / 2, found.cap / 10)
    axes.set(xscale="log", xlim=(max(least, found.budgets[0]), found.cap), ylim=(-0.01, 1.01))
    log_axis(axes.xaxis, "$" * (found.against == "cost"))


def plot_value(found: Value, path: Path) -> None:
    systems = found.systems[:MAX_ROWS]
    measured = any(s.measured for s in systems)
    with chart(path, 11 + 3 * measured, height_for(len(systems)) + 0.6) as figure:
        time, money, *beside = figure.subplots(1, 2 + measured, sharey=True)
        _draw_time(time, systems)
        draw_dots(money, [s.usd_saved for s in systems], [s.usd_saved_interval for s in systems])
        money.set_title(f"Dollars saved a task, at ${found.hourly_rate_usd:g} an hour")
        for row in (row for row, s in enumerate(systems) if s.usd_saved is None):
            place = money.get_yaxis_transform()
            money.text(0.99, row, "cost unknown", transform=place, ha="right", va="center", c=GREY)
        for axes in beside:
            shares = [s.measured.share_saved if s.measured else None for s in systems]
            ends = [s.measured.share_saved_interval if s.measured else None for s in systems]
            draw_dots(axes, shares, ends, COLOURS[2])
            axes.set_title("Measured share of time saved")
            axes.xaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
        for axes in (money, *beside):
            axes.axvline(0, color="black", linewidth=0.8)
        for axes in (time, money, *beside):
            name_rows(axes, [s.system for s in systems])
        note = "Lines are 95% intervals for tasks like these."
        footnote(figure, note, len(systems), len(found.systems))


def _draw_time(axes: Any, systems: Sequence[Saving]) -> None:
    rows, review = range(len(systems)), [s.review_minutes for s in systems]
    axes.barh(rows, review, 0.65, color=COLOURS[5], label="Reviewing")
    redo = [s.redo_minutes for s in systems]
    axes.barh(rows, redo, 0.65, left=review, color=COLOURS[4], label="Redoing failures")
    alone = [s.human_minutes for s in systems]
    axes.plot(alone, rows, "|", color="black", markersize=12, mew=1.5, label="Without the agent")
    axes.set_title("A person's minutes a task")
    axes.legend(loc="upper left", bbox_to_anchor=(0, 0), borderaxespad=2, ncols=3, labelcolor=GREY)
