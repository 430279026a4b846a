"""The results table, one row a trial: where making trials and reading them meet."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from worktrial.core.errors import FaultKind
from worktrial.core.records import PASS_MARK, Feedback, PlanRecord, Record, Stop, TrialRecord
from worktrial.store.run import RunFolder
from worktrial.store.trial import TrialFolder


class SubmissionResult(Record):
    """One use of `submit`, with what the try had used by then."""

    number: int
    score: float | None
    tokens: int
    cost_usd: float | None
    seconds: float


class TrialResult(Record):
    trial: str
    task: str
    system: str
    repeat: int
    status: Literal["graded", "fault", "pending"]
    score: float | None
    passed: bool | None
    stop: Stop | None
    fault: FaultKind | None
    fault_message: str | None
    tries: int
    tokens: int | None  # Tokens and cost are over all tries: they are what was spent.
    cost_usd: float | None
    estimated: bool  # Some call's usage had to be estimated.
    cut_off: int  # Answers that ended at the output cap.
    broke_grader: bool  # Some check gave 0 because the grader failed on this submission alone.
    seconds: float | None
    feedback: Feedback | None
    submissions: list[SubmissionResult]
    harness: str
    harness_version: str | None
    model: str | None
    system_digest: str
    scripted: bool
    sandbox: str
    isolated: bool
    labels: dict[str, str | float]


def results_of(
    run: RunFolder, plan: PlanRecord, trials: Iterable[TrialRecord] | None = None
) -> Iterator[TrialResult]:
    tasks = {task.id: task for task in plan.tasks}
    systems = {system.name: system for system in plan.systems}
    for trial in plan.trials if trials is None else trials:
        task, system = tasks[trial.task], systems[trial.system]
        folder = run.trial(trial)
        state = folder.state(task.grading_digest)
        score, fault, last = state.score, state.fault, state.last_try
        yield TrialResult(
            trial=trial.id,
            task=trial.task,
            system=trial.system,
            repeat=trial.repeat,
            status="graded" if score is not None else "fault" if fault else "pending",
            score=score,
            passed=None if score is None else score > PASS_MARK,
            stop=last.stop if last else None,
            fault=fault.kind if fault else None,
            fault_message=fault.message if fault else None,
            tries=state.tries,
            tokens=state.spend.tokens if state.tries else None,
            cost_usd=state.spend.cost_usd if state.tries else None,
            estimated=state.spend.estimated,
            seconds=last.seconds if last else None,
            cut_off=state.spend.cut_off,
            broke_grader=any(c.broke_grader for c in state.grade.checks) if state.grade else False,
            feedback=system.feedback,
            submissions=_submissions(folder, task.grading_digest) if system.feedback else [],
            harness=system.harness,
            harness_version=system.version,
            model=system.model,
            system_digest=system.digest,
            scripted=state.spend.scripted or system.script_digest is not None,
            sandbox=plan.sandbox,
            isolated=plan.isolated and system.confined,
            labels=task.labels,
        )


def _submissions(folder: TrialFolder, grading_digest: str) -> list[SubmissionResult]:
    results = []
    for snapshot, record in (pair for last in folder.tries()[-1:] for pair in last.snapshots()):
        grade = snapshot.grades.current(record.submission.digest, grading_digest)
        result = SubmissionResult(
            number=record.number,
            score=grade.score if grade else None,
            tokens=record.spend.tokens,
            cost_usd=record.spend.cost_usd,
            seconds=record.seconds,
        )
        results.append(result)
    return results


def load_results(sources: Sequence[Path]) -> list[TrialResult]:
    """No trial counts twice, and different systems of one name are not pooled."""
    rows: dict[tuple[str, str], TrialResult] = {}
    for run in map(RunFolder.open, sources):
        run_id = run.id
        for row in results_of(run, run.current_plan()):
            known = rows.get((run_id, row.trial))
            if known is None or known.score is None:
                rows[run_id, row.trial] = row
    digests: dict[str, set[str]] = {}
    for row in rows.values():
        digests.setdefault(row.system, set()).add(row.system_digest)
    return [
        row.model_copy(update={"system": f"{row.system}#{row.system_digest[:6]}"})
        if len(digests[row.system]) > 1
        else row
        for row in rows.values()
    ]
