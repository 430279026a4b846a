"""The two ends that carry one machine's channel between a node and the runner.

Many machines share a node's connection. Each may have only WINDOW bytes on their way to the runner,
so one that floods fills nobody's memory. The other way, the sandbox client's windows set the bound.
"""

import asyncio
import contextlib
from typing import Any

from worktrial.contrib.ray.peer import Peer
from worktrial.plugins import Machine
from worktrial.plugins.sandboxes import wire

WINDOW = 2 * wire.WINDOW * wire.CHUNK


class NodeEnd:
    def __init__(self, peer: Peer, number: int, machine: Machine) -> None:
        self._peer, self._number = peer, number
        self.machine = machine
        self._credit = WINDOW
        self._granted = asyncio.Event()

    async def pump(self) -> None:
        with contextlib.suppress(OSError):
            while data := await self.machine.reader.read(min(self._credit, wire.CHUNK)):
                self._credit -= len(data)
                self._peer.tell("heard", self._number, data)
                if not self._credit:
                    self._granted.clear()
                    await self._granted.wait()
        self._peer.tell("heard", self._number, b"")

    def grant(self, size: int) -> None:
        self._credit += size
        self._granted.set()

    def write(self, data: bytes) -> None:
        if not self.machine.writer.is_closing():
            self.machine.writer.write(data)


class RunnerEnd(asyncio.Transport):
    """It takes no file descriptor."""

    def __init__(self, peer: Peer, number: int) -> None:
        super().__init__()
        self._peer, self._number = peer, number
        self._taken = 0  # Bytes that the node has not been given credit for.
        self._paused = self._closed = False
        self.reader = asyncio.StreamReader(limit=wire.CHUNK)
        self._protocol = asyncio.StreamReaderProtocol(self.reader)
        self._protocol.connection_made(self)
        loop = asyncio.get_running_loop()
        self.writer = asyncio.StreamWriter(self, self._protocol, self.reader, loop)

    def hear(self, data: bytes) -> None:
        """Nothing means the end."""
        if not data:
            self.close()
        elif not self._closed:
            self._taken += len(data)
            self.reader.feed_data(data)
            self._grant()

    def _grant(self) -> None:
        if not self._paused and self._taken >= WINDOW // 4:
            self._peer.tell("grant", self._number, self._taken)
            self._taken = 0

    def pause_reading(self) -> None:
        self._paused = True

    def resume_reading(self) -> None:
        self._paused = False
        self._grant()

    def write(self, data: Any) -> None:
        if not self._closed:
            self._peer.tell("write", self._number, bytes(data))

    def is_closing(self) -> bool:
        return self._closed

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._protocol.connection_lost(None)
