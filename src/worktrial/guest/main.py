"""Protects the guest from what it runs, then answers the host's requests."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import resource
import signal
import sys
import threading
from typing import Any, Callable, Dict

from worktrial.guest import commands, files
from worktrial.guest.channel import Channel, Stream, start_thread
from worktrial.guest.processes import Supervisor
from worktrial.guest.tunnel import Tunnels

Handler = Callable[[Dict[str, Any], Stream], Dict[str, Any]]

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    threading.stack_size(1024 * 1024)
    channel, supervisor = Channel(), Supervisor()

    def kill_all(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
        supervisor.kill_all()
        return {}

    def freeze(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
        supervisor.signal_all(signal.SIGSTOP if request["frozen"] else signal.SIGCONT)
        return {}

    handlers: dict[str, Handler] = {
        "start": functools.partial(_start, supervisor=supervisor),
        "run": functools.partial(commands.run, supervisor=supervisor),
        "kill_all": kill_all,
        "freeze": freeze,
        "listen": Tunnels(channel).listen,
        "make_folder": files.make_folder,
        "read": files.read,
        "write": files.write,
        "upload": files.upload,
        "download": files.download,
    }
    try:
        for request, stream in channel.requests():
            handler = handlers[request["op"]]
            # These must work when no thread can be started, and they wait for no frame.
            if request["op"] in ("start", "kill_all", "freeze"):
                _answer(handler, request, stream)
                continue
            try:
                start_thread(_answer, handler, request, stream)
            except RuntimeError as error:  # The agent has used up the threads. That is no fault.
                stream.close({"error": str(error)})
    except Exception as error:  # noqa: BLE001 - the host reports it as the guest's last words
        with contextlib.suppress(OSError):
            os.write(2, f"{error!r}\n".encode())
    supervisor.kill_all()
    os._exit(0)


def _answer(handler: Handler, request: dict[str, Any], stream: Stream) -> None:
    try:
        result = handler(request, stream)
    except Exception as error:  # noqa: BLE001 - the host must hear of it, or it would wait for ever
        result = {"error": f"{type(error).__name__}: {error}"}
    with contextlib.suppress(OSError):
        stream.close(result)


def _start(request: dict[str, Any], stream: Stream, supervisor: Supervisor) -> dict[str, Any]:
    os.umask(0o022)
    for path, text in request.get("files", {}).items():
        with open(path, "w") as file:
            file.write(text)
    if "most_threads" in request:
        _lower_limit(resource.RLIMIT_NPROC, request["most_threads"])
    _lower_limit(resource.RLIMIT_CORE, 0)
    # Process 1 gets from its own namespace only the signals that it handles. So handle none.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        # If the host runs short of memory, a sandbox goes before the runner does.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # The agent is the same user. This keeps it from the guest's memory and its channel.
        libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    start_thread(supervisor.watch, request["limits"])
    return _describe_machine()


def _describe_machine() -> dict[str, Any]:
    libc = ""
    if sys.platform == "linux":
        try:
            libc = os.confstr("CS_GNU_LIBC_VERSION") or "musl"
        except (OSError, ValueError):
            libc = "musl"
    return {
        "system": sys.platform,
        "processor": os.uname().machine,
        "libc": libc,
        "python": sys.executable,
        "python_version": f"{sys.version_info[0]}.{sys.version_info[1]}",
        "bash": any(map(os.path.exists, ("/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"))),
        "cpus": os.cpu_count(),
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    }


def _lower_limit(kind: int, wanted: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
    resource.setrlimit(kind, (limit, limit))
