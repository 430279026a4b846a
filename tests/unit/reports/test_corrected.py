"""`report`, `compare` and `gate`, where people have labelled some of a judge's trials."""

import numpy as np
import polars as pl
import pytest
from support.results_tables import grid, inside, named, saved_as, trials

from worktrial.core.errors import InputError
from worktrial.reports.comparison import comparison_of
from worktrial.reports.gate import GateOptions, gate_of
from worktrial.reports.gate.sides import trials_of
from worktrial.reports.layout import leaderboard_document
from worktrial.reports.leaderboard import report_of
from worktrial.reports.markdown import markdown_of
from worktrial.results.baseline import baseline_text
from worktrial.results.sources import Loaded, load_sources


def favoured(labels=(80, 80), **more):
    """People pass every other task of both. The judge passes most of b's failures too."""
    random = np.random.default_rng(0)
    system, task, repeat = grid(2, 200, 2)
    people, order = task % 2, random.random(800)
    place = order.reshape(2, 400).argsort().argsort().ravel()
    columns = {
        "system": np.array(["a", "b"])[system],
        "task": task,
        "repeat": repeat,
        "score": people | (system * (random.random(800) < 0.7)),
        "human_score": pl.Series(np.where(place < np.take(labels, system), people, np.nan)),
        "label_order": order,
        "deterministic": False,
    }
    return trials(**columns | more).fill_nan(None)


def told(found, words):
    return any(words in warning for warning in found.warnings)


def sides(frame):
    return [Loaded(side, []) for side in frame.partition_by("system")]


def test_without_labels_all_three_say_that_the_judge_is_unchecked_and_give_the_command():
    frame = favoured((0, 0))
    board, pair = report_of(frame), comparison_of(frame, "a", "b")
    gate = gate_of(*sides(frame), GateOptions())
    assert (board.summary[:6], pair.verdict, gate.verdict) == ("b wins", "b", "worse")
    for found in (board, pair, gate):
        assert told(found, "judge is unchecked") and told(found, "`worktrial label RUN`")


def test_with_labels_all_three_go_by_people_and_say_so():
    frame = favoured()
    board, pair = report_of(frame), comparison_of(frame, "a", "b")
    gate = gate_of(*sides(frame), GateOptions())
    b = named(board)["b"]
    assert b.judge_score > 0.8 and b.labels == 80 and b.rank_interval == (1, 2)
    assert inside(0.5, b.score_interval) and inside(0.5, b.pass_rate_interval)
    assert not b.pass_at_k
    assert (pair.verdict, pair.corrected, gate.verdict) == ("undecided", True, "undecided")
    assert pair.score_b == pytest.approx(b.score)
    assert gate.systems[0].difference == pytest.approx(pair.difference)
    assert inside(0, pair.interval_these_tasks) and "corrected score" in gate.systems[0].summary
    assert all(told(found, "Scores are corrected") for found in (board, pair, gate))
    assert "Corrected" in markdown_of(leaderboard_document(board))


def test_labels_show_a_fall_that_the_judge_hides():
    frame = favoured(score=1.0).with_columns(
        human_score=(pl.col("system") == "b") + 0 * pl.col("human_score")
    )
    assert gate_of(*sides(frame), GateOptions()).verdict == "worse"
    assert comparison_of(frame, "a", "b").verdict == "b"
    assert report_of(frame).summary.startswith("b wins")


def test_with_every_trial_labelled_the_report_is_that_of_peoples_scores():
    frame = favoured((400, 400))
    plain = trials(**frame.select("system", "task", score="human_score").to_dict())
    keys = {"score", "score_interval", "score_interval_these_tasks", "rank_interval", "pass_all_k"}
    ours, theirs = (report_of(each).systems[1].model_dump(include=keys) for each in (frame, plain))
    assert ours.pop("score_interval") == pytest.approx(theirs.pop("score_interval"))
    assert ours.pop("score_interval_these_tasks") == pytest.approx(
        theirs.pop("score_interval_these_tasks")
    )
    assert ours == theirs


def test_a_corrected_score_is_never_ranked_against_an_uncorrected_one():
    board = report_of(favoured((80, 9)))
    assert not any(s.labels for s in board.systems) and told(board, "b has 9")


def test_a_group_with_too_few_labels_is_marked():
    board = report_of(favoured(group=(grid(2, 200, 2)[1] < 4).astype(str)), by="group")
    assert [group.uncorrected for group in board.groups] == [False, True]
    assert "judge's own scores" in markdown_of(leaderboard_document(board))


@pytest.mark.parametrize("order", [pl.col("label_order"), pl.lit(None, pl.Float64)])
def test_labels_that_were_chosen_are_not_used(order):
    chosen = pl.when(pl.col("score") == 0).then(1.0)
    board = report_of(favoured().with_columns(human_score=chosen, label_order=order))
    assert named(board)["a"].score == 0.5 and told(board, "Not a random sample")


def test_trials_that_were_added_after_the_labelling_are_not_spoken_for():
    more = favoured((0, 0), score=0.0, label_order=np.random.default_rng(1).random(800))
    board = report_of(pl.concat([favoured(), more.with_columns(task="new" + pl.col("task"))]))
    assert not any(s.labels for s in board.systems) and told(board, "added since")


def test_trials_that_no_judge_graded_keep_their_scores_and_need_no_labels():
    exact = trials(system=["a", "b", "noop"] * 200, task=np.arange(600) // 3 + 200, score=0.0)
    frame = pl.concat([favoured(), exact.with_columns(deterministic=True)])
    found, before = named(report_of(frame)), named(report_of(favoured()))
    assert found["b"].score == pytest.approx(before["b"].score / 2)
    assert (found["noop"].score, found["noop"].labels) == (0, 0)


def test_a_missing_trial_still_never_helps_a_corrected_system_pass():
    lost = (pl.col("system") == "a") & (pl.col("repeat") == 1)
    frame = favoured((400, 400)).with_columns(pl.when(~lost).then("score"))
    assert gate_of(*sides(frame), GateOptions()).outcome == "incomplete"


def saved(tmp_path, side):
    (tmp_path / "b.json").write_text(baseline_text(trials_of(side, "source")))
    return load_sources([tmp_path / "b.json"])


@pytest.mark.parametrize("is_judged", [False, True])
def test_a_baseline_file_knows_which_trials_no_judge_graded(tmp_path, is_judged):
    exact = trials(system=["a", "b"] * 50, task=np.arange(100) // 2 + 200, score=0.7)
    others = favoured() if is_judged else favoured((400, 400), deterministic=True, label_order=None)
    now, was = sides(pl.concat([others, exact.with_columns(deterministic=True)]))
    ours, theirs = (gate_of(now, each, GateOptions()) for each in (was, saved(tmp_path, was)))
    assert theirs.systems[0].interval == pytest.approx(ours.systems[0].interval)
    assert theirs.warnings == ours.warnings and told(ours, "corrected") == is_judged
    assert ("label_order" in (tmp_path / "b.json").read_text()) == is_judged


@pytest.mark.parametrize("labels", [80, 0])
def test_a_run_and_a_table_are_corrected_together_only_if_labelled_alike(labels):
    table = favoured((labels, labels), label_order=None, deterministic=None)
    board = report_of(pl.concat([favoured(), table.with_columns(task="t" + pl.col("task"))]))
    b = named(board)["b"]
    assert (b.labels, inside(0.5, b.score_interval)) == (2 * labels, labels > 0)
    assert told(board, "Not a random sample") == (not labels)


def test_a_table_gives_peoples_scores_as_it_gives_the_judges(tmp_path):
    text = "System;Task;Score;Human Score\na;1;5;3\na;2;4,5;\na;3;1;n/a\n"
    frame = saved_as(tmp_path, text, "t.csv", scale=(1, 5), empty="zero").frame
    assert frame["human_score"].to_list() == [0.5, None, None]
    text = "system,score,human_score\na,80,{}\n"
    for label, scale in ((101, (0, 100)), (1, (0, 100)), (0, (1, 100))):
        with pytest.raises(InputError, match=r"line 2.*human_score.*on the judge's scale"):
            saved_as(tmp_path, text.format(label), "t.csv", scale=scale)
    assert (
        saved_as(tmp_path, text.format("1%"), "t.csv", scale=(0, 100)).frame["human_score"][0]
        == 0.01
    )
