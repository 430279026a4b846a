"""`report`, `compare`, `trials` and `analyze stopping` over tables."""

import csv
import io
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from support import FIXTURES, by, write

import worktrial
from worktrial import InputError

DATA = os.environ.get("WORKTRIAL_DATA")
needs_data = pytest.mark.skipif(not DATA, reason="WORKTRIAL_DATA is not set")
SMALL = """\
system,task,repeat,score,cost_usd,tokens,tier
a,t1,1,1,1,100,easy
a,t1,2,1,3,300,easy
a,t1,3,0.4,2,200,easy
a,t2,1,0,4,400,hard
a,t2,2,,4,400,hard
a,t2,3,1,4,400,hard
b,t1,1,0,5,,easy
b,t2,1,1,,,hard
"""


@pytest.fixture
def table(files):
    def save(content):
        text = content if isinstance(content, str) else pl.DataFrame(content).write_csv()
        write(files.root, {"results.csv": text})
        return "results.csv"

    return save


def rows(system, scores, **more):
    return [
        {"system": system, "task": f"t{task}", "score": float(score), **more}
        for task, score in enumerate(scores)
    ]


def warnings_of(source):
    return " ".join(worktrial.report(source)["warnings"])


def test_every_figure_of_a_small_table(table):
    a, b = worktrial.report(table(SMALL))["systems"]
    expected = {"tasks": 2, "trials": 6, "missing": 1, "score": 0.65, "pass_rate": 7 / 12}
    expected |= {"cost_usd": 18, "cost_per_trial_usd": 3, "cost_per_pass_usd": 36 / 7}
    assert {key: a[key] for key in expected} == pytest.approx(expected)
    assert a["score_bounds"] == pytest.approx([(0.8 + 1 / 3) / 2, (0.8 + 2 / 3) / 2])
    assert a["pass_at_k"] == pytest.approx({"1": 7 / 12, "2": 1})
    assert a["pass_all_k"] == pytest.approx({"1": 7 / 12, "2": 1 / 6})
    assert (a["tokens"], a["tokens_per_trial"], a["on_frontier"]) == (1800, 300, True)
    assert (b["cost_usd"], b["trials_with_cost"], b["tokens"]) == (None, 1, None)
    assert (b["score_interval_these_tasks"], b["on_frontier"]) == (None, False)


def test_by_takes_any_column_and_a_runs_labels(table):
    groups = worktrial.report(table(SMALL), by="Tier")["groups"]
    assert [(g["value"], g["systems"][0]["system"]) for g in groups] == [
        ("easy", "a"),
        ("hard", "b"),
    ]
    (group,) = worktrial.report(FIXTURES / "format-1/run", by="tier")["groups"]
    assert group["value"] == "near-term"
    with pytest.raises(worktrial.InputError, match="Did you mean 'tier'"):
        worktrial.report("results.csv", by="teir")


def test_repeats_variants_and_seeds_are_not_more_tasks(table):
    once = worktrial.report(table(rows("a", [0, 1] * 10)))["systems"][0]
    many = [row for seed in range(6) for row in rows("a", [0, 1] * 10, variant="fresh", seed=seed)]
    often = worktrial.report(table(many))["systems"][0]
    assert (often["tasks"], often["score_interval"]) == (20, once["score_interval"])
    assert np.diff(often["score_interval_these_tasks"]) < 0.05


def test_another_variant_is_not_another_try(table):
    trials = rows("a", [1] * 4, variant="public") * 2 + rows("a", [0] * 4, variant="fresh") * 2
    [standing] = worktrial.report(table(trials))["systems"]
    assert (
        list(standing["pass_at_k"].values()) == list(standing["pass_all_k"].values()) == [0.5] * 2
    )


@pytest.mark.parametrize("rest", [[], [{"score": None}]], ids=["not run", "missing"])
def test_nobody_moves_up_by_lacking_the_hard_tasks(table, rest):
    b = rows("b", [1] * 15 + [0] * 85)
    a = [row | {"system": "a"} for row in b[:15]]
    a += [row | {"system": "a"} | more for row in b[15:] for more in rest]
    assert {tuple(s["rank_interval"]) for s in worktrial.report(table(a + b))["systems"]} == {
        (1, 2)
    }


def test_tasks_with_more_trials_do_not_decide_a_contest(table):
    trials = []
    for system, first in (("a", 1), ("b", 0)):
        one_round = rows(system, [first] * 3 + [1 - first] * 7)
        trials += one_round * 20 + one_round[:3] * 200
    for seed in range(5):
        replay = worktrial.analyze("stopping", table(trials), compare=["a", "b"], seed=seed)
        assert replay["verdict"] == "b"
    trials = (
        [row for row in trials if row["task"] < "t3"]
        + rows("a", [0] * 10)[3:]
        + rows("b", [1] * 10)[3:]
    )
    assert (
        worktrial.analyze("stopping", table(trials), compare=["a", "b"])["verdict"] == "undecided"
    )


def test_a_cost_that_was_never_recorded_is_not_on_the_frontier(table):
    trials = rows("a", [1, 1], cost_usd=0) + rows("b", [1, 0], cost_usd=2)
    assert [s["on_frontier"] for s in worktrial.report(table(trials))["systems"]] == [None, True]


def test_a_task_cannot_be_in_two_clusters(table):
    with pytest.raises(worktrial.InputError, match="more than one value"):
        worktrial.report(
            table(rows("a", [1], batch="x") + rows("a", [0], batch="y")), cluster="batch"
        )


def test_one_name_in_two_benchmarks_is_two_tasks(table):
    source = table(rows("a", [1], benchmark="x") + rows("a", [0], benchmark="y"))
    assert worktrial.report(source)["systems"][0]["tasks"] == 2
    assert "2 benchmarks are pooled" in warnings_of(source)
    assert worktrial.report(worktrial.load(source, benchmark="X"))["systems"][0]["score"] == 1


def test_clustering_widens_scores_differences_and_ranks(table):
    trials = rows("a", [1] * 30 + [0] * 10) + rows("b", [0] * 40)
    source = table([row | {"repo": int(row["task"][1:]) // 10} for row in trials])
    plain, clustered = (worktrial.report(source, cluster=c)["systems"][0] for c in (None, "repo"))
    assert clustered["score_interval"][0] < plain["score_interval"][0] - 0.2
    assert (plain["rank_interval"], clustered["rank_interval"]) == ([1, 1], [1, 2])
    verdicts = [worktrial.compare(source, "a", "b", cluster=c)["verdict"] for c in (None, "repo")]
    assert verdicts == ["a", "undecided"]


@pytest.mark.parametrize(
    ("trials", "warning"),
    [
        (rows("a", [1, 1]) + rows("b", [1]), "different tasks: 1 of 2 are common"),
        (rows("a", [1], limits="time=5") + rows("b", [1], limits="time=9"), "Limits differ"),
        (rows("a", [1], protocol="x") + rows("b", [1], protocol="y"), "The protocol differs"),
        (rows("a", [1], feedback="none") + rows("a", [1], feedback="oracle"), "more than one feed"),
        (rows("a", [1] * 20) + rows("b", [0] + [1] * 19), "without 1 of their 20 (t0)"),
        (rows("a", [1, 0], serious_failures=2), "a serious failure in 2 of 2 graded trials"),
        (rows("a", [1], deterministic=False), "Not deterministic"),
        (
            rows("a", [1] * 20, variant="public") + rows("a", [0, 1] * 10, variant="fresh"),
            "public variants score 0.50 above fresh ones",
        ),
    ],
)
def test_warnings(table, trials, warning):
    assert warning in warnings_of(table(trials))


def test_sound_results_bring_no_warning(table):
    trials = [
        row
        for system, scores in (("a", [1] * 20), ("b", [0, 1] * 10))
        for variant in ("public", "fresh")
        for row in rows(system, scores, variant=variant, limits="time=5", serious_failures=0)
    ]
    assert warnings_of(table(trials)) == ""


def test_systems_without_any_score_are_listed_last(table):
    systems = worktrial.report(table("system,task,score\na,t,\nb,t,0\n"))["systems"]
    assert [(s["system"], s["score"], s["rank_interval"]) for s in systems] == [
        ("b", 0, [1, 1]),
        ("a", None, None),
    ]


@pytest.mark.parametrize("status", ["pending", "skipped"])
def test_a_source_without_one_score_crashes_nothing(table, status):
    source = table(f"system,task,score,status\na,t,,{status}\nb,t,,{status}\n")
    assert [s["score"] for s in worktrial.report(source)["systems"]] == [None, None]
    with pytest.raises(worktrial.InputError, match=r"no graded task|was skipped"):
        worktrial.compare(source, "a", "b")


def test_compare_pairs_by_task(table):
    source = table(rows("a", [1] * 58 + [0] * 42 + [1]) + rows("b", [1] * 50 + [0] * 50))
    found = worktrial.compare(source, "a", "b")
    assert (found["verdict"], found["tasks"], found["more_tasks"]) == ("a", 100, None)
    assert found["difference"] == pytest.approx(0.08)
    assert [gap["task"] for gap in found["differing_tasks"]] == [f"t{n}" for n in range(50, 58)]
    assert "Left out 1 task" in found["warnings"][0]
    mirrored = worktrial.compare(source, "B", "a")
    assert (mirrored["verdict"], mirrored["summary"]) == ("b", found["summary"])
    assert found["summary"].startswith("a is better than b")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "a", "aa"], "Did you mean 'a'?"),
        (["compare", "a", "A"], "named twice"),
        (["report", "--benchmark", "x"], "no such benchmark"),
        (["report", "--column", "sytem=tier"], "Did you mean 'system'?"),
        (["report", "--plot", "chart.gif"], ".svg or .png"),
    ],
)
def test_bad_usage(files, table, arguments, message):
    assert message in files.cli(arguments[0], table(SMALL), *arguments[1:], status=2).stderr


def test_the_commands_print_what_the_functions_return(files, table):
    source = table(SMALL)
    assert files.json("report", source) == worktrial.report(source)
    assert files.json("compare", source, "a", "b") == worktrial.compare(source, "a", "b")
    assert "more tasks would settle it" in files.cli("compare", source, "a", "b").stdout
    expected = {"trial": None, "task": "t2", "system": "a", "repeat": 2, "score": None}
    expected |= {"passed": None, "stop": None, "fault": None, "tokens": 400, "seconds": None}
    assert files.json("trials", source)[4].items() >= expected.items()
    assert "8 trials, 1 missing" in files.cli("trials", source).stdout
    assert len(files.json("trials", source, FIXTURES / "format-1/run")) == 10


def test_a_loaded_frame_is_a_source_too(table):
    for source in (table(SMALL), FIXTURES / "format-1/run"):
        assert worktrial.report(worktrial.load(source)) == worktrial.report(source)
    own = pl.DataFrame({"llm": ["m", "m"], "grade": [1, 4]})
    frame = worktrial.load(own, column={"system": "llm", "score": "grade"}, scale=5)
    assert worktrial.report(frame)["systems"][0]["score"] == 0.5


def test_names_stay_text_in_every_format(files, table):
    name = "=HYPERLINK(1)|[x](http://e) <b>$\\alpha$\a"
    source = table(rows(name, [1, 0], cost_usd=1))
    markdown = files.cli("report", source, "--format", "markdown", "--plot", "chart.svg").stdout
    assert r"=HYPERLINK(1)\|\[x\](http\://e) \<b\>\$\\alpha\$\\x07" in markdown
    (row,) = csv.DictReader(io.StringIO(files.cli("report", source, "--format", "csv").stdout))
    assert (row["system"][:11], row["score"], row["pass_at_1"]) == ("'=HYPERLINK", "0.5", "0.5")
    assert name[:-1] + "\\x07" in ElementTree.parse("chart.svg").getroot().itertext()


def test_a_replay_is_not_misled_by_a_source_that_lists_its_passes_first(table):
    random = np.random.default_rng(0)
    rates = random.beta(0.3, 0.3, 100)
    passes = {"a": random.binomial(10, rates), "b": random.binomial(10, rates * 0.8)}
    source = table(
        [
            row
            for system, counts in passes.items()
            for repeat in range(10)
            for row in rows(system, counts > repeat, repeat=repeat, cost_usd=2)
        ]
    )
    a = worktrial.analyze("stopping", source, half_width=0.03)["systems"][0]
    assert a["stopped"]
    assert a["saved"] > 0.5
    assert a["saved_usd"] == 2 * (1000 - a["trials_used"])
    assert a["score"] == pytest.approx(a["full_score"], abs=0.03)
    wider = worktrial.analyze("stopping", source, half_width=0.03, interval_for="like-these")
    assert (wider["saved"], wider["summary"].endswith("need more tasks.")) == (0, True)
    contest = worktrial.analyze("stopping", source, compare=("b", "a"))
    assert (contest["verdict"], contest["saved"] > 0.3) == ("b", True)


@pytest.mark.parametrize(
    "analysis",
    [
        pytest.param("bayes", marks=[pytest.mark.real, pytest.mark.suite("bayes")]),
        "curves",
        "horizon",
        "index",
        "ratings",
        "value",
    ],
)
def test_the_analyses_can_be_called_from_python(table, analysis):
    trials = [
        {"system": system, "benchmark": f"b{n % 3}", "task": n, "score": int(n % 7 < skill)}
        | {"tokens": 100 * (n + 1), "human_minutes": n + 1, "assisted_minutes": 2}
        for system, skill in (("a", 2), ("b", 4), ("c", 5))
        for n in range(14)
    ]
    votes = "system_a,system_b,wins_a,wins_b\na,b,3,5\nb,c,4,6\n"
    frame = worktrial.load(table(votes if analysis == "ratings" else trials))
    found = worktrial.analyze(analysis, frame)
    assert {row["system"] for row in found["systems"]} == {"a", "b", "c"}


@needs_data
def test_the_published_swe_bench_scores():
    ours = by("system", worktrial.report(Path(DATA, "swebench_verified.csv.gz"))["systems"])
    published = dict(pl.read_csv(Path(DATA, "published/swebench_verified.csv")).rows())
    published = {name: score for name, score in published.items() if name in ours}
    assert len(published) == 131
    assert {name: 100 * ours[name]["score"] for name in published} == pytest.approx(published)


@needs_data
def test_the_published_tau_bench_figures():
    (ours,) = worktrial.report(Path(DATA, "tau_airline_gpt4o.csv.gz"))["systems"]
    assert [round(rate, 3) for rate in ours["pass_all_k"].values()] == [0.42, 0.273, 0.22, 0.2]


def test_a_flag_names_the_one_system_of_a_table(files):
    (files.root / "mine.csv").write_text("task,score\nx,1\ntask,score\ny,0\n")
    (files.root / "theirs.csv").write_text("task,model,score\nx,b,1\ny,b,1\n")
    assert "--system NAME" in files.cli("report", "mine.csv", status=2).stderr
    systems = files.json("report", "mine.csv", "theirs.csv", "--system", "a")["systems"]
    assert {each["system"]: each["score"] for each in systems} == {"a": 0.5, "b": 1}
    twice = files.cli("report", "mine.csv", "--system=a", "--system=b", status=2)
    assert "give one name" in twice.stderr
    assert worktrial.load(pl.DataFrame({"score": [1]}), system="a")["system"].to_list() == ["a"]
    with pytest.raises(InputError, match="name their own"):
        worktrial.load(files.root / "theirs.csv", system="b")
    renamed = worktrial.load(files.root / "theirs.csv", system="c", column={"system": ""})
    assert renamed["system"].to_list() == ["c", "c"]
