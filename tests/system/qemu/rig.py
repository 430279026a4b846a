import asyncio
import contextlib
import secrets

from support import processes, require
from support.rigs import Rig
from support.root_archive import root_archive

from worktrial.core.cache import make_open_folder
from worktrial.core.places import cache_folder, remove_tree
from worktrial.runner.machine import why_no_sandbox

HEAVY = True


@contextlib.contextmanager
def start(folder):
    why = asyncio.run(why_no_sandbox("qemu"))
    require(why is None, f"the qemu sandbox cannot run here: {why}")
    archive = root_archive()
    # A cache of its own, so that only this rig's machines are found in it. What is installed
    # or built is shared all the same.
    make_open_folder(cache := cache_folder() / f"test-qemu-{secrets.token_hex(4)}")
    for name in ("images", "npm", "pip", "runtimes", "test-roots", "test-programs"):
        make_open_folder(cache_folder() / name)
        (cache / name).symlink_to(cache_folder() / name)

    def leftovers():
        running = [pid for pid, (_, line) in processes().items() if f"{cache}/machines/" in line]
        return sorted(running) + sorted(cache.glob("machines/qemu-*"))

    env = {"WORKTRIAL_IMAGE": str(archive), "WORKTRIAL_CACHE": str(cache)}
    try:
        yield Rig({"sandbox": {"provider": "qemu", "emulate": True}}, env, leftovers)
    finally:
        remove_tree(cache)
