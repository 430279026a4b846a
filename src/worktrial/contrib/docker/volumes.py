"""Carries files to the daemon, which may share no disk with this host."""

import asyncio
import contextlib
import os
import tarfile
import tempfile
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from worktrial.contrib.docker.command_line import build_lock
from worktrial.contrib.docker.engine import Engine
from worktrial.contrib.docker.resources import Resources
from worktrial.plugins import digest_of
from worktrial.plugins.host import Entry, sha256_of

CONTENT = "files"  # The folder of a cached volume that holds the host's.
_WHOLE = "whole"  # Written last, so that a fill that was cut short is done again.
_MOUNT_POINT = "/worktrial-volume"

Member = tuple[tarfile.TarInfo, Path | None]


async def cached_volume(engine: Engine, run: str, folder: Path, image: str) -> str:
    """Of a folder's content, links included. Any image will do: its container never starts."""
    members = await asyncio.to_thread(lambda: list(_members_of(folder.resolve(), CONTENT)))
    name = f"worktrial-files-{(await asyncio.to_thread(_digest, members))[:32]}"
    async with build_lock(name):
        labels = {"worktrial-cache": "true"}
        await engine.call("POST", "/volumes/create", {"Name": name, "Labels": labels})
        async with _mounted(engine, run, name, image) as container:
            files = f"/containers/{container}/archive"
            if await engine.call_if_there("HEAD", files, path=f"{_MOUNT_POINT}/{_WHOLE}") is None:
                members.append((tarfile.TarInfo(_WHOLE), None))
                await put(engine, container, _MOUNT_POINT, members)
    return name


async def fill(resources: Resources, volume: str, image: str, entries: Iterable[Entry]) -> None:
    members = [member_for(entry, entry.path) for entry in entries]
    async with _mounted(resources.engine, resources.run, volume, image) as container:
        await put(resources.engine, container, _MOUNT_POINT, members)


async def put(engine: Engine, container: str, folder: str, members: list[Member]) -> None:
    with tempfile.TemporaryFile() as file:
        await asyncio.to_thread(_pack, members, file)
        await engine.call("PUT", f"/containers/{container}/archive", file, path=folder)


def mount(volume: str | None, target: str, read_only: bool, seeded: bool) -> Mapping[str, Any]:
    """An empty volume that is `seeded` starts with what the image has at its place."""
    return {
        "Type": "volume",
        "Source": volume or "",
        "Target": target,
        "ReadOnly": read_only,
        "VolumeOptions": {"NoCopy": not seeded},
    }


def member_for(entry: Entry, name: str) -> Member:
    info = tarfile.TarInfo(name)
    info.mode = 0o755 if entry.is_folder or entry.executable else 0o644
    if entry.is_folder:
        info.type = tarfile.DIRTYPE
        return info, None
    status = entry.source.stat()
    info.size, info.mtime = status.st_size, int(status.st_mtime)  # Compiled Python checks the time.
    return info, entry.source


@contextlib.asynccontextmanager
async def _mounted(engine: Engine, run: str, volume: str, image: str) -> AsyncIterator[str]:
    """Yields a container's name. The daemon takes files only by way of one."""
    host = {"NetworkMode": "none", "Mounts": [mount(volume, _MOUNT_POINT, False, False)]}
    async with Resources(engine, run) as own:
        await own.container(own.name, {"Image": image, "Entrypoint": ["-"], "HostConfig": host})
        yield own.name


def _members_of(path: Path, name: str) -> Iterator[Member]:
    if path.is_symlink():
        info = tarfile.TarInfo(name)
        info.type, info.linkname = tarfile.SYMTYPE, os.readlink(path)
        yield info, None
    elif path.is_dir():
        yield member_for(Entry(name, path, True), name)
        for child in sorted(path.iterdir()):
            yield from _members_of(child, f"{name}/{child.name}")
    elif path.is_file():
        executable = bool(path.stat().st_mode & 0o100)
        yield member_for(Entry(name, path, False, executable=executable), name)


def _digest(members: list[Member]) -> str:
    return digest_of([[i.name, i.mode, i.linkname, p and sha256_of(p)] for i, p in members])


def _pack(members: list[Member], file: IO[bytes]) -> None:
    with tarfile.open(fileobj=file, mode="w") as archive:
        for info, source in members:
            if source is None:
                archive.addfile(info)
                continue
            with source.open("rb") as content:
                archive.addfile(info, content)
    file.seek(0)
