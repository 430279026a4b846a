"""What each vendor refuses, so that a request which the scripted model takes is a sound one."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import pairwise

from worktrial.core.agent import Api, is_openais_own
from worktrial.gateway.gemini import field, in_camel_case, one_or_many
from worktrial.gateway.scripted_images import image_flaws
from worktrial.gateway.wire import Json, as_count, as_object, as_text, objects, words

Flaw = tuple[str, str]  # The place in the request, and what is wrong there.

# As the vendors' own libraries list them, with those that their CLIs add. A test compares them.
FIELDS: dict[Api, frozenset[str]] = {
    "messages": words(
        "model messages max_tokens system stream temperature top_p top_k stop_sequences tools "
        "tool_choice thinking output_config metadata service_tier cache_control container "
        "context_management compaction diagnostics inference_geo speed mcp_servers fallbacks "
        "thread fallback_credit_token billing_policy resumption server_timeout_minutes"
    ),
    "chat": words(
        "model messages stream stream_options temperature top_p n stop seed max_tokens "
        "max_completion_tokens frequency_penalty presence_penalty logit_bias logprobs "
        "top_logprobs tools tool_choice parallel_tool_calls functions function_call "
        "response_format audio modalities prediction reasoning_effort verbosity "
        "web_search_options metadata store user service_tier moderation safety_identifier "
        "prompt_cache_key prompt_cache_options prompt_cache_retention"
    ),
    "responses": words(
        "model input instructions stream stream_options temperature top_p top_logprobs "
        "max_output_tokens max_tool_calls tools tool_choice parallel_tool_calls reasoning text "
        "image include truncation context_management previous_response_id conversation prompt "
        "background background_options metadata client_metadata store storage_routing user "
        "service_tier moderation access_programs safety_identifier prompt_cache_key "
        "prompt_cache_options prompt_cache_retention"
    ),
    "gemini": words(
        "model contents systemInstruction tools toolConfig generationConfig safetySettings "
        "cachedContent serviceTier"
    ),
}
_GENERATION = words(
    "temperature topP topK seed candidateCount maxOutputTokens stopSequences logprobs "
    "responseLogprobs presencePenalty frequencyPenalty responseMimeType responseSchema "
    "speechConfig responseJsonSchema responseModalities mediaResolution thinkingConfig "
    "imageConfig"
)
_ANTHROPIC_VERSIONS = ("2023-06-01", "2026-10-21")
_MAX_CACHE_MARKS = 4
_MIN_OUTPUT_TOKENS = 16


def flaw_in(api: Api, headers: Mapping[str, str], request: Json) -> Flaw | None:
    return next(_flaws(api, headers, request), None)


def _flaws(api: Api, headers: Mapping[str, str], request: Json) -> Iterator[Flaw]:
    # OpenRouter, whose models' names hold their makers', passes over fields that it does not know.
    if "/" not in as_text(request.get("model")) or api == "gemini":
        names = map(in_camel_case, request) if api == "gemini" else request
        yield from _unknown("", names, FIELDS[api])
    if api != "gemini" and not as_text(request.get("model")):
        yield "model", "Field required"
    if api == "messages":
        version = headers.get("anthropic-version")
        if version not in _ANTHROPIC_VERSIONS:
            yield "anthropic-version", "header is required, and must name a known version"
        for name in request.keys() & {"temperature", "top_p", "top_k"}:
            if version != _ANTHROPIC_VERSIONS[0]:
                yield name, f"Extra inputs are not permitted in version {version}"
    yield from _RULES[api](request)
    yield from (("content", flaw) for flaw in image_flaws(api, request))


def _unknown(place: str, names: Iterator[str] | Json, known: Collection[str]) -> Iterator[Flaw]:
    return ((place + name, "Unknown parameter") for name in names if name not in known)


def _turns(request: Json, key: str, roles: Collection[object]) -> Iterator[Flaw]:
    if not (turns := one_or_many(request.get(key))):
        yield key, "at least one is required"
    for number, turn in enumerate(turns):
        if turn.get("role") not in roles:
            yield f"{key}.{number}.role", "Invalid value"


def _messages(request: Json) -> Iterator[Flaw]:
    if not as_count(request.get("max_tokens")):
        yield "max_tokens", "Field required"
    if isinstance(heat := request.get("temperature"), int | float) and not 0 <= heat <= 1:
        yield "temperature", "should be from 0 to 1"
    if form := as_object(as_object(request.get("output_config")).get("format")):
        yield from _unknown("output_config.format.", form, ("type", "schema"))
        yield from _schema("output_config.format", form, "messages")
    yield from _turns(request, "messages", ("user", "assistant", "system"))
    messages = objects(request.get("messages"))
    if messages and messages[0].get("role") == "system":
        yield "messages.0", "the first system prompt goes in the top-level `system` parameter"
    used: set[str] = set()
    marked = [request, *objects(request.get("system")), *objects(request.get("tools"))]
    for number, message in enumerate(messages):
        place, blocks = f"messages.{number}", objects(message.get("content"))
        yield from _unknown(f"{place}.", message, ("role", "content", "output_config", "clear_at"))
        if not message.get("content") and (message is not messages[-1] or not number):
            yield place, "content must not be empty"
        if any(b.get("type") == "text" and not as_text(b.get("text")).strip() for b in blocks):
            yield place, "text content blocks must not be empty"
        if used != _ids(blocks, "tool_result", "tool_use_id"):
            yield place, "each tool_use needs a tool_result in the next message, and no other may"
        used = _ids(blocks, "tool_use", "id")
        marked += blocks
    if sum(bool(part.get("cache_control")) for part in marked) > _MAX_CACHE_MARKS:
        yield "cache_control", f"at most {_MAX_CACHE_MARKS} blocks may have it"
    for number, tool in enumerate(objects(request.get("tools"))):
        if tool.get("type") in (None, "custom", "function") and "input_schema" not in tool:
            yield f"tools.{number}.input_schema", "Field required"


def _schema(place: str, form: Json, api: Api) -> Iterator[Flaw]:
    """The rules of structured output."""
    if api != "messages" and not re.fullmatch(r"[\w-]{1,64}", as_text(form.get("name"))):
        yield f"{place}.name", "Missing required parameter"
    if api != "chat" and "schema" not in form:
        yield f"{place}.schema", "Missing required parameter"
    waiting = [as_object(form.get("schema"))] if api == "messages" or form.get("strict") else []
    while waiting:
        part = waiting.pop()
        properties = as_object(part.get("properties"))
        if part.get("type") == "object" and part.get("additionalProperties") is not False:
            yield f"{place}.schema", "Invalid schema: 'additionalProperties' must be false"
        if api != "messages" and properties.keys() - set(part.get("required", ())):
            yield f"{place}.schema", "Invalid schema: 'required' must list every property"
        if api == "messages" and ("maxItems" in part or as_count(part.get("minItems")) > 1):
            yield f"{place}.schema", "Invalid schema: a list's length is not supported"
        waiting += filter(None, map(as_object, [*properties.values(), part.get("items")]))


def _ids(parts: list[Json], kind: str, key: str) -> set[str]:
    return {as_text(part.get(key)) for part in parts if part.get("type") == kind}


def _chat(request: Json) -> Iterator[Flaw]:
    roles = ("system", "developer", "user", "assistant", "tool", "function")
    yield from _turns(request, "messages", roles)
    if request.get("stream_options") and not request.get("stream"):
        yield "stream_options", "is allowed only when `stream` is set"
    if (form := as_object(request.get("response_format"))).get("type") == "json_schema":
        yield from _unknown("response_format.", form, ("type", "json_schema"))
        yield from _schema(
            "response_format.json_schema", as_object(form.get("json_schema")), "chat"
        )
    model = as_text(request.get("model"))
    reasons = is_openais_own(f"openai/{model}") and not re.match(r"gpt-[34]|chatgpt", model)
    if reasons and request.get("max_tokens"):
        yield "max_tokens", "Unsupported parameter for this model. Use max_completion_tokens"
    waiting: set[str] = set()
    for number, message in enumerate([*objects(request.get("messages")), {}]):
        if message.get("role") == "tool":
            if (answered := as_text(message.get("tool_call_id"))) not in waiting:
                yield f"messages.{number}", "a tool's message must follow its tool_calls"
            waiting.discard(answered)
        else:
            if waiting:
                yield f"messages.{number}", "each of tool_calls needs a tool's message after it"
            waiting = {as_text(call.get("id")) for call in objects(message.get("tool_calls"))}
    for number, tool in enumerate(objects(request.get("tools"))):
        if not as_object(tool.get(as_text(tool.get("type")))).get("name"):
            yield f"tools.{number}.function", "Missing required parameter"


def _responses(request: Json) -> Iterator[Flaw]:
    if not (request.get("input") or request.get("previous_response_id")):
        yield "input", "Missing required parameter"
    if 0 < as_count(request.get("max_output_tokens")) < _MIN_OUTPUT_TOKENS:
        yield "max_output_tokens", f"should be at least {_MIN_OUTPUT_TOKENS}"
    form = as_object(as_object(request.get("text")).get("format"))
    if form.get("type") == "json_schema":
        yield from _unknown("text.format.", form, words("type name description schema strict"))
        yield from _schema("text.format", form, "responses")
    items = objects(request.get("input"))
    calls, outputs = (_ids(items, f"function_call{end}", "call_id") for end in ("", "_output"))
    continues = request.get("previous_response_id") or _ids(items, "item_reference", "id")
    if calls - outputs or (outputs - calls and not continues):
        yield "input", "each function_call needs its output, and each output its call"
    for number, item in enumerate(items):
        if item.get("role") == "tool" or _ids(objects(item.get("content")), "text", "type"):
            yield f"input.{number}", "Invalid value: that is the form of Chat Completions"
    for number, tool in enumerate(objects(request.get("tools"))):
        if tool.get("type") == "function" and not tool.get("name"):
            yield f"tools.{number}.name", "Missing required parameter"


def _gemini(request: Json) -> Iterator[Flaw]:
    config = as_object(field(request, "generationConfig"))
    yield from _unknown("generationConfig.", map(in_camel_case, config), _GENERATION)
    is_alone = field(config, "responseMimeType") and not field(config, "responseSchema")
    if field(config, "responseJsonSchema") and not is_alone:
        yield "generationConfig.responseJsonSchema", "needs responseMimeType, and no other schema"
    yield from _turns(request, "contents", ("user", "model", None))
    turns = [one_or_many(turn.get("parts")) for turn in one_or_many(request.get("contents"))]
    for number, (before, parts) in enumerate(pairwise([[], *turns])):
        if not parts:
            yield f"contents.{number}.parts", "must not be empty"
        calls = sum(field(part, "functionCall") is not None for part in before)
        if calls != sum(field(part, "functionResponse") is not None for part in parts):
            yield f"contents.{number}", "each functionCall needs a functionResponse straight after"


_RULES: dict[Api, Callable[[Json], Iterator[Flaw]]] = {
    "messages": _messages,
    "chat": _chat,
    "responses": _responses,
    "gemini": _gemini,
}
