import contextlib

from support.rigs import Rig

HEAVY = False


@contextlib.contextmanager
def start(folder):
    yield Rig({"sandbox": "process"})
