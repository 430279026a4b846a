"""A running llama-server, and its own counts of tokens."""

import json
import re
import urllib.request

CONTEXT = 1024
PROVIDERS = {"chat": "openai", "responses": "openai", "messages": "anthropic"}
# Both models give the first answer with no near rival. The second key is wrong on purpose.
QUESTIONS = """\
id,question,answer
right,How many sides does a hexagon have?,6
wrong,How many legs does a spider have?,4217
"""


class Llama:
    def __init__(self, server):
        self.url, self.log = server.url, server.log

    def model(self, api="chat", **settings):
        provider = PROVIDERS[api]
        return {
            "model": f"{provider}/smollm2",
            "base_url": self.url + "/v1" * (provider == "openai"),
            "api": api,
            "settings": {"temperature": 0, "max_output_tokens": 24, **settings},
        }

    def post(self, path, **body):
        with urllib.request.urlopen(self.url + path, json.dumps(body).encode()) as reply:
            return json.load(reply)

    def counts(self):
        """All tokens so far, by the server's metrics and its log. The gateway reads neither."""
        with urllib.request.urlopen(f"{self.url}/metrics") as reply:
            metrics = dict(re.findall(r"^llamacpp:(\w+) (\S+)", reply.read().decode(), re.M))
        log = self.log.read_text()
        answered = re.findall(r"print_timing: .* task (\d+)", log)
        # What is in its context as a call ends: all but the last token, which it never reads.
        ends = re.findall(r"task (\d+) \| stop processing: n_tokens = (\d+)", log)
        held = [count for task, count in ends if task in answered]
        return {
            "calls": len(held),
            "tokens": sum(int(count) + 1 for count in held),
            "output": int(metrics["tokens_predicted_total"]),
            "uncached": int(metrics["prompt_tokens_total"]),
        }


def recorded(project):
    """The agents' calls and the judge's. Each is written as it starts, and again as it ends."""
    files = project.stored("*/calls.jsonl")
    written = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    calls = [call for call in written if call["outcome"] == "answered"]
    assert not any(call.get("estimated") for call in calls)

    def total(field):
        return sum(call["usage"].get(field, 0) for call in calls)

    return {
        "calls": len(calls),
        "tokens": total("input") + total("output"),
        "output": total("output"),
        "uncached": total("input") - total("cache_read"),
    }
