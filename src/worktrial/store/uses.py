"""What a function was seen to use besides its source: the project's files, and packages."""

import importlib.metadata
import os
from pathlib import Path

from worktrial.core.records import Record
from worktrial.core.tree import sha256_of
from worktrial.core.units import MB
from worktrial.store.files import append_record, read_lines

PACKAGE = "package "  # How the name of one starts. Any other name is a path.
_MAX_DIGESTED = 256 * MB


class _Use(Record):
    name: str
    fingerprint: str | None = None
    written: bool = False  # By the function itself, as a cache or a log is.


def fingerprint(name: str, base: Path) -> str | None:
    """A package's version, or a file's digest. None for what is not there."""
    try:
        if name.startswith(PACKAGE):
            return importlib.metadata.version(name.removeprefix(PACKAGE))
        if not (path := base / name).is_file():
            return None
        status = path.stat()
        is_large = status.st_size > _MAX_DIGESTED
        return f"{status.st_size} bytes at {status.st_mtime_ns}" if is_large else sha256_of(path)
    except (OSError, ValueError, importlib.metadata.PackageNotFoundError):
        return None


class Uses:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._noted: set[_Use] | None = None

    @classmethod
    def of(cls, run: Path, system_digest: str) -> "Uses":
        return cls(run / "uses" / f"{system_digest[:16]}.jsonl")

    def all(self) -> list[tuple[str, str | None]]:
        """Each with its fingerprint. A file that changed while the function ran is there twice."""
        uses = list(read_lines(self.path, _Use))
        written = {use.name for use in uses if use.written}
        return [(use.name, use.fingerprint) for use in uses if use.name not in written]

    def add(self, name: str, base: Path, *, written: bool = False) -> None:
        if not name.startswith(PACKAGE):
            name = os.path.relpath(name, base)
        if self._noted is None:
            self._noted = set(read_lines(self.path, _Use))
        own = None if written else fingerprint(name, base)
        if (use := _Use(name=name, fingerprint=own, written=written)) not in self._noted:
            self._noted.add(use)
            self.path.parent.mkdir(exist_ok=True)
            append_record(self.path, use)
