"""The document and the chart of `analyze bayes`, and when a page shows it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from worktrial.contrib.bayes import factor_words
from worktrial.contrib.bayes.estimates import Ability, Bayes, bayes_of
from worktrial.plugins import (
    Analysis,
    Document,
    InputError,
    Loaded,
    Table,
    Text,
    format_interval,
    format_score,
    name_rows,
)
from worktrial.plugins.results import COLOURS, FEW_TASKS, IS_BASELINE, chance, footnote, ranks, span

_MAX_COMPARED = 20
_SLOW_TRIALS = 10_000  # With more, the fit can take a minute.
_COMPARISONS = {
    "full": "Systems have their own strengths: the full model predicts better than an additive one",
    "additive": "The additive model, in which no system has its own strengths, predicts better",
    "undecided": "The full model and the additive one predict about equally well",
}


def _document(found: Bayes) -> Document:
    summary = ""
    if found.factors:
        summary = factor_words.summary(found)
    elif len(found.systems) > 1:
        a, b = sorted(found.systems, key=lambda s: s.control)[:2]
        summary = (
            f"The chance that {a.system} is better than {b.system} is {chance(a.beats[b.system])} "
            f"on tasks like these, and {chance(a.beats_these_tasks[b.system])} on exactly these."
        )
    tables = [*factor_words.tables(found), _scores(found.systems), _spreads(found), _checks(found)]
    return Document([*tables, *_of_fit(found)], summary, found.warnings, partial(_draw, found))


def _scores(systems: Sequence[Ability]) -> Table:
    beats_next = {a.system: chance(a.beats[b.system]) for a, b in pairwise(systems)}
    columns: dict[str, Callable[[Ability], object]] = {
        "=Rank": lambda s: ranks(s.rank_interval),
        "System": lambda s: s.system + " (control)" * s.control,
        ">Estimate": lambda s: format_score(s.score),
        "=Like these": lambda s: Text(format_interval(s.score_interval), "dim"),
        "=Exactly these": lambda s: Text(format_interval(s.score_interval_these_tasks), "dim"),
        ">Best": lambda s: chance(s.chance_best) if beats_next else None,
        ">Beats next": lambda s: beats_next.get(s.system),
        ">Tasks": lambda s: s.tasks,
        ">Trials": lambda s: s.trials,
    }
    note = (
        "Intervals are 95%. Ranks and chances are for tasks like these. All are the model's "
        "estimates, and so differ from the leaderboard's plain averages and ranks."
    )
    return Table.of(systems, columns, note=note)


def _spreads(found: Bayes) -> Table:
    rows = [
        [s.term, f"{s.spread:.2f}", span(s.spread_interval, "{:.2f}".format)]
        for s in sorted(found.spreads, key=lambda s: -s.spread)
    ]
    grouped = f", with tasks grouped by '{found.group}'" if found.group else ""
    title = f"What makes {found.scores} scores differ, in log odds{grouped}"
    note = "A term's spread is the standard deviation of its effects."
    return Table(["Term", ">Spread", "=95%"], rows, title, note)


def _checks(found: Bayes) -> Table:
    rows = [
        [
            check.feature,
            f"{check.observed:.3f}",
            Text(span(check.expected_interval, "{:.3f}".format), "dim"),
            "yes" if check.ok else Text("no", "warning"),
        ]
        for check in found.predictive_checks
    ]
    title = "Could the model have made these trials?"
    return Table(["Feature", ">Seen", "=Expected", "=Could"], rows, title)


def _of_fit(found: Bayes) -> list[str | Text]:
    compared, d = "", found.diagnostics
    if comparison := found.comparison:
        gain = comparison.full - comparison.additive
        ends = span(comparison.difference_interval, "{:+,.1f}".format)
        compared = f"{_COMPARISONS[comparison.verdict]} (gain in log density {gain:+,.1f}, {ends})."
    passed = (
        f"The fit passed its diagnostics: {d.draws:,} draws in {d.chains} chains, R-hat "
        f"{d.r_hat:.3f}, effective sample size {d.score_ess:,} for scores and "
        f"{min(d.bulk_ess, d.tail_ess):,} overall."
    )
    return [compared, Text(passed, "dim")]


def _draw(found: Bayes, figure: Any) -> None:
    systems = found.systems[:_MAX_COMPARED]
    compared = len(systems) > 1
    width = 7.5 + compared * (1 + 0.27 * len(systems))
    heights = [factor_words.height(found), 1.9 + 0.28 * len(systems)]
    figure.set_size_inches(width + 1.5 * bool(found.factors), sum(heights))
    if found.factors:
        above, figure = figure.subfigures(2, height_ratios=heights)
        factor_words.draw(found, above)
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
    for (row, column), odds in np.ndenumerate(chances):
        if row != column:
            shown = f"{np.clip(odds, 0.01, 0.99) * 100:.0f}"
            colour = "white" if abs(odds - 0.5) > 0.42 else "black"
            axes.text(column, row, shown, ha="center", va="center", size=7, color=colour)
    numbers = range(len(systems)), [str(place + 1) for place in range(len(systems))]
    axes.set_xticks(*numbers)
    axes.set_yticks(*numbers)
    axes.set(ylim=(len(systems) - 0.4, -0.6), title="% chance that row beats column")
    axes.tick_params(length=0)
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)


def _task_count(results: Loaded) -> int:
    return results.scored().select("benchmark", "task").n_unique()


def _needs(results: Loaded) -> str | None:
    return None if _task_count(results) > 1 else "two named tasks"


def _shared_parts(results: Loaded) -> dict[str, list[str]]:
    """The parts that every system has one of, and that some share and some do not."""
    frame = results.scored()
    if frame.select(IS_BASELINE.any()).item():
        return {}  # The oracle would be the best harness.
    systems = frame["system"].n_unique()
    factors = [
        name
        for name in ("model", "harness", "feedback")
        if frame[name].null_count() == 0
        and frame.select("system", name).n_unique() == systems
        and 1 < frame[name].n_unique() < systems
    ]
    return {"factors": factors}


def _suits_a_report(results: Loaded) -> bool:
    if _task_count(results) < FEW_TASKS:
        return False  # With so few it is too sure, and would contradict the verdict above it.
    if results.frame.height > _SLOW_TRIALS:
        raise InputError("Left out, as the fit is slow. Use `worktrial analyze bayes`.")
    return True


analysis = Analysis(
    bayes_of,
    _document,
    title="Bayesian effects",
    question="How likely is one to beat another, and what makes the difference?",
    needs=_needs,
    page_options=_shared_parts,
    in_report=_suits_a_report,
)
