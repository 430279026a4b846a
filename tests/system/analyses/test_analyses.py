"""Horizons, the index, ratings, curves and value, against published and worked answers."""

from datetime import date, timedelta
from math import log10

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from support.results_tables import (
    grid,
    inside,
    named,
    needs_data,
    on_table,
    published,
    real,
    trials,
)

from worktrial.contrib.analyses import horizon
from worktrial.contrib.analyses.ratings import fit_by_task
from worktrial.core.errors import InputError
from worktrial.results.sources import load_sources

curves_of = on_table("curves")
horizons_of = on_table("horizon")
index_of = on_table("index")
ratings_of = on_table("ratings")
value_of = on_table("value")
bayes_of = on_table("bayes")


@needs_data
def test_the_published_horizons():
    found, expected = named(horizons_of(real("cyber_horizons"))), published("cyber_horizons")
    assert len(found) == len(expected) == 16
    for name, row in expected.items():
        assert found[name].p50_minutes == pytest.approx(row["p50"], rel=0.01)
        assert found[name].p80_minutes == pytest.approx(row["p80"], rel=0.01)
        assert (found[name].in_trend, found[name].tasks) == (row["is_sota"], row["n_tasks"])


@needs_data
def test_the_published_index():
    found = named(index_of(real("epoch_eci")))
    errors = [abs(found[name].index - row["eci"]) for name, row in published("epoch_eci").items()]
    assert len(errors) == 222 and np.mean(errors) < 0.1


@needs_data
def test_the_published_ratings():
    found = ratings_of(real("arena_votes_2024_08"))
    assert round(found.mean_loss, 4) == 0.6554
    top = ["chatgpt-4o-latest", "gemini-1.5-pro-exp-0801", "gpt-4o-2024-05-13"]
    assert [s.system for s in found.systems[:3]] == top


def test_horizons_and_their_doubling_time():
    system, task, repeat = grid(4, 11, 100)
    logs, days = np.array([3, 4, 5, 2]), [0, 100, 200, 300]  # The last is behind the others.
    frame = trials(
        system=system,
        task=task,
        human_minutes=2.0**task,
        score=(repeat + 0.5) / 100 < expit(logs[system] - task),
        release_date=[date(2025, 1, 1) + timedelta(days[i]) for i in system],
    )
    found = horizons_of(frame)
    for name, s in named(found).items():
        assert s.p50_minutes == pytest.approx(2 ** logs[int(name)], rel=0.02)
        assert s.p80_minutes == pytest.approx(2 ** (logs[int(name)] - np.log(4)), rel=0.03)
        assert s.in_trend == (name != "3")
    assert found.doubling_days == pytest.approx(100, rel=0.02)
    undated = horizons_of(frame.with_columns(release_date=date(9999, 12, 31)))
    assert undated.systems[0].release_date is None and "9999-12-31" in undated.warnings[0]
    assert horizons_of(frame, since="2025-06-01").doubling_days is None


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        ([1] * 20, "every trial passed"),
        ([0] * 20, "no trial passed"),
        ([0] * 10 + [1] * 10, "did not fail more"),
    ],
)
def test_no_horizon_is_made_up(scores, cause):
    found = horizons_of(trials(task=range(20), human_minutes=range(1, 21), score=scores))
    assert found.systems[0].p50_minutes is None
    assert cause in found.warnings[0]


def test_tasks_that_part_cleanly_give_no_narrow_horizon():
    found = horizons_of(
        trials(task=range(8), human_minutes=2 ** np.arange(8), score=[1] * 4 + [0] * 4)
    )
    low, high = found.systems[0].p50_minutes_interval
    assert low < 8 and high > 16


@pytest.mark.real
def test_horizon_intervals_cover():
    random, hits = np.random.default_rng(0), []
    for _ in range(200):
        lengths, weights = random.uniform(0, 10, 80), random.choice([1, 3.0], 80)
        passes = 1.0 * (random.random(80) < expit(5 - lengths))
        hits.append(inside(5, horizon.crossing_interval(lengths, passes, weights, 0.5)))
    assert 0.91 <= np.mean(hits) <= 0.98


def benchmark_scores():
    """Each system ran only the benchmarks near its level, so its mean score says little."""
    system, benchmark = grid(12, 8)
    lead = system / 3 - benchmark / 2
    frame = trials(system=system, benchmark=benchmark, score=expit(lead * (1 + benchmark % 2 / 2)))
    return frame.filter(abs(lead) < 1.6)


def test_the_index_finds_capability_across_different_benchmarks():
    found = index_of(benchmark_scores(), anchors={"9": 90, "2": 20})
    for name, s in named(found).items():
        assert s.index == pytest.approx(10 * int(name), abs=4)  # The penalty bends the scale.
        assert inside(10 * int(name), s.index_interval)
    assert named(found)["9"].index_interval == (90, 90)
    values = [s.index for s in index_of(benchmark_scores()).systems]
    assert (np.mean(values), np.std(values)) == pytest.approx((100, 15))


@pytest.mark.parametrize(
    ("anchors", "message"),
    [
        ({"1": 5}, "give it twice"),
        ({"1": 5, "2": 5}, "two different numbers"),
        ({"1": 5, "2": float("nan")}, "two different numbers"),
        ({"1": 5, "x": 6}, "no system is named 'x'"),
        ({"1": 100, "9": 0}, "did no better"),
    ],
)
def test_bad_anchors(anchors, message):
    with pytest.raises(InputError, match=message):
        index_of(benchmark_scores(), anchors=anchors)


def votes(*rows):
    return pl.DataFrame(rows, ["system_a", "system_b", "wins_a", "wins_b", "ties"], orient="row")


def test_ratings_are_on_elos_scale():
    found = ratings_of(
        votes(("a", "b", 9000, 0, 1000), ("b", "a", 0, 500, 1000), ("a", "a", 3, 0, 0))
    )
    a, b = found.systems
    assert a.rating - b.rating == pytest.approx(400 * log10(10.5), abs=0.1)
    assert (a.rating + b.rating, a.votes, a.rank_interval) == (pytest.approx(2000), 11_500, (1, 1))
    assert "itself: 3" in found.warnings[0]


def test_a_models_votes_on_one_task_are_not_independent():
    random, (a, b), held = np.random.default_rng(0), np.triu_indices(6, 1), []
    for _ in range(100):
        work = random.normal(size=(15, 6))  # The systems are equal.
        wins = (work[:, a] > work[:, b]).ravel().astype(float)
        cast = np.tile(a, 15), np.tile(b, 15), np.repeat(range(15), 15), wins, 1 - wins, 0 * wins
        fit = fit_by_task(*cast)
        held += list(abs(fit.strength) < 1.96 * np.diag(fit.covariance) ** 0.5)
    assert 0.93 <= np.mean(held) <= 0.98
    repeated = fit_by_task(*(np.tile(column, 5) for column in cast))
    assert repeated.covariance == pytest.approx(fit.covariance)


def test_equal_systems_keep_their_claim_to_first_place_95_times_in_100():
    random, denied = np.random.default_rng(0), []
    for _ in range(20):
        wins = ((a, b, int(random.binomial(8, 0.5))) for a in range(30) for b in range(a))
        found = ratings_of(votes(*((f"s{a}", f"s{b}", won, 8 - won, 0) for a, b, won in wins)))
        denied += [system.rank_interval[0] > 1 for system in found.systems]
    assert np.mean(denied) <= 0.05


def test_value_goes_by_the_share_of_work_and_names_what_missing_trials_cost():
    frame = trials(
        system=list("aabbb"), task=list("pqrst"), score=[1, 0, 1, 1, None],
        human_minutes=[600, 600, 10, 10, 10], cost_usd=[0, 0, 0, 0, 900],
    )  # fmt: skip
    found = value_of(frame, review=0, rate=60)
    assert [(s.system, s.usd_saved) for s in found.systems] == [("b", 10), ("a", 300)]
    assert "$900" in " ".join(found.warnings)


def test_one_win_decides_nothing():
    found = ratings_of(votes(("a", "b", 1, 0, 0)))
    assert [s.rank_interval for s in found.systems] == [(1, 2), (1, 2)]
    assert "Won every vote" in found.warnings[0]


def test_systems_that_nothing_links_get_no_scale():
    with pytest.raises(InputError, match="no vote links c, d"):
        ratings_of(votes(("a", "b", 3, 1, 0), ("c", "d", 1, 3, 0), ("b", "c", 0, 0, 0)))
    with pytest.raises(InputError, match="no shared benchmark links c"):
        index_of(trials(system=list("abc"), benchmark=list("xxy"), score=0.5))
    with pytest.raises(InputError, match="no shared task links c"):
        bayes_of(trials(system=list("abc"), task=list("xxy"), score=[0, 1, 1]))


def submitted(*pairs):
    return [{"tokens": tokens, "score": float(score)} for tokens, score in pairs]


def at(found, curve, budget):
    return curve.scores[np.searchsorted(found.budgets, budget)]


def test_first_best_and_last_submission():
    frame = trials(
        task=["x", "y"],
        feedback="none",
        tokens=[10_000, 10_000],
        score=[0.5, 1.0],  # The second trial went on working after its only submission.
        submissions=[submitted((10, 0.2), (100, 1), (500, 1), (1000, 0.5)), submitted((10, 0))],
    )
    found = curves_of(frame)
    (s,) = found.systems
    budgets = (30, 300, 3000, 9999)
    assert [at(found, s.first, b) for b in budgets] == [0.1, 0.1, 0.1, 0.1]
    assert [at(found, s.best, b) for b in budgets] == [0, 0.5, 0.5, 1]
    assert [at(found, s.last, b) for b in budgets] == [0, 0, 0.25, 0.75]
    assert s.iteration.by_submission == pytest.approx([0.1, 1, 1, 1])
    assert (s.iteration.gain.value, s.iteration.ratio, s.iteration.k90) == pytest.approx(
        (0.9, 10, 2)
    )
    assert (s.onset, s.uplift.value, s.post_onset_slope.value) == (100, 0.5, 0.25)
    assert s.growth_at_cap.value == pytest.approx(0.5 / log10(2)) and not s.plateau
    assert curves_of(frame, cap=5000).systems[0].plateau


def test_the_two_definitions_and_what_repeats_show():
    task, repeat = grid(6, 2)
    passed = (task < 3) | ((task == 3) & (repeat == 1))
    one = trials(task=task, tokens=np.where(repeat, 100, 1000), score=passed)
    found = curves_of(pl.concat([one.with_columns(feedback=pl.lit(f)) for f in ("none", "oracle")]))
    assert named(found)["a (feedback=none)"].cheapest_pass is None
    s = named(found)["a (feedback=oracle)"]
    assert at(found, s.best, 200) == pytest.approx(4 / 12)
    assert at(found, s.cheapest_pass, 200) == pytest.approx(4 / 6)
    assert (s.reach.value, s.reliability.value, s.efficiency.value) == (0.5, 1, 550)
    sharing = {k: figure.value for k, figure in s.pass_at_k_sharing_cap.items()}
    assert sharing == pytest.approx({1: 7 / 12, 2: 4 / 6})
    assert s.parallel_gain.value == pytest.approx(1 / 12)


def test_a_table_with_zero_tokens_has_unknown_tokens():
    table = pl.DataFrame({"system": "a", "tokens": [0, None, 50], "score": [1, 1, 0]})
    found = curves_of(load_sources([table]).frame)
    assert found.systems[0].score_at_cap.value == 0
    assert "Left out 2 of 3 trials" in found.warnings[0]


def test_efficiency_is_regressed_on_release_date():
    system, task, repeat = grid(5, 8, 4)
    frame = trials(
        system=system,
        task=task,
        score=repeat < 2 + task % 3,
        tokens=10 ** (6 - system / 2),
        release_date=[date(2020, 1, 1) + timedelta(1461 * int(i)) for i in system],
    )
    fits = {each.outcome: each for each in curves_of(frame).regressions}
    assert fits["log10_efficiency"].per_year.value == pytest.approx(-1 / 8, abs=1e-3)
    assert fits["reliability"].per_ease.value == pytest.approx(1)


def test_value_counts_review_redoing_and_cost():
    frame = trials(
        system=list("aaab"),
        task=list("xxyx"),
        human_minutes=[60, 60, 120, 60],
        score=[1, 0.9, 1, 0],
        cost_usd=2,
    )
    a, b = value_of(frame, review="10m", rate=30).systems
    assert (a.minutes_saved, a.redo_minutes, a.usd_saved) == (65, 15, 30.5)
    assert (a.share_saved, a.break_even_review_minutes) == (65 / 90, 71)
    assert (b.minutes_saved, b.usd_saved) == (-10, -7)
    assert b.usd_saved_interval[1] > 0  # One failure does not show that it always fails.
    assert value_of(frame, review="50%", rate=30).systems[0].minutes_saved == 30


@pytest.mark.parametrize("review", ["5", "-5%", "nan%", "inf%", "soon", "-1m", "0.2"])
def test_a_review_time_needs_a_unit(review):
    with pytest.raises(InputError, match="--review"):
        value_of(trials(task=["x"], human_minutes=5, score=1), review=review)


def test_the_value_of_many_tasks_has_the_normal_interval():
    frame = trials(task=range(2500), human_minutes=10, score=np.arange(2500) % 2)
    (found,) = value_of(frame, review="0").systems
    assert found.minutes_saved_interval == pytest.approx((5 - 0.196, 5 + 0.196), abs=0.015)


def test_the_measured_gain():
    minutes = np.arange(40.0, 80)
    paired = trials(task=range(40), score=1, human_minutes=minutes, assisted_minutes=minutes * 1.2)
    measured = value_of(paired).systems[0].measured
    assert measured.paired and measured.share_saved == pytest.approx(-0.2)
    odd = pl.int_range(40) % 2 == 1
    arms = paired.with_columns(
        pl.when(odd).then("human_minutes"), pl.when(~odd).then("assisted_minutes")
    )
    measured = value_of(arms).systems[0].measured
    assert (measured.paired, measured.tasks_with, measured.tasks_without) == (False, 20, 20)
    assert inside(-0.2, measured.share_saved_interval) and measured.share_saved_interval[1] < 0
