"""A task's MCP servers reach an agent as bridges, over each transport."""

import asyncio
import socket
import sys

import pytest
from mcp import Client

from worktrial.bridges.relay import relay_to
from worktrial.core.sandbox import Command, MachineSpec
from worktrial.core.task import ToolServer
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.process import ProcessProvider

pytestmark = pytest.mark.anyio


@pytest.fixture
async def sandbox():
    async with open_sandbox(ProcessProvider(), MachineSpec()) as opened:
        yield opened


SERVER = """
import os, sys
from mcp.server.mcpserver import Context, MCPServer
server = MCPServer("shop")
@server.tool()
def price(item: str, context: Context) -> str:
    request = context.request_context.request
    return f"{item} for {request.headers['x-buyer'] if request else 'anyone'}"
@server.tool()
def leave() -> str:
    os._exit(1)
server.run(sys.argv[1], **({"port": int(sys.argv[2])} if sys.argv[2:] else {}))
"""


async def listening(port):
    for _ in range(1200):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        await asyncio.sleep(0.1)


@pytest.mark.real
@pytest.mark.parametrize(
    ("transport", "path"), [("stdio", ""), ("sse", "/sse"), ("streamable-http", "/mcp")]
)
async def test_each_transport(sandbox, transport, path):
    argv = [sys.executable, "-c", SERVER, transport]
    server = ToolServer("shop", transport, argv)
    if path:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        await sandbox.run(Command(["sh", "-c", '"$@" &', "sh", *argv, str(port)]))
        await listening(port)
        url = f"http://127.0.0.1:{port}{path}"
        server = ToolServer("shop", transport, (), url, {"X-Buyer": "us"})
    async with relay_to("shop", server, sandbox, patient=True) as relay, Client(relay) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["price", "leave"]
        answer = await client.call_tool("price", {"item": "tea"})
        assert answer.content[0].text == f"tea for {'us' if path else 'anyone'}"
        assert (await client.call_tool("price", {})).is_error
        for tool in ("leave", "price"):
            answer = await asyncio.wait_for(client.call_tool(tool, {}), 60)
            assert "The server shop failed" in answer.content[0].text
