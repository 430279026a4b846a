"""The gate's finding as a document, whose size is bounded however many tasks there are."""

from collections.abc import Iterator, Sequence
from typing import Any

from worktrial.core.text import shorten
from worktrial.core.units import format_duration, format_usd, plural
from worktrial.reports.charts import COLOURS, GREY, MAX_ROWS, footnote, height_for, name_rows
from worktrial.reports.document import Document, Style, Table, Text
from worktrial.reports.figures import format_score, format_share
from worktrial.reports.gate.measures import AMOUNTS
from worktrial.reports.gate.report import GateReport, MeasureChange, SystemGate, TrialLink
from worktrial.reports.gate.words import (
    MAX_NAME,
    NAMES,
    VERDICTS,
    ends_of,
    listed,
    margin_of,
    unit,
)
from worktrial.stats.gate import Verdict

MAX_TASKS = 20
_MAX_SYSTEMS = 20
_MAX_IN_FULL = 3  # Systems whose tasks and sentences are shown.
_MAX_WARNINGS = 12
_STYLES: dict[Verdict, Style] = {"worse": "bad", "undecided": "warning", "not_worse": "good"}
_COLOURS = {"worse": COLOURS[1], "undecided": GREY, "not_worse": COLOURS[0]}


def gate_document(report: GateReport, *, commands: bool = True) -> Document:
    """Without `commands`, it leaves out how to see each task's trials."""
    systems = worst_first(report)
    parts: list[str | Text | Table] = [_changes(systems)]
    for system in systems[:_MAX_IN_FULL]:
        parts += _tasks(system, len(systems) > 1, commands)
    warnings = report.warnings[:_MAX_WARNINGS]
    if more := len(report.warnings) - len(warnings):
        warnings.append(f"And {plural(more, 'more warning')}, which --json lists.")
    style: Style = "bad" if report.outcome == "failed" else _STYLES[report.verdict]
    summary = " ".join([headline(report), *(each.summary for each in systems[:_MAX_IN_FULL])])
    return Document(parts, Text(summary, style), warnings, lambda on: _draw(systems, on))


def worst_first(report: GateReport) -> list[SystemGate]:
    order = list(_STYLES)
    return sorted(report.systems, key=lambda s: (order.index(s.verdict), s.outcome == "passed"))


def headline(report: GateReport) -> str:
    if report.outcome == "incomplete":
        return "The gate is not passed, as results are missing."
    if report.verdict != "undecided":
        return f"The gate {'is passed' if report.passed else 'fails'}."
    if report.passed:
        return "The gate is passed, as nothing is shown to be worse."
    return "The gate fails, as --require not-worse is not met."


def _changes(systems: Sequence[SystemGate]) -> Table:
    rows = [
        [
            _name(system) if change.measure == "score" else "",
            change.measure if len(system.measures) > 1 else "",
            _figure(change, change.baseline),
            _figure(change, change.current),
            "-" if change.difference is None else f"{100 * change.difference:+,.1f}{unit(change)}",
            Text(f"{ends_of(change)} ({100 * system.confidence:.3g}%)", "dim"),
            margin_of(change),
            Text(VERDICTS[change.verdict], _STYLES[change.verdict]),
            *([system.tasks, _trials(system)] if change.measure == "score" else ["", ""]),
        ]
        for system in systems[:_MAX_SYSTEMS]
        for change in system.measures
    ]
    columns = ["System", "=Measure", ">Baseline", ">Now", ">Change", "=Interval", ">Margin"]
    note = "Intervals are for exactly these tasks. Trials are those graded, then and now."
    if len(systems) > _MAX_SYSTEMS:
        note += f" These are the first {_MAX_SYSTEMS} of {len(systems):,} systems, worst first."
    return Table([*columns, "=Verdict", ">Tasks", ">Trials"], rows, note=note)


def _name(system: SystemGate) -> str:
    name, earlier = (shorten(each, MAX_NAME) for each in (system.system, system.baseline_system))
    return name if name == earlier else f"{name} (against {earlier})"


def _trials(system: SystemGate) -> str:
    return f"{system.baseline_trials:,} and {system.trials:,}"


def _figure(change: MeasureChange, value: float | None) -> str:
    if value is None:
        return "-"
    if change.measure in AMOUNTS:
        return format_usd(value) if change.measure == "cost" else format_duration(value)
    return format_score(value) if change.measure == "score" else format_share(value)


def _tasks(system: SystemGate, named: bool, commands: bool) -> Iterator[Text | Table]:
    of = f" for {shorten(system.system, MAX_NAME)}" if named else ""
    shown, count = system.regressions[:MAX_TASKS], len(system.regressions)
    yield Table.of(
        shown,
        {
            "Task": lambda t: shorten(t.task, MAX_NAME),
            ">Baseline": lambda t: format_score(t.baseline_score),
            ">Now": lambda t: format_score(t.score),
            ">Trials": lambda t: f"{t.baseline_trials:,} and {t.trials:,}",
            "See it now": lambda t: (commands and where(t.trial)) or "",
            "See it in the baseline": lambda t: (commands and where(t.baseline_trial)) or "",
        },
        title=f"{plural(count, 'task')} regressed{of}",
        note=f"These are the {MAX_TASKS} largest falls. --json lists all." * (count > MAX_TASKS),
    )
    if unstable := system.unstable_tasks:
        yield Text(
            f"Only unstable{of}, with scores that vary between repeats: {listed(unstable)}.", "dim"
        )


def where(link: TrialLink) -> str:
    """A command that is cut short would be of no use."""
    place = link.command or link.folder or ""
    return place if len(place) <= 2 * MAX_NAME else ""


def _draw(systems: Sequence[SystemGate], figure: Any) -> None:
    shown = systems[:MAX_ROWS]
    figure.set_size_inches(4.5 + 3 * len(shown[0].measures), height_for(len(shown)))
    panels = figure.subplots(1, len(shown[0].measures), sharey=True, squeeze=False)[0]
    for number, axes in enumerate(panels):
        changes = [system.measures[number] for system in shown]
        first = changes[0]
        ends = [end for change in changes for end in (*change.interval, change.difference)]
        edge = 1.5 * max([first.margin, *filter(None, ends)])  # Where an open end is drawn to.
        for row, change in enumerate(changes):
            low, high = change.interval
            colour = _COLOURS[change.verdict]
            axes.plot([100 * low, 100 * (edge if high is None else high)], [row] * 2, color=colour)
            if change.difference is not None:
                axes.plot(100 * change.difference, row, "o", color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        limit = first.margin * (-100 if first.measure == "score" else 100)
        axes.axvline(limit, color=COLOURS[1], linewidth=0.8, linestyle="--")
        axes.set_xlabel(f"Change in {NAMES[first.measure]} ({unit(first).strip()})")
        name_rows(axes, [f"{VERDICTS[system.verdict]}: {system.system}" for system in shown])
    note = "A line is the interval for exactly these tasks. The dashes mark the margin."
    footnote(figure, note, len(shown), len(systems))
