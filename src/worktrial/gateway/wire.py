"""What the gateway must know of a wire API, and tolerant readers for JSON that nobody checked."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from worktrial.core.agent import Api
from worktrial.core.records import Usage
from worktrial.core.trajectory import Observation, Step

Json = dict[str, Any]
# Something that the model is told. None stands where the model itself spoke.
Told = Step | Observation | None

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
    unmeterable: tuple[str, ...]  # Keys that would spend, or read the account, unseen.

    def route(self, path: str) -> Route | None: ...

    def credentials(self, key: str) -> dict[str, str]: ...

    def web_tool(self, request: Json) -> str | None:
        """The name of anything in the request that would have the vendor reach the web."""

    def output_cap(self, request: Json) -> int:
        """The most tokens that the reply may have. 0 if the request does not say."""

    def metered(self, request: Json) -> Json:
        """The request, changed if that is needed for its reply to state its usage."""

    def streamed_reply(self, request: Json) -> StreamedReply: ...

    def usage(self, reply: Json) -> Usage | None: ...

    def is_cut_off(self, reply: Json) -> bool:
        """Whether the answer ended at the output cap."""

    def inputs(self, request: Json) -> Iterator[Told]: ...

    def step(self, reply: Json) -> Step: ...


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


def openai_usage(usage: Json, prompt: str, completion: str) -> Usage | None:
    """OpenAI's two APIs count alike, under different names."""
    if not usage:
        return None
    given, details = as_count(usage.get(prompt)), as_object(usage.get(f"{prompt}_details"))
    read = min(as_count(details.get("cached_tokens")), given)
    return Usage(
        input=given,
        output=as_count(usage.get(completion)),
        cache_read=read,
        cache_write=min(as_count(details.get("cache_write_tokens")), given - read),
        reasoning=as_count(as_object(usage.get(f"{completion}_details")).get("reasoning_tokens")),
    )
