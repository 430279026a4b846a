"""An agent's own time, which stops while it is kept waiting through no fault of its own."""

import asyncio
import contextlib
import time
from collections.abc import Iterator


class Clock:
    def __init__(self) -> None:
        self._stoppers = 0
        self._running = asyncio.Event()
        self._running.set()
        self.restart()

    def restart(self) -> None:
        self._started = self._changed = time.monotonic()
        self._waited = 0.0

    @property
    def waited(self) -> float:
        return self._waited + (time.monotonic() - self._changed if self._stoppers else 0.0)

    @property
    def used(self) -> float:
        return max(0.0, time.monotonic() - self._started - self.waited)

    def rewind(self, used: float) -> None:
        """Count all the time since that reading as waiting."""
        self._waited += max(0.0, self.used - used)

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        self._add_stoppers(1)
        try:
            yield
        finally:
            self._add_stoppers(-1)

    def _add_stoppers(self, count: int) -> None:
        self._waited, self._changed = self.waited, time.monotonic()
        self._stoppers += count
        (self._running.clear if self._stoppers else self._running.set)()

    async def reaches(self, seconds: float) -> None:
        while (left := seconds - self.used) > 0:
            await asyncio.sleep(left)
            await self._running.wait()
