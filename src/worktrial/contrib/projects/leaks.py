"""Copies of a project that lie outside it. One that is newer than a task holds the task's fix."""

import glob
import os
import subprocess
from collections.abc import Collection
from functools import cache
from pathlib import Path

from worktrial.contrib.projects.commit import NOT_CODE
from worktrial.contrib.projects.git import Blob, Trees, split

# What a `local` sandbox sees of the host's libraries.
LIBRARIES = ("/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64", "/usr/share")
_TELLING = 12  # Letters. A shorter line could be anyone's.


def source_root(paths: Collection[str]) -> str:
    """Where top-level modules lie, besides the project's top. `src` may itself be a package."""
    return "" if "src/__init__.py" in paths else "src/"


def top_of(path: str, root: str) -> str:
    """The top-level module that a file is, or is part of."""
    start = root if path.startswith(root) else ""
    return start + path.removeprefix(start).partition("/")[0]


def modules_of(paths: Collection[str]) -> list[str]:
    """The Python packages and modules that the project itself provides."""
    root = source_root(paths)
    tops = ((path, top_of(path, root)) for path in paths)
    own = (
        top for path, top in tops if path in (top, f"{top}/__init__.py") and path.endswith(".py")
    )
    return sorted(own)


def copies_on_host(paths: Collection[str]) -> list[Path]:
    """Of its Python modules, whether installed or carried by another program."""
    modules, found = modules_of(paths), []
    sites = [Path(site) for top in LIBRARIES for site in glob.glob(f"{top}/python3*/*-packages")]
    for module in modules:
        name = Path(module).name
        found += [site / name for site in sites if (site / name).exists()]
        found += [old for site in sites for old in site.glob(f"__pycache__/{Path(name).stem}.*")]
        own = {
            path.split("/")[module.count("/") + 1]
            for path in paths
            if path.startswith(f"{module}/")
        }
        for package in _packages().get(name, ()) if own else ():
            there = set(os.listdir(package)) - {"__pycache__"}
            if len(own & there) > max(1, len(there) / 2):  # And so it is more than a namesake.
                found.append(package)
    return found


@cache
def _packages() -> dict[str, list[Path]]:
    search = ["find", *filter(os.path.isdir, LIBRARIES), "-name", "__init__.py", "-print0"]
    found: dict[str, list[Path]] = {}
    for path in map(Path, split(subprocess.run(search, capture_output=True, check=False).stdout)):
        is_standard = path.parent.parent.name.startswith("python3")
        if not is_standard and os.access(path.parent, os.R_OK):
            found.setdefault(path.parent.name, []).append(path.parent)
    return found


def fixed_files(trees: Trees, tree: str, diff: bytes) -> dict[str, list[list[str]]]:
    """For each source file that the diff adds to, its telling lines then, and the new ones."""

    def lines(blob: Blob | None) -> set[str]:
        text = trees.read(blob).decode(errors="replace")
        return {line for line in map(str.strip, text.split("\n")) if len(line) > _TELLING}

    old, changes = trees.files(tree), trees.changes(tree, trees.patched(tree, diff))
    code = (path for path in changes if not NOT_CODE.search(path))
    pairs = ((path, lines(old.get(path)), lines(changes[path])) for path in code)
    return {path: [[*after], [*after - before]] for path, before, after in pairs if after - before}
