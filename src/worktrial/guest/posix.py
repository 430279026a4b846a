"""The guest on Linux and macOS: protects it from what it runs, and describes the machine."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import sys

from worktrial.guest.child import IGNORED_BY_PYTHON, keep_descriptors_from_children

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any
else:
    import _signal as signal

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36


def prepare(request: dict[str, Any]) -> None:
    os.umask(0o022)
    keep_descriptors_from_children()
    for path, text in request.get("files", {}).items():
        with open(path, "w") as file:
            file.write(text)
    if "max_threads" in request:
        _lower_limit(resource.RLIMIT_NPROC, request["max_threads"])
    _lower_limit(resource.RLIMIT_CORE, 0)
    # Process 1 gets from its own namespace only the signals that it handles. So handle none.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # What the runner ignores, as it does a hang-up under nohup, every command would inherit.
    for number in signal.valid_signals() - IGNORED_BY_PYTHON:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    if sys.platform == "linux":
        # If the host runs short of memory, a sandbox goes before the runner does.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # The agent is the same user. This keeps it from the guest's memory and its channel.
        libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def describe_machine() -> dict[str, Any]:
    libc = ""
    if sys.platform == "linux":
        try:
            libc = os.confstr("CS_GNU_LIBC_VERSION") or "musl"
        except (OSError, ValueError):
            libc = "musl"
        if os.path.exists("/etc/alpine-release"):  # A Python that we lend brings its own glibc.
            libc = "musl"
    return {
        "processor": os.uname().machine,
        "libc": libc,
        "bash": any(map(os.path.exists, ("/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"))),
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    }


def _lower_limit(kind: int, wanted: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
    resource.setrlimit(kind, (limit, limit))
