"""Checks what an agent asks for, before anything is sent or spent."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from worktrial.core.records import Billing, Usage
from worktrial.core.trajectory import Observation
from worktrial.gateway.chat import metered
from worktrial.gateway.features import Permits, objection_to
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.vendors import is_mantle
from worktrial.gateway.wire import Json, ModelInput, Route, Wire, as_text, billing_of
from worktrial.gateway.wires import WIRES

# Each comma or bracket becomes an object many times its size once the request is parsed.
_MAX_PUNCTUATION = 1_000_000
_ASSUMED_OUTPUT_CAP = 128_000
# Anthropic's and OpenRouter's ways to have another model answer.
_OTHER_MODELS = ("models", "fallbacks", "preset")


class Refused(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Fingerprint:
    """What a request asks, without what clients change when they try it again.

    They stop streaming, move cache marks, add a nudge, or keep the reasoning that had arrived.
    """

    turns: int  # The model's, so far.
    news: frozenset[int]  # Hashes of what it has been told since the last of them.

    @classmethod
    def of(cls, told: Iterable[ModelInput]) -> "Fingerprint":
        groups = [list(group) for _, group in groupby(told, lambda part: part is None)]
        said = [[part for part in group if part] for group in groups if group[0] is not None]
        news = (
            (part.call_id, part.content) if isinstance(part, Observation) else part.message
            for part in (said[-1] if said else ())
            if isinstance(part, Observation) or (part.source != "system" and part.message)
        )
        return cls(len(said), frozenset(map(hash, news)))

    def repeats(self, earlier: "Fingerprint") -> bool:
        return self.turns == earlier.turns and self.news >= earlier.news


@dataclass(frozen=True)
class Admitted:
    wire: Wire
    route: Route
    asked: Json
    asked_model: str
    model: str
    sent: Json
    body: bytes  # `sent` as the agent's own bytes, unless something had to change.

    @property
    def endpoint(self) -> tuple[str, str]:
        return self.wire.name, self.model

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of(self.wire.inputs(self.asked))

    def max_usage(self, cap_holds: bool) -> Usage:
        """No token is shorter than a byte."""
        cap = self.wire.output_cap(self.asked) or _ASSUMED_OUTPUT_CAP
        return Usage(input=len(self.body), output=cap if cap_holds else cap + _ASSUMED_OUTPUT_CAP)

    def billing(self) -> Billing:
        """The tier that it asks for."""
        tiers = map(self.asked.get, ("speed", "service_tier", "serviceTier"))
        return billing_of({}, next(filter(None, tiers), None))


def admit(
    method: str, path: str, body: bytes, upstream: Upstream, may_use_web: bool, own_ids: set[str]
) -> Admitted:
    routes = ((WIRES[api], WIRES[api].route(path)) for api in upstream.apis)
    wire, route = next((pair for pair in routes if pair[1]), (None, None))
    if wire is None or route is None or method != "POST":
        apis = ", ".join(upstream.apis)
        raise Refused(f"The gateway passes on only model calls, in these APIs: {apis}.", 404)
    if route.free and upstream.vendor == "bedrock" and not is_mantle(upstream.base_url):
        raise Refused("The gateway does not count tokens at Bedrock.", 404)
    asked = _parsed(body)
    asked_model = route.model or as_text(asked.get("model"))
    model = upstream.model_for(asked_model)
    if model is None or asked.keys() & _OTHER_MODELS:
        allowed = " and ".join(f"'{m}'" for m in (upstream.model, *upstream.side_models))
        raise Refused(f"This trial may use only the model {allowed}.")
    sent = metered(asked) if wire.name == "chat" else asked
    if route.model is None:
        sent = sent | {"model": model}
    elif "model" in sent:
        sent = sent | {"model": f"models/{model}"}
    permits = Permits(model, may_use_web, own_ids, upstream.allow_features)
    if objection := objection_to(wire.name, sent, permits):
        raise Refused(objection)
    body = body if sent == asked else json.dumps(sent).encode()
    return Admitted(wire, route, asked, asked_model, model, sent, body)


def _parsed(body: bytes) -> Json:
    if len(body) > _MAX_PUNCTUATION and sum(map(body.count, b",[{")) > _MAX_PUNCTUATION:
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
