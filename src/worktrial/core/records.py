"""What a run folder stores. A change here is a change of format: see docs/run-folder.md."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from worktrial.core.errors import FaultKind
from worktrial.core.settings import Limits

PASS_MARK = 0.999
SHORT_ID = 8  # How much of a trial's id people are shown.

Stop = Literal[
    "finished",
    "crashed",
    "cancelled",
    "time_limit",
    "token_limit",
    "cost_limit",
    "turn_limit",
    "memory_limit",
    "process_limit",
    "disk_limit",
    "passed",
    "submission_limit",
    "repeated_submission",
]
Feedback = Literal["none", "oracle"]
RunsIn = Literal["sandbox", "host"]
TaskKey = tuple[str, str | None, int | None]  # The id, the variant and the seed.
Phase = Literal["provision", "stage", "act", "seal", "grade"]


def now() -> datetime:
    return datetime.now(UTC)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Usage(Record):
    """`input` includes what was read from or written to a cache; `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # The part of `cache_write` that is kept an hour, and costs more.
    reasoning: int = 0

    @property
    def tokens(self) -> int:
        return self.input + self.output


class Call(Record):
    """One request to a model. It is written when it starts, and again when it ends."""

    number: int
    api: str
    model: str
    started: datetime
    outcome: Literal["unfinished", "answered", "rejected", "failed"] = "unfinished"
    seconds: float | None = None
    status: int | None = None
    error: str | None = None
    usage: Usage = Usage()
    cost_usd: float | None = None  # None if the model is unpriced.
    estimated: bool = False  # The server never gave its final counts.
    scripted: bool = False
    cut_off: bool = False  # The answer ended at the output cap.
    asked_for: str | None = None  # The model that the harness named, if it was given another.
    parent: str | None = None  # For a sub-agent's call, the tool call that started it.


class Spend(Record):
    calls: int = 0
    tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    estimated: bool = False
    scripted: bool = False
    cut_off: int = 0

    @classmethod
    def of(cls, call: Call) -> "Spend":
        return cls(
            calls=1,
            tokens=call.usage.tokens,
            output_tokens=call.usage.output,
            cost_usd=call.cost_usd,
            estimated=call.estimated,
            scripted=call.scripted,
            cut_off=call.cut_off,
        )

    @classmethod
    def total(cls, spends: Iterable["Spend"]) -> "Spend":
        parts = list(spends)
        costs = [part.cost_usd for part in parts if part.cost_usd is not None]
        return cls(
            calls=sum(part.calls for part in parts),
            tokens=sum(part.tokens for part in parts),
            output_tokens=sum(part.output_tokens for part in parts),
            cost_usd=round(sum(costs), 10) if len(costs) == len(parts) else None,
            estimated=any(part.estimated for part in parts),
            scripted=any(part.scripted for part in parts),
            cut_off=sum(part.cut_off for part in parts),
        )


class FaultRecord(Record):
    kind: FaultKind
    phase: Phase
    message: str


class SealedSubmission(Record):
    digest: str
    files: int
    size: int
    left_out: dict[str, str] = Field(default_factory=dict)
    refused: str | None = None  # Why nothing was kept. It scores 0.


class SnapshotRecord(Record):
    """A submission made with `submit`, stamped with what the try had used by then."""

    number: int
    time: datetime
    seconds: float
    spend: Spend
    submission: SealedSubmission


class MachineRecord(Record):
    """What a try ran on."""

    name: str | None = None  # Of the machine or the node, where there are several.
    image_digest: str | None = None
    reset: bool = True  # False if earlier trials may have left things on it.
    enter: str | None = None  # With --keep, the command that leads into it while it is there.


class TryRecord(Record):
    """One execution of a trial. With neither a submission nor a fault, it was interrupted."""

    number: int
    ended: datetime
    worktrial: str
    stop: Stop | None = None  # None if the agent never started.
    exit_code: int | None = None
    model_error: str | None = None  # Why its last request was turned down, if it was.
    seconds: float | None = None  # The agent's own time.
    waited: float = 0.0  # Seconds for which its clock was stopped.
    spend: Spend = Spend()
    submission: SealedSubmission | None = None
    fault: FaultRecord | None = None
    machine: MachineRecord | None = None


class CheckResult(Record):
    name: str
    score: float | None  # None for a check that failed to give one.
    reason: str
    broke_grader: bool = False
    weight: float = 1.0
    gate: bool = False
    serious: bool = False
    deterministic: bool = True
    rewards: dict[str, float] | None = None  # Those that a Harbor task's tests gave.


class GradeRecord(Record):
    """It has a score or a fault, never both."""

    number: int
    ended: datetime
    worktrial: str
    submission_digest: str
    grading_digest: str
    method: str
    score: float | None = None
    checks: tuple[CheckResult, ...] = ()
    spend: Spend = Spend()  # On judges.
    judge: str | None = None
    saw_canary: bool = False  # The agent wrote the task's canary, which it was never shown.
    fault: FaultRecord | None = None


class TaskRecord(Record):
    id: str
    format: str
    path: str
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
    command: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    env: tuple[str, ...] = ()  # Names only: the values may be secret.
    files_digest: str | None = None
    script_digest: str | None = None
    sees_solution: bool = False
    runs_in: RunsIn = "sandbox"
    confined: bool = True  # False for code of the user's that runs on the host.
    bridges: tuple[str, ...] = ()
    feedback: Feedback | None = None  # None if it has no `submit`.
    submissions: int | None = None


class TrialRecord(Record):
    id: str
    task: str
    system: str
    repeat: int
    variant: str | None = None
    seed: int | None = None

    @property
    def task_key(self) -> TaskKey:
        return self.task, self.variant, self.seed


class PlanRecord(Record):
    """The experiment as it stood at one `run` or `regrade`. The latest one is current."""

    name: str
    sandbox: str  # The names of all that its tasks go to.
    isolated: bool  # All of them are.
    machines: dict[str, Any] | None = None  # As the experiment gave them, for `regrade`, `clean`.
    base: str = "."  # What paths in those are relative to.
    task_data: str | None = None
    judge: dict[str, Any] | None = None  # As the experiment gave it, for `regrade`.
    ale: dict[str, Any] | None = None  # Likewise.
    harbor: dict[str, Any] | None = None
    tasks: tuple[TaskRecord, ...]
    systems: tuple[SystemRecord, ...]
    trials: tuple[TrialRecord, ...]

    @model_validator(mode="before")
    @classmethod
    def _place_tasks(cls, given: Any) -> Any:
        """A task that names no sandbox of its own ran in the plan's."""
        if not isinstance(given, dict) or not isinstance(given.get("tasks"), list):
            return given
        common = {key: given.get(key) for key in ("sandbox", "isolated")}
        return given | {"tasks": [common | t if isinstance(t, dict) else t for t in given["tasks"]]}
