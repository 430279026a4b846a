"""The Anthropic Messages API."""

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
    parse_object,
    tool_arguments,
)

_NOT_IN_TOTALS = ("compaction", "advisor_message")


class Messages:
    name: Api = "messages"
    key_header = "x-api-key"
    endings: Mapping[str, Ending] = endings(
        whole="end_turn stop_sequence tool_use pause_turn compaction schema_enforcement_failed",
        cut_off="max_tokens model_context_window_exceeded",
        blocked="refusal",
    )

    def route(self, path: str) -> Route | None:
        routes = {
            "/v1/messages": Route("/messages"),
            "/v1/messages/count_tokens": Route("/messages/count_tokens", free=True),
        }
        return routes.get(path)

    def output_cap(self, request: Json) -> int:
        return as_count(request.get("max_tokens"))

    def reason(self, reply: Json) -> str:
        return as_text(reply.get("stop_reason")) or ("" if reply.get("content") else NO_ANSWER)

    def billing(self, reply: Json) -> Billing:
        usage = as_object(reply.get("usage"))
        searches = as_object(usage.get("server_tool_use")).get("web_search_requests")
        # Its priority tier is capacity that was bought beforehand. Its fast mode costs more.
        tier = "batch" if usage.get("service_tier") == "batch" else usage.get("speed")
        return billing_of(usage, tier, web_searches=as_count(searches))

    def streamed_reply(self, request: Json) -> "_Stream":
        return _Stream()

    def usage(self, reply: Json) -> Usage | None:
        if not (usage := as_object(reply.get("usage"))):
            return None
        # The totals leave out what was spent on compacting the context, or on asking an advisor.
        extras = [i for i in objects(usage.get("iterations")) if i.get("type") in _NOT_IN_TOTALS]

        def total(name: str) -> int:
            return sum(as_count(part.get(name)) for part in (usage, *extras))

        read, written = total("cache_read_input_tokens"), total("cache_creation_input_tokens")
        hour = as_count(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
        return Usage(
            input=total("input_tokens") + read + written,
            output=total("output_tokens"),
            cache_read=read,
            cache_write=written,
            cache_write_1h=min(hour, written),
            reasoning=as_count(
                as_object(usage.get("output_tokens_details")).get("thinking_tokens")
            ),
        )

    def inputs(self, request: Json) -> Iterator[ModelInput]:
        yield Step(source="system", message=content_text(request.get("system")))
        for message in objects(request.get("messages")):
            if message.get("role") == "assistant":
                yield None
                continue
            content = message.get("content")
            said = [block for block in objects(content) if block.get("type") != "tool_result"]
            for block in objects(content):
                if block.get("type") == "tool_result":
                    yield _observation(block)
            text = content if isinstance(content, str) else content_text(said)
            is_system = message.get("role") == "system"
            yield Step(source="system" if is_system else "user", message=text)

    def step(self, reply: Json) -> Step:
        blocks = objects(reply.get("content"))
        return Step(
            source="agent",
            message="\n".join(as_text(b["text"]) for b in blocks if "text" in b),
            reasoning="\n".join(as_text(b["thinking"]) for b in blocks if "thinking" in b),
            tool_calls=[
                ToolCall(
                    id=as_text(block.get("id")),
                    name=as_text(block.get("name")),
                    arguments=as_object(block.get("input")),
                )
                for block in blocks
                if block.get("type") == "tool_use"
            ],
        )


def _observation(block: Json) -> Observation:
    return Observation(
        call_id=as_text(block.get("tool_use_id")),
        content=content_text(block.get("content")),
        is_error=block.get("is_error") is True,
    )


class _Stream:
    def __init__(self) -> None:
        self.complete = False
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}

    def add(self, data: str) -> bool:
        event = parse_object(data)
        kind, index = event.get("type"), as_count(event.get("index"))
        delta = as_object(event.get("delta"))
        if kind == "message_start":
            self._message = as_object(event.get("message"))
        elif kind == "content_block_start":
            self._blocks[index] = as_object(event.get("content_block"))
        elif kind == "content_block_delta":
            for name in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                self._pieces.setdefault((index, name), []).append(as_text(delta[name]))
        elif kind == "message_delta":
            # These counts are running totals. A null means that the earlier one stands.
            counts = {k: v for k, v in as_object(event.get("usage")).items() if v is not None}
            self._message |= delta | {"usage": as_object(self._message.get("usage")) | counts}
        elif kind == "message_stop":
            self.complete = True
        elif kind == "error":
            self._message["error"] = event.get("error")
        return True

    def body(self) -> Json:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, name), pieces in self._pieces.items():
            block, text = blocks.setdefault(index, {}), "".join(pieces)
            if name == "partial_json":
                block["input"] = tool_arguments(text)
            else:
                block[name] = as_text(block.get(name)) + text
        return self._message | {"content": [blocks[index] for index in sorted(blocks)]}
