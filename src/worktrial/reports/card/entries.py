"""Each result that a card shows: one system on one benchmark, as one source reports it."""

from collections.abc import Mapping, Sequence
from typing import Literal

import polars as pl

from worktrial.core.conditions import Conditions
from worktrial.core.records import Record
from worktrial.core.units import plural
from worktrial.reports.cautions import common_tasks
from worktrial.reports.leaderboard import CUT_SHORT
from worktrial.reports.standings import BASELINES, IS_BASELINE, Standing, standings_of
from worktrial.reports.tally import Tally
from worktrial.results.columns import TASK
from worktrial.results.origin import Headline
from worktrial.results.parts import Part
from worktrial.results.publishing import Publication
from worktrial.results.sources import without_skipped
from worktrial.stats.scores import Z_95, Interval

_ENOUGH = 0.9  # The share of tasks that all systems must have, to be ranked.
_DECODING = ("temperature", "top_p", "top_k")
_REASONING = ("reasoning", "reasoning_effort", "reasoning_tokens")


class Disclosure(Record):
    """The reproducibility signal is which of eight things a result discloses."""

    item: str
    status: Literal["disclosed", "undisclosed", "not_applicable"]
    value: str | None = None


def disclosures(c: Conditions) -> list[Disclosure]:
    """An item applies unless the source shows that it does not."""
    length = _said(c.settings, "max_tokens"), _said(c.limits, "tokens", "messages", after=" limit")
    attempts = (
        c.repeats and plural(c.repeats, "repeat"),
        c.submissions and f"{plural(c.submissions, 'submission')} in each",
    )
    harness = _joined(c.harness, c.library and f"run by {c.library}")
    version = _joined(c.harness_version, c.library_version and f"{c.library} {c.library_version}")
    may_reason, may_act = c.generates and c.reasons is not False, c.agentic is not False
    items = {
        "Decoding": (_said(c.settings, *_DECODING), c.generates),
        "Output length": (_joined(*length), c.generates),
        "Reasoning budget": (_said(c.settings, *_REASONING), may_reason),
        "Harness": (harness, True),
        "Harness version": (version, True),
        "Test set": (c.split or (plural(c.tasks, "task") if c.tasks else None), True),
        "Context handling": (c.context, may_act),
        "Attempts": (_joined(*attempts), may_act),
    }
    return [
        Disclosure(
            item=item,
            status="disclosed" if value else "undisclosed" if applies else "not_applicable",
            value=value,
        )
        for item, (value, applies) in items.items()
    ]


def undisclosed(conditions: Conditions) -> list[str]:
    return [each.item for each in disclosures(conditions) if each.status == "undisclosed"]


def in_words(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return ", ".join(map(str, value)) or "none" if isinstance(value, list) else str(value)


def _said(values: Mapping[str, object], *names: str, after: str = "") -> str | None:
    known = (name for name in names if values.get(name) is not None)
    return _joined(*(f"{name}{after}: {in_words(values[name])}" for name in known))


def _joined(*parts: object) -> str | None:
    return ", ".join(str(part) for part in parts if part) or None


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
    def is_control(self) -> bool:
        return (self.protocol.harness or self.system) in BASELINES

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
        return CUT_SHORT
    agents = frame.filter(~IS_BASELINE)
    systems = agents["system"].unique()
    given_to = agents.group_by(TASK).agg(pl.col("system").n_unique())["system"]
    if (given_to == len(systems)).sum() < _ENOUGH * len(given_to):
        shared, tasks = common_tasks(Tally(agents), systems)
        return (
            f"{shared:,} of {tasks:,} tasks or benchmarks are common to all these "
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
