"""People's labels. They are only appended, and need no lock on the run.

A label names the sealed work and a criterion's words, and no grade, so it outlasts a regrade.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from worktrial.core.records import (
    CheckResult,
    CriterionResult,
    GradeRecord,
    above_floor,
    overall_score,
)
from worktrial.core.rubric import rubric_score
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.store.reviews import Versioned, add_lines, lines_in
from worktrial.store.stamps import stamp_of

if TYPE_CHECKING:
    from worktrial.store.run import RunFolder

# What people are asked in place of a grader that calls a judge and has no rubric.
WHOLE_TASK = CriterionResult(text="The work does what the task asks")

Question = tuple[str, str]  # The file that it is about, if any, and the criterion.
Answers = Mapping[str, Mapping[Question, bool]]  # By labeller.


class Label(Versioned):
    """One person's verdict on one criterion. A later line stands in place of an earlier one."""

    time: datetime
    trial: str
    submission_digest: str
    labeller: str
    output: str
    criterion: str
    met: bool | None  # None takes the verdict back.
    undoes: bool = False  # It puts back what stood before this person's last verdict.


def labels_path(run: "RunFolder") -> Path:
    return run.path / "labels" / "labels.jsonl"


def add_labels(run: "RunFolder", labels: Iterable[Label]) -> None:
    add_lines(labels_path(run), labels, "labels")


def labels_in(run: "RunFolder") -> list[Label]:
    return lines_in(labels_path(run), Label, "labels")


def damage_in(run: "RunFolder") -> list[str]:
    """A notice, if some lines cannot be read. All the others still count."""
    path = labels_path(run)
    lines = sum(map(bool, map(bytes.strip, path.read_bytes().split(b"\n")))) if path.exists() else 0
    damaged = lines - len(labels_in(run))
    told = (
        f"{shown(path)}: left out {plural(damaged, 'damaged line')} of {lines:,}. Restore it from "
        "a copy, or fill the gaps with `worktrial label`."
    )
    return [told] if damaged > 0 else []


def answers_in(run: "RunFolder") -> Mapping[tuple[str, str], Answers]:
    """The verdicts that stand, by the trial's id and the digest of its submission."""
    path = labels_path(run)
    return _answers_at(path, stamp_of(path))


@lru_cache(maxsize=8)
def _answers_at(path: Path, _stamp: object) -> Mapping[tuple[str, str], Answers]:
    found: dict[tuple[str, str], dict[str, dict[Question, bool]]] = {}
    for label in lines_in(path, Label, "labels"):
        people = found.setdefault((label.trial, label.submission_digest), {})
        own = people.setdefault(label.labeller, {})
        if label.met is None:
            own.pop((label.output, label.criterion), None)
        else:
            own[label.output, label.criterion] = label.met
    return dict(found)


def label_order(run_id: str, trial: str) -> float:
    """A trial's place in the random order of labelling, from 0 to 1. A run's id is random.

    Any start of that order is a random sample, so no draw need be stored, and a run may grow.
    """
    digest = hashlib.sha256(f"{run_id} {trial}".encode()).digest()
    return round(int.from_bytes(digest[:8]) / 2**64, 12)


def criteria_of(check: CheckResult) -> Sequence[CriterionResult]:
    """What people are asked for this check."""
    if check.criteria or check.deterministic:
        return check.criteria
    return [WHOLE_TASK.model_copy(update={"met": check.score == 1})]


def people_score(check: CheckResult, answers: Answers) -> float | None:
    """The mean over those who have answered all of its criteria."""
    asked = [(each, (check.output, each.text)) for each in criteria_of(check)]
    scores = [
        rubric_score([each.model_copy(update={"met": own[key]}) for each, key in asked])
        for own in answers.values()
        if all(key in own for _, key in asked)
    ]
    return fmean(above_floor(score, check.floor) for score in scores) if scores else None


def human_score(checks: Sequence[CheckResult], answers: Answers) -> float | None:
    """The trial's score with people in the judge's place: the mean of what each would give."""
    scores = []
    for name, own in answers.items() if any(map(criteria_of, checks)) else ():
        theirs = [
            check.model_copy(update={"score": people_score(check, {name: own})})
            if criteria_of(check)
            else check
            for check in checks
        ]
        if all(check.score is not None for check in theirs):
            scores.append(overall_score(theirs))
    return fmean(scores) if scores else None


def with_labels(grade: GradeRecord, answers: Answers) -> GradeRecord:
    """With its `human` checks scored, once someone has answered all their criteria."""

    def scored(people: Answers) -> list[CheckResult]:
        told = f"labelled by {plural(len(people), 'person', 'people')}"
        return [
            check.model_copy(update={"score": people_score(check, people), "reason": told})
            if check.by_people
            else check
            for check in grade.checks
        ]

    each = {name: scored({name: own}) for name, own in answers.items()}
    done = [name for name, checks in each.items() if all(c.score is not None for c in checks)]
    if not done:
        return grade
    # Of their own scores, so that one person's failed gate does not silence the others.
    score = fmean(overall_score(each[name]) for name in done)
    checks = tuple(scored({name: answers[name] for name in done}))
    return grade.model_copy(update={"score": score, "checks": checks})
