"""Installs agents into worktrial's cache, once. No script of a package runs on the host."""

import asyncio
import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from worktrial.plugins import InputError, Platform, SettingError
from worktrial.plugins.host import cache_folder, installed_once
from worktrial.plugins.sandboxes import downloaded, run_installer, runtime, this_host
from worktrial.plugins.text import Notify

EXACT_VERSION = r"\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?"
_OLDEST_NPM = (10, 4)  # That has --os, --cpu and --libc.
_OLDEST_NODE = (20,)
_NPM_SYSTEMS = {"linux": "linux", "darwin": "darwin", "windows": "win32"}
_NPM_PROCESSORS = {"x86_64": "x64", "aarch64": "arm64"}


def require_platform(
    platform: Platform, harness: str, *, bash: bool = False, windows: bool = True
) -> None:
    """Without bash, an agent that needs it would start, fail at every command, and score 0."""
    known = platform.system in _NPM_SYSTEMS and platform.processor in _NPM_PROCESSORS
    if not known or (platform.system == "windows" and not windows):
        raise InputError(
            f"{harness} cannot run on {platform.system} with {platform.processor} processors. "
            "Choose another harness, such as `builtin`, which works from the host."
        )
    if bash and platform.shell[0] == "sh":
        raise InputError(f"{harness} needs bash, and the sandbox has none. Add it to the image.")


def npm_platform(platform: Platform) -> tuple[str, str]:
    return _NPM_SYSTEMS[platform.system], _NPM_PROCESSORS[platform.processor]


def npm_suffix(platform: Platform, *, with_libc: bool = False) -> str:
    """How the name of a native program's package ends, such as linux-x64-musl."""
    musl = ["musl"] if with_libc and platform.libc == "musl" else []
    return "-".join([*npm_platform(platform), *musl])


def executable(platform: Platform, path: str) -> str:
    return f"{path}.exe" if platform.system == "windows" else path


def exact_version(chosen: str | None, pinned: str) -> str:
    """A range or a tag would let one system's name stand for several programs."""
    if chosen and not re.fullmatch(EXACT_VERSION, chosen):
        raise SettingError("version", f"should be an exact one, such as {pinned}.")
    return chosen or pinned


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


async def native_from_npm(package: str, version: str, notify: Notify) -> Path:
    """Returns the folder of a package whose name or version says which platform it is for."""
    # Unless forced, npm refuses one that the host could not run.
    prefix = await _from_npm(package, version, version, ["--force"], notify)
    return prefix / "node_modules" / package


async def from_npm(package: str, version: str, platform: Platform, notify: Notify) -> Path:
    """Returns a folder whose `node_modules` holds the package, and what it depends on."""
    system, processor = npm_platform(platform)
    flags = [f"--os={system}", f"--cpu={processor}"]
    # Whatever the sandbox's own library, the Node that is brought to it runs on glibc.
    flags += ["--libc=glibc"] if system == "linux" and not platform.has_host_programs else []
    key = f"{version}-{npm_suffix(platform, with_libc=platform.has_host_programs)}"
    return await _from_npm(package, version, key, flags, notify)


async def _from_npm(
    package: str, version: str, key: str, flags: Sequence[str], notify: Notify
) -> Path:
    async def fill(folder: Path) -> None:
        argv = [*await _npm(notify), "install", "--prefix", str(folder), "--ignore-scripts", *flags]
        argv += ["--no-audit", "--no-fund", "--no-update-notifier", "--no-save", "--loglevel=error"]
        notify(f"Installing {package}@{version} in {cache_folder()}. This happens once.")
        await run_installer(
            [*argv, f"{package}@{version}"], f"npm could not install {package}@{version}"
        )
        for link in filter(Path.is_symlink, list(folder.glob("node_modules/.bin/*"))):
            _replace_by_script(link)

    return await installed_once(Path("npm", package.replace("/", "+"), key), fill)


def _replace_by_script(link: Path) -> None:
    """A copy to a remote machine would follow the link, and part the program from its modules."""
    target = shlex.quote(os.readlink(link))
    link.unlink()
    link.write_text(f'#!/bin/sh\nexec "${{0%/*}}"/{target} "$@"\n')
    link.chmod(0o755)


async def _npm(notify: Notify) -> list[str]:
    if own := shutil.which("npm"):
        version = await run_installer([own, "--version"], f"{own} does not run")
        if version_numbers(version) >= _OLDEST_NPM:
            return [own]
    folder = await downloaded(runtime.ordinary(runtime.NODE, *this_host(), notify))
    return [f"{folder}/bin/node", f"{folder}/lib/node_modules/npm/bin/npm-cli.js"]


async def node(platform: Platform, notify: Notify) -> Path:
    """Returns a folder with `bin/node`."""
    if platform.has_host_programs and (copy := await _copy_of_host_node()):
        return copy
    if platform.system == "linux":
        return await downloaded(runtime.portable_node(platform.processor, notify))
    return await downloaded(
        runtime.ordinary(runtime.NODE, platform.system, platform.processor, notify)
    )


async def _copy_of_host_node() -> Path | None:
    """It may live where no sandbox looks. None if the host has none that is new enough."""
    if not (shim := shutil.which("node")):
        return None
    ask = "JSON.stringify([process.execPath, process.versions.node])"
    path, version = json.loads(await run_installer([shim, "-p", ask], f"{shim} does not run"))
    if version_numbers(version) < _OLDEST_NODE:
        return None

    async def fill(folder: Path) -> None:
        (folder / "bin").mkdir()
        await asyncio.to_thread(shutil.copy, path, folder / "bin/node")

    return await installed_once(Path("runtimes", f"nodejs-{version}-host"), fill)
