"""A grade by a check that has been mended since is told of, and is renewed with no new trial."""

import json

import pytest
from support import command, write


def as_the_first_revision_left_it(project):
    for path in project.stored("grade-*/grade.json"):
        grade = json.loads(path.read_text())
        for check in grade["checks"]:
            del check["type"], check["revision"], check["no_answer"]
            check["score"] = 0
        path.write_text(json.dumps(grade | {"score": 0}))


@pytest.mark.parametrize("renew", [("regrade", "runs/experiment"), ("run", "experiment.yaml")])
def test_only_the_mended_checks_grades_are_renewed(project, renew):
    write(project.root, {"quiz.csv": "question,answer\nWhat is 2+2?,4\n"})
    project.task("asked", checks=[{"type": "answer", "equals": "4"}])
    project.script_task(name="other", files={"reference/answer.txt": "4"})
    project.run(command("printf 4 > output/answer.txt"), tasks=["tasks", "quiz.csv"])
    assert "out of date" not in project.cli("report", project.out).stdout
    as_the_first_revision_left_it(project)
    (warning,) = (w for w in project.json("report", project.out)["warnings"] if "regrade" in w)
    assert "out of date in 2 of 3 graded trials" in warning

    project.cli(*renew)
    rows = {row["task"].partition("/")[0]: row for row in project.trials()}
    assert {task: row["score"] for task, row in rows.items()} == {"asked": 1, "quiz": 1, "other": 0}
    assert {(row["tries"], row["outdated_grade"]) for row in rows.values()} == {(1, False)}


def test_the_report_tells_no_answer_from_a_wrong_one(project):
    write(project.root, {"quiz.csv": "question,answer\nWhat is 2+2?,4\n"})
    replies = {"wrong": "ANSWER: 5", "silent": "Let me think about"}
    agents = (command(f"echo {say} > output/answer.txt", name) for name, say in replies.items())
    project.run(*agents, tasks=["quiz.csv"])
    board = project.json("report", project.out)
    assert {s["system"]: s["no_answer"] for s in board["systems"]} == {"wrong": 0, "silent": 1}
    assert "silent: no answer could be found in 1 of 1" in " ".join(board["warnings"])
