"""Keeps two runs from building or pulling the same image at the same moment."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import AsyncIterator

from worktrial.core.places import users_cache
from worktrial.core.tree import digest_of


@contextlib.asynccontextmanager
async def alone(name: str) -> AsyncIterator[None]:
    """Among this user's processes. The lock ends with its holder, however that ends."""
    path = users_cache("docker-locks") / digest_of(name)[:32]
    handle = os.open(path, os.O_CREAT | os.O_RDONLY, 0o600)
    try:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(0.1)
        yield
    finally:
        os.close(handle)
