"""The trajectory that a check is given: made from a try's raw logs, and only if it is whole."""

from datetime import datetime

from worktrial.core.errors import Fault
from worktrial.core.plan import SystemRecord
from worktrial.core.revisions import type_of
from worktrial.core.task import Task
from worktrial.core.trajectory import Step, ToolCall, Trajectory
from worktrial.gateway.responses import offered_tools
from worktrial.gateway.traffic import MAX_BYTES, read_traffic
from worktrial.grading.outputs import BadOutput
from worktrial.runner.trajectories import MAX_TOOL_CALLS, trajectory_of
from worktrial.store.trial import TryFolder

UNSEEN = (
    "calls its tools where worktrial cannot see them. Give it a `model` to which it offers them, "
    "or have it work from outside the sandbox, through the `shell` bridge"
)


def of_script(script: str) -> Trajectory:
    """A solution's: one command, which is all of its text."""
    call = ToolCall(id="1", name="shell", arguments={"command": script})
    return Trajectory(steps=[Step(source="agent", tool_calls=[call])] if script else [])


def has_calls_checked(task: Task) -> bool:
    """Its own tools' calls, that is. An app's are always seen."""
    return task.app is None and any(type_of(check) == "calls" for check in task.checks)


def is_never_seen(system: SystemRecord) -> bool:
    """As far as is known before it runs."""
    return not (_has_no_tools(system) or system.model or _is_outside(system))


def _has_no_tools(system: SystemRecord) -> bool:
    return system.sees_solution or system.harness in ("noop", "model")


def _is_outside(system: SystemRecord) -> bool:
    return system.is_called or system.runs_in == "host"


def checked_trajectory(
    task: Task, system: SystemRecord, folder: TryFolder, until: datetime | None = None
) -> Trajectory:
    """`until` is when a snapshot was handed in."""
    if _has_no_tools(system):
        return of_script(task.solution.script if task.solution and system.sees_solution else "")
    own = [call for step in folder.tool_steps() for call in step.tool_calls]
    bridged = [call for call in own if not call.id.startswith("app-")]
    # Otherwise an agent could hide a call behind a flood of others.
    is_full = folder.traffic.exists() and folder.traffic.stat().st_size >= MAX_BYTES
    if is_full or f"bridge-{MAX_TOOL_CALLS}" in {call.id for call in bridged}:
        raise BadOutput("it did more than its logs can hold, so not all of its calls are known")
    requests = (line.get("request", {}) for line in read_traffic(folder.traffic))
    has_shell = "shell" in system.bridges or not system.is_called  # One that is launched gets it.
    if not (
        any(next(offered_tools(request), None) for request in requests)
        or (_is_outside(system) and (bridged or (has_shell and not system.model)))
    ):
        if (ended := folder.record()) and ended.stop != "finished":  # Or a crash would pay.
            raise BadOutput(f"it stopped ({ended.stop}) before any of its calls could be seen")
        raise Fault("harness", f"{system.name} {UNSEEN}", lasting=True)
    return Trajectory(steps=_until(trajectory_of(folder, system, folder.calls()).steps, until))


def _until(steps: list[Step], end: datetime | None) -> list[Step]:
    kept = [step for step in steps if not (end and step.time and step.time > end)]
    for step in kept:
        step.subagents = {call: _until(inner, end) for call, inner in step.subagents.items()}
    return kept
