"""A system call filter for the two holes that namespaces leave.

A process may lower the resource limits of any other of the same user, so an agent could break the
guest and turn its failure into a fault. And the kernel's keyrings belong to no namespace.
"""

import errno
import struct

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _DENY = 0x7FFF0000, 0x00050000 | errno.EPERM
# Offsets into struct seccomp_data, on little-endian processors.
_CALL, _ARCHITECTURE, _FIRST_ARGUMENT, _THIRD_ARGUMENT = 0, 4, 16, 32
_X32_CALLS = 0x40000000

# The audit number of the architecture; prlimit64; add_key, request_key and keyctl.
_NUMBERS = {
    "x86_64": (0xC000003E, 302, (248, 249, 250)),
    "aarch64": (0xC00000B7, 261, (217, 218, 219)),
}


def filter_for(machine: str) -> bytes | None:
    """The compiled filter, or None for a processor whose call numbers are not listed."""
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
        (_IF_EQUAL, prlimit, "next", "allow"),
        (_LOAD, _FIRST_ARGUMENT, "next", "next"),
        (_IF_EQUAL, 0, "allow", "next"),  # Its own limits.
        (_LOAD, _THIRD_ARGUMENT, "next", "next"),
        (_IF_EQUAL, 0, "next", "deny"),
        (_LOAD, _THIRD_ARGUMENT + 4, "next", "next"),
        (_IF_EQUAL, 0, "allow", "deny"),  # No new limit: it only reads.
        (_RETURN, _ALLOW, "next", "next"),
        (_RETURN, _DENY, "next", "next"),
    ]
    compiled = b""
    for index, (operation, operand, if_true, if_false) in enumerate(program):
        to_last = len(program) - index - 2
        skip = {"next": 0, "allow": to_last - 1, "deny": to_last}
        compiled += struct.pack("<HBBI", operation, skip[if_true], skip[if_false], operand)
    return compiled
