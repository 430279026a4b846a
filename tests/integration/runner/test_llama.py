"""Setting up a local model, where that goes wrong. test_real_model.py has it go right."""

import os
import signal
import subprocess
import sys

import pytest
from support import is_running, unique_sleep, wait_until, write

from worktrial.core.errors import InputError
from worktrial.runner.llama import install
from worktrial.runner.llama.server import serve

HOLD = """
import asyncio, pathlib, sys
from worktrial.runner.llama.install import tethered
async def main():
    async with tethered(sys.argv[1:], pathlib.Path("log")) as process:
        await process.wait()
asyncio.run(main())
"""


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_the_server_ends_however_worktrial_does(tmp_path, blow):
    sleep = unique_sleep()
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, *sleep.split()],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as holder:
        wait_until(lambda: is_running(sleep))
        holder.send_signal(blow)
    wait_until(lambda: not is_running(sleep))


@pytest.mark.anyio
async def test_a_server_that_fails_says_why_and_has_none_of_our_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_API_KEY", "ours")
    program = write(tmp_path, {"server": '#!/bin/sh\necho "bad [$LLAMA_API_KEY]"; exit 3'})
    os.chmod(program := program / "server", 0o755)
    with pytest.raises(InputError, match=r"did not start \(exit status 3\): bad \[\]"):
        async with serve(program, tmp_path / "model.gguf"):
            pass


def test_a_failed_download_is_an_error_that_leaves_nothing_behind(files):
    files.env |= {"WORKTRIAL_CACHE": str(files.root / "cache"), "HF_HUB_OFFLINE": "1"}
    said = files.cli("demo", "--real", status=2).stderr
    assert "(271 MB)" in said and f"cannot get {install.SMALL.repository}" in said
    assert not list((files.root / "cache").iterdir()) and not (files.root / "runs").exists()


@pytest.mark.anyio
async def test_without_the_extra_it_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKTRIAL_CACHE", str(tmp_path))
    monkeypatch.setitem(sys.modules, "gguf", None)
    with pytest.raises(InputError, match=r"pip install .*\[llama\]"):
        await install.install_model(install.SMALL, print)
