"""What a plan records so that its run can be made again: the experiment, and each file's digest."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from worktrial.core.plan import Recipe, files_key
from worktrial.core.task import Task
from worktrial.core.tree import Entry, digest_of
from worktrial.runner.experiment import Experiment
from worktrial.runner.systems import System
from worktrial.tasks.data import is_url
from worktrial.tasks.discover import BUILTIN, resolve_source

MAX_LISTED = 1000  # Files of one task or agent. Past that, each top folder has one digest.
# The plan has the other keys that bear on a result, and `regrade` keeps them true there.
_KEYS = {
    *("repeats", "variants", "seed", "retries", "limits"),
    *("feedback", "submissions", "budget_usd", "stop_when", "judge_controls"),
}


def recipe_of(
    experiment: Experiment, run: Path, systems: Sequence[System], tasks: Iterable[Task]
) -> Recipe:
    settings, base = experiment.settings, experiment.base_of("image")
    sources = [
        source
        if source.startswith(BUILTIN) or is_url(source)
        else os.path.relpath(resolve_source(source, experiment.base_of("tasks")), base)
        for source in settings.tasks
    ]
    agents = [
        _agent(agent.model_dump(mode="json", exclude_unset=True), system, base)
        for agent, system in zip(settings.agents, systems, strict=True)
    ]
    stated = settings.model_dump(mode="json", include=_KEYS, exclude_unset=True)
    if experiment.plugin_files:
        stated["plugins"] = [os.path.relpath(path, base) for path in experiment.plugin_files]
    file = experiment.document.path
    return Recipe(
        experiment={"tasks": sources, "agents": agents, **stated},
        file=file and file.name,
        relative_base=os.path.relpath(base, run),
        positions={os.path.relpath(path, base): at for path, at in experiment.positions.items()},
        task_files=task_files(tasks),
        agent_files={s.name: _digests(s.files.by_path()) for s in systems if s.files},
        drawn_seed=experiment.drawn_seed,
        order_seed=settings.seed,
    )


def _agent(agent: dict[str, Any], system: System, base: Path) -> dict[str, Any]:
    agent.pop("env", None)  # Its values may be secret. The system's record has their names.
    for key in ("files", "script"):
        if agent.get(key):
            agent[key] = os.path.relpath(base / os.path.expanduser(agent[key]), base)
    # A later worktrial may have another version as its default.
    if system.record.version and "version" in system.harness.traits.keys:
        agent["version"] = system.record.version
    return agent | {"name": system.name}


def task_files(tasks: Iterable[Task]) -> dict[str, dict[str, str]]:
    files: dict[str, dict[str, Entry]] = {}
    for task in tasks:
        own = files.setdefault(files_key(task.id, task.format), {})
        own |= {name: entry for name, entry in task.files.items() if name not in own}
    return {key: _digests(own) for key, own in files.items()}


def _digests(files: Mapping[str, Entry]) -> dict[str, str]:
    digests = {name: files[name].sha256 for name in sorted(files)}
    if len(digests) <= MAX_LISTED:
        return digests
    folders: dict[str, list[list[str]]] = {}
    for name in [name for name in digests if "/" in name]:
        folders.setdefault(name.partition("/")[0] + "/", []).append([name, digests.pop(name)])
    return digests | {folder: digest_of(within) for folder, within in folders.items()}
