"""The OpenAI Responses API."""

from collections.abc import Iterator

from worktrial.core.agent import Api
from worktrial.core.records import Usage
from worktrial.core.trajectory import Observation, Step, ToolCall
from worktrial.gateway.wire import (
    Json,
    Route,
    Told,
    as_count,
    as_object,
    as_text,
    content_text,
    objects,
    openai_usage,
    parse_object,
    tool_arguments,
)

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class Responses:
    name: Api = "responses"
    unmeterable: tuple[str, ...] = ("background", "conversation", "prompt")

    def route(self, path: str) -> Route | None:
        return Route("/responses") if path == "/v1/responses" else None

    def credentials(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def web_tool(self, request: Json) -> str | None:
        for tool in offered_tools(request):
            kind = as_text(tool.get("type"))
            # A container at the vendor may be given a network.
            container = as_object(tool.get("container") or tool.get("environment"))
            if kind.startswith("web_") or kind == "mcp" or "network_policy" in container:
                return kind
        return None

    def output_cap(self, request: Json) -> int:
        return as_count(request.get("max_output_tokens"))

    def metered(self, request: Json) -> Json:
        return request

    def streamed_reply(self, request: Json) -> "_Stream":
        return _Stream()

    def usage(self, reply: Json) -> Usage | None:
        return openai_usage(as_object(reply.get("usage")), "input_tokens", "output_tokens")

    def is_cut_off(self, reply: Json) -> bool:
        return as_object(reply.get("incomplete_details")).get("reason") == "max_output_tokens"

    def inputs(self, request: Json) -> Iterator[Told]:
        yield Step(source="system", message=as_text(request.get("instructions")))
        yield Step(source="user", message=as_text(request.get("input")))
        for item in objects(request.get("input")):
            kind, role = as_text(item.get("type")), item.get("role")
            if kind.endswith("_output"):
                content = content_text(item.get("output"))
                yield Observation(call_id=as_text(item.get("call_id")), content=content)
            elif role == "assistant" or kind == "reasoning" or kind.endswith("_call"):
                yield None
            elif role:
                text = content_text(item.get("content"))
                yield Step(source="user" if role == "user" else "system", message=text)

    def step(self, reply: Json) -> Step:
        items = objects(reply.get("output"))
        said = (content_text(i.get("content")) for i in items if i.get("type") == "message")
        thought = (
            content_text(item.get("summary") or item.get("content"))
            for item in items
            if item.get("type") == "reasoning"
        )
        return Step(
            source="agent",
            message="\n".join(said),
            reasoning="\n".join(thought),
            tool_calls=[_tool_call(item) for item in items if "call_id" in item],
        )


def offered_tools(request: Json) -> Iterator[Json]:
    """Tools may also stand in input items, and in namespaces. Each is given its `namespace`."""
    for holder in (request, *objects(request.get("input"))):
        for tool in objects(holder.get("tools")):
            yield tool
            for inner in objects(tool.get("tools")):
                yield inner | {"namespace": tool.get("name")}


def _tool_call(item: Json) -> ToolCall:
    given = item.get("arguments") or item.get("action") or item.get("operation")
    arguments = tool_arguments(given) if isinstance(given, str) else as_object(given)
    names = (item.get("namespace"), item.get("name") or item.get("type"))
    return ToolCall(
        id=as_text(item["call_id"]),
        name=".".join(filter(None, map(as_text, names))),
        arguments={"input": item["input"]} if "input" in item else arguments,
    )


class _Stream:
    def __init__(self) -> None:
        self.complete = False
        self._response: Json = {}
        self._items: list[Json] = []
        self._unfinished: list[str] = []  # Of the item that is being written.

    def add(self, data: str) -> bool:
        event = parse_object(data)
        kind = as_text(event.get("type"))
        if kind in _ENDINGS:
            self._response = as_object(event.get("response"))
            self.complete = True
        elif kind == "response.output_item.done":
            self._items.append(as_object(event.get("item")))
            self._unfinished = []
        elif kind.endswith(".delta"):
            self._unfinished.append(as_text(event.get("delta")))
        elif kind == "error":
            self._response = {"error": event.get("error") or event}
        return True

    def body(self) -> Json:
        rest = (
            [{"type": "message", "content": "".join(self._unfinished)}] if self._unfinished else []
        )
        # The reply repeats the request's instructions and tools, which are stored already.
        own = {k: v for k, v in self._response.items() if k not in ("instructions", "tools")}
        return own | {"output": self._response.get("output") or self._items + rest}
