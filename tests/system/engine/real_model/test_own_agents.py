"""Agents that are written as their frameworks' users write them, with no change for worktrial."""

import json

import pytest
from a2a import plugins
from a2a.plugins.otel import OpenTelemetryPlugin
from a2a.types import Part
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from support import FIXTURES, by, write
from support.own_network import own_network
from system.engine.real_model.llama import QUESTIONS, recorded
from system.services.a2a_server import Executor, a2a_app
from system.services.helpers import free_port, serving

from worktrial.runner.llama.install import SMALL

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("llama")]

FRAMEWORKS = pytest.mark.parametrize(
    "framework", ["openai_agents_sdk", "langgraph_graph", "pydantic_ai_agent"]
)


def function_in(project, framework):
    write(project.root, {"agent.py": (FIXTURES / f"frameworks/{framework}.py").read_text()})
    (project.root / "home").mkdir()
    project.env["HOME"] = str(project.root / "home")
    return {"harness": "python", "function": "agent:answer"}


def steps_of(project, row):
    return json.loads(project.stored("try-*/trajectory.json", row)[-1].read_text())["steps"]


def assert_is_whole(project, rows, llama):
    """Each trial has its own question and answer, and all tokens are the server's."""
    own = llama.counts()
    assert recorded(project) == own and own["calls"] >= 2
    assert sum(row["tokens"] for row in rows) == own["tokens"]
    assert sum(row["output_tokens"] for row in rows) == own["output"]
    for task, word in (("quiz/right", "hexagon"), ("quiz/wrong", "spider")):
        row = by("task", rows)[task]
        steps = steps_of(project, row)
        assert row["stop"] == "finished" and not row["scripted"] and not row["estimated"]
        assert [step["message"] for step in steps if step["source"] == "system"] == [
            "Answer briefly."
        ]
        (asked,) = (step for step in steps if step["source"] == "user")
        answers = [step for step in steps if step["source"] == "agent"]
        assert word in asked["message"]
        assert sum(a["usage"]["input"] + a["usage"]["output"] for a in answers) == row["tokens"]
        (reply,) = project.stored("try-*/submission/answer.txt", row)
        assert answers[-1]["message"] == reply.read_text() != ""


@FRAMEWORKS
def test_a_function_on_the_real_model(files, start, framework):
    llama = start(SMALL)
    write(files.root, {"quiz.csv": QUESTIONS})
    agent = function_in(files, framework) | {
        "model": "openai/smollm2",
        "base_url": f"{llama.url}/v1",
    }
    assert_is_whole(files, files.run(agent, tasks=["quiz.csv"]), llama)


@FRAMEWORKS
def test_its_tool_calls_are_in_its_trajectory(files, framework):
    """So small a model seldom calls a tool, so this one is scripted."""
    usage = {"input": 100, "output": 10}
    turns = [
        {"tool": {"name": "add", "arguments": {"a": 4000, "b": 217}}, "usage": usage},
        {"say": "ANSWER: 4217", "usage": usage},
    ]
    script = json.dumps({"conversations": [{"turns": turns}]})
    write(files.root, {"quiz.csv": "question,answer\nAdd.,4217\n", "script.json": script})
    agent = function_in(files, framework) | {"model": "scripted/any", "script": "script.json"}
    with own_network() as network:
        files.prefix = network.prefix
        rows = files.run(agent, tasks=["quiz.csv"], repeats=2, concurrency=1)
    assert [(row["score"], row["tokens"]) for row in rows] == [(1, 220)] * 2
    for row in rows:
        work, last = (step for step in steps_of(files, row) if step["source"] == "agent")
        (call,), (seen,) = work["tool_calls"], work["observations"]
        assert (call["name"], call["arguments"]) == ("add", {"a": 4000, "b": 217})
        assert (seen["content"], last["message"]) == ("4217", "ANSWER: 4217")


@pytest.fixture
def traced():
    """The SDKs' own instrumentation, exporting in batches as it does by default."""
    port, provider, before = free_port(), TracerProvider(), plugins.get_global()
    exporter = OTLPSpanExporter(f"http://127.0.0.1:{port}/v1/traces", timeout=1)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    plugins.set_global(plugins.sequential(OpenTelemetryPlugin(provider)))
    yield port, Instrumentation(InstrumentationSettings(tracer_provider=provider))
    plugins.set_global(before)
    provider.shutdown()


@pytest.mark.parametrize("streaming", [True, False])
def test_an_a2a_server_on_the_real_model(files, start, traced, streaming):
    llama, (port, instrumentation) = start(SMALL), traced
    server = OpenAIProvider(base_url=f"{llama.url}/v1", api_key="made-up")
    agent = Agent(
        OpenAIChatModel("smollm2", provider=server),
        instructions="Answer briefly.",
        model_settings={"temperature": 0, "max_tokens": 24},
        capabilities=[instrumentation],
    )

    async def work(context, updater):
        await updater.add_artifact([Part(text=(await agent.run(context.get_user_input())).output)])
        await updater.complete()

    write(files.root, {"quiz.csv": QUESTIONS})
    with serving(lambda url: a2a_app(Executor(work), url, streaming)) as url:
        rows = files.run({"harness": "a2a", "url": url, "traces": port}, tasks=["quiz.csv"])
    assert_is_whole(files, rows, llama)
