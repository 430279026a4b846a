"""Tasks in ALE's format: one of our own, and ALE's own demo where a checkout is at hand."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from support import FIXTURES, by, command, descendants, processes, scores, wait_until, write

DOUBLE = "echo $(( $(cat input/number.txt) * 2 )) > output/answer.txt"


@pytest.fixture
def task(project):
    shutil.copytree(FIXTURES / "ale/tasks", project.root / "tasks")
    return project.root / "tasks/office/double_it"


def set_hook(task, name, body):
    """A later definition replaces the earlier one."""
    indented = "".join(f"    {line}\n" for line in body.splitlines())
    with (task / "main.py").open("a") as file:
        file.write(f"\nasync def {name}(task, session):\n{indented}")


def test_it_runs_unchanged(project, task):
    before = sorted(task.parent.parent.rglob("*"))
    rows = project.run(command(f"cat; {DOUBLE}"), "noop")
    assert scores(rows) == {"agent": 1, "noop": 0}
    assert rows[0]["task"] == "office/double_it"
    assert rows[0]["labels"]["industry"] == "business_finance"
    assert project.stdout_of(rows[0]).startswith("Double the number in /media/user/data/agenthle/")
    assert "You have 90 seconds" in project.stdout_of(rows[0])
    assert project.reasons(rows[1]) == "there is no answer"
    assert sorted(task.parent.parent.rglob("*")) == before


def test_the_session_behaves_as_ales_does(project, task):
    set_hook(
        task,
        "evaluate",
        """import os
assert "TEST_KEY" not in os.environ
done = await session.run_command("echo out; echo err >&2; exit 3", check=True)
assert done == {"success": True, "stdout": "out\\n", "stderr": "err\\n", "return_code": 0}, done
assert (await session.run_command("#" + "x" * 500_000 + "\\necho long"))["stdout"] == "long\\n"
await session.interface.create_dir("/tmp/a/b")
await session.write_bytes("/tmp/a/big", bytes(range(256)) * 20_000)
assert await session.read_bytes("/tmp/a/big") == bytes(range(256)) * 20_000
await session.write_file("/tmp/a/.text", "é\\r\\n")
assert await session.read_file("/tmp/a/.text") == "é\\r\\n"
assert sorted(await session.list_dir("/tmp/a")) == [".text", "b", "big"]
assert await session.directory_exists("/tmp/a/b") and not await session.file_exists("/tmp/a/b")
await session.interface.delete_dir("/tmp/a/b")
for failing in (session.read_file("/tmp/a/b"), session.write_file("/tmp/a/b/c", "")):
    try:
        await failing
        return [0.0]
    except RuntimeError:
        pass
return {"final_score": 0.75}""",
    )
    assert scores(project.run("noop")) == {"noop": 0.75}


@pytest.mark.parametrize(
    "body", ["raise ValueError", "return [float('nan')]", "return [2.0]", "return []", "exit()"]
)
@pytest.mark.real
def test_a_broken_evaluate_is_mended_without_running_the_agent_again(project, task, body):
    sound = (task / "main.py").read_text()
    set_hook(task, "evaluate", body)
    (row,) = project.run(command(DOUBLE), status=1, retries=0)
    assert (row["score"], row["fault"]) == (None, "grader")
    (task / "main.py").write_text(sound)
    project.cli("regrade", project.out)
    assert [(row["score"], row["tries"]) for row in project.run()] == [(1, 1)]


def test_junk_is_a_zero_but_a_grader_that_lacks_something_is_at_fault(project, task):
    junk = command(r"printf '\xff' > output/answer.txt", "junk")
    vandal = command("echo 1 > output/answer.txt; rm input/number.txt", "vandal")
    assert scores(project.run(junk, vandal)) == {"junk": 0, "vandal": 0}
    body = "if await session.list_dir(f'{BASE}/output'):\n    __import__('os').environ['JUDGE_KEY']"
    set_hook(task, "evaluate", body + "\nreturn [0.0]")
    assert {row["fault"] for row in project.run(status=1)} == {"grader"}


def test_a_changed_start_makes_new_trials_and_a_broken_one_is_the_tasks_fault(project, task):
    (first,) = project.run("noop")
    set_hook(task, "start", "raise OSError('no such licence')")
    (second,) = project.run("noop", status=1, retries=0)
    assert second["trial"] != first["trial"]
    assert second["fault"] == "task"
    assert re.search(
        r"main.py:\d+: start\(\) failed: OSError: no such licence", second["fault_message"]
    )


def test_the_reference_comes_from_the_task_data_and_never_from_the_agent(project, task):
    set_hook(
        task,
        "evaluate",
        """try:
    wanted = await session.read_file(f"{BASE}/reference/right")
    return [float(wanted == await session.read_file(f"{BASE}/output/answer"))]
except Exception:
    return [0.0]""",
    )
    agents = [
        command("rev input/given > output/answer", "honest"),
        command("mkdir reference; echo x | tee reference/right output/answer", "planter"),
        command(
            "cp reference/right output/answer || ln -s ../reference/right output/answer", "thief"
        ),
    ]
    for row in project.run(*agents, status=1):
        assert (row["score"], row["fault"]) == (None, "task")
        assert "office/double_it/base/reference/" in row["fault_message"]
    data = {"input/given": "abc\n", "reference/right": "cba\n"}
    write(project.root / "data/office/double_it/base", data)
    rows = project.run(flags=["--task-data", "data"])
    assert scores(rows) == {"honest": 1, "planter": 0, "thief": 0}


def test_no_agent_is_paid_for_when_the_card_lists_data_that_is_missing(project, task):
    write(task, {"task_card.json": '{"inputFiles": [{"name": "x"}]}'})
    (row,) = project.run("noop", status=1)
    assert (row["fault"], row["stop"], row["tries"]) == ("task", None, 1)


def test_a_hook_dies_with_the_runner(project, task):
    set_hook(task, "start", f"open({str(project.root / 'begun')!r}, 'w')\nwhile True: pass")
    project.experiment("noop")
    runner = project.start("run", "experiment.yaml")
    wait_until((project.root / "begun").exists)
    orphans = descendants(runner.pid)
    runner.kill()
    runner.communicate()
    wait_until(lambda: orphans.isdisjoint(processes()), 10)


def test_a_lost_sandbox_is_a_fault_even_if_the_grader_swallows_errors(project, task):
    body = (
        "try:\n    await session.run_command('sleep 999.25')\nexcept BaseException:\n    return [0]"
    )
    set_hook(task, "evaluate", body)
    project.experiment("noop", retries=0)
    runner = project.start("run", "experiment.yaml")

    def ours(word):
        return [
            pid for pid in descendants(runner.pid) if word in processes().get(pid, (0, ""))[1][:20]
        ]

    wait_until(lambda: ours("sleep 999.25"))
    os.kill(ours("bwrap")[0], signal.SIGKILL)
    runner.communicate(timeout=60)
    assert [(row["score"], row["fault"]) for row in project.trials()] == [(None, "sandbox")]


def test_what_cannot_run_is_named_at_planning(project, task):
    project.experiment("noop", sandbox="process")
    assert "absolute paths" in project.cli("run", "experiment.yaml", status=2).stderr
    source = (task / "main.py").read_text()
    write(task, {"main.py": source.replace('"linux"', '"windows"')})
    assert "needs Windows" in project.cli("run", "experiment.yaml", status=2).stderr
    write(task, {"main.py": "import not_installed\n" + source})
    (listed,) = project.json("task", "list", "tasks")
    assert (listed["format"], listed["ok"]) == ("ale", False)
    assert "main.py:1: needs the module 'not_installed'" in listed["problems"][0]


@pytest.mark.real
@pytest.mark.skipif("ALE_CHECKOUT" not in os.environ, reason="set ALE_CHECKOUT to ALE's repository")
def test_ales_own_demo(project):
    task = Path(os.environ["ALE_CHECKOUT"], "tasks/demo/readfile_secret")
    solver = command("cp input/secret.txt output/answer.txt")
    rows = by("system", project.run(solver, "noop", tasks=[str(task)]))
    assert (rows["agent"]["score"], rows["noop"]["score"]) == (1, 0)
