"""The manual's page on harnesses: its example is installed and run, and its versions are true."""

import json
import re

import pytest
import yaml
from support import ROOT, SOLVE, write
from support.manual import examples

from worktrial.contrib.agent_clis import claude_code, codex, gemini_cli, mini_swe_agent, opencode

PAGE = (ROOT / "docs/reference/harnesses.md").read_text()


@pytest.fixture
def one_shot(project, server):
    """Lays out the example as pip would."""
    code = examples("docs/extending/harnesses.md", "python")[0]
    code = code.replace("from worktrial.plugins import", "from worktrial import")  # As released.
    group, name, target = "worktrial.harnesses", "one-shot", "one_shot:OneShot"
    files = {
        "one_shot.py": code,
        "one_shot-1.dist-info/METADATA": "Name: one-shot\nVersion: 1\n",
        "one_shot-1.dist-info/entry_points.txt": f"[{group}]\n{name} = {target}\n",
    }
    project.install(write(project.root / "site", files))
    project.task()
    return {"harness": name, **server.settings()}


def test_it_solves_a_task_and_is_metered(project, server, one_shot):
    server.follow([{"say": SOLVE, "usage": {"input": 100, "output": 20}}])
    (row,) = project.run(one_shot | {"settings": {"temperature": 0.5}})
    assert (row["score"], row["stop"], row["tokens"]) == (1, "finished", 120)
    assert json.loads(server.requests[0][2])["temperature"] == 0.5
    assert project.show(row)["trajectory"]["steps"][-1]["message"] == SOLVE


@pytest.mark.parametrize(
    ("settings", "problem"),
    [({"temperature": 3}, "from 0 to 2"), ({"temprature": 1}, "Did you mean 'temperature'?")],
)
def test_its_settings_are_checked_at_planning(project, one_shot, settings, problem):
    project.experiment(one_shot | {"settings": settings})
    said = project.cli("run", "experiment.yaml", status=2).stderr
    assert re.search(rf"experiment\.yaml:\d+.*{re.escape(problem)}", said)


def test_the_example_of_an_agent_that_is_called(project):
    files = {
        "shouter.py": examples("docs/extending/harnesses.md", "python")[1],
        "shouter-1.dist-info/METADATA": "Name: shouter\nVersion: 1\n",
        "shouter-1.dist-info/entry_points.txt": "[worktrial.harnesses]\nshouter = shouter:Shouter",
    }
    project.install(write(project.root / "site", files))
    for name in ("plain", "naïve"):
        project.task(name, checks=[{"type": "text", "output": "answer.txt", "contains": "WRITE"}])
    rows = project.run("shouter")
    assert [(row["stop"], row["score"], row["cost_usd"], row["tokens"]) for row in rows] == [
        ("crashed", 0, None, None),
        ("finished", 1, 0.01, None),
    ]


def test_the_example_agents_can_be_planned(files):
    files.task()
    files.experiment(
        *(
            a
            for text in examples("docs/reference/harnesses.md", "yaml")
            for a in yaml.safe_load(text)["agents"]
        )
    )
    assert len(files.json("run", "experiment.yaml", "--dry-run")["trials"]) == 4


@pytest.mark.parametrize("module", [claude_code, codex, gemini_cli, mini_swe_agent, opencode])
def test_the_table_gives_the_pinned_version(module):
    name = module.__name__.rpartition(".")[2].replace("_", "-")
    assert f"| `{name}` | {module.PINNED_VERSION} |" in PAGE
