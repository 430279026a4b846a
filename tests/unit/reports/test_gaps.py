"""Tuning tasks against held-out ones, and tasks from before a release against later ones."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom
from support.results_tables import trials

from worktrial.core.errors import InputError
from worktrial.reports.gaps import gap_tables
from worktrial.reports.leaderboard import report_of
from worktrial.stats.differences import interval_of_gap
from worktrial.stats.scores import interval_over_tasks


def split(tuning, held_out, **more):
    scores = [*tuning, *held_out]
    sides = ["tuning"] * len(tuning) + ["held_out"] * len(held_out)
    return trials(task=list(map(str, range(len(scores)))), score=scores, split=sides, **more)


def test_the_interval_is_newcombes():
    # 56 of 70 against 48 of 80, from Wilson's intervals.
    found = interval_of_gap(0.8, (0.69183, 0.87695), 0.6, (0.49045, 0.70038))
    assert found == pytest.approx((0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize("tasks", [(3, 2), (16, 4), (40, 10)])
def test_it_covers_the_true_gap_with_few_tasks_and_with_sides_that_always_pass(tasks):
    sides = [[(k / n, interval_over_tasks(np.arange(n) < k)) for k in range(n + 1)] for n in tasks]
    ends = np.array([[interval_of_gap(*a, *b) for b in sides[1]] for a in sides[0]])
    for p, q in [(0.5, 0.5), (0.9, 0.6), (1, 0.8), (1, 1), (0.1, 0.3), (0.97, 0.97)]:
        chances = np.outer(
            *(binom.pmf(range(n + 1), n, r) for n, r in zip(tasks, (p, q), strict=True))
        )
        assert chances[(ends[..., 0] <= p - q) & (p - q <= ends[..., 1])].sum() > 0.93


def test_tuning_shows_as_a_gap_over_tasks_and_not_over_repeats():
    frame = split([1] * 36 + [0] * 4, [1] * 3 + [0] * 7)
    board = report_of(frame)
    [gap] = board.gaps
    assert (gap.difference, gap.seen.tasks, gap.unseen.tasks, gap.is_shown) == (0.6, 40, 10, True)
    assert "Higher on the tuning tasks" in board.warnings[-1]
    [repeated] = report_of(pl.concat([frame] * 5)).gaps
    assert (repeated.interval, repeated.unseen.trials) == (gap.interval, 50)


def test_missing_trials_are_counted_and_can_undo_a_gap():
    [gap] = report_of(split([1] * 20 + [None] * 40, [0] * 10 + [None] * 10)).gaps
    assert (gap.interval[0] > 0, gap.is_shown, gap.unseen.missing) == (True, False, 10)
    [gap] = gaps = report_of(split([1, 1], [None])).gaps
    assert gap.difference is gap.interval is None
    assert "unknown" in [cell.text for cell in next(gap_tables(gaps)).rows[0]]


def test_related_tasks_widen_it():
    frame = split([1] * 20 + [0] * 20, [1] * 10 + [0] * 10, group=[str(n // 10) for n in range(60)])
    alone, clustered = (report_of(frame, cluster=name).gaps[0].interval for name in (None, "group"))
    assert clustered[0] < alone[0] < alone[1] < clustered[1]


def test_a_judge_is_corrected_on_both_sides_or_on_neither():
    def gap(human):
        return report_of(split([1] * 20, [1] * 20, human_score=human, deterministic=False)).gaps[0]

    both, one = gap([1.0] * 20 + [0.0] * 20), gap([0.0] * 20 + [None] * 20)
    assert (both.difference, both.judged, one.difference, one.judged) == (1, False, 0, True)


def test_another_kind_of_split_gives_no_gap():
    assert report_of(trials(task=["a", "b"], score=[1, 0], split=["train", "test"])).gaps == []


def test_each_system_is_split_at_its_own_release():
    frame = trials(
        system=["a"] * 4 + ["b"] * 4,
        task=list("wxyz") * 2,
        score=[1, 1, 0, 1] * 2,
        task_date=["2025-01-01", "2025-06-01", "2026-01-01", None] * 2,
        release_date=[date(2025, 6, 1)] * 4 + [None] * 4,
    )

    def sides(*released):
        gaps = report_of(frame, released=released).gaps
        return {gap.system: (gap.seen.tasks, gap.unseen.tasks, gap.difference) for gap in gaps}

    assert sides() == {"a": (1, 2, 0.5)}
    assert sides("b=2027-01-01", "2025-07-01") == {"a": (2, 1, 1), "b": (3, 0, None)}
    for given, mend in (("c=2025-01-01", "no system is named 'c'"), ("1/2/25", "give a date")):
        with pytest.raises(InputError, match=mend):
            sides(given)
    with pytest.raises(InputError, match="no task has a date"):
        report_of(frame.drop("task_date"), released=["2025-01-01"])
