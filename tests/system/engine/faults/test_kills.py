"""Killing the runner in any phase loses nothing that was finished."""

import json
import random
import signal
import time

import pytest
from support import (
    GRADER,
    ROOT,
    SOLVE,
    command,
    descendants,
    is_running,
    processes,
    unique_sleep,
    wait_until,
)

KILLER = ROOT / "tests/kill_at_phase.py"  # There, so that it finds `support`.


def last_phase(try_folder):
    return json.loads((try_folder / "phases.jsonl").read_text().splitlines()[-1])["phase"]


@pytest.mark.parametrize("phase", ["provision", "stage", "act", "seal", "grade"])
@pytest.mark.real
def test_kill_9_in_each_phase(project, phase):
    project.script_task("import time; time.sleep(0.6)\n" + GRADER)
    sleep = unique_sleep()
    project.experiment(command(f"(setsid {sleep} &); sleep 0.6; {SOLVE}"), repeats=3, concurrency=1)
    killed = project.cli("run", "experiment.yaml", launcher=(KILLER, phase), status=-signal.SIGKILL)

    orphans = set(map(int, killed.stdout.split()))
    assert orphans or phase == "provision"
    wait_until(lambda: orphans.isdisjoint(processes()) and not is_running(sleep), 10)
    before = project.trials()
    assert [row["score"] for row in before] == [1, None, None]
    assert last_phase(project.stored("try-1", before[1])[0]) == phase
    finished = {p: p.read_bytes() for p in project.stored("**/*", before[0]) if p.is_file()}

    after = project.run()
    assert [row["score"] for row in after] == [1, 1, 1]
    assert [row["tries"] for row in after] == [1, 1 if phase == "grade" else 2, 1]
    assert {p: p.read_bytes() for p in project.stored("**/*", before[0]) if p.is_file()} == finished


@pytest.mark.real
def test_kills_at_random_moments_end_with_each_trial_sealed_and_graded_once(project):
    project.script_task()
    project.experiment("oracle", "noop", repeats=12)
    moments = random.Random(7)
    for _ in range(6):
        runner = project.start("run", "experiment.yaml")
        runner.stderr.readline()
        time.sleep(moments.uniform(0, 0.5))
        orphans = descendants(runner.pid)
        runner.kill()
        runner.communicate()
        wait_until(lambda orphans=orphans: orphans.isdisjoint(processes()), 10)
    rows = project.run()
    assert [row["score"] for row in rows] == [1] * 12 + [0] * 12
    tries = [json.loads(path.read_text()) for path in project.stored("try-*/try.json")]
    assert len(tries) == sum(row["tries"] for row in rows)
    assert sum(attempt["submission"] is not None for attempt in tries) == 24
    assert len(project.stored("grade-*/grade.json")) == 24
