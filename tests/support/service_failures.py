"""How model services fail, in the shapes that their docs and sources give. All are scripted."""

import asyncio
import json
from collections import Counter

from aiohttp import web
from support.model_server import error

# So that the gateway's own retries, which other tests cover, take no time here.
ONCE = {"x-should-retry": "false"}


async def _reply(request, body, events=None):
    if not json.loads(await request.read()).get("stream") and "stream" not in request.path:
        return web.json_response(body, headers=ONCE)
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events or [body])
    done = "data: [DONE]\n\n" * request.path.endswith("/completions")
    return web.Response(text=text + done, content_type="text/event-stream")


def completion(finish_reason, choice=None, text="I was about to", **more):
    """A Chat Completion with the status 200."""

    async def respond(request):
        said = {"role": "assistant", "content": text}
        own = {"index": 0, "finish_reason": finish_reason, **(choice or {})}
        usage = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}
        top = {"id": "c", "created": 1, "model": "m", "usage": usage}
        chunk = top | {"object": "chat.completion.chunk", "choices": [own | {"delta": said}]}
        return await _reply(
            request, top | {"choices": [own | {"message": said}]} | more, [chunk | more]
        )

    return respond


def generation(finish_reason=None, **more):
    """An answer of Gemini's with the status 200."""

    async def respond(request):
        content = {"role": "model", "parts": [{"text": "I was about to"}]}
        candidates = [{"content": content, "finishReason": finish_reason}] * bool(finish_reason)
        usage = {"promptTokenCount": 9, "candidatesTokenCount": 4}
        return await _reply(request, {"candidates": candidates, "usageMetadata": usage, **more})

    return respond


def page(status):
    async def respond(request):
        text = "<html><body><h1>Access denied</h1>Your request was flagged by us.</body></html>"
        return web.Response(status=status, text=text, content_type="text/html", headers=ONCE)

    return respond


async def cut_by_ollama(request):
    usage = {"prompt_tokens": 2, "completion_tokens": 4, "total_tokens": 6}
    return await completion("stop", system_fingerprint="fp_ollama", usage=usage)(request)


# Each with the API in which it is met.
FAILURES = {
    "openrouter-key-limit": (
        "chat",
        error(
            403, "Key limit exceeded", code=403, metadata={"limit_source": "openrouter_key_limit"}
        ),
    ),
    "openrouter-no-provider": ("chat", error(404, "No endpoints found for m.", code=404)),
    "litellm-budget": (
        "chat",
        error(422, "Budget has been exceeded! Current cost: 5", type="budget_exceeded"),
    ),
    "openai-spend-limit": ("responses", error(429, code="project_spend_limit_exceeded")),
    "anthropic-disabled": (
        "messages",
        error(400, "This organization has been disabled.", type="invalid_request_error"),
    ),
    "anthropic-spend-limit": (
        "messages",
        error(429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
    ),
    "unheard-of": ("messages", error(400, "Your plan has lapsed.", type="invalid_request_error")),
    "gemini-denied": ("gemini", error(403, "Permission denied.", status="PERMISSION_DENIED")),
    "gemini-disabled": ("gemini", generation("PUP_LIMITED_DISABLED")),
    "gemini-continuation": ("gemini", generation("CONTINUATION")),
    "error-in-choice": (
        "chat",
        completion("stop", {"error": {"code": 502, "message": "Provider disconnected"}}),
    ),
    "finish-error": ("chat", completion("error")),
    "finish-abort": ("chat", completion("abort")),
    "finish-no-resource": ("chat", completion("insufficient_system_resource")),
    "no-choices": ("chat", completion("stop", choices=[])),
    "no-content": ("chat", completion(None, text=None)),
    "llama-cache-full": ("chat", error(500, "Context size has been exceeded.", ONCE, code=500)),
    "ollama-cut": ("chat", cut_by_ollama),
    "page-200": ("messages", page(200)),
    "page-403": ("chat", page(403)),
}
BLOCKS = {
    "openai": ("chat", completion("content_filter", text="")),
    "openai-prompt": (
        "responses",
        error(400, "Invalid prompt: your prompt was flagged as potentially violating our policy."),
    ),
    "azure": ("chat", error(400, "The response was filtered.", code="content_filter")),
    "openrouter": ("chat", error(403, "No.", code=403, metadata={"flagged_input": "..."})),
    "anthropic": ("messages", error(400, "Output blocked by content filtering policy")),
    "gemini": ("gemini", generation("SAFETY")),
    "gemini-prompt": ("gemini", generation(promptFeedback={"blockReason": "OTHER"})),
}


VENDORS = {"chat": "openai", "responses": "openai", "messages": "anthropic", "gemini": "google"}


def fail_after_one_answer(server, failures):
    """Each system's model is named for the way in which it fails."""
    seen = Counter()

    async def respond(request):
        model = json.loads(await request.read()).get("model") or request.path.split("/")[-1]
        seen[name := model.partition(":")[0]] += 1
        if seen[name] == 1:
            return await server.model.handle(request)
        await asyncio.sleep(0.2)
        return await failures[name][1](request)

    server.always = respond


def systems(server, failures, **more):
    return [
        {"name": name, "api": api, **server.settings(f"{VENDORS[api]}/{name}"), **more}
        for name, (api, _) in failures.items()
    ]
