"""Fixtures that lend one sandbox to all the tests of a class, since some take seconds to boot."""

import asyncio
import secrets

import pytest
from support import write

from worktrial.core.places import scratch_folder
from worktrial.core.sandbox import Command, FileError, MachineSpec
from worktrial.core.units import MB
from worktrial.sandbox.client import open_sandbox


class Bench:
    """One test's own folder in the sandbox."""

    def __init__(self, sandbox):
        self.sandbox, self.files = sandbox, sandbox.files
        self.folder = f"{sandbox.machine.workspace}/{secrets.token_hex(4)}"

    async def run(self, *argv, **options):
        return await self.sandbox.run(Command(argv, **{"cwd": self.folder, **options}))

    async def shell(self, script, **options):
        return await self.run(*self.sandbox.platform.in_shell(script), **options)

    async def python(self, code, *arguments, **options):
        return await self.run(self.sandbox.platform.python, "-S", "-c", code, *arguments, **options)

    async def does(self, code, *arguments, **options):
        """Returns what the Python prints."""
        ended = await self.python(code, *arguments, **options)
        assert ended.code == 0, (ended.code, ended.breach, ended.stderr)
        return ended.stdout.decode().strip()

    async def read(self, name):
        try:
            return await self.files.read(f"{self.folder}/{name}", MB)
        except FileError:
            return b""

    async def grows(self, name):
        size = len(await self.read(name))
        async with asyncio.timeout(120):
            while len(await self.read(name)) <= size:
                await asyncio.sleep(0.05)

    async def growth_of(self, name):
        """In half a second."""
        size = len(await self.read(name))
        await asyncio.sleep(0.5)
        return len(await self.read(name)) - size

    async def seal(self, destination, most=10 * MB):
        return await self.files.download(f"{self.folder}/out", destination, most)


def daemon(code):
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


class SharesASandbox:
    """For a class of tests that is marked with `rigs.on`."""

    @pytest.fixture(scope="class")
    @classmethod
    def anyio_backend(cls):
        return "asyncio"

    @pytest.fixture(scope="class")
    @classmethod
    def rig(cls, request, start_rig):
        rig = start_rig(request.param)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in rig.env.items():
                patch.setenv(name, value)
            yield rig

    @pytest.fixture(scope="class")
    @classmethod
    def mounted(cls):
        """The host's folder behind the mount `kit`."""
        with scratch_folder() as scratch:
            scratch.chmod(0o755)
            kit = write(scratch / "kit", {"deep/note.txt": "as it was"})
            for path in (kit, kit / "deep", kit / "deep/note.txt"):
                path.chmod(0o777)  # So that only the sandbox protects it.
            yield kit

    @pytest.fixture(scope="class")
    @classmethod
    async def sandbox(cls, anyio_backend, rig, mounted):
        async with open_sandbox(rig.provider(), MachineSpec(mounts={"kit": mounted})) as running:
            yield running

    @pytest.fixture
    async def bench(self, sandbox, rig, monkeypatch):
        for name, value in rig.env.items():  # Again, after the fixture that clears some.
            monkeypatch.setenv(name, value)
        bench = Bench(sandbox)
        await sandbox.files.make_folder(bench.folder)
        yield bench
        await sandbox.kill_all()
