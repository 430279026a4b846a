"""A model server that follows a script, in both wire APIs. Its results are labelled scripted."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from aiohttp import web

from worktrial.core.trajectory import Step
from worktrial.gateway.exchange import SCRIPTED_HEADER, refusal
from worktrial.gateway.meter import BYTES_PER_TOKEN
from worktrial.gateway.script import Script, ScriptedTool, ScriptedUsage
from worktrial.gateway.traffic import WIRES
from worktrial.gateway.wire import Json, Wire, as_object, objects, parse_object

_PIECE = 40  # Characters in one event of a stream.


@dataclass(frozen=True)
class _Answer:
    id: str
    model: object
    text: str
    tool: ScriptedTool | None
    usage: ScriptedUsage


class ScriptedModel:
    def __init__(self, script: Script) -> None:
        self._script = script

    async def handle(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        if request.path.endswith("/count_tokens"):
            return web.json_response({"input_tokens": len(body) // BYTES_PER_TOKEN})
        wire = next((wire for wire in WIRES.values() if request.path.endswith(wire.path)), None)
        if wire is None:
            return refusal(404, "The scripted model has no such endpoint.")
        asked = parse_object(body)
        answer = self._answer(wire, asked, len(body))
        headers = {SCRIPTED_HEADER: "1"}
        if not asked.get("stream"):
            whole = _message if wire.name == "messages" else _completion
            return web.json_response(whole(answer), headers=headers)
        response = web.StreamResponse(headers=headers | {"content-type": "text/event-stream"})
        await response.prepare(request)
        events = _message_events(answer) if wire.name == "messages" else _chunks(answer, asked)
        for event in events:
            await response.write(event.encode())
        return response

    def _answer(self, wire: Wire, asked: Json, size: int) -> _Answer:
        told = (part for _, part in wire.inputs(asked) if isinstance(part, Step))
        prompt = "\n".join(step.message for step in told if step.source == "user")
        number = sum(m.get("role") == "assistant" for m in objects(asked.get("messages")))
        turn = self._script.turn(prompt, number)
        tool = turn.tool
        if turn.shell is not None:
            tool = ScriptedTool(name=_shell_tool(asked), arguments={"command": turn.shell})
        written = len(turn.say) + (len(json.dumps(tool.arguments)) if tool else 0)
        usage = turn.usage or ScriptedUsage(
            input=size // BYTES_PER_TOKEN, output=1 + written // BYTES_PER_TOKEN
        )
        return _Answer(f"scripted_{number + 1}", asked.get("model"), turn.say, tool, usage)


def _shell_tool(asked: Json) -> str:
    names = (as_object(t.get("function", t)).get("name") for t in objects(asked.get("tools")))
    return next((str(name) for name in names if name in ("Bash", "bash", "shell")), "bash")


def _pieces(text: str) -> list[str]:
    return [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]


def _message(answer: _Answer) -> Json:
    content: list[Json] = [{"type": "text", "text": answer.text}] if answer.text else []
    if tool := answer.tool:
        call = {"id": f"toolu_{answer.id}", "name": tool.name, "input": tool.arguments}
        content.append({"type": "tool_use", **call})
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": content,
        "stop_reason": "tool_use" if answer.tool else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.usage.input - answer.usage.cache_read,
            "cache_read_input_tokens": answer.usage.cache_read,
            "cache_creation_input_tokens": 0,
            "output_tokens": answer.usage.output,
        },
    }


def _message_events(answer: _Answer) -> Iterator[str]:
    def event(kind: str, **fields: object) -> str:
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"

    whole = _message(answer)
    opening = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield event("message_start", message=whole | opening)
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty: Json = {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            empty = {"input": {}}
            arguments = _pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in arguments]
        yield event("content_block_start", index=index, content_block=block | empty)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=ending, usage={"output_tokens": answer.usage.output})
    yield event("message_stop")


def _completion(answer: _Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text or None}
    if tool := answer.tool:
        function = {"name": tool.name, "arguments": json.dumps(tool.arguments)}
        message["tool_calls"] = [
            {"id": f"call_{answer.id}", "type": "function", "function": function}
        ]
    finish = "tool_calls" if answer.tool else "stop"
    return {
        "id": f"chatcmpl_{answer.id}",
        "object": "chat.completion",
        "created": 0,
        "model": answer.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": answer.usage.input,
            "completion_tokens": answer.usage.output,
            "total_tokens": answer.usage.input + answer.usage.output,
            "prompt_tokens_details": {"cached_tokens": answer.usage.cache_read},
        },
    }


def _chunks(answer: _Answer, asked: Json) -> Iterator[str]:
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
    if as_object(asked.get("stream_options")).get("include_usage"):
        yield chunk([], whole["usage"])
    yield "data: [DONE]\n\n"
