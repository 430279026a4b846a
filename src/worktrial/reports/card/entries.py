"""Each result that a card shows: one system on one benchmark, as one source reports it."""

from collections.abc import Sequence

import polars as pl

from worktrial.core.conditions import Conditions
from worktrial.core.records import Record
from worktrial.reports.card.disclosure import Disclosure, disclosures
from worktrial.reports.standings import Standing, standings_of
from worktrial.reports.tally import Tally
from worktrial.results.columns import TASK
from worktrial.results.origin import Headline
from worktrial.results.parts import Part
from worktrial.results.publishing import Publication
from worktrial.results.sources import without_skipped
from worktrial.stats.scores import Z_95, Interval

_ENOUGH = 0.9  # The share of tasks that all systems must have, to be ranked.


class Entry(Record):
    system: str
    benchmark: str | None
    tool: str  # Whose record it was read from.
    score: float | None
    score_interval: Interval | None  # For tasks like these. Of a total, from its own error.
    tasks: int
    trials: int
    missing: int
    headline: Headline | None
    cut_short: str | None
    protocol: Conditions
    reproducibility: list[Disclosure]

    @property
    def label(self) -> str:
        return self.system + (f" on {self.benchmark}" if self.benchmark else "")


def entry_of(publication: Publication, part: Part) -> Entry:
    origin, standing = part.origin, standing_of(publication.frame, part)
    score, interval = standing.score, standing.score_interval
    if is_total(publication.frame, part):
        if origin.headline:
            score = origin.headline.value if origin.headline.is_score else None
        interval = None
        if score is not None and origin.headline and (error := origin.headline.standard_error):
            interval = max(score - Z_95 * error, 0), min(score + Z_95 * error, 1)
        standing = Standing(system=origin.system)
    conditions = publication.conditions(origin.conditions)
    return Entry(
        system=origin.system,
        benchmark=origin.benchmark,
        tool=origin.tool,
        score=score,
        score_interval=interval,
        tasks=standing.tasks_graded,
        trials=standing.trials,
        missing=standing.missing,
        headline=origin.headline,
        cut_short=origin.cut_short,
        protocol=conditions,
        reproducibility=disclosures(conditions),
    )


def why_unranked(frame: pl.DataFrame, parts: Sequence[Part]) -> str | None:
    """Why these systems' scores must not be put in one order, if that is so."""
    if frame["system"].n_unique() < 2:
        return None
    if any(part.rows and part.origin.cut_short for part in parts):
        return "Some of these logs lack some of their trials, so no system is named the best."
    systems_on = frame.group_by(TASK).agg(pl.col("system").n_unique())["system"]
    if (shared := (systems_on == frame["system"].n_unique()).sum()) < _ENOUGH * len(systems_on):
        return (
            f"{shared:,} of {len(systems_on):,} tasks or benchmarks are common to all these "
            "systems, so none is named the best. Compare scores only on the same benchmark."
        )
    return None


def is_total(frame: pl.DataFrame, part: Part) -> bool:
    """In a table, one row that names no task is a whole benchmark's score."""
    return not part.rows or (len(part.rows) == 1 and frame["task"][part.rows[0]] is None)


def standing_of(frame: pl.DataFrame, part: Part) -> Standing:
    counted, skipped = without_skipped(frame[part.rows])
    if counted.is_empty():
        return Standing(system=part.origin.system)
    return standings_of(Tally(counted), skipped)[0]
