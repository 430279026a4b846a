"""A server that says nothing for long is at fault."""

import asyncio

import pytest
from aiohttp import web


@pytest.mark.parametrize(("talks", "ending"), [(False, (None, "model_api")), (True, (0, None))])
@pytest.mark.real
def test_a_silent_server_is_a_fault_and_a_long_answer_is_not(project, server, talks, ending):
    async def never_finish(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(100):
            await response.write(b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n' * talks)
            await asyncio.sleep(0.1)

    project.task()
    server.always = never_finish
    agent = project.looping_agent(server)
    (row,) = project.run(agent, limits={"time": "4s"}, retries=0, status=not talks)
    assert (row["stop"], (row["score"], row["fault"])) == ("time_limit", ending)
