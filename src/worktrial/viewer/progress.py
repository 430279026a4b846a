"""How far a run has come, what it has spent, and whether it has stopped early."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from worktrial.core.stopping import EarlyStop, StopWhen
from worktrial.reports.standings import Standing
from worktrial.store.run import RunFolder, early_stops
from worktrial.viewer.catalog import OUTCOMES, Catalog

_MAX_LISTED = 30
_BAR_ORDER = ("passed", "partial", "failed", "missing", "pending", "skipped", "running", "waiting")


@dataclass(frozen=True)
class Progress:
    counts: dict[str, int]  # By outcome.
    cost_usd: float | None
    unpriced: int  # Trials that have begun, and whose cost is unknown.
    tokens: int | None

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def graded(self) -> int:
        return sum(self.counts[outcome] for outcome in ("passed", "partial", "failed"))

    @property
    def segments(self) -> list[tuple[str, float, float]]:
        """Of its bar: each outcome, with where it starts and its width, in percent."""
        segments, start = [], 0.0
        for outcome in filter(self.counts.get, _BAR_ORDER):
            width = 100 * self.counts[outcome] / self.total
            segments.append((outcome, round(start, 3), round(width, 3)))
            start += width
        return segments


@dataclass(frozen=True)
class RunState:
    name: str
    running: bool
    budget_usd: float | None
    rule: StopWhen | None
    stops: list[EarlyStop]


def progress_page(catalog: Catalog) -> dict[str, Any]:
    return catalog.memo.get("progress", lambda: _page(catalog))


def _page(catalog: Catalog) -> dict[str, Any]:
    columns = ("system", "tries", "cost_usd", "judge_cost_usd", "user_cost_usd", "tokens")
    frame = catalog.frame.select(*columns, catalog.outcomes).head(len(catalog.loaded.from_runs))
    parts = {part["system"][0]: _progress(part) for part in frame.partition_by("system")}
    systems: list[tuple[Standing, Progress]] = [
        (standing, parts[standing.system])
        for standing in catalog.board.systems
        if standing.system in parts
    ]

    def listed(outcome: str) -> list[Any]:
        return catalog.trials((frame["outcome"] == outcome).arg_true()[:_MAX_LISTED].to_numpy())

    return {
        "whole": _progress(frame),
        "systems": systems,
        "runs": _runs(catalog),
        "under_way": listed("running"),
        "missing": listed("missing"),
    }


def _progress(trials: pl.DataFrame) -> Progress:
    counts = dict.fromkeys(OUTCOMES, 0) | dict(trials["outcome"].value_counts().rows())
    begun = trials.filter(pl.col("tries") > 0)
    costs = begun["cost_usd"]
    spent = sum(
        float(begun[name].sum()) for name in ("cost_usd", "judge_cost_usd", "user_cost_usd")
    )
    known = costs.count() or begun.is_empty()
    tokens = int(begun["tokens"].sum()) if begun["tokens"].count() or begun.is_empty() else None
    return Progress(counts, spent if known else None, costs.null_count(), tokens)


def _runs(catalog: Catalog) -> list[RunState]:
    outlines = {each.run.path: each.outline for each in catalog.loaded.from_runs.in_use}
    states = []
    for path, plan in outlines.items():
        stops, rule = early_stops(RunFolder(path)), plan.stop_when
        rule = StopWhen.model_validate(rule) if rule else next((s.rule for s in stops), None)
        states.append(RunState(plan.name, path in catalog.running, plan.budget_usd, rule, stops))
    return states
