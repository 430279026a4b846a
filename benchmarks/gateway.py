"""What the gateway costs, against calling the same scripted server directly.

    .venv/bin/python benchmarks/gateway.py

The client, the gateway and the server are three processes, as they are in a run.
"""

import asyncio
import contextlib
import json
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from multiprocessing.connection import Connection
from pathlib import Path

import aiohttp
from aiohttp import web

from worktrial.core.settings import Limits
from worktrial.gateway.budget import Budget
from worktrial.gateway.loopback import serve
from worktrial.gateway.meter import Meter
from worktrial.gateway.script import Script, ScriptedUsage, Turn
from worktrial.gateway.scripted import ScriptedModel
from worktrial.gateway.server import open_gateway
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.wires import WIRES
from worktrial.store.trial import TryFolder

MODEL = "claude-sonnet-4-6"  # One with a listed price, so that looking it up is measured too.
STREAMS, ROUNDS, SAMPLES = 200, 3, 300
MAX_EXTRA_MS = 5
HEADERS = {"anthropic-version": "2023-06-01"}  # The scripted server demands it, as Anthropic does.


class ByTrial(Script):
    """Each trial's usage is its own, so that a count given to another would show."""

    def turn(self, prompt: str, answers_so_far: int) -> Turn:
        trial = int(prompt.split()[0])
        return Turn(say="word " * 200, usage=ScriptedUsage(input=1000 + trial, output=1 + trial))


def request_for(api: str, trial: int, kilobytes: int) -> tuple[str, bytes]:
    texts = [f"{trial} {number} " + "lorem ipsum " * 83 for number in range(kilobytes)]
    messages = [{"role": "user", "content": text} for text in texts]
    common = {"model": MODEL, "stream": True}
    path, body = {
        "messages": ("/v1/messages", common | {"messages": messages, "max_tokens": 1000}),
        "chat": ("/v1/chat/completions", common | {"messages": messages}),
        "responses": ("/v1/responses", common | {"input": messages}),
        "gemini": (
            f"/v1beta/models/{MODEL}:streamGenerateContent?alt=sse",
            {"contents": [{"role": "user", "parts": [{"text": text}]} for text in texts]},
        ),
    }[api]
    return path, json.dumps(body).encode()


async def run_server(pipe: Connection) -> None:
    model = ScriptedModel(ByTrial.model_construct(conversations=[]))
    together = asyncio.Barrier(STREAMS)

    async def handle(request: web.Request) -> web.StreamResponse:
        if request.headers.get("x-app") == "together":
            await together.wait()  # Nobody is answered until all are open at once.
        return await model.handle(request)

    async with serve(handle) as port:
        pipe.send(port)
        await asyncio.Future()


async def run_gateway(pipe: Connection) -> None:
    url = f"http://127.0.0.1:{pipe.recv()}/v1"
    upstream = Upstream("anthropic", MODEL, tuple(wire.name for wire in WIRES.values()), url)
    budget = Budget(limit_usd=1e6)
    async with contextlib.AsyncExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        gateway = await stack.enter_async_context(open_gateway())
        folders = [TryFolder(root, number) for number in range(STREAMS + 1)]
        keys = []
        for folder in folders:
            folder.path.mkdir()
            meter = Meter(upstream, Limits(), budget, folder.add_call, TrafficLog(folder.traffic))
            await stack.enter_async_context(gateway.admit(meter))
            keys.append(meter.key)
        pipe.send((gateway.port, keys))
        await asyncio.to_thread(pipe.recv)
        recorded = [folder.spend() for folder in folders]
    pipe.send(recorded)


def _enter(work: Callable[[Connection], Awaitable[None]], pipe: Connection) -> None:
    asyncio.run(work(pipe))  # type: ignore[arg-type]


def start(work: Callable[[Connection], Awaitable[None]]) -> Connection:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=_enter, args=(work, theirs), daemon=True).start()
    return ours


async def first_byte_ms(
    client: aiohttp.ClientSession, port: int, request: tuple[str, bytes], headers: dict[str, str]
) -> float:
    began = time.perf_counter()
    url = f"http://127.0.0.1:{port}{request[0]}"
    async with client.post(url, data=request[1], headers=HEADERS | headers) as reply:
        reply.raise_for_status()
        await reply.content.readany()
        elapsed = time.perf_counter() - began
        await reply.read()
    return elapsed * 1000


async def measure(server: int, gateway: int, keys: list[str]) -> float:
    """Returns the largest median of the extra time to the first byte."""
    worst = 0.0
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        print("API        request  direct  gateway  extra (median ms to the first byte)")
        for api in WIRES:
            for kilobytes in (2, 130):
                request, key = request_for(api, STREAMS, kilobytes), {"x-api-key": keys[STREAMS]}
                pairs = [
                    [await first_byte_ms(client, port, request, key) for port in (server, gateway)]
                    for _ in range(SAMPLES)
                ]
                direct, through = map(statistics.median, zip(*pairs, strict=True))
                extra = through - direct
                worst = max(worst, extra)
                print(f"{api:<10}{kilobytes:>5} KB{direct:>8.2f}{through:>9.2f}{extra:>7.2f}")
        apis = list(WIRES)
        for name, port in (("direct", server), ("gateway", gateway)):
            began = time.perf_counter()
            for turn in range(ROUNDS):
                await asyncio.gather(
                    *(
                        first_byte_ms(
                            client,
                            port,
                            request_for(apis[(trial + turn) % len(apis)], trial, 30),
                            {"x-api-key": keys[trial], "x-app": "together"},
                        )
                        for trial in range(STREAMS)
                    )
                )
            seconds = time.perf_counter() - began
            print(f"{ROUNDS} rounds of {STREAMS} streams at once, {name}: {seconds:.2f} s")
    return worst


def main() -> None:
    server, gateway = start(run_server), start(run_gateway)
    gateway.send(server_port := server.recv())
    worst = asyncio.run(measure(server_port, *gateway.recv()))
    gateway.send("stop")
    wrong = sum(
        (spend.calls, spend.tokens, spend.estimated) != (ROUNDS, ROUNDS * (1001 + 2 * trial), False)
        for trial, spend in enumerate(gateway.recv()[:STREAMS])
    )
    print(f"Trials whose recorded usage is not what the server sent them: {wrong} of {STREAMS}")
    raise SystemExit(bool(wrong) or worst > MAX_EXTRA_MS)


if __name__ == "__main__":
    main()
