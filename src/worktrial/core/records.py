"""What a run stores of each trial.

A change here is a change of format: see docs/reference/run-folder.md.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from math import fsum
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from worktrial.core.errors import FaultKind

PASS_MARK = 0.999
SERVICE_API = "service"  # Of a call that a service reported, and that the gateway never saw.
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
Loss = Literal["unexplained", "outage"]  # In an outage, a control failed too.
# Past these, a record is damaged. Within them, sums fit a table's columns.
_MAX_COUNT = 2**56
Count = Annotated[int, Field(ge=0, le=_MAX_COUNT)]
Amount = Annotated[float, Field(ge=0, le=_MAX_COUNT)]
Score = Annotated[float, Field(ge=0, le=1)]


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


class Billing(Record):
    """What a reply says of its bill, beyond its tokens."""

    tier: str | None = None  # Such as flex or priority. None for the standard one.
    us_only: bool = False
    units: dict[str, Count] = Field(default_factory=dict)  # Vendors' tools, and media's tokens.
    reported_usd: Amount | None = None  # The service's own figure.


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
    cost_usd: Amount | None = None  # None if the model is unpriced.
    billing: Billing | None = None
    estimated: bool = False  # The server never gave its final counts.
    cost_is_guess: bool = False  # The price of its tier, or of a tool that it used, is not known.
    scripted: bool = False
    cut_off: bool = False  # The answer ended at the output cap.
    blocked: bool = False  # By the vendor's safety filter.
    answered_by: str | None = None  # The model that the reply names.
    asked_for: str | None = None  # The model that the harness named, if it was given another.
    parent: str | None = None  # For a sub-agent's call, the tool call that started it.
    judge: str | None = None  # The member of a panel who was asked.
    # A service may report only its cost, or only the sum of its tokens, which is then `input`.
    lacks_tokens: bool = False
    lacks_output_tokens: bool = False

    @model_validator(mode="after")
    def _has_possible_usage(self) -> Self:
        if not all(0 <= count <= _MAX_COUNT // 1024 for _, count in self.usage):
            raise ValueError("its usage is impossible")
        return self


class Spend(Record):
    calls: Count = 0
    tokens: Count = 0
    output_tokens: Count = 0
    cost_usd: Amount | None = 0.0
    estimated: bool = False
    scripted: bool = False
    cut_off: Count = 0
    blocked: Count = 0
    lacks_tokens: bool = False
    lacks_output_tokens: bool = False

    @property
    def known_tokens(self) -> int | None:
        return self.tokens if self.is_metered and not self.lacks_tokens else None

    @property
    def known_output_tokens(self) -> int | None:
        return self.output_tokens if self.is_metered and not self.lacks_output_tokens else None

    @property
    def is_metered(self) -> bool:
        """False if neither its tokens nor its cost are known. See `Prices.as_known`."""
        return self.calls > 0 or self.cost_usd is not None

    @classmethod
    def of(cls, call: Call) -> "Spend":
        return cls(
            calls=1,
            tokens=call.usage.tokens,
            output_tokens=call.usage.output,
            cost_usd=call.cost_usd,
            estimated=call.estimated or call.cost_is_guess,
            scripted=call.scripted,
            cut_off=call.cut_off,
            blocked=call.blocked,
            lacks_tokens=call.lacks_tokens,
            lacks_output_tokens=call.lacks_output_tokens,
        )

    @classmethod
    def total(cls, spends: Iterable["Spend"]) -> "Spend":
        if len(parts := list(spends)) < 2 and not any(part.cost_usd for part in parts):
            return parts[0] if parts else _NO_SPEND
        costs = [part.cost_usd for part in parts if part.cost_usd is not None]
        return cls(
            calls=sum(part.calls for part in parts),
            tokens=sum(part.tokens for part in parts),
            output_tokens=sum(part.output_tokens for part in parts),
            cost_usd=round(sum(costs), 10) if len(costs) == len(parts) else None,
            estimated=any(part.estimated for part in parts),
            scripted=any(part.scripted for part in parts),
            cut_off=sum(part.cut_off for part in parts),
            blocked=sum(part.blocked for part in parts),
            lacks_tokens=any(part.lacks_tokens for part in parts),
            lacks_output_tokens=any(part.lacks_output_tokens for part in parts),
        )


_NO_SPEND = Spend()


class FaultRecord(Record):
    kind: FaultKind
    phase: Phase
    message: str
    loss: Loss | None = None  # If a sandbox was lost with the agent or its work in it.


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
    seconds: Amount
    spend: Spend
    submission: SealedSubmission


class MachineRecord(Record):
    """What a try ran on."""

    name: str | None = None  # Of the machine or the node, where there are several.
    image_digest: str | None = None
    reset: bool = True  # False if earlier trials may have left things on it.
    enter: str | None = None  # With --keep, the command that leads into it while it is there.


class Requested(Record):
    """What a harness sent to its model. A setting that is not here was left to the provider."""

    settings: dict[str, int | float | str]
    tools: list[str]


class TryRecord(Record):
    """One execution of a trial. With neither a submission nor a fault, it was interrupted."""

    number: int
    ended: datetime
    worktrial: str
    stop: Stop | None = None  # None if the agent never started.
    exit_code: int | None = None
    model_error: str | None = None  # Why its last request was turned down, if it was.
    seconds: Amount | None = None  # The agent's own time.
    waited: Amount = 0.0  # Seconds for which its clock was stopped.
    spend: Spend = Spend()
    submission: SealedSubmission | None = None
    fault: FaultRecord | None = None
    broke_sandbox: bool = False  # It was lost under the agent again, and a control's was not.
    machine: MachineRecord | None = None
    requested: Requested | None = None  # None if it called no model.
    answered_by: tuple[str, ...] = ()  # The models that its own model's replies named.
    price: dict[str, Any] | None = None  # The user's, from which `spend` was worked out.


class CriterionResult(Record):
    """One line of a rubric, and what the judge found."""

    text: str
    weight: float = 1.0
    gate: bool = False
    met: bool | None = None  # None if no judge gave a verdict.
    reason: str = ""
    quote: str = ""  # The judge's evidence.
    misquoted: bool = False  # That is not in the work.
    votes: dict[str, bool] = Field(default_factory=dict)  # Of a panel, by judge.

    @property
    def is_split(self) -> bool:
        return len(set(self.votes.values())) > 1

    @property
    def fails_gate(self) -> bool:
        return self.gate and self.met == (self.weight < 0)


class CheckResult(Record):
    name: str
    score: float | None  # None for a check that failed to give one, or waits for people.
    reason: str
    type: str | None = None
    revision: int = 1  # Of that type of check. See core.revisions.
    broke_grader: bool = False
    no_answer: bool = False  # None could be found in a reply, which is not the same as a wrong one.
    weight: float = 1.0
    gate: bool = False
    serious: bool = False
    deterministic: bool = True
    rewards: dict[str, float] | None = None  # By name, if its grader gives several.
    # What people need, to grade in a judge's place.
    criteria: tuple[CriterionResult, ...] = ()
    output: str = ""  # The file that the criteria are about.
    floor: float = 0.0
    expected: str = ""  # A right answer that the task gives as text.

    @property
    def fell_short(self) -> bool:
        return self.score is not None and self.score < 1

    @property
    def by_people(self) -> bool:
        return self.type == "human" and bool(self.criteria)


def needs_people(results: Sequence[CheckResult]) -> bool:
    """Whether the score hangs on a `human` check. It does not once another gate has failed."""
    gated = any(each.gate and each.score != 1 and not each.by_people for each in results)
    return not gated and any(each.by_people for each in results)


def above_floor(score: float, floor: float) -> float:
    return max(0.0, (score - floor) / (1 - floor))


def overall_score(results: Sequence[CheckResult]) -> float:
    """The weighted mean, or 0 if a gate falls short of full marks."""
    if any(result.gate and result.score != 1 for result in results):
        return 0.0
    earned = fsum(result.weight * (result.score or 0.0) for result in results)
    return earned / fsum(result.weight for result in results)


class GradeRecord(Record):
    """It has a score or a fault, never both. With neither, it waits for people's labels."""

    number: int
    ended: datetime
    worktrial: str
    submission_digest: str
    grading_digest: str
    method: str
    score: Score | None = None
    checks: tuple[CheckResult, ...] = ()
    spend: Spend = Spend()  # On judges.
    judge: str | None = None
    untried_judge: bool = False  # It was not tried on controls first.
    saw_canary: bool = False  # The agent wrote the task's canary, which it was never shown.
    fault: FaultRecord | None = None
