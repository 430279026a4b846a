"""Tasks that direct their own trial: in several steps, or tested while their machine lives."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from worktrial.core.sandbox import Exit, OpenSandbox, Sandbox
from worktrial.core.settings import Limits

if TYPE_CHECKING:
    from worktrial.core.task import Solution

Transport = Literal["stdio", "sse", "streamable-http"]


@dataclass(frozen=True)
class ToolServer:
    """An MCP server that a task offers to its agents. It is reached from inside the sandbox."""

    name: str
    transport: Transport
    argv: Sequence[str] = ()
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Leg:
    """What an agent is started for once. It remembers nothing of an earlier one."""

    instruction: str
    solution: "Solution | None"
    share: float = 1.0  # Of the trial's time.

    async def solve(self, sandbox: Sandbox, limits: Limits) -> Exit | None:
        """Run its solution, if it has one."""
        if self.solution is None:
            return None
        command = await self.solution.stage(sandbox, sandbox.machine.workspace)
        return await sandbox.run(replace(command, timeout=limits.time * self.share))


@dataclass(frozen=True)
class Occasion:
    sandbox: Sandbox  # Staged.
    limits: Limits
    work: Callable[[Leg], Awaitable[None]]  # What it started is still running afterwards.
    open_sandbox: OpenSandbox
    submission: Path  # An empty folder on the host, for all that grading will need.
    log: Path


class Course(Protocol):
    @property
    def tool_servers(self) -> Sequence[ToolServer]: ...

    async def follow(self, occasion: Occasion) -> Mapping[str, str]:
        """Returns the paths left out of the submission. May raise `SubmissionRefused`."""
