"""Reservations for machines with the same needs.

Each reservation slows Ray's servers down for all the others. So a large run takes blocks that hold
several machines, and hands a place that falls free to whoever waits.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from worktrial.core.errors import Fault

LARGEST_BLOCK = 32
MAX_ASKED = 256  # Blocks that Ray has yet to find room for.


@dataclass(eq=False)
class _Block:
    size: int
    node: str = ""
    used: int = 0
    retired: bool = False


class Pool:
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
