"""The verdict on one measure: the score, the cost, the time or the serious failures."""

from functools import partial
from math import isfinite

import polars as pl

from worktrial.reports.gate.options import Measure
from worktrial.reports.gate.pairing import BASELINE, SOURCE, Pair
from worktrial.reports.gate.report import MeasureChange, Outcome
from worktrial.stats.gate import (
    Estimator,
    Sample,
    Verdict,
    gain_in_score,
    repeats_to_settle,
    saving,
    verdict_of,
)

COLUMNS: dict[Measure, str] = {
    "score": "score",
    "cost": "cost_usd",
    "time": "seconds",
    "serious": "serious_failures",
}
MIN_SECONDS = 0.05  # Below this, a time says more of the machine's load than of the agent.
AMOUNTS = ("cost", "time")  # They have no upper bound, and change by a share of the baseline's.


def change_in(
    measure: Measure, pair: Pair, margin: float, risk: float, *, strict: bool
) -> MeasureChange:
    """With `strict`, undecided fails too."""
    figure = pl.col(COLUMNS[measure])
    if measure == "time":
        figure = figure.clip(MIN_SECONDS)
    # A trial free of serious failures is like one that passes.
    now, was = pair.samples(figure == 0 if measure == "serious" else figure)
    estimator: Estimator = saving if measure in AMOUNTS else gain_in_score
    if corrected := measure == "score" and pair.correction.applies:
        (now, was), uncertainties = pair.corrected_samples(), pair.correction.scores[1]
        estimator = partial(
            gain_in_score, labelled=(uncertainties[SOURCE], uncertainties[BASELINE])
        )
    gain = estimator(now, was, risk)
    verdict = verdict_of(gain, margin)
    is_open = verdict == "undecided"
    more: tuple[int | None, int | None] = None, None
    if is_open and not (now.unknown or was.unknown or corrected):
        more = repeats_to_settle(estimator, now, was, risk, margin)
    hides_fall = is_open and bool(now.unknown)
    if is_open and was.unknown and not now.unknown:
        at_best = was.filled(0 if measure in AMOUNTS else 1)
        hides_fall = verdict_of(estimator(now, at_best, risk), margin) == "worse"
    low, high = gain if measure == "score" else (0.0 - gain[1], 0.0 - gain[0])
    before, after, difference = _figures(measure, now, was)
    return MeasureChange(
        measure=measure,
        baseline=before,
        current=after,
        difference=difference,
        interval=(low, high if isfinite(high) else None),
        margin=margin,
        corrected=corrected,
        verdict=verdict,
        outcome=_outcome(verdict, strict=strict, hides_fall=hides_fall),
        unknown=now.unknown,
        baseline_unknown=was.unknown,
        more_repeats=more[0],
        more_repeats_of_both=more[1],
    )


def _figures(
    measure: Measure, now: Sample, was: Sample
) -> tuple[float | None, float | None, float | None]:
    """Before, after and the change, on the tasks for which both sides have the figure."""
    if not (both := now.has_known & was.has_known).any():
        return None, None, None
    before, after = (float(side.known_of(both).means.mean()) for side in (was, now))
    if measure == "serious":
        before, after = 1 - before, 1 - after
    if measure not in AMOUNTS or after == before:
        return before, after, round(after - before, 12) + 0.0
    return before, after, round(after / before - 1, 12) + 0.0 if before else None


def _outcome(verdict: Verdict, *, strict: bool, hides_fall: bool) -> Outcome:
    if verdict == "worse" or (strict and verdict == "undecided"):
        return "failed"
    return "incomplete" if hides_fall else "passed"
