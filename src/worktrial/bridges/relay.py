"""Offers a task's own MCP server as a bridge, so that every harness reaches it in the same way."""

import asyncio
import contextlib
import itertools
import json
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, get_args

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, ListToolsResult, Tool
from pydantic import ValidationError

from worktrial.bridges.inside import program
from worktrial.bridges.server import BridgeServer, failed
from worktrial.core.agent import Bridge
from worktrial.core.background import cancel_and_wait
from worktrial.core.errors import Fault
from worktrial.core.places import own_version
from worktrial.core.sandbox import Command, FileError, Sandbox
from worktrial.core.task import ToolServer
from worktrial.core.text import last_lines, shorten
from worktrial.core.units import MB

_PROTOCOL = "2025-06-18"
_PATIENCE = 120.0  # Seconds for it to start. It may install itself first.
_TRIES = 15  # A second apart, for a side service that does not listen yet.
_MAX_MESSAGE = 16 * MB
_MAX_PAGES = 100


class _Failed(Exception):
    pass


class _Connection:
    """JSON-RPC, a message a line. The SDK's client would hold whatever the sandbox sends."""

    def __init__(self, sandbox: Sandbox, server: ToolServer) -> None:
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._waiting: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._numbers = itertools.count(1)
        self._unread, self._stderr = bytearray(), b""
        argv = server.argv
        if server.transport != "stdio":
            argv = program("mcp_over_http", sandbox.platform.python)
            self.send(transport=server.transport, url=server.url, headers=server.headers)
        command = Command(argv, stdin=self._stdin(), max_output=None)
        self.running = asyncio.create_task(sandbox.run(command, self._hear, self._hear_error))

    def send(self, **message: object) -> None:
        self._outbox.put_nowait(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def ask(self, method: str, **params: object) -> dict[str, Any]:
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self.send(id=number, method=method, params=params)
        try:
            await asyncio.wait([answer, self.running], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._waiting[number]
        if not answer.done():
            error = None if self.running.cancelled() else self.running.exception()
            if error and not isinstance(error, FileError):
                raise error
            raise _Failed(f"it has ended: {error or last_lines(self._stderr) or 'without a word'}")
        if not isinstance(result := answer.result().get("result"), dict):
            raise _Failed(shorten(json.dumps(answer.result().get("error")), 1000))
        return result

    async def _stdin(self) -> AsyncIterator[bytes]:
        while True:
            yield await self._outbox.get()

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


class _Relay(BridgeServer):
    def __init__(self, name: str, connection: _Connection, tools: list[Tool]) -> None:
        super().__init__(name, ())
        self._connection, self._tools = connection, tools

    async def list_tools(self) -> list[Tool]:
        return self._tools

    async def _call(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None
    ) -> CallToolResult:
        try:
            answer = await self._connection.ask("tools/call", name=name, arguments=arguments)
            return CallToolResult.model_validate(answer)
        except (_Failed, Fault, ValidationError) as failure:
            return failed(f"The server {self.name} failed: {shorten(str(failure), 2000)}")


def named(servers: Sequence[ToolServer]) -> Iterator[tuple[str, ToolServer]]:
    """By names that fit every harness's settings and a variable, and that no other bridge has."""
    taken = set(get_args(Bridge))
    for server in servers:
        name = re.sub(r"[^a-z0-9]", "_", server.name.lower())[:30] or "tools"
        while name in taken:
            name += "2"
        taken.add(name)
        yield name, server


@contextlib.asynccontextmanager
async def relay_to(
    name: str, server: ToolServer, sandbox: Sandbox, patient: bool
) -> AsyncIterator[BridgeServer]:
    """One that does not answer is a `task` fault."""
    for tries_left in reversed(range(_TRIES if patient and server.url else 1)):
        connection = _Connection(sandbox, server)
        try:
            try:
                tools = await asyncio.wait_for(_greet(connection), _PATIENCE)
            except (_Failed, TimeoutError, ValidationError) as failure:
                if tries_left and isinstance(failure, _Failed):
                    await asyncio.sleep(1)
                    continue
                why = shorten(str(failure), 500) or "it did not answer"
                raise Fault("task", f"the MCP server {server.name} cannot be used: {why}") from None
            yield _Relay(name, connection, tools)
            return
        finally:
            await cancel_and_wait(connection.running)


async def _greet(connection: _Connection) -> list[Tool]:
    us = {"name": "worktrial", "version": own_version()}
    await connection.ask("initialize", protocolVersion=_PROTOCOL, capabilities={}, clientInfo=us)
    connection.send(method="notifications/initialized")
    tools: list[Tool] = []
    onward: dict[str, str] = {}
    for _ in range(_MAX_PAGES):
        page = ListToolsResult.model_validate(await connection.ask("tools/list", **onward))
        tools += page.tools
        if not page.next_cursor:
            break
        onward = {"cursor": page.next_cursor}
    return tools
