"""The daemon's HTTP interface. A trial's path uses it, as each start of the client takes 50 ms."""

import asyncio
import contextlib
import json
import os
import socket
import struct
import subprocess
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import IO, Any
from urllib.parse import quote, urlencode

import h11

from worktrial.contrib.docker import command_line
from worktrial.plugins import Fault
from worktrial.plugins.sandboxes import Sink, wire
from worktrial.plugins.text import last_lines, shorten

UNREACHABLE = "cannot reach the Docker daemon"
_PATIENCE = 300.0  # Seconds of silence. A busy daemon is slow.
_LONG_PATIENCE = 3600.0
_UPGRADE = {"Connection": "Upgrade", "Upgrade": "tcp"}
_NEWEST_API = (1, 47)  # The last that these requests were checked against.
_FRAME = struct.Struct(">BxxxI")
_STDOUT = 1


class Refused(Fault):
    """The daemon answered with an error."""

    def __init__(self, status: int, said: str) -> None:
        super().__init__("sandbox", f"the Docker daemon said: {said}")
        self.status = status


class _Frames:
    """Takes the frames off a container's output, which may come in pieces of any size."""

    def __init__(self) -> None:
        self._header = b""
        self._stream, self._left = _STDOUT, 0

    def split(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Each part, with the number of its stream."""
        while data:
            if not self._left:
                missing = _FRAME.size - len(self._header)
                self._header, data = self._header + data[:missing], data[missing:]
                if len(self._header) == _FRAME.size:
                    (self._stream, self._left), self._header = _FRAME.unpack(self._header), b""
                continue
            part, data = data[: self._left], data[self._left :]
            self._left -= len(part)
            yield self._stream, part


class Output(asyncio.StreamReader):
    """Reads a container's stdout, from a connection on which its stderr comes too."""

    def __init__(self) -> None:
        super().__init__(wire.CHUNK)
        self.framed = False  # Not while the reply to the request itself is on its way.
        self.stderr = b""
        self._frames = _Frames()

    def feed_data(self, data: Any) -> None:
        for stream, part in self._frames.split(data) if self.framed else [(_STDOUT, data)]:
            if stream == _STDOUT:
                super().feed_data(part)
            else:
                self.stderr = (self.stderr + part)[-8000:]


def unframed(log: bytes) -> bytes:
    """Both streams of a container's log. One with a terminal has no frames."""
    is_framed = log.startswith((b"\1", b"\2"))
    return b"".join(part for _, part in _Frames().split(log)) if is_framed else log


class Engine:
    def __init__(self) -> None:
        self._address: str | None = None
        self._version: dict[str, Any] | None = None

    async def address(self) -> str:
        """Where the client would connect, by DOCKER_HOST or by its current context."""
        if self._address is None:
            address = os.environ.get("DOCKER_HOST")
            if not address or os.environ.get("DOCKER_CONTEXT"):
                asking = ["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]
                ended = await command_line.run([command_line.client(), *asking])
                if ended.code:
                    raise Fault("sandbox", f"{UNREACHABLE}: {last_lines(ended.stderr)}")
                address = ended.stdout.decode(errors="replace").strip()
            self._address = address
        return self._address

    async def version(self, afresh: bool = False) -> dict[str, Any]:
        if self._version is None or afresh:
            version = await self._request("GET", "/version", None)
            if not isinstance(version, dict) or "ApiVersion" not in version:
                raise Fault("sandbox", f"what answers at {self._address} is no Docker daemon")
            self._version = version
        return self._version

    async def call(self, method: str, path: str, body: object = None, /, **query: object) -> Any:
        """`body` is a JSON value, or a tar file. The reply is a JSON value, or bytes."""
        return await self._request(method, await self._target(path, query), body)

    async def call_if_there(self, method: str, path: str, /, **query: object) -> Any:
        """None if what `path` names does not exist."""
        try:
            return await self.call(method, path, **query)
        except Refused as refusal:
            if refusal.status != 404:
                raise
        return None

    async def call_at_length(
        self, method: str, path: str, sink: Sink, body: object = None, /, **query: object
    ) -> None:
        """For a reply that may be long in coming, or too large to hold. It goes to `sink`."""
        await self._request(method, await self._target(path, query), body, sink)

    @contextlib.asynccontextmanager
    async def attached(self, container: str) -> AsyncIterator[tuple[Output, asyncio.StreamWriter]]:
        """To a container that has not yet started, and so has not yet written."""
        streams = dict.fromkeys(("stream", "stdin", "stdout", "stderr"), 1)
        target = await self._target(f"/containers/{container}/attach", streams)
        async with self._connection() as (reader, writer):
            await self._exchange(reader, writer, _head("POST", target, 0, _UPGRADE), b"")
            reader.framed = True
            yield reader, writer

    @contextlib.asynccontextmanager
    async def executing(self, execution: str) -> AsyncIterator[AsyncIterator[bytes]]:
        """Starts it. Yields what it prints on either stream."""
        target, body = await self._target(f"/exec/{execution}/start", {}), b"{}"
        head = _head("POST", target, len(body), _UPGRADE | {"Content-Type": "application/json"})
        async with self._connection() as (reader, writer):
            early = await self._exchange(reader, writer, head, body)
            yield _printed(early, reader)

    async def _target(self, path: str, query: Mapping[str, object]) -> str:
        version = await self.version()
        newest, oldest = (
            tuple(map(int, version.get(key, "0.0").split(".")))
            for key in ("ApiVersion", "MinAPIVersion")
        )
        major, minor = max(oldest, min(newest, _NEWEST_API))
        words = {k: json.dumps(v) if isinstance(v, dict) else v for k, v in query.items()}
        return f"/v{major}.{minor}{quote(path, '/:@')}?{urlencode(words)}"

    async def _request(self, method: str, target: str, body: Any, sink: Sink | None = None) -> Any:
        if hasattr(body, "read"):
            size, kind = os.fstat(body.fileno()).st_size, "application/x-tar"
        else:
            body = b"" if body is None else json.dumps(body).encode()
            size, kind = len(body), "application/json"
        head = _head(method, target, size, {"Content-Type": kind})
        async with self._connection() as (reader, writer):
            return await self._exchange(reader, writer, head, body, sink)

    async def _exchange(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        head: h11.Request,
        body: bytes | IO[bytes],
        sink: Sink | None = None,
    ) -> Any:
        http = h11.Connection(h11.CLIENT)
        try:
            writer.write(http.send(head))
            pieces = [body] if isinstance(body, bytes) else iter(lambda: body.read(1 << 20), b"")
            for piece in pieces:
                writer.write(http.send(h11.Data(piece)))
                await asyncio.wait_for(writer.drain(), _PATIENCE)
            http.send(h11.EndOfMessage())
            return await _reply(http, reader, sink)
        except TimeoutError:
            raise Fault("sandbox", "the Docker daemon stopped answering") from None
        except (OSError, ValueError, h11.ProtocolError):
            raise _BrokeOff("sandbox", f"{UNREACHABLE} at {self._address}: it hung up") from None

    @contextlib.asynccontextmanager
    async def _connection(self) -> AsyncIterator[tuple[Output, asyncio.StreamWriter]]:
        address, loop, reader = await self.address(), asyncio.get_running_loop(), Output()
        protocol = asyncio.StreamReaderProtocol(reader)
        async with contextlib.AsyncExitStack() as stack:
            try:
                if address.startswith("unix://"):
                    way: dict[str, Any] = {"path": address.removeprefix("unix://")}
                else:
                    way = {"sock": await stack.enter_async_context(_through_client(address))}
                transport, _ = await loop.create_unix_connection(lambda: protocol, **way)
            except OSError as error:
                why = error.strerror or error
                raise Fault("sandbox", f"{UNREACHABLE} at {address}: {why}") from None
            stack.callback(transport.abort)
            yield reader, asyncio.StreamWriter(transport, protocol, reader, loop)


class _BrokeOff(Fault):
    pass


@contextlib.asynccontextmanager
async def _through_client(address: str) -> AsyncIterator[socket.socket]:
    """For ssh:// and tcp://, with the user's own keys and certificates."""
    ours, theirs = socket.socketpair()
    argv = [command_line.client(), "system", "dial-stdio"]
    with ours, theirs:
        streams = {"stdin": theirs, "stdout": theirs, "stderr": subprocess.PIPE}
        async with command_line.running(argv, **streams) as process:
            theirs.close()
            try:
                yield ours
            except _BrokeOff:
                assert process.stderr is not None
                with contextlib.suppress(TimeoutError):
                    if why := last_lines(await asyncio.wait_for(process.stderr.read(4000), 5)):
                        raise Fault("sandbox", f"{UNREACHABLE} at {address}: {why}") from None
                raise


def _head(method: str, target: str, size: int, more: Mapping[str, str]) -> h11.Request:
    headers = {"Host": "docker", "Content-Length": str(size), **more}
    return h11.Request(method=method, target=target, headers=list(headers.items()))


async def _printed(data: bytes, reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    """`data` is what was read with the reply's head."""
    frames = _Frames()
    with contextlib.suppress(OSError):  # The daemon has gone, as the next request finds.
        while data := data or await reader.read(wire.CHUNK):
            for _, part in frames.split(data):
                yield part
            data = b""


async def _reply(http: h11.Connection, reader: asyncio.StreamReader, sink: Sink | None) -> Any:
    status, is_json, content = 0, False, bytearray()
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            async with asyncio.timeout(_LONG_PATIENCE if sink else _PATIENCE):
                http.receive_data(await reader.read(wire.CHUNK))
        elif event is h11.PAUSED:  # The connection is now the container's.
            return http.trailing_data[0]
        elif isinstance(event, h11.Response):
            status = event.status_code
            is_json = b"json" in dict(event.headers).get(b"content-type", b"")
        elif isinstance(event, h11.Data):
            (sink if sink and status < 400 else content.extend)(bytes(event.data))
        elif isinstance(event, h11.ConnectionClosed):
            raise ConnectionResetError
    reply = json.loads(content) if is_json and content else bytes(content)
    if status >= 400:
        said = reply.get("message") if isinstance(reply, dict) else last_lines(bytes(content))
        raise Refused(status, shorten(str(said or status), 1000))
    return reply
