"""Prints the analyses of what systems can do."""

from itertools import groupby, pairwise

from worktrial.cli.analysis import heading, span
from worktrial.cli.terminal import print_table, say, text
from worktrial.core.units import plural
from worktrial.reports.analyses.bayes import Bayes
from worktrial.reports.analyses.horizon import Horizons
from worktrial.reports.analyses.index import Index
from worktrial.reports.analyses.ratings import Ratings
from worktrial.reports.analyses.words import chance, length, period, ranks
from worktrial.reports.layout import format_interval, format_score

_COMPARISONS = {
    "full": "Systems have their own strengths: the full model predicts better than an additive one",
    "additive": "The additive model, in which no system has its own strengths, predicts better",
    "undecided": "The full model and the additive one predict about equally well",
}


def print_bayes(found: Bayes) -> None:
    systems = found.systems
    beats_next = [chance(upper.beats[lower.system]) for upper, lower in pairwise(systems)]
    columns = ["=Rank", "System", ">Score", "=Like these", "=Exactly these", ">Best", ">Beats next"]
    rows = [
        [
            ranks(s.rank_interval),
            text(s.system, "bold"),
            format_score(s.score),
            text(format_interval(s.score_interval), "dim"),
            text(format_interval(s.score_interval_these_tasks), "dim"),
            chance(s.chance_best) if beats_next else "",
            beats,
            f"{s.tasks:,}",
            f"{s.trials:,}",
        ]
        for s, beats in zip(systems, [*beats_next, ""], strict=True)
    ]
    print_table([*columns, ">Tasks", ">Trials"], rows)
    say("\nIntervals are 95%. Ranks and chances are for tasks like these.", "dim")
    if beats_next:
        a, b = systems[:2]
        say(
            f"The chance that {a.system} is better than {b.system} is {beats_next[0]} on tasks "
            f"like these, and {chance(a.beats_these_tasks[b.system])} on exactly these."
        )
    for factor, levels in groupby(found.factors, lambda level: level.factor):
        heading(f"By {factor}: the score on these tasks of a system that is otherwise average")
        rows = [
            [
                f.level,
                format_score(f.score),
                text(format_interval(f.score_interval), "dim"),
                chance(f.chance_best),
                f.systems,
            ]
            for f in levels
        ]
        print_table(["Level", ">Score", "=95%", ">Best", ">Systems"], rows)
    _print_fit(found)


def _print_fit(found: Bayes) -> None:
    grouped = f", with tasks grouped by '{found.group}'" if found.group else ""
    heading(f"What makes {found.scores} scores differ, in log odds{grouped}")
    rows = [
        [s.term, f"{s.spread:.2f}", span(s.spread_interval, "{:.2f}".format)]
        for s in sorted(found.spreads, key=lambda s: -s.spread)
    ]
    print_table(["Term", ">Spread", "=95%"], rows)
    heading("Could the model have made these trials?")
    rows = [
        [
            check.feature,
            f"{check.observed:.3f}",
            span(check.expected_interval, "{:.3f}".format),
            "yes" if check.ok else text("no", "yellow"),
        ]
        for check in found.predictive_checks
    ]
    print_table(["Feature", ">Seen", "=Expected", "=Could"], rows)
    say("")
    if comparison := found.comparison:
        gain = comparison.full - comparison.additive
        ends = span(comparison.difference_interval, "{:+,.1f}".format).plain
        say(f"{_COMPARISONS[comparison.verdict]} (gain in log density {gain:+,.1f}, {ends}).")
    d = found.diagnostics
    say(
        f"The fit passed its diagnostics: {d.draws:,} draws in {d.chains} chains, R-hat "
        f"{d.r_hat:.3f}, effective sample size {d.score_ess:,} for scores and "
        f"{min(d.bulk_ess, d.tail_ess):,} overall.",
        "dim",
    )


def print_horizons(found: Horizons) -> None:
    dated = any(s.release_date for s in found.systems)
    columns = ["System", ">50% horizon", "=95%", ">80% horizon", "=95%", ">Tasks", "=Released"]
    rows = [
        [
            text(s.system, "bold"),
            length(s.p50_minutes) if s.p50_minutes else "-",
            span(s.p50_minutes_interval, length),
            length(s.p80_minutes) if s.p80_minutes else "-",
            span(s.p80_minutes_interval, length),
            f"{s.tasks:,}",
            f"{s.release_date or ''}{' *' * s.in_trend}",
        ][: 6 + dated]
        for s in found.systems
    ]
    print_table(columns[: 6 + dated], rows)
    say(
        "\nA system passes half of the tasks that take a person as long as its 50% horizon. "
        "Intervals are for tasks like these.",
        "dim",
    )
    if found.doubling_days:
        leaders = plural(sum(s.in_trend for s in found.systems), "system")
        ends = span(found.doubling_days_interval, period).plain
        say(
            f"The 50% horizon doubled every {period(found.doubling_days)} (95%: {ends}), over the "
            f"{leaders} marked *, each the best yet at its release."
        )
    else:
        say("No doubling time: it needs a best system yet at each of two release dates.", "dim")


def print_index(found: Index) -> None:
    values = [s.index for s in found.systems]
    show = ("{:,.1f}" if max(values) - min(values) >= 10 else "{:.3f}").format
    rows = [
        [
            text(s.system, "bold"),
            show(s.index),
            text("anchor", "dim") if s.system in found.anchors else span(s.index_interval, show),
            s.benchmarks,
        ]
        for s in found.systems
    ]
    print_table(["System", ">Index", "=95%", ">Benchmarks"], rows)
    heading("The index at which a system scores 0.5")
    rows = [[b.benchmark, show(b.difficulty), b.systems] for b in found.benchmarks]
    print_table(["Benchmark", ">Difficulty", ">Systems"], rows)
    scale = " and ".join(f"{name} at {value:g}" for name, value in found.anchors.items())
    scale = scale or "the mean at 100 and the standard deviation at 15; --anchor sets another"
    say(f"\nThe scale puts {scale}. Intervals are for benchmarks like these.", "dim")
    say(f"The index accounts for a typical score to within {found.typical_error:.3f}.")


def print_ratings(found: Ratings) -> None:
    rows = [
        [
            ranks(s.rank_interval),
            text(s.system, "bold"),
            f"{s.rating:.0f}",
            span(s.rating_interval, "{:.0f}".format),
            f"{s.votes:,.0f}",
            f"{s.wins / s.votes:.0%}",
            f"{s.ties / s.votes:.0%}",
        ]
        for s in found.systems
    ]
    print_table(["=Rank", "System", ">Rating", "=95%", ">Votes", ">Won", ">Tied"], rows)
    say(
        "\nThe mean is 1000, and a lead of 400 is odds of ten to one. Intervals are for votes like "
        f"these. The mean loss on {plural(round(found.votes), 'vote')} is "
        f"{found.mean_loss:.4f}; guessing gives 0.6931.",
        "dim",
    )
    a, b = found.systems[:2]
    wins = 1 / (1 + 10 ** ((b.rating - a.rating) / 400))
    sure = "is rated highest" if a.rank_interval[1] == 1 else "leads, but not surely"
    say(f"{a.system} {sure}. It would take {chance(wins)} of the votes against {b.system}.")
