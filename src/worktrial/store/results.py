"""The results table, one row a trial: where making trials and reading them meet."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from pydantic import Field

from worktrial.core.conditions import HOST_NETWORK
from worktrial.core.errors import FaultKind
from worktrial.core.plan import QUESTIONS, PlanRecord, TaskRecord, TrialRecord
from worktrial.core.records import (
    PASS_MARK,
    Feedback,
    MachineRecord,
    Record,
    Spend,
    Stop,
    needs_people,
)
from worktrial.core.revisions import is_outdated
from worktrial.store.labels import answers_in, human_score, label_order
from worktrial.store.run import RunFolder, early_stops, skipped_by
from worktrial.store.trial import TrialFolder, TrialState

Status = Literal["graded", "fault", "pending", "skipped"]


class SubmissionResult(Record):
    """One use of `submit`, with what the try had used by then."""

    number: int
    score: float | None
    tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    seconds: float


class CheckScore(Record):
    name: str
    score: float | None


class TrialResult(Record):
    trial: str
    task: str
    system: str
    repeat: int
    variant: str | None
    seed: int | None
    status: Status
    score: float | None
    passed: bool | None
    human_score: float | None = None  # With people's labels in the judge's place.
    label_order: float | None = None  # Where it comes in the random order of labelling.
    by_people: bool = False  # Its score hangs on a `human` check, and is pending until labelled.
    stop: Stop | None
    fault: FaultKind | None
    fault_message: str | None
    tries: int
    tokens: int | None  # Tokens and cost are over all tries: they are what was spent.
    cost_usd: float | None
    output_tokens: int | None
    judge_cost_usd: float | None  # Of all its grades. It is no part of `cost_usd`.
    user_cost_usd: float | None  # Of the model that played the user. Nor is this.
    user_model: str | None  # As MODEL#DIGEST, since other settings make another user.
    converses: bool  # Its task has an app or a user.
    estimated: bool  # Some call's usage had to be estimated.
    cut_off: int  # Answers that ended at the output cap.
    safety_blocks: int  # Calls of its last try that the vendor's safety filter stopped.
    request_refused: bool  # It was graded after the gateway or the server refused its last request.
    no_answer: bool  # None could be found in its reply.
    split_criteria: int = 0  # On which a panel of judges disagreed.
    misquotes: int = 0  # Criteria for which a judge quoted what is not in the work.
    outdated_grade: bool  # Its grade is by a check that has been mended since.
    broke_grader: bool  # Some check gave 0 because the grader failed on this submission alone.
    broke_sandbox: bool  # It scored 0: its sandbox died under it twice, and no control's did.
    serious_failures: int  # Checks marked `severity: serious` that fell short.
    untried_judge: bool = False  # Its judge was not tried on controls.
    saw_canary: bool  # It wrote the task's canary, so it has seen the task's own files.
    deterministic: bool  # False if a judge had a part in the score.
    seconds: float | None
    date: str | None  # On which its last try ended, in UTC.
    limits: dict[str, float]
    feedback: Feedback | None
    submissions: list[SubmissionResult]
    harness: str
    harness_version: str | None
    model: str | None
    answered_by: str | None  # The model that the service's replies named. Several have " + ".
    system_digest: str
    scripted: bool
    sandbox: str
    isolated: bool
    reset: bool  # False if its machine had served earlier trials.
    image: str | None
    image_digest: str | None
    network: str
    labels: dict[str, str | float]
    rewards: dict[str, float] | None = None  # By name, if its grader gives several.
    checks: list[CheckScore] = Field(default_factory=list)


def results_of(
    run: RunFolder, plan: PlanRecord, trials: Iterable[TrialRecord] | None = None
) -> Iterator[TrialResult]:
    read = trial_reader(run, plan)
    for trial in plan.trials if trials is None else trials:
        yield read(trial)[0]


def trial_reader(
    run: RunFolder, plan: PlanRecord
) -> Callable[[TrialRecord], tuple[TrialResult, TrialState]]:
    systems = {system.name: system for system in plan.systems}
    skipped = skipped_by(early_stops(run))
    answers, run_id = answers_in(run), cache(lambda: run.id)

    def read(trial: TrialRecord) -> tuple[TrialResult, TrialState]:
        task, system = plan.tasks_by_key[trial.task_key], systems[trial.system]
        folder = run.trial(trial)
        state = folder.state(task.grading_digest)
        score, fault, last = state.score, state.fault, state.last_try
        judging = folder.judging() if plan.judge else Spend()
        playing = folder.playing_user() if task.user_digest else Spend()
        spends = (state.spend, judging, playing)
        checks = state.grade.checks if state.grade and score is not None else ()
        labelled = state.grade and answers.get((trial.id, state.grade.submission_digest))
        is_judged = not all(check.deterministic for check in checks)
        machine = (last and last.machine) or MachineRecord()
        is_direct = system.harness == "model" or (system.is_called and task.format == QUESTIONS)
        isolated = task.isolated and system.confined
        result = TrialResult(
            trial=trial.id,
            task=trial.task,
            system=trial.label,
            repeat=trial.repeat,
            variant=trial.variant,
            seed=trial.seed,
            status=_status(state, trial.id in skipped),
            score=score,
            passed=None if score is None else score > PASS_MARK,
            human_score=human_score(checks, labelled) if labelled else None,
            label_order=label_order(run_id(), trial.id) if is_judged else None,
            by_people=state.awaits_people or needs_people(checks),
            stop=last.stop if last else None,
            fault=fault.kind if fault else None,
            fault_message=fault.message if fault else None,
            tries=state.tries,
            tokens=state.spend.known_tokens if state.tries else None,
            cost_usd=state.spend.cost_usd if state.tries else None,
            estimated=any(spend.estimated for spend in spends),
            seconds=last.seconds if last else None,
            cut_off=state.spend.cut_off,
            safety_blocks=last.spend.blocked if last else 0,
            request_refused=bool(checks and last and last.model_error and not last.spend.blocked),
            no_answer=any(check.no_answer for check in checks),
            split_criteria=sum(one.is_split for check in checks for one in check.criteria),
            misquotes=sum(one.misquoted for check in checks for one in check.criteria),
            outdated_grade=bool(checks and state.grade and is_outdated(state.grade)),
            broke_grader=any(check.broke_grader for check in checks),
            broke_sandbox=bool(last and last.broke_sandbox),
            serious_failures=sum(check.serious and check.score != 1 for check in checks),
            untried_judge=bool(is_judged and state.grade and state.grade.untried_judge),
            saw_canary=state.grade is not None and state.grade.saw_canary,
            deterministic=not is_judged,
            output_tokens=state.spend.known_output_tokens if state.tries else None,
            judge_cost_usd=judging.cost_usd,
            user_cost_usd=playing.cost_usd,
            user_model=_user_model(plan, task, folder) if playing.calls else None,
            converses=task.converses,
            date=last.ended.date().isoformat() if last else None,
            limits=task.limits.identity(),
            feedback=system.feedback,
            submissions=_submissions(folder, task.grading_digest) if system.feedback else [],
            harness=system.harness,
            harness_version=system.version,
            model=system.model,
            answered_by=" + ".join(last.answered_by) if last and last.answered_by else None,
            system_digest=system.digest,
            scripted=any(spend.scripted for spend in spends) or system.script_digest is not None,
            sandbox="none" if is_direct else task.sandbox,
            isolated=isolated,
            reset=machine.reset,
            image=task.image,
            image_digest=machine.image_digest,
            network=task.network if isolated or system.harness == "model" else HOST_NETWORK,
            labels=task.labels | ({"variant": trial.variant} if trial.variant else {}),
            rewards=checks[0].rewards if checks else None,
            checks=[CheckScore(name=check.name, score=check.score) for check in checks],
        )
        return result, state

    return read


def _user_model(plan: PlanRecord, task: TaskRecord, folder: TrialFolder) -> str:
    """A task that a filter left out of the last run may have met an earlier user."""
    asked = next(call.model for attempt in folder.tries() for call in attempt.user.calls())
    named = (plan.user or {}).get("model", "")
    return f"{named if named.partition('/')[2] == asked else asked}#{(task.user_digest or '')[:6]}"


def _status(state: TrialState, skipped: bool) -> Status:
    if state.score is not None:
        return "graded"
    return "fault" if state.fault else "skipped" if skipped and not state.tries else "pending"


def _submissions(folder: TrialFolder, grading_digest: str) -> list[SubmissionResult]:
    results = []
    for snapshot, record in (pair for last in folder.tries()[-1:] for pair in last.snapshots()):
        grade = snapshot.grades.current(record.submission.digest, grading_digest)
        result = SubmissionResult(
            number=record.number,
            score=grade.score if grade else None,
            tokens=record.spend.known_tokens,
            output_tokens=record.spend.known_output_tokens,
            cost_usd=record.spend.cost_usd,
            seconds=record.seconds,
        )
        results.append(result)
    return results


@dataclass(frozen=True)
class StoredTrial:
    """A row of the table, and where in which run it comes from."""

    run: RunFolder
    plan: PlanRecord
    record: TrialRecord
    result: TrialResult
