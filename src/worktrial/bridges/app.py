"""Offers a task's app to an agent: by MCP, by plain HTTP, and as the `tool` command."""

import json
from collections.abc import Sequence
from typing import Any

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, TextContent
from mcp.types import Tool as McpTool

from worktrial.bridges.command import install_command
from worktrial.bridges.server import BridgeServer
from worktrial.core.app import CallTool, Tool
from worktrial.core.sandbox import Sandbox

# It is started for every call, and importing urllib would take several times as long as the rest.
_COMMAND = """\
import _socket, sys
port, path = %r
if len(sys.argv) > 3:
    sys.exit("Write tool NAME 'JSON', with the arguments in quotes. `tool` alone lists the tools.")
name, given = (*sys.argv[1:], "", "")[:2]
name = "" if name in ("-h", "--help") else name
body = sys.stdin.buffer.read() if given == "-" else given.encode(errors="replace")
name = "".join("%%%%%%02X" %% byte for byte in name.encode(errors="replace"))
head = f"POST {path}/{name} HTTP/1.0\\r\\nContent-Length: {len(body)}\\r\\n\\r\\n"
server = _socket.socket()
server.connect(("127.0.0.1", port))
server.sendall(head.encode() + body)
head, _, text = b"".join(iter(lambda: server.recv(65536), b"")).partition(b"\\r\\n\\r\\n")
sys.stdout.buffer.write(text + b"\\n")
sys.exit(head.split()[1:2] != [b"200"])
"""
# The usual call, in a fraction of the time that Python takes to start.
_IN_BASH = r"""LC_ALL=C
if [[ $# = 2 && $1 =~ ^[A-Za-z0-9_]+$ && $2 != - ]] &&
    { exec 3<> /dev/tcp/127.0.0.1/%d; } 2> /dev/null; then
    printf -v request 'POST %s/%%s HTTP/1.0\r\nContent-Length: %%d\r\n\r\n%%s' "$1" "${#2}" "$2"
    echo -n "$request" >&3
    read -r _ status _ <&3
    while read -r line <&3 && [[ ${#line} -gt 1 ]]; do :; done
    IFS= read -r -N 1000000 text <&3
    printf '%%s\n' "$text"
    [[ $status = 200 ]]; exit
fi
"""


class AppBridge(BridgeServer):
    def __init__(self, tools: Sequence[Tool], call: CallTool) -> None:
        super().__init__("app", ())
        self._tools, self._pass_on = tools, call

    async def list_tools(self) -> list[McpTool]:
        return [
            McpTool(name=tool.name, description=tool.description, input_schema=tool.schema)
            for tool in self._tools
        ]

    async def _call(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None
    ) -> CallToolResult:
        result = await self._pass_on(name, arguments)
        content = TextContent(type="text", text=result.text)
        return CallToolResult(content=[content], is_error=result.is_error)

    async def answer_plainly(self, name: str, body: bytes) -> tuple[int, str]:
        """The status and the text, for a request to the bridge's URL with /NAME after it."""
        if not name:
            listed = [
                {"name": tool.name, "description": tool.description, "parameters": tool.schema}
                for tool in self._tools
            ]
            return 200, json.dumps(listed, ensure_ascii=False, indent=1)
        try:
            arguments = json.loads(body.strip() or b"{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return 400, 'The arguments should be one JSON object, such as {"order": "A1"}.'
        result = await self._pass_on(name, arguments)
        return 400 if result.is_error else 200, result.text


async def install_tool_command(sandbox: Sandbox, port: int, path: str) -> dict[str, str]:
    return await install_command(
        sandbox, "tool", _COMMAND % ((port, path),), _IN_BASH % (port, path)
    )
