"""The disks of a machine: cached ones that nothing writes to, and a trial's overlay."""

import asyncio
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path

from worktrial.plugins import Fault, digest_of
from worktrial.plugins.host import ProgramFailed, output_of
from worktrial.plugins.sandboxes import Root, host, image_cache
from worktrial.plugins.text import shown

_MIB = 2**20
_BLOCK, _INODE = 4096, 256
_CONTENTS: dict[str, str] = {}  # The digest of each folder, by that of its files' sizes and times.


async def of_root(root: Root) -> Path:
    # In the sandbox user's own namespace, its files are root's.
    as_root = [host.program("bwrap", "bubblewrap"), *host.AS_LONE_ROOT, "--dev-bind", "/", "/"]
    return await _of_folder(root.path, root.digest, as_root)


async def of_mount(folder: Path) -> Path:
    return await _of_folder(folder, await asyncio.to_thread(_content_of, folder))


def _content_of(folder: Path) -> str:
    looks = digest_of([[str(p), s.st_size, s.st_ctime_ns] for p, s in image_cache.walk(folder)])
    if looks not in _CONTENTS:
        _CONTENTS[looks] = image_cache.content_digest(folder)
    return _CONTENTS[looks]


async def _of_folder(source: Path, digest: str, wrapper: Sequence[str] = ()) -> Path:
    async def build(folder: Path) -> None:
        sizes = await asyncio.to_thread(lambda: [s.st_size for _, s in image_cache.walk(source)])
        room = int(1.1 * (sum(sizes) + _BLOCK * len(sizes))) + 8 * _MIB
        await _format(folder, room, len(sizes) + 1024, ["-d", str(source)], wrapper)

    return await image_cache.built_once("disk", digest, build) / "disk.qcow2"


async def blank(room: int) -> Path:
    """An empty file system that holds about this much."""
    room = math.ceil(room / _MIB) * _MIB
    # On a small disk, enough that a flood of empty files meets the guest's limit first.
    inodes = min(room // 1024 + 4096, max(2**20, room // 16384))

    async def build(folder: Path) -> None:
        await _format(folder, room, inodes)

    return await image_cache.built_once("blank", room, build) / "disk.qcow2"


async def _format(
    folder: Path, room: int, inodes: int, options: Sequence[str] = (), wrapper: Sequence[str] = ()
) -> None:
    (raw := folder.with_name("disk.raw")).touch()
    os.truncate(raw, room + inodes * _INODE)
    host.give_to_sandbox_user(raw)
    await output_of(
        [
            *(*wrapper, host.program("mke2fs", "e2fsprogs"), "-q", "-F", "-t", "ext4", "-m", "0"),
            *("-b", str(_BLOCK), "-I", str(_INODE), "-N", str(inodes), "-E", "lazy_itable_init=1"),
            *("-O", "^has_journal,^resize_inode", *options, str(raw)),
        ],
        cwd="/",
        **(host.identity() if wrapper else {}),
    )
    await _qemu_img("convert", "-f", "raw", "-O", "qcow2", raw, folder / "disk.qcow2")


async def describe(disk: Path) -> tuple[str, int]:
    """The format of a user's own disk, and its size as a machine sees it."""
    try:
        facts = json.loads(await _qemu_img("info", "--backing-chain", "--output=json", disk))[0]
    except ProgramFailed as failure:
        raise Fault("sandbox", f"cannot use {shown(disk)}: {failure}", lasting=True) from None
    return facts["format"], facts["virtual-size"]


async def make_overlay(path: Path, base: Path, kind: str = "qcow2", size: int = 0) -> None:
    larger = [f"{math.ceil(size / _MIB)}M"] if size else []
    try:
        await _qemu_img("create", "-q", "-f", "qcow2", "-F", kind, "-b", base, path, *larger)
    except ProgramFailed as failure:
        raise Fault("sandbox", f"cannot make the machine's disk: {failure}") from None


async def _qemu_img(*arguments: str | Path) -> str:
    return await output_of([host.program("qemu-img", "qemu-utils"), *arguments])
