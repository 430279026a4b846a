"""Finds the tasks that a path names, and loads them."""

import asyncio
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from worktrial.core import plugins
from worktrial.core.errors import InputError, Problems, suggest
from worktrial.core.places import BUNDLED, is_run_folder
from worktrial.core.task import LoadOptions, Task, TaskFormat
from worktrial.core.text import read_text, shown
from worktrial.core.units import MB
from worktrial.tasks.ale.lists import is_task_list, read_task_list
from worktrial.tasks.data import checked_root
from worktrial.tasks.questions import QUESTION_SUFFIXES, QuestionSet

BUILTIN = "builtin:"
_LOADS_AT_ONCE = 4


@dataclass(frozen=True)
class FoundTask:
    """A task that has a name and a place, and has not been loaded."""

    id: str
    folder: Path  # For a question, its file.
    format_name: str
    format: TaskFormat
    positions: tuple[int, ...] = ()  # Of its variants, if one of ALE's lists chose it.


def resolve_source(source: str, base: Path) -> Path:
    """`base` is what a relative path is relative to."""
    if not source.startswith(BUILTIN):
        return Path(os.path.abspath(base / os.path.expanduser(source)))
    name = source.removeprefix(BUILTIN)
    suites = [folder.parent.name for folder in BUNDLED.glob("*/tasks")]
    if name not in suites:
        known = [BUILTIN + suite for suite in suites]
        raise InputError(f"there are no bundled tasks named '{source}'. {suggest(source, known)}")
    return BUNDLED / name / "tasks"


def find_tasks(paths: Sequence[Path]) -> list[FoundTask]:
    """Each path is a task, a folder with tasks below it, a question file, or a list."""
    found: dict[Path, list[FoundTask]] = {}
    problems = Problems()
    for path in paths:
        with problems.gathering():
            if is_task_list(path):
                for folder, positions in read_task_list(path).items():
                    found.setdefault(folder, [replace(_find_in(folder)[0], positions=positions)])
                continue
            for folder in _listed(path) if path.suffix.lower() == ".txt" else [path]:
                if folder.suffix.lower() in QUESTION_SUFFIXES and not os.path.isdir(folder):
                    found.setdefault(folder.resolve(), _questions_in(folder))
                    continue
                for task in _find_in(folder):
                    found.setdefault(task.folder.resolve(), [task])
    problems.raise_if_any()
    return [task for tasks in found.values() for task in tasks]


def _questions_in(path: Path) -> list[FoundTask]:
    questions = QuestionSet(path)
    return [FoundTask(name, path, "questions", one) for name, one in questions.each()]


def private_places(found: Sequence[FoundTask]) -> set[Path]:
    """Where on the host these tasks' answers lie, whether or not they load."""
    folders = {task.folder: task.format for task in found}
    hidden = (place for folder, its in folders.items() for place in its.hidden_places(folder))
    return {path.resolve() for path in (*folders, *hidden)}


def is_task(folder: Path) -> bool:
    return any(task_format.recognises(folder) for task_format in _formats().values())


@cache
def _formats() -> dict[str, TaskFormat]:
    return {name: plugins.load("task format", name)() for name in plugins.installed("task format")}


def repeated_ids(found: Sequence[FoundTask]) -> dict[Path, str]:
    """The problem of each task whose id an earlier one has."""
    first: dict[str, FoundTask] = {}
    return {
        task.folder: f"{shown(first[task.id].folder)} and {shown(task.folder)} both have the id "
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


def _listed(path: Path) -> list[Path]:
    folders = []
    for number, line in enumerate(read_text(path, 4 * MB).split("\n"), start=1):
        if name := re.sub(r"(^|\s)#.*", "", line).strip().strip('"'):
            folder = resolve_source(name.replace("\\", "/"), path.parent)
            if not os.path.exists(folder):
                raise InputError(
                    f"{shown(path)}:{number}: there is no folder {shown(folder)}. "
                    "Each line should be a path, relative to this file."
                )
            folders.append(folder)
    if not folders:
        raise InputError(f"{shown(path)}: lists no task. Give one folder a line.")
    return folders


def _find_in(path: Path) -> list[FoundTask]:
    if path.name in ("task.yaml", "task.toml") and path.is_file():
        path = path.parent
    if not os.path.isdir(path):
        what = "not a folder, a question file (.jsonl, .csv, .tsv, .xlsx) or a .txt list"
        what = what if path.exists() else "no such folder"
        raise InputError(f"{shown(path)}: {what}.")
    try:
        found = list(_search(path, set()))
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}.") from None
    if not found:
        raise InputError(
            f"{shown(path)}: holds no task. A task is a folder with a task.yaml, "
            "with Harbor's task.toml, or with ALE's main.py and task_card.json."
        )
    return found


def _search(folder: Path, seen: set[Path]) -> Iterator[FoundTask]:
    # What lies in a run folder was written by agents. It must never be taken for a task.
    if folder.resolve() in seen or is_run_folder(folder):
        return
    seen.add(folder.resolve())
    for name, task_format in _formats().items():
        if task_format.recognises(folder):
            yield FoundTask(task_format.task_id(folder), folder, name, task_format)
            return
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not child.name.startswith("."):
            yield from _search(child, seen)
