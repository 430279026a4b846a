"""Offers a task's own MCP server as a bridge, so that every harness reaches it in the same way."""

import asyncio
import contextlib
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
from worktrial.core.sandbox import Command, Sandbox
from worktrial.core.task import ToolServer
from worktrial.core.text import shorten
from worktrial.sandbox.mcp import McpConnection, McpError

_PATIENCE = 120.0  # Seconds for it to start. It may install itself first.
_TRIES = 15  # A second apart, for a side service that does not listen yet.


def _connect(sandbox: Sandbox, server: ToolServer) -> McpConnection:
    if server.transport == "stdio":
        return McpConnection(sandbox, Command(server.argv))
    connection = McpConnection(sandbox, Command(program("mcp_over_http", sandbox.platform.python)))
    connection.send(transport=server.transport, url=server.url, headers=server.headers)
    return connection


class _Relay(BridgeServer):
    def __init__(self, name: str, connection: McpConnection, tools: list[Tool]) -> None:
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
        except (McpError, Fault, ValidationError) as failure:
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
        connection = _connect(sandbox, server)
        try:
            try:
                listed = await asyncio.wait_for(connection.greet(), _PATIENCE)
                tools = ListToolsResult.model_validate({"tools": listed}).tools
            except (McpError, TimeoutError, ValidationError) as failure:
                if tries_left and isinstance(failure, McpError):
                    await asyncio.sleep(1)
                    continue
                why = shorten(str(failure), 500) or "it did not answer"
                raise Fault("task", f"the MCP server {server.name} cannot be used: {why}") from None
            yield _Relay(name, connection, tools)
            return
        finally:
            await cancel_and_wait(connection.running)
