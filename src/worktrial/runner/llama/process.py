"""A program that ends when worktrial does, even by `kill -9`."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

# Nothing is ever written to the pipe, so `read` returns when worktrial's end of it closes.
_TETHER = 'exec 3<&0; { read -r _ <&3; kill -s KILL 0; } & exec "$@" </dev/null 3<&-'


@contextlib.asynccontextmanager
async def tethered(
    argv: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
) -> AsyncIterator[asyncio.subprocess.Process]:
    reading, writing = os.pipe()
    with open(reading) as its_end, open(writing, "w") as our_end, log.open("wb") as output:
        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _TETHER, "sh", *argv),
            stdin=its_end,
            stdout=output,
            stderr=output,
            env=env,
            start_new_session=True,  # Its own group is all that `kill 0` reaches.
        )
        try:
            yield process
        finally:
            our_end.close()
            await process.wait()
