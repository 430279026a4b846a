"""A pandas frame gives what its CSV file gives."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import worktrial


def plain():
    return pd.DataFrame(
        {
            "system": ["a"] * 3 + ["b"] * 3,
            "benchmark": "x",
            "task": [1, 2, 3] * 2,
            "score": [1, 0.1, np.nan, 0, 1, 0.25],
            "tokens": [100, None, 1234, 5, 6, 7],
            "cost_usd": [1.125, 2, np.nan, 4, 5, 6],
            "release_date": ["2025-01-31"] * 3 + [None] * 3,
            "hard": [True, False, True] * 2,
        }
    )


def dated(frame, **more):
    days = pd.to_datetime(frame["release_date"]) + pd.Timedelta("23h")
    return frame.assign(release_date=days.dt.tz_localize(more.get("zone")))


FRAMES = {
    "plain": lambda f: f,
    "nullable": lambda f: f.convert_dtypes(),
    "categories": lambda f: f.astype("category"),
    "objects": lambda f: f.astype(object),
    "mixed objects": lambda f: f.assign(
        score=[True, "0.1", None, np.int8(0), "pass", np.float32(0.25)], task=[1, "2", 3] * 2
    ),
    "narrow numbers": lambda f: f.astype({"score": "float32", "cost_usd": "Float32", "task": "u1"}),
    "passes": lambda f: f.assign(score=pd.array([True, None, False] * 2, "boolean")),
    "sparse": lambda f: f.astype({"score": pd.SparseDtype(float)}),
    "a named index": lambda f: f.set_index("system"),
    "a multi-index": lambda f: f.set_index(["system", "task"]),
    "a series": lambda f: f.groupby(["system", "task"])["score"].mean(),
    "a shuffled index": lambda f: f.iloc[[5, 0, 3]],
    "datetimes": dated,
    "datetimes with a zone": lambda f: dated(f, zone="America/Los_Angeles"),
    "odd labels": lambda f: f.rename(columns={"hard": 7}),
    "no scores": lambda f: f.assign(score=np.nan),
}


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_is_read_as_its_csv_is(files, name):
    frame = FRAMES[name](plain())
    frame.to_csv("t.csv", index=any(frame.index.names))
    before = frame.copy()
    assert worktrial.load(frame).to_dicts() == worktrial.load("t.csv").to_dicts()
    assert frame.equals(before)


def test_every_kind_of_table_gives_one_report():
    frame = plain()
    rows, polars = frame.to_dict("records"), worktrial.load(frame)
    others = [rows, polars, polars.lazy(), [frame[:3], frame[3:]], worktrial.trials(frame)]
    others += [frame.convert_dtypes().to_dict("records"), frame.set_index("system", drop=False)]
    for other in others:
        assert worktrial.report(other) == worktrial.report(frame)


def test_a_runs_trials_come_back_from_pandas(old_run):
    trials = worktrial.trials("run")
    assert worktrial.report(trials.to_pandas()) == worktrial.report(trials.to_polars())
    assert worktrial.report(trials.to_pandas()).systems == worktrial.report("run").systems
    assert len(pd.DataFrame(trials)) == pl.DataFrame(trials).height == len(trials)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda f: f.iloc[[4, 5]].assign(score=[1, 7]), "index 5: score is '7'"),
        (lambda f: f.assign(score=np.inf), "Give a number"),
        (lambda f: f.assign(score=[[1]] * 6), "score is '\\[1\\]'"),
        (lambda f: f.assign(seconds=pd.Timedelta("3s")), "seconds is '0 days"),
        (lambda f: pd.concat([f, f["score"]], axis=1), "two columns named 'score'"),
        (lambda f: f.drop(columns="system"), "system"),
        (lambda f: f[:0], "no rows"),
        (lambda f: pd.DataFrame(), "system"),
    ],
)
def test_a_bad_frame_is_named(change, words):
    with pytest.raises(worktrial.InputError, match=f"The data frame.*{words}"):
        worktrial.report(change(plain()))
