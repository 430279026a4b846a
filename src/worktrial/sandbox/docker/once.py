"""Work that is done once, however many trials and runs ask for it at the same moment."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from typing import Any, TypeVar

from worktrial.core.errors import Fault
from worktrial.core.places import cache_folder
from worktrial.core.tree import digest_of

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
            raise Fault(known.kind, str(known), lasting=True)
        return known

    def doubt(self) -> None:
        """Somebody may have pruned what was made, so look again."""
        self._known = {k: known for k, known in self._known.items() if isinstance(known, Fault)}


@contextlib.asynccontextmanager
async def alone(name: str) -> AsyncIterator[None]:
    """Among this user's processes. The lock ends with its holder, however that ends."""
    folder = cache_folder() / f"docker-locks-{os.geteuid()}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder / digest_of(name)[:32], os.O_CREAT | os.O_RDONLY, 0o600)
    except OSError as error:
        message = f"cannot write {folder}: {error.strerror}. Set WORKTRIAL_CACHE to another folder."
        raise Fault("sandbox", message, lasting=True) from None
    try:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(0.1)
        yield
    finally:
        os.close(handle)
