"""Tasks of our own in ALE's format: their hooks, variants and judges."""

import os
import re
import signal
import subprocess
import sys

import pytest
from support import by, command, descendants, processes, scores, unique_sleep, wait_until, write
from support.model_server import REAL_KEY, error
from system.ale.helpers import DOUBLE, copy_tasks, set_hook, vary


@pytest.fixture
def task(project):
    return copy_tasks(project)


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


def pid_of(line):
    return next((pid for pid, (_, its) in processes().items() if its == line), None)


def test_a_hook_dies_with_the_runner(project, task):
    sleep = unique_sleep()
    set_hook(task, "start", f"__import__('os').system('{sleep}')")
    project.experiment("noop")
    with project.start("run", "experiment.yaml") as runner:
        try:
            wait_until(lambda: pid_of(sleep))
            orphans = descendants(runner.pid)
        finally:
            runner.kill()
    wait_until(lambda: orphans.isdisjoint(processes()))


def test_a_lost_sandbox_is_a_fault_even_if_the_grader_swallows_errors(project, task):
    sleep = unique_sleep()
    body = f"try:\n    await session.run_command('{sleep}')\nexcept BaseException:\n    return [0]"
    set_hook(task, "evaluate", body)
    project.experiment("noop", retries=0)
    with project.start("run", "experiment.yaml") as runner:
        try:
            wait_until(lambda: pid_of(sleep))
            table, sandbox = processes(), pid_of(sleep)
            while table[sandbox][0] != runner.pid:
                sandbox = table[sandbox][0]
            os.kill(sandbox, signal.SIGKILL)
            runner.communicate(timeout=120)
        finally:
            runner.kill()
    assert [(row["score"], row["fault"]) for row in project.trials()] == [(None, "sandbox")]


def test_what_cannot_run_is_named_at_planning(project, task):
    project.experiment("noop", sandbox="process")
    assert "absolute paths" in project.cli("run", "experiment.yaml", status=2).stderr
    source = (task / "main.py").read_text()
    on_windows = source.replace('"linux"', '"windows"') + r"METADATA['task_dir'] = r'E:\ale\task'"
    write(task, {"main.py": on_windows})
    assert "needs Windows" in project.cli("run", "experiment.yaml", status=2).stderr
    write(task, {"main.py": "import not_installed\n" + source})
    (listed,) = project.json("task", "list", "tasks")
    assert (listed["format"], listed["ok"]) == ("ale", False)
    assert "main.py:1: needs the module 'not_installed'" in listed["problems"][0]
    write(task, {"task_card.json": '{"requiredCredentials": [{"type": "a", "file": "b"}]}'})
    assert "`requiredCredentials` is not" in project.json("task", "list", "tasks")[0]["problems"][0]


def test_each_variant_is_run_graded_and_labelled(project, task):
    vary(task)
    lists = {"full/near-term.txt": "office/double_it  # easy\n", "gpu.txt": "other/task\n"}
    write(project.root / "selected_tasks", lists)
    rows = by("variant", project.run(command("cat")))
    assert {name: row["score"] for name, row in rows.items()} == {"a": 0.25, "b": 0.5, "c": 0.75}
    assert project.stdout_of(rows["b"]).startswith("Variant b.")
    wanted = {
        "cluster": "business_finance",
        "subdomain": "accounting",
        "os": "linux",
        "tier": "near-term",
        "in_full_near_term": "yes",
        "in_gpu": "no",
    }
    assert wanted.items() <= rows["c"]["labels"].items()
    assert "near-term" in project.cli("report", project.out, "--by", "tier").stdout

    def planned(*flags):
        plan = project.json("run", "--agent", "noop", "--dry-run", *flags)
        return [trial["variant"] for trial in plan["trials"]]

    assert planned("--tasks", "selected_tasks/full/near-term.txt") == ["a"]
    assert planned("--tasks", "selected_tasks/full/near-term.txt", "--variant", "c") == ["c"]


def test_true_exit_codes_are_an_option_that_regrade_keeps(project, task):
    set_hook(
        task,
        "evaluate",
        """try:
    await session.run_command("exit 3")
except RuntimeError:
    return [(await session.run_command("exit 3", check=False))["return_code"] / 4]
return [0.0]""",
    )
    (row,) = project.run("noop", ale={"true_exit_codes": True, "prompt_suffix": "Hurry."})
    assert (row["score"], row["labels"]["exit_codes"]) == (0.75, "true")
    project.cli("regrade", project.out, "--all")
    assert project.trials()[0]["score"] == 0.75
    grade = project.show(row)["grade"]
    assert grade["number"] == 2 and "true exit codes" in grade["method"]


def test_an_agents_code_that_a_grader_runs_is_kept_from_the_host(project, task, server):
    write(project.root, {"secret/.env": "KEY=1"})
    set_hook(task, "evaluate", 'exec(await session.read_file(f"{BASE}/output/a.py"))\nreturn [1.0]')
    probe = f"""\
import os, socket
assert os.path.exists({str(task / "main.py")!r}) and not os.access({str(task)!r}, os.W_OK)
assert not os.path.exists({str(project.root / "secret")!r})
assert not os.path.exists({str(project.out)!r})
assert socket.socket().connect_ex(("127.0.0.1", {server.port})) != 0
assert not os.access("/proc/sys/kernel/hostname", os.W_OK)
"""
    (row,) = project.run(command(f"cat > output/a.py <<'END'\n{probe}END"))
    assert row["score"] == 1
    assert "not isolated" not in project.show(row)["grade"]["method"]


def test_without_bubblewrap_the_user_is_told_that_hooks_are_not_isolated(project, task):
    project.env["PATH"] = str(project.root / "nowhere")
    listed = project.cli("task", "list", "tasks")
    assert "of which 1 load" in listed.stdout
    assert "not isolated: bubblewrap is not installed" in listed.stderr


def test_hooks_use_the_python_that_the_user_chooses(project, task):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "theirs"], check=True)
    (packages,) = project.root.glob("theirs/lib/*/site-packages")
    write(packages, {"only_theirs.py": "SCORE = 0.5"})
    project.env["WORKTRIAL_ALE_PYTHON"] = "theirs/bin/python"
    set_hook(task, "evaluate", "return [__import__('only_theirs').SCORE]")
    assert scores(project.run("noop")) == {"noop": 0.5}

    # That Python has no Pillow, and the grader hides the lack.
    set_hook(task, "evaluate", "try:\n    import PIL\nexcept Exception:\n    return [0.0]")
    (row,) = project.run(status=1)
    assert row["fault"] == "grader" and "Install pillow for theirs/" in row["fault_message"]
    project.env["WORKTRIAL_ALE_PYTHON"] = "/bin/true"
    assert "does not run as a Python" in project.cli("run", "experiment.yaml", status=2).stderr


def test_a_part_of_the_session_that_is_lacking_is_named_even_if_swallowed(project, task):
    body = "try:\n    await session.screenshot()\nexcept Exception:\n    return [0.0]"
    set_hook(task, "evaluate", body)
    (row,) = project.run("noop", status=1)
    assert row["fault"] == "grader" and "session.screenshot" in row["fault_message"]


def test_software_that_the_grader_lacks_is_a_fault_and_what_the_agent_lacks_is_not(project, task):
    body = """for name in await session.list_dir(f"{BASE}/output"):
    await session.write_file("/tmp/check.py", "import not_there")
    own = {"program": "cd /tmp && not-there -v", "module": "python3 /tmp/check.py"}
    await session.run_command(own.get(name, f"bash {BASE}/output/{name}"))
return [0.0]"""
    set_hook(task, "evaluate", body)
    forged = "echo /dev/fd/9: line 1: gcc: command not found; python3 -c 'import mine'; nothing"
    agents = [command(f"touch output/{name}", name) for name in ("program", "module")]
    rows = by("system", project.run(*agents, command(f'echo "{forged}" > output/a'), status=1))
    assert "needs the program not-there" in rows["program"]["fault_message"]
    assert "needs the Python module not_there" in rows["module"]["fault_message"]
    assert rows["agent"]["score"] == 0


def test_a_graders_commands_have_the_network_that_the_agent_had(project, task):
    body = "return [float(bool((await session.run_command('echo -n $https_proxy'))['stdout']))]"
    set_hook(task, "evaluate", body)
    assert scores(project.run("noop", network=["packages.example"])) == {"noop": 1}


def test_work_outside_the_sealed_folder_is_warned_of(project, task):
    source = (task / "main.py").read_text().replace("Double the", "In /srv/site, double the")
    write(task, {"main.py": source + "METADATA['site'] = '/srv/site'"})
    project.experiment("noop")
    assert "lies partly in /srv/site" in project.cli("run", "experiment.yaml").stderr
    assert "lies partly in /srv/site" in project.cli("regrade", project.out).stderr
    assert "/srv/site was not sealed" in project.reasons(project.trials()[0])


JUDGED = f"""\
import os, openai
assert {REAL_KEY!r} not in str(os.environ)
client, marks = openai.OpenAI(max_retries=0), []
for question in ("Is it tidy?", "Is it right?"):
    try:
        messages = [{{"role": "user", "content": question}}]
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
        marks.append(reply.choices[0].message.content == "Done.")
    except Exception:
        marks.append(False)
return [sum(marks) / 2]"""


@pytest.mark.real
def test_a_graders_own_judge_goes_through_the_gateway(project, task, server):
    set_hook(task, "evaluate", JUDGED)
    project.experiment("noop")
    assert "is graded by a judge" in project.cli("run", "experiment.yaml", status=2).stderr
    (row,) = project.run("noop", judge=server.settings())
    assert (row["score"], project.show(row)["grade"]["spend"]["calls"]) == (1, 2)
    assert all(b'"test-model"' in body for _, _, body in server.requests)

    # One request fails for good and the next is answered. The grader swallows that, and gives 0.5.
    server.requests.clear()
    server.mishaps = [error(500)] * 5
    settings = {"judge": server.settings(), "retries": 0, "ale": {"own_judge_models": True}}
    (row,) = project.run("noop", status=1, **settings)
    assert (row["score"], row["fault"]) == (None, "model_api")
    assert all(b'"gpt-4o-mini"' in body for _, _, body in server.requests)
