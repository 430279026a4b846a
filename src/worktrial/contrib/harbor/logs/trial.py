"""One trial folder of a Harbor job: its agent, its rewards, and why it has none if it has not."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from worktrial.contrib.harbor.logs.atif import AtifFiles
from worktrial.plugins import Detail, Reading, digest_of
from worktrial.plugins.logs import (
    Amount,
    Count,
    Shape,
    day_of,
    disclosed,
    inside,
    read_as,
    shown_score,
    spend_columns,
    total_cost,
    total_usage,
)
from worktrial.plugins.records import CheckResult, Trajectory, Usage
from worktrial.plugins.text import end_of, shorten

# Harbor records an error by the name of its class. After these, the agent is graded and counts.
_STOPS = {
    "AgentTimeoutError": "time_limit",
    "ContextWindowExceededError": "token_limit",
    "ContextLengthExceededError": "token_limit",
    "OutputTokenExceededError": "token_limit",
    "OutputLengthExceededError": "token_limit",
}
_FAULTS = {
    "model_api": r"(?i)^api|ApiError|RateLimit|Authentication|ModelNotFound|NetworkConnection"
    r"|Unsupported(Model)?Param|InternalServer|ServiceUnavailable|BadRequest|^Timeout$",
    "grader": r"Verifier|RewardFile|AddTestsDir|Regrade",
    "sandbox": r"Environment|Sandbox|Healthcheck|MemoryLimit",
    "harness": r"AgentSetup",
}


class AgentConfig(Shape):
    name: str | None = None
    import_path: str | None = None
    model_name: str | None = None
    override_timeout_sec: Amount | None = None
    max_timeout_sec: Amount | None = None
    skills: list[Any] = Field(default_factory=list)
    mcp_servers: list[dict[str, Any]] = Field(default_factory=list)
    options: dict[str, Any] = Field(default_factory=dict, validation_alias=AliasChoices("kwargs"))
    env: dict[str, Any] = Field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        """Variables often hold keys under any name, so only their names are told."""
        servers = [server.get("name") for server in self.mcp_servers]
        more = {"skills": self.skills, "mcp_servers": servers, "env": sorted(disclosed(self.env))}
        return disclosed(self.options | more)


class _Task(Shape):
    path: str = ""
    name: str | None = None
    source: str | None = None


class _Environment(Shape):
    type: str | None = None
    import_path: str | None = None


class _Earlier(Shape):
    trial_id: str | None = None


class TrialConfig(Shape):
    """A job's lock lists its planned trials in this shape too."""

    task: _Task = _Task()
    agent: AgentConfig = AgentConfig()
    environment: _Environment = _Environment()
    timeout_multiplier: Amount = 1
    agent_timeout_multiplier: Amount | None = None
    extra_instructions: list[Any] = Field(default_factory=list)
    job_id: str | None = None
    source_trial: _Earlier = _Earlier()  # That this one grades again.

    @property
    def task_name(self) -> str:
        return self.task.name or re.split(r"[/\\]", self.task.path.rstrip("/\\"))[-1]

    @property
    def settings(self) -> dict[str, Any]:
        more = digest_of(self.extra_instructions)[:12] if self.extra_instructions else None
        return self.agent.settings | disclosed({"extra_instructions": more})

    @property
    def limits(self) -> dict[str, float | str]:
        """The task's own time limit is not in the job."""
        factor = self.agent_timeout_multiplier or self.timeout_multiplier
        if seconds := self.agent.override_timeout_sec:
            return {"time": min(seconds, self.agent.max_timeout_sec or seconds) * factor}
        return {} if factor == 1 else {"time_multiplier": factor}


class _Model(Shape):
    name: str


class _AgentInfo(Shape):
    name: str
    version: str = "unknown"
    model_info: _Model | None = None


class _Spend(Shape):
    n_input_tokens: Count | None = None
    n_cache_tokens: Count = 0
    n_output_tokens: Count | None = None
    cost_usd: Amount | None = None


class _Verdict(Shape):
    rewards: dict[str, float] = Field(default_factory=dict)


class _Error(Shape):
    exception_type: str
    exception_message: str = ""


class _Span(Shape):
    started_at: datetime | None = None
    finished_at: datetime | None = None


class _Part(Shape):
    """A whole trial, or one step of it."""

    step_name: str = ""
    agent_result: _Spend = _Spend()
    verifier_result: _Verdict = _Verdict()
    exception_info: _Error | None = None
    agent_execution: _Span = _Span()
    verifier: _Span = _Span()


class TrialResult(_Part):
    id: str
    task_name: str
    source: str | None = None
    config: TrialConfig = TrialConfig()
    agent_info: _AgentInfo
    agent_setup: _Span = _Span()
    verifier_environment_mode: str | None = None
    reward_valid: bool | None = None  # Earlier versions do not say.
    finished_at: datetime | None = None
    step_results: list[_Part] = Field(default_factory=list)

    @property
    def parts(self) -> list[_Part]:
        return self.step_results or [self]

    def columns(self) -> dict[str, Any]:
        """All but the score, which it has only if these name no fault and no status."""
        spends = [part.agent_result for part in self.parts]
        spans = [(p.agent_execution.started_at, p.agent_execution.finished_at) for p in self.parts]
        times = [max((end - start).total_seconds(), 0) for start, end in spans if start and end]
        return {
            "cost_usd": total_cost((bool(s.n_input_tokens), s.cost_usd) for s in spends),
            "seconds": sum(times) if times else None,
            "date": day_of(self.finished_at),
            "verifier": "exposed" if self.verifier_environment_mode == "shared" else None,
            **spend_columns(self.usage()),
            **self._ending(),
        }

    def usage(self) -> Usage | None:
        return total_usage(
            Usage(
                input=spend.n_input_tokens or 0,
                output=spend.n_output_tokens or 0,
                cache_read=spend.n_cache_tokens,
            )
            for spend in (part.agent_result for part in self.parts)
            if spend.n_input_tokens is not None or spend.n_output_tokens is not None
        )

    def _ending(self) -> dict[str, Any]:
        errors = [part.exception_info for part in (self, *self.step_results) if part.exception_info]
        names = [error.exception_type for error in errors]
        if "CancelledError" in names:
            return {"stop": "cancelled", "status": "pending"}
        blamed = [
            (kind, e)
            for e in errors
            for kind, named in _FAULTS.items()
            if re.search(named, e.exception_type)
        ]
        counts = not blamed if self.reward_valid is None else self.reward_valid
        if counts and self.verifier_result.rewards:
            return {"stop": _STOPS.get(names[0], "crashed") if names else "finished"}
        if not errors:  # It was run without its verifier.
            return {"stop": "finished", "status": "pending"}
        kind, error = blamed[0] if blamed else (self._phase(), errors[0])
        message = shorten(f"{error.exception_type}: {error.exception_message}", 500)
        return {"fault": kind, "fault_message": message}

    def _phase(self) -> str:
        if self.parts[-1].verifier.started_at:
            return "grader"
        return "harness" if self.agent_setup.started_at else "sandbox"


@dataclass(frozen=True)
class TrialFolder:
    path: Path
    reading: Reading

    def detail(self) -> Detail:
        result = (
            read_as(TrialResult, file) if (file := self.path / "result.json").exists() else None
        )
        atif, steps, checks, artifacts = AtifFiles(self.path), [], [], None
        for part in result.parts if result else [_Part()]:
            place = f"steps/{part.step_name}" if part.step_name else "."
            folder = inside(self.path, place) or self.path
            steps += atif.steps(folder, "agent/trajectory.json")
            checks += self._checks(part, place)
            artifacts = inside(self.path, f"{place}/artifacts") or artifacts
        return Detail(
            instruction=next((step.message for step in steps if step.source == "user"), None),
            checks=checks,
            usage=result.usage() if result else None,
            trajectory=Trajectory(steps=steps) if steps else None,
            folder=self.path,
            deliverables=artifacts,
        )

    def _checks(self, part: _Part, place: str) -> list[CheckResult]:
        """One for each reward. The first has the end of what the tests printed."""
        printed = ""
        if (log := inside(self.path, f"{place}/verifier/test-stdout.txt")) and log.is_file():
            with log.open("rb") as file:
                printed = end_of(file).decode(errors="replace")
        rewards = part.verifier_result.rewards
        told = [(name, value, f"The reward is {value:g}.") for name, value in rewards.items()]
        return [
            CheckResult(
                name="/".join(filter(None, (part.step_name, name))),
                score=None if value is None else shown_score(value, self.reading),
                reason=f"{reason}\n{'' if number else printed}".strip(),
            )
            for number, (name, value, reason) in enumerate(
                told
                or ([("tests", None, "They gave no reward.")] if part.verifier.started_at else [])
            )
        ]
