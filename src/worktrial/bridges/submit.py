"""The `submit` tool, and the command of the same name that calls it."""

import shlex
from collections.abc import Awaitable, Callable

from worktrial.bridges.server import BridgeServer
from worktrial.core.sandbox import Command, Sandbox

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
    """Returns the variables that put it on the agent's PATH."""
    env = sandbox.machine.env
    folder = f"{env['HOME']}/.worktrial/bin"
    await sandbox.files.make_folder(folder)
    python, source = sandbox.platform.python, _COMMAND % url
    if sandbox.platform.system == "windows":
        await sandbox.files.write(f"{folder}/submit.py", source.encode())
        script = f'@"{python.replace("%", "%%")}" -I -S "%~dp0submit.py" %*\r\n'
        await sandbox.files.write(f"{folder}/submit.cmd", script.encode())
        return {"PATH": f"{folder};{env['PATH']}"}
    script = f'#!/bin/sh\nexec {shlex.join([python, "-I", "-S", "-c", source])} "$@"\n'
    await sandbox.files.write(f"{folder}/submit", script.encode())
    await sandbox.run(Command(["chmod", "+x", f"{folder}/submit"]))
    return {"PATH": f"{folder}:{env['PATH']}"}
