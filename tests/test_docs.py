"""The manual's examples work, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import scores, write

from worktrial.gateway.script import read_script

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_example_task_and_experiment(project):
    solve = "cd output; cp ../input/open.csv .; echo 5 > total.txt; echo INV-204 > memo.txt"
    files = {
        "task.yaml": examples("docs/tasks.md", "yaml")[0],
        "grader/memo.py": examples("docs/checks.md", "python")[0],
        "reference/total.txt": "5",
        "solution/solve.sh": solve,
    }
    table = "invoice,open\nINV-204,5\n"
    project.task(files=files | {"input/open.csv": table, "reference/open.csv": table})
    assert scores(project.run("oracle", "noop")) == {"oracle": 1, "noop": 0}

    experiment, script = (
        examples(f"docs/{page}.md", "yaml")[0] for page in ("experiments", "models")
    )
    write(project.root, {"pilot.yaml": experiment, "script.yaml": script, "my-agent/main.py": ""})
    assert len(project.json("run", "pilot.yaml", "--dry-run")["trials"]) == 6
    assert len(read_script(project.root / "script.yaml").conversations[0].turns) == 3


def test_the_example_questions(project):
    write(project.root, {"quiz.csv": examples("docs/questions.md", "csv")[0]})
    assert [row["score"] for row in project.run("oracle", tasks=["quiz.csv"])] == [1, 1, 1]


def test_the_python_example(project):
    subprocess.run([sys.executable, "-c", examples("docs/commands.md", "python")[0]], check=True)
    assert len(project.json("trials", "runs/from-python")) == 3


def test_the_example_table_and_stopping_rule(project):
    project.task()
    table, experiment = examples("docs/results.md", "csv"), examples("docs/stopping.md", "yaml")
    write(project.root, {"results.csv": table[0], "stop.yaml": experiment[0]})
    assert project.json("compare", "results.csv", "agent-a", "agent-b")["difference"] == 0.75
    assert "when a score is known to" in project.cli("run", "stop.yaml", "--dry-run").stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = (page.parent / path if path else page).read_text()
        headings = re.findall(r"^#+ (.*)", target, re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
        ]


def test_the_example_sandboxes(files):
    experiment, task = examples("docs/sandboxes.md", "yaml")
    files.task(files={"task.yaml": task})
    write(files.root, {"experiment.yaml": experiment})
    assert files.json("run", "experiment.yaml", "--dry-run")["sandbox"] == "local"
