"""An experiment as the user states it: a file, flags, or a file with flags laid over it."""

import os
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from worktrial.contrib.ale.experiments.experiment import Overrides, Translation, is_ales, translate
from worktrial.contrib.harbor.base_images import from_flags, resolved
from worktrial.contrib.questions.columns import columns_from_flags
from worktrial.core.agent import AgentSettings, JudgeSettings, Submissions
from worktrial.core.errors import InputError
from worktrial.core.places import is_run_folder
from worktrial.core.records import Feedback
from worktrial.core.settings import Limits, PathText, as_list
from worktrial.core.stopping import StopWhen
from worktrial.core.task import AleSettings, Columns, HarborSettings
from worktrial.core.text import shown, slug
from worktrial.files.yamlfile import Document, read_yaml
from worktrial.runner.placement import MachineSettings, chosen_by_flag
from worktrial.tasks.data import is_url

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
    judge: str | None = None
    executor: str | None = None
    ray_address: str | None = None
    keep: bool = False
    base_images: Sequence[str] = ()  # Each NAME=OTHER.
    columns: Sequence[str] = ()  # Each ROLE=COLUMN.


def expand_shorthand(agent: object) -> object:
    """HARNESS[:MODEL]. A model's own name may hold colons."""
    if not isinstance(agent, str):
        return agent
    harness, _, model = agent.partition(":")
    return {"harness": harness, "model": model or None}


Agent = Annotated[AgentSettings, BeforeValidator(expand_shorthand)]
JudgeSetting = Annotated[
    JudgeSettings, BeforeValidator(lambda j: {"model": j} if isinstance(j, str) else j)
]


class ExperimentSettings(MachineSettings):
    version: int = Field(FORMAT_VERSION, ge=1)
    name: str | None = Field(None, min_length=1)
    tasks: Annotated[list[PathText], BeforeValidator(as_list)] = Field(min_length=1)
    agents: Annotated[list[Agent], BeforeValidator(as_list)] = Field(min_length=1)
    columns: Columns = Columns()
    repeats: int = Field(1, ge=1, le=10_000)
    variants: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    seed: int = Field(0, ge=0)
    judge: JudgeSetting | None = None
    retries: int = Field(DEFAULT_RETRIES, ge=0, le=10)
    concurrency: int = Field(DEFAULT_CONCURRENCY, ge=1, le=10_000)
    limits: Limits = Limits()
    feedback: Feedback | None = None
    submissions: Submissions | None = None
    budget_usd: float | None = Field(None, gt=0)
    stop_when: StopWhen | None = None
    ale: AleSettings = AleSettings()
    harbor: HarborSettings = HarborSettings()


@dataclass(frozen=True)
class Experiment:
    name: str
    settings: ExperimentSettings
    options: RunOptions
    document: Document
    # From one of ALE's files: the variants that it asks of each task, and what is not honoured.
    positions: Mapping[Path, tuple[int, ...]] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    # For one that is made again from a lock: where its paths start, and the trials that it had.
    base: Path | None = None
    only_trials: Set[tuple[str, str | None, str, int]] | None = None
    drawn_seed: int | None = None  # Of fresh variants, where the settings give no `seed`.

    @property
    def out(self) -> Path:
        return self.options.out or Path("runs", slug(self.name))

    @property
    def machines(self) -> dict[str, Any]:
        """Where its trials run, as it was written."""
        return {k: v for k, v in self.document.data.items() if k in MachineSettings.model_fields}

    @cached_property
    def harbor(self) -> HarborSettings:
        stated = self.settings.harbor
        with self.document.blaming(("harbor", "base_images")):
            images = resolved(stated.base_images, self.base_of("harbor"))
        images |= from_flags(self.options.base_images)
        return stated.model_copy(update={"base_images": images})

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
        "repeats": ("--repeats", options.repeats),
        "variants": ("--variant", list(options.variants) or None),
        "budget_usd": ("--budget-usd", options.budget_usd),
        "seed": ("--seed", options.seed),
        "judge": ("--judge", options.judge),
        "sandbox": ("--sandbox", options.sandbox),
        "executor": ("--executor", options.executor),
        "ray_address": ("--ray-address", options.ray_address),
        "concurrency": ("-j", options.concurrency),
    }
    given = {key: (flag, value) for key, (flag, value) in given.items() if value is not None}
    file = _read_file(options)
    if not isinstance(file.data, dict):
        raise InputError(file.problem((), "should be keys with values, such as tasks and agents."))
    if options.columns:
        given["columns"] = "--column", columns_from_flags(options.columns, file.data.get("columns"))
    ales = Translation()
    if is_ales(file):
        ales, options = _translated(file, options, given)
        file = replace(file, data=ales.keys)
    data = file.data | {key: value for key, (_, value) in given.items()}
    flags = {key: flag for key, (flag, _) in given.items()}
    if options.sandbox:
        data["sandbox"], is_the_files = chosen_by_flag(file.data.get("sandbox"), options.sandbox)
        if is_the_files:
            del flags["sandbox"]
    document = Document(data, file.path, file.lines, flags)
    settings = document.validate(ExperimentSettings, data)
    name = settings.name or (file.path.stem if file.path else _name_of(settings.tasks[0]))
    return Experiment(name, settings, options, document, ales.chosen, ales.warnings)


def _name_of(source: str) -> str:
    if not is_url(source):
        return Path(source).resolve().stem
    # Most published files are called test, so the data set's name is needed too.
    return "-".join(os.path.splitext(source)[0].rstrip("/").split("/")[2:][-3:])


def _translated(
    file: Document, options: RunOptions, given: Collection[str]
) -> tuple[Translation, RunOptions]:
    keys = [*given, *(["task_data"] if options.task_data else [])]
    flags = Overrides(keys, options.sandbox, options.only_agents)
    ales = translate(file, ExperimentSettings.model_fields, flags)
    return ales, replace(
        options,
        out=options.out or ales.out,
        task_data=options.task_data or ales.task_data,
        only_agents=ales.only_agents,
    )


def _read_file(options: RunOptions) -> Document:
    path = options.experiment
    if path is None:
        if not options.tasks or not options.agents:
            raise InputError(
                "give an experiment file, or both --tasks and --agent. For example:\n"
                "    worktrial run --tasks builtin:demo --agent oracle"
            )
        return Document({})
    if is_run_folder(path):
        raise InputError(
            f"{shown(path)}: a run folder. To resume, repeat the command that made it."
        )
    if path.is_dir() or path.name in ("task.yaml", "task.toml"):
        raise InputError(f"{shown(path)}: not an experiment file. For tasks, write --tasks {path}.")
    document = read_yaml(path)
    document.refuse_newer_than(FORMAT_VERSION)
    return document
