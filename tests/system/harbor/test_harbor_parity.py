"""The same tasks get the same rewards from worktrial as from the real Harbor, on one daemon."""

import json
import subprocess

import pytest
from support import rigs
from support.peers import HARBOR, python_with
from system.docker.helpers import name_the_base
from system.harbor.helpers import SAMPLES, harbor_task

import worktrial

OWN_NETWORK = ["unshare", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"]


def real_harbor():
    return python_with("harbor", HARBOR).with_name("harbor")


@rigs.on("docker")
def test_rewards_equal_harbors(rig, rigged):
    name_the_base(rig)
    expected = {}
    for name, (files, solved, untouched) in SAMPLES.items():
        harbor_task(rigged, name, base=files)
        expected |= {(name, "oracle"): pytest.approx(solved), (name, "noop"): untouched}
    rigged.prefix = OWN_NETWORK
    ours = {(row["task"], row["system"]): row["rewards"] for row in rigged.run("oracle", "noop")}
    assert ours == expected

    job = {"agents": [{"name": "oracle"}, {"name": "nop"}], "datasets": [{"path": "tasks"}]}
    (rigged.root / "job.json").write_text(json.dumps(job))
    (home := rigged.root / "home").mkdir()
    env = {name: rig.env[name] for name in ("PATH", "DOCKER_HOST", "DOCKER_CONFIG")}
    ended = subprocess.run(
        [*OWN_NETWORK, real_harbor(), "run", "-c", "job.json", "-n", "8", "--quiet", "--yes"],
        cwd=rigged.root,
        env=env | {"HOME": str(home), "HARBOR_TELEMETRY": "0"},
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    theirs = {}
    for path in rigged.root.glob("jobs/*/*/result.json"):
        result = json.loads(path.read_text())
        assert result["verifier_result"], result["exception_info"]
        agent = result["agent_info"]["name"].replace("nop", "noop")
        theirs[result["task_name"], agent] = result["verifier_result"]["rewards"]
    assert theirs == expected

    # The job, read as a source, has the scores and the headlines that Harbor gave.
    rows = worktrial.load(rigged.root / "jobs").select("task", "system", "score").rows()
    read = {(task, system.replace("nop", "noop")): score for task, system, score in rows}
    assert read == {trial: rewards["reward"] for trial, rewards in theirs.items()}
    headlines = worktrial.report(rigged.root / "jobs")["headlines"]
    assert [(each["agrees"], each["cut_short"]) for each in headlines] == [(True, None)] * 2
    together = worktrial.compare([rigged.out, rigged.root / "jobs"], "noop", "nop")
    assert (together["tasks"], together["difference"]) == (len(SAMPLES), 0)
