"""Starts the sandbox's processes, holds them to their limits, and ends them all."""

from __future__ import annotations

import contextlib
import os
import threading
import time

from worktrial.guest import wire
from worktrial.guest.channel import start_thread
from worktrial.guest.posix import Child

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, Iterator
else:
    import _signal as signal

_PAGE = os.sysconf("SC_PAGE_SIZE")
_HAS_PROC = os.path.exists("/proc/self/stat")
_NICENESS = 5  # Keeps the guest and the gateway responsive while an agent hogs the processors.
_INODE_COST = 1024  # An empty file takes kernel memory that no file system's size counts.
_MAX_STOP_SECONDS = 2  # A process that waits for a disk does not stop, and a fork bomb has no end.


class Process:
    def __init__(self, pid: int, parent: int, state: bytes, threads: int, resident: int) -> None:
        self.pid, self.parent = pid, parent
        self.dead, self.stopped = state in b"ZX", state in b"Tt"
        self.threads, self.resident = threads, resident


class Supervisor:
    def __init__(self) -> None:
        # As process 1 of its own namespace, every other process is the sandbox's.
        self._alone = os.getpid() == 1
        self._lock = threading.Lock()
        # What a watcher saw before all were ended is no reason to end the commands that follow.
        self._ending = threading.Lock()
        self._endings = 0
        self._started: dict[int, Child] = {}
        self._stopped: dict[int, None] = {}  # By `freeze`, in order.
        self.breaches: list[str] = []
        # The agent owns the root folder and may close it, so no later path goes through it.
        self._disks = [os.open(path, os.O_RDONLY) for path in ("/", "/dev/shm") if self._alone]
        if _HAS_PROC:
            os.chdir("/proc")

    def start(self, request: dict[str, Any], pipes: tuple[int, int, int]) -> Child:
        with self._ending, self._lock:
            child = Child(request, pipes)
            self._started[child.pid] = child
        with contextlib.suppress(OSError):
            os.setpriority(os.PRIO_PGRP, child.pid, _NICENESS)
        return child

    def kill_all(self) -> None:
        self._stopped = {}  # Their ids may soon be others'.
        while True:
            self.signal_all(signal.SIGKILL)
            # A leader that has exited shows as dead while its other threads run on.
            left = (p for p in self._survey() if not (p.dead and p.threads <= 1))
            # Another user's, such as a container's entry point, end only with the container.
            if all(self._alone and _is_anothers(process.pid) for process in left):
                return
            time.sleep(0.002)

    def freeze(self, frozen: bool) -> None:
        """Parents stop first and go on last.

        A shell with job control that saw its command stop would go on without the command.
        """
        if frozen:
            self._stop_parents_first()
            self.signal_all(signal.SIGSTOP)
        else:
            stopped, self._stopped = list(self._stopped), {}
            for pid in reversed(stopped):
                kill(pid, signal.SIGCONT)
            self.signal_all(signal.SIGCONT)

    def _stop_parents_first(self) -> None:
        deadline = time.monotonic() + _MAX_STOP_SECONDS
        while time.monotonic() < deadline:
            running = {
                process.pid: process.parent
                for process in self._survey()
                if not (process.dead or process.stopped or _is_anothers(process.pid))
            }
            if not running:
                return
            for pid, parent in running.items():
                if parent not in running:
                    kill(pid, signal.SIGSTOP)
                    self._stopped[pid] = None
            time.sleep(0.001)

    def watch(self, limits: dict[str, int]) -> None:
        """Sampling needs no privilege, and unlike RLIMIT_AS it suits Node, Java and Go."""
        if self._alone:
            start_thread(self._count, limits["processes"])
        while True:
            time.sleep(0.1 if self._alone else 0.5)
            self._enforce(limits)

    def _count(self, most: int) -> None:
        """Apart from the survey, which waits on each process's locks: a fork bomb holds those."""
        while True:
            time.sleep(0.1)
            endings = self._endings
            if len(_pids()) > most + 1:
                self._end_all("process_limit", endings)

    def _enforce(self, limits: dict[str, int]) -> None:
        endings = self._endings
        processes = self._survey()
        if sum(process.threads for process in processes) > limits["processes"]:
            self._end_all("process_limit", endings)
        elif processes and _disk_used(self._disks) > limits["disk"] + wire.MAX_FRAME:
            self._end_all("disk_limit", endings)
        elif sum(process.resident for process in processes) > limits["memory"]:
            own = {process.pid: _own_memory(process) for process in processes}
            if sum(own.values()) > limits["memory"] and endings == self._endings:
                # As the kernel would: the largest goes, and the agent may carry on without it.
                self.breaches.append("memory_limit")
                kill(max(own, key=own.__getitem__))

    def _end_all(self, breach: str, endings_before: int) -> None:
        with self._ending:
            if self._endings == endings_before:
                self.breaches.append(breach)
                self.kill_all()
                self._endings += 1

    def signal_all(self, number: int) -> None:
        if self._alone:
            kill(-1, number)  # The kernel does this at one stroke, so nothing forks its way out.
            return
        for pid, child in list(self._started.items()):
            # Without /proc, process groups are all that there is to go by.
            if child.returncode is None or not _HAS_PROC:
                kill(-pid, number)
        for process in self._survey():
            kill(process.pid, number)

    def _survey(self) -> list[Process]:
        """The sandbox's processes, after reaping the dead orphans among them."""
        found = list(_read_processes())
        ours = found if self._alone else _descendants(found)
        with self._lock:
            return [process for process in ours if not self._reap(process)]

    def _reap(self, process: Process) -> bool:
        child = self._started.get(process.pid)
        if not process.dead or (child is not None and child.returncode is None):
            return False
        try:
            return os.waitpid(process.pid, os.WNOHANG)[0] != 0
        except ChildProcessError:
            return False


def kill(target: int, number: int = signal.SIGKILL) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(target, number)


def _is_anothers(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _pids() -> list[int]:
    return [int(name) for name in os.listdir(".") if name.isdigit()] if _HAS_PROC else []


def _read_processes() -> Iterator[Process]:
    for pid in _pids():
        if pid == os.getpid():
            continue
        try:
            with open(f"{pid}/stat", "rb", buffering=0) as file:
                fields = file.read(2048).rpartition(b")")[2].split()
            yield Process(pid, int(fields[1]), fields[0], int(fields[17]), int(fields[21]) * _PAGE)
        except (OSError, IndexError):
            continue  # It has just ended.


def _descendants(processes: list[Process]) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for process in processes:
        children.setdefault(process.parent, []).append(process)
    found = children.pop(os.getpid(), [])
    for process in found:
        found.extend(children.pop(process.pid, []))
    return found


def _own_memory(process: Process) -> int:
    """Resident size counts shared pages many times over, and files that could be dropped."""
    try:
        with open(f"{process.pid}/smaps_rollup", "rb") as file:
            lines = [line for line in file if line.startswith((b"Pss_Anon:", b"Pss_Shmem:"))]
    except OSError:
        lines = []
    return sum(int(line.split()[1]) for line in lines) * 1024 if lines else process.resident


def _disk_used(disks: list[int]) -> int:
    used = 0
    for status in map(os.fstatvfs, disks):
        used += (status.f_blocks - status.f_bfree) * status.f_frsize
        used += (status.f_files - status.f_ffree) * _INODE_COST
    return used
