"""The answer that a leaderboard opens with, and the order of its cautions."""

import numpy as np
import polars as pl
import pytest
from support.rivals import STRONG, WEAK

from worktrial.reports.card.entries import why_unranked
from worktrial.reports.comparison import comparison_of
from worktrial.reports.leaderboard import report_of
from worktrial.results.columns import TRIALS

NEARLY = [1] * 26 + [0] * 4
MANY = [1] * 800 + [0] * 200
TWIN = [0] * 3 + MANY[3:-2] + [1, 1]  # One task behind, and five apart.
LESS, RARE = [0] * 20 + MANY[20:], [1] * 12 + [0] * 588


def frame_of(systems, costs=None, **columns):
    """A score of "" is missing, and one of None was never planned."""
    rows = [
        {"system": name, "task": f"t{task}", "repeat": 1, "cost_usd": (costs or {}).get(name)}
        | {"score": None if score == "" else score, "passed": None if score == "" else score == 1}
        | {column: values.get(name) for column, values in columns.items()}
        for name, scores in systems.items()
        for task, score in enumerate(scores)
        if score is not None
    ]
    return pl.DataFrame(rows, schema=TRIALS)


@pytest.mark.parametrize(
    ("systems", "costs", "choice", "words"),
    [
        ({"a": STRONG, "b": WEAK}, {}, "a", "Choose a. It is clearly the best."),
        ({"a": STRONG, "b": WEAK, "oracle": [1] * 30}, {}, "a", "Choose a."),
        ({"a": STRONG, "b": WEAK}, {"a": 2, "b": 1}, "a", "None is shown to be as good for less."),
        ({"a": STRONG, "b": WEAK}, {"a": 1, "b": 2}, "a", "No other is known to cost much less"),
        ({"a": STRONG, "b": WEAK}, {"b": 2}, "a", "Its cost is unknown"),
        ({"a": STRONG, "b": WEAK}, {"a": 2}, "a", "The cost of b is unknown."),
        ({"a": STRONG, "b": NEARLY}, {}, "a", "a is the best bet, but that is not certain."),
        ({"a": STRONG, "b": NEARLY}, {"a": 2, "b": 1}, "a", "It may be as good, but could be"),
        ({"a": MANY, "b": TWIN}, {"a": 2, "b": 1}, "b", "b is as good for less: $1.00 a trial"),
        ({"a": MANY, "b": TWIN}, {"a": 2, "b": 1.99}, "a", "a is the best bet"),
        ({"a": MANY, "b": TWIN + [""] * 200}, {"a": 2, "b": 1}, "a", "It may be as good, but"),
        ({"a": WEAK, "b": WEAK[::-1]}, {}, None, "These are level"),
        ({"a": WEAK, "b": WEAK[::-1]}, {"a": 2, "b": 1}, "b", "the cheapest of those that are"),
        (
            {"a": STRONG + [None] * 30, "b": [None] * 30 + WEAK},
            {},
            None,
            "known to be common",
        ),
        # A has the higher score only because it had the easy tasks.
        ({"a": [1] * 40 + [0] * 4, "b": [None] * 40 + [1, 0, 0, 0]}, {}, None, "do not say which"),
        ({"a": STRONG + [""] * 30, "b": WEAK + [""] * 30}, {}, "a", "missing trials could undo"),
        ({"a": STRONG, "b": [""] * 30}, {}, None, "b has no graded trial"),
        ({"a": STRONG, "noop": WEAK}, {}, None, "a is the only agent here"),
        ({"a": WEAK, "b": [0] * 30, "noop": WEAK}, {}, None, "better than doing nothing"),
        ({"a": [0] * 30, "b": [0] * 30}, {}, None, "better than doing nothing"),
        ({"a": STRONG, "b": WEAK, "noop": [1] + [""] * 29}, {}, "a", "Choose a."),
        ({"a": [1] + [""] * 29, "b": STRONG}, {}, None, "do not say which"),
        ({"a": [1] * 40, "b": [None] * 39 + [0] * 40}, {}, None, "It is not certain"),
        (
            {"a": MANY, "b": MANY[:300] + [None] * 700 + [0] * 99},
            {"a": 2, "b": 1},
            None,
            "same tasks",
        ),
        ({"a": RARE, "b": RARE[::-1], "c": [0] * 600}, {"a": 9, "b": 9, "c": 1}, None, "are level"),
        ({"a": STRONG, "b": WEAK, "noop": NEARLY}, {}, "a", "cannot be told from doing nothing"),
        ({"a": [0] * 30, "b": [""] * 30}, {}, None, "do not say which"),
        ({"a": MANY, "a2": TWIN, "b": LESS}, {"a": 2, "a2": 2, "b": 1}, "a", "nearly as good for"),
        ({"oracle": STRONG}, {}, None, "Only controls ran"),
    ],
)
def test_what_it_says(systems, costs, choice, words):
    answer = report_of(frame_of(systems, costs)).answer
    assert words in " ".join([answer.headline, *answer.sentences])
    assert answer.choice == choice


def test_a_system_is_not_cheaper_for_having_skipped_the_dear_tasks():
    frame = frame_of({"a": MANY, "b": TWIN[:950]}, {"a": 1, "b": 2})
    is_dear = pl.col("task").str.slice(1).cast(int) >= 950
    frame = frame.with_columns(cost_usd=pl.when(is_dear).then(500).otherwise("cost_usd"))
    frame = frame.with_columns(score=pl.when(is_dear).then(1).otherwise("score"))
    answer = report_of(frame).answer
    assert (answer.choice, answer.cheaper) == ("a", None)


def test_a_cost_that_is_known_for_one_task_makes_no_system_cheaper():
    frame = frame_of({"a": MANY, "b": TWIN}, {"a": 2, "b": 1})
    is_known = (pl.col("system") == "a") | (pl.col("task") == "t0")
    assert report_of(frame.with_columns(pl.when(is_known).then("cost_usd"))).answer.cheaper is None


def test_it_says_that_a_run_is_not_finished():
    frame = frame_of({"a": STRONG, "b": [*WEAK[:-2], "", ""]}, status={"b": "pending"})
    assert "with 2 trials not finished yet" in report_of(frame).answer.sentences[-1]


def test_tasks_without_names_can_still_have_a_winner():
    frame = frame_of({"a": STRONG, "b": WEAK}).with_columns(task=pl.lit(None, pl.String))
    answer = report_of(frame).answer
    assert answer.choice == "a" and "if all had tasks of the same kind" in answer.sentences[1]


def test_controls_have_no_rank_and_change_no_agents():
    agents = {"a": STRONG, "b": NEARLY, "c": WEAK}
    alone, beside = (
        report_of(frame_of(agents | more)) for more in ({}, {"oracle": [1] * 30, "noop": [0] * 29})
    )
    ranks = {s.system: s.agent_rank_interval for s in beside.systems}
    assert ranks == {s.system: s.rank_interval for s in alone.systems} | dict.fromkeys(
        ("oracle", "noop")
    )
    assert (beside.answer, beside.warnings) == (alone.answer, alone.warnings)


def test_a_pair_that_compare_tells_apart_is_never_called_tied_without_a_reason():
    chance, seen = np.random.default_rng(0), set()
    for _ in range(60):
        rates = [0.75, *[0.5] * chance.integers(1, 8)]
        systems = {f"s{n}": (chance.random(50) < p) * 1.0 for n, p in enumerate(rates)}
        frame = frame_of({name: scores.tolist() for name, scores in systems.items()})
        board = report_of(frame)
        first, second = board.systems[:2]
        assert board.answer.is_certain == (first.agent_rank_interval == (1, 1))
        if not board.answer.is_certain and second.system in board.summary:
            is_apart = comparison_of(frame, first.system, second.system).verdict == "a"
            assert ("`compare` finds it the better" in board.summary) == is_apart
            assert ("Set side by side" in board.answer.sentences[1]) == is_apart
            seen.add(is_apart)
    assert seen == {True, False}


def test_a_system_that_is_six_points_behind_is_seldom_called_as_good():
    chance, called = np.random.default_rng(1), {0.0: 0, 0.06: 0}
    for gap in called:
        for _ in range(40):
            luck = chance.random(400)
            noisy = np.where(chance.random(400) < 0.1, chance.random(400), luck)
            systems = {"dear": (luck < 0.7) * 1.0, "cheap": (noisy < 0.7 - gap) * 1.0}
            frame = frame_of({n: s.tolist() for n, s in systems.items()}, {"dear": 2, "cheap": 1})
            called[gap] += report_of(frame).answer.choice == "cheap"
    assert called[0.0] >= 32 and called[0.06] <= 2


def test_cautions_come_by_harm_and_the_answer_has_the_worst_that_bears_on_it():
    systems = {"a": STRONG, "b": [*WEAK[:-1], ""], "c": [0] * 30}
    frame = frame_of(
        systems,
        stop={"a": "time_limit"},
        estimated={"a": True},
        serious_failures={"a": 1},
        scripted={"c": True},
    )
    board = report_of(frame)
    kinds = ["Scripted model", "a: a serious failure", "b: 1 of 30 trials missing", "a: graded on"]
    assert [k for warning in board.warnings for k in kinds if warning.startswith(k)] == kinds
    assert board.answer.caution.startswith("a: a serious failure")


def test_every_count_of_common_tasks_is_the_same():
    frame = frame_of({"a": [1] * 30, "b": [1] * 15 + [""] * 5, "oracle": [1] * 3})
    assert why_unranked(frame, []).startswith("15 of 30 tasks")
    assert any("15 of 30 are common" in warning for warning in report_of(frame).warnings)
