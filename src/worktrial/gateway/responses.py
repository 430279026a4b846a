"""The OpenAI Responses API."""

from collections.abc import Iterator, Mapping

from worktrial.core.agent import Api
from worktrial.core.records import Billing, Usage
from worktrial.core.trajectory import Observation, Step, ToolCall
from worktrial.gateway.wire import (
    NO_ANSWER,
    Ending,
    Json,
    ModelInput,
    Route,
    as_count,
    as_object,
    as_text,
    billing_of,
    content_text,
    endings,
    objects,
    openai_usage,
    parse_object,
    tool_arguments,
)

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class Responses:
    name: Api = "responses"
    key_header = "authorization"
    endings: Mapping[str, Ending] = endings(
        whole="completed max_messages steered reasoning_deadline_exceeded",
        cut_off="max_output_tokens max_tokens length incomplete",
        blocked="content_filter",
    )

    def route(self, path: str) -> Route | None:
        routes = {
            "/v1/responses": Route("/responses"),
            "/v1/responses/compact": Route("/responses/compact"),
            "/v1/responses/input_tokens": Route("/responses/input_tokens", free=True),
        }
        return routes.get(path)

    def output_cap(self, request: Json) -> int:
        return as_count(request.get("max_output_tokens"))

    def streamed_reply(self, request: Json) -> "_Stream":
        return _Stream()

    def usage(self, reply: Json) -> Usage | None:
        return openai_usage(as_object(reply.get("usage")), "input_tokens", "output_tokens")

    def reason(self, reply: Json) -> str:
        why = as_object(reply.get("incomplete_details")).get("reason") or reply.get("status")
        return as_text(why) or ("" if reply.get("output") else NO_ANSWER)

    def billing(self, reply: Json) -> Billing:
        items = objects(reply.get("output"))

        def calls(tool: str) -> list[Json]:
            return [item for item in items if item.get("type") == f"{tool}_call"]

        # Opening a page that a search found is free, and code is billed by the container.
        actions = [as_object(call.get("action")).get("type") for call in calls("web_search")]
        return billing_of(
            as_object(reply.get("usage")),
            reply.get("service_tier"),
            web_searches=sum(action in ("search", None) for action in actions),
            storage_searches=len(calls("file_search")),
            code_executions=len(
                {as_text(c.get("container_id")) for c in calls("code_interpreter")}
            ),
            image_generations=len(calls("image_generation")),
        )

    def inputs(self, request: Json) -> Iterator[ModelInput]:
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
            status = {"status": kind.removeprefix("response.")}
            self._response = status | as_object(event.get("response"))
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
