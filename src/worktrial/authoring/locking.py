"""`task lock` and `task unlock`: swap tasks' references for encrypted files, and back."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.places import BUNDLED
from worktrial.core.settings import as_list
from worktrial.core.text import shown
from worktrial.store.files import write_whole
from worktrial.tasks.discover import find_tasks, resolve_source
from worktrial.tasks.extending import read_task_file
from worktrial.tasks.locked import LOCK_FILE, Lock, encrypt, extract, reference_folders


def lock_tasks(sources: Sequence[str]) -> list[Path]:
    """Returns the folders of the tasks that had something to lock."""
    folders = [f for f in _folders(sources) if any(p.is_dir() for p in reference_folders(f))]
    for folder in folders:
        settings = read_task_file(folder).data
        if isinstance(settings, dict) and settings.get("generator"):
            raise InputError(
                f"{shown(folder)}: its generator makes the answers, so a lock would hide nothing. "
                "Keep the task private, or count only its fresh variants."
            )
        if (folder / LOCK_FILE).exists():
            Lock.read(folder)  # Says that it has both.
    for folder in folders:
        write_whole(folder / LOCK_FILE, encrypt(folder))
        for place in reference_folders(folder):
            if place.is_symlink():
                place.unlink()
            elif place.is_dir():
                shutil.rmtree(place)
    return folders


def with_listed_calls(sources: Sequence[str]) -> list[Path]:
    """The tasks whose right calls stand in task.yaml, which no lock hides."""

    def lists_calls(folder: Path) -> bool:
        settings = read_task_file(folder).data
        checks = settings.get("checks") if isinstance(settings, dict) else None
        listed = (c.get("calls") for c in as_list(checks) if isinstance(c, dict))
        return any(calls and isinstance(calls, list) for calls in listed)

    return list(filter(lists_calls, _folders(sources)))


def unlock_tasks(sources: Sequence[str]) -> list[Path]:
    folders = [folder for folder in _folders(sources) if (folder / LOCK_FILE).exists()]
    for folder in folders:
        Lock.read(folder)  # All or none, as far as a wrong password goes.
    for folder in folders:
        extract(folder, folder)
        (folder / LOCK_FILE).unlink()
    return folders


def _folders(sources: Sequence[str]) -> list[Path]:
    found = find_tasks([resolve_source(source, Path.cwd()) for source in sources])
    for task in found:
        if task.format_name != "native" or task.folder.is_relative_to(BUNDLED):
            raise InputError(f"{shown(task.folder)}: only your own task.yaml tasks can be locked.")
    return [task.folder for task in found]
