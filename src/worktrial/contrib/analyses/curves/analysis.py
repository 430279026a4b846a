"""The document and the chart of `analyze curves`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from worktrial.contrib.analyses.curves.estimates import Curve, Curves, Effort, curves_of
from worktrial.contrib.analyses.curves.reach import Figure
from worktrial.contrib.analyses.display import dollars
from worktrial.plugins import (
    Analysis,
    Document,
    Loaded,
    Table,
    format_interval,
    format_score,
    label,
)
from worktrial.plugins.results import COLOURS, GREY, footnote, left_out, log_axis, span, tokens
from worktrial.plugins.text import first_few, plural

_Columns = dict[str, Callable[[Effort], object]]
_PANELS = {
    "best": "Mean of trials: best submission",
    "cheapest_pass": "Share of tasks: cheapest pass of any trial",
    "first": "Mean of trials: first submission",
    "last": "Mean of trials: last submission",
}


def _document(found: Curves) -> Document:
    amount = tokens if found.against == "tokens" else dollars
    cap = amount(found.cap) + " tokens" * (found.against == "tokens")
    summary = f"Every curve has levelled off by {cap} a trial."
    if rising := [s.system for s in found.systems if not s.plateau]:
        summary = (
            f"Still rising at {cap}, so a larger budget may score more: {first_few(rising, 6)}."
        )
    tables = [_scores(found, cap), _growth(found, amount), _submitting(found), _repeats(found)]
    parts = [table for table in tables if len(table.columns) > 1]
    return Document([*parts, _trends(found)], summary, found.warnings, partial(_draw, found))


def _figure(figure: Figure | None, show: Callable[[float], str] = "{:.2f}".format) -> str:
    if figure is None:
        return ""
    ends = span(figure.interval, show)
    return show(figure.value) + (ends and f" ({ends})")


def _scores(found: Curves, cap: str) -> Table:
    def at_cap(curve: Curve | None) -> str | None:
        if curve is None:
            return None
        return f"{format_score(curve.scores[-1])} ({format_interval(curve.intervals[-1])})"

    several = any(s.iteration for s in found.systems)
    columns: _Columns = {
        "System": lambda s: s.system,
        "=Feedback": lambda s: s.feedback,
        "=Best submission" if several else "=Mean of trials": lambda s: at_cap(s.best),
        "=First": lambda s: at_cap(s.first) if several else None,
        "=Last": lambda s: at_cap(s.last) if several else None,
        "=Cheapest pass": lambda s: at_cap(s.cheapest_pass),
        ">Tasks": lambda s: s.tasks,
        ">Trials": lambda s: s.trials,
    }
    note = "In brackets, 95% intervals for tasks like these."
    if any(s.cheapest_pass for s in found.systems):
        note += " Cheapest pass is the share of tasks that any trial solved, so repeats raise it."
    return Table.of(found.systems, columns, f"Score within {cap} a trial", note)


def _growth(found: Curves, amount: Callable[[float], str]) -> Table:
    columns: _Columns = {
        "System": lambda s: s.system,
        ">Onset": lambda s: None if s.onset is None else amount(s.onset),
        "=Slope after it": lambda s: _figure(s.post_onset_slope),
        f"=Uplift from {amount(found.customary)}": lambda s: _figure(s.uplift),
        "=Growth at the cap": lambda s: _figure(s.growth_at_cap),
    }
    note = "Onset is where the score passes 0.05. Slope and growth are for each tenfold budget."
    return Table.of(found.systems, columns, "What a larger budget buys", note)


def _submitting(found: Curves) -> Table:
    columns: _Columns = {
        "System": lambda s: s.system,
        "=Gain": lambda s: s.iteration and _figure(s.iteration.gain),
        ">Ratio": lambda s: f"{s.iteration.ratio:.2f}" if s.iteration and s.iteration.ratio else "",
        ">Submissions to 90% of it": lambda s: s.iteration and s.iteration.k90,
    }
    note = "The best of all against the first."
    return Table.of(found.systems, columns, "What submitting again buys", note)


def _repeats(found: Curves) -> Table:
    amount = dollars if found.efficiency_in == "cost_usd" else tokens
    spent = found.efficiency_in.removesuffix("_usd").replace("_", " ")
    columns: _Columns = {
        "System": lambda s: s.system,
        "=Reach": lambda s: _figure(s.reach),
        "=Reliability": lambda s: _figure(s.reliability),
        f"=Median {spent}": lambda s: _figure(s.efficiency, amount),
        "=Parallel gain": lambda s: _figure(s.parallel_gain),
        ">k": lambda s: s.parallel_gain and max(s.pass_at_k_sharing_cap),
    }
    note = (
        "Reach is the share of tasks that passed twice. Reliability is the pass rate on those, and "
        "the median is on them too. Parallel gain is from splitting the budget among k trials, of "
        "which any may pass."
    )
    return Table.of(found.systems, columns, "What repeats show", note)


def _trends(found: Curves) -> Table:
    rows = [
        [r.outcome + (f" ({r.feedback})" if r.feedback else "")]
        + [_figure(each) for each in (r.per_year, r.per_ease, r.per_year_and_ease)]
        for r in found.regressions
    ]
    columns = ["Outcome", "=A year later", "=Ease from 0 to 1", "=Their product"]
    return Table(columns, rows, "Change with release date and with a task's ease")


def _draw(found: Curves, figure: Any) -> None:
    systems = found.systems[: len(COLOURS)]
    several = any(s.iteration for s in systems)
    panels = {  # One that would only repeat the first is left out.
        rule: title if several else title.removesuffix(": best submission")
        for rule, title in _PANELS.items()
        if rule == "best" or any(getattr(s, rule) not in (None, s.best) for s in systems)
    }
    rows, columns = (2, 2) if len(panels) == 4 else (1, len(panels))
    figure.set_size_inches(4 + 4 * columns, 1 + 3.4 * rows)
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


def _needs(results: Loaded) -> str | None:
    spent = (pl.col("tokens") > 0) | (pl.col("cost_usd") > 0)
    return None if results.scored().filter(spent).height else "tokens or a cost for each trial"


analysis = Analysis(
    curves_of,
    _document,
    title="Budget curves",
    question="Would a larger budget help?",
    needs=_needs,
    in_report=True,
)
