import contextlib
import shutil

from support import require
from support.conda_forge import from_conda_forge
from support.rigs import Rig
from system.ssh import sshd

HEAVY = True


def server_program():
    """Not Debian's, whose installation opens port 22 on a developer's machine."""
    require(shutil.which("ssh") and shutil.which("bwrap"), "needs openssh-client and bubblewrap")
    return from_conda_forge("openssh", "openssh 10.*") / "bin/sshd"


@contextlib.contextmanager
def pool(folder, count, **options):
    """Yields the sandbox's settings, and its servers."""
    program, client, servers = server_program(), sshd.Client(folder), []
    try:
        for number in range(count):
            servers.append(sshd.Server(program, folder / str(number), client, **options))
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
