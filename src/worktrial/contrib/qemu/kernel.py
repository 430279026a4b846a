"""A kernel for images, which have none, and a first file system that waits for the host."""

import gzip
import lzma
import platform
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from worktrial.plugins import Fault, RunContext
from worktrial.plugins.host import ProgramFailed, cache_folder, output_of
from worktrial.plugins.sandboxes import Image, host, image_cache, packages, root_of

# Where Debian's kernel is fetched, on a host whose own apt does not offer it.
DEBIAN = Image("debian:12-slim")
_FETCH = """\
kernel=$(apt-cache depends "linux-image-cloud-$(dpkg --print-architecture)" |
    sed -n 's/^ *Depends: \\(linux-image-.*\\)/\\1/p')
[ -n "$kernel" ] || { echo "apt does not offer Debian's cloud kernel" >&2; exit 1; }
apt-get -qq -o APT::Sandbox::User=root download "$kernel" busybox-static
for package in *.deb; do dpkg-deb --extract "$package" .; done
"""
_MODULES = ("virtio_pci", "virtio_blk", "virtio_console", "ext4", "crc32c_generic", "overlay")
_INIT = """\
#!/bin/busybox sh
export PATH=/bin
busybox mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
for module in /modules/*; do [ -e $module ] && insmod $module; done
until set -- /dev/vport*; [ -e $1 ]; do sleep 0.02; done
exec <>$1 >&0
echo
read -r line
eval "$line"
"""
_PROGRAMS = ("mount", "insmod", "sleep", "mkdir", "ip", "switch_root", "reboot", "env")


async def boot_files(given: Path | None, context: RunContext) -> Path:
    """A folder with `kernel` and `initrd`. `given` holds boot/, lib/modules/ and bin/busybox."""

    async def build(folder: Path) -> None:
        source = given or await _fetched(folder.parent / "fetched", context)
        await host.in_thread(_assemble, source, folder)

    status = kernel_in(given).stat() if given else None
    identity = status and [str(given), status.st_size, status.st_mtime_ns]
    return await image_cache.built_once("kernel", [identity, _INIT, _MODULES, _PROGRAMS], build)


async def _fetched(folder: Path, context: RunContext) -> Path:
    context.notify(f"Fetching Debian's cloud kernel into {cache_folder()}, once.")
    folder.mkdir()
    try:
        await output_of(["sh", "-ec", _FETCH], cwd=folder)
    except ProgramFailed:
        return await _fetched_in_debian(folder.with_name("debian"), context)
    return folder


async def _fetched_in_debian(copy: Path, context: RunContext) -> Path:
    try:
        root = await root_of(DEBIAN, context)
        await output_of(["cp", "-a", root.path, copy])
        script = f"apt-get -qq update; mkdir /fetched; cd /fetched\n{_FETCH}"
        await packages.run_in(copy, root.env, ["sh", "-ec", script])
    except (Fault, ProgramFailed) as failure:
        raise Fault(
            "sandbox",
            f"cannot fetch a kernel, with this host's apt or in {DEBIAN}. Give the sandbox a "
            f"`kernel` of your own, or mend this: {failure}",
            lasting=True,
        ) from None
    return copy / "fetched"


def kernel_in(folder: Path) -> Path:
    """The newest. Raises a ValueError that says what the folder lacks."""
    kernels = sorted(folder.glob("boot/vmlinuz-*"), key=_version)
    if not kernels:
        raise ValueError("has no boot/vmlinuz-VERSION")
    _busybox_in(folder)
    return kernels[-1]


def _version(kernel: Path) -> list[int]:
    return list(map(int, re.findall(r"\d+", kernel.name)))


def _busybox_in(folder: Path) -> Path:
    for path in filter(Path.is_file, (folder / "bin/busybox", folder / "usr/bin/busybox")):
        # The name of a program's loader lies near its start.
        if not re.search(rb"/lib\w*/ld-", path.read_bytes()[:4096]):
            return path
    raise ValueError("has no statically linked bin/busybox, as in the package busybox-static")


def _assemble(source: Path, folder: Path) -> None:
    try:
        kernel = kernel_in(source)
    except ValueError as lack:
        raise ProgramFailed(f"the kernel for {platform.machine()} {lack}") from None
    shutil.copyfile(kernel, folder / "kernel")
    version = kernel.name.removeprefix("vmlinuz-")
    files = {
        path.name.partition(".")[0].replace("-", "_"): path
        for lib in ("lib", "usr/lib")
        for path in (source / lib / "modules" / version).rglob("*.ko*")
    }
    modules: dict[str, bytes] = {}
    for name in _MODULES:
        _add_module(name, files, modules)
    members = [
        *((name, stat.S_IFDIR, b"") for name in ("bin", "dev", "proc", "sys", "modules")),
        ("init", stat.S_IFREG, _INIT.encode()),
        ("bin/busybox", stat.S_IFREG, _busybox_in(source).read_bytes()),
        *((f"bin/{name}", stat.S_IFLNK, b"busybox") for name in _PROGRAMS),
        *((f"modules/{i:02}.ko", stat.S_IFREG, data) for i, data in enumerate(modules.values())),
        ("TRAILER!!!", 0, b""),
    ]
    (folder / "initrd").write_bytes(b"".join(_cpio(members)))


def _add_module(name: str, files: dict[str, Path], modules: dict[str, bytes]) -> None:
    """After those that it needs. One that has no file is taken to be built in."""
    if name in modules or name not in files:
        return
    data = (path := files[name]).read_bytes()
    if path.suffix in (".xz", ".gz"):
        data = lzma.decompress(data) if path.suffix == ".xz" else gzip.decompress(data)
    elif path.suffix != ".ko":
        raise ProgramFailed(f"cannot read {path}. Decompress the kernel's modules")
    needs = re.search(rb"\0depends=([\w,-]*)\0", data)
    for needed in needs[1].decode().replace("-", "_").split(",") if needs else ():
        _add_module(needed, files, modules)
    modules[name] = data


def _cpio(members: list[tuple[str, int, bytes]]) -> Iterator[bytes]:
    """The "newc" format. Uncompressed, because an emulated processor is slow to unpack."""
    for inode, (name, kind, data) in enumerate(members, 1):
        fields = (inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        header = b"070701" + b"%08X" * 13 % fields + name.encode() + b"\0"
        for part in (header, data):
            yield part + bytes(-len(part) % 4)
