"""The Python, the Node and the agents that are brought to a sandbox, whatever it is built for."""

import asyncio
import json
import os
import socket
from dataclasses import replace

import pytest
from support import write
from support.runtimes import LINUX, OURS

from worktrial import AgentSettings, InputError
from worktrial.core import registry
from worktrial.core.cache import installed_once
from worktrial.core.errors import Fault
from worktrial.sandbox import runtime

pytestmark = pytest.mark.anyio
ARM = replace(LINUX, processor="aarch64")
ALPINE = replace(LINUX, libc="musl")
WINDOWS = replace(LINUX, system="windows", libc="", shell=("cmd.exe", "/d", "/s", "/c"))
NO_BASH = replace(LINUX, shell=("sh", "-c"))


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

    folders = await asyncio.gather(*(installed_once("a/b", fill) for _ in range(5)))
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
