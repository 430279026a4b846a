"""Runs a program on a pseudo-terminal, and exits with its status.

The argument holds the settings, and each line of stdin an order; both are JSON. The program's
pid goes to stderr, and its output to stdout.
"""

from __future__ import annotations

import contextlib
import fcntl
import glob
import json
import os
import pty
import queue
import select
import signal
import struct
import sys
import termios
import threading
from typing import Any

CHUNK = 65536


def main() -> None:
    settings = json.loads(sys.argv[1])
    pid, terminal = start(settings)
    print(pid, file=sys.stderr, flush=True)
    threading.Thread(target=obey, args=(pid, terminal), daemon=True).start()
    ended = 0
    while not ended:
        # The end of the output says nothing: a child may keep the terminal, or the program drop it.
        wait = 0 if relay(terminal, 0.05) else 0.01
        select.select([], [], [], wait)
        ended, status = os.waitpid(pid, os.WNOHANG)
    for _ in range(64):  # More than a terminal holds, yet not for ever if a child writes on.
        if not relay(terminal, 0):
            break
    os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))


def start(settings: dict[str, Any]) -> tuple[int, int]:
    started, starting = os.pipe()
    pid, terminal = pty.fork()
    if pid == 0:
        resize(0, *settings["size"])
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited.
        os.execvp("env", ["env", "--", *settings["env"], *settings["argv"]])
    # The pipe closes at the exec. Any earlier, a resize could be undone and a kill could miss.
    os.close(starting)
    os.read(started, 1)
    return pid, terminal


def relay(terminal: int, patience: float) -> bool:
    data = b""
    if select.select([terminal], [], [], patience)[0]:
        with contextlib.suppress(OSError):
            data = os.read(terminal, CHUNK)
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
    return bool(data)


def obey(pid: int, terminal: int) -> None:
    # Input that the program does not read must not hold up the order to kill it.
    typed: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=feed, args=(terminal, typed), daemon=True).start()
    for order, *arguments in map(json.loads, sys.stdin.buffer):
        if order == "input":
            typed.put(arguments[0].encode(errors="replace"))
        elif order == "resize":
            resize(terminal, *arguments)
        else:
            kill_session(pid)


def feed(terminal: int, typed: queue.SimpleQueue[bytes]) -> None:
    with contextlib.suppress(OSError):
        while True:
            data = typed.get()
            while data:
                data = data[os.write(terminal, data[:CHUNK]) :]


def resize(terminal: int, cols: int, rows: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, cols, 0, 0))


def kill_session(leader: int) -> None:
    """A shell gives each job a process group of its own. The leader goes last, as we go with it."""
    pids = {int(os.path.basename(folder)) for folder in glob.glob("/proc/[0-9]*")}
    for pid in pids:
        with contextlib.suppress(OSError):
            if os.getsid(pid) == leader and os.getpgid(pid) != leader:
                os.killpg(os.getpgid(pid), signal.SIGKILL)
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


if __name__ == "__main__":
    main()
