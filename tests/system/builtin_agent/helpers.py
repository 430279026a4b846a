"""A model for builtin's tests: it keeps its place through compaction, and has a real limit."""

import json

import pytest
from support.model_server import error

from worktrial.gateway.meter import BYTES_PER_TOKEN
from worktrial.gateway.script import Turn
from worktrial.gateway.scripted import ScriptedModel

VENDORS = {"chat": "openai", "responses": "openai", "messages": "anthropic", "gemini": "google"}
# Each start of the agent takes seconds, so the quick suite has room for one API.
EACH_API = [pytest.param(api, marks=() if api == "chat" else pytest.mark.real) for api in VENDORS]
SUMMARY = "So far, many pages were read."
TOO_LONG = {
    "chat": error(400, "request (9001 tokens) exceeds the available context size"),
    "responses": error(400, "Your input is too large.", code="context_length_exceeded"),
    "messages": error(400, "prompt is too long: 9001 tokens", type="invalid_request_error"),
    "gemini": error(400, "The input token count (9001) exceeds the maximum", code=400),
}


def builtin(server, api="chat", model="test-model", **settings):
    access = server.settings(f"{VENDORS[api]}/{model}")
    return {"harness": "builtin", "api": api, "settings": settings, **access}


def call(name, **arguments):
    return {"tool": {"name": name, "arguments": arguments}}


def bodies(server):
    return [body.decode() for _, _, body in server.requests]


def results(body):
    """The tool results in a request for a Chat Completion."""
    return [m["content"] for m in json.loads(body)["messages"] if m["role"] == "tool"]


def offered(body):
    return {tool["function"]["name"] for tool in json.loads(body)["tools"]}


def trajectory(project):
    return json.loads(project.stored("try-*/trajectory.json")[-1].read_text())["steps"]


def is_for_summary(body):
    return "further_record" in body


class Narrow:
    """Gives these turns in order, whatever it is asked, and refuses what is past its window."""

    def __init__(self, server, turns, window=10**9, api="chat"):
        self.turns, self.window, self.api = list(turns), window, api
        self.taken, self.refused = [], []
        server.always = self.handle

    async def handle(self, request):
        body = (await request.read()).decode()
        if len(body) // BYTES_PER_TOKEN > self.window:
            self.refused.append(body)
            return await TOO_LONG[self.api](request)
        self.taken.append(body)
        return await ScriptedModel(self).handle(request)

    def turn(self, prompt, answers_so_far):
        return Turn(say=SUMMARY) if is_for_summary(prompt) else Turn(**self.turns.pop(0))
