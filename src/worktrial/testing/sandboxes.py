"""What every sandbox provider must do. All its tests share one machine, to save boots."""

import asyncio
import json
import random
import secrets
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import pytest

from worktrial.core.places import scratch_folder
from worktrial.core.sandbox import (
    Command,
    Exit,
    FileError,
    MachineSpec,
    Provider,
    RunContext,
    Sandbox,
)
from worktrial.core.tree import Tree
from worktrial.core.units import MB
from worktrial.runner.placement import Backends
from worktrial.sandbox.client import open_sandbox
from worktrial.testing.project import write

CAT = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())"
CALLER = """
import socket, sys
from concurrent.futures import ThreadPoolExecutor
def call(number):
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        connection.sendall(b"call %d " % number * 20000)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read() == b"CALL %d " % number * 20000
print(sum(ThreadPoolExecutor(100).map(call, range(int(sys.argv[2])))))
"""


class Probe:
    """One test's own folder in the sandbox."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox, self.files = sandbox, sandbox.files
        self.folder = f"{sandbox.machine.workspace}/{secrets.token_hex(4)}"

    async def run(self, *argv: str, **options: Any) -> Exit:
        return await self.sandbox.run(Command(argv, cwd=options.pop("cwd", self.folder), **options))

    async def shell(self, script: str, **options: Any) -> Exit:
        return await self.run(*self.sandbox.platform.in_shell(script), **options)

    async def python(self, code: str, *arguments: str, **options: Any) -> Exit:
        return await self.run(self.sandbox.platform.python, "-S", "-c", code, *arguments, **options)

    async def does(self, code: str, *arguments: str, **options: Any) -> str:
        """Returns what the Python prints."""
        ended = await self.python(code, *arguments, **options)
        assert ended.code == 0, (ended.code, ended.breach, ended.stderr)
        return ended.stdout.decode().strip()

    async def read(self, name: str) -> bytes:
        try:
            return await self.files.read(f"{self.folder}/{name}", MB)
        except FileError:
            return b""

    async def grows(self, name: str) -> None:
        size = len(await self.read(name))
        async with asyncio.timeout(120):
            while len(await self.read(name)) <= size:
                await asyncio.sleep(0.05)

    async def growth_of(self, name: str) -> int:
        """In half a second."""
        size = len(await self.read(name))
        await asyncio.sleep(0.5)
        return len(await self.read(name)) - size

    async def seal(self, destination: Path, max_bytes: int = 10 * MB) -> dict[str, str]:
        return await self.files.download(f"{self.folder}/out", destination, max_bytes)


def daemon(code: str) -> str:
    """Python that leaves `code` running, as far from its parent as the system allows."""
    return f"""
import os, subprocess as s, sys
away = {{"creationflags": 0x208}} if os.name == "nt" else {{"start_new_session": True}}
s.Popen([sys.executable, "-S", "-c", {code!r}], stdin=s.DEVNULL, stdout=1, stderr=2, **away)
"""


TICKER = """
import time
with open("ticks", "ab", 0) as file:
    while True:
        file.write(b".")
        print(flush=True)
        time.sleep(0.02)
"""


@pytest.mark.anyio
class SharesASandbox:
    name: ClassVar[str]
    settings: ClassVar[Mapping[str, Any]] = {}  # Its other keys under an experiment's `sandbox`.

    @pytest.fixture(scope="class")
    @classmethod
    def anyio_backend(cls) -> str:
        return "asyncio"

    @pytest.fixture(scope="class")
    @classmethod
    def provider(cls) -> Provider:
        given = {"sandbox": {"provider": cls.name, **cls.settings}}
        return Backends.named(given, RunContext()).all[0].provider

    @pytest.fixture(scope="class")
    @classmethod
    def mounted(cls) -> Iterator[Path]:
        """The host's folder behind the mount `kit`."""
        with scratch_folder() as scratch:
            scratch.chmod(0o755)
            kit = write(scratch / "kit", {"deep/note.txt": "as it was"})
            for path in (kit, kit / "deep", kit / "deep/note.txt"):
                path.chmod(0o777)  # So that only the sandbox protects it.
            yield kit

    @pytest.fixture(scope="class")
    @classmethod
    async def sandbox(
        cls, anyio_backend: str, provider: Provider, mounted: Path
    ) -> AsyncIterator[Sandbox]:
        async with open_sandbox(provider, MachineSpec(mounts={"kit": mounted})) as running:
            yield running

    @pytest.fixture
    async def probe(self, sandbox: Sandbox) -> AsyncIterator[Probe]:
        probe = Probe(sandbox)
        await sandbox.files.make_folder(probe.folder)
        yield probe
        await sandbox.kill_all()


class ProviderSuite(SharesASandbox):
    @pytest.fixture
    async def shouter(self) -> AsyncIterator[tuple[int, list[object]]]:
        """A server on the host's loopback: its port, and a list with an entry for each call."""
        calls: list[object] = []

        async def shout(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            calls.append(writer)
            writer.write((await reader.read()).upper())
            await writer.drain()
            writer.close()

        async with await asyncio.start_server(shout, "127.0.0.1", 0) as server:
            yield server.sockets[0].getsockname()[1], calls

    async def test_it_knows_its_platform(self, probe: Probe, provider: Provider) -> None:
        platform = probe.sandbox.platform
        asking = "import sys; print(sys.platform, '%d.%d' % sys.version_info[:2])"
        system, version = (await probe.does(asking)).replace("win32", "windows").split()
        assert (platform.system, platform.python_version) == (system, version)
        assert platform.processor in ("x86_64", "aarch64")
        assert bool(platform.libc) == (system == "linux")
        assert system in provider.abilities
        ended = await probe.shell("echo one&& exit 3")
        assert (ended.stdout.strip(), ended.code) == (b"one", 3)

    async def test_its_workspace_home_and_temporary_folder_can_be_written(
        self, probe: Probe
    ) -> None:
        machine = probe.sandbox.machine
        places = [machine.workspace, machine.env["HOME"], machine.env["TMPDIR"]]
        writing = "import sys\nfor path in sys.argv[1:]: open(path + '/probe', 'w').write('x')"
        await probe.does(writing, *places)
        assert [await probe.files.read(f"{place}/probe", 9) for place in places] == [b"x"] * 3

    async def test_a_command_gets_its_input_and_gives_its_output_and_status(
        self, probe: Probe
    ) -> None:
        code = f"{CAT}; import os; os.write(2, os.environ['WHO'].encode()); sys.exit(7)"
        data = b"in\0\xff\r\n\x1a\n"
        ended = await probe.python(code, stdin=data, env={"WHO": "Zoë"})
        assert (ended.stdout, ended.stderr, ended.code) == (data, "Zoë".encode(), 7)
        assert ended.breach is None

    async def test_arguments_stay_text(self, probe: Probe) -> None:
        given = ["", "a b", '"', 'a\\"b\\', "c:\\d e\\", "$HOME %PATH% `x` !y! ^&|<>*", "東京\n\t"]
        said = await probe.does("import json, sys; print(json.dumps(sys.argv[1:]))", *given)
        assert json.loads(said) == given

    async def test_megabytes_pass_both_ways_unchanged(self, probe: Probe) -> None:
        data = random.Random(1).randbytes(5 * MB)
        assert (await probe.python(CAT, stdin=data)).stdout == data

    async def test_a_command_is_killed_at_its_time_limit(self, probe: Probe) -> None:
        code = "import signal as s, time; s.signal(s.SIGTERM, s.SIG_IGN)\n"
        code += "print('begun', flush=True); time.sleep(1000)"
        for seconds in (1, 5, 60):  # Until it has had the time to begin.
            if (ended := await probe.python(code, timeout=seconds)).stdout:
                break
        assert (ended.breach, ended.stdout.strip()) == ("time_limit", b"begun")

    async def test_a_daemon_outlives_its_command_but_not_kill_all(self, probe: Probe) -> None:
        await probe.does(daemon(TICKER))
        for _ in range(3):  # Nor does it die of writing to the command's output.
            await probe.grows("ticks")
        await probe.sandbox.kill_all()
        assert await probe.growth_of("ticks") == 0

    async def test_frozen_processes_stand_still_and_then_go_on(self, probe: Probe) -> None:
        await probe.does(daemon(TICKER))
        await probe.grows("ticks")
        async with probe.sandbox.frozen():
            assert await probe.growth_of("ticks") <= 1  # A write may have been on its way.
        for _ in range(2):
            await probe.grows("ticks")

    async def test_a_folder_comes_back_as_it_went_in(self, probe: Probe, tmp_path: Path) -> None:
        big = random.Random(2).randbytes(3 * MB)
        source = write(tmp_path / "a", {"x/y/東京 z.bin": big, "empty": "", "-a%b": "\r\n\n\x1a."})
        (source / "hollow").mkdir()
        if probe.sandbox.platform.system != "windows":
            write(source, {"-run\n.sh": "#!", "c:\\nul": ""})
            (source / "-run\n.sh").chmod(0o755)
        await probe.files.upload(Tree.scan(source), f"{probe.folder}/out")
        assert await probe.seal(tmp_path / "b") == {}
        assert Tree.scan(tmp_path / "b").digest == Tree.scan(source).digest

    async def test_a_mount_can_be_read_and_the_hosts_folder_not_changed(
        self, probe: Probe, provider: Provider, mounted: Path
    ) -> None:
        kit = probe.sandbox.machine.mounts["kit"]
        reading = "import sys; print(open(sys.argv[1] + '/deep/note.txt').read())"
        assert await probe.does(reading, kit) == "as it was"
        if "isolation" in provider.abilities:
            before = Tree.scan(mounted).digest
            for name in ("deep/note.txt", "new.txt"):
                await probe.python("import sys; open(sys.argv[1], 'w').write('x')", f"{kit}/{name}")
            assert Tree.scan(mounted).digest == before

    async def test_a_forwarded_port_carries_many_connections(
        self, probe: Probe, shouter: tuple[int, list[object]]
    ) -> None:
        port = await probe.sandbox.forward(shouter[0])
        assert await probe.does(CALLER, str(port), "150", timeout=300) == "150"

    async def test_a_closed_network_hides_the_hosts_loopback(
        self, probe: Probe, provider: Provider, shouter: tuple[int, list[object]]
    ) -> None:
        if "closed_network" not in provider.abilities:
            pytest.skip("it does not claim one")
        port, calls = shouter
        assert (await probe.python(CALLER, str(port), "1", timeout=120)).stdout.strip() != b"1"
        assert not calls
        assert await probe.does(CALLER, str(await probe.sandbox.forward(port)), "1") == "1"
