"""`regrade`: grade a run's sealed submissions with its tasks as they are now. No agent runs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from worktrial.core import registry
from worktrial.core.errors import Fault, InputError, first_few
from worktrial.core.flag import Flags
from worktrial.core.places import absolute_paths
from worktrial.core.plan import PlanRecord, TaskRecord, files_key
from worktrial.core.sandbox import RunContext
from worktrial.core.settings import as_list
from worktrial.core.task import Draw, Task
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.files.yamlfile import Document
from worktrial.results.index import index_under
from worktrial.runner.changes import seen_in_words
from worktrial.runner.experiment import DEFAULT_CONCURRENCY, DEFAULT_RETRIES
from worktrial.runner.judge import judged_by, judges_named, record_of
from worktrial.runner.open_files import make_room_for
from worktrial.runner.order import in_order_of
from worktrial.runner.placement import Backends
from worktrial.runner.plan import Trial
from worktrial.runner.progress import Progress
from worktrial.runner.recipe import task_files
from worktrial.runner.run import NOT_ISOLATED, Outcome
from worktrial.runner.schedule import Scheduler
from worktrial.runner.services import Needs, open_services
from worktrial.store.run import PlannedRun, RunFolder
from worktrial.tasks.data import is_url
from worktrial.tasks.discover import find_tasks, is_there, load_all, private_places, resolve_source
from worktrial.tasks.format import FormatSettings, FoundTask, LoadOptions, Source
from worktrial.tasks.installed import as_stored, format_settings


@dataclass(frozen=True)
class RegradeOptions:
    run: Path
    tasks: Sequence[str] = ()  # Where the tasks are now, if they have moved.
    task_data: str | None = None
    everything: bool = False
    concurrency: int | None = None
    judge: Sequence[str] = ()  # In place of the run's own.
    plugins: Sequence[str] = ()  # Where the run's plugin files are now.
    flags: Flags = field(default_factory=dict)  # Of plugins, laid over the run's own settings.
    judge_controls: bool | None = None  # In place of the run's own setting.


async def regrade(options: RegradeOptions, progress: Progress) -> Outcome:
    run = RunFolder.open(options.run)
    with run.writing():
        run.notes.queue(())  # No trial that lacks a submission is waiting for this.
        plan = run.current_plan()
        judges = judges_named(run, options.judge or as_list(plan.judge or []))
        is_new_judge = record_of(judges) != plan.judge
        plugin_files = _plugin_files(run, plan, options.plugins)
        registry.use_files(plugin_files)
        formats = _formats_of(run, plan, options.flags)
        found = _find_again(run, plan, options, formats, progress)
        unchanged = await _unchanged_tasks(run, plan, found, options, progress)
        tasks = {task.key: task for task in judged_by(judges, unchanged)}
        updated = tuple(_with_grader(record, tasks.get(record.key)) for record in plan.tasks)
        changes = {"tasks": updated, "judge": record_of(judges), **as_stored(formats)}
        plan = plan.model_copy(update=changes)
        if recipe := plan.recipe:
            files = recipe.task_files | task_files(unchanged)
            stated = recipe.experiment
            if options.judge_controls is not None:
                stated = stated | {"judge_controls": options.judge_controls}
            if options.plugins:
                base = _bases(run, plan)[0]
                stated = stated | {"plugins": [os.path.relpath(f, base) for f in plugin_files]}
            recipe = recipe.model_copy(update={"task_files": files, "experiment": stated})
            plan = plan.model_copy(update={"recipe": recipe})
        records = {record.key: record for record in plan.tasks}
        systems = {record.name: record for record in plan.systems}
        states = [
            (trial, run.trial(trial).state_under(task) if task else run.trial(trial).state(None))
            for trial, task in ((each, tasks.get(each.task_key)) for each in plan.all_trials)
        ]
        private = [
            run.path,
            *plugin_files,
            *{path for task in tasks.values() for path in task.private_paths},
        ]
        backends = Backends.of_run(run.path, plan, RunContext(private, notify=progress.on_notice))
        work = [
            Trial(
                trial,
                task,
                records[task.key].limits,
                backends.place(task),
                None,
                systems[trial.system],
            )
            for trial, state in states
            if (task := tasks.get(trial.task_key))
            and state.sealed
            and (options.everything or not state.is_graded)
        ]
        if work and not plan.isolated:
            progress.on_notice(NOT_ISOLATED)
        controls = plan.recipe.experiment.get("judge_controls") if plan.recipe else None
        needs = Needs([], work, judges, run=run, judge_controls=controls)
        at_once = options.concurrency or DEFAULT_CONCURRENCY
        make_room_for(min(at_once, len(work)))
        async with open_services(needs, progress, DEFAULT_RETRIES) as services:
            if is_new_judge and services.try_judges:
                try:
                    await services.try_judges()
                except Fault as fault:
                    raise InputError(
                        f"nothing was graded again, and the run is as it was: {fault}"
                    ) from None
            run.add_plan(plan)
            run.notes.queue(trial.record.id for trial in work)
            progress.run = run.path
            progress.budget.spent_usd = sum(state.spend.cost_usd or 0.0 for _, state in states)
            progress.budget.spent_usd += run.trying_judges().cost_usd or 0.0
            progress.begin(len(work), done=0)
            progress.on_notice(
                f"{plural(len(work), 'trial')} to grade."
                if work
                else "Nothing needs grading. To grade all again, add --all."
            )
            scheduler = Scheduler(run, services)
            await scheduler.complete(in_order_of(plan, work), at_once)
        return Outcome(run.path, index_under(PlannedRun(run, plan)).trials, plan=plan)


def _plugin_files(run: RunFolder, plan: PlanRecord, given: Sequence[str]) -> list[Path]:
    """One that is `given` takes the place of the run's own of that name."""
    files = {file.name: file for file in absolute_paths(given)}
    stated = as_list(plan.recipe.experiment.get("plugins", [])) if plan.recipe else []
    for name in (Path(str(each)) for each in stated if Path(str(each)).name not in files):
        places = (Path(os.path.abspath(base / name)) for base in _bases(run, plan))
        if (found := next(filter(os.path.exists, places), None)) is None:
            raise InputError(f"cannot find the plugin {name}. Say where it is, with --plugin.")
        files[name.name] = found
    return list(files.values())


def _bases(run: RunFolder, plan: PlanRecord) -> list[Path]:
    """Where its experiment's paths start. In a copy of a whole project, the copy is meant."""
    beside = [run.path / plan.recipe.relative_base] if plan.recipe else []
    return [*beside, Path(plan.base)]


def _formats_of(run: RunFolder, plan: PlanRecord, flags: Flags) -> dict[str, FormatSettings]:
    stored = (plan.recipe.experiment if plan.recipe else {}) | plan.format_settings
    document = Document(stored, flags=dict.fromkeys(stored, shown(run.path)))
    return format_settings(document, Path(plan.base), flags)


def _find_again(
    run: RunFolder,
    plan: PlanRecord,
    options: RegradeOptions,
    formats: Mapping[str, FormatSettings],
    progress: Progress,
) -> dict[str, FoundTask]:
    places = [resolve_source(source, Path.cwd()) for source in options.tasks]
    one_each = {record.path: record for record in plan.tasks}.values()
    names = {at: r.id.partition("/")[0] for r in one_each if (at := _place_of(r, run))}
    tasks = find_tasks(places or list(names), formats, progress.on_notice, names)
    found = {task.id: task for task in tasks}
    # A question whose text has changed has another id. It is not lost while its file is there.
    known = {files_key(task.id, task.format_name) for task in tasks if not task.problems}
    known -= {files_key(task.id, task.format_name) for task in tasks if task.problems}
    absent = (r for r in plan.tasks if r.id not in found and files_key(r.id, r.format) not in known)
    if lost := {record.id: record for record in absent}.values():
        why = [problem for task in tasks for problem in task.problems]
        where = first_few([f"'{r.id}' (it was in {_shown(r.path)})" for r in lost])
        raise InputError(
            *why or [f"cannot find the task {where}. Say where the tasks are, with --tasks."]
        )
    return found


def _shown(place: str) -> str:
    return place if is_url(place) else shown(Path(place))


async def _unchanged_tasks(
    run: RunFolder,
    plan: PlanRecord,
    found: Mapping[str, FoundTask],
    options: RegradeOptions,
    progress: Progress,
) -> list[Task]:
    """The tasks that still ask of an agent what they asked then."""
    task_data = options.task_data or plan.task_data
    draws: dict[str, list[Draw]] = {}
    for record in plan.tasks:
        draws.setdefault(record.id, []).append(Draw(record.variant, record.seed, record.repeat))
    context = RunContext(
        [run.path, *private_places(list(found.values()))], notify=progress.on_notice
    )
    maker = Backends.of_run(run.path, plan, context).workbench.provider
    seed = plan.recipe.experiment.get("seed", 0) if plan.recipe else 0  # It shuffled the choices.
    wanted = LoadOptions(task_data, maker, seed=seed, draws=draws, notify=progress.on_notice)
    chosen = [found[name] for name in draws if name in found]
    loaded = {task.key: task for task in await load_all(chosen, wanted)}
    same = {
        record.key: task
        for record in plan.tasks
        if (task := loaded.get(record.key)) and task.seen_digest == record.seen_digest
    }
    changed: dict[str, dict[str, None]] = {}
    for record in plan.tasks:
        if record.key not in same:
            changed.setdefault(seen_in_words(record), {})[record.id] = None
    for what, ids in changed.items():
        progress.on_notice(
            f"Not graded again: {first_few(list(ids))}. The {what} has changed, so the "
            "submissions answer another task. Use `run` to make new trials or, if you changed it "
            "yourself, change it back."
        )
    for caution in dict.fromkeys(caution for task in same.values() for caution in task.cautions):
        progress.on_notice(caution)
    return list(same.values())


def _place_of(record: TaskRecord, run: RunFolder) -> Source | None:
    # In a copy of a whole project, the copy's own tasks are meant.
    places = (resolve_source(record.relative_path, run.path), Path(record.path))
    return next(filter(is_there, places), None)


def _with_grader(record: TaskRecord, task: Task | None) -> TaskRecord:
    if task is None:
        return record
    return record.model_copy(
        update={"grading_digest": task.grading_digest, "labels": dict(task.labels)}
    )
