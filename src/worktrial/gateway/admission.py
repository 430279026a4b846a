"""Checks what an agent asks for, before anything is sent or spent."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from worktrial.core.records import Usage
from worktrial.gateway.meter import Meter
from worktrial.gateway.wire import Json, Wire, as_text, objects
from worktrial.gateway.wires import WIRES

# Each comma or bracket becomes an object many times its size once the request is parsed.
_MOST_PUNCTUATION = 1_000_000
_ASSUMED_OUTPUT_CAP = 128_000
# OpenRouter's ways, on any API, to have another model answer, and to search the web.
_OTHER_MODELS = ("models", "fallbacks", "preset")
_WEB_PLUGINS, _WEB_TOOL_PREFIX = "plugins", "openrouter:"


class Refused(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Admitted:
    wire: Wire
    asked: Json
    asked_model: str
    model: str
    url: str
    body: bytes  # The agent's own bytes, unless something had to change.
    free: bool

    def most_usage(self) -> Usage:
        """No token is shorter than a byte."""
        cap = self.wire.output_cap(self.asked) or _ASSUMED_OUTPUT_CAP
        return Usage(input=len(self.body), output=cap)


def admit(method: str, path: str, body: bytes, meter: Meter) -> Admitted:
    upstream = meter.upstream
    routes = ((WIRES[api], WIRES[api].route(path)) for api in upstream.apis)
    wire, route = next((pair for pair in routes if pair[1]), (None, None))
    if wire is None or route is None or method != "POST":
        apis = ", ".join(upstream.apis)
        raise Refused(f"The gateway passes on only model calls, in these APIs: {apis}.", 404)
    asked = _parsed(body)
    asked_model = route.model or as_text(asked.get("model"))
    model = upstream.model_for(asked_model)
    # A tool may name a model too, for advice or for pictures.
    in_tools = any(tool.get("model", model) != model for tool in objects(asked.get("tools")))
    if model is None or in_tools or asked.keys() & _OTHER_MODELS:
        allowed = " and ".join(f"'{m}'" for m in (upstream.model, *upstream.side_models))
        raise Refused(f"This trial may use only the model {allowed}.")
    _refuse_ways_out(asked, wire, meter)
    sent = wire.metered(asked)
    if route.model is None:
        sent = sent | {"model": model}
    elif "model" in sent:
        sent = sent | {"model": f"models/{model}"}
    url = upstream.base_url + route.path.format(model=quote(model))
    body = body if sent == asked else json.dumps(sent).encode()
    return Admitted(wire, asked, asked_model, model, url, body, route.free)


def _parsed(body: bytes) -> Json:
    if len(body) > _MOST_PUNCTUATION and sum(map(body.count, b",[{")) > _MOST_PUNCTUATION:
        raise Refused("The request has too many parts.")
    try:
        request = json.loads(body, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise Refused(f"The request is not valid JSON: {error}") from None
    if not isinstance(request, dict):
        raise Refused("The request should be a JSON object.")
    return request


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    """The server might read the other of two keys than the one that was checked."""
    if len(parsed := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return parsed


def _refuse_ways_out(asked: Json, wire: Wire, meter: Meter) -> None:
    if key := next(filter(asked.get, wire.unmeterable), None):
        raise Refused(f"The gateway does not allow '{key}'.")
    earlier = asked.get("previous_response_id")
    if earlier and as_text(earlier) not in meter.reply_ids - {""}:
        raise Refused("previous_response_id names no response of this trial.")
    if meter.may_use_web:
        return
    kinds = (as_text(tool.get("type")) for tool in objects(asked.get("tools")))
    tool = wire.web_tool(asked) or next((k for k in kinds if k.startswith(_WEB_TOOL_PREFIX)), None)
    if tool or asked.get(_WEB_PLUGINS):
        raise Refused(f"This task has no network, so '{tool or _WEB_PLUGINS}' is not allowed.")
