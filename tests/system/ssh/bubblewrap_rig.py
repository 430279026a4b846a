import contextlib

from support.rigs import Rig
from system.ssh import rig as ssh

HEAVY = True


@contextlib.contextmanager
def start(folder):
    with ssh.pool(folder, 3) as (sandbox, servers):
        settings = {"sandbox": sandbox | {"bubblewrap": True}}
        yield Rig(settings, leftovers=lambda: ssh.trial_folders(servers))
