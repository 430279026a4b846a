"""Listens, and serves the viewer until it is interrupted."""

import asyncio
import errno
import html
import secrets
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.types import Receive, Scope, Send

from worktrial.core.errors import InputError
from worktrial.viewer.app import create_app
from worktrial.viewer.guard import is_loopback
from worktrial.viewer.links import link
from worktrial.viewer.site import Site

USUAL_PORT = 7676
SHORTEST_TOKEN = 16


def new_token() -> str:
    return secrets.token_urlsafe(24)


def listen(host: str, port: int | None, token: str | None) -> socket.socket:
    """Without a `port`, the usual one, or any if that is taken."""
    if len(token or "") < SHORTEST_TOKEN and (token is not None or not is_loopback(host)):
        why = (
            f"--host {host}: others could read these results, so it needs" if not token else "give"
        )
        raise InputError(
            f"{why} a token of {SHORTEST_TOKEN} characters or more, with --token or in "
            f"$WORKTRIAL_VIEW_TOKEN. A random one: {new_token()}"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except (OSError, UnicodeError, TypeError) as error:
        number = getattr(error, "errno", None)
        if number == errno.EADDRINUSE and port is None:
            return listen(host, 0, token)
        if number in (errno.EADDRINUSE, errno.EACCES):
            why = "is in use" if number == errno.EADDRINUSE else "is for root"
            raise InputError(f"--port {port}: {why}. Give another, or leave it out.") from None
        raise InputError(f"--host {host}: is no address of this machine. Try 0.0.0.0.") from None


def address_of(listener: socket.socket, token: str | None, name: str = "") -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return link(f"http://{f'[{host}]' if ':' in host else host}:{port}/", token=token, name=name)


@contextmanager
def launcher_for(address: str) -> Iterator[Path]:
    """A private page that leads to the address, as any user can read a browser's command line."""
    with tempfile.NamedTemporaryFile("w", prefix="worktrial-view-", suffix=".html") as page:
        page.write(f'<meta http-equiv="refresh" content="0;url={html.escape(address)}">')
        page.flush()
        yield Path(page.name)


def server_for(site: Site, token: str | None) -> uvicorn.Server:
    app = create_app(site, token)

    async def until_stopped(scope: Scope, receive: Receive, send: Send) -> None:
        # Ctrl-C cancels a slow page, of which uvicorn would print a traceback.
        with suppress(asyncio.CancelledError):
            await app(scope, receive, send)

    config = uvicorn.Config(
        until_stopped,
        log_level="warning",
        access_log=False,  # It would hold the token.
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config)


def serve(site: Site, listener: socket.socket, server: uvicorn.Server) -> None:
    stopped = threading.Event()
    threading.Thread(target=site.source.follow, args=[stopped], daemon=True).start()
    # Otherwise the end of each answer waits for the browser's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        server.run([listener])
    finally:
        stopped.set()
