"""The program on each node. It runs the real provider for one runner, at the end of its stdin."""

import asyncio
import contextlib
import dataclasses
import os
import socket
from collections.abc import AsyncIterator, Mapping
from typing import Any

from worktrial.contrib.ray.peer import Peer, protocol_digest
from worktrial.contrib.ray.relay import NodeEnd
from worktrial.contrib.ray.uploads import Batch, NodeCache, UploadId, swap
from worktrial.plugins import Fault, MachineSpec, Provider, RunContext, SettingError
from worktrial.plugins.host import registry, remove_abandoned_scratch
from worktrial.plugins.sandboxes import Kept, LeavesMachines, why_unusable
from worktrial.plugins.text import MB

TIME_TO_END = 60.0  # Seconds that machines have to shut down once the runner has gone.
_NOT_SENT = ("reader", "writer", "last_words", "kept")


class Node:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.peer = Peer(writer.write, self)
        self._cache = NodeCache()
        self._storing = asyncio.Lock()
        self._providers: dict[int, Provider] = {}
        self._ends: dict[int, NodeEnd] = {}
        self._kept: dict[int, Kept] = {}

    async def greet(self, theirs: str) -> None:
        if theirs != protocol_digest():
            message = "its worktrial is of another commit than this one. Install the same on both."
            raise Fault("sandbox", message, lasting=True)

    async def make_provider(
        self, backend: int, name: str, settings: Mapping[str, Any], context: Mapping[str, Any]
    ) -> None:
        """Make the provider that an experiment names. `backend` stands for it from now on."""
        here = RunContext(**context, notify=lambda text: self.peer.tell("notice", text))
        settings = swap(settings, (UploadId,), lambda upload_id: str(self._cache.fetch(upload_id)))
        try:
            kind = registry.load("sandbox", name)
            self._providers[backend] = kind(kind.settings_model.model_validate(settings), here)
        except SettingError as error:
            message = f"{error.key}: {error}" if error.key else str(error)
            raise Fault("sandbox", message, lasting=True) from None

    async def ping(self) -> None:
        """Its answer shows that this program still runs."""

    async def examine(self, backend: int) -> None:
        if why := await why_unusable(self._providers[backend]):
            raise Fault("sandbox", why, lasting=True)

    async def remove_orphans(self, backend: int, kept_too: bool) -> list[str]:
        provider = self._providers[backend]
        assert isinstance(provider, LeavesMachines)
        return await provider.remove_orphans(kept_too)

    @contextlib.asynccontextmanager
    async def boot(
        self, backend: int, number: int, spec: MachineSpec
    ) -> AsyncIterator[tuple[dict[str, Any], str | None]]:
        """Yields the machine's plain fields, and how to enter it if it is kept."""
        async with self._providers[backend].boot(
            swap(spec, (UploadId,), self._cache.fetch)
        ) as machine:
            if machine.kept:
                self._kept[number] = machine.kept
            self._ends[number] = NodeEnd(self.peer, number, machine)
            pumping = asyncio.create_task(self._ends[number].pump())
            names = [field.name for field in dataclasses.fields(machine)]
            fields = {name: getattr(machine, name) for name in names if name not in _NOT_SENT}
            try:
                yield fields, machine.kept.enter if machine.kept else None
            finally:
                del self._ends[number]
                pumping.cancel()
                await asyncio.wait([pumping])

    def write(self, number: int, data: bytes) -> None:
        if end := self._ends.get(number):
            end.write(data)

    def grant(self, number: int, size: int) -> None:
        if end := self._ends.get(number):
            end.grant(size)

    async def last_words(self, number: int) -> str:
        return await self._ends[number].machine.last_words()

    async def discard(self, number: int) -> None:
        await self._kept.pop(number).discard()

    @contextlib.asynccontextmanager
    async def receive(self, digest: str) -> AsyncIterator[bool]:
        with self._cache.receive(digest) as wanted:
            yield wanted

    async def store(self, digest: str, batch: Batch) -> None:
        async with self._storing:
            await asyncio.to_thread(self._cache.store, digest, batch)

    async def commit(self, digest: str) -> None:
        self._cache.commit(digest)


async def _serve() -> None:
    connection = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # No program that we start may read from it.
    remove_abandoned_scratch()
    reader, writer = await asyncio.open_connection(sock=connection, limit=MB)
    node = Node(writer)
    await node.peer.listen(reader)
    await node.peer.close(TIME_TO_END)


if __name__ == "__main__":
    asyncio.run(_serve())
