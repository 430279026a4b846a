"""`reproduce`: makes a lock into an experiment again, with the files that are here now."""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worktrial.core.errors import InputError, first_few
from worktrial.core.lock import Lock, is_on_this_host, sandboxes_in
from worktrial.core.places import BUNDLED
from worktrial.core.text import shown
from worktrial.files.yamlfile import Document
from worktrial.results.masking import MASK
from worktrial.runner.experiment import (
    DEFAULT_CONCURRENCY,
    Experiment,
    ExperimentSettings,
    RunOptions,
    experiment_model,
    read_experiment,
)
from worktrial.runner.placement import chosen_by_flag
from worktrial.runner.plan import Plan
from worktrial.runner.systems import default_name
from worktrial.store.lock import planned_lock
from worktrial.store.run import RunFolder
from worktrial.store.uses import fingerprint
from worktrial.tasks.data import is_url
from worktrial.tasks.discover import BUILTIN, is_there, resolve_source
from worktrial.tasks.installed import settings_models


@dataclass(frozen=True)
class Rerun:
    """The flags of `reproduce`."""

    source: Path
    out: Path | None = None
    project: Path | None = None
    tasks: Sequence[str] = ()
    task_data: str | None = None
    sandbox: str | None = None
    concurrency: int | None = None
    trust: bool = False


def experiment_from(lock: Lock, rerun: Rerun, run: RunFolder | None) -> Experiment:
    """`run` is where the lock came from, unless that was a card."""
    if extra := {name for system in lock.systems for name in system.bridges} - {"shell"}:
        raise InputError(
            f"{shown(rerun.source)}: its agents had the {first_few(sorted(extra))} tools, which "
            "only the command that made it gives. Run it again with its own file."
        )
    if MASK in json.dumps(lock.experiment):
        raise InputError(
            f"{shown(rerun.source)}: what looked like a key was taken out of its experiment. In "
            f"the card's JSON, put the value back in place of '{MASK}', or give the run folder."
        )
    data = lock.experiment | {"concurrency": rerun.concurrency or DEFAULT_CONCURRENCY}
    # A card publishes no disturbed trial, so only a run folder has these.
    disturbances = run.current_plan().disturbances if run else ()
    data["disturbances"] = [one.settings for one in disturbances]
    if rerun.tasks:
        data["tasks"] = [_from_here(source) for source in rerun.tasks]
    if rerun.sandbox:
        data["sandbox"] = chosen_by_flag(data.get("sandbox"), rerun.sandbox)[0]
    document = Document(data, flags=dict.fromkeys(data, f"the lock of {shown(rerun.source)}"))
    settings = document.validate(experiment_model(), data)
    base = rerun.project.resolve() if rerun.project else _project_of(lock, run, settings.tasks[0])
    risks = list(
        dict.fromkeys(_beyond_a_sandbox(lock, settings, base, own_tasks=bool(rerun.tasks)))
    )
    if risks and run is None and not rerun.trust:
        raise InputError(
            f"{shown(rerun.source)}: would reach beyond a closed sandbox: "
            f"{first_few(risks, 8, '; ')}. If you trust who made this card, add --trust."
        )
    if lost := [each for each in settings.tasks if not is_there(resolve_source(each, base))]:
        raise InputError(
            f"{shown(rerun.source)}: cannot find its tasks, {first_few(lost)}, from {base}. Say "
            "where the project is with --project DIR, or the tasks alone with --tasks PATH."
        )
    task_data = lock.task_data
    if task_data and not is_url(task_data):
        task_data = str(base / task_data)
    options = RunOptions(out=rerun.out, task_data=rerun.task_data or task_data)
    return Experiment(
        lock.name,
        _with_env(settings, lock, base),
        options,
        document,
        {Path(os.path.abspath(base / path)): at for path, at in lock.positions.items()},
        base=base,
        only_trials={trial[:-1] for trial in lock.trials},
        drawn_seed=lock.drawn_seed,
        frozen={one.digest: one.frozen for one in disturbances},
    )


def lock_of_plan(plan: Plan, before: Lock) -> Lock:
    """Its functions have used nothing yet, so it has what they used `before`, as that is now."""
    if not (trials := plan.trials()):
        raise InputError(
            "none of the run's tasks is among those found. Give --tasks the right ones, under "
            "their old names: a task's id comes from its folder's or its file's."
        )
    record = plan.record(trials)
    assert record.recipe is not None
    base = plan.experiment.base_of("agents")
    uses = {name: {use: fingerprint(use, base) for use in own} for name, own in before.uses.items()}
    return planned_lock(record, record.recipe, record.trials).model_copy(update={"uses": uses})


def _from_here(source: str) -> str:
    return source if source.startswith(BUILTIN) else str(resolve_source(source, Path.cwd()))


def _project_of(lock: Lock, run: RunFolder | None, first: str) -> Path:
    if lock.project:
        name = lock.project.removeprefix(BUILTIN)
        return next((each for each in BUNDLED.iterdir() if each.name == name), Path.cwd())
    if run is None or (recipe := (plan := run.current_plan()).recipe) is None:
        return Path.cwd()
    # In a copy of a whole project, the copy's own files are meant.
    places = (Path(os.path.abspath(run.path / recipe.relative_base)), Path(plan.base), Path.cwd())
    return next((p for p in places if p.is_dir() and is_there(resolve_source(first, p))), places[1])


def _beyond_a_sandbox(
    lock: Lock, settings: ExperimentSettings, base: Path, *, own_tasks: bool
) -> Iterator[str]:
    """A card may be a stranger's. What it asks must not cost the reader a key or a file."""

    def is_outside(path: str | None) -> bool:
        real = Path(os.path.realpath(base / os.path.expanduser(path or "")))
        return not real.is_relative_to(base.resolve())

    for source in () if own_tasks else settings.tasks:
        if is_url(source) or (not source.startswith(BUILTIN) and is_outside(source)):
            yield f"it reads tasks from {source} (or give --tasks)"
    yield from (f"it runs {file} on this machine" for file in settings.plugins)
    secret = {system.name for system in lock.systems if system.env}
    for agent in settings.agents:
        name = default_name(agent)
        if agent.runs_in == "host" and agent.command:
            yield f"{name} runs `{agent.command}` on this machine"
        if agent.function:
            yield f"{name} runs {agent.function} on this machine"
        if agent.url:
            yield f"{name} sends the tasks, and any variables that it names, to {agent.url}"
        if is_outside(agent.files):
            yield f"{name} is given the folder {agent.files}"
        if agent.allow_features:
            yield f"{name} may ask its model for {', '.join(agent.allow_features)}"
        if name in secret:
            yield f"{name} is given variables from your environment"
        if agent.settings.get("npm"):
            yield f"{name} installs {agent.settings['npm']}"
    for model in settings.models:
        if is_outside(model.script):
            yield f"it reads {model.script}"
        if model.api_key_command:
            yield f"it runs `{model.api_key_command}` on this machine"
        if model.headers or model.proxy:
            whom = model.model or "a service"
            yield f"it sends headers or uses a proxy for {whom}, with your variables"
        if model.base_url or model.api_key_env:
            key = f"${model.api_key_env}" if model.api_key_env else "your key"
            yield f"{key} is sent to {model.base_url or model.model}"
    for entry in sandboxes_in(settings.sandbox):
        is_closed = is_on_this_host(entry.get("provider")) and entry["provider"] != "process"
        if not is_closed or set(entry) - {"provider", "name", "tasks"}:
            yield f"it sets up the {entry.get('provider')} sandbox (or give --sandbox)"
    for key in settings_models():
        yield from getattr(settings, key).risks()
    others: dict[str, Any] = {
        "it opens the network": settings.network,
        "it names an image": settings.image,
        f"it uses a {settings.executor.title()} cluster": settings.executor != "local",
        f"it reads data from {lock.task_data}": lock.task_data,
    }
    yield from (words for words, is_so in others.items() if is_so)


def _with_env(settings: ExperimentSettings, lock: Lock, base: Path) -> ExperimentSettings:
    """A lock has only the names. The values are in the experiment's file, or else in ours."""
    names = {system.name: system.env for system in lock.systems}
    if not any(names.values()):
        return settings
    in_file: dict[str, dict[str, str]] = {}
    if lock.file:
        with contextlib.suppress(InputError):
            stated = read_experiment(RunOptions(base / lock.file)).settings.agents
            in_file = {default_name(agent): agent.env for agent in stated}
    agents = []
    for agent in settings.agents:
        known = {**os.environ, **in_file.get(name := default_name(agent), {})}
        if unknown := [variable for variable in names.get(name, ()) if variable not in known]:
            raise InputError(
                f"{name}: was given {first_few(unknown, 10)} in `env`, and a lock keeps no such "
                "values. Export them, or give --project the folder with the experiment's file."
            )
        env = {variable: known[variable] for variable in names.get(name, ())}
        agents.append(agent.model_copy(update={"env": env}))
    return settings.model_copy(update={"agents": agents})
