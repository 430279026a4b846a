"""Real agents, against the scripted model, in sandboxes that lack Python, Node or bash."""

import json
import shutil
import tarfile

import pytest
from support import ANSWER, GRADER, SCRIPT_CHECK, SOLVE, TEXT_CHECK, require, rigs
from support.model_server import MODELS
from support.root_archive import root_archive
from system.agent_clis.helpers import agent_steps, follow, run
from system.builtin_agent.helpers import builtin, call

WHAT_IS_THERE = "echo user=$(id -u) own=$(ls /usr/bin /usr/local/bin | grep -cE '^(python|node)')"


@rigs.on("docker")
@pytest.mark.parametrize(
    ("harness", "api"),
    [("claude-code", "messages"), ("gemini-cli", "gemini"), ("codex", "responses")],
)
def test_an_agent_cli_solves_a_task_as_root_in_a_bare_image(rigged, server, harness, api):
    # With an allow-list, the proxy's variables are set. The gateway must be reached without it.
    rigged.task(
        image=str(root_archive(with_python=False)),
        network=["allowed.invalid"],
        files={"grader/grade.py": GRADER},
        checks=[SCRIPT_CHECK],
    )
    follow(server, harness, {"shell": f"{WHAT_IS_THERE}; {SOLVE}; submit"})
    agent = {"harness": harness, "feedback": "none", **server.settings(MODELS[api])}
    row = run(rigged, agent, time="5m")
    assert (row["score"], row["stop"], row["tokens"]) == (1, "finished", 2 * 3200)
    seen = agent_steps(rigged, row)[0]["observations"][0]["content"]
    assert "user=0 own=0" in seen
    assert "Submission 1 of 10 received." in seen


@pytest.fixture
def busybox(tmp_path):
    """A root as Alpine's is: no glibc and no bash."""
    require(program := shutil.which("busybox"), "busybox-static is not installed")
    with tarfile.open(archive := tmp_path / "busybox.tar", "w") as tar:
        tar.add(program, "bin/busybox")
        for name in ("sh", "env", "chmod", "ls", "cat"):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
    return str(archive)


@rigs.on("docker")
def test_bridges_and_graders_need_neither_glibc_nor_bash(rigged, server, busybox):
    files = {
        "grader/grade.py": GRADER,
        "grader/tests.py": "from fees import FEE\ndef test_it(): assert FEE == 2\n",
        "reference/cases/a.in": "same\n",
        "reference/cases/a.out": "same\n",
    }
    tests = [{"type": "tests", "module": "fees.py"}, {"type": "tests", "run": "cat"}]
    rigged.task(image=busybox, files=files, checks=[TEXT_CHECK, SCRIPT_CHECK, *tests])
    server.follow(
        [
            call("write_text", path="output/fees.py", content="FEE = 2"),
            call("pty_start"),
            {"shell": f"{SOLVE}; submit"},
            {"say": "Done."},
        ]
    )
    row = run(rigged, builtin(server) | {"feedback": "none"}, time="5m")
    assert (row["score"], row["stop"]) == (1, "finished"), rigged.reasons(row)
    seen = json.dumps([step["observations"] for step in agent_steps(rigged, row)])
    assert ("cols: 80" in seen, "Submission 1 of 10 received." in seen) == (True, True), seen
    assert b"in a new sh," in server.requests[0][2]


@rigs.on("wine")
def test_the_shell_bridge_and_submit_work_on_windows(rigged, server):
    rigged.task(os="windows", network="public")
    server.follow(
        [
            call("write_text", path="new\\folder\\a.txt", content=ANSWER),
            {"shell": "copy new\\folder\\a.txt output\\answer.txt && submit"},
            {"say": "Done."},
        ]
    )
    row = run(rigged, builtin(server) | {"feedback": "none"}, time="5m")
    assert (row["score"], row["stop"]) == (1, "finished"), rigged.reasons(row)
    seen = agent_steps(rigged, row)[1]["observations"][0]["content"]
    assert "Submission 1 of 10 received." in seen
    offered = server.requests[0][2]
    assert (b"in a new cmd.exe," in offered, b"pty_start" in offered) == (True, False)
