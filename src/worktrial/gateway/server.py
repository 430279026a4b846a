"""The gateway's door: checks each request, and swaps the try's key for the real one."""

import asyncio
import contextlib
import json
import re
import urllib.request
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web

from worktrial.gateway.exchange import Exchange, read_whole, refusal
from worktrial.gateway.loopback import serve
from worktrial.gateway.meter import Meter
from worktrial.gateway.traffic import WIRES
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.wire import Json, Wire

_PASSED_UP = re.compile(r"accept|user-agent|anthropic-(beta|version)|openai-beta|x-app", re.I)
_TIMEOUT = aiohttp.ClientTimeout(connect=30, sock_read=3600)
_LAST_CALL_GRACE = 2.0  # Seconds in which a call that outlives its agent may still end properly.
# Each comma or bracket becomes an object many times its size once the request is parsed.
_MOST_PUNCTUATION = 1_000_000


class Gateway:
    def __init__(self, client: aiohttp.ClientSession) -> None:
        self.port = 0
        self._client = client
        self._meters: dict[str, Meter] = {}

    @contextlib.asynccontextmanager
    async def admit(self, meter: Meter) -> AsyncIterator[None]:
        """The meter's key works only inside this context, and all its calls are settled after."""
        self._meters[meter.key] = meter
        try:
            try:
                yield
            finally:
                del self._meters[meter.key]
            if meter.in_flight:
                await asyncio.wait(meter.in_flight, timeout=_LAST_CALL_GRACE)
        finally:
            for task in meter.in_flight:
                task.cancel()
            await asyncio.gather(*meter.in_flight, return_exceptions=True)
        if meter.breakdown:
            raise meter.breakdown

    async def handle(self, request: web.Request) -> web.StreamResponse:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        meter = self._meters.get(request.headers.get("x-api-key", "")) or self._meters.get(bearer)
        if meter is None:
            return refusal(401, "This key belongs to no running trial.")
        task = asyncio.create_task(self._take_turn(request, meter))
        meter.in_flight.add(task)
        task.add_done_callback(meter.in_flight.discard)
        return await task

    async def _take_turn(self, request: web.Request, meter: Meter) -> web.StreamResponse:
        async with meter.turns:
            try:
                body = await request.read()
            except (ConnectionError, aiohttp.http.HttpProcessingError, web.RequestPayloadError):
                return refusal(400, "The request was cut short.")
            try:
                return await self._pass_on(request, body, meter)
            except (_Refused, RecursionError) as refused:
                meter.refused = str(refused)
                return refusal(400, meter.refused)
            except Exception as error:  # noqa: BLE001 - the try must end in a fault, not in a 0
                meter.breakdown = error
                meter.must_stop.set()
                return refusal(500, "The gateway failed.")

    async def _pass_on(self, request: web.Request, body: bytes, meter: Meter) -> web.StreamResponse:
        upstream, path = meter.upstream, request.path.removeprefix("/v1")
        wires = [WIRES[api] for api in upstream.apis]
        wire = next((w for w in wires if path == w.path or path in w.free_paths), None)
        if wire is None or request.method != "POST":
            paths = " and ".join(f"POST /v1{w.path}" for w in wires)
            return refusal(404, f"For this model, the gateway passes on only {paths}.")
        asked = _checked(body, wire, upstream)
        sent = wire.metered(asked) | {"model": upstream.model}
        if sent != asked:
            body = json.dumps(sent).encode()
        if path in wire.free_paths:
            try:
                async with self._send(request, body, wire, upstream) as reply:
                    return await read_whole(reply, upstream.key)
            except (aiohttp.ClientError, TimeoutError):
                return refusal(502, "The model's server did not answer.", retry=True)
        if not meter.admits():
            # Not 429, which agents retry for minutes.
            return refusal(402, f"No more calls are allowed: {meter.cutoff} reached.")
        exchange = Exchange(wire, meter, asked, len(body))
        return await exchange.relay(self._send(request, body, wire, upstream), request)

    def _send(
        self, request: web.Request, body: bytes, wire: Wire, upstream: Upstream
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        headers = {
            name.lower(): ",".join(request.headers.getall(name))
            for name in request.headers
            if _PASSED_UP.fullmatch(name)
        }
        headers = {name: value for name, value in headers.items() if value.isprintable()}
        headers |= {"content-type": "application/json"}
        return self._client.post(
            upstream.base_url + request.path.removeprefix("/v1"),
            params={"beta": "true"} if request.query.get("beta") == "true" else None,
            data=body,
            headers=headers | (wire.credentials(upstream.key) if upstream.key else {}),
            allow_redirects=False,  # A redirect would carry the key elsewhere.
            proxy=_proxy_for(upstream.base_url),
        )


@contextlib.asynccontextmanager
async def open_gateway() -> AsyncIterator[Gateway]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=_TIMEOUT,
    ) as client:
        gateway = Gateway(client)
        async with serve(gateway.handle) as gateway.port:
            yield gateway


class _Refused(Exception):
    pass


def _checked(body: bytes, wire: Wire, upstream: Upstream) -> Json:
    if sum(map(body.count, (b",", b"[", b"{"))) > _MOST_PUNCTUATION:
        raise _Refused("The request has too many parts.")
    try:
        request = json.loads(body, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise _Refused(f"The request is not valid JSON: {error}") from None
    if not isinstance(request, dict) or not isinstance(request.get("messages"), list):
        raise _Refused("The request needs a list of messages.")
    own_names = (upstream.model, f"{upstream.vendor}/{upstream.model}")
    # `models` is OpenRouter's list of others to fall back on.
    if request.get("model") not in own_names or "models" in request:
        raise _Refused(f"This trial may use only the model '{upstream.model}'.")
    if tool := wire.web_tool(request):
        raise _Refused(f"This trial has no network, so '{tool}' is not allowed.")
    return request


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    """The server might read the other of two keys than the one that was checked."""
    if len(parsed := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return parsed


@cache
def _proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    if parts.hostname in ("127.0.0.1", "localhost", "::1") or urllib.request.proxy_bypass(
        parts.netloc
    ):
        return None
    return urllib.request.getproxies().get(parts.scheme)
