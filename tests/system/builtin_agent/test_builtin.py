"""builtin, through the command line, in `local`, against the scripted model."""

import json
import subprocess
import sys

import pytest
from aiohttp import web
from support import SOLVE
from support.model_server import error
from system.builtin_agent.helpers import (
    EACH_API,
    VENDORS,
    Narrow,
    bodies,
    builtin,
    call,
    offered,
    results,
    trajectory,
)

from worktrial.contrib.builtin_agent import harness
from worktrial.core.agent import AgentSettings
from worktrial.core.errors import SettingError

USAGE = {"input": 3000, "output": 200, "cache_read": 2000, "reasoning": 50}
DONE = {"say": "Done."}
real = pytest.mark.real


@pytest.fixture(autouse=True)
def task(files):
    files.task()


def chunks(*choices):
    """A streamed Chat Completion that no script would give."""

    async def respond(request):
        top = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "test-model"}
        events = [json.dumps(top | {"choices": [{"index": 0, **choice}]}) for choice in choices]
        text = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
        return web.Response(text=text, content_type="text/event-stream")

    return respond


def raw_calls(*pairs):
    calls = [
        {"index": n, "id": f"raw{n}", "type": "function", "function": {"name": f, "arguments": a}}
        for n, (f, a) in enumerate(pairs)
    ]
    return chunks({"delta": {"tool_calls": calls}}, {"delta": {}, "finish_reason": "tool_calls"})


@pytest.mark.parametrize("api", EACH_API)
def test_it_solves_a_task_and_its_tokens_are_recorded(project, server, api):
    turns = [{"say": "A look first.", "shell": "cat input/numbers.txt"}, {"shell": SOLVE}, DONE]
    server.follow([turn | {"usage": USAGE} for turn in turns])
    (row,) = project.run(builtin(server, api))
    assert (row["score"], row["stop"], row["tokens"]) == (1, "finished", 9600)
    assert "4000" in bodies(server)[1]
    assert ("cache_control" in bodies(server)[0]) == (api == "messages")
    log = project.stdout_of(row)
    assert f"test-model by {api}, with a window of 128,000 tokens" in log
    assert "step 3 (3,000 tokens in) Done." in log
    assert project.stored("try-*/stderr.log")[0].read_text() == ""


@real
@pytest.mark.parametrize(
    ("api", "model", "expected"),
    [
        ("chat", "test-model", ['"reasoning_effort":"low"', '"max_completion_tokens":5000']),
        ("responses", "gpt-5", ['"effort":"low"', '"max_output_tokens":5000', '"store":false']),
        ("messages", "claude-sonnet-4-6", ['"effort":"low"', '"max_tokens":5000']),
        ("gemini", "gemini-2.5-flash", ['"thinking_budget":', '"maxOutputTokens":5000']),
    ],
)
def test_effort_and_the_output_cap_reach_the_model(project, server, api, model, expected):
    (row,) = project.run(builtin(server, api, model, effort="low", max_output_tokens=5000))
    for text in expected:
        assert text in bodies(server)[0].replace(" ", "")
    assert ("window of 128,000" in project.stdout_of(row)) == (model == "test-model")


@real
def test_tools_and_steps_can_be_limited(project, server):
    server.follow([call("read_text", path="input/numbers.txt"), *[{"shell": SOLVE}] * 9])
    tools = ["run_command", "note", "desktop", "screenshot"]
    (row,) = project.run(builtin(server, tools=tools, max_steps=2, temperature=0.25))
    assert (row["score"], row["stop"], len(server.requests)) == (1, "turn_limit", 2)
    last = bodies(server)[-1]
    assert offered(last) == {"run_command", "note"}
    assert "no tool named 'read_text'" in results(last)[0]
    assert json.loads(last)["temperature"] == 0.25


@real
def test_claude_gets_its_temperature_and_its_cache_by_either_road(project, server):
    direct = builtin(server, "messages", "claude-sonnet-4-6", temperature=0.25)
    routed = direct | {"api": "chat", **server.settings("openrouter/anthropic/claude-sonnet-4.6")}
    assert {row["fault"] for row in project.run(direct, routed)} == {None}
    sent = [json.loads(body) for body in bodies(server)]
    assert [(s["temperature"], s["cache_control"]["type"]) for s in sent] == [
        (0.25, "ephemeral")
    ] * 2


@real
def test_env_is_for_the_sandbox_and_does_not_divert_the_agent(project, server):
    server.follow([{"shell": "echo proxy=$HTTP_PROXY"}, DONE])
    project.run(builtin(server) | {"env": {"HTTP_PROXY": server.url}})
    assert f"proxy={server.url}" in results(bodies(server)[1])[0]


@real
def test_a_misspelt_tool_is_a_fault_and_no_score(project, server):
    (row,) = project.run(builtin(server, tools=["run_comand"]), status=1, retries=0)
    assert (row["fault"], server.requests) == ("harness", [])
    assert "Did you mean 'run_command'?" in row["fault_message"]


@pytest.mark.real
def test_bad_calls_get_errors_and_long_results_are_bounded(project, server):
    server.mishaps = [
        raw_calls(
            ("run command!", "{}"),
            ("run_command", '{"command": "ls'),
            ("run_command", "[1]"),
            ("run_command", '{"cmd": "ls"}'),
            ("note", '{"text": 5}'),
            ("read_text", '{"path": "missing.txt"}'),
        )
    ]
    Narrow(server, [{"shell": "seq 100000"}, {"shell": SOLVE}, DONE])
    (row,) = project.run(builtin(server))
    assert (row["score"], row["stop"]) == (1, "finished")
    unknown, broken, no_object, misnamed, mistyped, missing, long, _ = results(bodies(server)[-1])
    assert "Did you mean 'run_command'?" in unknown
    assert '"name":"run_command_"' in bodies(server)[-1].replace(" ", "")
    assert "not a JSON object" in broken
    assert "not a JSON object" in no_object
    assert "Field required" in misnamed
    assert "text: Input should be a valid string" in mistyped
    assert "No such file" in missing
    assert 30_000 < len(long) < 30_100
    assert "\n1\n2\n" in long
    assert "bytes left out" in long
    assert long.endswith("\n100000\n")


@pytest.mark.parametrize("api", EACH_API)
def test_a_subagent_has_its_own_context_and_is_nested(project, server, api):
    inner = [call("delegate", task="Deeper."), {"shell": f"{SOLVE}; echo inner-detail"}]
    report = [{"say": "It is", "cut_off": True}, {"say": "written."}]
    model = Narrow(server, [call("delegate", task="Write the file."), *inner, *report, DONE])
    (row,) = project.run(builtin(server, api))
    assert (row["score"], row["stop"]) == (1, "finished")
    assert "Write the answer to sum" not in model.taken[1]
    assert "no tool named 'delegate'" in model.taken[2]
    assert "inner-detail" not in model.taken[-1]

    first, last = (step for step in trajectory(project) if step["source"] == "agent")
    nested = first["subagents"][first["tool_calls"][0]["id"]]
    assert [step["call"] for step in nested if step["source"] == "agent"] == [2, 3, 4, 5]
    assert first["observations"][0]["content"] == "It is\nwritten."
    assert last["message"] == "Done."


@real
def test_a_subagent_is_stopped_at_its_step_limit(project, server):
    turns = [call("delegate", task="Go on."), *[{"shell": "true"}] * 3, {"shell": SOLVE}, DONE]
    model = Narrow(server, turns)
    (row,) = project.run(builtin(server, max_subagent_steps=3))
    assert row["score"] == 1
    assert ["one step left" in body for body in model.taken[1:4]] == [False, False, True]
    assert "Stopped unfinished, at the limit of 3 steps" in results(model.taken[-1])[0]


@real
def test_only_the_main_agent_may_submit(project, server):
    turns = [call("delegate", task="Write the file."), {"shell": SOLVE}, DONE, call("submit"), DONE]
    model = Narrow(server, turns)
    (row,) = project.run(builtin(server) | {"feedback": "none", "submissions": 3})
    assert row["score"] == 1
    assert offered(model.taken[0]) - offered(model.taken[1]) == {"submit", "delegate"}
    assert "error" not in results(model.taken[-1])[-1]


@real
@pytest.mark.parametrize("api", VENDORS)
def test_answers_that_are_cut_off_or_empty_are_continued(project, server, api):
    spoil = {"shell": "echo wrong > output/answer.txt", "cut_off": True}
    model = Narrow(server, [{"shell": SOLVE}, {"say": "First", "cut_off": True}, spoil, {}, DONE])
    (row,) = project.run(builtin(server, api))
    assert (row["score"], row["stop"], model.turns) == (1, "finished", [])
    assert "Go on from there" in model.taken[2]
    assert "Not run: this call was cut off" in model.taken[3]


@real
def test_a_model_that_is_always_cut_off_is_given_up_on(project, server):
    server.follow([{"say": "And so on", "cut_off": True}] * 9)
    (row,) = project.run(builtin(server))
    assert (row["stop"], len(server.requests)) == ("crashed", 4)


@real
@pytest.mark.parametrize("api", VENDORS)
def test_it_ends_cleanly_at_a_token_limit(project, server, api):
    server.follow([{"shell": SOLVE, "usage": USAGE}] * 9)
    (row,) = project.run(builtin(server, api), limits={"tokens": 5000})
    assert (row["stop"], row["score"], row["tokens"]) == ("token_limit", 1, 6400)
    assert project.stdout_of(row).endswith("stopped: no more model calls are allowed\n")
    assert project.stored("try-*/stderr.log")[0].read_text() == ""


@real
@pytest.mark.parametrize("api", VENDORS)
def test_a_broken_stream_is_asked_for_again(project, server, api):
    async def break_off(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b"\n")
        request.transport.close()
        return response

    server.mishaps = [break_off]
    server.follow([{"shell": SOLVE}, DONE])
    (row,) = project.run(builtin(server, api))
    assert (row["score"], row["tries"], len(server.requests)) == (1, 1, 3)


@real
def test_half_an_answer_is_not_taken_for_the_last(project, server):
    server.mishaps = [chunks({"delta": {"content": "I will now"}})]
    server.follow([{"shell": SOLVE}, DONE])
    (row,) = project.run(builtin(server))
    assert (row["score"], row["tries"]) == (1, 1)


@real
def test_a_refused_request_is_not_repeated(project, server):
    server.always = error(400, "this model does not support tools", param="tools")
    (row,) = project.run(builtin(server), status=1, retries=0)
    assert (row["fault"], len(server.requests)) == ("harness", 1)
    assert "does not support tools" in row["fault_message"]


def test_planning_loads_no_model_library():
    code = f"import sys, {harness.__name__}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic_ai", "mcp", "openai", "anthropic"}.isdisjoint(loaded)


def test_planning_says_how_to_get_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)  # As if it were not installed.
    with pytest.raises(SettingError, match="Install the extra `builtin`"):
        harness.Builtin(AgentSettings(harness="builtin", model="openai/any"))
