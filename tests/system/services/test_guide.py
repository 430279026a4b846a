"""The examples of the guide and of the reference, as they are written."""

import contextlib
import json
import socket
import subprocess
import sys

import pytest
import yaml
from support import wait_until, write
from support.manual import examples
from system.services.helpers import free_port, harness_of

pytestmark = pytest.mark.suite("docs")

GUIDE = "docs/guides/test-a-service.md"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def example(project, number):
    """Its service, and its experiment, on free ports."""
    port, spans = free_port(), free_port()
    experiment = examples(GUIDE, "yaml")[number].replace("8000", "PORT").replace("4318", str(spans))
    service, (quiz,) = examples(GUIDE, "python")[number], examples(GUIDE, "csv")
    experiment = experiment.replace("PORT", str(port))
    write(project.root, {"service.py": service, "quiz.csv": quiz, "experiment.yaml": experiment})
    env = {
        "PORT": str(port),
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{spans}",
        "OTEL_BSP_SCHEDULE_DELAY": "100",
    }
    with subprocess.Popen([sys.executable, "service.py"], cwd=project.root, env=env) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/chat"
        finally:
            process.kill()


def test_the_first_service(files):
    files.env["STAGING_TOKEN"] = "made-up-token"
    with example(files, 0) as url:
        files.cli("run", "--tasks", "quiz.csv", "--agent", url, "--out", "bare")
        rows = files.run()
    assert sorted(row["score"] for row in files.json("trials", "bare")) == [0, 1]
    assert sorted((row["score"], row["tokens"]) for row in rows) == [(0, 12), (1, 12)]


def test_the_traced_service(files):
    with example(files, 1):
        rows = files.run()
    assert len(rows) == 2
    for row in rows:
        steps = json.loads(files.stored("try-*/trajectory.json", row)[0].read_text())["steps"]
        assert [step["source"] for step in steps] == ["user", "agent", "agent"]
        assert row["tokens"] == sum(s["usage"]["input"] + s["usage"]["output"] for s in steps[1:])
        assert "capital_of" in files.cli("show", files.out, row["trial"]).stdout


def test_the_agents_of_the_reference_are_accepted(monkeypatch):
    monkeypatch.setenv("STAGING_TOKEN", "made-up-token")
    texts = examples("docs/reference/services.md", "yaml")
    harnesses = [harness_of(**agent) for text in texts for agent in yaml.safe_load(text)["agents"]]
    assert [bool(harness.secrets) for harness in harnesses] == [True, False, False]
