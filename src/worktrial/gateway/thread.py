"""A conversation with a model, with tools. It is kept in the API's own form, reasoning and all."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from worktrial.core.agent import Api, AskSettings
from worktrial.core.app import Tool
from worktrial.core.trajectory import Observation, Step
from worktrial.gateway.ask import post, request_for
from worktrial.gateway.meter import Meter
from worktrial.gateway.server import Gateway
from worktrial.gateway.wire import Json, as_object, as_text, first_object, objects, parse_object
from worktrial.gateway.wires import WIRES

_HISTORY: dict[Api, str] = {
    "chat": "messages",
    "messages": "messages",
    "responses": "input",
    "gemini": "contents",
}
_NOTHING = "(nothing)"  # Servers refuse a past message or a result that is empty.


class Thread:
    def __init__(
        self,
        gateway: Gateway,
        meter: Meter,
        system: str,
        settings: AskSettings,
        tools: Sequence[Tool],
    ) -> None:
        self._gateway, self._meter, self._api = gateway, meter, meter.upstream.apis[0]
        self._path, self._request = request_for(meter.upstream, system, _NOTHING, settings)
        self._history: list[Json] = self._request[_HISTORY[self._api]]
        self._history.pop()
        self._request |= _offer(self._api, tools) if tools else {}
        self._before_last_message = len(self._history)
        self._must_ask_to_cache = self._api == "messages" and "claude" in meter.upstream.model

    async def send(self, told: str | Sequence[Observation]) -> Step | None:
        """The meter must be admitted. If there is no answer, it says why."""
        api, history = self._api, self._history
        if isinstance(told, str):
            self._before_last_message = len(history)
            words = {"parts": [{"text": told}]} if api == "gemini" else {"content": told}
            history.append({"role": "user", **words})
        else:
            history += _results(api, told, history[-1])
        with _cached(history[-1]) if self._must_ask_to_cache else contextlib.nullcontext():
            reply = await post(self._gateway, self._meter, self._path, self._request)
        if reply is None:
            return None
        step = WIRES[api].step(reply)
        step.cut_off = WIRES[api].endings.get(WIRES[api].reason(reply)) == "cut_off"
        history += _own_turn(api, reply, step)
        return step

    def forget_last_message(self) -> None:
        del self._history[self._before_last_message :]


@contextlib.contextmanager
def _cached(last: Json) -> Iterator[None]:
    """Otherwise each call would pay for the whole history in full. Only four marks are allowed."""
    content = last["content"]
    *rest, block = [{"type": "text", "text": content}] if isinstance(content, str) else content
    last["content"] = [*rest, block | {"cache_control": {"type": "ephemeral"}}]
    try:
        yield
    finally:
        last["content"] = content


def _offer(api: Api, tools: Sequence[Tool]) -> Json:
    key = {"messages": "input_schema", "gemini": "parametersJsonSchema"}.get(api, "parameters")
    empty: Json = {"type": "object", "properties": {}}  # OpenAI demands both, and MCP does not.
    plain = [{"name": t.name, "description": t.description, key: empty | t.schema} for t in tools]
    if api == "chat":
        return {"tools": [{"type": "function", "function": tool} for tool in plain]}
    if api == "responses":
        # Strict, which is its default, would make every optional parameter a required one.
        return {"tools": [{"type": "function", "strict": False, **tool} for tool in plain]}
    return {"tools": [{"functionDeclarations": plain}] if api == "gemini" else plain}


def _own_turn(api: Api, reply: Json, step: Step) -> list[Json]:
    """As the server gave it, since some demand their signed reasoning back."""
    is_empty = not (step.message.strip() or step.tool_calls)
    if api == "gemini":
        content = as_object(first_object(reply.get("candidates")).get("content"))
        return [{"role": "model", "parts": [{"text": _NOTHING}] if is_empty else content["parts"]}]
    if api == "chat":
        message = as_object(first_object(reply.get("choices")).get("message"))
        kept = ("reasoning_content", "reasoning_details", "extra_content")
        own = {key: message[key] for key in kept if message.get(key) is not None}
        if calls := objects(message.get("tool_calls")):
            own["tool_calls"] = [
                c | {"function": _sound(as_object(c.get("function")))} for c in calls
            ]
        return [
            {"role": "assistant", "content": _NOTHING if is_empty else step.message or None, **own}
        ]
    if is_empty:
        return [{"role": "assistant", "content": _NOTHING}]
    if api == "messages":
        blocks = [b for b in objects(reply.get("content")) if b.get("text", _NOTHING).strip()]
        return [{"role": "assistant", "content": blocks}]
    # Nothing is stored at the server, so an id alone would refer to nothing.
    items = objects(reply.get("output"))
    sent = [i for i in items if i.get("type") != "reasoning" or i.get("encrypted_content")]
    sent = [i if i.get("type") == "reasoning" else _without(i, "id") for i in sent]
    return [_sound(i) if i.get("type") == "function_call" else i for i in sent]


def _sound(call: Json) -> Json:
    """Servers refuse a past call with arguments that are not JSON, or with an impossible name."""
    name = re.sub(r"[^\w-]", "_", as_text(call.get("name")), flags=re.ASCII)[:64] or "_"
    given = as_text(call.get("arguments"))
    return call | {"name": name, "arguments": given if parse_object(given) else "{}"}


def _without(item: Json, key: str) -> Json:
    return {name: value for name, value in item.items() if name != key}


def _results(api: Api, results: Sequence[Observation], last: Json) -> list[Json]:
    told = [(result, result.content or _NOTHING) for result in results]
    if api == "chat":
        return [{"role": "tool", "tool_call_id": r.call_id, "content": text} for r, text in told]
    if api == "responses":
        kind = {"type": "function_call_output"}
        return [kind | {"call_id": r.call_id, "output": text} for r, text in told]
    parts: list[dict[str, Any]]
    if api == "messages":
        parts = [
            {"type": "tool_result", "tool_use_id": r.call_id, "content": text}
            | ({"is_error": True} if r.is_error else {})
            for r, text in told
        ]
        return [{"role": "user", "content": parts}]
    calls = [as_object(p["functionCall"]) for p in objects(last["parts"]) if "functionCall" in p]
    parts = [
        {key: call[key] for key in ("id", "name") if key in call}
        | {"response": {"error" if r.is_error else "output": text}}
        for call, (r, text) in zip(calls, told, strict=True)
    ]
    return [{"role": "user", "parts": [{"functionResponse": part} for part in parts]}]
