"""On Linux and macOS: starts commands, protects the guest from them, and describes the machine."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn
else:
    import _signal as signal

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
IGNORED_BY_PYTHON = {signal.SIGPIPE, signal.SIGXFSZ}


def prepare(request: dict[str, Any]) -> None:
    os.umask(0o022)
    keep_descriptors_from_children()
    for path, text in request.get("files", {}).items():
        with open(path, "w") as file:
            file.write(text)
    if "max_threads" in request:
        _lower_limit(resource.RLIMIT_NPROC, request["max_threads"])
    _lower_limit(resource.RLIMIT_CORE, 0)
    # Process 1 gets from its own namespace only the signals that it handles. So handle none.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # What the runner ignores, as it does a hang-up under nohup, every command would inherit.
    for number in signal.valid_signals() - IGNORED_BY_PYTHON:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    if sys.platform == "linux":
        # If the host runs short of memory, a sandbox goes before the runner does.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # The agent is the same user. This keeps it from the guest's memory and its channel.
        libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def describe_machine() -> dict[str, Any]:
    libc = ""
    if sys.platform == "linux":
        try:
            libc = os.confstr("CS_GNU_LIBC_VERSION") or "musl"
        except (OSError, ValueError):
            libc = "musl"
        if os.path.exists("/etc/alpine-release"):  # A Python that we lend brings its own glibc.
            libc = "musl"
    return {
        "processor": os.uname().machine,
        "libc": libc,
        "bash": any(map(os.path.exists, ("/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"))),
        "memory": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
    }


def _lower_limit(kind: int, wanted: int) -> None:
    ceiling = resource.getrlimit(kind)[1]
    limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
    resource.setrlimit(kind, (limit, limit))


class Child:
    """A command in a session of its own. `subprocess` would start one, but is slow to import."""

    def __init__(self, request: dict[str, Any], pipes: tuple[int, int, int]) -> None:
        self.returncode: int | None = None
        # Both ends close when the command starts, so whatever comes down it is a failure.
        heard, told = os.pipe()
        with os.fdopen(heard, "rb") as failure:
            try:
                self.pid = os.fork()
                if self.pid == 0:
                    _become(request, pipes, told)
            finally:
                os.close(told)
            why = failure.read()
        if why:
            self.wait()
            raise OSError(why.decode(errors="replace"))

    def wait(self) -> int:
        """Its exit status, or the negative of the signal that ended it."""
        status = os.waitpid(self.pid, 0)[1]
        self.returncode = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        return self.returncode


def _become(request: dict[str, Any], pipes: tuple[int, int, int], told: int) -> NoReturn:
    what = request["cwd"]
    try:
        os.setsid()
        for number, pipe in enumerate(pipes):
            os.dup2(pipe, number)
        for number in IGNORED_BY_PYTHON:
            signal.signal(number, signal.SIG_DFL)
        os.chdir(what)
        what = request["argv"][0]
        _execute(request["argv"], request["env"])
    except OSError as error:
        os.write(told, f"{error.strerror}: {what[:500]!a}".encode())
    except Exception as error:  # noqa: BLE001 - such as a NUL in a variable
        os.write(told, ascii(error)[:500].encode())
    finally:
        os._exit(127)


def _execute(argv: list[str], env: dict[str, str]) -> None:
    """As `os.execvpe`, which imports a module each time."""
    folders = [""] if "/" in argv[0] else env.get("PATH", os.defpath).split(":")
    errors = []
    for folder in folders:
        try:
            os.execve(os.path.join(folder, argv[0]), argv, env)
        except OSError as error:
            errors.append(error)
    telling = (e for e in errors if not isinstance(e, (FileNotFoundError, NotADirectoryError)))
    raise next(telling, errors[-1])


def keep_descriptors_from_children() -> None:
    """Those that the guest was started with. Python sees to those that it opens itself."""
    listing = next(filter(os.path.isdir, ("/proc/self/fd", "/dev/fd")), None)
    for number in map(int, os.listdir(listing)) if listing else range(1024):
        if number > 2:
            with contextlib.suppress(OSError):
                os.set_inheritable(number, False)
