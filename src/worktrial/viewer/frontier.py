"""Where each system lies in the chart of score against cost. Places are percentages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from worktrial.reports.standings import Standing

_MARGIN = 4
_FREE = 3  # Where a cost of 0 is drawn, which a log scale has no place for.
_LABEL_HEIGHT, _LETTER_WIDTH = 5.5, 0.8
_MAX_LETTERS = 30
_ALL_NAMED = 10  # With more systems, only those on the frontier are.


@dataclass
class Point:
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
