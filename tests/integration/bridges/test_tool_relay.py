"""A task's MCP servers reach an agent as bridges. The servers here are the SDK's own."""

import asyncio
import socket
import sys

import pytest
from mcp import Client

from worktrial.bridges.relay import named, relay_to
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, MachineSpec
from worktrial.core.task import ToolServer
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.process import ProcessProvider

pytestmark = pytest.mark.anyio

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


@pytest.fixture
async def sandbox():
    async with open_sandbox(ProcessProvider(), MachineSpec()) as opened:
        yield opened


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


@pytest.mark.parametrize(
    ("argv", "why"),
    [
        (["no-such-program"], "No such file"),
        (["sh", "-c", "echo '[1]'; echo not JSON; echo no database >&2"], "no database"),
        (["cat", "/dev/zero"], "too large"),
    ],
)
async def test_a_server_that_does_not_answer_is_the_tasks_fault(sandbox, argv, why):
    with pytest.raises(Fault, match=why) as caught:
        async with relay_to("shop", ToolServer("shop", "stdio", argv), sandbox, patient=True):
            pass
    assert caught.value.kind == "task"


def test_names_are_safe_and_distinct():
    servers = [ToolServer(name, "stdio") for name in ("a.b", 'A"b', "shell", "")]
    assert [name for name, _ in named(servers)] == ["a_b", "a_b2", "shell2", "tools"]
