"""`evaluator build` and `evaluator audit`, which load and check the tasks where they are known."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from worktrial.contrib.evaluators.audit import Panel, Problems, audit, check_graders
from worktrial.contrib.evaluators.building import Recipe, build, domain_column
from worktrial.contrib.evaluators.format import (
    Audit,
    Digested,
    Evaluator,
    PoolTask,
    TaskName,
    claim_id,
    digests_of,
    ids_for,
    is_named,
    task_in_words,
)
from worktrial.contrib.evaluators.frozen import Draft, Frozen, freeze
from worktrial.contrib.evaluators.results import Results
from worktrial.plugins import InputError, Limits
from worktrial.plugins.host import BUNDLED
from worktrial.plugins.records import RunFolder
from worktrial.plugins.text import first_few, plural, suggest


@dataclass(frozen=True)
class AuditOptions:
    """How an evaluator is audited."""

    tasks: Sequence[str]
    sandbox: str | None
    task_data: str | None
    panel: Panel | None
    notify: Callable[[str], None]


@dataclass(frozen=True)
class BuildOptions:
    """What `evaluator build` is to make."""

    recipe: Recipe
    out: Path
    by: str | None = None
    limits: Sequence[str] = ()
    runs: Sequence[Path] = ()  # The sources, if all are run folders, which know their tasks.
    override: str | None = None


@dataclass(frozen=True)
class TaskSources:
    paths: Sequence[str]  # As `run --tasks` takes them.
    digests: dict[str, dict[str, str]]  # By the task's id.

    @classmethod
    def of(cls, paths: Iterable[str], draws: Iterable[Digested]) -> "TaskSources":
        digests: dict[str, dict[str, str]] = defaultdict(dict)
        for draw in draws:
            digests[draw.key[0]] |= digests_of([draw])
        return cls(list(dict.fromkeys(paths)), dict(digests))

    @classmethod
    def recorded(cls, runs: Sequence[Path]) -> "TaskSources":
        """The tasks as these runs had them. The paths are those that are still there."""
        paths, draws = [], []
        for run in map(RunFolder.open, runs):
            for task in run.current_plan().tasks:
                places = (os.path.normpath(run.path / task.relative_path), task.path)
                there = [_portable(place) for place in places if os.path.exists(place)]
                paths += [task.path] if "://" in task.path else there[:1]
                draws.append(task)
        return cls.of(paths, draws)

    def id_of(self, name: TaskName) -> str | None:
        return next((each for each in ids_for(name) if each in self.digests), None)

    def among(self, results: Results) -> set[TaskName]:
        """The tasks of these results that can be run."""
        found: dict[str, TaskName] = {}
        for name in results.tasks:
            if task := self.id_of(name):
                claim_id(found, task, name)
        if not found:
            raise InputError(
                f"--tasks: {first_few(list(self.paths))} has none of these sources' tasks, such as "
                f"{first_few([task_in_words(name) for name in results.tasks], 2)}. "
                "A task's id must be what the column `task` calls it."
            )
        return set(found.values())

    def put_into(self, evaluator: Evaluator, out: Path) -> Evaluator:
        def digests(name: TaskName) -> dict[str, str]:
            return self.digests.get(self.id_of(name) or "", {})

        domains = []
        for domain in evaluator.domains:
            tasks = (t.model_copy(update={"digests": digests(t.name)}) for t in domain.tasks)
            domains.append(domain.model_copy(update={"tasks": tuple(tasks)}))
        paths = (
            path if is_named(path) else os.path.relpath(path, out.resolve())
            for path in map(os.path.expanduser, self.paths)
        )
        return evaluator.model_copy(update={"domains": tuple(domains), "task_paths": tuple(paths)})


async def build_and_freeze(
    results: Results, options: BuildOptions, checking: AuditOptions
) -> Frozen:
    """Raises `Blocked` if the audit finds a defect that is not overridden."""
    limits, by = limits_for(results, options.limits), domain_column(results, options.by)
    sources = await _task_sources(options, checking)
    at_hand = sources.among(results) if sources else None
    if at_hand and (absent := len(results.tasks) - len(at_hand)):
        tasks = plural(len(results.tasks), "task")
        checking.notify(f"{absent:,} of {tasks} are not in --tasks, and will never be asked.")
    evaluator = build(results, options.recipe, by, at_hand).model_copy(update={"limits": limits})
    graders = None
    if sources:
        evaluator = sources.put_into(evaluator, options.out)
        graders = await _failing(evaluator, sources.paths, checking)
    found = audit(evaluator, results, graders, checking.panel)
    return freeze(Draft(evaluator), found, options.out, options.override)


async def _task_sources(options: BuildOptions, checking: AuditOptions) -> TaskSources | None:
    if not checking.tasks:
        return TaskSources.recorded(options.runs) if options.runs else None
    # Only here, since a bare table needs no runner.
    from worktrial.contrib.evaluators.research.graders import load_pool

    tasks = await load_pool(checking.tasks, None, checking.sandbox, checking.task_data)
    return TaskSources.of(checking.tasks, tasks)


async def audit_frozen(frozen: Frozen, results: Results | None, checking: AuditOptions) -> Audit:
    """What cannot be checked now stands as it was found at the freeze."""
    paths = checking.tasks or frozen.task_sources()
    graders = await _failing(frozen.evaluator, paths, checking)
    if results is None:
        kept = (finding for finding in frozen.audit.findings if finding.check != "graders")
        findings = (*kept, check_graders(graders))
    else:
        findings = audit(frozen.evaluator, results, graders, checking.panel).findings
    return Audit(findings=findings, override=frozen.audit.override)


async def _failing(
    evaluator: Evaluator, paths: Sequence[str], how: AuditOptions
) -> Problems | None:
    """The problems of each task that may be asked."""
    if not paths:
        return None
    from worktrial.contrib.evaluators.research.graders import failing_graders, load_pool
    from worktrial.plugins.tasks import find_tasks, resolve_source

    there = {task.id for task in find_tasks([resolve_source(p, Path.cwd()) for p in paths])}
    asked: dict[str, PoolTask] = {}
    for task in evaluator.askable():
        ids = ids_for(task.name) or [str(task.benchmark)]
        asked[next((each for each in ids if each in there), ids[-1])] = task
    how.notify(f"Checking {plural(len(asked), 'task')} in {first_few(list(paths))}.")
    where = how.sandbox, how.task_data
    failing = await failing_graders(paths, asked, *where, isolated=evaluator.untrusted)
    sound = [name for name, task in asked.items() if task.digests and name not in failing]
    for loaded in await load_pool(paths, sound, *where, isolated=evaluator.untrusted):
        # A run's digest of a judged task covers its judge, which is not known here.
        if asked[loaded.id].differs_from([loaded]) and not loaded.needs_judge:
            failing[loaded.id] = ["It has changed since its results were measured."]
    return failing


def _portable(path: str) -> str:
    """A bundled task lies somewhere else in every installation."""
    place = Path(path)
    return f"builtin:{place.relative_to(BUNDLED).parts[0]}" if BUNDLED in place.parents else path


def limits_for(results: Results, given: Sequence[str]) -> Limits | None:
    """Those that all the past trials shared, and over them each KEY=VALUE that is given."""
    settings = [set(each.split()) for each in results.frame["limits"].drop_nulls().unique()]
    shared = set.intersection(*settings) if settings else set()
    try:
        past = _limits(sorted(shared))
    except InputError:  # Another tool's table may mean something else by that column.
        past = Limits()
    limits = past.overridden_by(_limits(given))
    return limits if limits.model_fields_set else None


def _limits(pairs: Sequence[str]) -> Limits:
    limits = Limits()
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--limit {pair}: write KEY=VALUE, such as time=10m.")
        if key not in Limits.model_fields:
            raise InputError(f"--limit {pair}: no such limit. {suggest(key, Limits.model_fields)}")
        try:
            one = Limits.model_validate({key: int(value) if value.isdecimal() else value})
        except ValidationError as error:
            why = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
            raise InputError(f"--limit {pair}: {why}.") from None
        limits = limits.overridden_by(one)
    return limits
