"""Killing the runner loses nothing that was finished, and leaves nothing running."""

import asyncio
import signal

import pytest
from support import SOLVE, command, is_running, unique_sleep, wait_until

from worktrial.sandbox.bootstrap import host_process


def test_what_a_killed_try_spent_is_kept(project, server):
    project.task()
    usage = {"input": 1000, "output": 100}
    sleep = unique_sleep()
    server.follow([{"shell": sleep, "usage": usage}])
    project.experiment(project.looping_agent(server))
    runner = project.start("run", "experiment.yaml")
    wait_until(lambda: is_running(sleep))
    runner.kill()
    runner.communicate()
    assert project.trials()[0]["tokens"] == 1100

    server.follow([{"shell": SOLVE, "usage": usage}, {"say": "Done.", "usage": usage}])
    (row,) = project.run()
    assert (row["score"], row["tries"], row["tokens"]) == (1, 2, 3300)
    assert row["cost_usd"] == pytest.approx(3 * 0.0045)
    assert [attempt["stop"] for attempt in project.show(row)["all_tries"]] == [
        "cancelled",
        "finished",
    ]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_the_run_and_says_how_to_resume(project, sent):
    project.task()
    sleep = unique_sleep()
    project.experiment(command(f"trap '' INT TERM; {sleep}"), repeats=6)
    runner = project.start("run", "experiment.yaml")
    wait_until(lambda: is_running(sleep))
    runner.send_signal(sent)
    _, said = runner.communicate(timeout=30)
    assert runner.returncode == 130
    assert "To resume, run:\n    worktrial run experiment.yaml" in said
    assert "Traceback" not in said
    assert not is_running(sleep)
    rows = project.trials()
    assert {(row["score"], row["fault"], row["status"]) for row in rows} == {
        (None, None, "pending")
    }
    assert rows[0]["stop"] == "cancelled"


def test_a_busy_run_folder_refuses_writers_and_serves_readers(project):
    project.task()
    sleep = unique_sleep()
    project.experiment(command(sleep))
    runner = project.start("run", "experiment.yaml")
    try:
        wait_until(lambda: is_running(sleep))
        for arguments in (("run", "experiment.yaml"), ("regrade", project.out)):
            assert f"(process {runner.pid})" in project.cli(*arguments, status=2).stderr
        assert project.trials()[0]["tries"] == 1
    finally:
        runner.kill()
        runner.communicate()


def test_clean_removes_what_a_killed_run_left_and_nothing_in_use(project, tmp_path_factory):
    project.env["TMPDIR"] = str(scratch := tmp_path_factory.mktemp("scratch"))
    project.task()
    sleep = unique_sleep()
    project.experiment(command(f"setsid {sleep} & wait"), sandbox="process")
    runner = project.start("run", "experiment.yaml")
    wait_until(lambda: is_running(sleep))
    project.cli("clean")
    (in_use,) = scratch.iterdir()
    runner.kill()
    runner.communicate()
    wait_until(lambda: not is_running(sleep), 10)
    assert str(in_use) in project.json("clean")["removed"]
    assert list(scratch.iterdir()) == []


@pytest.mark.anyio
async def test_a_sandbox_that_is_killed_as_it_starts_leaves_no_child():
    sleep = unique_sleep()
    async with host_process(["/bin/sh", "-c", f"{sleep} 2>&- & wait"]) as started:
        wait_until(lambda: is_running(sleep))
        started.process.kill()
    wait_until(lambda: not is_running(sleep), 10)


@pytest.mark.anyio
async def test_a_sandbox_that_is_cancelled_as_it_starts_leaves_no_child():
    async def start():
        async with host_process(["/bin/sh", "-c", f"{sleep} & wait"]):
            pytest.fail("it was cancelled too late")

    sleep = unique_sleep()
    starting = asyncio.create_task(start())
    for _ in range(2):  # The process now exists, and its pipes are not yet connected.
        await asyncio.sleep(0)
    wait_until(lambda: is_running(sleep))
    starting.cancel()
    await asyncio.wait([starting])
    assert starting.cancelled()
    wait_until(lambda: not is_running(sleep), 10)
