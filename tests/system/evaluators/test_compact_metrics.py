"""Agreement, concordance and the ceiling, against cases worked out on paper and by brute force."""

from itertools import combinations, permutations

import numpy as np
import pytest

from worktrial.contrib.evaluators.stats import metrics
from worktrial.contrib.evaluators.stats.metrics import agreement, ceiling, concordance

NAN = np.nan


def agreement_pair_by_pair(predicted, target):
    marks = [
        0.5 if x == y else float((x > y) == (a > b))
        for (x, a), (y, b) in combinations(zip(predicted, target, strict=True), 2)
        if a != b and not np.isnan([x, y, a, b]).any()
    ]
    return sum(marks) / len(marks) if marks else NAN


def best_of_all_orderings(targets):
    ranks = np.array(list(permutations(range(targets.shape[1]))))
    each = []
    for target in targets:
        above, below = np.nonzero(target[:, None] > target)
        if len(above):
            each.append((ranks[:, above] > ranks[:, below]).mean(axis=1))
    return np.mean(each, axis=0).max()


def with_ties_and_gaps(random, *shape):
    return np.where(random.random(shape) < 0.15, NAN, random.integers(0, 6, shape) / 5)


@pytest.mark.parametrize(
    ("predicted", "target", "expected"),
    [
        ([0.1, 0.2, 0.3], [0.5, 0.6, 0.9], 1),
        ([0.3, 0.2, 0.1], [0.5, 0.6, 0.9], 0),
        ([0.4, 0.4, 0.4], [0.5, 0.6, 0.9], 0.5),
        # The target ties bc. Of the rest, ab is tied, ac, ad and bd agree, and cd is reversed.
        ([0.1, 0.1, 0.9, 0.5], [0.2, 0.4, 0.4, 0.8], 3.5 / 5),
        ([0.1, NAN, 0.3, 0.0], [0.5, 0.1, 0.9, NAN], 1),
        ([0.1 + 0.2, 0.3], [0.9, 0.1], 0.5),
        ([0.1, 0.2], [0.5, 0.5], NAN),
        ([], [], NAN),
    ],
)
def test_agreement_on_paper(predicted, target, expected):
    assert agreement(predicted, target) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("predicted", "target", "expected"),
    [
        ([0.2, 0.4, 0.9], [0.2, 0.4, 0.9], 1),
        ([0.2, 0.8], [0.8, 0.2], -1),
        ([0.2, 0.4], [0.4, 0.6], 0.02 / (0.01 + 0.01 + 0.04)),  # The wrong level.
        ([0.4, 0.6], [0.2, 0.8], 0.06 / (0.01 + 0.09)),  # The wrong spread.
        ([0.4, NAN, 0.6], [0.2, 0.0, 0.8], 0.6),
        ([0.5, 0.5], [0.2, 0.8], 0),
        ([0.5, 0.5], [0.5, 0.5], NAN),
        ([0.5], [0.2], NAN),
    ],
)
def test_concordance_on_paper(predicted, target, expected):
    assert concordance(predicted, target) == pytest.approx(expected, nan_ok=True)


def test_both_measures_match_brute_force():
    random = np.random.default_rng(0)
    for _ in range(100):
        x, y = with_ties_and_gaps(random, 2, 12)
        assert agreement(x, y) == pytest.approx(agreement_pair_by_pair(x, y))
        # Lin's own definition: the squared distance of matched scores, against that of any two.
        a, b = x[~np.isnan(x + y)], y[~np.isnan(x + y)]
        lin = 1 - np.mean((a - b) ** 2) / np.mean((a[:, None] - b) ** 2)
        assert concordance(x, y) == pytest.approx(lin)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ([[0.1, 0.5, 0.5, 0.9]], 1),
        ([[1, 2, 3], [3, 2, 1]], 0.5),
        ([[3, 2, 1], [1, 3, 2], [2, 1, 3]], 5 / 9),  # A cycle: one majority must be overruled.
        ([[1, 2, 3], [2, 1, NAN]], (2 / 3 + 1) / 2),  # The second's only pair counts for more.
        ([[1, 2, 3], [1, 1, 1]], 1),
        ([[1, 1, 1]], NAN),
    ],
)
def test_ceiling_on_paper(targets, expected):
    assert ceiling(targets) == pytest.approx(expected, nan_ok=True)


def test_ceiling_is_the_best_of_all_orderings_and_its_bound_is_never_below(monkeypatch):
    random = np.random.default_rng(0)
    worlds = [with_ties_and_gaps(random, count, 7) for count in (2, 3, 4, 5, 7) * 8]
    best = np.array([best_of_all_orderings(targets) for targets in worlds])
    assert [ceiling(targets) for targets in worlds] == pytest.approx(best)

    monkeypatch.setattr(metrics, "MAX_TANGLED", 0)
    slack = np.array([ceiling(targets) for targets in worlds]) - best
    assert slack.min() > -1e-12
    assert slack.mean() < 0.002
