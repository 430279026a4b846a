"""What a function was seen to use besides its source: the project's files, packages, variables."""

import importlib.metadata
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from worktrial.core.records import Record
from worktrial.core.tree import digest_of, is_litter, sha256_of
from worktrial.core.units import MB
from worktrial.store.files import append_record, read_lines

PACKAGE, VARIABLE = "package ", "$"  # How their names start. Any other name is a path.
_MAX_DIGESTED = 256 * MB
_SECRET = re.compile(r"(key|token|secret|passw\w*|credentials?|auth)$", re.IGNORECASE)


class _Use(Record):
    name: str
    fingerprint: str | None = None
    written: bool = False  # By the function itself, as a cache or a log is.


def fingerprint(name: str, base: Path) -> str | None:
    """A package's version, or a digest. None for what is not there."""
    try:
        if name.startswith(PACKAGE):
            return importlib.metadata.version(name.removeprefix(PACKAGE))
        if name.startswith(VARIABLE):
            value = os.environ.get(name.removeprefix(VARIABLE))
            # A new key makes no new agent.
            return value and ("set" if _SECRET.search(name) else digest_of(value))
        if (path := base / name).is_dir():
            return digest_of(sorted(each.name for each in path.iterdir() if not is_litter(each)))
        if not path.is_file():
            return None
        status = path.stat()
        is_large = status.st_size > _MAX_DIGESTED
        return f"{status.st_size} bytes at {status.st_mtime_ns}" if is_large else sha256_of(path)
    except (OSError, ValueError, importlib.metadata.PackageNotFoundError):
        return None


class Uses:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, run: Path, system_digest: str) -> "Uses":
        return cls(run / "uses" / f"{system_digest[:16]}.jsonl")

    @cached_property
    def _first(self) -> dict[str, str | None]:
        uses = [use for use in read_lines(self.path, _Use) if not use.written]
        return {use.name: use.fingerprint for use in reversed(uses)}

    @cached_property
    def _written(self) -> set[str]:
        written = (use.name for use in read_lines(self.path, _Use) if use.written)
        return {place for name in written for place in _with_folders(name)}

    def all(self) -> list[tuple[str, str | None]]:
        """Each with the fingerprint that it had, but for what the function itself changes."""
        return sorted(use for use in self._first.items() if use[0] not in self._written)

    def add(self, name: str, base: Path) -> bool:
        """False if it has changed since it was first used."""
        if name in self._written:
            return True
        found = fingerprint(name, base)
        if name not in self._first:
            self._first[name] = found
            self._append(_Use(name=name, fingerprint=found))
        return self._first[name] == found

    def is_written(self, name: str) -> bool:
        return name in self._written

    def add_written(self, name: str) -> None:
        if name not in self._written:
            self._written.update(_with_folders(name))
            self._append(_Use(name=name, written=True))

    def _append(self, use: _Use) -> None:
        self.path.parent.mkdir(exist_ok=True)
        append_record(self.path, use)


def _with_folders(name: str) -> Iterator[str]:
    return map(str, (name, *Path(name).parents))
