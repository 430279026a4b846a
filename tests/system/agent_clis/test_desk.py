"""Every kind of agent takes the bundled desk. Each is scripted to do what its tasks list."""

import json

import aiohttp
import pytest
import yaml
from aiohttp import web
from support import command, write
from support.model_server import MODELS
from support.shop import conversation
from system.services.helpers import Server

from worktrial.core.places import BUNDLED
from worktrial.gateway.script import Script
from worktrial.gateway.scripted import ScriptedModel

pytestmark = pytest.mark.real

ASKS = "What is it about?"
OWN_AGENT = f"""\
import json, os, pathlib, subprocess
PLANS = json.loads(pathlib.Path(__file__).with_name("plans.json").read_text())

def act(message, call):
    if message not in PLANS:
        return {ASKS!r}
    for step in PLANS[message]["calls"]:
        call(step["tool"], step["with"])
    return PLANS[message]["says"]

def answer(turn):
    return act(turn.message, lambda tool, given: turn.tools[tool](**given))

if __name__ == "__main__":
    run = lambda tool, given: subprocess.check_output(["tool", tool, json.dumps(given)])
    print(act(os.environ["WORKTRIAL_MESSAGE"], run))
"""


@pytest.fixture
def plans(project):
    """By the line with which each task's user tells the agent which task it is."""
    plans, users = {}, []
    for path in sorted(BUNDLED.glob("desk/tasks/*/task.yaml")):
        checks = yaml.safe_load(path.read_text())["checks"]
        said = [text for c in checks if c["type"] == "said" for text in c.get("contains", [])]
        line = f"Ticket {path.parent.name}."
        plans[line] = {"calls": checks[0]["calls"], "says": " ".join(["Done.", *said])}
        turns = [{"say": text} for text in ("I write about an order.", line, "###STOP###")]
        users.append((path.with_name("user.md").read_text().strip(), turns))
    write(project.root, {"own/desk.py": OWN_AGENT, "own/plans.json": json.dumps(plans)})

    async def play_user(request):
        orders = (await request.json())["messages"][0]["content"]
        (turns,) = (turns for goal, turns in users if goal in orders)
        return await ScriptedModel(Script(conversations=[{"turns": turns}])).handle(request)

    with Server(play_user).in_thread() as users_server:
        user = {"model": "openai/user", "base_url": f"{users_server.url}/v1", "api": "chat"}
        project.defaults = {"tasks": ["builtin:desk"], "user": user, "concurrency": 2, "retries": 0}
        yield plans


def assert_all_pass(project, plans, agent):
    rows = project.run(agent)
    assert [(row["score"], row["stop"]) for row in rows] == [(1, "finished")] * len(plans) != []
    for sealed in (conversation(project, row) for row in rows):
        assert (sealed.said()[0], len(sealed.said()), sealed.ended) == (ASKS, 2, "user")


@pytest.mark.parametrize(
    ("harness", "api"),
    [("model", "chat"), ("builtin", "chat"), ("claude-code", "messages"), ("codex", "responses")],
)
def test_an_agent_with_a_model(project, server, plans, harness, api):
    def turns(plan):
        calls = [{"tool": {"name": c["tool"], "arguments": c["with"]}} for c in plan["calls"]]
        return [{"say": ASKS}, *calls, {"say": plan["says"]}]

    conversations = [{"when": line, "turns": turns(plan)} for line, plan in plans.items()]
    server.model = ScriptedModel(Script(conversations=[*conversations, {"turns": [{"say": ASKS}]}]))
    assert_all_pass(
        project, plans, {"harness": harness, "api": api, **server.settings(MODELS[api])}
    )


@pytest.mark.parametrize(
    "agent",
    ["python:own.desk:answer", command("python3 $WORKTRIAL_AGENT/desk.py", files="own")],
    ids=["python", "command"],
)
def test_a_program(project, plans, agent):
    assert_all_pass(project, plans, agent)


def test_a_service(project, plans):
    async def handle(request):
        body = await request.json()
        plan = plans.get(body["message"], {"calls": [], "says": ASKS})
        for call in plan["calls"]:
            url = f"{body['app_url']}/{call['tool']}"
            async with aiohttp.request("POST", url, json=call["with"], raise_for_status=True):
                pass
        return web.Response(text=plan["says"])

    with Server(handle).in_thread() as service:
        assert_all_pass(project, plans, {"harness": "http", "url": service.url})
