"""The keys of a study's file.

A change here is a change of format: see docs/guides/let-an-agent-build-an-evaluator.md.
"""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from worktrial.contrib.evaluators.format import ONE_DOMAIN
from worktrial.core.agent import AgentSettings
from worktrial.core.settings import Limits, PathText, Settings, as_list
from worktrial.core.units import Duration
from worktrial.runner.experiment import DEFAULT_CONCURRENCY, Agent, JudgeSetting, expand_shorthand
from worktrial.runner.placement import MachineSettings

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
    judge: JudgeSetting | None = None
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
