"""The `calls` check knows each real CLI's shell, and its names for an MCP server's tools."""

import pytest
from support import SOLVE
from support.model_server import MODELS
from system.agent_clis.helpers import follow, run

pytestmark = pytest.mark.real

APIS = {
    "claude-code": "messages",
    "codex": "responses",
    "gemini-cli": "gemini",
    "opencode": "chat",
    "mini-swe-agent": "chat",
    "builtin": "chat",
}


@pytest.mark.parametrize(("harness", "api"), APIS.items())
def test_its_calls_are_checked(project, server, harness, api):
    rules = [{"forbidden": {"tool": "shell", "pattern": word}} for word in ("unzip", "answer.txt")]
    project.task(checks=[{"type": "calls", **rule} for rule in (*rules, {"required": "submit"})])
    has_mcp = harness != "mini-swe-agent"
    follow(server, harness, {"shell": SOLVE}, *[{"tool": {"name": "submit"}}] * has_mcp)
    agent = {"harness": harness, "api": api, **server.settings(MODELS[api])}
    row = run(project, agent | {"feedback": "none", "submissions": 2})
    checks = project.show(row)["grade"]["checks"]
    assert [check["score"] for check in checks] == [1, 0, has_mcp], checks
