"""`extends` and `labels` in a task.yaml."""

import json

import pytest
from support import command, write

from worktrial.runner.references import find_reference
from worktrial.store.run import RunFolder
from worktrial.tasks.discover import find_tasks, private_places

SHARED = """\
limits: {time: 10m}
labels: {team: books, region: all}
checks:
  - name: total
    type: number
    output: answer.txt
    tolerance: 1
"""
OWN = "extends: ../shared.yaml\n"
NEAR = command("echo 4219 > output/answer.txt")


def lay_out(project, own=OWN, shared=SHARED):
    write(project.root, {"tasks/shared.yaml": shared})
    return project.task(files={"task.yaml": own, "reference/answer.txt": "4217"})


def test_one_edit_changes_the_grades_and_what_a_lock_holds(project):
    lay_out(project, OWN + "labels: {region: north}")
    (row,) = project.run(NEAR)
    assert row["score"] == 0 and row["labels"] == {"team": "books", "region": "north"}
    assert row["limits"]["time"] == 600
    plan = RunFolder(project.out).plan()
    assert find_reference(project.out, plan, plan.tasks[0]).files
    assert "../shared.yaml" in plan.recipe.task_files["sum"]
    project.cli("export", project.out, "--to", "card", "--out", "card")
    assert "shared.yaml" not in json.dumps(
        [p.read_text() for p in project.root.glob("card/*.json")]
    )

    write(project.root, {"tasks/shared.yaml": SHARED.replace("tolerance: 1", "tolerance: 5")})
    assert "have changed" in find_reference(project.out, plan, plan.tasks[0]).why_absent
    (differs,) = project.json("reproduce", project.out, "--dry-run")["differences"]
    assert "shared.yaml" in differs["item"]
    assert project.json("reproduce", "card", "--dry-run")["differences"]
    project.cli("regrade", project.out)
    assert project.trials()[0]["score"] == 1


def test_a_task_adds_keys_to_a_shared_check_and_checks_of_its_own(project):
    more = "checks: [{name: total, tolerance: 5}, {type: text, output: answer.txt}]"
    lay_out(project, OWN + more)
    project.env["WORKTRIAL_PASSWORD"] = "made-up"
    project.cli("task", "lock", "tasks")
    assert project.run(NEAR)[0]["score"] == 0.5


def test_the_shared_file_is_hidden_from_agents(files):
    lay_out(files)
    assert files.root / "tasks/shared.yaml" in private_places(find_tasks([files.root / "tasks"]))


@pytest.mark.parametrize(
    ("own", "shared", "said"),
    [
        (OWN, SHARED.replace(": 1\n", ": x\n"), "shared.yaml:7: checks[0].tolerance"),
        (OWN, SHARED.replace("10m", "soon"), "shared.yaml:1: limits.time"),
        (OWN + "limits: {tokens: 5}", SHARED.replace("10m", "soon"), "shared.yaml:1: limits.time"),
        (OWN + "checks:\n- {name: total, floor: 2}", SHARED, "task.yaml:3: checks[0].floor"),
        (OWN + "checks:\n- {type: texts}", SHARED, "task.yaml:3: checks[0].type"),
        (OWN + "checks:\n- {name: totl}", SHARED, "has no check named 'totl'"),
        (OWN, SHARED + "id: one", "shared.yaml:8: id: cannot be shared"),
        (OWN, "- a list", "shared.yaml:1: should be keys"),
        (OWN, "a: [", "shared.yaml:1: not valid YAML"),
        ("extends: gone.yaml", SHARED, "task.yaml:1: extends: there is no file"),
        (OWN + "labels: {a: [1]}", SHARED, "task.yaml:2: labels.a: should be text"),
        (OWN + "labels: {human_minutes: 4}", SHARED, "human_minutes has a key of its own"),
    ],
)
def test_a_problem_names_the_file_that_has_it(files, own, shared, said):
    lay_out(files, own, shared)
    assert said in files.cli("task", "list", "tasks").stdout.replace("\n", " ")


def test_a_label_may_have_the_name_of_a_column_of_the_results(project):
    labels = (
        "labels: {status: paid, date: 2026-03-31, release_date: never, variant: b, score: high, "
        "year: 2026, late: true, none: }"
    )
    lay_out(project, OWN + labels)
    (row,) = project.run(command("echo 4217 > output/answer.txt"))
    assert row["variant"] is None and "none" not in row["labels"]
    wanted = {"status": "paid", "date": "2026-03-31", "variant": "b", "score": "high"}
    for name, value in (wanted | {"year": "2026", "late": "true"}).items():
        report = project.json("report", project.out, "--by", name)
        assert [group["value"] for group in report["groups"]] == [value]
        assert report["systems"][0]["score"] == 1
