"""Serves one handler, by default on a free port of the host's loopback."""

import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web

from worktrial.core.units import MB

MAX_REQUEST = 32 * MB  # As much as Anthropic's API takes.

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

# Agents send what they like. Their malformed requests must not fill the user's terminal.
_QUIET = logging.Logger("worktrial.gateway")
_QUIET.addHandler(logging.NullHandler())


@contextlib.asynccontextmanager
async def serve(handler: Handler, host: str = "127.0.0.1", port: int = 0) -> AsyncIterator[int]:
    """Yields the port."""
    application = web.Application(client_max_size=MAX_REQUEST)
    application.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(
        application, access_log=None, logger=_QUIET, shutdown_timeout=0.5, auto_decompress=False
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
