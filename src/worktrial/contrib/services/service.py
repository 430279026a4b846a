"""What `http` and `a2a` share: a turn that outlasts outages, with its session, spans and usage."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from worktrial.contrib.services.connection import Connection
from worktrial.contrib.services.endpoint import Endpoint
from worktrial.contrib.services.files import File, has_files, read_files
from worktrial.contrib.services.outages import Outages, Unavailable
from worktrial.contrib.services.receiver import Trace, open_receiver
from worktrial.contrib.services.tracing import TRACES_HEADER, Tracing, record, trace_settings
from worktrial.contrib.services.usage import UsagePaths, counted_once
from worktrial.plugins import (
    AgentCrashed,
    AgentSettings,
    Fault,
    Reported,
    ResponderContext,
    Settings,
    Turn,
    TurnContext,
)


class ServiceSettings(Settings):
    send_files: bool = True  # False for a service that has the tasks' files already.


class Description:
    """A service as the experiment describes it. Raises a `SettingError` for what is wrong."""

    def __init__(self, agent: AgentSettings, in_url: tuple[str, ...] = ()) -> None:
        self.name = agent.name or agent.harness
        self.endpoint = Endpoint(agent, in_url)
        self.usage = UsagePaths(agent.usage)
        self.traces = trace_settings(agent.traces)


@dataclass
class Call:
    """One attempt at a turn."""

    turn: Turn
    context: TurnContext
    files: Sequence[File]
    values: dict[str, str]  # Of the placeholders that are the same for every harness.
    trace: Trace | None = None
    sent: list[str] = field(default_factory=list)  # Messages that are not the turn's own words.
    documents: Sequence[Any] = ()  # The JSON of the answer, in which `usage` is looked for.

    @property
    def is_first(self) -> bool:
        return is_first(self.turn)

    @property
    def trace_headers(self) -> dict[str, str]:
        if self.trace is None:
            return {}
        return {"traceparent": self.trace.traceparent, TRACES_HEADER: self.values["traces_url"]}


Exchange = Callable[[Call], Awaitable[str]]


def is_first(turn: Turn) -> bool:
    return all(message["role"] != "assistant" for message in turn.messages)


class Service:
    """For as long as a run lasts."""

    def __init__(self, described: Description, context: ResponderContext) -> None:
        self._described, self._context = described, context
        self._told: set[str] = set()
        self._renamed: dict[str, str] = {}  # Sessions that had to begin again.
        self.tracing: Tracing | None = None
        self.connection = Connection(described.endpoint, context.mask)
        self.outages = Outages(self.notify)

    def notify(self, message: str) -> None:
        """Once, however many trials find the same."""
        if message not in self._told:
            self._told.add(message)
            self._context.notify(f"{self._described.name}: {message}")

    async def respond(
        self,
        turn: Turn,
        context: TurnContext,
        exchange: Exchange,
        *,
        send_files: bool,
        has_state: bool,
    ) -> str:
        files: list[File] = []
        if send_files and has_files(turn.input):
            with context.clock.stopped():
                files = await asyncio.to_thread(read_files, turn.input)

        async def attempt() -> str:
            session = self._renamed.get(turn.session, turn.session)
            try:
                return await self._observed(
                    Call(turn, context, files, {"session": session}), exchange
                )
            except Unavailable as failure:
                # The service may remember the message, and must not be given it twice.
                if failure.was_heard and has_state:
                    if not is_first(turn):
                        raise Fault("service", str(failure)) from None
                    fresh = uuid.uuid4()
                    self._renamed[turn.session] = str(fresh) if "-" in session else fresh.hex
                raise

        return await self.outages.outlast(context.clock, attempt)

    async def _observed(self, call: Call, exchange: Exchange) -> str:
        with contextlib.ExitStack() as stack:
            if self.tracing:
                call.trace = stack.enter_context(self.tracing.begin())
                call.values |= self.tracing.values_for(call.trace)
            try:
                reply = await exchange(call)
            except AgentCrashed:
                await self._finish(call, has_crashed=True)
                raise
            except asyncio.CancelledError:
                self._record(call, has_ended=False)
                raise
            await self._finish(call, has_crashed=False)
            return reply.encode(errors="replace").decode()  # JSON can spell half a character.

    async def _finish(self, call: Call, *, has_crashed: bool) -> None:
        if self.tracing and call.trace:
            await self.tracing.wait_for(call.trace, call.context, has_crashed=has_crashed)
        in_reply = self._record(call, has_ended=True)
        if in_reply and not has_crashed and (paths := self._described.usage.missing_from(in_reply)):
            self.notify(f"a response has no number at {', '.join(paths)}. Check `usage`.")

    def _record(self, call: Call, *, has_ended: bool) -> Reported | None:
        in_reply, in_spans = self._described.usage.read(call.documents), []
        if call.trace:
            said = [call.turn.message, *call.sent, *(m["content"] for m in call.turn.messages)]
            in_spans = record(
                call.trace, call.context, said, is_first=call.is_first, has_ended=has_ended
            )
        for reported in counted_once(in_reply, in_spans):
            call.context.report(reported)
        return in_reply


@contextlib.asynccontextmanager
async def open_service(described: Description, context: ResponderContext) -> AsyncIterator[Service]:
    """It does not call the service: one that is down leaves trials missing, and refuses no run."""
    async with contextlib.AsyncExitStack() as stack:
        service = Service(described, context)
        stack.push_async_callback(service.connection.close)
        if traces := described.traces:
            receiver = await stack.enter_async_context(open_receiver(traces.host, traces.port))
            service.tracing = Tracing(traces, receiver, service.notify)
        yield service
