"""Derives a try's trajectory from its raw logs."""

import json
from pathlib import Path
from typing import Any

from worktrial.core.plan import SystemRecord
from worktrial.core.records import SERVICE_API, Call, now
from worktrial.core.text import shorten
from worktrial.core.trajectory import SHORTENED, Observation, Step, ToolCall, Trajectory
from worktrial.core.units import KB
from worktrial.gateway.steps import steps_from_traffic
from worktrial.gateway.traffic import ImageStore
from worktrial.gateway.wire import STORED_IMAGE, content_text
from worktrial.gateway.wires import WIRES
from worktrial.store.trial import TryFolder

_MAX_TAIL = 16 * KB
MAX_TOOL_CALLS = 2000


class ToolLog:
    """Keeps the bridge calls of an agent that has no model."""

    def __init__(self, folder: TryFolder, prefix: str = "bridge") -> None:
        self._folder, self._prefix = folder, prefix
        self._images = ImageStore(folder.path)
        self._calls = 0

    def add(self, tool: str, arguments: dict[str, Any], result: dict[str, Any]) -> None:
        self._calls += 1
        if self._calls > MAX_TOOL_CALLS:
            return
        if len(given := json.dumps(arguments)) > _MAX_TAIL:
            arguments = {SHORTENED: shorten(given, _MAX_TAIL)}
        content = content_text(self._images.without_images(result.get("content")))
        seen = Observation(
            call_id=f"{self._prefix}-{self._calls}",
            content=shorten(content, _MAX_TAIL),
            is_error=bool(result.get("is_error")),
            images=STORED_IMAGE.findall(content),
        )
        call = ToolCall(id=seen.call_id, name=shorten(tool, 100), arguments=arguments)
        step = Step(source="agent", time=now(), tool_calls=[call], observations=[seen])
        self._folder.add_tool_step(step)


def write_trajectory(folder: TryFolder, system: SystemRecord, calls: list[Call]) -> None:
    folder.write_trajectory(trajectory_of(folder, system, calls))


def trajectory_of(folder: TryFolder, system: SystemRecord, calls: list[Call]) -> Trajectory:
    steps = steps_from_traffic(folder.traffic, [call for call in calls if call.api != SERVICE_API])
    if system.is_called:
        steps = _steps_of_called(folder, steps)
    return Trajectory(steps=steps or _steps_without_model(folder, system))


def trajectory_so_far(folder: TryFolder, system: SystemRecord, is_running: bool) -> Trajectory:
    """Of a try that has not ended. While it runs, what has no end yet has not failed."""
    calls = [call for call in folder.calls() if call.api in WIRES]
    trajectory = trajectory_of(folder, system, calls)
    if is_running:
        awaited = {call.number for call in calls if call.outcome == "unfinished"}
        _drop_awaited(trajectory.steps, awaited)
        if trajectory.steps and not (calls or system.is_called):
            trajectory.steps[-1].observations[0].is_error = False  # The command itself.
    return trajectory


def _drop_awaited(steps: list[Step], awaited: set[int]) -> None:
    steps[:] = [step for step in steps if step.call not in awaited]
    for inner in (inner for step in steps for inner in step.subagents.values()):
        _drop_awaited(inner, awaited)


def _steps_of_called(folder: TryFolder, steps: list[Step]) -> list[Step]:
    """Its model's steps, or else those that it told of itself, and then how it ended."""
    if not folder.prompt.exists():
        return steps
    own = folder.tool_steps()
    if steps:  # Its model's traffic has the earlier turns already.
        own = [step for step in own[:-1] if not _is_only_words(step)] + own[-1:]
    steps = steps or [Step(source="user", message=folder.prompt.read_text(errors="replace"))]
    *told, last = [*steps, *own]
    is_only_words = last.source == "agent" and _is_only_words(last)
    said = next((step.message for step in reversed(told) if step.source == "agent"), None)
    return told if is_only_words and said == last.message else [*told, last]


def _is_only_words(step: Step) -> bool:
    return not (step.tool_calls or step.error or step.usage)


def _steps_without_model(folder: TryFolder, system: SystemRecord) -> list[Step]:
    """All that is known of such an agent is what it was told, asked of the bridges, and printed."""
    if not folder.prompt.exists():
        return []
    record = folder.record()
    printed = (tail(folder.stdout) + tail(folder.stderr)).decode(errors="replace")
    arguments = {"command": system.command} if system.command else {}
    failed = record is None or record.exit_code != 0
    return [
        Step(source="user", message=folder.prompt.read_text(errors="replace")),
        *folder.tool_steps(),
        Step(
            source="agent",
            tool_calls=[ToolCall(id="1", name=system.harness, arguments=arguments)],
            observations=[Observation(call_id="1", content=printed, is_error=failed)],
        ),
    ]


def tail(log: Path) -> bytes:
    if not log.exists():
        return b""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _MAX_TAIL))
        return file.read()
