"""`regrade`: grade a run's sealed submissions with its tasks as they are now. No agent runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from worktrial.core import plugins
from worktrial.core.errors import InputError, first_few
from worktrial.core.records import PlanRecord, Spend, TaskRecord
from worktrial.core.task import Task
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.runner.experiment import DEFAULT_CONCURRENCY, DEFAULT_RETRIES
from worktrial.runner.plan import Trial, load_all
from worktrial.runner.progress import Progress
from worktrial.runner.run import NOT_ISOLATED, Outcome
from worktrial.runner.schedule import Scheduler
from worktrial.runner.services import open_services
from worktrial.store.results import results_of
from worktrial.store.run import RunFolder
from worktrial.tasks.discover import find_tasks, resolve_source


@dataclass(frozen=True)
class RegradeOptions:
    run: Path
    tasks: Sequence[str] = ()  # Where the tasks are now, if they have moved.
    task_data: Path | None = None
    everything: bool = False
    concurrency: int | None = None


async def regrade(options: RegradeOptions, progress: Progress) -> Outcome:
    run = RunFolder.open(options.run)
    with run.writing():
        plan = run.current_plan()
        tasks = await _unchanged_tasks(run, plan, options, progress)
        updated = tuple(_with_grader(record, tasks.get(record.id)) for record in plan.tasks)
        plan = plan.model_copy(update={"tasks": updated})
        records = {record.id: record for record in plan.tasks}
        states = [(t, run.trial(t).state(records[t.task].grading_digest)) for t in plan.trials]
        work = [
            Trial(trial, tasks[trial.task], records[trial.task].limits, system=None)
            for trial, state in states
            if trial.task in tasks and state.sealed and (options.everything or state.score is None)
        ]
        private = [run.path, *(path for task in tasks.values() for path in task.private)]
        provider = plugins.load("sandbox", plan.sandbox)(private)
        if work and not plan.isolated:
            progress.on_notice(NOT_ISOLATED)
        async with open_services(provider, [], progress, DEFAULT_RETRIES) as services:
            run.add_plan(plan)
            progress.run = run.path
            progress.budget.spent_usd = Spend.total(s.spend for _, s in states).cost_usd or 0.0
            progress.begin(len(work), done=0)
            progress.on_notice(
                f"{plural(len(work), 'trial')} to grade."
                if work
                else "Nothing needs grading. To grade all again, add --all."
            )
            scheduler = Scheduler(run, services)
            await scheduler.complete(work, options.concurrency or DEFAULT_CONCURRENCY)
        return Outcome(run.path, list(results_of(run, plan)))


async def _unchanged_tasks(
    run: RunFolder, plan: PlanRecord, options: RegradeOptions, progress: Progress
) -> dict[str, Task]:
    """The tasks that still ask of an agent what they asked then."""
    places = [resolve_source(source, Path.cwd()) for source in options.tasks]
    places = places or [place for record in plan.tasks if (place := _place_of(record, run))]
    found = {task.id: task for task in find_tasks(places)}
    if lost := [record for record in plan.tasks if record.id not in found]:
        where = first_few([f"'{r.id}' (it was in {shown(Path(r.path))})" for r in lost])
        raise InputError(f"cannot find the task {where}. Say where the tasks are, with --tasks.")
    task_data = options.task_data or (Path(plan.task_data) if plan.task_data else None)
    loaded = await load_all([found[record.id] for record in plan.tasks], task_data)
    pairs = list(zip(loaded, plan.tasks, strict=True))
    if changed := [task.id for task, record in pairs if task.seen_digest != record.seen_digest]:
        progress.on_notice(
            f"Not graded again: {first_few(changed)}. The instruction or input has changed, so the "
            "submissions answer another task. Change it back, or use `run` to make new trials."
        )
    return {task.id: task for task in loaded if task.id not in changed}


def _place_of(record: TaskRecord, run: RunFolder) -> Path | None:
    # In a copy of a whole project, the copy's own tasks are meant.
    places = (resolve_source(record.relative_path, run.path), Path(record.path))
    return next(filter(Path.is_dir, places), None)


def _with_grader(record: TaskRecord, task: Task | None) -> TaskRecord:
    if task is None:
        return record
    return record.model_copy(
        update={"grading_digest": task.grading_digest, "labels": dict(task.labels)}
    )
