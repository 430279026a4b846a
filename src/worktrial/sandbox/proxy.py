"""The only way from a sandbox to a network: an HTTP proxy on the host, which holds the policy.

It resolves each name itself and connects to the address that it checked, so no answer from a name
server can lead to the host's own services.
"""

import asyncio
import base64
import contextlib
import ipaddress
import re
import secrets
import socket
from collections.abc import AsyncIterator
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from worktrial.core.background import TaskSet, cancel_and_wait
from worktrial.core.environment import Network

_PATIENCE = 30.0
_CHUNK = 64 * 1024
_HOP_HEADERS = (b"proxy-authorization:", b"proxy-connection:", b"connection:", b"keep-alive:")
# Where clouds hand out a machine's credentials, outside the link-local range.
_METADATA = frozenset(
    map(ipaddress.ip_address, ("100.100.100.200", "168.63.129.16", "fd00:ec2::254"))
)

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Refused(Exception):
    def __init__(self, status: str, why: str) -> None:
        super().__init__(why)
        self.status = status


class Proxy:
    def __init__(self, network: Network) -> None:
        self._network = network
        # It listens on the host's loopback, where other users and other trials could find it.
        self._password = secrets.token_hex(16)
        self.connections = TaskSet()
        self.port = 0

    def variables(self, port_inside: int, neighbours: str = "") -> dict[str, str]:
        """`neighbours` are names that the sandbox reaches by itself, with commas between."""
        names = filter(None, ("127.0.0.1", "localhost", *neighbours.split(",")))
        direct = ",".join(dict.fromkeys(names))
        url = f"http://trial:{self._password}@127.0.0.1:{port_inside}"
        lower = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
        upper = {name.upper(): value for name, value in lower.items()}
        return lower | upper | {"NODE_USE_ENV_PROXY": "1"}

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections.start(self._serve(reader, writer))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = (OSError, EOFError, asyncio.LimitOverrunError)
        with contextlib.closing(writer), contextlib.suppress(*ends):
            try:
                async with asyncio.timeout(_PATIENCE):
                    far_reader, far_writer = await self._admit(reader, writer)
            except _Refused as refusal:
                writer.write(_reply(refusal.status, f"worktrial: {refusal}\n"))
                return
            with contextlib.closing(far_writer):
                upward = asyncio.create_task(_copy(reader, far_writer))
                try:
                    await _copy(far_reader, writer)
                finally:
                    upward.cancel()

    async def _admit(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> Connection:
        request, *headers = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[:-2]
        token = base64.b64encode(f"trial:{self._password}".encode())
        given = (h.split()[-1] for h in headers if h.lower().startswith(_HOP_HEADERS[0]))
        if not any(secrets.compare_digest(token, word) for word in given):
            raise _Refused("407 Proxy Authentication Required", "use $HTTPS_PROXY as it is.")
        method, host, port, rest = _parse(request)
        outer = getproxies().get("https") if self._network.use_hosts_proxy else None
        is_name = re.search(r"\.[a-z][\w-]*$", host)  # An address is for us to check.
        if outer and method == "CONNECT" and is_name and not proxy_bypass(host):
            return await _ask_proxy(outer, host, port)  # Its reply is passed on as it is.
        far = await self._connect(host, port)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            kept = [header for header in headers if not header.lower().startswith(_HOP_HEADERS)]
            # The next request on this connection might be meant for another host.
            far[1].write(
                b"\r\n".join([f"{method} {rest}".encode(), *kept, b"Connection: close\r\n\r\n"])
            )
        return far

    async def _connect(self, host: str, port: int) -> Connection:
        listed = self._network.lists(host, port)
        if not (listed or self._network.public):  # Before any look-up, which could carry data out.
            raise _Refused("403 Forbidden", f"this task may reach only {self._network}.")
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                host, port, type=socket.SOCK_STREAM
            )
        except (OSError, UnicodeError):
            raise _Refused("502 Bad Gateway", "that name was not found.") from None
        allowed = [a for a in (str(entry[4][0]) for entry in found) if may_reach(a, listed)]
        if not allowed:
            raise _Refused("403 Forbidden", "that address is the host's own, or is not public.")
        for address in allowed:
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_PATIENCE / 3):
                    return await asyncio.open_connection(address, port)
        raise _Refused("502 Bad Gateway", "that host does not answer.")


@contextlib.asynccontextmanager
async def open_proxy(network: Network) -> AsyncIterator[Proxy]:
    proxy = Proxy(network)
    server = await asyncio.start_server(proxy.accept, "127.0.0.1", 0)
    proxy.port = server.sockets[0].getsockname()[1]
    try:
        yield proxy
    finally:
        server.close()
        await cancel_and_wait(*proxy.connections)


async def _ask_proxy(address: str, host: str, port: int) -> Connection:
    try:
        url = urlsplit(address if "//" in address else f"//{address}")
        reader, writer = await asyncio.open_connection(url.hostname, url.port or 80)
    except (OSError, ValueError):
        raise _Refused("502 Bad Gateway", "the host's $https_proxy does not answer.") from None
    login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
    lines = [f"CONNECT {host}:{port} HTTP/1.1", f"Host: {host}:{port}"]
    lines += [f"Proxy-Authorization: Basic {login}"] if url.username else []
    writer.write("\r\n".join([*lines, "", ""]).encode())
    return reader, writer


def may_reach(text: str, listed: bool) -> bool:
    """A host that a task lists may be on a private network. No other may."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        address = address.ipv4_mapped or address
    special = address.is_loopback or address.is_link_local or address.is_multicast
    if special or address.is_unspecified or address.is_reserved or address in _METADATA:
        return False
    return listed or (address.is_global and not _is_the_hosts(address))


def _is_the_hosts(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    """Only an address of one's own can be bound. Nothing is sent."""
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(address), 0))
    except OSError:
        return False
    return True


def _parse(request: bytes) -> tuple[str, str, int, str]:
    """The method, the host, the port, and the rest of the line as a server expects it."""
    with contextlib.suppress(ValueError):
        method, target, version = request.decode("ascii").split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if url.scheme in ("", "http") and re.fullmatch(r"[\w.:-]{1,253}", url.hostname or ""):
            path = (url.path or "/") + (f"?{url.query}" if url.query else "")
            return method, str(url.hostname), url.port or 80, f"{path} {version}"
    raise _Refused("400 Bad Request", "this is a proxy for http and https.")


def _reply(status: str, text: str) -> bytes:
    headers = f"Content-Length: {len(text)}\r\nProxy-Authenticate: Basic\r\nConnection: close"
    return f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}".encode()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while data := await reader.read(_CHUNK):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
