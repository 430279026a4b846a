"""Runs one command: feeds its input, and sends back a bounded part of its output."""

from __future__ import annotations

import contextlib
import os
import selectors
import threading

from worktrial.guest import wire
from worktrial.guest.channel import Stream, start_thread
from worktrial.guest.pipes import Output, feed
from worktrial.guest.processes import Supervisor, kill

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any
else:
    import _signal as signal


def run(request: dict[str, Any], stream: Stream, supervisor: Supervisor) -> dict[str, Any]:
    stdin, stdout, stderr, exited = os.pipe(), os.pipe(), os.pipe(), os.pipe()
    outputs = {
        stdout[0]: Output(stream, wire.STDOUT, request["max_output"]),
        stderr[0]: Output(stream, wire.STDERR, request["max_output"]),
    }
    sent = threading.Event()
    earlier_breaches = len(supervisor.breaches)
    # Threads first: once the command runs, it may use up all that the sandbox allows.
    start_thread(feed, stream, stdin[1])
    start_thread(_pump, outputs, exited[0], sent)
    try:
        try:
            child = supervisor.start(request, (stdin[0], stdout[1], stderr[1]))
        finally:
            for end in (stdin[0], stdout[1], stderr[1]):
                os.close(end)
        stream.on_stop = lambda: kill(-child.pid)
        if stream.stopped:
            stream.on_stop()
        code = child.wait()
        stream.on_stop = lambda: None
    finally:
        os.close(exited[1])
    sent.wait()
    breaches = supervisor.breaches[earlier_breaches:]
    # A shell reports a child that was killed as 128 plus the signal.
    killed = code in (-signal.SIGKILL, 128 + signal.SIGKILL)
    return {"code": code, "breach": breaches[-1] if breaches and killed else None}


def _pump(outputs: dict[int, Output], exited: int, sent: threading.Event) -> None:
    """Reads on after the command's exit, or what it left running would die of a broken pipe."""
    with selectors.DefaultSelector() as selector:
        for pipe in (*outputs, exited):
            os.set_blocking(pipe, False)
            selector.register(pipe, selectors.EVENT_READ)
        while selector.get_map():
            for key, _ in selector.select():
                if key.fd == exited:
                    for pipe, output in outputs.items():
                        if pipe in selector.get_map():
                            _take(pipe, output, wire.MAX_FRAME)
                        output.finish()
                    sent.set()
                elif _take(key.fd, outputs[key.fd], wire.CHUNK):
                    continue
                selector.unregister(key.fd)
                os.close(key.fd)


def _take(pipe: int, output: Output, most: int) -> bool:
    """Move what is waiting, up to `most` bytes. False once the pipe has no writer."""
    with contextlib.suppress(BlockingIOError):
        while most > 0:
            data = os.read(pipe, wire.CHUNK)
            if not data:
                return False
            output.add(data)
            most -= len(data)
    return True
