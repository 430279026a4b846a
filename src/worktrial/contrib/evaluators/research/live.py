"""`evaluator run --agent`: fits an experiment to an evaluator, and measures its agents."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from worktrial.contrib.evaluators.format import Evaluator, PoolTask, TaskName, claim_id, ids_for
from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.replay import Scores, scores_of
from worktrial.contrib.evaluators.research.graders import UNTRUSTED, first_draws, require_isolation
from worktrial.contrib.evaluators.research.panel import LiveOutcome, Panel
from worktrial.plugins import AgentSettings, InputError, LoadOptions, RunContext, Task
from worktrial.plugins.files import read_yaml
from worktrial.plugins.host import is_run_folder
from worktrial.plugins.records import EVALUATORS_RUN, RunFolder
from worktrial.plugins.runs import (
    Backends,
    Experiment,
    Plan,
    Progress,
    RunOptions,
    judged_by,
    plan_experiment,
    read_experiment,
)
from worktrial.plugins.tasks import Draw, FoundTask, find_tasks, load_all, resolve_source
from worktrial.plugins.text import first_few, plural, shown, slug


async def measure(frozen: Frozen, options: RunOptions, progress: Progress) -> LiveOutcome:
    panel = await panel_for(frozen, options, progress.on_notice)
    return await panel.run(progress)


def scores_of_outcome(frozen: Frozen, outcome: LiveOutcome) -> Scores:
    warnings = [f"Stopped early: {why}" for why in outcome.halted]
    if outcome.scripted:
        warnings.append("A scripted model took part. Its score says nothing of any real one.")
    if not all(result.isolated for result in outcome.results):
        warnings.append("Some trials ran with no isolation, so could have read their references.")
    return scores_of(frozen, outcome.systems, warnings)


async def panel_for(frozen: Frozen, options: RunOptions, notify: Callable[[str], None]) -> Panel:
    sources = options.tasks or frozen.task_sources()
    stated = read_yaml(options.experiment).data if options.experiment and not sources else {}
    if not sources and isinstance(stated, dict) and "tasks" not in {*stated, *options.keys}:
        raise InputError(
            f"{shown(frozen.path)}: was built from results alone, so does not know where its "
            "tasks are. Say where, with --tasks PATH."
        )
    name = run_name(frozen)
    out = options.out or Path("runs", slug(f"{frozen.path.name[:50]}-{frozen.digest[:8]}"))
    if is_run_folder(out) and (earlier := RunFolder(out).plan()) and earlier.name != name:
        raise InputError(
            f"{shown(out)}: holds the run '{earlier.name}', whose trials this evaluator did not "
            "choose. Give --out a new folder."
        )
    experiment = replace(read_experiment(replace(options, tasks=sources, out=out)), name=name)
    return await plan_panel(frozen.evaluator, experiment, notify, [frozen.path])


def run_name(frozen: Frozen) -> str:
    return EVALUATORS_RUN + frozen.digest[:12]


async def plan_panel(
    evaluator: Evaluator,
    experiment: Experiment,
    notify: Callable[[str], None],
    hidden: Iterable[Path],
) -> Panel:
    """The experiment gives the agents, the sandboxes, where the tasks are, and the whole budget."""
    settings = experiment.settings
    if evaluator.untrusted:  # Before planning, which may already run a task's generator.
        require_isolation(Backends(experiment.document, settings, RunContext([])), UNTRUSTED)
    sources = [resolve_source(source, experiment.base_of("tasks")) for source in settings.tasks]
    found = find_tasks(sources, experiment.formats)
    askable = evaluator.askable()
    ids = _ids_of(askable, {task.id for task in found}, settings.tasks, notify)
    if settings.repeats > 1 or settings.stop_when:
        notify("An evaluator asks each task once, so `repeats` and `stop_when` are not used.")
    fitted = {
        "repeats": 1,
        "stop_when": None,
        "limits": settings.limits.overridden_by(evaluator.limits or settings.limits),
        "agents": [_capped(agent, evaluator.max_output_tokens) for agent in settings.agents],
        "budget_usd": settings.budget_usd or evaluator.budget_usd,  # So that prices are demanded.
    }
    experiment = replace(
        experiment,
        settings=settings.model_copy(update=fitted),
        options=replace(experiment.options, only_tasks=list(ids.values())),
    )
    plan = await plan_experiment(experiment, notify, hidden)
    plan = replace(plan, tasks=first_draws(plan.tasks))
    await _refuse_changed(plan, {ids[t.name]: t for t in askable if t.name in ids}, found)
    return Panel(plan, evaluator, ids, settings.budget_usd)


def _capped(agent: AgentSettings, most: int | None) -> AgentSettings:
    if most is None or agent.harness != "model":
        return agent
    return agent.model_copy(update={"settings": agent.settings | {"max_output_tokens": most}})


def _ids_of(
    tasks: Sequence[PoolTask],
    at_hand: Collection[str],
    sources: Sequence[str],
    notify: Callable[[str], None],
) -> dict[TaskName, str]:
    """A table may name tasks that cannot be run here. One that was frozen by digest must be."""
    names: dict[str, TaskName] = {}
    absent = []
    for task in tasks:
        found = (name for name in ids_for(task.name) if name in at_hand)
        if (task_id := next(found, None)) is None:
            absent.append(task)
        else:
            claim_id(names, task_id, task.name)
    if absent:
        told = (
            f"{first_few(list(sources))} lacks {len(absent):,} of the evaluator's "
            f"{plural(len(tasks), 'task')}: {first_few([str(t.task) for t in absent])}."
        )
        if not names or any(task.digests for task in absent):
            raise InputError(f"{told} Say where they are, with --tasks PATH.")
        notify(f"{told} They are passed over.")
    return {name: task_id for task_id, name in names.items()}


def _frozen_draws(frozen: PoolTask, task: Task) -> list[Draw]:
    """The first of this variant. A frozen digest's key is VARIANT/SEED."""
    keys = (key.partition("/") for key in frozen.digests)
    seeds = [seed for name, _, seed in keys if name == task.draw.variant and seed.isdecimal()]
    return [Draw(task.draw.variant, int(seed)) for seed in seeds[:1]]


async def _refuse_changed(
    plan: Plan, frozen: Mapping[str, PoolTask], found: Sequence[FoundTask]
) -> None:
    changed = [task for task in plan.tasks if frozen[task.id].differs_from([task])]
    # A plan's digest of a judged task covers the judge too, and a frozen one need not. And a run
    # draws fresh variants of its own, so the frozen draw is made again to be compared.
    draws = {task.id: [task.draw] for task in changed if task.needs_judge}
    draws |= {t.id: _frozen_draws(frozen[t.id], t) for t in plan.tasks if t.draw.repeat}
    if draws := {task_id: own for task_id, own in draws.items() if own}:
        data, maker = plan.experiment.options.task_data, plan.backends.workbench.provider
        wanted = LoadOptions(data, maker, seed=plan.experiment.settings.seed, draws=draws)
        plain = await load_all([task for task in found if task.id in draws], wanted)
        changed = [task for task in changed if task.id not in draws] + [
            task
            for task, judged in zip(plain, judged_by(plan.judges, plain), strict=True)
            if all(frozen[task.id].differs_from([each]) for each in (task, judged))
        ]
    if changed:
        raise InputError(
            f"{first_few([task.id for task in changed])}: changed since the evaluator was frozen "
            f"(see {shown(changed[0].path)}). Restore the task, or build a new evaluator."
        )
