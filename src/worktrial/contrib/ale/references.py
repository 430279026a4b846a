"""Finds the reference by which a stored task was graded, for the viewer."""

from pathlib import Path

from worktrial.core.plan import PlanRecord, TaskRecord
from worktrial.core.reference import Expected
from worktrial.core.tree import Entry
from worktrial.tasks.data import is_url
from worktrial.tasks.format import REMOTE_REFERENCE, NoReference


def stored_reference(plan: PlanRecord, record: TaskRecord) -> dict[str, Expected]:
    """Loading such a task would run its code, so the plan's digests of its files vouch for them."""
    known = plan.recipe.task_files.get(record.id, {}) if plan.recipe else {}
    prefix = f"{record.labels.get('variant')}/reference/"
    digests = {name: digest for name, digest in known.items() if name.startswith(prefix)}
    if not (digests and plan.task_data):
        raise NoReference("The run records none. It may be encrypted, or on the task's machine.")
    if is_url(plan.task_data):
        raise NoReference(REMOTE_REFERENCE)
    files = {}
    for name, digest in digests.items():
        places = (Path(plan.task_data, within, record.id, name) for within in ("", "tasks"))
        path = next(filter(Path.is_file, places), None)
        if path is None or Entry(name, path, is_folder=False).sha256 != digest:
            raise NoReference("The task's data has been moved or changed since this run.")
        files[f"output/{name.removeprefix(prefix)}"] = Expected(path)
    return files
