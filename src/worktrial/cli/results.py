"""Prints leaderboards, comparisons and lists of trials."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from worktrial.cli.terminal import print_table, say, score_text, text
from worktrial.core.records import SHORT_ID
from worktrial.core.units import format_duration, format_usd, plural
from worktrial.reports.comparison import Comparison
from worktrial.reports.layout import (
    Section,
    format_interval,
    format_score,
    scores_section,
    sections_of,
)
from worktrial.reports.leaderboard import Leaderboard
from worktrial.reports.replay import Replay
from worktrial.results.sources import without_skipped

_MAX_GAPS = 10  # At each end.
_MAX_TRIALS = 10_000


def write_out(content: str) -> None:
    """For what is saved as a file, which is UTF-8 whatever the locale."""
    sys.stdout.buffer.write(content.encode(errors="replace"))


def print_leaderboard(board: Leaderboard, *, in_full: bool = False) -> None:
    for section in sections_of(board) if in_full else [scores_section(board)]:
        _print_section(section)
    _print_warnings(board.warnings, gap=in_full)
    if board.summary:
        say(f"\n{board.summary}", "bold")


def _print_section(section: Section) -> None:
    if section.title:
        say(f"\n{section.title}", "bold")
    styles = {"System": "bold", "=95%": "dim"}

    def styled(column: str, cell: str) -> object:
        amiss = column in (">Missing", ">Serious") and cell != "0"
        return text(cell, "yellow" if amiss else styles.get(column, ""))

    print_table(section.columns, [list(map(styled, section.columns, row)) for row in section.rows])
    if section.note:
        say(section.note if section.title else f"\n{section.note}", "dim")


def _print_warnings(warnings: Sequence[str], *, gap: bool = True) -> None:
    if gap and warnings:
        say("")
    for warning in warnings:
        say(warning, "yellow")


def print_comparison(c: Comparison) -> None:
    say(c.summary, "bold")
    rows = [
        ["A", c.system_a, f"{c.score_a:.3f}", f"{c.a_better:,}"],
        ["B", c.system_b, f"{c.score_b:.3f}", f"{c.b_better:,}"],
    ]
    say("")
    print_table(["=", "System", ">Score", ">Better on"], rows)
    say(f"\nA less B, on {plural(c.tasks, 'task')}: {c.difference:+.3f}")
    like = f"tasks like these, clustered by {c.cluster}" if c.cluster else "tasks like these"
    for target, interval in ((like, c.interval), ("exactly these tasks", c.interval_these_tasks)):
        if interval:
            say(f"  95% for {target}: {interval[0]:+.3f} to {interval[1]:+.3f}")
    gaps, note = c.differing_tasks, ""
    if len(gaps) > 2 * _MAX_GAPS:
        note = f"These are the {_MAX_GAPS} at each end. --json lists all {len(gaps):,}."
        gaps = gaps[:_MAX_GAPS] + gaps[-_MAX_GAPS:]
    several = len({gap.benchmark for gap in c.differing_tasks}) > 1
    rows = [
        [
            "/".join(filter(None, (gap.benchmark if several or not gap.task else "", gap.task))),
            *map(format_score, (gap.score_a, gap.score_b)),
            f"{gap.difference:+.2f}",
            f"{gap.trials_a:,}, {gap.trials_b:,}",
        ]
        for gap in gaps
    ]
    if rows:
        columns = ["Task", ">A", ">B", ">A less B", ">Trials"]
        _print_section(Section("Where they differ", columns, rows, note))
    _print_warnings(c.warnings)


def print_replay(replay: Replay) -> None:
    columns = ["System", ">Trials", ">Used", ">Saved", ">Score", "=95%", ">From all", ">Cost saved"]
    rows = [
        [
            s.system,
            f"{s.trials:,}",
            f"{s.trials_used:,}",
            f"{s.saved:.0%}" if s.stopped else "not met",
            format_score(s.score),
            format_interval(s.interval),
            format_score(s.full_score),
            "" if s.saved_usd is None else format_usd(s.saved_usd),
        ]
        for s in replay.systems
    ]
    filled = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    print_table([columns[n] for n in filled], [[row[n] for n in filled] for row in rows])
    say(f"\n{replay.summary}")
    say(f"This is one random order of the trials (--seed {replay.seed}).", "dim")


def print_trials(frame: pl.DataFrame) -> None:
    columns = ["=Trial", "Task", "System", ">#", ">Score", "=Outcome", ">Tokens", ">Cost", ">Time"]
    several = frame["benchmark"].n_unique() > 1
    rows = [
        [
            (row["trial"] or "")[:SHORT_ID],
            "/".join(
                filter(None, (row["benchmark"] if several or not row["task"] else "", row["task"]))
            )
            + (f" ({row['variant']})" if row["variant"] else ""),
            row["system"],
            str(row["repeat"]),
            score_text(row["score"]),
            text(outcome(row), "yellow" if row["score"] is None or row["serious_failures"] else ""),
            "" if row["tokens"] is None else f"{row['tokens']:,}",
            format_usd(row["cost_usd"]) if row["tries"] or row["cost_usd"] is not None else "",
            "" if row["seconds"] is None else format_duration(row["seconds"]),
        ]
        for row in frame.head(_MAX_TRIALS).iter_rows(named=True)
    ]
    filled = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    print_table([columns[n] for n in filled], [[row[n] for n in filled] for row in rows])
    skipped = sum(without_skipped(frame)[1].values())
    missing = frame["score"].null_count() - skipped
    counts = f"{plural(frame.height, 'trial')}, {missing:,} missing"
    say(f"\n{counts}{f', {skipped:,} skipped' if skipped else ''}.", "dim")
    if frame.height > _MAX_TRIALS:
        say(f"These are the first {_MAX_TRIALS:,}. For all, give --json or --format csv.", "dim")
    for label, marked in (
        ("Scripted model", pl.col("scripted")),
        ("Not isolated", ~pl.col("isolated")),
        ("Wrote a task's canary", pl.col("saw_canary")),
        ("Not deterministic", ~pl.col("deterministic")),
    ):
        if names := frame.filter(marked)["system"].unique().sort().to_list():
            say(f"{label}: {', '.join(names)}.", "yellow")


def outcome(row: Mapping[str, Any]) -> str:
    if row["score"] is None and row["status"] == "skipped":
        return "skipped"
    if row["fault"]:
        return f"{row['fault']} fault"
    if row["score"] is None and row["status"] != "pending":
        return "no score"
    if row["score"] is None:
        return "not graded yet" if row["stop"] not in (None, "cancelled") else "not finished"
    return ", ".join(filter(None, (row["stop"], row["serious_failures"] and "serious failure")))
