"""`evaluator assess` and `backtest`: their figures, what they keep apart, and what they admit."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from support.results_tables import inside
from system.evaluators.helpers import (
    build,
    evaluator,
    evaluator_json,
    frozen,
    results_of,
    simulated,
    weighted,
)

from worktrial.contrib.evaluators import assess as assessing
from worktrial.contrib.evaluators.measures import Measured, Predictions
from worktrial.contrib.evaluators.replay import replay
from worktrial.contrib.evaluators.stats.metrics import agreement, concordance
from worktrial.stats.arrays import resampled_counts

pytestmark = pytest.mark.usefixtures("files")
TABLE = simulated()
SEALING = ("--sealed-system", "*[13579]", "--sealed-target", "tests")


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(assessing, "BASELINE_DRAWS", 4)


def cells(found):
    return {(cell["systems"], cell["targets"]): cell for cell in found["cells"]}


def predictions(draws):
    return Predictions({"all": draws}, np.ones(draws.shape), np.ones(draws.shape))


def test_the_figures_of_a_case_worked_by_hand(tmp_path):
    rising = np.arange(6) / 10 + 0.25
    one_swap = rising[[1, 0, 2, 3, 4, 5]]
    scores = np.transpose([rising, one_swap, rising + 0.1, rising[::-1]])
    results = results_of(scores, ["own", "seen", "unseen", "upside-down"])
    made = frozen(weighted([1], "own", targets=["seen"]), tmp_path)
    seen, unseen = assessing.assess(made, results).cells
    assert (seen.targets, seen.target_count, unseen.target_count) == ("development", 1, 2)
    # One pair of 15 is reversed. The variance is 0.175 / 6, and the swap takes 0.01 / 6 from it.
    assert seen.evaluator.agreement == pytest.approx(14 / 15)
    assert seen.evaluator.concordance == pytest.approx(0.165 / 0.175)
    assert (seen.baseline.agreement, seen.ceiling) == (1, 1)
    assert seen.baseline.agreement_interval[0] < 0.9  # Six systems in order prove little.
    assert (unseen.evaluator.agreement, unseen.ceiling) == pytest.approx((0.5, 0.5))
    assert unseen.evaluator.concordance == pytest.approx((0.35 / (0.35 + 0.06) - 1) / 2)


def test_a_resample_is_the_measure_of_those_systems_drawn_again():
    random = np.random.default_rng(0)
    draws, target = random.integers(0, 5, (3, 9)) / 4, random.integers(0, 5, 9) / 4
    counts = resampled_counts(9, 20)
    found = Measured.of(predictions(draws), [("all", target)], counts)
    for row, times in enumerate(counts, start=1):
        again = np.repeat(np.arange(9), times.astype(int))
        for figures, measure in ((found.agreement, agreement), (found.concordance, concordance)):
            expected = np.mean([measure(draw[again], target[again]) for draw in draws])
            assert figures[row] == pytest.approx(expected)


def test_intervals_cover_the_agreement_of_systems_like_these():
    random, counts = np.random.default_rng(0), resampled_counts(12, 400)
    truth = 0.5 + np.arcsin(0.8) / np.pi  # Of two normal scores with a correlation of 0.8.
    hits = 0
    for _ in range(200):
        x, noise = random.normal(0, 0.1, (2, 12))
        target = [("all", 0.5 + 0.8 * x + 0.6 * noise)]
        found = Measured.of(predictions(0.5 + x[None]), target, counts).summary()
        hits += inside(truth, found.agreement_interval)
    assert hits >= 186


def test_development_and_sealed_are_apart_and_each_look_is_counted():
    build(TABLE, "--budget", 16, "--domain-column", "area", *SEALING)
    found = evaluator_json("assess", "built", "past.csv", "--development-only")
    assert (list(cells(found)), found["looks"]) == ([("development", "development")], 0)
    assert "flatters it" in found["conclusion"]

    renamed = TABLE.with_columns(system="new " + pl.col("system"))  # No name was kept.
    renamed.write_csv("past.csv")
    found = evaluator_json("assess", "built", "past.csv")
    assert {key: (c["system_count"], c["target_count"]) for key, c in cells(found).items()} == {
        ("development", "development"): (8, 2),
        ("development", "sealed"): (8, 1),
        ("sealed", "development"): (8, 2),
        ("sealed", "sealed"): (8, 1),
    }
    assert (found["headline"], found["looks"]) == (cells(found)["sealed", "sealed"], 1)
    for cell in found["cells"]:
        ours, sample = cell["evaluator"], cell["baseline"]
        assert sample["cost_usd"] == pytest.approx(ours["cost_usd"], rel=0.1)
        assert cell["difference"] == pytest.approx(ours["agreement"] - sample["agreement"])
        assert inside(ours["agreement"], ours["agreement_interval"])
        assert inside(ours["concordance"], ours["concordance_interval"])
        assert 0.7 < ours["agreement"] <= cell["ceiling"] + 1e-9
    assert "Looks at sealed data so far: 2." in evaluator("assess", "built", "past.csv")
    assert len(Path("built/looks.jsonl").read_text().splitlines()) == 2


def test_a_system_that_it_was_built_from_cannot_pass_for_sealed():
    build(TABLE.drop("cost_usd"), "--budget", 12, "--sealed-system", "agent-1[345]")
    assessing = ("assess", "built", "past.csv")
    assert "results of agent-12" in evaluator(*assessing, "--sealed-system", "*12", status=2)
    found = evaluator_json(*assessing)
    assert cells(found)["sealed", "development"]["evaluator"] is None  # Three are too few.
    assert (found["headline"]["systems"], found["headline"]["baseline"]["tasks"]) == ("all", 12)
    TABLE.with_columns(score=pl.when(system="agent-00").then(0.5).otherwise("score")).write_csv(
        "past.csv"
    )
    assert "1 of the 13 systems that it was built from" in evaluator(*assessing, status=2)
    evaluator(*assessing, "--sealed-system", "agent-1[345]")


@pytest.mark.parametrize(
    ("slope", "verdict", "words"),
    [
        (1, "better", "it beats the stratified sample"),
        (-1, "worse", "it does not beat the stratified sample at equal cost, and is worse"),
    ],
)
def test_it_says_plainly_whether_the_sample_is_beaten(tmp_path, slope, verdict, words):
    random = np.random.default_rng(0)
    target = 1.0 * (random.random((14, 60)) < np.linspace(0.2, 0.8, 14)[:, None])
    own = 0.5 + slope * (target.mean(axis=1, keepdims=True) - 0.5)
    results = results_of(np.hstack([own, target]), ["own"] + ["whole"] * 60)
    found = assessing.assess(frozen(weighted([1], "own", ["whole"]), tmp_path), results)
    assert found.headline.verdict == verdict
    assert words in found.conclusion


def test_a_sample_does_not_beat_itself():
    build(TABLE, "--budget", 12, "--method", "stratified", "--sealed-system", "*[13579]")
    shown = evaluator("assess", "built", "past.csv")
    assert "it does not beat the stratified sample at equal cost" in shown
    assert shown.count("Stratified ") == shown.count("Ceiling") == 2


def test_scores_that_were_measured_live_are_assessed_alike(tmp_path):
    scores = np.random.default_rng(0).random((7, 9))
    results = results_of(scores, ["own"] * 3 + ["whole"] * 6)
    made = frozen(weighted([1, 2, 3], "own", ["whole"]), tmp_path)
    references = results.only(benchmarks=["whole"])
    live = assessing.assess(made, references, sessions=replay(made.evaluator, results)[::-1])
    assert live.cells == assessing.assess(made, results).cells


def test_a_live_runs_few_answers_are_no_target():
    table = TABLE.filter(benchmark="bugs").drop("cost_usd")
    build(table, "--budget", 6, "--sealed-system", "*[13579]")
    sat = evaluator_json("run", "built", "--replay", "past.csv", "--only-agent", "*[13579]")
    asked = [(row["system"], used["task"]) for row in sat["systems"] for used in row["tasks_used"]]
    live = table.join(pl.DataFrame(asked, ["system", "task"], orient="row"), ["system", "task"])
    live.select("system", "score", task="bugs/" + pl.col("task")).write_csv("live.csv")
    assert "only the answers" in evaluator("assess", "built", "live.csv", status=2)

    reverse = [(row["system"], "bugs", 1 - row["score"]) for row in sat["systems"]]
    pl.DataFrame(reverse, ["system", "benchmark", "score"], orient="row").write_csv("whole.csv")
    cell = evaluator_json("assess", "built", "live.csv", "whole.csv")["headline"]
    assert (cell["target_count"], cell["evaluator"]["agreement"], cell["baseline"]) == (1, 0, None)


def test_naming_one_sealed_system_does_not_unseal_the_others():
    build(TABLE, "--budget", 12, "--sealed-system", "*[13579]")
    flags = ("--sealed-system", "agent-01", "--development-only")
    found = evaluator_json("assess", "built", "past.csv", *flags)
    assert (found["headline"]["system_count"], found["looks"]) == (8, 0)
    assert "Sealed too" in found["warnings"][0]


def test_a_backtest_holds_out_each_kind_of_system_and_draws_its_chart():
    TABLE.write_csv("past.csv")
    trying = ("backtest", "past.csv", "--seeds", 1, "--budget", 8, "--budget", 90)
    found = evaluator_json(*trying, "--method", "adaptive", "--plot", "chart.svg")
    held = {split["split"]: split["sealed_systems"] for split in found["splits"]}
    assert held == {"random": 8, "newest": 6, "strongest": 6}
    for split in found["splits"]:
        points = {(p["method"], p["budget"]["tasks"]): p for p in split["points"]}
        few, every = points["stratified", 8], points["stratified", 90]
        assert few["agreement"] < every["agreement"] <= split["ceiling"] + 1e-9
        assert few["cost_usd"] < every["cost_usd"] / 8
        ours = points["adaptive", 8]
        assert ours["baseline"]["cost_usd"] == pytest.approx(ours["cost_usd"], rel=0.2)
    words = set(ElementTree.parse("chart.svg").getroot().itertext())
    assert {"Strongest 6 of 16 held out", "Cost a system", "adaptive", "ceiling"} <= words


def test_a_backtest_is_judged_on_the_systems_and_targets_that_it_held_out():
    """Only among the six newest do the two benchmarks give opposite orders."""
    system, skill = pl.col("system"), pl.col("system").str.slice(6).cast(int) / 20
    turned = (system < "agent-06") & (pl.col("benchmark") == "bugs")
    TABLE.filter(area="code").with_columns(
        score=pl.when(turned).then(0.25 - skill).otherwise(skill),
        release_date=pl.col("release_date").reverse(),
    ).write_csv("past.csv")
    trying = ("backtest", "past.csv", "--seeds", 2, "--budget", 9, "--method", "stratified")
    found = evaluator_json(*trying, "--hold-out-targets", 1)
    agreements = {split["split"]: split["points"][0]["agreement"] for split in found["splits"]}
    assert (found["targets"], agreements["newest"], agreements["strongest"]) == ("sealed", 0, 1)
    assert evaluator_json(*trying, "--hold-out-targets", 1) == found


def test_a_backtests_own_budgets_give_each_domain_a_task():
    simulated(tasks=12).write_csv("past.csv")
    trying = (
        "backtest",
        "past.csv",
        "--seeds",
        1,
        "--method",
        "stratified",
        "--domain-column",
        "benchmark",
    )
    (split,) = evaluator_json(*trying, "--split", "random")["splits"]
    assert [point["budget"]["tasks"] for point in split["points"]] == [3, 6]


def test_a_backtest_says_what_its_results_lack():
    TABLE.drop("release_date", "cost_usd").write_csv("past.csv")
    trying = ("backtest", "past.csv", "--seeds", 1, "--budget", 9, "--method", "subset")
    shown = evaluator(*trying, "--plot", "chart.svg")
    assert "The newest are not held out" in shown
    row = next(line.split() for line in shown.splitlines() if line.startswith("subset"))
    ours, sample, gain = (float(row[place].rstrip("%")) for place in (4, 8, 9))
    assert row[1] == "9" and gain == pytest.approx(ours - sample, abs=0.11)
    assert "Tasks a system" in Path("chart.svg").read_text()
    for flags, mend in {
        "--split newest": "release_date",
        "--split new": "Did you mean 'newest'",
        "--sealed-system *0?": "needs 10 systems",
        "--hold-out-targets 3": "one must be left",
        "--plot chart.pdf": "must end in .svg",
    }.items():
        assert mend in evaluator(*trying, *flags.split(), status=2)
