"""A whole agent: it runs the shell commands that a model asks for, until it asks for none."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import urllib.request
from typing import Any

SHELL_TOOL = {
    "type": "function",
    "function": {
        "name": "bash",
        "description": "Run a command in the workspace.",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string"}},
            "required": ["command"],
        },
    },
}


def ask(messages: list[dict[str, Any]]) -> Any:
    body = {"model": os.environ["WORKTRIAL_MODEL"], "messages": messages, "tools": [SHELL_TOOL]}
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps(body).encode(),
        {
            "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"],
            "Content-Type": "application/json",
        },
    )
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]


def shell(command: str) -> str:
    done = subprocess.run(["bash", "-c", command], capture_output=True, check=False)
    return (done.stdout + done.stderr).decode(errors="replace")[-20_000:]


def main() -> None:
    messages = [{"role": "user", "content": sys.stdin.read()}]
    while True:
        answer = ask(messages)
        messages.append(answer)
        if not answer.get("tool_calls"):
            return
        for call in answer["tool_calls"]:
            output = shell(json.loads(call["function"]["arguments"])["command"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})


if __name__ == "__main__":
    main()
