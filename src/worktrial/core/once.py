"""Work that is done once, however many trials ask for it at the same moment."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from worktrial.core.errors import Fault

Result = TypeVar("Result")


class Once:
    """Within one process. A lasting fault is remembered too."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, asyncio.Lock] = {}
        self._known: dict[Hashable, Any] = {}

    async def __call__(self, key: Hashable, work: Callable[[], Awaitable[Result]]) -> Result:
        async with self._locks.setdefault((asyncio.get_running_loop(), key), asyncio.Lock()):
            if key not in self._known:
                try:
                    self._known[key] = await work()
                except Fault as fault:
                    if not fault.lasting:
                        raise
                    self._known[key] = fault
            known: Result | Fault = self._known[key]
        if isinstance(known, Fault):
            raise known.copy()
        return known

    def doubt(self) -> None:
        """Somebody may have pruned what was made, so look again."""
        self._known = {k: known for k, known in self._known.items() if isinstance(known, Fault)}
