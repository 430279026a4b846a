"""An ATIF trajectory as steps, with the files that continue it and those of its sub-agents."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from worktrial.plugins.logs import (
    Amount,
    Count,
    Image,
    Part,
    Shape,
    attach_subagent,
    inside,
    read_json,
    text_and_images,
    understood,
)
from worktrial.plugins.records import Observation, Step, ToolCall, Usage

_MAX_FILES = 200


class _Part(Part):
    image: Image = Field(Image(), alias="source")


class _Reference(Shape):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class _Result(Shape):
    source_call_id: str | None = None
    content: str | list[_Part] = ""
    subagent_trajectory_ref: list[_Reference] = Field(default_factory=list)
    extra: dict[str, Any] = Field(default_factory=dict)


class _Observation(Shape):
    results: list[_Result] = Field(default_factory=list)


class _Call(Shape):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class _MoreMetrics(Shape):
    cache_creation_input_tokens: Count = 0


class _Metrics(Shape):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0
    cached_tokens: Count = 0
    cost_usd: Amount | None = None
    extra: _MoreMetrics = _MoreMetrics()

    def usage(self) -> Usage:
        return Usage(
            input=self.prompt_tokens,
            output=self.completion_tokens,
            cache_read=self.cached_tokens,
            cache_write=self.extra.cache_creation_input_tokens,
        )


class _Step(Shape):
    source: Literal["system", "user", "agent"]
    message: str | list[_Part] = ""
    timestamp: datetime | None = None
    model_name: str | None = None
    reasoning_content: str = ""
    tool_calls: list[_Call] = Field(default_factory=list)
    observation: _Observation = _Observation()
    metrics: _Metrics | None = None
    is_copied_context: bool = False


class _Document(Shape):
    trajectory_id: str | None = None
    steps: list[_Step]
    continued_trajectory_ref: str | None = None
    subagent_trajectories: list["_Document"] = Field(default_factory=list)


class AtifFiles:
    """Those of one trial. No path leads out of its folder, and no file is read twice."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._read: set[Path] = set()

    def steps(self, folder: Path, name: str | None) -> list[Step]:
        steps: list[Step] = []
        while name and len(self._read) < _MAX_FILES:
            path = inside(self._root, os.path.join(folder.resolve(), name))
            if path is None or path in self._read or not path.is_file():
                break
            self._read.add(path)
            with understood(path, ""):
                document = _Document.model_validate(read_json(path))
                steps += self._steps_of(document, path.parent)
            folder, name = path.parent, document.continued_trajectory_ref
        return steps

    def _steps_of(self, document: _Document, folder: Path) -> list[Step]:
        embedded = {each.trajectory_id: each for each in document.subagent_trajectories}
        steps = []
        for given in (each for each in document.steps if not each.is_copied_context):
            message, images = text_and_images(given.message, self._root, folder)
            step = Step(
                source=given.source,
                message=message,
                images=images,
                reasoning=given.reasoning_content,
                tool_calls=[
                    ToolCall(
                        id=call.tool_call_id, name=call.function_name, arguments=call.arguments
                    )
                    for call in given.tool_calls
                ],
                time=given.timestamp,
                model=given.model_name,
                usage=given.metrics.usage() if given.metrics else None,
                cost_usd=given.metrics.cost_usd if given.metrics else None,
            )
            steps.append(step)
            for result in given.observation.results:
                steps += self._observe(step, result, folder, embedded)
        for document_left in embedded.values():  # That no result refers to.
            steps.append(Step(source="agent"))
            attach_subagent(steps[-1], None, self._steps_of(document_left, folder))
        return steps

    def _observe(
        self, step: Step, result: _Result, folder: Path, embedded: dict[str | None, _Document]
    ) -> list[Step]:
        """A result that names no call is the last call's, or else a step of its own."""
        calls = [call.id for call in step.tool_calls]
        call = (
            result.source_call_id if result.source_call_id in calls else next(reversed(calls), None)
        )
        for reference in result.subagent_trajectory_ref:
            if reference.trajectory_id in embedded:
                inner = self._steps_of(embedded.pop(reference.trajectory_id), folder)
            else:
                inner = self.steps(folder, reference.trajectory_path)
            attach_subagent(step, call, inner)
        content, images = text_and_images(result.content, self._root, folder)
        if call is None:
            return (
                [Step(source="user", message=content, images=images)] if content or images else []
            )
        failed = bool(result.extra.get("is_error") or result.extra.get("tool_result_is_error"))
        seen = Observation(call_id=call, content=content, images=images, is_error=failed)
        step.observations.append(seen)
        return []
