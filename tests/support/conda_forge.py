"""Programs from conda-forge that tests need and Debian lacks, installed once for this machine."""

import fcntl
import subprocess
import sys

from worktrial.core.places import cache_folder, remove_tree

# In a process of its own, so that it can be called inside or outside an event loop.
_INSTALL = """
import asyncio, os, sys, rattler
folder, platform, *specs = sys.argv[1:]
async def main():
    target = rattler.Platform(platform) if platform else rattler.Platform.current()
    virtual = [] if platform else rattler.VirtualPackage.detect()
    records = await rattler.solve(
        ["conda-forge"], specs, platforms=[target, "noarch"], virtual_packages=virtual
    )
    await rattler.install(records, folder, platform=target, show_progress=False)
asyncio.run(main())
os._exit(0)
"""


def from_conda_forge(name, *specs, platform=""):
    """Returns the prefix. `platform` is conda's name for another, such as win-64."""
    folder = cache_folder() / "test-programs" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    wanted, done = " ".join((platform, *specs)), folder / ".installed"
    with folder.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists() or done.read_text() != wanted:
            remove_tree(folder)
            subprocess.run([sys.executable, "-c", _INSTALL, folder, platform, *specs], check=True)
            done.write_text(wanted)
    return folder
