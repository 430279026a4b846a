"""Inspect's logs: made-up ones, and those that the real Inspect writes."""

import fcntl
import json
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.logs import (
    column,
    inspect_log,
    load,
    sample,
    told,
    write_archive,
    write_eval,
    write_json,
)
from support.own_network import own_network

import worktrial
from worktrial.core.errors import InputError
from worktrial.core.places import cache_folder
from worktrial.results.logs import jsonfile

INSPECT = "inspect-ai==0.3.298"
TWO = [sample("a"), sample("b", "I")]


@pytest.mark.parametrize("form", ["zstd", "deflate", "utf-8", "utf-8-sig", "utf-16"])
def test_every_form_gives_the_same(tmp_path, form):
    log, path = inspect_log(TWO), tmp_path / "log.eval"
    if form in ("zstd", "deflate"):
        write_eval(path, log, 93 if form == "zstd" else zipfile.ZIP_DEFLATED)
    else:
        (path := tmp_path / "log.json").write_text(json.dumps(log, ensure_ascii=False), form)
    loaded = load(path)
    wanted = ("benchmark", "task", "system", "score", "tokens", "cost_usd", "seconds", "level")
    assert loaded.frame.select(wanted).rows() == [
        ("sums", "a", "lab/toy", 1, 110, 0.25, 1.5, "2"),
        ("sums", "b", "lab/toy", 0, 110, 0.25, 1.5, "2"),
    ]
    assert "answer" not in loaded.frame.columns
    assert loaded.headlines[0].agrees and not loaded.notices
    detail = loaded.detail(1)
    step = detail.trajectory.steps[1]
    assert (detail.instruction, detail.references) == ("Add them, s'il vous plaît.", ["5"])
    assert detail.checks[0].reason == "The value is I. Compared."
    assert (step.tool_calls[0].arguments, step.observations[0].content) == ({"x": "2 + 3"}, "5")
    assert (step.usage.input, step.usage.cache_read) == (100, 40)


def test_errors_are_missing_and_limits_count(tmp_path):
    error = {"error": {"message": "RuntimeError('gone')"}}
    refused = [{"event": "model", "model": "lab/toy", "error": "529"}]
    samples = [
        sample("limited", limit={"type": "time"}),
        sample("scored anyway", "I", **error),
        sample("refused", None, events=refused, **error),
        sample("unscored", float("nan")),
        sample("cancelled", None, error={"message": "CancelledError()"}),
    ]
    loaded = load(write_json(tmp_path / "log.json", inspect_log(samples, headline=0.2)))
    assert loaded.frame.select("score", "status", "stop", "fault").rows() == [
        (1, "graded", "time_limit", None),
        (None, "fault", None, "harness"),
        (None, "fault", None, "model_api"),
        (None, "fault", "finished", "grader"),
        (None, "pending", "cancelled", None),
    ]
    assert "is 0.2000, and ours is 1.0000: it counts as 0 the 4 trials" in told(loaded)


def test_a_reducer_other_than_the_mean_is_named(tmp_path):
    log = inspect_log([sample("a"), sample("a", "I", epoch=2)], headline=1)
    log["eval"]["config"] = {"epochs": 2}
    log["results"]["scores"][0]["reducer"] = "max"
    (check,) = worktrial.report(write_json(tmp_path / "log.json", log))["headlines"]
    assert (check["value"], check["score"], check["agrees"]) == (1, 0.5, False)
    assert "by 'max'" in check["why"]


def test_the_choice_of_a_metric_and_its_scale(tmp_path):
    scores = {"words": {"value": "fine"}, "rubric": {"value": {"style": 0.25, "length": 7}}}
    path = write_json(tmp_path / "log.json", inspect_log([sample("a", scores=scores)]))
    assert column(load(path), "score") == [0.25]
    assert "took the metric 'rubric/style', and not" in told(load(path))
    assert worktrial.load(path, metric="length", scale=10)["score"].to_list() == [0.7]
    assert "no score is above 1, yet" in told(load(path, scale=(0, 100)))
    for metric, problem in {
        "length": "sample 'a', epoch 1: the score 7 is outside the scale.*--scale",
        "words": "'words' is fine, which is no number",
        "stile": "has no metric 'stile'. Choose from: 'rubric/style'",
    }.items():
        with pytest.raises(InputError, match=problem):
            load(path, metric=metric)


def test_conditions_hold_what_is_disclosed_and_no_key(tmp_path):
    args = {"api_key": "made-up", "base_url": "https://me:made-up@models.example/v1"}
    spec = {"model_args": args, "sandbox": {"type": "docker"}, "packages": {"inspect_ai": "0.3.1"}}
    log = inspect_log(TWO, config={"temperature": 0, "max_connections": 9}, **spec)
    log["eval"]["config"] = {"token_limit": 5000}
    params = {"attempts": 3, "tools": [[{"name": "bash"}]], "truncation": "auto"}
    log["plan"]["steps"] = [{"solver": "react", "params": params}]
    c = load(write_json(tmp_path / "log.json", log)).from_logs[0].conditions
    assert c.settings == {"temperature": 0, "model.base_url": "https://models.example/v1"}
    assert (c.harness, c.tools, c.sandbox, c.context) == ("react", ["bash"], "docker", "auto")
    assert (c.limits, c.submissions, c.feedback) == ({"tokens": 5000}, 3, "oracle")
    assert (c.library_version, c.tasks, c.network) == ("0.3.1", 2, None)


def test_a_sample_that_is_too_large_has_its_summarys_score(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonfile, "MAX_BYTES", 5000)
    log = inspect_log([sample("a"), sample("b", "P", input="x" * 6000)])
    with pytest.raises(InputError, match=r"b_epoch_1\.json is larger than the limit"):
        load(path := write_eval(tmp_path / "log.eval", log))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("summaries.json", json.dumps([sample("a"), sample("b", "P")]))
    assert column(load(path), "score") == [1, 0.5]
    assert "only the summary was read of 1 sample" in told(load(path))


def test_a_killed_log_has_its_unfinished_trials_missing(tmp_path):
    log = inspect_log([], dataset={"sample_ids": ["a", "b", "c"]})
    members = {"_journal/start.json": {"eval": log["eval"]}, "samples/a_epoch_1.json": sample("a")}
    loaded = load(write_archive(tmp_path / "log.eval", members))
    assert column(loaded, "status") == ["graded", "pending", "pending"]
    assert "was killed, or is still being written, and holds 1 of its 3 trials" in told(loaded)


def real_inspect():
    folder = cache_folder() / "test-programs" / INSPECT.replace("==", "-")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name("inspect.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done := folder / ".installed").exists():
            subprocess.run(
                [sys.executable, "-m", "venv", "--clear", "--without-pip", folder], check=True
            )
            pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
            subprocess.run([*pip, "install", "--quiet", "--no-compile", INSPECT], check=True)
            done.touch()
    return folder / "bin/python"


@pytest.mark.real
def test_scores_equal_inspects(tmp_path):
    python = real_inspect()
    shutil.copy(Path(__file__).with_name("inspect_tasks.py"), tmp_path)
    with own_network() as network:
        argv = ["env", f"HOME={tmp_path}", python, "inspect_tasks.py"]
        writer = network.start(*argv, cwd=tmp_path, stdout=subprocess.PIPE)
        printed = writer.communicate(timeout=600)[0]
    assert writer.returncode == -signal.SIGKILL  # In the middle of its last log.
    for name, theirs in json.loads(printed).items():
        loaded = load(tmp_path / name)
        rows = loaded.frame.select("task", "repeat", "score").rows()
        assert sorted(f"{task}/{repeat}" for task, repeat, _ in rows) == sorted(theirs["scores"])
        assert {f"{task}/{repeat}": score for task, repeat, score in rows} == theirs["scores"]
        (check,) = loaded.headlines
        assert (check.value, check.agrees, check.cut_short) == (theirs["headline"], True, None)

    whole = load(tmp_path / "whole")
    first = whole.frame.select("task", "stop", "fault", "tokens", "cost_usd").head(4).rows()
    assert sorted(first) == [  # The judge's thousand tokens are not the agent's.
        ("breaks", None, "harness", None, None),
        ("loops", "turn_limit", None, 330, pytest.approx(0.252)),
        ("right", "finished", None, 220, pytest.approx(0.168)),
        ("wrong", "finished", None, 220, pytest.approx(0.168)),
    ]
    conditions = whole.from_logs[0].conditions
    assert (conditions.tools, conditions.judge) == (["add"], "mockllm/judge")
    assert load(tmp_path / "whole", metric="style").headlines[0].agrees
    assert column(load(tmp_path / "killed"), "score") == [1, 0, 0, *[None] * 5]
    assert load(tmp_path / "whole", tmp_path / "json").frame["system"].n_unique() == 2
    (inner,) = load(tmp_path / "helped").detail(0).trajectory.steps[1].subagents.values()
    assert [step.message for step in inner] == ["The helper says 5."]
