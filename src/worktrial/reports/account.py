"""Everything that is known of one trial."""

from pathlib import Path

from worktrial.core.errors import InputError, first_few, suggest
from worktrial.core.records import SHORT_ID, GradeRecord, PlanRecord, TrialRecord, TryRecord
from worktrial.core.trajectory import Trajectory
from worktrial.store.results import TrialResult, results_of
from worktrial.store.run import RunFolder


class Account(TrialResult):
    folder: str
    grade: GradeRecord | None  # The one that gave the score or the fault.
    all_grades: list[GradeRecord]
    all_tries: list[TryRecord]
    trajectory: Trajectory | None  # Of the last try.


def account_of(path: Path, wanted: str) -> Account:
    run = RunFolder.open(path)
    plan = run.current_plan()
    trial = _find(plan, wanted)
    folder = run.trial(trial)
    task = next(task for task in plan.tasks if task.key == trial.task_key)
    tries = folder.tries()
    return Account(
        **dict(next(results_of(run, plan, [trial]))),
        folder=str(folder.path),
        grade=folder.state(task.grading_digest).grade,
        all_grades=folder.grades.all(),
        all_tries=list(filter(None, (attempt.record() for attempt in tries))),
        trajectory=tries[-1].trajectory() if tries else None,
    )


def _find(plan: PlanRecord, wanted: str) -> TrialRecord:
    """By the start of its id, or by TASK, TASK/SYSTEM or TASK/SYSTEM/REPEAT.

    TASK@VARIANT may stand for TASK.
    """

    def names(trial: TrialRecord) -> list[str]:
        tasks = [trial.task, *([f"{trial.task}@{trial.variant}"] if trial.variant else [])]
        ends = ("", f"/{trial.system}", f"/{trial.system}/{trial.repeat}")
        return [task + end for task in tasks for end in ends]

    found = [trial for trial in plan.trials if wanted in names(trial)]
    found = found or [trial for trial in plan.trials if trial.id.startswith(wanted)]
    if len(found) > 1:
        choices = first_few([f"{t.id[:SHORT_ID]} ({names(t)[-1]})" for t in found], 6)
        raise InputError(f"'{wanted}' could be any of {len(found):,} trials: {choices}.")
    if not found:
        near = suggest(wanted, [names(trial)[1] for trial in plan.trials[:2000]])
        raise InputError(f"there is no trial '{wanted}'. {near} `worktrial trials` lists them.")
    return found[0]
