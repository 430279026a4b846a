"""Docker's own client. It knows the user's contexts, logins and builders, and we do not."""

import asyncio
import contextlib
import shutil
import subprocess
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

from worktrial.plugins import Fault, digest_of
from worktrial.plugins.host import locked, start_program, users_cache

_MAX_OUTPUT = 1024 * 1024  # Of each stream, the end is kept.


class Ended(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes


def client() -> str:
    if found := shutil.which("docker"):
        return found
    raise Fault("sandbox", "the docker command is not on the PATH", lasting=True)


@contextlib.asynccontextmanager
async def running(argv: Sequence[str], **options: Any) -> AsyncIterator[asyncio.subprocess.Process]:
    process = await start_program(argv, **options)
    try:
        yield process
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()  # Unlike a kill, the client passes this on to its plugins.
            await process.wait()


async def run(argv: Sequence[str], **options: Any) -> Ended:
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    async with running(argv, **streams | options) as process:
        stdout, stderr = await asyncio.gather(_end_of(process.stdout), _end_of(process.stderr))
        return Ended(await process.wait(), stdout, stderr)


async def _end_of(stream: asyncio.StreamReader | None) -> bytes:
    kept = b""
    while stream and (data := await stream.read(_MAX_OUTPUT)):
        kept = (kept + data)[-_MAX_OUTPUT:]
    return kept


def build_lock(name: str) -> contextlib.AbstractAsyncContextManager[None]:
    """Keeps this user's runs from making the same image or volume at the same moment."""
    return locked(users_cache("docker-locks", 0o700) / digest_of(name)[:32])
