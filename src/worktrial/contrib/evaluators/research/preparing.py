"""`evaluator build` and `evaluator audit`, which load and check the tasks where they are known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from worktrial.contrib.evaluators.audit import Panel, Problems, audit, check_graders
from worktrial.contrib.evaluators.building import Recipe, build, domain_column
from worktrial.contrib.evaluators.format import Audit, Evaluator, PoolTask
from worktrial.contrib.evaluators.frozen import Draft, Frozen, freeze
from worktrial.contrib.evaluators.materials import Materials, ids_for, limits_for
from worktrial.contrib.evaluators.results import Results
from worktrial.core.errors import first_few
from worktrial.core.units import plural


@dataclass(frozen=True)
class Checking:
    """How an evaluator is audited."""

    tasks: Sequence[str]
    sandbox: str | None
    task_data: str | None
    panel: Panel | None
    notify: Callable[[str], None]


@dataclass(frozen=True)
class Order:
    """What `evaluator build` is to make."""

    recipe: Recipe
    out: Path
    by: str | None = None
    limits: Sequence[str] = ()
    runs: Sequence[Path] = ()  # The sources, if all are run folders, which know their tasks.
    override: str | None = None


async def build_and_freeze(results: Results, order: Order, checking: Checking) -> Frozen:
    """Raises `Blocked` if the audit finds a defect that is not overridden."""
    limits, by = limits_for(results, order.limits), domain_column(results, order.by)
    materials = await _materials(order, checking)
    at_hand = materials.among(results) if materials else None
    if at_hand and (absent := len(results.tasks) - len(at_hand)):
        tasks = plural(len(results.tasks), "task")
        checking.notify(f"{absent:,} of {tasks} are not in --tasks, and will never be asked.")
    evaluator = build(results, order.recipe, by, at_hand).model_copy(update={"limits": limits})
    graders = None
    if materials:
        evaluator = materials.put_into(evaluator, order.out)
        graders = await _failing(evaluator, materials.paths, checking)
    found = audit(evaluator, results, graders, checking.panel)
    return freeze(Draft(evaluator), found, order.out, order.override)


async def _materials(order: Order, checking: Checking) -> Materials | None:
    if not checking.tasks:
        return Materials.recorded(order.runs) if order.runs else None
    from worktrial.contrib.evaluators.research.graders import (
        load_pool,  # A bare table needs no runner.
    )

    tasks = await load_pool(checking.tasks, None, checking.sandbox, checking.task_data)
    return Materials.of(checking.tasks, tasks)


async def audit_frozen(frozen: Frozen, results: Results | None, checking: Checking) -> Audit:
    """What cannot be checked now stands as it was found at the freeze."""
    paths = checking.tasks or frozen.task_sources()
    graders = await _failing(frozen.evaluator, paths, checking)
    if results is None:
        kept = (finding for finding in frozen.audit.findings if finding.check != "graders")
        findings = (*kept, check_graders(graders))
    else:
        findings = audit(frozen.evaluator, results, graders, checking.panel).findings
    return Audit(findings=findings, override=frozen.audit.override)


async def _failing(evaluator: Evaluator, paths: Sequence[str], how: Checking) -> Problems | None:
    """The problems of each task that may be asked."""
    if not paths:
        return None
    from worktrial.contrib.evaluators.research.graders import failing_graders, load_pool
    from worktrial.tasks.discover import find_tasks, resolve_source

    there = {task.id for task in find_tasks([resolve_source(p, Path.cwd()) for p in paths])}
    asked: dict[str, PoolTask] = {}
    for domain in evaluator.domains:
        for task in (domain.tasks[place] for place in domain.askable()):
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
