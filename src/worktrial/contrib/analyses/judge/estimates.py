"""What people would have given each system, and where the judge differs from them."""

import polars as pl

from worktrial.contrib.analyses.judge.agreement import (
    Agreement,
    CriterionAgreement,
    JudgeAgreement,
    People,
    agreement_of,
    among_people,
    bias_of,
    by_criterion,
    by_judge,
    verdicts_in,
)
from worktrial.plugins import Graded, InputError, Loaded
from worktrial.plugins.records import Record
from worktrial.plugins.results import (
    JUDGED,
    Correction,
    Interval,
    Standing,
    Tally,
    corrected_standings,
    labels_to_halve,
    widened,
)


class JudgedSystem(Agreement):
    system: str
    judge_score: float
    score: float | None = None  # What people would have given on all its trials.
    score_interval: Interval | None = None  # For these trials.
    score_interval_like_these: Interval | None = None  # For tasks like these, as `report` has it.
    bias: float | None = None  # The judge's score less people's, in the random sample.
    bias_interval: Interval | None = None  # For tasks like these.
    labels: int = 0  # Trials of the random sample.
    unused_labels: int = 0
    more_labels: int | None = None  # That would halve `score_interval`.
    tasks: int
    trials: int
    judged_trials: int = 0
    judge_cost_usd: float | None


class Disagreement(Record):
    trial: str | None
    task: str | None
    repeat: int | None
    system: str
    judge_score: float
    human_score: float
    criteria: list[str]  # On which they differ, where that is known.


class JudgeReport(Record):
    systems: list[JudgedSystem]
    criteria: list[CriterionAgreement]
    judges: list[JudgeAgreement]
    people: People | None
    disagreements: list[Disagreement]
    warnings: list[str]


def judge_of(results: Loaded) -> JudgeReport:
    """Check a judge against people's labels, and estimate the scores that they would have given."""
    frame = results.some_trials()
    tally, warnings = Tally(frame), [w for w in Graded(frame).warnings if JUDGED not in w]
    correction, labelled = Correction(tally), verdicts_in(results, tally)
    if not correction.judged and labelled.is_empty():
        raise InputError(
            "no trial in these sources was graded by a judge. If a table's were, give people's "
            "scores for a random sample of its rows in a `human_score` column."
        )
    rows = frame.select(
        "trial", "repeat", "system", name="task", judge="score", people="human_score"
    ).with_columns(row=pl.int_range(pl.len()), task=tally.task_of_row)
    standings = corrected_standings(correction, {})
    systems = [_system(s, correction, rows) for s in standings if s.score is not None]
    systems.sort(key=lambda s: (s.score is None, -(s.score or 0), -s.judge_score, s.system))
    verdicts = labelled.drop_nulls("judge")
    warnings += correction.of_unused_labels() if correction.applies else correction.warnings()
    if any(s.unused_labels and not s.labels for s in systems):
        warnings.append("With no random sample, agreement is for the labelled trials alone.")
    return JudgeReport(
        systems=systems,
        criteria=by_criterion(verdicts),
        judges=by_judge(verdicts),
        people=among_people(labelled),
        disagreements=_disagreements(rows, verdicts),
        warnings=warnings,
    )


def _system(standing: Standing, correction: Correction, rows: pl.DataFrame) -> JudgedSystem:
    found: dict[str, object] = {
        "system": standing.system,
        "judge_score": standing.score if standing.judge_score is None else standing.judge_score,
        "tasks": standing.tasks_graded,
        "trials": standing.trials - standing.missing,
        "judge_cost_usd": standing.judge_cost_usd,
    }
    own, uncertainty = correction.judged.get(standing.system), correction.scores[1][standing.system]
    if standing.score is not None and (own is None or uncertainty.labels):
        found["score"] = score = standing.score
        found["score_interval"] = widened(score, (score, score), uncertainty.margins())
        found["score_interval_like_these"] = standing.score_interval
    if own:
        found |= agreement_of(rows[own.rows[own.drawn if uncertainty.labels else own.labelled]])
        found |= {
            "labels": uncertainty.labels,
            "unused_labels": own.labelled.sum() - uncertainty.labels,
        }
        found["judged_trials"] = len(own.rows)
        found |= bias_of(rows[own.rows[own.drawn]]) if uncertainty.labels else {}
        if 0 < uncertainty.labels < len(own.rows):
            found["more_labels"] = labels_to_halve(uncertainty.labels, len(own.rows))
    return JudgedSystem.model_validate(found)


def _disagreements(rows: pl.DataFrame, verdicts: pl.DataFrame) -> list[Disagreement]:
    """The widest gap comes first. Two mistakes may cancel out, and leave none."""
    gap = (pl.col("judge") - pl.col("people")).abs().round(9)
    criteria = verdicts.filter("is_current", gap > 0).group_by("row").agg(criteria="criterion")
    differing = (
        rows.drop_nulls(["judge", "people"])
        .join(criteria, "row", how="left")
        .filter((gap > 0) | pl.col("criteria").is_not_null())
        .sort(-gap, "row")
        .with_columns(pl.col("criteria").fill_null([]), task="name")
        .rename({"judge": "judge_score", "people": "human_score"})
    )
    return list(map(Disagreement.model_validate, differing.iter_rows(named=True)))
