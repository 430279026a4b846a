"""The leaderboard page: the answer, and the standings, whole or by group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from worktrial.reports.gaps import gap_tables
from worktrial.reports.layout import detail_tables
from worktrial.reports.leaderboard import report_of
from worktrial.reports.reliability import reliability_tables
from worktrial.reports.robustness import robustness_tables
from worktrial.reports.standings import Standing, contestants_among, controls_last
from worktrial.viewer.catalog import NO_VALUE, Catalog
from worktrial.viewer.cost_chart import frontier_of
from worktrial.viewer.links import Page, Query, number_in
from worktrial.viewer.scope import Scope, scope_of

SYSTEMS_A_PAGE = 200
_SORTS = {"score": "score", "pass": "pass_rate", "cost": "cost_per_trial_usd"}


@dataclass(frozen=True)
class Totals:
    agents: int
    controls: int
    tasks: int
    tasks_graded: int
    trials: int
    graded: int
    missing: int
    skipped: int
    cost_usd: float | None
    trials_with_cost: int


@dataclass(frozen=True)
class Column:
    """One group's standings, by system."""

    value: str
    standings: dict[str, Standing]


def leaderboard_page(
    catalog: Catalog, query: Query, systems: int = SYSTEMS_A_PAGE
) -> dict[str, Any]:
    scope, by = scope_of(catalog, query), query.get("by")
    board, sort = scope.board, query.get("sort", "")
    page = Page(len(board.systems), systems, number_in(query, "page"))
    standings = controls_last(_sorted(board.systems, sort))[page.part]
    return {
        "board": board,
        "standings": standings,
        "page": page,
        "totals": scope.remembered("totals", lambda: _totals(scope))
        if catalog.has_trials
        else None,
        "facets": list(catalog.facets),
        "by": by,
        "groups": groups_of(catalog, by, query) if by and not query.get("value") else [],
        "frontier": scope.remembered("frontier", lambda: frontier_of(board.systems)),
        "leading": reliability_tables(board.reliability[:systems]),
        "details": [
            *gap_tables(board.gaps),
            *robustness_tables(board.robustness),
            *detail_tables(standings, board.headlines),
        ],
        "questions": scope.questions,
    }


def _sorted(standings: Sequence[Standing], sort: str) -> Sequence[Standing]:
    """What is unknown comes last, either way."""
    if (field := _SORTS.get(sort.removeprefix("-"))) is None:
        return standings
    sign = -1 if sort.startswith("-") else 1
    values = {s.system: getattr(s, field) for s in standings}
    return sorted(
        standings, key=lambda s: (values[s.system] is None, sign * (values[s.system] or 0))
    )


def _totals(scope: Scope) -> Totals:
    systems, costs = scope.board.systems, scope.frame["cost_usd"]
    tasks = scope.catalog.tally.task_of_row
    tasks = tasks if scope.kept is None else tasks[scope.kept.to_numpy()]
    missing, trials = (sum(getattr(s, n) for s in systems) for n in ("missing", "trials"))
    return Totals(
        agents=len(contestants_among(systems)),
        controls=sum(standing.control for standing in systems),
        tasks=len(np.unique(tasks)),
        tasks_graded=len(np.unique(tasks[scope.frame["score"].is_not_null().to_numpy()])),
        trials=trials,
        graded=trials - missing,
        missing=missing,
        skipped=sum(standing.skipped for standing in systems),
        cost_usd=float(costs.sum()) if costs.count() else None,
        trials_with_cost=costs.count(),
    )


def groups_of(catalog: Catalog, by: str, query: Query | None = None) -> list[Column]:
    scope = scope_of(catalog, query or {})

    def work() -> list[Column]:
        board = scope.board
        if by != board.by:
            values = (
                catalog.facet(by) if scope.kept is None else catalog.facet(by).filter(scope.kept)
            )
            board = report_of(
                scope.frame.with_columns(viewed_by=values), "viewed_by", board.cluster
            )
        return [
            Column(
                group.value or NO_VALUE, {standing.system: standing for standing in group.systems}
            )
            for group in board.groups
        ]

    return scope.remembered(("groups", by), work)
