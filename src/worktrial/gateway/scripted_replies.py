"""A scripted answer as each wire API would put it, whole or as a stream."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from worktrial.gateway.script import ScriptedTool, ScriptedUsage
from worktrial.gateway.wire import Json, as_object, objects

_PIECE = 40  # Characters in one event of a stream.


@dataclass(frozen=True)
class Answer:
    id: str
    request: Json
    text: str
    tool: ScriptedTool | None
    namespace: str | None  # The tool's.
    usage: ScriptedUsage
    cut_off: bool

    def ending(self, plain: str, with_tool: str, cut_off: str) -> str:
        return cut_off if self.cut_off else with_tool if self.tool else plain


def _event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


def _message(answer: Answer) -> Json:
    content: list[Json] = [{"type": "text", "text": answer.text}] if answer.text else []
    if tool := answer.tool:
        call = {"id": f"toolu_{answer.id}", "name": tool.name, "input": tool.arguments}
        content.append({"type": "tool_use", **call})
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": answer.request.get("model"),
        "content": content,
        "stop_reason": answer.ending("end_turn", "tool_use", "max_tokens"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.usage.input - answer.usage.cache_read,
            "cache_read_input_tokens": answer.usage.cache_read,
            "cache_creation_input_tokens": 0,
            "output_tokens": answer.usage.output,
            "output_tokens_details": {"thinking_tokens": answer.usage.reasoning},
        },
    }


def _message_events(answer: Answer) -> Iterator[str]:
    whole = _message(answer)
    opening = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield _event("message_start", message=whole | opening)
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty: Json = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            empty = {"input": {}}
            arguments = _pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in arguments]
        yield _event("content_block_start", index=index, content_block=block | empty)
        yield from (_event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield _event("content_block_stop", index=index)
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield _event("message_delta", delta=ending, usage={"output_tokens": answer.usage.output})
    yield _event("message_stop")


def _openai_usage(usage: ScriptedUsage, prompt: str, completion: str) -> Json:
    return {
        prompt: usage.input,
        completion: usage.output,
        "total_tokens": usage.input + usage.output,
        f"{prompt}_details": {"cached_tokens": usage.cache_read},
        f"{completion}_details": {"reasoning_tokens": usage.reasoning},
    }


def _completion(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text or None}
    if tool := answer.tool:
        function = {"name": tool.name, "arguments": json.dumps(tool.arguments)}
        message["tool_calls"] = [
            {"id": f"call_{answer.id}", "type": "function", "function": function}
        ]
    finish = answer.ending("stop", "tool_calls", "length")
    return {
        "id": f"chatcmpl_{answer.id}",
        "object": "chat.completion",
        "created": 0,
        "model": answer.request.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": _openai_usage(answer.usage, "prompt_tokens", "completion_tokens"),
    }


def _chunks(answer: Answer) -> Iterator[str]:
    whole = _completion(answer)
    choice = whole["choices"][0]

    def chunk(choices: list[Json], usage: Json | None = None) -> str:
        fields = {"object": "chat.completion.chunk", "choices": choices, "usage": usage}
        return f"data: {json.dumps(whole | fields)}\n\n"

    deltas: list[Json] = [{"role": "assistant"}]
    deltas += [{"content": piece} for piece in _pieces(answer.text)]
    for call in choice["message"].get("tool_calls", []):
        parts = [call | {"function": call["function"] | {"arguments": ""}}]
        parts += [{"function": {"arguments": p}} for p in _pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": 0} | part]} for part in parts]
    yield from (chunk([{"index": 0, "delta": delta, "finish_reason": None}]) for delta in deltas)
    yield chunk([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])
    if as_object(answer.request.get("stream_options")).get("include_usage"):
        yield chunk([], whole["usage"])
    yield "data: [DONE]\n\n"


def _response(answer: Answer) -> Json:
    output: list[Json] = []
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        output.append({"type": "message", "role": "assistant", "content": content})
    if tool := answer.tool:
        call = {"call_id": f"call_{answer.id}", "name": tool.name}
        call |= {"namespace": answer.namespace} if answer.namespace else {}
        output.append({"type": "function_call", "arguments": json.dumps(tool.arguments), **call})
    for item in output:
        prefix = "msg" if item["type"] == "message" else "fc"
        item.update(id=f"{prefix}_{answer.id}", status="completed")
    if any(i.get("type") == "compaction_trigger" for i in objects(answer.request.get("input"))):
        output = [_summary(answer)]
    return {
        "id": f"resp_{answer.id}",
        "object": "response",
        "created_at": 0,
        "model": answer.request.get("model"),
        "status": answer.ending("completed", "completed", "incomplete"),
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut_off else None,
        "output": output,
        "usage": _openai_usage(answer.usage, "input_tokens", "output_tokens"),
    }


def compacted(answer: Answer) -> Json:
    """The user's messages, and an item that stands for the rest of the conversation."""
    kept = [item for item in objects(answer.request.get("input")) if item.get("role") == "user"]
    whole = {key: _response(answer)[key] for key in ("id", "created_at", "usage")}
    return whole | {"object": "response.compaction", "output": [*kept, _summary(answer)]}


def _summary(answer: Answer) -> Json:
    return {"type": "compaction", "id": f"cmp_{answer.id}", "encrypted_content": "scripted"}


def _response_events(answer: Answer) -> Iterator[str]:
    whole = _response(answer)
    opening: Json = {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    events: list[tuple[str, Json]] = [("created", {"response": whole | opening})]
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empties: Json = {"message": {"content": []}, "function_call": {"arguments": ""}}
        empty = empties.get(item["type"], {})
        events.append(("output_item.added", place | {"item": item | empty}))
        if item["type"] == "message":
            place["content_index"], part = 0, item["content"][0]
            events.append(("content_part.added", place | {"part": part | {"text": ""}}))
            events += [("output_text.delta", place | {"delta": p}) for p in _pieces(answer.text)]
            events.append(("output_text.done", place | {"text": answer.text}))
            events.append(("content_part.done", place | {"part": part}))
        elif item["type"] == "function_call":
            kind, arguments = "function_call_arguments", item["arguments"]
            events += [(f"{kind}.delta", place | {"delta": p}) for p in _pieces(arguments)]
            events.append((f"{kind}.done", place | {"arguments": arguments}))
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append((whole["status"], {"response": whole}))
    for number, (kind, fields) in enumerate(events):
        yield _event(f"response.{kind}", sequence_number=number, **fields)


def _generation(answer: Answer, parts: list[Json] | None = None) -> Json:
    """With `parts`, one chunk from the middle of a stream."""
    usage = {"promptTokenCount": answer.usage.input, "totalTokenCount": answer.usage.input}
    candidate: Json = {"index": 0}
    if parts is None:
        parts = [{"text": answer.text}] if answer.text or not answer.tool else []
        if tool := answer.tool:
            parts.append({"functionCall": {"name": tool.name, "args": tool.arguments}})
        candidate["finishReason"] = answer.ending("STOP", "STOP", "MAX_TOKENS")
        usage |= {
            "cachedContentTokenCount": answer.usage.cache_read,
            "candidatesTokenCount": answer.usage.output - answer.usage.reasoning,
            "thoughtsTokenCount": answer.usage.reasoning,
            "totalTokenCount": answer.usage.input + answer.usage.output,
        }
    candidate["content"] = {"role": "model", "parts": parts}
    return {"responseId": answer.id, "candidates": [candidate], "usageMetadata": usage}


def _generation_chunks(answer: Answer) -> Iterator[str]:
    *early, last = _pieces(answer.text) or [""]
    chunks = [_generation(answer, [{"text": piece}]) for piece in early]
    chunks.append(_generation(replace(answer, text=last)))
    return (f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks)


# For each API: the whole reply, and the events of a stream.
WRITERS: dict[str, tuple[Callable[[Answer], Json], Callable[[Answer], Iterator[str]]]] = {
    "messages": (_message, _message_events),
    "chat": (_completion, _chunks),
    "responses": (_response, _response_events),
    "gemini": (_generation, _generation_chunks),
}
