"""The lock, `reproduce` and `diff`."""

import shutil

import pytest
from support import FIXTURES, SOLVE, command, write
from support.sharing import all_text, edit_json, exported

from worktrial.core.errors import InputError
from worktrial.core.lock import LockedTrial
from worktrial.core.places import BUNDLED
from worktrial.gateway.requested import requested_in
from worktrial.gateway.traffic import TrafficLog
from worktrial.reports.card.card import read_card
from worktrial.reports.reruns import agreements
from worktrial.results.masking import MASK
from worktrial.runner.reproduce import Rerun, experiment_from
from worktrial.store.lock import lock_of
from worktrial.store.run import RunFolder


def named(found):
    return [each["file"] or (each["subject"], each["item"]) for each in found["differences"]]


def test_the_demo_gives_identical_grades_from_its_card_on_another_machine(project):
    some = ("plan-rota", "audit-expenses", "office/overtime")
    project.cli("run", BUNDLED / "demo/experiment.yaml", *(f"--only-task={task}" for task in some))
    exported(project.root / "runs/demo", "card", project.root / "card")
    shutil.rmtree(project.root / "runs")
    assert "/bundled" not in all_text(project.root / "card")
    found = project.json("reproduce", "card/card.html")
    assert found["agrees"] and not found["differences"]
    assert [(s["verdict"], s["trials"]) for s in found["systems"]] == [("identical", 3)] * 4


def test_whatever_changed_is_named(project):
    task = project.task()
    project.task("gone")
    write(project.root, {"mine/main.sh": SOLVE, "quiz.csv": "id,question,answer\nq,Six by 7?,42\n"})
    agent = command("sh $WORKTRIAL_AGENT/main.sh", files="mine", env={"SECRET": "first-value"})
    project.run(agent, tasks=["tasks", "quiz.csv"], limits={"time": "2h"})
    assert "first-value" not in all_text(project.out)

    write(task, {"input/numbers.txt": "1"})
    said = project.cli("reproduce", project.out)
    assert "Differs: tasks/sum/input/numbers.txt" in said.stderr
    assert "tasks/sum/input/numbers.txt" in said.stdout and "Every grade is the same" in said.stdout
    assert named(project.json("diff", project.out, "runs/experiment-again")) == [
        "tasks/sum/input/numbers.txt"
    ]

    write(task, {"reference/answer.txt": "other", "input/new.txt": ""})
    write(project.root, {"mine/main.sh": "", "quiz.csv": "id,question,answer\nq,Six by 7?,43\n"})
    shutil.rmtree(project.root / "tasks/gone")
    project.task("added")
    assert named(project.json("reproduce", project.out, "--dry-run")) == [
        *(f"tasks/sum/{name}.txt" for name in ("input/new", "input/numbers", "reference/answer")),
        "quiz.csv",
        ("gone", "task"),
        "mine/main.sh",
    ]


def test_a_moved_project_reruns_just_the_trials_that_it_had(project, tmp_path_factory):
    project.task(), project.task("other")
    agent = command(SOLVE, env={"SECRET": "first-value"})
    project.run(agent, "noop", flags=["--only-task", "sum", "--only-agent", "agent"])
    project.run(flags=["--only-task", "other", "--only-agent", "noop"])
    moved = shutil.copytree(project.root, tmp_path_factory.mktemp("moved"), dirs_exist_ok=True)
    shutil.rmtree(project.root / "tasks")
    found = project.json("reproduce", moved / "runs/experiment")
    assert not found["differences"] and [s["trials"] for s in found["systems"]] == [1, 1]

    (moved / "experiment.yaml").unlink()
    assert "SECRET" in project.cli("reproduce", moved / "runs/experiment", status=2).stderr
    project.env["SECRET"] = "second-value"
    found = project.json("reproduce", moved / "runs/experiment", "--dry-run")
    assert named(found) == [("agent", "the value of SECRET")]


def test_regrading_keeps_the_lock_true(project):
    task = project.task()
    project.run("oracle")
    write(task, {"reference/answer.txt": "mended"})
    project.cli("regrade", project.out)
    assert named(project.json("reproduce", project.out, "--dry-run")) == []


def test_a_run_without_a_lock_is_told_how_to_get_one(files):
    run = shutil.copytree(FIXTURES / "format-1/run", files.root / "run")
    assert lock_of(RunFolder.open(run)).task_files["sum"]["input/parts.csv"]
    (run / "plans/plan-2.json").unlink()
    with pytest.raises(InputError, match="Repeat the `worktrial run` command"):
        lock_of(RunFolder.open(run))


def stored_lock():
    return read_card(FIXTURES / "export-1/card.json").locks[0]


AGENT = {"harness": "command", "command": "true", "name": "agent"}


@pytest.mark.parametrize(
    ("asked", "risk"),
    [
        ({"agents": [AGENT | {"runs_in": "host"}]}, "on this machine"),
        ({"agents": [{"harness": "python", "function": "a:b"}]}, "runs a:b on this machine"),
        ({"agents": [{"harness": "http", "url": "http://s.invalid/${HOME}"}]}, "sends the tasks"),
        ({"agents": [AGENT | {"files": "~/.ssh"}]}, "is given the folder"),
        ({"agents": [AGENT | {"files": "a/../.."}]}, "is given the folder"),
        ({"agents": [AGENT | {"model": "openai/x", "base_url": "http://127.0.0.1:1"}]}, "your key"),
        ({"judge": {"model": "openai/x", "api_key_env": "HOME"}}, r"\$HOME is sent"),
        ({"tasks": ["tasks", ".."]}, "reads tasks from"),
        ({"judge": {"model": "scripted/x", "script": "/etc/passwd"}}, "reads /etc/passwd"),
        ({"sandbox": "process"}, "process sandbox"),
        ({"sandbox": [{"provider": "docker", "host": "x"}]}, "docker sandbox"),
        ({"network": "public"}, "opens the network"),
        ({"harbor": {"allow_env": ["*"]}}, "passes variables"),
        ({"judge": {"model": "openai/m", "api_key_command": "id"}}, "runs `id` on this machine"),
        ({"judge": {"model": "openai/m", "proxy": "http://p.invalid"}}, "uses a proxy"),
        ({"agents": [AGENT | {"headers": {"X-A": "${HOME}"}}]}, "sends headers"),
        ({"agents": [AGENT | {"allow_features": ["web_search"]}]}, "ask its model for web_search"),
    ],
)
def test_a_card_reaches_beyond_a_sandbox_only_if_trusted(files, asked, risk):
    files.task()
    lock = stored_lock()
    lock = lock.model_copy(update={"experiment": {"tasks": ["tasks"], "agents": [AGENT], **asked}})
    with pytest.raises(InputError, match=risk):
        experiment_from(lock, Rerun(files.root / "card.json"), None)
    assert (
        experiment_from(lock, Rerun(files.root / "card.json", trust=True), None).name == lock.name
    )


def test_a_card_with_a_key_taken_out_is_not_run(files):
    masked = {"agents": [AGENT | {"command": f"KEY={MASK} run"}]}
    with pytest.raises(InputError, match="put the value back"):
        experiment_from(
            stored_lock().model_copy(update={"experiment": masked}), Rerun(files.root), None
        )


def test_a_rerun_that_lacks_tasks_is_no_agreement(project):
    project.task(), project.task("gone")
    project.run("oracle")
    shutil.rmtree(project.root / "tasks/gone")
    found = project.json("reproduce", project.out, status=1)
    assert found["agrees"] is None and found["systems"][0]["lost"] == 1


def test_a_card_names_no_machine():
    machines = {"sandbox": {"provider": "ssh", "hosts": ["me@inner"]}, "ray_address": "inner:1"}
    lock = stored_lock().model_copy(update={"experiment": machines}).for_publishing()
    assert lock.experiment == {"sandbox": [{"provider": "ssh"}]}


def test_a_newer_card_is_refused_by_name(files):
    card = shutil.copy(FIXTURES / "export-1/card.json", files.root)
    edit_json(files.root / "card.json", lambda content: content.update(version=2))
    assert "Upgrade" in files.cli("reproduce", card, status=2).stderr


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (lambda task, repeat: (task + repeat) % 2, "identical"),
        (lambda task, repeat: (task + repeat + 1) % 2, "agrees"),
        (lambda task, repeat: 1, "differs"),
        (lambda task, repeat: None, "unknown"),
    ],
)
@pytest.mark.parametrize("repeats", [1, 4])
def test_agreement_within_the_noise(after, verdict, repeats):
    lock = stored_lock()

    def scored(score):
        grid = ((task, repeat) for task in range(40) for repeat in range(repeats))
        trials = [LockedTrial(str(t), None, lock.systems[0].name, r, score(t, r)) for t, r in grid]
        return lock.model_copy(update={"trials": trials})

    assert agreements(scored(lambda t, r: (t + r) % 2), scored(after))[0].verdict == verdict


@pytest.mark.parametrize(
    "request_",
    [
        {
            "temperature": 0.5,
            "max_tokens": 9,
            "output_config": {"effort": "low"},
            "tools": [{"name": "sh"}],
        },
        {
            "temperature": 0.5,
            "max_completion_tokens": 9,
            "reasoning_effort": "low",
            "tools": [{"function": {"name": "sh"}}],
        },
        {
            "temperature": 0.5,
            "max_output_tokens": 9,
            "reasoning": {"effort": "low"},
            "tools": [{"type": "sh"}],
        },
        {
            "generationConfig": {
                "temperature": 0.5,
                "maxOutputTokens": 9,
                "thinkingConfig": {"thinkingLevel": "low"},
            },
            "tools": [{"functionDeclarations": [{"name": "sh"}]}],
        },
    ],
)
def test_the_settings_that_were_sent_are_those_of_the_main_loop(tmp_path, request_):
    log = TrafficLog(tmp_path / "traffic.jsonl")
    log.add_request(1, {"temperature": 0, "top_p": float("nan")})
    log.add_request(2, request_ | {"top_k": float("inf"), "seed": {"no": "number"}})
    found = requested_in(tmp_path / "traffic.jsonl")
    assert found.settings == {"temperature": 0.5, "max_tokens": 9, "reasoning_effort": "low"}
    assert found.tools == ["sh"]
