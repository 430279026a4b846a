"""Where a bridge's tools act: a sandbox, a folder in it, and an environment."""

import ntpath
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mcp.server.mcpserver.exceptions import ToolError

from worktrial.core.sandbox import Command, Exit, Sandbox
from worktrial.core.text import last_lines
from worktrial.core.units import KB


@dataclass(frozen=True)
class ToolContext:
    sandbox: Sandbox
    cwd: str
    env: Mapping[str, str]

    def resolve(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            return self.env.get("HOME", self.sandbox.machine.env["HOME"]) + path[1:]
        paths = ntpath if self.sandbox.platform.system == "windows" else posixpath
        return str(paths.join(self.cwd, path))

    async def output_of(
        self, argv: Sequence[str], stdin: bytes = b"", most: int = 64 * KB, seconds: float = 30
    ) -> bytes:
        """Run a program on a tool's behalf. Its failure is the tool's."""
        # From the root, since the agent may have deleted any other folder.
        command = Command(argv, self.env, stdin, cwd="/", timeout=seconds, max_output=most)
        ended = await self.sandbox.run(command)
        if ended.breach:
            raise ToolError(f"Stopped at the {ended.breach.replace('_', ' ')}.")
        if ended.code:
            raise ToolError(last_lines(ended.stderr) or f"Failed with code {exit_code(ended)}.")
        return ended.stdout


def exit_code(ended: Exit) -> int:
    """As a shell gives it: 128 plus the signal, for a process that a signal ended."""
    return ended.code if ended.code >= 0 else 128 - ended.code
