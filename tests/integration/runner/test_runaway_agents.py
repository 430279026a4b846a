"""An agent that knows no bounds ends its own trial, and no other."""

import pytest
from support import SOLVE, by, command

from worktrial.core.sandbox import Command, MachineSpec
from worktrial.core.settings import Limits
from worktrial.core.units import MB
from worktrial.sandbox import client
from worktrial.sandbox.local import LocalProvider

# The runner's own peak, without that of the sandboxes below it.
MEASURED = """
import atexit, re, sys
from worktrial.cli.app import main
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""


def peak_memory(project, *agents, **settings):
    project.experiment(*agents, **settings)
    ended = project.cli("run", "experiment.yaml", launcher=("-c", MEASURED))
    return int(ended.stderr.split()[-1]) * 1024


@pytest.mark.parametrize(
    ("excess", "limits", "stop"),
    [
        ("sleep 1000", {"time": "2s"}, "time_limit"),
        ("exit 3", {}, "crashed"),
        ("kill -SEGV $$", {}, "crashed"),
        ("while :; do sleep 1000 & done", {"processes": 50}, "process_limit"),
        (
            'python3 -c \'x = b"x" * 2**29; input(); __import__("time").sleep(99)\'',
            {"memory": "100MB"},
            "memory_limit",
        ),
        (
            "mkdir /tmp/d; cd /tmp/d; seq 99999 | xargs touch; sleep 99",
            {"disk": "5MB"},
            "disk_limit",
        ),
    ],
)
def test_an_agent_that_is_stopped_is_graded_on_what_it_left(project, excess, limits, stop):
    project.task(limits=limits)
    (row,) = project.run(command(f"{SOLVE}; {excess}"))
    assert (row["stop"], row["score"], row["fault"], row["tries"]) == (stop, 1, None, 1)


@pytest.mark.anyio
async def test_processes_are_counted_while_the_survey_is_held_up(bubblewrap, monkeypatch):
    """As it is when the processes that it looks into hold their own locks."""
    looks, hangs = b"self._enforce(limits)", b"time.sleep(1000     )"
    source = client.guest_source()
    assert looks in source
    monkeypatch.setattr(client, "guest_source", lambda _: source.replace(looks, hangs))
    async with client.open_sandbox(LocalProvider(), MachineSpec(Limits(processes=20))) as sandbox:
        crowd = "for _ in {1..30}; do sleep 1000 & done; wait"
        ended = await sandbox.run(Command(["bash", "-c", crowd], timeout=30))
    assert ended.breach == "process_limit"


@pytest.mark.anyio
async def test_a_breach_never_ends_the_command_that_follows_it(bubblewrap):
    async with client.open_sandbox(LocalProvider(), MachineSpec(Limits(processes=20))) as sandbox:
        for _ in range(8):
            crowd = "for _ in {1..60}; do sleep 1000 & done; wait"
            assert (await sandbox.run(Command(["bash", "-c", crowd]))).breach == "process_limit"
            assert (await sandbox.run(Command(["sleep", "0.15"]))).code == 0


def test_an_agent_can_go_on_after_one_of_its_programs_runs_out_of_memory(project):
    project.task(limits={"memory": "100MB"})
    hog = "python3 -c 'import time; x = b\"x\" * 2**29; time.sleep(99)'"
    (row,) = project.run(command(f"{hog} || {SOLVE}"))
    assert (row["stop"], row["score"]) == ("finished", 1)


def test_pipes_and_sparse_files(project):
    project.task()
    rows = project.run(
        command("mkfifo output/answer.txt", "pipe as the answer"),
        command(f"{SOLVE}; mkfifo output/pipe", "pipe beside it"),
        command(f"{SOLVE}; truncate -s 5T output/sparse", "sparse"),
        command(f"{SOLVE}; cd output; seq 50001 | xargs touch", "many"),
    )
    rows = by("system", rows)
    assert [row["score"] for row in rows.values()] == [0, 1, 0, 0]
    assert "is a pipe" in project.reasons(rows["pipe as the answer"])
    assert "it is 5 TB, and the limit is 1 GB" in project.reasons(rows["sparse"])
    assert "more than 50,000 files" in project.reasons(rows["many"])


@pytest.mark.real
def test_the_runners_memory_does_not_follow_an_agent(project):
    project.task()
    calm = peak_memory(project, command(SOLVE, "calm"))
    forks = "import os\nwhile True:\n  try: os.fork()\n  except OSError: pass"
    wild = {
        "lines": ("yes | head -c 1G", "finished", 1),
        "one line": ("head -c 1G /dev/zero >&2", "finished", 1),
        "shell bomb": (":(){ :|:& };:; sleep 99", "process_limit", 1),
        "busy bomb": (f"python3 -c '{forks}'", "process_limit", 1),
        "full disk": ("cat /dev/zero > /tmp/fill", "crashed", 1),
        "large output": ("head -c 900M /dev/urandom > output/large", "finished", 1),
        "sparse": ("truncate -s 100G output/sparse; mkfifo output/pipe", "finished", 0),
        "bystander": ("sleep 3", "finished", 1),
    }
    agents = [command(f"{SOLVE}; {script}", name) for name, (script, _, _) in wild.items()]
    # A thousand busy processes would starve the tests that run beside this one.
    limits = {"disk": "1GB", "processes": 100}
    assert peak_memory(project, *agents, limits=limits) < calm + 40 * MB
    ends = {row["system"]: (row["stop"], row["score"]) for row in project.trials()}
    assert ends == {name: (stop, score) for name, (_, stop, score) in wild.items()}
    assert max(log.stat().st_size for log in project.stored("try-1/std*.log")) < 9 * MB
    project.stored("try-1/submission/large")[0].unlink()
