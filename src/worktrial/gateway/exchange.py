"""Relays one model call: passes the bytes on as they come, and reads the usage from them."""

import contextlib
import json
import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager

import aiohttp
from aiohttp import web

from worktrial.core.records import Usage
from worktrial.core.text import shorten
from worktrial.core.units import MB
from worktrial.gateway.meter import BYTES_PER_TOKEN, Meter, outcome_of_error
from worktrial.gateway.upstream import SHORTEST_KEY
from worktrial.gateway.wire import Json, StreamedReply, Wire, as_object, as_text, parse_object

MOST_REPLY = 64 * MB
SCRIPTED_HEADER = "x-worktrial-scripted"
_PASSED_DOWN = re.compile(r"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id", re.I)
_EVENT_END = re.compile(rb"\r?\n\r?\n")


def refusal(status: int, message: str, *, retry: bool = False) -> web.Response:
    """An error in a shape that the clients of both APIs can read."""
    error = {"type": "api_error" if retry else "invalid_request_error", "message": message}
    headers = {"x-should-retry": str(retry).lower()}
    return web.json_response({"type": "error", "error": error}, status=status, headers=headers)


def without_key(data: bytes, key: str) -> bytes:
    """A server may quote the key in an error."""
    return data.replace(key.encode(), b"[key removed]") if len(key) >= SHORTEST_KEY else data


async def read_whole(reply: aiohttp.ClientResponse, key: str) -> web.Response:
    body = bytearray()
    async for data in _bounded(reply):
        body += data
    content = without_key(bytes(body), key)
    return web.Response(status=reply.status, body=content, headers=_headers(reply, key))


class Exchange:
    def __init__(self, wire: Wire, meter: Meter, request: Json, size: int) -> None:
        self._wire = wire
        self._meter = meter
        self._request = request
        self._key = meter.upstream.key
        self._call = meter.begin(wire.name, request, size)
        self._stream: StreamedReply | None = None
        self._settled = False

    async def relay(
        self, sending: AbstractAsyncContextManager[aiohttp.ClientResponse], agent: web.Request
    ) -> web.StreamResponse:
        """`sending` is the request to the server, not yet entered."""
        try:
            async with sending as reply:
                self._note(status=reply.status, scripted=SCRIPTED_HEADER in reply.headers)
                if reply.status == 200 and reply.content_type == "text/event-stream":
                    return await self._relay_stream(reply, agent)
                return self._settle_whole(await read_whole(reply, self._key))
        except (aiohttp.ClientError, TimeoutError) as error:
            message = self._describe(error)
            if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                self._note(usage=Usage(), estimated=False)  # It never arrived.
            self._settle({}, outcome="failed", error=message)
            return refusal(502, message, retry=True)
        finally:
            self._settle_cut_short(outcome="unfinished")

    def _settle_whole(self, response: web.Response) -> web.Response:
        assert isinstance(response.body, bytes)
        reply = parse_object(response.body)
        if response.status == 200 and reply and not reply.get("error"):
            self._settle_answered(reply)
            return response
        message = _error_in(reply) or shorten(response.body[:900].decode(errors="replace"), 300)
        outcome = outcome_of_error(response.status, message, self._meter.answered)
        error = f"HTTP {response.status}: {message}"
        self._settle(reply, outcome=outcome, error=error, usage=Usage(), estimated=False)
        return response

    async def _relay_stream(
        self, reply: aiohttp.ClientResponse, agent: web.Request
    ) -> web.StreamResponse:
        self._stream = stream = self._wire.streamed_reply(self._request)
        response = web.StreamResponse(headers=_headers(reply, self._key))
        problem = "the stream ended early"
        # If the agent hangs up, read on: the call is paid for, and its usage comes last.
        with contextlib.suppress(ConnectionError):
            await response.prepare(agent)
        try:
            async for raw in _events(reply):
                event = without_key(raw, self._key)
                wanted = stream.add(_data_of(event))
                # Before the agent sees the end, so that its next call meets the new total.
                if stream.complete and not self._settled and not _error_in(stream.body()):
                    self._settle_answered(stream.body())
                if wanted:
                    with contextlib.suppress(ConnectionError):
                        await response.write(event)
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = f"the stream broke: {self._describe(error)}"
            if not stream.complete and agent.transport is not None:
                agent.transport.close()  # The agent should see it break too.
        self._settle_cut_short(outcome="failed", error=_error_in(stream.body()) or problem)
        return response

    def _settle_answered(self, reply: Json) -> None:
        usage = self._wire.usage(reply)
        counts = {"usage": usage or self._estimate(reply), "estimated": usage is None}
        self._settle(reply, outcome="answered", **counts)

    def _settle_cut_short(self, **facts: object) -> None:
        if not self._settled:
            reply = self._stream.body() if self._stream else {}
            self._settle(reply, usage=self._estimate(reply), **facts)

    def _estimate(self, reply: Json) -> Usage:
        known = self._wire.usage(reply) or self._call.usage
        step = self._wire.step(reply)
        written = len(step.message) + len(step.reasoning)
        written += sum(len(json.dumps(call.arguments)) for call in step.tool_calls)
        return known.model_copy(update={"output": max(known.output, written // BYTES_PER_TOKEN)})

    def _settle(self, reply: Json, **facts: object) -> None:
        if not self._settled:
            self._settled = True
            self._note(**facts)
            self._meter.settle(self._call, reply)

    def _note(self, **facts: object) -> None:
        self._call = self._call.model_copy(update=facts)

    def _describe(self, error: Exception) -> str:
        return without_key(f"{type(error).__name__}: {error}".encode(), self._key).decode()


def _error_in(reply: Json) -> str:
    if not (error := reply.get("error")):
        return ""
    return shorten(as_text(as_object(error).get("message")) or json.dumps(error), 300)


def _headers(reply: aiohttp.ClientResponse, key: str) -> dict[str, str]:
    return {
        name: value
        for name, value in reply.headers.items()
        if _PASSED_DOWN.fullmatch(name) and not (len(key) >= SHORTEST_KEY and key in value)
    }


async def _bounded(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    async for data in reply.content.iter_any():
        size += len(data)
        if size > MOST_REPLY:
            raise aiohttp.ClientPayloadError("the reply is too large")
        yield data


async def _events(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Whole server-sent events, each with its blank line, however the network split them."""
    pending = bytearray()
    async for data in _bounded(reply):
        searched = max(0, len(pending) - 3)
        pending += data
        while end := _EVENT_END.search(pending, searched):
            event, searched = bytes(pending[: end.end()]), 0
            del pending[: len(event)]
            yield event
    if pending:
        yield bytes(pending)


def _data_of(event: bytes) -> str:
    lines = [line[5:] for line in event.splitlines() if line.startswith(b"data:")]
    return b"\n".join(lines).decode(errors="replace")
