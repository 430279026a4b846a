"""Network namespaces that a test makes for itself, with no route to anything else."""

import contextlib
import os
import shutil
import subprocess

from support import require


class OwnNetwork:
    """With its own mounts too, so that it can have its own /etc/hosts."""

    def __init__(self, pid, stack):
        self.pid = pid
        self.prefix = ["nsenter", f"--target={pid}", "--net", "--mount", "--wd=."]
        self._stack = stack

    def sh(self, script):
        subprocess.run([*self.prefix, "sh", "-ec", script], check=True)

    def start(self, *argv, **options):
        """A server, which is killed when the namespace is left."""
        env = {"PATH": os.environ["PATH"]}
        server = subprocess.Popen([*self.prefix, *map(str, argv)], env=env, **options)
        self._stack.callback(server.wait)
        self._stack.callback(server.kill)
        return server


@contextlib.contextmanager
def own_network():
    require(os.geteuid() == 0 and shutil.which("ip"), "needs root and iproute2")
    argv = ["unshare", "--net", "--mount", "sh", "-ec", "ip link set lo up; echo; exec cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"\n"
        with contextlib.ExitStack() as stack:
            yield OwnNetwork(holder.pid, stack)
