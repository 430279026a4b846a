"""Which user of this machine is at the other end of a connection."""

import ipaddress
import struct
from pathlib import Path

_ESTABLISHED = "01"


def user_at(client: tuple[str, int] | None, server: tuple[str, int] | None) -> str | None:
    """The user's id, by Linux's tables of sockets. None on another system, or for a remote peer."""
    if client is None or server is None:
        return None
    try:
        near, far = (ipaddress.ip_address(end[0]) for end in (client, server))
    except ValueError:
        return None
    # A socket of either family can reach an IPv4 address.
    prefixes = {"tcp": b"", "tcp6": bytes(10) + b"\xff\xff"} if near.version == 4 else {"tcp6": b""}
    for table, prefix in prefixes.items():
        ends = _listed(prefix + near.packed, client[1]), _listed(prefix + far.packed, server[1])
        wanted = " ".join((*ends, _ESTABLISHED))
        if (path := Path("/proc/net", table)).exists():
            with path.open() as lines:
                if line := next((line for line in lines if wanted in line), None):
                    return line.split()[7]
    return None


def _listed(address: bytes, port: int) -> str:
    """As the kernel prints it: each 32 bits of the address in this machine's byte order."""
    words = struct.unpack(f"={len(address) // 4}I", address)
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
