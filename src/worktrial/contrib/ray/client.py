"""The runner's end of the connection to one node."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace

from worktrial.contrib.ray import uploads
from worktrial.contrib.ray.peer import Peer
from worktrial.contrib.ray.relay import RunnerEnd
from worktrial.plugins import Fault, Machine, MachineSpec
from worktrial.plugins.host import Once
from worktrial.plugins.sandboxes import Kept
from worktrial.plugins.text import MB, Notify, format_size, shown

_WORTH_A_NOTICE = 100 * MB


class NodeClient:
    def __init__(self, name: str, write: Callable[[bytes], object], notify: Notify) -> None:
        self.name, self._notify = name, notify
        self.peer = Peer(write, self)
        self._numbers = itertools.count()
        self._ends: dict[int, RunnerEnd] = {}
        self.once = Once()
        self._users = 0  # Kept machines count too: only this client can discard them.
        self._settled = asyncio.Event()
        self._changed = asyncio.Event()

    async def serve(self, idle_seconds: float, patience: float) -> None:
        """Open it. Returns once it is cut, has gone unused, or gives no sign of life."""
        self._settled.set()
        while not self.peer.lost:
            self._changed.clear()
            try:
                async with asyncio.timeout(idle_seconds):
                    await self._changed.wait()
            except TimeoutError:
                if self._users:
                    await self._ping(patience)
                else:
                    self.cut(Fault("sandbox", f"the node {self.name} was let go"))

    async def _ping(self, patience: float) -> None:
        """Ray notices a node that dies, but not a program on it that hangs."""
        try:
            await asyncio.wait_for(self.peer.call("ping"), patience)
        except (TimeoutError, Fault):
            self.cut(Fault("sandbox", f"the node {self.name} stopped answering"))

    def cut(self, fault: Fault) -> None:
        self.peer.lose(fault)
        for end in self._ends.values():
            end.close()
        self._settled.set()
        self._changed.set()

    @contextlib.asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        self._users += 1
        try:
            await self._settled.wait()
            if self.peer.lost:
                raise self.peer.lost.copy()
            yield
        finally:
            self._users -= 1
            self._changed.set()

    @contextlib.contextmanager
    def named_in_faults(self) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            if self.peer.lost:
                raise
            raise fault.copy(f"on {self.name}: {fault}") from None

    async def ship(self, upload: uploads.Upload) -> None:
        def announce() -> None:
            if upload.size >= _WORTH_A_NOTICE:
                what = f"{shown(upload.origin)} ({format_size(upload.size)})"
                self._notify(f"Sending {what} to {self.name}. This happens once.")

        await self.once(upload.id.digest, lambda: uploads.send(upload, self.peer, announce))

    @contextlib.asynccontextmanager
    async def boot(self, backend: int, spec: MachineSpec) -> AsyncIterator[Machine]:
        number = next(self._numbers)

        async def last_words() -> str:
            try:
                return f"on {self.name}: {await self.peer.call('last_words', number)}"
            except Fault as fault:
                return str(fault)

        async with contextlib.AsyncExitStack() as stack:
            end = self._ends[number] = RunnerEnd(self.peer, number)
            stack.callback(self._ends.pop, number)
            stack.callback(end.close)
            with self.named_in_faults():
                booting = self.peer.enter("boot", backend, number, spec)
                fields, enter = await stack.enter_async_context(booting)
            machine = Machine(end.reader, end.writer, last_words, **fields)
            yield replace(
                machine,
                name=f"{self.name}/{machine.name}" if machine.name else self.name,
                kept=self._keep(number, enter) if enter else None,
                # Agents are installed once for all nodes, and none need be like the runner's host.
                has_host_programs=False,
            )

    def _keep(self, number: int, enter: str) -> Kept:
        async def discard() -> None:
            try:
                await self.peer.call("discard", number)
            finally:
                self._users -= 1

        self._users += 1
        return Kept(f"{enter}  # on the node {self.name}", discard)

    # The node calls these two.
    def heard(self, number: int, data: bytes) -> None:
        if end := self._ends.get(number):
            end.hear(data)

    def notice(self, text: str) -> None:
        self._notify(f"On {self.name}: {text}")
