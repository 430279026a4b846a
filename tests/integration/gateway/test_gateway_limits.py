"""The gateway under strain: broken streams, rate limits, a shared budget, a misbehaving agent."""

import asyncio
import base64
import contextlib
import io
import json
import time
from email.utils import formatdate

import aiohttp
import pytest
from aiohttp import web
from PIL import Image
from support.gateway_door import COST, HELLO, PATHS, STREAMED, USAGE, streaming
from support.model_server import REAL_KEY, error
from support.service_failures import FAILURES

from worktrial.core.agent import PARENT_HEADER, AgentSettings
from worktrial.core.records import Usage
from worktrial.gateway.budget import Budget
from worktrial.gateway.meter import MAX_PAID_FAILURES, MAX_WAITING
from worktrial.gateway.service import retry_after
from worktrial.gateway.upstream import resolve_upstream

pytestmark = pytest.mark.anyio

KEY_AND_VERSION = {"x-api-key": REAL_KEY, "anthropic-version": "2023-06-01"}


async def scripted_events(server, api):
    path, body = STREAMED[api]
    async with (
        aiohttp.ClientSession(headers=KEY_AND_VERSION) as client,
        client.post(server.url + path, json=body) as reply,
    ):
        text = (await reply.text()).replace("\r\n", "\n")
    return [event + "\n\n" for event in text.split("\n\n")]


@pytest.mark.parametrize("ending", ["cut", "early", "error event"])
@pytest.mark.parametrize("api", STREAMED)
async def test_a_stream_that_breaks_midway_is_accounted_for(enter, server, api, ending):
    async def cut(request):
        request.transport.abort()

    server.follow([{"say": "x" * 800, "usage": USAGE}])
    events = await scripted_events(server, api)
    texts = [place for place, event in enumerate(events) if "x" * 40 in event]
    half = events[: texts[10]]
    half += ['data: {"type": "error", "error": {"message": "Busy"}}\n\n'] * (
        ending == "error event"
    )
    server.always = streaming(*half, then=cut if ending == "cut" else None)
    budget = Budget()
    async with enter(budget=budget) as door:
        with pytest.raises(aiohttp.ClientError) if ending == "cut" else contextlib.nullcontext():
            await door.post(*STREAMED[api])
    (call,) = door.calls.values()
    assert (call.outcome, call.estimated, call.usage.output) == ("failed", True, 100)
    # Two of the APIs state the input at the start. For the others it is estimated too.
    assert call.usage.input == 1000 if api in ("messages", "gemini") else 0 < call.usage.input < 99
    assert budget.spent_usd == call.cost_usd > 0
    assert door.meter.fault(ran_out_of_time=False).kind == "model_api"
    assert door.steps()[-1].message == "x" * 400


@pytest.mark.parametrize("name", ["finish-error", "error-in-choice", "gemini-continuation"])
async def test_an_agent_that_repeats_a_billed_failure_is_stopped(enter, server, name):
    api, server.always = FAILURES[name]
    async with enter() as door:
        statuses = [(await door.post(*STREAMED[api]))[0] for _ in range(MAX_PAID_FAILURES + 2)]
    assert statuses == [200] * MAX_PAID_FAILURES + [400] * 2
    assert (len(door.calls), door.meter.must_stop.is_set()) == (MAX_PAID_FAILURES, True)
    fault = door.meter.fault(ran_out_of_time=False)
    assert (fault.kind, fault.lasting) == ("model_api", False)
    assert "stopped after 50 such calls" in str(fault)


@pytest.mark.parametrize(
    ("name", "length"),
    [("finish-error", MAX_PAID_FAILURES - 1), ("llama-cache-full", MAX_PAID_FAILURES + 1)],
    ids=["billed", "free"],
)
async def test_outages_that_are_short_or_free_can_be_made_good(enter, server, name, length):
    api, failure = FAILURES[name]
    server.mishaps = [*[failure] * length, server.model.handle] * 2
    async with enter() as door:
        for _ in range(2 * (length + 1)):
            await door.post(*STREAMED[api])
    assert (door.meter.answered, door.meter.fault(ran_out_of_time=False)) == (2, None)


async def test_an_error_in_a_stream_that_the_request_caused_is_no_fault(enter, server):
    failed = {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}
    server.always = streaming(f"data: {json.dumps(failed)}\n\n")
    async with enter() as door:
        assert b"context_length_exceeded" in (await door.post(*STREAMED["responses"]))[1]
    assert (door.calls[1].outcome, door.meter.fault(ran_out_of_time=False)) == ("rejected", None)


async def test_usage_that_follows_geminis_finish_reason_counts(enter, server, monkeypatch):
    monkeypatch.setattr("worktrial.gateway.exchange.LAST_WORDS", 1)

    def chunk(output, **candidate):
        usage = {"promptTokenCount": 7, "candidatesTokenCount": output}
        return f"data: {json.dumps({'candidates': [candidate], 'usageMetadata': usage})}\n\n"

    async def stay_open(request):
        await asyncio.sleep(1000)

    server.always = streaming(chunk(1, finishReason="STOP"), chunk(9), then=stay_open)
    async with enter() as door:
        assert (await door.post(*STREAMED["gemini"]))[1].count(b"data:") == 2
    assert (door.calls[1].outcome, door.calls[1].usage) == ("answered", Usage(input=7, output=9))


@pytest.mark.parametrize("api", STREAMED)
async def test_an_answer_at_the_output_cap_is_flagged(enter, server, api):
    async with enter() as door:
        for cut_off in (False, True):
            server.follow([{"say": "So", "cut_off": cut_off}])
            await door.post(*STREAMED[api])
    assert [(call.outcome, call.cut_off) for call in door.calls.values()] == [
        ("answered", False),
        ("answered", True),
    ]


async def test_one_trials_retry_after_holds_back_the_others_and_stops_their_clocks(enter, server):
    arrivals = []

    async def note_arrival(request):
        arrivals.append(time.monotonic())
        return await server.model.handle(request)

    server.mishaps, server.always = [error(429, headers={"retry-after": "1"})], note_arrival
    began = time.monotonic()
    async with enter() as first, enter() as second:
        limited = asyncio.create_task(first.post(PATHS[0], HELLO))
        while first.meter.blame is None:
            await asyncio.sleep(0.005)
        assert (await second.post(PATHS[0], HELLO))[0] == (await limited)[0] == 200
    assert min(arrivals) >= began + 1
    assert min(first.meter.clock.waited, second.meter.clock.waited) > 0.3
    assert first.meter.fault(ran_out_of_time=False) is None


def test_retry_after_in_each_form():
    assert retry_after({"retry-after": "7", "retry-after-ms": "250"}) == 0.25
    assert retry_after({"retry-after": formatdate(time.time() + 100, usegmt=True)}) > 50
    assert retry_after({}, b'{"details": [{"retryDelay": "12.5s"}]}') == 12.5
    junk = ("soon", "-1", "nan", f"Wed, {'3' * 40} Oct 2026 07:28:00 +0100")
    assert [retry_after({"retry-after": each}) for each in junk] == [None] * 4


@pytest.mark.parametrize(("status", "requests"), [(400, 1), (401, 1), (500, 5), (429, 8)])
async def test_retries_are_bounded(enter, server, status, requests):
    server.always = error(status)
    async with enter() as door:
        assert (await door.post(PATHS[0], HELLO))[0] == status
    assert len(server.requests) == requests


async def test_a_server_that_hangs_up_costs_nothing_and_is_tried_again(enter, server):
    async def hang_up(request):
        request.transport.abort()
        return await error(500)(request)

    server.follow([{"say": "Hi.", "usage": USAGE}])
    server.mishaps = [hang_up] * 2
    async with enter(tokens=10) as door:
        assert (await door.post(PATHS[0], HELLO))[0] == 200
    assert [call.cost_usd for call in door.calls.values()] == pytest.approx([0, 0, COST])


async def test_concurrent_trials_overshoot_the_budget_by_one_call_at_most(enter, server):
    at_once = peak = 0

    async def slow(request):
        nonlocal at_once, peak
        at_once += 1
        peak = max(peak, at_once)
        await asyncio.sleep(0.05)
        at_once -= 1
        return await server.model.handle(request)

    async def spend():
        request = HELLO | {"messages": [{"role": "user", "content": "x" * 1000}]}
        async with enter(budget=budget) as door:
            while (await door.post(PATHS[0], request))[0] == 200:
                pass
        return door.meter.cutoff

    server.follow([{"say": "Hi.", "usage": USAGE}])
    server.always, budget = slow, Budget(limit_usd=10.5 * COST)
    assert set(await asyncio.gather(*(spend() for _ in range(40)))) == {"budget"}
    assert budget.spent_usd == pytest.approx(11 * COST)
    assert peak > 1


async def test_side_calls_are_allowed_or_mapped_and_always_metered(enter, server):
    server.follow([{"say": "Hi.", "usage": USAGE}])
    cli = {"vendor": "anthropic", "side_models": ("claude-haiku-4-5",), "maps_other_models": True}
    async with enter(upstream=cli) as door:
        for model in ("claude-haiku-4-5", "claude-opus-4-6"):
            await door.post(PATHS[0], HELLO | {"model": model})
        await door.post("/v1beta/models/flash:generateContent", STREAMED["gemini"][1])
    assert [json.loads(body).get("model") for _, _, body in server.requests] == [
        "claude-haiku-4-5",
        "m",
        None,
    ]
    assert server.requests[2][0] == "/v1/models/m:generateContent"
    assert [call.asked_for for call in door.calls.values()] == [None, "claude-opus-4-6", "flash"]
    assert [call.cost_usd for call in door.calls.values()] == pytest.approx([COST / 3, COST, COST])


async def test_a_response_may_continue_only_one_of_the_same_try(enter, server):
    async with enter() as door:
        earlier = json.loads((await door.post("/v1/responses", {"model": "m", "input": "a"}))[1])
        follow_up = {"model": "m", "input": "b", "previous_response_id": earlier["id"]}
        assert (await door.post("/v1/responses", follow_up))[0] == 200
    async with enter() as other:
        assert (await other.post("/v1/responses", follow_up))[0] == 400


@pytest.mark.parametrize(
    ("model", "variable", "url", "first_api"),
    [
        ("anthropic/m", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1", "messages"),
        ("openai/m", "OPENAI_API_KEY", "https://api.openai.com/v1", "responses"),
        (
            "google/m",
            "GOOGLE_API_KEY",
            "https://generativelanguage.googleapis.com/v1beta",
            "gemini",
        ),
        ("openrouter/maker/m", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", "chat"),
    ],
)
def test_each_providers_address_and_key(monkeypatch, model, variable, url, first_api):
    monkeypatch.setenv(variable, "made-up")
    upstream = resolve_upstream(AgentSettings(harness="command", model=model))
    assert (upstream.base_url, upstream.key, upstream.apis[0]) == (url, "made-up", first_api)
    assert upstream.model == model.partition("/")[2]


async def test_an_image_is_stored_once_and_linked_from_its_step(enter, server):
    Image.effect_noise((64, 64), 50).save(file := io.BytesIO(), "PNG")
    source = {"type": "base64", "data": base64.b64encode(file.getvalue()).decode()}
    server.follow([{"tool": {"name": "screenshot"}}] * 4)
    messages = list(HELLO["messages"])
    async with enter() as door:
        for _ in range(3):
            said = json.loads((await door.post(PATHS[0], HELLO | {"messages": messages}))[1])
            result = {"type": "tool_result", "tool_use_id": said["content"][0]["id"]}
            result["content"] = [{"type": "image", "source": source}]
            messages += [{"role": "assistant", "content": said["content"]}]
            messages += [{"role": "user", "content": [result]}]
    (stored,) = (door.traffic.parent / "images").iterdir()
    assert stored.read_bytes() == file.getvalue()
    assert [seen.images for step in door.steps() for seen in step.observations] == [
        [f"images/{stored.name}"]
    ] * 2
    assert source["data"] not in door.traffic.read_text()


async def test_a_sub_agents_calls_are_nested(enter, server):
    server.follow([{"tool": {"name": "delegate"}}])
    async with enter() as door:
        await door.post(PATHS[0], HELLO)
        server.follow([{"say": "From within."}])
        await door.post(PATHS[0], HELLO, headers={PARENT_HEADER: "toolu_scripted_1"})
    _, caller = door.steps()
    assert [step.message for step in caller.subagents["toolu_scripted_1"]] == [
        "hello",
        "From within.",
    ]


async def test_repeating_a_message_does_not_multiply_it_in_the_trajectory(enter, server):
    server.always = error(400)
    large = {"role": "user", "content": "x" * 100_000}
    async with enter() as door:
        await door.post(PATHS[0], HELLO | {"messages": [large] * 100})
    assert sum(len(step.message) for step in door.steps()) < 200_000


async def test_requests_cannot_pile_up_behind_a_slow_server(enter, server):
    async def never(request):
        await asyncio.sleep(1000)

    server.always = never
    async with enter() as door:
        asking = [asyncio.create_task(door.post(PATHS[0], HELLO)) for _ in range(MAX_WAITING + 1)]
        done, waiting = await asyncio.wait(asking, return_when=asyncio.FIRST_COMPLETED)
        assert done.pop().result()[0] == 429
        for task in waiting:
            task.cancel()


@pytest.mark.parametrize(
    "reply",
    [
        error(429, code="insufficient_quota"),
        error(400, details=[{"reason": "API_KEY_INVALID"}]),
        error(429, headers={"retry-after": "3600"}),
    ],
)
async def test_trouble_that_will_last_ends_the_try_at_once(enter, server, reply):
    server.always = reply
    async with enter() as door:
        await door.post(PATHS[0], HELLO)
        assert (await door.post(PATHS[0], HELLO))[0] == 402
    assert (len(server.requests), door.meter.must_stop.is_set()) == (1, True)
    assert door.meter.fault(ran_out_of_time=False).lasting


async def test_a_404_is_no_fault_if_another_api_works_or_the_model_has_worked(enter, server):
    server.mishaps = [error(404)]
    async with enter() as first:
        await first.post(*STREAMED["responses"])
        assert (await first.post(*STREAMED["chat"]))[0] == 200
    server.mishaps = [error(403, "flagged by moderation")]
    async with enter() as second:
        await second.post(*STREAMED["chat"])
    assert first.meter.fault(False) is second.meter.fault(False) is None


async def test_giving_up_on_a_held_call_is_a_fault_and_restarts_the_clock(enter, server):
    server.mishaps = [error(429, headers={"retry-after": "500"})]
    async with enter() as limited, enter() as bystander:
        for door in (limited, bystander):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(door.post(PATHS[0], HELLO), 1)
        while bystander.meter.in_flight:
            await asyncio.sleep(0.01)
        waited = bystander.meter.clock.waited
        await asyncio.sleep(0.1)
        assert bystander.meter.clock.waited == waited > 0
    assert "gave up" in str(bystander.meter.fault(ran_out_of_time=False))


async def test_a_chat_stream_needs_no_done(enter, server):
    last = {"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 9}}
    server.always = streaming(f"data: {json.dumps(last)}\n\n")
    async with enter() as door:
        await door.post(*STREAMED["chat"])
    assert (door.calls[1].outcome, door.calls[1].usage.input) == ("answered", 9)


async def test_what_a_server_spends_on_compaction_is_metered(enter, server):
    counts = {"input_tokens": 100, "output_tokens": 10}
    iterations = [{"type": "compaction", "input_tokens": 5000, "output_tokens": 500}]
    usage = counts | {"iterations": [*iterations, {"type": "message", **counts}]}
    events = [{"type": "message_delta", "usage": usage}, {"type": "message_stop"}]
    server.always = streaming(*(f"data: {json.dumps(event)}\n\n" for event in events))
    async with enter() as door:
        await door.post(*STREAMED["messages"])
        advisor = {"tools": [{"type": "advisor_20260301", "model": "dearer"}]}
        assert (await door.post(PATHS[0], HELLO | advisor))[0] == 400
    assert door.calls[1].usage == Usage(input=5100, output=510)


@pytest.mark.parametrize("api", STREAMED)
async def test_wherever_a_stream_ends_the_agent_and_the_meter_see_the_same(enter, server, api):
    server.follow([{"say": "Hi.", "usage": USAGE}])
    events = [event for event in await scripted_events(server, api) if event.strip()]
    for last in range(max(0, len(events) - 3), len(events)):
        for missing in (1, 2, 9):
            whole = "".join(events[: last + (missing <= 2)])
            server.always = streaming("".join(events[: last + 1])[:-missing])
            async with enter() as door:
                _, heard = await door.post(*STREAMED[api])
            # The chunk that only the gateway asked for is kept from the agent.
            wanted = [event for event in whole.split("\n\n") if '"choices": []' not in event]
            assert heard.decode().split("\n\n") == wanted


@pytest.mark.parametrize(("body", "owed"), [('{"choices": [', True), ("", True), ("<p>", False)])
async def test_an_unstreamed_answer_that_is_cut_short_is_estimated(enter, server, body, owed):
    async def respond(request):
        return web.Response(text=body)

    server.always = respond
    async with enter() as door:
        await door.post(PATHS[1], HELLO)
    call = door.calls[1]
    assert (call.outcome, call.estimated, call.cost_usd > 0) == ("failed", owed, owed)
