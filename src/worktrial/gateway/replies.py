"""Reads a server's reply, whole or event by event, within bounds and without its secrets."""

import re
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import web

from worktrial.core.units import MB
from worktrial.gateway.bedrock import EVENT_STREAM, as_server_sent_events
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.wire import parse_object

MAX_REPLY = 64 * MB
_SERVER_SENT = "text/event-stream"
_PASSED_DOWN = re.compile(
    r"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id"
    r"|x-codex-turn-state|x-reasoning-included|openai-model",
    re.IGNORECASE,
)
_EVENT_END = re.compile(rb"\r?\n\r?\n")


def is_stream(reply: aiohttp.ClientResponse) -> bool:
    return reply.status == 200 and reply.content_type in (_SERVER_SENT, EVENT_STREAM)


def headers_of(reply: aiohttp.ClientResponse, upstream: Upstream) -> dict[str, str]:
    """Those that the agent gets."""
    passed = ((k, v) for k, v in reply.headers.items() if _PASSED_DOWN.fullmatch(k))
    return {
        name: _SERVER_SENT if value == EVENT_STREAM else value
        for name, value in passed
        if (sent := value.encode(errors="replace")) == upstream.redacted(sent, is_error=True)
    }


async def read_whole(reply: aiohttp.ClientResponse, upstream: Upstream) -> web.Response:
    body = bytearray()
    async for data in _bounded(reply):
        body += data
    is_error = reply.status != 200 or b'"error"' in body or reply.content_type == "text/html"
    content = upstream.redacted(bytes(body), is_error=is_error)
    return web.Response(status=reply.status, body=content, headers=headers_of(reply, upstream))


async def events_of(reply: aiohttp.ClientResponse, upstream: Upstream) -> AsyncIterator[bytes]:
    split = as_server_sent_events if reply.content_type == EVENT_STREAM else _events
    try:
        async for event in split(_bounded(reply)):
            yield upstream.redacted(event, is_error=b'"error"' in event)
    except ValueError as error:
        raise aiohttp.ClientPayloadError(str(error)) from None


async def _bounded(reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    async for data in reply.content.iter_any():
        size += len(data)
        if size > MAX_REPLY:
            raise aiohttp.ClientPayloadError("the reply is too large")
        yield data


async def _events(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Whole server-sent events, each with its blank line, however the network split them."""
    pending = bytearray()
    async for data in chunks:
        searched = max(0, len(pending) - 3)
        pending += data
        while end := _EVENT_END.search(pending, searched):
            event, searched = bytes(pending[: end.end()]), 0
            del pending[: len(event)]
            yield event
    # Clients pass over an event that no blank line ends, or choke on half of one. If they saw
    # another stream than the meter did, the server's failure could become the agent's 0.
    last = bytes(pending)
    if parse_object(text := data_of(last)) or text.strip() == "[DONE]":
        yield last.rstrip(b"\r\n") + (b"\r\n\r\n" if b"\r" in last else b"\n\n")
    elif parse_object(last):  # As Google ends a stream with an error.
        yield last


def data_of(event: bytes) -> str:
    lines = [line[5:] for line in event.splitlines() if line.startswith(b"data:")]
    return b"\n".join(lines).decode(errors="replace")
