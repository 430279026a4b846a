"""The charts of `report` and `compare`."""

from collections.abc import Sequence
from typing import Any

from worktrial.core.units import plural
from worktrial.reports.charts import (
    COLOURS,
    GREY,
    MAX_ROWS,
    height_for,
    label,
    left_out,
    log_axis,
    name_rows,
)
from worktrial.reports.comparison import Comparison
from worktrial.reports.leaderboard import Leaderboard
from worktrial.reports.standings import Standing
from worktrial.stats.scores import Interval

_MAX_PANELS = 6


def _draw_interval(axes: Any, row: float, value: float, interval: Interval, colour: str) -> None:
    axes.plot(interval, [row, row], color=colour, linewidth=1.5)
    axes.plot(value, row, "o", color=colour, markersize=4, clip_on=False)


def _some(shown: int, count: int, noun: str) -> str:
    return f" (the first {shown} of {plural(count, noun)})" if shown < count else ""


def draw_leaderboard(board: Leaderboard, figure: Any) -> None:
    """The scores, and beside them either each group's scores or the cost."""
    scored = [s for s in board.systems if s.score is not None]
    names = [s.system for s in scored[:MAX_ROWS]]
    groups = board.groups[:_MAX_PANELS]
    priced = [s for s in scored if s.cost_per_trial_usd is not None]
    with_cost = not groups and any(s.cost_per_trial_usd for s in priced)
    width = 7 + 5 * with_cost + 1.6 * len(groups)
    figure.set_size_inches(width, max(height_for(len(names)), 4 * with_cost))
    first, *others = figure.subplots(1, 1 + with_cost + len(groups), squeeze=False)[0]
    _draw_scores(first, scored, names, "All" if groups else "Score")
    if with_cost:
        _draw_frontier(others[0], priced)
    for axes, group in zip(others, groups, strict=False):
        _draw_scores(axes, group.systems, names, label(group.value or "(none)", 22))
        axes.tick_params(labelleft=False)
    some = _some(len(names), len(scored), "system") + _some(len(groups), len(board.groups), "group")
    unknown = [s.system for s in scored if with_cost and s.cost_per_trial_usd is None]
    note = f"Lines are 95% intervals for tasks like these{some}."
    figure.supxlabel(note + left_out(unknown, "as the cost is unknown"), size=9, color=GREY)


def _draw_scores(axes: Any, standings: Sequence[Standing], names: list[str], title: str) -> None:
    for s in standings:
        if s.system in names and s.score is not None and s.score_interval:
            _draw_interval(axes, names.index(s.system), s.score, s.score_interval, COLOURS[0])
    name_rows(axes, names)
    axes.set(
        xlim=(0, 1),
        title=title,
        xticks=[0, 0.25, 0.5, 0.75, 1],
        xticklabels=["0", "", "0.5", "", "1"],
    )


def _draw_frontier(axes: Any, priced: Sequence[Standing]) -> None:
    for s in priced:
        colour, cost = COLOURS[1] if s.on_frontier else GREY, s.cost_per_trial_usd
        axes.plot([cost, cost], s.score_interval, color=colour, alpha=0.3, linewidth=1)
        axes.plot(
            cost, s.score, "D" if s.on_frontier else "o", color=colour, markersize=4, clip_on=False
        )
    best = sorted((s.cost_per_trial_usd, s.score, s.system) for s in priced if s.on_frontier)
    costs, scores, _ = zip(*best, strict=True)
    axes.step(costs, scores, where="post", color=COLOURS[1], linewidth=1)
    for number, (cost, score, name) in enumerate(best[-MAX_ROWS // 2 :], 1):
        axes.annotate(str(number), (cost, score), (-4, 4), textcoords="offset points", ha="right")
        axes.plot([], [], " ", label=f"{number}  {label(name)}")
    axes.legend(title="On the frontier", loc="best", handlelength=0, alignment="left", fontsize=8)
    axes.set(ylim=(0, 1), title="Score against cost", xlabel="Cost per trial, in US dollars")
    if all(s.cost_per_trial_usd for s in priced):
        axes.set_xscale("log")
        log_axis(axes.xaxis, "$")


def draw_comparison(comparison: Comparison, figure: Any) -> None:
    a, b = label(comparison.system_a, 36), label(comparison.system_b, 36)
    gaps = comparison.differing_tasks
    if len(gaps) > MAX_ROWS:  # Both ends, so that neither side is hidden.
        gaps = gaps[: MAX_ROWS // 2] + gaps[-MAX_ROWS // 2 :]
    figure.set_size_inches(9, height_for(len(gaps)) + 1.2)
    top, below = figure.subplots(2, sharex=True, height_ratios=[3, max(len(gaps), 2)])
    targets = {"Tasks like these": comparison.interval}
    if comparison.interval_these_tasks:
        targets["Exactly these tasks"] = comparison.interval_these_tasks
    for row, interval in enumerate(targets.values()):
        _draw_interval(top, row, comparison.difference, interval, "black")
    name_rows(top, list(targets))
    top.set_title(f"Mean difference on {plural(comparison.tasks, 'task')}, with 95% interval")
    colours = [COLOURS[gap.difference < 0] for gap in gaps]
    below.barh(range(len(gaps)), [gap.difference for gap in gaps], color=colours)
    name_rows(below, [gap.task or gap.benchmark or "" for gap in gaps])
    count = len(comparison.differing_tasks)
    ends = f" (the {len(gaps) // 2} at each end)" if len(gaps) < count else ""
    below.set(xlim=(-1, 1), title=f"They differ on {plural(count, 'task')}{ends}")
    below.set_xlabel(f"\u2190 {b} is better          {a} is better \u2192")
    for axes in (top, below):
        axes.axvline(0, color=GREY, linewidth=1)
