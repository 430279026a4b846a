"""A failure of the service is never a score. The services are scripted.

With $ALL_FAILURES set, as by `make chaos`, the slow harnesses meet every failure too.
"""

import asyncio
from collections import Counter

import pytest
from support import ANSWER, SOLVE, command, write
from support.gateway_door import HELLO, PATHS, STREAMED, streaming
from support.model_server import error
from support.service_failures import (
    BLOCKS,
    FAILURES,
    ONCE,
    completion,
    fail_after_one_answer,
    page,
    systems,
)

# It does the task whatever its model says, so only the gateway can know of the failure.
STUBBORN = f"""\
import json, os, urllib.request
api, model = os.environ["API"], os.environ["WORKTRIAL_MODEL"]
base = next(v for k, v in os.environ.items() if k.endswith("_BASE_URL")).removesuffix("/v1")
key = next(v for k, v in os.environ.items() if k.endswith("_API_KEY"))
for text in ("first", "a second question, which is longer"):
    asked = {{"model": model, "max_tokens": 99, "messages": [{{"role": "user", "content": text}}]}}
    said = {{"parts": [{{"text": text}}]}}
    path, body = {{
        "chat": ("/v1/chat/completions", asked),
        "messages": ("/v1/messages", asked),
        "responses": ("/v1/responses", {{"model": model, "input": text}}),
        "gemini": (f"/v1beta/models/{{model}}:generateContent", {{"contents": said}}),
    }}[api]
    try:
        urllib.request.urlopen(
            urllib.request.Request(base + path, json.dumps(body).encode(), {{"x-api-key": key}})
        )
    except OSError:
        pass
os.system({SOLVE!r})
"""


def test_under_the_model_harness(project, server):
    write(project.root, {"quiz.csv": "question,answer\nWhat is 2+2?,4\nWhat is 1+3?,4\n"})
    server.follow([{"say": "ANSWER: 4"}])
    fail_after_one_answer(server, FAILURES)
    agents = systems(server, FAILURES, harness="model")
    rows = project.run(*agents, tasks=["quiz.csv"], concurrency=99, retries=0, status=1)
    for name in FAILURES:
        ends = {(row["score"], row["fault"]) for row in rows if row["system"] == name}
        assert ends == {(1, None), (None, "model_api")}, name
    server.always = None
    assert {row["score"] for row in project.run()} == {1}


def test_under_a_command_that_passes_all_the_same(project, server):
    project.task()
    write(project.root, {"agent/main.py": STUBBORN})
    fail_after_one_answer(server, FAILURES)
    run = command("python3 $WORKTRIAL_AGENT/main.py", files="agent")
    agents = [run | one | {"env": {"API": one["api"]}} for one in systems(server, FAILURES)]
    rows = project.run(*agents, concurrency=99, retries=0, status=1)
    assert {(row["score"], row["fault"]) for row in rows} == {(None, "model_api")}
    assert {path.read_text() for path in project.stored("*/submission/*")} == {ANSWER + "\n"}
    server.always = None
    assert {row["score"] for row in project.run()} == {1}


def test_a_safety_block_is_graded_and_counted_whoever_the_vendor(project, server):
    write(project.root, {"quiz.csv": "question,answer\nWhat is 2+2?,4\nWhat is 1+3?,4\n"})
    server.follow([{"say": "ANSWER: 4"}])
    fail_after_one_answer(server, BLOCKS)
    rows = project.run(*systems(server, BLOCKS, harness="model"), tasks=["quiz.csv"])
    assert Counter((row["score"], row["safety_blocks"], row["tries"]) for row in rows) == {
        (1, 0, 1): len(BLOCKS),
        (0, 1, 1): len(BLOCKS),
    }
    assert len(server.requests) == 2 * len(BLOCKS)
    said = project.cli("report", project.out).stdout
    assert " ".join(said.split()).count("safety filter stopped a call in 1 of 2") == len(BLOCKS)


def test_a_model_that_changes_is_not_pooled_silently(project, server):
    write(project.root, {"quiz.csv": "question,answer\nWhat is 2+2?,4\nWhat is 1+3?,4\n"})
    agent = {"harness": "model", "name": "it", **server.settings("openai/gpt-5")}

    def report_after(*models):
        server.mishaps = [completion("stop", text="4", model=model) for model in models]
        project.out = project.root / "runs" / models[-1]
        project.run(agent, tasks=["quiz.csv"], flags=["--out", project.out])
        return " ".join(project.json("report", project.out)["warnings"])

    assert "answered" not in report_after("gpt-5-2025-08-07", "gpt-5-2025-08-07")
    assert "asked for openai/gpt-5, and was answered by gpt-5-mini" in report_after(
        "gpt-5-mini", "gpt-5-mini"
    )
    assert "gpt-5 in 1, other in 1" in report_after("gpt-5", "other")
    parted = project.cli("report", project.out, "--by", "answered_by").stdout
    assert "other" in parted


def asking(text, *earlier, **more):
    return HELLO | {"messages": [*earlier, {"role": "user", "content": text}], **more}


BUSY = error(503, headers=ONCE)
WENT_ON = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "I was about to"}]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("then", "is_made_good"),
    [
        (asking("a"), True),
        (asking("a", stream=True, temperature=0), True),
        (asking("Please go on.", {"role": "user", "content": "a"}), True),
        (asking("b"), False),
        (asking("a", *WENT_ON), False),
    ],
)
async def test_only_the_same_question_makes_a_call_good(enter, server, then, is_made_good):
    server.mishaps = [BUSY]
    async with enter() as door:
        await door.post(PATHS[1], asking("a"))
        assert (await door.post(PATHS[1], then))[0] == 200
    assert (door.meter.fault(ran_out_of_time=False) is None) == is_made_good


@pytest.mark.anyio
@pytest.mark.parametrize(
    "mishap",
    [
        *(FAILURES[name][1] for name in ("finish-error", "no-choices", "error-in-choice")),
        page(200),
        error(402, headers={"retry-after": "0"}),
    ],
)
async def test_what_may_pass_is_tried_again_before_the_agent_sees_it(enter, server, mishap):
    async def without_discouragement(request):
        response = await mishap(request)
        response.headers.pop("x-should-retry", None)
        return response

    server.mishaps = [without_discouragement]
    async with enter() as door:
        assert b"Done." in (await door.post(PATHS[1], HELLO))[1]
    assert [call.outcome for call in door.calls.values()] == ["failed", "answered"]
    assert door.meter.fault(ran_out_of_time=False) is None


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("reply", "blame"),
    [
        (error(400, "messages.1: roles must alternate"), "request"),
        (error(400, "Invalid 'tools[0].name'", param="tools[0].name"), "request"),
        (error(400, "Provider returned error", metadata={"raw": "prompt is too long"}), "request"),
        (error(400, "request (9001 tokens) exceeds the available context size"), "request"),
        (error(400, 'Invalid JSON payload received. Unknown name "x"'), "request"),
        (error(400, "Something nobody has seen.", type="invalid_request_error"), "service"),
        (error(400, "The model is not available to you.", param="model"), "service"),
        (error(400, "Your account was flagged for suspicious activity."), "service"),
        (error(451, "Not in your country."), "service"),
        (page(400), "service"),
        (error(429, code="organization_spend_limit_exceeded"), "account"),
        (error(429, details=[{"violations": [{"quotaId": "RequestsPerDay"}]}]), "account"),
        (error(200, "Insufficient credits", code=402), "account"),
    ],
)
async def test_an_error_is_the_agents_only_if_that_is_known(enter, server, reply, blame):
    server.always = reply
    async with enter() as door:
        await door.post(PATHS[1], HELLO)
    assert (door.meter.blame, len(server.requests)) == (blame, 1)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("api", "events"),
    [
        ("responses", ['{"type": "response.failed", "response": {}}']),
        ("chat", ['{"choices": [{"delta": {"content": "Let me th"}}]}', "[DONE]"]),
        ("chat", ['{"object": "error", "code": 500, "usage": {"prompt_tokens": 1}}', "[DONE]"]),
    ],
)
async def test_a_stream_that_fails_and_ends_in_good_order(enter, server, api, events):
    server.always = streaming(*(f"data: {event}\n\n" for event in events))
    async with enter() as door:
        await door.post(*STREAMED[api])
    assert door.meter.fault(ran_out_of_time=False).kind == "model_api"


@pytest.mark.anyio
async def test_pings_are_no_answer(enter, server):
    server.always = streaming('event: ping\ndata: {"type": "ping"}\n\n', ": processing\n\n")
    async with enter() as door:
        await door.post(*STREAMED["messages"])
    assert not door.meter.heard


@pytest.mark.anyio
async def test_time_lost_on_a_call_that_failed_is_given_back(enter, server):
    async def slow(request):
        await asyncio.sleep(0.5)
        return await error(500)(request)

    server.mishaps = [slow]
    async with enter() as door:
        assert (await door.post(PATHS[1], HELLO))[0] == 200
    assert door.meter.clock.waited >= 0.5


@pytest.mark.anyio
@pytest.mark.parametrize("asks_again", [False, True])
async def test_giving_up_on_a_silent_server_is_a_fault(enter, server, monkeypatch, asks_again):
    async def never(request):
        await asyncio.sleep(1000)

    monkeypatch.setattr("worktrial.gateway.server._LAST_CALL_GRACE", 0)
    monkeypatch.setattr("worktrial.gateway.meter._LONG_SILENCE", 0.1)
    server.mishaps = [never]
    async with enter() as door:
        asked = asyncio.create_task(door.post(PATHS[1], HELLO))
        while not server.requests:
            await asyncio.sleep(0.01)
        asked.cancel()
        await asyncio.sleep(0.2)
        if asks_again:
            await door.post(PATHS[1], HELLO)
    assert (door.meter.fault(ran_out_of_time=False) is None) == asks_again


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("sign", "counts", "is_cut"),
    [
        ("fp_ollama", [3300, 3500], False),
        ("fp_ollama", [3300, 3290], True),  # It dropped an early message.
        ("fp_ollama", [4096], True),
        ("fp_ollama", [4097], False),
        ("fp_ollama", [5000, 8192], True),
        ("resp_40213", [4096], True),  # In its Responses API.
        (None, [2048], True),  # Behind a proxy.
        (None, [4096, 4300], False),
        (None, [10, 10], False),  # A server that does not count.
    ],
)
async def test_a_prompt_that_was_cut_shows_in_its_count(enter, server, sign, counts, is_cut):
    first = {"role": "user", "content": "word " * 3000}
    requests = [asking(first["content"]), asking("more " * 100, first, WENT_ON[1])]
    async with enter() as door:
        for count, request in zip(counts, requests, strict=False):
            usage = {"prompt_tokens": count, "completion_tokens": 4}
            server.always = completion("stop", system_fingerprint=sign, id=sign, usage=usage)
            await door.post(PATHS[1], request)
    assert ("cut the prompt" in str(door.meter.fault(ran_out_of_time=False))) == is_cut
