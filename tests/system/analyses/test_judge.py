"""`analyze judge`, on tables with known answers and on a run that two judges graded."""

import numpy as np
import polars as pl
import pytest
from support.results_tables import DATA, inside, named, needs_data, on_table, trials

from worktrial.core.errors import InputError

judge_of = on_table("judge")


def test_agreement_and_mistakes_are_counted():
    frame = trials(task=range(10), score=[1] * 7 + [0] * 3, human_score=[1] * 4 + [0] * 5 + [1])
    found = judge_of(frame)
    (a,) = found.systems
    assert (a.judge_score, a.score, a.labels, a.agreement) == (0.7, 0.5, 10, 0.6)
    assert (a.false_passes, a.people_failed, a.false_fails, a.people_passed) == (3, 5, 1, 5)
    assert a.score_interval == (0.5, 0.5) and a.score_interval_like_these[0] < 0.25
    assert [d.task for d in found.disagreements] == ["4", "5", "6", "9"]


def test_a_system_with_no_labels_has_no_estimate():
    frame = trials(system=["a", "a", "b"], task=[1, 2, 1], score=1, human_score=[1, None, None])
    found = judge_of(frame)
    assert named(found)["b"].score is None and named(found)["a"].more_labels == 1
    assert "not corrected" in found.warnings[0]


def test_a_table_with_no_sign_of_a_judge_is_refused():
    with pytest.raises(InputError, match="`human_score` column"):
        judge_of(trials(task=[1, 2], score=1))


@needs_data
def test_a_hundred_labels_bring_twenty_real_judges_near_to_people():
    table = pl.read_csv(DATA / "judge_verdicts.csv.gz").rename({"judge": "system"})
    lots = pl.Series(np.random.default_rng(0).random(table.height))
    kept = pl.when(pl.col("lot").rank().over("system") <= 100).then("human_score")
    found = judge_of(trials(**table.with_columns(lot=lots).with_columns(kept).to_dict())).systems
    assert np.mean([abs(s.judge_score - 0.46) for s in found]) == pytest.approx(0.205, abs=0.001)
    assert np.mean([abs(s.score - 0.46) for s in found]) < 0.05
    assert sum(inside(0.46, s.score_interval) for s in found) >= 17
