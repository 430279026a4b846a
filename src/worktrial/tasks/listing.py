"""What `task list` reports: each task under some paths, and whether it loads."""

from collections.abc import Callable, Sequence
from pathlib import Path

from worktrial.core import registry
from worktrial.core.errors import InputError
from worktrial.core.flag import NO_FLAGS, Flags
from worktrial.core.places import absolute_paths
from worktrial.core.records import Record
from worktrial.tasks.discover import find_tasks, load_tasks, repeated_ids, resolve_source
from worktrial.tasks.format import LoadOptions
from worktrial.tasks.installed import settings_from_flags


class ListedTask(Record):
    task: str
    format: str
    ok: bool
    problems: list[str]
    path: str
    labels: dict[str, str | float]
    variants: list[str]


async def list_tasks(
    sources: Sequence[str],
    task_data: str | None,
    warn: Callable[[str], None] = lambda _: None,
    plugins: Sequence[str] = (),
    flags: Flags = NO_FLAGS,
) -> list[ListedTask]:
    registry.use_files(absolute_paths(plugins))
    places = [resolve_source(source, Path.cwd()) for source in sources]
    found = find_tasks(places, settings_from_flags(flags), warn)
    repeated = repeated_ids(found)
    rows, cautions = [], dict[str, None]()
    for task, loaded in zip(found, await load_tasks(found, LoadOptions(task_data)), strict=True):
        problems = list(loaded.problems) if isinstance(loaded, InputError) else []
        problems += [repeated[task.folder]] if task.folder in repeated else []
        draws = () if isinstance(loaded, InputError) else loaded
        row = ListedTask(
            task=task.id,
            format=task.format_name,
            ok=not problems,
            problems=problems,
            path=task.place,
            labels=dict(draws[0].labels) if draws else {},
            variants=[one.draw.variant for one in draws if one.draw.variant],
        )
        rows.append(row)
        cautions |= dict.fromkeys(caution for one in draws for caution in one.cautions)
    for caution in cautions:
        warn(caution)
    return rows
