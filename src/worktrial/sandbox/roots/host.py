"""Runs the host's programs for a build, and decides whose the results are."""

import asyncio
import contextlib
import os
import pwd
import re
import shutil
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from worktrial.core.errors import Fault
from worktrial.core.text import last_lines
from worktrial.sandbox.host_view import closed_to_strangers

Result = TypeVar("Result")

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Root within the namespace: master of the sandbox user's files, and of nothing else.
AS_LONE_ROOT = (
    *("--unshare-user", "--uid", "0", "--gid", "0", "--die-with-parent", "--cap-drop", "ALL"),
    *("--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"),
)


class ProgramFailed(Exception):
    """The message is the end of what it printed."""


def identity() -> dict[str, Any]:
    """Options for a subprocess. Started by root, a sandbox's user would still be root here."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def as_sandbox_user() -> tuple[list[str], dict[str, Any]]:
    """What goes before a command, and options for its subprocess.

    To change the user itself, Python must fork, which takes longer the more memory the runner has.
    """
    user, setpriv = identity(), shutil.which("setpriv", path=SYSTEM_PATH)
    if not user or not setpriv or os.path.islink(setpriv):  # A link is BusyBox's, which cannot.
        return [], user
    return [setpriv, f"--reuid={user['user']}", f"--regid={user['group']}", "--clear-groups"], {}


def give_to_sandbox_user(*paths: Path) -> None:
    if user := identity():
        for path in paths:
            os.lchown(path, user["user"], user["group"])


def admit_sandbox_user(folder: Path) -> None:
    """And no other user: an image has folders that all may write."""
    if user := identity():
        os.chown(folder, -1, user["group"])
    folder.chmod(0o750 if user else 0o700)


def check_reachable(path: Path) -> None:
    if os.geteuid() == 0 and (closed := closed_to_strangers(path)):
        raise Fault(
            "sandbox",
            f"root's sandboxes run as the user 'nobody', who may not enter {closed}. "
            "Set WORKTRIAL_CACHE and TMPDIR to folders that all users may enter.",
            lasting=True,
        )


def program(name: str, package: str) -> str:
    """Also where only root's PATH leads, as to mke2fs."""
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin"):
        return found
    mend = f"{name} is not installed. Install it:\n    sudo apt-get install {package}"
    raise Fault("sandbox", mend, lasting=True)


async def output_of(argv: Sequence[str | Path], **options: Any) -> str:
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
            **options,
        )
    except OSError as error:
        raise ProgramFailed(f"cannot start {argv[0]}: {error.strerror}") from None
    try:
        stdout, stderr = await process.communicate()
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if process.returncode:
        # The address of an index or a proxy may hold a password.
        words = re.sub(rb"://[^/\s]*@", b"://", stderr or stdout)
        raise ProgramFailed(last_lines(words, 5) or f"exit status {process.returncode}")
    return stdout.decode(errors="replace")


async def in_thread(work: Callable[..., Result], *arguments: object) -> Result:
    """If cancelled, it waits: the folder in which the thread works is about to be removed."""
    task = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.gather(task, return_exceptions=True)
