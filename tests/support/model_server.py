"""The scripted model as an outside service: on its own port, with a key, and able to fail."""

import asyncio
import contextlib
import json
import threading

from aiohttp import web

from worktrial.gateway.loopback import serve
from worktrial.gateway.script import Script
from worktrial.gateway.scripted import ScriptedModel

REAL_KEY = "sk-made-up-but-real-to-this-server-7741"
MODELS = {
    "messages": "anthropic/claude-sonnet-4-6",
    "chat": "openai/test-model",
    "responses": "openai/gpt-5.5",
    "gemini": "google/gemini-3-flash-preview",
}


def error(status, /, message="it went wrong", headers=None, **more):
    async def respond(request):
        return web.json_response(
            {"error": {"message": message, **more}}, status=status, headers=headers
        )

    return respond


async def _shut_down(stack):
    await stack.aclose()
    hanging = asyncio.all_tasks() - {asyncio.current_task()}
    for task in hanging:
        task.cancel()
    await asyncio.gather(*hanging, return_exceptions=True)


class ModelServer:
    def __init__(self):
        self.requests = []
        self.mishaps = []  # Handlers that take the next requests, one each.
        self.always = None  # One that takes all the rest.
        self.follow([{"say": "Done."}])

    def follow(self, turns):
        self.model = ScriptedModel(Script(conversations=[{"turns": turns}]))

    def answer_with(self, reply):
        """`reply` takes a judge's message, as JSON, and gives JSON, text, or a handler."""

        async def respond(request):
            content = (await request.json())["messages"][-1]["content"]
            said = reply(json.loads(content if isinstance(content, str) else content[0]["text"]))
            if callable(said):
                return await said(request)
            text = said if isinstance(said, str) else json.dumps(said)
            turn = {"say": text, "usage": {"input": 1000, "output": 10}}
            return await ScriptedModel(Script(conversations=[{"turns": [turn]}])).handle(request)

        self.always = respond

    async def handle(self, request):
        self.requests.append((request.path_qs, dict(request.headers), await request.read()))
        names = ("x-api-key", "x-goog-api-key", "authorization")
        given = next(filter(None, map(request.headers.get, names)), "")
        if given.removeprefix("Bearer ") != REAL_KEY:
            return await error(401, f"Incorrect API key: {given}")(request)
        handler = self.mishaps.pop(0) if self.mishaps else self.always or self.model.handle
        return await handler(request)

    def settings(self, model="openai/test-model"):
        """What an agent in an experiment needs in order to use this server."""
        version = "v1beta" if model.startswith("google/") else "v1"
        return {"model": model, "base_url": f"{self.url}/{version}", "api_key_env": "TEST_KEY"}

    @contextlib.contextmanager
    def running(self):
        loop, stack = asyncio.new_event_loop(), contextlib.AsyncExitStack()
        self.port = loop.run_until_complete(stack.enter_async_context(serve(self.handle)))
        self.url = f"http://127.0.0.1:{self.port}"
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            asyncio.run_coroutine_threadsafe(_shut_down(stack), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
