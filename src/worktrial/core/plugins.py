"""Finds built-in and outside plugins through the same entry points, and loads each on use."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from worktrial.core.errors import InputError, SettingError, suggest

Kind = Literal["sandbox", "harness", "check", "task format", "reader"]

_GROUPS: dict[Kind, str] = {
    "sandbox": "worktrial.sandboxes",
    "harness": "worktrial.harnesses",
    "check": "worktrial.checks",
    "task format": "worktrial.task_formats",
    "reader": "worktrial.readers",
}


@cache
def installed(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=_GROUPS[kind])}


def load(kind: Kind, name: str, key: str = "") -> Any:
    """`key` is the setting that gave the name."""
    points = installed(kind)
    if name not in points:
        raise SettingError(key, f"there is no {kind} named '{name}'. {suggest(name, points)}")
    try:
        return points[name].load()
    except Exception as error:
        raise InputError(
            f"the {kind} '{name}' ({points[name].value}) failed to load: {error!r}. "
            "Reinstall or remove the package that brings it."
        ) from error
