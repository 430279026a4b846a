"""A task's set-up step and services, which run in the agent's sandbox before the agent does."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from worktrial.core.agent import ShellText
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, Exit, Platform, Sandbox
from worktrial.core.settings import Settings
from worktrial.core.text import last_lines
from worktrial.core.tree import Tree
from worktrial.core.units import MB, Duration, duration_in_words

MAX_SECONDS = 1800.0
# In the guest's Python, because no shell's way to do these works on every system. A service may
# end with 0, having left a daemon. With no `ready`, it has a second in which to fail.
_START = """
import json, subprocess as s, sys, time
log, run, ready = json.loads(sys.argv[1])
service = s.Popen(run, stdin=s.DEVNULL, stdout=open(log, "wb"), stderr=s.STDOUT)
began = time.monotonic()
while not service.poll():
    if s.call(ready, stdout=s.DEVNULL) == 0 if ready else time.monotonic() > began + 1:
        sys.exit(0)
    time.sleep(0.1)
print(service.returncode)
sys.exit(1)
"""
_REMOVE = "import shutil; shutil.rmtree('setup')"


class Service(Settings):
    run: ShellText = Field(min_length=1)
    ready: ShellText | None = None  # Tried until it succeeds.
    timeout: Duration = 60.0


@dataclass(frozen=True)
class Setup:
    command: str | None
    services: Mapping[str, Service]
    files: Tree  # setup/, which is gone by the time that the agent starts.

    @property
    def identity(self) -> object:
        services = [[name, service.run] for name, service in self.services.items()]
        return [self.command, services, self.files.digest]

    async def run(self, sandbox: Sandbox, cwd: str, log: Path) -> None:
        await sandbox.files.upload(self.files, f"{cwd}/setup")
        if self.command:
            argv = sandbox.platform.in_shell(self.command)
            ended = await sandbox.run(Command(argv, cwd=cwd, timeout=MAX_SECONDS, max_output=MB))
            log.write_bytes(ended.stdout + ended.stderr)
            if ended.code:
                raise Fault("task", f"`{self.command}` {_how_it_failed(ended)}")
        for name, service in self.services.items():
            await _start(name, service, sandbox, cwd)
        removal = Command([sandbox.platform.python, "-I", "-c", _REMOVE], cwd=cwd)
        if (ended := await sandbox.run(removal)).code:
            raise Fault("task", f"setup/ could not be removed: {last_lines(ended.stderr, 1)}")


def _how_it_failed(ended: Exit) -> str:
    if ended.breach:
        return f"was stopped at a {ended.breach.replace('_', ' ')}"
    return f"ended with exit status {ended.code}: {last_lines(ended.stderr or ended.stdout)}"


async def _start(name: str, service: Service, sandbox: Sandbox, cwd: str) -> None:
    platform, log = sandbox.platform, f"{sandbox.machine.env['TMPDIR']}/{name}.log"
    commands = [script and _line(platform, script) for script in (service.run, service.ready)]
    argv = [platform.python, "-I", "-c", _START, json.dumps([log, *commands])]
    timeout = service.timeout if service.ready else MAX_SECONDS
    ended = await sandbox.run(Command(argv, cwd=cwd, timeout=timeout, max_output=MB))
    if ended.code:
        failure = f"ended with exit status {last_lines(ended.stdout or ended.stderr, 1)}"
        if ended.breach == "time_limit":
            failure = f"was not ready in {duration_in_words(timeout)}"
        elif ended.breach:
            failure = _how_it_failed(ended)
        said = last_lines(await sandbox.files.read(log, MB)) or "nothing"
        raise Fault("task", f"the service {name} {failure}. It said: {said}")


def _line(platform: Platform, script: str) -> list[str] | str:
    """Python would quote a list in a way that cmd.exe does not read."""
    if platform.system == "windows":
        return f'{" ".join(platform.shell)} "{script}"'
    return platform.in_shell(script)
