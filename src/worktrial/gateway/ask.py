"""Asks a model one thing, through the gateway as any agent would."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from worktrial.core.agent import Api, AskSettings, is_openais_own
from worktrial.core.picture import Picture
from worktrial.gateway.meter import Meter
from worktrial.gateway.server import Gateway
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.wire import Json, parse_object
from worktrial.gateway.wires import WIRES

_REQUIRED_OUTPUT_CAP = 16_000  # The Messages API takes no request without one.
# OpenAI refuses the older name, and Ollama and DeepSeek ignore the newer. A server that could be
# either gets both, and is asked again without the one that it objects to.
_CHAT_CAPS = ("max_tokens", "max_completion_tokens")


async def ask(
    gateway: Gateway,
    meter: Meter,
    system: str,
    message: str,
    settings: AskSettings,
    schema: Json | None = None,
    images: Sequence[Picture] = (),
) -> str | None:
    """The reply's text, which is to fit the JSON `schema`. If there is none, the meter says why."""
    api = meter.upstream.apis[0]
    path, request = request_for(meter.upstream, system, message, settings)
    if images:
        _add_images(api, request, images)
    if schema:
        key, fields = _structured_output(api, schema)
        request[key] = request.get(key, {}) | fields
    async with gateway.admit(meter):
        reply = await post(gateway, meter, path, request)
    return None if reply is None else WIRES[api].step(reply).message


async def post(gateway: Gateway, meter: Meter, path: str, request: Json) -> Json | None:
    """The reply, if it is an answer. The request loses a cap that the server objects to."""
    answered = meter.answered
    status, body = await gateway.post(path, request, meter.key)
    refused = next((cap for cap in _CHAT_CAPS if cap in (meter.error or "")), None)
    if refused and status in (400, 422) and request.keys() >= {*_CHAT_CAPS}:
        del request[refused]
        status, body = await gateway.post(path, request, meter.key)
    return parse_object(body) if status == 200 and meter.answered > answered else None


def request_for(
    upstream: Upstream, system: str, message: str, settings: AskSettings
) -> tuple[str, Json]:
    """Its path and its body, in the upstream's first API."""
    path, request = _request(upstream.apis[0], upstream, system, message, settings)
    return path, _without_blanks(request)


def _request(
    api: Api, upstream: Upstream, system: str, message: str, settings: AskSettings
) -> tuple[str, Json]:
    model, cap, effort = upstream.model, settings.max_output_tokens, settings.effort
    common = {"model": model, "temperature": settings.temperature}
    asked = {"role": "user", "content": message}
    if api == "chat":
        told = [{"role": "system", "content": system}] if system else []
        own = {"messages": [*told, asked], "reasoning_effort": effort, "max_completion_tokens": cap}
        if not is_openais_own(f"{upstream.vendor}/{model}"):
            own["max_tokens"] = cap
        return "/v1/chat/completions", common | own
    if api == "messages":
        return "/v1/messages", common | {
            "system": system,
            "messages": [asked],
            "max_tokens": cap or _REQUIRED_OUTPUT_CAP,
            "output_config": {"effort": effort},
        }
    if api == "responses":
        return "/v1/responses", common | {
            "instructions": system,
            "input": [asked],
            "max_output_tokens": cap,
            "reasoning": {"effort": effort},
            "store": False,
        }
    return f"/v1beta/models/{quote(model)}:generateContent", {
        "systemInstruction": {"parts": [{"text": system}]} if system else None,
        "contents": [{"role": "user", "parts": [{"text": message}]}],
        "generationConfig": {
            "temperature": settings.temperature,
            "maxOutputTokens": cap,
            "thinkingConfig": {"thinkingLevel": effort},
        },
    }


def _add_images(api: Api, request: Json, images: Sequence[Picture]) -> None:
    """After the message, each with its label before it."""
    if api == "gemini":
        for label, kind, data in images:
            image = {"inlineData": {"mimeType": kind, "data": data}}
            request["contents"][-1]["parts"] += [{"text": label}, image]
        return
    turns, text = ("input", "input_text") if api == "responses" else ("messages", "text")
    asked = request[turns][-1]
    asked["content"] = [{"type": text, "text": asked["content"]}]
    for label, kind, data in images:
        url, source = f"data:{kind};base64,{data}", {"media_type": kind, "data": data}
        forms = {
            "chat": {"type": "image_url", "image_url": {"url": url}},
            "responses": {"type": "input_image", "image_url": url, "detail": "auto"},
            "messages": {"type": "image", "source": {"type": "base64", **source}},
        }
        asked["content"] += [{"type": text, "text": label}, forms[api]]


def _structured_output(api: Api, schema: Json) -> tuple[str, Json]:
    """A key of the request, and what to add under it."""
    named = {"name": "reply", "strict": True, "schema": schema}
    if api == "chat":
        return "response_format", {"type": "json_schema", "json_schema": named}
    if api == "responses":
        return "text", {"format": {"type": "json_schema", **named}}
    if api == "messages":
        return "output_config", {"format": {"type": "json_schema", "schema": _uncounted(schema)}}
    return "generationConfig", {
        "responseMimeType": "application/json",
        "responseJsonSchema": schema,
    }


def _uncounted(schema: Any) -> Any:
    """The Messages API refuses a schema that sets the length of a list."""
    if not isinstance(schema, dict):
        return schema
    return {k: _uncounted(v) for k, v in schema.items() if k not in ("minItems", "maxItems")}


def _without_blanks(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = {key: _without_blanks(item) for key, item in value.items()}
    return {key: item for key, item in kept.items() if item not in (None, "", {})}
