"""What building and auditing an evaluator need to know of the tasks themselves."""

from collections.abc import Collection, Sequence
from pathlib import Path

from worktrial.authoring.soundness import CheckOptions, check_tasks
from worktrial.core.errors import InputError
from worktrial.core.sandbox import Site
from worktrial.core.task import LoadOptions, Task
from worktrial.runner.venues import Venues
from worktrial.tasks.discover import (
    find_tasks,
    load_all,
    private_places,
    repeated_ids,
    resolve_source,
)

_SEEDS = 3  # As `task check` tries by default.


async def load_pool(
    paths: Sequence[str],
    ids: Collection[str] | None = None,
    sandbox: str | None = None,
    task_data: str | None = None,
) -> list[Task]:
    """The first draw of each task, which is the one that an evaluator runs."""
    found = find_tasks([resolve_source(source, Path.cwd()) for source in paths])
    if repeated := repeated_ids(found):
        raise InputError(*repeated.values())
    site = Site(list(private_places(found)))
    provider = Venues.named({"sandbox": sandbox} if sandbox else {}, site).workbench.provider
    chosen = [task for task in found if ids is None or task.id in ids]
    return first_draws(await load_all(chosen, LoadOptions(task_data, provider)))


def first_draws(tasks: Sequence[Task]) -> list[Task]:
    first: dict[str, Task] = {}
    for task in tasks:
        first.setdefault(task.id, task)
    return list(first.values())


async def failing_graders(
    paths: Sequence[str],
    ids: Collection[str],
    sandbox: str | None = None,
    task_data: str | None = None,
    venues: Venues | None = None,
) -> dict[str, list[str]]:
    """The problems of each of these tasks that fails `task check`, or that is not there."""
    options = CheckOptions(paths, _SEEDS, sandbox, task_data, only=set(ids), venues=venues)
    problems = {checked.task: checked.problems for checked in await check_tasks(options)}
    absent = [f"It is not in {', '.join(paths)}."]
    return {task: found for task in ids if (found := problems.get(task, absent))}
