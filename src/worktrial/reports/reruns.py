"""Whether two sets of trials of the same tasks agree within the noise."""

from typing import Literal

import polars as pl

from worktrial.core.errors import InputError, first_few
from worktrial.core.lock import Lock, LockedTrial
from worktrial.core.records import PASS_MARK, Record
from worktrial.core.units import plural
from worktrial.reports.comparison import Comparison, comparison_of
from worktrial.results.columns import TRIALS
from worktrial.stats.scores import Interval

Verdict = Literal["identical", "agrees", "differs", "unknown"]


class Agreement(Record):
    """The scores are over the tasks that have one both times. `difference` is new less old."""

    system: str
    verdict: Verdict
    summary: str
    trials: int = 0  # That were graded both times.
    changed: int = 0  # Those of them with another grade.
    lost: int = 0  # Trials that had a score then, and got none or could not be run now.
    before: float | None = None
    after: float | None = None
    difference: float | None = None
    interval: Interval | None = None


def gap_between(a: pl.DataFrame, b: pl.DataFrame) -> Comparison | None:
    """A's score less B's, whatever their systems are called. None if they share no graded task."""
    both = pl.concat([a.with_columns(system=pl.lit("a")), b.with_columns(system=pl.lit("b"))])
    try:
        return comparison_of(both, "a", "b")
    except InputError:
        return None


def frame_of_lock(trials: list[LockedTrial]) -> pl.DataFrame:
    schema = {name: TRIALS[name] for name in LockedTrial._fields}
    frame = pl.DataFrame(trials, schema, orient="row")
    frame = frame.with_columns(passed=pl.col("score") > PASS_MARK)
    return pl.concat([pl.DataFrame(schema=TRIALS), frame], how="diagonal")


def agreements(before: Lock, after: Lock) -> list[Agreement]:
    gone = {task.id for task in before.tasks} - {task.id for task in after.tasks}
    return [
        _agreement(
            system.name,
            gone,
            *([t for t in lock.trials if t.system == system.name] for lock in (before, after)),
        )
        for system in before.systems
    ]


def _agreement(
    system: str, gone: set[str], before: list[LockedTrial], after: list[LockedTrial]
) -> Agreement:
    scores = {trial[:-1]: trial.score for trial in after}
    # One that an early stop skipped this time is in neither list.
    pairs = [
        (trial, scores.get(trial[:-1]))
        for trial in before
        if trial.score is not None and (trial[:-1] in scores or trial.task in gone)
    ]
    graded = [(trial, new) for trial, new in pairs if new is not None]
    changed = [trial.task for trial, new in graded if abs((trial.score or 0) - new) > 1e-9]
    lost = len(pairs) - len(graded)
    gap = gap_between(frame_of_lock(after), frame_of_lock(before)) if before and after else None
    if gap is None:
        told = "No task has a score both times."
        return Agreement(system=system, verdict="unknown", summary=told, lost=lost)
    # The tasks are the same, so only repeats are noise. Without repeats, tasks stand in for them.
    low, high = gap.interval_these_tasks or gap.interval
    verdict: Verdict = "agrees" if low <= 0 <= high else "differs"
    moved = f"The score moved by {gap.difference:+.2f} (95%: {low:+.2f} to {high:+.2f})"
    summary = f"{moved}, which {'chance can' if verdict == 'agrees' else 'chance cannot'} explain."
    if changed:
        tasks = first_few(list(dict.fromkeys(changed)))
        summary += f" {len(changed):,} of {plural(len(graded), 'grade')} changed, in {tasks}."
    elif graded and not round(gap.difference, 9):
        verdict, summary = "identical", f"Each of {plural(len(graded), 'grade')} is the same."
    if lost:
        verdict = "differs" if verdict == "differs" else "unknown"
        summary += f" That leaves out {plural(lost, 'trial')} with a score then and none now."
    return Agreement(
        system=system,
        verdict=verdict,
        summary=summary,
        trials=len(graded),
        changed=len(changed),
        lost=lost,
        before=gap.score_b,
        after=gap.score_a,
        difference=gap.difference,
        interval=(low, high),
    )
