"""Prediction-powered inference, against known answers and in simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from worktrial.stats.correction import correct, labels_to_halve, looks_random, random_start

TASKS = np.arange(1000) // 5
EVEN = np.full(1000, 1 / 1000)


def only(people, rows):
    return np.where(np.isin(np.arange(len(people)), rows), people, np.nan)


def verdicts(random, false_passes, false_fails):
    people = random.random(1000) < random.beta(1, 1, 200)[TASKS]
    judge = random.random(1000) < np.where(people, 1 - false_fails, false_passes)
    return judge.astype(float), people.astype(float)


def test_the_estimate_is_what_people_gave_to_each_of_the_judges_verdicts():
    judge = np.repeat([1.0, 0.0], [800, 200])
    people = np.full(1000, np.nan)
    people[:100], people[800:900] = np.arange(100) < 60, np.arange(100) < 10
    filled, _ = correct(judge, people, EVEN, TASKS)
    assert filled.mean() == pytest.approx(0.8 * 0.6 + 0.2 * 0.1, abs=0.001)


def test_with_a_judge_that_passes_everything_the_interval_is_wilsons():
    people = only(np.arange(100_000) % 100 < 30, np.arange(100))
    filled, uncertainty = correct(
        np.ones(100_000), people, np.full(100_000, 1e-5), np.arange(100_000)
    )
    down, up = uncertainty.margins()
    assert (filled.mean() - down, filled.mean() + up) == pytest.approx((0.219, 0.396), abs=0.004)


def test_a_judge_that_has_made_no_mistake_keeps_its_score_and_some_doubt():
    judge = (np.arange(1000) % 3 == 0).astype(float)
    filled, uncertainty = correct(judge, only(judge, np.arange(0, 1000, 35)), EVEN, TASKS)
    assert filled.mean() == pytest.approx(judge.mean())
    assert all(3 / 29 < end < 0.2 for end in uncertainty.margins())


def test_a_task_with_many_repeats_counts_once():
    weights, tasks = np.array([1 / 2, *[1 / 18] * 9]), np.array([0, *[1] * 9])
    people = np.array([1.0, *[0.0] * 9])
    assert weights @ correct(people, only(people, [0, 1, 2]), weights, tasks)[0] == pytest.approx(
        0.5
    )


@pytest.mark.parametrize(
    ("labels", "false_passes", "false_fails", "whole_tasks"),
    [(100, 0.5, 0.05, False), (30, 0.1, 0.0, False), (10, 0.9, 0.9, False), (100, 0.6, 0.1, True)],
)
def test_intervals_hold_the_truth(labels, false_passes, false_fails, whole_tasks):
    random = np.random.default_rng(0)
    judge, people = verdicts(random, false_passes, false_fails)
    held, errors = [], []
    for _ in range(400):
        rows = np.argsort(random.random(200)[TASKS] if whole_tasks else random.random(1000))
        filled, uncertainty = correct(judge, only(people, rows[:labels]), EVEN, TASKS)
        errors.append(filled.mean() - people.mean())
        held.append(-uncertainty.margins()[1] <= errors[-1] <= uncertainty.margins()[0])
    assert np.mean(held) >= 0.93 and abs(np.mean(errors)) < 0.02


def test_the_labels_that_are_asked_for_halve_the_interval():
    random = np.random.default_rng(0)
    judge, people = verdicts(random, 0.4, 0.1)

    def width(labels):
        samples = (only(people, random.permutation(1000)[:labels]) for _ in range(30))
        return np.mean([sum(correct(judge, one, EVEN, TASKS)[1].margins()) for one in samples])

    assert width(100 + labels_to_halve(100, 1000)) / width(100) == pytest.approx(0.5, abs=0.03)


SCORES = st.sampled_from([0.0, 0.3, 1.0])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(SCORES, SCORES | st.just(np.nan), st.integers(0, 3))), SCORES)
def test_any_sample_gives_scores_and_an_interval_within_the_scale(rows, label):
    judge, people, tasks = map(np.array, zip((0.0, label, 0), *rows, strict=True))
    weights = 1 / np.bincount(tasks)[tasks] / len(set(tasks))
    filled, uncertainty = correct(judge, people, weights, tasks)
    known = ~np.isnan(people)
    assert ((filled >= 0) & (filled <= 1)).all() and (filled[known] == people[known]).all()
    down, up = uncertainty.margins()
    assert -1e-9 <= weights @ filled - down <= weights @ filled + up <= 1 + 1e-9
    assert (down + up > 0) == (not known.all())


@pytest.mark.parametrize(
    ("labelled", "count"),
    [("", 0), ("...x", 0), ("xxx..x", 3), (".xxxxxxxxx.", 10), ("x" * 20 + "." * 9 + "x" * 5, 20)],
)
def test_a_sample_ends_where_too_many_were_skipped(labelled, count):
    assert random_start(np.array([mark == "x" for mark in labelled], bool)) == count


def test_labels_on_the_judges_passes_alone_do_not_look_random_and_random_ones_do():
    random = np.random.default_rng(0)
    judge, _ = verdicts(random, 0.3, 0.1)
    assert not looks_random((judge == 1) & (random.random(1000) < 0.1), judge[None], TASKS)
    for _ in range(200):
        assert looks_random(random.random(1000) < 0.1, judge[None], TASKS)
        assert looks_random(random.random(200)[TASKS] < 0.1, judge[None], TASKS)
