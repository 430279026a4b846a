"""A labelled folder in the cache for each machine that has files on the host."""

import asyncio
import contextlib
import json
import secrets
import shlex
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from worktrial.core import leases
from worktrial.core.cache import make_open_folder
from worktrial.core.places import cache_folder, remove_tree
from worktrial.core.sandbox import Kept
from worktrial.sandbox.roots.host import admit_sandbox_user

_LABELS = "labels.json"


@dataclass(frozen=True)
class MachineFolder:
    path: Path
    run: str

    def kept(self, enter: Sequence[str]) -> Kept:
        return Kept(shlex.join(enter), self.remove)

    def label(self, keep: bool) -> None:
        (draft := self.path / "labels.new").write_text(
            json.dumps(leases.labels_for(self.run, keep))
        )
        draft.rename(self.path / _LABELS)

    async def remove(self) -> None:
        await asyncio.to_thread(remove_tree, self.path)


@contextlib.asynccontextmanager
async def machine_folder(provider: str, run: str) -> AsyncIterator[MachineFolder]:
    """It is removed on leaving, or by the next resume, unless it has been labelled to keep."""
    leases.host_label()  # A cache that cannot be written is a fault, with its mend.
    folder = MachineFolder(_parent() / f"{provider}-{run}-{secrets.token_hex(4)}", run)
    make_open_folder(folder.path.parent)
    folder.path.mkdir()
    folder.label(keep=False)
    admit_sandbox_user(folder.path)
    try:
        yield folder
    finally:
        if _labels_of(folder.path).get(leases.KEPT) != "true":
            await folder.remove()


async def remove_orphans(provider: str, kept_too: bool, run: str) -> list[str]:
    folders = sorted(_parent().glob(f"{provider}-*"))
    orphans = [each for each in folders if leases.is_orphan(_labels_of(each), kept_too, run)]
    for folder in orphans:
        await asyncio.to_thread(remove_tree, folder)
    return list(map(str, orphans))


def _parent() -> Path:
    return cache_folder() / "machines"


def _labels_of(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / _LABELS).read_text()))
    except (OSError, ValueError, TypeError):
        return {}
