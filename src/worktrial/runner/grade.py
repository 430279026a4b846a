"""Grades a sealed submission, and adds the grade to its trial."""

import asyncio

from worktrial.core.errors import Fault, InputError
from worktrial.core.places import own_version
from worktrial.core.records import CheckResult, FaultRecord, GradeRecord, SealedSubmission, now
from worktrial.core.task import Grading, Submission
from worktrial.core.text import shown
from worktrial.grading.grade import overall_score, result_of, run_check
from worktrial.runner.plan import Trial
from worktrial.runner.services import Services
from worktrial.store.trial import GradeFolder, TrialFolder, TryFolder


async def grade(
    trial: Trial, folder: TrialFolder, sealed: SealedSubmission, services: Services
) -> Fault | None:
    services.progress.running[trial.record.id].phase = "grade"
    sealed_try, destination = folder.tries()[-1], folder.new_grade()
    sealed_try.begin("grade")
    results: list[CheckResult] = []
    fault: Fault | None = None
    try:
        submission = await asyncio.to_thread(_reopen, sealed_try, sealed)
    except Fault as damage:
        fault = damage
    else:
        if sealed.refused:
            reason = f"the submission was refused: {sealed.refused}"
            results = [result_of(check, 0.0, reason) for check in trial.task.checks]
        else:
            results, fault = await _run_checks(trial, submission, destination, services)
    record = GradeRecord(
        number=destination.number,
        ended=now(),
        worktrial=own_version(),
        submission_digest=sealed.digest,
        grading_digest=trial.task.grading_digest,
        method=trial.task.grading_method,
        score=None if fault else overall_score(results),
        checks=tuple(results),
        fault=FaultRecord(kind=fault.kind, phase="grade", message=str(fault)) if fault else None,
    )
    await asyncio.to_thread(destination.finish, record)
    return fault


def _reopen(sealed_try: TryFolder, sealed: SealedSubmission) -> Submission:
    try:
        files = sealed_try.submitted(sealed.digest)
    except InputError:
        files = None
    if files is None:
        raise Fault(
            "grader",
            f"{shown(sealed_try.submission)} was changed after it was sealed. Restore it.",
            lasting=True,
        )
    return Submission(files, sealed.left_out)


async def _run_checks(
    trial: Trial, submission: Submission, destination: GradeFolder, services: Services
) -> tuple[list[CheckResult], Fault | None]:
    results = []
    faults = []
    for position, check in enumerate(trial.task.checks, start=1):
        log = destination.check_log(position)
        grading = Grading(trial.task, submission, trial.limits, services.open_sandbox, log)
        outcome = await run_check(check, grading)
        if isinstance(outcome, Fault):
            faults.append(outcome)
            outcome = result_of(check, None, str(outcome))
        results.append(outcome)
    return results, next(iter(faults), None)
