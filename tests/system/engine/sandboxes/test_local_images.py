"""Images as root file systems, and `local` on top of them."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import SOLVE, by, command, require, rigs, write
from support.images import archive, said
from support.root_archive import root_archive
from system.docker.rig import docker

from worktrial.core.cache import make_open_folder
from worktrial.core.environment import Image
from worktrial.core.errors import Fault
from worktrial.core.places import cache_folder
from worktrial.core.sandbox import Command, MachineSpec, RunContext
from worktrial.core.settings import Limits
from worktrial.core.tree import Tree
from worktrial.sandbox import local_layout
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.local import LocalProvider
from worktrial.sandbox.roots import image_cache
from worktrial.sandbox.roots.root import root_of

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def debian(bubblewrap):
    return root_archive()


@pytest.mark.real
@pytest.mark.parametrize("overlay", [True, False], ids=["overlay", "copy"])
async def test_root_changes_its_own_system_and_no_other(debian, monkeypatch, overlay):
    if not overlay:
        monkeypatch.setattr(local_layout, "has_overlay", lambda: False)
    image = Image(archive=debian)
    cached = (await root_of(image, RunContext())).path

    def state():
        return [(path, status.st_ctime_ns) for path, status in image_cache.walk(cached)]

    before = state()
    vandal = """id -u; echo x > /usr/bin/new; echo x >> /etc/passwd; chown 5:5 /etc/passwd
        rm -r /usr/share/perl5; mkdir /usr/share/perl5; sleep 0.5
        ! head -c 20M /dev/zero > /large || echo room; rm /large
        ! mount -t tmpfs a /mnt || echo mounted; ! unshare -U true || echo unshared"""
    assert await said(image, vandal, limits=Limits(disk="10MB")) == "0\n"
    assert await said(image, "[ ! -e /usr/bin/new ]; ls /usr/share/perl5") != ""
    assert state() == before


@pytest.mark.real
def test_limits_hold_and_root_cannot_break_the_guest(project, debian):
    project.task(limits={"processes": 50, "memory": "100MB", "disk": "5MB"})
    hog = "python3 -c 'import time; x = b\"x\" * 2**29; time.sleep(99)'"
    cases = {
        "crowd": ("while :; do sleep 1000 & done", "process_limit"),
        "hog": (hog, "memory_limit"),
        "flood": ("cd /usr; seq 99999 | xargs touch; sleep 99", "disk_limit"),
        "signals": ("for s in KILL STOP TERM INT SEGV; do kill -$s 1; done", "finished"),
        "rlimits": ("prlimit --pid 1 --nofile=0 --as=1 --cpu=0", "crashed"),
        "memory": ("echo junk > /proc/1/fd/1 || echo junk > /proc/1/mem", "crashed"),
        "libraries": (": > /usr/lib/*-gnu/libc.so.6", "finished"),
        "python": ("rm -r /usr/lib/python3* /usr/bin/python3*", "finished"),
    }
    agents = [command(f"{SOLVE}; {script}", name) for name, (script, _) in cases.items()]
    rows = by("system", project.run(*agents, image=str(debian)))
    assert {name: (r["stop"], r["score"], r["tries"]) for name, r in rows.items()} == {
        name: (stop, 1, 1) for name, (_, stop) in cases.items()
    }


@pytest.mark.real
async def test_an_image_without_python_is_lent_one(bubblewrap):
    script = "echo ${PATH##*:}; python3 -c 'print(6 * 7)'"
    last, answer = (await said(Image(archive=root_archive(with_python=False)), script)).split()
    assert (last.startswith("/opt/worktrial/"), answer) == (True, "42")


def wheel(folder):
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / "tally-1.0-py3-none-any.whl", "w") as zipped:
        zipped.writestr("tally.py", "print('tallied')")
        zipped.writestr(
            "tally-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tally\nVersion: 1.0\n"
        )
        zipped.writestr("tally-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        zipped.writestr("tally-1.0.dist-info/RECORD", "")
    return folder


def apt_repository(folder):
    """Its one package makes a user and gives it a folder, as the packages of servers do."""
    control = "Package: ledger\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: x\n"
    files = {
        "DEBIAN/control": control,
        "DEBIAN/postinst": "#!/bin/sh -e\nuseradd -r ledger\nchown ledger: /usr/share/ledger\n",
        "usr/bin/ledger": "#!/bin/sh\ncat /usr/share/ledger/word\n",
        "usr/share/ledger/word": "balanced\n",
    }
    for path, _ in image_cache.walk(source := write(folder / "source", files)):
        path.chmod(0o755)
    subprocess.run(["dpkg-deb", "--build", source, folder / "ledger.deb"], check=True)
    package = Tree.scan(folder).find("ledger.deb")
    index = f"{control}Filename: ./ledger.deb\nSize: {package.size}\nSHA256: {package.sha256}\n"
    return write(folder, {"Packages": index})


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The port of a server with one package for apt and one for pip."""
    folder = apt_repository(tmp_path_factory.mktemp("shop"))
    wheel(folder / "tally")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def shop_only(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PIP_") or "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)


def with_sources(debian, path, port):
    shutil.copyfile(debian, path)
    line = f"deb [trusted=yes] http://127.0.0.1:{port} ./\n".encode()
    with tarfile.open(path, "a") as tar:
        member = tarfile.TarInfo("etc/apt/sources.list")
        member.size = len(line)
        tar.addfile(member, io.BytesIO(line))
    return path


_BUILD_AND_USE = """
import asyncio, os, sys
from pathlib import Path
from worktrial.core.environment import Image
from worktrial.core.sandbox import Command, MachineSpec
from worktrial.sandbox.bootstrap import guest_source
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.local import LocalProvider
async def main():
    image = Image(archive=Path(sys.argv[1]), apt=("ledger",), pip=("tally==1.0",))
    async with open_sandbox(provider, MachineSpec(image=image, keep=True)) as sandbox:
        script = "ledger; python3 -m tally; id -u; echo kept > /etc/mark; chmod 0 /etc/mark"
        print((await sandbox.run(Command(["sh", "-c", script]))).stdout.decode(), end="")
    print(sandbox.machine.kept.enter)
provider, user = LocalProvider(), int(sys.argv[2])
if user:  # Only now, because this Python may lie where that user cannot read.
    import concurrent.futures.thread, encodings.ascii, gzip
    guest_source(True); guest_source(False); os.setgroups([]); os.setgid(user); os.setuid(user)
asyncio.run(main())
"""


@pytest.mark.real
@pytest.mark.parametrize("user", [0, 4217], ids=["root", "ordinary user"])
def test_packages_are_installed_and_no_password_stays(debian, shop, shop_only, empty_cache, user):
    require(os.geteuid() == 0, "needs root, to become another user")
    os.chown(empty_cache, user, user)
    source = with_sources(debian, empty_cache / "debian.tar", shop)
    source.chmod(0o644)
    env = {**os.environ, "PIP_INDEX_URL": f"http://me:made-up-password@127.0.0.1:{shop}/"}
    argv = [sys.executable, "-c", _BUILD_AND_USE, source, str(user)]
    ended = subprocess.run(argv, env=env, cwd="/", capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    *lines, enter = ended.stdout.splitlines()
    assert lines == ["balanced", "tallied", "0"]
    options = {"user": user, "group": user, "cwd": "/", "shell": True}
    assert subprocess.check_output(enter, input=b"cat /etc/mark", **options) == b"kept\n"
    search = ["grep", "-rlF", "made-up-password", empty_cache / "images"]
    assert subprocess.run(search, check=False).returncode == 1


@pytest.mark.real
async def test_pip_reads_the_hosts_folders_and_its_errors_hold_no_password(
    debian, shop, shop_only, tmp_path, monkeypatch
):
    index = f"http://me:made-up-password@127.0.0.1:{shop}/empty"
    (built,) = wheel(tmp_path / "files").iterdir()
    write(tmp_path, {"simple/tally/index.html": f'<a href="../../files/{built.name}">it</a>'})
    settings = f"[global]\nindex-url = {index}\nextra-index-url = file://{tmp_path}/simple\n"
    monkeypatch.setenv("PIP_CONFIG_FILE", str(write(tmp_path, {"pip.conf": settings}) / "pip.conf"))
    # pip takes them in order, so it has read the first by the time that it misses the second.
    with pytest.raises(Fault, match="No matching distribution found for absent") as caught:
        await root_of(Image(archive=debian, pip=("tally", "absent")), RunContext())
    assert caught.value.kind == "task"
    assert "made-up-password" not in str(caught.value)


@pytest.mark.real
async def test_an_agent_installs_with_apt_and_pip(debian, shop):
    async with open_sandbox(LocalProvider(), MachineSpec(image=Image(archive=debian))) as sandbox:
        url = f"http://127.0.0.1:{await sandbox.forward(shop)}"
        script = f"""echo 'deb [trusted=yes] {url} ./' > /etc/apt/sources.list
            (apt-get update; apt-get install -y ledger; pip install -i {url} tally) >&2
            ledger; python3 -m tally"""
        ended = await sandbox.run(Command(["bash", "-ec", script], timeout=200))
    assert ended.stdout == b"balanced\ntallied\n", ended.stderr


@rigs.on("docker")
async def test_names_and_dockerfiles_come_through_docker(rig, empty_cache, tmp_path):
    def built_from(recipe):
        folder = write(
            tmp_path / "context", {"Dockerfile": f"FROM base:1\n{recipe}", "own": "mine"}
        )
        return root_of(Image(context=Tree.scan(folder), dockerfile="Dockerfile"), RunContext())

    before, base = rig.leftovers(), archive(tmp_path / "base.tar").archive
    docker(rig.env, "import", "--change", "ENV FROM_BASE=a=b", base, "base:1")
    named, built = (
        await root_of(Image("base:1"), RunContext()),
        await built_from("ENV PATH=/o\nCOPY own /"),
    )
    assert (named.env["FROM_BASE"], built.env["FROM_BASE"], built.env["PATH"]) == (
        "a=b",
        "a=b",
        "/o",
    )
    assert (built.path / "own").read_text() == "mine"
    assert named.digest != built.digest
    with pytest.raises(Fault, match="not-there") as caught:
        await built_from("COPY not-there /")
    assert caught.value.kind == "task"
    assert rig.leftovers() == before


@pytest.mark.parametrize(
    "on", ["the host's programs", pytest.param("an image", marks=pytest.mark.real)]
)
def test_a_failed_trials_sandbox_is_kept_until_clean(project, request, on):
    image = {"image": str(request.getfixturevalue("debian"))} if on == "an image" else {}
    make_open_folder(images := cache_folder() / "images")
    project.env["WORKTRIAL_CACHE"] = str(empty_cache := request.getfixturevalue("empty_cache"))
    (empty_cache / "images").symlink_to(images)
    project.task()
    clues = "echo here > clue; echo home > ~/clue; chmod 0 clue; rm -f /etc/issue"
    project.experiment(command(SOLVE, "right"), command(clues, "wrong"), **image)
    told = project.cli("run", "experiment.yaml", "--keep").stderr
    (kept,) = empty_cache.glob("machines/*")
    assert f"sh {kept}/enter" in told
    project.cli("run", "experiment.yaml")
    look = b"chmod 600 clue; cat clue ~/clue input/numbers.txt; [ ! -e /etc/issue ]"
    assert subprocess.check_output(["sh", kept / "enter"], input=look) == b"here\nhome\n4000\n217\n"
    assert str(kept) in project.cli("clean", project.out).stdout
    assert not kept.exists()
