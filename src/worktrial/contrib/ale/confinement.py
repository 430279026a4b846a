"""Where a task's own code runs: the user's Python, in a bubblewrap that shows little else."""

import asyncio
import contextlib
import json
import os
import shlex
import shutil
import stat
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from worktrial.plugins import Command, Fault, InputError, Machine, MachineSpec, Provider, Settings
from worktrial.plugins.sandboxes import (
    Ability,
    HostView,
    ProcessProvider,
    boot_layout,
    closed_to_others,
    identity,
    on_host_programs,
    open_sandbox,
    setpriv_options,
)
from worktrial.plugins.text import last_lines, shown

PYTHON_VARIABLE = "WORKTRIAL_ALE_PYTHON"
WORKER = Path(__file__).resolve().parent / "worker"
# Not an installation's whole prefix, which may be a project or a home.
_PARTS_OF_A_PYTHON = ("bin", "lib", "lib64", "pyvenv.cfg")
_ASK = (
    "import json, sys; print(json.dumps([sys.version_info[:2], sys.executable, sys.base_prefix]))"
)

_why_not_confined: dict[str, str | None] = {}  # By interpreter.


@dataclass(frozen=True)
class HookHost:
    python: str
    provider: Provider
    exposure: str | None  # Why it is the bare host, if it is.


async def host_for(code: Path) -> HookHost:
    python, parts = await asyncio.to_thread(_interpreter, os.environ.get(PYTHON_VARIABLE))
    if python not in _why_not_confined:
        _why_not_confined[python] = await _try(_Confined(python, [*parts, WORKER]), python)
    if why := _why_not_confined[python]:
        return HookHost(python, ProcessProvider(), why)
    if identity() and not code.stat().st_mode & stat.S_IXOTH:
        raise InputError(
            f"{shown(code)}: root's sandboxes run as the user 'nobody', who may not read it. "
            f"Allow that: chmod -R o+rX {shlex.quote(str(code))}"
        )
    return HookHost(python, _Confined(python, [*parts, WORKER, code]), None)


@cache
def _interpreter(chosen: str | None) -> tuple[str, list[Path]]:
    """Its real name, which a version manager's shim is not, and the folders that it needs."""
    python, base = sys.executable, sys.base_prefix
    if chosen:
        try:
            argv = [os.path.expanduser(chosen), "-I", "-c", _ASK]
            said = subprocess.run(argv, capture_output=True, check=True, timeout=120).stdout
            version, python, base = json.loads(said.splitlines()[-1])
        except (OSError, ValueError, IndexError, subprocess.SubprocessError):
            version = [0]
        if version < [3, 10]:
            raise InputError(
                f"${PYTHON_VARIABLE}: {chosen} does not run as a Python of 3.10 or later. "
                "Give a path such as agents-last-exam/.venv/bin/python."
            )
    hops = [Path(python)]
    while hops[-1].is_symlink():
        hops.append(Path(os.path.normpath(hops[-1].parent / hops[-1].readlink())))
    prefixes = {Path(base), *(hop.parent.parent for hop in hops)}
    prefixes -= {Path("/"), Path("/usr"), Path("/usr/local"), Path("/etc")}  # Shown in any case.
    parts = (prefix / name for prefix in sorted(prefixes) for name in _PARTS_OF_A_PYTHON)
    return python, list(filter(Path.exists, parts))


async def _try(provider: Provider, python: str) -> str | None:
    try:
        async with open_sandbox(provider, MachineSpec()) as sandbox:
            ended = await sandbox.run(Command([python, "-I", "-c", "import asyncio"], timeout=120))
    except Fault as fault:
        return str(fault)
    return f"{python} does not start in it: {last_lines(ended.stderr)}" if ended.code else None


class _View(HostView):
    def __init__(self, binds: Sequence[tuple[Path, Path]]) -> None:
        super().__init__((), as_other_user=os.geteuid() == 0)
        self._binds = binds

    def mount_arguments(self) -> list[str]:
        *system, seal, usr = super().mount_arguments()  # Some may lie in /usr, which it seals last.
        ours = (word for source, to in self._binds for word in ("--ro-bind", str(source), str(to)))
        return [*system, *ours, seal, usr]


class _Confined:
    """The `local` sandbox, with some of the host's folders read-only at their own paths."""

    settings_model = Settings
    abilities: frozenset[Ability] = frozenset({"isolation", "linux", "closed_network"})
    default_image = None

    def __init__(self, python: str, visible: Sequence[Path]) -> None:
        self._python, self._visible = python, visible

    @contextlib.asynccontextmanager
    async def boot(self, spec: MachineSpec) -> AsyncIterator[Machine]:
        if (bwrap := shutil.which("bwrap")) is None:
            raise Fault("sandbox", "bubblewrap is not installed", lasting=True)
        lead: list[str] = []
        sources, user = [path.resolve() for path in self._visible], identity()
        if user and any(map(closed_to_others, sources)):
            lead, sources = _opened(bwrap, sources, user)
        view = _View(list(zip(sources, self._visible, strict=True)))
        layout = on_host_programs(bwrap, spec, view, self._python)
        async with boot_layout(layout, spec, as_user=lead) as machine:
            yield replace(machine, guest_settings={"files": layout.files})

    def diagnose(self, failure: str) -> str:
        return failure


def _opened(bwrap: str, paths: list[Path], user: dict[str, Any]) -> tuple[list[str], list[Path]]:
    """Root's sandboxes run as nobody, who cannot enter root's home.

    This gives the paths other names, in a mount namespace of their own, and then becomes nobody.
    """
    names = [Path("/tmp", str(number)) for number in range(len(paths))]
    argv = [bwrap, "--dev-bind", "/", "/", "--tmpfs", "/tmp"]
    for path, name in zip(paths, names, strict=True):
        argv += ["--ro-bind", str(path), str(name)]
    return [*argv, "setpriv", *setpriv_options(user)], names
