"""The `submit` tool, and the command of the same name that calls it."""

from collections.abc import Awaitable, Callable

from worktrial.bridges.command import install_command
from worktrial.bridges.server import BridgeServer
from worktrial.core.sandbox import Sandbox

_COMMAND = """\
import json, sys, urllib.request
if len(sys.argv) > 1:
    sys.exit("submit takes no arguments. It hands in your work as it is now.")
call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "submit"}}
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
print(json.load(opener.open(%r, json.dumps(call).encode()))["result"]["content"][0]["text"])
"""


def submit_bridge(take: Callable[[], Awaitable[str]]) -> BridgeServer:
    """`take` snapshots the agent's work, and returns the receipt."""

    async def submit() -> str:
        """Hand in your work as it is now. Save your files first."""
        return await take()

    return BridgeServer("submit", [submit])


async def install_submit_command(sandbox: Sandbox, url: str) -> dict[str, str]:
    return await install_command(sandbox, "submit", _COMMAND % url)
