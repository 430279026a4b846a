"""The tools of an MCP bridge: the agent's only way to the sandbox."""

import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import get_args

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, ImageContent, TextContent
from pydantic_ai.messages import BinaryContent, ToolCallPart

from worktrial.contrib.builtin_agent.tools import Result, Tool
from worktrial.core.agent import Bridge

_MAX_IMAGE = 5_000_000  # In base64. Anthropic refuses a request that holds a larger one.


@asynccontextmanager
async def tools_of(bridge: str, url: str) -> AsyncIterator[list[Tool]]:
    # A command takes as long as the model allows it. And a connection is not used twice, because
    # the bridge may close an idle one just as a call, which cannot be repeated, sets out on it.
    http = httpx2.AsyncClient(
        timeout=None, limits=httpx2.Limits(max_keepalive_connections=0), trust_env=False
    )
    transport = streamable_http_client(url, http_client=http, max_sse_event_size=None)
    # A task's own tool may be called as one of ours is.
    prefix = "" if bridge in get_args(Bridge) else f"{bridge}_"
    async with http, Client(transport) as client:

        async def run(call: ToolCallPart) -> Result:
            try:
                name = call.tool_name.removeprefix(prefix)
                return _result(await client.call_tool(name, call.args_as_dict()))
            except MCPError as error:
                return Result(str(error), failed=True)

        listed = (await client.list_tools()).tools
        yield [
            Tool(prefix + t.name, t.description or "", t.input_schema, run, bridge) for t in listed
        ]


def _result(reply: CallToolResult) -> Result:
    texts, images = [], []
    for block in reply.content:
        if isinstance(block, TextContent):
            texts.append(block.text)
        elif isinstance(block, ImageContent) and len(block.data) <= _MAX_IMAGE:
            images.append(BinaryContent(base64.b64decode(block.data), media_type=block.mime_type))
        else:
            texts.append(f"[This {block.type} is too large, or of a kind that cannot be shown.]")
    return Result("\n".join(texts), tuple(images), reply.is_error)
