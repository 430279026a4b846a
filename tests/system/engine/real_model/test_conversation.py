"""The real model plays both parts at the bundled desk. It is too small to do either well."""

import json

import pytest
from support.shop import conversation

from worktrial.runner.llama.install import LARGE

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("llama")]


def test_it_is_both_the_agent_and_the_user(project, start):
    llama = start(LARGE, "--ctx-size", "4096")
    model = llama.model(max_output_tokens=200)
    settings = {"tasks": ["builtin:desk"], "user": model, "limits": {"turns": 2}}
    flags = ["--only-task", "refund-late-order"]
    (row,) = project.run({"harness": "model", **model}, flags=flags, **settings)
    sealed = conversation(project, row)
    assert row["score"] is not None and not row["scripted"]
    assert sealed.said("user") and all(sealed.said())
    (log,) = project.stored("try-1/user/calls.jsonl", row)
    calls = [call for call in map(json.loads, log.read_text().splitlines()) if call.get("seconds")]
    of_user = sum(call["usage"]["input"] + call["usage"]["output"] for call in calls)
    assert 0 < of_user == llama.counts()["tokens"] - row["tokens"]
