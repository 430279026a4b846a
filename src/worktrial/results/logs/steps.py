"""Builds trajectories from logs that are laid out in other ways."""

import os
from collections.abc import Sequence
from pathlib import Path

from worktrial.core.records import Usage
from worktrial.core.trajectory import Observation, Step, ToolCall, Trajectory
from worktrial.results.logs.shapes import Shape, inside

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


class Image(Shape):
    path: str = ""


class Part(Shape):
    """Of a message. Each format has its own key for an image."""

    type: str = "text"
    text: str = ""
    image: Image = Image()


def text_and_images(
    content: str | Sequence[Part], root: Path, folder: Path
) -> tuple[str, list[str]]:
    """For a file in `folder`. The images are paths from `root`, and none lies outside it."""
    if isinstance(content, str):
        return content, []
    lines, images = [], []
    for part in content:
        named = os.path.join(os.path.relpath(folder, root), part.image.path)
        if part.type == "image" and (found := inside(root, named)) and found.is_file():
            images.append(str(found.relative_to(root.resolve())))
        else:
            lines.append(part.text if part.type == "text" else f"[{part.type}]")
    return "\n".join(lines), images
