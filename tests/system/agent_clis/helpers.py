"""Runs a real agent CLI against the scripted model."""

from worktrial.contrib.agent_clis import gemini_cli

USAGE = {"input": 3000, "output": 200, "cache_read": 2000}
GEMINI_BY_ACP = {
    "command": "gemini --acp --model=$WORKTRIAL_MODEL",
    "settings": {
        "npm": f"@google/gemini-cli@{gemini_cli.PINNED_VERSION}",
        "auth_method": "gemini-api-key",
    },
    "env": {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"},
}


def follow(server, harness, *turns):
    submit = {"shell": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}
    last = submit if harness == "mini-swe-agent" else {"say": "Done."}
    server.follow([turn | {"usage": USAGE} for turn in (*turns, last)])


def run(project, agent, status=0, **limits):
    (row,) = project.run(agent, status=status, retries=0, limits={"time": "90s", **limits})
    return row


def agent_steps(project, row):
    return [step for step in project.show(row)["trajectory"]["steps"] if step["source"] == "agent"]
