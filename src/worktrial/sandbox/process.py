"""The `process` provider: a temporary folder on the host, with no isolation at all."""

import contextlib
import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from worktrial.core.places import scratch_folder
from worktrial.core.sandbox import Ability, Machine, MachineSpec, RunContext
from worktrial.core.settings import Settings
from worktrial.sandbox.bootstrap import PYTHON_ARGUMENTS, host_process


class ProcessProvider:
    settings_model = Settings
    on_this_host = True
    abilities: frozenset[Ability] = frozenset({"linux", "graders"})
    default_image = None

    def __init__(self, settings: Settings | None = None, context: RunContext | None = None) -> None:
        """It can hide nothing, and results say so."""

    @contextlib.asynccontextmanager
    async def boot(self, spec: MachineSpec) -> AsyncIterator[Machine]:
        # Our own Python comes first: a version manager's needs the real home.
        search_path = f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}"
        with scratch_folder() as root:
            for name in ("workspace", "home", "tmp"):
                (root / name).mkdir()
            async with host_process([sys.executable, *PYTHON_ARGUMENTS]) as guest:
                yield Machine(
                    guest.reader,
                    guest.writer,
                    guest.last_words,
                    workspace=str(root / "workspace"),
                    env={
                        "PATH": search_path,
                        "HOME": str(root / "home"),
                        "TMPDIR": str(root / "tmp"),
                        "LANG": "C.UTF-8",
                    },
                    mounts={name: str(path) for name, path in spec.mounts.items()},
                    has_host_programs=True,
                )

    def diagnose(self, failure: str) -> str:
        return f"{failure}. It needs bash on the PATH, and a temporary folder that it can write."
