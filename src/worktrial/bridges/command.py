"""A command in the sandbox, by which an agent that has no MCP calls a bridge."""

import shlex

from worktrial.core.sandbox import Command, Sandbox


async def install_command(sandbox: Sandbox, name: str, source: str) -> dict[str, str]:
    """`source` is a Python program. Returns the variables that put it on the agent's PATH."""
    env = sandbox.machine.env
    folder = f"{env['HOME']}/.worktrial/bin"
    await sandbox.files.make_folder(folder)
    python = sandbox.platform.python
    if sandbox.platform.system == "windows":
        await sandbox.files.write(f"{folder}/{name}.py", source.encode())
        script = f'@"{python.replace("%", "%%")}" -I -S "%~dp0{name}.py" %*\r\n'
        await sandbox.files.write(f"{folder}/{name}.cmd", script.encode())
        return {"PATH": f"{folder};{env['PATH']}"}
    script = f'#!/bin/sh\nexec {shlex.join([python, "-I", "-S", "-c", source])} "$@"\n'
    await sandbox.files.write(f"{folder}/{name}", script.encode())
    await sandbox.run(Command(["chmod", "+x", f"{folder}/{name}"]))
    return {"PATH": f"{folder}:{env['PATH']}"}
