"""The `local` provider: bubblewrap, on a root file system in memory that vanishes with it."""

import contextlib
import os
import platform
import pwd
import re
import shutil
import subprocess
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

from worktrial.core.errors import Fault
from worktrial.core.sandbox import Ability, Machine, MachineSpec, Site
from worktrial.core.settings import Settings
from worktrial.guest import wire
from worktrial.sandbox import host_view, seccomp
from worktrial.sandbox.bootstrap import PYTHON_ARGUMENTS, host_process
from worktrial.sandbox.local_diagnosis import PYTHONS, diagnose

_WORKSPACE = "/workspace"
_MOUNTS = "/opt/worktrial"
_ENV = {
    "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin",
    "HOME": "/home/user",
    "USER": "user",
    "SHELL": "/bin/bash",
    "TMPDIR": "/tmp",
    "LANG": "C.UTF-8",
}
_ETC = {
    "/etc/passwd": "user:x:1000:1000::/home/user:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "/etc/group": "user:x:1000:\nnogroup:x:65534:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n",
}
_GUEST_THREADS = 2 * wire.MOST_CONNECTIONS + 32


class LocalProvider:
    settings_model = Settings
    abilities: frozenset[Ability] = frozenset(
        {"isolation", "own_root", "linux", "desktop", "closed_network", "graders"}
    )
    default_image = None

    def __init__(self, settings: Settings | None = None, site: Site | None = None) -> None:
        self._site = site or Site()
        self._as_root = os.geteuid() == 0
        self._host_view = host_view.HostView(self._site.private, as_stranger=self._as_root)

    @contextlib.asynccontextmanager
    async def boot(self, spec: MachineSpec) -> AsyncIterator[Machine]:
        bwrap = shutil.which("bwrap")
        python = next(filter(os.path.exists, PYTHONS), None)
        if bwrap is None or python is None:
            raise Fault("sandbox", "bubblewrap or the system's Python is missing", lasting=True)
        settings: dict[str, Any] = {"files": _ETC}
        if _limits_processes_by_namespace():
            settings["most_threads"] = spec.limits.processes + _GUEST_THREADS
        async with contextlib.AsyncExitStack() as stack:
            with _seccomp_filter() as filters:
                argv = [bwrap, *self._arguments(spec, _options_of(bwrap))]
                argv += [part for number in filters for part in ("--seccomp", str(number))]
                guest = await stack.enter_async_context(
                    host_process(
                        [*argv, python, *PYTHON_ARGUMENTS], pass_fds=filters, **self._identity()
                    )
                )
            yield Machine(
                guest.reader,
                guest.writer,
                guest.last_words,
                workspace=_WORKSPACE,
                env=_ENV,
                mounts={name: f"{_MOUNTS}/{name}" for name in spec.mounts},
                guest_settings=settings,
                has_host_programs=True,
            )

    def diagnose(self, failure: str) -> str:
        return diagnose(failure)

    def _identity(self) -> dict[str, Any]:
        """Started by root, the sandbox's user would still be root on the host."""
        if not self._as_root:
            return {}
        nobody = pwd.getpwnam("nobody")
        return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def _arguments(self, spec: MachineSpec, options: frozenset[str]) -> list[str]:
        # Older releases lack both options. The guest watches the disk limit in any case.
        size = ["--size", str(spec.limits.disk + spec.staged_bytes)] if "--size" in options else []
        arguments = [
            *("--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
            *(["--disable-userns"] if "--disable-userns" in options else []),
            # --die-with-parent follows the thread that starts it, which is the event loop's.
            *("--die-with-parent", "--new-session", "--as-pid-1"),
            *("--uid", "1000", "--gid", "1000", "--hostname", "sandbox"),
            *("--setenv", "LANG", _ENV["LANG"]),
            *(*size, "--tmpfs", "/"),
            *self._host_view.mount_arguments(),
            *("--proc", "/proc", "--dev", "/dev"),
            *(*size, "--tmpfs", "/dev/shm", "--remount-ro", "/dev"),
        ]
        for folder in (_WORKSPACE, _ENV["HOME"], "/tmp", "/var/tmp", "/etc"):
            arguments += ["--dir", folder]
        for name, path in spec.mounts.items():
            if self._as_root and (closed := host_view.closed_to_strangers(path)):
                raise Fault(
                    "sandbox",
                    f"root's sandboxes run as the user 'nobody', who may not enter {closed}. "
                    "Set WORKTRIAL_CACHE and TMPDIR to folders that all users may enter.",
                    lasting=True,
                )
            arguments += ["--ro-bind", str(path), f"{_MOUNTS}/{name}"]
        return arguments


@cache
def _options_of(bwrap: str) -> frozenset[str]:
    usage = subprocess.run([bwrap, "--help"], capture_output=True, text=True, check=False).stdout
    return frozenset(re.findall(r"--[a-z-]+", usage))


def _limits_processes_by_namespace() -> bool:
    """Before Linux 5.14, RLIMIT_NPROC counts all of a user's processes, in or out of a sandbox."""
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (5, 14)


@contextlib.contextmanager
def _seccomp_filter() -> Iterator[list[int]]:
    program = seccomp.filter_for(platform.machine())
    if program is None:
        yield []
        return
    readable, writable = os.pipe()
    os.write(writable, program)
    os.close(writable)
    try:
        yield [readable]
    finally:
        os.close(readable)
