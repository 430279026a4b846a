"""HELM's runs, read as results."""

import pytest
from support.logs import column, helm_run, load, told, write_json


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
