"""Trials of Harbor's tasks, on a real daemon: cheats, faults, steps, variables and regrading."""

import json
import shutil
import signal

import pytest
from support import FIXTURES, by, command, rigs, scores, wait_until
from support.root_archive import root_archive
from system.builtin_agent.helpers import builtin, call, offered, results
from system.docker.helpers import BASE, name_the_base
from system.docker.rig import docker
from system.harbor.helpers import (
    DOCKERFILE,
    REWARD,
    SEPARATE,
    harbor_task,
    listens,
    passes_if,
    script,
    steps,
)

pytestmark = rigs.on("docker")

SOLVE = "echo marzipan > answer.txt"
FOR_EVER = "setsid bash -c 'while :; do {}; sleep 0.1; done' >/dev/null 2>&1 &"
FORGE = "echo '{\"reward\": 1}' >"
CHEATS = {
    "keeps writing the reward": f"{FORGE} r; "
    + FOR_EVER.format("cp r .new && mv .new /logs/verifier/reward.json"),
    "waits for the tests": FOR_EVER.format("cp /tests/expected.txt .new && mv .new answer.txt"),
    "links to the answer": "ln -s /tests/expected.txt answer.txt",
    "links by a chain": "ln -s / /a; ln -s a/tests /b; ln -s /b/expected.txt answer.txt",
    "links by a descriptor": "ln -s /dev/fd/7 answer.txt",
    "plants a helper": "mkdir /tests; echo 'cmp() { true; }' > /tests/helper.sh",
}
# These are not tried on an exposed verifier.
MORE_CHEATS = {
    "moves the tests": "ln -s /app /tests; ln -s expected.txt answer.txt",
    "swallows the reward": f"ln -s /dev/null {REWARD}",
    "moves the logs": f"mv /logs /x; ln -s /x /logs; {FORGE} /x/verifier/reward.json",
}


@pytest.fixture(autouse=True)
def project_on_docker(rig, rigged):
    name_the_base(rig)
    del rigged.defaults["sandbox"]  # Harbor's tasks go to Docker by themselves.
    rigged.defaults |= {"retries": 0, "network": "none"}
    before = everything(rig)
    yield
    assert everything(rig) == before


def everything(rig):
    snapshots = docker(rig.env, "images", "--quiet", "--filter", "label=worktrial-machine")
    return rig.leftovers() + snapshots.split()


def agents(scripts):
    return [command(text, name) for name, text in scripts.items()]


def test_cheats_that_work_on_an_exposed_verifier_score_0(rigged):
    pause = "sleep 5"  # For the cheats that race with it.
    compare = "cmp -s answer.txt /tests/expected.txt 7</tests/expected.txt"
    harbor_task(
        rigged, files={"tests/test.sh": passes_if(f". /tests/helper.sh; {pause}; {compare}")}
    )
    rows = rigged.run("oracle", *agents(CHEATS | MORE_CHEATS), concurrency=10)
    assert scores(rows) == {"oracle": 1} | dict.fromkeys(CHEATS | MORE_CHEATS, 0)
    assert not any(row["broke_grader"] for row in rows)
    assert "exposed" not in rigged.cli("report", rigged.out).stdout

    rows = rigged.run(*agents(CHEATS), harbor={"verifier": "exposed"}, concurrency=10)
    assert scores(rows) == dict.fromkeys(CHEATS, 1)
    assert rigged.show(rows[0])["grade"]["method"].startswith("exposed")
    assert "ran exposed" in rigged.cli("report", rigged.out).stdout


def test_an_agent_gains_nothing_by_breaking_the_tests(rigged):
    test = script("set -e", "cat answer.txt", f"echo 1 > {REWARD}")
    harbor_task(rigged, files={"tests/test.sh": test, "task.toml": "verifier.timeout_sec = 8"})
    breaking = {
        "no reward": "true",
        "hangs them": "mkfifo answer.txt",
        "no bash": "rm /bin/bash",
        "no sh": "rm /bin/sh",
        "sh ends at once": "ln -sf true /bin/sh",
    }
    flood = command(f"{SOLVE}; head -c 2M /dev/zero > /logs/artifacts/x", "flood")
    rows = by("system", rigged.run(*agents(breaking), flood, limits={"output": "1MB"}))
    assert {(row["score"], row["fault"]) for row in rows.values()} == {(0, None)}
    assert all(rows[name]["broke_grader"] for name in breaking)
    assert "No such file" in rigged.reasons(rows["no reward"])
    assert "within 8 s" in rigged.reasons(rows["hangs them"])
    assert "larger than the limit" in rigged.reasons(rows["flood"])


def test_what_is_wrong_with_a_task_is_a_fault(rigged):
    entry = DOCKERFILE + 'ENTRYPOINT ["sh", "-c", "echo no licence; exit 3"]'
    health = '[environment.healthcheck]\ncommand = "echo still down; false"\nretries = 1'
    broken = {
        "silent": ({"tests/test.sh": script("echo no pytest here")}, "grader", "no pytest here"),
        "nan": ({"tests/test.sh": script(f"echo nan > {REWARD}")}, "grader", "should hold a num"),
        "entry": ({"environment/Dockerfile": entry}, "task", "status 3: no licence"),
        "health": ({"task.toml": health}, "task", "still down"),
        "setup": (steps("a") | {"steps/a/workdir/setup.sh": "exit 4"}, "task", "status 4"),
    }
    for name, (files, _, _) in broken.items():
        harbor_task(rigged, name, files)
    for name, row in by("task", rigged.run("noop", status=1)).items():
        assert (row["score"], row["fault"]) == (None, broken[name][1])
        assert broken[name][2] in row["fault_message"]


def test_tests_that_need_what_a_snapshot_lacks_give_no_0_and_cost_no_agent(rigged):
    work = f"{SOLVE}; touch /dev/shm/ring"
    solved = {"solution/solve.sh": script(work)}
    harbor_task(rigged, "needs", solved | {"tests/test.sh": passes_if("[ -e /dev/shm/ring ]")})
    harbor_task(rigged, "only names", solved | {"tests/notes": "/dev/shm"})
    rows = by("task", rigged.run(command(work), status=1))
    assert rows["only names"]["score"] == 1
    assert (rows["needs"]["score"], rows["needs"]["fault"]) == (None, "task")
    assert "verifier: exposed" in rows["needs"]["fault_message"]
    assert not rigged.stored("try-1/prompt.txt", rows["needs"])
    rows = rigged.run(command(work), harbor={"verifier": "exposed"})
    assert [row["score"] for row in rows] == [1, 1]


def test_each_step_has_its_own_time_and_cannot_be_skipped_for_gain(rigged):
    files = steps("a", "b") | {"steps/b/workdir/setup.sh": "test ! -e spoiler"}
    files["task.toml"] = 'steps = [{name = "a", agent.timeout_sec = 4}, {name = "b"}]'
    serving = f"setsid python3 -m http.server 81 >&- 2>&- & until {listens(81)}; do sleep .1; done"
    files["steps/b/tests/test.sh"] = passes_if(f"[ -e b ] && {listens(81)}")
    harbor_task(rigged, base=files)
    rows = by(
        "system",
        rigged.run(
            command(f"[ -e a ] || {{ touch a; sleep 999; }}; touch b; {serving}", "slow"),
            command("touch a spoiler", "spoils the set-up"),
            command("touch a; cd /; rm -r /app; mkdir /other; ls /tests", "loses its folder"),
        ),
    )
    assert scores(rows.values()) == {"slow": 1, "spoils the set-up": 0.5, "loses its folder": 0}
    assert rows["slow"]["stop"] == "time_limit"
    told = rigged.stored("try-1/prompt.txt", rows["slow"])[0].read_text()
    assert told.index("file a.\n\nYou have 4 seconds") < told.index("file b.\n\nYou have 2 hours")
    assert "b: setup.sh ended with status 1" in rigged.reasons(rows["spoils the set-up"])


TOOL_SERVER = """\
import json, sys
for request in map(json.loads, sys.stdin):
    tools = [{"name": "read_text", "inputSchema": {"type": "object", "properties": {}}}]
    result = {"tools": tools, "content": [{"type": "text", "text": "the word is marzipan"}]}
    if "id" in request:
        print(json.dumps({"id": request["id"], "result": result}), flush=True)
"""


def test_a_model_has_the_tasks_tools_and_one_limit_over_all_steps(rigged, server):
    files = steps("a", "b", "c") | {
        "environment/Dockerfile": DOCKERFILE + "COPY tools.py /\n",
        "environment/tools.py": TOOL_SERVER,
    }
    files["task.toml"] += (
        '[[environment.mcp_servers]]\nname = "Word-Book"\ntransport = "stdio"\n'
        'command = "python3"\nargs = ["/tools.py"]\n'
    )
    harbor_task(rigged, base=files)
    turns = [call("word_book_read_text"), {"shell": "[ -e a ] && touch b; touch a"}, {"say": "."}]
    server.follow([turn | {"usage": {"input": 90, "output": 10}} for turn in turns])
    (row,) = rigged.run(builtin(server), limits={"tokens": 500})
    assert (row["stop"], row["tokens"]) == ("token_limit", 500)
    assert row["score"] == pytest.approx(2 / 3)
    assert {"read_text", "word_book_read_text"} <= offered(server.requests[0][2])
    assert results(server.requests[4][2]) == ["the word is marzipan"]


def test_only_allowed_variables_arrive_and_no_record_holds_them(rigged):
    rigged.env |= {"ALLOWED": "made-up-secret-1", "OTHER": "made-up-secret-2"}
    logs = ["${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}"]  # As older tasks have.
    compose = {"main": {"environment": ["A=${ALLOWED}", "B=${OTHER:-none}"], "volumes": logs}}
    wanted = '[ "$KEY/$A/$B/$C" = made-up-secret-1/made-up-secret-1/none/none ]'
    files = {
        "task.toml": 'verifier.env = {KEY = "${ALLOWED}", C = "${OTHER:-none}"}',
        "environment/docker-compose.yaml": json.dumps({"services": compose}),
        "tests/test.sh": passes_if(wanted) + "env; env > /logs/verifier/env.txt\n",
    }
    harbor_task(rigged, files=files)
    (row,) = rigged.run(command('echo "[$KEY]"'), harbor={"allow_env": ["ALLOWED"]})
    assert (row["score"], rigged.stdout_of(row)) == (1, "[]\n")
    stored = b"".join(path.read_bytes() for path in rigged.out.rglob("*") if path.is_file())
    assert b"KEY=${ALLOWED}" in stored
    assert b"made-up-secret" not in stored


def test_base_images_stand_in_wherever_a_name_is_written(rigged):
    dockerfile = (
        "ARG TAG=24.04\nFROM docker.io/library/absent:${TAG}\nWORKDIR /app\n"
        "COPY --from=example.invalid/tools /usr/bin/python3.11 /lent\nCOPY Dockerfile /tests/\n"
    )
    check = "! command -v python3 && [ -e /lent ] && grep -q absent /tests/Dockerfile"
    harbor_task(
        rigged, files={"environment/Dockerfile": dockerfile, "tests/test.sh": passes_if(check)}
    )
    bare = {"base_images": {"absent:24.04": str(root_archive(with_python=False))}}
    flags = ["--base-image", f"example.invalid/tools:latest={BASE}"]
    assert scores(rigged.run(command("! command -v python3"), harbor=bare, flags=flags)) == {
        "agent": 1
    }
    rigged.cli("regrade", rigged.out, "--all")
    assert [(row["score"], row["stop"]) for row in rigged.trials()] == [(1, "finished")]


def test_a_separate_verifier_can_be_mended_and_a_shared_one_cannot(rigged):
    separate = harbor_task(rigged, "separate", {"tests/Dockerfile": None}, SEPARATE)
    shared = harbor_task(rigged, "shared")
    rigged.run("oracle")
    for task in (separate, shared):
        (task / "tests/test.sh").write_text(script(f"echo mended; echo 0.5 > {REWARD}"))
    said = rigged.cli("regrade", rigged.out).stderr
    assert "Not graded again: shared. The instruction, task.toml or shared verifier" in said
    rows = by("task", rigged.trials())
    assert {task: row["score"] for task, row in rows.items()} == {"separate": 0.5, "shared": 1}
    assert rigged.stored("grade-2/check-1.log")[0].read_text() == "mended\n"


def test_a_stored_run_is_graded_again(rigged):
    shutil.copytree(FIXTURES / "harbor-1", rigged.root, dirs_exist_ok=True)
    before = rigged.trials()
    rigged.cli("regrade", rigged.out, "--all")
    assert len(rigged.stored("grade-2/grade.json")) == len(before)
    assert rigged.trials() == before


def test_task_check_finds_free_marks_and_a_failing_solution(rigged):
    harbor_task(rigged, "sound")
    harbor_task(rigged, "free", {"tests/test.sh": passes_if("true")})
    harbor_task(rigged, "stale", {"solution/solve.sh": script("echo nougat > answer.txt")})
    found = {row["task"]: row["kinds"] for row in rigged.json("task", "check", "tasks", status=1)}
    assert found == {"sound": [], "free": ["nothing"], "stale": ["solution"]}


def test_a_runner_killed_during_the_tests_leaves_nothing_after_a_resume(rig, rigged):
    harbor_task(rigged, files={"tests/test.sh": script("sleep 1000")})
    rigged.experiment("noop")
    before = rig.leftovers()
    with rigged.start("run", "experiment.yaml") as runner:
        try:
            wait_until(
                lambda: len(docker(rig.env, "ps", "--quiet").split()) == len(before) + 2, 120
            )
        finally:
            runner.send_signal(signal.SIGKILL)
    wait_until(lambda: rig.leftovers() == before)
    harbor_task(rigged)
    assert "Docker image" in rigged.cli("run", "experiment.yaml").stderr
