"""Prints results: a document in the format that was asked for, or a list of trials."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel

from worktrial.cli.terminal import print_document, print_json, say
from worktrial.core.records import SHORT_ID
from worktrial.core.units import format_duration, format_usd, plural
from worktrial.reports.charts import save_chart
from worktrial.reports.document import Document, Table, Text
from worktrial.reports.figures import format_score
from worktrial.reports.layout import leaderboard_document, task_label
from worktrial.reports.leaderboard import Leaderboard
from worktrial.reports.markdown import markdown_of
from worktrial.results.sources import without_skipped

_MAX_TRIALS = 10_000


def write_out(content: str) -> None:
    """For what is saved as a file, which is UTF-8 whatever the locale."""
    sys.stdout.buffer.write(content.encode(errors="replace"))


def present(
    result: BaseModel,
    document: Document,
    form: str,
    plot: Path | None = None,
    title: str = "",
    *,
    warn: bool = True,
) -> None:
    """With `warn`, the warnings go to standard error beside JSON."""
    if plot:  # First, so that a pipe which closes early, as `head` does, cannot cost the chart.
        save_chart(document.chart, plot)
    if form == "json":
        print_json(result)
        for warning in document.warnings if warn else ():
            say(warning, "yellow", stderr=True)
    elif form == "markdown":
        write_out(markdown_of(document))
    elif form == "html":
        from worktrial.reports.html import html_of

        write_out(html_of(document, title))
    else:
        print_document(document)


def print_leaderboard(board: Leaderboard, *, with_summary: bool = True) -> None:
    """The scores alone, as a run ends with them."""
    document = leaderboard_document(board, in_full=False)
    print_document(document if with_summary else replace(document, summary=""))


def print_trials(frame: pl.DataFrame) -> None:
    print_document(trials_document(frame, _MAX_TRIALS, "give --json or --format csv"))


def trials_document(frame: pl.DataFrame, most: int, for_all: str) -> Document:
    columns = ["=Trial", "Task", "System", ">#", ">Score", "=Outcome", ">Tokens", ">Cost", ">Time"]
    several = frame["benchmark"].n_unique() > 1
    rows = [
        [
            (row["trial"] or "")[:SHORT_ID],
            task_label(row["benchmark"], row["task"], several)
            + (f" ({row['variant']})" if row["variant"] else ""),
            Text(row["system"]),
            str(row["repeat"]),
            Text(format_score(row["score"]), "warning" if row["score"] is None else ""),
            Text(
                outcome(row), "warning" if row["score"] is None or row["serious_failures"] else ""
            ),
            row["tokens"],
            format_usd(row["cost_usd"]) if row["tries"] or row["cost_usd"] is not None else "",
            "" if row["seconds"] is None else format_duration(row["seconds"]),
        ]
        for row in frame.head(most).iter_rows(named=True)
    ]
    skipped = sum(without_skipped(frame)[1].values())
    missing = frame["score"].null_count() - skipped
    counts = f"{plural(frame.height, 'trial')}, {missing:,} missing"
    notes = [Text(f"{counts}{f', {skipped:,} skipped' if skipped else ''}.", "dim")]
    if frame.height > most:
        notes.append(Text(f"These are the first {most:,}. For all, {for_all}.", "dim"))
    for label, marked in (
        ("Scripted model", pl.col("scripted")),
        ("Not isolated", ~pl.col("isolated")),
        ("Wrote a task's canary", pl.col("saw_canary")),
        ("Not deterministic", ~pl.col("deterministic")),
    ):
        if names := frame.filter(marked)["system"].unique().sort().to_list():
            notes.append(Text(f"{label}: {', '.join(names)}.", "warning"))
    return Document([Table(columns, rows), *notes])


def outcome(row: Mapping[str, Any]) -> str:
    if row["score"] is None and row["status"] == "skipped":
        return "skipped"
    if row["fault"]:
        return f"{row['fault']} fault"
    if row["score"] is None and row["by_people"]:
        return "waits for labels"
    if row["score"] is None and row["status"] != "pending":
        return "no score"
    if row["score"] is None:
        return "not graded yet" if row["stop"] not in (None, "cancelled") else "not finished"
    return ", ".join(filter(None, (row["stop"], row["serious_failures"] and "serious failure")))
