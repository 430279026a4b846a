"""Installs agents into worktrial's cache, once. No script of a package runs on the host."""

import asyncio
import importlib.util
import json
import os
import platform
import re
import shutil
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from worktrial.core.errors import InputError, SettingError
from worktrial.core.places import cache_folder, scratch_folder
from worktrial.core.sandbox import Command, MachineSpec
from worktrial.core.text import last_lines
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.local_diagnosis import PYTHONS
from worktrial.sandbox.process import ProcessProvider

Notify = Callable[[str], None]

EXACT_VERSION = r"\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?"
_TIME_LIMIT = 1800


def exact_version(chosen: str | None, pinned: str) -> str:
    """A range or a tag would let one system's name stand for several programs."""
    if chosen and not re.fullmatch(EXACT_VERSION, chosen):
        raise SettingError("version", f"should be an exact one, such as {pinned}.")
    return chosen or pinned


def npm_platform() -> str:
    """How npm's packages of native programs name this machine."""
    return f"{sys.platform}-{'arm64' if platform.machine() in ('aarch64', 'arm64') else 'x64'}"


def sandbox_python() -> str:
    """The Python that a `local` sandbox has. Without one, only `process` runs, and sees ours."""
    return next(filter(os.path.exists, PYTHONS), sys.executable)


async def from_npm(package: str, version: str, notify: Notify) -> Path:
    """Returns a `node_modules` folder that holds the package and what it depends on."""

    async def fill(folder: Path) -> None:
        notify(f"Installing {package}@{version} in {cache_folder()}. This happens once.")
        argv = [_program("npm"), "install", "--prefix", str(folder), "--ignore-scripts"]
        argv += ["--no-audit", "--no-fund", "--no-update-notifier", "--no-save", "--loglevel=error"]
        await _run([*argv, f"{package}@{version}"], f"npm could not install {package}@{version}")

    return await _once(Path("npm", package.replace("/", "+"), version), fill) / "node_modules"


async def from_pip(package: str, version: str, notify: Notify, pins: Sequence[str] = ()) -> Path:
    """Returns a folder of modules, chosen and compiled for `sandbox_python()`."""
    python = sandbox_python()
    ask = "import sys; print(sys.implementation.cache_tag)"
    tag = await _run([python, "-I", "-c", ask], f"{python} does not run")

    async def fill(folder: Path) -> None:
        notify(f"Installing {package} {version} in {cache_folder()}. This happens once.")
        ours = importlib.util.find_spec("pip") is not None
        pip = [sys.executable, "-m", "pip"] if ours else [_program("pip3", "python3-pip")]
        # Building from source would run the package's code. A read-only mount can never gain
        # bytecode, so without --compile every trial would pay for it.
        argv = [*pip, "--python", python, "install", "--target", str(folder), "--no-user"]
        argv += ["--only-binary=:all:", "--compile", "--quiet", "--disable-pip-version-check"]
        await _run([*argv, f"{package}=={version}", *pins], f"pip could not install {package}")

    return await _once(Path("pip", package, f"{version}-{tag}"), fill)


async def node(oldest: int = 0) -> Path:
    """Returns a folder with a copy of the host's `node`, which may live where no sandbox looks."""
    ask = "JSON.stringify([process.execPath, process.versions.node])"  # Sees through a shim.
    path, version = json.loads(await _run([_program("node", "nodejs"), "-p", ask], "node failed"))
    if int(version.split(".")[0]) < oldest:
        raise InputError(f"this agent needs Node {oldest} or later, and {path} is {version}.")

    async def fill(folder: Path) -> None:
        await asyncio.to_thread(shutil.copy, path, folder / "node")

    return await _once(Path("npm", "_node", version), fill)  # No package's name starts with _.


async def _once(place: Path, fill: Callable[[Path], Awaitable[None]]) -> Path:
    """The folder is either whole or absent, whatever crashes."""
    target = cache_folder() / place
    if target.is_dir():
        return target
    try:
        _make_open_folder(cache_folder())
        with scratch_folder(cache_folder()) as scratch:
            (folder := scratch / "install").mkdir()
            await fill(folder)
            await asyncio.to_thread(_open_to_all, folder)
            _make_open_folder(target.parent)
            try:
                folder.rename(target)
            except OSError:
                if not target.is_dir():  # Otherwise another run got there first.
                    raise
    except OSError as error:
        raise InputError(
            f"cannot install {target}: {error.strerror}. "
            "Set WORKTRIAL_CACHE to a folder that you can write."
        ) from None
    return target


def _make_open_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_open_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def _open_to_all(folder: Path) -> None:
    """Whatever the umask, the user that root's sandboxes run as must be able to read it."""
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def _program(name: str, debian_package: str | None = None) -> str:
    if path := shutil.which(name):
        return path
    raise InputError(
        f"this agent needs {name}. Install it: sudo apt-get install {debian_package or name}"
    )


async def _run(argv: Sequence[str], failure: str) -> str:
    async with open_sandbox(ProcessProvider(), MachineSpec()) as host:  # So that it dies with us.
        # The user's environment names their registry.
        ended = await host.run(Command(argv, os.environ, timeout=_TIME_LIMIT))
    if ended.code != 0:
        words = re.sub(r"//[^/@\s]+@", "//", last_lines(ended.stderr, 5))  # No registry password.
        raise InputError(f"{failure}: {'it took too long' if ended.breach else words}")
    return ended.stdout.decode().strip()
