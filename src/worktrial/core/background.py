"""Starts, ends and protects asyncio's tasks."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")


class TaskSet(set[asyncio.Task[Any]]):
    """Those that are still running. Unlike a `TaskGroup`, it lets one fail without the others."""

    def start(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        self.add(task := asyncio.create_task(work))
        task.add_done_callback(self.discard)
        return task


async def cancel_and_wait(*tasks: asyncio.Future[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def uninterrupted(work: Awaitable[Result]) -> Result:
    """If the caller is cancelled, as by Ctrl-C, it first waits for the work to end."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.gather(task, return_exceptions=True)
