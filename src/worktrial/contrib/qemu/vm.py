"""One QEMU process: its command line, its channel and console, and its end."""

import asyncio
import contextlib
import os
import shutil
import signal
import socket
import sys
from asyncio.subprocess import DEVNULL, PIPE, STDOUT
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from worktrial.plugins import Fault
from worktrial.plugins.host import start_program
from worktrial.plugins.sandboxes import this_host, wire
from worktrial.plugins.text import last_lines

PORT = "worktrial"  # The name of the channel's virtio-serial port.
PROCESSOR = this_host()[1]
CONSOLE = "ttyS0" if PROCESSOR == "x86_64" else "ttyAMA0"
_BOOT_PATIENCE = 600.0
_SHUTDOWN_PATIENCE = 60.0
# Its input closes when the runner ends, in whatever way. A machine that hangs ends too.
_WATCHDOG = "read -r nothing; kill -9 0"


def qemu_program() -> str:
    if PROCESSOR not in ("x86_64", "aarch64"):
        raise Fault("sandbox", f"it cannot boot {PROCESSOR} machines.", lasting=True)
    if found := shutil.which(f"qemu-system-{PROCESSOR}"):
        return found
    package = "qemu-system-x86" if PROCESSOR == "x86_64" else "qemu-system-arm"
    linux = f"sudo apt-get install {package} qemu-utils"
    mend = "brew install qemu" if sys.platform == "darwin" else linux
    raise Fault("sandbox", f"QEMU is not installed. Install it:\n    {mend}", lasting=True)


def accelerators() -> list[str]:
    """QEMU takes the first that works."""
    if sys.platform == "darwin":
        return ["hvf", "tcg"]
    return ["kvm", "tcg"] if os.access("/dev/kvm", os.R_OK | os.W_OK) else ["tcg"]


def command_line(accelerate_by: Sequence[str], cpus: int, memory: int) -> list[str]:
    return [
        *(qemu_program(), "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none"),
        *("-machine", "q35,smm=off,sata=off" if PROCESSOR == "x86_64" else "virt,gic-version=max"),
        *(part for name in accelerate_by for part in ("-accel", name)),
        *("-cpu", "max", "-smp", str(cpus), "-m", f"{-(-memory // 2**20)}M", "-no-reboot"),
        *(["-sandbox", "on,spawn=deny,elevateprivileges=deny"] if sys.platform == "linux" else []),
        *("-serial", "stdio", "-device", "virtio-serial-pci,max_ports=2"),
    ]


def drive(name: str, source: str) -> list[str]:
    """Inside, `name` is its serial number."""
    device = f"virtio-blk-pci,drive={name},serial={name}"
    return ["-drive", f"if=none,id={name},{source}", "-device", device]


def qcow2(path: Path, writable: bool = False) -> str:
    # Nothing on an overlay has to outlast a crash of the host.
    return f"format=qcow2,file={escaped(path)},{'cache=unsafe' if writable else 'readonly=on'}"


def escaped(path: Path) -> str:
    return str(path).replace(",", ",,")


class VirtualMachine:
    def __init__(
        self,
        process: asyncio.subprocess.Process,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.reader, self.writer = reader, writer
        self._process = process
        self._console = b""
        self._listening = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        assert self._process.stdout is not None
        while data := await self._process.stdout.read(wire.CHUNK):
            self._console = (self._console + data)[-16000:]

    async def greet(self, greeting: str, mend: str = "") -> int:
        """Waits until the machine has acted on it. Returns the bytes in use on its disk."""
        self.writer.write(greeting.encode())
        try:
            async with asyncio.timeout(_BOOT_PATIENCE):
                await self.reader.readline()
                return int(await self.reader.readline())
        except TimeoutError:
            why = f"did not answer in {_BOOT_PATIENCE:g} seconds. {mend}Its console ends with"
            raise Fault("sandbox", f"the machine {why}: {self._tail()}", lasting=True) from None
        except (OSError, ValueError):
            raise Fault("sandbox", await self.last_words()) from None

    async def last_words(self) -> str:
        await asyncio.wait([self._listening], timeout=5)
        return f"the machine ended unexpectedly: {self._tail()}"

    def _tail(self) -> str:
        # The cause of a panic comes before it. After it come only registers.
        before, panic, after = self._console.partition(b"Kernel panic")
        return last_lines(before + panic + after.partition(b"\n")[0], 6) or "nothing"

    async def shut_down(self) -> None:
        """The machine writes its files out and ends, once its channel closes."""
        self.writer.transport.abort()
        await asyncio.wait([self._listening], timeout=_SHUTDOWN_PATIENCE)


@contextlib.asynccontextmanager
async def running(argv: Sequence[str]) -> AsyncIterator[VirtualMachine]:
    ours, theirs = socket.socketpair()
    channel = ["-chardev", f"socket,id=channel,fd={theirs.fileno()}"]
    channel += ["-device", f"virtserialport,chardev=channel,name={PORT}"]
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(ours)
        with theirs:
            process = await stack.enter_async_context(_watched([*argv, *channel], theirs.fileno()))
        reader, writer = await asyncio.open_connection(sock=ours, limit=wire.CHUNK)
        stack.callback(writer.transport.abort)
        yield VirtualMachine(process, reader, writer)


@contextlib.asynccontextmanager
async def _watched(argv: Sequence[str], channel: int) -> AsyncIterator[asyncio.subprocess.Process]:
    """The two share a process group of their own, so Ctrl-C reaches the runner alone."""
    started = []
    start = partial(start_program, called=argv[0], env={}, start_new_session=False)
    try:
        streams: dict[str, Any] = {"stdin": PIPE, "stdout": DEVNULL, "stderr": DEVNULL}
        watchdog = await start(["/bin/sh", "-c", _WATCHDOG], process_group=0, **streams)
        started.append(watchdog)
        streams = {"stdin": DEVNULL, "stdout": PIPE, "stderr": STDOUT}
        qemu = await start(argv, cwd="/", pass_fds=[channel], process_group=watchdog.pid, **streams)
        started.append(qemu)
        yield qemu
    finally:
        for process in started:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
        for process in started:
            await process.wait()
