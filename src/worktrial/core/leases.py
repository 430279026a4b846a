"""Labels that say whose a machine is, and whether the process that made it still lives."""

import contextlib
import fcntl
import os
import re
import secrets
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from worktrial.core.places import users_cache
from worktrial.core.tree import digest_of

# Keys and values are lower-case letters, digits and -, which every cloud accepts.
RUN, HOST, LEASE, KEPT = (f"worktrial-{name}" for name in ("run", "host", "lease", "kept"))
NO_RUN = "none"


def run_label(folder: Path) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower())[:40].strip("-")
    return f"{name or 'run'}-{digest_of(str(folder.resolve()))[:8]}"


def labels_for(run: str, keep: bool = False) -> dict[str, str]:
    """For a machine that this process is about to make. A resume spares one that is kept."""
    return {RUN: run, HOST: host_label(), LEASE: _own_lease(_folder()), KEPT: str(keep).lower()}


def is_orphan(labels: Mapping[str, str], kept_too: bool = False, run: str = NO_RUN) -> bool:
    """Only ever true of a machine that this user made on this host, in a process now gone.

    With `kept_too`, one that `run` kept counts, or without a run, one that any kept.
    """
    lease = labels.get(LEASE, "")
    if labels.get(HOST) != host_label() or not re.fullmatch(r"[0-9a-f]{16}", lease):
        return False
    if labels.get(KEPT) == "true" and not (kept_too and run in (NO_RUN, labels.get(RUN))):
        return False
    return not _is_held(_folder() / lease)


def host_label() -> str:
    """Random, because hosts share names. It is as private as the leases that lie beside it."""
    link = _folder() / "host"
    with contextlib.suppress(FileExistsError):
        link.symlink_to(secrets.token_hex(8))  # A link is made whole or not at all.
    return os.readlink(link)


def _folder() -> Path:
    return users_cache("leases")


@cache
def _own_lease(folder: Path) -> str:
    """A file that stays locked for as long as this process lives."""
    for old in folder.glob("[0-9a-f]" * 16):
        if not _is_held(old):
            old.unlink(missing_ok=True)
    name = secrets.token_hex(8)
    # Locked before it has its name, or another process could take it for an old one.
    fcntl.flock(os.open(folder / f"{name}.new", os.O_CREAT | os.O_RDONLY), fcntl.LOCK_EX)
    (folder / f"{name}.new").rename(folder / name)
    return name


def _is_held(lease: Path) -> bool:
    try:
        with lease.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
