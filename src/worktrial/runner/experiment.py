"""An experiment as the user states it: a file, flags, or a file with flags laid over it."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter, WrapValidator, create_model

from worktrial.core.agent import AgentSettings, JudgeSettings, ModelSettings, Submissions
from worktrial.core.disturbance import Disturbance
from worktrial.core.errors import InputError
from worktrial.core.flag import Flags
from worktrial.core.places import absolute_paths, is_run_folder
from worktrial.core.records import Feedback
from worktrial.core.settings import Limits, PathText, as_list
from worktrial.core.stopping import StopWhen
from worktrial.core.text import shown, slug
from worktrial.files.yamlfile import Document, read_yaml
from worktrial.runner.placement import (
    MachineSettings,
    chosen_by_flag,
    machine_keys,
    with_executor_keys,
)
from worktrial.tasks.data import is_url
from worktrial.tasks.format import FormatSettings, Overrides, TranslatesExperiments, Translation
from worktrial.tasks.installed import format_settings, open_formats, settings_models, task_files

FORMAT_VERSION = 1
DEFAULT_CONCURRENCY = 4
DEFAULT_RETRIES = 2


@dataclass(frozen=True)
class RunOptions:
    """The flags of `run`. Each that is given replaces the file's setting."""

    experiment: Path | None = None
    tasks: Sequence[str] = ()
    agents: Sequence[str] = ()
    repeats: int | None = None
    sandbox: str | None = None
    concurrency: int | None = None
    out: Path | None = None
    budget_usd: float | None = None
    only_tasks: Sequence[str] = ()
    only_agents: Sequence[str] = ()
    task_data: str | None = None
    variants: Sequence[str] = ()
    seed: int | None = None
    judge: Sequence[str] = ()
    judge_controls: bool | None = None
    user: str | None = None
    disturbances: Sequence[str] = ()
    executor: str | None = None
    keep: bool = False
    plugins: Sequence[str] = ()
    flags: Flags = field(default_factory=dict)  # Those that plugins add.
    keys: Mapping[str, Any] = field(default_factory=dict)  # Any of the file's, given in Python.


def expand_shorthand(agent: object) -> object:
    """HARNESS[:MODEL], python:MODULE:FUNCTION, a service's URL, a2a:URL, or a function itself."""
    if callable(agent):
        agent = {"function": agent}
    if isinstance(agent, Mapping) and (function := agent.get("function")):
        name = ":".join(map(str, filter(None, (_name_of_function(function), agent.get("model")))))
        return {"harness": "python", **({"name": name} if callable(function) else {}), **agent}
    if not isinstance(agent, str):
        return agent
    harness, _, rest = agent.partition(":")  # A model's own name may hold colons.
    if harness.lower() in ("http", "https") and rest.startswith("//"):
        return {"harness": "http", "url": agent}
    if harness in ("http", "a2a") and rest:
        return {"harness": harness, "url": rest}
    if harness == "python" and rest:
        return {"harness": harness, "function": rest}
    return {"harness": harness, "model": rest or None}


def _name_of_function(function: object) -> str:
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


Agent = Annotated[AgentSettings, BeforeValidator(expand_shorthand)]
JudgeSetting = Annotated[
    JudgeSettings, BeforeValidator(lambda j: {"model": j} if isinstance(j, str) else j)
]


def _panel(given: object, check: Callable[[object], list[JudgeSettings]]) -> list[JudgeSettings]:
    if given is None or isinstance(given, list | tuple):
        return check(given or [])
    return [TypeAdapter(JudgeSetting).validate_python(given)]  # Its errors then have no [0].


Judges = Annotated[list[JudgeSetting], Field(max_length=9), WrapValidator(_panel)]


class ExperimentSettings(MachineSettings):
    version: int = Field(FORMAT_VERSION, ge=1)
    name: str | None = Field(None, min_length=1)
    tasks: Annotated[list[PathText], BeforeValidator(as_list)] = Field(min_length=1)
    agents: Annotated[list[Agent], BeforeValidator(as_list)] = Field(min_length=1)
    plugins: Annotated[list[PathText], BeforeValidator(as_list)] = Field(default_factory=list)
    repeats: int = Field(1, ge=1, le=10_000)
    variants: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    seed: int = Field(0, ge=0)
    judge: Judges = Field(default_factory=list)
    judge_controls: bool | None = None  # By default, any judge but a script is tried on them.
    user: JudgeSetting | None = None  # The model that plays the tasks' users.
    disturbances: Annotated[list[Disturbance], BeforeValidator(as_list)] = Field([], max_length=50)
    retries: int = Field(DEFAULT_RETRIES, ge=0, le=10)
    concurrency: int = Field(DEFAULT_CONCURRENCY, ge=1, le=10_000)
    limits: Limits = Limits()
    feedback: Feedback | None = None
    submissions: Submissions | None = None
    budget_usd: float | None = Field(None, gt=0)
    stop_when: StopWhen | None = None

    @property
    def models(self) -> list[ModelSettings]:
        return [*self.agents, *self.judge, *filter(None, [self.user])]


@cache
def experiment_model() -> type[ExperimentSettings]:
    """With the keys that belong to plugins, so that a mistake in any is told with all the rest."""
    keys: dict[str, Any] = {key: (model, model()) for key, model in settings_models().items()}
    return create_model(
        "ExperimentSettings", __base__=with_executor_keys(ExperimentSettings), **keys
    )


@dataclass(frozen=True)
class Experiment:
    name: str
    settings: ExperimentSettings
    options: RunOptions
    document: Document
    # From another tool's file: the variants that it asks of each task, and what is not honoured.
    positions: Mapping[Path, tuple[int, ...]] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    # For one that is made again from a lock: where its paths start, and the trials that it had.
    base: Path | None = None
    only_trials: Set[tuple[str, str | None, str, int]] | None = None
    drawn_seed: int | None = None  # Of fresh variants, where the settings give no `seed`.
    # What that run's disturbances had settled, by their digests.
    frozen: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def out(self) -> Path:
        return self.options.out or Path("runs", slug(self.name))

    @property
    def machines(self) -> dict[str, Any]:
        """Where its trials run, as it was written."""
        return {k: v for k, v in self.document.data.items() if k in machine_keys()}

    @property
    def plugin_files(self) -> list[Path]:
        return absolute_paths(self.settings.plugins, self.base_of("plugins"))

    @cached_property
    def formats(self) -> dict[str, FormatSettings]:
        return format_settings(self.document, self.base_of("formats"), self.options.flags)

    def place_of_judge(self, seat: int) -> tuple[str | int, ...]:
        return ("judge", seat) if isinstance(self.document.data["judge"], list) else ("judge",)

    def base_of(self, key: str) -> Path:
        """What the paths under a key are relative to: the file, or for a flag, here."""
        if self.base is not None:
            return self.base
        path = self.document.path
        return Path.cwd() if path is None or key in self.document.flags else path.absolute().parent


def read_experiment(options: RunOptions) -> Experiment:
    given: dict[str, tuple[str, Any]] = {
        "tasks": ("--tasks", list(options.tasks) or None),
        "agents": ("--agent", list(options.agents) or None),
        "plugins": ("--plugin", list(options.plugins) or None),
        "repeats": ("--repeats", options.repeats),
        "variants": ("--variant", list(options.variants) or None),
        "budget_usd": ("--budget-usd", options.budget_usd),
        "seed": ("--seed", options.seed),
        "judge": ("--judge", list(options.judge) or None),
        "judge_controls": ("--judge-controls", options.judge_controls),
        "user": ("--user", options.user),
        "disturbances": ("--disturbance", list(options.disturbances) or None),
        "sandbox": ("--sandbox", options.sandbox),
        "executor": ("--executor", options.executor),
        "concurrency": ("-j", options.concurrency),
    }
    given = {key: (flag, value) for key, (flag, value) in given.items() if value is not None}
    given = {key: (key, value) for key, value in options.keys.items()} | given
    for flag, values in options.flags.items():
        if (key := flag.replace("-", "_")) in machine_keys():
            given[key] = f"--{flag}", values[-1]
    file = _read_file(options)
    if not isinstance(file.data, dict):
        raise InputError(file.problem((), "should be keys with values, such as tasks and agents."))
    foreign = _translated(file, options, given)
    if foreign.keys:
        file = replace(file, data=foreign.keys)
        options = replace(
            options,
            out=options.out or foreign.out,
            task_data=options.task_data or foreign.task_data,
            only_agents=foreign.only_agents,
        )
    data = file.data | {key: value for key, (_, value) in given.items()}
    # With no file to tell it from, a key that Python gave is named down to the value at fault.
    flags = {key: flag for key, (flag, _) in given.items() if file.path or flag != key}
    if options.sandbox:
        stated = options.keys.get("sandbox", file.data.get("sandbox"))
        data["sandbox"], is_the_files = chosen_by_flag(stated, options.sandbox)
        if is_the_files:
            del flags["sandbox"]
    document = Document(data, file.path, file.lines, flags)
    document.refuse_newer_than(FORMAT_VERSION)
    settings = document.validate(experiment_model(), data)
    name = settings.name or (file.path.stem if file.path else _name_of(settings.tasks[0]))
    return Experiment(name, settings, options, document, foreign.positions, foreign.warnings)


def _name_of(source: str) -> str:
    if not is_url(source):
        return Path(source).resolve().stem
    # Most published files are called test, so the data set's name is needed too.
    return "-".join(os.path.splitext(source)[0].rstrip("/").split("/")[2:][-3:])


def _translated(file: Document, options: RunOptions, given: Collection[str]) -> Translation:
    """It is empty for a file of our own."""
    keys = [*given, *(["task_data"] if options.task_data else [])]
    flags = Overrides(keys, options.sandbox, options.only_agents)
    for one in open_formats({}).values():
        if isinstance(one, TranslatesExperiments) and (
            translation := one.translate(file, experiment_model().model_fields, flags)
        ):
            return translation
    return Translation()


def _read_file(options: RunOptions) -> Document:
    path = options.experiment
    if path is None:
        if not (options.keys or (options.tasks and options.agents)):
            raise InputError(
                "give an experiment file, or both --tasks and --agent. For example:\n"
                "    worktrial run --tasks builtin:demo --agent oracle"
            )
        return Document({})
    if is_run_folder(path):
        raise InputError(
            f"{shown(path)}: a run folder. To resume, repeat the command that made it."
        )
    if path.is_dir() or path.name in task_files():
        raise InputError(f"{shown(path)}: not an experiment file. For tasks, write --tasks {path}.")
    document = read_yaml(path)
    document.refuse_newer_than(FORMAT_VERSION)
    return document
