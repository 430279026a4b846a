"""A system call filter for the two holes that namespaces leave.

A process may lower the resource limits of any other of the same user, so an agent could break the
guest and turn its failure into a fault. And the kernel's keyrings belong to no namespace.
"""

import contextlib
import errno
import os
import platform
import struct
from collections.abc import Iterator

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _DENY, _PRETEND = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x00050000
# Offsets into struct seccomp_data, on little-endian processors.
_CALL, _ARCHITECTURE, _FIRST_ARGUMENT, _THIRD_ARGUMENT = 0, 4, 16, 32
_X32_CALLS = 0x40000000

# The audit number of the architecture; prlimit64; add_key, request_key and keyctl.
_NUMBERS = {
    "x86_64": (0xC000003E, 302, (248, 249, 250)),
    "aarch64": (0xC00000B7, 261, (217, 218, 219)),
}
# The kinds of chown, setuid and setgid, and setgroups.
_CHANGES_OF_USER = {
    "x86_64": (92, 93, 94, 260, 105, 113, 117, 106, 114, 119, 116),
    "aarch64": (54, 55, 145, 146, 147, 143, 144, 149, 159),
}


def filter_for(machine: str, lone_root: bool = False) -> bytes | None:
    """The compiled filter, or None for a processor whose call numbers are not listed.

    A `lone_root` is the only user in its namespace. Installers give files to others, and stop if
    they cannot, so such calls do nothing and succeed.
    """
    if machine not in _NUMBERS:
        return None
    architecture, prlimit, keyring_calls = _NUMBERS[machine]
    # Each is an operation, its operand, and where to go if it holds and if it does not.
    program = [
        (_LOAD, _ARCHITECTURE, "next", "next"),
        (_IF_EQUAL, architecture, "next", "deny"),  # Other ABIs number their calls differently.
        (_LOAD, _CALL, "next", "next"),
        (_IF_AT_LEAST, _X32_CALLS, "deny", "next"),
        *((_IF_EQUAL, call, "deny", "next") for call in keyring_calls),
        *((_IF_EQUAL, call, "pretend", "next") for call in _CHANGES_OF_USER[machine] if lone_root),
        (_IF_EQUAL, prlimit, "next", "allow"),
        (_LOAD, _FIRST_ARGUMENT, "next", "next"),
        (_IF_EQUAL, 0, "allow", "next"),  # Its own limits.
        (_LOAD, _THIRD_ARGUMENT, "next", "next"),
        (_IF_EQUAL, 0, "next", "deny"),
        (_LOAD, _THIRD_ARGUMENT + 4, "next", "next"),
        (_IF_EQUAL, 0, "allow", "deny"),  # No new limit: it only reads.
        (_RETURN, _PRETEND, "next", "next"),
        (_RETURN, _ALLOW, "next", "next"),
        (_RETURN, _DENY, "next", "next"),
    ]
    compiled = b""
    for index, (operation, operand, if_true, if_false) in enumerate(program):
        to_last = len(program) - index - 2
        skip = {"next": 0, "pretend": to_last - 2, "allow": to_last - 1, "deny": to_last}
        compiled += struct.pack("<HBBI", operation, skip[if_true], skip[if_false], operand)
    return compiled


@contextlib.contextmanager
def filter_pipes(lone_root: bool = False) -> Iterator[list[int]]:
    """A descriptor for each `--seccomp` option that bubblewrap needs on this host."""
    program = filter_for(platform.machine(), lone_root)
    if program is None:
        yield []
        return
    readable, writable = os.pipe()
    os.write(writable, program)
    os.close(writable)
    try:
        yield [readable]
    finally:
        os.close(readable)
