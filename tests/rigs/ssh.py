import contextlib
import os
import shutil

import sshd
from support import require

from rigs import Rig

HEAVY = True


def require_programs():
    found = os.path.exists(sshd.SSHD) and all(map(shutil.which, ("ssh", "bwrap")))
    require(found, "needs openssh-server, openssh-client and bubblewrap: make setup-real")


@contextlib.contextmanager
def pool(folder, count, **options):
    """Yields the sandbox's settings, and its servers."""
    require_programs()
    client, servers = sshd.Client(folder), []
    try:
        for number in range(count):
            servers.append(sshd.Server(folder / str(number), client, **options))
            client.trust(servers[-1].start())
        hosts = [server.address for server in servers]
        yield {"provider": "ssh", "hosts": hosts, "ssh_config": str(client.config)}, servers
    finally:
        for server in servers:
            server.stop()


def trial_folders(servers):
    return [folder for server in servers for folder in server.trial_folders()]


@contextlib.contextmanager
def start(folder):
    with pool(folder, 3) as (sandbox, servers):
        # Plain ssh cannot close a network, so it takes only trials that are allowed one.
        settings = {"sandbox": sandbox, "network": "public"}
        yield Rig(settings, leftovers=lambda: trial_folders(servers))
