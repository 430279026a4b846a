"""What `local` keeps from an agent."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import (
    ANSWER,
    SOLVE,
    Project,
    by,
    command,
    processes,
    require,
    unique_sleep,
    wait_until,
    write,
)

from worktrial.sandbox.local_diagnosis import diagnose


def test_the_agent_sees_nothing_of_the_host(project, server):
    project.task()
    project.env["HOST_SECRET"] = "leaked-value"
    probes = {
        "environment": "env; cat /proc/*/environ",
        "processes": "cat /proc/[0-9]*/cmdline",
        "folders": f"ls -d {Path.home()}/.[a-z]* {project.root} /etc/shadow /usr/src",
        "interfaces": "tail -n +3 /proc/net/dev | cut -d: -f1",
        "host port": f"echo > /dev/tcp/127.0.0.1/{server.port} && echo connected",
        "writing": "touch /usr/bin/x /usr/x /dev/x && echo wrote; mv /usr /was && echo moved",
        "user": "id -u; grep -E 'CapEff|NoNewPrivs' /proc/self/status",
    }
    rows = project.run(*(command(script, name) for name, script in probes.items()))
    seen = {name: project.stdout_of(row) for name, row in by("system", rows).items()}
    assert "WORKTRIAL_TIME_LIMIT" in seen["environment"]
    assert "leaked-value" not in seen["environment"]
    assert "cat" in seen["processes"] or "python3" in seen["processes"]
    assert "experiment.yaml" not in seen["processes"]
    assert seen["folders"] == seen["host port"] == seen["writing"] == ""
    assert "lo" in seen["interfaces"].split()
    assert "eth0" not in seen["interfaces"]
    assert seen["user"].split() == ["1000", "CapEff:", "0" * 16, "NoNewPrivs:", "1"]


def test_the_agent_is_not_root_on_the_host_either(project):
    project.task()
    sleep = unique_sleep()
    project.experiment(command(sleep))
    runner = project.start("run", "experiment.yaml")
    try:
        wait_until(lambda: any(line == sleep for _, line in processes().values()))
        pid = next(pid for pid, (_, line) in processes().items() if line == sleep)
        status = Path(f"/proc/{pid}/status").read_text().splitlines()
        assert "0" not in next(line for line in status if line.startswith("Uid:")).split()
    finally:
        runner.kill()
        runner.communicate()


@pytest.fixture
def under_usr(bubblewrap):
    require(os.access("/usr/local/share", os.W_OK), "needs to write in /usr/local/share")
    folder = Path(tempfile.mkdtemp(prefix="worktrial-test-", dir="/usr/local/share"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("layout", ["plain", "repository", "linked", "closed"])
def test_answers_under_a_mounted_folder_stay_unseen(under_usr, files, layout):
    write(under_usr, {"public.txt": "in plain sight"})
    project = files if layout == "linked" else Project(under_usr / "project")
    task = project.task()
    project.task("filtered-out")
    if layout == "linked":
        shutil.move(task / "reference", under_usr / "answers")
        (task / "reference").symlink_to(under_usr / "answers")
    if layout == "repository":
        subprocess.run(["git", "init", "-q", project.root], check=True)
        write(project.root, {".git/history": ANSWER, "notes.md": ANSWER})
    if layout == "closed":
        project.root.chmod(0o700)
    project.cli("run", "--tasks", "tasks", "--agent", "oracle", "--out", "runs/earlier")
    search = command(f"grep -rhsE 'plain sight|the-answer-is-[0-9]+' {under_usr}", "search")
    rows = project.run("oracle", search, concurrency=1, flags=["--only-task", "sum"])
    assert project.stdout_of(by("system", rows)["search"]) == "in plain sight\n"


def test_worktrials_own_answers_stay_unseen_when_it_is_installed_under_usr(under_usr, project):
    import worktrial

    shutil.copytree(Path(worktrial.__file__).parent, under_usr / "worktrial")
    write(under_usr, {"public.txt": ""})
    project.env["PYTHONPATH"] = str(under_usr)
    project.task()
    (row,) = project.run(command(f"find {under_usr} -type f"))
    assert project.stdout_of(row) == f"{under_usr}/public.txt\n"


@pytest.mark.parametrize(
    "sabotage",
    [
        "for signal in KILL STOP TERM INT SEGV; do kill -$signal 1; done",
        "kill -9 -1",
        "prlimit --pid 1 --nofile=0 --as=1 --cpu=0 --nproc=0",
        "echo junk > /proc/1/fd/1; echo junk > /proc/1/mem",
        "chmod 000 /workspace/output/answer.txt /workspace/output /workspace /",
        "mv /usr /lib /bin /etc /tmp",
    ],
)
def test_an_agent_cannot_turn_its_trial_into_a_fault(project, sabotage):
    project.task()
    (row,) = project.run(command(f"{SOLVE}; {sabotage}"))
    assert (row["score"], row["fault"], row["tries"]) == (1, None, 1)


@pytest.mark.parametrize("sandbox", ["local", "process"])
def test_an_agent_ignores_no_signal_because_the_runner_does(project, sandbox):
    project.task()
    # As under nohup, or in a shell's background.
    project.prefix = ["sh", "-c", 'trap "" HUP INT QUIT TERM USR1 TSTP; exec "$@"', "sh"]
    (row,) = project.run(command("grep SigIgn /proc/self/status"), sandbox=sandbox)
    assert int(project.stdout_of(row).split()[1], 16) % 2**31 == 0


@pytest.mark.parametrize(
    ("marks", "mend"),
    [
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, "apparmor_parser"),
        ({"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, "unprivileged_userns_clone=1"),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "max_user_namespaces=15000"),
        ({".dockerenv": ""}, "seccomp=unconfined"),
        ({}, "bwrap --unshare-all"),
    ],
)
def test_each_cause_of_failure_has_its_mend(tmp_path, bubblewrap, marks, mend):
    explanation = diagnose("bwrap: setting up uid map: Permission denied", write(tmp_path, marks))
    assert "Permission denied" in explanation
    assert mend in explanation


def test_a_sandbox_that_was_killed_is_not_blamed_on_the_host(tmp_path, bubblewrap):
    failure = "the sandbox ended unexpectedly: exit status -9"
    assert diagnose(failure, write(tmp_path, {".dockerenv": ""})).endswith("Try again.")
