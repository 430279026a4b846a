"""Says which earlier trials an experiment no longer has, and why, before their like is paid for."""

from collections.abc import Iterator, Set

from worktrial.core import registry
from worktrial.core.errors import first_few
from worktrial.core.plan import PlanRecord, TaskRecord, with_variant
from worktrial.core.records import Record
from worktrial.core.units import plural

_IN_WORDS = {
    "solution_digest": "solution",
    "files_digest": "files",
    "script_digest": "script",
    "source_digest": "source",
    "service": "url, headers, request or reply",
    "harness_digest": "harness's code",
    "environment_digest": "image, network, needs or provider",
}
_DERIVED = {"digest", "measurement"}
_TASK_FIELDS = {"seen_digest", "solution_digest", "limits", "seed", "environment_digest"}


def seen_in_words(task: TaskRecord) -> str:
    kind = registry.load_all("task format").get(task.format)
    return getattr(kind, "seen_in_words", "instruction or input")


def displacement(before: PlanRecord | None, after: PlanRecord, stored: Set[str]) -> str | None:
    if before is None:
        return None
    # Where a system is only measured again, that has been said.
    same = [each.model_dump(exclude=_DERIVED) for each in after.systems if each.measurement]
    again = {each.name for each in before.systems if each.model_dump(exclude=_DERIVED) in same}
    had = {trial.id for trial in before.all_trials if trial.system not in again}
    lost = (had - {trial.id for trial in after.all_trials}) & stored
    if not lost:
        return None
    why = (
        first_few(list(dict.fromkeys(_changes(before, after))), 4, "; ")
        or "repeats, env or a grader changed"
    )
    return (
        f"This experiment no longer has {plural(len(lost), 'earlier trial')} ({why}). "
        "They are kept in the run folder, and count again if you change it back."
    )


def _changes(before: PlanRecord, after: PlanRecord) -> Iterator[str]:
    if before.sandbox != after.sandbox:
        yield "the sandbox changed"
    frozen = {one.digest: one.frozen for one in after.disturbances}
    for one in before.disturbances:
        if one.digest not in frozen or not one.frozen.items() <= frozen[one.digest].items():
            yield f"{one.name} is changed or left out"
    systems = {system.name: system for system in after.systems}
    if left_out := [system.name for system in before.systems if system.name not in systems]:
        yield f"it leaves out {first_few(left_out)}; to compare agents, name them all"
    for system in before.systems:
        if system.name in systems:
            yield from _differences(system.name, system, systems[system.name], None)
    tasks = {(task.id, task.variant, task.repeat): task for task in after.tasks}
    for task in before.tasks:
        name = with_variant(task.id, task.variant)
        if now := tasks.get((task.id, task.variant, task.repeat)):
            yield from _differences(name, task, now, _TASK_FIELDS)
        elif task.repeat in (None, 1):
            yield f"{name} is left out"


def _differences(name: str, old: Record, new: Record, fields: set[str] | None) -> Iterator[str]:
    was, now = (record.model_dump(include=fields, exclude=_DERIVED) for record in (old, new))
    if not (changed := [key for key in was if was[key] != now[key]]):
        return
    words = _IN_WORDS | ({"seen_digest": seen_in_words(new)} if isinstance(new, TaskRecord) else {})
    yield f"{name}: changed {' and '.join(words.get(key, key) for key in changed)}"
