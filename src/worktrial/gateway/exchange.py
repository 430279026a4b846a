"""Relays one model call: passes the bytes on as they come, and reads the usage from them."""

import asyncio
import contextlib
import json
import re
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager

import aiohttp
from aiohttp import web

from worktrial.core.records import Call, Usage, now
from worktrial.core.text import shorten
from worktrial.core.units import MB, format_duration
from worktrial.gateway.admission import Admitted
from worktrial.gateway.backoff import MOST_WAIT, retry_after
from worktrial.gateway.blame import Blame, blame_for
from worktrial.gateway.meter import BYTES_PER_TOKEN, Meter
from worktrial.gateway.upstream import SHORTEST_KEY
from worktrial.gateway.wire import Json, StreamedReply, as_object, as_text, parse_object

MOST_REPLY = 64 * MB
SCRIPTED_HEADER = "x-worktrial-scripted"
_PASSED_DOWN = re.compile(r"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id", re.I)
_IMAGE = re.compile(rb"iVBORw0KGgo[\w+/=-]*")
_TOKENS_AN_IMAGE = 1500
_LOG_DELAY = 0.1
LAST_WORDS = 5.0  # Seconds that a server has to close a stream once its answer is complete.
_EVENT_END = re.compile(rb"\r?\n\r?\n")


def refusal(status: int, message: str, *, retry: bool = False) -> web.Response:
    """An error in a shape that the clients of every API can read."""
    kind = "api_error" if retry else "invalid_request_error"
    error = {"type": kind, "code": status, "message": message}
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
    def __init__(
        self, admitted: Admitted, meter: Meter, parent: str | None, has_worked: bool
    ) -> None:
        self.blame: Blame | None = None  # If it failed.
        self.may_retry = False  # It failed, and the agent has been sent nothing.
        self.told_to_wait: float | None = None
        self._has_worked = has_worked
        self._wire = admitted.wire
        self._meter = meter
        self._request = admitted.asked
        self._key = meter.upstream.key
        self._stream: StreamedReply | None = None
        self._logged = self._settled = False
        mapped = not admitted.asked_model.endswith(admitted.model)
        self._call = meter.begin(
            Call(
                number=0,
                api=admitted.wire.name,
                model=admitted.model,
                started=now(),
                usage=Usage(input=_estimate_input(admitted.body)),
                estimated=True,
                asked_for=shorten(admitted.asked_model, 100) if mapped else None,
                parent=parent,
            )
        )

    async def relay(
        self, sending: AbstractAsyncContextManager[aiohttp.ClientResponse], agent: web.Request
    ) -> web.StreamResponse:
        """`sending` is the request to the server, not yet entered."""
        # Logging a long conversation takes milliseconds, so it is done while the model thinks.
        logging = asyncio.get_running_loop().call_later(_LOG_DELAY, self._log_request)
        try:
            async with sending as reply:
                self._note(status=reply.status, scripted=SCRIPTED_HEADER in reply.headers)
                if reply.status == 200 and reply.content_type == "text/event-stream":
                    return await self._relay_stream(reply, agent)
                return self._settle_whole(await read_whole(reply, self._key))
        except (aiohttp.ClientError, TimeoutError) as error:
            # Unless the server had begun to answer, or was still at work, nothing is owed.
            if self._call.status != 200 and not isinstance(error, aiohttp.SocketTimeoutError):
                self._note(usage=Usage(), estimated=False)
            self._settle_failed(502, {}, self._describe(error))
            self.may_retry = True
            return refusal(502, self._describe(error), retry=True)
        finally:
            logging.cancel()
            if not self._settled:
                self._settle_stream(problem=None)

    def _settle_whole(self, response: web.Response) -> web.Response:
        assert isinstance(response.body, bytes)
        reply = parse_object(response.body)
        if response.status == 200 and reply and not reply.get("error"):
            self._settle_answered(reply)
            return response
        message = _error_in(reply) or shorten(response.body[:900].decode(errors="replace"), 300)
        # An answer that was cut short is owed for, and so keeps its estimate.
        if response.status != 200 or reply or response.body.lstrip()[:1] not in (b"", b"{"):
            self._note(usage=self._wire.usage(reply) or Usage(), estimated=False)
        self.told_to_wait = retry_after(response.headers, response.body)
        if (self.told_to_wait or 0) > MOST_WAIT:
            message += f" (it asks for a wait of {format_duration(self.told_to_wait or 0)})"
        self._settle_failed(response.status, reply, f"HTTP {response.status}: {message}")
        discouraged = response.headers.get("x-should-retry") == "false"
        self.may_retry = self.blame == "service" and response.status >= 400 and not discouraged
        return response

    async def _relay_stream(
        self, reply: aiohttp.ClientResponse, agent: web.Request
    ) -> web.StreamResponse:
        self._stream = stream = self._wire.streamed_reply(self._request)
        response = web.StreamResponse(headers=_headers(reply, self._key))
        last_events, closing = bytearray(), None
        problem = "the stream ended early"
        # If the agent hangs up, read on: the call is paid for, and its usage comes last.
        with contextlib.suppress(ConnectionError):
            await response.prepare(agent)
        try:
            async for raw in _events(reply):
                self._meter.heard = True
                self._meter.last_heard[self._call.number] = time.monotonic()
                event = without_key(raw, self._key)
                wanted = stream.add(_data_of(event))
                if wanted and stream.complete:
                    # Held until the call is settled, so that the agent's next meets the new total.
                    last_events += event
                    if closing is not None:
                        closing.cancel()
                    closing = asyncio.get_running_loop().call_later(LAST_WORDS, reply.close)
                elif wanted:
                    with contextlib.suppress(ConnectionError):
                        await response.write(event)
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = f"the stream broke: {self._describe(error)}"
            if not stream.complete and agent.transport is not None:
                agent.transport.close()  # The agent should see it break too.
        self._settle_stream(problem)
        with contextlib.suppress(ConnectionError):
            await response.write(last_events)
        return response

    def _settle_stream(self, problem: str | None) -> None:
        reply = self._stream.body() if self._stream else {}
        if self._stream and self._stream.complete and not reply.get("error"):
            self._settle_answered(reply)
            return
        self._note(usage=self._estimate(reply))
        if problem is None:
            self._settle(reply)
        else:
            self._settle_failed(200, reply, _error_in(reply) or problem)

    def _settle_answered(self, reply: Json) -> None:
        usage = self._wire.usage(reply)
        self._note(usage=usage or self._estimate(reply), estimated=usage is None)
        self._settle(reply, outcome="answered", cut_off=self._wire.is_cut_off(reply))

    def _settle_failed(self, status: int, reply: Json, error: str) -> None:
        self.blame = blame_for(status, reply, self._has_worked)
        if self.blame == "service" and (self.told_to_wait or 0) > MOST_WAIT:
            self.blame = "account"  # Every trial in the queue would meet the same.
        outcome = "rejected" if self.blame == "request" else "failed"
        self._settle(reply, outcome=outcome, error=error)

    def _log_request(self) -> None:
        if not self._logged:
            self._logged = True
            try:
                self._meter.traffic.add_request(self._call.number, self._request)
            except RecursionError:
                pass  # Nested too deeply to be worth keeping.
            except OSError as error:
                self._meter.breakdown = error

    def _estimate(self, reply: Json) -> Usage:
        known = self._wire.usage(reply) or self._call.usage
        step = self._wire.step(reply)
        written = len(step.message) + len(step.reasoning)
        written += sum(len(json.dumps(call.arguments)) for call in step.tool_calls)
        return known.model_copy(update={"output": max(known.output, written // BYTES_PER_TOKEN)})

    def _settle(self, reply: Json, **facts: object) -> None:
        if not self._settled:
            self._settled = True
            self._log_request()
            self._note(**facts)
            self._meter.settle(self._call, reply, self.blame)

    def _note(self, **facts: object) -> None:
        self._call = self._call.model_copy(update=facts)

    def _describe(self, error: Exception) -> str:
        return without_key(f"{type(error).__name__}: {error}".encode(), self._key).decode()


def _estimate_input(body: bytes) -> int:
    """An image is far fewer tokens than its bytes suggest."""
    images = _IMAGE.findall(body) if len(body) > 20_000 else []
    return (len(body) - sum(map(len, images))) // BYTES_PER_TOKEN + _TOKENS_AN_IMAGE * len(images)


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
    # Clients pass over an event that no blank line ends, or choke on half of one. If they saw
    # another stream than the meter did, the server's failure could become the agent's 0.
    last = bytes(pending)
    if parse_object(text := _data_of(last)) or text.strip() == "[DONE]":
        yield last.rstrip(b"\r\n") + (b"\r\n\r\n" if b"\r" in last else b"\n\n")
    elif parse_object(last):  # As Google ends a stream with an error.
        yield last


def _data_of(event: bytes) -> str:
    lines = [line[5:] for line in event.splitlines() if line.startswith(b"data:")]
    return b"\n".join(lines).decode(errors="replace")
