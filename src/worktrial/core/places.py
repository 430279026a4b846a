"""Where worktrial keeps things on the host, outside run folders."""

import contextlib
import fcntl
import importlib.metadata
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from worktrial.core.errors import Fault, InputError

PACKAGE = Path(__file__).resolve().parent.parent
BUNDLED = PACKAGE / "bundled"
RUN_MARKER = "worktrial-run.json"
_SCRATCH_PREFIX = "worktrial-scratch-"


@cache
def own_version() -> str:
    return importlib.metadata.version("worktrial")


@cache
def source_of(script: str) -> str:
    """Of a program that is sent to another Python as text. `script` is a path within worktrial."""
    return (PACKAGE / script).read_text("utf-8")


def is_run_folder(path: Path) -> bool:
    return os.path.isfile(path / RUN_MARKER)


def cache_folder() -> Path:
    if chosen := os.environ.get("WORKTRIAL_CACHE"):
        return Path(chosen).expanduser().resolve()
    if os.geteuid() == 0:
        # Root's sandboxes run as another user, who cannot enter root's home.
        return Path("/var/cache/worktrial")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "worktrial"


def users_cache(name: str, mode: int = 0o777) -> Path:
    """A folder of the cache for this user's sandboxes, which is made if need be."""
    folder = cache_folder() / f"{name}-{os.geteuid()}"
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
    except OSError as error:
        message = f"cannot write {folder}: {error.strerror}. Set WORKTRIAL_CACHE to another folder."
        raise Fault("sandbox", message, lasting=True) from None
    return folder


def private_cache(name: str) -> Path:
    """A folder of the cache that holds answers, so that no other user may enter it."""
    folder = cache_folder() / name
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder}: nothing can be kept there: {error.strerror}. "
            "Set WORKTRIAL_CACHE to a folder that you can write."
        ) from None
    return folder


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A temporary folder that is locked while in use, so that a killed run's can be told."""
    folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX, dir=parent)).resolve()
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        (folder / ".locked").touch()
        yield folder
    finally:
        remove_tree(folder)
        os.close(handle)


def remove_abandoned_scratch() -> list[Path]:
    """Remove this user's scratch folders that no living process holds."""
    removed = []
    for parent in (Path(tempfile.gettempdir()), cache_folder()):
        for folder in parent.glob(_SCRATCH_PREFIX + "*"):
            with contextlib.suppress(OSError):
                if _remove_if_abandoned(folder):
                    removed.append(folder)
    return removed


def _remove_if_abandoned(folder: Path) -> bool:
    # Without the marker, its maker may be just about to lock it.
    if folder.lstat().st_uid != os.geteuid() or not (folder / ".locked").exists():
        return False
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove_tree(folder)
    finally:
        os.close(handle)
    return True


def remove_tree(folder: Path) -> None:
    """Remove a folder, even where an agent took away permission to."""
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    with contextlib.suppress(OSError):
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def absolute_paths(paths: Iterable[str], base: Path = Path()) -> list[Path]:
    return [Path(os.path.abspath(base / os.path.expanduser(path))) for path in paths]
