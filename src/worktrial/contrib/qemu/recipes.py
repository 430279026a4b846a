"""The two kinds of machine: an image on a borrowed kernel, and a user's own bootable disk."""

import asyncio
import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worktrial.contrib.qemu import disks, kernel, vm
from worktrial.plugins import PYTHON_ARGUMENTS, MachineSpec, RunContext
from worktrial.plugins.host import source_of
from worktrial.plugins.sandboxes import (
    GUEST_THREADS,
    MOUNTS,
    ROOTS_VARIABLES,
    WORKSPACE,
    Image,
    host,
    image_cache,
    root_of,
    seccomp,
)

SHARED_MEMORY = 256 * 2**20
# All that a disk must run, as root. The first `echo` waits until the host is there.
ONE_LINE = f'exec <>/dev/virtio-ports/{vm.PORT} >&0 2>/dev/console; echo; read -r x; eval "$x"'
_SEED = {
    "meta-data": "instance-id: worktrial\nlocal-hostname: sandbox\n",
    "network-config": "version: 1\nconfig: []\n",
    # Unlike runcmd, this runs at every boot, and so also when a kept machine is entered.
    "user-data": "#cloud-config\n"
    + json.dumps(
        {
            "write_files": [
                {
                    "path": "/var/lib/cloud/scripts/per-boot/worktrial",
                    "permissions": "0700",
                    "content": f"#!/bin/sh\n{ONE_LINE}\n",
                }
            ]
        }
    ),
}
# With no_timer_check, a busy host cannot make the kernel think that its timer is broken.
# The last line saves time: it is the machine that holds an agent in, and not its kernel.
_KERNEL_OPTIONS = (
    f"console={vm.CONSOLE} loglevel=3 panic=-1 no_timer_check "
    "cryptomgr.notests mitigations=off nokaslr no5lvl"
)
_ARM_FIRMWARE = Path("/usr/share/qemu-efi-aarch64/QEMU_EFI.fd")


@dataclass(frozen=True)
class Recipe:
    options: Sequence[str]  # For QEMU.
    start: str  # For the machine's shell. It ends in a Python, which wants its arguments.
    plan: Mapping[str, Any]  # For inside/first.py.
    env: Mapping[str, str]
    digest: str

    def greeting(self, program: str) -> str:
        """A line for the shell, and one for its Python, which runs `program` as process 1."""
        first = source_of("contrib/qemu/inside/first.py")
        source = f"{first}\nmain({dict(self.plan)!r})\n{program}"
        return f"{self.start} {shlex.join(PYTHON_ARGUMENTS)}; reboot -f\nexec({source!a})\n"


async def for_image(
    image: Image, spec: MachineSpec, overlay: Path, own_kernel: Path | None, context: RunContext
) -> Recipe:
    """The overlay is the upper layer alone, so the guest measures only what the trial wrote."""
    root = await root_of(image, context)
    boot = await kernel.boot_files(own_kernel, context)
    await disks.make_overlay(overlay, await disks.blank(spec.disk_bytes))
    options = ["-kernel", str(boot / "kernel"), "-initrd", str(boot / "initrd")]
    options += ["-append", _KERNEL_OPTIONS]
    options += vm.drive("image", vm.qcow2(await disks.of_root(root)))
    options += vm.drive("layer", vm.qcow2(overlay, writable=True))
    steps = [
        # Sets $disk to the one with this serial number.
        'pick() { for d in /sys/block/vd*; do read -r s <$d/serial; [ "$s" != $1 ] || '
        "disk=/dev/${d##*/}; done; }",
        "mkdir /image /layer /new /limits",
        "pick image; mount -t ext4 -o ro $disk /image",
        "pick layer; mount -t ext4 -o noinit_itable $disk /layer",
        "mkdir -p /layer/files /layer/work",
        "mount -t overlay -o lowerdir=/image,upperdir=/layer/files,workdir=/layer/work root /new",
    ]
    for number, (name, folder) in enumerate({**spec.mounts, **root.mounts}.items()):
        options += vm.drive(f"mount{number}", vm.qcow2(await disks.of_mount(folder)))
        place = shlex.quote(f"/new{MOUNTS}/{name}")
        steps.append(f"pick mount{number}; mkdir -p {place}; mount -t ext4 -o ro $disk {place}")
    variables = [f"{name}={value}" for name, value in root.guest_env.items()]
    steps += [
        # RLIMIT_NPROC does not bind root.
        "mount -t cgroup2 limits /limits; echo +pids >/limits/cgroup.subtree_control",
        "mkdir /limits/trial; echo 1 >/limits/trial/cgroup.procs",
        f"echo {spec.limits.processes + GUEST_THREADS} >/limits/trial/pids.max",
        "ip link set lo up; echo sandbox >/proc/sys/kernel/hostname",
        # Python may need /dev/urandom to start. It is covered before the guest does.
        "mount --move /dev /new/dev",
        shlex.join(["exec", "env", *variables, "/bin/switch_root", "/new", root.python]),
    ]
    plan = {
        "folders": [],
        "confined": True,
        "shared_memory": min(SHARED_MEMORY, spec.limits.disk),
        "filter": (seccomp.filter_for(vm.PROCESSOR) or b"").hex(),
    }
    return Recipe(options, "; ".join(steps), plan, root.env, root.digest)


async def for_disk(disk: Path, spec: MachineSpec, overlay: Path) -> Recipe:
    kind, size = await disks.describe(disk)
    # cloud-init grows the root file system to fill it.
    await disks.make_overlay(overlay, disk, kind, size + spec.disk_bytes)
    options = vm.drive("system", vm.qcow2(overlay, writable=True))
    options[-1] += ",bootindex=0"
    seed = vm.escaped(await image_cache.built_once("seed", _SEED, _write_seed))
    options += vm.drive("seed", f"driver=vvfat,dir={seed},label=CIDATA,read-only=on")
    if vm.PROCESSOR == "aarch64":
        options += [
            "-bios",
            str(_ARM_FIRMWARE if _ARM_FIRMWARE.exists() else "edk2-aarch64-code.fd"),
        ]
    plan = {"folders": [WORKSPACE, "/dev/shm"], "confined": False}
    digest = await asyncio.to_thread(lambda: Image(archive=disk).digest)
    env = {"PATH": host.SYSTEM_PATH, **ROOTS_VARIABLES, "LANG": "C.UTF-8"}
    return Recipe(options, "python3", plan, env, f"sha256:{digest}")


async def _write_seed(folder: Path) -> None:
    for name, text in _SEED.items():
        (folder / name).write_text(text)
