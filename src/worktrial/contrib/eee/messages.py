"""A trajectory as EEE's flat list of messages, and back."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from worktrial.plugins.records import Observation, Step, ToolCall, Trajectory
from worktrial.plugins.results import dumped, stated

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}
_SUBAGENT = "subagent:"  # Before the role of a message that is no part of the main conversation.


class _Call(BaseModel):
    id: str = ""
    name: str = ""
    arguments: dict[str, Any] | None = None


class Message(BaseModel):
    role: str
    content: str | None = None
    reasoning_trace: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: list[str] | str | None = None


def as_texts(values: Mapping[str, object]) -> dict[str, str]:
    """EEE's free-form maps hold only text."""
    return {key: each if isinstance(each, str) else dumped(each) for key, each in values.items()}


def messages_of(steps: Sequence[Step]) -> list[dict[str, Any]]:
    return [{"turn_idx": turn} | stated(each) for turn, each in enumerate(_flat(steps, ""))]


def _flat(steps: Sequence[Step], prefix: str) -> Iterator[dict[str, Any]]:
    for step in steps:
        calls = [
            {"id": call.id, "name": call.name, "arguments": as_texts(call.arguments)}
            for call in step.tool_calls
        ]
        yield {
            "role": prefix + _ROLES[step.source],
            "content": step.message,
            "reasoning_trace": step.reasoning or None,
            "tool_calls": calls,
        }
        for own in step.subagents.values():
            yield from _flat(own, prefix + _SUBAGENT)
        for seen in step.observations:
            yield {"role": f"{prefix}tool", "content": seen.content, "tool_call_id": [seen.call_id]}


def trajectory_of(messages: Sequence[Message]) -> Trajectory:
    steps: list[Step] = []
    for message in messages:
        _add(steps, message, message.role)
    return Trajectory(steps=steps)


def _add(steps: list[Step], message: Message, role: str) -> None:
    last = steps[-1] if steps else None
    if role.startswith(_SUBAGENT) and last and last.tool_calls:
        own = last.subagents.setdefault(last.tool_calls[0].id, [])
        _add(own, message, role.removeprefix(_SUBAGENT))
    elif role == "tool" and last:
        ids = message.tool_call_id or ""
        call_id = ids if isinstance(ids, str) else ids[0]
        last.observations.append(Observation(call_id=call_id, content=message.content or ""))
    else:
        calls = message.tool_calls or []
        step = Step(
            source="system" if role == "system" else "agent" if role == "assistant" else "user",
            message=message.content or "",
            reasoning=message.reasoning_trace or "",
            tool_calls=[ToolCall(id=c.id, name=c.name, arguments=c.arguments or {}) for c in calls],
        )
        steps.append(step)
