"""What a task asks of its machine, and which sandbox it goes to."""

import json

import pytest
from support import GRADER, SCRIPT_CHECK, SOLVE, by, command, scores, write
from support.plans import plan, problems, trial_ids

SERVE = "cd /tmp; python3 -m http.server 8123 --bind 127.0.0.1"
FETCH = 'python3 -c \'from urllib.request import *; urlretrieve("http://127.0.0.1:8123/a", "{}")\''
POOL = {"provider": "ssh", "hosts": ["127.0.0.1"]}


def test_the_set_up_step_and_the_services_are_ready_before_the_agent(project):
    project.task(
        files={"setup/prepare.sh": "echo preparing; echo the-answer-is-4217 > /tmp/a"},
        setup="bash setup/prepare.sh",
        services={"web": {"run": f"sleep 0.5; {SERVE}", "ready": FETCH.format("/dev/null")}},
    )
    (row,) = project.run(command("ls; " + FETCH.format("output/answer.txt")))
    assert (row["score"], project.stdout_of(row)) == (1, "input\noutput\n")
    assert project.stored("try-1/stage.log")[0].read_text() == "preparing\n"
    write(project.root, {"tasks/sum/setup/prepare.sh": "echo other > /tmp/a"})
    (changed,) = project.run()
    assert (changed["trial"] != row["trial"], changed["score"]) == (True, 0)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"services": {"db": "nosuchprogram"}}, "the service db ended with exit status 127"),
        ({"services": {"db": {"run": "exit 4", "ready": "false", "timeout": "1h"}}}, "status 4"),
        ({"setup": "echo no licence >&2; exit 3"}, "exit status 3: no licence"),
        (
            {"services": {"db": {"run": "echo port taken", "ready": "false", "timeout": "3s"}}},
            "the service db was not ready in 3 seconds. It said: port taken",
        ),
    ],
)
def test_a_failed_set_up_is_the_tasks_fault(project, settings, words):
    project.task(**settings)
    (row,) = project.run(command(SOLVE), retries=0, status=1)
    assert (row["score"], row["fault"]) == (None, "task")
    assert words in row["fault_message"]


def test_a_machine_that_is_too_small_gives_no_score(project):
    project.task("fits", needs={"cpus": 1, "memory": "1GB"})
    project.task("wide", needs={"cpus": 4096})
    project.task("deep", needs={"memory": "900TB"})
    rows = by("task", project.run(command(SOLVE), status=1))
    assert {name: row["score"] for name, row in rows.items()} == {
        "fits": 1,
        "wide": None,
        "deep": None,
    }
    assert "needs 4096 processors" in rows["wide"]["fault_message"]
    assert (rows["deep"]["tries"], rows["deep"]["fault"]) == (1, "sandbox")


def test_one_experiment_sends_tasks_to_different_sandboxes(project):
    project.task("office")
    project.script_task(name="trusted-sum")
    sandboxes = [{"provider": "process", "name": "bare", "tasks": "trusted-*"}, "local"]
    rows = project.run(command(SOLVE), sandbox=sandboxes)
    where = {row["task"]: (row["sandbox"], row["isolated"], row["score"]) for row in rows}
    assert where == {"office": ("local", True, 1), "trusted-sum": ("bare", False, 1)}
    project.cli("regrade", project.out, "--all")
    assert project.trials() == rows
    rows = project.run(flags=["--sandbox", "bare"])
    assert ({row["sandbox"] for row in rows}, scores(rows)) == ({"bare"}, {"agent": 1})


def test_a_task_goes_to_the_first_sandbox_that_has_what_it_needs(files):
    files.task("plain")
    files.task("stack", {"env/compose.yaml": "services: {main: {}}"}, image="env/compose.yaml")
    files.task("cad", os="windows", network="public")
    files.experiment("noop", sandbox=["local", "docker", POOL | {"os": "windows"}])
    where = {key[0]: (p.backend.name, p.grader.name) for key, p in plan().placements.items()}
    assert where == {"plain": ("local",) * 2, "stack": ("docker",) * 2, "cad": ("ssh", "local")}


def test_which_image_a_task_gets(files, monkeypatch):
    files.task("own", image="ubuntu:24.04")
    files.task("packages", image={"apt": "jq", "pip": ["six==1.17.0"]})
    files.task("none")

    def images(**settings):
        files.experiment("noop", **settings)
        return [str(placed.image) for placed in plan().placements.values()]

    def laid_over(base):
        return [base, "ubuntu:24.04", f"{base} + jq + six==1.17.0"]

    assert images(sandbox="docker") == laid_over("python:3.12-slim")
    before = trial_ids()
    monkeypatch.setenv("WORKTRIAL_IMAGE", "ours:1")
    assert images(sandbox="docker") == laid_over("ours:1")
    assert [a == b for a, b in zip(before, trial_ids(), strict=True)] == [False, True, False]
    assert images(sandbox="docker", image="team:2") == laid_over("team:2")
    assert images()[0] == "None"


@pytest.mark.parametrize(
    ("task", "experiment", "expected"),
    [
        ({"network": "open"}, {}, "should be none, public, or a list of hosts"),
        ({"network": ["https://a.test/"]}, {}, "is no host"),
        ({"network": ["a.test"]}, {"sandbox": "process"}, "needs to be kept off the network"),
        ({}, {"sandbox": POOL}, "with `network: public` in the experiment"),
        ({"image": "ubuntu"}, {"sandbox": "process"}, "needs a sandbox image"),
        ({"image": "Dockerfile"}, {}, "Move it to a folder of its own"),
        ({"image": "env/Dockerfile"}, {}, "there is no file tasks/sum/env/Dockerfile"),
        ({"image": "--privileged"}, {}, "is no image's name"),
        ({"image": {"apt": "jq curl"}}, {}, "is no package"),
        ({"image": {"pip": "--index-url=x"}}, {}, "is no package"),
        ({"image": {"name": "a", "dockerfile": "b"}}, {}, "give only one of"),
        ({"needs": {"gpus": 1}}, {"sandbox": "process"}, "needs a GPU"),
        ({"needs": {"memory": "8GB"}, "limits": {"memory": "1GB"}}, {}, "more memory than"),
        ({"os": "windows"}, {}, "needs Windows, which the local sandbox cannot give"),
        ({}, {"sandbox": []}, "should name at least one"),
        ({}, {"sandbox": [3]}, "sandbox[0]: should be a provider's name"),
        ({}, {"sandbox": {"hosts": []}}, "'provider' is missing"),
        ({}, {"sandbox": ["local", "local"]}, "two sandboxes are called 'local'"),
        ({}, {"sandbox": {"provider": "local", "task": "a"}}, "Did you mean 'tasks'?"),
        ({}, {"sandbox": {"provider": "local", "tasks": "a*"}}, "none takes the task 'sum'"),
        ({}, {"ray_address": "127.0.0.1:1"}, "needs `executor: ray`"),
    ],
)
def test_what_cannot_be_given_is_refused_at_planning(files, task, experiment, expected):
    files.task(files={"Dockerfile": "FROM scratch"}, **task)
    files.experiment("noop", **experiment)
    assert any(expected in problem for problem in problems()), problems()


def test_keep_leaves_no_machine_on_which_the_try_could_not_start(project):
    project.task(needs={"cpus": 4096})
    project.env["WORKTRIAL_CACHE"] = str(project.root / "cache")
    (row,) = project.run(command(SOLVE), flags=["--keep"], status=1)
    assert row["fault"] == "sandbox"
    assert not [name for name in project.json("clean")["removed"] if "scratch" not in name]


def test_a_grader_gets_no_set_up_step_or_service(project):
    grader = GRADER.replace("int(right)", "int(right and not os.path.exists('/tmp/ran'))")
    mark = "touch /tmp/ran"
    project.task(
        files={"grader/grade.py": grader}, checks=[SCRIPT_CHECK], setup=mark, services={"a": mark}
    )
    assert scores(project.run(command(f"test -e /tmp/ran && {SOLVE}"))) == {"agent": 1}


@pytest.mark.parametrize(
    ("folder", "settings"),
    [
        ("env", {"image": "env/Dockerfile"}),
        ("setup", {"setup": "true"}),
        ("big", {"data": {"input": "big"}}),
    ],
)
def test_no_link_carries_a_reference_in(files, folder, settings):
    task = files.task(files={f"{folder}/Dockerfile": "FROM scratch"}, **settings)
    (task / folder / "shortcut").symlink_to("../reference")
    files.experiment("noop")
    assert "a link into reference/" in problems()[0]


def test_an_experiments_image_may_not_be_built_from_its_tasks(files):
    files.task()
    write(files.root, {"tasks/Dockerfile": "FROM scratch", "env/Dockerfile": "FROM scratch"})
    files.experiment("noop", image="tasks/Dockerfile")
    assert "is part of a task or a run" in problems()[0]
    files.experiment("noop", image="env/Dockerfile")
    assert trial_ids()


def test_an_isolated_agents_work_is_never_graded_on_the_bare_host(files):
    files.task(network="public")
    files.experiment("noop", sandbox=[{"provider": "process", "tasks": "trusted-*"}, POOL])
    assert [placed.grader.name for placed in plan().placements.values()] == ["local"]


def test_all_that_changes_the_machine_makes_a_new_trial(files):
    def id_with(provider="local", **settings):
        files.task(**settings)
        files.experiment("noop", sandbox={"name": "lab", "provider": provider})
        return trial_ids()[0]

    changes = [{}, {"provider": "process"}, {"needs": {"cpus": 2}}, {"network": "public"}]
    changes += [{"network": ["a.test"]}, {"image": "a"}, {"setup": "true"}]
    assert len({id_with(**change) for change in changes}) == len(changes)


def test_clean_looks_wherever_a_run_has_been(project):
    project.task(network="public")
    scripts = {"create": "false", "destroy": "true", "list": "echo >> listed"}
    project.run("noop")
    record = json.loads((project.out / "plans/plan-1.json").read_text())
    machines = {"sandbox": {"provider": "ssh", **scripts}, "image": "gone/Dockerfile"}
    write(project.out, {"plans/plan-2.json": json.dumps(record | {"machines": machines})})
    project.run()
    project.cli("clean", project.out)
    assert (project.root / "listed").read_text() == "\n\n"
    (project.root / "listed").unlink()
    (project.root / "listed").mkdir()  # So that listing fails.
    assert "Could not remove" in project.cli("clean", project.out, status=1).stderr


def test_a_pattern_that_matches_no_task_is_warned_of(project):
    project.task()
    project.experiment("noop", sandbox=[{"provider": "qemu", "tasks": "smu"}, "local"])
    assert "No task's id matches 'smu'" in project.cli("run", "experiment.yaml", "--dry-run").stderr
