"""Records that other tools wrote: reading them, verifying them, and their cards."""

import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
from support import FIXTURES
from support.sharing import HIDDEN, all_text, exported, foreign_record

import worktrial
from worktrial.core.errors import InputError
from worktrial.reports.card.card import read_card
from worktrial.reports.card.comparability import widening
from worktrial.reports.diff import diff_of
from worktrial.reports.verify import verify
from worktrial.results.reading import Reading
from worktrial.results.sources import load_sources

SCORES = {"a": [1, 1], "b": [0, 1], "c": [0, 0]}


def only_origin(path, **reading):
    (origin,) = load_sources([path], Reading(**reading)).origins
    return origin


def card_of(tmp_path):
    exported(tmp_path / "data", "card", tmp_path / "card")
    return read_card(tmp_path / "card/card.json")


def test_rows_carry_over_and_an_error_is_missing(tmp_path):
    tokens = {"token_usage": {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}}
    path = foreign_record(tmp_path, SCORES, rows={"c": {"error": "timed out"}, "a": tokens})
    (standing,) = worktrial.report(tmp_path)["systems"]
    assert (standing["score"], standing["missing"], standing["tokens"]) == (0.75, 2, 14)
    assert only_origin(path).headline.value == 0.5
    assert load_sources([path]).detail(0).references == [HIDDEN]
    assert verify([tmp_path]).ok
    exported(path, "eee", tmp_path / "again")
    assert HIDDEN not in all_text(tmp_path / "again")
    assert worktrial.report([path, tmp_path / "again"])["systems"] == [standing]


@pytest.mark.parametrize(
    ("metric", "score", "expected"),
    [
        ({"min_score": 0, "max_score": 100}, 80, 0.8),
        ({"min_score": 1, "max_score": 5, "lower_is_better": True}, 2, 0.75),
        ({"min_score": 0, "max_score": "Infinity"}, 0.5, 0.5),
    ],
)
def test_a_stated_scale_is_used(tmp_path, metric, score, expected):
    origin = only_origin(foreign_record(tmp_path, {}, score, result={"metric_config": metric}))
    assert (origin.headline.value, origin.cut_short) == (expected, "has only totals")


def test_a_score_without_a_scale_is_refused_and_not_clipped(tmp_path):
    path = foreign_record(tmp_path, {}, 1200, result={"metric_config": {}})
    with pytest.raises(InputError, match="--scale"):
        load_sources([path])
    assert only_origin(path, scale=(0, 2000)).headline.value == 0.6


def test_the_names_that_older_converters_give_results(tmp_path):
    name = {"evaluation_name": "accuracy on quiz for scorer choice", "source_data": {}}
    origin = only_origin(foreign_record(tmp_path, SCORES, result=name))
    assert (origin.benchmark, origin.headline.metric) == ("quiz", "choice:accuracy")
    assert origin.cut_short is None


def test_a_record_that_is_cut_short_or_wrong_is_said_to_be(tmp_path):
    claim = {"score_details": {"score": 0.5, "uncertainty": {"num_samples": 600}}}
    path = foreign_record(tmp_path, SCORES, result=claim)
    assert only_origin(path).cut_short == "has 6 of its 600 rows"
    assert "cut short" in verify([path]).problems[0].problem
    assert (
        "its rows give 0.5" in verify([foreign_record(tmp_path, SCORES, 0.51)]).problems[0].problem
    )
    assert verify([foreign_record(tmp_path, {"a": [1, 0, 0]}, 0.333)]).ok
    with pytest.raises(InputError, match=r"reads 0\.2 and 0\.3"):
        load_sources([foreign_record(tmp_path, SCORES, schema_version="9.0")])


def test_the_card_of_an_import_names_what_was_not_disclosed(tmp_path):
    foreign_record(
        tmp_path, SCORES, result={"generation_config": {"generation_args": {"top_p": 1}}}
    )
    card = card_of(tmp_path)
    status = {each.item: each.status for each in card.results[0].reproducibility}
    untold = [item for item in status if status[item] == "undisclosed"]
    assert untold == ["Output length", "Reasoning budget", "Harness version", "Test set"]
    assert "Not disclosed: output length" in card.answers[1].sentences[-1]
    assert not card.locks and not card.provenance.several_reports


@pytest.mark.parametrize(
    ("tasks", "passes", "verdict"),
    [(10, 7, "within_noise"), (1000, 700, "differs"), (1000, 540, "close")],
)
def test_comparability_allows_for_sampling_error(tmp_path, tasks, passes, verdict):
    for number, (count, heat) in enumerate([(tasks // 2, 0), (passes, 1)], 1):
        config = {"generation_config": {"generation_args": {"temperature": heat}}}
        scores = {str(task): [int(task < count)] for task in range(tasks)}
        foreign_record(tmp_path, scores, number=number, result=config)
    (found,) = card_of(tmp_path).comparability
    assert (found.verdict, found.across_parties) == (verdict, True)
    assert [(d.item, d.a, d.b) for d in found.differences] == [("settings.temperature", "1", "0")]


def test_totals_without_an_error_cannot_be_told_from_noise(tmp_path):
    for number, score in enumerate([0.5, 0.7], 1):
        foreign_record(tmp_path, {}, score, number=number)
    assert card_of(tmp_path).comparability[0].verdict == "differs_noise_unknown"


def test_the_widest_gap_among_equal_reports_is_flagged_one_time_in_twenty():
    draws = np.random.default_rng(0).normal(size=(20_000, 8))
    flagged = np.ptp(draws, axis=1) > 1.96 * np.sqrt(2) * widening(8)
    assert flagged.mean() == pytest.approx(0.05, abs=0.006)


def test_diff_of_two_records(tmp_path):
    limits = {"generation_config": {"generation_args": {"eval_limits": {"token_limit": 9}}}}
    a, b = (
        foreign_record(tmp_path, SCORES),
        foreign_record(tmp_path, {"a": [1]}, number=2, result=limits),
    )
    found = diff_of(a, b, None, lambda path: load_sources([path]))
    assert [(d.a, d.b) for d in found.differences] == [("b, c", None)]
    assert [(d.item, d.a, d.b) for d in found.one_sided] == [("limits.tokens", None, "9")]
    assert "decoding" in found.undisclosed


def test_systems_without_common_tasks_or_with_few_of_their_trials_are_not_ranked(tmp_path):
    claim = {"score_details": {"score": 0.1, "uncertainty": {"num_samples": 600}}}
    other = {"model_info": {"id": "acme/m-2"}}
    foreign_record(tmp_path, SCORES)
    foreign_record(tmp_path, SCORES, number=2, **other)
    assert "has the highest score" in str(card_of(tmp_path).answers)
    for scores, result in (({"z": [1]}, None), (SCORES, claim)):
        foreign_record(tmp_path, scores, number=2, result=result, **other)
        assert "named the best" in card_of(tmp_path).unranked
        page = (tmp_path / "card/card.md").read_text()
        assert "highest score" not in page and "| Rank" not in page
    exported(tmp_path / "data", "eee", tmp_path / "again")
    assert '"score": 0.1,' in (text := all_text(tmp_path / "again")) and "CUT SHORT" in text
    found = verify([tmp_path / "again"])
    assert found.ok and "6 of its 600 rows" in found.not_checked[0].problem


def test_a_figure_that_is_no_score_is_never_shown_as_one(tmp_path):
    logs = FIXTURES / "logs/lm-eval"
    assert "no score from 0 to 1" in str(exported(logs, "eee", tmp_path / "eee").notices)
    assert verify([tmp_path / "eee"]).ok
    exported(logs, "card", tmp_path / "card.json")
    others = [e for e in read_card(tmp_path / "card.json").results if not e.headline.is_score]
    assert others and all(entry.score is None for entry in others)


def _mutated(value, chance):
    if chance.random() < 0.04:
        return chance.choice([None, -1, 1e308, "x", "", [], {}, [[]], True, {"a": 1}, "\ud800"])
    if isinstance(value, dict):
        return {k: _mutated(v, chance) for k, v in value.items() if chance.random() > 0.02}
    return [_mutated(v, chance) for v in value] if isinstance(value, list) else value


@pytest.mark.parametrize("source", ["foreign", "own"])
def test_damaged_records_give_a_message_and_never_a_traceback(tmp_path, source):
    config = {"generation_args": {"temperature": 1, "eval_limits": {"time_limit": 5}}}
    record = foreign_record(tmp_path / "foreign", SCORES, result={"generation_config": config})
    exported(record, "eee", tmp_path / "own")
    originals = {path: path.read_text() for path in (tmp_path / source).rglob("*.json*")}
    chance, outcomes = random.Random(1), set()
    for _ in range(150):
        for path, text in originals.items():
            lines = text.splitlines() if path.suffix == ".jsonl" else [text]
            changed = (_mutated(json.loads(line), chance) for line in lines[:2])
            path.write_text("\n".join(map(json.dumps, changed)))
        try:
            verify([tmp_path / source])
            for to in ("card", "eee"):
                exported(tmp_path / source, to, tmp_path / to)
            outcomes.add("read")
        except InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize(
    ("pattern", "benchmark", "headline", "count"),
    [
        ("98ea850e-*.json", "BBH", 0.4224, 6),
        ("community_evals_converter/datastore", "MMLU-Pro (overall)", 0.5229, 15),
        ("skill_reference_conversion/data", "demo-source.demo_bench", 0.75, 1),
    ],
)
def test_the_formats_own_fixtures(pattern, benchmark, headline, count):
    if "WORKTRIAL_EEE" not in os.environ:
        pytest.skip("WORKTRIAL_EEE is not set")
    origins = load_sources(
        list(Path(os.environ["WORKTRIAL_EEE"], "tests/data").glob(pattern))
    ).origins
    assert len(origins) == count
    assert next(o.headline.value for o in origins if o.benchmark == benchmark) == headline
