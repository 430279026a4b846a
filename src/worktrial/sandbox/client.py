"""The one sandbox client: commands, files and ports, over any provider's channel."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from dataclasses import replace
from typing import get_args

from worktrial.core.background import TaskSet, cancel_and_wait
from worktrial.core.environment import Hardware, Network
from worktrial.core.errors import Fault
from worktrial.core.sandbox import (
    Breach,
    Command,
    Exit,
    FileError,
    HasPreflight,
    Machine,
    MachineSpec,
    Platform,
    Provider,
    Sandbox,
    Sink,
)
from worktrial.core.tree import Tree
from worktrial.core.units import format_size
from worktrial.guest import wire
from worktrial.sandbox.bootstrap import guest_limits, guest_source
from worktrial.sandbox.channel import PATIENCE, Channel, Note, Stream, broken
from worktrial.sandbox.files import GuestFiles
from worktrial.sandbox.proxy import open_proxy

_OTHER_NAMES = {"win32": "windows", "amd64": "x86_64", "arm64": "aarch64"}
_KEPT_BY_THE_KERNEL = 0.15  # Of a machine's memory, at most. It is never reported.


@contextlib.asynccontextmanager
async def open_sandbox(provider: Provider, spec: MachineSpec) -> AsyncIterator[Sandbox]:
    unclaimed = None  # A machine that was to be kept, and of which the caller has not heard.
    try:
        async with provider.boot(spec) as machine, contextlib.AsyncExitStack() as stack:
            unclaimed, client = machine.kept, _Client(machine)
            stack.push_async_callback(client.close)
            await client.start(spec)
            if spec.network and "closed_network" in provider.abilities:
                client.add_variables(
                    await stack.enter_async_context(via_proxy(client, spec.network))
                )
            unclaimed = None
            yield client
    finally:
        if unclaimed:
            await unclaimed.discard()


@contextlib.asynccontextmanager
async def via_proxy(sandbox: Sandbox, network: Network) -> AsyncIterator[dict[str, str]]:
    """Yields the variables by which a command reaches that network, within this context."""
    if not network:
        yield {}
        return
    async with open_proxy(network) as proxy:
        port = await sandbox.forward(proxy.port)
        yield proxy.variables(port, sandbox.machine.env.get("no_proxy", ""))


async def why_unusable(provider: Provider, spec: MachineSpec | None = None) -> str | None:
    """Boot a machine and run a command in it. Returns what went wrong, with the mend.

    Give a `spec` only once a plain machine is known to boot: the host is then not to blame.
    """
    try:
        if spec is None and isinstance(provider, HasPreflight):
            await provider.preflight()
        else:
            async with open_sandbox(provider, spec or MachineSpec()) as sandbox:
                await sandbox.run(Command(sandbox.platform.in_shell("exit"), timeout=PATIENCE))
    except (Fault, FileError) as failure:
        return str(failure) if spec else provider.diagnose(str(failure))
    return None


class _Client:
    platform: Platform

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._channel = Channel(machine, self._accept)
        self.files = GuestFiles(self._channel)
        self._forwarded: list[int] = []
        self._background = TaskSet()

    async def start(self, spec: MachineSpec) -> None:
        self.machine.writer.write(guest_source(self.machine.has_host_programs))
        self._background.start(self._channel.listen())
        limits = guest_limits(spec, spec.disk_bytes)
        request = {"op": "start", "limits": limits, **self.machine.guest_settings}
        facts = await self._channel.ask(request)
        self.platform = platform_from(facts, self.machine.has_host_programs)
        check_hardware(spec.hardware, facts)
        for name, folder in spec.mounts.items() if self.machine.copies_mounts else ():
            tree = await asyncio.to_thread(Tree.scan, folder, lambda _: False)
            await self.files.upload(tree, self.machine.mounts[name])

    async def close(self) -> None:
        await cancel_and_wait(*self._background)

    def add_variables(self, env: Mapping[str, str]) -> None:
        self.machine = replace(self.machine, env={**self.machine.env, **env})

    @contextlib.asynccontextmanager
    async def frozen(self) -> AsyncIterator[None]:
        await self._channel.ask({"op": "freeze", "frozen": True})
        yield
        # After a failure they stay frozen: the try is over, and they can still be killed.
        await self._channel.ask({"op": "freeze", "frozen": False})

    async def kill_all(self) -> None:
        await self._channel.ask({"op": "kill_all"})

    async def run(
        self, command: Command, stdout: Sink | None = None, stderr: Sink | None = None
    ) -> Exit:
        out, err = bytearray(), bytearray()

        def hear(data: bytes) -> None:
            (stdout or out.extend)(data)
            if command.on_stdout:
                command.on_stdout(data)

        sinks: dict[bytes, Sink] = {wire.STDOUT: hear, wire.STDERR: stderr or err.extend}
        request = {
            "op": "run",
            "argv": list(command.argv),
            "cwd": command.cwd or self.machine.workspace,
            "env": {**self.machine.env, **command.env},
            "max_output": command.max_output,
        }
        with self._channel.open(request, patience=None) as stream:
            feeding = self._background.start(_feed(stream, command.stdin))
            reading = asyncio.ensure_future(_read_output(stream, sinks, command.max_output))
            try:
                timed_out = not await _ends_within(reading, command.timeout)
                if timed_out:
                    stream.stop()
                    if not await _ends_within(reading, PATIENCE):
                        raise Fault("sandbox", "the sandbox failed to end a command")
                result = reading.result()
            finally:
                feeding.cancel()
                reading.cancel()
        code, breach = result.get("code"), result.get("breach")
        if type(code) is not int or abs(code) > 2**32 or breach not in (None, *get_args(Breach)):
            broken("a malformed exit status")
        return Exit(code, "time_limit" if timed_out else breach, bytes(out), bytes(err))

    async def forward(self, host_port: int) -> int:
        self._forwarded.append(host_port)
        port = (await self._channel.ask({"op": "listen", "host_port": host_port})).get("port")
        if type(port) is not int or not 0 < port < 2**16:
            broken("a malformed port")
        return port

    def _accept(self, request: Note, stream: Stream) -> None:
        if request.get("host_port") not in self._forwarded:
            broken("a connection to a port that was not forwarded")
        self._background.start(_carry(stream, int(request["host_port"])))


async def _ends_within(task: asyncio.Future[Note], seconds: float | None) -> bool:
    done, _ = await asyncio.wait([task], timeout=seconds)
    return bool(done)


async def _feed(stream: Stream, stdin: bytes | AsyncIterable[bytes]) -> None:
    if isinstance(stdin, bytes):
        await stream.send(stdin)
    else:
        async for data in stdin:
            await stream.send(data)
    stream.end()


async def _read_output(stream: Stream, sinks: dict[bytes, Sink], most: int | None) -> Note:
    received = 0
    async for data in stream.data():
        received += len(data) - 1
        if data[:1] not in sinks or (most is not None and received > 2 * (most + 2 * wire.TAIL)):
            broken("output past the limit")
        sinks[data[:1]](data[1:])
    return await stream.result()


async def _carry(stream: Stream, port: int) -> None:
    """Join one connection inside the sandbox to one on the host's loopback."""
    with stream, contextlib.suppress(OSError, Fault):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)

        async def send_up() -> None:
            with contextlib.suppress(OSError, Fault):
                async for data in stream.data():
                    writer.write(data)
                    await writer.drain()
                writer.write_eof()

        upward = asyncio.create_task(send_up())
        try:
            while (data := await reader.read(wire.CHUNK)) and await stream.send(data):
                pass
        finally:
            upward.cancel()
            writer.close()


def platform_from(facts: Note, has_host_programs: bool) -> Platform:
    """`facts` are what a guest says of its machine when it starts, and are untrusted."""

    def word(key: str) -> str:
        # These become parts of paths on the host.
        if not re.fullmatch(r"(\w[\w. ]{0,30})?", text := str(facts.get(key, "")).lower()):
            broken(f"a malformed {key}")
        return _OTHER_NAMES.get(text, text)

    system = word("system")
    shell = ("bash" if facts.get("bash") else "sh", "-c")
    return Platform(
        system=system,
        processor=word("processor"),
        libc=word("libc"),
        python=str(facts.get("python", ""))[:1000],
        python_version=word("python_version"),
        shell=("cmd.exe", "/d", "/s", "/c") if system == "windows" else shell,
        has_host_programs=has_host_programs,
    )


def check_hardware(wanted: Hardware, facts: Note) -> None:
    cpus, memory = facts.get("cpus"), facts.get("memory")
    if wanted.cpus and isinstance(cpus, int) and cpus < wanted.cpus:
        lack = f"{wanted.cpus:g} processors, and the machine has {cpus}"
    elif (
        wanted.memory
        and isinstance(memory, int)
        and 0 < memory < wanted.memory * (1 - _KEPT_BY_THE_KERNEL)
    ):
        lack = f"{format_size(wanted.memory)} of memory, and the machine has {format_size(memory)}"
    else:
        return
    raise Fault("sandbox", f"the task needs {lack}. Use a larger one.", lasting=True)
