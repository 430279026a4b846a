"""Each system's score within each budget, and the figures that sum its curve up."""

import re
from math import isfinite, log10
from typing import Annotated, Literal

import numpy as np
import polars as pl

from worktrial.contrib.analyses.curves.reach import (
    Figure,
    Reach,
    Regression,
    reach_of,
    regressions_of,
    share,
)
from worktrial.contrib.analyses.curves.steps import (
    PLATEAU,
    Steps,
    Submissions,
    any_of_k,
    onset_and_plateau,
    submissions_of,
)
from worktrial.plugins import Graded, InputError, Loaded, Option
from worktrial.plugins.records import Record
from worktrial.plugins.results import Counted, Floats, Interval, bounds_over_tasks, refuse_past

Against = Literal["tokens", "cost"]
MAX_SYSTEMS = 500
_POINTS = 80
_WIDTHS = (1, 2, 5, 10)
_FEWEST_CARD_TASKS = 5


class Curve(Record):
    """One entry for each of the analysis's `budgets`."""

    scores: list[float]
    intervals: list[Interval]


class Iteration(Record):
    by_submission: list[float]  # The best score so far, after each number of submissions.
    gain: Figure
    ratio: float | None
    k90: int | None


class Effort(Counted):
    feedback: str | None
    best: Curve
    first: Curve
    last: Curve
    cheapest_pass: Curve | None
    score_at_cap: Figure
    uplift: Figure
    growth_at_cap: Figure
    plateau: bool
    onset: float | None
    post_onset_slope: Figure | None
    reach: Figure | None
    reliability: Figure | None
    efficiency: Figure | None
    iteration: Iteration | None
    pass_at_k_sharing_cap: dict[int, Figure]
    parallel_gain: Figure | None


class Curves(Record):
    systems: list[Effort]
    against: Against
    budgets: list[float]
    cap: float
    customary: float
    efficiency_in: str
    regressions: list[Regression]
    left_out: list[str]  # Systems that are not known to have spent anything.
    warnings: list[str]


def curves_of(
    results: Loaded,
    *,
    against: Annotated[Against | None, Option("The budget (tokens, if they are known).")] = None,
    cap: Annotated[
        float | None, Option("The largest budget (the limit, or the most spent).")
    ] = None,
    customary: Annotated[
        float | None, Option("The budget that uplift starts at (a tenth of it).")
    ] = None,
) -> Curves:
    """Show how the score grows with the tokens or the money spent."""
    graded = Graded(results.some_trials())
    against = against or ("tokens" if (graded.frame["tokens"] > 0).any() else "cost")
    scored = set(graded.frame["system"])
    column = _keep_known(graded, against)
    left_out = sorted(scored - set(graded.frame["system"]))
    graded.split_by(["feedback"])
    refuse_past(graded.frame["system"].n_unique(), MAX_SYSTEMS, "systems")
    graded.warn_of_different_tasks()
    parts = graded.by_system()
    made = [submissions_of(trials, column) for trials in parts]
    spends = np.concatenate([each.rows["spend"].to_numpy() for each in made])
    cap = _budget("--cap", cap, max(spends.max(), _largest_limit(graded.frame, column)), 1e15)
    customary = _budget("--customary", customary, cap / 10, cap)
    least = min(spends[spends > 0].min(initial=cap) / 1.5, cap / 10)
    budgets = np.geomspace(least, cap, _POINTS)
    counted_in = "output_tokens" if graded.frame["output_tokens"].null_count() == 0 else column
    reaches = [
        reach_of(trials, each.passes().best(), cap, counted_in)
        for trials, each in zip(parts, made, strict=True)
    ]
    systems = [
        _effort(graded.counted(trials), trials["feedback"][0], each, reach, budgets, customary)
        for trials, each, reach in zip(parts, made, reaches, strict=True)
    ]
    return Curves(
        systems=sorted(systems, key=lambda s: -s.score_at_cap.value),
        against=against,
        budgets=budgets.tolist(),
        cap=cap,
        customary=customary,
        efficiency_in=counted_in,
        regressions=regressions_of(reaches),
        left_out=left_out,
        warnings=graded.warnings,
    )


def _keep_known(graded: Graded, against: str) -> str:
    """An agent that calls no model has no curve."""
    column = "tokens" if against == "tokens" else "cost_usd"
    spends = (pl.col(column) > 0).any().over("system")
    mend = "Curves need tokens or cost_usd. Name a table's column as with --column tokens=COLUMN."
    lacking = "a count of tokens" if against == "tokens" else "a cost"
    graded.keep(pl.col(column).is_not_null() & spends, lacking, mend)
    return column


def _largest_limit(frame: pl.DataFrame, column: str) -> float:
    texts = frame["limits"].drop_nulls().unique()
    found = (re.search(rf"\b{column}=(\d{{1,15}}(\.\d+)?)( |$)", text) for text in texts)
    return max((float(match[1]) for match in found if match), default=0)


def _budget(flag: str, given: float | None, default: float, most: float) -> float:
    if given is not None and not (isfinite(given) and 1e-9 < given <= most):
        raise InputError(f"{flag} {given:g}: give a budget above 0 and up to {most:g}.")
    return float(given or default or 1)


def _effort(
    counted: Counted,
    feedback: str | None,
    made: Submissions,
    reach: Reach,
    budgets: Floats,
    customary: float,
) -> Effort:
    best, passes, cap = made.best(), made.passes(), budgets[-1]
    at_cap = best.means(cap)
    growth = share(at_cap - best.means(cap / 2), scale=1 / log10(2))
    # Without feedback an agent goes on after a right answer, so what it spent says little.
    has_card = feedback != "none" and counted.tasks >= _FEWEST_CARD_TASKS
    onset, plateau = onset_and_plateau(best, cap) or (None, None)
    slope = None
    if onset and plateau and plateau >= 2 * onset:  # A shorter rise is a step, and has no slope.
        slope = share(best.means(plateau) - best.means(onset), scale=1 / log10(plateau / onset))
    first_passes = passes.best()
    widths = [k for k in _WIDTHS if k <= first_passes.trials.min()]
    shared = {k: any_of_k(first_passes, k, cap / k) for k in widths}
    return Effort(
        **dict(counted),
        feedback=feedback,
        best=_curve(best, budgets),
        first=_curve(made.first(), budgets),
        last=_curve(made.last(), budgets),
        cheapest_pass=_curve(passes.last().cheapest(), budgets) if has_card else None,
        score_at_cap=share(at_cap),
        uplift=share(at_cap - best.means(customary)),
        growth_at_cap=growth,
        plateau=growth.value < PLATEAU,
        onset=onset,
        post_onset_slope=slope,
        reach=reach.reach,
        reliability=reach.reliability,
        efficiency=reach.efficiency,
        iteration=_iteration(made),
        pass_at_k_sharing_cap={k: share(rates) for k, rates in shared.items()},
        parallel_gain=share(shared[widths[-1]] - shared[1], signed=True) if widths[1:] else None,
    )


def _curve(steps: Steps, budgets: Floats) -> Curve:
    means = (steps.means(budget) for budget in budgets)
    count, totals, squares = np.array([(len(m), m.sum(), m @ m) for m in means]).T
    intervals = np.transpose(bounds_over_tasks(count, totals, squares))
    return Curve(scores=(totals / count).round(6).tolist(), intervals=intervals.round(6).tolist())


def _iteration(made: Submissions) -> Iteration | None:
    by_number = made.by_number()
    if len(by_number) == 1:
        return None
    scores = np.mean(by_number, axis=1)
    gains = scores - scores[0]
    return Iteration(
        by_submission=scores.tolist(),
        gain=share(by_number[-1] - by_number[0]),
        ratio=scores[-1] / scores[0] if scores[0] else None,
        k90=1 + np.argmax(gains >= 0.9 * gains[-1] - 1e-12) if gains[-1] else None,
    )
