"""Starts the guest in any Python 3, with nothing installed: its source comes down the channel."""

import asyncio
import contextlib
import marshal
import signal
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from worktrial.core.errors import Fault
from worktrial.core.places import source_of
from worktrial.core.programs import ends_within, kill_group, start_program
from worktrial.core.sandbox import MachineSpec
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
GUEST_THREADS = 2 * wire.MAX_CONNECTIONS + 32  # The most that it needs for itself.

_START = """\
import marshal, os, sys
order, sources, compiled, python = marshal.loads(sys.stdin.buffer.read(size))
for name in ("worktrial", "worktrial.guest"):
    sys.modules[name] = type(sys)(name)
for name in order[os.name]:
    module = sys.modules["worktrial.guest." + name] = type(sys)("worktrial.guest." + name)
    if name in compiled and python == (sys.implementation.cache_tag, sys.version_info[3]):
        exec(marshal.loads(compiled[name]), vars(module))
    else:
        exec(compile(sources[name], module.__name__, "exec"), vars(module))
module.main()
"""


def guest_limits(spec: MachineSpec, disk: int) -> dict[str, int]:
    """For the guest to enforce. `disk` is for all that it sees there, the agent's or not."""
    return {"memory": spec.limits.memory, "processes": spec.limits.processes, "disk": disk}


@cache
def guest_source(with_bytecode: bool = False) -> bytes:
    """One line of Python, and the modules that it then reads.

    Compiling is a fifth of a `local` sandbox's cost, so a Python of our own version is spared it.
    """
    order = {system: _FIRST + own + _LAST for system, own in _OWN.items()}
    sources = {n: source_of(f"guest/{n}.py") for own in order.values() for n in own}
    compiled = {
        name: marshal.dumps(compile(sources[name], f"worktrial.guest.{name}", "exec", 0, True))
        for name in (order["posix"] if with_bytecode else ())
    }
    # Every Python 3.4 or later reads plain data in this version of the format.
    modules = marshal.dumps((order, sources, compiled, (sys.implementation.cache_tag, "final")), 4)
    return f"exec({_START!a}, {{'size': {len(modules)}}})\n".encode() + modules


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
        with theirs:
            streams = {"stdin": theirs, "stdout": theirs, "stderr": asyncio.subprocess.PIPE}
            process = await _started(argv, env={}, cwd="/", **streams, **options)
        try:
            reader, writer = await asyncio.open_connection(sock=ours, limit=wire.CHUNK)
            try:
                yield HostProcess(reader, writer, process)
            finally:
                writer.transport.abort()
        finally:
            # The guest ends all that it started, and itself, when its channel closes.
            # A bubblewrap that is killed as it starts leaves a child that waits for it forever.
            if not await ends_within(process, 3) or process.returncode == -signal.SIGKILL:
                await kill_group(process)


async def _started(argv: Sequence[str], **options: Any) -> asyncio.subprocess.Process:
    """If it were cancelled, asyncio would kill the process and not its children."""
    starting = asyncio.ensure_future(start_program(argv, **options))
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        with contextlib.suppress(Fault):
            await kill_group(await starting)
        raise
