"""A copy of a running container: all its files, none of its processes, and the same network."""

import contextlib
import posixpath
from collections.abc import AsyncIterator, Mapping
from typing import Any

from worktrial.contrib.docker import archives, volumes
from worktrial.contrib.docker.container import closed_config
from worktrial.contrib.docker.parts import Parts

_INHERITED = (
    *("Memory", "MemorySwap", "ShmSize", "PidsLimit", "OomScoreAdj", "NanoCpus", "SecurityOpt"),
    *("DeviceRequests", "Tmpfs", "Ulimits"),
)


@contextlib.asynccontextmanager
async def copy_container(original: Parts, max_bytes: int) -> AsyncIterator[Parts]:
    """Yields it running. `max_bytes` is for each of its volumes."""
    engine, there = original.engine, f"/containers/{original.name}"
    async with Parts(engine, original.run) as parts:
        facts = await engine.call("GET", f"{there}/json")
        await parts.container(parts.name, _config(await parts.image_of(original.name), facts))
        writable = (m["Destination"] for m in facts["Mounts"] if m["Type"] == "volume" and m["RW"])
        for place in sorted(writable):
            async with archives.fetched(engine, f"{there}/archive", max_bytes, path=place) as file:
                into = posixpath.dirname(place)
                await engine.call("PUT", f"/containers/{parts.name}/archive", file, path=into)
        async with engine.attached(parts.name):
            await engine.call("POST", f"/containers/{parts.name}/start")
            yield parts


def _config(image: str, original: Mapping[str, Any]) -> dict[str, Any]:
    config = closed_config(image, ["sh", "-c", "read -r _"])
    config |= {"Hostname": "", "NetworkDisabled": False}
    config["HostConfig"] |= {key: original["HostConfig"].get(key) for key in _INHERITED}
    config["HostConfig"]["NetworkMode"] = f"container:{original['Id']}"
    # One that can be written would let the original's processes change the copy.
    config["HostConfig"]["Mounts"] = [
        volumes.mount(
            None if mount["RW"] else mount["Name"], mount["Destination"], not mount["RW"], False
        )
        for mount in original["Mounts"]
        if mount["Type"] == "volume"
    ]
    return config
