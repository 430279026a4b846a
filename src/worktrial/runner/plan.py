"""Checks an experiment whole, and works out its trials. It starts no agent."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TypeVar

from worktrial.core import registry
from worktrial.core.app import SimulatedUser
from worktrial.core.errors import InputError, Problems, suggest
from worktrial.core.leases import run_label
from worktrial.core.places import is_run_folder
from worktrial.core.plan import (
    DisturbedTrial,
    PlanRecord,
    Recipe,
    SystemRecord,
    TaskRecord,
    TrialRecord,
)
from worktrial.core.records import TaskKey
from worktrial.core.sandbox import Provider, RunContext
from worktrial.core.settings import Limits
from worktrial.core.task import Task
from worktrial.runner.disturbing.plan import Planned, plan_disturbances
from worktrial.runner.experiment import Experiment, RunOptions, read_experiment
from worktrial.runner.judge import Judge, judged_by, record_of
from worktrial.runner.measurements import measured
from worktrial.runner.mismatches import mismatches
from worktrial.runner.placement import Backends, Placement
from worktrial.runner.recipe import recipe_of
from worktrial.runner.systems import System, resolve_systems
from worktrial.store.run import RunFolder
from worktrial.tasks.data import checked_root, is_url
from worktrial.tasks.discover import (
    find_tasks,
    load_all,
    private_places,
    repeated_ids,
    resolve_source,
)
from worktrial.tasks.format import FoundTask, LoadOptions
from worktrial.tasks.installed import as_stored

Named = TypeVar("Named")


@dataclass(frozen=True, slots=True)
class Trial:
    record: TrialRecord
    task: Task
    limits: Limits
    placement: Placement
    system: System | None  # None where it can only be graded, not run.
    made_by: SystemRecord | None = None  # In that case, the system as it was recorded.
    # For a disturbed trial, the task as its agent meets it. It is graded as `task`, like its twin.
    disturbed: Task | None = None

    @property
    def disturbance(self) -> str | None:
        return self.record.disturbance if isinstance(self.record, DisturbedTrial) else None

    @property
    def is_ready(self) -> bool:
        """False while its paraphrase, or the place for its order, has yet to be settled."""
        return self.disturbed is not None or self.disturbance is None


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    run: RunFolder
    backends: Backends
    task_ids: list[str]  # Of the whole experiment. `tasks` and `systems` are after the filters.
    all_systems: list[System]
    tasks: list[Task]
    systems: list[System]
    judges: Sequence[Judge]
    user: Judge | None = None  # The model that plays users is set up as a judge's is.
    disturbances: Sequence[Planned] = ()

    def trials(self) -> list[Trial]:
        """As they are listed. They run in another order: see `runner.order`."""
        settings, only = self.experiment.settings, self.experiment.only_trials
        tasks = list(zip(self.tasks, self._task_records, strict=True))
        repeats = range(1, settings.repeats + 1)
        return [
            Trial(
                TrialRecord.of(record, system.record, repeat),
                task,
                record.limits,
                self.placements[task.key],
                system,
            )
            for repeat, (task, record), system in product(repeats, tasks, self.systems)
            if record.repeat in (None, repeat)
            and (only is None or (record.id, record.variant, system.name, repeat) in only)
        ]

    def record(self, chosen: Sequence[Trial], previous: PlanRecord | None = None) -> PlanRecord:
        """The chosen trials, and those planned earlier that only a filter leaves out now."""
        settings = self.experiment.settings
        made = {(t.record.task_key, t.record.system, t.record.repeat): t.record for t in chosen}
        earlier = {trial.id for trial in previous.trials} if previous else set()
        known = _by_id(previous.tasks if previous else ()) | _by_id(self._task_records)
        tasks = [task for task_id in self.task_ids for task in known.get(task_id, ())]
        tasks = [
            t for t in tasks if t.variant in (None, *settings.variants) or not settings.variants
        ]
        systems = [system.record for system in self.all_systems]
        grid = product(tasks, systems, range(1, settings.repeats + 1))
        trials: list[TrialRecord] = []
        for task, system, repeat in grid:
            if task.repeat in (None, repeat):
                own = made.get((task.key, system.name, repeat))
                trial = own or TrialRecord.of(task, system, repeat)
                trials += [trial] if own or trial.id in earlier else []
        keys, names = {t.task_key for t in trials}, {t.system for t in trials}
        task_data = self.experiment.options.task_data
        tasks = [task for task in tasks if task.key in keys]
        recipe = self._recipe.with_earlier_tasks(previous.recipe if previous else None, tasks)
        if previous and previous.recipe:
            recipe = recipe.model_copy(update={"order_seed": previous.recipe.order_seed})
        if not any(task.repeat for task in (*tasks, *self._task_records)):  # It made no variant.
            recipe = recipe.model_copy(update={"drawn_seed": None})
        return PlanRecord(
            name=self.experiment.name,
            sandbox=", ".join(dict.fromkeys(task.sandbox for task in tasks)),
            isolated=all(task.isolated for task in tasks),
            machines=self.experiment.machines,
            base=str(self.experiment.base_of("image")),
            task_data=checked_root(task_data),
            judge=record_of(self.judges) or (previous.judge if previous else None),
            user=self.user.record() if self.user else None,
            tasks=tuple(tasks),
            systems=tuple(system for system in systems if system.name in names),
            trials=tuple(trials),
            recipe=recipe,
            **as_stored(self.experiment.formats),
        )

    @cached_property
    def _recipe(self) -> Recipe:
        return recipe_of(self.experiment, self.run.path, self.all_systems, self.tasks)

    @property
    def cautions(self) -> list[str]:
        owners: list[Task | System] = [*self.tasks, *self.systems]
        return list(dict.fromkeys(caution for each in owners for caution in each.cautions))

    def limits_of(self, task: Task) -> Limits:
        return task.limits.overridden_by(self.experiment.settings.limits)

    @cached_property
    def placements(self) -> dict[TaskKey, Placement]:
        return {task.key: self.backends.place(task) for task in self.tasks}

    @cached_property
    def _task_records(self) -> list[TaskRecord]:
        user = self.user.digest() if self.user else None
        return [
            TaskRecord(
                id=task.id,
                format=task.format,
                path=task.url or str(task.path),
                relative_path=task.url or os.path.relpath(task.path, self.run.path),
                seen_digest=task.seen_digest,
                grading_digest=task.grading_digest,
                solution_digest=task.solution.digest if task.solution else None,
                limits=self.limits_of(task),
                labels=dict(task.labels),
                **task.draw._asdict(),
                sandbox=placed.backend.name,
                isolated=placed.backend.isolated,
                image=str(placed.image) if placed.image else None,
                network=str(placed.network),
                environment_digest=placed.digest,
                converses=task.converses,
                user_digest=user if isinstance(task.user, SimulatedUser) else None,
            )
            for task, placed in zip(self.tasks, self.placements.values(), strict=True)
        ]


def _by_id(tasks: Iterable[TaskRecord]) -> dict[str, list[TaskRecord]]:
    grouped: dict[str, list[TaskRecord]] = {}
    for task in tasks:
        grouped.setdefault(task.id, []).append(task)
    return grouped


async def make_plan(options: RunOptions, notify: Callable[[str], None] = lambda _: None) -> Plan:
    return await plan_experiment(read_experiment(options), notify)


async def plan_experiment(
    experiment: Experiment, notify: Callable[[str], None], hidden: Iterable[Path] = ()
) -> Plan:
    """`hidden` are host paths that no sandbox may see, besides the experiment's own."""
    settings, document, options = experiment.settings, experiment.document, experiment.options
    for warning in experiment.warnings:
        notify(warning)
    registry.use_files(experiment.plugin_files)
    problems = Problems()
    found: list[FoundTask] = []
    with problems.gathering():
        base = experiment.base_of("tasks")
        sources = [resolve_source(source, base) for source in settings.tasks]
        is_rerun = experiment.only_trials is not None
        found = find_tasks(sources, experiment.formats, notify, {} if is_rerun else None)
        problems.add(*repeated_ids(found).values())
    places = [experiment.out, options.experiment, *experiment.plugin_files, *hidden]
    places += [Path(data)] if (data := options.task_data) and not is_url(data) else []
    # The same whatever the filters, since it decides which of an agent's files are its own.
    private = {path.resolve() for path in places if path is not None} | private_places(found)
    context = RunContext(
        list(private), run_label(experiment.out), experiment.base_of("image"), notify
    )
    maker = user = None
    judges = []
    with problems.gathering():
        maker = Backends(document, settings, context).workbench.provider
    # Only native tasks have generators, and a large question set's plans are slow to read.
    if any(task.format_name == "native" for task in found):
        with problems.gathering():
            experiment = replace(experiment, drawn_seed=_drawn_seed(experiment))
    with problems.gathering():
        tasks = await _load_chosen(found, experiment, maker, notify) if found else []
    with problems.gathering():
        systems = resolve_systems(experiment, private)
        by_name = [(system.name, system) for system in systems]
        chosen_systems = _filtered(by_name, options.only_agents, "--only-agent")
    for seat, judge in enumerate(settings.judge):
        with problems.gathering(), document.blaming(experiment.place_of_judge(seat)):
            judges.append(Judge.resolve(judge, experiment.base_of("judge")))
    with problems.gathering(), document.blaming(("user",)):
        if settings.user:
            user = Judge.resolve(settings.user, experiment.base_of("user"))
    with problems.gathering():
        run = RunFolder(experiment.out)
    problems.raise_if_any()
    names = {system.name for system in chosen_systems}
    systems = measured(systems, names, run, experiment.base_of("agents"))
    chosen_systems = [system for system in systems if system.name in names]
    private |= {path for task in tasks for path in task.private_paths}
    backends = Backends(document, settings, replace(context, private=list(private)))
    ids = [task.id for task in found]
    with problems.gathering():
        tasks = judged_by(judges, tasks)
    plan = Plan(experiment, run, backends, ids, systems, tasks, chosen_systems, judges, user)
    with problems.gathering():
        plan = replace(plan, disturbances=plan_disturbances(experiment, run, tasks))
    problems.add(*mismatches(plan), *_feedback_that_would_wait(plan))
    problems.raise_if_any()
    for caution in plan.cautions:
        notify(caution)
    return plan


def _drawn_seed(experiment: Experiment) -> int | None:
    """Drawn once for a run folder, so that nobody can know its fresh variants beforehand.

    None leaves them to `seed`: the experiment gives one, or they were once made from its default.
    """
    if experiment.only_trials is not None or "seed" in experiment.settings.model_fields_set:
        return experiment.drawn_seed  # A lock's, if there is one.
    if is_run_folder(experiment.out):
        for plan in RunFolder(experiment.out).all_plans():
            if plan.recipe and plan.recipe.drawn_seed is not None:
                return plan.recipe.drawn_seed
            is_seeded = plan.recipe is not None and "seed" in plan.recipe.experiment
            if not is_seeded and any(task.repeat for task in plan.tasks):
                return None
    return secrets.randbits(48)  # JSON's readers all keep such a number exact.


async def _load_chosen(
    found: Sequence[FoundTask],
    experiment: Experiment,
    provider: Provider | None,
    notify: Callable[[str], None],
) -> list[Task]:
    settings, options = experiment.settings, experiment.options
    chosen = _filtered([(task.id, task) for task in found], options.only_tasks, "--only-task")
    if experiment.only_trials is not None:
        ids = {task_id for task_id, *_ in experiment.only_trials}
        chosen = [task for task in chosen if task.id in ids]
    wanted = LoadOptions(options.task_data, provider, settings.variants, settings.seed)
    listed = experiment.positions
    chosen = [replace(task, positions=listed.get(task.folder, task.positions)) for task in chosen]
    wanted = replace(wanted, drawn_seed=experiment.drawn_seed, repeats=settings.repeats)
    return await load_all(chosen, replace(wanted, notify=notify))


def _feedback_that_would_wait(plan: Plan) -> Iterator[str]:
    """A grade in mid-trial needs a second machine, and agents may hold all that a pool has."""
    if any(system.record.feedback == "oracle" for system in plan.systems):
        for placed in plan.placements.values():
            if placed.task.environment.graded_on == "alike" and placed.grader is not placed.backend:
                yield (
                    f"feedback: {placed.task.format} tasks are graded on the machines of the "
                    f"{placed.backend.name} sandbox, so cannot be while agents work there. "
                    "Choose another --sandbox."
                )


def _filtered(named: list[tuple[str, Named]], wanted: Sequence[str], flag: str) -> list[Named]:
    names = {name for name, _ in named}
    matches = {each: _matching(each, names) for each in wanted}
    if unknown := [each for each in wanted if not matches[each]]:
        raise InputError(*(f"{flag}: there is no '{n}'. {suggest(n, names)}" for n in unknown))
    chosen = set().union(*matches.values()) if wanted else names
    return [item for name, item in named if name in chosen]


def _matching(pattern: str, names: set[str]) -> set[str]:
    """Only * is special, and not even that in a name that exists."""
    if pattern in names or "*" not in pattern:
        return {pattern} & names
    return set(filter(re.compile(".*".join(map(re.escape, pattern.split("*")))).fullmatch, names))
