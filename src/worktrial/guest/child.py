"""Starts a command in a session of its own. `subprocess` would, but is slow to import."""

from __future__ import annotations

import contextlib
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn
else:
    import _signal as signal

IGNORED_BY_PYTHON = {signal.SIGPIPE, signal.SIGXFSZ}


class Child:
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
