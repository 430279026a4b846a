"""Predicted scores, assessments and backtests, as documents and a chart."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from worktrial.contrib.evaluators.assess import BASELINE_DRAWS, Assessment, Cell
from worktrial.contrib.evaluators.backtest import Backtest, Point, SplitResult
from worktrial.contrib.evaluators.format import ONE_DOMAIN
from worktrial.contrib.evaluators.measures import Measures, in_points
from worktrial.contrib.evaluators.replay import Scores
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.contrib.evaluators.stats.design import METHODS
from worktrial.plugins import (
    Document,
    Table,
    Text,
    draw_dots,
    format_interval,
    format_score,
    format_share,
    name_rows,
)
from worktrial.plugins.results import (
    GREY,
    MAX_ROWS,
    Style,
    footnote,
    height_for,
    log_axis,
    series_style,
)
from worktrial.plugins.text import format_usd, plural

SHORT_DIGEST = 12
_VERDICTS: dict[str | None, Style] = {"better": "good", "worse": "bad"}


def scores_document(scores: Scores) -> Document:
    systems = scores.systems
    columns: dict[str, Callable[[SystemScore], object]] = {
        "System": lambda s: s.system,
        ">Score": lambda s: format_score(s.score),
        "=95%": lambda s: format_interval(s.score_interval),
        ">Tasks": lambda s: f"{len(s.tasks_used):,} of {s.tasks_planned:,}",
        ">Coverage": lambda s: format_share(s.coverage),
        ">Cost": lambda s: None if s.cost_usd is None else format_usd(s.cost_usd),
        "=Beyond": lambda s: Text(s.beyond or "", "warning"),
    }
    tables = [Table.of(systems, columns)]
    if systems and (domains := [d.domain for d in systems[0].domains]) != [ONE_DOMAIN]:
        rows = (
            [s.system]
            + [f"{format_score(d.score)} {format_interval(d.score_interval)}" for d in s.domains]
            for s in systems
        )
        tables.append(Table(["System", *(f"={name}" for name in domains)], rows, "By domain"))
    note = (
        "Each score is predicted for the whole of the targets, by evaluator "
        f"{scores.evaluator[:SHORT_DIGEST]} ({scores.method})."
    )
    chart = partial(draw_scores, systems)
    return Document([*tables, Text(note, "dim")], warnings=scores.warnings, chart=chart)


def draw_scores(systems: Sequence[SystemScore], figure: Any) -> None:
    drawn = systems[:MAX_ROWS]
    figure.set_size_inches(7, height_for(len(drawn)))
    axes = figure.subplots()
    draw_dots(axes, [s.score for s in drawn], [s.score_interval for s in drawn])
    name_rows(axes, [s.system for s in drawn])
    axes.set(xlim=(0, 1), title="Predicted score")
    footnote(figure, "Lines are 95% intervals.", len(drawn), len(systems))


def agreement_cells(found: Measures) -> list[str]:
    return [f"{found.agreement:.1%}", in_points(found.agreement_interval)]


def concordance_cells(found: Measures) -> list[str]:
    return [f"{100 * found.concordance:.1f}", in_points(found.concordance_interval)]


def _use(found: Measures) -> list[str]:
    tasks = f"{found.tasks:,.1f}".removesuffix(".0")
    return [tasks, "-" if found.cost_usd is None else format_usd(found.cost_usd)]


def _measures(found: Measures) -> list[str]:
    return [*agreement_cells(found), *concordance_cells(found), *_use(found)]


def _gain(found: Cell | Point) -> list[object]:
    if found.difference is None or found.difference_interval is None:
        return ["", ""]
    gain = Text(f"{100 * found.difference:+.1f}", _VERDICTS.get(found.verdict, ""))
    return [gain, in_points(found.difference_interval, "+")]


def assessment_document(found: Assessment) -> Document:
    looks = Text(f"Looks at sealed data so far: {found.looks:,}.")
    if found.looks > 1:
        looks = Text(f"{looks.text} What is chosen by looking is no longer sealed.", "warning")
    note = (
        f"Intervals are for systems like these. The sample is a mean of {BASELINE_DRAWS} draws, "
        "and tasks and cost are for one system."
    )
    is_better = found.headline and found.headline.verdict == "better"
    summary = Text(found.conclusion, "strong" if is_better else "bad")
    return Document(
        [*map(_assessed, found.cells), looks, Text(note, "dim")], summary, found.warnings
    )


def _assessed(cell: Cell) -> Table | Text:
    who = f"{cell.systems.capitalize()} systems"
    if cell.evaluator is None or cell.ceiling is None:
        return Text(f"{who}, {cell.targets} targets: too few.", "dim")
    rows: list[list[object]] = [
        ["Evaluator", *_measures(cell.evaluator)],
        ["Stratified", *(_measures(cell.baseline) if cell.baseline else ["-", *[""] * 5])],
        ["Ceiling", f"{cell.ceiling:.1%}", *[""] * 5],
    ]
    if cell.baseline:
        rows.append(["Gain", *_gain(cell), *[""] * 4])
    targets = plural(cell.target_count, f"{cell.targets} target")
    title = f"{who}: {plural(cell.system_count, 'system')} on {targets}"
    columns = ["=", ">Agreement", "=95%", ">Concordance", "=95%", ">Tasks", ">Cost"]
    return Table(columns, rows, title)


def backtest_document(found: Backtest) -> Document:
    compared = [point for split in found.splits for point in split.points if point.verdict]
    verdicts = [
        _verdict(method, [point.verdict for point in compared if point.method == method])
        for method in dict.fromkeys(point.method for point in compared)
    ]
    seeds = plural(max(p.seeds for split in found.splits for p in split.points), "seed")
    note = (
        f"Means of {seeds}, with intervals for systems like these. Gain is in agreement, over "
        "Sample: a stratified one of the same cost, in dollars if they are known or else in tasks."
    )
    tables = [_split(split, found.targets) for split in found.splits]
    parts: list[str | Text | Table] = [*tables, *verdicts, Text(note, "dim")]
    return Document(parts, warnings=found.warnings, chart=partial(draw_backtest, found))


def _split(split: SplitResult, targets: str) -> Table:
    title = (
        f"{split.split.capitalize()} {split.sealed_systems:,} of "
        f"{split.development_systems + split.sealed_systems:,} systems held out, "
        f"on {targets} targets. The ceiling is {split.ceiling:.1%}."
    )
    columns = ["Method", ">Budget", ">Tasks", ">Cost", ">Agreement", "=95%", ">Sample", ">Gain"]
    return Table([*columns, "=95%"], map(_point_row, split.points), title)


def _point_row(point: Point) -> list[object]:
    """Its own sample is shown, as the row `stratified` of the same budget may cost less or more."""
    budget = point.budget.tasks or format_usd(point.budget.usd)
    sample = f"{point.baseline.agreement:.1%}" if point.baseline else ""
    return [point.method, budget, *_use(point), *agreement_cells(point), sample, *_gain(point)]


def _verdict(method: str, verdicts: Sequence[str | None]) -> str:
    better, worse = verdicts.count("better"), verdicts.count("worse")
    cases = plural(len(verdicts), "case")
    sample = "the stratified sample by more than chance"
    told = f"beats {sample} in {better} of" if better else f"does not beat {sample} in any of"
    return f"{method} {told} {cases}{f', and is worse in {worse}' if worse else ''}."


def draw_backtest(found: Backtest, figure: Any) -> None:
    in_dollars = all(point.cost_usd for split in found.splits for point in split.points)
    figure.set_size_inches(max(6.5, 1.5 + 3.6 * len(found.splits)), 4.4)
    (panels,) = figure.subplots(1, len(found.splits), sharey=True, squeeze=False)
    for axes, split in zip(panels, found.splits, strict=True):
        _draw(axes, split, in_dollars)
    panels[0].set_ylabel(f"Pairwise agreement on {found.targets} targets")
    panels[0].yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    seeds = max(point.seeds for split in found.splits for point in split.points)
    footnote(figure, f"Means of {seeds:,} seeds, with 95% intervals for systems like these.")


def _draw(axes: Any, split: SplitResult, in_dollars: bool) -> None:
    for index, method in enumerate(METHODS):
        points = [
            (
                point.cost_usd if in_dollars else point.tasks,
                point.agreement,
                *point.agreement_interval,
            )
            for point in split.points
            if point.method == method
        ]
        if points:
            costs, agreements, low, high = np.transpose(sorted(points))
            style = series_style(index)
            axes.plot(costs, agreements, label=method, markersize=4, **style)
            beside = costs * (1 + 0.012 * (index - 1))  # Or lines at one cost hide each other.
            axes.vlines(beside, low, high, color=style["color"], linewidth=1, alpha=0.45)
    axes.axhline(split.ceiling, color=GREY, linestyle="--", linewidth=1, label="ceiling")
    total = split.sealed_systems + split.development_systems
    axes.set_title(f"{split.split.capitalize()} {split.sealed_systems} of {total} held out")
    axes.set(xscale="log", xlabel="Cost a system" if in_dollars else "Tasks a system")
    log_axis(axes.xaxis, "$" * in_dollars)
