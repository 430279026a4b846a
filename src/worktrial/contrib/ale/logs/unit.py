"""One folder of ALE's logs, which holds one agent's try at one variant of one task."""

import contextlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from worktrial.plugins import Detail, InputError, Reading
from worktrial.plugins.logs import (
    Amount,
    Count,
    Part,
    Shape,
    add_observation,
    attach_subagent,
    inside,
    json_lines,
    read_json,
    shown_score,
    text_and_images,
    understood,
)
from worktrial.plugins.records import CheckResult, Observation, Step, ToolCall, Trajectory, Usage
from worktrial.plugins.text import shorten

# ALE reads these from the text of an agent's error. They say that its model was out of reach.
_OF_THE_API = ("rate_limited", "auth_failed", "vm_quota_exhausted", "transport_error")
_FAULTS = {
    "stage_inputs": "task",
    "task_setup": "task",
    "agent_run": "harness",
    "agent_stop": "harness",
    "stage_reference": "grader",
    "evaluation": "grader",
}
_COUNT_CACHE_IN_INPUT = ("codex",)  # The other harnesses' input is only what was not cached.


class _Metrics(Shape):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_creation_tokens: Count = 0
    cost_usd: Amount | None = None

    def usage(self, harness: str) -> Usage:
        cached = self.cache_read_tokens + self.cache_creation_tokens
        return Usage(
            input=self.input_tokens + (0 if harness in _COUNT_CACHE_IN_INPUT else cached),
            output=self.output_tokens,
            cache_read=self.cache_read_tokens,
            cache_write=self.cache_creation_tokens,
        )


class Agent(Shape):
    id: str
    harness: str = Field("", alias="class")
    version: str | None = None
    model: str = ""
    config_repr: dict[str, Any] | None = None  # Unknown for a try that never ended.


class _Task(Shape):
    path: str
    variant_index: Count = 0


class _Error(Shape):
    message: str = ""


class _Termination(Shape):
    phase: str | None = None
    category: str | None = None
    error: _Error = _Error()


class _Timings(Shape):
    duration_s: Amount | None = None


class Run(Shape):
    run_id: str
    timestamp_utc: datetime | None = None
    agent: Agent
    task: _Task
    status: str
    score: float | None = None
    termination: _Termination = _Termination()
    timings: _Timings = _Timings()
    usage: dict[str, Any] = Field(default_factory=dict)

    def spend(self) -> tuple[Usage | None, float | None]:
        """ALE writes 0 for what a harness did not tell it."""
        totals = {name.removeprefix("total_"): value for name, value in self.usage.items()}
        metrics = _Metrics.model_validate(totals)
        usage = metrics.usage(self.agent.harness)
        return usage if usage.tokens else None, metrics.cost_usd or None

    def ending(self) -> dict[str, Any]:
        """Its score counts only if this names no fault and no status."""
        end = self.termination
        if self.status in ("cancelled", "not_executed"):
            return {"stop": "cancelled", "status": "pending"}
        # A grader's time-out has the same status as the agent's, but leaves no score.
        graded, message = self.score is not None, shorten(end.error.message, 500)
        if self.status == "failed" and graded and end.category in _OF_THE_API:
            return {"fault": "model_api", "fault_message": message}
        if graded:
            stops = {"timeout": "time_limit", "failed": "crashed"}
            return {"stop": stops.get(self.status, "finished")}
        kind = "grader" if self.status != "failed" else _FAULTS.get(end.phase or "", "sandbox")
        return {"fault": kind, "fault_message": message or "Grading gave no score."}


def run_in(folder: Path) -> tuple[Run, float | None]:
    """With the agent's own seconds. ALE's duration includes the wait for a machine."""
    events: dict[str, Any] = {}
    # A kill leaves the last line unfinished, and only the times depend on the events.
    with contextlib.suppress(InputError), understood(folder / "events.jsonl", ""):
        for _, _, event in json_lines(folder / "events.jsonl"):
            if event["type"] in ("run_started", "agent_run_started", "agent_finished"):
                events[event["type"]] = event | {"ts": datetime.fromisoformat(event["ts"])}
    if not (folder / "run.json").exists():
        with understood(folder / "events.jsonl", "line 1"):
            return _killed(events["run_started"]), None
    with understood(folder / "run.json", ""):
        run = Run.model_validate(read_json(folder / "run.json"))
        run.spend()
        if {"agent_run_started", "agent_finished"} <= events.keys():
            took = events["agent_finished"]["ts"] - events["agent_run_started"]["ts"]
            return run, max(took.total_seconds(), 0)
        return run, None if events else run.timings.duration_s


def _killed(start: dict[str, Any]) -> Run:
    told = start["data"]
    agent = {"id": told["agent"], "class": told.get("agent_class"), "model": told.get("model")}
    task = {"path": told["task"], "variant_index": told.get("variant_index")}
    known = {"run_id": start["run_id"], "timestamp_utc": start["ts"], "status": "cancelled"}
    return Run.model_validate(known | {"agent": agent, "task": task})


class _Result(Shape):
    tool_call_id: str = ""
    content: list[Part] = Field(default_factory=list)
    is_error: bool = False


class _Observation(Shape):
    results: list[_Result] = Field(default_factory=list)
    error: str | None = None


class _Call(Shape):
    id: str
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class _Step(Shape):
    source: Literal["system", "user", "agent", "environment"]
    timestamp: datetime | None = None
    message: str | list[Part] = ""
    reasoning: str = ""
    tool_calls: list[_Call] = Field(default_factory=list)
    observation: _Observation = _Observation()
    metrics: _Metrics | None = None


class _Document(Shape):
    instruction: str = ""
    steps: list[_Step]
    subagent_trajectories: list["_Document"] = Field(default_factory=list)


@dataclass(frozen=True)
class Unit:
    folder: Path
    reading: Reading

    def detail(self) -> Detail:
        run, steps, instruction = run_in(self.folder)[0], [], None
        if path := inside(self.folder, "trajectory.json"):
            with understood(path, ""):
                document = _Document.model_validate(read_json(path))
                steps, instruction = self._steps(document, run.agent.harness), document.instruction
        checks = []
        if run.score is not None:
            score, reason = shown_score(run.score, self.reading), f"It gave {run.score:g}."
            checks = [CheckResult(name="evaluate()", score=score, reason=reason)]
        return Detail(
            instruction=instruction or None,
            checks=checks,
            usage=run.spend()[0],
            trajectory=Trajectory(steps=steps) if steps else None,
            folder=self.folder,
            deliverables=inside(self.folder, "output"),
        )

    def _steps(self, document: _Document, harness: str) -> list[Step]:
        steps: list[Step] = []
        for given in document.steps:
            message, images = text_and_images(given.message, self.folder, self.folder)
            if given.source != "environment" or message or images or given.observation.error:
                step = Step(
                    source="user" if given.source == "environment" else given.source,
                    message=message,
                    images=images,
                    reasoning=given.reasoning,
                    tool_calls=[ToolCall(**dict(call)) for call in given.tool_calls],
                    time=given.timestamp,
                    usage=given.metrics.usage(harness) if given.metrics else None,
                    cost_usd=given.metrics.cost_usd if given.metrics else None,
                    error=given.observation.error,
                )
                steps.append(step)
            for result in given.observation.results:
                content, images = text_and_images(result.content, self.folder, self.folder)
                seen = Observation(
                    call_id=result.tool_call_id,
                    content=content,
                    images=images,
                    is_error=result.is_error,
                )
                add_observation(steps, seen)
        for inner in document.subagent_trajectories:  # ALE does not say which call started one.
            steps.append(Step(source="agent"))
            attach_subagent(steps[-1], None, self._steps(inner, harness))
        return steps
