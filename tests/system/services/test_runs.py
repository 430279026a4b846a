"""Whole runs of a service, through the command line."""

import json
import time

import pytest
from a2a.types import Part
from aiohttp import web
from support import ANSWER, write
from system.services.a2a_server import Executor, a2a_app
from system.services.helpers import Server, answer, refusing_port, reset, serving, sse, stream

TOKEN = "made-up-token-7741"


def quiz(project, count=12):
    rows = "".join(f"q{n},What is {n} + {n}?,{2 * n}\n" for n in range(count))
    write(project.root, {"quiz.csv": f"id,question,answer\n{rows}"})


async def doubling(request):
    doubled = 2 * int((await request.json())["message"].split(" + ")[0].split()[-1])
    used = {"in": 7, "out": 3, "usd": 0.25}
    return web.json_response({"data": {"text": f"ANSWER: {doubled}"}, "usage": used})


@pytest.fixture
def service(files):
    quiz(files)
    files.defaults["tasks"] = ["quiz.csv"]
    with Server(doubling).in_thread() as server:
        server.agent = {"harness": "http", "name": "staging", "url": server.url}
        yield server


def test_it_is_scored_with_what_it_reports_and_no_more(files, service):
    usage = {"input_tokens": "usage.in", "output_tokens": "usage.out", "cost_usd": "usage.usd"}
    rows = files.run(service.agent | {"usage": usage}, service.agent | {"name": "bare"})
    found = {(row["system"], row["score"], row["tokens"], row["cost_usd"]) for row in rows}
    assert found == {("staging", 1, 10, 0.25), ("bare", 1, None, None)}
    assert len({body["session"] for body in service.bodies}) == len(rows) == 24


@pytest.mark.parametrize("broken", [answer("KeyError", 500), answer({"data": {"txt": "4"}})])
def test_a_service_that_is_broken_between_two_runs_fails_the_gate(files, service, broken):
    files.experiment(service.agent | {"reply": "data.text"})
    files.cli("run", "experiment.yaml", "--out", "before")
    command = ("run", "experiment.yaml", "--baseline", "before")
    files.cli(*command)
    service.handler = broken
    files.cli(*command, status=3)


def test_each_measurement_has_the_whole_budget(files, service):
    files.experiment(service.agent | {"usage": {"cost_usd": "usage.usd"}}, budget_usd=3)
    for _ in range(2):
        assert {row["score"] for row in files.run()} == {1}


def test_raising_in_mid_stream_is_a_score(files, service):
    quiz(files, 2)
    service.handler = stream(*sse({"text": "ANS"}), then=reset)
    assert {(row["stop"], row["score"]) for row in files.run(service.agent)} == {("crashed", 0)}


def test_a_secret_that_the_service_quotes_is_in_no_record(files, service):
    files.env["TOKEN"] = TOKEN
    service.first = [
        answer(f"bad {TOKEN}", 500),
        answer(f"bad {TOKEN}", 401),
        answer(f"is {TOKEN}"),
    ]
    files.experiment(service.agent | {"url": service.url + "?k=${TOKEN}"})
    said = files.cli("run", "experiment.yaml", status=1)
    stored = [path.read_bytes() for path in files.out.rglob("*") if path.is_file()]
    assert service.requests[0].query["k"] == TOKEN and TOKEN not in said.stdout + said.stderr
    assert any(b"HTTP 500" in data for data in stored)
    assert not any(TOKEN.encode() in data for data in stored)


def test_the_time_limit_is_a_score(files, service):
    async def slow(request):
        time.sleep(1)
        return await doubling(request)

    quiz(files, 1)
    service.handler = slow
    (row,) = files.run(service.agent, limits={"time": "0.2s"})
    assert (row["score"], row["stop"]) == (0, "time_limit")


@pytest.mark.real
def test_a_service_that_is_down_leaves_every_trial_missing(files):
    quiz(files, 300)
    with refusing_port() as port:
        url = f"http://127.0.0.1:{port}"
        agents = ({"harness": harness, "url": url} for harness in ("http", "a2a"))
        files.experiment(*agents, tasks=["quiz.csv"], limits={"time": "1s"})
        said = files.cli("run", "experiment.yaml", status=1)
    assert [row["score"] for row in files.trials()] == [None] * 600
    assert "refused the connection" in said.stdout + said.stderr


def test_a_file_task_through_both_harnesses(project):
    def solved(numbers):
        return ANSWER.replace("4217", str(sum(map(int, numbers.split()))))

    async def handle(request):
        (sent,) = (await request.json())["files"]
        files = [{"name": "answer.txt", "text": solved(sent["text"])}]
        return web.json_response({"reply": "See the file.", "files": files})

    async def work(context, updater):
        made = solved(context.message.parts[1].raw).encode()
        await updater.add_artifact([Part(raw=made, filename="answer.txt")])
        await updater.complete()

    project.task()
    request = {"message": "{{message}}", "files": "{{files}}"}
    with Server(handle).in_thread() as server, serving(lambda u: a2a_app(Executor(work), u)) as url:
        rows = project.run(
            {"harness": "http", "url": server.url, "request": request},
            {"harness": "a2a", "url": url},
        )
    assert [row["score"] for row in rows] == [1, 1], json.dumps(project.show(rows[0]))
