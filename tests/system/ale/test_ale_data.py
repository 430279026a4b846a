"""Where an ALE task's data comes from, and machines that hold it themselves."""

import shutil
import subprocess

import pytest
from support import command, require, rigs, scores, write
from system.ale.helpers import append, copy_tasks, set_hook

from worktrial.contrib.ale.card import read_card
from worktrial.core.units import GB

PLACE = "office/double_it/base"
PASSWORD = "open sesame"
REVERSE = "python3 -c \"print(open('input/given').read()[::-1], end='')\" > output/answer"
COMPARE = """try:
    wanted = await session.read_file(f"{BASE}/reference/right")
    return [float(wanted == await session.read_file(f"{BASE}/output/answer"))]
except Exception:
    return [0.0]"""


@pytest.fixture
def task(project):
    task = copy_tasks(project)
    set_hook(task, "start", "pass")
    set_hook(task, "evaluate", COMPARE)
    return task


def lock(folder, files):
    program = shutil.which("7zz") or shutil.which("7z")
    require(program, "needs 7zip: make setup-real")
    plain = write(folder / "plain", files)
    (folder / "reference.7z").unlink(missing_ok=True)
    argv = [program, "a", f"-p{PASSWORD}", "-mhe", folder / "reference.7z", "."]
    subprocess.run(argv, cwd=plain, check=True, capture_output=True)
    shutil.rmtree(plain)


def test_input_that_only_the_prompt_names_is_missed_before_the_agent_starts(project, task):
    (row,) = project.run("noop", status=1)
    assert (row["fault"], row["stop"]) == ("task", None)
    assert f"{PLACE}/input/" in row["fault_message"] and "hf://" in row["fault_message"]
    append(task, "METADATA['requires_task_data'] = False")
    set_hook(task, "start", "'It needs none.'")
    assert scores(project.run()) == {"noop": 0}


def test_a_reference_that_only_an_uploaded_script_reads_is_missed(project, task):
    body = """await session.write_file("/tmp/v.sh", f"cmp {BASE}/reference/a /tmp/a && echo 1")
return [float((await session.run_command("sh /tmp/v.sh"))["stdout"] or 0)]"""
    set_hook(task, "evaluate", body)
    write(project.root / "data" / PLACE, {"input/given": "abc"})
    (row,) = project.run("noop", status=1, flags=["--task-data", "data"])
    assert row["fault"] == "task" and f"{PLACE}/reference/" in row["fault_message"]


def test_the_grader_has_the_tasks_software_and_not_the_agents(project, task):
    body = 'return [float((await session.run_command(f"{BASE}/software/mark"))["stdout"])]'
    set_hook(task, "evaluate", body)
    write(project.root / "data" / PLACE, {"input/given": "abc", "software/mark": "echo 0.5"})
    venv = "input/runtime_env/.venv"
    agent = command(f"echo echo 1 > software/mark; mkdir -p {venv}; fallocate -l 1M {venv}/big")
    rows = project.run(agent, flags=["--task-data", "data"], limits={"output": "100KB"})
    assert scores(rows) == {"agent": 0.5}


def test_a_url_is_read_as_ales_two_datasets_are_laid_out(project, task):
    write(project.root / "agents-last-exam-data/tasks" / PLACE, {"input/given": "abc"})
    write(project.root / "agents-last-exam-reference/tasks" / PLACE, {"reference/right": "cba"})
    project.env["WORKTRIAL_CACHE"] = str(project.root / "cache")
    flags = ["--task-data", f"file://{project.root}/agents-last-exam-data"]
    assert scores(project.run(command(REVERSE), flags=flags)) == {"agent": 1}


def test_a_task_that_shows_the_agent_another_folder_than_its_usual_one(project, task):
    append(
        task, "METADATA |= {'task_dir': '/home/user/work', 'reference_dir': BASE + '/reference'}"
    )
    write(project.root / "data" / PLACE, {"input/given": "abc", "reference/right": "cba"})
    agent = command(f"[ $PWD = /home/user/work ] && {REVERSE}")
    assert scores(project.run(agent, flags=["--task-data", "data"])) == {"agent": 1}


@pytest.mark.real
def test_an_encrypted_reference_is_opened_with_the_users_password(project, task):
    lock(write(project.root / "data" / PLACE, {"input/given": "abc"}), {"reference/right": "cba"})
    flags = ["--task-data", "data"]
    (row,) = project.run(command(f"ls; {REVERSE}"), status=1, flags=flags)
    assert row["stop"] is None and "export ALE_REFERENCE_ARCHIVE_PASSWORD" in row["fault_message"]
    project.env["ALE_REFERENCE_ARCHIVE_PASSWORD"] = "a wrong one"
    (row,) = project.run(status=1, flags=flags)
    assert (row["fault"], row["stop"]) == ("task", "finished")
    project.env["ALE_REFERENCE_ARCHIVE_PASSWORD"] = PASSWORD
    project.cli("regrade", project.out)
    assert scores(project.trials()) == {"agent": 1}
    assert project.stdout_of(row).split() == ["input", "output"]
    assert not any(
        PASSWORD.encode() in p.read_bytes() for p in project.out.rglob("*.*") if p.is_file()
    )


def on_a_pool(project, task, machine_folder, reset):
    """The rig's one machine, with the task's folder there."""
    append(task, f"\nBASE = METADATA['task_dir'] = {machine_folder!r}\n")
    sandbox = project.defaults["sandbox"]
    project.defaults |= {"network": "public"}
    project.defaults["sandbox"] = sandbox | {"hosts": sandbox["hosts"][:1], "reset": reset}


@rigs.on("ssh")
def test_data_on_the_machine_itself_is_used_and_the_grader_runs_there(rigged, task):
    base = write(rigged.root / "machine/base", {"input/given": "abc", "input/big": b"x" * 300_000})
    lock(base, {"right": "cba"})
    on_a_pool(rigged, task, str(base), f"rm -rf {base}/output")
    rigged.env["ALE_REFERENCE_ARCHIVE_PASSWORD"] = PASSWORD
    rows = rigged.run(command(f"ls; {REVERSE}"), "noop", limits={"output": "100KB"})
    assert scores(rows) == {"agent": 1, "noop": 0}
    assert not (base / "reference").exists() and (base / "reference.7z").exists()

    (base / "reference.7z").unlink()
    write(base, {"reference/right": "cba"})
    (row,) = rigged.run(command("cp reference/right output/answer"), status=1)
    assert row["stop"] is None and "in the clear" in row["fault_message"]
    rigged.experiment("noop", feedback="oracle")
    assert "while agents work there" in rigged.cli("run", "experiment.yaml", status=2).stderr


@rigs.on("wine")
def test_a_windows_task(rigged, task):
    write(task, {"main.py": (task / "main.py").read_text().replace('"linux"', '"windows"')})
    on_a_pool(rigged, task, r"C:\agenthle\office\double_it\base", "true")
    set_hook(
        task,
        "evaluate",
        r"""said = await session.run_command(f'type "{BASE}\\output\\answer"\r\nexit /b 3')
assert said["return_code"] == 0 and await session.directory_exists(BASE + "\\input")
assert await session.list_dir(BASE + "\\reference") == ["right"]
return [float(said["stdout"] == await session.read_file(BASE + "\\reference\\right"))]""",
    )
    write(rigged.root / "data" / PLACE, {"input/given": "abc", "reference/right": "abc"})
    rows = rigged.run(command(r"copy input\given output\answer"), flags=["--task-data", "data"])
    assert scores(rows) == {"agent": 1}
    assert rows[0]["labels"]["os"] == "windows"


@pytest.mark.parametrize(
    ("machine", "seconds", "gigabytes", "gpu"),
    [
        ('"machineType": "c4-standard-16", "timeout": 60', 60, 60, False),
        ('"machineType": "g2-standard-8", "snapshot": "gpu-free"', 7200, 32, True),
        ('"machineType": "n2-custom-2-2048"', 7200, 2, False),
        ('"memory_gb": 16, "timeout_s": 5, "timeout": 9', 5, 16, False),
        ('"machineType": 7, "memory_gb": "lots"', 7200, 15, False),
    ],
)
def test_the_card_sets_the_limits(tmp_path, machine, seconds, gigabytes, gpu):
    card = read_card(write(tmp_path, {"task_card.json": f'{{"vm": {{{machine}}}}}'}))
    assert (card.limits.time, card.limits.memory, card.needs_gpu) == (seconds, gigabytes * GB, gpu)
