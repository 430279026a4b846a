"""Google's Gemini API. It accepts each key in camelCase and in snake_case."""

import json
import re
from collections.abc import Iterator
from typing import Any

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
    parse_object,
)

_PATH = re.compile(r"/v1(?:beta)?/models/(.+):(generateContent|streamGenerateContent|countTokens)")
_OFFLINE_TOOLS = ("functiondeclarations", "codeexecution", "computeruse")


def field(holder: Json, camel_name: str) -> Any:
    return holder.get(camel_name) or holder.get(re.sub("([A-Z])", r"_\1", camel_name).lower())


def one_or_many(value: object) -> list[Json]:
    """The API takes a lone object where it takes a list."""
    return [value] if isinstance(value, dict) else objects(value)


class Gemini:
    name: Api = "gemini"
    unmeterable: tuple[str, ...] = ("cachedContent", "cached_content")

    def route(self, path: str) -> Route | None:
        if not (match := _PATH.fullmatch(path)):
            return None
        # Without this, a stream is one long JSON array.
        query = "?alt=sse" if match[2] == "streamGenerateContent" else ""
        return Route(f"/models/{{model}}:{match[2]}{query}", match[1], match[2] == "countTokens")

    def credentials(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}

    def web_tool(self, request: Json) -> str | None:
        # Nearly all its other tools search something, and more keep coming.
        kinds = (kind for tool in one_or_many(request.get("tools")) for kind in tool)
        return next((k for k in kinds if k.replace("_", "").lower() not in _OFFLINE_TOOLS), None)

    def output_cap(self, request: Json) -> int:
        config = as_object(field(request, "generationConfig"))
        candidates = max(1, as_count(field(config, "candidateCount")))
        return as_count(field(config, "maxOutputTokens")) * candidates

    def metered(self, request: Json) -> Json:
        return request

    def streamed_reply(self, request: Json) -> "_Stream":
        return _Stream()

    def usage(self, reply: Json) -> Usage | None:
        if not (usage := as_object(reply.get("usageMetadata"))):
            return None

        def count(name: str) -> int:
            return as_count(usage.get(f"{name}TokenCount"))

        return Usage(
            input=count("prompt") + count("toolUsePrompt"),
            output=count("candidates") + count("thoughts"),
            cache_read=min(count("cachedContent"), count("prompt")),
            reasoning=count("thoughts"),
        )

    def is_cut_off(self, reply: Json) -> bool:
        return first_object(reply.get("candidates")).get("finishReason") == "MAX_TOKENS"

    def inputs(self, request: Json) -> Iterator[Told]:
        system = as_object(field(request, "systemInstruction"))
        yield Step(source="system", message=content_text(system.get("parts")))
        for content in one_or_many(request.get("contents")):
            if content.get("role") == "model":
                yield None
                continue
            said = []
            for part in objects(content.get("parts")):
                if result := as_object(field(part, "functionResponse")):
                    yield _observation(result)
                else:
                    said.append(part)
            yield Step(source="user", message=content_text(said))

    def step(self, reply: Json) -> Step:
        parts = _parts_of(first_object(reply.get("candidates")))
        calls = [as_object(part["functionCall"]) for part in parts if "functionCall" in part]
        return Step(
            source="agent",
            message="".join(as_text(p.get("text")) for p in parts if not p.get("thought")),
            reasoning="".join(as_text(p.get("text")) for p in parts if p.get("thought")),
            tool_calls=[
                ToolCall(
                    id=as_text(call.get("id")) or f"call-{number}",
                    name=as_text(call.get("name")),
                    arguments=as_object(call.get("args")),
                )
                for number, call in enumerate(calls, start=1)
            ],
        )


def _parts_of(candidate: Json) -> list[Json]:
    return objects(as_object(candidate.get("content")).get("parts"))


def _observation(result: Json) -> Observation:
    response = as_object(result.get("response"))
    only = next(iter(response.values())) if len(response) == 1 else None
    text = only if isinstance(only, str) else json.dumps(response, ensure_ascii=False)
    return Observation(
        # Ids are optional, and clients make up their own. The tool's name is what both sides have.
        call_id=as_text(result.get("name")),
        content="\n".join(filter(None, (text, content_text(result.get("parts"))))),
        is_error="error" in response,
    )


class _Stream:
    def __init__(self) -> None:
        self.complete = False
        self._top: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []

    def add(self, data: str) -> bool:
        chunk = parse_object(data)
        candidate = first_object(chunk.get("candidates"))
        self._top |= chunk
        self._candidate |= candidate
        self._parts += _parts_of(candidate)
        blocked = as_object(chunk.get("promptFeedback")).get("blockReason")
        # No event marks the end, and the final usage may follow the finish reason.
        self.complete = bool(blocked or self._candidate.get("finishReason"))
        return True

    def body(self) -> Json:
        content = {"role": "model", "parts": self._parts}
        return self._top | {"candidates": [self._candidate | {"content": content}]}
