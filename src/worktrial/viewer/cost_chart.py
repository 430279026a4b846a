"""Lays out the chart of score against cost, so that it can be read at any width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, cos, dist, floor, log10, radians, sin
from string import ascii_uppercase

from worktrial.reports.standings import Standing

_MARGIN = 4
_FREE = 3  # Where a cost of 0 is drawn, which a log scale has no place for.
_ALL_NAMED = 10  # With more systems, only those on the frontier are.
_TICK_ROOM = (18, 8)  # In percent, on a narrow screen and on a wide one.

# In pixels, as results.css draws it. A label is a letter, which a list beside the chart explains.
_WIDTHS, _HEIGHT = range(240, 1400, 40), 300
_LABEL, _DOT = 9, 5  # Radii.
_OFFSETS = [
    (round(reach * cos(radians(angle))), round(reach * sin(radians(angle))))
    for reach in (16, 30, 44)
    for angle in (225, 270, 180, 315, 135, 45, 90, 0)
]


@dataclass
class Point:
    """Places are percentages."""

    standing: Standing
    x: float
    y: float
    across: tuple[float, float]
    down: tuple[float, float]
    letter: str = ""
    offset: tuple[int, int] = (0, 0)  # Of its label, in pixels.

    def pixels(self, width: int, offset: tuple[int, int] = (0, 0)) -> tuple[float, float]:
        return self.x * width / 100 + offset[0], self.y * _HEIGHT / 100 + offset[1]


@dataclass(frozen=True)
class Tick:
    x: float
    text: str
    is_extra: bool = False  # A narrow screen has no room for it.


@dataclass(frozen=True)
class Frontier:
    points: list[Point]
    ticks: list[Tick]
    best: list[Point]  # From the cheapest.
    unknown: list[str]  # Systems that have a score and no cost.


def frontier_of(standings: Sequence[Standing]) -> Frontier | None:
    """None unless something cost money. `standings` come best first."""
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
    marks = [s * 10.0**power for power in range(floor(low), ceil(high) + 1) for s in (1, 2, 5)]
    marks.sort(key=lambda mark: round(mark / 10 ** floor(log10(mark) + 1e-9)))  # Round ones first.
    ticks = [(place(mark), _dollars(mark)) for mark in marks if low <= log10(mark) <= high]
    best = [point for point in points if point.standing.on_frontier]
    _place_labels((points if len(points) <= _ALL_NAMED else best)[: len(ascii_uppercase)])
    unknown = [
        s.system
        for s in standings
        if s.score is not None and s.on_frontier is None and not s.control
    ]
    ticks = [(_FREE, "$0")] * any_free + ticks
    return Frontier(points, _with_room(ticks), sorted(best, key=lambda point: point.x), unknown)


def _with_room(wanted: Sequence[tuple[float, str]]) -> list[Tick]:
    ticks: list[Tick] = []
    for room in _TICK_ROOM:
        for x, text in wanted:
            if all(abs(x - tick.x) >= room for tick in ticks):
                ticks.append(Tick(x, text, room != _TICK_ROOM[0]))
    return ticks


def _dollars(mark: float) -> str:
    return f"${mark:,.{0 if mark >= 1 else max(2, -floor(log10(mark) + 1e-9))}f}"


def _point(standing: Standing, place: Callable[[float], float]) -> Point:
    cost, score = standing.cost_per_trial_usd or 0, standing.score or 0
    x = place(cost) if cost else _FREE
    left, right = map(place, standing.cost_per_trial_interval or (cost, cost)) if cost else (x, x)
    top, bottom = (100 - 100 * end for end in standing.score_interval or (score, score))
    return Point(standing, x, round(100 - 100 * score, 2), (left, right), (top, bottom))


def _place_labels(points: Sequence[Point]) -> None:
    """Each goes to the nearest place that is free at every width. Without one, it is left out."""
    placed: list[Point] = []

    def is_free(point: Point, offset: tuple[int, int], width: int) -> bool:
        x, y = at = point.pixels(width, offset)
        return (
            _LABEL <= x <= width
            and -_LABEL <= y <= _HEIGHT - _LABEL
            and all(dist(at, other.pixels(width)) >= _LABEL + _DOT for other in points)
            and all(dist(at, other.pixels(width, other.offset)) > 2 * _LABEL for other in placed)
        )

    for point in points:
        free = (o for o in _OFFSETS if all(is_free(point, o, width) for width in _WIDTHS))
        if offset := next(free, None):
            point.letter, point.offset = ascii_uppercase[len(placed)], offset
            placed.append(point)
