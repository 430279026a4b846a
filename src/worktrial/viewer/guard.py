"""Who may ask the viewer anything, and what a browser may do with its answers."""

import hmac
import ipaddress
from hashlib import sha256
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
        # Cookies are shared between ports, so two viewers' must differ in name.
        self._cookie = "worktrial-" + sha256(f"name {token}".encode()).hexdigest()[:8]
        self._pass = sha256(f"pass {token}".encode()).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if not is_loopback(_name_in(Request(scope).headers.get("host", ""))):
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
        if _same(request.query_params.get("token", ""), self._token):
            rest = {name: value for name, value in request.query_params.items() if name != "token"}
            answer = RedirectResponse(link("/" + request.url.path.lstrip("/\\"), **rest), 303)
            answer.set_cookie(self._cookie, self._pass, httponly=True, samesite="lax")
            return answer
        if _same(request.cookies.get(self._cookie, ""), self._pass):
            return None
        return PlainTextResponse("Add ?token=TOKEN to the address, with this viewer's token.", 401)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))
