"""builtin works on past the end of its model's context."""

import json

import pytest
from support import SOLVE
from system.builtin_agent.helpers import (
    EACH_API,
    SUMMARY,
    VENDORS,
    Narrow,
    builtin,
    call,
    is_for_summary,
    results,
)

from worktrial.gateway.meter import BYTES_PER_TOKEN

WINDOW = 8000
NOTE = "The code word is heron."
FINISH = [{"shell": SOLVE}, {"say": "Done."}]


def pages(count, size):
    return [{"shell": f"printf 'page-%s %0{size}d' {number} 0"} for number in range(count)]


def assert_calls_have_results(body):
    messages = json.loads(body)["messages"]
    calls = [call["id"] for message in messages for call in message.get("tool_calls", [])]
    assert calls == [message["tool_call_id"] for message in messages if message["role"] == "tool"]


@pytest.mark.parametrize("api", EACH_API)
def test_a_task_several_times_as_long_as_the_window(project, server, api):
    project.task()
    count, size = 40, 3000
    assert count * size // BYTES_PER_TOKEN > 3 * WINDOW
    model = Narrow(server, [call("note", text=NOTE), *pages(count, size), *FINISH], WINDOW, api)
    (row,) = project.run(builtin(server, api, context_window=WINDOW))
    assert (row["score"], row["stop"], model.refused) == (1, "finished", [])

    work = [body for body in model.taken if not is_for_summary(body)]
    for number in range(count):  # No result is summarised before the model has seen it.
        assert f"page-{number} {'0' * size}" in work[number + 2]
    for kept in (NOTE, SUMMARY, "Write the answer to sum"):
        assert kept in work[-1]
    assert "page-0 " not in work[-1]
    summaries = list(filter(is_for_summary, model.taken))
    assert "page-0 " in summaries[0]
    assert SUMMARY in summaries[-1]
    if api == "chat":
        for body in work:
            assert_calls_have_results(body)


@pytest.mark.real
@pytest.mark.parametrize("api", VENDORS)
def test_an_overflow_without_warning(project, server, api):
    # The agent believes in 128,000 tokens, so one result can be more than the server takes.
    turns = [call("note", text=NOTE), *pages(2, 6000), call("read_text", path="input/long.txt")]
    project.task(files={"input/long.txt": "\x01" * 20_000})  # Dense: JSON takes six bytes for each.
    model = Narrow(server, [*turns, *pages(12, 3000), *FINISH], WINDOW, api)
    (row,) = project.run(builtin(server, api))
    assert (row["score"], row["stop"]) == (1, "finished")
    assert {is_for_summary(body) for body in model.refused} == {False, True}
    assert NOTE in model.taken[-1]
    assert SUMMARY in model.taken[-1]


@pytest.mark.real
def test_it_goes_on_when_every_request_for_a_summary_overflows(project, server):
    class NoSummaries(Narrow):
        async def handle(self, request):
            self.window = 0 if is_for_summary(await request.text()) else WINDOW
            return await super().handle(request)

    project.task()
    model = NoSummaries(server, [call("note", text=NOTE), *pages(12, 3000), *FINISH])
    (row,) = project.run(builtin(server, context_window=WINDOW))
    assert (row["score"], row["stop"]) == (1, "finished")
    assert model.refused
    opening = json.loads(model.taken[-1])["messages"][1]["content"]
    assert f"<notes>\n{NOTE}" in opening
    assert "bytes left out" in opening


@pytest.mark.real
def test_the_servers_count_decides_when_to_compact(project, server):
    project.task()
    nearly_full = {"shell": "true", "usage": {"input": 90_000, "output": 10}}
    model = Narrow(server, [*pages(3, 25_000), nearly_full, *FINISH])
    project.run(builtin(server, context_window=100_000))
    assert [n for n, body in enumerate(model.taken) if is_for_summary(body)] == [4]


@pytest.mark.real
def test_an_instruction_that_never_fits_ends_it(project, server):
    project.task()
    model = Narrow(server, FINISH, window=100)
    (row,) = project.run(builtin(server), status=1, retries=0)
    assert (row["fault"], len(model.refused)) == ("harness", 1)


@pytest.mark.real
def test_notes_are_bounded_and_can_be_replaced(project, server):
    project.task()
    long = "x" * 9000
    notes = [call("note", text=long), call("note", text=long), call("note", text="y", replace=True)]
    model = Narrow(server, [*notes, *FINISH])
    project.run(builtin(server))
    first, second, third, _ = results(model.taken[-1])
    assert first == "Saved. The notes take 9,000 bytes of 16,000."
    assert "Not saved" in second
    assert third == "Saved. The notes take 1 bytes of 16,000."
