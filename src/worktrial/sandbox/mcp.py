"""Speaks MCP with a server in a sandbox, over the server's standard streams."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from worktrial.core.places import own_version
from worktrial.core.sandbox import Command, FileError, Sandbox
from worktrial.core.text import last_lines, shorten
from worktrial.core.units import MB

_PROTOCOL = "2025-06-18"
_MAX_MESSAGE = 16 * MB
_MAX_PAGES = 100


class McpError(Exception):
    """The server answered with an error."""


class McpEnded(McpError):
    """The server has gone."""


class McpConnection:
    """JSON-RPC, a message a line. The SDK's client would hold whatever the sandbox sends."""

    def __init__(self, sandbox: Sandbox, command: Command) -> None:
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._numbers = itertools.count(1)
        self._unread, self._stderr = bytearray(), b""
        command = replace(command, stdin=self._stdin(), max_output=None)
        self.running = asyncio.create_task(sandbox.run(command, self._hear, self._hear_error))

    def send(self, **message: object) -> None:
        self._outbox.put_nowait(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def hang_up(self) -> None:
        """End its input, which is how MCP asks a server to stop."""
        self._outbox.put_nowait(b"")

    async def ask(self, method: str, **params: object) -> dict[str, Any]:
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self.send(id=number, method=method, params=params)
        try:
            await asyncio.wait([answer, self.running], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._waiting[number]
        if not answer.done():
            raise McpEnded(f"it has ended: {self.last_words()}")
        if not isinstance(result := answer.result().get("result"), dict):
            raise McpError(shorten(json.dumps(answer.result().get("error")), 1000))
        return result

    def last_words(self) -> str:
        """Of one that has ended. If its sandbox failed, this raises that fault."""
        if self.running.cancelled():
            return last_lines(self._stderr)
        try:
            ended = self.running.result()
        except FileError as error:
            return str(error)
        if ended.breach:
            return f"it was stopped at its {ended.breach.replace('_', ' ')}"
        return last_lines(self._stderr) or f"without a word, and with exit status {ended.code}"

    async def greet(self) -> list[Any]:
        """Returns its tools, as it describes them."""
        us = {"name": "worktrial", "version": own_version()}
        await self.ask("initialize", protocolVersion=_PROTOCOL, capabilities={}, clientInfo=us)
        self.send(method="notifications/initialized")
        tools: list[Any] = []
        onward: dict[str, Any] = {}
        for _ in range(_MAX_PAGES):
            page = await self.ask("tools/list", **onward)
            if not isinstance(page.get("tools"), list):
                raise McpError("its answer to tools/list has no list of tools")
            tools += page["tools"]
            if not page.get("nextCursor"):
                break
            onward = {"cursor": page["nextCursor"]}
        return tools

    async def _stdin(self) -> AsyncIterator[bytes]:
        while line := await self._outbox.get():
            yield line

    def _hear(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._unread = self._unread + end, bytearray()
            with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
                self._take(json.loads(line))
        self._unread += rest
        if len(self._unread) > _MAX_MESSAGE:
            self._stderr = b"it sent a message that is too large"
            self.running.cancel()

    def _take(self, message: dict[str, Any]) -> None:
        if "method" not in message:
            if not (answer := self._waiting[message["id"]]).done():
                answer.set_result(message)
        elif message["method"] == "ping" and self._outbox.empty():
            self.send(id=message["id"], result={})

    def _hear_error(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[-4000:]
