"""A folder on the host, listed once and identified by the digest of what it holds."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.text import shown

MAX_ENTRIES = 200_000
# Left by editors and interpreters. They would change a digest without changing the task.
_LITTER = {"__pycache__", ".DS_Store", "Thumbs.db"}


def digest_of(value: object) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_litter(path: Path) -> bool:
    return path.name in _LITTER


@dataclass(frozen=True)
class Entry:
    path: str  # Relative, with forward slashes.
    source: Path  # Where it really is, links followed.
    is_folder: bool
    size: int = 0
    executable: bool = False
    modified_ns: int = 0

    @cached_property
    def sha256(self) -> str:
        try:
            return sha256_of(self.source)
        except OSError as error:
            raise InputError(f"{shown(self.source)}: cannot be read: {error.strerror}.") from None


@dataclass(frozen=True)
class Tree:
    """Links are followed. A folder comes before what it holds, and a missing one is empty."""

    root: Path
    entries: tuple[Entry, ...] = ()

    @classmethod
    def scan(
        cls, root: Path, skip: Callable[[Path], bool] = is_litter, max_entries: int = MAX_ENTRIES
    ) -> "Tree":
        if not os.path.lexists(root):
            return cls(root)
        entries: list[Entry] = []
        try:
            for entry in _walk(root.resolve(), "", skip, ()):
                entries.append(entry)
                if len(entries) > max_entries:
                    raise InputError(f"{shown(root)}: holds more than {max_entries:,} files.")
        except OSError as error:
            where = shown(Path(error.filename or root))
            raise InputError(f"{where}: cannot be read: {error.strerror}.") from None
        except RuntimeError:
            raise InputError(f"{shown(root)}: is nested too deeply, or links to itself.") from None
        return cls(root, tuple(entries))

    @cached_property
    def digest(self) -> str:
        return digest_of(
            [[e.path] if e.is_folder else [e.path, e.executable, e.sha256] for e in self.entries]
        )

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)

    def files(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.is_folder]

    def by_path(self, prefix: str = "") -> dict[str, Entry]:
        return {prefix + entry.path: entry for entry in self.files()}

    def find(self, path: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.path == path), None)

    def under(self, folder: str) -> "Tree":
        prefix = folder + "/"
        inside = (entry for entry in self.entries if entry.path.startswith(prefix))
        entries = (replace(entry, path=entry.path.removeprefix(prefix)) for entry in inside)
        return Tree(self.root / folder, tuple(entries))

    def overlaid(self, other: "Tree") -> "Tree":
        """With the other's files too, in place of those that have the same names."""
        if not other.entries:
            return self
        merged = {entry.path: entry for entry in (*self.entries, *other.entries)}
        return Tree(self.root, tuple(sorted(merged.values(), key=lambda e: e.path.split("/"))))

    def places(self) -> tuple[Path, ...]:
        """Everywhere on the host that its contents really lie."""
        root = self.root.resolve()
        return (root, *(e.source for e in self.entries if not e.source.is_relative_to(root)))


def loose_files(folder: Path, *names: str) -> dict[str, Entry]:
    """Those of these files that the folder has."""
    return {name: Entry(name, folder / name, False) for name in names if (folder / name).is_file()}


def _walk(
    folder: Path, prefix: str, skip: Callable[[Path], bool], above: tuple[Path, ...]
) -> Iterator[Entry]:
    for path in sorted(folder.iterdir()):
        if skip(path):
            continue
        if path.is_symlink() and not path.exists():
            raise InputError(f"{shown(path)}: a link that leads nowhere. Mend or delete it.")
        source = path.resolve() if path.is_symlink() else path
        status = source.stat()
        name = prefix + path.name
        if stat.S_ISREG(status.st_mode):
            executable = bool(status.st_mode & stat.S_IXUSR)
            yield Entry(name, source, False, status.st_size, executable, status.st_mtime_ns)
        elif not stat.S_ISDIR(status.st_mode):
            raise InputError(f"{shown(path)}: neither a file nor a folder. Delete it.")
        elif any(place.is_relative_to(source) for place in (*above, folder)):
            raise InputError(f"{shown(path)}: a link to a folder that holds it. Delete it.")
        else:
            yield Entry(name, source, True)
            yield from _walk(source, name + "/", skip, (*above, folder))
