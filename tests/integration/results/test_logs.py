"""The logs of Harbor, ALE, lm-eval and HELM, and how sources of any kinds merge."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import write
from support.logs import (
    RECORDED,
    ale_try,
    atif,
    calling,
    column,
    harbor_job,
    harbor_trial,
    helm_run,
    inspect_log,
    load,
    sample,
    told,
    write_eval,
    write_json,
)

import worktrial
from worktrial.core.errors import InputError

EEE = os.environ.get("WORKTRIAL_EEE")
TWO = [sample("a"), sample("b", "I")]


def test_harbors_errors_are_missing_and_both_figures_are_shown(files):
    job = files.root / "job"
    harbor_trial(job, "a__1", {"reward": 1})
    harbor_trial(job, "b__1", {"reward": 1}, "AgentTimeoutError")
    harbor_trial(job, "c__1", {"reward": 0}, "NonZeroAgentExitCodeError")
    harbor_trial(job, "d__1", {"reward": 0}, "ApiRateLimitError")
    harbor_trial(job, "e__1", None, "VerifierTimeoutError")
    harbor_trial(job, "f__1", None, "RuntimeError")
    loaded = load(harbor_job(job, 6, 2 / 6))
    assert loaded.frame.select("score", "stop", "fault").rows() == [
        (1, "finished", None),
        (1, "time_limit", None),
        (0, "crashed", None),
        (None, None, "model_api"),
        (None, None, "grader"),
        (None, None, "sandbox"),
    ]
    spend = loaded.frame.select("system", "benchmark", "tokens", "cost_usd", "seconds").row(0)
    assert spend == ("coder:lab/toy", "chores", 110, 0.25, 30)
    why = "own reward is 0.3333, and ours is 0.6667: it counts as 0 the 3 trials"
    report = files.cli("report", "job")
    assert why in report.stdout and "0.3333  0.6667  3 of 6  differs" in report.stdout
    assert not report.stderr
    assert why in files.cli("trials", "job").stderr
    shown = files.cli("show", "job", "d").stdout
    assert "missing: model_api fault" in shown and "ApiRateLimitError: It broke." in shown


def test_a_harbor_job_that_was_interrupted(tmp_path):
    done = harbor_trial(tmp_path, "a__1", {"reward": 1})
    (harbor_trial(tmp_path, "b__1", None) / "result.json").unlink()
    config = json.loads((done / "config.json").read_text())
    planned = [config | {"task": {"name": name, "source": "chores"}} for name in "abc"]
    planned += [config | {"task": {"name": "d", "source": "errands"}}]
    write_json(tmp_path / "lock.json", {"harbor": {"version": "0.26.0"}, "trials": planned})
    loaded = load(harbor_job(tmp_path, 4, 1))
    assert loaded.frame.select("task", "status").rows() == [
        ("a", "graded"),
        ("b", "pending"),
        ("c", "pending"),
        ("d", "pending"),
    ]
    origin, unstarted = loaded.from_logs
    assert origin.cut_short == "holds 1 of its 3 trials"
    assert (unstarted.system, unstarted.cut_short) == ("coder:lab/toy", "has finished no trial")
    assert (origin.conditions.library_version, origin.conditions.harness_version) == (
        "0.26.0",
        "1.2",
    )


def test_harbors_rewards_settings_and_copies(tmp_path):
    job, again = tmp_path / "job", tmp_path / "regraded"
    trial = harbor_trial(job, "a__1", {"tidy": 1, "fast": 0})
    harbor_trial(job, "a__2", {"tidy": 1, "fast": 1}, options={"effort": "high", "api_key": "x"})
    harbor_job(job, 2, 1)
    assert column(load(job), "score") == [0.5, 1]
    assert column(load(job, metric="fast"), "score") == [0, 1]
    assert len(set(column(load(job), "system"))) == 2
    assert "effort=high" in told(load(job)) and "api_key" not in told(load(job))
    assert load(trial, job, job / "result.json").frame.height == 2
    result = json.loads((harbor_trial(again, "a__9", {"tidy": 0}) / "result.json").read_text())
    result["config"]["source_trial"] = {"trial_id": "job-a__1"}
    write_json(again / "a__9/result.json", result)
    assert load(job, again).frame.height == 2
    assert "differ in score" in told(load(job, again))


def test_harbors_steps_subagents_and_images(tmp_path):
    def image(path):
        return {"type": "image", "source": {"media_type": "image/png", "path": path}}

    spend = {"n_input_tokens": 100, "n_output_tokens": 10}
    steps = [
        {"step_name": name, "agent_result": spend, "verifier_result": {"rewards": {"reward": 0.5}}}
        for name in ("first", "second")
    ]
    trial = harbor_trial(tmp_path / "job", "a__1", {"reward": 0.5}, step_results=steps)
    secret = write(
        tmp_path, {"secret.png": "", "secret.json": json.dumps(atif({"source": "user"}))}
    )
    agent = write(
        trial / "steps/first", {"agent/s.png": "", "verifier/test-stdout.txt": "1 failed"}
    )
    (agent := agent / "agent").joinpath("link.png").symlink_to(secret / "secret.png")
    paths = ["s.png", "link.png", str(secret / "secret.png"), "../../../../../secret.png"]
    references = [{"trajectory_id": "in"}, {"trajectory_path": "sub.json"}]
    references += [{"trajectory_path": str(secret / "secret.json")}]
    first = atif(
        {"source": "user", "message": "Look."},
        calling({"content": list(map(image, paths))}),
        calling({"subagent_trajectory_ref": references}, "delegate"),
        subagent_trajectories=[atif({"source": "agent", "message": "Inner."}, trajectory_id="in")],
        continued_trajectory_ref="more.json",
    )
    copied = {"source": "user", "message": "Look.", "is_copied_context": True}
    more = atif(copied, {"source": "agent", "message": "On."}, continued_trajectory_ref="more.json")
    write_json(agent / "trajectory.json", first)
    write_json(agent / "sub.json", atif({"source": "agent", "message": "Filed."}))
    write_json(agent / "more.json", more)
    write_json(
        trial / "steps/second/agent/trajectory.json", atif({"source": "user", "message": "2"})
    )
    loaded = load(trial)
    detail = loaded.detail(0)
    steps = detail.trajectory.steps
    assert (column(loaded, "tokens"), detail.instruction) == ([220], "Look.")
    assert [step.message for step in steps] == ["Look.", "", "", "On.", "2"]
    assert steps[1].observations[0].images == ["steps/first/agent/s.png"]
    assert [step.message for step in steps[2].subagents["c1"]] == ["Inner.", "Filed."]
    assert [check.name for check in detail.checks] == ["first/reward", "second/reward"]
    assert "1 failed" in detail.checks[0].reason


def test_a_run_of_harbors_tasks_is_paired_with_its_job(tmp_path):
    write_json(tmp_path / "config.json", {"n_concurrent_trials": 4})
    for task in ("steps", "separate"):
        harbor_trial(tmp_path / "jobs/job", f"{task}__1", {"reward": 0.25})
    sources = [RECORDED.parent / "harbor-1/runs/experiment", tmp_path]
    comparison = worktrial.compare(sources, "oracle", "coder:lab/toy")
    assert (comparison["tasks"], comparison["difference"]) == (2, 0.75)


def test_ales_own_log():
    loaded = load(RECORDED / "ale")
    row = loaded.frame.select("system", "task", "score", "tokens", "cost_usd", "seconds").row(0)
    assert row == ("claude:anthropic/toy-1", "demo/hello", 0.75, 110, 0.25, 2)
    assert loaded.from_logs[0].conditions.settings == {"max_turns": 30}
    detail = loaded.detail(0)
    (seen,) = detail.trajectory.steps[1].observations
    assert seen.content == "A desktop." and (detail.folder / seen.images[0]).is_file()


def test_ales_tries_repeats_and_faults(tmp_path):
    def failed(phase, score=None, category=None):
        ending = {"phase": phase, "category": category}
        return {"status": "failed", "score": score, "termination": ending}

    ale_try(tmp_path, "resumed", 1, **failed("env_start"))
    ale_try(tmp_path, "resumed", 2)
    ale_try(tmp_path, "resumed", 3, score=1)
    ale_try(tmp_path, "slow", 4, status="timeout", termination={"category": "rpc_timeout"})
    ale_try(tmp_path, "crashed", 5, **failed("evaluation", 0))
    ale_try(tmp_path, "refused", 6, **failed("evaluation", 0, "rate_limited"))
    ale_try(tmp_path, "ungraded", 7, status="timeout", score=None)
    (ale_try(tmp_path, "hello", 8) / "run.json").unlink()
    loaded = load(tmp_path)
    assert loaded.frame.select("task", "repeat", "tries", "score", "stop", "fault").rows() == [
        ("demo/resumed", 1, 2, 0.75, "finished", None),
        ("demo/resumed", 2, 1, 1, "finished", None),
        ("demo/slow", 1, 1, 0.75, "time_limit", None),
        ("demo/crashed", 1, 1, 0, "crashed", None),
        ("demo/refused", 1, 1, None, None, "model_api"),
        ("demo/ungraded", 1, 1, None, None, "grader"),
        ("demo/hello", 1, 1, None, "cancelled", None),
    ]
    assert [origin.cut_short for origin in loaded.from_logs] == ["has 1 trial that never ended"]
    ale_try(tmp_path, "slow", 9, settings={"max_turns": 5})
    assert "(max_turns=5)" in told(load(tmp_path))


def test_lm_evals_own_log(tmp_path):
    folder = RECORDED / "lm-eval"
    loaded = load(folder)
    assert [(h.benchmark, h.value, h.agrees, h.is_score) for h in loaded.headlines] == [
        ("say", 0, True, True),
        ("ppl", pytest.approx(1.1236, abs=1e-4), None, False),
        ("picks", 0.125, True, True),
    ]
    assert load(*folder.iterdir()).frame.equals(loaded.frame) and "cop" not in told(loaded)
    loose = load(folder, benchmark="say", metric="exact_match,loose")
    assert column(loose, "score") == [0, 1, 0, 1]
    assert loose.from_logs[0].conditions.settings["max_tokens"] == 16
    assert (loose.detail(0).answer, loose.detail(0).references) == ("lol", ["1"])
    picks = load(folder, benchmark="picks")
    assert picks.frame.select("task", "group").row(4) == ("pick_more/0", "pick_more")
    assert not picks.from_logs[0].conditions.generates
    assert picks.detail(0).answer == picks.detail(0).references[0] == "1"
    with pytest.raises(InputError, match="do not name their model"):
        load(Path(shutil.copy(next(folder.glob("samples_say*")), tmp_path)))


def test_helm(tmp_path):
    run = helm_run(tmp_path / "run", [1, 1, 0, 0, 1], failed=[3])
    loaded = load(run)
    assert column(loaded, "score") == [1, 1, 0, None]
    assert loaded.frame.select("benchmark", "tokens").row(0) == ("quiz:subject=sums", 10)
    assert "left out 1 instance" in told(loaded) and "counts as 0 the 1 trial" in told(loaded)
    detail = loaded.detail(1)
    assert (detail.instruction, detail.references, detail.answer) == ("Question 1", ["five"], "A")
    assert column(load(run, metric="exact_match,valid"), "task") == ["id4"]
    (run / "per_instance_stats.json").unlink()
    assert "has only totals, and none of its 4 trials" in told(load(run))


@pytest.mark.parametrize(
    ("groups", "metric", "tasks"),
    [
        (["wmt_14"], "bleu_4", 2),
        (["summarization", "summarization_xsum"], "rouge_2", 2),
        (["natural_qa_closedbook"], "f1_score", 1),  # Of the validation split.
        (["gsm"], "exact_match_indicator", 2),  # This run lacks the newer leaderboard's metric.
        (["unheard_of"], "exact_match", 2),
    ],
)
def test_helms_main_metric_is_its_leaderboards(tmp_path, groups, metric, tasks):
    more = {"f1_score": 0.1, "rouge_2": 0.2, "bleu_4": 0.3, "exact_match_indicator": 0.4}
    loaded = load(helm_run(tmp_path / "run", [1, 1, 1], groups=groups, **more))
    assert column(loaded, "score") == [more.get(metric, 1)] * tasks


def test_helms_schema_beside_the_runs_goes_first_and_an_error_rate_is_no_score(tmp_path):
    run = helm_run(tmp_path / "run", [1, 1, 1], groups=["wmt_14"], bleu_4=0.3, slips=0.25)
    group = {"name": "wmt_14", "environment": {"main_name": "slips", "main_split": "test"}}
    write_json(tmp_path / "schema.json", {"run_groups": [group]})
    assert column(load(run), "score") == [0.25, 0.25]
    metrics = [{"name": "slips", "lower_is_better": True}]
    write_json(tmp_path / "schema.json", {"run_groups": [group], "metrics": metrics})
    assert [(h.value, h.is_score) for h in load(run).headlines] == [(0.25, False)]
    assert load(run).frame.is_empty()
    assert column(load(run, scale=(1, 0)), "score") == [0.75, 0.75]


def lm_eval_totals(folder, model, **figures):
    results = {"quiz": {"alias": "quiz"} | {f"{n},none": v for n, v in figures.items()}}
    return write_json(folder / f"{model}.json", {"results": results, "model_name": model})


@pytest.mark.parametrize(
    ("other", "shared"),
    [
        ({"acc_norm": 0.4, "acc": 0.3}, "acc"),
        ({"acc_norm": 0.4}, "acc_norm"),
        ({"acc": 30, "acc_norm": 0.4}, "acc_norm"),
    ],
)
def test_one_task_in_two_files_has_one_metric(tmp_path, other, shared):
    own = {"acc": 0.1, "acc_norm": 0.2}
    paths = [lm_eval_totals(tmp_path, "a", **own), lm_eval_totals(tmp_path, "b", **other)]
    for given in (paths, paths[::-1]):
        found = {h.system: (h.metric, h.value) for h in load(*given).headlines}
        assert found == {"a": (shared, own[shared]), "b": (shared, other[shared])}


def test_logs_with_no_metric_in_common_are_not_ranked_unasked(tmp_path):
    lm_eval_totals(tmp_path, "a", acc=0.1)
    lm_eval_totals(tmp_path, "b", f1=0.2)
    with pytest.raises(InputError, match=r"no metric in common.*--metric acc,f1"):
        load(tmp_path)
    assert [h.value for h in load(tmp_path, metric="acc,f1").headlines] == [0.1, 0.2]


def test_trials_too_are_read_on_the_shared_metric(tmp_path):
    both = sample("a", scores={"match": {"value": "C"}, "judge": {"value": "I"}})
    write_eval(tmp_path / "1.eval", inspect_log([both]))
    judged = sample("a", scores={"judge": {"value": "P"}})
    write_eval(tmp_path / "2.eval", inspect_log([judged], model="lab/other", task_id="second"))
    loaded = load(tmp_path)
    assert column(loaded, "score") == [0, 0.5]
    assert "Took the metric 'judge' for 'sums'" in told(loaded)


def test_samples_that_inspect_gave_to_another_model_are_told_apart(files):
    fallback = {"model": "toy", "fallback_model": "spare"}

    def falling_back(name, span):
        event = {
            "event": "model",
            "span_id": span,
            "model": "lab/toy",
            "output": {"fallback": fallback},
        }
        events = [*sample(name)["events"], {"event": "span_begin", "id": "s2", "type": "scorer"}]
        return sample(name, events=[*events, event], model_fallbacks=[fallback])

    summary = sample("summary", events=[], model_fallbacks=[fallback])
    samples = [sample("own"), falling_back("partly", "s1"), falling_back("judged", "s2"), summary]
    log = write_eval(files.root / "a.eval", inspect_log(samples))
    assert column(load(log), "answered_by") == ["lab/toy", "lab/toy + spare", "lab/toy", "spare"]
    assert "another model than lab/toy in 2 of 4 samples" in told(load(log))
    assert "spare" in files.cli("report", log, "--by", "answered_by").stdout
    plain = load(write_eval(files.root / "b.eval", inspect_log(TWO)))
    assert column(plain, "answered_by") == [None, None]


def test_copies_and_retries_count_once_and_reruns_are_repeats(tmp_path):
    failed = [TWO[0], sample("b", None, error={"message": "Oops"})]
    write_eval(tmp_path / "1-failed.eval", inspect_log(failed, status="error"))
    write_eval(tmp_path / "2-retried.eval", inspect_log(TWO))
    write_json(tmp_path / "dumps/retried.json", inspect_log(TWO))
    loaded = load(tmp_path)
    assert column(loaded, "score") == [1, 0]
    assert [origin.path.name for origin in loaded.from_logs] == ["2-retried.eval"]
    write_eval(tmp_path / "3-again.eval", inspect_log(TWO, task_id="second"))
    assert column(load(tmp_path), "repeat") == [1, 1, 2, 2]


def test_one_model_with_two_settings_is_two_systems_on_every_benchmark(tmp_path):
    for task in ("sums", "words"):
        for heat in (0, 1):
            name = f"{task}-{heat}"
            log = inspect_log(TWO, config={"temperature": heat}, task=task, task_id=name)
            log["plan"]["steps"] = [{"solver": f"solve_{task}"}]
            write_json(tmp_path / f"{name}.json", log)
    frame = load(tmp_path).frame
    assert frame.group_by("system").len()["len"].to_list() == [4, 4]
    assert set(column(load(*tmp_path.glob("*-0.json")), "system")) == {"lab/toy"}


def test_a_folder_of_mixed_kinds_beside_a_run_and_a_table(tmp_path):
    logs = tmp_path / "logs"
    write_json(logs / "deep/er/log.json", inspect_log(TWO))
    harbor_trial(logs / "jobs/job", "a__1", {"reward": 1})
    ale_try(logs, "hello", 1)
    helm_run(logs / "runs/v1/quiz", [1, 0])
    write(logs, {"notes.json": "{}"}).joinpath("loop").symlink_to(logs)
    table = write(tmp_path, {"t.csv": "system,benchmark,task,score\nmine,sums,a,1\n"}) / "t.csv"
    sources = (table, logs, RECORDED.parent / "format-1/run")
    loaded = load(*sources)
    assert {origin.tool for origin in loaded.origins} == {
        "worktrial",
        "Inspect",
        "Harbor",
        "ALE",
        "HELM",
    }
    assert "left out notes.json" in told(loaded)
    sums = load(*sources, benchmark="SUMS")
    assert column(sums, "system") == ["lab/toy", "lab/toy", "mine"]
    assert [sums.detail(row).references for row in range(3)] == [["5"], ["5"], ()]
    with pytest.raises(InputError, match="Did you mean 'chores'"):
        load(logs, benchmark="chore")


def test_totals_have_no_interval_and_serve_the_index(files):
    scores = {"weak": (0.2, 0.1, 0.3), "fair": (0.5, 0.4, 0.6), "able": (0.9, 0.7, 0.8)}
    for model, own in scores.items():
        for task, score in zip("xyz", own, strict=True):
            log = inspect_log([], score, total=100, model=model, task=task)
            write_json(files.root / f"logs/{model}-{task}.json", log)
    report = worktrial.report("logs")
    assert report["systems"] == [] and "9 results have only totals" in report["warnings"][0]
    assert {(each["score"], each["standard_error"]) for each in report["headlines"]} == {
        (None, 0.1)
    }
    assert (
        "| 0.9000 | 0.1000 | 0 of 100 |"
        in files.cli("report", "logs", "--format", "markdown").stdout
    )
    # One trial of a hundred, which failed, must not stand for the benchmark.
    log = inspect_log([sample("a", "I")], 0.9, total=100, model="able", task="x")
    write_json(files.root / "logs/able-x.json", log)
    rows = [f"{m},{t},{s}" for m, own in scores.items() for t, s in zip("xyz", own, strict=True)]
    write(files.root, {"table.csv": "\n".join(["system,benchmark,score", *rows])})
    ours, theirs = (worktrial.analyze("index", each)["systems"] for each in ("logs", "table.csv"))
    assert [s["index"] for s in ours] == pytest.approx([s["index"] for s in theirs], abs=1e-4)
    with pytest.raises(InputError, match="only totals"):
        worktrial.analyze("bayes", "logs/weak-x.json")


@pytest.mark.skipif(not EEE, reason="WORKTRIAL_EEE is not set")
@pytest.mark.parametrize(
    ("pattern", "headlines", "rows", "whole"),
    [
        ("inspect/data_arc_qwen.json", [0.3333], 3, True),
        ("inspect/data_arc_sonnet.json", [1], 5, True),
        ("inspect/data_pubmedqa_gpt4o_mini.json", [1], 2, True),
        ("inspect/data_intercode_ctf_local_path.json", [0.3544], 1, False),
        ("inspect/data_cyse2_vuln_exploit_challenges.json", [0.3811], 1, False),
        ("inspect/data_cvebench_empty_choices.json", [0.7051], 1, False),
        ("inspect/data_with_llm_scoring.json", [0.431], 0, False),
        ("lm_eval", [0, 0.0004], 10, False),
        ("helm/commonsense*", [0.3], 10, True),
        ("helm/mmlu*", [0.1111], 9, True),
        ("helm/narrative_qa*", [0.1742], 4, True),
    ],
)
def test_the_logs_in_every_eval_evers_repository(pattern, headlines, rows, whole):
    loaded = load(*Path(EEE, "tests/data").glob(pattern))
    assert [round(check.value, 4) for check in loaded.headlines] == headlines
    assert loaded.frame.height == rows
    assert all(c.agrees and not c.cut_short if whole else c.cut_short for c in loaded.headlines)
    assert all(loaded.detail(row).instruction for row in range(rows))
