"""What passes between a fleet, the provider that connects to a machine, and the launcher there."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field

from worktrial.core import leases
from worktrial.core.errors import Fault
from worktrial.core.places import source_of
from worktrial.core.sandbox import Machine, MachineSpec
from worktrial.core.text import shorten
from worktrial.core.tree import digest_of
from worktrial.sandbox.bootstrap import PYTHON_ARGUMENTS

# No part starts with a dash or holds what a shell obeys: a ProxyCommand gets them as text.
_ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.-]{0,63})@)?"
    r"(?:(?P<name>\w[\w.-]{0,252})|\[(?P<ipv6>[0-9a-fA-F:.]{2,45})\])"
    r"(?::(?P<port>\d{1,5}))?",
    re.ASCII,
)
_Path = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]


@dataclass(frozen=True)
class Address:
    host: str  # An IPv6 address has no brackets here.
    port: int | None = None
    user: str | None = None

    @classmethod
    def parse(cls, text: object) -> "Address":
        match = _ADDRESS.fullmatch(text) if isinstance(text, str) else None
        if not match or not 0 < int(match["port"] or 1) < 2**16:
            raise ValueError(
                f"{shorten(repr(text), 80)} is no address. Write one such as lab-1, "
                "agent@10.0.0.5:2222 or '[fd00::5]'."
            )
        port = int(match["port"]) if match["port"] else None
        return cls(match["name"] or match["ipv6"], port, match["user"])

    @property
    def host_and_port(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def __str__(self) -> str:
        return f"{self.user}@{self.host_and_port}" if self.user else self.host_and_port


@dataclass(frozen=True)
class RemoteMachine:
    """One machine, for one trial."""

    address: Address
    name: str
    keep: bool  # Leave its files, and say in `Machine.kept` how to enter it.
    disposable: bool = False  # It was created for this trial, and is destroyed whole.
    host_keys: tuple[str, ...] = ()  # SSH host keys that `create` printed, each "type base64".


class Unreachable(Fault):
    """The machine does not answer. One that was just created or reset is tried again."""

    def __init__(self, message: str) -> None:
        super().__init__("sandbox", message)


Connect = Callable[[RemoteMachine], AbstractAsyncContextManager[Machine]]


class Answer(BaseModel):
    """The launcher's. Untrusted: an earlier trial's agent may have changed the login scripts."""

    error: str | None = None
    folder: _Path = ""
    workspace: _Path = ""
    mounts: _Path = ""
    env: dict[str, str] = {}
    removed: list[_Path] = []
    kept: dict[_Path, dict[str, str]] = {}  # Each folder with its labels.

    def mounts_of(self, spec: MachineSpec, system: str) -> dict[str, str]:
        separator = "\\" if system == "windows" else "/"
        return {name: f"{self.mounts}{separator}{name}" for name in spec.mounts}


def trial_request(remote: RemoteMachine, address: str, system: str) -> dict[str, Any]:
    """For a guest that is not confined, in a folder that is not kept."""
    machine = remote.name if remote.disposable else address.lower()
    return {
        "os": system,
        "guest": list(PYTHON_ARGUMENTS),
        "slot": digest_of([leases.host_label(), machine])[:10],
    }


def launcher_line(request: Mapping[str, Any]) -> str:
    """The whole program, as one line for `exec(input())`."""
    source = source_of("sandbox/fleet/inside/launcher.py")
    return f"exec({source!a}); main({dict(request)!a})\n"
