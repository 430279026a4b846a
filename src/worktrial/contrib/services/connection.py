"""One pool of connections to a service, and whose doing each failure of HTTP is."""

import contextlib
import errno
from collections.abc import AsyncIterator, Callable, Mapping
from types import SimpleNamespace
from typing import Any

import aiohttp
from yarl import URL

from worktrial.contrib.services.endpoint import Endpoint, origin_of
from worktrial.contrib.services.outages import Unavailable
from worktrial.plugins import AgentCrashed, Fault
from worktrial.plugins.agents import Clock, proxy_for, retry_after
from worktrial.plugins.text import MB, format_size, printable, shorten

MAX_REPLY = 64 * MB
CONNECT_TIMEOUT = 5.0
_KEEP_ALIVE = 4.0  # Uvicorn and Node close an idle connection at 5 seconds.
_MAX_REDIRECTS = 5
_MAX_ERROR = 64_000  # Bytes that are read of an error's body.
_TURNED_AWAY = (408, 425, 429, 503, 529)  # The agent was not asked.
_LOST_ON_THE_WAY = (502, 504, 520, 521, 522, 523, 524, 530)  # From 520, they are Cloudflare's.
_CHECK_URL = "Check `url`."
_SET_UP = {
    401: "Check the key in `headers`.",
    402: "Check the account that the key in `headers` belongs to.",
    403: "Check the key in `headers`, and what it is allowed to do.",
    **dict.fromkeys((404, 410, 421, 426), _CHECK_URL),
    **dict.fromkeys((405, 415, 501), "Check `url`, which must take a POST of JSON."),
    406: "Check Accept in `headers`.",
    407: "Check the login in `proxy`.",
    511: "Sign in to this network.",
}


class Refused(Fault):
    """The set-up is wrong, as a status of HTTP shows."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__("service", message, lasting=True)
        self.status = status


class Connection:
    def __init__(self, endpoint: Endpoint, mask: Callable[[str], str]) -> None:
        self._endpoint, self._mask = endpoint, mask
        self._has_connected = False
        connected = aiohttp.TraceConfig()
        connected.on_request_headers_sent.append(self._start_clock)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE),
            cookie_jar=aiohttp.DummyCookieJar(),  # One trial must not inherit another's.
            timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT, ceil_threshold=60),
            trace_configs=[connected],
            max_field_size=_MAX_ERROR,
        )

    async def close(self) -> None:
        await self._session.close()

    def quote(self, text: str, most: int = 1000) -> str:
        """A service's words, for a message. Half a secret could not be masked after the cut."""
        return printable(shorten(self._mask(text[:_MAX_ERROR]).strip(), most))

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, clock: Clock
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields any response that is the agent's own, even a 500. Raises for the others."""
        had_begun = False
        try:
            for _ in range(_MAX_REDIRECTS):
                async with await self._send(method, url, headers, body, clock) as response:
                    if not 300 <= response.status < 400:
                        await self._raise_unless_agents(response)
                        had_begun = True
                        yield response
                        return
                    url = self._redirected(method, url, response)
        except (aiohttp.ClientError, ConnectionError) as error:
            raise self._failure_of(error, had_begun) from None
        raise Refused(308, f"{self._endpoint.shown} redirects without end. {_CHECK_URL}")

    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, clock: Clock
    ) -> aiohttp.ClientResponse:
        proxy = self._endpoint.proxy
        if origin_of(url) != origin_of(self._endpoint.url):
            proxy = proxy_for(str(url), self._endpoint.given_proxy)
        login = {"proxy-authorization": f"Basic {proxy.login}"} if proxy and proxy.user else {}
        # The agent's time begins once there is a connection.
        with contextlib.ExitStack() as connecting:
            connecting.enter_context(clock.stopped())
            return await self._session.request(
                method,
                url,
                data=body,
                headers={**headers, **(login if url.scheme == "http" else {})},
                allow_redirects=False,
                proxy=proxy.url if proxy else None,
                proxy_headers=login or None,
                trace_request_ctx={"connected": connecting.close},
            )

    async def _start_clock(self, _: object, trace: SimpleNamespace, __: Any) -> None:
        self._has_connected = True
        trace.trace_request_ctx["connected"]()

    def _redirected(self, method: str, url: URL, response: aiohttp.ClientResponse) -> URL:
        """Only within the service, since the request holds its secrets and the task."""
        location = response.headers.get("location", "")
        with contextlib.suppress(ValueError):
            target = url.join(URL(location)).with_user(None)
            keeps_method = method == "GET" or response.status in (307, 308)
            if location and keeps_method and origin_of(target) == origin_of(url):
                return target
        place = self.quote(location.partition("?")[0], 200)
        raise Refused(
            response.status,
            f"{self._endpoint.shown} redirects to '{place}' (HTTP {response.status}), which is not "
            "followed. If that is the service, make it the `url`.",
        )

    async def _raise_unless_agents(self, response: aiohttp.ClientResponse) -> None:
        status = response.status
        if status not in (*_TURNED_AWAY, *_LOST_ON_THE_WAY, *_SET_UP):
            return
        body = await start_of(response)
        said = self.quote(" ".join(body.decode(errors="replace").split()), 200).rstrip(".")
        told = f"{self._endpoint.shown} answered HTTP {status}{said and ': '}{said}."
        if status in _SET_UP:
            raise Refused(status, f"{told} {_SET_UP[status]}")
        raise Unavailable(
            told,
            was_heard=status in _LOST_ON_THE_WAY,
            is_rate_limit=status == 429,
            retry_after=retry_after(response.headers, body),
        )

    def _failure_of(self, error: Exception, had_begun: bool) -> Exception:
        shown, lasting = self._endpoint.shown, self._endpoint.wrongly_set_up
        match error:
            case aiohttp.ClientConnectorCertificateError():
                why = getattr(error.certificate_error, "verify_message", "")
                return lasting(
                    f"its certificate is not trusted ({why}). "
                    "If your own authority signed it, name that one's file in $SSL_CERT_FILE."
                )
            case aiohttp.ClientSSLError():
                return lasting("no TLS connection can be made. Should `url` begin with http://?")
            # A name that has worked can be gone for a moment, as when a container restarts.
            case aiohttp.ClientConnectorDNSError() if not self._has_connected:
                return lasting(f"the name {error.host} is not known. Check `url` and `proxy`.")
            case aiohttp.ClientHttpProxyError() if error.status < 500:
                return lasting(f"the proxy answered HTTP {error.status}. Check `proxy`.")
            case aiohttp.ClientHttpProxyError():
                return Unavailable(f"{shown}: the proxy answered HTTP {error.status}.")
            case aiohttp.ClientResponseError():
                return lasting(f"what it answered is not HTTP. {_CHECK_URL}")
            case aiohttp.ConnectionTimeoutError():
                return Unavailable(f"{shown} did not take a connection.", is_silent=True)
            case aiohttp.ClientConnectorError():
                who = "its proxy" if self._endpoint.proxy else "it"
                was_refused = error.errno in (errno.ECONNREFUSED, None)
                what = "refused the connection" if was_refused else "cannot be reached"
                is_slow = error.errno == errno.EHOSTUNREACH
                return Unavailable(f"{shown}: {who} {what}.", is_silent=is_slow)
        told = f"{shown} broke off before its reply was whole."
        return Unavailable(told, was_heard=True, had_begun=had_begun)


async def start_of(response: aiohttp.ClientResponse) -> bytes:
    """Of an error's body. Its status has said what matters, even if the rest is lost."""
    body = b""
    with contextlib.suppress(aiohttp.ClientError, ConnectionError):
        while len(body) < _MAX_ERROR and (data := await response.content.read(_MAX_ERROR)):
            body += data
    return body


async def chunks_of(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    async for data in response.content.iter_any():
        size += len(data)
        if size > MAX_REPLY:
            raise AgentCrashed(f"Its reply is larger than {format_size(MAX_REPLY)}.")
        yield data


async def body_of(response: aiohttp.ClientResponse) -> bytes:
    return b"".join([data async for data in chunks_of(response)])
