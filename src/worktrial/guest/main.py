"""Answers the host's requests, until the host goes away."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading

from worktrial.guest import files
from worktrial.guest.channel import Channel, Stream, start_thread
from worktrial.guest.tunnel import Tunnels

if sys.platform == "win32":
    from worktrial.guest.windows_commands import run
    from worktrial.guest.windows_processes import Supervisor, describe_machine
else:
    from worktrial.guest.commands import run
    from worktrial.guest.posix import describe_machine, prepare
    from worktrial.guest.processes import Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict

    Handler = Callable[[Dict[str, Any], Stream], Dict[str, Any]]


def main() -> None:
    threading.stack_size(1024 * 1024)
    channel, supervisor = Channel(), Supervisor()

    def kill_all(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
        if "breach" in request:  # From a provider that watches a limit from outside.
            supervisor.breaches.append(request["breach"])
        supervisor.kill_all()
        return {}

    def freeze(request: dict[str, Any], stream: Stream) -> dict[str, Any]:
        supervisor.freeze(request["frozen"])
        return {}

    handlers: dict[str, Handler] = {
        "start": functools.partial(_start, supervisor=supervisor),
        "run": functools.partial(run, supervisor=supervisor),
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
    if sys.platform == "win32":
        supervisor.prepare(request)
    else:
        prepare(request)
    start_thread(supervisor.watch, request["limits"])
    return {
        "system": sys.platform,
        "python": sys.executable,
        "python_version": f"{sys.version_info[0]}.{sys.version_info[1]}",
        "cpus": os.cpu_count(),
        **describe_machine(),
    }
