"""Commands to a cua-computer-server, over its WebSocket. Its answers are untrusted."""

import asyncio
import collections
import contextlib
import json
from collections.abc import AsyncIterator, Mapping
from typing import Any

import aiohttp

from worktrial.plugins import Fault
from worktrial.plugins.host import cancel_and_wait
from worktrial.plugins.sandboxes import PATIENCE, Unreachable
from worktrial.plugins.text import MB, printable, shorten

Answer = dict[str, Any]

_MAX_ANSWER = 48 * MB  # A screenshot of a large screen, in base64.
_CONNECT_SECONDS = 30


class Refused(Fault):
    """The server is sound, and says that a command failed."""

    def __init__(self, command: str, why: object) -> None:
        super().__init__("sandbox", f"cua's {command} failed: {printable(shorten(str(why), 300))}")


class Connection:
    """The server carries out one connection's commands one at a time, in order."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._turn = asyncio.Lock()
        self._owed: collections.deque[asyncio.Future[Answer | None]] = collections.deque()
        self._lost = False

    async def ask(
        self, command: str, params: Mapping[str, object], patience: float | None = PATIENCE
    ) -> Answer:
        coming: asyncio.Future[Answer | None] = asyncio.Future()
        try:
            async with asyncio.timeout(patience):
                async with self._turn:
                    self._owed.append(coming)
                    await self._socket.send_json({"command": command, "params": params})
                answer = None if self._lost else await coming
        except TimeoutError:
            raise Fault("sandbox", f"the cua server did not answer {command}") from None
        except (OSError, aiohttp.ClientError):
            answer = None
        if answer is None:
            raise Fault("sandbox", "the connection to the cua server was lost")
        if answer.get("success") is not True:
            raise Refused(command, answer.get("error"))
        return answer

    async def listen(self) -> None:
        """Always reads, because the server hangs up on a client that leaves a ping unanswered."""
        try:
            with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
                async for message in self._socket:
                    answer = json.loads(message.data)
                    if not isinstance(answer, dict) or not self._owed:
                        return
                    if not (coming := self._owed.popleft()).done():
                        coming.set_result(answer)
        finally:
            self._lost = True
            for coming in self._owed:
                if not coming.done():
                    coming.set_result(None)


@contextlib.asynccontextmanager
async def connect(place: str) -> AsyncIterator[Connection]:
    """`place` is host:port."""
    async with aiohttp.ClientSession(middlewares=[_no_redirects]) as session:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                socket = await session.ws_connect(
                    f"http://{place}/ws",
                    max_msg_size=_MAX_ANSWER,
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                )
        except aiohttp.ClientResponseError as error:
            raise Unreachable(
                f"what answers at {place} is no cua-computer-server (HTTP {error.status})."
            ) from None
        except (OSError, aiohttp.ClientError) as error:  # A time-out is an OSError too.
            why = printable(shorten(getattr(error, "strerror", None) or "no answer", 200))
            raise Unreachable(
                f"no cua-computer-server answers at {place} ({why}). "
                "Check the port, and that the machine's firewall admits this host."
            ) from None
        connection = Connection(socket)
        listening = asyncio.create_task(connection.listen())
        try:
            yield connection
        finally:
            await cancel_and_wait(listening)


async def _no_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A machine that an agent has had must not send the host elsewhere."""
    response = await send(request)
    if 300 <= response.status < 400:
        response.close()
        raise aiohttp.ClientResponseError(response.request_info, (), status=response.status)
    return response
