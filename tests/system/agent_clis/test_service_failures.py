"""A failure of the service is never a score, under the real agents too."""

import json
import os

import pytest
from aiohttp import web
from support import SOLVE
from support.service_failures import FAILURES, fail_after_one_answer, systems


def some(*names):
    return FAILURES if os.environ.get("ALL_FAILURES") else {name: FAILURES[name] for name in names}


@pytest.mark.real
@pytest.mark.parametrize(
    ("harness", "failures"),
    [
        ("builtin", some("finish-abort", "gemini-disabled")),
        ("opencode", some("finish-error")),
        ("claude-code", some("anthropic-disabled", "unheard-of")),
    ],
    ids=["builtin", "opencode", "claude-code"],
)
def test_under_a_real_agent(project, server, harness, failures):
    if harness == "claude-code":
        failures = {name: one for name, one in failures.items() if one[0] == "messages"}
    project.task()
    server.follow([{"shell": "ls"}, {"shell": SOLVE}, {"say": "Done."}])
    project.experiment(*systems(server, failures, harness=harness), retries=0)
    for name in failures:  # One at a time, as the end of an account stops a whole run.
        fail_after_one_answer(server, failures)
        (row,) = (
            r for r in project.run(flags=["--only-agent", name], status=1) if r["system"] == name
        )
        assert (row["score"], row["fault"]) == (None, "model_api"), name
    server.always = None
    assert {row["score"] for row in project.run()} == {1}


@pytest.mark.real
def test_a_cli_that_the_gateway_refuses_in_mid_run_has_no_score(project, server):
    async def with_something_new(request):
        reply = await server.model.handle(request)
        whole = json.loads(reply.body)
        whole["choices"][0]["message"]["tool_calls"][0]["next_years_feature"] = "to be sent back"
        return web.json_response(whole)

    project.task()
    server.follow([{"shell": "ls"}])
    server.mishaps = [with_something_new]
    agent = {"harness": "mini-swe-agent", "env": {"MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1"}}
    (row,) = project.run(agent | server.settings(), status=1)
    assert (row["fault"], "next_years_feature" in row["fault_message"]) == ("harness", True)
