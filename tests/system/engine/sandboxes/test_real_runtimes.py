"""The real Python and Node that are brought to a sandbox run there, whatever its system."""

import os
import shutil
import struct
import subprocess
from dataclasses import replace

import pytest
from support import require
from support.runtimes import LINUX, OURS

from worktrial.contrib.agent_clis import packages
from worktrial.plugins.sandboxes import from_pip
from worktrial.sandbox import runtime
from worktrial.sandbox.runtime import this_host

pytestmark = [pytest.mark.anyio, pytest.mark.suite("agent_clis")]

OTHER = {"x86_64": "aarch64", "aarch64": "x86_64"}[OURS]
ELF_MACHINES = {62: "x86_64", 183: "aarch64"}

PYTHON_AT_WORK = """
import bz2, ctypes, decimal, lzma, pty, sqlite3, ssl, subprocess, sys, uuid, xml.etree.ElementTree
assert ctypes.CDLL(None).getpid() > 0
subprocess.run([sys.executable, "-c", "import zlib; print('東京', zlib.crc32(b'a'))"], check=True)
"""
NODE_AT_WORK = """
const crc = require("zlib").crc32("a");
process.stdout.write(require("child_process").execSync(`echo 東京 ${crc}`));
"""


def built_for(folder):
    """The processors of all the Linux programs and libraries in it."""
    found = set()
    for path in filter(os.path.isfile, folder.rglob("*")):
        with path.open("rb") as file:
            if (header := file.read(20)).startswith(b"\x7fELF"):
                found.add(ELF_MACHINES[struct.unpack_from("<H", header, 18)[0]])
    return found


def in_root(system, folder, *argv):
    """With the folder read-only at an awkward path, and with no variables."""
    require(shutil.which("busybox"), "busybox-static is not installed")
    shell = ["--ro-bind", shutil.which("busybox"), "/bin/sh"]
    glibc = [word for path in ("/lib", "/lib64") for word in ("--ro-bind-try", path, path)]
    old = ["--ro-bind", "/dev/null", "/lib64/ld-2.17.so"]
    for loader in ("/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"):
        old += ["--ro-bind", "/dev/null", loader]
    root = {"glibc": glibc, "no glibc": [], "old glibc": old}[system]
    command = ["bwrap", "--unshare-all", "--clearenv", "--proc", "/proc", *shell, *root]
    command += ["--ro-bind", folder, "/a b/$c", f"/a b/$c/bin/{argv[0]}", *argv[1:]]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    return ended


@pytest.mark.real
@pytest.mark.parametrize("system", ["glibc", "no glibc", "old glibc"])
@pytest.mark.parametrize(
    ("bring", "argv"),
    [
        (runtime.portable_python, ["python3", "-c", PYTHON_AT_WORK]),
        (runtime.portable_node, ["node", "-e", NODE_AT_WORK]),
    ],
    ids=["python", "node"],
)
async def test_it_runs_at_any_path_of_any_linux(bubblewrap, system, bring, argv):
    folder = await bring(OURS, print)
    assert os.listdir(folder / "bin") == [argv[0]]
    assert not any(path.is_symlink() for path in folder.rglob("*"))
    assert in_root(system, folder, *argv).stdout == "東京 3904355907\n"


@pytest.mark.real
async def test_a_copy_of_the_python_compiles_nothing(bubblewrap, tmp_path):
    folder = await runtime.portable_python(OURS, print)
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)
    heard = in_root("glibc", copy, "python3", "-v", "-c", "import json, subprocess").stderr
    sources = [line for line in heard.splitlines() if line.startswith("# code object from")]
    assert len(sources) > 10
    assert [line for line in sources if not line.endswith(".pyc'")] == []


@pytest.mark.real
async def test_what_arrives_is_built_for_the_sandbox_and_not_the_host():
    platform = replace(LINUX, processor=OTHER)
    ripgrep = f"@vscode/ripgrep-linux-{'arm64' if OTHER == 'aarch64' else 'x64'}"
    folders = [
        await runtime.portable_python(OTHER, print),
        await packages.native_from_npm(ripgrep, "1.18.0", print),
        await packages.from_npm("@lydell/node-pty", "1.1.0", platform, print),
        wheels := await from_pip(["markupsafe==3.0.2"], platform, print, portable=True),
    ]
    assert list(map(built_for, folders)) == [{OTHER}] * 4
    assert list(wheels.glob("markupsafe/__pycache__/*.cpython-312.pyc"))
    # The cache keeps them apart from the host's own.
    ours = replace(LINUX, processor=OURS)
    assert built_for(await packages.from_npm("@lydell/node-pty", "1.1.0", ours, print)) == {OURS}


@pytest.mark.real
async def test_a_host_needs_no_npm_and_a_copy_of_a_package_still_runs(tmp_path, monkeypatch):
    node = await runtime.portable_node(OURS, print)
    whole = await runtime.ordinary(runtime.NODE, *this_host(), print)
    shutil.copytree(whole, tmp_path / "cache/runtimes" / whole.name, symlinks=True)
    monkeypatch.setenv("WORKTRIAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    folder = await packages.from_npm("semver", "7.6.3", replace(LINUX, processor=OURS), print)

    copy = shutil.copytree(folder, tmp_path / "co py")  # This follows links, as an upload does.
    argv = [copy / "node_modules/.bin/semver", "--increment", "minor", "1.2.3"]
    assert subprocess.check_output(argv, env={"PATH": f"{node}/bin"}) == b"1.3.0\n"
