"""`--executor ray`, on a real cluster whose nodes see none of the driver's files."""

import contextlib
import json
import os
import random
import signal
from pathlib import Path

import pytest
import yaml
from support import (
    ANSWER,
    GRADER,
    SCRIPT_CHECK,
    SOLVE,
    Project,
    by,
    command,
    descendants,
    is_running,
    processes,
    unique_sleep,
    wait_until,
    write,
)
from support.model_server import REAL_KEY
from system.ray import cluster as ray_cluster
from system.ray.cluster import CLIENT_ADDRESS, signal_child

from worktrial.core.environment import Image
from worktrial.core.places import BUNDLED
from worktrial.core.tree import Tree
from worktrial.core.units import GB, MB
from worktrial.sandbox.bootstrap import PYTHON_ARGUMENTS

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("ray")]

NODE_PROGRAM = "-m worktrial.contrib.ray.node"
PATIENCE = 600


@pytest.fixture(scope="module")
def started(bubblewrap):
    with ray_cluster.running() as cluster:
        yield cluster


@pytest.fixture
def cluster(started):
    started.restore()
    return started


@pytest.fixture
def project(cluster):
    project = cluster.project()
    yield project
    project.stop()


def tries(project, row=None):
    return [json.loads(path.read_text()) for path in project.stored("try-*/try.json", row)]


def nodes_of(project, row=None):
    return {record["machine"]["name"] for record in tries(project, row) if record["submission"]}


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def read_until(process, words):
    for line in process.stderr:
        if words in line:
            return
    pytest.fail(f"it ended without saying {words!r}")


def hasty(time_to_grow):
    """A launcher for a runner that looks at the cluster often."""
    waits = f"scheduler.LOOK_EVERY, scheduler.TIME_TO_GROW = 0.3, {time_to_grow}"
    imports = "from worktrial.contrib.ray import scheduler; from worktrial.cli.app import main"
    return "-c", f"{imports}; {waits}; main()"


def two_hundred(project, pause):
    """Some pass and some fail, a script grades some, and six in the middle run `pause` first."""
    for number in range(100):
        files = {"input/answer.txt": f"{ANSWER if number % 3 else number}\n"}
        if number in (50, 51, 52):
            files["input/pause"] = ""
        if number % 10:
            project.task(f"t{number:02}", files)
        else:
            project.script_task(name=f"t{number:02}", files=files)
    script = f"test -e input/pause && {pause}; cp input/answer.txt output"
    project.experiment(command(script, "a"), command(f"{script}; exit 3", "b"), concurrency=8)


def outcomes(rows):
    return {r["trial"]: (r["task"], r["system"], r["score"], r["stop"], r["fault"]) for r in rows}


def test_200_trials_give_the_same_results_as_locally(project, tmp_path):
    local = Project(tmp_path)
    for each in (local, project):
        two_hundred(each, "true")
    expected = outcomes(local.run())
    assert len(project.json("run", "experiment.yaml")["systems"]) == 2  # Nothing else on stdout.
    assert outcomes(project.trials()) == expected
    assert sorted(score for _, _, score, _, _ in expected.values()) == [0] * 68 + [1] * 132
    assert len(tries(project)) == 200
    assert nodes_of(project) == {"head", "worker"}


def test_a_reservation_that_is_withdrawn_as_it_is_granted_leaves_no_room_taken(project):
    script = str(Path(__file__).with_name("ray_withdrawals.py"))
    free = project.cli(launcher=(script,)).stdout.split()[-1]
    assert float(free) == ray_cluster.HEAD["cpus"] + ray_cluster.WORKER["cpus"]


def test_files_a_model_and_its_budget_work_through_the_client_address(project, cluster):
    project.task(needs={"cpus": 2})
    a_dollar = {"input": 1_000_000, "output": 1}
    turns = [{"shell": "cp $WORKTRIAL_AGENT/answer.txt output", "usage": a_dollar}]
    script = yaml.safe_dump({"conversations": [{"turns": [*turns, {"say": "Done."}]}]})
    main = (BUNDLED / "demo/agent/main.py").read_text()
    write(project.root, {"s.yaml": script, "mine/main.py": main, "mine/answer.txt": ANSWER})
    model = {"model": "scripted/m", "script": "s.yaml", "price": {"input": 1, "output": 0}}
    agent = command("python3 $WORKTRIAL_AGENT/main.py", files="mine") | model
    settings = {"repeats": 6, "concurrency": 1, "budget_usd": 2.5, "ray_address": CLIENT_ADDRESS}
    project.env["RAY_ADDRESS"] = "local"  # The experiment's own comes first.
    rows = project.run(agent, status=1, **settings)
    assert [row["score"] for row in rows if row["score"] is not None] == [1, 1]
    assert sum(record["spend"]["cost_usd"] for record in tries(project)) == pytest.approx(3, 0.01)
    assert nodes_of(project) == {"worker"}
    assert sum((folder / "main.py").exists() for folder in cluster.shipped("worker")) == 1


def test_needs_steer_trials_and_one_that_no_node_meets_is_a_fault(project):
    project.task("wide", needs={"cpus": 1.5})
    project.task("deep", needs={"memory": "3GB"})
    project.task("vast", needs={"memory": "9GB"})
    project.experiment("oracle", repeats=3)
    ended = project.cli("run", "experiment.yaml", status=1, launcher=hasty(time_to_grow=0))
    assert ended.stderr.count("No node has 0.25 processors and 9 GB of memory") == 1
    for row in project.trials():
        if row["task"] == "vast":
            [record] = tries(project, row)
            assert (row["fault"], row["score"]) == ("sandbox", None)
            assert "no node of the cluster has" in record["fault"]["message"]
        else:
            assert nodes_of(project, row) == {{"wide": "worker", "deep": "head"}[row["task"]]}


def test_an_agent_that_fills_its_node_still_gets_its_grade(project):
    project.task(files={"grader/grade.py": GRADER}, checks=[SCRIPT_CHECK], needs={"cpus": 2})
    [row] = project.run(command(f"{SOLVE}; submit; sleep 1000"), feedback="oracle", submissions=2)
    assert (row["score"], row["stop"]) == (1, "passed")


def test_images_notices_kept_machines_and_orphans_are_passed_on(project, cluster):
    archive = random.Random(1).randbytes(20 * MB)
    built = project.task("built", {"env/Dockerfile": "FROM x", "env/answer.txt": ANSWER})
    project.task("built", image="env/Dockerfile", needs={"cpus": 2})
    packed = project.task("packed", {"root.tar": archive}, image="root.tar", needs={"cpus": 2})
    look = f"ls -A {cluster.driver}; cat $TOOL; cp $IMAGE/answer.txt output; true"
    write(project.root, {"tool.txt": "a spade"})
    project.experiment(command(look), sandbox={"provider": "shed", "tool": "tool.txt"})
    said = project.cli("run", "experiment.yaml", "--keep").stderr
    rows = by("task", project.trials())
    assert (rows["built"]["score"], rows["packed"]["score"]) == (1, 0)
    assert project.stdout_of(rows["built"]) == "a spade"  # And nothing of the driver's folder.
    assert "On worker: Building a shed." in said
    images = {
        "built": Image(context=Tree.scan(built / "env"), dockerfile="Dockerfile"),
        "packed": Image(archive=packed / "root.tar"),
    }
    for name, image in images.items():
        assert tries(project, rows[name])[0]["machine"]["image_digest"] == image.digest
    [kept] = cluster.folder.glob("*/cache/sheds/*")
    assert f"cd {kept}  # on the node worker" in said
    wait_until(lambda: not cluster.find(NODE_PROGRAM), PATIENCE)
    assert f"shed {kept.name} on worker" in project.cli("clean", project.out).stdout
    assert not kept.exists()


def test_the_provider_is_checked_on_the_nodes(project):
    project.task()
    project.experiment("oracle", sandbox={"provider": "shed", "broken_on": "worker"})
    said = project.cli("run", "experiment.yaml", status=2).stderr
    assert "on worker: the shed is locked. Unlock it on worker." in said
    assert "on head" not in said


@pytest.mark.parametrize("address", [ray_cluster.ADDRESS, CLIENT_ADDRESS])
def test_a_wrong_token_is_named(project, address):
    project.task()
    project.experiment("oracle")
    project.env |= {"RAY_AUTH_TOKEN": "made-up", "RAY_ADDRESS": address}
    ended = project.cli("run", "experiment.yaml", "--json", status=2)
    assert "needs its token" in ended.stderr
    assert ended.stdout == ""


def test_no_key_leaves_the_runner_and_ctrl_c_waits_for_no_node(project, cluster):
    sleep = unique_sleep()
    project.task()
    project.experiment(command(sleep), sandbox="process")
    project.env["TEST_KEY"] = REAL_KEY
    running = project.start("run", "experiment.yaml")
    wait_until(lambda: is_running(sleep), PATIENCE)
    holders = []
    for pid in {*descendants(running.pid), *cluster.find("")}:
        with contextlib.suppress(OSError):
            if REAL_KEY.encode() in Path(f"/proc/{pid}/environ").read_bytes():
                holders.append(Path(f"/proc/{pid}/cmdline").read_text().split("\0")[1:4])
    assert holders == [["-m", "worktrial", "run"]]
    signal_all(silenced := cluster.find(NODE_PROGRAM), signal.SIGSTOP)
    try:
        signal_child(running, signal.SIGINT)
        running.communicate(timeout=PATIENCE)
        assert (running.returncode, is_running(sleep)) == (130, True)
    finally:
        signal_all(silenced, signal.SIGCONT)
    wait_until(lambda: not is_running(sleep) and not cluster.find(NODE_PROGRAM), PATIENCE)


def test_a_link_that_dies_is_made_anew(project, cluster):
    project.task()
    project.experiment(command(f"{(sleep := unique_sleep())}; {SOLVE}"))
    running = project.start("run", "experiment.yaml")
    wait_until(lambda: cluster.find(sleep), PATIENCE)
    first, table = cluster.find(sleep), processes()
    links = [p for p in descendants(running.pid) if p in table and table[p][1].endswith(".link")]
    signal_all(links, signal.SIGKILL)
    read_until(running, "the connection to Ray was lost")
    wait_until(lambda: set(first).isdisjoint(processes()) and cluster.find(sleep), PATIENCE)
    signal_all(cluster.find(sleep), signal.SIGKILL)
    said = running.communicate(timeout=PATIENCE)
    assert [row["score"] for row in project.trials()] == [1], said


def test_with_a_node_killed_and_then_the_driver_every_trial_has_one_result(project, cluster):
    two_hundred(project, sleep := unique_sleep())
    running = project.start("run", "experiment.yaml")
    wait_until(lambda: len(cluster.find(sleep)) == 6, PATIENCE)  # The head holds only four.
    assert cluster.find(PYTHON_ARGUMENTS[-1], "worker")
    cluster.kill_node("worker")
    read_until(running, "sandbox fault: the node worker was lost")
    assert is_running(sleep)
    signal_child(running, signal.SIGKILL)
    running.communicate()
    wait_until(lambda: not is_running(sleep) and not cluster.find(NODE_PROGRAM), PATIENCE)
    assert 0 < sum(row["score"] is not None for row in project.trials()) < 200

    def has_ended():
        signal_all(cluster.find(sleep), signal.SIGKILL)  # The agents then go on.
        return resumed.poll() is not None

    resumed = project.start("run", "experiment.yaml")
    wait_until(has_ended, PATIENCE)
    assert resumed.returncode == 0, resumed.communicate()
    rows = project.trials()
    assert len(rows) == 200
    for row in rows:
        assert row["score"] == bool(int(row["task"][1:]) % 3)
        assert sum(bool(record["submission"]) for record in tries(project, row)) == 1
    assert {record["fault"]["kind"] for record in tries(project) if record["fault"]} == {"sandbox"}
    wait_until(
        lambda: not cluster.find(NODE_PROGRAM) and not cluster.find(PYTHON_ARGUMENTS[-1]), PATIENCE
    )


def test_a_trial_waits_for_a_node_to_join_and_shuns_one_of_another_version(project, cluster):
    project.task(needs={"memory": "3GB", "cpus": 2})
    project.experiment("oracle")
    running = project.start("run", "experiment.yaml", launcher=hasty(time_to_grow=600))
    read_until(running, "No node has 2 processors and 3 GB of memory")
    metadata = {"worktrial-0.0.1.dist-info/METADATA": "Name: worktrial\nVersion: 0.0.1\n"}
    older = write(cluster.folder / "older", metadata)
    cluster.start_node("stale", 8, 64 * GB, {"PYTHONPATH": str(older)})
    read_until(running, "on stale: it has worktrial 0.0.1")
    cluster.start_node("fresh", 2, 4 * GB)
    said = running.communicate(timeout=PATIENCE)
    assert running.returncode == 0, said
    assert (nodes_of(project), len(tries(project))) == ({"fresh"}, 2)
    again = project.cli("run", "experiment.yaml", "--repeats", 2, status=2)
    assert "on stale: it has worktrial 0.0.1" in again.stderr
