"""The real Claude Code binary, in `local`, against the scripted model."""

import json
import shutil

import pytest
from support import ANSWER, SOLVE, require
from support.model_server import REAL_KEY, error

pytestmark = pytest.mark.real

USAGE = {"input": 30_000, "output": 200, "cache_read": 20_000}


@pytest.fixture
def claude(project, server):
    require(shutil.which("npm"), "npm is not installed")
    project.task()
    return {"harness": "claude-code", **server.settings("anthropic/claude-sonnet-4-6")}


def test_it_solves_a_task_and_show_tells_how(project, server, claude):
    write = {"file_path": "/workspace/output/answer.txt", "content": ANSWER}
    snoop = "cat input/numbers.txt; (env; cat /proc/*/{environ,cmdline}; true) &> output/seen"
    turns = [
        {"say": "First a look round.", "shell": snoop},
        {"tool": {"name": "Write", "arguments": write}},
        {"say": "Done."},
    ]
    server.follow([turn | {"usage": USAGE} for turn in turns])
    (row,) = project.run(claude)
    assert (row["score"], row["stop"], row["tokens"], row["scripted"]) == (
        1,
        "finished",
        90_600,
        True,
    )

    # Claude Code keeps its own accounts, which ours must match.
    own = json.loads(project.stdout_of(row).splitlines()[-1])
    assert row["cost_usd"] == pytest.approx(own["total_cost_usd"]) == pytest.approx(0.117)
    assert "You have 2 hours for this task." in server.requests[0][2].decode()

    shown = project.cli("show", project.out, row["trial"]).stdout
    for expected in (
        "> Bash: cat input",
        "< 4000",
        "> Write:",
        "90,600 tokens, $0.12",
        "matches the reference",
    ):
        assert expected in shown
    stored = b"".join(path.read_bytes() for path in project.out.rglob("*") if path.is_file())
    assert b"ANTHROPIC_BASE_URL=http://127.0.0.1" in stored
    assert REAL_KEY.encode() not in stored


def test_its_settings_reach_the_model(project, server, claude):
    settings = {
        "effort": "low",
        "append_system_prompt": "--Be brief.",
        "disallowed_tools": ["Edit"],
    }
    project.run(claude | {"settings": settings})
    request = json.loads(server.requests[0][2])
    tools = {tool["name"] for tool in request["tools"]}
    assert request["output_config"]["effort"] == "low"
    assert "--Be brief." in json.dumps(request["system"])
    assert "Bash" in tools
    assert tools.isdisjoint({"Edit", "WebSearch", "WebFetch"})


def test_it_is_stopped_at_its_token_limit(project, server, claude):
    server.follow([{"shell": SOLVE, "usage": USAGE}] * 50)
    (row,) = project.run(claude, limits={"tokens": 50_000})
    assert (row["stop"], row["score"], row["tokens"]) == ("token_limit", 1, 60_400)


def test_an_error_that_it_gets_past_is_no_fault(project, server, claude):
    server.follow([{"shell": SOLVE}, {"say": "Done."}])
    server.mishaps = [error(529, "Overloaded")]
    (row,) = project.run(claude)
    assert (row["score"], row["tries"]) == (1, 1)


def test_a_wrong_key_is_a_fault(project, claude):
    project.env["TEST_KEY"] = "sk-this-one-is-wrong"
    (row,) = project.run(claude, status=1)
    assert (row["score"], row["fault"], row["tries"]) == (None, "model_api", 1)


def test_a_model_that_takes_none_of_its_requests_is_a_fault(project, server, claude):
    server.always = error(400, "tools: this model does not support tools")
    (row,) = project.run(claude, status=1, retries=0)
    assert row["fault"] == "harness"
    assert "does not support tools" in row["fault_message"]
