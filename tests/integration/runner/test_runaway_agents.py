"""An agent that knows no bounds ends its own trial, and no other."""

import pytest
from support import SOLVE, by, command

from worktrial.core.sandbox import Command, MachineSpec
from worktrial.core.settings import Limits
from worktrial.sandbox import client
from worktrial.sandbox.local import LocalProvider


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
