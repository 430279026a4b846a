"""The host's side of a build: its programs, and the user who owns the results."""

import asyncio
import os
import pwd
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from worktrial.core.background import uninterrupted
from worktrial.core.errors import Fault
from worktrial.sandbox.host_view import closed_to_others

Result = TypeVar("Result")

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Root within the namespace: master of the sandbox user's files, and of nothing else.
AS_LONE_ROOT = (
    *("--unshare-user", "--uid", "0", "--gid", "0", "--die-with-parent", "--cap-drop", "ALL"),
    *("--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"),
)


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
    return [setpriv, *setpriv_options(user)], {}


def setpriv_options(user: dict[str, Any]) -> list[str]:
    return [f"--reuid={user['user']}", f"--regid={user['group']}", "--clear-groups"]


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
    if (user := identity()) and (closed := closed_to_others(path, user["group"])):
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


async def in_thread(work: Callable[..., Result], *arguments: object) -> Result:
    """If cancelled, it waits: the folder in which the thread works is about to be removed."""
    return await uninterrupted(asyncio.to_thread(work, *arguments))
