"""The `local` provider: bubblewrap, with a trial's files in memory that vanishes with it."""

import contextlib
import json
import os
import platform
import shlex
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from worktrial.core.errors import Fault
from worktrial.core.programs import ProgramFailed, output_of
from worktrial.core.sandbox import Ability, Machine, MachineSpec, RunContext
from worktrial.core.settings import Settings
from worktrial.sandbox import host_view, local_layout, machine_folders, seccomp
from worktrial.sandbox.bootstrap import GUEST_THREADS, PYTHON_ARGUMENTS, guest_limits, host_process
from worktrial.sandbox.local_diagnosis import PYTHONS, diagnose
from worktrial.sandbox.local_layout import Layout
from worktrial.sandbox.roots import host
from worktrial.sandbox.roots.archive import make_folders
from worktrial.sandbox.roots.host import as_sandbox_user
from worktrial.sandbox.roots.root import MOUNTS, WORKSPACE, root_of

_SHELL = ("/bin/sh", "-c", f"cd {WORKSPACE}; command -v bash >/dev/null && exec bash; exec sh")


class LocalProvider:
    settings_model = Settings
    on_this_host = True
    abilities: frozenset[Ability] = frozenset(
        {"isolation", "own_root", "linux", "image", "desktop", "closed_network", "graders"}
    )
    default_image = None

    def __init__(self, settings: Settings | None = None, context: RunContext | None = None) -> None:
        self._context = context or RunContext()
        self._host_view = host_view.HostView(self._context.private, as_other_user=os.geteuid() == 0)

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
            saver = _FileSaver(folder.path, layout, stack)
            # The spec's mounts may be gone by the time that anyone enters.
            later = lay_out(replace(spec, mounts={}), kept=saver.files)
            saver.write_script(later, lone_root=spec.image is not None)
            try:
                async with boot_layout(layout, spec, saver.report_to) as machine:
                    try:
                        yield replace(machine, kept=folder.kept(["sh", str(saver.script)]))
                    finally:
                        saver.hold()
            finally:
                await saver.save()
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
    bwrap, *arguments = layout.argv
    reports = [] if report_to is None else [report_to]
    async with contextlib.AsyncExitStack() as stack:
        with seccomp.filter_pipes(lone_root=spec.image is not None) as filters:
            argv = [
                *(bwrap, *(part for number in reports for part in ("--info-fd", str(number)))),
                *(*arguments, *(part for number in filters for part in ("--seccomp", str(number)))),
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


class _FileSaver:
    """Saves a sandbox's files, which lie in memory, for a person to enter later."""

    def __init__(self, folder: Path, layout: Layout, stack: contextlib.AsyncExitStack) -> None:
        """The stack must outlast the sandbox."""
        self._layout = layout
        self.files = folder / "kept"
        self.script = folder / "enter"
        self._stack = stack
        self._held: dict[str, int] = {}
        self._report, self.report_to = os.pipe()  # For bubblewrap's --info-fd.
        os.set_blocking(self._report, False)
        stack.callback(os.close, self._report)
        stack.callback(os.close, self.report_to)

    def hold(self) -> None:
        """While the sandbox lives. An open folder keeps its file system from vanishing."""
        with contextlib.suppress(OSError, ValueError):  # It never started, or has died.
            pid = json.loads(os.read(self._report, 4096))["child-pid"]
            top = os.open(f"/proc/{pid}/root", os.O_PATH | os.O_DIRECTORY)
            self._stack.callback(os.close, top)
            for folder, name in self._layout.own_folders.items():
                with contextlib.suppress(OSError):
                    self._held[name] = self._open_below(top, folder)

    def _open_below(self, handle: int, folder: str) -> int:
        """Through no link: one that the agent put there would lead into the host, from here."""
        for part in Path(folder).parts[1:]:
            handle = os.open(part, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=handle)
            self._stack.callback(os.close, handle)
        return handle

    async def save(self) -> None:
        """Once its processes have ended. What cannot be copied is no reason to fail a trial."""
        for name in self._layout.own_folders.values():
            make_folders(self.files / name)
        as_owner = [self._layout.argv[0], *host.AS_LONE_ROOT, "--dev-bind", "/", "/"]
        for name, handle in self._held.items():
            copy = ["cp", "-a", f"/proc/self/fd/{handle}/.", str(self.files / name)]
            with contextlib.suppress(ProgramFailed):
                await output_of([*as_owner, *copy], pass_fds=[handle], cwd="/", **host.identity())

    def write_script(self, layout: Layout, lone_root: bool) -> None:
        argv, redirection = ["env", "-i", *layout.argv], ""
        if user := host.identity():
            argv = ["setpriv", *host.setpriv_options(user), *argv]
        if program := seccomp.filter_for(platform.machine(), lone_root):
            (file := self.script.with_name("filter")).write_bytes(program)
            argv, redirection = [*argv, "--seccomp", "3"], f" 3< {shlex.quote(str(file))}"
        argv += [part for variable in layout.env.items() for part in ("--setenv", *variable)]
        self.script.write_text(f"cd /\nexec {shlex.join([*argv, *_SHELL])}{redirection}\n")
