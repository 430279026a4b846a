"""Runs the user's own commands on the host, and the locks that outlast a killed runner."""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from worktrial.core.errors import Fault
from worktrial.core.places import users_cache
from worktrial.core.programs import ends_within, kill_group
from worktrial.core.text import end_of, last_lines, printable
from worktrial.core.units import MB

GRACE = 10.0  # After Ctrl-C. A request that is cut off may make a machine that is not yet listed.

# The outer shell holds a lock as its input, for as long as the command runs and no longer:
# a daemon that the command starts does not inherit it.
_HOLDING_A_LOCK = '/bin/sh -ec "$1" </dev/null; exit $?'


@dataclass(frozen=True)
class Script:
    key: str  # For messages.
    text: str
    folder: Path
    seconds: float
    variables: Mapping[str, str] = field(default_factory=dict)

    async def run(self, variables: Mapping[str, str], lock: IO[bytes] | None = None) -> list[str]:
        """Returns the lines that it printed. Values reach it as variables, never as its text."""
        # Files, because a daemon would hold a pipe open, and the runner's death would break one.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            try:
                process = await asyncio.create_subprocess_exec(
                    *("/bin/sh", "-c", _HOLDING_A_LOCK, "sh", self.text),
                    stdin=lock or subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    env={**os.environ, **self.variables, **variables},
                    cwd=self.folder,
                    start_new_session=True,
                )
            except OSError as error:
                raise Fault("sandbox", f"cannot run `{self.key}`: {error}") from None
            in_time = await self._wait(process)
            printed = end_of(stdout, 16 * MB)
            if process.returncode or not in_time:
                how = f"failed with exit status {process.returncode}"
                if not in_time:
                    how = f"did not end within `boot_time`, {self.seconds:g} seconds"
                said = printable(last_lines(end_of(stderr) or printed))
                raise Fault(
                    "sandbox",
                    f"`{self.key}` {how}: {said or 'it printed nothing'}",
                    lasting=process.returncode == 127,  # There is no such program.
                )
        lines = printed.decode(errors="replace").splitlines()
        return [line.strip() for line in lines if line.strip()]

    async def _wait(self, process: asyncio.subprocess.Process) -> bool:
        try:
            return await ends_within(process, self.seconds)
        except asyncio.CancelledError:
            await ends_within(process, GRACE)
            raise
        finally:
            if process.returncode is None:
                await kill_group(process)

    def check_syntax(self) -> None:
        argv = ["/bin/sh", "-n", "-c", self.text]
        parsed = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if parsed.returncode:
            raise Fault("sandbox", f"`{self.key}` is no sh script: {last_lines(parsed.stderr)}")


def state_folder() -> Path:
    """What this user's runs on this host know of remote machines."""
    return users_cache("machines", 0o700)
