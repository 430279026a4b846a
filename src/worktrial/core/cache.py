"""Folders in worktrial's cache that are filled once, and are either whole or absent."""

import asyncio
import contextlib
import fcntl
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import IO
from weakref import WeakValueDictionary

from worktrial.core.errors import InputError
from worktrial.core.places import cache_folder, scratch_folder

# It may leave litter beside the folder that it is given.
Fill = Callable[[Path], Awaitable[object]]

_filling: WeakValueDictionary[tuple[object, Path], asyncio.Lock] = WeakValueDictionary()


async def filled_once(target: Path, fill: Fill, scratch_in: Path | None = None) -> Path:
    """Callers at once share one `fill`. By default it works in the cache, on the same disk."""
    async with _filling.setdefault((asyncio.get_running_loop(), target), asyncio.Lock()):
        if not target.is_dir():
            make_open_folder(scratch_in := scratch_in or cache_folder())
            with scratch_folder(scratch_in) as scratch:
                (folder := scratch / "new").mkdir()
                await fill(folder)
                make_open_folder(target.parent)
                put_in_place(folder, target)
    return target


def put_in_place(folder: Path, target: Path) -> None:
    try:
        folder.rename(target)
    except OSError:
        if not target.is_dir():  # Otherwise another run got there first.
            raise


async def installed_once(place: Path, install: Fill) -> Path:
    """For programs, which any sandbox may read. `place` is relative to the cache."""

    async def fill(folder: Path) -> None:
        await install(folder)
        await asyncio.to_thread(_open_to_all, folder)

    try:
        return await filled_once(target := cache_folder() / place, fill)
    except OSError as error:
        raise InputError(
            f"cannot install {target}: {error.strerror}. "
            "Set WORKTRIAL_CACHE to a folder that you can write."
        ) from None


def make_open_folder(folder: Path) -> None:
    """Whatever the umask, the user that root's sandboxes run as must be able to pass."""
    if not folder.is_dir():
        make_open_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def _open_to_all(folder: Path) -> None:
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def try_lock(path: Path) -> IO[bytes] | None:
    """None if it is held. Closing the file lets go."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


@contextlib.asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    """Against other trials and other runs alike. The lock ends with its holder, however that ends.

    It polls, so that waiting can be cancelled.
    """
    while (lock := try_lock(path)) is None:
        await asyncio.sleep(0.1)
    with lock:
        yield
