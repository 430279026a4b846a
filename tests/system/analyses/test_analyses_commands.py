"""The analyses as a user meets them: printed, as JSON and as charts, on tidy and odd tables."""

import json
from contextlib import suppress
from datetime import date
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import SOLVE
from support.results_tables import grid, on_table, trials
from typer.testing import CliRunner

from worktrial.cli.app import build_app
from worktrial.cli.terminal import print_document
from worktrial.core.errors import InputError
from worktrial.reports.analysis import load_analysis

ODD_NAME = "_$x^$ <b>[red]\x1b[2J"


def write_table(path, analysis):
    random = np.random.default_rng(0)
    system, task, repeat = grid(3, 12, 2)
    names = np.array(["a", "b", ODD_NAME])
    columns = {
        "system": names[system],
        "task": task,
        "repeat": repeat,
        "benchmark": task % 4,
        "score": 1 * (task + random.logistic(0, 1.5, len(task)) < 4 + 2 * system),
        "human_score": task % 2,
        "tokens": random.integers(100, 9000, len(task)),
        "human_minutes": 1.5**task,
        "assisted_minutes": 1.4**task,
        "release_date": [date(2023 + int(i), 1, 1) for i in system],
    }
    if analysis == "ratings":
        columns = {"system_a": names[system], "system_b": names[system - 1], "score": repeat}
    pl.DataFrame(columns).write_csv(path)


@pytest.mark.parametrize(
    ("analysis", "key"),
    [
        ("bayes", "score_interval"),
        ("curves", "best"),
        ("horizon", "p50_minutes"),
        ("index", "index"),
        ("judge", "score_interval"),
        ("ratings", "rating"),
        ("value", "usd_saved_before_cost"),
    ],
)
def test_words_json_and_chart(tmp_path, analysis, key):
    table, chart = tmp_path / "results.csv", tmp_path / "chart.svg"
    write_table(table, analysis)
    command = ["analyze", analysis, str(table), *["--additive"] * (analysis == "bayes")]
    printed = CliRunner().invoke(
        build_app(), [*command, "--plot", str(chart)], catch_exceptions=False
    )
    assert "<b>[red]\\x1b" in printed.stdout and "\x1b" not in printed.output
    assert "_$x^$ <b>" in "".join(ElementTree.parse(chart).getroot().itertext())
    found = json.loads(CliRunner().invoke(build_app(), [*command, "--json"]).stdout)
    assert {s["system"] for s in found["systems"] if s[key]} == {"a", "b", ODD_NAME}


def test_curves_from_a_run_with_submissions(project, server):
    project.task()
    scripts = ["echo no > output/answer.txt; submit", f"{SOLVE}; submit"]
    server.follow([{"shell": script} for script in scripts])
    (trial,) = project.run(project.looping_agent(server, feedback="oracle"))
    (found,) = project.json("analyze", "curves", project.out)["systems"]
    assert found["iteration"]["by_submission"] == [0, 1]
    assert found["onset"] == trial["submissions"][1]["tokens"]


ROWS = st.fixed_dictionaries(
    {
        "system": st.sampled_from("abcde"),
        "benchmark": st.sampled_from(["x", "y", None]),
        "task": st.sampled_from(["1", "2", "3", None]),
        "score": st.sampled_from([0.0, 0.5, 1.0, 1.0, None]),
        "human_score": st.sampled_from([0.0, 0.5, 1.0, None]),
        "tokens": st.sampled_from([0, 1, 500, 10**15, None]),
        "cost_usd": st.sampled_from([0.0, 1e-7, 3.0, None]),
        "human_minutes": st.sampled_from([0.0, 1e-3, 5.0, 60.0, 1e15, None]),
        "assisted_minutes": st.sampled_from([0.0, 1e-3, 5.0, 1e15, None]),
        "feedback": st.sampled_from(["none", "oracle", None, None]),
        "release_date": st.sampled_from([date(1, 1, 1), date(2024, 1, 1), date(2025, 1, 1), None]),
    }
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=30, phases=[Phase.generate])
@given(st.lists(ROWS, min_size=1, max_size=25))
def test_any_table_gives_plain_json_or_a_message(rows):
    frame = trials(**{name: [row[name] for row in rows] for name in rows[0]})
    for name in ("curves", "horizon", "index", "judge", "value"):
        with suppress(InputError):
            found = on_table(name)(frame)
            assert json.dumps(found.model_dump(), allow_nan=False, default=str)
            print_document(load_analysis(name).document(found))


@pytest.mark.parametrize(
    ("name", "options", "problem"),
    [
        ("curves", {"against": "time"}, "--against time: should be 'tokens' or 'cost'."),
        ("curves", {"caps": 5}, "there is no option 'caps'. Did you mean 'cap'?"),
        ("stopping", {"half_width": 0.1, "seed": -1}, "--seed -1: give 0 or more."),
        ("value", {"rate": "much"}, "--rate much: should be a valid number."),
    ],
)
def test_options_from_python_are_checked(name, options, problem):
    with pytest.raises(InputError) as refused:
        on_table(name)(trials(score=[1]), **options)
    assert str(refused.value) == problem
