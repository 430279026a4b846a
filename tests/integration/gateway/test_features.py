"""What a task without a network may ask of a vendor, and what the scripted model refuses."""

import json
from collections import abc
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import pytest
from anthropic.types.beta import message_create_params as anthropic_beta
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from google.genai import types as gemini
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from support import write
from support.gateway_door import HELLO, PATHS
from support.model_server import REAL_KEY, error
from typing_extensions import get_type_hints, is_typeddict

from worktrial.gateway.scripted_rules import FIELDS, flaw_in

RESPONSES, GEMINI = "/v1/responses", "/v1beta/models/m:generateContent"
WEB = "https://example.com/answers"
SDK_TYPES = {
    "messages": MessageCreateParamsNonStreaming,
    "chat": CompletionCreateParamsNonStreaming,
    "responses": ResponseCreateParamsNonStreaming,
}


def saying(*parts, role="user"):
    return HELLO | {"messages": [*HELLO["messages"], {"role": role, "content": list(parts)}]}


def with_input(*items, **more):
    return {"model": "m", "input": [{"role": "user", "content": "hi"}, *items], **more}


def with_part(part, **more):
    return {"contents": [{"parts": [part]}], **more}


def added(definition):
    tool = {"type": "tool_definition", "definition": definition}
    return saying({"type": "tool_addition", "tool": tool}, role="system")


# Each with the name by which it is refused.
TO_THE_WEB = [
    (PATHS[0], added({"type": "web_fetch_20260318", "name": "web_fetch"}), "web_fetch_20260318"),
    (PATHS[0], saying({"type": "image", "source": {"type": "url", "url": WEB}}), "url"),
    (PATHS[0], HELLO | {"tools": [{"type": "code_execution_20260521"}]}, "code_execution"),
    (PATHS[0], HELLO | {"tools": [{"type": "telepathy_20270101"}]}, "telepathy"),
    (PATHS[0], HELLO | {"next_years_feature": True}, "next_years_feature"),
    (PATHS[0], saying({"type": "text", "text": "a", "fetch_from": WEB}), "fetch_from"),
    (PATHS[1], saying({"type": "image_url", "image_url": {"url": WEB}}), "url"),
    (PATHS[1], saying({"type": "image_url", "image_url": f" {WEB.upper()}"}), "image_url"),
    (PATHS[1], saying({"type": "file", "file": {"file_data": WEB}}), "file_data"),
    (PATHS[1], saying({"type": "image_url", "image_url": {"type": "text", "url": "//a"}}), "url"),
    (PATHS[1], HELLO | {"search_parameters": {"mode": "on"}}, "search_parameters"),
    (PATHS[1], HELLO | {"tools": [{"type": "openrouter:web_search"}]}, "openrouter:web_search"),
    (RESPONSES, with_input(tools=[{"type": "image_generation"}]), "image_generation"),
    (RESPONSES, with_input(tools=[{"type": "code_interpreter", "container": {}}]), "code_interp"),
    (
        RESPONSES,
        with_input(tools=[{"type": "shell", "environment": {"type": "container_auto"}}]),
        "container_auto",
    ),
    (
        RESPONSES,
        with_input({"role": "user", "content": [{"type": "input_file", "file_url": WEB}]}),
        "file_url",
    ),
    (GEMINI, with_part({"file_data": {"file_uri": WEB}}), "fileData"),
]
TO_THE_ACCOUNT = [
    (PATHS[0], added({"type": "advisor_20260301", "model": "dearer"}), "advisor"),
    (
        PATHS[0],
        saying({"type": "container_upload", "file_id": "file_1"}),
        "container_upload|file_id",
    ),
    (PATHS[0], HELLO | {"container": "container_1"}, "container"),
    (PATHS[0], HELLO | {"thread": {"type": "continue"}}, "thread"),
    (RESPONSES, with_input(tools=[{"type": "file_search", "vector_store_ids": ["v"]}]), "_s"),
    (RESPONSES, with_input({"type": "item_reference", "id": "msg_other"}), "msg_other"),
    (RESPONSES, with_input({"id": "msg_other", "type": None}), "msg_other"),
    (RESPONSES, with_input({"type": "reasoning", "id": "rs_other", "summary": []}), "rs_other"),
    (GEMINI, with_part({"text": "a"}, cached_content="c"), "cachedContent"),
]


async def verdicts(door, cases):
    replies = [await door.post(path, body) for path, body, _ in cases]
    return [
        status == 400 and any(name in said.decode() for name in names.split("|"))
        for (status, said), (_, _, names) in zip(replies, cases, strict=True)
    ]


@pytest.mark.anyio
async def test_without_a_network_what_is_not_known_is_refused_by_name(enter, server):
    async with enter() as door:
        assert await verdicts(door, cases := TO_THE_WEB + TO_THE_ACCOUNT) == [True] * len(cases)
    assert server.requests == []


@pytest.mark.anyio
async def test_a_network_opens_the_web_and_not_the_account(enter, server):
    async with enter() as door:
        door.meter.may_use_web = True
        assert await verdicts(door, TO_THE_ACCOUNT) == [True] * len(TO_THE_ACCOUNT)
        assert server.requests == []
        await verdicts(door, TO_THE_WEB)
    assert len(server.requests) == len(TO_THE_WEB)


@pytest.mark.anyio
async def test_what_is_the_agents_own_passes(enter, server):
    schema = {"type": "object", "properties": {"url": {"type": "string"}, "model": {}}}
    call = {"type": "tool_use", "id": "1", "name": "get", "input": {"url": WEB, "file_id": "f"}}
    text = {"type": "document", "source": {"type": "text", "data": f"Note: see {WEB}"}}
    async with enter(upstream={"allow_features": frozenset({"priority"})}) as door:
        earlier = json.loads((await door.post(RESPONSES, with_input()))[1])["output"][0]["id"]
        for path, body in (
            (RESPONSES, with_input({"type": "item_reference", "id": earlier})),
            (PATHS[0], saying(call, text) | {"tools": [{"name": "get", "input_schema": schema}]}),
            (PATHS[1], saying({"type": "image_url", "image_url": {"url": "data:image/png;x"}})),
            (PATHS[1], HELLO | {"top_k": 1, "chat_template_kwargs": {"enable_thinking": False}}),
            (PATHS[1], HELLO | {"priority": 1, "provider": {"max_price": {"prompt": 1}}}),
        ):
            await door.post(path, body)
    assert len(server.requests) == 6


USER, SILENT = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "Yes."}
CALLED = {"role": "assistant", "tool_calls": [{"id": "1"}]}
USED = {"role": "assistant", "content": [{"type": "tool_use", "id": "1"}]}
VERSION = {"anthropic-version": "2023-06-01"}


@pytest.mark.parametrize(
    ("api", "headers", "request_", "place"),
    [
        ("messages", {}, HELLO, "anthropic-version"),
        ("messages", {"anthropic-version": "2026-10-21"}, HELLO | {"top_p": 1}, "top_p"),
        ("messages", VERSION, HELLO | {"max_tokens": None}, "max_tokens"),
        ("messages", VERSION, HELLO | {"effort": "low"}, "effort"),
        ("messages", VERSION, HELLO | {"messages": [USER | {"role": "system"}]}, "messages.0"),
        ("messages", VERSION, HELLO | {"messages": [USER, USED, USER]}, "messages.2"),
        ("messages", VERSION, saying({"type": "tool_result", "tool_use_id": "1"}), "messages.1"),
        ("messages", VERSION, saying({"type": "text", "text": ""}), "messages.1"),
        ("chat", {}, HELLO | {"system": "Be brief."}, "system"),
        ("chat", {}, HELLO | {"model": "gpt-5"}, "max_tokens"),
        ("chat", {}, HELLO | {"stream_options": {"include_usage": True}}, "stream_options"),
        ("chat", {}, HELLO | {"messages": [USER, CALLED, USER]}, "messages.2"),
        ("chat", {}, HELLO | {"messages": [USER, SILENT, USER | {"role": "tool"}]}, "messages.2"),
        ("chat", {}, HELLO | {"tools": [{"type": "function", "name": "a"}]}, "tools.0.function"),
        ("responses", {}, with_input(reasoning_effort="low"), "reasoning_effort"),
        ("responses", {}, with_input({"type": "function_call", "call_id": "1"}), "input"),
        ("gemini", {}, with_part({"text": "a"}, temperature=0), "temperature"),
        ("gemini", {}, {"contents": [{"role": "assistant", "parts": [{}]}]}, "contents.0.role"),
        ("gemini", {}, with_part({"functionResponse": {"name": "a"}}), "contents.0"),
    ],
)
def test_the_scripted_model_refuses_what_the_vendors_do(api, headers, request_, place):
    assert flaw_in(api, headers, request_)[0] == place


def test_it_knows_the_fields_that_the_vendors_libraries_do():
    beta = get_type_hints(anthropic_beta.MessageCreateParamsNonStreaming).keys()
    in_headers = {"betas", "user_profile_id", "workspace_id"}
    assert FIELDS["messages"] ^ (beta - in_headers) == {"temperature", "top_p", "top_k"}
    assert FIELDS["chat"] == get_type_hints(SDK_TYPES["chat"]).keys()
    assert FIELDS["responses"] ^ get_type_hints(SDK_TYPES["responses"]).keys() == {
        "client_metadata"
    }


def conforms(value, kind):
    origin, parts = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        hints = get_type_hints(kind)
        return isinstance(value, dict) and all(
            key in hints and conforms(item, hints[key]) for key, item in value.items()
        )
    if origin in (Union, UnionType):
        return any(conforms(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin in (list, abc.Iterable, abc.Sequence):
        return isinstance(value, list) and all(conforms(item, parts[0]) for item in value)
    if kind in (str, int, bool, float, NoneType):
        return isinstance(value, (int, float) if kind is float else kind)
    return kind in (Any, object) or (origin is dict and isinstance(value, dict))


def test_our_own_requests_are_of_the_vendors_types(files, server):
    write(files.root, {"quiz.csv": "question,answer\nWhat is 2+2?,4\n"})
    files.env["TEST_KEY"] = REAL_KEY
    settings = {"system": "Be brief.", "temperature": 0.5, "max_output_tokens": 77, "effort": "low"}
    models = {"messages": "anthropic/c", "gemini": "google/g"}
    agents = [
        {"harness": "model", "name": api, "api": api, "settings": settings}
        | server.settings(models.get(api, "openai/gpt-5.5"))
        for api in (*SDK_TYPES, "gemini")
    ]
    rows = files.run(*agents, tasks=["quiz.csv"], concurrency=1)
    assert {row["fault"] for row in rows} == {None}
    sent = {path.rpartition("/")[2]: json.loads(body) for path, _, body in server.requests}
    # The library is for the API's newest version. We ask for the one that has this.
    assert sent["messages"].pop("temperature") == 0.5
    for api, kind in SDK_TYPES.items():
        request = sent[api.replace("chat", "completions")]
        assert conforms(request, kind), api
        assert not conforms(request | {"system": 1}, kind)
    request = sent["g:generateContent"]
    config = gemini.GenerationConfig.model_validate(request.pop("generationConfig"))
    assert (config.max_output_tokens, config.thinking_config.thinking_level) == (77, "LOW")
    for content in (request.pop("systemInstruction"), *request.pop("contents")):
        gemini.Content.model_validate(content)
    assert request == {}


@pytest.mark.parametrize(
    ("objection", "kept"),
    [
        (
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.",
            "max_completion_tokens",
        ),
        ("Extra inputs are not permitted: max_completion_tokens", "max_tokens"),
    ],
)
def test_an_unknown_server_gets_the_output_cap_by_a_name_that_it_takes(
    files, server, objection, kept
):
    write(files.root, {"quiz.csv": "question,answer\nWhat is 2+2?,4\n"})
    files.env["TEST_KEY"] = REAL_KEY
    server.follow([{"say": "4"}])
    server.mishaps = [error(400, objection)]
    agent = {"harness": "model", "settings": {"max_output_tokens": 77}, **server.settings()}
    assert [row["score"] for row in files.run(agent, tasks=["quiz.csv"])] == [1]
    caps = [{key for key in json.loads(body) if "max" in key} for _, _, body in server.requests]
    assert caps == [{"max_tokens", "max_completion_tokens"}, {kept}]
