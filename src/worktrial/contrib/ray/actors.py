"""What runs inside Ray's own workers.

It travels as code and imports nothing of worktrial, so it works on a node that has another version
or none, and can say so.
"""

import asyncio
import contextlib
import importlib.metadata
import socket
import subprocess
import sys
import tempfile
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup, placement_group_table

MAX_AT_ONCE = 4 * 1024 * 1024
_HEARTBEAT = 10.0
_MAX_SILENCE = 120.0
_TIME_TO_SETTLE = 5.0


class Reserver:
    """Reserves room. Over ray://, each of these calls would otherwise need a worker of its own."""

    def __init__(self) -> None:
        self._groups: dict[int, PlacementGroup] = {}
        self._called_off: set[int] = set()  # Ray may run `release` before `reserve`.

    async def nodes(self) -> list[tuple[str, str, dict[str, float]]]:
        living = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        return [(n["NodeID"], n["NodeManagerHostname"], n["Resources"]) for n in living]

    async def reserve(self, number: int, needs: dict[str, float], excluded: list[str]) -> str:
        """Returns the node's id. While it waits, an autoscaler sees the demand."""
        if number in self._called_off:
            self._called_off.remove(number)
            return ""
        options: dict[str, Any] = {}
        if excluded:
            options["bundle_label_selector"] = [{"ray.io/node-id": f"!in({','.join(excluded)})"}]
        group = self._groups[number] = ray.util.placement_group([needs], **options)
        with contextlib.suppress(ray.exceptions.TaskPlacementGroupRemoved):
            await group.ready()
        while number in self._groups:
            if node := placement_group_table(group)["bundles_to_node_id"].get(0):
                return str(node)
            await asyncio.sleep(1)  # Its node has just died, and Ray is looking for another.
        return ""

    async def release(self, number: int) -> None:
        if group := self._groups.pop(number, None):
            # Ray never frees the room of a group that is removed just as it is granted. So wait
            # until it is granted, or has been passed over for so long that this is most unlikely.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(group.ready(), _TIME_TO_SETTLE)
            ray.util.remove_placement_group(group)
        else:
            self._called_off.add(number)


class Forwarder:
    """Starts worktrial's program on its node, and carries bytes to and from it."""

    async def start(self, version: str) -> str | None:
        """Returns why it cannot."""
        try:
            installed = importlib.metadata.version("worktrial")
        except importlib.metadata.PackageNotFoundError:
            return f"worktrial is not installed. Install version {version} for {sys.executable}."
        if installed != version:
            return f"it has worktrial {installed}, and this is {version}. Install the same on both."
        ours, theirs = socket.socketpair()
        self._said = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the actor
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "worktrial.contrib.ray.node"],
                stdin=theirs.fileno(),
                stdout=self._said,
                stderr=self._said,
                cwd="/",
                start_new_session=True,
            )
        self._reader, self._writer = await asyncio.open_connection(sock=ours, limit=MAX_AT_ONCE)
        self._watch()
        return None

    def _watch(self) -> None:
        """Machines must end even if the runner is cut off, and Ray has not noticed."""
        self._alarm = asyncio.get_running_loop().call_later(_MAX_SILENCE, self._writer.close)

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # `read` tells of it.
            self._writer.write(data)
            await self._writer.drain()

    async def read(self) -> bytes | None:
        """None once the program has ended."""
        self._alarm.cancel()
        self._watch()
        try:
            async with asyncio.timeout(_HEARTBEAT):
                return await self._reader.read(MAX_AT_ONCE) or None
        except TimeoutError:
            return b""
        except OSError:
            return None

    async def finish(self) -> bytes:
        """Returns the end of what the program printed, once it has ended its machines."""
        self._writer.close()
        status = await asyncio.to_thread(self._process.wait)
        self._said.seek(max(0, self._said.seek(0, 2) - 4000))
        return self._said.read() or b"exit status %d" % status
