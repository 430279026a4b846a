"""Lets a service on another machine reach a task's app, which is served on loopback alone."""

import contextlib
from collections.abc import AsyncIterator, Iterator

import aiohttp
from aiohttp import web
from pydantic import Field
from yarl import URL

from worktrial.plugins import InputError, Settings
from worktrial.plugins.text import MB

APP_HEADER = "x-worktrial-app"
_PASSED_ON = ("content-type", "accept", "mcp-protocol-version", "mcp-method", "mcp-name")


class AppAddress(Settings):
    port: int = Field(ge=1, le=65535, strict=True)
    host: str = Field("127.0.0.1", pattern=r"^[\w.:-]+$")
    url: str | None = Field(None, pattern=r"^https?://")  # That port as the service reaches it.


class AppRelay:
    """It passes on only the paths of apps whose agent has the turn. Each holds a secret."""

    def __init__(self, address: AppAddress, client: aiohttp.ClientSession) -> None:
        own = URL.build(scheme="http", host=address.host, port=address.port)
        self._base, self._client = (address.url or str(own)).rstrip("/"), client
        self._open: dict[str, URL] = {}

    @contextlib.contextmanager
    def opened(self, app_url: str) -> Iterator[str]:
        url = URL(app_url)
        self._open[url.parts[1]] = url
        try:
            yield self._base + url.path
        finally:
            del self._open[url.parts[1]]

    async def handle(self, request: web.Request) -> web.Response:
        if (app := self._open.get(request.match_info["secret"])) is None:
            return web.Response(status=404, text="There is no such app.")
        url = app.with_path(app.path + request.match_info["tool"])
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers}
        body = await request.read()
        async with self._client.request(request.method, url, headers=headers, data=body) as reply:
            kind = {"content-type": reply.headers.get("content-type", "text/plain")}
            return web.Response(status=reply.status, body=await reply.read(), headers=kind)


@contextlib.asynccontextmanager
async def open_relay(address: AppAddress) -> AsyncIterator[AppRelay]:
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as client:
        relay, server = AppRelay(address, client), web.Application(client_max_size=8 * MB)
        server.router.add_post(r"/{secret}/mcp{tool:(/[\w-]*)?}", relay.handle)
        runner = web.AppRunner(server, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, address.host, address.port).start()
            except OSError as error:
                place = f"{address.host}:{address.port}"
                raise InputError(f"settings.app: cannot listen at {place}: {error}.") from None
            yield relay
        finally:
            await runner.cleanup()
