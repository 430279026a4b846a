"""Whose rank changed between two cards, among the systems that both have."""

from worktrial.core.errors import first_few
from worktrial.core.records import Record
from worktrial.reports.card.card import Card
from worktrial.reports.card.entries import Entry


class Place(Record):
    rank: int
    rank_interval: tuple[int, int] | None
    score: float
    tasks: int


class RankChange(Record):
    system: str
    a: Place
    b: Place
    beyond_intervals: bool | None  # Its two rank intervals do not overlap. None if one is unknown.


class Ranking(Record):
    benchmark: str | None
    systems: int  # That both cards have a score for. No other counts towards a rank.
    summary: str
    changes: list[RankChange]  # Those beyond their intervals first, and then the largest.


def rankings_of(a: Card, b: Card) -> list[Ranking]:
    ours, theirs = _by_benchmark(a), _by_benchmark(b)
    is_renamed = ours.keys() != theirs.keys() and len(ours) == len(theirs) == 1
    if is_renamed:  # Paired whatever their names, as their protocols are.
        theirs = dict(zip(ours, theirs.values(), strict=True))
    rankings = []
    for benchmark, entries in ours.items():
        shared = [system for system in entries if system in theirs.get(benchmark, ())]
        if len(shared) < 2:
            continue
        before = _places(a, [entries[system] for system in shared])
        after = _places(b, [theirs[benchmark][system] for system in shared])
        changes = [
            RankChange(system=system, a=one, b=other, beyond_intervals=_are_apart(one, other))
            for system, one, other in zip(shared, before, after, strict=True)
            if one.rank != other.rank
        ]
        changes.sort(key=lambda c: (not c.beyond_intervals, -abs(c.a.rank - c.b.rank), c.b.rank))
        said = _summary(None if is_renamed else benchmark, len(shared), changes)
        rankings.append(
            Ranking(benchmark=benchmark, systems=len(shared), summary=said, changes=changes)
        )
    return rankings


def _by_benchmark(card: Card) -> dict[str | None, dict[str, Entry]]:
    """Of several reports of one system, the one with the most trials stands."""
    found: dict[str | None, dict[str, Entry]] = {}
    for entry in sorted(card.results, key=lambda e: (e.benchmark or "", e.trials)):
        if entry.score is not None and not entry.is_control:
            found.setdefault(entry.benchmark, {})[entry.system] = entry
    return found


def _places(card: Card, entries: list[Entry]) -> list[Place]:
    """A card's own intervals come from paired tasks, but hold only for all that it ranks."""
    own = {s.system: s.agent_rank_interval or s.rank_interval for s in card.report.systems}
    is_whole = len(entries) == len(card.results) and not card.unranked
    scores = [round(entry.score or 0, 12) for entry in entries]
    known = [entry.score_interval for entry in entries if entry.score_interval]
    places = []
    for entry, score in zip(entries, scores, strict=True):
        interval = own.get(entry.system) if is_whole else None
        if not interval and (ends := entry.score_interval):
            above, below = sum(k[0] > ends[1] for k in known), sum(k[1] < ends[0] for k in known)
            interval = 1 + above, len(entries) - below
        rank = 1 + sum(other > score for other in scores)
        places.append(Place(rank=rank, rank_interval=interval, score=score, tasks=entry.tasks))
    return places


def _are_apart(a: Place, b: Place) -> bool | None:
    if not (a.rank_interval and b.rank_interval):
        return None
    return a.rank_interval[1] < b.rank_interval[0] or b.rank_interval[1] < a.rank_interval[0]


def _summary(benchmark: str | None, systems: int, changes: list[RankChange]) -> str:
    said = f"{len(changes) or 'none'} of the {systems:,} systems that both cards have changed rank"
    said = f"On {benchmark}, {said}" if benchmark else said.capitalize()
    if clear := [f"{c.system} ({c.a.rank} to {c.b.rank})" for c in changes if c.beyond_intervals]:
        return f"{said}. Beyond their rank intervals: {first_few(clear, 5)}."
    if any(change.beyond_intervals is None for change in changes):
        return f"{said}. Some have no interval, so it is unknown whether that is chance."
    return f"{said}{', but none beyond its rank intervals' * bool(changes)}."
