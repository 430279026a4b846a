"""Finds the tasks that a path names, and loads them."""

import asyncio
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from worktrial.contrib.ale.lists import is_task_list, read_task_list
from worktrial.contrib.questions.file import Reading
from worktrial.contrib.questions.rows import QUESTION_SUFFIXES
from worktrial.contrib.questions.sets import NoQuestions, QuestionSets
from worktrial.core import registry
from worktrial.core.errors import InputError, Problems, suggest
from worktrial.core.places import BUNDLED, is_run_folder
from worktrial.core.task import Columns, LoadOptions, Task, TaskFormat
from worktrial.core.text import shown
from worktrial.core.units import MB
from worktrial.files.text import read_text
from worktrial.tasks.data import Notify, checked_root, checked_url, is_url

BUILTIN = "builtin:"
_LOADS_AT_ONCE = 4

Source = Path | str  # A URL is text.


@dataclass(frozen=True)
class FoundTask:
    """A task that has a name and a place, and has not been loaded."""

    id: str
    folder: Path  # For a question, the file or the folder that was named.
    format_name: str
    format: TaskFormat
    positions: tuple[int, ...] = ()  # Of its variants, if one of ALE's lists chose it.
    url: str | None = None  # Where `folder` was fetched from.
    problems: Sequence[str] = ()  # Of a question file that cannot be read, for which it stands.

    @property
    def place(self) -> str:
        return self.url or shown(self.folder)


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
    columns: Columns | None = None,
    notify: Notify = lambda _: None,
    stored_names: Mapping[Source, str] | None = None,
) -> list[FoundTask]:
    """Each is a task, a folder with tasks below it, a list, or a file or a folder of questions.

    `stored_names` is for a stored run's tasks: what it called its question sets, where known.
    """
    found: dict[Source, list[FoundTask]] = {}
    reading = Reading(columns or Columns(), of_stored_run=stored_names is not None)
    sets, problems = QuestionSets(reading, notify, stored_names or {}), Problems()
    for source in sources:
        with problems.gathering():
            if isinstance(source, Path) and is_task_list(source):
                for folder, positions in read_task_list(source).items():
                    found.setdefault(folder, [replace(_find_in(folder)[0], positions=positions)])
                continue
            is_list = isinstance(source, Path) and source.suffix.lower() == ".txt"
            for each in _listed(Path(source)) if is_list else [source]:
                tasks = [] if isinstance(each, str) or _is_question_file(each) else _find_in(each)
                for task in tasks:
                    found.setdefault(task.folder.resolve(), [task])
                key = each if isinstance(each, str) else each.resolve()
                if not tasks and key not in found:
                    found[key] = _questions_in(each, sets)
    problems.raise_if_any()
    sets.finish()
    return [task for tasks in found.values() for task in tasks]


def _is_question_file(path: Path) -> bool:
    return path.suffix.lower() in QUESTION_SUFFIXES and not os.path.isdir(path)


def _questions_in(source: Source, sets: QuestionSets) -> list[FoundTask]:
    try:
        path, questions = sets.read(source)
    except NoQuestions as none:
        raise InputError(
            f"{source if isinstance(source, str) else shown(source)}: holds no task. A task is a "
            "folder with a task.yaml, with Harbor's task.toml, or with ALE's main.py and "
            "task_card.json. Nor does it hold a question file that can be read.",
            *none.problems,
        ) from None
    return [
        FoundTask(q.id, path, "questions", q, url=q.url, problems=q.problems) for q in questions
    ]


def private_places(found: Sequence[FoundTask]) -> set[Path]:
    """Where on the host these tasks' answers lie, whether or not they load."""
    folders = {task.folder: task.format for task in found}
    hidden = (place for folder, its in folders.items() for place in its.hidden_places(folder))
    return {path.resolve() for path in (*folders, *hidden)}


def is_task(folder: Path) -> bool:
    return any(task_format.recognises(folder) for task_format in _formats().values())


@cache
def _formats() -> dict[str, TaskFormat]:
    return {name: kind() for name, kind in registry.load_all("task format").items()}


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


def _find_in(path: Path) -> list[FoundTask]:
    if path.name in ("task.yaml", "task.toml") and path.is_file():
        path = path.parent
    if not os.path.isdir(path):
        suffixes = ", ".join(QUESTION_SUFFIXES)
        what = f"not a folder, a question file ({suffixes}) or a .txt list"
        what = what if path.exists() else "no such folder"
        raise InputError(f"{shown(path)}: {what}.")
    try:
        return list(_search(path, set()))
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}.") from None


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
