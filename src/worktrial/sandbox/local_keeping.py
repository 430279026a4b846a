"""Saves a `local` sandbox's files, which lie in memory, for a person to enter later."""

import contextlib
import json
import os
import platform
import shlex
from pathlib import Path

from worktrial.core.programs import ProgramFailed, output_of
from worktrial.sandbox import seccomp
from worktrial.sandbox.local_layout import Layout
from worktrial.sandbox.roots import host
from worktrial.sandbox.roots.archive import make_folders
from worktrial.sandbox.roots.root import WORKSPACE

_SHELL = ("/bin/sh", "-c", f"cd {WORKSPACE}; command -v bash >/dev/null && exec bash; exec sh")


class Keeper:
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
