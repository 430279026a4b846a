"""Puts a tree into a sandbox, and calls `inside/project.py` there."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from worktrial.contrib.projects.git import Trees
from worktrial.plugins import Command, FileError, Sandbox, Tree
from worktrial.plugins.host import Entry, source_of
from worktrial.plugins.text import MB, last_lines

NODE = "project-node"  # The name of a mount.
_TIME_LIMIT = 600.0


def project_in(sandbox: Sandbox) -> str:
    return f"{sandbox.machine.workspace}/project"


def command_for(sandbox: Sandbox, function: str, **arguments: Any) -> Command:
    source = source_of("contrib/projects/inside/project.py")
    argv = [sandbox.platform.python, "-I", "-S", "-c", source, function]
    request = json.dumps({"project": project_in(sandbox), **arguments}).encode()
    return Command(argv, stdin=request, cwd="/", timeout=_TIME_LIMIT, max_output=256 * MB)


async def call(sandbox: Sandbox, function: str, **arguments: Any) -> Any:
    """Raises `FileError`, which is the agent's doing once its code has run there."""
    ended = await sandbox.run(command_for(sandbox, function, **arguments))
    if ended.code:
        raise FileError(ended.breach or last_lines(ended.stderr, 1))
    try:
        return json.loads(ended.stdout or "null")
    except (ValueError, RecursionError):
        raise FileError("the list of its files is too long") from None


async def call_into(file: Path, most: int, sandbox: Sandbox, function: str, **given: Any) -> None:
    """For a function that writes a tar file, of at most so many bytes."""
    command = replace(command_for(sandbox, function, **given), max_output=most)
    with file.open("wb") as output:
        ended = await sandbox.run(command, output.write)
    if ended.code:
        raise FileError(ended.breach or last_lines(ended.stderr, 1))


async def upload(sandbox: Sandbox, archive: Path) -> str:
    status, folder = archive.stat(), sandbox.machine.env["TMPDIR"]
    entry = Entry(archive.name, archive, False, status.st_size, False, status.st_mtime_ns)
    await sandbox.files.upload(Tree(archive.parent, (entry,)), folder)
    return f"{folder}/{archive.name}"


async def put(sandbox: Sandbox, trees: Trees, tree: str) -> None:
    archive = await upload(sandbox, await asyncio.to_thread(trees.archive, tree))
    await call(sandbox, "unpack", archive=archive)


def use_venv(sandbox: Sandbox) -> None:
    """As activating it would, and as `npm run` would find the project's programs."""
    venv, env = f"{sandbox.machine.workspace}/venv", sandbox.machine.env
    path = f"{venv}/bin:{project_in(sandbox)}/node_modules/.bin:{env.get('PATH', '')}"
    path += f":{node}/bin" if (node := sandbox.machine.mounts.get(NODE)) else ""
    installing = "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "NPM_CONFIG_PREFIX"
    sandbox.add_variables({"PATH": path} | dict.fromkeys(installing, venv))
