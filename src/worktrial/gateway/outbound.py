"""Talks to the model's server, in the form that its service takes.

A reply is read whole or event by event, within bounds and without its secrets.
"""

import contextlib
import json
import re
from collections.abc import AsyncIterator, Mapping
from urllib.parse import quote

import aiohttp
from aiohttp import web
from yarl import URL

from worktrial.core.units import MB
from worktrial.gateway.admission import Admitted
from worktrial.gateway.bedrock import EVENT_STREAM, as_server_sent_events
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.vendors import is_mantle
from worktrial.gateway.wire import parse_object

ANTHROPIC_VERSION = "2023-06-01"
# The last are those by which OpenAI knows Codex, and keeps a session on one cache.
_PASSED_UP = re.compile(
    r"accept|user-agent|anthropic-(beta|version)|openai-beta|x-app|originator|version"
    r"|(session|thread)[-_]id|x-client-request-id|x-codex-[\w-]+|x-openai-(subagent|internal-.+)",
    re.IGNORECASE,
)
MAX_REPLY = 64 * MB
_SERVER_SENT = "text/event-stream"
_PASSED_DOWN = re.compile(
    r"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id"
    r"|x-codex-turn-state|x-reasoning-included|openai-model",
    re.IGNORECASE,
)
_EVENT_END = re.compile(rb"\r?\n\r?\n")


@contextlib.asynccontextmanager
async def send(
    client: aiohttp.ClientSession,
    upstream: Upstream,
    admitted: Admitted,
    agents_headers: Mapping[str, str],
    is_beta: bool,
) -> AsyncIterator[aiohttp.ClientResponse]:
    """A token that is refused is renewed, once. Raises `NoCredentials` if none can be had."""
    access = upstream.access
    headers = {k.lower(): v for k, v in agents_headers.items() if _PASSED_UP.fullmatch(k)}
    if admitted.wire.name == "messages":
        headers.setdefault("anthropic-version", ANTHROPIC_VERSION)
    headers |= {"content-type": "application/json", **access.headers}
    url, body = _addressed(upstream, admitted, headers, is_beta)
    proxy, login = access.proxy, {}
    if proxy and proxy.user:
        login["proxy-authorization"] = f"Basic {proxy.login}"
    for is_last in (access.token is None, True):
        if key := await access.token.current() if access.token else upstream.key:
            name = (access.key_header or admitted.wire.key_header).lower()
            headers[name] = f"Bearer {key}" if name == "authorization" else key
        sent = await access.signer.signed(url, headers, body) if access.signer else headers
        async with client.post(
            URL(url, encoded=access.signer is not None),  # A signed address may not be respelled.
            data=body,
            headers=sent | (login if url.startswith("http:") else {}),
            allow_redirects=False,  # A redirect would carry the key elsewhere.
            proxy=proxy.url if proxy else None,
            proxy_headers=login or None,
        ) as reply:
            if is_last or reply.status not in (401, 403):
                yield reply
                return
        assert access.token is not None
        access.token.expire(key)


def _addressed(
    upstream: Upstream, admitted: Admitted, headers: dict[str, str], is_beta: bool
) -> tuple[str, bytes]:
    base, _, query = upstream.base_url.partition("?")
    path, _, own_query = admitted.route.path.format(model=quote(admitted.model)).partition("?")
    body, is_claude = admitted.body, admitted.wire.name == "messages"
    if upstream.vendor == "azure" and "/openai/" not in base:
        base = base.removesuffix("/openai") + "/openai"
        if not query:
            base += "/v1"
        elif admitted.wire.name == "chat":
            base += f"/deployments/{quote(admitted.model, safe='')}"
    elif upstream.vendor == "bedrock" and (is_mantle(base) or not is_claude):
        base += "" if base.endswith("/v1") else "/anthropic/v1" if is_claude else "/openai/v1"
    elif upstream.vendor in ("bedrock", "vertex") and is_claude:
        path, body = _claude_in_a_cloud(upstream.vendor, admitted, headers)
        is_beta = False
    elif upstream.vendor == "vertex":
        base += "/publishers/google"
    queries = "&".join(filter(None, (query, own_query, "beta=true" * is_beta)))
    return base + path + (queries and f"?{queries}"), body


def _claude_in_a_cloud(
    vendor: str, admitted: Admitted, headers: dict[str, str]
) -> tuple[str, bytes]:
    """The model moves to the path, and the version to the body."""
    request = dict(admitted.sent)
    del headers["anthropic-version"]  # Each cloud's own first version is served for every model.
    if vendor == "vertex":
        request["anthropic_version"] = "vertex-2023-10-16"
        name = "count-tokens" if admitted.route.free else quote(request.pop("model"), safe="@")
        verb = "streamRawPredict" if request.get("stream") else "rawPredict"
        return f"/publishers/anthropic/models/{name}:{verb}", json.dumps(request).encode()
    request["anthropic_version"] = "bedrock-2023-05-31"
    if betas := headers.pop("anthropic-beta", ""):
        request["anthropic_beta"] = [beta.strip() for beta in betas.split(",")]
    verb = "invoke-with-response-stream" if request.pop("stream", False) else "invoke"
    return f"/model/{quote(request.pop('model'), safe=':')}/{verb}", json.dumps(request).encode()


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
