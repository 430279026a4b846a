"""Two systems side by side, on the tasks for which both have a score."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from worktrial.core.errors import InputError
from worktrial.core.records import Record
from worktrial.core.units import plural
from worktrial.reports.cautions import by_harm, cautions, cautions_on_labels
from worktrial.reports.corrected import Correction
from worktrial.reports.standings import Standing, corrected_standings, standings_of
from worktrial.reports.tally import Tally, column_named, grouped_by
from worktrial.results.sources import without_skipped
from worktrial.stats.correction import widened
from worktrial.stats.differences import interval_of_difference, tasks_to_settle
from worktrial.stats.scores import Interval, Numbers, fixed_half_width, noise_terms

_MOSTLY = 0.9


class TaskGap(Record):
    benchmark: str | None
    task: str | None
    score_a: float
    score_b: float
    trials_a: int
    trials_b: int
    difference: float


class GroupDifference(Record):
    """On the shared tasks that have one value in the column of `--by`."""

    value: str | None
    tasks: int
    score_a: float
    score_b: float
    difference: float
    interval: Interval
    interval_these_tasks: Interval | None
    uncorrected: bool  # It has too few labels, though the whole has enough.


class Comparison(Record):
    """Each difference is A's score less B's."""

    system_a: str
    system_b: str
    tasks: int
    score_a: float
    score_b: float
    difference: float
    interval: Interval  # For tasks like these, as is the verdict.
    interval_these_tasks: Interval | None
    corrected: bool = False  # By people's labels. Single tasks' figures stay the judge's.
    verdict: Literal["a", "b", "undecided"]
    more_tasks: int | None
    summary: str
    a_better: int
    b_better: int
    differing_tasks: list[TaskGap]  # From the most in A's favour to the most in B's.
    cluster: str | None
    warnings: list[str]
    standings: list[Standing] = Field(default_factory=list)  # Of A and B, on the shared tasks.
    by: str | None = None
    groups: list[GroupDifference] = Field(default_factory=list)


def comparison_of(
    frame: pl.DataFrame, a: str, b: str, cluster: str | None = None, by: str | None = None
) -> Comparison:
    by = by and column_named(frame, by, "--by")
    cluster = cluster and column_named(frame, cluster, "--cluster")
    frame, skipped = without_skipped(frame)
    tally, pair = tally_of_pair(frame, a, b, cluster)
    a, b = (tally.systems[number] for number in pair)
    tasks, cells = shared_cells(tally, pair)
    means, trials = tally.scores.means[cells], tally.scores.counts[cells]
    gaps, groups = (means[0] - means[1]).round(12), tally.groups(tasks)
    # Only the shared tasks count, so only their labels do.
    correction = Correction(_of_tasks(tally, tasks, cluster))
    figures = _figures(correction, a, b)
    gap, (low, high) = figures.difference, figures.interval
    verdict: Literal["a", "b", "undecided"] = "a" if low > 0 else "b" if high < 0 else "undecided"
    more = (
        tasks_to_settle(gaps, groups) if verdict == "undecided" and not correction.applies else None
    )
    order = np.argsort(-gaps, kind="stable")
    order = order[gaps[order] != 0]
    differing = [
        dict(zip(TaskGap.model_fields, (*name, *means[:, n], *trials[:, n], gaps[n]), strict=True))
        for name, n in zip(tally.task_names(tasks[order]), order, strict=True)
    ]
    return Comparison(
        system_a=a,
        system_b=b,
        **figures._asdict(),
        corrected=correction.applies,
        verdict=verdict,
        more_tasks=more,
        summary=_in_words(a, b, gap, (low, high), _what_would_settle(more, correction)),
        a_better=(gaps > 0).sum(),
        b_better=(gaps < 0).sum(),
        differing_tasks=list(map(TaskGap.model_validate, differing)),
        cluster=cluster,
        warnings=_warnings(tally, correction, len(tasks), skipped),
        standings=sorted(_standings(correction), key=lambda standing: standing.system != a),
        by=by,
        groups=list(_groups(correction, a, b, cluster, by)) if by else [],
    )


def _groups(
    whole: Correction, a: str, b: str, cluster: str | None, by: str
) -> Iterator[GroupDifference]:
    for value, part in grouped_by(whole.as_judged.frame, by):
        tally = Tally(part, cluster)
        if len(tasks := _graded_for_both(tally)):
            own = Correction(_of_tasks(tally, tasks, cluster))
            left = whole.applies and bool(own.judged) and not own.applies
            figures = _figures(own, a, b)._asdict()
            yield GroupDifference(value=value, uncorrected=left, **figures)


def tally_of_pair(
    frame: pl.DataFrame, a: str, b: str, cluster: str | None = None
) -> tuple[Tally, list[int]]:
    """Of these two systems alone, with their numbers in it."""
    everyone = Tally(frame.unique("system", maintain_order=True))
    a, b = (everyone.systems[everyone.system_named(name)] for name in (a, b))
    if a == b:
        raise InputError(f"'{a}' is named twice. Give two different systems.")
    tally = Tally(frame.filter(pl.col("system").is_in([a, b])), cluster)
    return tally, [tally.systems.index(a), tally.systems.index(b)]


def shared_cells(tally: Tally, pair: list[int]) -> tuple[Numbers, Numbers]:
    """The tasks for which both have a score, and a row of their cells for each of the two."""
    graded = [np.flatnonzero((tally.system == n) & (tally.scores.counts > 0)) for n in pair]
    tasks, in_a, in_b = np.intersect1d(
        tally.task[graded[0]], tally.task[graded[1]], return_indices=True
    )
    if not len(tasks):
        mend = "Run both on the same tasks."
        if not tally.tasks_are_named:
            mend = "Say which column names the task, with --column task=COLUMN."
        raise InputError(f"{' and '.join(tally.systems)} have no graded task in common. {mend}")
    return tasks, np.array([graded[0][in_a], graded[1][in_b]])


def _of_tasks(tally: Tally, tasks: Numbers, cluster: str | None) -> Tally:
    if len(tasks) == tally.task_count:
        return tally
    return Tally(tally.frame.filter(np.isin(tally.task_of_row, tasks)), cluster)


def _standings(correction: Correction) -> list[Standing]:
    if correction.applies:
        return corrected_standings(correction, {})
    return standings_of(correction.as_judged, {})


class Difference(NamedTuple):
    tasks: int
    score_a: float
    score_b: float
    difference: float
    interval: Interval
    interval_these_tasks: Interval | None
    cost_a: float  # Of a trial, on those tasks. NaN unless both costs are mostly known.
    cost_b: float


def difference_of(frame: pl.DataFrame, cluster: str | None, a: str, b: str) -> Difference | None:
    """The figures of `comparison_of` alone. None if they have no graded task in common."""
    tally = Tally(frame.filter(pl.col("system").is_in([a, b])), cluster)
    tasks = _graded_for_both(tally)
    return _figures(Correction(_of_tasks(tally, tasks, cluster)), a, b) if len(tasks) else None


def _graded_for_both(pair: Tally) -> Numbers:
    return np.flatnonzero(np.bincount(pair.task, pair.scores.counts > 0) == 2)


def _figures(correction: Correction, a: str, b: str) -> Difference:
    tally = correction.tally if correction.applies else correction.as_judged
    tasks, cells = shared_cells(tally, [tally.systems.index(a), tally.systems.index(b)])
    means, trials = tally.scores.means[cells], tally.scores.counts[cells]
    gaps = (means[0] - means[1]).round(12)
    gap, like = float(gaps.mean()), interval_of_difference(gaps, tally.groups(tasks))
    these = _for_these_tasks(gap, trials, tally.scores.variances[cells])
    if correction.applies:
        one, other = (correction.scores[1][name] for name in (a, b))
        like = widened(gap, like, one.like_these(), other.like_these()[::-1], least=-1)
        these = these and widened(
            gap, these, one.these_tasks(), other.these_tasks()[::-1], least=-1
        )
    return Difference(
        len(tasks), means[0].mean(), means[1].mean(), gap, like, these, *_costs(tally, cells)
    )


def _costs(tally: Tally, cells: Numbers) -> tuple[float, float]:
    costs = tally.amounts("cost_usd").means[cells]
    known = costs[:, ~np.isnan(costs).any(axis=0)]
    is_enough = known.size >= _MOSTLY * costs.size
    return (known[0].mean(), known[1].mean()) if is_enough else (np.nan, np.nan)


def _for_these_tasks(gap: float, trials: Numbers, variances: Numbers) -> Interval | None:
    half = float(np.hypot(*fixed_half_width(noise_terms(trials, variances).sum(axis=2))))
    return None if np.isnan(half) else (max(gap - half, -1.0), min(gap + half, 1.0))


def _in_words(a: str, b: str, gap: float, interval: Interval, settle: str) -> str:
    ahead, behind, sign = (a, b, 100) if gap >= 0 else (b, a, -100)
    least, most = sorted(sign * end for end in interval)
    if least > 0:
        return (
            f"{ahead} is better than {behind} on tasks like these, by {sign * gap:.1f} points "
            f"(95%: {least:.1f} to {most:.1f})."
        )
    lead = f"{ahead} leads by {sign * gap:.1f} points" if round(gap, 12) else "They are level"
    return (
        f"Undecided. {lead}, but on tasks like these {ahead} could be {-least:.1f} points worse "
        f"than {behind} or {most:.1f} better (95%). {settle}"
    )


def _what_would_settle(more: int | None, correction: Correction) -> str:
    if correction.applies:
        left = any(any(uncertainty.room) for uncertainty in correction.scores[1].values())
        return f"More {'labels, and more ' * left}tasks{',' * left} would narrow that."
    if more:
        return f"If the gap is as it seems, about {plural(more, 'more task')} would settle it."
    return "No number of tasks is likely to part them, if the gap is as small as it seems."


def _warnings(
    tally: Tally, correction: Correction, shared: int, skipped: dict[str, int]
) -> list[str]:
    standings = sorted(standings_of(tally, skipped), key=lambda s: -(s.score or 0))
    found = [*cautions_on_labels(correction), *cautions(tally, standings, paired=True)]
    warnings = [caution.text for caution in by_harm(found)]
    if left_out := tally.task_count - shared:
        warnings.append(f"Left out {plural(left_out, 'task')} on which they are not both graded.")
    if any(s.skipped or "pending" in s.missing_by_cause for s in standings):
        warnings.append(
            "This interval is for one look at a finished run. If the scores had a say in when the "
            "run ended, go by the verdict of `stop_when` or `analyze stopping`."
        )
    return warnings
