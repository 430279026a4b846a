"""The bubblewrap command for each kind of `local` sandbox: on the host's programs, or an image."""

import os
import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from worktrial.core.sandbox import MachineSpec
from worktrial.sandbox.host_view import HostView
from worktrial.sandbox.roots import host
from worktrial.sandbox.roots.root import MOUNTS, WORKSPACE, Root

_HOME = "/home/user"
_ENV = {
    "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin",
    "HOME": _HOME,
    "USER": "user",
    "SHELL": "/bin/bash",
    "TMPDIR": "/tmp",
    "LANG": "C.UTF-8",
}
_ETC = {
    "/etc/passwd": f"user:x:1000:1000::{_HOME}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "/etc/group": "user:x:1000:\nnogroup:x:65534:\n",
    "/etc/hosts": "127.0.0.1 localhost sandbox\n",
}
_ENTRY_COST = 1024  # What the guest adds for each file.
_OWN_FOLDERS = (WORKSPACE, _HOME, "/tmp", "/var/tmp")

# Each makes layer/root, and leaves in layer/files all that may differ from the image. $1 is such a
# folder from an earlier sandbox, or nothing. Relative paths keep the host's out of /proc/mounts.
_OVERLAY = """\
mkdir layer/files layer/work layer/root
[ -z "$1" ] || cp -a "$1/." layer/files
mount -t overlay -o lowerdir=root,upperdir=layer/files,workdir=layer/work,userxattr root layer/root
shift; exec "$@"
"""
_COPY = """\
cp -a "${1:-root}" layer/files
ln -s files layer/root
shift; exec "$@"
"""


@dataclass(frozen=True)
class Layout:
    argv: Sequence[str]  # Further options of bubblewrap may follow, and then the program.
    python: str
    env: Mapping[str, str]
    # What is worth keeping: folders as the first bubblewrap's child sees them, each with a name.
    own_folders: Mapping[str, str]
    files: Mapping[str, str] = field(default_factory=dict)  # For the guest to write.
    copied_bytes: int = 0  # What the guest counts of the image, beside the agent's own files.


def on_host_programs(
    bwrap: str, spec: MachineSpec, view: HostView, python: str, kept: Path | None = None
) -> Layout:
    """With `kept`, it has the files that an earlier sandbox left there."""
    size = _size(bwrap, spec.disk_bytes)
    argv = [
        *(bwrap, "--unshare-user", "--cap-drop", "ALL", "--uid", "1000", "--gid", "1000"),
        *("--setenv", "LANG", _ENV["LANG"]),
        *(*size, "--tmpfs", "/", *view.mount_arguments(), "--dir", "/etc"),
        *_isolation(bwrap, size, spec.mounts),
    ]
    own = {folder: folder[1:].replace("/", "-") for folder in _OWN_FOLDERS}
    for folder, name in own.items():
        argv += ["--bind-try", str(kept / name), folder] if kept else []
        argv += ["--dir", folder]
    return Layout(argv, python, _ENV, own, _ETC)


def on_image(bwrap: str, spec: MachineSpec, root: Root, kept: Path | None = None) -> Layout:
    """One bubblewrap mounts the layer for another, which keeps the agent from undoing it.

    Its own --overlay options are in few distributions, and cannot bound the layer's size.
    """
    room, overlaid = spec.disk_bytes, has_overlay()
    copied = 0 if overlaid else root.size
    folder = root.path.parent.resolve()
    argv = [
        *(bwrap, "--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"),
        *("--die-with-parent", "--dev-bind", "/", "/", "--chdir", str(folder)),
        *(*_size(bwrap, room + copied), "--tmpfs", str(folder / "layer")),
        *("--setenv", "PATH", os.environ.get("PATH", "") + ":" + host.SYSTEM_PATH),
        *("/bin/sh", "-ec", _OVERLAY if overlaid else _COPY, "sh"),
        str(kept / "files") if kept else "",
        *(bwrap, *host.AS_LONE_ROOT, "--bind", str(folder / "layer/root"), "/"),
        *("--unsetenv", "PATH", "--chdir", "/"),
        *(part for variable in root.guest_env.items() for part in ("--setenv", *variable)),
        *_isolation(bwrap, _size(bwrap, room), {**spec.mounts, **root.mounts}),
    ]
    counted = 0 if overlaid else root.size + root.entries * _ENTRY_COST
    return Layout(argv, root.python, root.env, {f"{folder}/layer/files": "files"}, {}, counted)


def _isolation(bwrap: str, size: Sequence[str], mounts: Mapping[str, Path]) -> list[str]:
    arguments = [
        *("--unshare-all", "--hostname", "sandbox"),
        *(["--disable-userns"] if "--disable-userns" in _options_of(bwrap) else []),
        # --die-with-parent follows the thread that starts it, which is the event loop's.
        *("--die-with-parent", "--new-session", "--as-pid-1"),
        *("--proc", "/proc", "--dev", "/dev"),
        *(*size, "--tmpfs", "/dev/shm", "--remount-ro", "/dev"),
    ]
    for name, path in mounts.items():
        host.check_reachable(path)
        arguments += ["--ro-bind", str(path), f"{MOUNTS}/{name}"]
    return arguments


def _size(bwrap: str, size: int) -> list[str]:
    """Older releases lack the option. The guest watches the disk limit in any case."""
    return ["--size", str(size)] if "--size" in _options_of(bwrap) else []


@cache
def _options_of(bwrap: str) -> frozenset[str]:
    usage = subprocess.run([bwrap, "--help"], capture_output=True, text=True, check=False).stdout
    return frozenset(re.findall(r"--[a-z-]+", usage))


def kernel_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def has_overlay() -> bool:
    """An overlay needs extended attributes, which a user's files in memory have since 6.6."""
    return kernel_version() >= (6, 6)
