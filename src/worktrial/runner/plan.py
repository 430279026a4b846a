"""Checks an experiment whole, and works out its trials. It starts and writes nothing."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TypeVar

from worktrial.core import plugins
from worktrial.core.errors import InputError, Problems, first_few, suggest
from worktrial.core.records import PlanRecord, SystemRecord, TaskRecord, TrialRecord
from worktrial.core.sandbox import ABILITY_IN_WORDS, Provider
from worktrial.core.settings import Limits
from worktrial.core.task import LoadOptions, Task
from worktrial.core.text import shown
from worktrial.core.tree import digest_of
from worktrial.runner.experiment import Experiment, RunOptions, read_experiment
from worktrial.runner.systems import System, resolve_systems
from worktrial.store.run import RunFolder
from worktrial.tasks.discover import FoundTask, find_tasks, load_tasks, repeated_ids, resolve_source

MOST_TRIALS = 1_000_000

Named = TypeVar("Named")


@dataclass(frozen=True)
class Trial:
    record: TrialRecord
    task: Task
    limits: Limits
    system: System | None  # None where it can only be graded, not run.


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    run: RunFolder
    provider: Provider
    task_ids: list[str]  # Of the whole experiment. `tasks` and `systems` are after the filters.
    all_systems: list[SystemRecord]
    tasks: list[Task]
    systems: list[System]

    def trials(self) -> list[Trial]:
        """Repeat by repeat and task by task, so that a run cut short still compares fairly."""
        settings = self.experiment.settings
        tasks = [(task, self._record_of(task)) for task in self.tasks]
        repeats = range(1, settings.repeats + 1)
        return [
            Trial(
                _trial(record, system.record, repeat, settings.sandbox), task, record.limits, system
            )
            for repeat, (task, record), system in product(repeats, tasks, self.systems)
        ]

    def record(self, chosen: Sequence[Trial]) -> PlanRecord:
        """The chosen trials, and those planned earlier that only a filter leaves out now."""
        settings, previous = self.experiment.settings, self.run.plan()
        current = {trial.record.id for trial in chosen}
        current |= {trial.id for trial in previous.trials} if previous else set()
        known = {task.id: task for task in previous.tasks} if previous else {}
        known |= {task.id: self._record_of(task) for task in self.tasks}
        tasks = [known[task_id] for task_id in self.task_ids if task_id in known]
        grid = product(tasks, self.all_systems, range(1, settings.repeats + 1))
        trials = [t for t in (_trial(*cell, settings.sandbox) for cell in grid) if t.id in current]
        task_ids, names = {t.task for t in trials}, {t.system for t in trials}
        task_data = self.experiment.options.task_data
        return PlanRecord(
            name=self.experiment.name,
            sandbox=settings.sandbox,
            isolated="isolation" in self.provider.abilities,
            task_data=str(task_data.resolve()) if task_data else None,
            tasks=tuple(task for task in tasks if task.id in task_ids),
            systems=tuple(system for system in self.all_systems if system.name in names),
            trials=tuple(trials),
        )

    def limits_of(self, task: Task) -> Limits:
        return task.limits.overridden_by(self.experiment.settings.limits)

    def _record_of(self, task: Task) -> TaskRecord:
        return TaskRecord(
            id=task.id,
            format=task.format,
            path=str(task.path),
            relative_path=os.path.relpath(task.path, self.run.path),
            seen_digest=task.seen_digest,
            grading_digest=task.grading_digest,
            solution_digest=task.solution.files.digest if task.solution else None,
            limits=self.limits_of(task),
            labels=dict(task.labels),
        )


def _trial(task: TaskRecord, system: SystemRecord, repeat: int, sandbox: str) -> TrialRecord:
    seen = [task.seen_digest, task.solution_digest if system.sees_solution else None]
    if system.feedback == "oracle":  # Its scores were among what the agent saw.
        seen.append(task.grading_digest)
    identity = [task.id, seen, system.digest, task.limits.identity(), sandbox, repeat]
    return TrialRecord(id=digest_of(identity)[:16], task=task.id, system=system.name, repeat=repeat)


async def make_plan(options: RunOptions) -> Plan:
    experiment = read_experiment(options)
    problems = Problems()
    found: list[FoundTask] = []
    tasks: list[Task] = []
    with problems.gathering():
        base = experiment.base_of("tasks")
        found = find_tasks([resolve_source(source, base) for source in experiment.settings.tasks])
        problems.add(*repeated_ids(found).values())
        chosen = _filtered([(task.id, task) for task in found], options.only_tasks, "--only-task")
        tasks = await load_all(chosen, options.task_data)
    places = [experiment.out, options.experiment, options.task_data]
    for task in found:
        places += [task.folder, *task.format.hidden_places(task.folder)]
    # The same whatever the filters, since it decides which of an agent's files are its own.
    private = {path.resolve() for path in places if path is not None}
    with problems.gathering():
        systems = resolve_systems(experiment, private)
        by_name = [(system.name, system) for system in systems]
        chosen_systems = _filtered(by_name, options.only_agents, "--only-agent")
    with problems.gathering(), experiment.document.blaming(()):
        provider_class = plugins.load("sandbox", experiment.settings.sandbox, "sandbox")
        provider = provider_class([*private, *(path for task in tasks for path in task.private)])
    with problems.gathering():
        run = RunFolder(experiment.out)
    problems.raise_if_any()
    ids, records = [task.id for task in found], [system.record for system in systems]
    plan = Plan(experiment, run, provider, ids, records, tasks, chosen_systems)
    problems.add(*_mismatches(plan))
    problems.raise_if_any()
    return plan


async def load_all(found: Sequence[FoundTask], task_data: Path | None) -> list[Task]:
    loaded = await load_tasks(found, LoadOptions(task_data))
    if errors := [error for error in loaded if isinstance(error, InputError)]:
        raise InputError(*(problem for error in errors for problem in error.problems))
    return [task for task in loaded if isinstance(task, Task)]


def _filtered(named: list[tuple[str, Named]], wanted: Sequence[str], flag: str) -> list[Named]:
    names = {name for name, _ in named}
    if unknown := [name for name in wanted if name not in names]:
        raise InputError(*(f"{flag}: there is no '{n}'. {suggest(n, names)}" for n in unknown))
    return [item for name, item in named if name in wanted or not wanted]


def _mismatches(plan: Plan) -> Iterator[str]:
    """What is wrong only when the parts are put together."""
    settings, document = plan.experiment.settings, plan.experiment.document
    if settings.image and "image" not in plan.provider.abilities:
        yield document.problem(("image",), f"the {settings.sandbox} sandbox runs no images.")
    for ability, words in ABILITY_IN_WORDS.items():
        needing = [task.id for task in plan.tasks if ability in task.needs]
        if needing and ability not in plan.provider.abilities:
            yield (
                f"{first_few(needing)}: needs {words}, which the {settings.sandbox} sandbox "
                "cannot give. Choose another --sandbox, or other tasks with --only-task."
            )
    unsolved = [task.id for task in plan.tasks if task.solution is None]
    costs_limited = settings.budget_usd or any(plan.limits_of(t).cost_usd for t in plan.tasks)
    for system in plan.systems:
        if system.record.sees_solution and unsolved:
            yield (
                f"{first_few(unsolved)}: has no solution/solve.sh for {system.name} to run. "
                "Add one, or choose other tasks with --only-task."
            )
        if costs_limited and system.upstream and (unpriced := system.upstream.unpriced()):
            yield document.problem(
                (*system.place, "model"),
                f"{unpriced[0]} has no known price, so a limit in dollars could not hold. "
                "Give the agent a `price: {input: 3, output: 15}`, in dollars per million tokens.",
            )
    for task in plan.tasks:
        # Beside a task.yaml it does no harm, so that `--tasks .` works from within a task.
        inside = (task.path / name for name in ("input", "reference", "grader", "solution"))
        if any(plan.run.path.is_relative_to(folder.resolve()) for folder in inside):
            yield (
                f"{shown(plan.run.path)}: the run folder would be inside the task '{task.id}'. "
                "Give --out a folder elsewhere."
            )
    if (count := len(plan.tasks) * len(plan.systems) * settings.repeats) > MOST_TRIALS:
        yield f"that makes {count:,} trials, and a run holds {MOST_TRIALS:,}. Split the experiment."
