"""Files that are kept the same in both sandboxes."""

from __future__ import annotations

import base64
import contextlib
import importlib.machinery
import os
import shutil
import stat
from pathlib import Path
from typing import Any, Iterator

_SMALL = 64_000  # Up to this size a file is read, since two writes may have one time.
_CODE = (*importlib.machinery.all_suffixes(), ".pth")
Changes = Any  # Each path with None if it is gone, or its mode, its time and its content.


class SharedFolder:
    """A folder that has the same path in both sandboxes."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._known: dict[str, Any] = {}
        with contextlib.suppress(OSError):  # On another machine, it may have no place.
            os.mkdir(root)

    def changes(self) -> Changes:
        known, self._known = self._known, self._scan()
        changes: list[Any] = [(name, None) for name in known.keys() - self._known]
        for name, mark in self._known.items():
            if known.get(name) != mark:
                with contextlib.suppress(OSError):
                    changes.append((name, _packed(Path(self.root, name))))
        return tuple(changes)

    def apply(self, changes: Changes) -> None:
        for name, entry in changes:
            path = Path(self.root, name)
            path = Path(os.path.realpath(path.parent), path.name)
            if path.name == ".." or Path(os.path.realpath(self.root)) not in path.parents:
                raise ValueError("that is outside the shared folder")
            if self._admits(name, entry):
                with contextlib.suppress(OSError):
                    _put(path, entry)
        if changes:
            self._known = self._scan()

    def _admits(self, name: str, entry: Any) -> bool:
        """By a link that leads out, the module could pass the reference off as its own file."""
        if entry is None or not stat.S_ISLNK(entry[0]):
            return True
        target = Path(self.root, entry[2])
        return ".." not in target.parts and Path(self.root) in target.parents

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(folder)):
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    yield from self._entries(entry.path)

    def _scan(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for entry in self._entries(self.root):
            with contextlib.suppress(OSError):
                name, status = entry.path[len(self.root) + 1 :], entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    found[name] = status.st_mode
                elif stat.S_ISREG(status.st_mode) or entry.is_symlink():
                    is_read = status.st_size <= _SMALL and not entry.is_symlink()
                    content = Path(entry.path).read_bytes() if is_read else status.st_size
                    found[name] = status.st_mode, status.st_mtime_ns, content
        return found


class WorkingFolder(SharedFolder):
    """New files at the top of the workspace, other than code, which the tests might import."""

    def __init__(self) -> None:
        super().__init__(os.getcwd())
        self._given = set(os.listdir(self.root))

    def _is_shared(self, name: str) -> bool:
        is_code = name.lower().endswith(_CODE)
        return name == os.path.basename(name) and name not in self._given and not is_code

    def _admits(self, name: str, entry: Any) -> bool:
        return self._is_shared(name) and (entry is None or stat.S_ISREG(entry[0]))

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        with contextlib.suppress(OSError):
            yield from [e for e in os.scandir(folder) if self._is_shared(e.name) and e.is_file()]


class LentFiles:
    """A data file of the task's goes to the module when a test passes its path to a call."""

    def __init__(self) -> None:
        self._root = Path.cwd()
        self._lent: set[Path] = set()

    def named_in(self, arguments: tuple[Any, ...]) -> Changes:
        found = []
        for argument in arguments:
            kind = type(argument)
            if issubclass(kind, Path) or (kind is str and len(argument) < 500 and "/" in argument):
                with contextlib.suppress(OSError, ValueError, IndexError):
                    path = Path(os.path.abspath(argument))
                    is_hidden = path.relative_to(self._root).parts[0] in ("grader", "reference")
                    is_data = is_hidden and not path.name.endswith(_CODE) and path.is_file()
                    if is_data and path not in self._lent:
                        self._lent.add(path)
                        found.append((str(path), _packed(path)))
        return tuple(found)

    @staticmethod
    def apply(changes: Changes) -> None:
        for name, entry in changes:
            with contextlib.suppress(OSError):
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                _put(Path(name), entry)


def _packed(path: Path) -> tuple[int, int, str]:
    status, content = path.lstat(), ""
    if stat.S_ISLNK(status.st_mode):
        content = os.readlink(path)
    elif stat.S_ISREG(status.st_mode):
        content = base64.b64encode(path.read_bytes()).decode()
    return status.st_mode, status.st_mtime_ns, content


def _put(path: Path, entry: Any) -> None:
    if os.path.lexists(path):
        kind = stat.S_IFMT(path.lstat().st_mode)
        if entry is None or kind != stat.S_IFMT(entry[0]) or stat.S_ISLNK(kind):
            (shutil.rmtree if stat.S_ISDIR(kind) else os.unlink)(path)
    if entry is None:
        return
    mode, time, content = entry
    if stat.S_ISLNK(mode):
        path.symlink_to(content)
        return
    if stat.S_ISDIR(mode):
        path.mkdir(exist_ok=True)
    else:
        data = base64.b64decode(content)
        if not path.exists() or path.read_bytes() != data:  # Both may be on one machine.
            with contextlib.suppress(FileNotFoundError):
                path.chmod(0o600)
            path.write_bytes(data)
        os.utime(path, ns=(time, time))
    path.chmod(mode & 0o777)
