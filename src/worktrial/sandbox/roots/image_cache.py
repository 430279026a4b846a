"""The cache of images. Each folder in it is built once, and is either whole or absent."""

import asyncio
import contextlib
import fcntl
import hashlib
import os
import stat
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from worktrial.core.cache import Fill, filled_once, make_open_folder
from worktrial.core.errors import Fault
from worktrial.core.places import cache_folder
from worktrial.core.tree import digest_of
from worktrial.sandbox.roots.host import ProgramFailed, admit_sandbox_user

_LAYOUT = 2  # Raise it when the same recipe gives another folder.


async def built_once(kind: str, recipe: object, build: Fill) -> Path:
    target = cache_folder() / "images" / f"{kind}-{digest_of([_LAYOUT, os.geteuid(), recipe])[:24]}"

    async def fill(folder: Path) -> None:
        admit_sandbox_user(folder.parent)
        admit_sandbox_user(folder)
        await build(folder)

    try:
        if not target.is_dir():
            make_open_folder(target.parent)
            async with _locked(target.with_suffix(".lock")):
                await filled_once(target, fill)
    except ProgramFailed as failure:
        raise Fault("sandbox", f"cannot build {target}: {failure}", lasting=True) from None
    except OSError as error:
        raise Fault(
            "sandbox",
            f"cannot build {target}: {error.strerror}. "
            "Set WORKTRIAL_CACHE to a folder that you can write, with room to spare.",
            lasting=True,
        ) from None
    return target


@contextlib.asynccontextmanager
async def _locked(path: Path) -> AsyncIterator[None]:
    """Against other trials and other runs alike. It polls, so that waiting can be cancelled."""
    with path.open("w") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.2)
        yield


def walk(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """All that lies under it, in a fixed order. Links are not followed."""
    for parent, folders, files in os.walk(folder):
        folders.sort()
        for name in sorted(folders + files):
            yield (path := Path(parent, name)), path.lstat()


def content_digest(folder: Path) -> str:
    def content(path: Path, mode: int) -> str:
        if stat.S_ISREG(mode) and os.access(path, os.R_OK):
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        return os.readlink(path) if stat.S_ISLNK(mode) else ""

    start = len(str(folder))
    return digest_of([[str(p)[start:], s.st_mode, content(p, s.st_mode)] for p, s in walk(folder)])
