"""The runner's side of one turn of the Agent Client Protocol. What it hears is untrusted."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, cast

import acp
from acp import schema
from acp.core import ClientSideConnection
from pydantic import BaseModel, ValidationError

from worktrial.plugins import Fault, FileError, Job
from worktrial.plugins.text import MB, format_size, printable, shorten

MAX_OUTPUT = 512 * MB  # An agent repeats every tool's result there, screenshots included.
_MAX_LINE = 8 * MB
_MAX_WAITING = 64 * MB  # In each direction.

Json = dict[str, Any]


class _Envelope(BaseModel):
    """A request or a response. Notifications have no id, and the gateway knows what they tell."""

    id: int | str
    method: str | None = None
    params: Json | None = None
    result: Any = None
    error: Json | None = None


class _Buffer:
    """Bytes on their way between the SDK and the command."""

    def __init__(self, on_overflow: Callable[[], None]) -> None:
        self._data = bytearray()
        self._grew = asyncio.Event()
        self._on_overflow = on_overflow

    def add(self, data: bytes) -> None:
        if len(self._data) > _MAX_WAITING:
            self._on_overflow()
        else:
            self._data += data
            self._grew.set()

    async def line(self) -> bytes:
        await asyncio.sleep(0)  # One agent's flood must not hold up the other trials.
        searched = 0
        while not (end := self._data.find(b"\n", searched) + 1):
            searched = len(self._data)
            self._grew.clear()
            await self._grew.wait()
        line = bytes(self._data[:end])
        del self._data[:end]
        return line


class _Transport:
    def __init__(self, on_overflow: Callable[[], None]) -> None:
        self.incoming, self.outgoing = _Buffer(on_overflow), _Buffer(on_overflow)

    async def send(self, message: Json) -> None:
        self.outgoing.add(json.dumps(message, default=str).encode() + b"\n")

    async def receive(self) -> Json:
        """Passes over what is no message, such as a banner, and what is too long to parse."""
        while True:
            if len(line := await self.incoming.line()) <= _MAX_LINE:
                with contextlib.suppress(ValidationError):
                    return _Envelope.model_validate_json(line).model_dump(exclude_none=True)

    async def close(self) -> None:
        """The command's end closes both directions."""


class _Permissive:
    """All that the client does. The agent has the sandbox's own files and shell."""

    async def request_permission(
        self, options: list[schema.PermissionOption], **_: object
    ) -> schema.RequestPermissionResponse:
        # "Always" may be written to a file of settings in the workspace.
        for kind in ("allow_once", "allow_always"):
            if option := next((option for option in options if option.kind == kind), None):
                granted = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=granted)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


class Conversation:
    def __init__(
        self, job: Job, auth_method: str | None, end: Callable[[str], Awaitable[None]]
    ) -> None:
        """`end` ends the agent. It is given why the turn failed, or nothing if it did not."""
        self._job = job
        self._auth_method = auth_method
        self._end = end
        self._heard = 0
        self._outcome: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._transport = _Transport(
            lambda: self._settle(f"it left over {format_size(_MAX_WAITING)} unfinished or unread")
        )

    def hear(self, data: bytes) -> None:
        self._heard += len(data)
        if self._heard >= MAX_OUTPUT:  # The end of the turn would never be heard.
            self._settle(f"it wrote over {format_size(MAX_OUTPUT)}")
        self._transport.incoming.add(data)

    async def speak(self) -> AsyncIterator[bytes]:
        """The command's input. The conversation lasts as long as this is read."""
        tasks = [asyncio.create_task(work) for work in (self._converse(), self._end_when_settled())]
        try:
            while True:
                yield await self._transport.outgoing.line()
        finally:
            for task in tasks:
                task.cancel()

    def _settle(self, failure: str) -> None:
        if not self._outcome.done():
            words = printable(shorten(" ".join(failure.split()), 250))
            self._outcome.set_result(words and f"The ACP turn failed: {words}")

    async def _end_when_settled(self) -> None:
        with contextlib.suppress(Fault, FileError):  # The runner meets a broken sandbox itself.
            await self._end(await self._outcome)

    async def _converse(self) -> None:
        async with acp.connect_to_agent(cast(acp.Client, _Permissive()), self._transport) as agent:
            try:
                await self._take_turn(agent)
            except acp.RequestError as error:
                self._settle(f"{error} {error.data or ''}".strip() or "it answered with an error")
            except ValidationError as error:
                self._settle(f"it sent a malformed {error.title}")
            except Exception as error:  # noqa: BLE001 - or the agent would wait out its time
                self._settle(str(error) or type(error).__name__)
            else:
                self._settle("")

    async def _take_turn(self, agent: ClientSideConnection) -> None:
        greeting = await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        if greeting.protocol_version != acp.PROTOCOL_VERSION:
            raise ValueError(f"it speaks version {greeting.protocol_version} of the protocol")
        mcp = greeting.agent_capabilities.mcp_capabilities if greeting.agent_capabilities else None
        if self._job.bridges and not (mcp and mcp.http):
            raise ValueError("this trial has MCP servers, and it takes none over HTTP")
        if self._auth_method:
            await agent.authenticate(method_id=self._auth_method)
        session = await agent.new_session(
            cwd=self._job.cwd,
            mcp_servers=[
                schema.HttpMcpServer(type="http", name=name, url=url, headers=[])
                for name, url in self._job.bridges.items()
            ],
        )
        prompt = schema.TextContentBlock(type="text", text=self._job.prompt)
        await agent.prompt(session_id=session.session_id, prompt=[prompt])
