import contextlib

from rigs import Rig

HEAVY = False


@contextlib.contextmanager
def start(folder):
    yield Rig({"sandbox": "process"})
