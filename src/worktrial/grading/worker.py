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
from functools import cache, partial
from typing import Any, TypeVar

from worktrial.core.errors import Fault
from worktrial.core.marks import Mark
from worktrial.core.task import Grading, Submission, Verdict
from worktrial.core.units import GB, MB, format_size
from worktrial.files.errors import BadFile, CannotRead
from worktrial.grading.outputs import BadOutput

MAX_MEMORY = 2 * GB
MAX_SECONDS = 30.0
# The caps grow with the reference, far faster than the work does, so no right output meets them.
_MEMORY_PER_BYTE = 200
_SECONDS_PER_MB = 20.0
_MAX_WORKERS = 4
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS)  # As native code ends without memory.

Result = TypeVar("Result")

_of_this_thread = threading.local()


async def capped(
    name: str,
    read: Callable[[Submission], Result],
    submission: Submission,
    reference_bytes: int = 0,
) -> Result:
    """Call `read`, which returns a JSON value, on the output called `name`.

    Raises `BadOutput` if that cannot be read, within the caps or at all.
    """
    seconds, memory = caps_for(reference_bytes)
    return await capped_call(f"output/{name}", partial(read, submission), seconds, memory=memory)


def caps_for(reference_bytes: int) -> tuple[float, int]:
    """Seconds and memory."""
    seconds = MAX_SECONDS + _SECONDS_PER_MB * (reference_bytes // MB)
    return seconds, MAX_MEMORY + _MEMORY_PER_BYTE * reference_bytes


async def capped_call(
    what: str,
    call: Callable[[], Result],
    seconds: float,
    load: Callable[[], None] | None = None,
    memory: int = MAX_MEMORY,
) -> Result:
    """`load` is run once in each worker, off the clock. Its failure is the grader's own."""
    job = _Job((call, seconds, memory, load), seconds, memory)
    try:
        reply = await asyncio.get_running_loop().run_in_executor(_threads(), job.run)
    except asyncio.CancelledError:
        job.abandon()
        raise
    if "bug" in reply:
        raise Fault("grader", f"failed on {what}: {reply['bug']}")
    if "bad" in reply or "about" in reply:
        raise BadOutput(reply.get("bad") or f"{what} {reply['about']}")
    result: Result = reply["result"]
    return result


async def capped_verdict(
    name: str, compare: Callable[[Submission], Verdict], grading: Grading, reference_bytes: int = 0
) -> Verdict:
    try:
        fields: Any = await capped(name, compare, grading.submission, reference_bytes)
    except BadOutput as bad:
        return Verdict(0.0, str(bad))
    return Verdict(**fields | {"marks": list(map(Mark.model_validate, fields["marks"]))})


@cache
def _threads() -> ThreadPoolExecutor:
    """Each thread keeps one worker, so that starting Python is paid for once."""
    return ThreadPoolExecutor(min(_MAX_WORKERS, os.cpu_count() or 1))


@dataclass
class _Job:
    request: tuple[object, ...]
    seconds: float
    memory: int
    worker: subprocess.Popen[bytes] | None = None

    def run(self) -> dict[str, Any]:
        worker = getattr(_of_this_thread, "worker", None)
        if worker is None or worker.poll() is not None:
            worker = _of_this_thread.worker = _start_worker()
        self.worker = worker
        assert worker.stdin and worker.stdout
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(self.request, worker.stdin)
            worker.stdin.flush()
        # JSON, not a pickle: the worker has had untrusted bytes in it.
        started = worker.stdout.readline()
        line = worker.stdout.readline() if started == b"\n" else started
        self.worker = None
        if line.endswith(b"\n"):
            return dict(json.loads(line))
        ended = -worker.wait()
        if not started:
            return {"bug": f"its reader could not start, and ended with status {worker.returncode}"}
        if ended == signal.SIGPROF:
            return {"about": f"takes more than {self.seconds:g} seconds to read"}
        if ended in _CRASHES:
            return {"about": f"crashes its reader, which has {format_size(self.memory)} of memory"}
        return {"bug": f"its reader ended with status {worker.returncode}"}

    def abandon(self) -> None:
        if worker := self.worker:
            worker.kill()


def _start_worker() -> subprocess.Popen[bytes]:
    # No key is in its environment. Few threads, since each reserves memory that the cap counts.
    env = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    env["POLARS_MAX_THREADS"] = str(min(_MAX_WORKERS, os.cpu_count() or 1))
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
    loaded = set()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        call, seconds, memory, load = pickle.load(sys.stdin.buffer)
        if load and load not in loaded:
            try:
                load()
            except Exception:  # noqa: BLE001 - the runner makes a fault of it
                print(json.dumps({"bug": traceback.format_exc(-1)}), file=replies, flush=True)
                continue
            loaded.add(load)
        usual = resource.getrlimit(resource.RLIMIT_DATA)
        with contextlib.suppress(ValueError):  # It is lower already, or macOS does not allow it.
            resource.setrlimit(resource.RLIMIT_DATA, (memory, usual[1]))
        print(file=replies, flush=True)  # From here on, a crash is the submission's doing.
        signal.setitimer(signal.ITIMER_PROF, seconds)  # Its signal ends the process.
        print(json.dumps(_attempt(call, memory), default=vars), file=replies, flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_DATA, usual)
        del call


def _attempt(call: Callable[[], object], memory: int) -> dict[str, object]:
    try:
        return {"result": call()}
    except BadOutput as bad:
        return {"bad": str(bad)}
    except BadFile as bad:
        return {"about": str(bad)}
    except CannotRead as ours:
        return {"bug": f"it {ours}"}
    except MemoryError:
        return {"about": f"takes more than {format_size(memory)} of memory to read"}
    except RecursionError:
        return {"about": "is nested too deeply"}
    except Exception:  # noqa: BLE001 - the runner makes a fault of it
        return {"bug": traceback.format_exc(-1).strip()}


if __name__ == "__main__":
    _serve()
