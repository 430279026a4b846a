"""Joins a program's input and output to files, which the host works through cua's server.

Each direction is a row of files of SEGMENT bytes, `down-0`, `down-1`..., so that what has been read
can be removed. The host keeps changing `alive`. When it stops, the program's input is closed.
"""

from __future__ import annotations

import contextlib
import glob
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from typing import IO, Any

SEGMENT = 8 * 1024 * 1024
OVER = b"over"  # In `alive`, from a host that is done.
_PIECE = 256 * 1024
_ABANDONED = 24 * 3600


def pause_after(idle: float) -> float:
    """Seconds until the next look: soon within a conversation, and seldom between them."""
    return min(max(idle / 8, 0.001), 0.1)


def main(folder: str) -> None:
    try:
        with open(os.path.join(folder, "request"), encoding="ascii") as file:
            request = json.load(file)
        _sweep(os.path.dirname(folder))
        _relay(folder, request)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _relay(folder: str, request: dict[str, Any]) -> None:
    argv = [sys.executable, *request["arguments"]]
    # In a session of its own, it lives to tidy up if the server's whole group is killed.
    launcher = subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    )
    assert launcher.stdin and launcher.stdout
    launcher.stdin.write(request["launcher"].encode())
    launcher.stdin.flush()
    greeting = _greeting(launcher.stdout, request["mark"].encode())
    over = threading.Event()
    up = threading.Thread(target=_send_up, args=(folder, greeting, launcher.stdout), daemon=True)
    down = threading.Thread(target=_pass_down, args=(folder, launcher.stdin, over), daemon=True)
    up.start()
    down.start()
    _wait_for_the_end(folder, launcher, request["lease"])
    over.set()
    try:
        launcher.wait(10)
    except subprocess.TimeoutExpired:
        launcher.terminate()  # The agent may have stopped the guest, which its launcher then kills.
        launcher.wait()
    for thread in (up, down):
        thread.join(2)  # Windows removes no file that is open.


def _greeting(said: IO[bytes], mark: bytes) -> bytes:
    """The launcher's, with the server's own variables: they lead to its desktop."""
    for line in said:
        if line.startswith(mark):
            greeting = json.loads(line[len(mark) :])
            if greeting.get("error"):
                sys.exit(greeting["error"])
            session = {"HOME": os.path.expanduser("~"), **os.environ}
            return json.dumps({**greeting, "session": session}).encode() + b"\n"
    sys.exit(1)


def _wait_for_the_end(folder: str, launcher: subprocess.Popen[bytes], lease: float) -> None:
    # Counted in looks and not by the clock, so a machine that was paused blames no host.
    last, silent, step = b"", 0.0, 0.05
    while last != OVER and silent < lease and launcher.poll() is None:
        time.sleep(step)
        silent += step
        with contextlib.suppress(OSError), open(os.path.join(folder, "alive"), "rb") as file:
            beat = file.read(100)
            if beat != last:
                last, silent = beat, 0


def _send_up(folder: str, data: bytes, source: Any) -> None:
    with contextlib.suppress(OSError):
        for number in itertools.count():
            with open(os.path.join(folder, f"up-{number}"), "ab") as file:
                while file.tell() < SEGMENT:
                    data = data or source.read1(_PIECE)
                    if not data:
                        return
                    data = data[file.write(data[: SEGMENT - file.tell()]) :]
                    file.flush()


def _pass_down(folder: str, sink: IO[bytes], over: threading.Event) -> None:
    with contextlib.suppress(OSError), sink:
        number, offset, busy_at = 0, 0, time.monotonic()
        while not over.is_set():
            path, data = os.path.join(folder, f"down-{number}"), b""
            with contextlib.suppress(OSError), open(path, "rb") as file:
                file.seek(offset)
                data = file.read(_PIECE)
            if not data:
                over.wait(pause_after(time.monotonic() - busy_at))
                continue
            sink.write(data)
            sink.flush()
            offset, busy_at = offset + len(data), time.monotonic()
            if offset == SEGMENT:
                number, offset = number + 1, 0
                with contextlib.suppress(OSError):
                    os.remove(path)


def _sweep(parent: str) -> None:
    """A relay that was killed, or a machine that was restarted, leaves its folder."""
    for beat in glob.glob(os.path.join(glob.escape(parent), "*", "alive")):
        with contextlib.suppress(OSError):
            if time.time() - os.stat(beat).st_mtime > _ABANDONED:
                shutil.rmtree(os.path.dirname(beat))
