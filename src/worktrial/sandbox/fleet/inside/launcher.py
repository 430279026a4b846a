"""Runs on the remote machine: gives the guest a folder, outlives it, and tidies up after it.

Like the guest, it needs only the standard library of Python 3.8, and is sent as source.
"""

from __future__ import annotations

import contextlib
import ctypes
import glob
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from typing import IO, Any, Iterator

MARK = "worktrial-says "  # A login script may print things too.
_PREFIX = "worktrial-trial-"
_OWN_FOLDERS = ("workspace", "home", "tmp", "mounts")
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36


class Refusal(Exception):
    """This machine cannot do what was asked."""


def main(request: dict[str, Any]) -> None:
    try:
        system = "windows" if sys.platform == "win32" else sys.platform
        if system != request["os"]:
            raise Refusal(f"it runs {system}, and the sandbox has `os: {request['os']}`.")
        if "guest" in request:
            _serve(request)
        else:
            _say(removed=_sweep(request["remove"]), kept=_kept_folders())
    except (Refusal, OSError) as error:
        _say(error=str(error))


def _say(**words: object) -> None:
    sys.stdout.buffer.write(f"\n{MARK}{json.dumps(words)}\n".encode())
    sys.stdout.buffer.flush()


def _serve(request: dict[str, Any]) -> None:
    _evict(request["slot"])
    _sweep([])
    folder = tempfile.mkdtemp(prefix=f"{_PREFIX}{request['slot']}-", dir=_parent_folder())
    lock, keep = open(os.path.join(folder, "lock"), "wb"), False  # noqa: SIM115 - see `finally`
    try:
        _try_lock(lock)
        paths = {name: os.path.join(folder, name) for name in _OWN_FOLDERS}
        for path in paths.values():
            os.mkdir(path)
        argv = [sys.executable, *request["guest"]]
        files: list[int] = []
        if request.get("bubblewrap"):
            confining, files = _confinement(request, paths)
            argv = confining + argv
        if request.get("labels"):
            _write(folder, "kept", json.dumps(request["labels"]))
            keep = True
        env = _environment(paths)
        _say(folder=folder, workspace=paths["workspace"], mounts=paths["mounts"], env=env)
        _supervise(argv, env, files, folder)
    finally:
        if not keep:  # While it is locked, because the next trial waits for the lock.
            for name in _OWN_FOLDERS:
                _remove(os.path.join(folder, name))
        lock.close()
        if not keep:
            _remove(folder)


def _environment(paths: dict[str, str]) -> dict[str, str]:
    home, temporary = paths["home"], paths["tmp"]
    own = {"HOME": home, "TMPDIR": temporary}
    if sys.platform == "win32":  # Its programs count on dozens of variables.
        own.update(USERPROFILE=home, HOMEDRIVE=home[:2], HOMEPATH=home[2:])
        own.update(TEMP=temporary, TMP=temporary)
        for name, part in (("APPDATA", "Roaming"), ("LOCALAPPDATA", "Local")):
            own[name] = os.path.join(home, "AppData", part)
            os.makedirs(own[name])
        return {**{k: v for k, v in os.environ.items() if not k.startswith("SSH_")}, **own}
    login = {name: os.environ[name] for name in ("PATH", "USER", "SHELL") if name in os.environ}
    return {"PATH": os.defpath, "LANG": "C.UTF-8", **login, **own}


def _supervise(argv: list[str], env: dict[str, str], files: list[int], folder: str) -> None:
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # Or the agent could open the channel in /proc.
    # Windows passes on only the handles that are named.
    guest = subprocess.Popen(argv, env=env, stdin=0, stdout=1, stderr=2, pass_fds=files)
    try:
        _write(folder, "guest", str(guest.pid))
        if sys.platform == "linux":
            for number in (signal.SIGHUP, signal.SIGTERM):
                signal.signal(number, lambda *_: guest.kill())
            threading.Thread(target=_kill_on_hangup, args=(guest,), daemon=True).start()
        guest.wait()
    finally:
        with contextlib.suppress(OSError):
            os.remove(os.path.join(folder, "guest"))
        if sys.platform == "linux":  # On Windows they go with the guest's job.
            _kill_children()


def _kill_on_hangup(guest: subprocess.Popen[bytes]) -> None:
    """The guest ends by itself, unless the agent has stopped it."""
    channel = select.poll()
    channel.register(0, select.POLLRDHUP)
    with contextlib.suppress(OSError):
        while not channel.poll(30_000):
            os.write(2, b"\n")  # TCP finds out that a link is dead only by sending on it.
    time.sleep(1)
    guest.kill()


def _kill_children() -> None:
    """Each one's own children become ours as it dies."""
    with contextlib.suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            killed = False
            for path in glob.glob("/proc/[0-9]*/stat"):
                with contextlib.suppress(OSError, IndexError), open(path, "rb") as file:
                    if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(path.split("/")[2]), signal.SIGKILL)
                        killed = True
            if not killed:  # Those that are left became another user.
                return
            time.sleep(0.005)


def _confinement(request: dict[str, Any], paths: dict[str, str]) -> tuple[list[str], list[int]]:
    """Namespaces are not enough: a login script or a daemon's socket would lead out of them."""
    if not (bwrap := shutil.which("bwrap")):
        raise Refusal("`bubblewrap: true` needs bwrap there: sudo apt-get install bubblewrap")
    argv = [bwrap, "--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent"]
    argv += ["--new-session", "--as-pid-1", "--tmpfs", "/"]
    for path in glob.glob("/*"):
        if os.path.islink(path):
            argv += ["--symlink", os.readlink(path), path]
        elif path not in ("/proc", "/dev", "/run", "/tmp") and os.access(path, os.X_OK):
            argv += ["--ro-bind", path, path]
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm", "--dir", "/tmp"]
    for path in ("/var/tmp", _parent_folder(), os.path.expanduser("~/.ssh")):
        if os.path.isdir(path) and path != "/tmp":
            argv += ["--tmpfs", os.path.realpath(path)]
    for path in [*glob.glob("/dev/nvidia*"), "/dev/dri", "/dev/kfd"] if request["gpus"] else []:
        argv += ["--dev-bind-try", path, path]
    argv += ["--ro-bind", sys.prefix, sys.prefix]
    for path in paths.values():
        argv += ["--bind", path, path]
    trial = _run([*argv, "/bin/sh", "-c", ":"])
    if trial.returncode:
        raise Refusal(
            f"bubblewrap cannot run there: {trial.stderr.decode(errors='replace').strip()}. "
            "Allow it user namespaces, or drop `bubblewrap: true`."
        )
    if not (program := request["seccomp"].get(os.uname().machine)):
        return argv, []
    readable, writable = os.pipe()
    os.write(writable, bytes.fromhex(program))
    os.close(writable)
    return [*argv, "--seccomp", str(readable)], [readable]


def _evict(slot: str) -> None:
    """The host lends this machine to one trial at a time, so any other has lost its connection."""
    for folder in _folders(slot):
        deadline = time.monotonic() + 60
        while _is_in_use(folder):
            with contextlib.suppress(OSError, ValueError):
                if (guest := int(_read(folder, "guest"))) > 1:  # Lower ones name many processes.
                    os.kill(guest, getattr(signal, "SIGKILL", 9))
            if time.monotonic() > deadline:
                raise Refusal(f"an earlier trial, in {folder}, does not end. Restart the machine.")
            time.sleep(0.1)


def _sweep(kept_too: list[str]) -> list[str]:
    """A launcher that was killed, or a machine that was restarted, leaves its folder."""
    removed = []
    for folder in _folders():
        # Until it has a workspace, its launcher may be just about to lock it.
        begun = os.path.exists(os.path.join(folder, "workspace"))
        kept = os.path.exists(os.path.join(folder, "kept")) and folder not in kept_too
        with contextlib.suppress(OSError):
            if not begun and time.time() - os.stat(folder).st_mtime < 60:
                continue
            if not kept and not _is_in_use(folder):
                _remove(folder)
                removed += [] if os.path.exists(folder) else [folder]
    return removed


def _kept_folders() -> dict[str, object]:
    found = {}
    for folder in _folders():
        with contextlib.suppress(OSError, ValueError):
            found[folder] = json.loads(_read(folder, "kept"))
    return found


def _parent_folder() -> str:
    """/tmp is often in memory."""
    if sys.platform == "linux" and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        return os.path.realpath("/var/tmp")
    return os.path.realpath(tempfile.gettempdir())


def _folders(slot: str = "") -> Iterator[str]:
    for folder in glob.glob(os.path.join(glob.escape(_parent_folder()), f"{_PREFIX}{slot}*")):
        with contextlib.suppress(OSError):
            is_ours = sys.platform == "win32" or os.lstat(folder).st_uid == os.geteuid()
            if is_ours and not os.path.islink(folder):
                yield folder


def _is_in_use(folder: str) -> bool:
    try:
        with open(os.path.join(folder, "lock"), "r+b", buffering=0) as file:
            return not _try_lock(file)
    except OSError:
        return False


def _try_lock(file: IO[bytes]) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove(folder: str) -> None:
    """Even where the agent took away permission, or nested folders past Python's limit."""
    with contextlib.suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if sys.platform == "win32":
        for _ in range(20):  # A file stays open for a moment after its process is killed.
            if os.path.lexists(folder):
                _run(f'rmdir /s /q "{folder}"', shell=True)
                time.sleep(0.1)
    elif os.path.lexists(folder):
        script = '[ -h "$1" ] || chmod -R u+rwx "$1"; rm -rf "$1"'
        _run(["sh", "-c", script, "sh", folder])


def _run(command: list[str] | str, shell: bool = False) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, shell=shell, input=b"", capture_output=True, check=False)


def _read(folder: str, name: str) -> str:
    with open(os.path.join(folder, name), encoding="ascii") as file:
        return file.read(4096)


def _write(folder: str, name: str, text: str) -> None:
    with open(os.path.join(folder, name), "w", encoding="ascii") as file:
        file.write(text)
