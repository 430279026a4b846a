"""The Bayesian model, against answers that are known by other means."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from support.results_tables import grid, named, needs_data, on_table, real, trials

from worktrial.contrib.bayes import model
from worktrial.contrib.bayes.diagnostics import Snapshot, convergence, predictive_density
from worktrial.contrib.bayes.fit import ROUGH, fit, mean_expit
from worktrial.contrib.bayes.sampler import Sampler
from worktrial.core.errors import InputError

bayes_of = on_table("bayes")


def level_chances(logits, cuts):
    above = expit(logits[..., None] - cuts)
    return -np.diff(above, prepend=1, append=0)


def simulated(shape, cuts=(0,), knack=1.0):
    random = np.random.default_rng(1)
    logits = np.linspace(-1, 1, shape[0])[:, None] + random.normal(0, 1.5, shape[1])
    logits += random.normal(0, knack, shape[:2])
    system, task, _ = grid(*shape)
    scores = np.digitize(logits[system, task] + random.logistic(size=len(task)), cuts) / len(cuts)
    truth = level_chances(logits, np.array(cuts)) @ np.linspace(0, 1, len(cuts) + 1)
    return trials(system=system, task=task, score=scores), truth.mean(axis=1)


@pytest.mark.real
def test_the_sampler_agrees_with_weighing_draws_from_the_prior():
    """Every term and every move, on so few trials that importance sampling can follow."""
    system, task = np.array([0, 0, 0, 1, 1, 2, 2]), np.array([0, 0, 1, 1, 2, 0, 2])
    level = np.array([2, 2, 1, 2, 0, 1, 0])
    scores = model.count_scores(system, task, level / 2)
    factors = {"model": np.array([0, 0, 1]), "harness": np.array([0, 1, 1])}
    terms = model.terms_for(scores, np.array([0, 0, 1]), factors)
    assert len(terms) == 8
    posterior = fit(scores, terms, max_draws=12_000)

    random, size = np.random.default_rng(0), 400_000
    spreads = {name: random.exponential(3, size) for name in terms} | {"mean": np.full(size, 2.5)}
    logits = sum(
        (random.normal(size=(size, *t.shape)) * spreads[name][:, None, None])[:, t.rows][
            ..., t.columns
        ]
        for name, t in terms.items()
    )
    cuts = random.exponential(3, (size, 1)) @ model.Likelihood(scores).cuts_by_gap.T
    chances = level_chances(logits, cuts[:, None, None])
    weights = chances[:, system, task, level].prod(axis=1)
    weights /= weights.sum()
    assert 1 / (weights @ weights) > 500
    expected = weights @ (chances @ [0, 0.5, 1]).mean(axis=2)
    assert posterior.on_these_tasks.mean(axis=0) == pytest.approx(expected, abs=0.015)
    # The weighed draws are themselves out by about 5% on a spread.
    for name, draws in posterior.spreads.items():
        assert draws.mean() == pytest.approx(weights @ spreads[name], rel=0.15), name


def test_rounding_errors_do_not_build_up():
    scores = model.count_scores(*grid(2, 2), np.array([0, 1, 1, 1.0]))
    sampler = Sampler(model.Likelihood(scores), model.terms_for(scores), chains=16, seed=0)
    sampler.warm_up(600)
    assert sampler.predictor == pytest.approx(sum(sampler.effects.values()), abs=1e-3)


def test_a_pairs_own_effect_is_integrated_out():
    scores = model.count_scores(*grid(1, 2, 2)[:2], np.array([0, 0.5, 1, 1]))
    shared, gaps = np.array([[0.3, -1]], np.float32), np.array([1.2])
    density, _ = predictive_density(scores, [Snapshot(shared, shared, 3.0, gaps)] * 2)
    logits = shared[0] + np.random.default_rng(0).normal(0, 3, (200_000, 1))
    chances = level_chances(logits, model.Likelihood(scores).cuts(gaps))
    expected = [(chances[:, 0, 0] * chances[:, 0, 1]).mean(), (chances[:, 1, 2] ** 2).mean()]
    assert np.exp(density) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("spread", [0, 1, 8])
def test_the_mean_of_a_logistic(spread):
    nodes, centres = np.linspace(-8, 8, 4001), np.linspace(-9, 9, 19)
    weights = np.exp(-(nodes**2) / 2)
    exact = expit(centres[:, None] + spread * nodes) @ weights / weights.sum()
    assert mean_expit(centres, np.array(spread)) == pytest.approx(exact, abs=1e-4)


def test_diagnostics_tell_good_chains_from_bad():
    draws = np.random.default_rng(0).normal(size=(4000, 4, 1))
    assert convergence(draws).r_hat < 1.003
    assert convergence(draws).bulk_ess > 14_000
    assert convergence(draws + np.array([0, 0, 0, 0.5])[:, None]).r_hat > 1.01
    assert convergence(draws * np.array([1, 1, 1, 2])[:, None]).r_hat > 1.01
    for step in range(1, len(draws)):
        draws[step] += 0.8 * draws[step - 1]
    assert convergence(draws).bulk_ess == pytest.approx(16_000 * 0.2 / 1.8, rel=0.15)


def test_it_finds_the_truth_and_the_interaction():
    frame, truth = simulated((4, 50, 5), knack=2.5)
    found = bayes_of(frame)
    for name, s in named(found).items():
        assert s.score == pytest.approx(truth[int(name)], abs=0.05)
        assert s.score_interval[0] < s.score_interval_these_tasks[0] < s.score
        assert all(
            p + named(found)[other].beats[name] == pytest.approx(1, abs=1e-3)
            for other, p in s.beats.items()
        )
    assert named(found)["3"].beats["0"] > 0.99
    assert {s.term: s.spread for s in found.spreads}["system x task"] == pytest.approx(2.5, rel=0.3)
    assert found.comparison.verdict == "full"
    assert all(check.ok for check in found.predictive_checks)

    additive = bayes_of(frame, additive=True)
    assert additive.comparison is None
    assert "does not reproduce the share of repeated tasks" in " ".join(additive.warnings)


def test_graded_scores_keep_what_their_levels_lose():
    system, task, _ = grid(2, 40, 2)
    scores = np.random.default_rng(0).beta(8, 2, len(task)) ** (1 + system)
    counted = model.count_scores(system, task, scores)
    assert counted.kind == "graded" and len(counted.values) <= model.MAX_LEVELS
    posterior = fit(counted, model.terms_for(counted), standard=ROUGH)
    means = np.bincount(system, scores) / 80
    assert posterior.on_these_tasks.mean(axis=0) == pytest.approx(means, abs=0.015)


def test_a_fit_that_failed_its_diagnostics_is_refused():
    with pytest.raises(InputError, match=r"failed its diagnostics.*--max-draws"):
        bayes_of(simulated((3, 10, 2))[0], max_draws=200)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"task": None}, {}, "needs each trial's task"),
        ({"task": "one"}, {}, "at least 2 tasks"),
        ({"score": 0.5}, {}, "nothing to model"),
        ({"score": None}, {}, "has a score yet"),
        ({}, {"factors": ["modle"]}, "no such column"),
        ({"model": "m"}, {"factors": ["model"]}, "every system has the same"),
        ({"model": list("aabb")}, {"factors": ["model"]}, "no two systems share"),
        ({"tier": list("aabb")}, {"group": "tier"}, "differs between the trials of one task"),
    ],
)
def test_what_cannot_be_fitted_is_refused(columns, options, message):
    plain = {"system": list("aabb"), "task": list("xyxy"), "score": [0, 1, 1, 1]}
    with pytest.raises(InputError, match=message):
        bayes_of(trials(**plain | columns), **options)


@pytest.mark.real
def test_factors_and_groups_on_ordinal_scores():
    random = np.random.default_rng(0)
    system, task, _ = grid(6, 24, 2)
    logits = 1.5 * (system % 2) + random.normal(0, 1, 24)[task] + random.logistic(size=len(task))
    frame = trials(
        system=system // 2,  # Each name ran both with feedback and without.
        feedback=np.array(["none", "oracle"])[system % 2],
        model=system // 4,
        task=task,
        group=task % 3,
        score=np.digitize(logits, [-1, 0.5, 2]) / 3,
    )
    found = bayes_of(frame, factors=["feedback", "model"])
    assert (found.scores, found.group) == ("ordinal", "group")
    assert "0 (feedback=oracle)" in named(found)
    levels = {level.level: level for level in found.factors}
    assert levels["oracle"].chance_best > 0.95
    assert 0.05 < levels["0"].chance_best < 0.95
    assert levels["oracle"].score == pytest.approx(
        frame.filter(feedback="oracle")["score"].mean(), abs=0.04
    )


@pytest.mark.real
@pytest.mark.parametrize(
    "scores", [[0] * 12, [1] * 6 + [0] * 6, [1, 1, 0.9, 0.9, 1, 1, 0.2, 0.2, 0, 0, 0.5, 0.5]]
)
def test_a_tiny_run_whose_repeats_all_agree_converges(scores):
    system, task, _ = grid(2, 3, 2)
    found = bayes_of(trials(system=system, task=task, score=scores))
    assert found.diagnostics.r_hat <= 1.01
    assert "only 3 tasks" in " ".join(found.warnings)


@pytest.mark.real
def test_a_score_that_rounds_to_1_does_not_fail_the_diagnostics():
    system, task, _ = grid(2, 40, 3)
    always, never = bayes_of(trials(system=system, task=task, score=system)).systems
    assert (always.score_interval[1], never.score_interval[0], always.chance_best) == (1, 0, 1)


@needs_data
@pytest.mark.real
@pytest.mark.parametrize("name", ["terminal_bench_2", "openhands_index", "swebench_verified"])
def test_real_tables_converge(name):
    frame = real(name)
    found = bayes_of(frame)
    assert found.comparison.verdict == "full"
    assert all(check.ok for check in found.predictive_checks)
    means = dict(frame.group_by("system").agg(pl.col("score").mean()).rows())
    complete = max(s.tasks for s in found.systems) - 5
    assert max(abs(s.score - means[s.system]) for s in found.systems if s.tasks > complete) < 0.015
