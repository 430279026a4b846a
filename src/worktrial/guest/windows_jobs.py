"""The calls to Windows that the standard library lacks. A job holds a whole tree of processes."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from ctypes import byref, c_size_t, c_uint32, c_uint64, c_void_p, sizeof
from typing import Any, Iterator

assert sys.platform == "win32"

KILLED = 137  # Windows has no signals. This is how a POSIX shell reports SIGKILL.

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_native = ctypes.WinDLL("ntdll")
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = c_void_p

_PROCESS_ID_LIST, _EXTENDED_LIMITS = 3, 9
_LIMIT_ACTIVE_PROCESSES, _DIE_ON_UNHANDLED_EXCEPTION, _KILL_ON_CLOSE = 0x8, 0x400, 0x2000
# To terminate, set quotas (and so join a job), ask about, suspend, and wait for.
_PROCESS_RIGHTS = 0x1 | 0x100 | 0x400 | 0x800 | 0x100000
_MAX_LISTED = 16384


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", c_uint64 * 2),
        ("flags", c_uint32),
        ("working_sets", c_size_t * 2),
        ("active_processes", c_uint32),
        ("affinity", c_size_t),
        ("classes", c_uint32 * 2),
    )


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION"""

    _fields_ = (("basic", _BasicLimits), ("io", c_uint64 * 6), ("memory", c_size_t * 4))


class _Members(ctypes.Structure):
    """JOBOBJECT_BASIC_PROCESS_ID_LIST"""

    _fields_ = (("assigned", c_uint32), ("listed", c_uint32), ("ids", c_size_t * _MAX_LISTED))


class _ProcessMemory(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS"""

    _fields_ = (
        ("size", c_uint32),
        ("faults", c_uint32),
        ("peak_resident", c_size_t),
        ("resident", c_size_t),
        ("pools", c_size_t * 4),
        ("private", c_size_t),
        ("peak_private", c_size_t),
    )


class _MachineMemory(ctypes.Structure):
    """MEMORYSTATUSEX"""

    _fields_ = (("size", c_uint32), ("load", c_uint32), ("total", c_uint64), ("rest", c_uint64 * 6))


def _checked(result: Any) -> Any:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class Process:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.handle = c_void_p(_checked(_kernel.OpenProcess(_PROCESS_RIGHTS, False, pid)))

    def __del__(self) -> None:
        with contextlib.suppress(AttributeError):  # It could not be opened.
            _kernel.CloseHandle(self.handle)

    def suspend(self) -> None:
        _native.NtSuspendProcess(self.handle)

    def resume(self) -> None:
        _native.NtResumeProcess(self.handle)

    def kill(self) -> None:
        _kernel.TerminateProcess(self.handle, KILLED)

    def wait(self, seconds: float) -> None:
        _kernel.WaitForSingleObject(self.handle, int(seconds * 1000))

    def memory(self) -> int:
        """Resident size counts shared pages, and private size counts pages never touched."""
        counts = _ProcessMemory()
        _kernel.K32GetProcessMemoryInfo(self.handle, byref(counts), sizeof(counts))
        return int(min(counts.resident, counts.private))


class Job:
    """What its processes start is in it too, and none of them may leave."""

    def __init__(self) -> None:
        self._handle = c_void_p(_checked(_kernel.CreateJobObjectW(None, None)))

    def __del__(self) -> None:
        with contextlib.suppress(AttributeError):
            _kernel.CloseHandle(self._handle)

    def confine(self, max_processes: int) -> None:
        """Its processes also end with this one, and a crash opens no dialog that waits."""
        limits = _Limits()
        limits.basic.flags = _LIMIT_ACTIVE_PROCESSES | _DIE_ON_UNHANDLED_EXCEPTION | _KILL_ON_CLOSE
        limits.basic.active_processes = max_processes
        arguments = (_EXTENDED_LIMITS, byref(limits), sizeof(limits))
        _checked(_kernel.SetInformationJobObject(self._handle, *arguments))

    def add(self, process: Process) -> None:
        _checked(_kernel.AssignProcessToJobObject(self._handle, process.handle))

    def kill(self) -> None:
        _kernel.TerminateJobObject(self._handle, KILLED)

    def pids(self) -> list[int]:
        members = _Members()
        arguments = (_PROCESS_ID_LIST, byref(members), sizeof(members), None)
        _kernel.QueryInformationJobObject(self._handle, *arguments)
        return list(members.ids[: members.listed])

    def processes(self) -> Iterator[Process]:
        for pid in self.pids():
            try:
                process, inside = Process(pid), c_uint32()
            except OSError:
                continue  # It has just ended.
            # Or it has ended, and a stranger has its number.
            _kernel.IsProcessInJob(process.handle, self._handle, byref(inside))
            if inside:
                yield process


def machine_memory() -> int:
    status = _MachineMemory(sizeof(_MachineMemory))
    _kernel.GlobalMemoryStatusEx(byref(status))
    return int(status.total)
