"""The logs of Harbor, ALE, lm-eval and HELM, and how sources of any kinds merge."""

import os
from pathlib import Path

import pytest
from support import write
from support.logs import (
    RECORDED,
    ale_try,
    column,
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
