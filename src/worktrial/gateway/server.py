"""The gateway's server: checks each request, and swaps the try's key for the real one."""

import asyncio
import contextlib
import itertools
import random
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager

import aiohttp
from aiohttp import web

from worktrial.core.background import cancel_and_wait
from worktrial.gateway.access import NoCredentials
from worktrial.gateway.admission import Admitted, Refused, admit
from worktrial.gateway.blame import Failure
from worktrial.gateway.exchange import Exchange, refusal
from worktrial.gateway.loopback import serve
from worktrial.gateway.meter import MAX_UNANSWERED, MAX_WAITING, Meter
from worktrial.gateway.outbound import read_whole, send
from worktrial.gateway.service import Backoff, Service
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.wire import Json

_TIMEOUT = aiohttp.ClientTimeout(connect=30, sock_read=3600)
_PATIENT = aiohttp.ClientTimeout()  # The call that the gateway makes in turn has its own limit.
_LAST_CALL_GRACE = 2.0  # Seconds in which a call that outlives its agent may still end properly.
_KEY_HEADERS = ("x-api-key", "authorization", "x-goog-api-key")


class Gateway:
    def __init__(self, client: aiohttp.ClientSession) -> None:
        self.port = 0
        self._client = client
        self._meters: dict[str, Meter] = {}
        self._services: defaultdict[tuple[str, str, str], Service] = defaultdict(Service)

    @contextlib.asynccontextmanager
    async def admit(self, meter: Meter) -> AsyncIterator[None]:
        """The meter's key works only inside this context, and all its calls are settled after."""
        self._meters[meter.key] = meter
        meter.open()
        try:
            try:
                yield
            finally:
                del self._meters[meter.key]
                meter.close()
            if meter.in_flight:
                await asyncio.wait(meter.in_flight, timeout=_LAST_CALL_GRACE)
        finally:
            await cancel_and_wait(*meter.in_flight)
        if meter.breakdown:
            raise meter.breakdown

    @contextlib.contextmanager
    def alias(self, key: str, meter: Meter) -> Iterator[None]:
        """For a process that outlives the try, and whose client was made with a key of its own."""
        self._meters[key] = meter
        try:
            yield
        finally:
            del self._meters[key]

    async def post(self, path: str, request: Json, key: str) -> tuple[int, bytes]:
        """Call the gateway from within the runner. Returns the status and the body."""
        url, headers = f"http://127.0.0.1:{self.port}{path}", {"x-api-key": key}
        async with self._client.post(url, json=request, headers=headers, timeout=_PATIENT) as reply:
            return reply.status, await reply.read()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        keys = (request.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS)
        meter = next(filter(None, map(self._meters.get, keys)), None)
        if meter is None:
            return refusal(401, "This key belongs to no running trial.")
        if len(meter.in_flight) >= MAX_WAITING:
            return refusal(429, "Too many of this trial's calls are waiting.", retry=True)
        if meter.gave_up_on or meter.started - meter.answered >= MAX_UNANSWERED:
            return refusal(400, "Too many of this trial's calls have failed.")
        return await meter.in_flight.start(self._take_turn(request, meter))

    async def _take_turn(self, request: web.Request, meter: Meter) -> web.StreamResponse:
        async with meter.turns:
            try:
                body = await request.read()
            except (ConnectionError, aiohttp.http.HttpProcessingError, web.RequestPayloadError):
                return refusal(400, "The request was cut short.")
            try:
                admitted = admit(
                    *(request.method, request.path, body),
                    *(meter.upstream, meter.may_use_web, meter.own_ids),
                )
                if admitted.route.free:
                    return await self._pass_on_unmetered(request, admitted, meter.upstream)
                return await self._pass_on(request, admitted, meter)
            except Refused as refused:
                meter.note(Failure("request", str(refused)))
                meter.refused_here = refused.status == 400
                return refusal(refused.status, str(refused))
            except RecursionError:
                return refusal(400, "The request is nested too deeply.")
            except Exception as error:  # noqa: BLE001 - the try must end in a fault, not in a 0
                meter.breakdown = error
                meter.must_stop.set()
                return refusal(500, "The gateway failed.")

    async def _pass_on(
        self, request: web.Request, admitted: Admitted, meter: Meter
    ) -> web.StreamResponse:
        """Tries again while the service fails, so long as the agent has been sent nothing."""
        upstream, began = meter.upstream, time.monotonic()
        service = self._services[upstream.base_url, upstream.key, admitted.model]
        for failures in itertools.count(1):
            if not await _wait_turn(request, admitted, meter, service.backoff):
                return refusal(400, "The agent has gone.")
            if meter.blame == "account":
                return refusal(_final_status(admitted), "The model's server refuses this key.")
            if not meter.admits():
                message = f"No more calls are allowed: {meter.cutoff} reached."
                return refusal(_final_status(admitted), message)
            with meter.budget.holding(_ceiling(admitted, meter, service)):
                exchange = Exchange(admitted, meter, service, request)
                response = await exchange.relay(self._send(request, admitted, upstream))
            if not exchange.may_retry or not service.backoff.after_failure(
                response.status, exchange.told_to_wait, failures, time.monotonic() - began
            ):
                break
        return response

    async def _pass_on_unmetered(
        self, request: web.Request, admitted: Admitted, upstream: Upstream
    ) -> web.StreamResponse:
        try:
            async with self._send(request, admitted, upstream) as reply:
                return await read_whole(reply, upstream)
        except (aiohttp.ClientError, TimeoutError, NoCredentials):
            return refusal(502, "The model's server did not answer.", retry=True)

    def _send(
        self, request: web.Request, admitted: Admitted, upstream: Upstream
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        is_beta = request.query.get("beta") == "true"
        return send(self._client, upstream, admitted, request.headers, is_beta)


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


def _ceiling(admitted: Admitted, meter: Meter, service: Service) -> float:
    """The most that the call could cost."""
    if meter.budget.limit_usd is None:
        return 0.0
    usage = admitted.max_usage(service.cap_holds)
    cost = meter.upstream.pricing.cost(usage, admitted.model, admitted.billing())
    return cost.usd if cost else 0.0


async def _wait_turn(
    request: web.Request, admitted: Admitted, meter: Meter, backoff: Backoff
) -> bool:
    """False if the agent has gone."""

    def is_there() -> bool:
        return request.transport is not None and not meter.closed

    waited_idle = False
    while (backoff.is_holding or meter.budget.is_held) and is_there():
        # An agent that has another call under way is not being kept from its work.
        waited_idle = not meter.pending
        with meter.clock.stopped() if waited_idle else contextlib.nullcontext():
            await asyncio.sleep(random.uniform(0.02, 0.08))  # Not all back in one burst.
    if waited_idle and not is_there() and meter.blame != "service":
        # Its own time-out does not stop with its clock. That must not become its 0.
        gave_up = Failure("service", "the agent gave up on a call that had to wait its turn")
        meter.note_outage(admitted, gave_up)
    return is_there()


def _final_status(admitted: Admitted) -> int:
    """One that no agent retries. They retry 429 for minutes, and Codex retries 402."""
    return 400 if admitted.wire.name == "responses" else 402
