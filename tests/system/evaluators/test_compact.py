"""Building a compact evaluator from an array of results, asking with it, and estimating."""

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.special import expit

from worktrial.contrib.evaluators.stats.asking import next_tasks, replay
from worktrial.contrib.evaluators.stats.design import METHODS, Budget, Design, fit
from worktrial.contrib.evaluators.stats.estimating import estimate, weight_shares
from worktrial.contrib.evaluators.stats.metrics import agreement

every_method = pytest.mark.parametrize("method", METHODS)


def world(systems=40, tasks=120, seed=0, graded=False):
    """Systems come weakest first."""
    random = np.random.default_rng(seed)
    logits = np.outer(np.linspace(-2, 2, systems), np.exp(random.normal(0, 0.3, tasks)))
    logits += random.normal(0, 2, tasks)
    if graded:
        return expit(logits + random.normal(0, 0.5, logits.shape))
    return (random.random(logits.shape) < expit(logits)).astype(float)


def with_gaps(results, share=0.2):
    return np.where(np.random.default_rng(1).random(results.shape) < share, np.nan, results)


def prices(tasks=120):
    return np.exp(np.random.default_rng(2).normal(0, 1, tasks))


def estimates(design, results):
    """Scores, lows and highs."""
    return np.array([estimate(design, each)[:3] for each in replay(design, results)]).T


def live(design, row, at_once):
    answered, skipped = {}, set()
    while tasks := next_tasks(design, answered, (), skipped, at_once):
        skipped |= {task for task in tasks if np.isnan(row[task])}
        answered |= {task: row[task] for task in tasks if task not in skipped}
    return answered


@pytest.mark.parametrize("graded", [False, True])
@pytest.mark.parametrize(
    "past", [slice(0, 40, 2), slice(0, 26), slice(5, 40, 10)], ids=["alike", "weaker", "four"]
)
def test_adaptive_beats_the_sample_and_its_intervals_cover(past, graded):
    found = {method: [] for method in METHODS}
    for seed in range(6):
        results = world(tasks=200, seed=seed, graded=graded)
        new = np.delete(results, past, axis=0)
        truth = new.mean(axis=1)
        for method, rows in found.items():
            design = fit(method, with_gaps(results[past], 0.1), Budget(tasks=20), seed=seed)
            scores, lows, highs = estimates(design, new)
            covered = (lows <= truth) & (truth <= highs)
            rows.append([agreement(scores, truth), covered.mean(), (highs - lows).mean()])
    adaptive, subset, sample = (np.mean(found[method], axis=0) for method in METHODS)
    assert 1 - adaptive[0] < 0.85 * (1 - sample[0])  # Pairs in the wrong order.
    assert min(adaptive[1], subset[1], sample[1]) >= 0.9
    assert adaptive[2] < sample[2]


@every_method
@pytest.mark.parametrize("at_once", [1, 4])
@pytest.mark.parametrize("budget", [Budget(tasks=14), Budget(usd=9)], ids=["tasks", "usd"])
def test_a_replay_asks_what_a_live_run_would_and_keeps_to_the_budget(method, at_once, budget):
    results = with_gaps(world())
    design = fit(method, results[::10], budget, strata=np.arange(120) % 3, costs=prices())
    for row, answered in zip(results[1::8], replay(design, results[1::8], at_once), strict=True):
        assert list(answered.items()) == list(live(design, row, at_once).items())
        spent = len(answered) if budget.tasks else prices()[list(answered)].sum()
        assert 0 < spent <= budget.limit
        if method != "subset":  # The others replace a task that has no result.
            assert spent > 0.95 * budget.limit


@every_method
def test_results_that_were_not_asked_for_change_nothing(method):
    results = world()
    design = fit(method, results[::2], Budget(tasks=15))
    before, scrambled = replay(design, results), with_gaps(1 - results)
    for system, answered in enumerate(before):
        scrambled[system, list(answered)] = list(answered.values())
    assert replay(design, scrambled) == before


def test_a_stronger_system_is_asked_harder_tasks():
    results = world()
    weak, strong = replay(fit("adaptive", results, Budget(tasks=20)), results[[0, -1]])
    assert results[:, list(weak)].mean() > results[:, list(strong)].mean() + 0.3


def test_tasks_in_flight_use_the_budget_and_skipped_ones_do_not():
    design = fit("adaptive", world(), Budget(tasks=5))
    first = next_tasks(design, {}, count=3)
    assert len(more := next_tasks(design, {}, pending=first, count=9)) == 2
    assert len(instead := next_tasks(design, {}, skipped=first, count=9)) == 5
    assert not set(first) & {*more, *instead}


def test_dollars_go_to_the_cheaper_of_two_like_tasks():
    results = np.tile(world(tasks=60), 2)
    design = fit("adaptive", results, Budget(usd=12), costs=np.repeat([3, 1], 60))
    for asked in map(list, replay(design, results)):
        dear = [task for task in asked if task < 60]
        assert len(asked) + 2 * len(dear) == 12
        assert all(task + 60 in asked[: asked.index(task)] for task in dear)
        assert len(dear) < len(asked) / 2


def test_a_low_price_does_not_make_up_for_a_task_that_tells_little():
    telling = world(tasks=60)
    nearly_always_solved = np.random.default_rng(0).random(telling.shape) < 0.95
    results = np.hstack([telling, nearly_always_solved])
    design = fit("adaptive", results, Budget(usd=100), costs=np.repeat([10, 1], 60))
    assert np.mean([task < 60 for each in replay(design, results) for task in each]) > 0.5


def test_a_task_without_a_cost_takes_that_of_its_stratum():
    costs = [[1, 3, np.nan, 8, np.nan], [np.nan, 5, np.nan, 6, np.nan]]
    design = fit("stratified", world(2, 5), Budget(usd=9), strata=list("aaabc"), costs=costs)
    assert design.costs == (1, 4, 2.5, 7, 4)


def test_adaptive_asks_every_benchmark_on_which_systems_differ():
    # The second benchmark's tasks say less each, and of a skill that the first does not show.
    other = np.random.default_rng(3).permutation(np.linspace(-1, 1, 40)) + np.linspace(-1, 1, 40)
    second = np.random.default_rng(4).random((40, 60)) < expit(other)[:, None]
    results = np.hstack([world(), second])
    strata = np.arange(180) >= 120
    design = fit("adaptive", results, Budget(tasks=20), strata=strata)
    blind = fit("adaptive", results, Budget(tasks=20))
    asked, unstratified = (
        [strata[list(a)].sum() for a in replay(d, results)] for d in (design, blind)
    )
    assert min(asked) >= 3 > min(unstratified)


def test_the_sample_follows_the_weights_of_strata():
    strata, weights = np.arange(120) >= 100, np.repeat([1 / 100, 1 / 20], [100, 20])
    results = np.tile(strata, (4, 1)).astype(float)
    for budget, from_second in ((10, 5), (60, 20)):
        design = fit("stratified", results, Budget(tasks=budget), strata=strata, weights=weights)
        answered = replay(design, results)[0]
        assert sum(answered.values()) == from_second
        assert estimate(design, answered).score == pytest.approx(0.5)


def test_a_subset_is_a_fixed_weighted_mean_with_room_for_stronger_systems():
    results = world()
    design = fit("subset", results[:10], Budget(tasks=25))
    answered = replay(design, results)[-1]
    assert tuple(answered) == design.tasks and len(answered) == 25
    expected = np.average(list(answered.values()), weights=design.subset_weights)
    assert estimate(design, answered).score == pytest.approx(expected)
    assert (results[:10, list(answered)] == 0).all(axis=0).any()


@every_method
def test_asking_everything_gives_the_score_itself(method):
    results, weights = world(8, 30), np.repeat([0, 1, 5], 10)
    design = fit(method, results, Budget(tasks=99), strata=weights, weights=weights)
    assert min(design.tasks) == 10
    assert estimates(design, results)[0] == pytest.approx(results @ weights / weights.sum())


@every_method
def test_a_system_outside_the_past_ones_is_beyond_them(method):
    results = world(tasks=300)
    design = fit(method, results[14:26], Budget(tasks=100))
    found = [estimate(design, each).beyond for each in replay(design, results[[0, 20, -1]])]
    assert found == ["below", None, "above"]


def test_running_only_easy_tasks_does_not_make_a_past_system_strong():
    results = world()[:20]
    whole = fit("adaptive", results, Budget(tasks=9)).known_range
    results[10, results.mean(axis=0) < 0.6] = np.nan
    assert np.nanmean(results[10]) > whole[1] + 0.2
    assert fit("adaptive", results, Budget(tasks=9)).known_range == pytest.approx(whole, abs=0.03)


def test_curves_from_means_of_repeats_are_not_too_sure_of_single_trials():
    chances = world(tasks=200, graded=True)
    once = (np.random.default_rng(5).random(chances.shape) < chances).astype(float)
    _, lows, highs = estimates(fit("adaptive", chances[::2], Budget(tasks=25)), once)
    assert np.mean((lows <= once.mean(axis=1)) & (once.mean(axis=1) <= highs)) >= 0.85


def test_another_target_is_predicted_with_the_error_of_its_line():
    results = world()
    target = 0.1 + 0.5 * results.mean(axis=1) + np.random.default_rng(6).normal(0, 0.03, 40)
    known = np.where(np.arange(40) % 2, np.nan, target)
    scores, lows, highs = estimates(
        fit("adaptive", results, Budget(tasks=120), target=known), results
    )
    assert np.abs(scores - target).mean() < 0.04
    assert np.mean((lows <= target) & (target <= highs)) >= 0.9


@every_method
def test_weight_shares_are_how_far_each_answer_moves_the_score(method):
    results = world()
    design = fit(method, results, Budget(tasks=12), strata=np.arange(120) % 5)
    answered = replay(design, results)[25]
    swings = np.array(
        [np.diff([estimate(design, answered | {t: y}).score for y in (0, 1)])[0] for t in answered]
    )
    assert list(weight_shares(design, answered).values()) == pytest.approx(swings / swings.sum())


@every_method
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "results",
    [
        np.zeros((4, 9)),
        np.ones((4, 9)),
        np.full((4, 9), 0.5),
        np.array([[0.0], [1], [1], [0.3]]),
        np.repeat([[0.0], [0], [1], [1]], 400, axis=1),
        np.where(np.eye(4, 9), 1, np.nan),
        np.vstack([world(4, 9), np.full(9, np.nan)]),
    ],
    ids=["floor", "ceiling", "flat", "one task", "far apart", "no overlap", "an empty system"],
)
def test_odd_results_still_give_ordered_scores(method, results):
    size = results.shape[1]
    for budget in (Budget(tasks=1), Budget(tasks=5), Budget(usd=1)):
        design = fit(method, results, budget, strata=np.arange(size) % 2, costs=np.zeros(size))
        scores, lows, highs = estimates(design, np.outer([0, 0.5, 1], np.ones(size)))
        assert (lows >= 0).all() and (lows <= scores).all()
        assert (scores <= highs).all() and (highs <= 1).all()
        assert scores[0] < scores[1] < scores[2]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"results": [[0, 2]]}, "from 0 to 1"),
        ({"results": [[np.nan, np.nan]]}, "no system has a result"),
        ({"weights": [1, -1]}, "0 or more"),
        ({"weights": [0, 0]}, "above 0"),
        ({"budget": Budget(usd=1)}, "needs the past cost"),
        ({"budget": Budget(usd=1), "costs": [2, 3]}, "the cheapest has cost \\$2"),
        ({"target": [0.5]}, "at least 3 systems"),
    ],
)
def test_what_cannot_be_fitted_says_why(change, words):
    with pytest.raises(ValueError, match=words):
        fit("adaptive", **{"results": [[0, 1]], "budget": Budget(tasks=1)} | change)


@every_method
def test_a_stored_design_is_the_same_and_one_that_does_not_add_up_is_refused(method):
    results = world(8, 30)
    design = fit(method, results, Budget(tasks=6))
    before = estimates(design, results)
    stored = Design.model_validate_json(design.model_dump_json())
    assert (estimates(stored, results) == before).all() and stored == design
    other = METHODS[METHODS.index(method) - 1]
    for change in ({"tasks": [30]}, {"tasks": [1, 1]}, {"strata": [0]}, {"method": other}):
        with pytest.raises(ValidationError):
            Design.model_validate(design.model_dump() | change)
