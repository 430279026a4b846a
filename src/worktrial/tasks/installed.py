"""The task formats that are installed, and the keys of an experiment that belong to them."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from worktrial.core import registry
from worktrial.core.errors import Problems
from worktrial.core.flag import Flags
from worktrial.files.yamlfile import Document
from worktrial.tasks.format import FormatSettings, TaskFormat


def settings_models() -> dict[str, type[FormatSettings]]:
    """By the key of the experiment that each owns."""
    kinds = registry.load_all("task format").values()
    return {k.settings_model.key: k.settings_model for k in kinds if hasattr(k, "settings_model")}


def format_settings(document: Document, base: Path, flags: Flags) -> dict[str, FormatSettings]:
    """What an experiment says to each format, with the flags laid over it."""
    problems, found = Problems(), {}
    for key, model in settings_models().items():
        with problems.gathering(), document.blaming((key,)):
            stated = document.validate(model, document.data.get(key, {}), (key,))
            found[key] = stated.completed(base, flags)
    problems.raise_if_any()
    return found


def settings_from_flags(flags: Flags) -> dict[str, FormatSettings]:
    return format_settings(Document({}), Path.cwd(), flags)


def as_stored(settings: Mapping[str, FormatSettings]) -> dict[str, Any]:
    dumps = {key: own.model_dump(exclude_defaults=True) for key, own in settings.items()}
    return {key: dump for key, dump in dumps.items() if dump}


def open_formats(settings: Mapping[str, FormatSettings]) -> dict[str, object]:
    formats = {}
    for name, kind in registry.load_all("task format").items():
        model = getattr(kind, "settings_model", None)
        formats[name] = kind(settings.get(model.key) or model()) if model else kind()
    return formats


def task_files() -> list[str]:
    """The names of the files that make a folder a task, worktrial's own first."""
    kinds = registry.load_all("task format").values()
    names = (kind.task_file for kind in kinds if hasattr(kind, "task_file"))
    return sorted(names, key=lambda name: name != "task.yaml")


def is_task(folder: Path) -> bool:
    return any(task_format.recognises(folder) for task_format in _folder_formats())


@cache
def _folder_formats() -> list[TaskFormat]:
    return [one for one in open_formats({}).values() if isinstance(one, TaskFormat)]
