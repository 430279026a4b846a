"""One try's view of a real gateway, in front of the test's model server."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import aiohttp
from aiohttp import web
from support.model_server import REAL_KEY

from worktrial.core.agent import Price
from worktrial.core.settings import Limits
from worktrial.gateway.budget import Budget
from worktrial.gateway.meter import Meter
from worktrial.gateway.steps import steps_from_traffic
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.wires import WIRES

USAGE = {"input": 1000, "output": 50, "cache_read": 400, "reasoning": 20}
COST = (600 * 3 + 400 * 0.3 + 50 * 15) / 1e6
HELLO = {"model": "m", "max_tokens": 50, "messages": [{"role": "user", "content": "hello"}]}
PATHS = ["/v1/messages", "/v1/chat/completions"]
# A streamed request in each API.
STREAMED = {
    "messages": (PATHS[0], HELLO | {"stream": True}),
    "chat": (PATHS[1], HELLO | {"stream": True}),
    "responses": ("/v1/responses", {"model": "m", "input": "hello", "stream": True}),
    "gemini": (
        "/v1beta/models/m:streamGenerateContent?alt=sse",
        {"contents": [{"role": "user", "parts": [{"text": "hello"}]}]},
    ),
}


@dataclass
class Door:
    url: str
    meter: Meter
    calls: dict
    traffic: Path

    async def post(self, path, body, key=None, headers=None):
        sent = {"x-api-key": key or self.meter.key, "anthropic-beta": "b1", "cookie": "c"}
        data = body if isinstance(body, bytes) else json.dumps(body)
        async with (
            aiohttp.ClientSession(headers=sent | (headers or {})) as client,
            client.post(self.url + path, data=data, allow_redirects=False) as reply,
        ):
            return reply.status, await reply.read()

    def steps(self):
        return steps_from_traffic(self.traffic, self.calls.values())


@contextlib.asynccontextmanager
async def open_door(gateway, server, folder, budget=None, upstream=None, **limits):
    price = Price(input=3, output=15, cache_read=0.3)
    usual = Upstream("openai", "m", tuple(WIRES), f"{server.url}/v1", key=REAL_KEY, price=price)
    calls, traffic = {}, folder / "traffic.jsonl"
    traffic.touch()
    meter = Meter(
        replace(usual, **upstream or {}),
        Limits(**limits),
        budget or Budget(),
        lambda call: calls.update({call.number: call}),
        TrafficLog(traffic),
    )
    async with gateway.admit(meter):
        yield Door(f"http://127.0.0.1:{gateway.port}", meter, calls, traffic)


def streaming(*pieces, then=None):
    async def respond(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for piece in pieces:
            await response.write(piece.encode())
            await asyncio.sleep(0.005)
        if then:
            await then(request)
        return response

    return respond
