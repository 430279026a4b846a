"""Prints leaderboards and lists."""

from collections.abc import Sequence
from math import ceil, floor

from rich.text import Text

from worktrial.cli.terminal import print_table, say, score_text, text
from worktrial.core.records import SHORT_ID
from worktrial.core.units import format_duration, format_usd, plural
from worktrial.reports.leaderboard import Leaderboard, Standing
from worktrial.store.results import TrialResult


def print_leaderboard(board: Leaderboard) -> None:
    columns = ["=Rank", "System", ">Score", "=95%", ">Pass", "=95%", ">Tasks", ">Trials"]
    rows = [
        [
            _rank(s),
            text(s.system, "bold"),
            score_text(s.score),
            _interval(s.score_interval),
            "-" if s.pass_rate is None else f"{s.pass_rate:.0%}",
            _interval(s.pass_rate_interval, percent=True),
            f"{s.tasks_graded:,}",
            f"{s.trials - s.missing:,}",
            text(f"{s.missing:,}", "yellow" if s.missing else ""),
            ("~" if s.estimated and s.cost_usd else "") + format_usd(s.cost_usd),
        ]
        for s in board.systems
    ]
    print_table([*columns, ">Missing", ">Cost"], rows)
    say("\nIntervals are for tasks like these. Systems whose intervals meet share ranks.", "dim")
    for warning in board.warnings:
        say(warning, "yellow")


def _rank(standing: Standing) -> str:
    if standing.rank_interval is None:
        return "-"
    best, worst = standing.rank_interval
    return str(best) if best == worst else f"{best}-{worst}"


def _interval(interval: tuple[float, float] | None, *, percent: bool = False) -> Text:
    """Rounded outwards, so that it never claims more than was found."""
    if interval is None:
        return text("")
    low, high = floor(round(interval[0] * 100, 6)), ceil(round(interval[1] * 100, 6))
    return text(f"{low}-{high}%" if percent else f"{low / 100:.2f}-{high / 100:.2f}", "dim")


def print_trials(results: Sequence[TrialResult]) -> None:
    columns = ["=Trial", "Task", "System", ">#", ">Score", "=Outcome", ">Tokens", ">Cost", ">Time"]
    rows = [
        [
            row.trial[:SHORT_ID],
            row.task,
            row.system,
            str(row.repeat),
            score_text(row.score),
            text(outcome(row), "yellow" if row.score is None else ""),
            "" if row.tokens is None else f"{row.tokens:,}",
            format_usd(row.cost_usd) if row.tries else "",
            "" if row.seconds is None else format_duration(row.seconds),
        ]
        for row in results
    ]
    print_table(columns, rows)
    missing = sum(row.score is None for row in results)
    say(f"\n{plural(len(results), 'trial')}, {missing:,} missing.", "dim")
    for label, names in (
        ("Scripted model", {row.system for row in results if row.scripted}),
        ("Not isolated", {row.system for row in results if not row.isolated}),
    ):
        if names:
            say(f"{label}: {', '.join(sorted(names))}.", "yellow")


def outcome(row: TrialResult) -> str:
    if row.fault:
        return f"{row.fault} fault"
    if row.score is None:
        return "not graded yet" if row.stop not in (None, "cancelled") else "not finished"
    return row.stop or ""
