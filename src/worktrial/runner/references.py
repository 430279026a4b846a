"""Finds the reference of a stored task, if it is still the one by which the run was graded.

Nothing is run, fetched or unlocked for it.
"""

import asyncio
import os
from pathlib import Path
from typing import NoReturn

from worktrial.core.agent import JudgeSettings
from worktrial.core.check import FileCheckSettings
from worktrial.core.errors import InputError
from worktrial.core.plan import PlanRecord, TaskRecord, files_key
from worktrial.core.reference import Expected, Reference
from worktrial.core.sandbox import MachineSpec
from worktrial.core.task import Draw, LoadOptions, Task
from worktrial.core.tree import Entry
from worktrial.files.yamlfile import read_yaml
from worktrial.runner.judge import Judge, judged_by
from worktrial.sandbox.process import ProcessProvider
from worktrial.tasks.data import is_url
from worktrial.tasks.locked import LOCK_FILE
from worktrial.tasks.native import NativeFormat

_REMOTE = "The task's data lies at a URL, and the viewer fetches nothing."


class _Absent(Exception):
    """Its message tells a person why."""


class _NoMachines(ProcessProvider):
    """With it, a generated task loads only if it is still in the cache."""

    def boot(self, spec: MachineSpec) -> NoReturn:
        raise _Absent("It was generated, and this machine's cache does not hold it as it was.")


def find_reference(run: Path, plan: PlanRecord, record: TaskRecord) -> Reference:
    try:
        if record.format == "ale":
            return Reference(_of_ale(plan, record))
        if record.format == "native":
            return Reference(_of_native(run, plan, record))
        raise _Absent(f"A task of the format '{record.format}' has none as files.")
    except _Absent as absent:
        return Reference(why_absent=str(absent))
    except (InputError, ValueError):  # The message may quote the reference, or name its place.
        told = "The task no longer loads, so it cannot be checked. `worktrial task list` says why."
        return Reference(why_absent=told)


def _of_native(run: Path, plan: PlanRecord, record: TaskRecord) -> dict[str, Expected]:
    places = (Path(os.path.normpath(run / record.relative_path)), Path(record.path))
    folder = next((place for place in places if (place / "task.yaml").is_file()), None)
    if folder is None:
        raise _Absent("The task's folder has been moved or deleted since this run.")
    if (folder / LOCK_FILE).exists():
        raise _Absent("It is encrypted, and lies open only while a grade is made.")
    settings = read_yaml(folder / "task.yaml").data
    data = settings.get("data") if isinstance(settings, dict) else None
    if data and _is_remote([data, plan.task_data]):
        raise _Absent(_REMOTE)
    draws = {record.id: [Draw(record.variant, record.seed)]}
    options = LoadOptions(plan.task_data, _NoMachines(), draws=draws)
    tasks = asyncio.run(NativeFormat().load(folder, options))
    if plan.judge and any(task.needs_judge for task in tasks):
        tasks = judged_by(Judge.resolve(JudgeSettings(**plan.judge), Path(plan.base)), tasks)
    if not tasks or tasks[0].grading_digest != record.grading_digest:
        raise _Absent(
            "The task's reference, checks or grader have changed since this run. "
            "`worktrial regrade` grades by the new ones."
        )
    if not (files := _files_of(tasks[0])):
        raise _Absent("The task has none: its checks judge by rules.")
    return files


def _is_remote(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_remote, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and is_url(value)


def _files_of(task: Task) -> dict[str, Expected]:
    entries = task.contents.reference.files() if task.contents else []
    paths = {entry.path: entry.source for entry in entries}
    named: dict[str, Expected] = {}
    for settings in (check.settings for check in task.checks):
        if isinstance(settings, FileCheckSettings) and (
            path := paths.get(settings.reference or settings.output)
        ):
            named.setdefault(settings.output, Expected(path, getattr(settings, "key", ())))
    used = {expected.path for expected in named.values()}
    return {name: Expected(path) for name, path in paths.items() if path not in used} | named


def _of_ale(plan: PlanRecord, record: TaskRecord) -> dict[str, Expected]:
    """Loading such a task would run its code, so the plan's digests of its files vouch for them."""
    known = plan.recipe.task_files.get(files_key(record.id, "ale"), {}) if plan.recipe else {}
    prefix = f"{record.labels.get('variant')}/reference/"
    digests = {name: digest for name, digest in known.items() if name.startswith(prefix)}
    if not (digests and plan.task_data):
        raise _Absent("The run records none. It may be encrypted, or on the task's machine.")
    if is_url(plan.task_data):
        raise _Absent(_REMOTE)
    files = {}
    for name, digest in digests.items():
        places = (Path(plan.task_data, within, record.id, name) for within in ("", "tasks"))
        path = next(filter(Path.is_file, places), None)
        if path is None or Entry(name, path, is_folder=False).sha256 != digest:
            raise _Absent("The task's data has been moved or changed since this run.")
        files[f"output/{name.removeprefix(prefix)}"] = Expected(path)
    return files
