"""An MCP server with schemas that every client accepts, and errors that an agent can read."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from string import Template
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError, UnexpectedToolError
from mcp.types import CallToolResult, InputRequiredResult, TextContent, Tool

from worktrial.core.errors import Fault
from worktrial.core.sandbox import FileError


class BridgeServer(MCPServer):
    # Is told each call's tool, arguments and result.
    on_call: Callable[[str, dict[str, Any], dict[str, Any]], None] | None = None

    def __init__(
        self, name: str, tools: Iterable[Callable[..., Awaitable[object]]], **words: str
    ) -> None:
        """Each tool takes its name, description and parameters from its function.

        `words` fill in each `$name` in a description.
        """
        # With a log level, the SDK would configure logging for the whole process.
        super().__init__(name, log_level=None, subscriptions=False)
        for tool in tools:
            description = Template(inspect.getdoc(tool) or "").safe_substitute(words)
            self.add_tool(tool, description=description, structured_output=False)

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            parameters = tool.input_schema["properties"]
            plain = {name: _without_null(schema) for name, schema in parameters.items()}
            tool.input_schema = tool.input_schema | {"properties": plain}
        return tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        result = await self._call(name, arguments, context)
        if self.on_call is not None:
            self.on_call(f"{self.name}.{name}", arguments, result.model_dump(exclude_none=True))
        return result

    async def _call(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None
    ) -> CallToolResult | InputRequiredResult:
        try:
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            cause = error.__cause__
            known = isinstance(error, UnexpectedToolError) and isinstance(cause, Fault | FileError)
            message = f"{error}: {cause}" if known else str(error)
            return failed(message)


def methods_of(holder: object) -> list[Callable[..., Awaitable[object]]]:
    """Its public ones, in the order in which they are written. Each is a tool."""
    return [getattr(holder, name) for name in vars(type(holder)) if not name.startswith("_")]


def failed(text: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=True)


def structured(text: str, **fields: object) -> CallToolResult:
    """A result with text for models and fields for programs."""
    return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=fields)


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """Gemini rejects `anyOf` with null. A parameter that is not required says the same."""
    kinds = [kind for kind in schema.get("anyOf", []) if kind != {"type": "null"}]
    if len(kinds) == 1:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | kinds[0]
    return {key: value for key, value in schema.items() if value is not None}
