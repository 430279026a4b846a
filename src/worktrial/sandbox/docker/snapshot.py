"""A copy of a running container: all its files, none of its processes, and the same network."""

import asyncio
import contextlib
import json
import posixpath
from collections.abc import AsyncIterator, Mapping
from typing import IO, Any

from worktrial.sandbox.docker import archives, volumes
from worktrial.sandbox.docker.container import closed_config
from worktrial.sandbox.docker.parts import Parts

_INHERITED = (
    *("Memory", "MemorySwap", "ShmSize", "PidsLimit", "OomScoreAdj", "NanoCpus", "SecurityOpt"),
    *("DeviceRequests", "Tmpfs", "Ulimits"),
)


@contextlib.asynccontextmanager
async def copy_container(
    original: Parts, most_bytes: int
) -> AsyncIterator[tuple[Parts, list[str]]]:
    """Yields it running, with the paths that differ from the image's or lie in a volume."""
    engine, there = original.engine, f"/containers/{original.name}"
    async with Parts(engine, original.run) as parts:
        facts = await engine.call("GET", f"{there}/json")
        image = await parts.image_of(original.name)
        async with archives.fetched(engine, f"{there}/changes", 0) as file:
            changed = [change["Path"] for change in json.load(file) or ()]
        await parts.container(parts.name, _config(image, facts))
        for mount in sorted(facts["Mounts"], key=lambda mount: mount["Destination"]):
            if mount["Type"] == "volume" and mount["RW"]:
                changed += await _copy_volume(there, parts, mount["Destination"], most_bytes)
        async with engine.attached(parts.name):
            await engine.call("POST", f"/containers/{parts.name}/start")
            yield parts, changed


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


async def _copy_volume(original: str, copy: Parts, place: str, most_bytes: int) -> list[str]:
    engine, parent = copy.engine, posixpath.dirname(place)

    def paths_in(file: IO[bytes]) -> list[str]:
        return [posixpath.join(parent, member.name) for _, member in archives.members_of(file)]

    async with archives.fetched(engine, f"{original}/archive", most_bytes, path=place) as file:
        paths = await asyncio.to_thread(paths_in, file)
        file.seek(0)
        await engine.call("PUT", f"/containers/{copy.name}/archive", file, path=parent)
    return paths
