"""The two faces of a sandbox: what a provider supplies, and what everyone else uses."""

from asyncio import StreamReader, StreamWriter
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from worktrial.core.containers import Containers
from worktrial.core.environment import Hardware, Image, Network
from worktrial.core.leases import NO_RUN
from worktrial.core.settings import Limits, Settings
from worktrial.core.tree import Tree
from worktrial.core.units import MB

# What a task may need and a provider may have.
Ability = Literal[
    "isolation",
    "own_root",
    "linux",
    "windows",
    "image",
    "compose",
    "containers",
    "desktop",
    "gpu",
    "closed_network",
    "graders",
]
ABILITY_IN_WORDS: dict[Ability, str] = {
    "isolation": "isolation from the host",
    "own_root": "a file system of its own, because it uses absolute paths",
    "linux": "Linux",
    "windows": "Windows",
    "image": "a sandbox image",
    "compose": "side services from a Compose file",
    "containers": "Docker on this host",
    "desktop": "a desktop",
    "gpu": "a GPU",
    "closed_network": "to be kept off the network",
    "graders": "a new machine for each grader and generator",
}

MAX_FILES = 50_000  # That one download brings out of a sandbox, unless more are allowed.

Breach = Literal["time_limit", "memory_limit", "process_limit", "disk_limit"]
Sink = Callable[[bytes], object]


@dataclass(frozen=True)
class MachineSpec:
    limits: Limits = field(default_factory=Limits)
    staged_bytes: int = 0  # Room for the task's own files, on top of the disk limit.
    mounts: Mapping[str, Path] = field(default_factory=dict)  # Host folders by name; read-only.
    image: Image | None = None  # None for the provider's default.
    side_services: bool = False  # Also those of the image's Compose file. Only agents get them.
    hardware: Hardware = field(default_factory=Hardware)
    # No provider opens a network. The client does, through a proxy on the host.
    network: Network = field(default_factory=Network)
    keep: bool = False  # Its processes end as ever, but its files stay: see `Kept`.

    @property
    def disk_bytes(self) -> int:
        return self.limits.disk + self.staged_bytes


@dataclass(frozen=True)
class Kept:
    """A machine's files, left for a person to look into."""

    enter: str  # A command for the host's shell.
    discard: Callable[[], Awaitable[None]]  # To be called after the machine's context is left.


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
    copies_mounts: bool = False  # The provider cannot mount, so the client copies them there.
    has_host_programs: bool = False
    image_digest: str | None = None  # Of what was really booted.
    reset: bool = True  # False if earlier trials may have left things on it.
    name: str | None = None  # Which of several machines or nodes it is, for the record.
    kept: Kept | None = None  # If the spec asked, and the provider can.
    # If it has a desktop of its own, what attaches to it and yields a `bridges.desktop.Desktop`.
    own_desktop: Callable[["Sandbox"], AbstractAsyncContextManager[Any]] | None = None
    containers: Containers | None = None  # If its image has a `start`.


@dataclass(frozen=True)
class Platform:
    """What programs must be built for, to run in a sandbox."""

    system: str  # linux, windows or darwin.
    processor: str  # x86_64 or aarch64.
    libc: str  # Such as "glibc 2.36" or "musl". Empty off Linux.
    python: str  # The guest's own interpreter, as a path in the sandbox.
    python_version: str  # Such as 3.11.
    shell: tuple[str, ...]  # What comes before a script on a command line.
    has_host_programs: bool  # The host's own Python and libraries are there.

    def in_shell(self, script: str) -> list[str]:
        return [*self.shell, script]


@dataclass(frozen=True)
class RunContext:
    """What a provider is told of the run that it serves."""

    private: Sequence[Path] = ()  # Host paths that no machine may see.
    run: str = NO_RUN  # For `leases.labels_for`.
    base: Path = field(default_factory=Path.cwd)  # What paths in its settings are relative to.
    notify: Callable[[str], None] = lambda _: None  # For slow work, such as a build.


class Provider(Protocol):
    """Boots machines and applies limits. The client above it does all the rest.

    One whose settings name no machine and no account may say `on_this_host = True`. A card then
    shows its settings, and a stranger's card may ask for it.
    """

    settings_model: type[Settings]

    @property
    def abilities(self) -> frozenset[Ability]: ...

    @property
    def default_image(self) -> Image | None:
        """What it boots for a spec that names none. None if its machines have their own."""

    def __init__(self, settings: Any = None, context: RunContext | None = None) -> None:
        """Starts nothing. Raises a `SettingError` for what it cannot honour."""

    def boot(self, spec: MachineSpec) -> AbstractAsyncContextManager[Machine]:
        """Leaving the context, or the runner's death, ends every process of the machine.

        An image is built on first use. One that cannot be is a lasting `task` fault.
        """

    def diagnose(self, failure: str) -> str:
        """Say why machines do not boot here, and how to mend it."""


# What a `worktrial.executors` entry point names. It takes a provider, the provider's name and
# settings, the context and an address, and returns one that boots the same machines elsewhere.
Executor = Callable[[Provider, str, Mapping[str, Any], RunContext, str | None], Provider]


@runtime_checkable
class HasPreflight(Protocol):
    """A provider for which booting a machine, only to see that it can, costs too much."""

    async def preflight(self) -> None:
        """Raises a fault if it plainly cannot work. It builds nothing, and spends nothing."""


@runtime_checkable
class LeavesMachines(Protocol):
    """A provider whose machines can outlast a runner that was killed."""

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        """Remove and name those for which `leases.is_orphan` holds, given its context's run.

        May raise a fault.
        """


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: bytes | AsyncIterable[bytes] = b""
    cwd: str | None = None  # The workspace, unless given.
    timeout: float | None = None
    max_output: int | None = 8 * MB  # For each stream. Past it, only the very end is kept.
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
        self,
        source: str,
        destination: Path,
        max_bytes: int,
        exclude: Sequence[str] = (),
        max_files: int = ...,
    ) -> dict[str, str]:
        """Copy out plain files and folders. Returns the paths left out, each with the reason."""

    async def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes: ...

    async def write(self, path: str, data: bytes) -> None: ...

    async def make_folder(self, path: str) -> None: ...


class Sandbox(Protocol):
    """A running machine. Any method may raise a `sandbox` fault."""

    @property
    def machine(self) -> Machine: ...

    @property
    def platform(self) -> Platform: ...

    @property
    def files(self) -> Files: ...

    async def run(
        self, command: Command, stdout: Sink | None = None, stderr: Sink | None = None
    ) -> Exit:
        """Returns when the command's own process ends. Those it started live on."""

    async def forward(self, host_port: int) -> int:
        """Make one port of the host's loopback reachable. Returns the port inside."""

    def add_variables(self, env: Mapping[str, str]) -> None:
        """For every later command."""

    def frozen(self) -> AbstractAsyncContextManager[None]:
        """Within this context, its processes stand still."""

    async def kill_all(self) -> None:
        """Returns once no process is left but the guest."""


OpenSandbox = Callable[[MachineSpec], AbstractAsyncContextManager[Sandbox]]
