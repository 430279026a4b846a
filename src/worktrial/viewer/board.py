"""The leaderboard page: the standings, whole or by group, and what they cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10
from typing import Any

from worktrial.reports.card.questions import four_answers
from worktrial.reports.gaps import gap_tables
from worktrial.reports.layout import detail_tables
from worktrial.reports.leaderboard import Leaderboard, report_of
from worktrial.reports.reliability import reliability_tables
from worktrial.reports.robustness import robustness_tables
from worktrial.reports.standings import Standing
from worktrial.viewer.catalog import NO_VALUE, Catalog
from worktrial.viewer.links import Page, Query, number_in

SYSTEMS_A_PAGE = 200

# Of the chart of score against cost.
_MARGIN = 4
_FREE = 3  # Where a cost of 0 is drawn, which a log scale has no place for.
_LABEL_HEIGHT, _LETTER_WIDTH = 5.5, 0.8
_MAX_LETTERS = 30
_ALL_NAMED = 10  # With more systems, only those on the frontier are.


@dataclass
class Point:
    """A system in the chart of score against cost. Places are percentages."""

    standing: Standing
    x: float
    y: float
    across: tuple[float, float]
    down: tuple[float, float]
    label_y: float | None = None

    @property
    def label_width(self) -> float:
        return _LETTER_WIDTH * min(len(self.standing.system), _MAX_LETTERS) + 2

    @property
    def label_side(self) -> int:
        """No point lies above and to the left of one on the frontier."""
        return -1 if self.x > (self.label_width if self.standing.on_frontier else 70) else 1


@dataclass(frozen=True)
class Frontier:
    points: list[Point]
    ticks: list[tuple[float, str]]
    best: list[Point]  # From the cheapest.
    unknown: list[str]  # Systems that have a score and no cost.


def frontier_of(standings: Sequence[Standing]) -> Frontier | None:
    """None unless something cost money."""
    priced = [s for s in standings if s.on_frontier is not None]
    costs = [s.cost_per_trial_usd for s in priced if s.cost_per_trial_usd]
    if not costs:
        return None
    low, high = log10(min(costs)) - 0.25, log10(max(costs)) + 0.25
    any_free = len(costs) < len(priced)
    start = 14 if any_free else _MARGIN

    def place(cost: float) -> float:
        share = (log10(cost) - low) / (high - low) if cost > 0 else 0
        return round(start + (100 - _MARGIN - start) * min(max(share, 0), 1), 2)

    points = [_point(standing, place) for standing in priced]
    steps = (1,) if high - low > 3 else (1, 2, 5)
    marks = [s * 10.0**power for power in range(floor(low), ceil(high) + 1) for s in steps]
    ticks = [(place(mark), _dollars(mark)) for mark in marks if low <= log10(mark) <= high]
    best = sorted((p for p in points if p.standing.on_frontier), key=lambda point: point.x)
    _place_labels(points if len(points) <= _ALL_NAMED else best)
    unknown = [s.system for s in standings if s.score is not None and s.cost_per_trial_usd is None]
    return Frontier(points, [(_FREE, "$0")] * any_free + ticks, best, unknown)


def _dollars(mark: float) -> str:
    return f"${mark:,.{0 if mark >= 1 else max(2, -floor(log10(mark) + 1e-9))}f}"


def _point(standing: Standing, place: Callable[[float], float]) -> Point:
    cost, score = standing.cost_per_trial_usd or 0, standing.score or 0
    x = place(cost) if cost else _FREE
    left, right = map(place, standing.cost_per_trial_interval or (cost, cost)) if cost else (x, x)
    top, bottom = (100 - 100 * end for end in standing.score_interval or (score, score))
    return Point(standing, x, round(100 - 100 * score, 2), (left, right), (top, bottom))


def _place_labels(points: list[Point]) -> None:
    """Above its point if there is room, else below it, else not at all."""
    taken: list[tuple[float, float, float]] = []
    for point in sorted(points, key=lambda point: point.y):
        left, right = sorted((point.x, point.x + point.label_side * point.label_width))
        for y in (point.y - 2.5, point.y + 5.5):
            if all(abs(y - at) > _LABEL_HEIGHT or right < a or left > b for a, b, at in taken):
                point.label_y = y
                taken.append((left, right, y))
                break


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
        "facets": list(catalog.facets),
        "by": by,
        "value": value if by else None,
        "groups": groups_of(catalog, by) if by and not value else [],
        "frontier": frontier_of(standings),
        "leading": reliability_tables(board.reliability[:systems]),
        "details": [
            *gap_tables(board.gaps),
            *robustness_tables(board.robustness),
            *detail_tables(standings, board.headlines),
        ],
        "answers": catalog.memo.get("answers", lambda: four_answers(catalog.loaded, catalog.board)),
    }


def _board(catalog: Catalog, query: Query) -> tuple[Leaderboard, Totals | None]:
    if not catalog.has_trials:
        return catalog.board, None
    chosen = catalog.chosen_trials(query)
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
            frame = catalog.frame.with_columns(viewed_by=catalog.facet(by))
            board = report_of(frame, "viewed_by", board.cluster)
        return [
            Column(
                group.value or NO_VALUE, {standing.system: standing for standing in group.systems}
            )
            for group in board.groups
        ]

    return catalog.memo.get(("groups", by), work)
