"""Services on loopback, and a way to call a harness as the runner does."""

import asyncio
import contextlib
import json
import socket
import threading
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import uvicorn
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support import wait_until, write

from worktrial.contrib.services.a2a import A2a
from worktrial.contrib.services.http import Http
from worktrial.plugins import AgentSettings, ResponderContext, Turn, TurnContext
from worktrial.plugins.agents import Clock, serve

HARNESSES = {"http": Http, "a2a": A2a}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextlib.contextmanager
def refusing_port():
    """Ours, so that nothing else can come to listen there, and closed to connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def self_signed(folder):
    """One file with a key and its certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1))
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    return write(folder, {"server.pem": private + certificate}) / "server.pem"


def answer(body, status=200, headers=None, content_type=None):
    async def handle(request):
        text = body if isinstance(body, str) else json.dumps(body)
        kind = content_type or ("text/plain" if isinstance(body, str) else "application/json")
        return web.Response(text=text, status=status, headers=headers, content_type=kind)

    return handle


def stream(*chunks, content_type="text/event-stream", then=None):
    async def handle(request):
        response = web.StreamResponse(headers={"content-type": content_type})
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk if isinstance(chunk, bytes) else chunk.encode())
            await asyncio.sleep(0)
        if then:
            await then(request)
        return response

    return handle


def sse(*events):
    return [f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events]


async def reset(request):
    await asyncio.sleep(0.01)
    request.transport.abort()
    return web.Response()


class Server:
    """Answers with each of `first` once, and then always with `handler`."""

    def __init__(self, handler, first=()):
        self.handler, self.first = handler, list(first)
        self.requests, self.bodies = [], []

    async def handle(self, request):
        self.requests.append(request)
        self.bodies.append(json.loads(await request.read() or "null"))
        return await (self.first.pop(0) if self.first else self.handler)(request)

    @contextlib.asynccontextmanager
    async def listening(self, port=0):
        async with serve(self.handle, port=port) as self.port:
            self.url = f"http://127.0.0.1:{self.port}"
            yield self

    @contextlib.contextmanager
    def in_thread(self):
        with asyncio.Runner() as runner:
            stack, done = contextlib.AsyncExitStack(), threading.Event()
            runner.run(stack.enter_async_context(self.listening()))
            loop = runner.get_loop()
            thread = threading.Thread(
                target=lambda: loop.run_until_complete(asyncio.to_thread(done.wait))
            )
            thread.start()
            try:
                yield self
            finally:
                done.set()
                thread.join()
                runner.run(stack.aclose())


@contextlib.contextmanager
def serving(make_app):
    """An ASGI app under uvicorn. `make_app` is given the address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(make_app(url), log_config=None, timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


@dataclass
class Trial:
    """One try, of as many turns as it is asked."""

    agent: "Agent"
    folder: object
    session: str = field(default_factory=lambda: uuid.uuid4().hex)
    clock: Clock = field(default_factory=Clock)
    messages: list = field(default_factory=list)
    reports: list = field(default_factory=list)
    steps: list = field(default_factory=list)

    async def say(self, message="Hello?"):
        self.messages.append({"role": "user", "content": message})
        for name in ("input", "output"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        turn = Turn(
            message,
            list(self.messages),
            self.session,
            self.folder / "input",
            self.folder / "output",
        )
        context = TurnContext(
            clock=self.clock,
            stdout=self.folder / "stdout",
            stderr=self.folder / "stderr",
            tools={},
            accept_key=contextlib.nullcontext,
            report=self.reports.append,
            add_step=self.steps.append,
        )
        reply = await self.agent.respond(turn, context)
        self.messages.append({"role": "assistant", "content": reply})
        return reply

    def output(self):
        files = (path for path in (self.folder / "output").rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder / "output")): path.read_bytes() for path in files}

    def tokens(self):
        return [(r.input_tokens, r.output_tokens) for r in self.reports]


def harness_of(harness="http", **keys):
    return HARNESSES[harness](AgentSettings(harness=harness, **keys))


class Agent:
    def __init__(self, folder, **keys):
        self.folder, self.harness, self.notices = folder, harness_of(**keys), []

    def mask(self, text):
        for secret in self.harness.secrets:
            text = text.replace(secret, "[key removed]")
        return text

    @contextlib.asynccontextmanager
    async def opened(self):
        context = ResponderContext(notify=self.notices.append, model=None, mask=self.mask)
        async with self.harness.open(context) as self.respond:
            yield self

    def trial(self, files=None):
        trial = Trial(self, self.folder / uuid.uuid4().hex)
        write(trial.folder / "input", files or {})
        return trial

    async def say(self, message="Hello?"):
        return await self.trial().say(message)
