"""A run's plan, which is also its lock. A change here is a change of format."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from worktrial.core.disturbance import Disturbance
from worktrial.core.records import Count, Feedback, Record, RunsIn, TaskKey
from worktrial.core.settings import Limits
from worktrial.core.tree import digest_of

EVALUATORS_RUN = "evaluator "  # How the name starts of a plan whose tasks an evaluator chose.
QUESTIONS = "questions"  # The format of tasks that are rows of a file. Records treat them apart.


class TaskRecord(Record):
    id: str
    format: str
    path: str  # For questions that were fetched, this and the next are their URL.
    relative_path: str  # From the run folder, for when both are moved together.
    seen_digest: str
    grading_digest: str
    solution_digest: str | None = None
    limits: Limits
    labels: dict[str, str | float] = Field(default_factory=dict)
    variant: str | None = None
    seed: int | None = None
    repeat: int | None = None  # The only one that it serves, if each has a seed of its own.
    sandbox: str
    isolated: bool
    image: str | None = None
    network: str = "none"
    environment_digest: str | None = None  # Of the image's recipe, the network and the like.
    converses: bool = False  # It has an app or a user, so its submissions hold a conversation.
    user_digest: str | None = None  # Of the model that plays its user.

    @property
    def key(self) -> TaskKey:
        return self.id, self.variant, self.seed


class SystemRecord(Record):
    name: str
    digest: str
    harness: str
    version: str | None = None
    model: str | None = None
    base_url: str | None = None
    api: str | None = None
    side_models: tuple[str, ...] = ()
    allow_features: tuple[str, ...] = ()
    command: str | None = None
    function: str | None = None
    service: dict[str, Any] | None = None  # Its url and the like, with no variable filled in.
    settings: dict[str, Any] = Field(default_factory=dict)
    env: tuple[str, ...] = ()  # Names only: the values may be secret.
    files_digest: str | None = None
    script_digest: str | None = None
    harness_digest: str | None = None  # Of its code, if that is a file of the user's.
    source_digest: str | None = None  # Of a function's module, and its project's that it imports.
    measurement: str | None = None  # Which one this is, where the rest cannot tell all changes.
    is_called: bool = False  # As a function or a service is. It takes questions with no sandbox.
    sees_solution: bool = False
    runs_in: RunsIn = "sandbox"
    confined: bool = True  # False for code of the user's that runs on the host.
    bridges: tuple[str, ...] = ()
    feedback: Feedback | None = None  # None if it has no `submit`.
    submissions: int | None = None

    def digest_with(self, env: Mapping[str, str]) -> str:
        """What is not set is left out, so that a key added later does not disown stored trials."""
        others = {"name", "digest", "env", "sees_solution", "confined", "is_called", "measurement"}
        return digest_of([self.model_dump(exclude=others, exclude_defaults=True), env])

    @property
    def is_opaque(self) -> bool:
        """Whether it could change with no sign of that here."""
        return not (self.confined or self.version or self.source_digest)

    def measured_as(self, measurement: str | None) -> Self:
        if measurement is None:
            return self
        digest = digest_of([self.digest, measurement])
        return self.model_copy(update={"measurement": measurement, "digest": digest})


class TrialRecord(Record):
    id: str
    task: str
    system: str
    repeat: Count
    variant: str | None = None
    seed: int | None = None

    @classmethod
    def of(cls, task: TaskRecord, system: SystemRecord, repeat: int) -> "TrialRecord":
        seen = [task.seen_digest, task.solution_digest if system.sees_solution else None]
        if system.feedback == "oracle":  # Its scores were among what the agent saw.
            seen.append(task.grading_digest)
        identity = [task.id, seen, system.digest, task.limits.identity(), task.sandbox, repeat]
        identity += [task.variant, task.seed] if task.variant else []
        identity += [task.environment_digest] if task.environment_digest else []
        identity += [task.user_digest] if task.user_digest else []
        return cls(
            id=digest_of(identity)[:16],
            task=task.id,
            system=system.name,
            repeat=repeat,
            variant=task.variant,
            seed=task.seed,
        )

    @property
    def task_key(self) -> TaskKey:
        return self.task, self.variant, self.seed

    @property
    def label(self) -> str:
        """Its system, as results name it."""
        return self.system


class DisturbedTrial(TrialRecord):
    disturbance: str
    twin: str  # The id of the same trial with no disturbance.

    @property
    def label(self) -> str:
        return f"{self.system}+{self.disturbance}"


def _is_a_disturbance(settings: dict[str, Any]) -> dict[str, Any]:
    Disturbance.model_validate(settings)
    return settings


class DisturbanceRecord(Record):
    name: str
    digest: str
    settings: Annotated[dict[str, Any], AfterValidator(_is_a_disturbance)]  # As they were given.
    # Each paraphrase by its instruction's digest, or the file for an order by its task's.
    frozen: dict[str, str]
    left_out: dict[str, str]  # The tasks that it cannot apply to, each with the reason.

    @cached_property
    def stated(self) -> Disturbance:
        return Disturbance.model_validate(self.settings)


def with_variant(task_id: str, variant: str | None) -> str:
    return f"{task_id}@{variant}" if variant else task_id


def files_key(task_id: str, task_format: str) -> str:
    """Under which a task's files are listed. The questions of one file share theirs."""
    return task_id.partition("/")[0] + "/" if task_format == QUESTIONS else task_id


def _has_agents(experiment: dict[str, Any]) -> dict[str, Any]:
    agents = experiment.get("agents")
    if not isinstance(agents, list | tuple) or not all(isinstance(one, dict) for one in agents):
        raise ValueError("its experiment's agents should be a list of keys with values")
    return experiment


ExperimentAsGiven = Annotated[dict[str, Any], AfterValidator(_has_agents)]


class Recipe(Record):
    """With the rest of its plan, all that it takes to make a run again."""

    experiment: ExperimentAsGiven  # Its paths are relative to the plan's `base`.
    file: str | None  # In `base`, if the experiment came from one.
    relative_base: str  # From the run folder, for when both are moved together.
    positions: dict[str, tuple[int, ...]]  # The variants that another tool's file chose.
    task_files: dict[str, dict[str, str]]  # The SHA-256 of each file, under `files_key`.
    agent_files: dict[str, dict[str, str]]
    drawn_seed: int | None = None  # Of its fresh variants, if the experiment gave no `seed`.
    order_seed: int = 0  # Shuffles its trials. It is the `seed` with which the run began.

    def with_earlier_tasks(self, earlier: "Recipe | None", tasks: Iterable[TaskRecord]) -> "Recipe":
        """With the files of exactly these tasks, some of which only an earlier recipe has read."""
        known = (earlier.task_files if earlier else {}) | self.task_files
        keys = dict.fromkeys(files_key(task.id, task.format) for task in tasks)
        return self.model_copy(update={"task_files": {k: known[k] for k in keys if k in known}})


class PlanRecord(Record):
    """The experiment as it stood at one `run` or `regrade`. The latest one is current.

    The settings of task formats are further keys, each under its key in the experiment.
    """

    model_config = ConfigDict(extra="allow")

    name: str
    sandbox: str  # The names of all that its tasks go to.
    isolated: bool  # All of them are.
    machines: dict[str, Any] | None = None  # As the experiment gave them, for `regrade`, `clean`.
    base: str = "."  # What paths in those are relative to.
    task_data: str | None = None
    # As the experiment gave it, for `regrade`. A panel is a list.
    judge: dict[str, Any] | list[dict[str, Any]] | None = None
    user: dict[str, Any] | None = None  # The model that plays the tasks' users, likewise.
    tasks: tuple[TaskRecord, ...]
    systems: tuple[SystemRecord, ...]
    trials: tuple[TrialRecord, ...]
    recipe: Recipe | None = None
    disturbances: tuple[DisturbanceRecord, ...] = ()
    # Apart from `trials`, so that no score, rank, gate or export can take them in by mistake.
    disturbed: tuple[DisturbedTrial, ...] = ()

    @property
    def all_trials(self) -> tuple[TrialRecord, ...]:
        return *self.trials, *self.disturbed

    @property
    def format_settings(self) -> dict[str, dict[str, Any]]:
        extra = self.model_extra or {}
        return {key: value for key, value in extra.items() if value and isinstance(value, dict)}

    @cached_property
    def tasks_by_key(self) -> dict[TaskKey, TaskRecord]:
        """A copy of the plan keeps this, so change a plan's tasks before asking for it."""
        return {task.key: task for task in self.tasks}

    @model_validator(mode="after")
    def _knows_its_trials(self) -> Self:
        tasks, systems = {task.key for task in self.tasks}, {each.name for each in self.systems}
        if any(t.task_key not in tasks or t.system not in systems for t in self.all_trials):
            raise ValueError("a trial is of a task or a system that the plan does not list")
        return self

    @model_validator(mode="before")
    @classmethod
    def _place_tasks(cls, given: Any) -> Any:
        """A task that names no sandbox of its own ran in the plan's."""
        if not isinstance(given, dict) or not isinstance(given.get("tasks"), list):
            return given
        common = {key: given.get(key) for key in ("sandbox", "isolated")}
        return given | {"tasks": [common | t if isinstance(t, dict) else t for t in given["tasks"]]}
