"""The gateway between the vendors' own client libraries and a server on loopback."""

import asyncio
import json

import aiohttp
import anthropic
import openai
import pytest
from aiohttp import web
from google import genai
from support.gateway_door import HELLO, PATHS, USAGE, streaming
from support.model_server import REAL_KEY, error

from worktrial.core.records import Usage
from worktrial.gateway.traffic import read_traffic
from worktrial.gateway.upstream import Upstream

pytestmark = pytest.mark.anyio

LONG_COMMAND = "echo 'Zoë 東京 \u2028' " + "x" * 100


def assert_metered(door):
    (call,) = door.calls.values()
    assert (call.outcome, call.estimated, call.scripted) == ("answered", False, True)
    assert call.usage == Usage(**USAGE)
    assert call.cost_usd == pytest.approx((600 * 3 + 400 * 0.3 + 50 * 15) / 1e6)
    user, agent = door.steps()
    assert (user.message, agent.message, agent.usage) == ("hello", "Looking.", call.usage)
    assert agent.tool_calls[0].arguments == {"command": LONG_COMMAND}


@pytest.mark.parametrize("stream", [False, True])
async def test_anthropics_client(enter, server, stream):
    server.follow([{"say": "Looking.", "shell": LONG_COMMAND, "usage": USAGE}])
    async with (
        enter() as door,
        anthropic.AsyncAnthropic(base_url=door.url, api_key=door.meter.key) as client,
    ):
        if stream:
            async with client.messages.stream(**HELLO) as events:
                message = await events.get_final_message()
        else:
            message = await client.messages.create(**HELLO)
    assert message.content[1].input == {"command": LONG_COMMAND}
    assert (message.usage.input_tokens, message.usage.output_tokens) == (600, 50)
    assert_metered(door)


@pytest.mark.parametrize("mode", ["whole", "stream", "stream with usage"])
async def test_openais_client(enter, server, mode):
    server.follow([{"say": "Looking.", "shell": LONG_COMMAND, "usage": USAGE}])
    async with (
        enter() as door,
        openai.AsyncOpenAI(base_url=f"{door.url}/v1", api_key=door.meter.key) as client,
    ):
        create = client.chat.completions.create
        if mode == "whole":
            assert (await create(**HELLO)).choices[0].message.content == "Looking."
        elif mode == "stream":
            # It did not ask for usage, so every chunk must have a choice.
            deltas = [chunk.choices[0].delta async for chunk in await create(**HELLO, stream=True)]
            assert "".join(delta.content or "" for delta in deltas) == "Looking."
        else:
            chunks = await create(**HELLO, stream=True, stream_options={"include_usage": True})
            assert [chunk async for chunk in chunks][-1].usage.total_tokens == 1050
    assert_metered(door)


@pytest.mark.parametrize("stream", [False, True])
async def test_openais_client_for_responses(enter, server, stream):
    server.follow([{"say": "Looking.", "shell": LONG_COMMAND, "usage": USAGE}])
    async with (
        enter() as door,
        openai.AsyncOpenAI(base_url=f"{door.url}/v1", api_key=door.meter.key) as client,
    ):
        if stream:
            async with client.responses.stream(model="m", input="hello") as events:
                response = await events.get_final_response()
        else:
            response = await client.responses.create(model="m", input="hello")
    assert (response.output_text, response.usage.total_tokens) == ("Looking.", 1050)
    assert_metered(door)


@pytest.mark.parametrize("stream", [False, True])
async def test_googles_client(enter, server, stream):
    server.follow([{"say": "Looking.", "shell": LONG_COMMAND, "usage": USAGE}])
    async with (
        enter() as door,
        genai.Client(api_key=door.meter.key, http_options={"base_url": door.url}).aio as client,
    ):
        if stream:
            chunks = await client.models.generate_content_stream(model="m", contents="hello")
            response = [chunk async for chunk in chunks][-1]
        else:
            response = await client.models.generate_content(model="m", contents="hello")
    assert response.function_calls[0].args == {"command": LONG_COMMAND}
    assert response.usage_metadata.candidates_token_count == 30  # Reasoning is on top, there.
    assert server.requests[0][1]["x-goog-api-key"] == REAL_KEY
    assert_metered(door)


async def test_bytes_pass_unchanged_and_the_key_is_swapped(enter, server):
    body = b'{ "model":"m",  "messages": [{"role":"user","content":"a"}], "max_tokens": 1 }'
    async with enter() as door:
        assert (await door.post("/v1/messages?beta=true", body))[0] == 200
    ((path, headers, received),) = server.requests
    assert (path, received) == ("/v1/messages?beta=true", body)
    assert (headers["x-api-key"], headers["anthropic-beta"]) == (REAL_KEY, "b1")
    assert door.meter.key not in str(headers)
    assert "cookie" not in map(str.lower, headers)


async def test_a_stream_is_passed_on_before_it_ends(enter, server):
    async def hang(request):
        await asyncio.sleep(1000)

    server.always = streaming("data: first\n\n", then=hang)
    async with (
        enter() as door,
        aiohttp.ClientSession(headers={"x-api-key": door.meter.key}) as client,
    ):
        reply = await client.post(door.url + PATHS[1], json=HELLO | {"stream": True})
        assert await reply.content.readline() == b"data: first\n"
    (call,) = door.calls.values()
    assert (call.outcome, call.estimated) == ("unfinished", True)
    assert call.cost_usd > 0


async def test_events_are_read_however_they_are_split(enter, server):
    usage = {"input_tokens": 7, "cache_creation_input_tokens": 20, "output_tokens": 1}
    events = [
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}},
        {"type": "content_block_delta", "index": 0, "delta": {"thinking": "hmm"}},
        {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 9}},
        {"type": "message_stop"},
    ]
    text = ": comment\r\n\r\n" + "".join(f"data:{json.dumps(event)}\r\n\r\n" for event in events)
    server.always = streaming(*(text[start : start + 7] for start in range(0, len(text), 7)))
    async with enter() as door:
        assert await door.post(PATHS[0], HELLO | {"stream": True}) == (200, text.encode())
    assert door.calls[1].usage == Usage(input=27, output=9, cache_write=20)
    assert door.steps()[-1].reasoning == "hmm"


async def test_hanging_up_does_not_dodge_the_meter(enter, server):
    filler = ['data: {"choices": [{"delta": {"content": "a"}}]}\n\n'] * 40
    usage = 'data: {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 777}}\n\n'
    server.always = streaming(*filler, usage, "data: [DONE]\n\n")
    async with (
        enter() as door,
        aiohttp.ClientSession(headers={"x-api-key": door.meter.key}) as client,
    ):
        (await client.post(door.url + PATHS[1], json=HELLO | {"stream": True})).close()
    assert (door.calls[1].outcome, door.calls[1].usage.output) == ("answered", 777)


@pytest.mark.parametrize(
    ("status", "message", "fault", "lasting"),
    [
        (400, "prompt is too long", False, None),
        (413, "too large", False, None),
        (400, "Your credit balance is too low to access the API.", True, True),
        (400, "You have reached your specified API usage limits.", True, True),
        (400, "Invalid value: API_KEY_INVALID. Your credit balance is too low", False, None),
        (429, "Request too large for gpt-5 on tokens per min", True, False),
        (401, "bad key", True, True),
        (404, "no such model", True, True),
        (429, "slow down", True, False),
        (529, "overloaded", True, False),
    ],
)
async def test_whose_fault_an_error_is(enter, server, status, message, fault, lasting):
    server.always = error(status, message)
    async with enter() as door:
        assert (await door.post(PATHS[0], HELLO))[0] == status
    found = door.meter.fault(ran_out_of_time=False)
    assert (found is not None, found and found.lasting) == (fault, lasting)
    assert door.calls[1].cost_usd == 0


@pytest.mark.parametrize("stream", [False, True])
async def test_a_server_that_quotes_the_key_does_not_leak_it(enter, server, stream):
    event = f'data: {{"error": {{"message": "{REAL_KEY}"}}}}\n\n'
    server.always = streaming(event[:40], event[40:]) if stream else error(500, REAL_KEY)
    async with enter() as door:
        _, body = await door.post(PATHS[1], HELLO)
    assert b"[key removed]" in body
    assert REAL_KEY not in f"{body} {door.calls} {door.traffic.read_text()}"


async def test_a_redirect_is_not_followed_with_the_key(enter, server):
    async def redirect(request):
        return web.Response(status=307, headers={"location": f"{server.url}/elsewhere"})

    server.mishaps = [redirect]
    async with enter() as door:
        await door.post(PATHS[0], HELLO)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/files", HELLO, 404),
        ("/v1/messages/batches", HELLO, 404),
        (PATHS[0], HELLO | {"model": "dearer"}, 400),
        (PATHS[1], HELLO | {"models": ["dearer"]}, 400),
        (PATHS[0], b'{"model": "dearer", "model": "m", "messages": []}', 400),
        (PATHS[0], HELLO | {"tools": [{"type": "web_search_20250305"}]}, 400),
        (PATHS[0], HELLO | {"mcp_servers": [{"name": "x"}]}, 400),
        (PATHS[1], HELLO | {"web_search_options": {}}, 400),
        (PATHS[1], HELLO | {"plugins": [{"id": "web"}]}, 400),
        ("/v1/responses", {"model": "m", "tools": [{"type": "web_search"}]}, 400),
        ("/v1/responses", {"model": "m", "input": [{"tools": [{"type": "mcp"}]}]}, 400),
        ("/v1/responses", {"model": "m", "background": True}, 400),
        ("/v1/responses", {"model": "m", "previous_response_id": "resp_of_another"}, 400),
        ("/v1beta/models/dearer:generateContent", {}, 400),
        ("/v1beta/models/m:generateContent", {"tools": [{"googleSearch": {}}]}, 400),
        ("/v1beta/models/m:generateContent", {"tools": {"url_context": {}}}, 400),
        ("/v1beta/models/m:batchGenerateContent", {}, 404),
        (PATHS[0], b"not json", 400),
        (PATHS[0], b"[" * 100_000, 400),
        (PATHS[0], b'{"model": "m", "messages": [' + b"{}," * 2_000_000 + b"{}]}", 400),
    ],
    ids=range(20),
)
async def test_what_never_reaches_the_server(enter, server, path, body, status):
    async with enter() as door:
        assert (await door.post(path, body))[0] == status
    assert server.requests == []


async def test_a_key_dies_with_its_try(enter, server):
    async with enter() as first:
        assert (await first.post(PATHS[0], HELLO, key="guessed"))[0] == 401
    async with enter() as second:
        assert (await second.post(PATHS[0], HELLO, key=first.meter.key))[0] == 401
    assert server.requests == []


@pytest.mark.parametrize("limit", [{"tokens": 2100}, {"cost_usd": 0.005}])
async def test_a_call_is_admitted_while_use_is_below_the_limit(enter, server, limit):
    server.follow([{"say": "Hi.", "usage": USAGE}])
    async with enter(**limit) as door:
        statuses = [(await door.post(PATHS[0], HELLO | {"stream": True}))[0] for _ in range(3)]
    assert statuses == [200, 200, 402]
    assert door.meter.cutoff == ("token_limit" if "tokens" in limit else "cost_limit")


async def test_concurrent_tries_are_metered_apart(enter, server):
    server.follow([{"say": "Hi.", "usage": USAGE}])

    async def call(times):
        async with enter() as door:
            await asyncio.gather(
                *(door.post(PATHS[1], HELLO | {"stream": True}) for _ in range(times))
            )
        return sum(call.usage.tokens for call in door.calls.values())

    assert await asyncio.gather(*map(call, (1, 7, 30))) == [1050, 7350, 31500]


async def test_the_log_grows_with_the_conversation_and_gives_each_request_back(enter, server):
    server.follow([{"shell": "ls"}] * 20)
    messages, sent = [{"role": "user", "content": "x" * 50_000}], []
    async with enter() as door:
        for number in range(20):
            sent.append({"model": "m", "messages": list(messages)})
            answer = json.loads((await door.post(PATHS[1], sent[-1]))[1])["choices"][0]["message"]
            result = {"role": "tool", "tool_call_id": answer["tool_calls"][0]["id"]}
            messages += [answer, result | {"content": f"result {number}"}]
    assert door.traffic.stat().st_size < 100_000
    assert [line["request"] for line in read_traffic(door.traffic) if "request" in line] == sent
    observed = [[seen.content for seen in step.observations] for step in door.steps()[1:]]
    assert observed == [[f"result {number}"] for number in range(19)] + [[]]


def test_listed_prices_count_the_cache_and_an_unknown_model_is_not_free():
    usage = Usage(input=1000, output=10, cache_read=100, cache_write=300, cache_write_1h=100)
    listed = Upstream("anthropic", "claude-sonnet-4-6", ("messages",), "")
    assert listed.cost(usage) == pytest.approx((600 * 3 + 30 + 200 * 3.75 + 100 * 6 + 150) / 1e6)
    assert Upstream("openai", "nobody-has-heard-of-it", ("chat",), "").cost(usage) is None
