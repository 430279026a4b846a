"""Finds a node for each machine, by what its task needs."""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial

from worktrial.contrib.ray.peer import Peer
from worktrial.plugins import Fault
from worktrial.plugins.host import cancel_and_wait
from worktrial.plugins.sandboxes import Hardware
from worktrial.plugins.text import MB, Notify, duration_in_words, format_size, plural

# For a task that states none. An agent mostly waits for its model.
USUAL_CPUS, USUAL_MEMORY = 0.25, 512 * MB
TIME_TO_GROW = 600.0  # Seconds that an autoscaler has to add a node that is large enough.
LOOK_EVERY = 5.0
LARGEST_BLOCK = 32
MAX_ASKED = 256  # Blocks that Ray has yet to find room for.


@dataclass(frozen=True)
class Needs:
    cpus: float
    memory: int
    gpus: int

    @classmethod
    def of(cls, hardware: Hardware) -> "Needs":
        cpus = max(hardware.cpus or USUAL_CPUS, 0.0001)  # Ray counts no less.
        return cls(cpus, hardware.memory or USUAL_MEMORY, hardware.gpus)

    @property
    def resources(self) -> dict[str, float]:
        named = {"CPU": self.cpus, "memory": self.memory, "GPU": self.gpus}
        return {name: amount for name, amount in named.items() if amount}

    def __str__(self) -> str:
        gpus = f", {plural(self.gpus, 'GPU')}" if self.gpus else ""
        processors = f"{self.cpus:g} processor{'' if self.cpus == 1 else 's'}"
        return f"{processors}{gpus} and {format_size(self.memory)} of memory"


@dataclass(frozen=True)
class NodeFacts:
    id: str
    name: str
    resources: dict[str, float]

    def holds(self, needs: Needs) -> int:
        """How many such machines, if it were empty."""
        return int(min(self.resources.get(n, 0) / amount for n, amount in needs.resources.items()))


class Scheduler:
    def __init__(self, link: Peer, notify: Notify) -> None:
        self._link, self._notify = link, notify
        self._excluded: set[str] = set()
        self._nodes: dict[str, NodeFacts] = {}
        self._looked = -math.inf
        self._looking = asyncio.Lock()
        self._pools: dict[Needs, Pool] = {}
        self._machines: Counter[str] = Counter()
        self._unmet_since: dict[Needs, float] = {}
        self._said_full = False

    async def nodes(self, no_older_than: float = 0) -> list[NodeFacts]:
        """Those that take work. A head is often given no processors, to keep work off it."""
        asked = time.monotonic()
        async with self._looking:
            if self._looked < asked - no_older_than:
                began = time.monotonic()
                self._nodes = {row[0]: NodeFacts(*row) for row in await self._link.call("nodes")}
                self._looked = began
        return [node for node in self._nodes.values() if node.resources.get("CPU")]

    @contextlib.asynccontextmanager
    async def take(self, hardware: Hardware, may_overcommit: bool) -> AsyncIterator[NodeFacts]:
        """Waits for room, unless it may overcommit: then it soon goes without a reservation."""
        needs = Needs.of(hardware)
        async with contextlib.AsyncExitStack() as stack:
            node = await self._find(needs, may_overcommit, stack)
            self._machines[node.id] += 1
            try:
                yield node
            finally:
                self._machines[node.id] -= 1

    async def _find(
        self, needs: Needs, may_overcommit: bool, stack: contextlib.AsyncExitStack
    ) -> NodeFacts:
        reserving = asyncio.create_task(self._place(needs, stack))
        try:
            if needs in self._unmet_since:
                await self._large_enough(needs)
            while not (await asyncio.wait([reserving], timeout=LOOK_EVERY))[0]:
                if able := await self._large_enough(needs):
                    if may_overcommit:
                        return min(able, key=lambda n: self._machines[n.id] / n.resources["CPU"])
                    if not self._said_full:
                        self._notify("The cluster is full, so some trials wait for room.")
                        self._said_full = True
            return reserving.result()
        finally:
            await cancel_and_wait(reserving)

    async def _place(self, needs: Needs, stack: contextlib.AsyncExitStack) -> NodeFacts:
        if needs not in self._pools:
            self._pools[needs] = Pool(partial(self._reserve, needs), partial(self._fits, needs))
        node = await stack.enter_async_context(self._pools[needs].place())
        if node not in self._nodes:
            await self.nodes()
        if node not in self._nodes:
            self.retire(node)
            raise Fault("sandbox", "its node was lost before it could start")
        return self._nodes[node]

    def _reserve(self, needs: Needs, count: int) -> AbstractAsyncContextManager[str]:
        resources = {name: amount * count for name, amount in needs.resources.items()}
        return self._link.enter("reserve", resources, sorted(self._excluded))

    def exclude(self, node: str) -> None:
        """A node that fails every trial always has the most room, and so would get them all."""
        self._excluded.add(node)
        self.retire(node)

    def retire(self, node: str) -> None:
        for pool in self._pools.values():
            pool.retire(node)

    def _fits(self, needs: Needs) -> int:
        return min((node.holds(needs) for node in self._able(needs)), default=0)

    def _able(self, needs: Needs) -> list[NodeFacts]:
        return [n for n in self._nodes.values() if n.holds(needs) and n.id not in self._excluded]

    async def _large_enough(self, needs: Needs) -> list[NodeFacts]:
        """With none for too long, a fault. Later trials with the same needs get it at once."""
        await self.nodes(LOOK_EVERY)
        if able := self._able(needs):
            self._unmet_since.pop(needs, None)
        elif needs not in self._unmet_since:
            self._unmet_since[needs] = time.monotonic()
            self._notify(
                f"No node has {needs}. "
                f"Waiting up to {duration_in_words(TIME_TO_GROW)} for one to join the cluster."
            )
        elif time.monotonic() - self._unmet_since[needs] > TIME_TO_GROW:
            message = f"no node of the cluster has {needs}. Add one, or lower the task's needs."
            raise Fault("sandbox", message, lasting=True)
        return able


@dataclass(eq=False)
class _Block:
    size: int
    node: str = ""
    used: int = 0
    retired: bool = False


class Pool:
    """Reservations for machines with the same needs.

    Each reservation slows Ray's servers down for all the others. So a large run takes blocks that
    hold several machines, and hands a place that falls free to whoever waits.
    """

    def __init__(
        self, reserve: Callable[[int], AbstractAsyncContextManager[str]], fits: Callable[[], int]
    ) -> None:
        """`reserve` takes a block's size and yields a node. `fits` is how many one node holds."""
        self._reserve, self._fits = reserve, fits
        self._waiting: dict[asyncio.Future[_Block], None] = {}  # A queue that anyone can leave.
        self._blocks: dict[_Block, asyncio.Task[None]] = {}
        self._demand = 0

    @contextlib.asynccontextmanager
    async def place(self) -> AsyncIterator[str]:
        """Yields a node's id."""
        turn: asyncio.Future[_Block] = asyncio.get_running_loop().create_future()
        self._waiting[turn] = None
        self._demand += 1
        try:
            self._balance()
            yield (await turn).node
        finally:
            self._waiting.pop(turn, None)
            self._demand -= 1
            if turn.done() and not turn.cancelled() and not turn.exception():
                turn.result().used -= 1
            self._balance()

    def retire(self, node: str) -> None:
        """Its places are not handed on. If the node is sound, Ray will offer it again."""
        for block in self._blocks:
            block.retired |= block.node == node

    def _balance(self) -> None:
        asked = []
        for block in list(self._blocks):
            if not block.node:
                asked.append(block)
                continue
            while block.used < block.size and not block.retired and (turn := self._next()):
                block.used += 1
                turn.set_result(block)
            if not block.used:
                self._blocks.pop(block).cancel()
        short = len(self._waiting) - sum(block.size for block in asked)
        while asked and short + asked[-1].size <= 0:
            short += asked[-1].size
            self._blocks.pop(asked.pop()).cancel()
        while short > 0 and len(asked) < MAX_ASKED:
            # What lies unused is then a small part of the run's share, and of any node.
            size = max(1, min(self._demand // 32, self._fits() // 8, LARGEST_BLOCK))
            asked.append(block := _Block(size))
            self._blocks[block] = asyncio.create_task(self._hold(block))
            short -= size

    def _next(self) -> asyncio.Future[_Block] | None:
        while self._waiting:
            del self._waiting[turn := next(iter(self._waiting))]
            if not turn.done():
                return turn
        return None

    async def _hold(self, block: _Block) -> None:
        try:
            async with self._reserve(block.size) as block.node:
                self._balance()
                await asyncio.Future()
        except Fault as fault:
            self._blocks.pop(block, None)
            for _ in range(block.size):
                if turn := self._next():
                    turn.set_exception(fault.copy())
