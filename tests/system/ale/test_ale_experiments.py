"""Experiment, agent, environment and list files in ALE's format, written for these tests."""

import os
from pathlib import Path
from unittest import mock

import pytest
import yaml
from support import write
from support.model_server import REAL_KEY
from system.ale.helpers import copy_tasks, vary

from worktrial.core.errors import InputError
from worktrial.runner.experiment import RunOptions, read_experiment

CLOUD = {"provider": "gcloud", "image": "ale-ubuntu22", "gcloud": {"project": "${env:NOT_SET}"}}
DOCKER = {"provider": "docker", "image": "ale-ubuntu22-docker", "docker": {"shm_size": "2g"}}
CLAUDE = {"harness": "claude_code", "model": "anthropic/claude-sonnet-4.6"}


@pytest.fixture(autouse=True)
def task(files):
    with mock.patch.dict(os.environ):  # Secret files are read into it.
        yield copy_tasks(files)


def snapshots(ubuntu, **more):
    return {"snapshots": {"cpu-free-ubuntu": ubuntu}, **more}


def lay_out(*agents, machines=None, **more):
    names = [f"agents/{number}.yaml" for number in range(len(agents) or 1)]
    experiment = {"name": "pilot", "agents": names, "environment": "env.yaml", "tasks": "few.txt"}
    content = dict(zip(names, agents or [CLAUDE], strict=True))
    content |= {"env.yaml": machines or snapshots(CLOUD), "exp.yaml": experiment | more}
    write(Path(), {name: yaml.safe_dump(data) for name, data in content.items()})
    write(Path(), {"few.txt": "# Ours.\noffice/double_it\n"})


def read(**options):
    return read_experiment(RunOptions(Path("exp.yaml"), **options))


def test_it_runs_with_its_secrets_variants_and_suffix(project, task, server):
    vary(task)
    config = {"provider": "direct", "base_url": "${env:SERVER}", "api_key": "${env:ITS_KEY}"}
    lay_out(
        {"harness": "droid"},
        {"harness": "ale_claw", "model": "openai/test-model", "config": config},
        secret_file="keys.env",
        tasks=[{"path": "office/double_it", "variants": [2]}],
        prompt_suffix="  Work alone.\n",
        wall_time_s=600,
    )
    project.env["ITS_KEY"] = "the file's wins"
    write(
        project.root, {"keys.env": f'export ITS_KEY="{REAL_KEY}"\nSERVER={server.url}/v1 # Ours.'}
    )
    assert "worktrial has no droid" in project.cli("run", "exp.yaml", status=2).stderr
    flags = ["--only-agent", "ale_claw", "--only-task", "office/double_it"]
    said = project.cli("run", "exp.yaml", *flags).stderr
    assert "gcloud and its settings are not honoured" in said and "runs in its place" in said
    project.out = project.root / ".logs/ale/pilot.worktrial"
    (row,) = project.trials()
    assert (row["system"], row["variant"], row["score"]) == ("builtin:openai/test-model", "c", 0.75)
    assert rb"Variant c.\n\nWork alone.\n\nYou have 10 minutes" in server.requests[0][2]
    stored = [path.read_bytes() for path in project.out.rglob("*") if path.is_file()]
    assert not any(REAL_KEY.encode() in content for content in stored)


def test_a_dry_run_warns_too_and_a_variant_that_is_not_there_is_refused(project):
    lay_out(tasks="few.yaml", cleanup_mode="stop")
    write(project.root, {"few.yaml": "- path: office/double_it"})
    assert "cleanup_mode: not honoured" in project.cli("run", "exp.yaml", "--dry-run").stderr
    write(project.root, {"few.yaml": "- {path: office/double_it, variants: [1]}"})
    assert "no variant 1" in project.cli("run", "exp.yaml", "--dry-run", status=2).stderr


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (
            CLAUDE
            | {"config": {"max_turns": -1, "cli_version": "@anthropic-ai/claude-code@2.1.9"}},
            {
                "harness": "claude-code",
                "model": "openrouter/anthropic/claude-sonnet-4.6",
                "version": "2.1.9",
                "env": {"MAX_THINKING_TOKENS": "31999"},
                "settings": {},
            },
        ),
        (
            {
                "harness": "claude_code",
                "id": "direct",
                "model": "claude-x",
                "config": {"provider": "direct", "max_turns": 3, "max_thinking_tokens": None},
            },
            {
                "name": "direct",
                "model": "anthropic/claude-x",
                "env": {"CLAUDE_CODE_DISABLE_THINKING": "1"},
                "settings": {"max_turns": 3},
            },
        ),
        (
            CLAUDE | {"config": {"base_url": "https://relay.example/api"}},
            {"base_url": "https://relay.example/api/v1"},
        ),
        (
            {"harness": "codex", "config": {"model": "openai/gpt-x"}},
            {
                "harness": "codex",
                "model": "openrouter/openai/gpt-x",
                "settings": {"effort": "high"},
            },
        ),
        (
            {"harness": "gemini_cli", "model": "gemini-x", "config": {"provider": "google"}},
            {"harness": "gemini-cli", "model": "google/gemini-x"},
        ),
        (
            {"harness": "ale_claw", "model": "gemini/x", "config": {"thinking_level": "low"}},
            {"name": "builtin:google/x", "settings": {"max_steps": 100, "effort": "low"}},
        ),
    ],
)
def test_each_harness_maps_to_ours(theirs, ours):
    lay_out(theirs)
    assert read().settings.agents[0].model_dump(include=set(ours)) == ours


def test_the_environment_maps_to_sandboxes_and_data(task):
    write(Path(), {"data/x": "", "tasks/cad/draw/task_card.json": '{"vm": {"snapshot": "big"}}'})
    machines = snapshots(DOCKER, task_data_source="local:data")
    machines["snapshots"]["big"] = {"provider": "qemu", "qemu": {"disk_source": "/disks/a.qcow2"}}
    lay_out(machines=machines, tasks=[{"path": "office/double_it"}, {"path": "cad/draw"}])
    experiment = read()
    assert experiment.machines == {
        "network": "public",
        "image": "agentslastexam/ale-ubuntu22-docker:latest",
        "sandbox": [
            {"provider": "docker", "tasks": ["office/double_it"]},
            {"provider": "qemu", "disk": "/disks/a.qcow2", "name": "qemu-big"},
        ],
    }
    assert experiment.options.task_data == "data"
    assert read(sandbox="local").machines == {"network": "public", "sandbox": "local"}
    assert read(sandbox="docker").machines["image"].startswith("agentslastexam/")
    lay_out(machines=snapshots(CLOUD, task_data_source="hf://lab/data"))
    assert read().options.task_data == "hf://datasets/lab/data"
    assert read(task_data="elsewhere").options.task_data == "elsewhere"


def test_our_own_keys_may_be_added_and_win():
    static = {"provider": "static", "endpoint": "http://127.0.0.1:5000"}
    ours = {"sandbox": "local", "repeats": 3, "ale": {"desktop": True}, "judge": "openai/x"}
    agent = CLAUDE | {"config": {"max_budget_usd": 2}}
    lay_out(agent, machines=static, prompt_suffix="Go.", max_attempts=1, **ours)
    experiment = read()
    settings = experiment.settings
    assert (settings.repeats, settings.retries, settings.limits.cost_usd) == (3, 0, 2)
    assert settings.ale.model_dump(exclude_defaults=True) == {
        "prompt_suffix": "Go.",
        "desktop": True,
    }
    assert experiment.warnings == []


def test_secrets_that_are_found_unasked_yield_to_the_shell():
    lay_out(name="${env:FIRST}-${env:SECOND}", concurrency="${env:THIRD}")
    os.environ["FIRST"] = "shell"
    secrets = {"secret/.env": "FIRST=file\nSECOND='a # b'\n", ".env": "SECOND=late\nTHIRD=7"}
    write(Path(), secrets | {"secret/eval_time/judge.env": "LLM_JUDGE_MODEL=gpt-x"})
    settings = read().settings
    assert (settings.name, settings.concurrency) == ("shell-a # b", 7)
    assert (settings.judge[0].model, settings.ale.own_judge_models) == ("openai/gpt-x", True)


def test_whatever_is_not_honoured_is_named():
    config = {"invented": "sk-secret-value", "dangerously_skip_permissions": False}
    machines = snapshots(DOCKER | {"resolution": [800, 600]}, output_path="gs://b", extra=1)
    agent = CLAUDE | {"executor": "docker", "config": config}
    lay_out(agent, machines=machines, auto_resume=False, output={"root": "o", "zip": True})
    said = "\n".join(read().warnings)
    named = ["executor", "shm_size", "resolution", "output_path", "extra", "auto_resume", "zip"]
    assert [name for name in [*config, *named, "desktop"] if name not in said] == []
    assert "sk-secret-value" not in said


@pytest.mark.parametrize(
    ("agents", "more", "message"),
    [
        ([], {"wall_time": 5}, "wall_time: unknown key. Did you mean 'wall_time_s'?"),
        ([], {"wall_time_s": "soon"}, "wall_time_s: should be a valid integer"),
        ([], {"name": "${env:NOT_SET}"}, "name: $NOT_SET is not set"),
        ([], {"agent": "a.yaml"}, "cannot go with `agents`"),
        ([], {"output": "here"}, "output: should be keys with values"),
        ([], {"environment": "nowhere.yaml"}, "nowhere.yaml"),
        ([], {"tasks": []}, "'tasks' is missing"),
        ([], {"tasks": [{"path": "office/double"}]}, "Did you mean 'office/double_it'?"),
        ([], {"machines": {"provider": "static", "image": "ale-win10"}}, "cua, os: windows"),
        ([], {"machines": {"provider": "daytona"}}, "worktrial has no daytona"),
        ([], {"machines": {"snapshots": {"gpu-free": CLOUD}}}, "has no 'cpu-free-ubuntu'"),
        ([], {"machines": snapshots("docker")}, "should be keys with values"),
        ([], {"machines": snapshots(CLOUD, task_data_source="mounted:/d")}, "or --task-data"),
        ([], {"machines": {"provider": "qemu", "disk_source": "gs://b/a"}}, "is not downloaded"),
        ([{"class": "my.Deployer"}], {}, "class: worktrial has no my.Deployer"),
        ([{"harness": "gemini_cli"}], {}, "Write `provider: google`"),
        ([CLAUDE | {"models": "x"}], {}, "models: unknown key"),
        ([CLAUDE | {"config": {"api_key": "sk-secret-value"}}], {}, "api_key: write ${env:NAME}"),
        ([CLAUDE, CLAUDE | {"config": {"max_budget_usd": 1}}], {}, "differ in max_budget_usd"),
        ([["a list"]], {}, "should be keys with values"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name(agents, more, message):
    lay_out(*agents, **more)
    with pytest.raises(InputError) as refusal:
        read()
    assert message in str(refusal.value)
    assert ".yaml" in str(refusal.value) and "sk-secret-value" not in str(refusal.value)
