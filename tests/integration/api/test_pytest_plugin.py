"""The fixture `worktrial_run`, in a real pytest of a user's."""

import subprocess
import sys

import pytest
from support import write

AGENT = """\
def answer(turn):
    number = int(turn.message.split()[0])
    return str(number + 1 if number < {right} else -1)
"""
TESTS = """\
from agent import answer

SUMS = [{"id": f"q{n}", "question": f"{n} + 1", "answer": n + 1} for n in range(12)]

def test_no_worse(worktrial_run):
    run = worktrial_run(tasks=SUMS, agents=answer, baseline="baseline.json", margin=0.1)
    assert len(run) == 12

def test_good_enough(worktrial_run):
    worktrial_run(tasks=SUMS, agents=answer, fail_under=0.9)

def test_missing(worktrial_run):
    worktrial_run(tasks="tasks", agents="oracle")
"""


def pytest_in(project, *arguments, status):
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-Werror", *arguments]
    command += [f"--basetemp={project.root / 'temporary'}"]
    env = project.env | {"WORKTRIAL_CACHE": str(project.root / "cache"), "COLUMNS": "200"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.real
@pytest.mark.suite("engine/python")
def test_an_evaluation_is_an_ordinary_test(project):
    write(project.root, {"agent.py": AGENT.format(right=12), "test_agent.py": TESTS})
    assert "--worktrial-save-baseline" in pytest_in(project, "-k", "no_worse", status=1)
    assert not (project.root / "baseline.json").exists()
    pytest_in(project, "-k", "no_worse", "--worktrial-save-baseline", status=0)
    write(project.root, {"test_twin.py": TESTS})
    assert "of its own" in pytest_in(
        project, "-k", "no_worse", "--worktrial-save-baseline", status=1
    )
    (project.root / "test_twin.py").unlink()
    quiet = pytest_in(project, "-s", "-k", "not missing", status=0)
    assert quiet.startswith("..\n2 passed")

    write(project.root, {"agent.py": AGENT.format(right=2)})
    project.script_task("raise SystemExit(1)")
    told = pytest_in(project, status=1)
    print(told)
    assert "3 failed" in told and "Traceback" not in told and not (project.root / "runs").exists()
    worse, low, missing = told.split("\n_____")[1:]
    assert "worse" in worse and "questions/q11" in worse and "questions/q0" not in worse
    assert "scores 0.1667" in low and "10 of 12 trials fell short" in low and "-1" in low
    assert "1 of 1 trial missing" in missing


def test_it_changes_nothing_until_it_is_used(files):
    check = """\
import sys

def test_light(request):
    ours = {name for name in sys.modules if name.startswith("worktrial")}
    assert "worktrial.api.pytest_plugin" in ours and len(ours) <= 6, ours
    assert not {"polars", "pydantic", "numpy", "yaml"} & set(sys.modules)
    assert "worktrial_run" not in request.fixturenames
"""
    write(files.root, {"test_other.py": check})
    files.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # Other plugins import what they like.
    assert "1 passed" in pytest_in(files, "-p", "worktrial", status=0)
