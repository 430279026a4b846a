"""Holds a container to its disk limit. Docker has a quota only on some file systems."""

import asyncio
import contextlib
import json
import time
from datetime import datetime

from worktrial.contrib.docker.engine import Engine
from worktrial.core.errors import Fault
from worktrial.core.places import source_of
from worktrial.guest import wire
from worktrial.sandbox.channel import PATIENCE

_OWN_STREAM = 0  # Neither the client nor the guest opens this one.
_PAST_THE_LIMIT = 3


async def watch(
    engine: Engine, name: str, python: str, most: int, writer: asyncio.StreamWriter
) -> None:
    """The client writes each frame whole, so a request of ours cannot land inside one."""
    request = json.dumps({"op": "kill_all", "breach": "disk_limit"}).encode()
    took = 0.0
    while True:
        await asyncio.sleep(max(2, 10 * took))  # Each look walks every file that was written.
        began = time.monotonic()
        with contextlib.suppress(Fault, TimeoutError):
            if await is_past(engine, name, python, most) and not writer.is_closing():
                writer.write(wire.HEADER.pack(_OWN_STREAM, wire.OPEN, len(request)) + request)
        took = time.monotonic() - began


async def is_past(engine: Engine, name: str, python: str, most: int) -> bool:
    container = await engine.call("GET", f"/containers/{name}/json", size=1)
    if (container.get("SizeRw") or 0) <= most:
        return False
    # The daemon counts the holes of a sparse file, which take no room. So look from inside too.
    created = datetime.fromisoformat(container["Created"]).timestamp()
    program = source_of("contrib/docker/inside/usage.py")
    argv = [python, "-I", "-S", "-c", program, str(created), str(most)]
    look = (await engine.call("POST", f"/containers/{name}/exec", {"Cmd": argv}))["Id"]
    await engine.call("POST", f"/exec/{look}/start", {"Detach": True})
    async with asyncio.timeout(PATIENCE):
        while (code := (await engine.call("GET", f"/exec/{look}/json"))["ExitCode"]) is None:
            await asyncio.sleep(0.1)
    return bool(code == _PAST_THE_LIMIT)
