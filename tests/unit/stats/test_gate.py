"""The gate's interval and its permutation test, against known answers."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from worktrial.stats.gate import (
    Sample,
    gain_in_score,
    looks_up_to,
    repeats_to_settle,
    saving,
    share_of_risk,
    verdict_of,
)
from worktrial.stats.permutation import chance_of_fall


def sample(tasks):
    numbers = [number for number, trials in enumerate(tasks) for _ in trials]
    return Sample(np.array(numbers), np.array([v for trials in tasks for v in trials], float))


def verdict(now, was, margin=0.05):
    return verdict_of(gain_in_score(sample(now), sample(was), 0.05), margin)


def by_every_split(now, was):
    def gaps(own, other):
        both = [*own, *other]
        for chosen in combinations(range(len(both)), len(own)):
            yield np.take(both, chosen).mean() - np.delete(both, chosen).mean()

    seen = sum(np.mean(own) - np.mean(other) for own, other in zip(now, was, strict=True))
    return np.mean([sum(each) <= seen + 1e-9 for each in product(*map(gaps, now, was))])


@pytest.mark.parametrize("levels", [2, 5, 1000])
def test_the_permutation_test_agrees_with_trying_every_split(levels):
    random = np.random.default_rng(levels)
    for _ in range(10):
        now, was = (
            [random.integers(levels, size=random.integers(1, 4)) / (levels - 1) for _ in range(4)]
            for _ in range(2)
        )
        near = 1e-9 if levels == 2 else 0.005
        assert chance_of_fall(now, was) == pytest.approx(by_every_split(now, was), abs=near)


@pytest.mark.parametrize(("lost", "won"), [(5, 0), (12, 4), (110, 90), (170, 140)])
def test_with_one_trial_a_side_it_is_the_sign_test(lost, won):
    now = np.array([0] * lost + [1] * won + [1] * 9)[:, None]
    was = np.array([1] * lost + [0] * won + [1] * 9)[:, None]
    exact = stats.binom.cdf(won, lost + won, 0.5)
    assert chance_of_fall(list(now), list(was)) == pytest.approx(exact, rel=0.005)


@pytest.mark.parametrize(
    ("tasks", "repeats", "expected"),
    [
        (4, 1, "undecided"),
        (5, 1, "worse"),
        (1, 2, "undecided"),
        (2, 2, "worse"),
        (1, 3, "worse"),
        (3, 3, "worse"),
    ],
)
def test_a_total_break_is_worse_as_soon_as_chance_cannot_explain_it(tasks, repeats, expected):
    assert verdict([[0] * repeats] * tasks, [[1] * repeats] * tasks) == expected


@pytest.mark.parametrize("score", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("tasks", "repeats", "expected"),
    [(58, 1, "undecided"), (59, 1, "not_worse"), (19, 3, "undecided"), (20, 3, "not_worse")],
)
def test_the_same_results_rule_out_five_points_from_59_trials(score, tasks, repeats, expected):
    same = [[score] * repeats] * tasks
    assert verdict(same, same) == expected


@pytest.mark.parametrize("failures", [0, 1, 3, 10])
def test_for_rare_failures_the_low_end_is_near_the_exact_one(failures):
    now = [[0]] * failures + [[1]] * (400 - failures)
    low, _ = gain_in_score(sample(now), sample([[1]] * 400), 0.05)
    assert -low == pytest.approx(stats.beta.ppf(0.95, failures + 1, 400 - failures), rel=0.02)


def test_a_small_sure_fall_is_within_the_margin():
    now, was = [[0.79, 0.79]] * 200, [[0.8, 0.8]] * 200
    assert (verdict(now, was), verdict(now, was, margin=0)) == ("not_worse", "worse")


SCORES = st.lists(st.sampled_from([0, 0, 0.5, 1, 1]), min_size=1, max_size=3)


@given(st.lists(st.tuples(SCORES, SCORES), min_size=1, max_size=30), st.randoms(), st.booleans())
def test_losing_a_trial_helps_no_verdict(tasks, random, of_baseline):
    sides = [[list(pair[side]) for pair in tasks] for side in range(2)]
    before = gain_in_score(*map(sample, sides), 0.05)
    mean = np.mean([np.mean(now) - np.mean(was) for now, was in tasks])
    assert -1 <= before[0] <= mean + 1e-9 <= before[1] + 2e-9 <= 1 + 2e-9
    random.choice(sides[of_baseline])[0] = np.nan
    after = gain_in_score(*map(sample, sides), 0.05)
    for margin in (0.05, 0.2):
        if (settled := verdict_of(after, margin)) != "undecided":
            assert verdict_of(before, margin) in (settled, "not_worse")


@pytest.mark.parametrize(("repeats", "of_baseline"), [(1, 1), (3, 3), (4, 1)])
def test_each_end_is_seldom_wrong(repeats, of_baseline):
    random, runs = np.random.default_rng(0), 400
    rates = random.beta(0.4, 0.4, (25, 1))
    wrong = np.zeros(3)
    for _ in range(runs):
        same, lower, was = (
            sample(random.random((25, count)) < share * rates)
            for count, share in ((repeats, 1), (repeats, 0.85), (of_baseline, 1))
        )
        low, high = gain_in_score(lower, was, 0.05)
        fall = -0.15 * rates.mean()
        wrong += [gain_in_score(same, was, 0.05)[1] < 0, low > fall, high < fall]
    assert (wrong / runs < 0.07).all()


def test_a_saving_is_a_share_of_the_baselines_amount():
    was = [[1, 1], [10, 10], [100, 100], [5, 5]]
    assert saving(sample(np.multiply(was, 1.5)), sample(was), 0.05) == pytest.approx((-0.5, -0.5))
    assert saving(sample(was), sample(was), 0.05) == (0, 0)
    free = sample([[0, 0]] * 4)
    assert saving(free, free, 0.05) == (0, 0)
    assert verdict_of(saving(sample(was), free, 0.05), 0.2) == "worse"


def test_an_unknown_amount_could_be_any():
    was = sample([[2, 2]] * 10)
    assert saving(sample([[1, 1]] * 9 + [[1, np.nan]]), was, 0.05)[0] == -np.inf
    assert verdict_of(saving(sample([[9, 9]] * 9 + [[9, np.nan]]), was, 0.05), 0.2) == "worse"


@pytest.mark.parametrize(("now", "was", "tasks"), [(1, 1, 10), (0, 1, 3), (0, 0, 10)])
def test_the_repeats_that_are_forecast_do_settle_it(now, was, tasks):
    sides = sample([[now]] * tasks), sample([[was]] * tasks)
    alone, both = repeats_to_settle(gain_in_score, *sides, 0.05, 0.05)
    # A baseline's failures may have been bad luck, which only more of its own trials can tell.
    assert (alone is None) == (was == 0)
    more, of_baseline = alone or both, both or 0
    assert verdict([[now] * (1 + more)] * tasks, [[was] * (1 + of_baseline)] * tasks) != "undecided"
    assert verdict([[now] * more] * tasks, [[was] * max(of_baseline, 1)] * tasks) == "undecided"


@pytest.mark.parametrize(("first", "cap"), [(1, 8), (3, 10), (2, 2), (1, 10_000)])
def test_the_looks_share_out_the_whole_risk(first, cap):
    looks = looks_up_to(first, cap)
    assert (looks[0], looks[-1]) == (first, cap)
    assert sum(share_of_risk(looks, repeats) for repeats in looks) == pytest.approx(1)
