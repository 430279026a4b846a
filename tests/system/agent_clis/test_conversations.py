"""The real agent CLIs in talk with a user, against the scripted model."""

import pytest
from support.model_server import MODELS
from support.shop import LINES, POLICY, REFUND, SEALED, TURNS, events, shop
from system.agent_clis.helpers import GEMINI_BY_ACP, run

from worktrial.gateway.script import Script
from worktrial.gateway.scripted import ScriptedModel

pytestmark = pytest.mark.real

RESUMING = [
    ("claude-code", "messages"),
    ("codex", "responses"),
    ("gemini-cli", "gemini"),
    ("opencode", "chat"),
]


@pytest.mark.parametrize(("harness", "api"), RESUMING)
def test_it_keeps_its_context_between_turns(project, server, harness, api):
    shop(project)
    server.follow(TURNS)  # It goes by the answers in the request, so a fresh start would show.
    row = run(project, {"harness": harness, "api": api, **server.settings(MODELS[api])})
    assert events(project, row) == SEALED
    assert (row["score"], row["stop"]) == (1, "finished")
    last = server.requests[-1][2].decode()
    assert [last.count(text) for text in (POLICY, "I want a refund", LINES[1])] == [1, 1, 1]


def second_turn_first(server, first, second):
    """For an agent that starts afresh each turn."""
    conversations = [{"when": LINES[1], "turns": second}, {"turns": first}]
    server.model = ScriptedModel(Script(conversations=conversations))


def test_an_acp_agent_is_told_all_again(project, server):
    shop(project)
    second_turn_first(server, TURNS[:1], TURNS[1:])
    row = run(project, {"harness": "acp", **server.settings(MODELS["gemini"]), **GEMINI_BY_ACP})
    assert (events(project, row), row["score"]) == (SEALED, 1)
    assert b"Which order is it?" in server.requests[-1][2]


def test_mini_swe_agent_calls_the_app_from_its_shell(project, server):
    shop(project)
    submit = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
    asks = {"say": "Which order is it?", "shell": submit}
    tells = {"shell": f"{submit}; echo I have refunded 40.00."}
    second_turn_first(server, [asks], [{"shell": REFUND}, tells])
    row = run(project, {"harness": "mini-swe-agent", "api": "chat", **server.settings()})
    assert (events(project, row), row["score"]) == (SEALED, 1)
