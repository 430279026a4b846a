"""The documents of `report` and `compare`, with their charts."""

from collections.abc import Callable, Sequence
from typing import Any

from worktrial.core.errors import first_few
from worktrial.core.units import format_duration, format_usd, plural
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
from worktrial.reports.comparison import Comparison, GroupDifference, TaskGap
from worktrial.reports.document import Document, Table, Text
from worktrial.reports.figures import format_interval, format_score, format_share, ranks, span
from worktrial.reports.gaps import gap_tables
from worktrial.reports.leaderboard import Leaderboard
from worktrial.reports.reliability import reliability_tables
from worktrial.reports.robustness import robustness_tables
from worktrial.reports.standings import Standing, controls_last
from worktrial.results.logs.headlines import MAX_TOLD, HeadlineCheck
from worktrial.stats.scores import Interval

_Columns = dict[str, Callable[[Standing], object]]
_MAX_GAPS = 10  # At each end.
_MAX_PANELS = 6
_POINTER = {"textcoords": "offset points", "arrowprops": {"arrowstyle": "-", "linewidth": 0.5}}
UNCORRECTED = "These are the judge's own scores, as this group has too few labels."


def leaderboard_document(board: Leaderboard, *, in_full: bool = True) -> Document:
    tables = [*reliability_tables(board.reliability), scores_table(board)]
    tables += [*gap_tables(board.gaps), *robustness_tables(board.robustness)]
    if in_full:
        tables += detail_tables(board.systems, board.headlines)
        for g in board.groups:
            title = f"{board.by}: {g.value or '(none)'}"
            tables.append(_scores(g.systems, title, UNCORRECTED * g.uncorrected))
    return Document(tables, board.summary, board.warnings, lambda on: draw_leaderboard(board, on))


def scores_table(board: Leaderboard) -> Table:
    clustered = f", clustered by {board.cluster}" if board.cluster else ""
    note = f"Intervals are for tasks like these{clustered}. A rank is the range that they allow."
    if any(s.user_model for s in board.systems):
        note += " Cost leaves out the user's model."
    return _scores(board.systems, "Scores" if board.reliability else "", note)


def detail_tables(standings: Sequence[Standing], headlines: Sequence[HeadlineCheck]) -> list[Table]:
    """One that would say nothing is left out."""
    standings = controls_last(standings)
    tables = [_headlines(headlines), _repeats(standings), _spending(standings), _setups(standings)]
    return [table for table in tables if table.rows and len(table.columns) > 1]


def _scores(standings: Sequence[Standing], title: str = "", note: str = "") -> Table:
    serious = any(s.serious_failures for s in standings)
    skipped = any(s.skipped for s in standings)
    corrected = any(s.labels for s in standings)
    costed = any(s.trials_with_cost or s.isolated is not None for s in standings)
    columns: _Columns = {
        "=Rank": lambda s: Text("control", "dim") if s.control else ranks(s.agent_rank_interval),
        "System": lambda s: s.system,
        ">Corrected" if corrected else ">Score": lambda s: format_score(s.score),
        "=95%": lambda s: format_interval(s.score_interval),
        ">Judge": lambda s: _known(s.judge_score, format_score),
        ">Pass": lambda s: format_share(s.pass_rate),
        "=95% ": lambda s: format_interval(s.pass_rate_interval, percent=True),
        ">Tasks": lambda s: s.tasks_graded,
        ">Trials": lambda s: s.trials - s.missing,
        ">Missing": lambda s: _amiss(s.missing),
        ">Skipped": lambda s: s.skipped if skipped else None,
        ">Serious": lambda s: _amiss(s.serious_failures) if serious else None,
        ">Cost": lambda s: _total_cost(s) if costed else None,
    }
    return Table.of(controls_last(standings), columns, title, note)


def _amiss(count: int | None) -> Text | int | None:
    return Text(f"{count:,}", "warning") if count else count


def format_cost(standing: Standing, usd: float | None) -> str:
    """One of a system's costs. A ~ marks one that rests on an estimate."""
    if usd is None and not standing.tokens:  # With tokens, all that it lacks is a price.
        return "unknown"
    return ("~" if standing.estimated and usd else "") + format_usd(usd)


def format_cost_interval(standing: Standing) -> str:
    return "-".join(map(format_usd, standing.cost_per_trial_interval or ()))


def _total_cost(s: Standing) -> str:
    if s.cost_usd is None and s.known_cost_usd is not None:
        return f"{format_cost(s, s.known_cost_usd)} for {s.trials_with_cost:,} of {s.trials_run:,}"
    return format_cost(s, s.cost_usd)


def _known(value: float | None, show: Callable[[float], str]) -> str:
    return "" if value is None else show(value)


def _repeats(standings: Sequence[Standing]) -> Table:
    reach = sorted(len(s.pass_at_k) for s in standings) or [0]
    most = reach[len(reach) // 2] if reach[len(reach) // 2] > 1 else reach[-1]
    ks = sorted({k for k in (2, (most + 2) // 2, most) if 1 < k <= most})

    def rates(k: int) -> _Columns:
        return {
            f">Any of {k}": lambda s: _known(s.pass_at_k.get(k), format_share),
            f">All of {k}": lambda s: _known(s.pass_all_k.get(k), format_share),
        }

    columns: _Columns = {
        "System": lambda s: s.system,
        "=Score on exactly these tasks, 95%": lambda s: format_interval(
            s.score_interval_these_tasks
        ),
    }
    for k in ks:
        columns |= rates(k)
    note = "Any of k is pass@k, the chance that one of k trials passes." if ks else ""
    return Table.of(standings, columns, "Repeats", note)


def _spending(standings: Sequence[Standing]) -> Table:
    judged = any(s.judge_cost_usd for s in standings) or any(
        s.deterministic is False for s in standings
    )
    columns: _Columns = {
        "System": lambda s: s.system,
        ">Cost": lambda s: _known(s.cost_per_trial_usd, format_usd),
        "=95%": format_cost_interval,
        ">Tokens": lambda s: _known(s.tokens_per_trial, "{:,.0f}".format),
        ">Time": lambda s: _known(s.seconds_per_trial, format_duration),
        ">Cost per pass": lambda s: _known(s.cost_per_pass_usd, format_usd),
        "=Frontier": lambda s: "yes" if s.on_frontier else "",
        ">Judging, in all": lambda s: format_usd(s.judge_cost_usd) if judged else "",
        ">User, in all": lambda s: format_usd(s.user_cost_usd) if s.user_model else "",
    }
    note = "On the frontier, no other system was both as cheap and as good."
    return Table.of(standings, columns, "Per trial", note * any(s.on_frontier for s in standings))


def _setups(standings: Sequence[Standing]) -> Table:
    columns: _Columns = {
        "System": lambda s: s.system,
        "Harness": lambda s: " ".join(filter(None, (s.harness, s.harness_version))),
        "Model": lambda s: s.model or "",
        "User": lambda s: s.user_model or "",
        "Protocol": lambda s: s.protocol or "",
        "=Run on": lambda s: " to ".join(sorted({s.first_date or "", s.last_date or ""})),
        "=Released": lambda s: s.release_date or "",
    }
    return Table.of(standings, columns, "Set-up")


def _headlines(checks: Sequence[HeadlineCheck]) -> Table:
    def figure(value: float | None) -> str:
        return _known(value, "{:.4f}".format)

    checks = sorted(checks, key=lambda c: (c.benchmark or "", c.metric or "", -(c.value or 0)))
    columns: dict[str, Callable[[HeadlineCheck], object]] = {
        "Benchmark": lambda c: c.benchmark,
        "System": lambda c: c.system,
        "Metric": lambda c: c.metric,
        ">Its own": lambda c: figure(c.value),
        ">Its SE": lambda c: figure(c.standard_error),
        ">Ours": lambda c: figure(c.score),
        ">Trials": _held,
        "=Note": _remark,
    }
    whys = list(dict.fromkeys(c.why for c in checks if c.why and not c.cut_short))
    # With a few, each has a warning of its own.
    many = sum(bool(c.why and not c.cut_short) for c in checks) > MAX_TOLD
    note = f"Where they differ, {first_few(whys, 5, '; or ')}." if many else ""
    return Table.of(checks, columns, "The logs' own figures", note)


def _held(check: HeadlineCheck) -> str:
    stated = max(check.stated_trials or 0, check.graded + check.missing)
    return (
        f"{check.graded:,} of {stated:,}"
        if stated > check.graded
        else _known(stated or None, "{:,}".format)
    )


def _remark(check: HeadlineCheck) -> str:
    if check.cut_short:
        return "cut short" if check.graded + check.missing else "only totals"
    return "differs" if check.why else ""


def comparison_document(c: Comparison) -> Document:
    sides = [
        ["A", c.system_a, f"{c.score_a:.3f}", c.a_better],
        ["B", c.system_b, f"{c.score_b:.3f}", c.b_better],
    ]
    like = f"tasks like these, clustered by {c.cluster}" if c.cluster else "tasks like these"
    intervals = {like: c.interval, "exactly these tasks": c.interval_these_tasks}
    own = [">Corrected", ">Judged better on"] if c.corrected else [">Score", ">Better on"]
    parts: list[str | Text | Table] = [
        Text(c.summary, "strong"),
        Table(["=", "System", *own], sides),
        f"A less B, on {plural(c.tasks, 'task')}: {c.difference:+.3f}",
        *(
            f"  95% for {to}: {span(ends, '{:+.3f}'.format)}"
            for to, ends in intervals.items()
            if ends
        ),
        _differences_by_group(c),
        _gaps(
            c.differing_tasks,
            "Where the judge says that they differ" if c.corrected else "Where they differ",
        ),
    ]
    return Document(parts, warnings=c.warnings, chart=lambda on: draw_comparison(c, on))


def _differences_by_group(c: Comparison) -> Table:
    columns: dict[str, Callable[[GroupDifference], object]] = {
        "Value": lambda g: (g.value or "(none)") + " (uncorrected)" * g.uncorrected,
        ">Tasks": lambda g: g.tasks,
        ">A": lambda g: format_score(g.score_a),
        ">B": lambda g: format_score(g.score_b),
        ">A less B": lambda g: f"{g.difference:+.2f}",
        "=95%": lambda g: span(g.interval, "{:+.2f}".format),
    }
    note = "Intervals are for tasks like these. Among many groups, some will differ by chance."
    return Table.of(c.groups, columns, f"By {c.by}", note)


def _gaps(gaps: list[TaskGap], title: str) -> Table:
    several, note = len({gap.benchmark for gap in gaps}) > 1, ""
    if len(gaps) > 2 * _MAX_GAPS:
        note = f"These are the {_MAX_GAPS} at each end. --json lists all {len(gaps):,}."
        gaps = gaps[:_MAX_GAPS] + gaps[-_MAX_GAPS:]
    rows = [
        [
            task_label(gap.benchmark, gap.task, several),
            *map(format_score, (gap.score_a, gap.score_b)),
            f"{gap.difference:+.2f}",
            f"{gap.trials_a:,}, {gap.trials_b:,}",
        ]
        for gap in gaps
    ]
    return Table(["Task", ">A", ">B", ">A less B", ">Trials"], rows, title, note)


def task_label(benchmark: str | None, task: str | None, several_benchmarks: bool) -> str:
    return "/".join(filter(None, (benchmark if several_benchmarks or not task else "", task)))


def _draw_interval(axes: Any, row: float, value: float, interval: Interval, colour: str) -> None:
    axes.plot(interval, [row, row], color=colour, linewidth=1.5)
    axes.plot(value, row, "o", color=colour, markersize=4, clip_on=False)


def _some(shown: int, count: int, noun: str) -> str:
    return f" (the first {shown} of {plural(count, noun)})" if shown < count else ""


def draw_leaderboard(board: Leaderboard, figure: Any) -> None:
    """The scores, and beside them either each group's scores or the cost."""
    scored = [s for s in controls_last(board.systems) if s.score is not None]
    names = [s.system for s in scored[:MAX_ROWS]]
    groups = board.groups[:_MAX_PANELS]
    priced = [s for s in scored if s.on_frontier is not None]
    with_cost = not groups and any(s.cost_per_trial_usd for s in priced)
    width = 7 + 5 * with_cost + 1.6 * len(groups)
    figure.set_size_inches(width, max(height_for(len(names)), 4 * with_cost))
    first, *others = figure.subplots(1, 1 + with_cost + len(groups), squeeze=False)[0]
    _draw_scores(first, scored, names, "All" if groups else "Score")
    if with_cost:
        _draw_frontier(others[0], priced)
    for axes, group in zip(others, groups, strict=False):
        _draw_scores(
            axes,
            group.systems,
            names,
            label(group.value or "(none)", 22) + "\n(uncorrected)" * group.uncorrected,
        )
        axes.tick_params(labelleft=False)
    some = _some(len(names), len(scored), "system") + _some(len(groups), len(board.groups), "group")
    unknown = [s.system for s in scored if with_cost and s.cost_per_trial_usd is None]
    note = f"Lines are 95% intervals for tasks like these{some}."
    note += " Grey ones are controls." * any(s.control for s in scored)
    note += " Scores are corrected by people's labels." * any(s.labels for s in scored)
    figure.supxlabel(note + left_out(unknown, "as the cost is unknown"), size=9, color=GREY)


def _draw_scores(axes: Any, standings: Sequence[Standing], names: list[str], title: str) -> None:
    for s in standings:
        if s.system in names and s.score is not None and s.score_interval:
            colour = GREY if s.control else COLOURS[0]
            _draw_interval(axes, names.index(s.system), s.score, s.score_interval, colour)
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
        axes.annotate(str(number), (cost, score), (-7, 7), ha="right", **_POINTER)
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
    who = "The judge says that they differ" if comparison.corrected else "They differ"
    below.set(xlim=(-1, 1), title=f"{who} on {plural(count, 'task')}{ends}")
    below.set_xlabel(f"\u2190 {b} is better          {a} is better \u2192")
    for axes in (top, below):
        axes.axvline(0, color=GREY, linewidth=1)
