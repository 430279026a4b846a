"""The keywords of `run`, and the runner's options that they make."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from worktrial.api.arguments import (
    FilePath,
    Names,
    Paths,
    optional_path,
    optional_text,
    pairs_of,
    refuse_unknown,
    several,
)
from worktrial.api.questions import Tasks, task_sources
from worktrial.core import registry
from worktrial.core.agent import AgentSettings
from worktrial.core.errors import InputError
from worktrial.core.flag import Flags
from worktrial.results.frames import plain
from worktrial.runner.experiment import RunOptions, experiment_model

Agent: TypeAlias = str | Mapping[str, Any] | Callable[..., Any] | AgentSettings
Agents: TypeAlias = Agent | Iterable[Agent]
Experiment: TypeAlias = FilePath | Mapping[str, Any]
Pairs: TypeAlias = Mapping[str, str | Sequence[str]]

_NOT_IN_THE_FILE = ("out", "only_tasks", "only_agents", "task_data", "keep")


class ExperimentKeys(TypedDict, total=False):
    """The flags of `run` that say what to run, and every key of an experiment file."""

    tasks: Tasks | None
    agents: Agents | None
    repeats: int | None
    sandbox: str | Mapping[str, Any] | Sequence[Any] | None
    concurrency: int | None
    out: FilePath | None
    budget_usd: float | None
    only_tasks: Names | None
    only_agents: Names | None
    variants: Names | None
    seed: int | None
    judge: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None
    judge_controls: bool | None
    user: str | Mapping[str, Any] | None
    disturbances: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None
    task_data: FilePath | None
    keep: bool
    executor: str | None
    plugins: Paths | None
    name: str | None
    retries: int | None
    limits: Mapping[str, Any] | None
    feedback: Literal["none", "oracle"] | None
    submissions: int | None
    stop_when: Mapping[str, Any] | None
    image: str | Mapping[str, Any] | None
    network: str | Sequence[str] | None
    # Those of the bundled plugins, named for editors. Any other plugin's are taken too.
    column: Pairs | None
    columns: Pairs | None
    base_image: Pairs | None
    ray_address: str | None
    swe_bench_repos: FilePath | None
    swe_bench: Mapping[str, Any] | None
    tau_domain: str | Sequence[str] | None
    tau_split: str | Sequence[str] | None
    tau: Mapping[str, Any] | None
    ale: Mapping[str, Any] | None
    harbor: Mapping[str, Any] | None


def plugin_flags(command: str) -> dict[str, str]:
    """The names of the flags that plugins give a command, by their keywords."""
    flags = registry.load_all("flag").items()
    return {name.replace("-", "_"): name for name, flag in flags if command in flag.commands}


def flags_of(command: str, given: Mapping[str, Any]) -> Flags:
    refuse_unknown(given, names := plugin_flags(command))
    return {names[key]: pairs_of(value) for key, value in given.items() if value}


def run_options(
    experiment: Experiment | None, keywords: Mapping[str, Any], others: Iterable[str] = ()
) -> RunOptions:
    """Keywords override the experiment. `others` are the caller's own, to suggest for a slip."""
    is_dict = isinstance(experiment, Mapping)
    given = {key: value for key, value in keywords.items() if not _is_left_out(key, value)}
    flags = {key: given.pop(key) for key in plugin_flags("run").keys() & given.keys()}
    own = {key: given.pop(key, None) for key in _NOT_IN_THE_FILE}
    known = [*experiment_model().model_fields, *_NOT_IN_THE_FILE, *plugin_flags("run"), *others]
    refuse_unknown(keywords, known)
    if experiment is None and not given:
        raise InputError("give an experiment, or both tasks= and agents=.")
    # As a flag, it may choose among the sandboxes that the experiment names.
    sandbox = given.pop("sandbox") if isinstance(given.get("sandbox"), str) else None
    keys = {**experiment, **given} if isinstance(experiment, Mapping) else given
    if "tasks" in keys:
        keys["tasks"] = task_sources(keys["tasks"])
    if isinstance(keys.get("agents"), AgentSettings):
        keys["agents"] = [keys["agents"]]
    for key in keys.keys() & {"agents", "variants", "plugins"}:
        keys[key] = several(keys[key])
    return RunOptions(
        experiment=None if is_dict else optional_path(experiment, "experiment"),
        sandbox=sandbox,
        out=optional_path(own["out"], "out"),
        only_tasks=list(map(str, several(own["only_tasks"]))),
        only_agents=list(map(str, several(own["only_agents"]))),
        task_data=optional_text(own["task_data"], "task_data"),
        keep=bool(own["keep"]),
        flags=flags_of("run", flags),
        keys={key: _as_in_yaml(value) for key, value in keys.items()},
    )


def _is_left_out(key: str, value: object) -> bool:
    is_empty = isinstance(value, list | tuple) and not value
    if is_empty and key in ("only_tasks", "only_agents"):  # Or all would run, and be paid for.
        raise InputError(f"{key}: is empty, so nothing would run. To run all, leave it out.")
    return value is None or (is_empty and key in ("tasks", "agents"))


def _as_in_yaml(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_in_yaml(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_in_yaml, value))
    return os.fsdecode(value) if isinstance(value, os.PathLike) else plain(value)
