"""Prints the analyses of what results cost, and what they save."""

from collections.abc import Callable, Sequence

from rich.text import Text

from worktrial.cli.analysis import heading, span
from worktrial.cli.terminal import print_table, say, text
from worktrial.core.errors import first_few
from worktrial.reports.analyses.curves import Curve, Curves, Effort
from worktrial.reports.analyses.reach import Figure
from worktrial.reports.analyses.value import Value
from worktrial.reports.analyses.words import dollars, length, tokens
from worktrial.reports.layout import format_interval, format_score

_percent = "{:.0%}".format


def _figure(figure: Figure | None, show: Callable[[float], str] = "{:.2f}".format) -> str:
    if figure is None:
        return ""
    ends = span(figure.interval, show).plain
    return show(figure.value) + (ends and f" ({ends})")


def _at_cap(curve: Curve | None) -> str:
    return (
        f"{format_score(curve.scores[-1])} ({format_interval(curve.intervals[-1])})"
        if curve
        else ""
    )


def _table(
    title: str, systems: Sequence[Effort], columns: dict[str, Callable[[Effort], str]], note: str
) -> None:
    """Without the columns that are empty, and not at all if all are."""
    cells = {name: [show(s) for s in systems] for name, show in columns.items()}
    if filled := {name: column for name, column in cells.items() if any(column)}:
        say(title, "bold")
        names = [text(s.system, "bold") for s in systems]
        print_table(["System", *filled], zip(names, *filled.values(), strict=True))
        say(f"{note}\n", "dim")


def print_curves(found: Curves) -> None:
    amount = tokens if found.against == "tokens" else dollars
    cap = amount(found.cap) + " tokens" * (found.against == "tokens")
    systems = found.systems
    several = any(s.iteration for s in systems)
    scores: dict[str, Callable[[Effort], str]] = {
        "=Feedback": lambda s: s.feedback or "",
        "=Best submission" if several else "=Mean of trials": lambda s: _at_cap(s.best),
        "=First": lambda s: _at_cap(s.first) * several,
        "=Last": lambda s: _at_cap(s.last) * several,
        "=Cheapest pass": lambda s: _at_cap(s.cheapest_pass),
        ">Tasks": lambda s: f"{s.tasks:,}",
        ">Trials": lambda s: f"{s.trials:,}",
    }
    note = "In brackets, 95% intervals for tasks like these."
    if any(s.cheapest_pass for s in systems):
        note += " Cheapest pass is the share of tasks that any trial solved, so repeats raise it."
    _table(f"Score within {cap} a trial", systems, scores, note)
    growth: dict[str, Callable[[Effort], str]] = {
        ">Onset": lambda s: "" if s.onset is None else amount(s.onset),
        "=Slope after it": lambda s: _figure(s.post_onset_slope),
        f"=Uplift from {amount(found.customary)}": lambda s: _figure(s.uplift),
        "=Growth at the cap": lambda s: _figure(s.growth_at_cap),
    }
    note = "Onset is where the score passes 0.05. Slope and growth are for each tenfold budget."
    _table("What a larger budget buys", systems, growth, note)
    _print_repeats(found)
    if rising := [s.system for s in systems if not s.plateau]:
        say(f"Still rising at {cap}, so a larger budget may score more: {first_few(rising, 6)}.")
    else:
        say(f"Every curve has levelled off by {cap}.")


def _print_repeats(found: Curves) -> None:
    systems = found.systems
    iteration: dict[str, Callable[[Effort], str]] = {
        "=Gain": lambda s: _figure(s.iteration.gain if s.iteration else None),
        ">Ratio": lambda s: f"{s.iteration.ratio:.2f}" if s.iteration and s.iteration.ratio else "",
        ">Submissions to 90% of it": lambda s: str((s.iteration and s.iteration.k90) or ""),
    }
    _table("What submitting again buys", systems, iteration, "The best of all against the first.")
    amount = dollars if found.efficiency_in == "cost_usd" else tokens
    spent = found.efficiency_in.removesuffix("_usd").replace("_", " ")
    repeats: dict[str, Callable[[Effort], str]] = {
        "=Reach": lambda s: _figure(s.reach),
        "=Reliability": lambda s: _figure(s.reliability),
        f"=Median {spent}": lambda s: _figure(s.efficiency, amount),
        "=Parallel gain": lambda s: _figure(s.parallel_gain),
        ">k": lambda s: str(max(s.pass_at_k_sharing_cap)) if s.parallel_gain else "",
    }
    note = (
        "Reach is the share of tasks that passed twice; reliability and the median are on those. "
        "Parallel gain is from splitting the budget among k trials, of which any may pass."
    )
    _table("What repeats show", systems, repeats, note)
    if found.regressions:
        say("Change with release date and with a task's ease", "bold")
        rows = [
            [r.outcome + (f" ({r.feedback})" if r.feedback else "")]
            + [_figure(each) for each in (r.per_year, r.per_ease, r.per_year_and_ease)]
            for r in found.regressions
        ]
        print_table(["Outcome", "=A year later", "=Ease from 0 to 1", "=Their product"], rows)
        say("")


def print_value(found: Value) -> None:
    columns = ["System", ">Pass", ">Time saved", "=95%", ">Share", ">Money saved", "=95%"]
    rows = [
        [
            text(s.system, "bold"),
            _percent(s.pass_rate),
            _signed(length(s.minutes_saved), s.minutes_saved),
            span(s.minutes_saved_interval, length),
            _signed(_percent(s.share_saved), s.share_saved),
            _signed(s.money_in_words, s.usd_saved or 0),
            span(s.usd_saved_interval, dollars),
            f"{s.tasks:,}",
        ]
        for s in found.systems
    ]
    print_table([*columns, ">Tasks"], rows)
    review = f"{(found.review_share or 0) * 100:g}% of its time"
    review = review if found.review_minutes is None else length(found.review_minutes)
    review += " on average, as timed" * bool(found.timed_reviews)
    say(
        f"\nFor one task, if a person at {dollars(found.hourly_rate_usd)} an hour reviews every "
        f"result ({review}), catches every failure, and redoes it in full. Intervals are for tasks "
        "like these.",
        "dim",
    )
    best, *others = found.contestants
    if best.usd_saved and best.usd_saved_interval and best.usd_saved > 0:
        sure = "" if best.usd_saved_interval[0] > 0 else ", though it could be a loss"
        rivals = (s.share_saved_interval[1] for s in others)
        is_clear = best.share_saved_interval[0] > max(rivals, default=float("-inf"))
        lead = "saves" if is_clear else "leads, though not beyond doubt, and saves"
        say(
            f"{best.system} {lead} {dollars(best.usd_saved)} on a task of "
            f"{length(best.human_minutes)}{sure}. It pays while a review takes under "
            f"{length(best.break_even_review_minutes or 0)}."
        )
    else:
        say(found.no_known_saving)
    if measured := [(s.system, s.measured) for s in found.systems if s.measured]:
        heading("Measured, from people's times with the agent and without it")
        rows = [
            [
                text(system, "bold"),
                _signed(_percent(m.share_saved), m.share_saved),
                span(m.share_saved_interval, _percent),
                f"{m.tasks_with:,} paired"
                if m.paired
                else f"{m.tasks_with:,} with, {m.tasks_without:,} without",
            ]
            for system, m in measured
        ]
        print_table(["System", ">Time saved", "=95%", "=Tasks"], rows)


def _signed(shown: str, amount: float) -> Text:
    return text(shown, "red" if amount < 0 else "")
