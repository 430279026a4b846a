"""A task's set-up step and services, which run in the agent's sandbox before the agent does."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from worktrial.core.agent import ShellText
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, Exit, Sandbox
from worktrial.core.settings import Settings
from worktrial.core.task import Stager, Workplace
from worktrial.core.text import last_lines
from worktrial.core.tree import Tree
from worktrial.core.units import MB, Duration, duration_in_words

MOST_SECONDS = 1800.0
# Through the guest's Python, because no shell's way to do these works on every system.
_DETACH = """import subprocess as s, sys
s.Popen(sys.argv[2:], stdin=s.DEVNULL, stdout=open(sys.argv[1], "wb"), stderr=s.STDOUT)"""
_REMOVE = "import shutil; shutil.rmtree('setup')"


class Service(Settings):
    run: ShellText = Field(min_length=1)
    ready: ShellText | None = None  # Tried until it succeeds.
    timeout: Duration = 60.0


@dataclass(frozen=True)
class SetupStager:
    inner: Stager
    command: str | None
    services: Mapping[str, Service]
    files: Tree  # setup/, which is gone by the time that the agent starts.

    @property
    def size(self) -> int:
        return self.inner.size + self.files.size

    @property
    def identity(self) -> object:
        services = [[name, service.run] for name, service in self.services.items()]
        return [self.command, services, self.files.digest]

    async def stage(self, sandbox: Sandbox, log: Path) -> Workplace:
        place = await self.inner.stage(sandbox, log)
        python = [sandbox.platform.python, "-I", "-c"]
        await sandbox.files.upload(self.files, f"{place.cwd}/setup")
        if self.command:
            ended = await _shell(sandbox, self.command, place, MOST_SECONDS)
            log.write_bytes(ended.stdout + ended.stderr)
            if ended.code:
                raise Fault("task", f"`{self.command}` {_how_it_failed(ended)}")
        for name, service in self.services.items():
            output = f"{sandbox.machine.env['TMPDIR']}/{name}.log"
            argv = [*python, _DETACH, output, *sandbox.platform.in_shell(service.run)]
            await sandbox.run(Command(argv, cwd=place.cwd))
            if not await _becomes_ready(sandbox, service, place):
                said = last_lines(await sandbox.files.read(output, MB)) or "nothing"
                waited = duration_in_words(service.timeout)
                raise Fault(
                    "task", f"the service {name} was not ready in {waited}. It said: {said}"
                )
        if (ended := await sandbox.run(Command([*python, _REMOVE], cwd=place.cwd))).code:
            raise Fault("task", f"setup/ could not be removed: {last_lines(ended.stderr, 1)}")
        return place


async def _shell(sandbox: Sandbox, script: str, place: Workplace, seconds: float) -> Exit:
    argv = sandbox.platform.in_shell(script)
    return await sandbox.run(Command(argv, cwd=place.cwd, timeout=seconds, most_output=MB))


def _how_it_failed(ended: Exit) -> str:
    if ended.breach:
        return f"was stopped at a {ended.breach.replace('_', ' ')}"
    return f"ended with exit status {ended.code}: {last_lines(ended.stderr or ended.stdout)}"


async def _becomes_ready(sandbox: Sandbox, service: Service, place: Workplace) -> bool:
    deadline = time.monotonic() + service.timeout
    while service.ready and (await _shell(sandbox, service.ready, place, service.timeout)).code:
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.2)
    return True
