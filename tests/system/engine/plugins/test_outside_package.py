"""The manual's example of each kind of plugin, installed by pip, passes its conformance suite."""

import re
import subprocess
import sys

import pytest
from support import scores, write
from support.manual import examples

pytestmark = [pytest.mark.real, pytest.mark.suite("docs")]

MODULES = {
    "checks": "word_count",
    "harnesses": "one_shot",
    "task-formats": "riddles",
    "sandboxes": "on_disk",
    "readers": "grades",
    "analyses": "flaky_tasks",
}


def on_page(kind, language):
    return examples(f"docs/extending/{kind}.md", language)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    root = tmp_path_factory.mktemp("outside")
    (packaging,) = on_page("README", "toml")
    packaging = packaging.replace('["word_count"]', repr(list(MODULES.values())))
    packaging += '[project.entry-points."worktrial.harnesses"]\none_shot = "one_shot:OneShot"\n'
    for kind in MODULES:
        packaging += "".join(
            re.findall(r"\[project.entry-points.*\n.*\n", "".join(on_page(kind, "toml")))
        )
    sources = {f"{name}.py": on_page(kind, "python")[0] for kind, name in MODULES.items()}
    package = write(root / "package", {"pyproject.toml": packaging, **sources})
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", root / "site", package], check=True)
    return root / "site"


@pytest.fixture
def outside(project, installed):
    project.env["PYTHONPATH"] = str(installed)
    riddle = '{"ask": "What is 6 x 7?", "answer": "42"}'
    (grades,) = on_page("readers", "text")
    write(project.root, {"six-sevens/riddle.json": riddle, "march.grades": grades})
    return project


@pytest.mark.parametrize("kind", MODULES)
def test_it_is_short_public_and_conforms(outside, kind):
    code, *_, test = on_page(kind, "python")
    assert len(code.splitlines()) < 60
    assert set(re.findall(r"^(?:from|import) (worktrial\S*)", code, re.M)) == {"worktrial.plugins"}
    write(outside.root, {"test_it.py": re.sub(r"    file = .*\n", "", test)})
    argv = [sys.executable, "-m", "pytest", "-q", "test_it.py"]
    ran = subprocess.run(argv, env=outside.env, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout


def test_they_work_together(outside, server):
    outside.task(checks=[{"type": "word_count", "output": "answer.txt", "max_words": 1}])
    server.follow([{"say": "pwd | grep /disk/ && echo 42 > output/answer.txt"}])
    agent = {"harness": "one_shot", "name": "mine", **server.settings()}
    (disk := outside.root / "disk").mkdir()
    sandbox = {"provider": "on_disk", "folder": str(disk)}
    rows = outside.run(agent, tasks=["tasks", "six-sevens"], sandbox=sandbox)
    assert {row["task"]: row["score"] for row in rows} == {"sum": 1, "six-sevens": 1}
    board = outside.json("report", outside.out, "march.grades")
    assert scores(board["systems"]) == {"mine": 1, "agent-a": 0.85}
