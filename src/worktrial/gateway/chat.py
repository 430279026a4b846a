"""The OpenAI Chat Completions API."""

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
    first_object,
    objects,
    openai_usage,
    parse_object,
    tool_arguments,
)

_OF_THE_WHOLE = ("id", "model", "usage", "error", "service_tier", "system_fingerprint")


class Chat:
    name: Api = "chat"
    key_header = "authorization"
    endings: Mapping[str, Ending] = endings(
        whole="stop tool_calls function_call eos eos_token end_turn stop_sequence tool_use "
        "repetition malformed_function_call",
        cut_off="length max_tokens model_length",
        blocked="content_filter refusal safety sensitive guardrail_intervened",
    )

    def route(self, path: str) -> Route | None:
        return Route("/chat/completions") if path == "/v1/chat/completions" else None

    def output_cap(self, request: Json) -> int:
        cap = as_count(request.get("max_completion_tokens") or request.get("max_tokens"))
        return cap * max(1, as_count(request.get("n")))

    def reason(self, reply: Json) -> str:
        if not (choices := objects(reply.get("choices"))):
            return NO_ANSWER
        said, usage = self.step(reply), self.usage(reply)
        never_ran = usage is not None and not usage.tokens
        is_empty = not (said.message or said.reasoning or said.tool_calls)
        reasons = [as_text(choice.get("finish_reason")).lower() for choice in choices]
        if is_empty and (not reasons[0] or (reasons[0] == "stop" and never_ran)):
            return NO_ANSWER
        return next((reason for reason in reasons if reason not in self.endings), reasons[0])

    def billing(self, reply: Json) -> Billing:
        usage = as_object(reply.get("usage"))
        heard, spoken = (
            as_object(usage.get(f"{k}_tokens_details")) for k in ("prompt", "completion")
        )
        notes = as_object(first_object(reply.get("choices")).get("message")).get("annotations")
        return billing_of(
            usage,
            reply.get("service_tier"),
            web_searches=int(any(note.get("type") == "url_citation" for note in objects(notes))),
            input_audio_tokens=as_count(heard.get("audio_tokens")),
            output_audio_tokens=as_count(spoken.get("audio_tokens")),
        )

    def streamed_reply(self, request: Json) -> "_Stream":
        return _Stream(_asks_for_usage(request))

    def usage(self, reply: Json) -> Usage | None:
        return openai_usage(as_object(reply.get("usage")), "prompt_tokens", "completion_tokens")

    def inputs(self, request: Json) -> Iterator[ModelInput]:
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


def metered(request: Json) -> Json:
    """In this API alone, a stream states its usage only if the request asks for that."""
    if not request.get("stream") or _asks_for_usage(request):
        return request
    options = as_object(request.get("stream_options")) | {"include_usage": True}
    return request | {"stream_options": options}


def _asks_for_usage(request: Json) -> bool:
    return as_object(request.get("stream_options")).get("include_usage") is True


class _Stream:
    def __init__(self, agent_wants_usage: bool) -> None:
        self.complete = False
        self._agent_wants_usage = agent_wants_usage
        self._top: Json = {}
        self._finish: object = None
        self._has_choices = False
        self._notes: list[Json] = []
        self._texts: dict[str, list[str]] = {}
        self._calls: dict[int, Json] = {}

    def add(self, data: str) -> bool:
        if data.strip() == "[DONE]":
            # A proxy may close a stream in good order when the one behind it has broken.
            self.complete |= "usage" in self._top or "error" in self._top
            return True
        chunk = parse_object(data)
        self._top |= {key: chunk[key] for key in _OF_THE_WHOLE if chunk.get(key)}
        if chunk.get("object") == "error":
            self._top["error"] = chunk
        choices = objects(chunk.get("choices"))
        for choice in choices:
            self._has_choices = True
            if choice.get("error"):
                self._top["error"] = choice["error"]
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
        self._notes += objects(delta.get("annotations"))
        for part in objects(delta.get("tool_calls")):
            function = as_object(part.get("function"))
            call = self._calls.setdefault(as_count(part.get("index")), {"arguments": []})
            call["id"] = call.get("id") or part.get("id")
            call["name"] = call.get("name") or function.get("name")
            call["arguments"].append(as_text(function.get("arguments")))

    def body(self) -> Json:
        message: Json = {name: "".join(pieces) for name, pieces in self._texts.items()}
        message |= {"annotations": self._notes} if self._notes else {}
        message["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": "".join(call["arguments"])},
            }
            for _, call in sorted(self._calls.items())
        ]
        choice = {"message": {"role": "assistant"} | message, "finish_reason": self._finish}
        return self._top | {"choices": [choice] if self._has_choices else []}
