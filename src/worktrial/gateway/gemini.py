"""Google's Gemini API. It accepts each key in camelCase and in snake_case."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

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
    parse_object,
)

_PATH = re.compile(r"/v1(?:beta)?/models/(.+):(generateContent|streamGenerateContent|countTokens)")


def field(holder: Json, camel_name: str) -> Any:
    return holder.get(camel_name) or holder.get(re.sub("([A-Z])", r"_\1", camel_name).lower())


def in_camel_case(key: str) -> str:
    return re.sub("_([a-z])", lambda match: match[1].upper(), key)


def one_or_many(value: object) -> list[Json]:
    """The API takes a lone object where it takes a list."""
    return [value] if isinstance(value, dict) else objects(value)


class Gemini:
    name: Api = "gemini"
    key_header = "x-goog-api-key"
    endings: Mapping[str, Ending] = endings(
        whole="STOP MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS NO_IMAGE "
        "MISSING_THOUGHT_SIGNATURE MALFORMED_RESPONSE",
        cut_off="MAX_TOKENS",
        blocked="SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR "
        "ESCALATION IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION",
        account="PUP_LIMITED_DISABLED",
    )

    def route(self, path: str) -> Route | None:
        if not (match := _PATH.fullmatch(path)):
            return None
        # Without this, a stream is one long JSON array.
        query = "?alt=sse" if match[2] == "streamGenerateContent" else ""
        return Route(f"/models/{{model}}:{match[2]}{query}", match[1], match[2] == "countTokens")

    def output_cap(self, request: Json) -> int:
        config = as_object(field(request, "generationConfig"))
        candidates = max(1, as_count(field(config, "candidateCount")))
        return as_count(field(config, "maxOutputTokens")) * candidates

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

    def reason(self, reply: Json) -> str:
        if as_object(reply.get("promptFeedback")).get("blockReason"):
            return "SAFETY"
        candidate = first_object(reply.get("candidates"))
        return as_text(candidate.get("finishReason")) or ("" if _parts_of(candidate) else NO_ANSWER)

    def billing(self, reply: Json) -> Billing:
        usage = as_object(reply.get("usageMetadata"))

        def tokens(side: str, modality: str) -> int:
            parts = objects(usage.get(f"{side}TokensDetails"))
            return sum(
                as_count(p.get("tokenCount")) for p in parts if p.get("modality") == modality
            )

        grounding = as_object(first_object(reply.get("candidates")).get("groundingMetadata"))
        queries = grounding.get("webSearchQueries")
        searches = len(queries) if isinstance(queries, list) else 0
        by_the_prompt = as_text(reply.get("modelVersion")).startswith("gemini-2")
        return billing_of(
            usage,
            usage.get("serviceTier") or as_text(usage.get("trafficType")).partition("DEMAND_")[2],
            web_searches=min(searches, 1) if by_the_prompt else searches,
            input_audio_tokens=tokens("prompt", "AUDIO"),
            output_audio_tokens=tokens("candidates", "AUDIO"),
            output_image_tokens=tokens("candidates", "IMAGE"),
        )

    def inputs(self, request: Json) -> Iterator[ModelInput]:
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
