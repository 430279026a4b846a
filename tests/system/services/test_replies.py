"""How the `http` harness finds the reply and the usage in a response."""

import asyncio
import json

import pytest
from aiohttp import web
from system.services.helpers import answer, reset, sse, stream

from worktrial.contrib.services import connection
from worktrial.plugins import AgentCrashed, Fault, Reported

pytestmark = pytest.mark.anyio

CHAT = {"id": "c1", "choices": [{"message": {"role": "assistant", "content": "Paris"}}]}
NDJSON = "application/x-ndjson"


def delta(text, finish=None):
    return {"choices": [{"delta": {"content": text}, "finish_reason": finish}]}


def lines(*values):
    return stream(*(json.dumps(value) + "\n" for value in values), content_type=NDJSON)


async def forever(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("handler", "path", "reply"),
    [
        (answer({"data": {"text": "Paris"}}), "data.text", "Paris"),
        (answer(CHAT), "choices.0.message.content", "Paris"),
        (answer(CHAT), "$.choices[0].message['content']", "Paris"),
        (answer({"m": ["Rome", "Paris"]}), "m[-1]", "Paris"),
        (answer([{"a.b": "Paris"}]), '[0]["a.b"]', "Paris"),
        (answer({"a": 0}), "a", "0"),
        (answer({"a": False}), "a", "false"),
        (answer({"a": ""}), "a", ""),
        (answer({"a": {"city": "Orléans"}}), "a", '{"city": "Orléans"}'),
        (answer({"a": "x\ud800"}), "a", "x?"),
        (answer('{"a": "Paris"}'), "a", "Paris"),
        (answer('\ufeff{"a": "Paris"}', content_type="application/json"), "a", "Paris"),
        (answer(CHAT), None, "Paris"),
        (answer("Paris"), None, "Paris"),
        (answer('{"answer": 4}'), None, '{"answer": 4}'),
        (answer('"Paris"', content_type="application/json"), None, "Paris"),
        (answer({"answer": "Paris", "sources": ["atlas"]}), None, "Paris"),
        (
            lines({"t": "Par", "done": False}, {"t": "is"}, {"t": "Paris", "done": True}),
            "t",
            "Paris",
        ),
        (answer({"city": "Paris"}), None, "Paris"),
        (answer({"answer": 4, "session": "s", "error": None, "seconds": 2}), None, "4"),
        (answer({"data": {"text": "Paris"}, "status": "ok", "usage": {"n": 3}}), None, "Paris"),
        (stream(*sse({"t": "Par"}, {"other": 1}, {"t": "is"})), "t", "Paris"),
        (stream(*sse({"type": "tool", "error": "no such city"}, {"t": "Paris"})), "t", "Paris"),
        (stream(*sse({"t": "1"}, {"t": "1"})), "t", "11"),
        (stream(*sse(delta("Par"), delta("is"), "[DONE]"), then=forever), None, "Paris"),
        (stream(*sse(delta("Par"), delta("is", "stop"))), None, "Paris"),
        (stream(*sse("It is", " 4", "2"), "event: done\ndata: bye\n\n"), None, "It is 42"),
        (stream(*sse('"a\\n"', '"b"')), None, "a\nb"),
        (stream(": hi\r\n\r\nid: 1\r\ndata: a\r", "\ndata: b\r\n\r\n"), None, "a\nb"),
        (stream(b'data: {"t": "\xe6\x9d', b'\xb1\xe2\x80\xa8!"}'), "t", "東\u2028!"),
        (stream(*sse({"t": "Paris"}), content_type="text/plain"), "t", "Paris"),
        (stream("Par", "is", content_type="text/plain"), None, "Paris"),
        (
            lines({"response": "Par", "done": False}, {"response": "is", "done": True}),
            None,
            "Paris",
        ),
        (stream('{"t": "Par"}\n{"t": "is"}', content_type="application/json"), "t", "Paris"),
        (
            lines(
                *({"type": "token", "t": t} for t in ("Par", "is")), {"type": "end", "t": "Paris"}
            ),
            "t",
            "Paris",
        ),
    ],
)
async def test_the_reply_is_found(listen, connect, handler, path, reply):
    assert await (await connect((await listen(handler)).url, reply=path)).say() == reply


@pytest.mark.parametrize(
    "body", [{"answer": None, "sources": ["Paris"]}, {"status": "error", "message": "Paris"}]
)
async def test_what_stands_beside_no_reply_is_not_graded(listen, connect, body):
    with pytest.raises(AgentCrashed):
        await (await connect((await listen(answer(body))).url)).say()


@pytest.mark.parametrize(
    "body", [{"message": "success", "data": "Paris"}, {"reply": "Paris", "text": "Hello?"}]
)
async def test_it_never_guesses_among_fields(listen, connect, body):
    with pytest.raises(Fault, match=f"any of {', '.join(body)}. Name one") as raised:
        await (await connect((await listen(answer(body))).url)).say()
    assert raised.value.lasting


async def test_nor_among_kinds_of_event(listen, connect):
    events = [
        {"type": kind, "t": t} for kind, t in (("tool", "x"), ("say", "Pa"), ("say", "Paris"))
    ]
    url = (await listen(stream(*sse(*events)))).url
    with pytest.raises(Fault, match="several kinds: tool, say"):
        await (await connect(url, reply="t")).say()
    assert await (await connect(url, settings={"event": "say"})).say() == "PaParis"
    assert await (await connect(url, settings={"stream": "last"})).say() == "Paris"


@pytest.mark.parametrize(
    ("handler", "path", "words"),
    [
        (answer("Traceback: KeyError", 500), "a", "HTTP 500: Traceback: KeyError"),
        (answer({"detail": "field required"}, 422), "a", "check `request`"),
        (answer({"data": {"txt": "Paris"}}), "data.text", "`data.text`. It has: data.txt."),
        (answer({"a": None}), "a", "nothing at `a`"),
        (answer({"a": []}), "a.0", "nothing at `a.0`"),
        (answer("<html>oops</html>"), "a", "<html>oops"),
        (answer("", content_type="application/json"), None, "(empty)"),
        (answer("[" * 100_000, content_type="application/json"), "a", "nothing at `a`"),
        (answer({"error": "boom"}), None, "boom"),
        (answer({"status": "ok"}), None, "no reply"),
        (stream(*sse({"t": "Paris"}, {"error": {"message": "boom"}})), "t", "boom"),
        (stream(*sse("Paris"), "event: error\ndata: boom\n\n", then=reset), None, "boom"),
        (lines({"t": "Paris"}, {"type": "error", "t": "boom"}), "t", "boom"),
        (stream(*sse({"u": "Paris"}, "[DONE]")), "t", "It has: u."),
    ],
)
async def test_the_agents_own_failures_are_not_repeated(listen, connect, handler, path, words):
    server = await listen(handler)
    with pytest.raises(AgentCrashed) as raised:
        await (await connect(server.url, reply=path)).say()
    assert words in str(raised.value) and len(server.requests) == 1


@pytest.mark.parametrize(
    "cut",
    [
        stream(*sse({"t": "Par"}), then=reset),
        stream(*sse({"t": "Par"}), 'data: {"t": "i'),
        stream(*sse(delta("Par"))),
        stream('{"t": "Par"}\n{"t', content_type=NDJSON),
        lines({"t": "Par", "done": False}),
        stream('{"t": "Par', content_type="application/json", then=reset),
    ],
)
async def test_a_reply_that_is_cut_short_is_asked_for_again(listen, connect, cut):
    server = await listen(answer({"t": "Paris"}), cut)
    assert await (await connect(server.url, reply="t")).say() == "Paris"


async def test_a_service_that_ends_its_streams_with_done_is_held_to_that(listen, connect):
    whole = stream(*sse("Par", "is", "[DONE]"))
    agent = await connect((await listen(whole, whole, stream(*sse("Par")))).url)
    assert [await agent.say(), await agent.say()] == ["Paris", "Paris"]


async def test_a_reply_is_bounded_once_it_is_unpacked(listen, connect, monkeypatch):
    async def packed(request):
        response = web.Response(text="a" * 2**21)
        response.enable_compression(web.ContentCoding.gzip)
        return response

    monkeypatch.setattr(connection, "MAX_REPLY", 2**20)
    with pytest.raises(AgentCrashed, match="larger than 1"):
        await (await connect((await listen(packed)).url)).say()


async def test_no_part_of_a_secret_is_left_where_an_error_is_cut(listen, connect, monkeypatch):
    monkeypatch.setenv("TOKEN", "made-up-" + "7" * 40)
    server = await listen(answer("x" * 3980 + "made-up-" + "7" * 40, 500))
    with pytest.raises(AgentCrashed) as raised:
        await (await connect(server.url, headers={"X-Key": "${TOKEN}"})).say()
    assert "made-up" not in str(raised.value)


@pytest.mark.parametrize(
    ("used", "reported"),
    [
        (
            {"in": 7, "out": "3", "usd": 0.5},
            Reported(input_tokens=7, output_tokens=3, cost_usd=0.5),
        ),
        ({"in": 0, "out": 0, "usd": 0}, Reported(input_tokens=0, output_tokens=0, cost_usd=0)),
        ({"in": -1, "out": True, "usd": float("nan")}, Reported()),
        ({"in": 10**400, "out": 1.5, "usd": [1]}, Reported()),
        (None, Reported()),
    ],
)
async def test_usage_is_what_it_reports_and_unknown_is_not_0(listen, connect, used, reported):
    paths = {"input_tokens": "u.in", "output_tokens": "u.out", "cost_usd": "u.usd"}
    early = {"u": {"out": 1}} if reported.output_tokens else {}
    streamed = stream(*sse({"t": "hi", **early}, {"u": used}))
    agent = await connect(
        (await listen(streamed, answer({"t": "hi", "u": used}))).url, reply="t", usage=paths
    )
    for trial in (agent.trial(), agent.trial()):
        await trial.say()
        assert trial.reports == [reported]
    assert len(agent.notices) == (reported == Reported())
