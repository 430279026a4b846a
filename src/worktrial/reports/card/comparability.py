"""The comparability signal: whether two reports of one model on one benchmark agree."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from math import hypot
from pathlib import Path
from typing import Literal

import polars as pl

from worktrial.core.lock import Lock
from worktrial.core.records import Record
from worktrial.reports.card.entries import Entry
from worktrial.reports.differences import (
    Difference,
    differences_of_locks,
    differences_of_protocols,
    differences_of_systems,
)
from worktrial.reports.reruns import gap_between
from worktrial.results.parts import Part
from worktrial.stats.scores import Interval

NOTABLE_GAP = 0.05  # Evaluation Cards' own threshold.

Verdict = Literal["close", "within_noise", "differs", "differs_noise_unknown"]


class Comparability(Record):
    """The highest and the lowest of a model's reports."""

    model: str
    benchmark: str | None
    reports: int
    highest: str
    lowest: str
    gap: float
    gap_interval: Interval | None
    verdict: Verdict
    across_parties: bool
    differences: list[Difference]


def comparability(
    frame: pl.DataFrame, parts: Sequence[Part], entries: Sequence[Entry], locks: Mapping[Path, Lock]
) -> list[Comparability]:
    groups: dict[tuple[str, str | None], list[tuple[float, Entry, Part]]] = defaultdict(list)
    for entry, part in zip(entries, parts, strict=True):
        if entry.score is not None and not (entry.cut_short and entry.trials):
            model = entry.protocol.model or entry.system
            groups[model, entry.benchmark].append((entry.score, entry, part))
    found = []
    for (model, benchmark), reports in groups.items():
        if len(reports) < 2:
            continue
        reports.sort(key=lambda report: -report[0])
        (top, high, high_part), (bottom, low, low_part) = reports[0], reports[-1]
        gap, interval = top - bottom, unpaired(top, high.score_interval, bottom, low.score_interval)
        if high.tasks and low.tasks:
            if paired := gap_between(frame[high_part.rows], frame[low_part.rows]):
                if paired.tasks == high.tasks == low.tasks:
                    interval = paired.interval
            elif benchmark is None:  # Nothing says that these are results of the same work.
                continue
        interval = interval and widened(gap, interval, len(reports))
        found.append(
            Comparability(
                model=model,
                benchmark=benchmark,
                reports=len(reports),
                highest=_named(high, high_part),
                lowest=_named(low, low_part),
                gap=gap,
                gap_interval=interval,
                verdict=_verdict(gap, interval),
                across_parties=len({e.protocol.organization for _, e, _ in reports} - {None}) > 1,
                differences=_of_locks(model, high_part, low_part, locks)
                or differences_of_protocols(model, high.protocol, low.protocol),
            )
        )
    return found


def _of_locks(model: str, a: Part, b: Part, locks: Mapping[Path, Lock]) -> list[Difference]:
    one, other = locks.get(a.origin.path), locks.get(b.origin.path)
    if one is None or other is None:
        return []
    first, second = (
        next(system.name for system in lock.systems if system.digest == part.system_key)
        for lock, part in ((one, a), (other, b))
    )
    systems = differences_of_systems(model, one, other, (first, second))
    return systems + differences_of_locks(one, other)


def _named(entry: Entry, part: Part) -> str:
    where = entry.protocol.organization or part.origin.path.name
    return entry.system + (f" ({where})" if where else "")


def unpaired(
    top: float, high: Interval | None, bottom: float, low: Interval | None
) -> Interval | None:
    """Newcombe's interval for a difference, from the two scores' own."""
    if high is None or low is None:
        return None
    (high_from, high_to), (low_from, low_to) = high, low
    gap = top - bottom
    return gap - hypot(top - high_from, low_to - bottom), gap + hypot(
        high_to - top, bottom - low_from
    )


def widened(gap: float, interval: Interval, reports: int) -> Interval:
    """The two were picked for being furthest apart, which chance alone widens as reports add up."""
    factor = widening(reports)
    low, high = (gap + (end - gap) * factor for end in interval)
    return max(low, -1.0), min(high, 1.0)


def _verdict(gap: float, interval: Interval | None) -> Verdict:
    if round(gap, 12) <= NOTABLE_GAP:
        return "close"
    if interval is None:
        return "differs_noise_unknown"
    return "differs" if interval[0] > 0 else "within_noise"


@cache
def widening(reports: int) -> float:
    """How much wider the range of so many normal draws is than that of two, at 95% (Tukey)."""
    if reports == 2:
        return 1.0
    from scipy.stats import studentized_range

    many, two = studentized_range.ppf(0.95, [reports, 2], float("inf"))
    return float(many / two)
