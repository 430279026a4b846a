"""For tasks with an app or a user: the chance that every one of k repeats passes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.special import comb

from worktrial.core.records import Record
from worktrial.reports.document import Table
from worktrial.reports.figures import format_interval, format_share
from worktrial.reports.standings import MAX_K
from worktrial.reports.tally import Tally
from worktrial.results.sources import without_skipped
from worktrial.stats.scores import Interval, interval_over_tasks


class Reliability(Record):
    system: str
    k: int  # The same for every system.
    pass_all: float | None  # None if one of its tasks has fewer than k graded repeats.
    interval: Interval | None  # For tasks like these.
    tasks: int
    trials: int
    missing: int
    judged: bool = False  # It rests on a judge's passes, which labels cannot correct.


def reliability_of(frame: pl.DataFrame, cluster: str | None) -> list[Reliability]:
    """The best comes first. It is empty unless such tasks were repeated."""
    frame, _ = without_skipped(frame.filter(pl.col("converses")))
    if frame.is_empty():
        return []
    tally = Tally(frame, cluster)
    passes, cell_of = tally.by_variant(tally.amounts("passed"), "passed")
    spans = [tally.cells_of(number) for number in range(len(tally.systems))]
    known = np.flatnonzero(passes.counts)
    graded = np.split(known, np.searchsorted(cell_of[known], [span.stop for span in spans[:-1]]))
    reach = [int(passes.counts[own].min()) if len(own) else 0 for own in graded]
    if max(reach) < 2:
        return []
    judged = set(frame.filter(~pl.col("deterministic"))["system"].unique())
    k, rows = min(MAX_K, *(most for most in reach if most > 1)), []
    for system, span, own, most in zip(tally.systems, spans, graded, reach, strict=True):
        cells, task_of = np.unique(cell_of[own], return_inverse=True)
        trials, rate, interval = int(passes.counts[own].sum()), None, None
        if most >= k:
            chances = comb(passes.totals[own], k) / comb(passes.counts[own], k)
            means = np.bincount(task_of, chances) / np.bincount(task_of)
            rate = round(float(means.mean()), 12)
            interval = interval_over_tasks(means, tally.groups(tally.task[cells]))
        counts: dict[str, Any] = {"tasks": len(cells), "trials": trials}
        counts["missing"] = int(tally.planned[span].sum()) - trials
        counts["judged"] = system in judged
        rows.append(Reliability(system=system, k=k, pass_all=rate, interval=interval, **counts))
    return sorted(rows, key=lambda row: (row.pass_all is None, -(row.pass_all or 0), row.system))


def reliability_tables(rows: Sequence[Reliability]) -> list[Table]:
    if not rows:
        return []
    k = rows[0].k
    columns = ["System", f">All of {k}", "=95%", ">Tasks", ">Trials", ">Missing"]
    cells = [
        [
            row.system,
            "too few repeats" if row.pass_all is None else format_share(row.pass_all),
            format_interval(row.interval, percent=True),
            *(row.tasks, row.trials, row.missing),
        ]
        for row in rows
    ]
    note = (
        f"The chance that all of {k} repeats of a task pass (pass^{k}), on the tasks that have an "
        "app or a user. Intervals are for tasks like these."
    )
    note += " These are the judge's own passes, uncorrected." * any(row.judged for row in rows)
    return [Table(columns, cells, "Passes every time", note)]
