"""Derives a try's trajectory from its raw logs."""

from pathlib import Path

from worktrial.core.records import SystemRecord
from worktrial.core.trajectory import Observation, Step, ToolCall, Trajectory
from worktrial.core.units import KB
from worktrial.gateway.steps import steps_from_traffic
from worktrial.store.trial import TryFolder

_MOST_TAIL = 16 * KB


def write_trajectory(folder: TryFolder, system: SystemRecord) -> None:
    steps = steps_from_traffic(folder.traffic, folder.calls())
    folder.write_trajectory(Trajectory(steps=steps or _steps_without_model(folder, system)))


def _steps_without_model(folder: TryFolder, system: SystemRecord) -> list[Step]:
    """All that is known of such an agent is what it was told, and what it printed."""
    if not folder.prompt.exists():
        return []
    record = folder.record()
    printed = (tail(folder.stdout) + tail(folder.stderr)).decode(errors="replace")
    arguments = {"command": system.command} if system.command else {}
    failed = record is None or record.exit_code != 0
    return [
        Step(source="user", message=folder.prompt.read_text(errors="replace")),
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
        file.seek(max(0, log.stat().st_size - _MOST_TAIL))
        return file.read()
