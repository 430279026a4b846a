"""Installs Python packages into the cache, once. No script of a package runs on the host."""

import asyncio
import importlib.util
import os
import shutil
import sys
from collections.abc import Awaitable, Sequence
from pathlib import Path

from worktrial.core.cache import installed_once
from worktrial.core.errors import Fault, InputError
from worktrial.core.places import cache_folder
from worktrial.core.programs import why_failed
from worktrial.core.sandbox import Command, MachineSpec, Platform
from worktrial.core.text import Notify
from worktrial.sandbox import runtime
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.process import ProcessProvider
from worktrial.sandbox.runtime import this_host

_TIME_LIMIT = 1800
# What the portable Python can load, the best first. pip would not infer the older from the newer.
_WHEEL_TAGS = (*(f"manylinux_2_{minor}" for minor in range(28, 16, -1)), "manylinux2014")


async def from_pip(
    requirements: Sequence[str],
    platform: Platform,
    notify: Notify,
    *,
    portable: bool,
    name: str = "",
) -> Path:
    """Returns a folder of modules, for the portable Python or else for the host's own.

    The first requirement, `name==version`, names the folder, unless `name` is given.
    """
    package, _, version = requirements[0].partition("==")
    whose = f"portable-{runtime.PYTHON.version}" if portable else f"host-{platform.python_version}"

    async def fill(folder: Path) -> None:
        python, flags = platform.python, []
        if portable:
            # pip chooses dependencies, and compiles, for the version of Python that runs it.
            ours = await downloaded(runtime.ordinary(runtime.PYTHON, *this_host(), notify))
            python = f"{ours}/bin/python3"
            flags = [f"--platform={tag}_{platform.processor}" for tag in _WHEEL_TAGS]
        notify(f"Installing {package} {version} in {cache_folder()}. This happens once.")
        # Building from source would run the package's code. A read-only mount can never gain
        # bytecode, so without --compile every trial would pay for it.
        argv = [*_pip(), "--python", python, "install", "--target", str(folder), "--no-user"]
        argv += ["--only-binary=:all:", "--compile", "--quiet", "--disable-pip-version-check"]
        await run_installer([*argv, *flags, *requirements], f"pip could not install {package}")
        await asyncio.to_thread(_trust_all_bytecode, folder)

    key = f"{version}-{platform.system}-{platform.processor}-{whose}"
    return await installed_once(Path("pip", name or package, key), fill)


def _trust_all_bytecode(folder: Path) -> None:
    for path in folder.rglob("__pycache__/*.pyc"):
        runtime.trust_bytecode(path)


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if path := shutil.which("pip3"):
        return [path]
    raise InputError("pip3 is needed. Install it: sudo apt-get install python3-pip")


async def downloaded(download: Awaitable[Path]) -> Path:
    """Here it is an agent or a task that lacks something. The sandbox is sound."""
    try:
        return await download
    except Fault as fault:
        raise InputError(str(fault)) from None


async def run_installer(argv: Sequence[str], failure: str) -> str:
    async with open_sandbox(ProcessProvider(), MachineSpec()) as host:  # So that it dies with us.
        # The user's environment names their registry.
        ended = await host.run(Command(argv, os.environ, timeout=_TIME_LIMIT))
    if ended.code != 0:
        why = "it took too long" if ended.breach else why_failed(ended.stderr)
        raise InputError(f"{failure}: {why}")
    return ended.stdout.decode().strip()
