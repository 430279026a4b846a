"""What the gateway must know of a wire API, and tolerant readers for JSON that nobody checked."""

import json
from collections.abc import Iterator
from typing import Any, Protocol

from worktrial.core.agent import Api
from worktrial.core.records import Usage
from worktrial.core.trajectory import Observation, Step

Json = dict[str, Any]


class StreamedReply(Protocol):
    """Puts a stream of events together into the body that an unstreamed reply would have had."""

    complete: bool

    def add(self, data: str) -> bool:
        """Take one event's data. False if the agent did not ask for this event."""

    def body(self) -> Json: ...


class Wire(Protocol):
    name: Api
    path: str
    free_paths: tuple[str, ...]  # Passed on, and not metered.

    def credentials(self, key: str) -> dict[str, str]: ...

    def web_tool(self, request: Json) -> str | None:
        """The name of anything in the request that would have the vendor reach the web."""

    def metered(self, request: Json) -> Json:
        """The request, changed if that is needed for its reply to state its usage."""

    def streamed_reply(self, request: Json) -> StreamedReply: ...

    def usage(self, reply: Json) -> Usage | None: ...

    def inputs(self, request: Json) -> Iterator[tuple[int, Step | Observation]]:
        """All that the model is told, each part with its place in the conversation."""

    def step(self, reply: Json) -> Step: ...


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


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
    """The text of a message. Other parts, such as images, are only named."""
    if isinstance(content, str):
        return content
    return "\n".join(
        as_text(part.get("text")) if "text" in part else f"[{as_text(part.get('type'))}]"
        for part in objects(content)
    )
