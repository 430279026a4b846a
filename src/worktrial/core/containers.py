"""What a container engine can do to a machine from outside, as any user and in any service."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from worktrial.core.text import last_lines
from worktrial.core.tree import Tree

ROOT = "0"


@dataclass(frozen=True)
class Execution:
    argv: Sequence[str]
    user: str | None = None  # By default, its image's.
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None  # Past it, it is given up on, but runs on.
    service: str | None = None  # By default, the agent's.


class Executed(NamedTuple):
    code: int | None  # None if it ran out of time.
    output: bytes  # The end of it.

    @property
    def failure(self) -> str | None:
        """Completes a sentence that starts with the command's name."""
        if self.code == 0:
            return None
        how = "ran out of time" if self.code is None else f"ended with status {self.code}"
        return f"{how}: {said}" if (said := last_lines(self.output)) else how


@dataclass(frozen=True)
class Source:
    """A file or a folder in a container."""

    path: str
    service: str | None = None
    exclude: Sequence[str] = ()  # Patterns, as tar takes them.


class Containers(Protocol):
    """Any method may raise a fault. Those that move files raise `FileError` as a sandbox's do."""

    async def start(self, env: Mapping[str, str]) -> None:
        """Run the image's entry point, and wait for its health check if it has one."""

    async def execute(self, execution: Execution) -> Executed: ...

    async def copy_in(self, files: Tree, destination: str) -> None:
        """As root. A folder that is already there keeps its owner and its mode."""

    async def copy_out(self, source: Source, destination: Path, max_bytes: int) -> dict[str, str]:
        """As `Files.download`, but to `destination` / the source's name, if there is a source."""

    def snapshot(self, max_bytes: int) -> AbstractAsyncContextManager["Containers"]:
        """A copy of the agent's container with none of its processes, on the same network."""


@dataclass(frozen=True)
class Health:
    """A health check, as Docker means one. Times are in seconds."""

    check: Execution
    interval: float
    retries: int
    start_period: float
    start_interval: float

    async def failure(self, containers: Containers) -> str | None:
        """Returns once it has passed, or has failed too often."""
        patient_until, failures = time.monotonic() + self.start_period, 0
        while True:
            is_starting = time.monotonic() < patient_until
            failure = (await containers.execute(self.check)).failure
            failures += not is_starting
            if failure is None or failures >= max(self.retries, 1):
                return failure
            await asyncio.sleep(self.start_interval if is_starting else self.interval)
