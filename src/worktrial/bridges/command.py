"""A command in the sandbox, by which an agent that has no MCP calls a bridge."""

import shlex

from worktrial.core.sandbox import Command, Sandbox


async def install_command(
    sandbox: Sandbox, name: str, source: str, in_bash: str = ""
) -> dict[str, str]:
    """Returns the variables that put it on the agent's PATH.

    `source` is a Python program. Where there is a bash, `in_bash` runs first, and may exit.
    """
    env = sandbox.machine.env
    folder = f"{env['HOME']}/.worktrial/bin"
    await sandbox.files.make_folder(folder)
    python = sandbox.platform.python
    if sandbox.platform.system == "windows":
        await sandbox.files.write(f"{folder}/{name}.py", source.encode())
        script = f'@"{python.replace("%", "%%")}" -I -S "%~dp0{name}.py" %*\r\n'
        await sandbox.files.write(f"{folder}/{name}.cmd", script.encode())
        return {"PATH": f"{folder};{env['PATH']}"}
    has_bash = in_bash and sandbox.platform.shell[0] == "bash"
    start = f"#!/usr/bin/env bash\n{in_bash}" if has_bash else "#!/bin/sh\n"
    script = f'{start}exec {shlex.join([python, "-I", "-S", "-c", source])} "$@"\n'
    await sandbox.files.write(f"{folder}/{name}", script.encode())
    await sandbox.run(Command(["chmod", "+x", f"{folder}/{name}"]))
    return {"PATH": f"{folder}:{env['PATH']}"}
