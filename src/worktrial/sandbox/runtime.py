"""A Python and a Node for sandboxes that have none. They work at any path, and hold no link."""

import asyncio
import shutil
from collections.abc import Callable
from pathlib import Path

from worktrial.core.errors import Fault, InputError
from worktrial.core.places import cache_folder, remove_tree
from worktrial.sandbox import conda_forge, elf
from worktrial.sandbox.cache import Notify, filled_once

PYTHON_VERSION = "3.12.13"
_GLIBC_VERSION = "2.34"  # Its loader has --argv0, and it looks up users and hosts by itself.
_LAYOUT = 1  # Raise it when the same versions give another folder.

_LOADERS = {"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"}
_GLIBC = ("libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1")
_UNUSED_IN_PYTHON = (
    *("idlelib", "tkinter", "turtledemo", "turtle.*", "lib2to3", "ensurepip", "pydoc_data"),
    *("test", "config-*", "curses", "*.opt-?.pyc", "_test*", "_xx*", "xx*", "_ctypes_test*"),
    *("_tkinter*", "_curses*", "readline*", "nis.*"),
)

# A musl system may have a stand-in at the path of glibc's loader.
_LAUNCHER = """\
#!/bin/sh
case $0 in */*) top=${{0%/*}}/.. ;; *) top=.. ;; esac
if [ -e {loader} ] && [ ! -e /etc/alpine-release ]; then
    exec "$top/libexec/{name}" "$@"
fi
exec "$top/glibc/ld.so" --library-path "$top/glibc" --argv0 "$0" "$top/libexec/{name}" "$@"
"""


async def portable_python(processor: str, notify: Notify) -> Path:
    """Returns a folder with `bin/python3`, for any Linux that has `/bin/sh`."""
    return await _runtime("python", PYTHON_VERSION, processor, _arrange_python, notify)


async def _runtime(
    package: str,
    version: str,
    processor: str,
    arrange: Callable[[Path, Path], str],
    notify: Notify,
) -> Path:
    if processor not in _LOADERS:
        raise Fault(
            "sandbox",
            f"worktrial has no {package} for {processor} processors. Put one in the image.",
            lasting=True,
        )
    subdir = conda_forge.SUBDIRS["linux", processor]

    async def fill(folder: Path) -> None:
        notify(f"Installing {package} {version} for {subdir} in {cache_folder()}, once.")
        packages, sysroot = folder / "packages", folder / "sysroot"
        await conda_forge.unpack([f"{package} =={version}"], subdir, packages)
        wanted = [f"sysroot_{subdir} =={_GLIBC_VERSION}"]
        await conda_forge.unpack(wanted, subdir, sysroot, _GLIBC_VERSION)
        name = await asyncio.to_thread(arrange, packages / package, folder)
        await asyncio.to_thread(_complete, name, processor, packages, sysroot, folder)

    try:
        place = Path("runtimes", f"{package}-{version}-{subdir}-{_LAYOUT}")
        return await filled_once(place, fill)
    except InputError as error:
        raise Fault("sandbox", str(error), lasting=True) from None


def _complete(name: str, processor: str, packages: Path, sysroot: Path, folder: Path) -> None:
    """Gives the program in `libexec` its libraries, a glibc to fall back on, and a launcher."""
    offered = {path.name: path for path in packages.glob("*/lib/lib*.so.*") if path.is_file()}
    programs = [folder / "libexec" / name, *folder.glob("lib/**/*.so")]
    elf.copy_libraries(programs, offered, folder / "lib")
    loader = _LOADERS[processor]
    (glibc,) = sysroot.glob("sysroot_*/*/sysroot/lib64")
    elf.copy_stripped(glibc / Path(loader).name, folder / "glibc/ld.so")
    for library in _GLIBC:
        elf.copy_stripped(glibc / library, folder / "glibc" / library)
    (folder / "bin").mkdir()
    (folder / "bin" / name).write_text(_LAUNCHER.format(name=name, loader=loader))
    (folder / "bin" / name).chmod(0o755)
    remove_tree(packages)
    remove_tree(sysroot)


def _arrange_python(package: Path, folder: Path) -> str:
    def copy(source: str, target: str) -> None:
        if source.endswith(".so"):
            elf.copy_stripped(Path(source), Path(target))
        elif source.endswith(".pyc"):
            # Marked as not to be checked against its source, whose time a copy would change.
            compiled = Path(source).read_bytes()
            Path(target).write_bytes(compiled[:4] + b"\1\0\0\0" + compiled[8:])
        else:
            shutil.copyfile(source, target)

    name = f"python{PYTHON_VERSION.rpartition('.')[0]}"
    unused = shutil.ignore_patterns(*_UNUSED_IN_PYTHON)
    shutil.copytree(package / "lib" / name, folder / "lib" / name, False, unused, copy)
    elf.copy_stripped(package / "bin" / name, folder / "libexec/python3")
    return "python3"
