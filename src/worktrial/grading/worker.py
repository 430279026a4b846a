"""Parses submissions in processes of their own, under caps on memory and processor time.

Processor time, and not the clock's, so that a busy machine gives the same grades.
"""

import asyncio
import atexit
import contextlib
import json
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from worktrial.core.errors import Fault
from worktrial.core.task import Submission, Verdict
from worktrial.core.units import GB, format_size
from worktrial.grading.outputs import BadOutput
from worktrial.sheets.delimited import BadTable

MOST_MEMORY = 2 * GB
MOST_SECONDS = 30.0
_MOST_WORKERS = 4
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS)  # As native code ends without memory.

Result = TypeVar("Result")

_of_this_thread = threading.local()


async def capped(name: str, read: Callable[[Submission], Result], submission: Submission) -> Result:
    """Call `read`, which returns a JSON value, on the output called `name`.

    Raises `BadOutput` if that cannot be read, within the caps or at all.
    """
    job = _Job(pickle.dumps((read, submission, MOST_SECONDS)))
    try:
        reply = await asyncio.get_running_loop().run_in_executor(_threads(), job.run)
    except asyncio.CancelledError:
        job.abandon()
        raise
    if "bug" in reply:
        raise Fault("grader", f"failed on output/{name}: {reply['bug']}")
    if "bad" in reply or "about" in reply:
        raise BadOutput(reply.get("bad") or f"output/{name} {reply['about']}")
    result: Result = reply["result"]
    return result


async def capped_verdict(
    name: str, compare: Callable[[Submission], Verdict], submission: Submission
) -> Verdict:
    try:
        fields: Any = await capped(name, compare, submission)
    except BadOutput as bad:
        return Verdict(0.0, str(bad))
    return Verdict(**fields)


@cache
def _threads() -> ThreadPoolExecutor:
    """Each thread keeps one worker, so that starting Python is paid for once."""
    return ThreadPoolExecutor(min(_MOST_WORKERS, os.cpu_count() or 1))


@dataclass
class _Job:
    request: bytes
    worker: subprocess.Popen[bytes] | None = None

    def run(self) -> dict[str, Any]:
        worker = getattr(_of_this_thread, "worker", None)
        if worker is None or worker.poll() is not None:
            worker = _of_this_thread.worker = _start_worker()
        self.worker = worker
        assert worker.stdin and worker.stdout
        with contextlib.suppress(BrokenPipeError):
            worker.stdin.write(self.request)
            worker.stdin.flush()
        # JSON, not a pickle: the worker has had untrusted bytes in it.
        line = worker.stdout.readline()
        self.worker = None
        if line.endswith(b"\n"):
            return dict(json.loads(line))
        ended = -worker.wait()
        if ended == signal.SIGPROF:
            return {"about": f"takes more than {MOST_SECONDS:g} seconds to read"}
        if ended in _CRASHES:
            return {"about": f"crashes its reader, which has {format_size(MOST_MEMORY)} of memory"}
        return {"bug": f"its reader ended with status {worker.returncode}"}

    def abandon(self) -> None:
        if worker := self.worker:
            worker.kill()


def _start_worker() -> subprocess.Popen[bytes]:
    # No key is in its environment. One thread, since each reserves memory that the cap counts.
    env = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    env |= {name: value for name, value in os.environ.items() if name in ("TMPDIR", "HOME")}
    worker = subprocess.Popen(
        [sys.executable, "-P", "-X", "utf8", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=env,
        start_new_session=True,  # Ctrl-C is the runner's to handle.
    )
    atexit.register(_stop, worker)
    return worker


def _stop(worker: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError), worker:
        worker.kill()


def _serve() -> None:
    """Until the runner closes the pipe, or dies."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # It is lower already, or macOS does not allow it.
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        read, submission, seconds = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # Its signal ends the process.
        print(json.dumps(_attempt(read, submission), default=vars), file=replies, flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)


def _attempt(read: Callable[[Submission], object], submission: Submission) -> dict[str, object]:
    try:
        return {"result": read(submission)}
    except BadOutput as bad:
        return {"bad": str(bad)}
    except BadTable as bad:
        return {"about": str(bad)}
    except MemoryError:
        return {"about": f"takes more than {format_size(MOST_MEMORY)} of memory to read"}
    except RecursionError:
        return {"about": "is nested too deeply"}
    except Exception:  # noqa: BLE001 - the runner makes a fault of it
        return {"bug": traceback.format_exc(-1).strip()}


if __name__ == "__main__":
    _serve()
