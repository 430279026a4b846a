"""The shell bridge's terminals: programs that an agent talks to over several calls."""

import asyncio
import codecs
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from worktrial.bridges.context import ToolContext, exit_code
from worktrial.bridges.inside import program
from worktrial.core.background import TaskSet
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, FileError, Sandbox
from worktrial.core.text import last_lines
from worktrial.core.units import KB, MB

MAX_TERMINALS = 16
MAX_UNREAD = 2 * MB
MAX_READ = 64 * KB
_MAX_ORDERS = 16  # That the sandbox has yet to take.
_PATIENCE = 30.0
_PAUSE = 0.05  # Output comes in bursts, and a read waits this long for the rest of one.

Extent = Annotated[int, Field(ge=1, le=1000)]


class _Terminal:
    def __init__(self, sandbox: Sandbox, settings: object, cwd: str, running: TaskSet) -> None:
        self._orders: asyncio.Queue[bytes] = asyncio.Queue(_MAX_ORDERS)
        self._unread = bytearray()
        self._dropped = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._stderr = b""
        self._announced = asyncio.Event()
        self._news = asyncio.Event()
        self._status = "running"
        argv = [*program("terminal", sandbox.platform.python), json.dumps(settings)]
        command = Command(argv, stdin=self._stdin(), cwd=cwd, max_output=None)
        self.task = running.start(self._run(sandbox, command))

    async def pid(self) -> int:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._announced.wait(), _PATIENCE)
        line = self._stderr.partition(b"\n")[0]
        if not line.isdigit():
            why = last_lines(self._stderr) or self._status
            raise ToolError(f"The terminal did not start: {why}")
        return int(line)

    def order(self, *order: object) -> None:
        if self.task.done():
            raise ToolError(f"The terminal is closed: {self._status}.")
        if self._orders.full():
            raise ToolError("The terminal has not yet taken its earlier input.")
        self._orders.put_nowait(json.dumps(order).encode() + b"\n")

    async def read(self, seconds: float) -> str:
        if not self._unread and not self.task.done():
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), seconds)
                await asyncio.wait([self.task], timeout=_PAUSE)
        data, self._unread = self._unread[:MAX_READ], self._unread[MAX_READ:]
        lines = [f"[{self._dropped:,} earlier bytes left out]"] if self._dropped else []
        self._dropped = 0
        lines.append(self._decoder.decode(data, final=self.task.done() and not self._unread))
        if self._unread:
            lines.append(f"[cut: read again for {len(self._unread):,} more bytes]")
        return "\n".join(filter(None, [*lines, f"[{self._status}]"]))

    async def _run(self, sandbox: Sandbox, command: Command) -> None:
        try:
            ended = await sandbox.run(command, self._hear_stdout, self._hear_stderr)
            self._status = f"exited, code {exit_code(ended)}"
        except (Fault, FileError) as failure:
            self._status = f"failed: {failure}"
        self._announced.set()
        self._news.set()

    async def _stdin(self) -> AsyncIterator[bytes]:
        while True:
            yield await self._orders.get()

    def _hear_stdout(self, data: bytes) -> None:
        self._unread += data
        excess = max(0, len(self._unread) - MAX_UNREAD)
        del self._unread[:excess]
        self._dropped += excess
        self._news.set()

    def _hear_stderr(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[: 2 * KB]
        if b"\n" in self._stderr:
            self._announced.set()


class Terminals:
    def __init__(self, context: ToolContext, running: TaskSet) -> None:
        self._context = context
        self._by_pid: dict[int, _Terminal] = {}
        self._running = running

    async def pty_start(
        self,
        command: str = "bash",
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        cols: Extent = 80,
        rows: Extent = 24,
    ) -> str:
        """Start an interactive program on a terminal. Returns the pid for the other pty tools."""
        if len(self._running) >= MAX_TERMINALS:
            raise ToolError(f"{MAX_TERMINALS} terminals are open. End one with pty_kill.")
        variables = {"TERM": "xterm-256color", **self._context.env, **(env or {})}
        assignments = [f"{name}={value}" for name, value in variables.items()]
        platform = self._context.sandbox.platform
        argv = platform.in_shell(platform.shell[0] if command == "bash" else command)
        settings = {"argv": argv, "env": assignments, "size": (cols, rows)}
        folder = self._context.resolve(cwd or ".")
        terminal = _Terminal(self._context.sandbox, settings, folder, self._running)
        try:
            pid = await terminal.pid()
        except BaseException:
            terminal.task.cancel()
            raise
        # Those that have ended can still be read, but only the latest few.
        ended = [number for number, old in self._by_pid.items() if old.task.done()]
        for number in ended[:-MAX_TERMINALS]:
            del self._by_pid[number]
        self._by_pid[pid] = terminal
        return f"pid: {pid}\ncols: {cols}\nrows: {rows}"

    async def pty_input(self, pid: int, data: str) -> str:
        """Send text to a terminal as if typed. End it with a newline to press Enter."""
        self._find(pid).order("input", data)
        return f"Sent {len(data):,} characters."

    async def pty_read(
        self, pid: int, timeout_ms: Annotated[int, Field(ge=0, le=60_000)] = 2000
    ) -> str:
        """Get a terminal's new output and its state. If there is none yet, wait for some."""
        return await self._find(pid).read(timeout_ms / 1000)

    async def pty_resize(self, pid: int, cols: Extent, rows: Extent) -> str:
        """Change the size of a terminal."""
        self._find(pid).order("resize", cols, rows)
        return f"Resized to {cols} columns and {rows} rows."

    async def pty_kill(self, pid: int) -> str:
        """Kill a terminal's program and its jobs."""
        terminal = self._find(pid)
        with contextlib.suppress(ToolError):
            terminal.order("kill")
        await asyncio.wait([terminal.task], timeout=_PATIENCE)
        if terminal.task.cancel():
            del self._by_pid[pid]
        return f"Terminal {pid} has ended."

    def _find(self, pid: int) -> _Terminal:
        if pid not in self._by_pid:
            raise ToolError(f"No terminal has the pid {pid}. Start one with pty_start.")
        return self._by_pid[pid]
