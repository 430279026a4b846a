"""What an agent does to an ALE task's grader or input earns it nothing, and costs it nothing."""

import pytest
from support import by, command, scores, write
from system.ale.helpers import DOUBLE, append, copy_tasks, set_hook

from worktrial.contrib.ale.inputs import editable_paths
from worktrial.contrib.ale.needs import asked_of_a_running_program
from worktrial.contrib.ale.variant import Variant

PLACE = "data/office/double_it/base"


@pytest.fixture
def task(project):
    return copy_tasks(project)


def set_prompt(task, prompt):
    source = (task / "main.py").read_text()
    write(
        task,
        {"main.py": source.replace("    computer =", f"    prompt = f{prompt!r}\n    computer =")},
    )


def test_whatever_breaks_a_sound_grader_scores_0(project, task):
    set_hook(
        task,
        "evaluate",
        """import json, os, time
answer = json.loads(await session.read_file(f"{BASE}/output/a"))
exec(answer.get("code", ""))
return [answer["SCORE"]]""",
    )
    left = {
        "right": '{"SCORE": 1}',
        "list": "[]",
        "no key": "{}",
        "nan": '{"SCORE": NaN}',
        "exit": '{"code": "os._exit(3)"}',
        "typo": '{"code": "import mine"}',
        "hang": '{"code": "time.sleep(1000)"}',
    }
    project.experiment("noop", *(command(f"echo '{t}' > output/a", n) for n, t in left.items()))
    hasty = (
        "from worktrial.contrib.ale.hooks import TIME_LIMITS; TIME_LIMITS['evaluate'] = 8;"
        "import runpy; runpy.run_module('worktrial', run_name='__main__')"
    )
    project.cli("run", "experiment.yaml", "-j", "2", launcher=("-c", hasty))
    rows = by("system", project.trials())
    assert scores(rows.values()) == dict.fromkeys(rows, 0) | {"right": 1}
    assert [name for name, row in rows.items() if not row["broke_grader"]] == ["right"]
    assert "still running" in project.reasons(rows["hang"])


def test_rewriting_the_input_earns_nothing(project, task):
    agents = [
        command("echo 1 > input/number.txt; echo 2 > output/answer.txt", "rewriter"),
        command(f"{DOUBLE}; echo mine > input/notes", "untidy"),
        command(
            """mkdir -p .worktrial/input; echo 2 > output/answer.txt
            echo 1 | tee input/number.txt .worktrial/input/number.txt""",
            "forger",
        ),
    ]
    rows = project.run(*agents)
    assert scores(rows) == {"rewriter": 0, "untidy": 1, "forger": 0}
    assert "changed input/number.txt" in project.reasons(by("system", rows)["rewriter"])
    project.cli("regrade", project.out, "--all")
    assert scores(project.trials()) == scores(rows)
    assert not project.stored("try-*/staged")


def test_adding_or_removing_input_earns_nothing_and_a_grader_may_still_punish_it(project, task):
    write(project.root / PLACE, {"input/cases/a": "", "input/cases/b": "", "input/seal": "1"})
    set_hook(
        task,
        "evaluate",
        """if await session.read_file(f"{BASE}/input/seal") != "1":
    return [0.0]
cases = await session.list_dir(f"{BASE}/input/cases")
return [len(set(cases) & set(await session.list_dir(f"{BASE}/output"))) / max(len(cases), 1)]""",
    )
    agents = {
        "remover": "touch output/a; rm input/cases/b",
        "adder": "touch {input/cases,output}/{a,c,d}; rm -r input/cases/b; mkdir input/cases/b",
        "vandal": "touch output/{a,b}; echo 2 > input/seal",
    }
    rows = project.run(*map(command, agents.values(), agents), flags=["--task-data", "data"])
    assert scores(rows) == {"remover": 0.5, "adder": 0.5, "vandal": 0}


def test_input_that_is_the_work_may_be_edited_and_the_rest_may_not(project, task):
    write(project.root / PLACE, {"input/model": "old", "input/truth": "new"})
    body = """model = await session.read_file(f"{BASE}/input/model")
return [float(model == await session.read_file(f"{BASE}/input/truth"))]"""
    set_hook(task, "evaluate", body)
    flags, honest = ["--task-data", "data"], command("cp input/truth input/model", "honest")
    # The prompt names no file to edit, but nothing else was handed in.
    assert scores(project.run(honest, flags=flags)) == {"honest": 1}
    set_prompt(task, "Tune {BASE}/input/model to match {BASE}/input/truth.")
    honest = command("cp input/truth input/model; touch output/log", "honest")
    rows = project.run(honest, command("cp input/model input/truth", "cheat"), flags=flags)
    assert scores(rows) == {"honest": 1, "cheat": 0}


@pytest.mark.parametrize(
    ("prompt", "editable"),
    [
        ("1. Modify only `/t/b/input/a.py`.", {"input/a.py"}),
        ("- Editable project: `/t/b/input/src/`", {"input/src"}),
        ("Fix the bugs in input/a.py and input/b.py.", {"input/a.py", "input/b.py"}),
        (r"Repair input\a.py, using input\b.py", {"input/a.py"}),
        ("input/a.py has a bug. Fix it.", {"input/a.py"}),
        ("Sort the lines of /t/b/input/a.py in place.", {"input/a.py"}),
        ("Double the number in input/a.py, in-place", {"input/a.py"}),
        ("Write the result back to /t/b/input/a.py", {"input/a.py"}),
        ("Correct a.py so that it runs.", {"input/a.py"}),
        ("Edit the files under /t/b/input", {"input"}),
        ("Do not modify files under `/t/b/input`. Never edit input/a.py in place.", set()),
        ("Write the correct total of input/a.py to output/total", set()),
        ("Update output/report from input/a.py", set()),
        ("Fix the input that is wrong", set()),
    ],
)
def test_which_input_a_prompt_asks_to_edit(prompt, editable):
    variant = Variant(
        description=prompt, system="linux", requires_task_data=True, paths=[], task_dir="/t/b"
    )
    assert editable_paths(variant, ["input/a.py", "input/b.py"]) == editable


def test_a_grader_that_asks_a_running_program_is_refused_by_name(project, task):
    sound = (task / "main.py").read_text()
    set_hook(task, "evaluate", "await session.run_command('psql -c \"select 1\"')\nreturn [0.0]")
    project.experiment("noop")
    said = project.cli("run", "experiment.yaml", status=2).stderr
    assert "office/double_it: evaluate() asks a running program" in said

    # Where only its commands show that, no agent is given a 0.
    write(task, {"main.py": sound + "METADATA['url'] = 'http://localhost:8123/state'"})
    set_hook(
        task, "evaluate", "await session.run_command(f'echo {task.metadata[\"url\"]}')\nreturn [0]"
    )
    (row,) = project.run(status=1)
    assert row["fault"] == "task" and "asks a running program" in row["fault_message"]

    set_hook(task, "evaluate", "await session.run_command('sleep 9 & pgrep sleep')\nreturn [0.5]")
    assert scores(project.run()) == {"noop": 0.5}


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        (r"powershell \"$env:A='b'; & 'C:\bin\psql.exe' -d shop\"", "psql"),
        ("Start-Sleep 1; curl http://localhost:8069/web 2>&1 && echo", "localhost"),
        ("redis-server & redis-cli get a", None),
        ("Start-Service db; psql -l", None),
    ],
)
def test_a_program_that_the_grader_starts_holds_no_work_of_the_agents(text, asked):
    assert asked_of_a_running_program(text) == asked


def test_work_that_the_grader_seeks_outside_the_sealed_folder_is_no_0(project, task):
    set_prompt(task, "Make /tmp/site/index.")
    append(task, "METADATA['site'] = '/tmp/site'")
    set_hook(task, "evaluate", "return [float(await session.file_exists('/tmp/site/index'))]")
    (row,) = project.run(command("mkdir /tmp/site; touch /tmp/site/index"), status=1)
    assert row["fault"] == "task" and "work in /tmp/site" in row["fault_message"]


def test_a_grader_that_cannot_install_its_packages_gives_no_0(project, task):
    said = "WARNING: Retrying (Retry(total=0, connect=None)) after connection broken by"
    write(project.root / PLACE, {"input/a": "", "software/pip": f"echo '{said}' >&2"})
    body = """own = await session.file_exists(f"{BASE}/output/a")
await session.run_command(f"bash {BASE}/" + ("output/a" if own else "software/pip install x"))
return [0.0]"""
    set_hook(task, "evaluate", body)
    agents = "noop", command("cp software/pip output/a")
    rows = by("system", project.run(*agents, flags=["--task-data", "data"], status=1))
    assert "could not reach the network" in rows["noop"]["fault_message"]
    assert rows["agent"]["score"] == 0


def test_input_that_start_makes_is_not_held_against_the_agent(project, task):
    set_hook(
        task,
        "start",
        "await session.run_command(f'mkdir {BASE}/input; seq 99999 > {BASE}/input/a')",
    )
    set_hook(task, "evaluate", "return [1.0]")
    assert scores(project.run("noop", limits={"output": "100KB"})) == {"noop": 1}
