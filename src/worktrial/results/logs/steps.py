"""Builds trajectories from logs that are laid out in other ways."""

from worktrial.core.records import Usage
from worktrial.core.trajectory import Observation, Step, ToolCall, Trajectory

_LOOK_BACK = 200  # Steps. Results that answer no call must not take quadratic time.


def add_observation(steps: list[Step], seen: Observation) -> None:
    """To the step that made the call. If none did, it is a step of its own, as the agent saw it."""
    for step in reversed(steps[-_LOOK_BACK:]):
        if any(call.id == seen.call_id for call in step.tool_calls):
            step.observations.append(seen)
            return
    steps.append(Step(source="user", message=seen.content, images=seen.images))


def attach_subagent(step: Step, call: str | None, inner: list[Step]) -> None:
    """Sub-agents hang from a tool call. One that the harness started is given such a call."""
    if not inner:
        return
    if call is None:
        call = f"subagent-{len(step.tool_calls) + 1}"
        step.tool_calls.append(ToolCall(id=call, name="subagent", arguments={}))
    step.subagents.setdefault(call, []).extend(inner)


def one_exchange(prompt: str, answer: str | None, usage: Usage | None = None) -> Trajectory | None:
    if answer is None:
        return None
    asked, answered = (
        Step(source="user", message=prompt),
        Step(source="agent", message=answer, usage=usage),
    )
    return Trajectory(steps=[asked, answered])
