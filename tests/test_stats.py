import random
from itertools import combinations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from worktrial.stats.scores import interval_over_tasks, pass_all_k, pass_at_k, rank_ranges


@pytest.mark.parametrize(("passes", "tasks"), [(0, 1), (3, 3), (0, 40), (7, 20), (99, 100)])
def test_for_pass_or_fail_tasks_the_interval_is_clopper_pearson(passes, tasks):
    exact = binomtest(passes, tasks).proportion_ci(method="exact")
    assert interval_over_tasks([1] * passes + [0] * (tasks - passes)) == pytest.approx(exact)


@pytest.mark.parametrize("tasks", [3, 20, 100])
@pytest.mark.parametrize("shape", [(0.3, 0.3), (0.02, 0.98), (5, 2)])
def test_the_interval_covers_the_mean_of_tasks_like_these(shape, tasks):
    draws, truth, runs = random.Random(1), shape[0] / sum(shape), 1000
    covered = 0
    for _ in range(runs):
        rates = [draws.betavariate(*shape) for _ in range(tasks)]
        means = [sum(draws.random() < rate for _ in range(5)) / 5 for rate in rates]
        low, high = interval_over_tasks(means)
        covered += low <= truth <= high
    assert covered / runs >= 0.94


@given(st.lists(st.floats(0, 1), min_size=1, max_size=50))
def test_the_interval_holds_the_mean_and_is_never_a_point(means):
    low, high = interval_over_tasks(means)
    assert 0 <= low <= fmean(means) + 1e-9
    assert fmean(means) - 1e-9 <= high <= 1
    assert high - low > 0.01


def test_pass_at_k_agrees_with_counting():
    outcomes = [True, True, False, False, False]
    for k in range(1, 6):
        chosen = list(combinations(outcomes, k))
        assert pass_at_k(5, 2, k) == pytest.approx(fmean(map(any, chosen)))
        assert pass_all_k(5, 2, k) == pytest.approx(fmean(map(all, chosen)))


def test_systems_share_ranks_unless_their_intervals_part():
    assert rank_ranges([(0.8, 0.9), (0.5, 0.7), (0.4, 0.6), (0.1, 0.45)]) == [
        (1, 1),
        (2, 3),
        (2, 4),
        (3, 4),
    ]
