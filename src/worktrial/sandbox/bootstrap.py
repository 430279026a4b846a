"""Starts the guest in any Python 3, with nothing installed: its source comes down the channel."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from worktrial import guest
from worktrial.core.errors import Fault
from worktrial.core.text import last_lines
from worktrial.guest import wire

# Each comes after those that it imports. A guest compiles only those of its own system.
_FIRST = ("wire", "channel", "pipes")
_OWN = {
    "posix": ("posix", "processes", "commands"),
    "nt": ("windows_paths", "windows_jobs", "windows_processes", "windows_commands"),
}
_LAST = ("files", "tunnel", "main")

# Between double quotes, it means the same to sh, cmd.exe and PowerShell.
_LOADER = "import sys;exec(sys.stdin.buffer.readline())"
PYTHON_ARGUMENTS = ("-I", "-S", "-c", _LOADER)

_START = """\
import os, sys
for name in ("worktrial", "worktrial.guest"):
    sys.modules[name] = type(sys)(name)
for name in order[os.name]:
    module = sys.modules["worktrial.guest." + name] = type(sys)("worktrial.guest." + name)
    exec(compile(sources[name], module.__name__, "exec"), vars(module))
module.main()
"""


@cache
def guest_source() -> bytes:
    """One line of Python."""
    folder = Path(guest.__file__).parent
    order = {system: _FIRST + own + _LAST for system, own in _OWN.items()}
    sources = {n: (folder / f"{n}.py").read_text("utf-8") for own in order.values() for n in own}
    given = {"order": order, "sources": sources}
    return f"exec({_START!a}, {given!a})\n".encode()


@dataclass(frozen=True)
class HostProcess:
    """A process on this host whose standard input and output are the channel."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    process: asyncio.subprocess.Process

    async def last_words(self) -> str:
        assert self.process.stderr is not None
        words = b""
        with contextlib.suppress(TimeoutError, RuntimeError):  # Another caller may be reading.
            async with asyncio.timeout(2):
                await self.process.wait()
                words = await self.process.stderr.read(8000)
        detail = last_lines(words) or f"exit status {self.process.returncode}"
        return f"the sandbox ended unexpectedly: {detail}"


@contextlib.asynccontextmanager
async def host_process(argv: Sequence[str], **options: Any) -> AsyncIterator[HostProcess]:
    # Unlike a pipe, a socket cannot be opened again through /proc.
    ours, theirs = socket.socketpair()
    with ours:
        try:
            with theirs:
                # In a session of its own, so that Ctrl-C reaches the runner alone.
                process = await asyncio.create_subprocess_exec(
                    *argv,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=asyncio.subprocess.PIPE,
                    env={},
                    cwd="/",
                    start_new_session=True,
                    **options,
                )
        except OSError as error:
            raise Fault("sandbox", f"cannot start {argv[0]}: {error.strerror}") from None
        try:
            reader, writer = await asyncio.open_connection(sock=ours, limit=wire.CHUNK)
            try:
                yield HostProcess(reader, writer, process)
            finally:
                writer.transport.abort()
        finally:
            await _wait_or_kill(process)


async def _wait_or_kill(process: asyncio.subprocess.Process) -> None:
    """The guest ends all that it started, and itself, when its channel closes."""
    try:
        await asyncio.wait_for(process.wait(), 3)
    except TimeoutError:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
