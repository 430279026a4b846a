"""Debian's Docker daemon, in namespaces of its own: it reaches no registry, and ends with us."""

import contextlib
import os
import secrets
import subprocess
import tempfile
from pathlib import Path

from support import require, wait_until
from support.conda_forge import from_conda_forge
from support.rigs import Rig
from support.root_archive import root_archive

from worktrial.core.places import remove_tree

HEAVY = True
DAEMON, CLIENT = "/usr/sbin/dockerd", "/usr/bin/docker"
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# The shell is process 1. When its input closes it ends, and so does all else in the namespace.
_SUPERVISOR = 'ip link set lo up; "$@" </dev/null & read _'


def docker(env, *arguments, check=True):
    """Run the client with a rig's `env`, and return what it prints."""
    argv = [CLIENT, *map(str, arguments)]
    ended = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    assert ended.returncode == 0 or not check, ended.stderr
    return ended.stdout.strip()


@contextlib.contextmanager
def start(folder):
    installed = os.path.exists(DAEMON) and os.path.exists(CLIENT)
    require(os.geteuid() == 0 and installed, "needs root and Debian's docker.io")
    image = root_archive()
    with daemon() as env:

        def leftovers():
            containers = docker(env, "ps", "--all", "--format", "{{.Names}}")
            networks = docker(env, "network", "ls", "-f", "type=custom", "--format", "{{.Name}}")
            return sorted(containers.split() + networks.split())

        yield Rig({"sandbox": "docker"}, env | {"WORKTRIAL_IMAGE": str(image)}, leftovers)


@contextlib.contextmanager
def daemon():
    """Yields the variables that lead a client to it, and to nobody's settings or logins."""
    folder = Path(tempfile.mkdtemp(prefix="dockerd-"))  # Short, for the paths of its sockets.
    group = f"worktrial-test-{secrets.token_hex(4)}"
    try:
        env = _client_variables(folder)
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(
                _command(folder, env["DOCKER_HOST"], group),
                env={"PATH": _SYSTEM_PATH, "HOME": str(folder)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ),
        ):
            try:
                wait_until(lambda: docker(env, "system", "df", check=False), 120)
            except AssertionError:
                raise AssertionError((folder / "log").read_text()[-3000:]) from None
            yield env
    finally:
        remove_tree(folder)
        _remove_control_groups(group)


def _client_variables(folder):
    compose = from_conda_forge("compose", "docker-compose") / "bin/docker-compose"
    for link, target in {
        "bin/docker": CLIENT,
        "config/cli-plugins/docker-compose": compose,
    }.items():
        (folder / link).parent.mkdir(parents=True)
        (folder / link).symlink_to(target)
    return {
        "DOCKER_HOST": f"unix://{folder}/docker.sock",
        "DOCKER_CONFIG": str(folder / "config"),
        "PATH": f"{folder}/bin:{os.environ['PATH']}",
    }


def _command(folder, host, group):
    (folder / "daemon.json").write_text(f'{{"deprecated-key-path": "{folder}/key.json"}}')
    # With a /run of its own, it meets no other daemon's containerd or plugins.
    script = f"mount -t tmpfs run /run; {_SUPERVISOR}"
    return [
        *("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
        *("sh", "-c", script, "sh", DAEMON, "--host", host),
        *("--config-file", folder / "daemon.json", "--pidfile", folder / "pid"),
        *("--data-root", folder / "data", "--exec-root", folder / "x"),
        *("--iptables=false", "--ip6tables=false", "--ip-masq=false", "--cgroup-parent", group),
    ]


def _remove_control_groups(name):
    for parent, _, _ in os.walk("/sys/fs/cgroup", topdown=False):
        if name in Path(parent).parts:
            with contextlib.suppress(OSError):
                os.rmdir(parent)
