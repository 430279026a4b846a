"""The real agent CLIs, in `local`, against the scripted model."""

import json
import os
import shutil

import pytest
from support import ANSWER, FIXTURES, SOLVE, require, write
from support.model_server import MODELS, REAL_KEY
from system.agent_clis.helpers import GEMINI_BY_ACP, agent_steps, follow, run

from worktrial import InputError
from worktrial.contrib.agent_clis import packages
from worktrial.gateway.script import Script
from worktrial.gateway.scripted import ScriptedModel

pytestmark = pytest.mark.real

PNG = b"iVBORw0KGgo"  # How one starts in base64.
PATHS = {
    "messages": "/v1/messages",
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/gemini-3-flash-preview:",
}
# Where a request of each API says that little thought is wanted.
LOW_EFFORT = {
    "messages": '"effort": "low"',
    "chat": '"reasoning_effort": "low"',
    "responses": '"effort": "low"',
    "gemini": '"thinkinglevel": "low"',
}
WITH_MCP = [
    ("claude-code", "messages"),
    ("codex", "responses"),
    ("gemini-cli", "gemini"),
    ("opencode", "chat"),
    ("acp", "gemini"),
]
EACH_HARNESS = [*WITH_MCP, ("mini-swe-agent", "chat")]
OTHER_APIS = [
    (harness, api)
    for harness in ("opencode", "mini-swe-agent")
    for api in ("messages", "responses", "gemini")
]


@pytest.fixture
def agent(harness, api, server):
    own = GEMINI_BY_ACP if harness == "acp" else {"settings": {"effort": "low"}}
    return {"harness": harness, "api": api, **server.settings(MODELS[api]), **own}


@pytest.mark.parametrize(("harness", "api"), EACH_HARNESS + OTHER_APIS)
def test_it_solves_a_task(project, server, harness, api, agent):
    # Far past what one argument may hold, and it starts as a flag does.
    instruction = "--help Zoë 東京 {{ 1 }} $HOME" + " and so on." * 25_000 + " That is all."
    project.task(files={"instruction.md": instruction})
    snoop = "cat input/numbers.txt; cat /proc/*/environ /proc/*/cmdline > output/seen 2>&1; true"
    follow(
        server,
        harness,
        {"say": "First a look round.", "shell": snoop},
        {"shell": f"{SOLVE}; ls -A > output/workspace"},
    )
    row = run(project, agent)
    assert (row["score"], row["stop"], row["tokens"]) == (1, "finished", 3 * 3200)
    assert [path.startswith(PATHS[api]) for path, _, _ in server.requests] == [True] * 3

    first = json.loads(server.requests[0][2])
    asked = json.dumps(first, ensure_ascii=False)
    assert (instruction in asked) is True  # So that a failure prints no megabyte.
    if harness != "acp":
        assert (LOW_EFFORT[api] in asked.lower()) is True
        tools = json.dumps(first["tools"]).lower().replace("_", "")
        for unusable in (
            "websearch",
            "webfetch",
            "googlewebsearch",
            "question",
            "requestuserinput",
        ):
            assert (f'"{unusable}"' in tools) is False, unusable

    look, solve, _ = agent_steps(project, row)
    assert look["message"] == "First a look round."
    assert snoop in look["tool_calls"][0]["arguments"].values()
    assert "4000" in look["observations"][0]["content"]
    assert ANSWER in json.dumps(solve["tool_calls"])

    assert project.stored("try-1/submission/workspace")[0].read_text() == "input\noutput\n"
    stored = b"".join(path.read_bytes() for path in project.out.rglob("*") if path.is_file())
    assert (b"_BASE_URL=http://127.0.0.1" in stored, REAL_KEY.encode() in stored) == (True, False)


@pytest.mark.parametrize(("harness", "api"), EACH_HARNESS)
def test_it_is_stopped_at_its_token_limit(project, server, harness, agent):
    project.task()
    follow(server, harness, *[{"shell": SOLVE}] * 50)
    row = run(project, agent, tokens=5000)
    assert (row["stop"], row["score"], row["tokens"]) == ("token_limit", 1, 2 * 3200)


@pytest.mark.parametrize(("harness", "api"), WITH_MCP)
def test_it_uses_the_desktop(project, server, harness, agent):
    require(shutil.which("Xvfb"), "Xvfb is not installed")
    project.task(desktop=True)
    follow(
        server,
        harness,
        {"tool": {"name": "screenshot"}},
        {"shell": f"xdotool getdisplaygeometry && {SOLVE}"},
    )
    row = run(project, agent)
    assert (row["score"], row["stop"], row["tokens"]) == (1, "finished", 3 * 3200)
    assert b"get_screen_size" in server.requests[0][2]
    assert [PNG in body for _, _, body in server.requests] == [False, True, True]

    steps = project.show(row)["trajectory"]["steps"]
    assert agent_steps(project, row)[0]["tool_calls"][0]["name"].endswith("screenshot")
    # Chat Completions has no pictures in a tool's result, so there they follow in a message.
    parts = [part for step in steps for part in (step, *step["observations"])]
    (image,) = [image for part in parts for image in part["images"]]
    assert project.stored(f"try-1/{image}")[0].read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("harness", "api"), [("opencode", "chat")])
def test_opencode_searches_without_downloading_ripgrep(project, server, harness, agent):
    project.task()
    follow(server, harness, {"tool": {"name": "grep", "arguments": {"pattern": "^21"}}})
    search, _ = agent_steps(project, run(project, agent))
    assert "input/numbers.txt" in search["observations"][0]["content"]


@pytest.mark.parametrize(
    ("harness", "api"),
    [("claude-code", "messages"), ("gemini-cli", "gemini"), ("mini-swe-agent", "chat")],
)
def test_a_limit_on_turns_has_one_name(project, server, harness, agent):
    project.task()
    follow(server, harness, *({"shell": f"{SOLVE}; echo {turn}"} for turn in range(9)))
    row = run(project, agent | {"settings": {"max_turns": 2}})
    assert (row["stop"], row["score"]) == ("turn_limit", 1)


@pytest.mark.parametrize(("harness", "api"), [("mini-swe-agent", "chat")])
def test_mini_giving_up_is_a_crash(project, server, harness, agent):
    project.task()
    server.follow([{"say": "No tool call."}])
    assert run(project, agent)["stop"] == "crashed"


@pytest.mark.parametrize(("harness", "api"), [("codex", "responses")])
def test_codex_has_the_service_compact_its_history(project, server, harness, agent):
    project.task()
    full = {"input": 30_000, "output": 10}
    first = ScriptedModel(Script(conversations=[{"turns": [{"shell": SOLVE, "usage": full}]}]))
    server.mishaps = [first.handle]
    row = run(project, agent | {"settings": {"context_window": 20_000}})
    assert (row["score"], row["stop"]) == (1, "finished")
    _, (path, _, compacting), (_, headers, after) = server.requests
    assert path.endswith("/compact") or b'"compaction_trigger"' in compacting
    assert b'"encrypted_content":"scripted"' in after
    assert headers["originator"].startswith("codex")
    assert len(agent_steps(project, row)) == 3


def small_agent(server, manner):
    command = f"python3 $WORKTRIAL_AGENT/main.py {manner}"
    files = str(FIXTURES / "acp-agent")
    return {"harness": "acp", "command": command, "files": files, **server.settings()}


@pytest.mark.parametrize(
    ("manner", "stop", "said"),
    [
        ("lingers", "finished", ""),
        ("babbles", "finished", ""),
        ("dies", "crashed", ""),
        ("errs", "crashed", "The ACP turn failed: out of ideas\n"),
        ("garbles", "crashed", "The ACP turn failed: it sent a malformed PromptResponse\n"),
        ("floods", "crashed", "The ACP turn failed: it left over 64 MB unfinished or unread\n"),
    ],
)
def test_however_an_acp_turn_ends_the_agent_is_graded(project, server, manner, stop, said):
    project.task()
    server.follow([{"say": SOLVE}])
    row = run(project, small_agent(server, manner))
    assert (row["score"], row["stop"]) == (1, stop)
    assert project.stored("try-1/stderr.log")[0].read_text() == said


def test_an_acp_agent_that_cannot_take_the_bridges_is_a_fault(project, server):
    project.task()
    row = run(project, small_agent(server, "lingers") | {"bridges": ["shell"]}, status=1)
    assert row["fault"] == "harness"
    assert "takes none over HTTP" in row["fault_message"]


@pytest.mark.parametrize(
    ("agent", "problem"),
    [
        ({"harness": "codex", "version": "latest"}, "should be an exact one"),
        ({"harness": "gemini-cli"}, "speaks Google's Gemini API"),
        ({"harness": "acp"}, "give acp a `command`"),
        ({"harness": "acp", "command": "x", "settings": {"npm": "x@^1"}}, "an exact version"),
    ],
)
def test_what_is_refused_at_planning(files, agent, problem):
    files.task()
    files.experiment(agent | {"model": "openai/gpt-5.5"})
    assert problem in files.cli("run", "experiment.yaml", "--dry-run", status=2).stderr


@pytest.mark.anyio
async def test_an_install_is_whole_or_absent_and_open_to_all(tmp_path, monkeypatch):
    npm = """#!/bin/sh
        [ "$1" = --version ] && echo 11.0.0 && exit
        umask 077; cd "$3"; mkdir -p node_modules/a; : > node_modules/a/b; exit $STATUS
    """
    (write(tmp_path, {"bin/npm": npm}) / "bin/npm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("WORKTRIAL_CACHE", str(cache := tmp_path / "cache"))
    monkeypatch.setenv("STATUS", "1")
    with pytest.raises(InputError, match=r"npm could not install a@1\.0\.0"):
        await packages.native_from_npm("a", "1.0.0", print)
    assert list(cache.iterdir()) == []

    monkeypatch.setenv("STATUS", "0")
    modules = await packages.native_from_npm("a", "1.0.0", print)
    modes = [path.stat().st_mode & 0o777 for path in (modules.parent, modules, modules / "b")]
    assert modes == [0o755, 0o755, 0o644]
    monkeypatch.setenv("STATUS", "1")
    assert await packages.native_from_npm("a", "1.0.0", print) == modules
