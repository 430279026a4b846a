"""A small Debian root file system, made once for this machine: no registry is needed."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from support import require

from worktrial.core.places import cache_folder, remove_tree

_NOT_NEEDED = ("./var/cache/apt/archives/*.deb", "./usr/share/doc", "./usr/share/locale", "./dev/*")


def root_archive(with_python=True):
    """A tar file. Without Python it is as bare as the `ubuntu` image."""
    folder = cache_folder() / "test-roots"
    folder.mkdir(parents=True, exist_ok=True)
    archives = [folder / "bookworm-bare.tar", folder / "bookworm-python.tar"]
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not all(archive.exists() for archive in archives):
            require(os.geteuid() == 0 and shutil.which("debootstrap"), "needs root and debootstrap")
            _build(folder / "root", *archives)
    return archives[with_python]


def _build(root, bare, with_python):
    def pack(archive):
        excluded = [f"--exclude={pattern}" for pattern in _NOT_NEEDED]
        _run("tar", "-C", root, *excluded, "-cf", f"{archive}.part", ".")
        Path(f"{archive}.part").rename(archive)

    remove_tree(root)
    # In a mount namespace, so that nothing stays mounted if it is interrupted.
    _run("unshare", "--mount", "debootstrap", "--variant=minbase", "bookworm", root)
    pack(bare)
    install = ("install", "-y", "--no-install-recommends", "python3-pip", "procps")
    _run("chroot", root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", *install)
    pack(with_python)
    remove_tree(root)


def _run(*argv):
    ended = subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout[-2000:] + ended.stderr[-2000:]
