"""Writes to a path that the user names, and never over a file that worktrial did not write.

A CSV file has no room for a mark, and a mark would not show that a page has been edited since. So
the cache remembers the digest of each file that was written.
"""

import contextlib
import hashlib
import os
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.places import cache_folder
from worktrial.core.text import shown
from worktrial.store.files import write_whole


def check_output(path: Path) -> None:
    """Call it before slow work too, so that a slip in the name costs nothing."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if not (path.is_file() and _receipt(_digest(path)).exists()):
        raise foreign_file(path)


def foreign_file(path: Path) -> InputError:
    return InputError(
        f"{shown(path)}: exists, and is not as worktrial wrote it on this machine, so it is not "
        "replaced. Give another path, or delete it first."
    )


def write_output(path: Path, content: bytes) -> Path:
    digest = hashlib.sha256(content).hexdigest()
    if not (path.is_file() and _digest(path) == digest):
        check_output(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path.resolve() if path.is_symlink() else path, content)
    with contextlib.suppress(OSError):  # Without a receipt, the file is only safer.
        (receipt := _receipt(digest)).parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()
    return path


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _receipt(digest: str) -> Path:
    return cache_folder() / f"written-{os.geteuid()}" / digest
