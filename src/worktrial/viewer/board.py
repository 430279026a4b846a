"""The leaderboard page: the standings, whole or by group, and what they cost."""

from dataclasses import dataclass
from typing import Any

from worktrial.reports.card.questions import four_answers
from worktrial.reports.layout import detail_tables
from worktrial.reports.leaderboard import Leaderboard, report_of
from worktrial.reports.standings import Standing
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.facets import NO_VALUE, chosen_trials, facet_named, facets_of
from worktrial.viewer.frontier import frontier_of
from worktrial.viewer.links import Page, Query, number_in

SYSTEMS_A_PAGE = 200


@dataclass(frozen=True)
class Totals:
    systems: int
    tasks: int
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
    by, value = query.get("by"), query.get("value")
    board, totals = catalog.memo.get(("board", by, value), lambda: _board(catalog, query))
    page = Page(len(board.systems), systems, number_in(query, "page"))
    standings = board.systems[page.part]
    return {
        "board": board,
        "standings": standings,
        "page": page,
        "totals": totals,
        "facets": list(facets_of(catalog)),
        "by": by,
        "value": value if by else None,
        "groups": groups_of(catalog, by) if by and not value else [],
        "frontier": frontier_of(standings),
        "details": detail_tables(standings, board.headlines),
        "answers": catalog.memo.get("answers", lambda: four_answers(catalog.loaded, catalog.board)),
    }


def _board(catalog: Catalog, query: Query) -> tuple[Leaderboard, Totals | None]:
    if not catalog.has_trials:
        return catalog.board, None
    chosen = chosen_trials(catalog, query)
    frame = catalog.frame if chosen is None else catalog.frame.filter(chosen)
    board = catalog.board if chosen is None else report_of(frame)
    tasks = catalog.tally.task_of_row
    missing, trials = (sum(getattr(s, n) for s in board.systems) for n in ("missing", "trials"))
    return board, Totals(
        systems=len(board.systems),
        tasks=catalog.tally.task_count if chosen is None else len(set(tasks[chosen.to_numpy()])),
        trials=trials,
        graded=trials - missing,
        missing=missing,
        skipped=sum(standing.skipped for standing in board.systems),
        cost_usd=float(frame["cost_usd"].sum()) if frame["cost_usd"].count() else None,
        trials_with_cost=frame["cost_usd"].count(),
    )


def groups_of(catalog: Catalog, by: str) -> list[Column]:
    def work() -> list[Column]:
        board = catalog.board
        if by != board.by:
            frame = catalog.frame.with_columns(viewed_by=facet_named(catalog, by))
            board = report_of(frame, "viewed_by", board.cluster)
        return [
            Column(
                group.value or NO_VALUE, {standing.system: standing for standing in group.systems}
            )
            for group in board.groups
        ]

    return catalog.memo.get(("groups", by), work)
