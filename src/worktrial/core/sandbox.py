"""The two faces of a sandbox: what a provider supplies, and what everyone else uses."""

from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from worktrial.core.settings import Limits
from worktrial.core.tree import Tree
from worktrial.core.units import MB

# What a task may need and a provider may have.
Ability = Literal["isolation", "own_root", "image", "windows", "desktop", "network"]
ABILITY_IN_WORDS: dict[Ability, str] = {
    "isolation": "isolation from the host",
    "own_root": "a file system of its own, because it uses absolute paths",
    "image": "a sandbox image",
    "windows": "Windows",
    "desktop": "a desktop",
    "network": "the public network",
}

Breach = Literal["time_limit", "memory_limit", "process_limit", "disk_limit"]
Sink = Callable[[bytes], object]


@dataclass(frozen=True)
class MachineSpec:
    limits: Limits = field(default_factory=Limits)
    staged_bytes: int = 0  # Room for the task's own files, on top of the disk limit.
    mounts: Mapping[str, Path] = field(default_factory=dict)  # Host folders by name; read-only.


@dataclass(frozen=True)
class Machine:
    """A booted machine, with a channel to a Python that waits for the guest's source."""

    reader: StreamReader
    writer: StreamWriter
    last_words: Callable[[], Awaitable[str]]  # Why the channel closed, as far as is known.
    workspace: str
    env: Mapping[str, str]  # Every command starts with these. HOME and TMPDIR are among them.
    mounts: Mapping[str, str]  # Where each of the spec's mounts can be found.
    guest_settings: Mapping[str, Any] = field(default_factory=dict)


class Provider(Protocol):
    """Boots machines and applies limits. The client above it does all the rest."""

    abilities: frozenset[Ability]

    def __init__(self, private: Sequence[Path] = ()) -> None:
        """`private` lists host paths that no machine may see."""

    def boot(self, spec: MachineSpec) -> AbstractAsyncContextManager[Machine]:
        """Leaving the context, or the runner's death, ends every process of the machine."""

    def diagnose(self, failure: str) -> str:
        """Say why machines do not boot here, and how to mend it."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: bytes | AsyncIterable[bytes] = b""
    cwd: str | None = None  # The workspace, unless given.
    timeout: float | None = None
    most_output: int | None = 8 * MB  # For each stream. Past it, only the very end is kept.
    on_stdout: Sink | None = None  # Also hears the output, for a command that is conversed with.


@dataclass(frozen=True)
class Exit:
    code: int  # Negative for a signal.
    breach: Breach | None  # The limit that ended it, if one did.
    stdout: bytes  # Empty if it went to a sink.
    stderr: bytes


class FileError(Exception):
    """An operation in the sandbox failed as it might on any machine. The sandbox is sound."""


class SubmissionRefused(Exception):
    """What the agent left is past a limit. The message says which."""


class Files(Protocol):
    async def upload(self, tree: Tree, destination: str) -> None: ...

    async def download(
        self, source: str, destination: Path, most_bytes: int, exclude: Sequence[str] = ()
    ) -> dict[str, str]:
        """Copy out plain files and folders. Returns the paths left out, each with the reason."""

    async def read(self, path: str, most_bytes: int, offset: int = 0) -> bytes: ...

    async def write(self, path: str, data: bytes) -> None: ...

    async def make_folder(self, path: str) -> None: ...


class Sandbox(Protocol):
    """A running machine. Any method may raise a `sandbox` fault."""

    @property
    def machine(self) -> Machine: ...

    @property
    def files(self) -> Files: ...

    async def run(
        self, command: Command, stdout: Sink | None = None, stderr: Sink | None = None
    ) -> Exit:
        """Returns when the command's own process ends. Those it started live on."""

    async def forward(self, host_port: int) -> int:
        """Make one port of the host's loopback reachable. Returns the port inside."""

    def frozen(self) -> AbstractAsyncContextManager[None]:
        """Within this context, its processes stand still."""

    async def kill_all(self) -> None:
        """Returns once no process is left but the guest."""


OpenSandbox = Callable[[MachineSpec], AbstractAsyncContextManager[Sandbox]]
