"""Spans from OpenTelemetry's own SDK and exporter become a trial's steps and tokens."""

import asyncio
import gzip
import json
import socket
import time

import aiohttp
import pytest
from aiohttp import web
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import extract
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings
from system.services.helpers import answer, free_port

from worktrial.contrib.services import receiver
from worktrial.plugins import AgentCrashed, InputError, Reported

pytestmark = pytest.mark.anyio

LONG = {"wait": "5m"}  # A test that needed the wait to end would hang.


@pytest.fixture
def exporting(stack):
    def provider_for(url, delay=20, **options):
        provider = TracerProvider(shutdown_on_exit=False)
        exporter = OTLPSpanExporter(url, timeout=2, **options)
        provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=delay))
        stack.push_async_callback(asyncio.to_thread, provider.shutdown)
        return provider

    return provider_for


def chat(read, written, **more):
    usage = {"gen_ai.usage.input_tokens": read, "gen_ai.usage.output_tokens": written}
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5", **usage, **more}


def pydantic_agent(provider, **settings):
    traced = [Instrumentation(InstrumentationSettings(tracer_provider=provider, **settings))]
    agent, helper = (Agent("test", instructions=i, capabilities=traced) for i in ("Lead.", "Help."))
    refusals = [ModelRetry("Try again.")]

    @agent.tool
    async def ask_helper(context, topic: str) -> str:
        if refusals:
            raise refusals.pop()
        return (await helper.run("Look it up.", usage=context.usage)).output

    return agent


@pytest.mark.parametrize("has_content", [True, False])
async def test_pydantic_ais_own_spans(listen, connect, exporting, has_content):
    async def handle(request):
        with provider.get_tracer("web").start_as_current_span("POST", extract(request.headers)):
            runs.append(await theirs.run((await request.json())["message"]))
        return web.json_response({"reply": runs[0].output})

    port, runs = free_port(), []
    provider = exporting(f"http://127.0.0.1:{port}/v1/traces", compression=Compression.Gzip)
    theirs = pydantic_agent(provider, include_content=has_content)
    agent = await connect((await listen(handle)).url, traces={"port": port, **LONG})
    trial = agent.trial()
    reply = await trial.say()
    used = runs[0].usage
    assert len(trial.reports) == used.requests == 4
    assert tuple(map(sum, zip(*trial.tokens(), strict=True))) == (
        used.input_tokens,
        used.output_tokens,
    )
    refused, asked, last = (step for step in trial.steps if step.source == "agent")
    assert [call.name for call in refused.tool_calls + asked.tool_calls] == ["ask_helper"] * 2
    assert [seen.is_error for seen in refused.observations + asked.observations] == [True, False]
    (inner,) = asked.subagents.values()
    assert inner[-1].usage.input > 0 and not agent.notices
    if has_content:
        assert (trial.steps[0].source, trial.steps[0].message) == ("system", "Lead.")
        assert asked.tool_calls[0].arguments == {"topic": "a"} and last.message == reply
        assert [step.message for step in inner] == [
            "Help.",
            "Look it up.",
            asked.observations[0].content,
        ]


async def test_trials_and_agents_that_share_a_port_never_mix(listen, connect, exporting):
    async def handle(request):
        number = int((await request.json())["message"])
        with tracer.start_as_current_span("POST", extract(request.headers)):
            for written in (1, 2):
                with tracer.start_as_current_span("chat", attributes=chat(number, written)):
                    await asyncio.sleep(0.01 * (number % 5))
        return web.Response(text="done")

    port, url = free_port(), (await listen(handle)).url
    tracer = exporting(f"http://127.0.0.1:{port}/v1/traces").get_tracer("agent")
    agents = [await connect(url, traces={"port": port, **LONG}) for _ in range(2)]
    trials = [agents[number % 2].trial() for number in range(30)]
    await asyncio.gather(*(trial.say(str(number)) for number, trial in enumerate(trials)))
    assert [trial.tokens() for trial in trials] == [[(n, 1), (n, 2)] for n in range(30)]


async def test_a_url_for_each_trial_needs_no_traceparent_and_late_spans_cost_no_time(
    listen, connect, exporting
):
    async def handle(request):
        url = (await request.json())["otlp"]
        assert url == request.headers["x-worktrial-traces"]
        attributes = chat(7, 3, **{"gen_ai.provider.name": "openai"})
        exporting(url, delay=500).get_tracer("a").start_span("chat", attributes=attributes).end()
        return web.Response(text="done")

    request = {"q": "{{message}}", "otlp": "{{traces_url}}"}
    trial = (await connect((await listen(handle)).url, traces=LONG, request=request)).trial()
    await trial.say()
    assert trial.reports == [Reported(input_tokens=7, output_tokens=3, model="openai/gpt-5")]
    assert trial.clock.waited > 0.3 and trial.steps[0].cost_usd > 0


async def test_an_early_batch_is_not_taken_for_the_whole(listen, connect, exporting):
    async def handle(request):
        provider = exporting(request.headers["x-worktrial-traces"], delay=700)
        tracer, parent = provider.get_tracer("a"), extract(request.headers)
        tracer.start_span("chat", parent, attributes=chat(1, 1)).end()
        await asyncio.to_thread(provider.force_flush)
        with tracer.start_as_current_span("chat", parent, attributes=chat(2, 2)):
            await asyncio.sleep(0.4)
        return web.Response(text="done")

    trial = (await connect((await listen(handle)).url, traces=LONG)).trial()
    await trial.say()
    assert trial.tokens() == [(1, 1), (2, 2)]


def as_json(request, *spans):
    """Each is (its number, its parent's, its attributes). The parent 0 is the caller."""
    _, trace, caller, _ = request.headers["traceparent"].split("-")

    def value(given):
        return {"intValue": str(given)} if isinstance(given, int) else {"stringValue": given}

    written = [
        {
            "traceId": trace.upper(),
            "spanId": f"{number:016x}",
            "parentSpanId": f"{parent:016x}" if parent else caller,
            "startTimeUnixNano": str(time.time_ns() + number),
            "endTimeUnixNano": time.time_ns() + 10**10,
            "kind": 1,
            "attributes": [{"key": key, "value": value(v)} for key, v in attributes.items()],
        }
        for number, parent, attributes in spans
    ]
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": written}]}]}).encode()


async def post(url, body, content_type="application/json", **headers):
    headers = {"content-type": content_type, **{k.replace("_", "-"): v for k, v in headers.items()}}
    async with aiohttp.request("POST", url, data=body, headers=headers) as response:
        return response.status


def sending(*spans, then=None):
    async def handle(request):
        body = as_json(request, *spans)
        for _ in range(2):  # As an exporter does that missed our answer.
            assert await post(request.headers["x-worktrial-traces"], body) == 200
        return await (then or answer({"reply": "done", "n": 10, "usd": 0.5, "m": 99}))(request)

    return handle


AGENT = {"gen_ai.operation.name": "invoke_agent"}
UNCOUNTED = {"gen_ai.operation.name": "chat"}
OLD = {"gen_ai.usage.prompt_tokens": 7, "gen_ai.usage.completion_tokens": 3}
UNKNOWN = (None, None)


@pytest.mark.parametrize(
    ("spans", "tokens", "steps"),
    [
        ([(1, 0, chat(7, 3) | AGENT), (2, 1, chat(3, 1)), (3, 1, chat(4, 2))], [(3, 1), (4, 2)], 2),
        ([(1, 0, chat(7, 3)), (2, 1, {}), (3, 2, chat(7, 3))], [(7, 3)], 1),
        ([(1, 0, chat(7, 3) | AGENT), (2, 1, UNCOUNTED), (3, 1, UNCOUNTED)], [(7, 3)], 2),
        ([(1, 0, chat(7, 3)), (2, 0, UNCOUNTED)], [(7, 3), UNKNOWN], 2),
        ([(1, 0, chat(70, 30) | AGENT), (2, 1, chat(7, 3))], [(7, 3)], 1),
        ([(1, 0, OLD)], [(7, 3)], 1),
        ([(2, 1, chat(7, 3))], [(7, 3), UNKNOWN], 1),  # Its parent never comes.
        ([(1, 0, {})], [UNKNOWN], 0),
        ([(1, 2, chat(7, 3)), (2, 1, chat(7, 3))], [UNKNOWN], 0),
        ([(n + 1, n, AGENT) for n in range(1500)] + [(1501, 1500, OLD)], [(7, 3)], 1),
    ],
)
async def test_each_call_is_counted_once(listen, connect, spans, tokens, steps):
    trial = (
        await connect((await listen(sending(*spans))).url, traces={"wait": 0.1}, reply="reply")
    ).trial()
    await trial.say()
    assert (trial.tokens(), len(trial.steps)) == (tokens, steps)


@pytest.mark.parametrize(
    ("usage", "reported"),
    [
        ({"tokens": "n"}, Reported(input_tokens=7, output_tokens=3)),
        ({"tokens": "m"}, Reported(tokens=99)),
        ({"cost_usd": "usd"}, Reported(input_tokens=7, output_tokens=3, cost_usd=0.5)),
    ],
)
async def test_usage_in_the_reply_is_not_added_to_that_in_spans(listen, connect, usage, reported):
    url = (await listen(sending((1, 0, chat(7, 3))))).url
    trial = (await connect(url, traces=LONG, usage=usage)).trial()
    await trial.say()
    assert trial.reports == [reported]


def calling_with(arguments):
    return '[{"parts": [{"type": "tool_call", "name": 5, "arguments": ' + arguments + "}]}]"


@pytest.mark.parametrize(
    "messages",
    [
        *("{", "[1, null]", '[{"parts": 5, "role": []}]', "[" * 10**5),
        *map(calling_with, ('"\\ud800"', "[NaN]", "[" * 190 + "]" * 190, "[" * 400 + "]" * 400)),
    ],
    ids=lambda text: text[-20:],
)
async def test_messages_of_any_shape_do_no_harm(listen, connect, messages):
    odd = dict.fromkeys(("gen_ai.input.messages", "gen_ai.output.messages"), messages)
    trial = (
        await connect((await listen(sending((1, 0, chat(7, 3, **odd))))).url, traces=LONG)
    ).trial()
    await trial.say()
    assert [step.usage.tokens for step in trial.steps] == [10]
    assert json.loads(trial.steps[0].model_dump_json())["source"] == "agent"


async def test_a_crash_and_a_time_limit_keep_their_steps(listen, connect):
    sent = asyncio.Event()

    async def hang(request):
        sent.set()
        await asyncio.Event().wait()

    crash, slow = (sending((1, 0, chat(7, 3)), then=then) for then in (answer("", 500), hang))
    agent = await connect((await listen(slow, crash)).url, traces=LONG)
    crashed, late = agent.trial(), agent.trial()
    with pytest.raises(AgentCrashed):
        await crashed.say()
    asked = asyncio.create_task(late.say())
    await sent.wait()
    asked.cancel()
    await asyncio.gather(asked, return_exceptions=True)
    assert (crashed.tokens(), late.tokens()) == ([(7, 3)], [(7, 3), UNKNOWN])
    assert len(crashed.steps) == len(late.steps) == 1


async def test_too_many_spans_make_the_tokens_unknown(listen, connect, monkeypatch):
    monkeypatch.setattr(receiver, "MAX_SPANS", 2)
    url = (await listen(sending(*((n, 0, chat(1, 1)) for n in (1, 2, 3))))).url
    trial = (await connect(url, traces=LONG)).trial()
    await trial.say()
    assert trial.tokens() == [(1, 1), (1, 1), UNKNOWN]


async def test_a_service_that_sends_none_is_named_and_soon_not_waited_for(
    listen, connect, monkeypatch
):
    def noted(trace, seconds, **options):
        waits.append(seconds)
        return wait(trace, seconds, **options)

    port, waits, wait = free_port(), [], receiver.Trace.wait_until_whole
    monkeypatch.setattr(receiver.Trace, "wait_until_whole", noted)
    agent = await connect((await listen(answer("hi"))).url, traces={"port": port, "wait": 0.2})
    trials = [agent.trial() for _ in range(4)]
    for trial in trials:
        await trial.say()
    assert all(trial.reports == [Reported()] for trial in trials)
    assert waits == [0.2] * 3
    (notice,) = agent.notices
    assert f"export OTLP over HTTP to http://127.0.0.1:{port}" in notice


async def test_the_receiver_refuses_what_is_not_an_export(connect):
    port = free_port()
    await connect("http://127.0.0.1:1", traces=port)
    url, protobuf = f"http://127.0.0.1:{port}/v1/traces", "application/x-protobuf"
    bad_id = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [{"spanId": "z" * 16}]}]}]})
    for body in (b"{", b"5", b'{"resourceSpans": 5}', b"[" * 10**5, bad_id):
        assert await post(url, body) == 400
    assert await post(url, b"\xff\xff", protobuf) == 400
    assert await post(url, gzip.compress(b" " * 2**26 + b"{}"), content_encoding="gzip") == 400
    assert await post(url, gzip.compress(b"{}"), content_encoding="gzip") == 200
    assert await post(url, b"{}", "text/plain") == 415
    assert await post(url.replace("traces", "metrics"), b"\xff", protobuf) == 200


async def test_a_port_that_is_taken_refuses_the_run(connect):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port}: Address already in use"):
            await connect("http://127.0.0.1:1", traces=port)
