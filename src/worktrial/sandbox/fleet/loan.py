"""What passes between a fleet and the provider that connects to its machines."""

import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from worktrial.core.errors import Fault
from worktrial.core.sandbox import Machine
from worktrial.core.text import shorten

# No part starts with a dash or holds what a shell obeys: a ProxyCommand gets them as text.
_ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.-]{0,63})@)?"
    r"(?:(?P<name>\w[\w.-]{0,252})|\[(?P<ipv6>[0-9a-fA-F:.]{2,45})\])"
    r"(?::(?P<port>\d{1,5}))?",
    re.ASCII,
)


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
class Loan:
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


Connect = Callable[[Loan], AbstractAsyncContextManager[Machine]]
