"""What building and auditing an evaluator need to know of the tasks themselves."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from worktrial.plugins import InputError, LoadOptions, RunContext, Task
from worktrial.plugins.runs import Backends
from worktrial.plugins.tasks import (
    CheckOptions,
    check_tasks,
    find_tasks,
    load_all,
    private_places,
    repeated_ids,
    resolve_source,
)

UNTRUSTED = "an agent wrote this evaluator's tasks and graders"
_SEEDS = 3  # As `task check` tries by default.


async def load_pool(
    paths: Sequence[str],
    ids: Collection[str] | None = None,
    sandbox: str | None = None,
    task_data: str | None = None,
    isolated: bool = False,
) -> list[Task]:
    """The first draw of each task, which is the one that an evaluator runs."""
    found = find_tasks([resolve_source(source, Path.cwd()) for source in paths])
    if repeated := repeated_ids(found):
        raise InputError(*repeated.values())
    backends = _backends(sandbox, private_places(found))
    if isolated:
        require_isolation(backends, UNTRUSTED)
    chosen = [task for task in found if ids is None or task.id in ids]
    return first_draws(await load_all(chosen, LoadOptions(task_data, backends.workbench.provider)))


def _backends(sandbox: str | None, private: Iterable[Path]) -> Backends:
    return Backends.named({"sandbox": sandbox} if sandbox else {}, RunContext(list(private)))


def require_isolation(backends: Backends, because: str) -> None:
    for backend in backends.all:
        if not backend.isolated:
            raise InputError(
                f"the {backend.name} sandbox has no isolation, and {because}. "
                "Choose another --sandbox, such as local or docker."
            )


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
    isolated: bool = False,
    backends: Backends | None = None,
) -> dict[str, list[str]]:
    """The problems of each of these tasks that fails `task check`, or that is not there."""
    if isolated:
        require_isolation(backends or _backends(sandbox, ()), UNTRUSTED)
    options = CheckOptions(paths, _SEEDS, sandbox, task_data, only=set(ids), backends=backends)
    problems = {checked.task: checked.problems for checked in await check_tasks(options)}
    absent = [f"It is not in {', '.join(paths)}."]
    return {task: found for task in ids if (found := problems.get(task, absent))}
