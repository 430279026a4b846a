"""The statistics, against known answers and in small seeded simulations."""

from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_1samp

from worktrial.stats.differences import (
    deciding_tasks,
    interval_of_difference,
    paired_rank_ranges,
    rank_ranges,
    tasks_to_settle,
)
from worktrial.stats.scores import (
    all_of_k,
    interval_for_these_tasks,
    interval_over_tasks,
    on_frontier,
)
from worktrial.stats.stopping import compare_sequentially, forecast, half_width_range, precision


@pytest.fixture
def random():
    return np.random.default_rng(1)


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def rounds(random, tasks, repeats):
    return np.concatenate([random.permutation(tasks) for _ in range(repeats)])


@pytest.mark.parametrize(("passes", "tasks"), [(0, 1), (3, 3), (0, 9), (4, 7)])
def test_for_a_few_pass_or_fail_tasks_the_interval_is_clopper_pearson(passes, tasks):
    exact = binomtest(passes, tasks).proportion_ci(method="exact")
    assert interval_over_tasks([1] * passes + [0] * (tasks - passes)) == pytest.approx(exact)


@pytest.mark.parametrize(
    ("shape", "tasks", "most"),
    [((0.3, 0.3), 100, 0.97), ((5, 2), 50, 0.97), ((0.02, 0.98), 100, 1), ((0.3, 0.3), 3, 1)],
)
def test_each_interval_covers_its_own_target(random, shape, tasks, most):
    covered = []
    for rates in random.beta(*shape, (1500, tasks)):
        means = random.binomial(5, rates) / 5
        these = interval_for_these_tasks(means, np.full(tasks, 5), means * (1 - means) * 5 / 4)
        like = interval_over_tasks(means)
        covered.append((holds(like, shape[0] / sum(shape)), holds(these, rates.mean())))
    assert all(0.93 <= share <= most for share in np.mean(covered, axis=0))


def test_tasks_that_go_together_need_clustering(random):
    groups, covered = np.repeat(np.arange(20), 10), []
    for _ in range(600):
        means = random.random(200) < random.beta(1, 1, 20)[groups]
        covered.append([holds(interval_over_tasks(means, g), 0.5) for g in (None, groups)])
    plain, clustered = np.mean(covered, axis=0)
    assert plain < 0.8 < 0.93 < clustered < 0.98


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3)), min_size=1, max_size=50))
def test_an_interval_holds_the_mean_and_is_never_a_point(tasks):
    means, groups = map(np.array, zip(*tasks, strict=True))
    for each in (None, groups):
        low, high = interval_over_tasks(means, each)
        assert 0 <= low <= fmean(means) + 1e-9
        assert fmean(means) - 1e-9 <= high <= 1
        assert high - low > 0.01
        low, high = interval_of_difference(2 * means - 1, each)
        assert (-high, -low) == pytest.approx(interval_of_difference(1 - 2 * means, each), abs=1e-6)
        assert -1 <= low < high <= 1


def test_all_of_k_agrees_with_counting():
    outcomes = [True, True, True, False, False]
    counted = [fmean(map(all, combinations(outcomes, k))) for k in range(1, 6)]
    assert all_of_k(np.array([5]), np.array([3]), 5) == pytest.approx(counted)


def test_with_many_tasks_the_difference_has_students_interval(random):
    gaps = random.choice([-1.0, 0, 1], 500, p=[0.1, 0.7, 0.2])
    student = ttest_1samp(gaps, 0).confidence_interval()
    assert interval_of_difference(gaps) == pytest.approx(student, abs=0.001)


@pytest.mark.parametrize(("wins", "decided"), [(5, False), (6, True)])
def test_a_clean_sweep_counts_when_the_sign_test_says_so(wins, decided):
    assert (interval_of_difference(np.ones(wins))[0] > 0) == decided
    ranks = paired_rank_ranges(np.array([np.ones(wins), np.zeros(wins)]))
    assert (ranks == [(1, 1), (2, 2)]) == decided


def test_the_tasks_said_to_settle_it_do_so_four_times_in_five(random):
    gaps = np.repeat([1.0, -1, 0], [14, 9, 77])
    total = len(gaps) + tasks_to_settle(gaps)
    settled = [interval_of_difference(random.choice(gaps, total))[0] > 0 for _ in range(500)]
    assert 0.75 < np.mean(settled) < 0.86
    assert tasks_to_settle(np.array([1.0, -1])) is None


def test_the_tasks_that_decide_a_lead():
    assert deciding_tasks(np.array([0.2, -1, 1, 0, 0.9])).tolist() == [2, 4]


def test_rank_ranges_hold_the_true_rank_and_gain_from_pairing(random):
    abilities, held, widths = np.array([1.2, 0.6, 0.01, 0, -0.01, -0.6]), [], []
    for _ in range(200):
        rates = 1 / (1 + np.exp(random.normal(0, 3, 150) - abilities[:, None]))
        means = random.binomial(5, rates) / 5
        paired = paired_rank_ranges(means)
        held.append([holds(ranks, true) for true, ranks in enumerate(paired, 1)])
        apart = rank_ranges(list(map(interval_over_tasks, means)))
        widths.append([np.diff(ranges).mean() for ranges in (paired, apart)])
    assert np.mean(held, axis=0).min() >= 0.95
    assert np.mean(widths, axis=0)[0] < np.mean(widths, axis=0)[1] / 2


def test_unpaired_systems_share_ranks_unless_their_intervals_part():
    intervals = [(0.8, 0.9), (0.5, 0.7), (0.4, 0.6), (0.1, 0.45)]
    assert rank_ranges(intervals) == [(1, 1), (2, 3), (2, 4), (3, 4)]


def test_the_frontier_keeps_ties_and_drops_what_is_beaten():
    costs, scores = np.array([[1, 1, 1, 2, 3, 4], [0.5, 0.5, 0.4, 0.5, 0.9, 0.8]])
    assert on_frontier(costs, scores).tolist() == [True, True, False, False, True, False]


def test_stopping_at_a_half_width_saves_trials_and_still_covers(random):
    saved, covered = [], []
    for rates in random.beta(0.3, 0.3, (500, 100)):
        tasks = rounds(random, 100, 10)
        found = precision(tasks, (random.random(1000) < rates[tasks]) * 1.0, 0.03, "exactly-these")
        assert found.reached
        assert found.interval[1] - found.interval[0] <= 0.06
        saved.append(1 - found.trials / 1000)
        covered.append(holds(found.interval, rates.mean()))
    assert np.mean(saved) >= 0.55
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("target", ["exactly-these", "like-these"])
def test_the_rule_sees_what_a_report_of_the_same_trials_would(random, target):
    tasks, scores = rounds(random, 30, 4), random.random(120)
    scores[random.choice(120, 15)] = np.nan
    found = precision(tasks, scores[:100], 0.001, target)
    cells = [scores[:100][(tasks[:100] == task) & ~np.isnan(scores[:100])] for task in range(30)]
    means, counts = np.array([(cell.mean(), len(cell)) for cell in cells]).T
    variances = np.array([cell.var(ddof=1) if len(cell) > 1 else 0 for cell in cells])
    these = interval_for_these_tasks(means, counts, variances)
    assert (found.reached, found.trials) == (False, 100)
    assert found.interval == pytest.approx(
        these if target == "exactly-these" else interval_over_tasks(means)
    )


def test_a_stop_depends_on_nothing_that_comes_after_it(random):
    tasks, scores = rounds(random, 100, 10), random.random(1000)
    found = precision(tasks, scores, 0.03, "exactly-these")
    live = precision(tasks, scores[: found.trials], 0.03, "exactly-these")
    assert (live.reached, live.trials) == (True, found.trials)
    assert live.interval == pytest.approx(found.interval)
    assert not precision(tasks, scores[: found.trials - 1], 0.03, "exactly-these").reached


def test_the_widths_that_are_promised_beforehand_bound_what_happens(random):
    for target in ("exactly-these", "like-these"):
        least, most = half_width_range(np.full(40, 3), target)
        for rate in (0, 0.1, 0.5, 1):
            scores = (random.random(120) < rate) * 1.0
            assert not precision(rounds(random, 40, 3), scores, least * 0.99, target).reached
            assert precision(rounds(random, 40, 3), scores, most * 1.1, target).reached


@pytest.mark.parametrize("target", ["exactly-these", "like-these"])
def test_two_rounds_foretell_the_final_width(random, target):
    ratios = []
    for rates in random.beta(1, 1, (50, 100)):
        tasks = rounds(random, 100, 10)
        scores = (random.random(1000) < rates[tasks]) * 1.0
        low, high = precision(tasks, scores, 0.001, target).interval
        ratios.append(forecast(tasks, scores[:200], target) / ((high - low) / 2))
    assert np.mean(ratios) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(("gap", "least", "most"), [(0, 0, 0.05), (0.09, 0.95, 1)])
def test_a_contest_may_be_watched_after_every_pair(random, gap, least, most):
    verdicts = []
    for rates in random.beta(0.3, 0.3, (400, 100)):
        better, tasks = rates + (1 - rates) * gap / (1 - rates.mean()), rounds(random, 100, 10)
        a, b = (random.random(1000) < each[tasks] for each in (better, rates))
        verdicts.append(compare_sequentially(a * 1.0 - b).verdict)
    assert least <= np.mean([verdict != "undecided" for verdict in verdicts]) <= most
    assert not gap or "b" not in verdicts
