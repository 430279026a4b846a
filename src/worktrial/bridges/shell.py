"""The shell bridge: commands, files, terminals and the clipboard."""

import base64
import codecs
import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Annotated

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import Field

from worktrial.bridges.context import ToolContext, exit_code
from worktrial.bridges.server import BridgeServer, methods_of, structured
from worktrial.bridges.terminals import Terminals
from worktrial.core.background import TaskSet, cancel_and_wait
from worktrial.core.sandbox import Command, Sandbox
from worktrial.core.units import KB, MB

MAX_OUTPUT = 32 * KB  # Of the start of each stream. The sandbox keeps the end as well.
MAX_TEXT = 256 * KB
MAX_BYTES = 1 * MB

Count = Annotated[int, Field(ge=0)]

# To xclip, an empty clipboard is an error.
_PASTE = """
{ why=$(xclip -selection clipboard -out 2>&1 >&3); } 3>&1 && exit
case $why in *"not available"*) ;; *) echo "$why" >&2; exit 1 ;; esac
"""
# xclip returns before the X server knows of the new owner, so a paste could get the old text.
_COPY = """
text=$(mktemp) && trap 'rm -f "$text"' EXIT && cat >"$text" || exit
xclip -selection clipboard -in "$text" >/dev/null || exit
until xclip -selection clipboard -out 2>/dev/null | cmp -s - "$text"; do sleep 0.02; done
"""
_WRITE = """
import os, sys
path, mode = sys.argv[1:]
try:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, mode) as file:
        file.write(sys.stdin.buffer.read())
except OSError as error:
    sys.exit(str(error))
"""


@contextlib.asynccontextmanager
async def shell_bridge(
    sandbox: Sandbox, cwd: str, env: Mapping[str, str]
) -> AsyncIterator[BridgeServer]:
    """Leaving the context hangs up the terminals."""
    context = ToolContext(sandbox, cwd, env)
    tools, terminals = methods_of(_Shell(context)), TaskSet()
    if sandbox.platform.system != "windows":
        tools += methods_of(_Clipboard(context)) + methods_of(Terminals(context, terminals))
    try:
        yield BridgeServer("shell", tools, shell=sandbox.platform.shell[0])
    finally:
        await cancel_and_wait(*terminals)


class _Shell:
    def __init__(self, context: ToolContext) -> None:
        self._context = context

    async def run_command(
        self, command: str, timeout: Annotated[float, Field(ge=0.1, le=3600)] = 120
    ) -> CallToolResult:
        """Run a command in a new $shell, and get its exit code and output.

        It is killed after `timeout` seconds. What it starts with & lives on once it returns.
        """
        context = self._context
        ended = await context.sandbox.run(
            Command(
                context.sandbox.platform.in_shell(command),
                context.env,
                cwd=context.cwd,
                timeout=timeout,
                max_output=MAX_OUTPUT,
            )
        )
        code = exit_code(ended)
        stdout, stderr = (data.decode(errors="replace") for data in (ended.stdout, ended.stderr))
        if ended.breach == "time_limit":
            stderr += f"\n[killed: timed out after {timeout:g} seconds]"
        elif ended.breach:
            stderr += f"\n[killed at the sandbox's {ended.breach.replace('_', ' ')}]"
        streams = {"stdout": stdout, "stderr": stderr}
        parts = [f"{name}:\n{text}" for name, text in streams.items() if text]
        return structured("\n".join([f"exit_code: {code}", *parts]), exit_code=code, **streams)

    async def read_text(self, path: str) -> str:
        """Read a UTF-8 text file."""
        return _text(await self._read(path, MAX_TEXT + 1))

    async def write_text(self, path: str, content: str) -> str:
        """Write a UTF-8 text file, replacing any that is there. Missing folders are made."""
        return await self._write(path, content.encode(errors="replace"), append=False)

    async def read_bytes(
        self, path: str, offset: Count = 0, length: Count | None = None
    ) -> list[str]:
        """Read a file as base64: `length` bytes from `offset`, or all the rest."""
        wanted = MAX_BYTES + 1 if length is None else min(length, MAX_BYTES + 1)
        data = await self._read(path, wanted, offset)
        blocks = [base64.b64encode(data[:MAX_BYTES]).decode()]
        if len(data) > MAX_BYTES:
            blocks.append(f"[cut: read on from offset {offset + MAX_BYTES}]")
        return blocks

    async def write_bytes(self, path: str, content_b64: str, append: bool = False) -> str:
        """Write base64 data to a file, or add it at the end. Missing folders are made."""
        try:
            data = base64.b64decode("".join(content_b64.split()), validate=True)
        except ValueError as error:
            raise ToolError(f"content_b64 is not base64: {error}") from None
        return await self._write(path, data, append)

    async def _read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        context = self._context
        return await context.sandbox.files.read(context.resolve(path), max_bytes, offset)

    async def _write(self, path: str, data: bytes, append: bool) -> str:
        target = self._context.resolve(path)
        python = [self._context.sandbox.platform.python, "-I", "-S", "-c", _WRITE]
        await self._context.output_of([*python, target, "ab" if append else "wb"], data)
        return f"Wrote {len(data):,} bytes to {target}."


class _Clipboard:
    def __init__(self, context: ToolContext) -> None:
        self._context = context

    async def read_clipboard(self) -> str:
        """Get the text on the desktop's clipboard."""
        return _text(await self._context.output_of(self._argv(_PASTE), most=MAX_TEXT + 1))

    async def write_clipboard(self, text: str) -> str:
        """Put text on the desktop's clipboard."""
        await self._context.output_of(self._argv(_COPY), text.encode(errors="replace"))
        return f"Copied {len(text):,} characters."

    def _argv(self, script: str) -> list[str]:
        if not self._context.env.get("DISPLAY"):
            raise ToolError("This task has no desktop, so there is no clipboard.")
        return self._context.sandbox.platform.in_shell(script)


def _text(data: bytes) -> str:
    if len(data) <= MAX_TEXT:
        return data.decode(errors="replace")
    # This decoder holds back a character that the cut has split.
    start = codecs.getincrementaldecoder("utf-8")(errors="replace").decode(data[:MAX_TEXT])
    return f"{start}\n[cut: only the first {MAX_TEXT:,} bytes are shown]"
