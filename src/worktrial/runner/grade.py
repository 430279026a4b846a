"""Grades a sealed submission, and adds the grade to its trial."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from worktrial.core.conversation import STATE_FILE
from worktrial.core.errors import Fault, InputError, JudgeRefused
from worktrial.core.places import own_version
from worktrial.core.records import (
    CheckResult,
    GradeRecord,
    SealedSubmission,
    SnapshotRecord,
    Spend,
    needs_people,
    now,
    overall_score,
)
from worktrial.core.revisions import is_outdated
from worktrial.core.settings import Limits
from worktrial.core.task import Grading, JudgeAccess, Submission, Verdict
from worktrial.core.text import shown
from worktrial.core.tree import Tree
from worktrial.core.units import KB, MB
from worktrial.gateway.meter import Meter
from worktrial.gateway.traffic import TrafficLog
from worktrial.grading.grade import kept_result, result_of
from worktrial.runner.actions import checked_trajectory
from worktrial.runner.control import GraderLosses
from worktrial.runner.judge import JudgeSession, names_of, raise_if_unserved, sessions_of
from worktrial.runner.plan import Trial
from worktrial.runner.services import Services
from worktrial.runner.stand_in import left_by
from worktrial.store.marks import lacks_marks, marks_file
from worktrial.store.trial import (
    GradeFolder,
    Grades,
    SealedFiles,
    SnapshotFolder,
    TrialFolder,
    TryFolder,
)

_MAX_SEARCHED = 64 * MB  # Of each file.


class _Work(NamedTuple):
    folder: TryFolder
    files: SealedFiles
    sealed: SealedSubmission
    handed_in: datetime | None = None  # If the agent went on working.


async def grade_trial(
    trial: Trial,
    folder: TrialFolder,
    sealed_try: TryFolder,
    sealed: SealedSubmission,
    services: Services,
) -> Fault | None:
    """The trial's own grade comes last, so that a trial with a score is finished."""
    services.progress.running[trial.record.id].phase = "grade"
    sealed_try.begin("grade")
    may_have_any = trial.system is None or trial.system.record.feedback
    for snapshot, record in sealed_try.snapshots() if may_have_any else ():
        known = snapshot.grades.current(record.submission.digest, trial.task.grading_digest)
        is_stale = known is None or known.fault or is_outdated(known, trial.task)
        if is_stale or (known and lacks_marks(snapshot.grades, known)):
            await grade_snapshot(trial, sealed_try, snapshot, record, services)
    work = _Work(sealed_try, sealed_try.submission, sealed)
    outcome = await _grade(trial, work, folder.grades, services)
    return outcome if isinstance(outcome, Fault) else None


async def grade_snapshot(
    trial: Trial,
    folder: TryFolder,
    snapshot: SnapshotFolder,
    record: SnapshotRecord,
    services: Services,
) -> float | Fault | None:
    work = _Work(folder, snapshot.submission, record.submission, record.time)
    return await _grade(trial, work, snapshot.grades, services)


async def _grade(
    trial: Trial, work: _Work, grades: Grades, services: Services
) -> float | Fault | None:
    """None if the score waits for people's labels."""
    for _ in range(services.retries + 1):
        outcome = await _grade_once(trial, work, grades, services)
        if not isinstance(outcome, Fault) or outcome.lasting:
            break
    return outcome


async def _grade_once(
    trial: Trial, work: _Work, grades: Grades, services: Services
) -> float | Fault | None:
    files, sealed, destination = work.files, work.sealed, grades.new()
    losses = GraderLosses(grades, sealed.digest)
    results: list[CheckResult] = []
    fault: Fault | None = None
    is_tiny = sealed.files <= 1 and sealed.size < 64 * KB  # A thread would take longer.
    tree = (
        _verified(files, sealed) if is_tiny else await asyncio.to_thread(_verified, files, sealed)
    )
    is_tried, controls_fault = await _try_judges(trial, services)
    if tree is None:
        message = f"{shown(files.path)} was changed after it was sealed. Restore it."
        fault = Fault("grader", message, lasting=True)
    elif sealed.refused:
        verdict = Verdict(0.0, f"the submission was refused: {sealed.refused}", certain=True)
        results = [
            await kept_result(check, verdict, marks_file(destination, position))
            for position, check in enumerate(trial.task.checks, start=1)
        ]
    else:
        submission = Submission(tree, sealed.left_out)
        results, fault = await _run_checks(
            trial, work, submission, destination, services, losses, controls_fault
        )
    outcome = fault or (None if needs_people(results) else overall_score(results))
    canary, judges = trial.task.canary, services.judges if trial.task.needs_judge else ()
    left = [e.source for e in tree.files() if e.path != STATE_FILE] if canary and tree else []
    written = [*left, *files.logs()] if canary and tree else []
    record = GradeRecord(
        number=destination.number,
        ended=now(),
        worktrial=own_version(),
        submission_digest=sealed.digest,
        grading_digest=trial.task.grading_digest,
        method=trial.task.grading_method,
        score=None if isinstance(outcome, Fault) else outcome,
        checks=tuple(results),
        spend=destination.spend() if judges else Spend(),
        judge=" + ".join(names_of(judges)) or None,
        untried_judge=not is_tried and any(judge.script is None for judge in judges),
        saw_canary=await asyncio.to_thread(holds_canary, written, canary) if canary else False,
        fault=losses.record_of(fault) if fault else None,
    )
    await asyncio.to_thread(destination.finish, record)
    return outcome


async def _try_judges(trial: Trial, services: Services) -> tuple[bool, Fault | None]:
    """Whether they were tried on controls, and any reason why their grades cannot count."""
    if not (trial.task.needs_judge and services.try_judges):
        return False, None
    try:
        return await services.try_judges(), None
    except Fault as fault:
        return True, fault


def _verified(files: SealedFiles, sealed: SealedSubmission) -> Tree | None:
    try:
        return files.verified(sealed.digest)
    except InputError:
        return None


async def _run_checks(
    trial: Trial,
    work: _Work,
    submission: Submission,
    destination: GradeFolder,
    services: Services,
    losses: GraderLosses,
    controls_fault: Fault | None,
) -> tuple[list[CheckResult], Fault | None]:
    results = []
    faults = []
    judges: list[JudgeSession] = []
    lend = None
    if services.judges and services.gateway and trial.task.needs_judge:
        budget = services.progress.budget
        judges = sessions_of(services.judges, services.gateway, budget, destination)
        lend = partial(lend_judge, services, destination)
    system = trial.system.record if trial.system else trial.made_by
    assert system is not None
    trajectory = partial(checked_trajectory, trial.task, system, work.folder, work.handed_in)
    for position, check in enumerate(trial.task.checks, start=1):
        log = destination.check_log(position)
        grading = Grading(
            trial.task,
            submission,
            trial.limits,
            trial.placement.open_for_grading,
            log,
            judges,
            lend,
            trajectory,
            partial(left_by, trial.placement),
        )
        outcome = (check.asks_judge and controls_fault) or await losses.run_check(
            check, grading, marks_file(destination, position)
        )
        if isinstance(outcome, Fault):
            faults.append(outcome)
            outcome = result_of(check, outcome)
        results.append(outcome)
    return results, next(iter(faults), None)


def holds_canary(paths: Iterable[Path], canary: str) -> bool:
    """An agent is never shown a canary. One that writes it has seen the task's own files."""
    wanted = canary.encode()
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            if wanted in file.read(min(path.stat().st_size, _MAX_SEARCHED)):
                return True
    return False


@contextlib.asynccontextmanager
async def lend_judge(
    services: Services, folder: GradeFolder, other_models: Sequence[str]
) -> AsyncIterator[JudgeAccess]:
    """For a grader that makes its own calls, and may swallow their errors.

    The first judge answers a request for any model but `other_models`.
    """
    assert services.judges and services.gateway is not None
    upstream = services.judges[0].upstream
    upstream = replace(upstream, maps_other_models=True, side_models=tuple(other_models))
    budget, traffic = services.progress.budget, TrafficLog(folder.traffic)
    meter = Meter(upstream, Limits(), budget, folder.add_call, traffic)
    async with services.gateway.admit(meter):
        yield JudgeAccess(services.gateway.port, meter.key, upstream.model)
    raise_if_unserved(meter)
    if meter.left_waiting:
        raise Fault("model_api", "the judge left a request unanswered")
    # One that was turned down may have been put again in another form.
    if meter.error and not meter.answered:
        message = f"the judge turned the request down: {meter.error}"
        raise JudgeRefused("grader", message, lasting=True)
