"""Folders in worktrial's cache that are filled once, and that any sandbox may read."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from weakref import WeakValueDictionary

from worktrial.core.errors import InputError
from worktrial.core.places import cache_folder, scratch_folder

Notify = Callable[[str], None]

_filling: WeakValueDictionary[tuple[object, Path], asyncio.Lock] = WeakValueDictionary()


async def filled_once(place: Path, fill: Callable[[Path], Awaitable[None]]) -> Path:
    """The folder is either whole or absent, whatever crashes. Callers at once share one `fill`."""
    target = cache_folder() / place
    async with _filling.setdefault((asyncio.get_running_loop(), target), asyncio.Lock()):
        try:
            if not target.is_dir():
                await _fill_and_rename(target, fill)
        except OSError as error:
            raise InputError(
                f"cannot install {target}: {error.strerror}. "
                "Set WORKTRIAL_CACHE to a folder that you can write."
            ) from None
    return target


async def _fill_and_rename(target: Path, fill: Callable[[Path], Awaitable[None]]) -> None:
    _make_open_folder(cache_folder())
    with scratch_folder(cache_folder()) as scratch:
        (folder := scratch / "install").mkdir()
        await fill(folder)
        await asyncio.to_thread(_open_to_all, folder)
        _make_open_folder(target.parent)
        try:
            folder.rename(target)
        except OSError:
            if not target.is_dir():  # Otherwise another run got there first.
                raise


def _make_open_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_open_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def _open_to_all(folder: Path) -> None:
    """Whatever the umask, the user that root's sandboxes run as must be able to read it."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
