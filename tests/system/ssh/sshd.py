"""A real sshd on loopback that passes for a machine, and commands that make such machines.

Each runs in namespaces of its own, with a user and a home that exist only there. Neither it nor
its client reads the host's keys, ssh config or agent.

    python sshd.py create|destroy|list CLOUD_FOLDER SSHD
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

USER = "agent"
HOME = "/srv"  # On the machine. Under /tmp, `bubblewrap: true` would hide it whole.


def make_key(path):
    argv = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path]
    subprocess.run(argv, check=True, env={"PATH": os.defpath})
    return Path(f"{path}.pub").read_text().strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Client:
    """The user's side: a key, known hosts and a config."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.config, self.known_hosts = folder / "ssh_config", folder / "known_hosts"
        self.public_key = folder / "key.pub"
        if not self.public_key.exists():
            make_key(folder / "key")
            self.known_hosts.touch()
            self.config.write_text(
                f"Host *\nUser {USER}\nIdentityFile {folder}/key\nIdentitiesOnly yes\n"
                f"IdentityAgent none\nUserKnownHostsFile {self.known_hosts}\n"
                "GlobalKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256\n"
            )

    def trust(self, server, key=None):
        with self.known_hosts.open("a") as file:
            file.write(f"[127.0.0.1]:{server.port} {key or server.host_key}\n")

    def add_config(self, text):
        """Put first, where it wins."""
        self.config.write_text(f"{text}\n{self.config.read_text()}")


class Server:
    def __init__(
        self, program, folder, client, shell="/bin/bash", path="/usr/bin:/bin", config="", view=()
    ):
        """`config` is more of sshd's, and `view` more arguments for bubblewrap."""
        self.folder, self.home, self.temporary = folder, folder / "home", folder / "tmp"
        for each in (self.home, self.temporary):
            each.mkdir(parents=True)
        self._program, self.host_key = program, make_key(folder / "host_key")
        self.port, self._process, self._view = free_port(), None, view
        (folder / "passwd").write_text(f"{USER}:*:1000:1000::{HOME}:{shell}\n")
        (folder / "sshd_config").write_text(
            f"{config}\nListenAddress 127.0.0.1\nHostKey {folder}/host_key\n"
            f"AuthorizedKeysFile {client.public_key}\nPidFile {folder}/listening\n"
            "PerSourcePenalties no\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n"
            f"KbdInteractiveAuthentication no\nSetEnv TMPDIR={self.temporary} PATH={path}\n"
        )

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self, tied=True):
        """One that is not `tied` outlives this process."""
        for _ in range(5):  # Something else may take the port first.
            if self._listens(tied):
                return self
            self.port = free_port()
        raise AssertionError((self.folder / "log").read_text())

    def _listens(self, tied):
        (self.folder / "listening").unlink(missing_ok=True)
        argv = [
            *("bwrap", "--unshare-user", "--unshare-pid", "--uid", "1000", "--gid", "1000"),
            *("--cap-drop", "ALL", "--dev-bind", "/", "/", "--proc", "/proc"),
            *("--ro-bind", self.folder / "passwd", "/etc/passwd", "--tmpfs", "/etc/ssh"),
            *("--bind", self.home, HOME),
            *(["--die-with-parent"] if tied else []),
            *self._view,
            *(self._program, "-D", "-e", "-f", self.folder / "sshd_config", "-p", str(self.port)),
        ]
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PATH": os.environ["PATH"]},
                start_new_session=True,
            )
        (self.folder / "pid").write_text(str(self._process.pid))
        while self._process.poll() is None and not (self.folder / "listening").exists():
            time.sleep(0.01)
        return self._process.poll() is None

    def stop(self):
        """As a power cut would: every process of the machine ends at once."""
        if self._process and self._process.poll() is None:
            power_off(self.folder)
            self._process.wait()

    def trial_folders(self):
        return sorted(self.temporary.glob("worktrial-trial-*"))


def power_off(folder):
    with contextlib.suppress(OSError, ValueError):
        pid = int((folder / "pid").read_text())
        line = Path(f"/proc/{pid}/cmdline")
        if os.fsencode(folder) in line.read_bytes():  # The number is still that machine's.
            # The namespace's first process takes all the others with it, and then bwrap ends.
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                os.kill(int(child), signal.SIGKILL)
            while line.read_bytes():
                time.sleep(0.01)


def main(verb, cloud, program):
    machines = cloud / "machines"
    if verb == "list":
        print(*(folder.name for folder in machines.glob("*")), sep="\n")
        return
    folder = machines / os.environ["WORKTRIAL_MACHINE"]
    if verb == "create":
        server = Server(program, folder, Client(cloud)).start(tied=False)
        print(f"Created {folder.name}.", server.host_key, server.address, sep="\n")
    else:
        power_off(folder)
        shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
