"""The cache of images. Each folder in it is built once, and is either whole or absent."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from worktrial.core.cache import Fill, filled_once, locked, make_open_folder
from worktrial.core.errors import Fault
from worktrial.core.places import cache_folder
from worktrial.core.programs import ProgramFailed
from worktrial.core.tree import digest_of, sha256_of
from worktrial.sandbox.roots.host import admit_sandbox_user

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
            async with locked(target.with_suffix(".lock")):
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


def walk(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """All that lies under it, in a fixed order. Links are not followed."""
    for parent, folders, files in os.walk(folder):
        folders.sort()
        for name in sorted(folders + files):
            yield (path := Path(parent, name)), path.lstat()


def content_digest(folder: Path) -> str:
    def content(path: Path, mode: int) -> str:
        if stat.S_ISREG(mode) and os.access(path, os.R_OK):
            return sha256_of(path)
        return os.readlink(path) if stat.S_ISLNK(mode) else ""

    start = len(str(folder))
    return digest_of([[str(p)[start:], s.st_mode, content(p, s.st_mode)] for p, s in walk(folder)])
