"""The `local` provider: bubblewrap, with a trial's files in memory that vanishes with it."""

import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from worktrial.core.errors import Fault
from worktrial.core.sandbox import Ability, Machine, MachineSpec, RunContext
from worktrial.core.settings import Settings
from worktrial.sandbox import host_view, local_layout, machine_folders, seccomp
from worktrial.sandbox.bootstrap import GUEST_THREADS, PYTHON_ARGUMENTS, guest_limits, host_process
from worktrial.sandbox.local_diagnosis import PYTHONS, diagnose
from worktrial.sandbox.local_keeping import Keeper
from worktrial.sandbox.local_layout import Layout
from worktrial.sandbox.roots.host import as_sandbox_user
from worktrial.sandbox.roots.root import MOUNTS, WORKSPACE, root_of


class LocalProvider:
    settings_model = Settings
    on_this_host = True
    abilities: frozenset[Ability] = frozenset(
        {"isolation", "own_root", "linux", "image", "desktop", "closed_network", "graders"}
    )
    default_image = None

    def __init__(self, settings: Settings | None = None, context: RunContext | None = None) -> None:
        self._context = context or RunContext()
        self._host_view = host_view.HostView(self._context.private, as_stranger=os.geteuid() == 0)

    @contextlib.asynccontextmanager
    async def boot(self, spec: MachineSpec) -> AsyncIterator[Machine]:
        bwrap = shutil.which("bwrap")
        python = next(filter(os.path.exists, PYTHONS), None)
        if bwrap is None or python is None:
            raise Fault("sandbox", "bubblewrap or the system's Python is missing", lasting=True)
        root = await root_of(spec.image, self._context) if spec.image else None
        lay_out: Callable[..., Layout] = (
            partial(local_layout.on_image, bwrap, root=root)
            if root
            else partial(local_layout.on_host_programs, bwrap, view=self._host_view, python=python)
        )
        booting = self._keeping(lay_out, spec) if spec.keep else boot_layout(lay_out(spec), spec)
        async with booting as machine:
            yield replace(machine, image_digest=root.digest) if root else machine

    @contextlib.asynccontextmanager
    async def _keeping(
        self, lay_out: Callable[..., Layout], spec: MachineSpec
    ) -> AsyncIterator[Machine]:
        layout = lay_out(spec)
        async with contextlib.AsyncExitStack() as stack:
            folder = await stack.enter_async_context(
                machine_folders.machine_folder("local", self._context.run)
            )
            keeper = Keeper(folder.path, layout, stack)
            # The spec's mounts may be gone by the time that anyone enters.
            later = lay_out(replace(spec, mounts={}), kept=keeper.files)
            keeper.write_script(later, lone_root=spec.image is not None)
            try:
                async with boot_layout(layout, spec, keeper.report_to) as machine:
                    try:
                        yield replace(machine, kept=folder.kept(["sh", str(keeper.script)]))
                    finally:
                        keeper.hold()
            finally:
                await keeper.save()
                folder.label(keep=True)

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        return await machine_folders.remove_orphans("local", kept_too, self._context.run)

    def diagnose(self, failure: str) -> str:
        return diagnose(failure)


@contextlib.asynccontextmanager
async def boot_layout(
    layout: Layout, spec: MachineSpec, report_to: int | None = None, as_user: Sequence[str] = ()
) -> AsyncIterator[Machine]:
    """`as_user` is a command that becomes the sandbox's user, in place of the usual way."""
    bwrap, *walls = layout.argv
    reports = [] if report_to is None else [report_to]
    async with contextlib.AsyncExitStack() as stack:
        with seccomp.filter_pipes(lone_root=spec.image is not None) as filters:
            argv = [
                *(bwrap, *(part for number in reports for part in ("--info-fd", str(number)))),
                *(*walls, *(part for number in filters for part in ("--seccomp", str(number)))),
                *(layout.python, *PYTHON_ARGUMENTS),
            ]
            prefix, options = (as_user, {}) if as_user else as_sandbox_user()
            guest = await stack.enter_async_context(
                host_process([*prefix, *argv], pass_fds=filters + reports, **options)
            )
        yield Machine(
            guest.reader,
            guest.writer,
            guest.last_words,
            workspace=WORKSPACE,
            env=layout.env,
            mounts={name: f"{MOUNTS}/{name}" for name in spec.mounts},
            guest_settings=_guest_settings(layout, spec),
            has_host_programs=spec.image is None,
        )


def _guest_settings(layout: Layout, spec: MachineSpec) -> dict[str, Any]:
    settings: dict[str, Any] = {"files": layout.files}
    # Before this, RLIMIT_NPROC counts all of a user's processes, in or out of a sandbox.
    if local_layout.kernel_version() >= (5, 14):
        settings["max_threads"] = spec.limits.processes + GUEST_THREADS
    if layout.copied_bytes:
        settings["limits"] = guest_limits(spec, spec.disk_bytes + layout.copied_bytes)
    return settings
