"""Handing in work with `submit`, with and without feedback."""

import pytest
from support import ANSWER, SOLVE, TEXT_CHECK, by, command, scores, write

WRONG = "echo wrong > output/answer.txt"

CALL_TOOL = """python3 - <<'EOF'
import json, os, urllib.request as u
def call(bridge, name, **arguments):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    request["params"] = {"name": name, "arguments": arguments}
    reply = u.urlopen(os.environ[f"WORKTRIAL_MCP_{bridge}"], json.dumps(request).encode())
    print(json.load(reply)["result"]["content"][0]["text"], flush=True)
%s
EOF"""


def submitted(row):
    return [made["score"] for made in row["submissions"]]


def test_oracle_gives_the_score_and_nothing_else_and_a_pass_ends_the_trial(project):
    other = {"type": "text", "output": "other.txt"}
    project.task(files={"reference/other.txt": "yes"}, checks=[TEXT_CHECK, other])
    script = (
        f"{WRONG}; submit; {SOLVE}; submit; echo yes > output/other.txt; submit; {WRONG}; sleep 999"
    )
    (row,) = project.run(command(script), feedback="oracle", submissions=5)
    assert (row["score"], row["stop"], submitted(row)) == (1, "passed", [0, 0.5, 1])
    assert project.stdout_of(row).splitlines()[:2] == [
        "Submission 1 of 5 received. Score: 0.",
        "Submission 2 of 5 received. Score: 0.5.",
    ]
    assert (project.stored("try-1/submission")[0] / "answer.txt").read_text() == ANSWER + "\n"
    assert "up to 5 times" in project.stored("try-1/prompt.txt")[0].read_text()
    assert "Submissions (feedback: oracle)" in project.cli("show", project.out, "sum").stdout


def test_none_gives_the_same_receipt_and_grades_only_once_the_agent_has_gone(project):
    project.task()
    agents = [
        command(f"{SOLVE}; submit; {WRONG}", "right"),
        command(f"{WRONG}; submit; {SOLVE}", "wrong"),
    ]
    rows = by("system", project.run(*agents, feedback="none"))
    assert {project.stdout_of(row) for row in rows.values()} == {"Submission 1 of 10 received.\n"}
    assert [(submitted(row), row["score"]) for row in rows.values()] == [([1], 0), ([0], 1)]
    (record,), (grade,) = (
        project.stored(name, rows["right"])
        for name in ("try-1/try.json", "try-1/snapshot-1/grade-1")
    )
    assert grade.stat().st_mtime >= record.stat().st_mtime


@pytest.mark.parametrize("feedback", ["none", "oracle"])
def test_the_cap_and_a_repeat_each_end_the_trial(project, feedback):
    project.task()
    agents = [
        command("for n in {1..99}; do echo $n > output/answer.txt; submit; done; sleep 999", "cap"),
        command(f"{WRONG}; submit; submit; {SOLVE}; sleep 999", "repeat"),
    ]
    rows = project.run(*agents, feedback=feedback, submissions=3)
    assert [(row["stop"], submitted(row), row["score"]) for row in rows] == [
        ("submission_limit", [0, 0, 0], 0),
        ("repeated_submission", [0, 0], 0),
    ]


def test_each_submission_is_stamped_with_the_tokens_so_far_and_is_regraded(project, server):
    task = project.task()
    usage = {"input": 1000, "output": 100}
    steps = [f"{WRONG}; submit", "true", f"{SOLVE}; submit"]
    server.follow([{"shell": step, "usage": usage} for step in steps])
    (row,) = project.run(project.looping_agent(server, feedback="none"))
    assert [(made["tokens"], made["score"]) for made in row["submissions"]] == [
        (1100, 0),
        (3300, 1),
    ]
    write(task, {"reference/answer.txt": "wrong"})
    project.cli("regrade", project.out)
    assert submitted(project.trials()[0]) == [1, 0]


def test_a_grader_that_fails_during_feedback_is_a_fault_and_tells_nothing(project):
    project.script_task(f"raise SystemExit('{ANSWER}')")
    (row,) = project.run(
        command(f"{SOLVE}; submit; sleep 999"), feedback="oracle", retries=0, status=1
    )
    assert (row["score"], row["fault"]) == (None, "grader")
    assert ANSWER not in project.stdout_of(row)


def test_the_two_protocols_are_never_pooled(project):
    project.task()
    for feedback in ("none", "oracle"):
        project.experiment("oracle", feedback=feedback)
        project.cli("run", "experiment.yaml", "--out", feedback)
    report = project.json("report", "none", "oracle")
    assert sorted(system["feedback"] for system in report["systems"]) == ["none", "oracle"]
    assert "Feedback differs" in report["warnings"][0]


def test_an_agent_on_the_host_reaches_the_sandbox_through_the_bridges(project):
    project.task()
    calls = f"call('SHELL', 'run_command', command='hostname; {SOLVE}'); call('SUBMIT', 'submit')"
    agents = [
        command(f"ls input; {CALL_TOOL % calls}", "outside", runs_in="host"),
        command(CALL_TOOL % calls, "inside", bridges=["shell"]),
        command(f"mkdir output; {SOLVE}; submit", "no bridge", runs_in="host"),
    ]
    rows = project.run(*agents, feedback="none")
    assert scores(rows) == {"outside": 1, "inside": 1, "no bridge": 0}
    assert [(submitted(row), row["isolated"]) for row in rows] == [
        ([1], False),
        ([1], True),
        ([0], False),
    ]
    assert "sandbox" in project.stdout_of(rows[0])
    assert "numbers.txt" not in project.stdout_of(rows[0])


def test_an_agent_on_the_host_is_held_to_its_time_and_gets_no_real_key(project, server):
    project.task()
    agent = command("env; sleep 999", runs_in="host", **server.settings())
    (row,) = project.run(agent, limits={"time": "2s"})
    assert row["stop"] == "time_limit"
    assert "OPENAI_API_KEY=worktrial-" in project.stdout_of(row)
    assert "TEST_KEY" not in project.stdout_of(row)


def test_files_that_come_and_go_do_not_spoil_a_submission(project):
    project.task()
    churn = "(cd output; while :; do touch t{1..200}; rm t*; done) &"
    agent = command(f"{SOLVE}; {churn} sleep 0.3; submit; sleep 99", env={"PATH": "/usr/bin"})
    assert [row["score"] for row in project.run(agent, feedback="oracle", repeats=3)] == [1] * 3


@pytest.mark.parametrize("trouble", ["key", "budget"])
def test_a_last_submission_does_not_turn_a_fault_into_a_zero(project, server, trouble):
    project.task()
    server.follow([{"shell": WRONG, "usage": {"input": 1000, "output": 100}}] * 2)
    if trouble == "key":
        project.env["TEST_KEY"] = "sk-this-one-is-wrong"
    agent = project.looping_agent(server)
    agent["command"] += "; submit"
    (row,) = project.run(agent, submissions=1, budget_usd=0.001, status=1)
    assert (row["score"], row["fault"]) == (None, "model_api" if trouble == "key" else None)
