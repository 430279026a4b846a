"""The `a2a` harness, against servers built with the official SDK."""

import asyncio
import importlib.util

import pytest
from a2a.helpers import new_data_part, new_text_message
from a2a.types import Part
from starlette.responses import PlainTextResponse
from support import wait_until
from system.services.a2a_server import Executor, a2a_app
from system.services.helpers import answer, harness_of, refusing_port, serving

from worktrial.plugins import AgentCrashed, Fault, Reported, SettingError

pytestmark = pytest.mark.anyio

WAYS = pytest.mark.parametrize(
    "way",
    [
        {"streaming": streaming, **spoken}
        for streaming in (True, False)
        for spoken in ({}, {"binding": "HTTP+JSON"}, {"version": "0.3"})
    ],
    ids=lambda way: "-".join(map(str, way.values())),
)


def saying(updater, text):
    return updater.new_agent_message([Part(text=text)])


async def paris(context, updater):
    await updater.start_work(saying(updater, "Thinking."))
    await asyncio.sleep(0.05)
    await updater.add_artifact([Part(text="Paris")], "a")
    await updater.complete(saying(updater, "Done."))


@pytest.fixture
def start(stack, connect):
    async def start(work, way=None, *, says=str, around=lambda app: app, **keys):
        executor = work if isinstance(work, Executor) else Executor(work)
        app = serving(lambda url: around(a2a_app(executor, says(url), **way or {})))
        executor.url = stack.enter_context(app)
        return await connect(executor.url, harness="a2a", **keys), executor

    return start


@WAYS
async def test_a_task_is_followed_to_its_end(start, way):
    agent, executor = await start(paris, way)
    trial = agent.trial()
    assert await trial.say("Capital?") == "Paris"
    (context,) = executor.contexts
    assert (context.get_user_input(), context.context_id) == ("Capital?", trial.session)


@pytest.mark.parametrize("streaming", [True, False])
async def test_the_pieces_of_a_streaming_agent_are_joined(start, streaming):
    async def work(context, updater):
        await updater.add_artifact([Part(text="Par")], "a")
        await updater.add_artifact([Part(text="is")], "a", append=True, last_chunk=True)
        await updater.complete()

    agent, _ = await start(work, settings={"streaming": streaming})
    assert await agent.say() == "Paris"


@WAYS
async def test_parts_stay_apart_and_a_reply_in_a_status_is_kept(start, way):
    async def in_parts(context, updater):
        await updater.add_artifact([Part(text="30"), Part(text="2 sources")], "a")
        await updater.complete()

    async def in_a_status(context, updater):
        await updater.start_work(saying(updater, "30"))
        await updater.complete()

    for work, reply in ((in_parts, "30\n2 sources"), (in_a_status, "30")):
        agent, _ = await start(work, way)
        assert await agent.say() == reply


@WAYS
async def test_a_message_alone_is_a_reply(start, way):
    async def work(context, updater):
        await updater.event_queue.enqueue_event(new_text_message("Paris"))

    agent, _ = await start(Executor(work, makes_task=False), way)
    assert await agent.say() == "Paris"


@WAYS
async def test_a_question_ends_the_turn_and_its_answer_goes_to_the_same_task(start, way):
    async def work(context, updater):
        if context.current_task:
            await asyncio.sleep(0.1)
            await updater.complete(saying(updater, f"Booked {context.get_user_input()}."))
        else:
            await updater.add_artifact([Part(text="A draft.")])
            await updater.requires_input(saying(updater, "Which day?"))

    agent, executor = await start(work, way)
    trial = agent.trial()
    assert [await trial.say("Book."), await trial.say("Monday")] == ["Which day?", "Booked Monday."]
    assert await trial.say("Another.") == "Which day?"
    first, second, third = (context.task_id for context in executor.contexts)
    assert first == second != third


@WAYS
async def test_files_go_both_ways(start, way):
    async def work(context, updater):
        (sent,) = context.message.parts[1:]
        assert (sent.filename, sent.media_type) == ("in/n.csv", "text/csv")
        await updater.add_artifact([Part(raw=sent.raw, filename="out.csv")], "f")
        await updater.add_artifact([Part(raw=b"\xff", filename="out.csv")], "f", append=True)
        await updater.add_artifact([Part(raw=b"\0")], name="named.bin")
        await updater.add_artifact([new_data_part({"sum": 4, "mean": 0.5})])
        await updater.complete()

    trial = (await start(work, way))[0].trial({"in/n.csv": "1\n"})
    assert sorted((await trial.say()).strip("{}").split(", ")) == ['"mean": 0.5', '"sum": 4']
    assert trial.output() == {"out.csv": b"1\n\xff", "named.bin": b"\0"}


@WAYS
async def test_failing_rejecting_and_raising_are_crashes(start, way):
    async def work(context, updater):
        if (how := context.get_user_input()) == "raise":
            raise KeyError("boom")
        await getattr(updater, how)(saying(updater, "boom"))

    agent, executor = await start(work, way)
    for how, words in (
        ("failed", "failed: boom"),
        ("reject", "rejected the task: boom"),
        ("raise", None),
    ):
        with pytest.raises(AgentCrashed, match=words):
            await agent.say(how)
    with pytest.raises(Fault, match="sign-in: boom"):
        await agent.say("requires_auth")
    assert len(executor.contexts) == 4


@WAYS
async def test_the_task_is_cancelled_at_the_time_limit(start, way):
    agent, executor = await start(lambda *_: asyncio.sleep(1000), way)
    asked = asyncio.create_task(agent.say())
    await asyncio.to_thread(wait_until, lambda: executor.contexts)
    await asyncio.sleep(0.3)
    asked.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asked
    assert executor.cancelled == [executor.contexts[0].task_id]


def answering_first(statuses):
    """Each request takes the next status. None lets it through."""

    def around(app):
        async def guarded(scope, receive, send):
            status = statuses.pop(0) if statuses and scope["type"] == "http" else None
            await (PlainTextResponse("oh no", status) if status else app)(scope, receive, send)

        return guarded

    return around


async def test_outages_are_waited_out_at_each_stage_and_the_work_is_done_once(start):
    around = answering_first([503, None, 429, None, 502, 502])  # The card, the message, a poll.
    agent, executor = await start(paris, {"streaming": False}, around=around)
    assert await agent.say() == "Paris" and len(executor.contexts) == 1


async def test_the_rules_of_blame_are_those_of_http(start, connect):
    agent, _ = await start(paris, around=answering_first([None, 500, 401]))
    with pytest.raises(AgentCrashed, match="HTTP 500: oh no"):
        await agent.say()
    with pytest.raises(Fault, match="Check the key"):
        await agent.say()
    with refusing_port() as port, pytest.raises(Fault, match="refused the connection"):
        await (await connect(f"http://127.0.0.1:{port}", harness="a2a")).say()


async def test_after_a_broken_stream_the_task_is_asked_for(start):
    def around(app):
        async def breaking(scope, receive, send):
            async def until_work(event):
                if b"Thinking" in event.get("body", b"") and event.get("more_body"):
                    raise ConnectionError
                await send(event)

            await app(scope, receive, until_work)

        return breaking

    agent, executor = await start(paris, around=around)
    assert await agent.say() == "Paris" and len(executor.contexts) == 1


async def test_a_card_leads_nothing_to_another_address(start, listen, connect, monkeypatch):
    monkeypatch.setenv("TOKEN", "made-up-token")
    other, headers = await listen(answer({})), {"Authorization": "Bearer ${TOKEN}"}
    agent, executor = await start(paris, says=lambda _: other.url, headers=headers)
    with pytest.raises(Fault, match=r"another address.*endpoint: URL") as raised:
        await agent.say()
    assert raised.value.lasting and not other.requests
    card, settings = f"{executor.url}/.well-known/agent-card.json", {"endpoint": executor.url}
    agent = await connect(card, harness="a2a", headers=headers, settings=settings)
    assert await agent.say() == "Paris"
    assert executor.contexts[0].call_context.state["headers"]["authorization"].endswith("up-token")


async def test_a_card_may_call_its_own_machine_by_another_name(start):
    agent, _ = await start(paris, says=lambda url: url.replace("127.0.0.1", "0.0.0.0"))
    assert await agent.say() == "Paris"


async def test_a_linked_file_is_fetched_only_from_a_named_host_and_without_secrets(
    start, listen, connect, monkeypatch
):
    async def work(context, updater):
        await updater.add_artifact([Part(url=f"{store.url}/r", filename="report.txt")])
        await updater.complete()

    monkeypatch.setenv("TOKEN", "made-up-token")
    store, headers = await listen(answer("figures")), {"X-Key": "${TOKEN}"}
    agent, executor = await start(work, headers=headers)
    with pytest.raises(Fault, match="file_hosts"):
        await agent.say()
    assert not store.requests
    settings = {"file_hosts": ["127.0.0.1"]}
    trial = (await connect(executor.url, harness="a2a", headers=headers, settings=settings)).trial()
    await trial.say()
    assert trial.output() == {"report.txt": b"figures"} and "x-key" not in store.requests[0].headers


async def test_usage_is_read_from_the_task(start):
    async def work(context, updater):
        await updater.update_status("TASK_STATE_COMPLETED", metadata={"tokens": 12})

    trial = (await start(work, usage={"tokens": "metadata.tokens"}))[0].trial()
    await trial.say()
    assert trial.reports == [Reported(tokens=12)]


@pytest.mark.parametrize(
    ("handler", "words"),
    [
        (answer("", 404), "has no agent card"),
        (answer("<p>"), "cannot be read"),
        (answer({}), "neither"),
    ],
)
async def test_what_is_no_a2a_agent(listen, connect, handler, words):
    with pytest.raises(Fault, match=words) as raised:
        await (await connect((await listen(handler)).url, harness="a2a")).say()
    assert raised.value.lasting


def test_without_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(SettingError, match=r"(?s)Install the extra `a2a`.*pip install"):
        harness_of("a2a", url="http://127.0.0.1:1")
