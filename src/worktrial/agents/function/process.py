"""One worker process, as the runner sees it: started, asked, listened to, and killed."""

import asyncio
import contextlib
import json
import os
import secrets
import signal
import socket
import sys
from collections.abc import Callable, Mapping
from subprocess import DEVNULL
from typing import Any, Self

from worktrial.agents.function.watching import Use
from worktrial.core.programs import ends_within, kill_group, start_program
from worktrial.core.units import MB, format_size

MAX_MESSAGE = 64 * MB
_MAX_PRINTED = 4 * MB  # Of each stream in one turn. The end is kept.
_GRACE = 3.0  # Seconds in which a worker may flush its files and its telemetry.


class WorkerEnded(Exception):
    pass


class _Output:
    """What a worker prints is read as it comes, so that it is never held up by a full pipe."""

    def __init__(self) -> None:
        self._ours, self.theirs = os.pipe()
        self._kept = bytearray()
        os.set_blocking(self._ours, False)
        asyncio.get_running_loop().add_reader(self._ours, self._read)

    def _read(self) -> None:
        with contextlib.suppress(BlockingIOError):
            if not (data := os.read(self._ours, MB)):
                asyncio.get_running_loop().remove_reader(self._ours)
            self._kept += data
            del self._kept[:-_MAX_PRINTED]

    def take(self) -> str:
        self._read()  # A pipe holds less than one read takes.
        text, self._kept = self._kept.decode(errors="replace"), bytearray()
        return text

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._ours)
        os.close(self._ours)


class Worker:
    _process: asyncio.subprocess.Process
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter
    _burial: asyncio.Task[None]

    def __init__(self) -> None:
        # A client that is made at import keeps its key, so the key is the worker's for life.
        self.key = "worktrial-" + secrets.token_hex(16)
        self.is_loaded = False
        self.uses_at_import: list[Use] = []  # They are noted once the run has its folder.
        self.stdout, self.stderr = _Output(), _Output()
        # When our end closes, even by `kill -9`, the worker ends.
        self._their_lifeline, self._lifeline = os.pipe()

    @classmethod
    async def start(cls, environment: Callable[[str], Mapping[str, str]]) -> Self:
        """`environment` gives its variables, from its key."""
        worker = cls()
        ours, theirs = socket.socketpair()
        worker._reader, worker._writer = await asyncio.open_connection(sock=ours, limit=MAX_MESSAGE)
        # With -P, no file of the user's stands in for one of Python's while the worker starts.
        passed = theirs.fileno(), worker._their_lifeline
        argv = [sys.executable, "-P", "-u", "-m", f"{__package__}.worker", *map(str, passed)]
        try:
            worker._process = await start_program(
                argv,
                env=environment(worker.key),
                stdin=DEVNULL,
                stdout=worker.stdout.theirs,
                stderr=worker.stderr.theirs,
                pass_fds=passed,
            )
        except BaseException:
            worker._close()
            raise
        finally:
            theirs.close()
            os.close(worker._their_lifeline)
            os.close(worker.stdout.theirs)
            os.close(worker.stderr.theirs)
        worker._burial = asyncio.create_task(worker._bury())
        return worker

    async def _bury(self) -> None:
        """A child that it forked would keep the channel open, and go on working."""
        await self._process.wait()
        await kill_group(self._process)

    @property
    def is_alive(self) -> bool:
        return not self._burial.done()

    async def ask(self, message: Mapping[str, Any], note: Callable[[Use], None]) -> dict[str, Any]:
        self._writer.write(json.dumps(message).encode() + b"\n")
        try:
            while "use" in (said := json.loads(await self._reader.readuntil())):
                note(said["use"])
            return dict(said)
        except asyncio.LimitOverrunError:
            raise WorkerEnded(f"its reply is larger than {format_size(MAX_MESSAGE)}") from None
        except (asyncio.IncompleteReadError, ConnectionError, ValueError):
            await ends_within(self._process, 1)
        if (code := self._process.returncode) is not None and code < 0:
            raise WorkerEnded(f"its process was ended by a signal: {signal.strsignal(-code)}")
        raise WorkerEnded(f"its process exited with status {code}")

    def kill(self) -> None:
        if self.is_alive:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    async def end(self) -> None:
        """It is asked first, and then killed."""
        try:
            if self.is_alive:
                self._writer.write(b"{}\n")
                await ends_within(self._process, _GRACE)
        finally:
            self.kill()
            self._close()
        await self._burial

    def _close(self) -> None:
        self._writer.transport.abort()
        os.close(self._lifeline)
        self.stdout.close()
        self.stderr.close()
