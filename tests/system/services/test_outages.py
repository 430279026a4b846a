"""A service that is away, busy or wrongly set up costs no agent a score."""

import asyncio
import contextlib
import socket
import ssl
import time

import aiohttp
import pytest
from aiohttp import web
from system.services.helpers import Server, answer, free_port, refusing_port, reset, self_signed

from worktrial.contrib.services import connection, outages
from worktrial.plugins import Fault

pytestmark = pytest.mark.anyio

OK = answer({"reply": "fine"})


async def faults_of(*calls):
    ended = await asyncio.gather(*calls, return_exceptions=True)
    assert all(isinstance(fault, Fault) and fault.kind == "service" for fault in ended), ended
    return ended


@pytest.mark.parametrize("status", [408, 429, 503, 529])
async def test_a_request_that_was_turned_away_is_sent_again(listen, connect, status):
    server = await listen(OK, *[answer("busy", status)] * 3)
    trial = (await connect(server.url)).trial()
    assert await trial.say() == "fine"
    assert [body["session"] for body in server.bodies] == [trial.session] * 4


@pytest.mark.parametrize("mishap", [reset, answer("", 502), answer("", 504)])
async def test_a_session_never_hears_a_message_twice(listen, connect, mishap):
    server = await listen(OK, mishap)
    trial = (await connect(server.url)).trial()
    await trial.say("one")
    await trial.say("two")
    lost, first, second = (body["session"] for body in server.bodies)
    assert lost != first == second
    server.first = [mishap]
    (fault,) = await faults_of(trial.say("three"))
    assert not fault.lasting and len(server.bodies) == 4


async def test_all_trials_obey_retry_after_off_their_clocks(listen, connect):
    times = []

    async def noted(request):
        times.append(time.monotonic())
        return await OK(request)

    server = await listen(noted, answer("", 429, {"retry-after": "0.6"}))
    agent, began = await connect(server.url), time.monotonic()
    first = agent.trial()
    told = asyncio.create_task(first.say())
    while not server.requests or first.clock.waited < 0.1:
        await asyncio.sleep(0.01)
    await asyncio.gather(told, agent.say())
    assert min(times) - began >= 0.6 and first.clock.waited >= 0.6


async def test_a_rate_limit_is_waited_for_longer_than_an_outage(listen, connect):
    server = await listen(OK, *[answer("", 429)] * 12)
    assert await (await connect(server.url)).say() == "fine"
    server.first = [answer("", 503)] * 12
    await faults_of((await connect(server.url)).say())


async def test_a_service_that_is_down_is_waited_for_once_and_then_only_probed(listen, connect):
    server = await listen(answer("", 503, {"retry-after": "0"}))
    agent = await connect(server.url)
    assert all(fault.lasting for fault in await faults_of(*(agent.say() for _ in range(4))))
    server.requests.clear()
    await faults_of(*(agent.say() for _ in range(20)))
    assert len(server.requests) == 20
    server.handler = OK
    assert await agent.say() == "fine"
    server.first = [answer("", 503)] * 2
    assert await agent.say() == "fine"  # It is waited for again.


async def test_a_service_that_comes_up_late_loses_nothing(connect, stack, monkeypatch):
    monkeypatch.setattr(outages, "OUTAGE_PATIENCE", 30)
    port = free_port()
    agent = await connect(f"http://127.0.0.1:{port}")
    asked = asyncio.gather(*(agent.say() for _ in range(5)))
    await asyncio.sleep(0.1)
    await stack.enter_async_context(Server(OK).listening(port))
    assert await asked == ["fine"] * 5


async def test_a_refused_connection_names_the_service(connect):
    with refusing_port() as port:
        (fault,) = await faults_of((await connect(f"http://127.0.0.1:{port}")).say())
    assert f"{port}: it refused the connection" in str(fault) and fault.lasting


async def test_one_task_that_always_fails_takes_no_other_with_it(listen, connect):
    async def picky(request):
        return await (answer("", 504) if (await request.json())["message"] == "hard" else OK)(
            request
        )

    agent = await connect((await listen(picky)).url)
    hard = asyncio.ensure_future(faults_of(agent.say("hard")))
    while not hard.done():
        assert await agent.say("easy") == "fine"
    await hard


async def test_the_clock_stands_while_it_cannot_connect(connect, monkeypatch):
    """A full backlog drops connections, as a firewall does."""
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, contextlib.ExitStack() as held:
        held.enter_context(socket.create_connection(full.getsockname()))
        agent = await connect(f"http://127.0.0.1:{full.getsockname()[1]}")
        trial = agent.trial()
        limit = asyncio.create_task(trial.clock.reaches(0.15))
        (fault,) = await faults_of(trial.say())
        assert "did not take a connection" in str(fault) and limit.cancel()
        later = agent.trial()
        await faults_of(later.say())
        assert later.clock.waited == 0  # It did not try.


async def test_the_clock_runs_while_the_agent_thinks(listen, connect):
    trial = (await connect((await listen(lambda _: asyncio.Event().wait())).url)).trial()
    thinking = asyncio.create_task(trial.say())
    await asyncio.wait_for(trial.clock.reaches(0.3), 30)
    assert thinking.cancel()


@pytest.mark.parametrize(
    ("status", "mend"), [(401, "`headers`"), (403, "`headers`"), (404, "`url`"), (405, "POST")]
)
async def test_a_wrong_set_up_names_its_mend_at_once(listen, connect, status, mend):
    server = await listen(answer("no entry", status))
    (fault,) = await faults_of((await connect(server.url)).say())
    assert fault.lasting and mend in str(fault) and "no entry" in str(fault)
    assert len(server.requests) == 1


async def test_errors_of_tls(listen, connect, stack, tmp_path):
    plain = await listen(OK)
    (fault,) = await faults_of((await connect(plain.url.replace("http", "https"))).say())
    assert fault.lasting and "begin with http://" in str(fault)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(self_signed(tmp_path))
    secure = await asyncio.get_running_loop().create_server(
        web.Server(OK), "127.0.0.1", 0, ssl=context
    )
    stack.callback(secure.close)
    url = f"https://127.0.0.1:{secure.sockets[0].getsockname()[1]}"
    (fault,) = await faults_of((await connect(url)).say())
    assert fault.lasting and "SSL_CERT_FILE" in str(fault)


async def test_a_name_that_is_not_known(connect, monkeypatch):
    async def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(aiohttp.resolver.DefaultResolver, "resolve", unknown)
    (fault,) = await faults_of((await connect("http://localhost:1")).say())
    assert fault.lasting and "the name localhost is not known" in str(fault)
