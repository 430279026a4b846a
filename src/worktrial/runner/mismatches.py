"""What is wrong with an experiment only when its parts are put together."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from worktrial.core.errors import first_few, suggest
from worktrial.core.sandbox import ABILITY_IN_WORDS, Ability
from worktrial.core.task import Task
from worktrial.core.text import shown
from worktrial.runner.actions import UNSEEN, has_calls_checked, is_never_seen
from worktrial.runner.user import needs_user
from worktrial.tasks.native import OWN_FOLDERS

if TYPE_CHECKING:
    from worktrial.runner.plan import Plan

MAX_TRIALS = 1_000_000


def mismatches(plan: "Plan") -> Iterator[str]:
    settings, document = plan.experiment.settings, plan.experiment.document
    yield from _sandboxes_that_cannot(plan)
    yield from _systems_that_cannot(plan)
    yield from _unpriced(plan)
    yield from _people_who_cannot(plan)
    yield from _disturbances_that_cannot(plan)
    unmet: dict[str, list[Task]] = {}
    for task in plan.tasks:
        for want in task.unmet:
            unmet.setdefault(want, []).append(task)
    yield from (f"{_ids(tasks)}: {want}" for want, tasks in unmet.items())
    variants = {task.draw.variant for task in plan.tasks if task.draw.variant}
    for name in settings.variants:
        if name not in variants:
            mend = suggest(name, variants) if variants else "`task list` shows what they have."
            yield document.problem(("variants",), f"no task has the variant '{name}'. {mend}")
    for path, task_id in {task.path: task.id for task in plan.tasks}.items():
        # Beside a task.yaml it does no harm, so that `--tasks .` works from within a task.
        if any(plan.run.path.is_relative_to((path / name).resolve()) for name in OWN_FOLDERS):
            yield (
                f"{shown(plan.run.path)}: the run folder would be inside the task '{task_id}'. "
                "Give --out a folder elsewhere."
            )
    each = sum(1 if task.draw.repeat else settings.repeats for task in plan.tasks)
    each *= 1 + len(plan.disturbances)
    if (count := each * len(plan.systems)) > MAX_TRIALS:
        yield f"that makes {count:,} trials, and a run holds {MAX_TRIALS:,}. Split the experiment."


def _ids(tasks: Iterable[Task]) -> str:
    return first_few(list(dict.fromkeys(task.id for task in tasks)))


def _sandboxes_that_cannot(plan: "Plan") -> Iterator[str]:
    needing: dict[tuple[str, Ability], list[Task]] = {}
    for placement in plan.placements.values():
        # The provider that has `containers` has all else that such a task needs.
        for ability in [a for a in placement.lacks if a == "containers"] or placement.lacks:
            needing.setdefault((placement.backend.name, ability), []).append(placement.task)
    for (sandbox, ability), tasks in needing.items():
        mend = "Choose another --sandbox, or other tasks with --only-task."
        if ability == "containers":
            mend = f"Use --sandbox {tasks[0].environment.default_sandbox}, with no --executor."
        elif ability == "closed_network":
            mend += " Or allow it a network, with `network: public` in the experiment."
        yield (
            f"{_ids(tasks)}: needs {ABILITY_IN_WORDS[ability]}, which the {sandbox} sandbox "
            f"cannot give. {mend}"
        )


def _systems_that_cannot(plan: "Plan") -> Iterator[str]:
    unsolved = _ids(task for task in plan.tasks if task.solution is None)
    no_questions = _ids(task for task in plan.tasks if _needs_files(task))
    conversing = _ids(task for task in plan.tasks if task.converses)
    live = _ids(task for task in plan.tasks if task.environment.is_live)
    on_machines = _ids(task for task in plan.tasks if task.is_done_in_place)
    on_desktops = _ids(task for task in plan.tasks if "desktop" in task.environment.needs)
    watched = _ids(filter(has_calls_checked, plan.tasks))
    for system in plan.systems:
        if watched and is_never_seen(system.record):
            yield f"{watched}: has a `calls` check, and {system.name} {UNSEEN}."
        if system.record.feedback and live:
            yield (
                f"{live}: is tested on the agent's own machine, so takes no `submit`. "
                "Run it without `feedback`."
            )
        if system.record.feedback and conversing:
            yield f"{conversing}: is one conversation, so takes no `submit`. Delete `feedback`."
        if not plan.user and (unplayed := _ids(t for t in plan.tasks if needs_user(t, system))):
            yield (
                f"{unplayed}: has a user that a model plays. Name that model, with --user "
                "PROVIDER/MODEL or with `user:` in the experiment."
            )
        if system.record.sees_solution and unsolved:
            yield (
                f"{unsolved}: has no solution/solve.sh for {system.name} to run. "
                "Add one, or choose other tasks with --only-task."
            )
        if system.record.is_called and on_desktops:
            yield (
                f"{on_desktops}: needs a desktop, which {system.name} cannot see. "
                "Choose other tasks with --only-task."
            )
        if system.record.is_called and on_machines and "shell" not in system.record.bridges:
            mend = "Choose other tasks with --only-task."
            if system.harness.traits.speaks_mcp:
                mend = "Give it the tools for that, with `bridges: [shell]`."
            yield f"{on_machines}: is done on a machine, which {system.name} cannot work. {mend}"
        if system.asks_directly and no_questions:
            yield (
                f"{no_questions}: is no question, and {system.name} has no tools to work with. "
                f"Use builtin:{system.record.model}, or give it a question file."
            )


def _disturbances_that_cannot(plan: "Plan") -> Iterator[str]:
    settings, problem = plan.experiment.settings, plan.experiment.document.problem
    if settings.stop_when and plan.disturbances:
        yield problem(("stop_when",), "skips trials that `disturbances` need. Leave one out.")
    for position, one in enumerate(plan.disturbances):
        unwritten = (t for t in plan.tasks if not (one.is_ready(t) or one.why_not(t)))
        if not (one.paraphrases and any(unwritten)):
            continue
        place = ("disturbances", position)
        if one.writer is None:
            yield problem(place, "needs a model to write it, as in paraphrase:openai/gpt-5.5.")
        elif settings.budget_usd and (unpriced := one.writer.upstream.unpriced()):
            why = "has no known price, so budget_usd could not hold. Give its `model` a `price`."
            yield problem(place, f"{unpriced[0]} {why}")


def _people_who_cannot(plan: "Plan") -> Iterator[str]:
    waiting = _ids(task for task in plan.tasks if any(check.asks_people for check in task.checks))
    needing_scores = {
        "stop_when": plan.experiment.settings.stop_when,
        "disturbances": plan.disturbances,
        "feedback": any(system.record.feedback for system in plan.systems),
    }
    for key in filter(needing_scores.get, needing_scores) if waiting else ():
        yield (
            f"{waiting}: has a `human` check, which gives no score while the run goes on, as "
            f"`{key}` needs. Delete that, or choose other tasks with --only-task."
        )


def _needs_files(task: Task) -> bool:
    if task.converses:
        return bool(task.contents.input.entries)
    return task.question is None


def _unpriced(plan: "Plan") -> Iterator[str]:
    budget = plan.experiment.settings.budget_usd
    paying = []
    if budget or any(plan.limits_of(task).cost_usd for task in plan.tasks):
        paying = [(s.place, "agent", s.upstream) for s in plan.systems if s.upstream]
    for seat, judge in enumerate(plan.judges if budget else ()):
        paying.append((plan.experiment.place_of_judge(seat), "judge", judge.upstream))
    if budget and plan.user:
        paying.append((("user",), "user", plan.user.upstream))
    for place, role, upstream in paying:
        if unpriced := upstream.unpriced():
            yield plan.experiment.document.problem(
                (*place, "model"),
                f"{unpriced[0]} has no known price, so a limit in dollars could not hold. Give "
                f"the {role} a `price: {{input: 3, output: 15}}`, in dollars per million tokens.",
            )
