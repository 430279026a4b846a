"""An app that is an MCP server in a sandbox, with its state in a file or behind a command."""

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncIterator, Awaitable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from worktrial.core.app import AppDied, RunningApp, States, Tool, ToolResult
from worktrial.core.background import cancel_and_wait
from worktrial.core.errors import Fault, InputError
from worktrial.core.places import source_of
from worktrial.core.sandbox import Command, FileError, MachineSpec, OpenSandbox, Sandbox
from worktrial.core.settings import Limits
from worktrial.core.text import last_lines, shorten, shown
from worktrial.core.tree import Tree
from worktrial.core.units import KB, MB, format_duration, format_size
from worktrial.files import jsontext
from worktrial.files.errors import as_input_error
from worktrial.files.text import read_text
from worktrial.sandbox.mcp import McpConnection, McpEnded, McpError

MAX_STATE = 64 * MB
MAX_DEPTH = 100  # Of a state, or of a call's arguments.
CALL_TIMEOUT = 60.0
START_TIMEOUT = 120.0
_TIME_TO_SAVE = 2.0  # For a server of the user's, which may never end by itself.
_FOR_PACKAGES = (
    ". It runs in a sandbox, and not in your environment. Give the task its packages, with "
    "`image: {pip: [NAME]}`, or put them in the app's folder with `pip install --target`"
)
_DATABASES = (".db", ".sqlite", ".sqlite3")
_TABLES = """\
import json, sqlite3, sys
db = sqlite3.connect(f"file:{sys.argv[1]}?mode=rw", uri=True)
db.row_factory = sqlite3.Row
own = "type = 'table' and name not glob 'sqlite_*'"
names = db.execute(f"select name from sqlite_master where {own}")
rows = {n: db.execute('select * from "%s"' % n.replace('"', '""')) for (n,) in names.fetchall()}
print(json.dumps({name: list(map(dict, found)) for name, found in rows.items()}, default=bytes.hex))
"""

Result = TypeVar("Result")


class _Described(BaseModel):
    name: str = Field(min_length=1)
    description: str | None = None
    parameters: dict[str, Any] = Field(alias="inputSchema")


class _Part(BaseModel):
    type: str
    text: str | None = None


class _Answer(BaseModel):
    content: list[_Part] = Field(default_factory=list)
    structured: Any = Field(None, alias="structuredContent")
    is_error: bool | None = Field(None, alias="isError")


def plain_json(value: Any, depth: int = 0) -> Any:
    """A copy that any record can hold: no half characters, and NaN only as text."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {plain_json(str(key)): plain_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [plain_json(item, depth + 1) for item in value]
    if isinstance(value, float) and value - value != 0:
        return str(value)
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def read_state(path: Path) -> object:
    text = read_text(path, MAX_STATE)
    with as_input_error(path):
        jsontext.parse(text)  # It refuses what has two meanings.
    try:
        state = plain_json(json.loads(text))
    except ValueError as error:
        raise InputError(f"{shown(path)}: {error}.") from None
    if not isinstance(state, dict | list):
        raise InputError(f'{shown(path)}: should be an object, such as {{"orders": {{}}}}.')
    return state


async def alive(asking: Awaitable[Result], seconds: float) -> Result:
    """Wait for an app. That it ends, hangs or loses its sandbox is all one death."""
    try:
        async with asyncio.timeout(seconds):
            return await asking
    except TimeoutError:
        raise AppDied(f"it did not answer in {format_duration(seconds)}") from None
    except (McpEnded, Fault) as failure:
        raise AppDied(shorten(str(failure), 1000)) from None


@dataclass(frozen=True)
class ServedApp:
    files: Tree
    command: str | None = None  # None for the functions of tools.py.
    state: str = "state.json"  # In its folder.
    dump: str | None = None  # A command that prints the state, in place of that file.
    start: bytes | None = None  # What the file holds at first, as plain JSON.
    timeout: float = CALL_TIMEOUT

    @contextlib.asynccontextmanager
    async def open(self, open_sandbox: OpenSandbox, limits: Limits) -> AsyncIterator[RunningApp]:
        async with open_sandbox(MachineSpec(limits.for_grading(), self.files.size)) as sandbox:
            cwd = f"{sandbox.machine.workspace}/app"
            await sandbox.files.upload(self.files, cwd)
            if self.start is not None:
                await sandbox.files.write(f"{cwd}/{self.state}", self.start)
            own = [sandbox.platform.python, "-B", "-c", source_of("apps/inside/functions.py")]
            argv = sandbox.platform.in_shell(self.command) if self.command else own
            # So that the same calls leave the same state, even through a set.
            command = Command(argv, {"PYTHONHASHSEED": "0"}, cwd=cwd)
            app = _Running(self, sandbox, cwd, McpConnection(sandbox, command))
            try:
                await app.greet()
                yield app
            finally:
                await cancel_and_wait(app.connection.running)


@dataclass
class _Running:
    app: ServedApp
    sandbox: Sandbox
    cwd: str
    connection: McpConnection
    tools: Sequence[Tool] = ()
    _served: dict[str, _Described] = field(default_factory=dict)
    _before: Any = None

    async def greet(self) -> None:
        try:
            listed = plain_json(await alive(self.connection.greet(), START_TIMEOUT))
            described = [_Described.model_validate(tool) for tool in listed]
            is_known = self.app.command is None
            self._before = await _parse(self.app.start if is_known else await self._read_state())
        except ValidationError as error:
            flaw = error.errors()[0]
            why = f"{shorten(repr(flaw['input']), 100)}: {flaw['msg']}"
            raise Fault("app", f"the app has a tool that no model can be given: {why}") from None
        except (AppDied, McpError, ValueError) as failure:
            lacks_package = "ModuleNotFoundError" in str(failure)
            message = f"the app did not start: {failure}{_FOR_PACKAGES * lacks_package}"
            raise Fault("app", message, lasting=lacks_package) from None
        # MCP allows names, such as get.order, that the models' APIs do not.
        self._served = {re.sub(r"[^A-Za-z0-9_-]", "_", one.name)[:64]: one for one in described}
        self.tools = [
            Tool(n, one.description or "", one.parameters) for n, one in self._served.items()
        ]

    async def call(self, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        asking = self.connection.ask(
            "tools/call", name=self._served[tool.name].name, arguments=arguments
        )
        try:
            answer = _Answer.model_validate(plain_json(await alive(asking, self.app.timeout)))
        except McpError as error:
            return ToolResult(str(error), is_error=True)
        except ValueError:
            raise AppDied(f"its answer to {tool.name} is not one that MCP allows") from None
        parts = [f"[{part.type}]" if part.text is None else part.text for part in answer.content]
        if not parts and answer.structured is not None:
            parts = [json.dumps(answer.structured, ensure_ascii=False)]
        return ToolResult("\n".join(parts), bool(answer.is_error))

    async def finish(self) -> States:
        connection, is_ours = self.connection, self.app.command is None
        # Any answer shows that it has lived until now, so that its state is the last one.
        with contextlib.suppress(McpError):
            await alive(connection.ask("ping"), self.app.timeout)
        connection.hang_up()
        patience = self.app.timeout if is_ours else _TIME_TO_SAVE
        ended, _ = await asyncio.wait([connection.running], timeout=patience)
        if is_ours and (not ended or (await alive(connection.running, patience)).code):
            why = connection.last_words() if ended else "it took too long"
            raise AppDied(f"its state could not be saved: {why}")
        after = await self._read_state()
        if after is None and self._before is not None:
            raise AppDied(f"its {self.app.state} has gone")
        return States(self._before, await _parse(after))

    async def _read_state(self) -> bytes | None:
        sandbox, app = self.sandbox, self.app
        if app.dump or app.state.endswith(_DATABASES):
            tables = [sandbox.platform.python, "-I", "-c", _TABLES, app.state]
            argv = sandbox.platform.in_shell(app.dump) if app.dump else tables
            command = Command(argv, cwd=self.cwd, max_output=MAX_STATE + 1)
            ended = await alive(sandbox.run(command), app.timeout)
            if ended.code:
                raise AppDied(f"`{app.dump or app.state}` failed: {last_lines(ended.stderr)}")
            return ended.stdout.strip() or b"[]"  # As sqlite3 prints no rows.
        try:
            reading = sandbox.files.read(f"{self.cwd}/{app.state}", MAX_STATE + 1)
            return await alive(reading, app.timeout)
        except FileError:
            return None


async def _parse(state: bytes | None) -> Any:
    is_small = len(state or b"") < 64 * KB  # A thread would take longer.
    return _parsed(state) if is_small else await asyncio.to_thread(_parsed, state)


def _parsed(state: bytes | None) -> Any:
    if state is not None and len(state) > MAX_STATE:
        raise AppDied(f"its state is over {format_size(MAX_STATE)}")
    try:
        return None if state is None else plain_json(json.loads(state))
    except (ValueError, RecursionError) as error:
        raise AppDied(f"its state cannot be read as JSON: {shorten(str(error), 200)}") from None
