"""What `http` and `a2a` share: a turn that outlasts outages, with its session, spans and usage."""

import asyncio
import contextlib
import re
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from worktrial.contrib.services.app_relay import APP_HEADER, AppAddress, AppRelay, open_relay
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

_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")


class ServiceSettings(Settings):
    send_files: bool = True  # False for a service that has the tasks' files already.
    app: AppAddress | None = None  # For a service that cannot reach this machine's loopback.


class Description:
    """A service as the experiment describes it. Raises a `SettingError` for what is wrong."""

    def __init__(self, agent: AgentSettings, in_url: tuple[str, ...] = ()) -> None:
        self.name = agent.name or agent.harness
        self.endpoint = Endpoint(agent, in_url)
        self.usage = UsagePaths(agent.usage)
        self.traces = trace_settings(agent.traces)
        app = agent.settings.get("app")
        self.app = AppAddress.model_validate(app) if app else None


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
    def has_user(self) -> bool:
        return self.turn.messages[0]["role"] == "system"

    @property
    def own_headers(self) -> dict[str, str]:
        headers = {APP_HEADER: self.values["app_url"]} if self.turn.app_url else {}
        if self.trace:
            headers["traceparent"] = self.trace.traceparent
            headers[TRACES_HEADER] = self.values["traces_url"]
        return headers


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
        self.relay: AppRelay | None = None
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
                with self._app_url(turn) as url:
                    values = {"session": session, "app_url": url or ""}
                    return await self._observed(Call(turn, context, files, values), exchange)
            except Unavailable as failure:
                if (
                    failure.was_heard and turn.app_url
                ):  # It may have acted. Only a new try undoes that.
                    raise Fault("service", str(failure)) from None
                # The service may remember the message, and must not be given it twice.
                if failure.was_heard and has_state:
                    if not is_first(turn):
                        raise Fault("service", str(failure)) from None
                    fresh = uuid.uuid4()
                    self._renamed[turn.session] = str(fresh) if "-" in session else fresh.hex
                raise

        return await self.outages.outlast(context.clock, attempt)

    def _app_url(self, turn: Turn) -> contextlib.AbstractContextManager[str | None]:
        if turn.app_url and self.relay:
            return self.relay.opened(turn.app_url)
        endpoint = self._described.endpoint
        if turn.app_url and not _THIS_MACHINE.fullmatch(endpoint.url.host or ""):
            message = (
                f"{endpoint.shown} could not call the task's app, which is on this machine's "
                "loopback. Give it `settings: {app: {host: 0.0.0.0, port: 8100, url: URL}}`, "
                "with the URL by which the service reaches that port."
            )
            raise Fault("service", message, lasting=True)
        return contextlib.nullcontext(turn.app_url)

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
        if described.app:
            service.relay = await stack.enter_async_context(open_relay(described.app))
        yield service
