import asyncio
import contextlib

from support import require
from support.rigs import Rig

from worktrial.runner.machine import why_no_sandbox

HEAVY = False


@contextlib.contextmanager
def start(folder):
    why = asyncio.run(why_no_sandbox("local"))
    require(why is None, f"the local sandbox cannot run here: {why}")
    yield Rig({"sandbox": "local"})
