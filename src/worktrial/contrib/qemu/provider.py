"""The `qemu` provider: a virtual machine with no network device, on a fresh overlay."""

import contextlib
import math
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from worktrial.contrib.qemu import disks, enter, kernel, recipes, vm
from worktrial.plugins import (
    PYTHON_ARGUMENTS,
    Fault,
    Machine,
    MachineSpec,
    RunContext,
    SettingError,
    Settings,
)
from worktrial.plugins.files import PathText
from worktrial.plugins.host import ProgramFailed, output_of
from worktrial.plugins.sandboxes import (
    MOUNTS,
    WORKSPACE,
    Ability,
    Image,
    guest_limits,
    host,
    local_diagnosis,
    machine_folders,
)
from worktrial.plugins.text import shown

# So that the guest finds a breach of the memory limit before the kernel runs short.
_SPARE_MEMORY = 512 * 2**20 + recipes.SHARED_MEMORY
_DISK_MEND = (
    "A `disk` needs cloud-init, or the service that docs/reference/sandboxes/qemu.md gives. "
)


class QemuSettings(Settings):
    disk: PathText | None = None  # Booted in place of an image.
    kernel: PathText | None = None  # A folder, for images to boot with in place of Debian's.
    emulate: bool = False  # Even where the processor could run the machine itself.


class QemuProvider:
    settings_model = QemuSettings
    on_this_host = True

    def __init__(
        self, settings: QemuSettings | None = None, context: RunContext | None = None
    ) -> None:
        settings, self._context = settings or QemuSettings(), context or RunContext()
        self._emulate = settings.emulate
        self._disk, self._kernel = self._path(settings.disk), self._path(settings.kernel)
        if self._disk and self._kernel:
            raise SettingError("kernel", "a `disk` boots its own kernel. Remove one of the two.")
        if self._disk and not self._disk.is_file():
            raise SettingError("disk", f"there is no file {shown(self._disk)}.")
        if self._kernel:
            try:
                kernel.kernel_in(self._kernel)
            except (ValueError, OSError) as lack:
                why = f"cannot be read: {lack.strerror}" if isinstance(lack, OSError) else lack
                raise SettingError("kernel", f"the folder {shown(self._kernel)} {why}.") from None

    def _path(self, text: str | None) -> Path | None:
        return None if text is None else (self._context.base / Path(text).expanduser()).resolve()

    @property
    def abilities(self) -> frozenset[Ability]:
        always: frozenset[Ability] = frozenset(
            {"isolation", "own_root", "linux", "desktop", "closed_network", "graders"}
        )
        return always if self._disk else always | {"image"}

    @property
    def default_image(self) -> Image | None:
        return None if self._disk else Image.default()

    @contextlib.asynccontextmanager
    async def boot(self, spec: MachineSpec) -> AsyncIterator[Machine]:
        argv = self._command_line(spec)
        async with machine_folders.machine_folder("qemu", self._context.run) as folder:
            recipe = await self._recipe(spec, folder.path / "overlay.qcow2")
            argv += recipe.options
            async with vm.running(argv) as machine:
                greeting = recipe.greeting(PYTHON_ARGUMENTS[-1])
                used = await machine.greet(greeting, _DISK_MEND if self._disk else "")
                kept = folder.kept(enter.prepare(folder.path, argv, recipe)) if spec.keep else None
                try:
                    yield Machine(
                        machine.reader,
                        machine.writer,
                        machine.last_words,
                        workspace=WORKSPACE,
                        env=recipe.env,
                        mounts={name: f"{MOUNTS}/{name}" for name in spec.mounts},
                        guest_settings={"limits": guest_limits(spec, spec.disk_bytes + used)},
                        copies_mounts=self._disk is not None,
                        image_digest=recipe.digest,
                        kept=kept,
                    )
                finally:
                    if kept:
                        await machine.shut_down()
                        folder.label(keep=True)

    def _command_line(self, spec: MachineSpec) -> list[str]:
        accelerators = ["tcg"] if self._emulate else vm.accelerators()
        # A second emulated processor slows the boot by more than it gives.
        cpus = math.ceil(spec.hardware.cpus or (1 if accelerators == ["tcg"] else 2))
        memory = max(spec.limits.memory, spec.hardware.memory or 0) + _SPARE_MEMORY
        return vm.command_line(accelerators, cpus, memory)

    async def _recipe(self, spec: MachineSpec, overlay: Path) -> recipes.Recipe:
        if self._disk:
            return await recipes.for_disk(self._disk, spec, overlay)
        try:
            image = spec.image or Image.default()
        except SettingError as error:
            raise Fault("sandbox", str(error), lasting=True) from None
        return await recipes.for_image(image, spec, overlay, self._kernel, self._context)

    async def preflight(self) -> None:
        vm.qemu_program()
        host.program("qemu-img", "qemu-utils")
        if self._disk:
            await disks.describe(self._disk)
            return
        if sys.platform != "linux":
            raise Fault("sandbox", "only Linux can make a disk of an image. Give it a `disk`.")
        host.program("mke2fs", "e2fsprogs")
        bwrap = [host.program("bwrap", "bubblewrap"), *host.AS_LONE_ROOT]
        try:
            await output_of([*bwrap, "--bind", "/", "/", "true"], cwd="/", **host.identity())
        except ProgramFailed as failure:
            raise Fault("sandbox", str(failure), lasting=True) from None

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        return await machine_folders.remove_orphans("qemu", kept_too, self._context.run)

    def diagnose(self, failure: str) -> str:
        if "bwrap: " in failure:  # Images are built in it.
            return local_diagnosis.diagnose(failure)
        if "cannot set up guest memory" in failure.lower():
            return f"{failure}\nThe host is short of memory. Lower `limits: memory`, or -j."
        if "kvm" in failure.lower() or "hvf" in failure.lower():
            return f"{failure}\nTo do without acceleration, give the sandbox `emulate: true`."
        return failure
