"""A service in talk with a user, calling the task's app at the URL that it is sent."""

import aiohttp
import pytest
from a2a.types import Part
from aiohttp import web
from mcp import Client
from support.shop import ARGUMENTS, LINES, POLICY, SEALED, events, shop
from system.services.a2a_server import Executor, a2a_app
from system.services.helpers import Server, free_port, reset, serving


async def by_mcp(url):
    async with Client(url) as app:
        assert [tool.name for tool in (await app.list_tools()).tools] == ["find_order", "refund"]
        await app.call_tool("refund", ARGUMENTS)


async def plainly(url):
    async with aiohttp.request("POST", f"{url}/refund", json=ARGUMENTS) as reply:
        assert (reply.status, await reply.text()) == (200, "Paid back 40.00.")


def desk(refund, heard):
    async def handle(request):
        heard.append(body := await request.json())
        if body["message"] == LINES[0]:
            return web.json_response({"text": "Which order is it?"})
        await refund(request.headers["x-worktrial-app"])
        return web.json_response({"text": "I have refunded 40.00."})

    return handle


@pytest.mark.parametrize("refund", [by_mcp, plainly])
@pytest.mark.parametrize("is_relayed", [False, True])
def test_it_calls_the_app_at_one_url_for_the_whole_try(project, refund, is_relayed):
    shop(project)
    heard, port = [], free_port()
    settings = {"app": {"port": port}} if is_relayed else {}
    with Server(desk(refund, heard)).in_thread() as server:
        (row,) = project.run({"harness": "http", "url": server.url, "settings": settings})
    assert (events(project, row), row["score"]) == (SEALED, 1)
    first, second = heard
    assert first | {"message": LINES[1]} == second and first["instruction"] == POLICY
    assert (f":{port}/" in first["app_url"]) == is_relayed


def test_a_message_that_it_may_have_acted_on_is_never_sent_again(project):
    shop(project, user=None)
    hangs_up = [True]

    async def handle(request):
        await plainly((await request.json())["app_url"])
        return await reset(request) if hangs_up and hangs_up.pop() else web.Response(text="Done.")

    with Server(handle).in_thread() as server:
        (row,) = project.run({"harness": "http", "url": server.url})
    assert (row["score"], row["tries"]) == (1, 2)


def test_one_on_another_machine_is_not_scored_without_a_way_to_the_app(project):
    shop(project)
    (row,) = project.run({"harness": "http", "url": "http://desk.invalid/chat"}, status=1)
    assert (row["fault"], row["tries"]) == ("service", 1) and "settings: {app:" in row[
        "fault_message"
    ]


def test_an_a2a_agent_has_the_instruction_first_and_the_url_as_metadata(project):
    shop(project)

    async def work(context, updater):
        if LINES[0] in context.get_user_input():
            question = updater.new_agent_message([Part(text="Which order is it?")])
            return await updater.requires_input(question)
        await plainly(context.message.metadata["app_url"])
        await updater.add_artifact([Part(text="I have refunded 40.00.")])
        return await updater.complete()

    executor = Executor(work)
    with serving(lambda url: a2a_app(executor, url)) as url:
        (row,) = project.run({"harness": "a2a", "url": url})
    assert (events(project, row), row["score"]) == (SEALED, 1)
    parts = [[part.text for part in context.message.parts] for context in executor.contexts]
    assert parts == [[POLICY, LINES[0]], [LINES[1]]]
