"""A grader's failure is a missing trial. An agent's is a 0."""

import pytest
from support import GRADER, SOLVE, TEXT_CHECK, by, command, scores, write


def writes(text):
    return f"import os; open(os.environ['WORKTRIAL_GRADE'], 'w').write({text!r})"


BROKEN = {
    "raises": ("raise KeyError('oops')", "KeyError: 'oops'"),
    "hangs": ("import time; time.sleep(1000)", "still running after 3 seconds"),
    "nan": (writes('{"score": NaN}'), "gave the score nan"),
    "two": (writes('{"score": 2.0}'), "gave the score 2.0"),
    "negative": (writes('{"score": -0.5}'), "gave the score -0.5"),
    "text": (writes('{"score": "1"}'), "gave the score '1'"),
    "not-json": (writes("great"), "wrote 'great'"),
    "silent": ("pass", "wrote no grade"),
    "raises-after": (writes('{"score": 1}') + "; 1 / 0", "ZeroDivisionError"),
}


def test_a_broken_grader_leaves_trials_missing_until_it_is_mended(project):
    for name, (grader, _) in BROKEN.items():
        project.script_task(grader, name, timeout="3s" if name == "hangs" else "60s")
    rows = by("task", project.run(command(SOLVE), status=1, retries=0))
    for name, (_, explanation) in BROKEN.items():
        assert (rows[name]["score"], rows[name]["passed"]) == (None, None)
        assert rows[name]["fault"] == "grader"
        assert explanation in rows[name]["fault_message"]
    (standing,) = project.json("report", project.out)["systems"]
    assert (standing["score"], standing["missing"]) == (None, len(BROKEN))

    tries = {path: path.read_bytes() for path in project.stored("try-*/try.json")}
    for name in BROKEN:
        write(project.root / "tasks" / name, {"grader/grade.py": GRADER})
    project.cli("regrade", project.out)
    assert [row["score"] for row in project.trials()] == [1] * len(BROKEN)
    assert {path: path.read_bytes() for path in project.stored("try-*/try.json")} == tries
    history = project.show(rows["raises"])["all_grades"]
    assert [grade["score"] for grade in history] == [None, 1]


def test_a_graders_fault_is_retried_without_the_agent(project):
    project.script_task("raise SystemExit(3)")
    (row,) = project.run("oracle", status=1, retries=2)
    assert (row["tries"], len(project.stored("grade-*"))) == (1, 3)


def test_missing_and_malformed_outputs_are_plain_zeros(project):
    checks = [TEXT_CHECK, {"type": "table", "output": "t.csv", "key": "id"}]
    project.task(files={"reference/t.csv": "id,n\na,1\n"}, checks=checks)
    agents = {
        "nothing": ("true", "is missing"),
        "binary": ("head -c 999 /dev/zero | tee output/answer.txt output/t.csv", "is not text"),
        "folders": ("mkdir output/answer.txt output/t.csv", "is a folder"),
        "huge": ("yes | head -c 30M | tee output/answer.txt > output/t.csv", "reads at most"),
        "no folder": ("rmdir output", "is not a folder any more"),
    }
    rows = project.run(*(command(script, name) for name, (script, _) in agents.items()))
    for name, row in by("system", rows).items():
        assert (row["score"], row["fault"]) == (0, None)
        assert project.reasons(row).count(agents[name][1]) == 2


def test_a_grader_that_breaks_only_on_the_right_answer_is_at_fault(project):
    project.script_task("import os; assert not os.listdir('output')\n" + writes('{"score": 0}'))
    rows = by("system", project.run("oracle", "noop", status=1, retries=0))
    assert (rows["oracle"]["fault"], rows["noop"]["score"]) == ("grader", 0)


def test_a_missing_output_is_a_zero_even_with_no_right_answer_to_try(project):
    grader = "open('output/memo.txt')\n" + writes('{"score": 1}')
    project.script_task(grader, files={"solution/solve.sh": None})
    (row,) = project.run("noop")
    assert row["score"] == 0
    assert "output/memo.txt is missing" in project.reasons(row)


ARITHMETIC = """import json, os
total = float(open("output/total").read())
score = sum([0.1] * 10) if total == 42 else 1 - abs(total - 42) / 42 if total != 41 else misspelt
json.dump({"score": score}, open(os.environ["WORKTRIAL_GRADE"], "w"))"""


def test_no_answer_escapes_a_zero_but_a_graders_own_bug_is_still_a_fault(project):
    project.script_task(ARITHMETIC, files={"solution/solve.sh": "echo 42 > output/total"})
    answers = {"42": 1, "21": 0.5, "nan": 0, "9999": 0, "junk": 0, "41": None}
    agents = [command(f"echo {answer} > output/total", answer) for answer in answers]
    assert scores(project.run(*agents, status=1, retries=0)) == answers
    assert (
        "nan: a grader failed on its output in 1 trial" in project.cli("report", project.out).stdout
    )


@pytest.mark.parametrize(("reading", "junk"), [("ast.literal_eval", "[1"), ("runpy.run_path", "x")])
def test_an_error_in_code_that_the_agent_wrote_is_the_agents(project, reading, junk):
    source = "open('output/a').read()" if "eval" in reading else "'output/a'"
    grader = f"import ast, runpy\n{reading}({source})\n" + writes('{"score": 1}')
    project.script_task(grader, files={"solution/solve.sh": "echo 1 > output/a"})
    assert scores(project.run(command(f"echo '{junk}' > output/a"))) == {"agent": 0}


def test_junk_is_a_zero_even_with_no_right_answer_to_try(project):
    project.script_task(ARITHMETIC, files={"solution/solve.sh": None})
    (row,) = project.run(command("echo junk > output/total"))
    assert (row["score"], row["broke_grader"]) == (0, True)


def test_weights_and_gates(project):
    def giving(score, **more):
        return {
            "type": "script",
            "run": f"""echo '{{"score": {score}}}' > $WORKTRIAL_GRADE""",
            **more,
        }

    project.task("weighted", checks=[TEXT_CHECK | {"weight": 3}, giving(0.5)])
    project.task("gate-shut", checks=[TEXT_CHECK, giving(0.99, gate=True)])
    project.task("gate-open", checks=[giving(0.5), giving(1, gate=True, weight=0)])
    rows = project.run("oracle")
    expected = {"weighted": 0.875, "gate-shut": 0, "gate-open": 0.5}
    assert {row["task"]: row["score"] for row in rows} == expected


def test_a_submission_that_was_edited_is_not_graded(project):
    project.task()
    project.run("noop")
    write(project.stored("try-1/submission")[0], {"answer.txt": "the-answer-is-4217"})
    project.cli("regrade", project.out, "--all", status=1)
    assert "changed after it was sealed" in project.trials()[0]["fault_message"]


def test_regrade_leaves_alone_a_task_that_now_asks_something_else(project):
    task = project.task()
    project.run("oracle")
    write(task, {"instruction.md": "Something else.", "reference/answer.txt": "other"})
    assert "Not graded again: sum" in project.cli("regrade", project.out).stderr
    assert project.trials()[0]["score"] == 1


def test_regrade_is_told_where_moved_tasks_are(project):
    task = project.task()
    project.run("oracle")
    write(task.rename(project.root / "sum"), {"reference/answer.txt": "other"})
    assert "--tasks" in project.cli("regrade", project.out, status=2).stderr
    project.cli("regrade", project.out, "--tasks", "sum")
    assert project.trials()[0]["score"] == 0
