"""Receives spans by OTLP over HTTP, and gives each to the one turn whose trace it is in."""

import asyncio
import contextlib
import os
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

from aiohttp import web

from worktrial.plugins import InputError
from worktrial.plugins.agents import serve
from worktrial.plugins.text import MB

if TYPE_CHECKING:
    from worktrial.contrib.services.spans import Span

MAX_SPANS, MAX_SIZE = 20_000, 64 * MB  # For one turn.
_PROTOBUF = ("application/x-protobuf", "application/protobuf")
_SETTLE = 0.05  # Seconds. An exporter that sends each span alone may send them out of order.
_UNTRACED = 0.25  # Seconds of a turn that its spans need not cover. No model call is so short.


class Trace:
    """The spans of one request."""

    def __init__(self, trace_id: str) -> None:
        self.id, self._parent = trace_id, secrets.token_hex(8)
        self.traceparent = f"00-{trace_id}-{self._parent}-01"
        self.untraced = _UNTRACED
        self._spans: dict[tuple[str, str], Span] = {}  # A batch that is sent again adds nothing.
        self._size = 0
        self._overflowed = False
        self._began, self._last_arrival = time.monotonic(), 0.0
        self._arrived = asyncio.Event()

    @property
    def spans(self) -> list["Span"]:
        return list(self._spans.values())

    def add(self, span: "Span") -> None:
        if (span.trace, span.id) in self._spans:
            return
        if len(self._spans) >= MAX_SPANS or self._size + span.size > MAX_SIZE:
            self._overflowed = True
        else:
            self._spans[span.trace, span.id] = span
            self._size += span.size
        self._last_arrival = time.monotonic()
        self._arrived.set()

    @property
    def lacks_spans(self) -> bool:
        """A span is sent when it ends, so one whose parent has not come shows that more is due."""
        return self._overflowed or any(not span.is_entry for span in self._orphans())

    def _orphans(self) -> Iterator["Span"]:
        for span in self._spans.values():
            if (
                span.parent not in ("", self._parent)
                and (span.trace, span.parent) not in self._spans
            ):
                yield span

    async def wait_until_whole(self, seconds: float, *, expects_genai: bool) -> None:
        replied = time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self._overflowed:
                    self._arrived.clear()
                    if not self._is_whole(replied, expects_genai):
                        await self._arrived.wait()
                        continue
                    await asyncio.sleep(_SETTLE)
                    if not self._arrived.is_set():
                        return

    def _is_whole(self, replied: float, expects_genai: bool) -> bool:
        spans = self._spans.values()
        if not any(span.attributes or not expects_genai for span in spans) or self.lacks_spans:
            return False
        # No span need enclose the others. Then an early batch looks whole, though the work went on.
        covered = max(span.end for span in spans) - min(span.start for span in spans)
        return self._last_arrival >= replied or covered >= replied - self._began - self.untraced


class Receiver:
    def __init__(self) -> None:
        from worktrial.contrib.services.spans import read_export  # Protobuf is slow to import.

        self._read = read_export
        self.port = 0
        self.strays = 0  # Spans in traces that no turn began.
        self.late = 0  # GenAI spans of turns that were over.
        self._open: dict[str, Trace] = {}
        self._prefix = secrets.token_hex(4)  # By which the trace of a turn that is over is known.

    @contextlib.contextmanager
    def trace(self) -> Iterator[Trace]:
        trace = Trace(self._prefix + secrets.token_hex(12))
        self._open[trace.id] = trace
        try:
            yield trace
        finally:
            del self._open[trace.id]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if request.method != "POST":
            return web.Response(status=405, headers={"allow": "POST"})
        is_json = request.content_type == "application/json"
        if not is_json and request.content_type not in _PROTOBUF:
            return web.Response(status=415, text="Send OTLP, as protobuf or as JSON.")
        body = await request.read()
        # One variable sends all signals here, and an exporter that is refused fills its log.
        if not request.path.endswith(("/v1/metrics", "/v1/logs")):
            encoding = request.headers.get("content-encoding", "").lower()
            try:
                spans = await asyncio.to_thread(
                    self._read, body, is_json=is_json, encoding=encoding
                )
            except ValueError as error:
                return web.Response(status=400, text=f"This is not an export of spans: {error}")
            self._route(spans, addressed=request.path.split("/")[1])
        return web.Response(body=b"{}" if is_json else b"", content_type=request.content_type)

    def _route(self, spans: list["Span"], addressed: str) -> None:
        """A batch that is sent to one turn's URL may hold other turns' spans too."""
        for span in spans:
            is_ours = span.trace.startswith(self._prefix)
            if trace := self._open.get(span.trace if is_ours else addressed):
                trace.add(span)
            elif is_ours or addressed.startswith(self._prefix):
                self.late += bool(span.attributes)
            else:
                self.strays += 1


# Two agents may name one port, as when both services export to 4318.
_Address = tuple[asyncio.AbstractEventLoop, str, int]
_shared: dict[_Address, tuple[Receiver, contextlib.AsyncExitStack]] = {}
_users: Counter[_Address] = Counter()


@contextlib.asynccontextmanager
async def open_receiver(host: str, port: int) -> AsyncIterator[Receiver]:
    address = (asyncio.get_running_loop(), host, port)
    is_first = address not in _shared
    receiver, stack = _shared.setdefault(address, (Receiver(), contextlib.AsyncExitStack()))
    _users[address] += 1
    try:
        if is_first:
            try:
                receiver.port = await stack.enter_async_context(serve(receiver.handle, host, port))
            except OSError as error:
                why = (
                    os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                )
                raise InputError(
                    f"traces: cannot listen for spans at {host}, port {port}: {why}. "
                    "Stop what has the port, or name another here and in the service's exporter."
                ) from None
        yield receiver
    finally:
        _users[address] -= 1
        if not _users[address]:
            del _users[address], _shared[address]
            await stack.aclose()
