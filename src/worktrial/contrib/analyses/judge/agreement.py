"""Sets verdicts against people's: whole trials', single criteria's, and other judges'."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from worktrial.plugins import Loaded
from worktrial.plugins.records import (
    PASS_MARK,
    GradeFolder,
    GradeRecord,
    Record,
    Spend,
    StoredTrial,
    answers_in,
    criteria_of,
)
from worktrial.plugins.results import (
    Interval,
    Tally,
    agreement_among,
    interval_of_difference,
    interval_over_tasks,
)

# `judge` and `people` are what each gave. A penalty is 1 if it is not met.
_VERDICTS = pl.Schema(
    {
        **dict.fromkeys(("row", "task", "persons"), pl.Int64),
        **dict.fromkeys(("system", "output", "criterion", "model"), pl.String),
        **dict.fromkeys(("judge", "people", "cost_usd"), pl.Float64),
        "is_current": pl.Boolean,
    }
)
_AGREES = 1 - (pl.col("judge") - pl.col("people")).abs()
_Costs = dict[str | None, float | None]
_QUESTION = ("row", "output", "criterion")


class Agreement(Record):
    """With each task counted once. Partial scores agree by 1 less the gap between them."""

    agreement: float | None = None
    agreement_interval: Interval | None = None
    false_passes: int = 0  # The judge passed these, of the `people_failed`.
    people_failed: int = 0
    false_fails: int = 0
    people_passed: int = 0


class CriterionAgreement(Agreement):
    criterion: str
    system: str | None  # None for all together.


class JudgeAgreement(Agreement):
    judge: str
    is_current: bool
    trials: int
    gain: float | None  # In agreement, over the current judge.
    gain_interval: Interval | None
    cost_per_trial_usd: float | None


class People(Record):
    """How often two people give the same verdict on a criterion."""

    trials: int
    verdicts: int
    agreement: float
    agreement_interval: Interval
    kappa: float | None  # 1 is full agreement, and 0 what chance gives. None if all were alike.


def _task_means(rows: pl.DataFrame, value: pl.Expr) -> Any:
    return rows.group_by("task").agg(value=value.mean()).sort("task")["value"].to_numpy()


def agreement_of(rows: pl.DataFrame, mark: float = PASS_MARK) -> dict[str, Any]:
    """People pass what they give more than `mark`. At it, they are tied."""
    if rows.is_empty():
        return {}
    means = _task_means(rows, _AGREES)
    rows = rows.filter(pl.col("people") != mark)
    judge, people = rows["judge"] > PASS_MARK, rows["people"] > mark
    return {
        "agreement": round(means.mean(), 12),
        "agreement_interval": interval_over_tasks(means),
        "false_passes": (judge & ~people).sum(),
        "people_failed": (~people).sum(),
        "false_fails": (~judge & people).sum(),
        "people_passed": people.sum(),
    }


def bias_of(rows: pl.DataFrame) -> dict[str, Any]:
    gaps = _task_means(rows, pl.col("judge") - pl.col("people"))
    return {"bias": round(gaps.mean(), 12), "bias_interval": interval_of_difference(gaps)}


def verdicts_in(results: Loaded, tally: Tally) -> pl.DataFrame:
    """A row for each labelled criterion of each trial, and each judge that has graded it."""
    runs = {trial.stored.run.path: trial.stored.run for trial in results.from_runs}
    labels, rows = {path: answers_in(run) for path, run in runs.items()}, []
    labelled = {(path, trial) for path, own in labels.items() for trial, _ in own}
    for row, stored in enumerate(trial.stored for trial in results.from_runs):
        if (stored.run.path, stored.record.id) not in labelled:
            continue
        about = {"row": row, "task": tally.task_of_row[row], "system": stored.result.system}
        for grade, is_current, costs in _grades_of(stored):
            answers = labels[stored.run.path].get((stored.record.id, grade.submission_digest), {})
            for check, each in ((c, each) for c in grade.checks for each in criteria_of(c)):
                key, is_penalty = (check.output, each.text), each.weight < 0
                if not (said := [own[key] != is_penalty for own in answers.values() if key in own]):
                    continue
                people = {"people": sum(said) / len(said), "persons": len(said)}
                asked = about | people | {"output": check.output, "criterion": each.text}
                rows += [
                    asked
                    | {"model": model, "judge": None if met is None else float(met != is_penalty)}
                    | {"is_current": is_current and model == grade.judge}
                    | {"cost_usd": costs.get(model)}
                    for model, met in (each.votes | {grade.judge: each.met}).items()
                ]
    # Of one judge's grades, the latest stands.
    return pl.DataFrame(rows, _VERDICTS).unique(
        [*_QUESTION, "model"], keep="last", maintain_order=True
    )


def _grades_of(stored: StoredTrial) -> Iterator[tuple[GradeRecord, bool, _Costs]]:
    """Each grade of its current work, whether it is the one that counts, and its judges' costs."""
    folder = stored.run.trial(stored.record)
    current = folder.state(stored.plan.tasks_by_key[stored.record.task_key].grading_digest).grade
    for grade in folder.grades.all() if current else ():
        if current and grade.submission_digest == current.submission_digest:
            calls = list(
                map(folder.prices.of_judges, GradeFolder(folder.path, grade.number).calls())
            )
            paid = {call.judge: [c for c in calls if c.judge == call.judge] for call in calls}
            spends = (paid | {grade.judge: calls}).items()
            costs = {name: Spend.total(map(Spend.of, own)).cost_usd for name, own in spends}
            yield grade, grade.number == current.number, costs


def by_criterion(verdicts: pl.DataFrame) -> list[CriterionAgreement]:
    """Those with most mistakes come first, each followed by its systems."""
    found = []
    for (text,), own in verdicts.filter("is_current").group_by("criterion", maintain_order=True):
        parts = [(None, own), *((n, part) for (n,), part in sorted(own.group_by("system")))]
        found.append(
            [CriterionAgreement(criterion=text, system=n, **agreement_of(p, 0.5)) for n, p in parts]
        )
    found.sort(key=lambda own: (-own[0].false_passes - own[0].false_fails, own[0].criterion))
    return [each for own in found for each in own]


def by_judge(verdicts: pl.DataFrame) -> list[JudgeAgreement]:
    """Each on the labels that it shares with the current judge. Empty if there is only that."""
    current = verdicts.filter("is_current").select(*_QUESTION, now=_AGREES)
    found = []
    for (model,), own in verdicts.join(current, _QUESTION).group_by("model"):
        is_current, gains = own["is_current"].all(), _task_means(own, _AGREES - pl.col("now"))
        costs = own.unique("row")["cost_usd"]
        found.append(
            JudgeAgreement(
                judge=model,
                is_current=is_current,
                trials=len(costs),
                gain=None if is_current else round(gains.mean(), 12),
                gain_interval=None if is_current else interval_of_difference(gains),
                cost_per_trial_usd=None if costs.null_count() else costs.mean(),
                **agreement_of(own, 0.5),
            )
        )
    return sorted(found, key=lambda j: (-(j.agreement or 0), j.judge)) if len(found) > 1 else []


def among_people(verdicts: pl.DataFrame) -> People | None:
    rows = verdicts.unique(_QUESTION).filter(pl.col("persons") > 1)
    if rows.is_empty():
        return None
    passed = (rows["people"] * rows["persons"]).round()
    counts = pl.DataFrame([passed, rows["persons"] - passed]).to_numpy()
    agreement, interval, kappa = agreement_among(counts, rows["task"].to_numpy())
    return People(
        trials=rows["row"].n_unique(),
        verdicts=rows.height,
        agreement=agreement,
        agreement_interval=interval,
        kappa=kappa,
    )
