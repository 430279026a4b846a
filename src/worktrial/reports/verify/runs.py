"""Checks a run folder against its own digests."""

from math import isclose
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.plan import PlanRecord, TrialRecord
from worktrial.core.records import GradeRecord, SealedSubmission, overall_score
from worktrial.core.tree import digest_of
from worktrial.reports.verify.findings import Findings
from worktrial.store.run import RunFolder
from worktrial.store.trial import Grades, SealedFiles, TrialFolder

_MAX_TWINS = 100
_SPENT = {"calls", "tokens", "cost_usd"}


def verify_run(path: Path, findings: Findings) -> None:
    run = RunFolder.open(path)
    plan = run.current_plan()
    _verify_plan(plan, run.path / "plans", findings)
    unstarted = ungraded = 0
    for trial in plan.trials:
        folder = TrialFolder(run.trial(trial).path)  # With its costs as they were recorded.
        unstarted += not folder.tries()
        try:
            _verify_trial(folder, findings)
            task = plan.tasks_by_key.get(trial.task_key)
            state = folder.state(task.grading_digest if task else None)
            ungraded += state.tries > 0 and state.score is None and state.fault is None
        except InputError as error:
            findings.fail(folder.path, str(error))
    if unstarted:
        told = f"{unstarted:,} of {len(plan.trials):,} trials have no records"
        findings.cannot_check(run.path, f"{told}: they never started, or were deleted.")
    if ungraded:
        told = f"{ungraded:,} of {len(plan.trials):,} trials have neither a grade nor a fault"
        findings.cannot_check(run.path, f"{told}: they were interrupted, or a record was deleted.")


def _verify_plan(plan: PlanRecord, path: Path, findings: Findings) -> None:
    for system in plan.systems:
        if system.env:
            findings.cannot_check(path, f"the digest of {system.name} covers its secret `env`.")
            continue
        own = system.digest_with({})
        # One system under several names has a number, and a filter may have left the first out.
        known = [own, *(digest_of([own, n]) for n in range(2, len(plan.systems) + _MAX_TWINS))]
        problem = f"the settings of {system.name} are not those that its digest was made from."
        findings.check("system digests", system.digest in known, path, problem)
    systems = {system.name: system for system in plan.systems}
    for trial in plan.trials:
        task, owner = plan.tasks_by_key.get(trial.task_key), systems.get(trial.system)
        expected = task and owner and TrialRecord.of(task, owner, trial.repeat)
        # A regrade changes a grader's digest, which is part of such a trial's id.
        if not (task and owner and owner.feedback == "oracle" and expected != trial):
            problem = (
                f"trial {trial.id} is not of the task, system and limits that the plan states."
            )
            findings.check("trial ids", expected == trial, path, problem)


def _verify_trial(folder: TrialFolder, findings: Findings) -> None:
    sealed = set()
    for attempt in folder.tries():
        for snapshot, made in attempt.snapshots():
            _verify_files(snapshot.submission, made.submission, findings)
            _verify_grades(snapshot.grades, {made.submission.digest}, findings)
        if (record := attempt.record()) is None:
            continue
        problem = "its tokens and cost are not those of its calls in calls.jsonl."
        stated, due = (each.model_dump(include=_SPENT) for each in (record.spend, attempt.spend()))
        findings.check("spends", stated == due, attempt.path, problem)
        if record.submission:
            sealed.add(record.submission.digest)
            _verify_files(attempt.submission, record.submission, findings)
    _verify_grades(folder.grades, sealed, findings)


def _verify_files(files: SealedFiles, sealed: SealedSubmission, findings: Findings) -> None:
    if not sealed.refused:
        problem = "these are not the files that were sealed."
        findings.check("submissions", files.verified(sealed.digest), files.path, problem)


def _verify_grades(grades: Grades, sealed: set[str], findings: Findings) -> None:
    for grade in grades.all():
        path = grades.path / f"grade-{grade.number}"
        problem = _what_is_wrong(grade, sealed)
        findings.check("grades", problem is None, path, problem or "")


def _what_is_wrong(grade: GradeRecord, sealed: set[str]) -> str | None:
    if grade.submission_digest not in sealed:
        return "it is of a submission that this trial did not make."
    if grade.score is None:
        return None
    weighed = any(check.weight for check in grade.checks)
    if not isclose(grade.score, due := overall_score(grade.checks) if weighed else 0, abs_tol=1e-9):
        return f"its score is {grade.score:g}, and its checks give {due:g}."
    return None
