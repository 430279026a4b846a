"""Calls a bridge's tools over HTTP, with the SDK's own client."""

import asyncio
import contextlib

from mcp import Client

from worktrial.core.sandbox import MachineSpec
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.local import LocalProvider


def local_sandbox():
    return open_sandbox(LocalProvider(), MachineSpec())


class Tools:
    def __init__(self, client):
        self.client = client

    async def result(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result

    async def __call__(self, tool, **arguments):
        return (await self.result(tool, **arguments)).content[0].text

    async def error(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    async def run(self, command, **more):
        return (await self.result("run_command", command=command, **more)).structured_content

    async def stdout(self, command):
        ended = await self.run(command)
        assert ended["exit_code"] == 0, ended
        return ended["stdout"]

    async def parameters(self):
        """Each tool's parameters, the optional ones marked with ?. Checks that they are plain."""
        found = {}
        for tool in (await self.client.list_tools()).tools:
            schema = tool.input_schema
            for word in ("$ref", "anyOf", "prefixItems", "exclusiveM", "None", "null"):
                assert word not in str(schema), tool.name
            assert tool.description
            assert all("type" in parameter for parameter in schema["properties"].values())
            required = schema.get("required", [])
            names = [name + "?" * (name not in required) for name in schema["properties"]]
            found[tool.name] = " ".join(names)
        return found


@contextlib.asynccontextmanager
async def connected(host, server, **options):
    async with (
        host.serve(server) as path,
        Client(f"http://127.0.0.1:{host.port}{path}", **options) as client,
    ):
        yield Tools(client)


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.02)
