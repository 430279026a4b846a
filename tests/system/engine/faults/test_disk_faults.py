"""A run folder's disk fills up, turns read-only, tears a record or moves."""

import contextlib
import json
import os
import re
import subprocess

import pytest
from support import ANSWER, GRADER, SCRIPT_CHECK, SOLVE, TEXT_CHECK, command, require, wait_until
from support.warm_start import run_warm

from worktrial.core.errors import InputError
from worktrial.reports.account import account_of
from worktrial.results.index import index_of
from worktrial.store.run import RunFolder

RUN = ("run", "experiment.yaml")

# `make chaos` fills the disk at every page and at every file, and CI at some.
STRIDE = int(os.environ.get("DISK_STRIDE", "7"))
USAGE = {"input": 1000, "output": 100}
STORED_SCORES = [1, 0.75]


def mount(*arguments):
    done = subprocess.run(["mount", *map(str, arguments)], capture_output=True, check=False)
    require(done.returncode == 0, f"cannot mount here: {done.stderr.decode()}")


@contextlib.contextmanager
def mounted(folder, *arguments):
    folder.mkdir(exist_ok=True)
    mount(*arguments, folder)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def read_only(folder):
    return mounted(folder, "--bind", "-o", "ro", folder)


@pytest.mark.parametrize(("option", "unit"), [("size", 4096), ("nr_inodes", 1)])
@pytest.mark.real
def test_a_disk_that_fills_at_any_moment_stops_the_run_and_costs_no_score(
    project, server, option, unit
):
    project.task(files={"grader/grade.py": GRADER}, checks=[TEXT_CHECK, SCRIPT_CHECK])
    work = f"{SOLVE}; mkdir output/more; seq 3000 | tee output/more/numbers"
    server.follow([{"shell": work, "usage": USAGE}, {"say": "Done.", "usage": USAGE}])
    project.experiment(project.looping_agent(server), command(f"seq 3000; {SOLVE}", "loud"))
    disk, stops = project.out.parent, 0
    for room in range(1, 1000, STRIDE):
        server.requests.clear()
        with mounted(disk, "-t", "tmpfs", "-o", f"{option}={room * unit}", "tmpfs"):
            status, _, said = run_warm(RUN, project.root, project.env)
            if status == 0:
                assert [row["score"] for row in project.trials()] == [1, 1]
                break
            stops += 1
            assert "Traceback" not in said and " fault:" not in said, said
            assert re.search(r"error: \S*runs/experiment.*: No space left on device", said), said
            assert status == 1 or not server.requests, said
            mount("-o", "remount,size=16m,nr_inodes=1000", disk)
            rows = project.run()
            assert [(row["score"], row["stop"]) for row in rows] == [(1, "finished")] * 2
            # Every call that reached the server is on the books, if only as an estimate.
            (folder,) = (f for f in RunFolder(project.out).stored_trials().values() if _paid(f))
            spend = folder.state(None).spend
            assert spend.calls >= len(server.requests)
            assert spend.estimated or spend.tokens == 1100 * len(server.requests)
    print(f"\n{option}: {stops} stops")
    assert status == 0 and stops >= 30 // STRIDE


def _paid(folder):
    return folder.state(None).spend.calls > 0


@pytest.mark.parametrize(("part", "status"), [("", 2), ("plans", 2), ("trials", 1)])
@pytest.mark.real
def test_a_read_only_folder_is_named_and_can_still_be_read(project, part, status):
    project.task()
    project.run("oracle")
    with read_only(project.out / part):
        said = project.cli(*RUN, "--repeats", 2, status=status).stderr
        assert re.search(r"error: \S*runs/experiment.*: Read-only file system", said), said
        assert project.trials()[0]["score"] == 1
    assert [row["score"] for row in project.run(flags=["--repeats", 2])] == [1, 1]


@pytest.mark.parametrize("lost", ["try.json", "grade.json"])
@pytest.mark.real
def test_a_run_whose_every_log_is_torn_resumes(old_run, bubblewrap, lost):
    for log in old_run.stored("**/*.jsonl"):
        log.write_bytes(log.read_bytes()[:-9])
    for record in old_run.stored(f"*/{lost}") + old_run.stored("*/trajectory.json"):
        record.unlink()
    assert [row["score"] for row in old_run.trials()] == [None, None]
    rows = old_run.run(flags=["--out", "run"])
    assert [row["score"] for row in rows] == STORED_SCORES
    assert rows[1]["estimated"] == (lost == "try.json")  # Only the call's start is left.
    for row in rows:
        last = old_run.stored("try-*/phases.jsonl", row)[-1].read_text().splitlines()[-1]
        assert json.loads(last)["phase"] == "grade"


@pytest.mark.parametrize("record", ["plan-2.json", "try.json", "grade.json", "snapshot.json"])
@pytest.mark.real
def test_a_torn_record_is_named_and_its_mend_works(old_run, bubblewrap, record):
    torn = max(old_run.out.rglob(record))
    torn.write_bytes(torn.read_bytes()[:50])
    with pytest.raises(InputError, match=f"{record}: damaged .* move it away"):
        old_run.trials()
    torn.unlink()
    assert [row["score"] for row in old_run.run(flags=["--out", "run"])] == STORED_SCORES


@pytest.mark.real
def test_a_run_can_be_read_at_any_moment_and_moved_even_as_it_runs(project):
    project.script_task()
    project.experiment(command(SOLVE), repeats=200, concurrency=2)
    runner, graded = project.start(*RUN), 0
    try:
        wait_until(lambda: project.stored("try-1") or runner.poll() is not None)
        assert runner.poll() is None, runner.stderr.read()
        while graded < 8:
            rows = list(index_of(project.out).trials.results())
            assert {(row.score, row.fault) for row in rows} <= {(1, None), (None, None)}
            earlier, graded = graded, sum(row.score == 1 for row in rows)
            assert graded >= earlier
            account_of(project.out, rows[graded].trial)
            assert runner.poll() is None
        old, project.out = project.out, project.out.rename(project.root / "moved")
        _, said = runner.communicate(timeout=60)
    finally:
        runner.kill()
    assert runner.returncode == 1 and "Traceback" not in said
    assert not old.exists()
    rows = project.run(flags=["--out", "moved", "--repeats", graded + 6])
    assert {row["score"] for row in rows} == {1}
    assert project.stored("try-1/submission/answer.txt", rows[0])[0].read_text() == ANSWER + "\n"
    assert rows[0]["tries"] == 1
