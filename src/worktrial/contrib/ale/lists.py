"""ALE's task lists: which tasks and variants they choose, and the labels that they give."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import Field

from worktrial.plugins import InputError, SettingError, Settings
from worktrial.plugins.files import Document, PathText, Place, read_text, read_yaml
from worktrial.plugins.text import MB, Problems, shown, suggest

TIERS = ("near-term", "full-spectrum", "last-exam")

Chosen = dict[Path, tuple[int, ...]]  # Each task's folder, with the positions of its variants.


class _Item(Settings):
    path: PathText
    variants: list[int] = Field(default_factory=lambda: [0], min_length=1)


def is_task_list(path: Path) -> bool:
    """Our own .txt lists hold paths from the file. ALE's hold ids."""
    if not path.is_file():
        return False
    if path.suffix in (".yaml", ".yml"):
        return path.name != "task.yaml" and isinstance(read_yaml(path).data, list)
    names = list(_ids_in(path).values()) if path.suffix == ".txt" else []
    if any(os.path.exists(path.parent / name) for name in names):
        return False
    return any(_is_task(tasks / name) for tasks in _task_folders(path) for name in names)


def read_task_list(path: Path) -> Chosen:
    if path.suffix != ".txt":
        document = read_yaml(path)
        return chosen_in(document, document.data, ())
    ids = _ids_in(path)
    lines: dict[Place, int] = {(index,): number for index, number in enumerate(ids)}
    document = Document([{"path": name} for name in ids.values()], path, lines)
    return chosen_in(document, document.data, ())


def chosen_in(document: Document, items: Any, at: Place) -> Chosen:
    assert document.path is not None
    if not isinstance(items, list) or not items:
        message = "should list at least one task, such as {path: demo/hello, variants: [0]}."
        raise InputError(document.problem(at, message))
    chosen: Chosen = {}
    problems = Problems()
    for index, given in enumerate(items):
        with problems.gathering(), document.blaming((*at, index)):
            item = document.validate(_Item, given, (*at, index))
            folder = _folder_of(item.path, document.path)
            chosen[folder] = tuple(dict.fromkeys([*chosen.get(folder, ()), *item.variants]))
    problems.raise_if_any()
    return chosen


def labels_from_lists(root: Path, task_id: str) -> dict[str, str | float]:
    """`in_NAME` for each list of the checkout, and the tier, which only those lists tell."""
    top, labels, tiers = root / "selected_tasks", dict[str, str | float](), set()
    for path in sorted(filter(Path.is_file, top.rglob("*.txt"))):
        is_member = task_id in _ids_in(path).values()
        name = re.sub(r"\W", "_", str(path.relative_to(top).with_suffix("")))
        labels[f"in_{name}"] = "yes" if is_member else "no"
        tiers |= {path.stem} if is_member else set()
    if tier := "+".join(name for name in TIERS if name in tiers):
        labels["tier"] = tier
    return labels


def _ids_in(path: Path) -> dict[int, str]:
    lines = enumerate(read_text(path, 4 * MB).split("\n"), start=1)
    return {number: name for number, line in lines if (name := line.partition("#")[0].strip())}


def _task_folders(file: Path) -> Iterable[Path]:
    """ALE looks in the working directory. The file's own checkout comes first here."""
    places = (*Path(os.path.abspath(file)).parents, Path.cwd())
    return [place / "tasks" for place in places if os.path.isdir(place / "tasks")]


def _is_task(folder: Path) -> bool:
    return os.path.isfile(folder / "task_card.json")


def _folder_of(task_id: str, file: Path) -> Path:
    for tasks in _task_folders(file):
        if _is_task(tasks / task_id):
            return (tasks / task_id).resolve()
    for tasks in _task_folders(file):
        if ids := [str(c.parent.relative_to(tasks)) for c in tasks.glob("*/*/task_card.json")]:
            message = f"there is no task '{task_id}' in {shown(tasks)}. {suggest(task_id, ids)}"
            raise SettingError("", message)
    raise SettingError("", f"cannot find '{task_id}'. Run this from the folder that holds tasks/.")
