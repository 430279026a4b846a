"""The document and the chart of `analyze cascade`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from worktrial.contrib.analyses.cascade.estimates import MIN_TASKS, Cascade, Cascades, cascades_of
from worktrial.contrib.analyses.costs import contestants
from worktrial.contrib.analyses.display import POINT_LABEL
from worktrial.plugins import Analysis, Document, Loaded, Table, Text, label
from worktrial.plugins.results import COLOURS, footnote, span
from worktrial.plugins.text import first_few, format_usd, plural

_percent, _share = "{:.1%}".format, "{:.0%}".format


def _points(gap: float) -> str:
    return f"{round(100 * gap, 1) + 0:+.1f}"


def _name(cascade: Cascade) -> str:
    return " → ".join(cascade.systems)


def _cost(cascade: Cascade) -> str:
    cost = cascade.cost_per_task_usd
    return f"{cascade.trials_per_task:.2f} trials" if cost is None else format_usd(cost)


def _shown(found: Cascades) -> list[Cascade]:
    return found.cascades + [found.best_single] * (found.best_single not in found.cascades)


def _catch(cascade: Cascade) -> str:
    if cascade.min_catch is None or cascade.min_catch_interval is None:
        return ""
    low, high = cascade.min_catch_interval
    return f"{_share(low or 0)} to {'more than all' if high is None else _share(high)}"


def _document(found: Cascades) -> Document:
    def marked(cascade: Cascade) -> Text:
        mark = " (chosen)" * (cascade == found.chosen)
        mark += " (best alone)" * (cascade == found.best_single)
        return Text(_name(cascade) + mark, "strong" if mark else "")

    columns: dict[str, Callable[[Cascade], object]] = {
        "Chain": marked,
        ">Score": lambda c: _percent(c.score),
        "=95%": lambda c: span(c.score_interval, _percent),
        ">A task": _cost,
        "=95% ": lambda c: span(c.cost_interval_usd, format_usd),
        ">Tasks": lambda c: c.tasks,
    }
    against: dict[str, Callable[[Cascade], object]] = {
        "Chain": marked,
        ">Points": lambda c: _points(c.difference or 0),
        "=95%": lambda c: span(c.difference_interval, _points),
        ">Must catch": lambda c: None if c.min_catch is None else _share(c.min_catch),
        "=95% ": _catch,
    }
    note = (
        f"{plural(found.choosing_tasks, 'task')} chose these chains, and the other "
        f"{found.held_out_tasks:,} scored them, so a dearer chain may score less."
    )
    if found.named:
        note = "Every task scores this chain. If these results suggested it, that flatters it."
    note += f" The next step is tried after {_share(found.catch)} of failures"
    note += f" and {100 * found.false_alarms:g}% of passes" * bool(found.false_alarms)
    note += f", and a check costs {format_usd(found.check_cost_usd)}."
    catching = (
        "Must catch is the least share of failures to detect, for a cheaper chain to stay within "
        f"{_margin(found)} and a dearer one to lead by more. If it is blank, no share would do. "
        "Give your own with --catch."
    )
    rivals = [c for c in found.cascades if c != found.best_single]
    tables = [
        Table.of(_shown(found), columns, note=note),
        Table.of(rivals, against, f"Against {_name(found.best_single)} alone", catching),
    ]
    return Document(tables, _summary(found), found.warnings, partial(_draw, found))


def _margin(found: Cascades) -> str:
    return f"{100 * found.margin:g} point{'s' * (found.margin != 0.01)}"


def _summary(found: Cascades) -> str:
    lacking = f" Left out, for want of a cost: {first_few(found.unpriced)}."
    return _verdict(found) + lacking * bool(found.unpriced)


def _verdict(found: Cascades) -> str:
    best, chosen = found.best_single, found.chosen

    def scores(cascade: Cascade) -> str:
        ends = span(cascade.score_interval, _percent)
        return f"scores {_percent(cascade.score)} (95%: {ends}) at {_cost(cascade)} a task"

    if chosen is None:
        return f"No chain was found to beat {_name(best)} alone, which {scores(best)}."
    alone = f"{_percent(best.score)} at {_cost(best)} for {_name(best)} alone"
    if chosen.tasks != best.tasks:  # Then its own score would not match the difference.
        alone = f"{_name(best)} alone at {_cost(best)}, on the tasks that both have"
    told = (
        f"{_name(chosen)} {scores(chosen)}, against {alone}: {_points(chosen.difference or 0)} "
        f"points (95%: {span(chosen.difference_interval, _points)})"
    )
    if len(chosen.systems) == 1:
        return f"{told}."
    told += f", if {_share(found.catch)} of failures are caught."
    if chosen.min_catch is None:
        return f"This does not show that a chain pays. {told}"
    if chosen.min_catch == 0:
        return f"{told} On these tasks its first step alone was enough, which may be luck."
    goal = "stay within" if chosen.cheaper else "lead by over"
    return (
        f"{told} To {goal} {_margin(found)}, {_share(chosen.min_catch)} must be caught (95%: "
        f"{_catch(chosen)})."
    )


def _draw(found: Cascades, figure: Any) -> None:
    shown, has_costs = _shown(found), found.best_single.cost_per_task_usd is not None
    figure.set_size_inches(9, 4.6 + 0.19 * len(shown))
    axes = figure.subplots()
    for number, each in enumerate(shown, 1):
        cost = each.cost_per_task_usd if has_costs else each.trials_per_task
        kind = 1 if each == found.best_single else 2 if each == found.chosen else 0
        name = f"{number}. {' → '.join(label(system, 36) for system in each.systems)}"
        name += ("", " (best alone)", " (chosen)")[kind]
        axes.plot(cost, each.score, "osD"[kind], color=COLOURS[kind], label=name)
        axes.vlines(cost, *each.score_interval, color=COLOURS[kind], alpha=0.4)
        if each.cost_interval_usd:
            axes.hlines(each.score, *each.cost_interval_usd, color=COLOURS[kind], alpha=0.4)
        axes.annotate(str(number), (cost, each.score), (7, 7), **POINT_LABEL)
    axes.set_title(f"Score on {plural(found.held_out_tasks, 'task')} that did not choose the chain")
    axes.set_xlabel("Dollars a task" if has_costs else "Trials a task")
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.legend(loc="upper left", bbox_to_anchor=(0, 0), borderaxespad=4, fontsize=8)
    footnote(figure, f"Lines are 95% intervals. {_share(found.catch)} of failures are caught.")


def _needs(results: Loaded) -> str | None:
    trials = contestants(results.scored())
    tasks = trials.select("benchmark", "task").n_unique()
    return None if MIN_TASKS <= tasks < trials.height else "two systems, or repeats, on six tasks"


analysis = Analysis(
    cascades_of,
    _document,
    title="Cascade",
    question="What should I deploy?",
    needs=_needs,
    in_report=True,
)
