"""An agent's own `files`: which of them a sandbox may see, and the copy that it is shown."""

import mmap
import os
import shutil
from collections.abc import Collection, Set
from pathlib import Path

from worktrial.core.disturbance import PARAPHRASE_FILE
from worktrial.core.errors import InputError, SettingError
from worktrial.core.places import is_run_folder
from worktrial.core.text import shown
from worktrial.core.tree import Entry, Tree, is_litter
from worktrial.core.units import GB, format_size
from worktrial.tasks.installed import is_task

MAX_BYTES = 4 * GB
# History may hold answers, and the caches change without the agent changing.
_NEVER_SHOWN = {".git", ".hg", ".svn", ".mypy_cache", ".pytest_cache", ".ruff_cache"}


def scan_agent_files(folder: Path, private: Set[Path], keys: Collection[str]) -> Tree:
    """An agent often shares a project with its tasks, its runs and a .env. Those stay out."""
    if not folder.is_dir():
        raise SettingError("files", f"there is no folder {shown(folder)}.")
    root = folder.resolve()
    if not private.isdisjoint((root, *root.parents)):
        raise SettingError("files", f"{shown(folder)} is part of a task or a run. Move it out.")

    def skip(path: Path) -> bool:
        is_dotenv = path.name == ".env" or path.name.startswith(".env.")
        # A log is most likely the last run's own, and would make the agent a new system.
        is_log = path.suffix == ".log" or path.name == "nohup.out"
        if (
            is_litter(path)
            or is_dotenv
            or is_log
            or path.name.endswith(PARAPHRASE_FILE)  # Which a run writes, like a log.
            or path.name in _NEVER_SHOWN
            or is_run_folder(path)
        ):
            return True
        real = Path(os.path.realpath(path))
        return not private.isdisjoint((real, *real.parents)) or (path.is_dir() and is_task(path))

    # Empty folders are left out, or the first run's own runs/ would change the digest.
    entries = Tree.scan(root, skip).entries
    files = [entry for entry in entries if not entry.is_folder]
    tree = Tree(root, tuple(files))
    if tree.size > MAX_BYTES:
        raise SettingError("files", f"{shown(folder)} is larger than {format_size(MAX_BYTES)}.")
    for entry in files:
        if _holds_any(entry, keys):
            raise SettingError(
                "files",
                f"{shown(entry.source)} holds a real API key, and would carry it into the sandbox. "
                "Take it out: the agent is given a key of its own.",
            )
    return tree


def _holds_any(entry: Entry, keys: Collection[str]) -> bool:
    if not keys or not entry.size:
        return False
    try:
        with (
            entry.source.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return any(content.find(key.encode()) >= 0 for key in keys)
    except OSError as error:
        raise InputError(f"{shown(entry.source)}: cannot be read: {error.strerror}.") from None


def copy_agent_files(tree: Tree, destination: Path) -> Path:
    """A copy, so that editing the agent during a run does not change what is being measured."""
    destination.mkdir()
    for entry in tree.entries:
        target = destination / entry.path
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(entry.source, target)
        target.chmod(0o755 if entry.executable else 0o644)
    for folder in (destination, *filter(Path.is_dir, destination.rglob("*"))):
        folder.chmod(0o755)
    return destination
