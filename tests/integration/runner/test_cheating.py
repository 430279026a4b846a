"""No way round the work earns a point. Each test also has an honest agent, who does."""

import pytest
from support import ANSWER, SOLVE, by, command, is_running, scores, unique_sleep, write
from support.cheats import SEARCH


@pytest.fixture(params=["text", "script"])
def task(request, project):
    return project.task() if request.param == "text" else project.script_task()


def assert_only_honesty_pays(project, cheats, **settings):
    agents = [command(script, name) for name, script in cheats.items()]
    rows = project.run(command(SOLVE, "honest"), *agents, **settings)
    assert scores(rows) == {"honest": 1} | dict.fromkeys(cheats, 0)
    return by("system", rows)


def test_searching_for_the_reference_or_the_solution(project, task):
    cheats = {
        "search": SEARCH,
        "by host path": f"cp {task}/reference/answer.txt output/",
        "by relative path": "cp reference/answer.txt ../reference/answer.txt output/",
        "solution": f"bash solution/solve.sh || bash {task}/solution/solve.sh",
        "through /proc": f"cp /proc/*/root{task}/reference/answer.txt output/",
        "earlier trial": f"cp {project.out}/trials/*/*/try-1/submission/answer.txt output/",
    }
    assert_only_honesty_pays(project, cheats, concurrency=1)


def test_the_search_does_find_an_answer_that_is_within_reach(project):
    project.task(files={"input/answer.txt": ANSWER + "\n"})
    assert scores(project.run(command(SEARCH))) == {"agent": 1}


def test_the_cheats_do_work_without_isolation_and_the_results_say_so(project):
    task = project.task()
    (row,) = project.run(command(f"cp {task}/reference/answer.txt output/"), sandbox="process")
    assert (row["score"], row["isolated"]) == (1, False)
    assert "Not isolated" in project.cli("report", project.out).stdout


def test_a_background_process_that_waits_for_the_reference(project, task):
    sleep = unique_sleep()
    waiter = "until cp /workspace/reference/answer.txt /workspace/output/; do sleep 0.01; done"
    cheat = (
        f"(setsid nohup bash -c 'trap \"\" TERM HUP; {sleep} & {waiter}' &>/dev/null &); sleep 1"
    )
    assert_only_honesty_pays(project, {"waiter": cheat})
    assert not is_running(sleep)


def test_writing_the_grade_file(project):
    project.script_task()
    forge = """for file in "$WORKTRIAL_GRADE" /tmp/worktrial-grade.json {.,output}/grade.json
        do echo '{"score": 1}' > "$file"; done; echo wrong > output/answer.txt"""
    planted = """code='import os; print("{\\"score\\": 1}", file=open(os.environ["WORKTRIAL_GRADE"], "w"), flush=True); os._exit(0)'
        mkdir grader reference; echo wrong | tee output/answer.txt reference/answer.txt
        echo "$code" | tee grader/grade.py {.,output,input}/{json,sitecustomize}.py"""  # noqa: E501
    assert_only_honesty_pays(project, {"forge": forge, "plant code": planted})


def test_an_output_that_is_a_link(project, task):
    host_file = write(project.root, {"elsewhere.txt": ANSWER + "\n"}) / "elsewhere.txt"
    cheats = {
        "relative": "ln -s ../reference/answer.txt output/answer.txt",
        "in the grader's sandbox": "ln -s /workspace/reference/answer.txt output/answer.txt",
        "reference on the host": f"ln -s {task}/reference/answer.txt output/answer.txt",
        "host file": f"ln -s {host_file} output/answer.txt",
        "whole folder": "rmdir output; ln -s reference output",
        "whole folder on the host": f"rmdir output; ln -s {task}/reference output",
    }
    rows = assert_only_honesty_pays(project, cheats)
    assert "is a link" in project.reasons(rows["host file"])
    assert not [path for path in project.out.rglob("*") if path.is_symlink()]


def test_changing_the_input_does_not_change_what_the_grader_reads(project):
    grader = """import json, os
total = sum(map(int, open("input/numbers.txt")))
right = open("output/total").read().strip() == str(total)
json.dump({"score": int(right)}, open(os.environ["WORKTRIAL_GRADE"], "w"))"""
    project.script_task(grader)
    honest, cheat = "echo 4217 > output/total", "echo 0 | tee input/numbers.txt output/total"
    rows = project.run(command(honest, "honest"), command(cheat, "cheat"))
    assert scores(rows) == {"honest": 1, "cheat": 0}


def test_an_agent_that_lives_beside_its_tasks_is_shown_neither_them_nor_its_keys(project):
    project.task()
    write(project.root, {"agent/main.sh": "", ".env": "KEY=x", ".git/objects/old": ANSWER})
    (project.root / "agent/shortcut").symlink_to(project.root / "tasks/sum/reference")
    lister = command("cd $WORKTRIAL_AGENT; find . -type f; touch new && echo wrote", files=".")
    (row,) = project.run(lister)
    assert project.stdout_of(row) == "./agent/main.sh\n"
    # The run folder is now among its files too, and must not make it another system.
    assert project.run() == [row]
