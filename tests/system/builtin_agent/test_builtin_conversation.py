"""The builtin agent in talk with a user, against the scripted model."""

import pytest
from support.model_server import MODELS
from support.shop import LINES, POLICY, SEALED, TURNS, events, shop

pytestmark = pytest.mark.real


@pytest.mark.parametrize("api", MODELS)
def test_it_keeps_its_history_and_notes_between_turns(project, server, api):
    # One of the app's tools has the name of one of its own.
    shop(project, tools="def note(state, text: str):\n    state['noted'] = text\n")
    server.follow([{"tool": {"name": "note", "arguments": {"text": "Ask first."}}}, *TURNS])
    agent = {"harness": "builtin", "api": api, **server.settings(MODELS[api])}
    (row,) = project.run(agent, retries=0)
    assert (events(project, row), row["score"], row["stop"]) == (SEALED, 1, "finished")
    last = server.requests[-1][2].decode()
    assert [last.count(text) for text in (POLICY, LINES[1], "Saved. The notes")] == [1, 1, 1]
    assert "Nobody can answer" not in last
