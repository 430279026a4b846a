"""The OpenAI Chat Completions API."""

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
    first_object,
    objects,
    openai_usage,
    parse_object,
    tool_arguments,
)


class Chat:
    name: Api = "chat"
    unmeterable: tuple[str, ...] = ()

    def route(self, path: str) -> Route | None:
        return Route("/chat/completions") if path == "/v1/chat/completions" else None

    def credentials(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def web_tool(self, request: Json) -> str | None:
        return "web_search_options" if "web_search_options" in request else None

    def output_cap(self, request: Json) -> int:
        cap = as_count(request.get("max_completion_tokens") or request.get("max_tokens"))
        return cap * max(1, as_count(request.get("n")))

    def is_cut_off(self, reply: Json) -> bool:
        return first_object(reply.get("choices")).get("finish_reason") == "length"

    def metered(self, request: Json) -> Json:
        if not request.get("stream") or _asks_for_usage(request):
            return request
        options = as_object(request.get("stream_options")) | {"include_usage": True}
        return request | {"stream_options": options}

    def streamed_reply(self, request: Json) -> "_Stream":
        return _Stream(_asks_for_usage(request))

    def usage(self, reply: Json) -> Usage | None:
        return openai_usage(as_object(reply.get("usage")), "prompt_tokens", "completion_tokens")

    def inputs(self, request: Json) -> Iterator[Told]:
        for message in objects(request.get("messages")):
            role, text = message.get("role"), content_text(message.get("content"))
            if role == "tool":
                yield Observation(call_id=as_text(message.get("tool_call_id")), content=text)
            elif role == "assistant":
                yield None
            else:
                yield Step(source="user" if role == "user" else "system", message=text)

    def step(self, reply: Json) -> Step:
        message = as_object(first_object(reply.get("choices")).get("message"))
        calls = [
            (call, as_object(call.get("function"))) for call in objects(message.get("tool_calls"))
        ]
        return Step(
            source="agent",
            message=content_text(message.get("content")) or as_text(message.get("refusal")),
            reasoning=as_text(message.get("reasoning_content") or message.get("reasoning")),
            tool_calls=[
                ToolCall(
                    id=as_text(call.get("id")),
                    name=as_text(function.get("name")),
                    arguments=tool_arguments(as_text(function.get("arguments"))),
                )
                for call, function in calls
            ],
        )


def _asks_for_usage(request: Json) -> bool:
    return as_object(request.get("stream_options")).get("include_usage") is True


class _Stream:
    def __init__(self, agent_wants_usage: bool) -> None:
        self.complete = False
        self._agent_wants_usage = agent_wants_usage
        self._top: Json = {}
        self._finish: object = None
        self._texts: dict[str, list[str]] = {}
        self._calls: dict[int, Json] = {}

    def add(self, data: str) -> bool:
        if data.strip() == "[DONE]":
            self.complete = True
            return True
        chunk = parse_object(data)
        self._top |= {
            key: chunk[key] for key in ("id", "model", "usage", "error") if chunk.get(key)
        }
        choices = objects(chunk.get("choices"))
        for choice in choices:
            if as_count(choice.get("index")) == 0:
                self._add_delta(as_object(choice.get("delta")))
                self._finish = choice.get("finish_reason") or self._finish
        # The usage may still follow, but some servers send no [DONE].
        self.complete |= self._finish is not None
        only_usage = not choices and bool(chunk.get("usage"))
        # Code that did not ask for a chunk without choices fails on one.
        return self._agent_wants_usage or not only_usage

    def _add_delta(self, delta: Json) -> None:
        for name in delta.keys() & {"content", "refusal", "reasoning", "reasoning_content"}:
            self._texts.setdefault(name, []).append(as_text(delta[name]))
        for part in objects(delta.get("tool_calls")):
            function = as_object(part.get("function"))
            call = self._calls.setdefault(as_count(part.get("index")), {"arguments": []})
            call["id"] = call.get("id") or part.get("id")
            call["name"] = call.get("name") or function.get("name")
            call["arguments"].append(as_text(function.get("arguments")))

    def body(self) -> Json:
        message: Json = {name: "".join(pieces) for name, pieces in self._texts.items()}
        message["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": "".join(call["arguments"])},
            }
            for _, call in sorted(self._calls.items())
        ]
        choice = {"message": {"role": "assistant"} | message, "finish_reason": self._finish}
        return self._top | {"choices": [choice]}
