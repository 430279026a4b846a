"""One HTTP server for a whole run, with each bridge at a secret path of its own."""

import asyncio
import contextlib
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Iterator

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import Message, Receive, Scope, Send

from worktrial.bridges.app import AppBridge
from worktrial.core.background import TaskSet, cancel_and_wait
from worktrial.core.units import MB

MAX_REQUEST = 8 * MB
MAX_CALLS = 32  # In flight, for one path.

_JSON_HEADERS = {b"accept": b"application/json", b"content-type": b"application/json"}
_GONE = PlainTextResponse("There is no such bridge.", 404)
_BUSY = PlainTextResponse(f"{MAX_CALLS} calls are running already.", 429)


class _Route:
    def __init__(self, server: MCPServer) -> None:
        self.server = server
        # The secret path does the work of a Host check, which a forwarded port would fail.
        server.streamable_http_app(
            json_response=True,
            stateless_http=True,
            max_request_body_size=MAX_REQUEST,
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        self.manager: StreamableHTTPSessionManager = server.session_manager
        self.calls = TaskSet()
        self.ready = asyncio.Event()

    async def run(self) -> None:
        """Needs a task of its own, or the SDK would wrap the caller's exceptions in a group."""
        try:
            async with self.manager.run():
                self.ready.set()
                await asyncio.Future()
        finally:
            self.ready.set()

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def send_and_note(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        # JSON is all that is spoken here, so a hand-written request need not say so.
        scope["headers"] = list((dict(scope["headers"]) | _JSON_HEADERS).items())
        call = self.calls.start(self.manager.handle_request(scope, receive, send_and_note))
        await asyncio.wait([call])
        if not call.cancelled():
            call.result()
        elif not started:
            await _GONE(scope, receive, send)

    async def answer_plainly(self, name: str, scope: Scope, receive: Receive, send: Send) -> None:
        """An app's tools are for callers with no MCP too."""
        response, body = _GONE, bytearray()
        if name and scope["method"] != "POST":
            response = PlainTextResponse("A tool is called by POST.", 405)
        elif isinstance(self.server, AppBridge):
            with contextlib.suppress(ClientDisconnect):
                async for chunk in Request(scope, receive).stream():
                    body += chunk[: MAX_REQUEST - len(body)]
                status, text = await self.server.answer_plainly(name, bytes(body))
                response = PlainTextResponse(text, status)
        await response(scope, receive, send)


class BridgeHost:
    def __init__(self, port: int) -> None:
        self.port = port
        self._routes: dict[str, _Route] = {}

    @contextlib.asynccontextmanager
    async def serve(self, server: MCPServer) -> AsyncIterator[str]:
        """Yields the server's path. Leaving ends the path and cancels its running calls."""
        path, route = f"/{secrets.token_hex(16)}/mcp", _Route(server)
        running = asyncio.create_task(route.run())
        try:
            await route.ready.wait()
            if running.done():
                running.result()
            self._routes[path] = route
            yield path
        finally:
            self._routes.pop(path, None)
            await cancel_and_wait(*route.calls, running)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, is_plain, name = scope["path"].partition("/mcp/")
        route = self._routes.get(f"{start}/mcp" if is_plain else start)
        if route is None:
            await _GONE(scope, receive, send)
        elif len(route.calls) >= MAX_CALLS:
            await _BUSY(scope, receive, send)
        elif is_plain:
            await asyncio.wait(
                [route.calls.start(route.answer_plainly(name, scope, receive, send))]
            )
        else:
            await route.answer(scope, receive, send)


@contextlib.asynccontextmanager
async def open_bridge_host() -> AsyncIterator[BridgeHost]:
    with _silenced("uvicorn"), _silenced("mcp"), socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host = BridgeHost(listener.getsockname()[1])
        config = uvicorn.Config(
            host, interface="asgi3", lifespan="off", ws="none", log_config=None, proxy_headers=False
        )
        config.load()
        # Not `Server.serve`, which takes over the signals and waits for clients before it stops.
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([listener])
        try:
            yield host
        finally:
            for accepting in server.servers:
                accepting.close()
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await cancel_and_wait(*server.server_state.tasks)


@contextlib.contextmanager
def _silenced(name: str) -> Iterator[None]:
    """Agents send what they like. Their malformed requests must not fill the user's terminal."""
    logger, handler = logging.getLogger(name), logging.NullHandler()
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = not logger.handlers
