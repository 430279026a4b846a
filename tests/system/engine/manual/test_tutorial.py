"""The tutorial works as it is written, in a real shell."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from support import LONGEST_COMMAND, ROOT

# A block of commands, and the output that the page shows under it, if any.
STEP = re.compile(r"```sh\n([^`]*)```\n(?:\n```text\n([^`]*)```)?")


def run_in_shell(project, commands):
    path = f"{Path(sys.executable).parent}{os.pathsep}{project.env['PATH']}"
    done = subprocess.run(
        ["bash", "-e", "-c", commands],
        cwd=project.root,
        env=project.env | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=LONGEST_COMMAND,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def first_page_of_viewer(project, command):
    with project.start(*shlex.split(command)[1:], "--port", 0, "--no-open") as viewer:
        try:
            address = viewer.stdout.readline().strip()
            assert address, viewer.stderr.read()
            return httpx2.get(address, trust_env=False).text
        finally:
            viewer.kill()


@pytest.mark.real
@pytest.mark.suite("docs")
def test_each_step_of_the_tutorial_prints_what_the_page_shows(project):
    page = (ROOT / "docs/tutorial.md").read_text()
    steps = STEP.findall(page)
    assert len(steps) == page.count("```sh\n")
    assert sum(bool(shown) for _, shown in steps) == page.count("```text\n")
    for commands, shown in steps:
        if commands.startswith("worktrial view"):
            assert "careful" in first_page_of_viewer(project, commands)
            continue
        printed = run_in_shell(project, commands)
        for part in shown.split("..."):
            assert part.strip() in printed
