"""Usage: agent.py API TRIES

Streams one answer from its model, and runs it as a shell script.
"""

import http.client
import json
import os
import sys

api, tries = sys.argv[1], int(sys.argv[2])
prefix, path = {"chat": ("OPENAI", "chat/completions"), "messages": ("ANTHROPIC", "messages")}[api]
message = {"role": "user", "content": sys.stdin.read()}
request = {"model": os.environ["WORKTRIAL_MODEL"], "messages": [message], "stream": True}


def ask():
    """None unless the answer came whole."""
    server = http.client.HTTPConnection(os.environ[f"{prefix}_BASE_URL"].split("/")[2])
    try:
        key = {"x-api-key": os.environ[f"{prefix}_API_KEY"]}
        server.request("POST", f"/v1/{path}", json.dumps(request), key)
        # As the standard has it, an event counts once a blank line follows it.
        events = server.getresponse().read().decode().split("\n\n")[:-1]
    except (OSError, http.client.HTTPException):
        return None
    text = ""
    for data in filter(None, (event.partition("data: ")[2] for event in events)):
        event = json.loads(data)
        choice = (event.get("choices") or [event])[0]
        delta = choice.get("delta", {})
        text += delta.get("content") or delta.get("text") or ""
        if choice.get("finish_reason") or event.get("type") == "message_stop":
            return text
    return None


for _ in range(tries):
    if (script := ask()) is not None:
        os.execvp("sh", ["sh", "-c", script])
sys.exit("the model gave no answer")
