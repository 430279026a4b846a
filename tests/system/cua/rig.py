"""The real cua-computer-server on an X server, in namespaces of their own.

One port of this host's loopback leads to the server, and nothing leads out.
"""

import contextlib
import fcntl
import http.client
import os
import shutil
import socket
import subprocess
import sys

from support import require, wait_until
from support.conda_forge import from_conda_forge
from support.rigs import Rig

from worktrial.core.places import cache_folder, remove_tree

HEAVY = True
SCREEN = (800, 600)
# What the server needs to start. It does without its browser, its MCP server and Android's gRPC.
# Later releases of pydantic are built for a Windows library that Debian's Wine lacks.
_PACKAGES = """
cua-computer-server==0.3.46 cua-core==0.3.2 fastapi==0.129.2 starlette==0.52.1 uvicorn==0.58.0
websockets==17.4 pydantic==2.7.1 pydantic-core==2.18.2 pynput==1.8.2 python-xlib==0.33
pillow==13.0.0 aiohttp==3.14.5 aiohappyeyeballs==2.7.1 aiosignal==1.4.0 annotated-doc==0.0.7
annotated-types==0.8.0 anyio==4.16.0 attrs==26.1.0 certifi==2026.10.19.post1 click==8.5.1
charset-normalizer==3.5.3 distro==1.9.0 frozenlist==1.8.0 h11==0.16.0 idna==3.22 multidict==7.3.0
posthog==8.20.1 propcache==0.5.4 requests==2.34.2 six==1.17.0 typing-extensions==4.16.0
typing-inspection==0.4.5 urllib3==2.8.1 yarl==1.25.1
"""
_SERVE = """
import os, sys
sys.path.insert(0, sys.argv.pop(1))
if os.name == "nt":
    sys.modules["_wmi"] = None  # Wine's would end the process, and Python can do without.
    del os.environ["TMPDIR"]  # It is for Wine itself.
from computer_server.cli import main
main()
"""
# The shell is process 1. When its input closes it ends, and so does all else in the namespace.
_SUPERVISOR = """
ip link set lo up
"$1" -I -c "$2" "$3" </dev/null &
Xvfb -displayfd 1 -screen 0 "$4" -nolisten tcp -nolisten unix -noreset </dev/null | {
    read number
    shift 4
    export DISPLAY=:$number
    openbox --sm-disable </dev/null &
    : | "$@" 2>&1 | cat
} &
read _
"""
_RELAY = """
import asyncio, contextlib, socket, sys
async def carry(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(2**18):
            writer.write(data)
            await writer.drain()
async def join(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", 5000)
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))
async def main():
    listener = socket.socket(fileno=int(sys.argv[1]))
    await (await asyncio.start_server(join, sock=listener)).serve_forever()
asyncio.run(main())
"""


@contextlib.contextmanager
def start(folder):
    for name in ("home", "tmp"):
        (folder / name).mkdir()
    env = {"HOME": str(folder / "home"), "TMPDIR": str(folder / "tmp")}
    with machine(folder, [linux_python()], packages("linux"), env) as address:
        settings = {"sandbox": {"provider": "cua", "hosts": [address]}}
        yield Rig(settings, leftovers=lambda: leftovers(folder / "home", folder / "tmp"))


def leftovers(home, temporary):
    return sorted([*home.glob(".worktrial-cua/*"), *temporary.glob("worktrial-*")])


def linux_python():
    return from_conda_forge("cua-python", "python=3.12", "pip") / "bin/python"


def packages(system, *options):
    """Returns the folder. `options` are for pip."""
    python, folder = linux_python(), cache_folder() / "test-programs" / f"cua-server-{system}"
    done = folder / ".installed"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists() or done.read_text() != _PACKAGES:
            remove_tree(folder)
            pip = [python, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
            pip += ["--only-binary", ":all:", "--target", folder, *options]
            subprocess.run([*pip, *_PACKAGES.split()], check=True)
            done.write_text(_PACKAGES)
    return folder


@contextlib.contextmanager
def machine(folder, python, site, env):
    """Yields the server's address, once it answers. `python` is a command line."""
    able = os.geteuid() == 0 and all(map(shutil.which, ("Xvfb", "openbox", "ip")))
    require(able, "needs root, Xvfb, openbox and iproute2")
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", "CUA_TELEMETRY": "0", **env}
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "log").open("w") as log:
        argv = [
            *("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
            *("sh", "-c", _SUPERVISOR, "sh", sys.executable, _RELAY, str(listener.fileno())),
            "{}x{}x24".format(*SCREEN),
            *(*python, "-I", "-c", _SERVE, site, "--host", "127.0.0.1", "--port", "5000"),
        ]
        options = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "cwd": folder}
        with subprocess.Popen(
            argv, env=env, pass_fds=[listener.fileno()], start_new_session=True, **options
        ):
            address = "{}:{}".format(*listener.getsockname())
            try:
                wait_until(lambda: _answers(address), 240)
            except AssertionError:
                raise AssertionError((folder / "log").read_text()[-3000:]) from None
            yield address


def _answers(address):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=10)) as connection:
        try:
            connection.request("GET", "/status")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
