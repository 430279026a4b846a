"""A disk that a BIOS can boot: GRUB, then one partition that holds a system."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

from support import require

_GRUB = Path("/usr/lib/grub/i386-pc")
_MIB = 2**20


def bootable_disk(root, kernel, initrd, disk, mebibytes=600):
    """`kernel` and `initrd` are paths within the folder `root`."""
    require(_GRUB.is_dir() and shutil.which("grub-mkimage"), "needs grub-pc-bin")
    raw, script, core = (disk.with_suffix(suffix) for suffix in (".raw", ".cfg", ".core"))
    options = "root=/dev/vda1 rw console=ttyS0 quiet panic=-1 no_timer_check"
    script.write_text(f"set root=hd0,msdos1\nlinux {kernel} {options}\ninitrd {initrd}\nboot\n")
    modules = ("biosdisk", "part_msdos", "ext2", "linux")
    _run("grub-mkimage", "-O", "i386-pc", "-p", "/boot", "-c", script, "-o", core, *modules)
    partition = struct.pack("<B3xB3xII", 0x80, 0x83, _MIB // 512, mebibytes * _MIB // 512)
    first_sector = (
        (_GRUB / "boot.img").read_bytes()[:446] + partition.ljust(64, b"\0") + b"\x55\xaa"
    )
    raw.write_bytes(first_sector + core.read_bytes())
    os.truncate(raw, (mebibytes + 1) * _MIB)
    format_it = ("/sbin/mke2fs", "-qF", "-t", "ext4", "-E", f"offset={_MIB},nodiscard")
    _run(*format_it, "-d", root, raw, f"{mebibytes}M")
    _run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", raw, disk)
    raw.unlink()
    return disk


def _run(*argv):
    ended = subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
