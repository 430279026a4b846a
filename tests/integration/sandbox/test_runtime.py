"""The Python, the Node and the agents that are brought to a sandbox, whatever it is built for."""

import asyncio
import json
import os
import shutil
import socket
import struct
import subprocess
from dataclasses import replace

import pytest
from support import require, write

from worktrial import AgentSettings, InputError
from worktrial.agents import packages
from worktrial.agents.platforms import this_host
from worktrial.core import registry
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Platform
from worktrial.sandbox import runtime
from worktrial.sandbox.cache import filled_once

pytestmark = pytest.mark.anyio

OURS = this_host()[1]
OTHER = {"x86_64": "aarch64", "aarch64": "x86_64"}[OURS]
ELF_MACHINES = {62: "x86_64", 183: "aarch64"}
LINUX = Platform("linux", "x86_64", "glibc 2.36", "/x/python3", "3.8", ("bash", "-c"), False)
ARM = replace(LINUX, processor="aarch64")
ALPINE = replace(LINUX, libc="musl")
WINDOWS = replace(LINUX, system="windows", libc="", shell=("cmd.exe", "/d", "/s", "/c"))
NO_BASH = replace(LINUX, shell=("sh", "-c"))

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
        wheels := await packages.from_pip(["markupsafe==3.0.2"], platform, print, portable=True),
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


async def test_a_failed_download_is_a_lasting_fault_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKTRIAL_CACHE", str(tmp_path))
    for name in ("no_proxy", "NO_PROXY", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hush@127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(Fault, match=r"cannot download python .* from conda-forge") as caught:
            await runtime.portable_python(OURS, print)
    assert (caught.value.kind, caught.value.lasting) == ("sandbox", True)
    assert "hush" not in str(caught.value)
    assert os.listdir(tmp_path) == []

    with pytest.raises(Fault, match="no python3 to bring to linux on s390x"):
        await runtime.portable_python("s390x", print)


async def test_trials_that_start_together_share_one_download(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKTRIAL_CACHE", str(tmp_path))
    filled = []

    async def fill(folder):
        filled.append(folder)
        await asyncio.sleep(0)

    folders = await asyncio.gather(*(filled_once("a/b", fill) for _ in range(5)))
    assert (folders, len(filled)) == ([tmp_path / "a/b"] * 5, 1)


def install(harness, platform):
    agent = AgentSettings(harness=harness, command="agent" if harness == "acp" else None)
    return registry.load("harness", harness)(agent).install(print, platform)


@pytest.mark.parametrize(
    ("harness", "platform", "wanted"),
    [
        ("claude-code", ARM, ["@anthropic-ai/claude-code-linux-arm64"]),
        ("claude-code", ALPINE, ["@anthropic-ai/claude-code-linux-x64-musl"]),
        ("claude-code", WINDOWS, ["@anthropic-ai/claude-code-win32-x64"]),
        ("opencode", ARM, ["opencode-linux-arm64", "@vscode/ripgrep-linux-arm64"]),
        ("opencode", ALPINE, ["opencode-linux-x64-musl", "@vscode/ripgrep-linux-x64"]),
        ("opencode", WINDOWS, ["opencode-windows-x64", "@vscode/ripgrep-win32-x64"]),
    ],
)
async def test_which_build_is_asked_for(tmp_path, monkeypatch, harness, platform, wanted):
    npm = f'#!/bin/sh\necho 11.0.0; for last; do :; done; echo "\\"$last\\"" >> {tmp_path}/asked\n'
    (write(tmp_path, {"bin/npm": npm}) / "bin/npm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin")
    monkeypatch.setenv("WORKTRIAL_CACHE", str(tmp_path / "cache"))
    await install(harness, platform)
    asked = map(json.loads, (tmp_path / "asked").read_text().splitlines())
    assert [each.rpartition("@")[0] for each in asked if each != "--version"] == wanted


@pytest.mark.parametrize(
    ("harness", "platform", "problem"),
    [
        ("codex", replace(LINUX, processor="riscv64"), "cannot run on linux with riscv64"),
        ("opencode", replace(LINUX, system="freebsd14"), "cannot run on freebsd14"),
        ("mini-swe-agent", WINDOWS, "cannot run on windows"),
        ("mini-swe-agent", replace(LINUX, system="darwin"), "Linux alone"),
        ("acp", WINDOWS, "cannot run on windows"),
        ("acp", NO_BASH, "needs bash"),
        ("claude-code", NO_BASH, "needs bash"),
        ("gemini-cli", NO_BASH, "needs bash"),
    ],
)
async def test_a_platform_that_cannot_be_served_is_refused(harness, platform, problem):
    with pytest.raises(InputError, match=problem):
        await install(harness, platform)
