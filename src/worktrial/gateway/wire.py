"""What the gateway must know of a wire API, and tolerant readers for JSON that nobody checked."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, Protocol, cast

from worktrial.core.agent import Api
from worktrial.core.records import Billing, Usage
from worktrial.core.trajectory import Observation, Step

Json = dict[str, Any]
# Something that the model is told. None stands where the model itself spoke.
ModelInput = Step | Observation | None
Blame = Literal[
    "request",  # The agent's, such as too long a prompt.
    "service",  # The server's, for now.
    "setup",  # A wrong name or address, unless the agent finds another way.
    "account",  # A bad key, no credit, or a quota that lasts. No call can succeed.
]
# What a reply's reason for ending means. One that is not known is the service's failure.
Ending = Literal["whole", "cut_off", "blocked", "account"]
NO_ANSWER = "no answer"  # The reason, for a reply that holds none.
_STANDARD_TIERS = ("", "auto", "default", "standard", "scale", "on_demand", "unspecified")

STORED_IMAGE = re.compile(r"\[image: (images/[0-9a-f]{16}\.[a-z]+)\]")


class Route(NamedTuple):
    path: str  # What follows the server's base URL. It may hold {model}.
    model: str | None = None  # If the path names it, and not the body.
    free: bool = False  # Passed on, and not metered.


class StreamedReply(Protocol):
    """Puts a stream of events together into the body that an unstreamed reply would have had."""

    complete: bool

    def add(self, data: str) -> bool:
        """Take one event's data. False if the agent did not ask for this event."""

    def body(self) -> Json: ...


class Wire(Protocol):
    name: Api
    key_header: str
    endings: Mapping[str, Ending]

    def route(self, path: str) -> Route | None: ...

    def output_cap(self, request: Json) -> int:
        """The most tokens that the reply may have. 0 if the request does not say."""

    def streamed_reply(self, request: Json) -> StreamedReply: ...

    def usage(self, reply: Json) -> Usage | None: ...

    def billing(self, reply: Json) -> Billing: ...

    def reason(self, reply: Json) -> str:
        """Why the answer ended, in the API's own word. Empty if the server does not say."""

    def inputs(self, request: Json) -> Iterator[ModelInput]: ...

    def step(self, reply: Json) -> Step: ...


def text_of(told: Step | Observation) -> str:
    return told.content if isinstance(told, Observation) else told.message


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def first_object(value: object) -> Json:
    return next(iter(objects(value)), {})


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return value if isinstance(value, int) and 0 <= value < 2**40 else 0


def parse_object(text: str | bytes) -> Json:
    try:
        return as_object(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def tool_arguments(text: str) -> Json:
    """A model may write arguments that are not JSON. They are kept as it wrote them."""
    return parse_object(text) or ({"unparsed": text} if text.strip(" {}\n") else {})


def content_text(content: object) -> str:
    """The text of a message. Other parts are only named, and a stored image by its file."""
    if isinstance(content, str):
        return content
    return "\n".join(
        as_text(part["text"]) if "text" in part else _name_of(part) for part in objects(content)
    )


def _name_of(part: Json) -> str:
    image = STORED_IMAGE.search(json.dumps(part))
    return image[0] if image else f"[{as_text(part.get('type')) or next(iter(part), '')}]"


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def endings(**reasons: str) -> dict[str, Ending]:
    """From the words, with spaces between them, that stand for each ending."""
    known = {word: ending for ending, text in reasons.items() for word in words(text)}
    return cast(dict[str, Ending], {"": "whole"} | known)


def billing_of(usage: Json, tier: object, **units: int) -> Billing:
    name = as_text(tier).lower()[:40]
    return Billing(
        tier=None if name in _STANDARD_TIERS else name,
        us_only=usage.get("inference_geo") == "us",
        units={unit: count for unit, count in units.items() if count},
        reported_usd=_reported_cost(usage),
    )


def as_dollars(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e6 else None


def _reported_cost(usage: Json) -> float | None:
    """As xAI, Perplexity and OpenRouter give it."""
    if ticks := usage.get("cost_in_usd_ticks"):
        return ticks / 1e10 if isinstance(ticks, int) and 0 < ticks < 10**16 else None
    cost = as_dollars(as_object(usage.get("cost")).get("total_cost", usage.get("cost")))
    if cost is not None and usage.get("is_byok"):  # Then that is only its fee.
        cost += as_dollars(as_object(usage.get("cost_details")).get("upstream_inference_cost")) or 0
    return cost


def openai_usage(usage: Json, prompt: str, completion: str) -> Usage | None:
    """OpenAI's two APIs count alike, under different names."""
    if not usage:
        return None
    given, details = as_count(usage.get(prompt)), as_object(usage.get(f"{prompt}_details"))
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")  # DeepSeek's.
    read = min(as_count(cached), given)
    return Usage(
        input=given,
        # xAI's reasoning, and Gemini's behind this API, is only in the total.
        output=max(as_count(usage.get(completion)), as_count(usage.get("total_tokens")) - given),
        cache_read=read,
        cache_write=min(as_count(details.get("cache_write_tokens")), given - read),
        reasoning=as_count(as_object(usage.get(f"{completion}_details")).get("reasoning_tokens")),
    )
