"""Which tools the main agent and its sub-agents are offered."""

import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import get_args

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, ImageContent, TextContent
from pydantic import BaseModel, Field
from pydantic_ai.messages import BinaryContent, ToolCallPart

from worktrial.contrib.builtin_agent import prompts
from worktrial.contrib.builtin_agent.agent import Agent, Toolbox
from worktrial.contrib.builtin_agent.model import Model, ModelFailure
from worktrial.contrib.builtin_agent.settings import AgentInput
from worktrial.contrib.builtin_agent.tools import Notes, Result, Tool
from worktrial.plugins.agents import Bridge
from worktrial.plugins.text import suggest

# Names that `tools:` may hold although this trial has no such tool.
_NOT_IN_EVERY_TRIAL = {
    *("submit", "app", "desktop", "screenshot", "get_screen_size", "cursor_position", "wait"),
    *("key", "key_down", "key_up", "hold_key", "type"),
    *("click", "drag", "scroll", "mouse_move", "mouse_down", "mouse_up"),
}
_MAX_IMAGE = 5_000_000  # In base64. Anthropic refuses a request that holds a larger one.


class UnknownTool(Exception):
    """The settings name a tool that does not exist. Going on would measure something else."""


class Delegation(BaseModel):
    task: str = Field(min_length=1, description="All that it needs to know, and what to report.")


def main_tools(bridged: list[Tool], model: Model, given: AgentInput) -> Toolbox:
    async def delegate(call: ToolCallPart) -> Result:
        task = Delegation.model_validate(call.args_as_dict()).task
        # Submissions are counted and may end the trial, so they are the main agent's to make.
        tools = _toolbox([tool for tool in bridged if tool.bridge != "submit"], model, given)
        subagent = Agent(model.under(call.tool_call_id), tools, task, given.cwd)
        try:
            return Result(await subagent.run(given.settings.max_subagent_steps))
        except ModelFailure as failure:
            return Result(f"The sub-agent failed: {failure}", failed=True)

    own = Tool("delegate", prompts.DELEGATE_TOOL, Delegation.model_json_schema(), delegate)
    known = {"shell", "note", own.name, *(tool.name for tool in bridged), *_NOT_IN_EVERY_TRIAL}
    for name in given.settings.tools or ():
        if name not in known:
            mend = suggest(name, known - _NOT_IN_EVERY_TRIAL | {"desktop", "submit"})
            raise UnknownTool(f"settings.tools: there is no tool '{name}'. {mend}")
    return _toolbox([*bridged, own], model, given)


def _toolbox(tools: list[Tool], model: Model, given: AgentInput) -> Toolbox:
    notes, wanted = Notes(model.window), given.settings.tools
    offered = {
        tool.name: tool
        for tool in [*tools, notes.tool()]
        if wanted is None or tool.name in wanted or tool.bridge in (*wanted, "app")
    }
    return Toolbox(offered, notes)


@asynccontextmanager
async def tools_of(bridge: str, url: str) -> AsyncIterator[list[Tool]]:
    # A command takes as long as the model allows it. And a connection is not used twice, because
    # the bridge may close an idle one just as a call, which cannot be repeated, sets out on it.
    http = httpx2.AsyncClient(
        timeout=None, limits=httpx2.Limits(max_keepalive_connections=0), trust_env=False
    )
    transport = streamable_http_client(url, http_client=http, max_sse_event_size=None)
    # A task's own tool may be called as one of ours is.
    prefix = "" if bridge in get_args(Bridge) and bridge != "app" else f"{bridge}_"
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
