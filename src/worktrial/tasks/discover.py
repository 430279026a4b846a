"""Finds the tasks that a path names, and loads them."""

import asyncio
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from worktrial.core.errors import InputError, Problems, suggest
from worktrial.core.places import BUNDLED, is_run_folder
from worktrial.core.task import Task
from worktrial.core.text import Notify, shown
from worktrial.core.units import MB
from worktrial.files.text import read_text
from worktrial.tasks.data import checked_root, checked_url, is_url
from worktrial.tasks.format import (
    FindsTasks,
    FormatSettings,
    FoundTask,
    HasHiddenPlaces,
    LoadOptions,
    NoTasks,
    Search,
    Source,
    TaskFormat,
)
from worktrial.tasks.installed import open_formats, task_files

BUILTIN = "builtin:"
_LOADS_AT_ONCE = 4


def resolve_source(source: str, base: Path) -> Source:
    """`base` is what a relative path is relative to."""
    if is_url(source):
        return checked_url(source, "--tasks")
    if not source.startswith(BUILTIN):
        return Path(os.path.abspath(base / os.path.expanduser(source)))
    name = source.removeprefix(BUILTIN)
    suites = [folder.parent.name for folder in BUNDLED.glob("*/tasks")]
    if name not in suites:
        known = [BUILTIN + suite for suite in suites]
        raise InputError(f"there are no bundled tasks named '{source}'. {suggest(source, known)}")
    return BUNDLED / name / "tasks"


def is_there(source: Source) -> bool:
    """A URL is taken on trust until it is fetched."""
    return isinstance(source, str) or os.path.exists(source)


def find_tasks(
    sources: Sequence[Source],
    settings: Mapping[str, FormatSettings] | None = None,
    notify: Notify = lambda _: None,
    stored_names: Mapping[Source, str] | None = None,
) -> list[FoundTask]:
    """Each is a task, a folder with tasks below it, a .txt list, or a source of some format's own.

    `stored_names` is for a stored run's tasks: what it called its sources, where known.
    """
    finder, problems = (
        _Finder(open_formats(settings or {}), Search(notify, stored_names)),
        Problems(),
    )
    for source in sources:
        with problems.gathering():
            finder.add(source)
    problems.raise_if_any()
    return finder.finish()


class _Finder:
    def __init__(self, formats: Mapping[str, object], search: Search) -> None:
        self._of_folders = {
            name: one for name, one in formats.items() if isinstance(one, TaskFormat)
        }
        self._of_sources = [one for one in formats.values() if isinstance(one, FindsTasks)]
        self._of_sources.sort(key=lambda one: getattr(one, "takes_any_folder", False))
        self._search = search
        self._found: dict[Source, list[FoundTask]] = {}  # By where they lie, so that none is twice.

    def finish(self) -> list[FoundTask]:
        for one in self._of_sources:
            one.finish()
        return [task for tasks in self._found.values() for task in tasks]

    def add(self, source: Source, *, is_listed: bool = False) -> None:
        if (source if isinstance(source, str) else source.resolve()) in self._found:
            return
        is_folder = isinstance(source, Path) and os.path.isdir(source)
        if (is_folder and self._add_folders(Path(source))) or self._add_own_source(source):
            return
        if isinstance(source, str) or is_folder:
            raise self._no_task(source)
        if source.suffix.lower() == ".txt" and not is_listed:
            for each in _listed(source):
                self.add(each, is_listed=True)
        elif source.is_file() and source.name in task_files():
            self.add(source.parent)
        elif source.exists():
            kinds = ", ".join(["a folder", *(one.source_in_words for one in self._of_sources)])
            raise InputError(f"{shown(source)}: not {kinds} or a .txt list.")
        else:
            raise InputError(f"{shown(source)}: no such folder.")

    def _add_folders(self, top: Path) -> bool:
        try:
            tasks = list(self._folders_under(top, set()))
        except OSError as error:
            raise InputError(f"{error.filename}: cannot be read: {error.strerror}.") from None
        for task in tasks:
            self._found.setdefault(task.folder.resolve(), [task])
        return bool(tasks)

    def _folders_under(self, folder: Path, seen: set[Path]) -> Iterator[FoundTask]:
        # What lies in a run folder was written by agents. It must never be taken for a task.
        if folder.resolve() in seen or is_run_folder(folder):
            return
        seen.add(folder.resolve())
        for name, task_format in self._of_folders.items():
            if task_format.recognises(folder):
                yield FoundTask(task_format.task_id(folder), folder, name, task_format)
                return
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.name.startswith("."):
                yield from self._folders_under(child, seen)

    def _add_own_source(self, source: Source) -> bool:
        for one in self._of_sources:
            try:
                tasks = one.tasks_in(source, self._search)
            except NoTasks as none:
                raise self._no_task(source, none.problems) from None
            if tasks is not None:
                for folder, own in groupby(tasks, lambda task: task.folder):
                    place = source if isinstance(source, str) else folder.resolve()
                    self._found.setdefault(place, list(own))
                return True
        return False

    def _no_task(self, source: Source, why: Sequence[str] = ()) -> InputError:
        place = source if isinstance(source, str) else shown(source)
        files = " or a ".join(task_files())
        first = " ".join([f"{place}: holds no task. A task is a folder with a {files}.", *why[:1]])
        return InputError(first, *why[1:])


def private_places(found: Sequence[FoundTask]) -> set[Path]:
    """Where on the host these tasks' answers lie, whether or not they load."""
    places = {task.folder: task.format for task in found}
    hiding = ((folder, its) for folder, its in places.items() if isinstance(its, HasHiddenPlaces))
    hidden = (place for folder, its in hiding for place in its.hidden_places(folder))
    return {path.resolve() for path in (*places, *hidden)}


def repeated_ids(found: Sequence[FoundTask]) -> dict[Path, str]:
    """The problem of each task whose id an earlier one has."""
    first: dict[str, FoundTask] = {}
    return {
        task.folder: f"{first[task.id].place} and {task.place} both have the id "
        f"'{task.id}'. Rename one, or give it another `id:`."
        for task in found
        if first.setdefault(task.id, task) is not task
    }


async def load_tasks(
    found: Sequence[FoundTask], options: LoadOptions
) -> list[Sequence[Task] | InputError]:
    """For each, its draws, or why it does not load."""
    options = replace(options, task_data=checked_root(options.task_data))
    loaded: dict[int, Sequence[Task] | InputError] = {}
    queue = enumerate(found)

    async def load_next() -> None:
        for position, task in queue:
            try:
                wanted = replace(options, positions=task.positions)
                loaded[position] = await task.format.load(task.folder, wanted)
            except InputError as error:
                loaded[position] = error

    await asyncio.gather(*(load_next() for _ in range(_LOADS_AT_ONCE)))
    return [loaded[position] for position in range(len(found))]


async def load_all(found: Sequence[FoundTask], options: LoadOptions) -> list[Task]:
    loaded = await load_tasks(found, options)
    if errors := [error for error in loaded if isinstance(error, InputError)]:
        raise InputError(*(problem for error in errors for problem in error.problems))
    return [task for draws in loaded if not isinstance(draws, InputError) for task in draws]


def _listed(path: Path) -> list[Source]:
    folders = []
    for number, line in enumerate(read_text(path, 4 * MB).split("\n"), start=1):
        if name := re.sub(r"(^|\s)#.*", "", line).strip().strip('"'):
            folder = resolve_source(name.replace("\\", "/"), path.parent)
            if not is_there(folder):
                raise InputError(
                    f"{shown(path)}:{number}: there is no folder {shown(Path(folder))}. "
                    "Each line should be a path, relative to this file."
                )
            folders.append(folder)
    if not folders:
        raise InputError(f"{shown(path)}: lists no task. Give one folder a line.")
    return folders
