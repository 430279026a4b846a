"""Finds the reference of a stored task, if it is still the one by which the run was graded.

Nothing is run, fetched or unlocked for it.
"""

import asyncio
import os
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from worktrial.core.agent import JudgeSettings
from worktrial.core.check import FileCheckSettings
from worktrial.core.errors import InputError
from worktrial.core.plan import PlanRecord, TaskRecord
from worktrial.core.reference import Expected, Reference
from worktrial.core.sandbox import MachineSpec
from worktrial.core.settings import as_list
from worktrial.core.task import Draw, Task
from worktrial.runner.judge import Judge, judged_by
from worktrial.runner.recipe import task_files
from worktrial.sandbox.process import ProcessProvider
from worktrial.tasks.data import is_url
from worktrial.tasks.extending import read_task_file
from worktrial.tasks.format import REMOTE_REFERENCE, LoadOptions, NoReference, ShowsReferences
from worktrial.tasks.installed import open_formats
from worktrial.tasks.locked import LOCK_FILE
from worktrial.tasks.native import NativeFormat


class _NoMachines(ProcessProvider):
    """With it, a generated task loads only if it is still in the cache."""

    def boot(self, spec: MachineSpec) -> NoReturn:
        raise NoReference("It was generated, and this machine's cache does not hold it as it was.")


def find_reference(run: Path, plan: PlanRecord, record: TaskRecord) -> Reference:
    try:
        if record.format == "native":
            return _of_native(run, plan, record)
        if isinstance(its := open_formats({}).get(record.format), ShowsReferences):
            return Reference(its.reference_of(run, plan, record))
        raise NoReference(f"A task of the format '{record.format}' has none as files.")
    except NoReference as absent:
        return Reference(why_absent=str(absent))
    except (InputError, ValueError):  # The message may quote the reference, or name its place.
        told = "The task no longer loads, so it cannot be checked. `worktrial task list` says why."
        if plan.recipe and plan.recipe.experiment.get("plugins"):
            told = "Checking it may need the experiment's `plugins`, and the viewer runs none."
        return Reference(why_absent=told)


def _of_native(run: Path, plan: PlanRecord, record: TaskRecord) -> Reference:
    places = (Path(os.path.normpath(run / record.relative_path)), Path(record.path))
    folder = next((place for place in places if (place / "task.yaml").is_file()), None)
    if folder is None:
        raise NoReference("The task's folder has been moved or deleted since this run.")
    if (folder / LOCK_FILE).exists():
        raise NoReference("It is encrypted, and lies open only while a grade is made.")
    settings = read_task_file(folder).data
    data = settings.get("data") if isinstance(settings, dict) else None
    if data and _is_remote([data, plan.task_data]):
        raise NoReference(REMOTE_REFERENCE)
    draws = {record.id: [Draw(record.variant, record.seed)]}
    options = LoadOptions(plan.task_data, _NoMachines(), draws=draws)
    tasks = asyncio.run(NativeFormat().load(folder, options))
    if plan.judge and any(task.needs_judge for task in tasks):
        judges = [Judge.resolve(JudgeSettings(**j), Path(plan.base)) for j in as_list(plan.judge)]
        tasks = judged_by(judges, tasks)
    given = Reference()
    if tasks and tasks[0].seen_digest == record.seen_digest:
        inputs = {entry.path: entry.source for entry in tasks[0].contents.input.files()}
        given = Reference(instruction=tasks[0].instruction, input=inputs)
    is_same = bool(tasks) and tasks[0].grading_digest == record.grading_digest
    if tasks and tasks[0].needs_judge and plan.recipe and not (is_same or data):
        # That digest holds the judge's address, which may be in a variable that is not set here.
        ((key, own),) = task_files(tasks[:1]).items()
        is_same = own.items() <= plan.recipe.task_files.get(key, {}).items()
    if not is_same:
        changed = (
            "The task's reference, checks or grader have changed since this run. "
            "`worktrial regrade` grades by the new ones."
        )
        return replace(given, why_absent=changed)
    if not (files := _files_of(tasks[0])) and not record.converses:
        told = "The task has none, since its checks need none."
        if tasks[0].workspace:
            told = "Any change that passes the task's checks is right."
        return replace(given, why_absent=told)
    named = {entry.path: entry.source for entry in tasks[0].contents.reference.files()}
    return replace(given, files=files, named=named)


def _is_remote(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_remote, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and is_url(value)


def _files_of(task: Task) -> dict[str, Expected]:
    entries = task.contents.reference.files()
    paths = {entry.path: entry.source for entry in entries}
    named: dict[str, Expected] = {}
    for settings in (check.settings for check in task.checks):
        if isinstance(settings, FileCheckSettings) and (
            path := paths.get(settings.reference or settings.output)
        ):
            named.setdefault(settings.output, Expected(path))
    # The rest are no deliverables: they say what the app should hold, or are hidden tests.
    if task.converses or task.workspace:
        return named
    used = {expected.path for expected in named.values()}
    return {name: Expected(path) for name, path in paths.items() if path not in used} | named
