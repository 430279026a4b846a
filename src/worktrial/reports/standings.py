"""One system's standing: its scores, what they rest on, what they cost, and how they were got."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from worktrial.core.errors import first_few
from worktrial.core.records import Record
from worktrial.reports.corrected import Correction
from worktrial.reports.tally import Amounts, Tally
from worktrial.results.columns import AWAITS_PEOPLE
from worktrial.stats.correction import widened
from worktrial.stats.scores import (
    Interval,
    Numbers,
    all_of_k,
    interval_for_these_tasks,
    interval_of_amount,
    interval_over_tasks,
)

MAX_K = 100
_SUMMED = (
    *("broke_grader", "broke_sandbox", "saw_canary", "untried_judge", "cut_off"),
    *("request_refused", "no_answer", "outdated_grade"),
)
_LABELS = ("harness", "harness_version", "model", "user_model", "feedback", "protocol")
# The controls: harnesses that are no contestants, and what each is for.
BASELINES = {
    "oracle": "runs each task's own solution, to show that the task can be done",
    "noop": "does nothing, to show what that earns",
}
# A system may have any name, and a table may not say its harness.
IS_BASELINE = pl.coalesce("harness", "system").is_in(list(BASELINES))


class Standing(Record):
    """`tasks` and `trials` count missing ones, but not skipped ones. Scores rest on graded ones."""

    system: str
    control: bool = False  # One of `BASELINES`.
    tasks: int = 0
    tasks_graded: int = 0
    trials: int = 0
    missing: int = 0
    missing_by_cause: dict[str, int] = Field(default_factory=dict)  # Such as a fault, or labels.
    skipped: int = 0
    score: float | None = None
    score_interval: Interval | None = None  # For tasks like these, as are all but the next.
    score_interval_these_tasks: Interval | None = None
    score_bounds: Interval = (0, 1)  # If every missing trial had scored 0, or 1.
    pass_rate: float | None = None
    pass_rate_interval: Interval | None = None
    judge_score: float | None = None  # Only if people's `labels` correct the figures above.
    labels: int = 0
    rank_interval: tuple[int, int] | None = None  # Among all, and so with the controls.
    agent_rank_interval: tuple[int, int] | None = None  # Without them. Reports show this one.
    pass_at_k: dict[int, float] = Field(default_factory=dict)
    pass_all_k: dict[int, float] = Field(default_factory=dict)
    serious_failures: int | None = None  # Trials in which a serious check fell short.
    untried_judge: int = 0  # Grades by a judge that was not tried on controls.
    saw_canary: int = 0  # Trials that wrote a task's canary.
    stops: dict[str, int] = Field(default_factory=dict)  # Of the graded trials.
    broke_grader: int = 0
    broke_sandbox: int = 0
    cut_off: int = 0
    safety_blocks: int = 0  # Graded trials in which a safety filter stopped a call.
    request_refused: int = 0  # Graded trials that ended on a request that was turned down.
    no_answer: int = 0  # Replies in which none could be found.
    split_criteria: int = 0  # Trials with one on which a panel of judges disagreed.
    misquotes: int = 0  # Trials in which a judge quoted what is not in the work.
    outdated_grade: int = 0  # Grades by a check that has been mended since.
    answered_by: dict[str, int] = Field(default_factory=dict)  # Graded trials, by the model named.
    tokens: int | None = None
    cost_usd: float | None = None  # None unless that of every trial that ran is known.
    known_cost_usd: float | None = None  # What the `trials_with_cost` cost, of the `trials_run`.
    trials_with_cost: int = 0
    trials_with_tokens: int = 0
    trials_run: int = 0
    judge_cost_usd: float | None = None
    user_cost_usd: float | None = None
    cost_per_trial_usd: float | None = None  # Like the score, a mean of task means.
    cost_per_trial_interval: Interval | None = None
    cost_per_pass_usd: float | None = None
    tokens_per_trial: float | None = None
    seconds_per_trial: float | None = None
    on_frontier: bool | None = None
    estimated: bool = False
    harness: str | None = None
    harness_version: str | None = None
    model: str | None = None
    user_model: str | None = None
    feedback: str | None = None
    protocol: str | None = None
    first_date: str | None = None
    last_date: str | None = None
    release_date: str | None = None
    deterministic: bool | None = None
    scripted: bool = False
    isolated: bool | None = None
    reset: bool | None = None


def contestants_among(standings: Sequence[Standing]) -> list[Standing]:
    return [standing for standing in standings if not standing.control]


def controls_last(standings: Sequence[Standing]) -> list[Standing]:
    return sorted(standings, key=lambda standing: standing.control)


def standings_of(tally: Tally, skipped: dict[str, int]) -> list[Standing]:
    """In the tally's order, and not yet ranked."""
    passes = tally.amounts("passed")
    spent = {
        column: tally.amounts(column)
        for column in ("cost_usd", "tokens", "seconds")
        if tally.frame[column].count()
    }
    by_variant = tally.by_variant(passes, "passed")
    details = _details(tally.frame)
    standings = []
    for number, name in enumerate(tally.systems):
        cells = tally.cells_of(number)
        fields = _scores(tally, passes, cells) | _of_k(*by_variant, cells) | details[name]
        fields |= _spending(spent, cells, fields.pop("ran"), fields.get("pass_rate"))
        fields["control"] = (fields["harness"] or name) in BASELINES
        standings.append(Standing(system=name, skipped=skipped.get(name, 0), **fields))
    return standings


def corrected_standings(correction: Correction, skipped: dict[str, int]) -> list[Standing]:
    """What needs single trials' passes is left out, since predictions have none."""
    judged, standings = correction.as_judged, standings_of(correction.tally, skipped)
    for number, s in enumerate(standings):
        if s.system not in correction.judged:
            continue
        assert s.score is not None and s.score_interval
        assert s.pass_rate is not None and s.pass_rate_interval
        score, passes = correction.scores[1][s.system], correction.passes[1][s.system]
        these = s.score_interval_these_tasks
        fields = {
            "score_interval": widened(s.score, s.score_interval, score.like_these()),
            "score_interval_these_tasks": these and widened(s.score, these, score.these_tasks()),
            "pass_rate_interval": widened(s.pass_rate, s.pass_rate_interval, passes.like_these()),
            "judge_score": float(judged.scores.known(judged.cells_of(number)).mean()),
            "labels": score.labels,
        }
        standings[number] = s.model_copy(
            update=fields | ({"pass_at_k": {}, "pass_all_k": {}} if any(score.room) else {})
        )
    return standings


def _scores(tally: Tally, passes: Amounts, cells: slice) -> dict[str, Any]:
    planned, graded = tally.planned[cells], tally.scores.counts[cells]
    totals, known = tally.scores.totals[cells], graded > 0
    fields = {
        "tasks": len(planned),
        "tasks_graded": known.sum(),
        "trials": planned.sum(),
        "missing": (planned - graded).sum(),
        "score_bounds": (
            (totals / planned).mean(),
            ((totals + (planned - graded)) / planned).mean(),
        ),
    }
    if not known.any():
        return fields
    means, rates, trials = tally.scores.known(cells), passes.known(cells), graded[known]
    variances, groups = tally.scores.variances[cells][known], tally.groups(tally.task[cells][known])
    return fields | {
        "score": means.mean(),
        "score_interval": interval_over_tasks(means, groups),
        "score_interval_these_tasks": interval_for_these_tasks(means, trials, variances),
        "pass_rate": rates.mean(),
        "pass_rate_interval": interval_over_tasks(rates, groups),
    }


def _of_k(passes: Amounts, cell_of: Numbers, cells: slice) -> dict[str, Any]:
    """`passes` are by task and variant, since another variant is no second try at the first."""
    part = slice(*np.searchsorted(cell_of, [cells.start, cells.stop]))
    if not (known := passes.counts[part] > 0).any():
        return {}
    trials, passed = passes.counts[part][known], passes.totals[part][known]
    tasks = cell_of[part][known] - cells.start
    weights, most = 1 / np.bincount(tasks)[tasks], min(trials.min(), MAX_K)
    rates = {
        "pass_at_k": 1 - all_of_k(trials, trials - passed, most, weights),
        "pass_all_k": all_of_k(trials, passed, most, weights),
    }
    return {name: dict(enumerate(np.round(by_k, 12), 1)) for name, by_k in rates.items()}


def _spending(
    spent: dict[str, Amounts], cells: slice, ran: int, pass_rate: float | None
) -> dict[str, Any]:
    known = {name: each for name, each in spent.items() if each.counts[cells].any()}
    fields: dict[str, Any] = {"trials_run": ran} if ran else {"cost_usd": 0.0, "tokens": 0}
    if tokens := known.get("tokens"):
        fields["tokens"] = int(tokens.totals[cells].sum())
        fields["trials_with_tokens"] = tokens.counts[cells].sum()
        fields["tokens_per_trial"] = tokens.known(cells).mean()
    if seconds := known.get("seconds"):
        fields["seconds_per_trial"] = seconds.known(cells).mean()
    if costs := known.get("cost_usd"):
        means, priced = costs.known(cells), costs.counts[cells].sum()
        total = round(costs.totals[cells].sum(), 10)
        fields |= {
            "cost_usd": total if priced >= ran else None,
            "known_cost_usd": total,
            "trials_with_cost": priced,
            "cost_per_trial_usd": round(means.mean(), 10),
            "cost_per_trial_interval": interval_of_amount(means),
            "cost_per_pass_usd": round(means.mean() / pass_rate, 10) if pass_rate else None,
        }
    return fields


def _details(frame: pl.DataFrame) -> dict[str, dict[str, Any]]:
    """What is a plain count or a label. Columns that hold nothing are not gone through."""
    started = pl.col("tries").ne_missing(0)
    wanted = {
        "serious_failures": (pl.col("serious_failures") > 0).sum(),
        "safety_blocks": (pl.col("safety_blocks").filter(pl.col("score").is_not_null()) > 0).sum(),
        **{name: (pl.col(name) > 0).sum() for name in ("split_criteria", "misquotes")},
        "release_date": pl.col("release_date").min().cast(pl.String),
    }
    for name in ("judge_cost_usd", "user_cost_usd"):
        wanted[name] = pl.when(pl.col(name).null_count() == 0).then(pl.col(name).sum().round(10))
    wanted |= {name: pl.col(name).sum() for name in _SUMMED}
    wanted |= {name: pl.col(name).any() for name in ("estimated", "scripted")}
    wanted |= {name: pl.col(name).all() for name in ("deterministic", "isolated", "reset")}
    labels = (*_LABELS, "limits", "date")
    wanted |= {name: pl.col(name).drop_nulls().unique().sort() for name in labels}
    present = {c.name for c in frame if c.count() and not c.dtype.is_nested()}
    sums = frame.group_by("system").agg(
        ran=started.sum() if "tries" in present else pl.len(),
        **{name: expression for name, expression in wanted.items() if name in present},
    )
    details = {row.pop("system"): _labelled(row) for row in sums.iter_rows(named=True)}
    unfinished = pl.when(AWAITS_PEOPLE).then(pl.lit("labels")).when(status="pending").then("status")
    cause = pl.coalesce("fault", unfinished, pl.lit("empty"))
    for key, rows in (
        (
            "missing_by_cause",
            frame.lazy().filter(pl.col("score").is_null()).select("system", cause),
        ),
        *(
            (key, frame.lazy().select("system", column, "score").drop_nulls().drop("score"))
            for key, column in (("stops", "stop"), ("answered_by", "answered_by"))
        ),
    ):
        for system, value, count in sorted(rows.group_by(pl.all()).len().collect().rows()):
            details[system].setdefault(key, {})[value] = count
    return details


def _labelled(row: dict[str, Any]) -> dict[str, Any]:
    limits, dates = row.pop("limits", []), row.pop("date", [])
    for name in _LABELS:
        row[name] = first_few(row.get(name, [])) or None
    parts = [
        row["protocol"],
        row["feedback"] and f"feedback={row['feedback']}",
        "limits vary by task" if len(limits) > 1 else "".join(limits),
    ]
    row["protocol"] = ", ".join(filter(None, parts)) or None
    return row | ({"first_date": dates[0], "last_date": dates[-1]} if dates else {})
