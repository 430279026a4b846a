"""A study as the user states it: who researches, who is measured, and what stays sealed.

A change to its keys is a change of format: see docs/guides/let-an-agent-build-an-evaluator.md.
"""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from worktrial.contrib.evaluators.format import ONE_DOMAIN
from worktrial.plugins import AgentSettings, InputError, Limits, Reading, Settings
from worktrial.plugins.files import Document, PathText, Place, as_list, read_yaml
from worktrial.plugins.runs import (
    DEFAULT_CONCURRENCY,
    Agent,
    Experiment,
    Judges,
    MachineSettings,
    RunOptions,
    chosen_by_flag,
    expand_shorthand,
    experiment_model,
    machine_keys,
    with_executor_keys,
)
from worktrial.plugins.tasks import resolve_source
from worktrial.plugins.text import Duration, Problems, slug

Role = Literal["researchers", "candidates"]
FORMAT_VERSION = 1
_Paths = Annotated[list[PathText], BeforeValidator(as_list)]


class CandidateSettings(AgentSettings):
    sealed: bool = False


class Target(Settings):
    name: str = Field(min_length=1)  # As the references' column `benchmark` has it.
    domain: str = Field(ONE_DOMAIN, min_length=1)
    description: str = ""
    materials: PathText | None = None
    sealed: bool = False


class Budgets(Settings):
    """Each researcher has all of these to itself."""

    research_usd: float = Field(gt=0)
    pilots_usd: float = Field(gt=0)
    assessment_usd: float = Field(gt=0)
    candidate_usd: float | None = Field(None, gt=0)  # By default, an equal part of the last.


class StudySettings(MachineSettings):
    version: int = Field(FORMAT_VERSION, ge=1)
    name: str | None = Field(None, min_length=1)
    researchers: Annotated[list[Agent], BeforeValidator(as_list)] = Field(min_length=1)
    candidates: list[Annotated[CandidateSettings, BeforeValidator(expand_shorthand)]] = Field(
        min_length=1
    )
    targets: list[Target] = Field(min_length=1)
    references: _Paths = Field(min_length=1)
    tasks: _Paths = Field(default_factory=list)  # Those that a researcher may select.
    budgets: Budgets
    deadline: Duration = 3 * 3600.0
    min_tasks: int = Field(1, ge=1)
    limits: Limits = Limits()  # The most that a candidate's trial may be given.
    judge: Judges = Field(default_factory=list)
    concurrency: int = Field(DEFAULT_CONCURRENCY, ge=1, le=10_000)

    @field_validator("network", mode="before")
    @classmethod
    def _no_network(cls, given: object) -> object:
        if given != "none":
            raise ValueError(
                "a researcher could look up what is sealed. Delete it: a task under `tasks` "
                "keeps the network that it asks for."
            )
        return given

    @property
    def candidate_usd(self) -> float:
        return self.budgets.candidate_usd or self.budgets.assessment_usd / len(self.candidates)

    @property
    def domains(self) -> list[str]:
        return sorted({target.domain for target in self.targets})

    @property
    def open_targets(self) -> list[Target]:
        return [target for target in self.targets if not target.sealed]


@dataclass(frozen=True)
class _AsExperiment(Document):
    """A study's file, read as that of an experiment with some of its agents."""

    places: Sequence[Place] = ()

    def problem(self, place: Place, message: str) -> str:
        if len(place) > 1 and place[0] == "agents":
            place = (*self.places[int(place[1])], *place[2:])
        return super().problem(place, message)


@dataclass(frozen=True)
class Request:
    """The command line. Each flag that is given replaces the file's setting."""

    options: RunOptions  # The study's file stands as the experiment.
    references: Sequence[Path]
    reading: Reading


@dataclass(frozen=True)
class Study:
    path: Path
    settings: StudySettings
    options: RunOptions
    reading: Reading
    document: Document
    replaced: Sequence[str] = ()  # The file's own references, if a flag took their place.

    @classmethod
    def read(cls, request: Request) -> "Study":
        options = request.options
        assert options.experiment is not None
        file = read_yaml(options.experiment)
        file.refuse_newer_than(FORMAT_VERSION)
        if not isinstance(file.data, dict):
            raise InputError(file.problem((), "should be keys with values, such as researchers."))
        data, flags = dict(file.data), {}
        if options.sandbox:
            data["sandbox"], is_the_files = chosen_by_flag(data.get("sandbox"), options.sandbox)
            flags = {} if is_the_files else {"sandbox": "--sandbox"}
        replaced = []
        if request.references:
            named = as_list(data.get("references"))
            assert isinstance(named, list)
            replaced = [path for path in named if isinstance(path, str) and "\0" not in path]
            data["references"] = [str(path.absolute()) for path in request.references]
            flags["references"] = "--results"
        if options.concurrency:
            data["concurrency"] = options.concurrency
        document = replace(file, data=data, flags=flags)
        settings = document.validate(with_executor_keys(StudySettings), data)
        path = options.experiment.absolute()
        study = cls(path, settings, options, request.reading, document, replaced)
        study._check()
        return study

    def _check(self) -> None:
        settings, problem, problems = self.settings, self.document.problem, Problems()
        if len(self.open_candidates) < 2:
            problems.add(problem(("candidates",), "a pilot needs two that are not sealed."))
        if not settings.open_targets:
            problems.add(problem(("targets",), "a researcher needs one that is not sealed."))
        names = [slug(target.name).casefold() for target in settings.targets]
        for index, name in enumerate(names):
            if name in names[:index]:
                problems.add(problem(("targets", index), "is named like an earlier one."))
        spellings: dict[str, str] = {}
        for index, target in enumerate(settings.targets):
            plain = unicodedata.normalize("NFKC", target.domain).casefold().rstrip(". ")
            first = spellings.setdefault(re.sub(r"[\s_-]+", " ", plain), target.domain)
            if first != target.domain:
                message = f"would be another domain than '{first}'. Spell them alike."
                problems.add(problem(("targets", index, "domain"), message))
        for index, researcher in enumerate(settings.researchers):
            place = ("researchers", index)
            if researcher.harness in ("model", "oracle"):
                message = (
                    f"{researcher.harness} has no tools to work with. Use one such as builtin."
                )
                problems.add(problem((*place, "harness"), message))
            for key in ("feedback", "submissions"):
                if getattr(researcher, key):
                    problems.add(problem((*place, key), "a researcher takes none. Delete it."))
        # A candidate that is piloted does as a researcher's task tells it, and is then read.
        told = {("researchers", i): agent for i, agent in enumerate(settings.researchers)}
        told |= {("candidates", i): settings.candidates[i] for i in self.open_candidates.values()}
        for place, agent in told.items():
            if agent.function or agent.url:
                message = "runs outside any sandbox, so could read what is sealed. Use a `command`."
                problems.add(problem((*place, "function" if agent.function else "url"), message))
            if agent.command and agent.runs_in == "host":
                message = "on the host it could read what is sealed. Delete this."
                problems.add(problem((*place, "runs_in"), message))
        problems.raise_if_any()

    @property
    def name(self) -> str:
        return self.settings.name or self.path.stem

    @property
    def out(self) -> Path:
        return (self.options.out or Path("runs", slug(self.name))).resolve()

    def locate(self, path: str) -> Path:
        return (self.path.parent / os.path.expanduser(path)).resolve()

    @property
    def task_sources(self) -> list[str]:
        """Of the permitted tasks, wherever the command is given."""
        return [
            each if each.startswith("builtin:") else str(resolve_source(each, self.path.parent))
            for each in self.settings.tasks
        ]

    @property
    def open_candidates(self) -> dict[str, int]:
        """By the alias that a researcher knows each by, so that no draft need hold a name."""
        places = (i for i, candidate in enumerate(self.settings.candidates) if not candidate.sealed)
        return {f"candidate-{number}": index for number, index in enumerate(places, start=1)}

    @property
    def private(self) -> set[Path]:
        """What no sandbox may see."""
        settings = self.settings
        paths = [*settings.references, *(t.materials for t in settings.targets if t.sealed)]
        paths += [*self.replaced, *(candidate.script for candidate in settings.candidates)]
        return {self.path.resolve(), self.out, *(self.locate(path) for path in paths if path)}

    @property
    def sealed_places(self) -> set[Path]:
        """What neither a researcher nor its pilots may see.

        A sealed candidate's files are no secret if they hold something open too.
        """
        candidates = self.settings.candidates
        in_view = [*self.settings.researchers, *(each for each in candidates if not each.sealed)]
        shared = [self.locate(agent.files) for agent in in_view if agent.files]
        shared += [self.locate(t.materials) for t in self.settings.open_targets if t.materials]
        sealed = [self.locate(each.files) for each in candidates if each.sealed and each.files]
        return self.private | {
            folder for folder in sealed if not any(its.is_relative_to(folder) for its in shared)
        }

    def researching(self, brief: Path) -> Experiment:
        settings = self.settings
        limits = {"time": settings.deadline, "cost_usd": settings.budgets.research_usd}
        # A second try would begin with an empty mind and a spent budget. That is the user's call.
        own = {"limits": Limits.model_validate(limits), "retries": 0, "judge": []}
        agents = dict(enumerate(settings.researchers))
        return self._experiment("researchers", agents, [str(brief)], self.out, own)

    def piloting(self, tasks: Sequence[str], out: Path) -> Experiment:
        agents: dict[int, AgentSettings] = {
            index: self.settings.candidates[index].model_copy(update={"name": alias})
            for alias, index in self.open_candidates.items()
        }
        own = {"budget_usd": self.settings.budgets.pilots_usd}
        return self._experiment("candidates", agents, tasks, out, own)

    def assessing(self, tasks: Sequence[str], out: Path) -> Experiment:
        agents: dict[int, AgentSettings] = dict(enumerate(self.settings.candidates))
        own = {"budget_usd": self.settings.budgets.assessment_usd}
        return self._experiment("candidates", agents, tasks, out, own)

    def _experiment(
        self,
        role: Role,
        agents: dict[int, AgentSettings],
        tasks: Sequence[str],
        out: Path,
        own: dict[str, Any],
    ) -> Experiment:
        shared = (*machine_keys(), "limits", "judge", "concurrency")
        keys = {key: getattr(self.settings, key) for key in shared} | own
        settings = experiment_model().model_construct(
            tasks=list(tasks), agents=list(agents.values()), **keys
        )
        file = self.document
        document = _AsExperiment(
            file.data, file.path, file.lines, file.flags, file.origins, [(role, i) for i in agents]
        )
        options = RunOptions(self.path, out=out, task_data=self.options.task_data)
        return Experiment(self.name, settings, options, document)
