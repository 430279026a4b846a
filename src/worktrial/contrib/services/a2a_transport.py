"""Carries the A2A SDK's requests over our own connection, so that both harnesses fail alike."""

import contextlib
from collections.abc import AsyncIterator, Mapping

import httpx
from yarl import URL

from worktrial.contrib.services.connection import Connection, chunks_of, start_of
from worktrial.plugins import AgentCrashed
from worktrial.plugins.agents import Clock

_CONNECTIONS_OWN = ("host", "content-length", "accept-encoding", "connection")


def client_over(
    connection: Connection, headers: Mapping[str, str], clock: Clock
) -> httpx.AsyncClient:
    """It holds no connection of its own, so there is nothing to close."""
    transport = _Transport(connection, clock)
    return httpx.AsyncClient(transport=transport, headers=headers, trust_env=False)


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, connection: Connection, clock: Clock) -> None:
        self._connection, self._clock = connection, clock

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        headers = {k: v for k, v in request.headers.items() if k not in _CONNECTIONS_OWN}
        url, body = URL(str(request.url), encoded=True), await request.aread() or None
        async with contextlib.AsyncExitStack() as stack:
            response = await stack.enter_async_context(
                self._connection.request(request.method, url, headers, body, self._clock)
            )
            if response.status >= 500:  # The SDK would drop the body, which says what went wrong.
                said = (await start_of(response)).decode(errors="replace")
                said = self._connection.quote(said, 4000) or "(empty)"
                raise AgentCrashed(f"It answered HTTP {response.status}: {said}")
            stream = _Stream(chunks_of(response), stack.pop_all())
        kept = {"content-type": response.content_type}
        return httpx.Response(response.status, headers=kept, stream=stream)


class _Stream(httpx.AsyncByteStream):
    def __init__(self, chunks: AsyncIterator[bytes], request: contextlib.AsyncExitStack) -> None:
        self._chunks, self._request = chunks, request

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async with self._request:  # It says whose doing a broken stream is.
            async for data in self._chunks:
                yield data

    async def aclose(self) -> None:
        await self._request.aclose()
