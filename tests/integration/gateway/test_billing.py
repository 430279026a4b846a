"""Against a server that bills as each service does, the recorded cost is the bill."""

import asyncio
import json

import pytest
from aiohttp import web
from support import SOLVE, write
from support.gateway_door import HELLO, PATHS, STREAMED, streaming
from support.model_server import REAL_KEY

from worktrial.core.agent import Price
from worktrial.gateway.budget import Budget

M = 1e6
CHOICES = [{"index": 0, "message": {"role": "assistant", "content": "4"}, "finish_reason": "stop"}]
COUNTS = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
IN_OUT = {"input_tokens": 1000, "output_tokens": 100}
OWN = Price(input=3, output=15)
AT_OWN = (1000 * 3 + 100 * 15) / M


def chat(usage=None, **more):
    return PATHS[1], HELLO, {"choices": CHOICES, "usage": COUNTS | (usage or {}), **more}


def message(**usage):
    return PATHS[0], HELLO, {"stop_reason": "end_turn", "usage": IN_OUT | usage}


def response(*output, **more):
    reply = {"status": "completed", "output": list(output), "usage": IN_OUT, **more}
    return "/v1/responses", {"model": "m", "input": "a"}, reply


def generation(candidate=None, **usage):
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 100} | usage
    reply = {"candidates": [{"finishReason": "STOP", **(candidate or {})}], "usageMetadata": counts}
    return "/v1beta/models/m:generateContent", STREAMED["gemini"][1], reply


SEARCH = {"type": "web_search_call", "action": {"type": "search"}}
# The model, the user's price, the exchange, and the bill by the vendor's page of prices.
BILLS = {
    "xai's reasoning": ("openai/x", OWN, chat({"total_tokens": 6100}), AT_OWN + 5000 * 15 / M),
    "xai's own figure": ("openai/x", OWN, chat({"cost_in_usd_ticks": 37_756_000}), 0.0037756),
    "openrouter's": ("openrouter/a/b", None, chat({"cost": 0.25}), 0.25),
    "openrouter's with your key": (
        *("openrouter/a/b", OWN),
        chat({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}),
        0.21,
    ),
    "deepseek's cache": (
        *("openai/x", Price(input=3, output=15, cache_read=1)),
        chat({"prompt_cache_hit_tokens": 500}),
        AT_OWN - 500 * 2 / M,
    ),
    "standard": ("openai/gpt-5", None, chat(service_tier="default"), (1250 + 1000) / M),
    "priority": ("openai/gpt-5", None, chat(service_tier="priority"), (2500 + 2000) / M),
    "flex": ("openai/gpt-5", None, response(service_tier="flex"), (625 + 500) / M),
    "a tier at your price": ("openai/gpt-5", OWN, chat(service_tier="priority"), 2 * AT_OWN),
    "a tier of your own": (
        *("openai/x", Price(input=3, output=15, tiers={"turbo": 4})),
        chat(service_tier="turbo"),
        4 * AT_OWN,
    ),
    "openai's searches": (
        *("openai/gpt-5", None),
        response(SEARCH, SEARCH, SEARCH | {"action": {"type": "open_page"}}),
        (1250 + 1000) / M + 0.02,
    ),
    "anthropic's searches": (
        *("anthropic/claude-sonnet-4-6", None),
        message(server_tool_use={"web_search_requests": 3, "web_fetch_requests": 9}),
        AT_OWN + 0.03,
    ),
    "us only": ("anthropic/claude-sonnet-4-6", None, message(inference_geo="us"), 1.1 * AT_OWN),
    "an hour's cache": (
        *("anthropic/x", Price(input=3, output=15, cache_write=3.75)),
        message(cache_creation_input_tokens=300, cache_creation={"ephemeral_1h_input_tokens": 100}),
        AT_OWN + (200 * 3.75 + 100 * 6) / M,
    ),
    "gemini's searches": (
        *("google/gemini-3-flash-preview", None),
        generation({"groundingMetadata": {"webSearchQueries": ["a", "b"]}}),
        (500 + 300) / M + 2 * 0.014,
    ),
    "gemini's sound": (
        *("google/gemini-3-flash-preview", None),
        generation(promptTokensDetails=[{"modality": "AUDIO", "tokenCount": 400}]),
        (600 * 0.5 + 400 * 1 + 300) / M,
    ),
}


def replying(body, **headers):
    async def respond(request):
        return web.json_response(body, headers=headers)

    return respond


@pytest.mark.anyio
@pytest.mark.parametrize("case", BILLS)
async def test_the_cost_is_the_bill(enter, server, case):
    name, price, (path, request, reply), bill = BILLS[case]
    vendor, _, model = name.partition("/")
    server.always, budget = replying(reply), Budget()
    upstream = {"vendor": vendor, "model": model, "price": price, "maps_other_models": True}
    async with enter(upstream=upstream, budget=budget) as door:
        await door.post(path, request)
    call = door.calls[1]
    assert (call.outcome, call.estimated, call.cost_is_guess) == ("answered", False, False)
    assert call.cost_usd == budget.spent_usd == pytest.approx(bill)


@pytest.mark.anyio
async def test_a_figure_in_a_header_or_a_stream_counts_and_a_guess_is_marked(enter, server):
    last = {"choices": [{"finish_reason": "stop"}], "usage": COUNTS | {"cost": 0.5}}
    server.mishaps = [
        replying(chat()[2], **{"x-litellm-response-cost": "0.125"}),
        streaming(f"data: {json.dumps(last)}\n\n"),
        replying(chat(service_tier="priority")[2]),
    ]
    async with enter() as door:
        for stream in (False, True, False):
            await door.post(PATHS[1], HELLO | {"stream": stream})
    assert [(call.cost_usd, call.cost_is_guess) for call in door.calls.values()] == [
        (0.125, False),
        (0.5, False),
        (pytest.approx(2 * AT_OWN), True),
    ]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("usage", "each"), [({"total_tokens": 10_800}, 0.15), ({"cost": 0.15}, 0.15)]
)
async def test_the_budget_holds_where_the_output_cap_does_not(enter, server, usage, each):
    async def slow(request):
        await asyncio.sleep(0.05)
        return web.json_response(chat(usage)[2])

    async def spend():
        async with enter(budget=budget) as door:
            while (await door.post(PATHS[1], HELLO))[0] == 200:
                pass

    server.always, budget = slow, Budget(limit_usd=1)
    await asyncio.gather(*(spend() for _ in range(30)))
    assert budget.spent_usd == pytest.approx(len(server.requests) * each) == pytest.approx(1.05)


def test_a_corrected_price_corrects_what_is_stored(project, server):
    usage = {"input": 1000, "output": 100}
    server.follow([{"shell": SOLVE, "usage": usage}, {"say": "Done.", "usage": usage}])
    project.task()
    costs = []
    for price in (None, {"input": 30, "output": 150}, {"input": 3, "output": 15}):
        (row,) = project.run(project.looping_agent(server, price=price))
        costs.append(project.json("report", project.out)["systems"][0]["cost_usd"])
    assert costs == [None, pytest.approx(20 * AT_OWN), pytest.approx(2 * AT_OWN)]
    assert len(server.requests) == 2
    shown = project.show(row)
    steps = [step["cost_usd"] for step in shown["trajectory"]["steps"] if step["source"] == "agent"]
    assert steps == pytest.approx([AT_OWN] * 2)
    assert shown["all_tries"][0]["spend"]["cost_usd"] == pytest.approx(2 * AT_OWN)
    project.cli("verify", project.out)


def test_a_corrected_price_frees_the_budget_and_reaches_the_judge(files, server):
    write(files.root, {"quiz.csv": "question,rubric\nSay a.,It is kind.\nSay b.,It is kind.\n"})
    files.env["TEST_KEY"] = REAL_KEY
    verdict = '{"criteria": [{"met": true}]}'
    server.follow([{"say": verdict, "usage": {"input": 1000, "output": 100}}])

    def run(factor, status):
        paid = server.settings() | {"price": {"input": 3 * factor, "output": 15 * factor}}
        settings = {"tasks": ["quiz.csv"], "judge": paid, "budget_usd": 0.8, "concurrency": 1}
        settings["judge_controls"] = False
        return files.run({"harness": "model", **paid}, status=status, **settings)

    assert {row["score"] for row in run(100, status=1)} == {1, None}
    rows = run(1, status=0)
    assert [(row["cost_usd"], row["judge_cost_usd"]) for row in rows] == [
        pytest.approx((AT_OWN, AT_OWN))
    ] * 2
