"""Installs a package from npm into worktrial's cache, once."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.places import cache_folder, scratch_folder
from worktrial.core.sandbox import Command, MachineSpec
from worktrial.core.text import last_lines
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.process import ProcessProvider

EXACT_VERSION = re.compile(r"\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?")
_TIME_LIMIT = 1800


def installed_path(package: str, version: str) -> Path:
    return cache_folder() / "npm" / f"{package.replace('/', '+')}@{version}"


async def install(package: str, version: str, notify: Callable[[str], None]) -> Path:
    """Returns the package's folder, which is either whole or absent, whatever crashes."""
    target = installed_path(package, version)
    if target.is_dir():
        return target
    if (npm := shutil.which("npm")) is None:
        raise InputError(f"installing {package} needs npm. Install it: sudo apt-get install npm")
    notify(f"Installing {package}@{version} in {cache_folder()}. This happens once.")
    try:
        _make_open_folder(target.parent)
        with scratch_folder(cache_folder()) as scratch:
            await _run_npm(npm, f"{package}@{version}", scratch)
            try:
                (scratch / "node_modules" / package).rename(target)
            except OSError:
                if not target.is_dir():  # Otherwise another run got there first.
                    raise
    except OSError as error:
        raise InputError(
            f"cannot install {package} in {cache_folder()}: {error.strerror}. "
            "Set WORKTRIAL_CACHE to a folder that you can write."
        ) from None
    return target


def _make_open_folder(folder: Path) -> None:
    """Whatever the umask, the user that root's sandboxes run as must be able to enter."""
    if not folder.is_dir():
        _make_open_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


async def _run_npm(npm: str, package: str, prefix: Path) -> None:
    # No script of the package runs on the host. The user's environment names their registry.
    flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--no-save"]
    argv = [npm, "install", "--prefix", str(prefix), "--loglevel=error", *flags, package]
    async with open_sandbox(ProcessProvider(), MachineSpec()) as host:  # So that it dies with us.
        ended = await host.run(Command(argv, os.environ, timeout=_TIME_LIMIT))
    if ended.code != 0:
        words = re.sub(r"//[^/@\s]+@", "//", last_lines(ended.stderr, 5))  # No registry password.
        raise InputError(f"npm could not install {package}: {words or 'it took too long'}")
