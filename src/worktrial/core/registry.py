"""Finds built-in and outside plugins through the same entry points, and loads each on use."""

from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any, Literal

from worktrial.core.errors import InputError, SettingError, suggest

Kind = Literal[
    "harness",
    "check",
    "task format",
    "sandbox",
    "reader",
    "analysis",
    "exporter",
    "executor",
    "command",
    "flag",
]

_GROUPS: dict[Kind, str] = {
    "harness": "worktrial.harnesses",
    "check": "worktrial.checks",
    "task format": "worktrial.task_formats",
    "sandbox": "worktrial.sandboxes",
    "reader": "worktrial.readers",
    "analysis": "worktrial.analyses",
    "exporter": "worktrial.exporters",
    "executor": "worktrial.executors",
    "command": "worktrial.commands",
    "flag": "worktrial.flags",
}


@cache
def _entry_points() -> EntryPoints:
    """Of all groups at once, since each search reads every installed package."""
    every = entry_points()
    return EntryPoints(point for group in _GROUPS.values() for point in every.select(group=group))


@cache
def installed(kind: Kind) -> dict[str, tuple[EntryPoint, ...]]:
    """By name. Several of one name are an error only once that name is used."""
    found: dict[str, tuple[EntryPoint, ...]] = {}
    for point in _entry_points().select(group=_GROUPS[kind]):
        found[point.name] = (*found.get(point.name, ()), point)
    return found


def load(kind: Kind, name: str, key: str = "") -> Any:
    """`key` is the setting that gave the name."""
    if name not in (points := installed(kind)):
        raise SettingError(key, f"there is no {kind} named '{name}'. {suggest(name, points)}")
    point, *others = points[name]
    if others:
        packages = sorted(each.dist.name if each.dist else each.module for each in points[name])
        raise InputError(
            f"the packages {' and '.join(packages)} each bring the {kind} '{name}'. "
            "Uninstall one of them, or rename its entry point."
        )
    try:
        return point.load()
    except Exception as error:
        raise InputError(
            f"the {kind} '{name}' ({point.value}) failed to load: {error!r}. "
            "Reinstall or remove the package that brings it."
        ) from error


def load_all(kind: Kind) -> dict[str, Any]:
    return {name: load(kind, name) for name in sorted(installed(kind))}
