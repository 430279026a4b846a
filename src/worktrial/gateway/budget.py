"""What a whole run has spent, and may spend."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from worktrial.core.clock import Clock


@dataclass
class Budget:
    limit_usd: float | None = None
    spent_usd: float = 0.0
    _dearest_usd: float = 0.0
    _held: list[float] = field(default_factory=list)
    _released: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_spent(self) -> bool:
        return self.limit_usd is not None and self.spent_usd >= self.limit_usd

    def add(self, cost_usd: float) -> None:
        self.spent_usd += cost_usd
        self._dearest_usd = max(self._dearest_usd, cost_usd)

    @contextlib.asynccontextmanager
    async def holding(self, ceiling_usd: float, clock: Clock) -> AsyncIterator[None]:
        """Wait until the calls in flight cannot use up the budget, then hold this call's share.

        So only the last call admitted can overshoot. The budget may be spent when the wait ends.
        """
        while self.limit_usd and self._held and self.spent_usd + sum(self._held) >= self.limit_usd:
            with clock.stopped():
                await self._released.wait()
        self._held.append(share := max(ceiling_usd, self._dearest_usd))
        try:
            yield
        finally:
            self._held.remove(share)
            self._released.set()
            self._released = asyncio.Event()
