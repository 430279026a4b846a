"""The `task` commands: `worktrial.task.new`, `list`, `check`, `lock`, `unlock`, and plugins'."""

import builtins
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from worktrial.api.arguments import (
    FilePath,
    Paths,
    check_count,
    optional_path,
    optional_text,
    path_of,
    several,
    texts_of,
)
from worktrial.api.options import flags_of
from worktrial.api.questions import Tasks, task_sources
from worktrial.api.result import Fields, Result, Rows, say_instead
from worktrial.api.sources import warn
from worktrial.api.waiting import wait
from worktrial.authoring import locking, made, scaffold, soundness
from worktrial.cli import tasks as printing
from worktrial.cli.terminal import printed
from worktrial.core import registry
from worktrial.core.errors import InputError
from worktrial.core.records import Record
from worktrial.tasks import listing

__all__ = ["check", "list", "lock", "new", "unlock"]


class _NewTask(Record):
    path: str
    checks: builtins.list[dict[str, Any]]


class NewTask(Result, Fields[_NewTask]):
    """What `task new --json` prints."""


class ListedTask(Result, Fields[listing.ListedTask]):
    """A row of `task list --json`."""


class CheckedTask(Result, Fields[soundness.CheckedTask]):
    """A row of `task check --json`."""


class Made(Result, Fields[made.MadeTasks]):
    """What `task import --json` and `task mine --json` print."""


class CheckedTasks(Rows[CheckedTask]):
    @property
    def ok(self) -> bool:
        """Whether every task is sound."""
        return all(task.ok for task in self)


def new(
    path: FilePath,
    *,
    input: FilePath | None = None,
    deliverables: Paths | None = None,
    instruction: str | None = None,
    app: bool = False,
) -> NewTask:
    """Write a new task: from your files, or a small example to edit."""
    folder, given = (
        path_of(path, "path"),
        [path_of(d, "deliverables") for d in several(deliverables)],
    )
    materials = scaffold.Materials(optional_path(input, "input"), given, instruction, app)
    proposals = wait(lambda: scaffold.new_task(folder, materials))
    text = printed(lambda: printing.print_new_task(folder, materials, proposals))
    written = _NewTask(path=str(folder), checks=[proposal.check for proposal in proposals])
    return NewTask._of(written, partial(say_instead, text))


def list(
    paths: Tasks, *, plugins: Paths | None = None, task_data: FilePath | None = None, **flags: Any
) -> Rows[ListedTask]:
    """The tasks, and whether each loads. `flags` are plugins', such as `column`."""
    work = partial(
        listing.list_tasks,
        _some(paths),
        optional_text(task_data, "task_data"),
        warn,
        texts_of(plugins, "plugins"),
        flags_of("task list", flags),
    )
    return Rows(map(ListedTask._of, wait(work)), printing.print_tasks)


def check(
    paths: Tasks,
    *,
    seeds: int = 3,
    sandbox: str | None = None,
    judge: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None = None,
    task_data: FilePath | None = None,
    plugins: Paths | None = None,
    **flags: Any,
) -> CheckedTasks:
    """Look for the flaws that spoil a task, and say how to mend each. A `judge` costs money."""
    check_count("seeds", seeds, most=1000)
    options = soundness.CheckOptions(
        _some(paths),
        seeds,
        sandbox,
        optional_text(task_data, "task_data"),
        texts_of(plugins, "plugins"),
        flags_of("task check", flags),
        [judge] if isinstance(judge, Mapping) else several(judge),
    )
    found = wait(lambda: soundness.check_tasks(options))
    return CheckedTasks(map(CheckedTask._of, found), _print_checked)


def _print_checked(tasks: Any) -> None:
    for task in tasks:
        printing.print_checked(task)
    printing.print_verdict(tasks)


def _some(paths: Tasks) -> builtins.list[str]:
    if not (sources := task_sources(paths, "paths")):
        raise InputError("paths: is empty. Give a task, a folder of them, or questions.")
    return sources


def lock(paths: Paths) -> builtins.list[Path]:
    """Encrypt tasks' references, with the password in $WORKTRIAL_PASSWORD. Returns the folders."""
    folders = locking.lock_tasks(texts_of(paths, "paths"))
    listing = locking.with_listed_calls(texts_of(paths, "paths"))
    warn(printed(lambda: printing.print_locked(folders, listing)))
    return folders


def unlock(paths: Paths) -> builtins.list[Path]:
    """Put locked references back in the clear. Returns the folders."""
    return locking.unlock_tasks(texts_of(paths, "paths"))


if not TYPE_CHECKING:  # Or type checkers would pass any misspelt name.

    def __getattr__(name: str) -> Any:
        if f"task.{name}" in registry.installed("module"):
            return registry.load("module", f"task.{name}")
        raise AttributeError(f"module 'worktrial.task' has no attribute {name!r}")


def __dir__() -> builtins.list[str]:
    brought = (name for name in registry.installed("module") if name.startswith("task."))
    return [*__all__, *(name.removeprefix("task.") for name in brought)]
