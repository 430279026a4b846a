"""Which parts of the host a `local` sandbox sees: its programs, and never an answer."""

import os
import stat
from collections.abc import Iterable, Iterator
from glob import glob
from itertools import chain
from pathlib import Path

from worktrial.core.places import PACKAGE, cache_folder, is_run_folder

# Not the whole of /usr: projects live in /usr/src, and credentials in /usr/local/etc.
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include")
_SHARED = (
    *(f"{parent}/{name}" for parent in ("/usr", "/usr/local", "") for name in _PROGRAM_FOLDERS),
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/fonts",
    "/etc/mime.types",
    "/etc/protocols",
    "/etc/services",
    "/etc/python3*",
    "/etc/java-*",
    "/etc/R",
    # Public certificates, for a task that may use https.
    "/etc/ssl/certs",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted",
    # The desktop.
    "/etc/X11/app-defaults",
    "/etc/xdg/openbox",
    "/etc/libreoffice",
    "/var/lib/libreoffice",
    "/var/spool/libreoffice",
    "/var/cache/fontconfig",
)
_OTHER_INSTALLS = (
    "/usr/lib*/python3*/*-packages/worktrial",
    "/usr/local/lib*/python3*/*-packages/worktrial",
)


class HostView:
    def __init__(self, private: Iterable[Path], as_other_user: bool) -> None:
        """`as_other_user` says that the sandbox's user is not the one who owns these files."""
        self._as_other_user = as_other_user
        self._shared = [Path(name) for pattern in _SHARED for name in sorted(glob(pattern))]
        self._inside = tuple(f"{path}/" for path in self._shared if not path.is_symlink())
        ours = [PACKAGE, cache_folder(), Path.home()]
        ours += [Path(name) for pattern in _OTHER_INSTALLS for name in glob(pattern)]
        self._exposed = set(filter(self._is_shared, map(Path.resolve, {*private, *ours})))

    def mount_arguments(self) -> list[str]:
        """Worked out for each sandbox, because run folders come into being as time passes."""
        arguments = ["--tmpfs", "/usr"]
        for path in self._shared:
            if path.is_symlink():
                arguments += ["--symlink", os.readlink(path), str(path)]
            else:
                arguments += ["--ro-bind", str(path), str(path)]
        for path in self._to_cover():
            if path.is_dir():
                arguments += ["--tmpfs", str(path), "--remount-ro", str(path)]
            else:
                arguments += ["--ro-bind", "/dev/null", str(path)]
        return [*arguments, "--remount-ro", "/usr"]

    def _is_shared(self, path: Path) -> bool:
        return str(path).startswith(self._inside)

    def _to_cover(self) -> list[Path]:
        parents = {path.parent for path in self._exposed}
        near = filter(self._is_shared, chain.from_iterable(map(_answers_near, parents)))
        covered: set[Path] = set()
        for path in sorted(filter(os.path.exists, {*self._exposed, *near})):
            # Nothing can be mounted behind a closed folder, so that folder is covered instead.
            outermost = (closed_to_others(path) if self._as_other_user else None) or path
            if covered.isdisjoint(outermost.parents):
                covered.add(outermost)
        return sorted(covered)


def closed_to_others(path: Path, group: int | None = None) -> Path | None:
    """The outermost folder on the way to `path` that other users, of this group, may not enter."""
    for folder in reversed(path.parents):
        status = folder.stat()
        if not status.st_mode & (stat.S_IXGRP if status.st_gid == group else stat.S_IXOTH):
            return folder
    return None


def _answers_near(folder: Path) -> Iterator[Path]:
    """Other runs hold right answers too, and a repository holds them in its history."""
    yield from filter(is_run_folder, folder.glob("*"))
    for ancestor in (folder, *folder.parents):
        if (ancestor / ".git").exists():
            yield from (ancestor, ancestor / ".git")
