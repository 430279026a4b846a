"""A real Ray cluster of two nodes, in network and process namespaces of its own.

The nodes see nothing of the driver's folder, which holds its projects, its cache and its scratch.
To run a command beside such a cluster, with $RAY_ADDRESS set:

    PYTHONPATH=tests python -m system.ray.cluster COMMAND...
"""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from support import NO_DOCKER, Project, descendants, processes, require, wait_until, write

from worktrial.core.units import GB

ADDRESS, CLIENT_ADDRESS = "127.0.0.1:6379", "ray://127.0.0.1:10001"
# Only the head has much memory, and only the worker two processors. Each holds four usual trials.
HEAD = {"cpus": 1, "memory": 8 * GB}
WORKER = {"cpus": 2, "memory": 2 * GB}
RAY = str(Path(sys.executable).with_name("ray"))
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# On a busy host, Ray must neither give up on its own parts nor kill workers for memory.
PATIENT = {"RAY_agent_register_timeout_ms": "300000", "RAY_memory_monitor_refresh_ms": "0"}
PATIENT |= {"RAY_raylet_start_wait_time_s": "300", "PYTHONUNBUFFERED": "1"}
# Without this in its home, the head asks the clouds' metadata addresses, even with usage stats off.
NO_CLOUD = {"ray_bootstrap_config.yaml": "provider: {type: local}\n"}
_OWN_PROCESSES = ("--pid", "--fork", "--kill-child", "--mount-proc")
_BE_A_NODE = 'mount -t tmpfs none "$1" && echo "$2" > /proc/sys/kernel/hostname && exec "${@:3}"'
_PLUGIN = {
    "ray_shed.py": Path(__file__).with_name("ray_shed.py").read_text(),
    "shed-1.dist-info/METADATA": "Name: shed\nVersion: 1\n",
    "shed-1.dist-info/entry_points.txt": "[worktrial.sandboxes]\nshed = ray_shed:Shed\n",
}


class Cluster:
    def __init__(self, folder, holder):
        self.folder, self._holder = folder, holder
        self.token = secrets.token_hex(32)
        self._nodes = {}
        self._started = 0
        self.driver = self._make_home("driver")
        self.plugins = write(folder / "plugins", _PLUGIN)
        self.env = self._env("driver") | {"RAY_ADDRESS": ADDRESS}

    def _make_home(self, name):
        for path in (self.folder / name / part for part in ("", "cache", "tmp")):
            path.mkdir(exist_ok=True)
            path.chmod(0o755)
        return self.folder / name

    def _env(self, name):
        home = self.folder / name
        return {
            "PATH": PATH,
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "WORKTRIAL_CACHE": str(home / "cache"),
            "DOCKER_HOST": NO_DOCKER,
            "PYTHONPATH": str(self.plugins),
            "RAY_TMPDIR": str(self.folder),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "RAY_USAGE_STATS_ENABLED": "0",
        }

    def inside(self, cwd, *argv):
        """The command that runs there. It is the child of the process that this starts."""
        spaces = {"net": "net", "mount": "mnt", "pid": "pid_for_children"}
        flags = [f"--{flag}=/proc/{self._holder.pid}/ns/{name}" for flag, name in spaces.items()]
        return ["nsenter", *flags, "env", "-C", str(cwd), *map(str, argv)]

    def start_node(self, name, cpus, memory, env=None):
        home, self._started = write(self._make_home(name), NO_CLOUD), self._started + 1
        ports = 11000 + 1000 * self._started
        argv = [RAY, "start", "--block", "--node-ip-address=127.0.0.1", "--disable-usage-stats"]
        argv += [f"--num-cpus={cpus}", f"--memory={memory}", "--object-store-memory=200000000"]
        argv += [f"--min-worker-port={ports}", f"--max-worker-port={ports + 999}"]
        argv += ["--num-gpus=0", "--dashboard-agent-listen-port=0"]
        if name == "head":  # A driver must see its node's processes.
            spaces = []
            argv += ["--head", "--include-dashboard=false", "--ray-client-server-port=10001"]
        else:
            spaces = _OWN_PROCESSES
            argv += [f"--address={ADDRESS}"]
        node = ["unshare", "--mount", "--uts", *spaces, "bash", "-c", _BE_A_NODE, "-"]
        with (log := home / "log").open("w") as output:
            self._nodes[name] = process = subprocess.Popen(
                self.inside("/", *node, self.driver, name, *argv),
                env=self._env(name) | PATIENT | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        wait_until(lambda: "--block" in log.read_text() or process.poll() is not None, 300)
        assert process.poll() is None, log.read_text()

    def restore(self):
        """Undo what a test did to the nodes."""
        for name in self._nodes.keys() - {"head", "worker"}:
            self.kill_node(name)
        if "worker" not in self._nodes:
            self.start_node("worker", **WORKER)

    def kill_node(self, name):
        """As a power cut would: its process namespace ends at once."""
        process = self._nodes.pop(name)
        doomed = descendants(process.pid)
        signal_child(process, signal.SIGKILL)
        process.wait()
        wait_until(lambda: doomed.isdisjoint(processes()))

    def find(self, ending, *names):
        """The processes on these nodes, or on any, whose command lines end so."""
        pids = [pid for name in names or self._nodes for pid in descendants(self._nodes[name].pid)]
        table = processes()
        return [pid for pid in pids if pid in table and table[pid][1].endswith(ending)]

    def shipped(self, name):
        return sorted((self.folder / name).glob("cache/shipped/*"))

    def project(self):
        return ClusterProject(self, Path(tempfile.mkdtemp(dir=self.driver)))


def signal_child(process, number):
    """Signal what `Cluster.inside` runs."""
    for pid, (parent, _) in processes().items():
        if parent == process.pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


class ClusterProject(Project):
    """Its commands run beside the cluster."""

    def __init__(self, cluster, root):
        super().__init__(root)
        self._cluster, self.env = cluster, dict(cluster.env)
        self.defaults = {"executor": "ray"}
        self._started = []

    def start(self, *arguments, launcher=("-m", "worktrial")):
        argv = self._cluster.inside(self.root, sys.executable, *launcher, *arguments)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self._started.append(subprocess.Popen(argv, env=self.env, text=True, **pipes))
        return self._started[-1]

    def cli(self, *arguments, status=0, launcher=None):
        return super().cli(*arguments, status=status, launcher=launcher or ("-m", "worktrial"))

    def stop(self):
        for process in self._started:
            if process.poll() is None:
                signal_child(process, signal.SIGKILL)
                process.communicate()


@contextlib.contextmanager
def running():
    require(os.geteuid() == 0, "the test cluster's namespaces need root")
    require(os.path.exists(RAY), "Ray is not installed")
    for program in ("ip", "nsenter", "unshare"):
        require(shutil.which(program, path=PATH), f"{program} is not installed")
    # Ray's sockets need a short path, and the sandboxes' user must be able to pass through.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        # Everything in there ends with this, and this ends when its input does.
        init = ["bash", "-c", "ip link set lo up && echo up && cat; exit"]
        argv = ["unshare", "--net", *_OWN_PROCESSES, *init]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(argv, env={"PATH": PATH}, **pipes) as holder:
            assert holder.stdout.readline() == b"up\n"
            cluster = Cluster(Path(folder), holder)
            cluster.start_node("head", **HEAD)
            cluster.start_node("worker", **WORKER)
            yield cluster


if __name__ == "__main__":
    with running() as started:
        sys.exit(subprocess.call(started.inside(Path.cwd(), *sys.argv[1:]), env=started.env))
