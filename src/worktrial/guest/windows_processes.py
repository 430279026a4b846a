"""Starts the sandbox's processes on Windows, holds them to their limits, and ends them all."""

# ruff: noqa: E402 - the assertion must come before what mypy cannot import elsewhere
from __future__ import annotations

import os
import subprocess
import sys
import threading
import time
from typing import Any

assert sys.platform == "win32"  # mypy reads on only with --platform win32.

from worktrial.guest.windows_jobs import Job, Process, machine_memory

_SUSPENDED = 0x4
# A console of its own and unseen: no window covers the desktop, and no Ctrl-C reaches the guest.
_FLAGS = _SUSPENDED | subprocess.CREATE_NO_WINDOW | subprocess.BELOW_NORMAL_PRIORITY_CLASS


def describe_machine() -> dict[str, Any]:
    # The first is there only for a 32-bit Python.
    names = ("PROCESSOR_ARCHITEW6432", "PROCESSOR_ARCHITECTURE")
    processor = next(filter(None, map(os.environ.get, names)), "")
    return {"processor": processor, "memory": machine_memory()}


class Supervisor:
    def __init__(self) -> None:
        self._all = Job()
        self._lock = threading.Lock()
        self._frozen: dict[int, Process] = {}
        self.breaches: list[str] = []

    def prepare(self, request: dict[str, Any]) -> None:
        os.chdir(os.environ["SYSTEMROOT"])  # A folder that a process is in cannot be removed.
        # The job only refuses more, which holds a burst until the watch sees it and names it.
        self._all.confine(2 * request["limits"]["processes"])

    def start(
        self, line: str, cwd: str, env: dict[str, str], pipes: tuple[int, int, int]
    ) -> tuple[subprocess.Popen[bytes], Job]:
        """The job holds this command and all that it goes on to start."""
        own = Job()
        streams: dict[str, Any] = dict(zip(("stdin", "stdout", "stderr"), pipes))
        with self._lock:
            # It stands still until it is in the jobs, so it starts nothing outside them.
            child = subprocess.Popen(line, cwd=cwd, env=env, creationflags=_FLAGS, **streams)
            try:
                process = Process(child.pid)
                self._all.add(process)
                own.add(process)
            except OSError:
                child.kill()
                raise
            process.resume()
        return child, own

    def kill_all(self) -> None:
        with self._lock:
            while self._all.pids():
                dying = list(self._all.processes())
                self._all.kill()
                # A process leaves the job before it has let go of its files.
                for process in dying:
                    process.wait(5)
                time.sleep(0.002)
            self._frozen.clear()

    def freeze(self, frozen: bool) -> None:
        with self._lock:
            while frozen:
                # Again and again, since one may have started another meanwhile.
                running = [p for p in self._all.processes() if p.pid not in self._frozen]
                if not running:
                    return
                for process in running:
                    process.suspend()
                    self._frozen[process.pid] = process
            while self._frozen:
                self._frozen.popitem()[1].resume()

    def watch(self, limits: dict[str, int]) -> None:
        """A job's own memory limit would count pages that are never touched, and name no breach."""
        while True:
            time.sleep(0.2)
            self._enforce(limits)

    def _enforce(self, limits: dict[str, int]) -> None:
        sizes = {process: process.memory() for process in self._all.processes()}
        if len(sizes) > limits["processes"]:
            self.breaches.append("process_limit")
            self.kill_all()
        elif sum(sizes.values()) > limits["memory"]:
            self.breaches.append("memory_limit")
            max(sizes, key=sizes.__getitem__).kill()
