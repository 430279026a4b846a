"""Finds built-in and outside plugins through the same entry points, and loads each on use."""

import os
from collections.abc import Iterable
from contextvars import ContextVar
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from worktrial.core.errors import InputError, SettingError, suggest

if TYPE_CHECKING:
    from worktrial.core.plugin_file import PluginFile

Kind = Literal[
    "harness",
    "check",
    "task format",
    "workspace",
    "sandbox",
    "reader",
    "table",
    "analysis",
    "page",
    "exporter",
    "executor",
    "command",
    "flag",
    "module",
]

_GROUPS: dict[Kind, str] = {
    "harness": "worktrial.harnesses",
    "check": "worktrial.checks",
    "task format": "worktrial.task_formats",
    "workspace": "worktrial.workspaces",
    "sandbox": "worktrial.sandboxes",
    "reader": "worktrial.readers",
    "table": "worktrial.tables",
    "analysis": "worktrial.analyses",
    "page": "worktrial.pages",
    "exporter": "worktrial.exporters",
    "executor": "worktrial.executors",
    "command": "worktrial.commands",
    "flag": "worktrial.flags",
    "module": "worktrial.modules",
}
_FILES: ContextVar[dict[tuple[str, str], "PluginFile"]] = ContextVar("plugin files")


@cache
def _entry_points() -> EntryPoints:
    """Of all groups at once, since each search reads every installed package."""
    every = entry_points()
    return EntryPoints(point for group in _GROUPS.values() for point in every.select(group=group))


@cache
def _packaged(kind: Kind) -> dict[str, tuple[EntryPoint, ...]]:
    """By name. Several of one name are an error only once that name is used."""
    found: dict[str, tuple[EntryPoint, ...]] = {}
    for point in _entry_points().select(group=_GROUPS[kind]):
        found[point.name] = (*found.get(point.name, ()), point)
    return found


def use_files(paths: Iterable[Path]) -> None:
    """Add these plugins, in place of any that were added before, for this command or task."""
    from worktrial.core.plugin_file import PluginFile

    files: dict[tuple[str, str], PluginFile] = {}
    for file in map(PluginFile.run, dict.fromkeys(paths)):
        for kind in file.classes:
            name = file.path.stem
            if (kind, name) in files or name in _packaged(cast(Kind, kind)):
                raise InputError(
                    f"{file.path}: there is already a {kind} named '{name}'. Rename it."
                )
            files[kind, name] = file
    _FILES.set(files)


def file_digest(kind: Kind, name: str) -> str | None:
    """None for a plugin that came in a package."""
    file = _FILES.get({}).get((kind, name))
    return file.digest if file else None


def installed(kind: Kind) -> list[str]:
    return sorted([*_packaged(kind), *(name for its, name in _FILES.get({}) if its == kind)])


def load(kind: Kind, name: str, key: str = "") -> Any:
    """`key` is the setting that gave the name."""
    if file := _FILES.get({}).get((kind, name)):
        return file.classes[kind]
    if name not in (points := _packaged(kind)):
        mend = suggest(name, installed(kind))
        if kind in ("check", "harness") and (name.endswith(".py") or os.path.exists(f"{name}.py")):
            stem = Path(name).stem
            mend = f"To use your own file, name {stem}.py with --plugin or in `plugins:`."
            mend += f" Then call it '{stem}'." * (stem != name)
        raise SettingError(key, f"there is no {kind} named '{name}'. {mend}")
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
    return {name: load(kind, name) for name in installed(kind)}
