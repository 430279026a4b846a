"""The process that Ray knows as the driver. It serves one runner, at the end of its stdin."""

import asyncio
import contextlib
import itertools
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator
from typing import Any

import ray
import ray.cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from worktrial.contrib.ray import actors
from worktrial.contrib.ray.address import why_refused
from worktrial.contrib.ray.peer import Peer
from worktrial.plugins import Fault
from worktrial.plugins.text import MB, last_lines, shorten

_TIME_TO_END = 70.0  # A little more than a node gives its machines.
_MAX_RESERVATIONS = 50_000  # Waiting at once.


class Link:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.peer = Peer(writer.write, self)
        self._reserver: Any = None
        self._numbers = itertools.count()
        self._outboxes: dict[int, asyncio.Queue[bytes]] = {}

    async def connect(self, address: str) -> None:
        try:
            await asyncio.to_thread(
                ray.init, address, log_to_driver=False, logging_level=logging.ERROR
            )
        except Exception as error:  # noqa: BLE001 - Ray has no one class for these
            # For ray://, the head starts a server for each client, and now and then that fails.
            lasting = "Initialization failure from server" not in str(error)
            raise Fault("sandbox", why_refused(address, error), lasting=lasting) from None
        # On the head, without which the cluster is lost in any case.
        self._reserver = await _start(
            actors.Reserver,
            resources={"node:__internal_head__": 0.001},
            max_concurrency=_MAX_RESERVATIONS,
        )

    async def nodes(self) -> Any:
        with self._reserving():
            return await self._reserver.nodes.remote()

    @contextlib.asynccontextmanager
    async def reserve(self, needs: dict[str, float], excluded: list[str]) -> AsyncIterator[str]:
        number = next(self._numbers)
        try:
            with self._reserving():
                node = await self._reserver.reserve.remote(number, needs, excluded)
            yield node
        finally:
            # Awaited, or this process might end first, and Ray would remove the group at once.
            with contextlib.suppress(ray.exceptions.RayError, ConnectionError):
                await self._reserver.release.remote(number)

    @contextlib.contextmanager
    def _reserving(self) -> Iterator[None]:
        try:
            yield
        except (ray.exceptions.RayActorError, ConnectionError) as error:
            # The runner then starts another link, which connects afresh.
            print(_in_words(error), flush=True)
            os._exit(1)

    @contextlib.asynccontextmanager
    async def forward_to(self, number: int, node: str, version: str) -> AsyncIterator[None]:
        """While in it, `send` reaches the node's program, and the runner hears its answers."""
        on_node = NodeAffinitySchedulingStrategy(node, soft=False)
        forwarder = await _start(actors.Forwarder, scheduling_strategy=on_node)
        try:
            try:
                refusal = await forwarder.start.remote(version)
            except ray.exceptions.RayError as error:
                raise Fault("sandbox", _in_words(error)) from None
            if refusal:
                raise Fault("sandbox", refusal, lasting=True)
            self._outboxes[number] = asyncio.Queue()
            carrying = asyncio.create_task(self._carry(number, forwarder))
            try:
                yield
            finally:
                carrying.cancel()
                del self._outboxes[number]
                # Ray would kill the program, and with it the chance to end machines in order.
                with contextlib.suppress(ray.exceptions.RayError, ConnectionError):
                    await forwarder.finish.remote()
        finally:
            await asyncio.to_thread(ray.kill, forwarder)

    def send(self, number: int, data: bytes) -> None:
        if outbox := self._outboxes.get(number):
            outbox.put_nowait(data)

    async def _carry(self, number: int, forwarder: Any) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(_write_all(self._outboxes[number], forwarder))
                while (data := await forwarder.read.remote()) is not None:
                    self.peer.tell("received", number, data)
                said = last_lines(await forwarder.finish.remote())
                raise Fault("sandbox", f"worktrial ended there: {said}")
        except ExceptionGroup as errors:
            self.peer.tell("cut", number, _in_words(errors.exceptions[0]))


async def _write_all(outbox: asyncio.Queue[bytes], forwarder: Any) -> None:
    """One call at a time keeps the order. What gathers meanwhile goes in the next."""
    while True:
        data = bytearray(await outbox.get())
        while not outbox.empty() and len(data) < actors.MAX_AT_ONCE:
            data += outbox.get_nowait()
        await forwarder.write.remote(bytes(data))


async def _start(kind: type, **options: Any) -> Any:
    return await asyncio.to_thread(ray.remote(kind).options(num_cpus=0, **options).remote)


def _in_words(error: BaseException) -> str:
    if isinstance(error, ray.exceptions.RayTaskError):
        return repr(error.cause)
    if isinstance(error, ray.exceptions.RayActorError):
        error = Exception(str(error).strip().rpartition("\n")[2])  # The rest describes the actor.
    return shorten(" ".join(str(error).split()) or repr(error), 400)


async def _serve() -> None:
    ray.cloudpickle.register_pickle_by_value(actors)  # type: ignore[no-untyped-call]
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=0), limit=MB)
    link = Link(writer)
    await link.peer.listen(reader)
    await link.peer.close(_TIME_TO_END)
    # A thread may be stuck in Ray. Over ray://, leaving unannounced holds reservations for a time.
    with contextlib.suppress(Exception):
        await asyncio.wait_for(asyncio.to_thread(ray.shutdown), 5)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(_serve())
