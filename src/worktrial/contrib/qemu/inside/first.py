"""Makes the guest process 1 of a namespace, and ends the machine when the guest ends."""

from __future__ import annotations

import ctypes
import os
import stat
import struct
import sys
from typing import Any

_libc = ctypes.CDLL(None, use_errno=True)

_NEW_MOUNTS, _NEW_PIDS = 0x20000, 0x20000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 1, 0x20, 0x1000, 0x4000, 0x80000
_SET_SECCOMP, _FILTER, _DROP_FROM_BOUNDS = 22, 2, 24
_CAPABILITIES_V3 = 0x20080522
_RESTART = 0x01234567  # QEMU is told to exit instead.
# chown, dac_override, fowner, fsetid, kill, setgid, setuid, setpcap, net_bind_service, net_raw,
# sys_chroot, audit_write and setfcap: enough to install and run software.
_CAPABILITIES = (0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 29, 31)
_DEVICES = {"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9}
_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}


def main(plan: dict[str, Any]) -> None:
    """Returns only in the guest's process."""
    _check(_libc.unshare(_NEW_PIDS))
    if guest := os.fork():
        try:
            os.waitpid(guest, 0)
            os.sync()
        finally:
            _libc.reboot(_RESTART)
    _check(_libc.unshare(_NEW_MOUNTS))
    _mount("", "/", "", _RECURSIVE | _SLAVE)
    _mount("proc", "/proc", "proc")
    for folder in plan["folders"]:
        os.makedirs(folder, exist_ok=True)
    if plan["confined"]:
        _make_devices(plan["shared_memory"])
        _confine(bytes.fromhex(plan["filter"]))
    # The guest counts these towards the disk limit, and so the host must allow for them.
    disks = [os.statvfs(path) for path in ("/", "/dev/shm")]
    used = ((d.f_blocks - d.f_bfree) * d.f_frsize + (d.f_files - d.f_ffree) * 1024 for d in disks)
    sys.stdout.write(f"{sum(used)}\n")
    sys.stdout.flush()


def _make_devices(shared_memory: int) -> None:
    """No disk, and no port."""
    os.umask(0)
    _mount("dev", "/dev", "tmpfs", 0, "mode=755")
    numbers = {name: os.makedev(1, minor) for name, minor in _DEVICES.items()}
    for name, number in {**numbers, "tty": os.makedev(5, 0)}.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR | 0o666, number)
    for name, end in _LINKS.items():
        os.symlink(f"/proc/self/fd{end}", f"/dev/{name}")
    os.symlink("pts/ptmx", "/dev/ptmx")
    os.mkdir("/dev/pts")
    os.mkdir("/dev/shm")
    _mount("pts", "/dev/pts", "devpts", 0, "ptmxmode=666,mode=620")
    _mount("shm", "/dev/shm", "tmpfs", 0, f"size={shared_memory},nr_inodes=65536")
    _mount("", "/dev", "", _REMOUNT | _READ_ONLY)
    os.umask(0o022)


def _confine(program: bytes) -> None:
    """Root keeps its power over files and users, and loses that over the kernel."""
    with open("/proc/sys/user/max_user_namespaces", "w") as file:
        file.write("0")
    _mount("sys", "/sys", "sysfs", _READ_ONLY)
    for path in filter(
        os.path.exists, ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")
    ):
        _mount(path, path, "", _BIND)
        _mount("", path, "", _BIND | _REMOUNT | _READ_ONLY)
    code = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    _check(_libc.prctl(_SET_SECCOMP, _FILTER, described, 0, 0))
    for number in set(range(64)).difference(_CAPABILITIES):
        _libc.prctl(_DROP_FROM_BOUNDS, number, 0, 0, 0)  # It fails for those that do not exist.
    mask = sum(1 << number for number in _CAPABILITIES)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_V3, 0))
    _check(_libc.capset(header, struct.pack("6I", mask, mask, 0, 0, 0, 0)))


def _mount(source: str, target: str, kind: str, flags: int = 0, options: str = "") -> None:
    names = (source.encode(), target.encode(), kind.encode())
    _check(_libc.mount(*names, ctypes.c_ulong(flags), options.encode()))


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
