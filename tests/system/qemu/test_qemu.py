"""What `qemu` does beyond what every provider must. A boot costs seconds, so checks share one."""

import re
import stat
import subprocess

import pytest
from support import ROOT, processes, rigs, wait_until, write
from system.qemu.bootable_disk import bootable_disk

from worktrial.contrib.qemu import disks, kernel, recipes
from worktrial.contrib.qemu.provider import QemuProvider, QemuSettings
from worktrial.core.environment import Hardware, Image
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, MachineSpec, RunContext
from worktrial.core.settings import Limits
from worktrial.sandbox.client import open_sandbox, why_unusable
from worktrial.sandbox.roots.root import root_of

pytestmark = pytest.mark.anyio
on_qemu = rigs.on("qemu")
MANUAL = ROOT / "docs/reference/sandboxes/qemu.md"


async def bash(sandbox, script):
    return await sandbox.run(Command(["bash", "-c", script], timeout=200))


async def said(sandbox, script):
    ended = await bash(sandbox, script)
    assert ended.code == 0, ended
    return ended.stdout.decode()


@on_qemu
async def test_a_machine_is_as_its_spec_says_and_root_cannot_break_its_guest(rig, tmp_path):
    tools = write(tmp_path / "a, b", {"bin/tool": "#!/bin/sh\necho ran", "data": "given"})
    (tools / "bin/tool").chmod(0o755)
    (tools / "link").symlink_to("data")
    mounts = {"tools": tools, "it's more": write(tmp_path / "more", {"data": "more"})}
    spec = MachineSpec(
        Limits(memory="200MB", disk="2MB"), mounts=mounts, hardware=Hardware(cpus=1.5, memory="1GB")
    )
    async with open_sandbox(rig.provider(), spec) as sandbox:
        machine = sandbox.machine
        assert machine.image_digest == (await root_of(Image.default(), RunContext())).digest
        at = machine.mounts["tools"]
        assert await said(sandbox, f"{at}/bin/tool; cat {at}/link") == "ran\ngiven"
        assert await sandbox.files.read(machine.mounts["it's more"] + "/data", 9) == b"more"
        facts = "id -u; stat -c %u /etc/passwd; nproc; ls /sys/class/net"
        assert (await said(sandbox, facts)).split() == ["0", "0", "2", "lo"]
        assert "0x020000" not in await said(sandbox, "cat /sys/bus/pci/devices/*/class")
        assert await said(sandbox, "useradd clerk && su clerk -c whoami") == "clerk\n"
        for forbidden in (
            f"touch {at}/new",
            f"mount -o remount,rw {at}",
            "echo b > /proc/sysrq-trigger",
            "echo 1 > /proc/sys/vm/panic_on_oom",
            "mknod /disk b 254 0 || ls /dev/vd* || ls /dev/vport*",
            "echo junk > /proc/1/fd/1 || head -c 1 /proc/1/environ",
            "prlimit --pid 1 --nofile=0",
            "unshare -U true",
        ):
            assert (await bash(sandbox, forbidden)).code != 0, forbidden
        await bash(sandbox, "for s in KILL STOP TERM INT SEGV; do kill -$s 1; done; kill -9 -1")
        vandal = "rm -r /usr/lib/python3.11/json; : > /usr/lib/*-gnu/libc.so.6"
        flood = "for n in {1..9999}; do : > /tmp/$n; done; while :; do :; done"
        assert (await bash(sandbox, f"{vandal}; {flood}")).breach == "disk_limit"
        await sandbox.kill_all()
        assert await sandbox.files.read(f"{at}/data", 9) == b"given"


@on_qemu
async def test_limits_stop_as_on_local_and_a_kept_machine_can_be_entered(rig, monkeypatch):
    # As on a processor that has no source of random numbers.
    monkeypatch.setattr(recipes, "_KERNEL_OPTIONS", f"{recipes._KERNEL_OPTIONS} random.trust_cpu=0")
    before, provider = rig.leftovers(), rig.provider()
    limits = Limits(processes=20, memory="50MB", disk="2MB")
    async with open_sandbox(provider, MachineSpec(limits, keep=True)) as sandbox:
        await said(sandbox, "echo left behind > clue")
        for excess, breach in (
            ("python3 -S -c 'import time; x = b\"x\" * 2**27; time.sleep(999)'", "memory_limit"),
            ("cat /dev/zero > /fill; rm /fill", None),
            # Last, because the guest may still be killing processes when the next command starts.
            ("while :; do sleep 1000 & done", "process_limit"),
        ):
            assert (await bash(sandbox, excess)).breach == breach
    kept = sandbox.machine.kept
    try:
        assert await provider.remove_orphans(kept_too=False) == []
        typed = b"cat clue\nexit\n"
        shown = subprocess.check_output(kept.enter, shell=True, input=typed, timeout=300)
        assert b"left behind" in shown
    finally:
        await kept.discard()
    assert rig.leftovers() == before


# Its machines never look at their channel, and so do not see it close.
_HANGING = """
from worktrial.cli.app import main
from worktrial.contrib.qemu import recipes
recipes._KERNEL_OPTIONS += " rdinit=/bin/sleep -- 900"
main()
"""


@on_qemu
def test_a_machine_that_hangs_ends_with_its_runner_and_clean_removes_its_overlay(rigged, rig):
    def machines():
        lines = {pid: line for pid, (_, line) in processes().items()}
        return [pid for pid in rig.leftovers() if "qemu-system" in lines.get(pid, "")]

    before = rig.leftovers()
    rigged.task()
    rigged.experiment("noop")
    runner = rigged.start("run", "experiment.yaml", launcher=("-c", _HANGING))
    try:
        wait_until(machines, 300)
        assert "machines/qemu-" not in rigged.cli("clean").stdout
    finally:
        runner.kill()
        runner.communicate()
    wait_until(lambda: not machines())
    assert rig.leftovers() != before
    assert "machines/qemu-" in rigged.cli("clean").stdout
    assert rig.leftovers() == before


@on_qemu
async def test_a_machine_that_does_not_boot_says_why(rig, tmp_path):
    before = rig.leftovers()
    write(tmp_path, {"boot/vmlinuz-1": "no kernel", "bin/busybox": ""})
    provider = QemuProvider(QemuSettings(kernel=str(tmp_path), emulate=True))
    with pytest.raises(Fault, match=r"ended unexpectedly: qemu.*kernel"):
        async with open_sandbox(provider, MachineSpec()):
            pass
    assert rig.leftovers() == before


@on_qemu
async def test_a_mounts_disk_follows_what_the_folder_holds(rig, tmp_path):
    first = await disks.of_mount(write(tmp_path / "a", {"file": "one"}))
    assert await disks.of_mount(write(tmp_path / "b", {"file": "one"})) == first
    assert await disks.of_mount(write(tmp_path / "a", {"file": "other"})) != first


_OWN_INIT = """\
#!/bin/busybox sh
busybox mount -t proc proc /proc; mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
until set -- /dev/vport*; [ -e $1 ]; do sleep 0.1; done
mkdir /dev/virtio-ports /new; ln -s $1 /dev/virtio-ports/worktrial
mount -t ext4 /dev/vda1 /new; mount --move /dev /new/dev
exec switch_root /new /bin/sh /service
"""


@on_qemu
@pytest.mark.suite("docs")
async def test_a_users_own_disk_boots_with_the_manuals_service_and_is_never_written(rig, tmp_path):
    assert f"\n{recipes.ONE_LINE}\n" in MANUAL.read_text()
    root, boot = tmp_path / "root", await kernel.boot_files(None, RunContext())
    unused = [
        f"--exclude=./{name}" for name in ("usr/share", "var", "usr/lib/python3/dist-packages")
    ]
    root.mkdir()
    subprocess.run(["tar", "-C", root, *unused, "-xf", rig.env["WORKTRIAL_IMAGE"]], check=True)
    own_init = kernel._cpio([("init", stat.S_IFREG, _OWN_INIT.encode()), ("TRAILER!!!", 0, b"")])
    files = {
        "kernel": (boot / "kernel").read_bytes(),
        "initrd": (boot / "initrd").read_bytes() + b"".join(own_init),
        "service": recipes.ONE_LINE,
    }
    disk = bootable_disk(write(root, files), "/kernel", "/initrd", tmp_path / "my, disk.qcow2", 300)
    written = disk.stat().st_mtime_ns
    provider = QemuProvider(QemuSettings(disk=disk.name, emulate=True), RunContext(base=tmp_path))
    assert await why_unusable(provider) is None
    mounts = {"tools": write(tmp_path / "tools", {"data": "given"})}
    async with open_sandbox(provider, MachineSpec(Limits(disk="2MB"), mounts=mounts)) as sandbox:
        # The system's own files are far past that limit, and do not count.
        script = f"sleep 0.5; kill -9 1; cat {sandbox.machine.mounts['tools']}/data; sync"
        assert await said(sandbox, script) == "given"
        assert await said(sandbox, "blkid -p -s LABEL -o value /dev/vdb1") == "CIDATA\n"
        assert (
            await bash(sandbox, "head -c 9M /dev/zero > big; sync; sleep 999")
        ).breach == "disk_limit"
    assert disk.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("settings", "refusal"),
    [
        ({"disk": "gone.qcow2"}, "disk.*there is no file gone.qcow2"),
        ({"kernel": "tasks"}, "kernel.*has no boot/vmlinuz"),
        ({"kernel": "linked"}, "kernel.*statically linked"),
        ({"disk": "my.qcow2", "kernel": "linked"}, "boots its own kernel"),
        ({"disk": "my.qcow2"}, "needs a sandbox image"),
    ],
)
def test_settings_that_cannot_work_are_refused(files, settings, refusal):
    files.task(image={"apt": ["jq"]})
    busybox = "\x7fELF /lib64/ld-linux-x86-64.so.2"
    write(files.root, {"my.qcow2": "", "linked/boot/vmlinuz-6": "", "linked/bin/busybox": busybox})
    files.experiment("noop", sandbox={"provider": "qemu", **settings})
    assert re.search(refusal, files.cli("run", "experiment.yaml", status=2).stderr, re.DOTALL)


async def test_without_qemu_the_mend_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt-get install qemu-system-" in await why_unusable(QemuProvider())
