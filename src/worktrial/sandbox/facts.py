"""What a guest says of its machine when it starts, read as untrusted."""

import re

from worktrial.core.environment import Hardware
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Platform
from worktrial.core.units import format_size
from worktrial.sandbox.channel import Note, broken

_OTHER_NAMES = {"win32": "windows", "amd64": "x86_64", "arm64": "aarch64"}
_KEPT_BY_THE_KERNEL = 0.15  # Of a machine's memory, at most. It is never reported.


def platform_from(facts: Note, has_host_programs: bool) -> Platform:
    def word(key: str) -> str:
        # These become parts of paths on the host.
        if not re.fullmatch(r"(\w[\w. ]{0,30})?", text := str(facts.get(key, "")).lower()):
            broken(f"a malformed {key}")
        return _OTHER_NAMES.get(text, text)

    system = word("system")
    shell = ("bash" if facts.get("bash") else "sh", "-c")
    return Platform(
        system=system,
        processor=word("processor"),
        libc=word("libc"),
        python=str(facts.get("python", ""))[:1000],
        python_version=word("python_version"),
        shell=("cmd.exe", "/d", "/s", "/c") if system == "windows" else shell,
        has_host_programs=has_host_programs,
    )


def check_hardware(wanted: Hardware, facts: Note) -> None:
    cpus, memory = facts.get("cpus"), facts.get("memory")
    if wanted.cpus and isinstance(cpus, int) and cpus < wanted.cpus:
        lack = f"{wanted.cpus:g} processors, and the machine has {cpus}"
    elif (
        wanted.memory
        and isinstance(memory, int)
        and 0 < memory < wanted.memory * (1 - _KEPT_BY_THE_KERNEL)
    ):
        lack = f"{format_size(wanted.memory)} of memory, and the machine has {format_size(memory)}"
    else:
        return
    raise Fault("sandbox", f"the task needs {lack}. Use a larger one.", lasting=True)
