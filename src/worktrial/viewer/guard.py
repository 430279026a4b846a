"""Who may ask the viewer anything, and what a browser may do with its answers."""

import hmac
import ipaddress
import struct
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from worktrial.viewer.links import link

_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; frame-src 'self'; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}
# For whatever an agent made, should it be opened as a page.
UNTRUSTED = {
    "content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; "
    "img-src data:; form-action 'none'; base-uri 'none'; frame-ancestors 'self'"
}
_ESTABLISHED = "01"  # A connection's state, in the kernel's tables.


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


class Guard:
    """Without a token, only this machine's own names are answered, which defeats DNS rebinding.

    With one, any name is, since a page under another name does not have the cookie.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if self._has_token(request := Request(scope)):
                    cookie = "=".join(self._cookie(request))
                    headers.append("set-cookie", f"{cookie}; HttpOnly; Path=/; SameSite=lax")
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if not is_loopback(_name_in(request.headers.get("host", ""))):
                    del headers["cross-origin-opener-policy"]  # A browser objects, without TLS.
            await send(message)

        answer = self._intercept(Request(scope)) if scope["type"] == "http" else None
        await (answer or self._app)(scope, receive, send_guarded)

    def _intercept(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if self._token is None and not is_loopback(_name_in(host)):
            told = "Open the viewer as localhost, or start it with --token to use another name."
            return PlainTextResponse(told, 403)
        changes = request.method not in ("GET", "HEAD")
        if (origin or changes) and origin not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Only the viewer's own pages may ask this.", 403)
        if self._token is None:
            return None
        if self._has_token(request):
            if is_loopback(_name_in(host)) and "text/html" not in request.headers.get("accept", ""):
                return None  # A script here has no address bar to clear, and may keep no cookie.
            rest = {name: value for name, value in request.query_params.items() if name != "token"}
            return RedirectResponse(link("/" + request.url.path.lstrip("/\\"), **rest), 303)
        name, value = self._cookie(request)
        if _same(request.cookies.get(name, ""), value):
            return None
        told = "Open the address that `worktrial view` printed, or add its ?token=TOKEN to this."
        return PlainTextResponse(told, 401)

    def _has_token(self, request: Request) -> bool:
        return self._token is not None and _same(request.query_params.get("token", ""), self._token)

    def _cookie(self, request: Request) -> tuple[str, str]:
        """Its name and value.

        A browser sends a host's cookies to all its ports, and so to other users' servers too. So
        the value is good only on connections of the user who showed the token.
        """
        client, server = request.scope.get("client"), request.scope.get("server")
        secret = (self._token or "").encode(errors="replace")
        value = hmac.digest(secret, f"user {user_at(client, server)}".encode(), "sha256").hex()
        # Named for the port that the browser sees, so that two viewers' do not replace each other.
        port = request.headers.get("host", "").rpartition(":")[2]
        return f"worktrial-{port if port.isascii() and port.isdigit() else 80}", value


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def user_at(client: tuple[str, int] | None, server: tuple[str, int] | None) -> str | None:
    """The client's user, by Linux's tables of sockets. None elsewhere, or for a remote peer."""
    if client is None or server is None:
        return None
    try:
        near, far = (ipaddress.ip_address(end[0]) for end in (client, server))
    except ValueError:
        return None
    # A socket of either family can reach an IPv4 address.
    prefixes = {"tcp": b"", "tcp6": bytes(10) + b"\xff\xff"} if near.version == 4 else {"tcp6": b""}
    for table, prefix in prefixes.items():
        ends = _listed(prefix + near.packed, client[1]), _listed(prefix + far.packed, server[1])
        wanted = " ".join((*ends, _ESTABLISHED))
        if (path := Path("/proc/net", table)).exists():
            with path.open() as lines:
                if line := next((line for line in lines if wanted in line), None):
                    return line.split()[7]
    return None


def _listed(address: bytes, port: int) -> str:
    """As the kernel prints it: each 32 bits of the address in this machine's byte order."""
    words = struct.unpack(f"={len(address) // 4}I", address)
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
