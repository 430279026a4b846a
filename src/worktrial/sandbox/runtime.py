"""A Python and a Node for machines that have none."""

import asyncio
import platform
import re
import shutil
import struct
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from worktrial.core.cache import installed_once
from worktrial.core.errors import Fault, InputError
from worktrial.core.places import cache_folder, remove_tree
from worktrial.core.text import Notify
from worktrial.sandbox import conda_forge

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"


@dataclass(frozen=True)
class Runtime:
    package: str
    version: str
    bounds: str  # Which versions may be taken, as conda writes it.
    program: str


PYTHON = Runtime("python", "3.12", "==3.12.13", "python3")
# Not every release is built for every platform.
NODE = Runtime("nodejs", "22", ">=22.21,<=22.22.2", "node")
_GLIBC_VERSION = "2.34"  # Its loader has --argv0, and it looks up users and hosts by itself.
_EDITION = 2  # Raise it with any change to what these folders hold.

_LOADERS = {"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"}
_GLIBC = ("libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1")
_BESIDE_GLIBC = ("libgcc_s.so.1", "libstdc++.so.6")  # Wheels and add-ons count on these.
_UNUSED_IN_PYTHON = (
    *("idlelib", "tkinter", "turtledemo", "turtle.*", "lib2to3", "ensurepip", "pydoc_data"),
    *("test", "config-*", "curses", "*.opt-?.pyc", "_test*", "_xx*", "xx*", "_ctypes_test*"),
    *("_tkinter*", "_curses*", "readline*", "nis.*"),
)

# The system's glibc is preferred, since the system's libraries may need it. One before 2.28 is too
# old, and on Alpine, what lies at the path of glibc's loader is only a stand-in.
_LAUNCHER = """\
#!/bin/sh
case $0 in */*) top=${{0%/*}}/.. ;; *) top=.. ;; esac
loader={loader}
for sign in /etc/alpine-release /lib64/ld-2.1?.so /lib64/ld-2.2[0-7].so /lib/*/ld-2.2[0-7].so; do
    [ -e "$sign" ] && loader=
done
[ -e "$loader" ] && exec "$top/libexec/{name}" "$@"
exec "$top/glibc/ld.so" --library-path "$top/glibc" --argv0 "$0" "$top/libexec/{name}" "$@"
"""


def this_host() -> tuple[str, str]:
    return sys.platform, {"arm64": "aarch64"}.get(platform.machine(), platform.machine())


async def portable_python(processor: str, notify: Notify) -> Path:
    """Returns a folder with `bin/python3`, which works at any path of any Linux with `/bin/sh`.

    It holds no link, and `bin` holds nothing else.
    """
    return await _portable(PYTHON, processor, notify)


async def portable_node(processor: str, notify: Notify) -> Path:
    """As `portable_python`, with `bin/node`."""
    return await _portable(NODE, processor, notify)


async def ordinary(runtime: Runtime, system: str, processor: str, notify: Notify) -> Path:
    """Returns a folder with `bin` and `lib` as conda-forge has them. Node's includes npm."""

    def merge(packages: Path, folder: Path) -> None:
        for part in (*packages.glob("*/bin"), *packages.glob("*/lib")):
            shutil.copytree(part, folder / part.name, symlinks=True, dirs_exist_ok=True)
        for program in packages.glob(f"{runtime.package}/{runtime.program}.exe"):
            (folder / "bin").mkdir(exist_ok=True)
            program.rename(folder / "bin" / program.name)
        remove_tree(packages)

    async def fill(folder: Path, subdir: str) -> None:
        packages = folder / "packages"
        await conda_forge.unpack([f"{runtime.package} {runtime.bounds}"], subdir, packages)
        await asyncio.to_thread(merge, packages, folder)

    return await _cached(runtime, "ordinary", (system, processor), fill, notify)


async def _portable(runtime: Runtime, processor: str, notify: Notify) -> Path:
    async def fill(folder: Path, subdir: str) -> None:
        packages, sysroot = folder / "packages", folder / "sysroot"
        wanted = [f"{runtime.package} {runtime.bounds}", "libstdcxx"]
        await conda_forge.unpack(wanted, subdir, packages)
        wanted = [f"sysroot_{subdir} =={_GLIBC_VERSION}"]
        await conda_forge.unpack(wanted, subdir, sysroot, _GLIBC_VERSION)
        await asyncio.to_thread(_arrange, runtime, _LOADERS[processor], packages, sysroot, folder)

    return await _cached(runtime, "portable", ("linux", processor), fill, notify)


async def _cached(
    runtime: Runtime,
    kind: str,
    machine: tuple[str, str],
    fill: Callable[[Path, str], Awaitable[None]],
    notify: Notify,
) -> Path:
    if (subdir := conda_forge.SUBDIRS.get(machine)) is None:
        message = f"worktrial has no {runtime.program} to bring to {' on '.join(machine)}."
        raise Fault("sandbox", message, lasting=True)

    async def tell_and_fill(folder: Path) -> None:
        what = f"{runtime.package} for {subdir}"
        notify(f"Installing {what} in {cache_folder()}. This happens once.")
        await fill(folder, subdir)

    name = f"{runtime.package}-{runtime.version}-{subdir}-{kind}-{_EDITION}"
    try:
        return await installed_once(Path("runtimes", name), tell_and_fill)
    except InputError as error:
        raise Fault("sandbox", str(error), lasting=True) from None


def _arrange(runtime: Runtime, loader: str, packages: Path, sysroot: Path, folder: Path) -> None:
    """The program, the libraries that it loads, a glibc to fall back on, and a launcher."""
    package, name = packages / runtime.package, runtime.program
    _copy_stripped(package / "bin" / name, folder / "libexec" / name)
    if runtime is PYTHON:
        library = f"lib/python{runtime.version}"
        unused = shutil.ignore_patterns(*_UNUSED_IN_PYTHON)
        shutil.copytree(package / library, folder / library, False, unused, _copy_module)
    offered = {path.name: path for path in packages.glob("*/lib/lib*.so.*") if path.is_file()}
    programs = [folder / "libexec" / name, *folder.glob("lib/**/*.so")]
    _copy_libraries(programs, offered, folder / "lib")

    (glibc,) = sysroot.glob("sysroot_*/*/sysroot/lib64")
    _copy_stripped(glibc / Path(loader).name, folder / "glibc/ld.so")
    for path in (*(glibc / each for each in _GLIBC), *(offered[each] for each in _BESIDE_GLIBC)):
        _copy_stripped(path, folder / "glibc" / path.name)

    (folder / "bin").mkdir()
    (folder / "bin" / name).write_text(_LAUNCHER.format(name=name, loader=loader))
    (folder / "bin" / name).chmod(0o755)
    remove_tree(packages)
    remove_tree(sysroot)


def _copy_module(source: str, target: str) -> None:
    if source.endswith(".so"):
        _copy_stripped(Path(source), Path(target))
    else:
        shutil.copyfile(source, target)
    if source.endswith(".pyc"):
        trust_bytecode(Path(target))


def trust_bytecode(path: Path) -> None:
    """Marks it as not to be checked against its source, whose time a copy would change."""
    with path.open("r+b") as file:
        file.seek(4)
        file.write(b"\1\0\0\0")  # The flags of PEP 552.


def _copy_stripped(source: Path, target: Path) -> None:
    """For any processor. Leaves out what is never loaded: symbols are most of a Python."""
    data = bytearray(source.read_bytes())
    if data.startswith(_ELF_64_LITTLE_ENDIAN):
        (table,) = struct.unpack_from("<Q", data, 0x20)
        entry_size, entries = struct.unpack_from("<HH", data, 0x36)
        end = table + entries * entry_size
        for entry in range(table, end, entry_size):
            offset, size = struct.unpack_from("<8xQ16xQ", data, entry)
            end = max(end, offset + size)
        del data[end:]
        struct.pack_into("<Q", data, 0x28, 0)  # There is no table of sections any more.
        struct.pack_into("<HH", data, 0x3C, 0, 0)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data)
    target.chmod(0o755)


def _copy_libraries(programs: Iterable[Path], offered: Mapping[str, Path], target: Path) -> None:
    """Copies those of `offered` that the programs name, and those that these name in turn."""
    waiting = list(programs)
    while waiting:
        for found in set(re.findall(rb"lib[\w+-]+\.so[.\d]*(?=\0)", waiting.pop().read_bytes())):
            name = found.decode()
            if name in offered and not (target / name).exists():
                _copy_stripped(offered[name], target / name)
                waiting.append(target / name)
