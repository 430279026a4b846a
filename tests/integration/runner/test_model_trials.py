"""Whole trials of an agent that calls a model. The model is scripted."""

import pytest
from support import SOLVE, command
from support.model_server import REAL_KEY, error

USAGE = {"input": 1000, "output": 100}  # $0.0045 at the test agent's price.
SOLVING = [{"shell": SOLVE, "usage": USAGE}, {"say": "Done.", "usage": USAGE}]
OUTAGE = error(503, headers={"x-should-retry": "false"})
ENDLESS = [{"shell": SOLVE, "usage": USAGE}] * 100


@pytest.fixture(autouse=True)
def task(project):
    project.task()


def test_the_real_key_is_nowhere_in_the_sandbox_or_the_run(project, server):
    server.follow([{"shell": "env; cat /proc/*/environ /proc/*/cmdline"}, *SOLVING])
    (row,) = project.run(project.looping_agent(server))
    stored = b"".join(path.read_bytes() for path in project.out.rglob("*") if path.is_file())
    assert row["score"] == 1
    assert b"OPENAI_API_KEY=worktrial-" in stored
    assert REAL_KEY.encode() not in stored
    assert "Scripted model" in project.cli("report", project.out).stdout


def test_a_fault_is_retried_and_every_try_is_paid_for(project, server):
    server.follow(SOLVING)
    server.mishaps = [server.model.handle, OUTAGE]
    (row,) = project.run(project.looping_agent(server))
    assert (row["score"], row["tries"], row["tokens"]) == (1, 2, 3300)
    assert row["cost_usd"] == pytest.approx(3 * 0.0045)
    first, second = project.show(row)["all_tries"]
    assert (first["fault"]["kind"], first["spend"]["tokens"], second["fault"]) == (
        "model_api",
        1100,
        None,
    )


def test_an_outage_is_missing_even_if_the_agent_hides_it_and_the_next_run_mends_it(project, server):
    server.follow(SOLVING)
    server.always = OUTAGE
    agent = project.looping_agent(server)
    agent["command"] += " || true"
    (row,) = project.run(agent, retries=1, status=1)
    assert (row["score"], row["fault"], row["tries"]) == (None, "model_api", 2)
    server.always = None
    (row,) = project.run()
    assert (row["score"], row["fault"], row["tries"]) == (1, None, 3)


def test_a_request_that_the_model_rejects_is_the_agents_failure(project, server):
    server.always = error(400, "prompt is too long")
    (row,) = project.run(project.looping_agent(server))
    assert (row["score"], row["stop"], row["tries"]) == (0, "crashed", 1)


def test_a_wrong_key_stops_the_run(project, server):
    project.env["TEST_KEY"] = "sk-this-one-is-wrong"
    project.experiment(project.looping_agent(server), repeats=9, concurrency=1)
    said = project.cli("run", "experiment.yaml", status=1).stderr
    assert "Check the key in $TEST_KEY" in said
    assert "sk-this-one-is-wrong" not in said
    assert len(server.requests) == 1


def test_a_missing_key_is_refused_before_anything_starts(project, server):
    del project.env["TEST_KEY"]
    project.experiment(project.looping_agent(server))
    assert "$TEST_KEY is not set" in project.cli("run", "experiment.yaml", status=2).stderr
    assert "$TEST_KEY is not set" in project.cli("run", "experiment.yaml", "--dry-run").stderr
    assert not project.out.exists()


@pytest.mark.parametrize(
    ("limits", "stop"), [({"tokens": 3000}, "token_limit"), ({"cost_usd": 0.01}, "cost_limit")]
)
def test_an_agent_that_will_not_stop_is_stopped_and_graded(project, server, limits, stop):
    server.follow(ENDLESS)
    agent = project.looping_agent(server)
    agent["command"] += "; sleep 1000"
    (row,) = project.run(agent, limits=limits)
    assert (row["stop"], row["score"], row["tokens"]) == (stop, 1, 3300)


def test_a_run_stops_at_its_budget_and_goes_on_with_a_higher_one(project, server):
    server.follow(SOLVING)
    agent = project.looping_agent(server)
    rows = project.run(agent, repeats=3, concurrency=1, budget_usd=0.012, status=1)
    assert [(row["score"], row["stop"]) for row in rows] == [
        (1, "finished"),
        (None, "cancelled"),
        (None, None),
    ]
    project.run(status=1)
    assert len(server.requests) == 3
    rows = project.run(agent, repeats=3, concurrency=1, budget_usd=1)
    assert [(row["score"], row["tries"]) for row in rows] == [(1, 1), (1, 2), (1, 1)]


def test_an_unknown_model_is_unpriced_and_not_free(project, server):
    server.follow(SOLVING)
    project.experiment(project.looping_agent(server, price=None))
    assert "$0.00 + unpriced spent" in project.cli("run", "experiment.yaml").stderr
    (row,) = project.trials()
    assert (row["tokens"], row["cost_usd"]) == (2200, None)
    assert "unpriced" in project.cli("report", project.out).stdout


def test_an_anthropic_model_gets_anthropics_variables(project, server):
    (row,) = project.run(command("env", **server.settings("anthropic/claude-sonnet-4-6")))
    env = dict(line.split("=", 1) for line in project.stdout_of(row).splitlines())
    assert env["WORKTRIAL_MODEL"] == "claude-sonnet-4-6"
    assert env["ANTHROPIC_BASE_URL"].startswith("http://127.0.0.1:")
    assert "OPENAI_API_KEY" not in env


def test_waiting_out_a_rate_limit_costs_the_agent_no_time(project, server):
    server.follow(SOLVING)
    server.mishaps = [error(429, headers={"retry-after": "5"})]
    (row,) = project.run(project.looping_agent(server), limits={"time": "4s"})
    assert (row["score"], row["stop"], row["tries"], row["tokens"]) == (1, "finished", 1, 2200)
    assert project.show(row)["all_tries"][0]["waited"] > 4.5


def test_show_says_why_the_gateway_refused_and_the_report_counts_crashes(project, server):
    agent = project.looping_agent(server)
    agent["command"] = "WORKTRIAL_MODEL=another " + agent["command"]
    project.run(agent)
    assert "may use only the model 'test-model'" in project.cli("show", project.out, "sum").stdout
    warnings = " ".join(project.json("report", project.out)["warnings"])
    assert "(1 crashed)" in warnings
    assert "last request to its model was refused in 1 of 1" in warnings


def test_an_answer_that_was_cut_off_is_flagged(project, server):
    server.follow([{"say": "I was about to", "cut_off": True}])
    (row,) = project.run(project.looping_agent(server))
    assert row["cut_off"] == 1
    assert "1 answer ended at the output cap" in project.cli("report", project.out).stdout


def test_web_tools_need_a_task_with_a_network(project, server):
    ask = """python3 -c '
import json, os, urllib.request as u
said = [{"role": "user", "content": "a"}]
body = {"model": "test-model", "messages": said, "web_search_options": {}}
key = {"x-api-key": os.environ["OPENAI_API_KEY"]}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
u.urlopen(u.Request(url, json.dumps(body).encode(), key))'"""
    project.task("online", network="public")
    rows = project.run(command(ask, **server.settings()))
    assert {row["task"]: row["stop"] for row in rows} == {"online": "finished", "sum": "crashed"}
