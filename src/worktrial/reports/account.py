"""Everything that is known of one trial."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import ConfigDict

from worktrial.core.errors import InputError, first_few, suggest
from worktrial.core.marks import CheckMarks
from worktrial.core.plan import PlanRecord, TrialRecord
from worktrial.core.records import SHORT_ID, CheckResult, GradeRecord, Record, TryRecord, Usage
from worktrial.core.text import shown
from worktrial.core.trajectory import Trajectory
from worktrial.files.diffs import Diff, diffs_in
from worktrial.reports.criteria import ShownCriterion, shown_criteria
from worktrial.results.conversations import ShownConversation, conversation_of
from worktrial.results.sources import Loaded
from worktrial.store.marks import marks_of
from worktrial.store.results import StoredTrial, TrialResult, results_of
from worktrial.store.run import RunFolder


class Account(TrialResult):
    folder: str
    grade: GradeRecord | None  # The one that gave the score or the fault.
    criteria: list[ShownCriterion]  # Of that grade's rubrics, with people's verdicts.
    marks: list[CheckMarks]  # Where that grade's checks took points away.
    all_grades: list[GradeRecord]
    all_tries: list[TryRecord]
    trajectory: Trajectory | None  # Of the last try.
    conversation: ShownConversation | None  # The same, if its task has an app or a user.
    diffs: list[Diff]  # Among what it left.


class LoggedAccount(Record):
    """A trial from any source. The columns of its row are further fields."""

    model_config = ConfigDict(extra="allow")

    source: str | None
    instruction: str | None
    references: list[str]
    answer: str | None
    checks: list[CheckResult]
    usage: Usage | None
    trajectory: Trajectory | None
    conversation: ShownConversation | None
    folder: str | None
    deliverables: str | None
    diffs: list[Diff]


def logged_account_of(loaded: Loaded, wanted: str) -> LoggedAccount:
    frame = loaded.some_trials()
    named = frame.select("trial", "benchmark", "task", "variant", "system", "repeat")
    return logged_account_at(loaded, _find([_Named(*row) for row in named.iter_rows()], wanted))


def logged_account_at(loaded: Loaded, number: int) -> LoggedAccount:
    row, detail = loaded.frame.row(number, named=True), loaded.detail(number)
    among_logs = number - len(loaded.from_runs)
    origin = loaded.logged[among_logs][0].origin if 0 <= among_logs < len(loaded.logged) else None
    fields = {
        "source": origin and f"{origin.tool}, {shown(origin.path)}",
        "folder": detail.folder and str(detail.folder),
        "deliverables": detail.deliverables and str(detail.deliverables),
        "diffs": diffs_in(detail.deliverables),
    }
    return LoggedAccount.model_validate(row | vars(detail) | fields)


def account_of(path: Path, wanted: str) -> Account:
    run = RunFolder.open(path)
    plan = run.current_plan()
    # TASK alone does not mean its disturbed trials.
    trials = plan.trials if any(t.task == wanted for t in plan.trials) else plan.all_trials
    named = [_Named(t.id, None, t.task, t.variant, t.label, t.repeat) for t in trials]
    return _account(run, plan, trials[_find(named, wanted)])


def account_among(trials: Sequence[StoredTrial], wanted: str) -> Account:
    rows = (each.result for each in trials)
    named = [_Named(row.trial, None, row.task, row.variant, row.system, row.repeat) for row in rows]
    found = trials[_find(named, wanted)]
    return _account(found.run, found.plan, found.record)


def _account(run: RunFolder, plan: PlanRecord, trial: TrialRecord) -> Account:
    folder = run.trial(trial)
    task = plan.tasks_by_key[trial.task_key]
    tries = folder.tries()
    stored = StoredTrial(run, plan, trial, next(results_of(run, plan, [trial])))
    state = folder.state(task.grading_digest)
    grade = state.grade
    return Account(
        **dict(stored.result),
        folder=str(folder.path),
        grade=grade,
        criteria=shown_criteria(grade.checks, folder.answers(grade.submission_digest))
        if grade
        else [],
        marks=marks_of(folder.grades, grade) if grade else [],
        all_grades=folder.grades.all(),
        all_tries=list(filter(None, (attempt.record() for attempt in tries))),
        trajectory=tries[-1].trajectory() if tries else None,
        conversation=conversation_of(stored, tries[-1], grade) if tries else None,
        diffs=diffs_in(tries[-1].submission.path if state.sealed else None),
    )


class _Named(NamedTuple):
    id: str | None
    benchmark: str | None
    task: str | None
    variant: str | None
    system: str
    repeat: int

    def names(self) -> list[str]:
        """TASK, TASK/SYSTEM and TASK/SYSTEM/REPEAT, with [BENCHMARK/]TASK[@VARIANT] for TASK."""
        tasks = [self.task or "", *([f"{self.task}@{self.variant}"] if self.variant else [])]
        tasks += [f"{self.benchmark}/{task}" for task in tasks if self.benchmark]
        ends = ("", f"/{self.system}", f"/{self.system}/{self.repeat}")
        return [task + end for task in tasks for end in ends]


def _find(trials: Sequence[_Named], wanted: str) -> int:
    """By one of its names, or by the start of its id."""
    found = [n for n, trial in enumerate(trials) if wanted in trial.names()]
    found = found or [
        n for n, trial in enumerate(trials) if trial.id and trial.id.startswith(wanted)
    ]
    if len(found) > 1:
        choices = [f"{(trials[n].id or '')[:SHORT_ID]} ({trials[n].names()[-1]})" for n in found]
        raise InputError(
            f"'{wanted}' could be any of {len(found):,} trials: {first_few(choices, 6)}."
        )
    if not found:
        near = suggest(wanted, [trial.names()[1] for trial in trials[:2000]])
        raise InputError(f"there is no trial '{wanted}'. {near} `worktrial trials` lists them.")
    return found[0]
