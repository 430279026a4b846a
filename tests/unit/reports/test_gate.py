"""The gate on tables: pairing, missing trials, and the files that it writes."""

import json
import re
import shutil
from xml.etree import ElementTree

import polars as pl
import pytest
from markdown_it import MarkdownIt
from support import FIXTURES

import worktrial
from worktrial import InputError
from worktrial.reports.charts import save_chart
from worktrial.reports.gate import GateOptions, gate_document, gate_of, load_side, write_gate_files
from worktrial.reports.gate.files import NotSaved, gate_markdown, save_baseline
from worktrial.reports.gate.junit import junit_of

PASSING = {f"t{n}": [1, 1, 1] for n in range(30)}
FAILING = {task: [0, 0, 0] for task in PASSING}
BASELINE = FIXTURES / "baseline-1/baseline.json"


def table(tasks, system="mine", **columns):
    rows = [
        {"system": system, "task": task, "repeat": repeat, "score": score, **columns}
        for task, scores in tasks.items()
        for repeat, score in enumerate(scores, 1)
    ]
    return pl.DataFrame(rows, schema_overrides={"score": pl.Float64})


def side(*tables):
    return load_side([table(each) if isinstance(each, dict) else each for each in tables])


def gate(now, was, **options):
    return gate_of(side(now), side(was), GateOptions(**options))


def test_tasks_that_regressed_are_told_from_unstable_ones():
    was = PASSING | {"flaky": [1, 0, 1], "lucky": [1, 1, 0], "mostly": [1] * 6, "slight": [0.9] * 3}
    now = was | {"t1": [0, 0, 0], "t2": [0.5] * 3, "t3": [1, 0, 1], "lucky": [0, 0, 0]}
    (system,) = gate(now | {"mostly": [0] * 5 + [1], "slight": [0.88] * 3}, was).systems
    assert system.regressed_tasks == ["t1", "mostly", "t2"]
    assert system.unstable_tasks == ["flaky", "lucky", "t3"]
    assert system.regressions[0].p_value == pytest.approx(1 / 20)


def test_undecided_passes_unless_not_worse_is_required():
    few = {"a": [1], "b": [1], "c": [1], "d": [1], "e": [1], "f": [1]}
    report = gate(few, few)
    assert (report.verdict, report.passed, report.systems[0].more_repeats) == (
        "undecided",
        True,
        10,
    )
    assert "about 10 more repeats" in report.systems[0].summary
    assert gate(few, few, require="not-worse").outcome == "failed"
    assert gate(PASSING, PASSING, require="not-worse").passed
    assert "More tasks, or a wider margin" in gate(few, few, margin=0).systems[0].summary


def test_a_system_that_is_wholly_missing_neither_passes_nor_regresses():
    report = gate({task: [None] * 3 for task in PASSING}, PASSING)
    (system,) = report.systems
    assert (system.verdict, system.difference, system.regressed_tasks) == ("undecided", None, [])
    assert (report.outcome, report.passed, system.missing) == ("incomplete", False, 90)


def test_rows_that_are_left_out_of_a_table_do_not_help():
    hard = pl.col("task").is_in([f"t{n}" for n in range(15)])
    report = gate(table(PASSING).filter(~hard | (pl.col("repeat") == 3)), PASSING)
    assert (report.outcome, report.systems[0].missing) == ("incomplete", 30)
    report = gate(table(PASSING).filter(~hard | (pl.col("repeat") == 1)), PASSING)
    assert any("from 1 to 3 trials" in warning for warning in report.warnings)


def test_an_agent_does_not_escape_by_having_no_baseline():
    def both(name, tasks):
        return pl.concat([table(PASSING), table(tasks, name)])

    assert gate(both("new", FAILING), PASSING).passed
    assert gate(both("new", FAILING), PASSING, require="not-worse").outcome == "failed"
    assert gate(both("renamed", FAILING), both("old", PASSING)).outcome == "incomplete"
    with pytest.raises(InputError, match="no system can be paired"):
        gate(table(PASSING, "oracle"), both("oracle", PASSING))


def test_a_baseline_is_not_saved_from_crashes_and_names_what_it_loses(tmp_path):
    path = tmp_path / "baseline.json"
    with pytest.raises(NotSaved, match="every trial of mine crashed"):
        save_baseline(side(table(FAILING, stop="crashed")), path)
    save_baseline(side(pl.concat([table(PASSING), table(PASSING, "other")])), path)
    assert "no longer has other" in save_baseline(side(PASSING), path)


@pytest.mark.parametrize("flag", ["markdown", "junit", "save_baseline"])
def test_no_output_replaces_a_table_that_worktrial_wrote(tmp_path, flag):
    worktrial.export(table(PASSING), to="csv", out=(path := tmp_path / "results.csv"))
    before = path.read_bytes()
    with pytest.raises(InputError, match="not replaced"):
        worktrial.gate(path, table(PASSING), **{flag: path})
    assert path.read_bytes() == before
    worktrial.gate(path, table(PASSING), **{flag: tmp_path / "made"})
    with pytest.raises(InputError, match="not replaced"):
        worktrial.export(path, to="csv", out=tmp_path / "made")


def test_milliseconds_are_not_gated():
    now, was = (table(PASSING, seconds=seconds) for seconds in (0.009, 0.003))
    assert gate(now, was, time_margin=0.5).verdict == "not_worse"


def test_failures_that_go_missing_or_are_not_run_do_not_help():
    hard = [f"t{n}" for n in range(8)]
    assert gate(PASSING | {task: [0] * 3 for task in hard}, PASSING).outcome == "failed"
    assert gate(PASSING | {task: [None] * 3 for task in hard}, PASSING).outcome == "incomplete"
    report = gate({task: PASSING[task] for task in PASSING.keys() - hard}, PASSING)
    assert (report.outcome, report.systems[0].absent_tasks) == ("incomplete", hard)


def test_what_the_baseline_lacks_does_not_help_either():
    hard = [f"t{n}" for n in range(8)]
    was = PASSING | {task: [None] * 3 for task in hard}
    assert gate(PASSING | {task: [0] * 3 for task in hard}, was).outcome == "incomplete"
    assert gate(PASSING, was).verdict == "not_worse"


def test_a_verdict_that_holds_whatever_is_missing_stands():
    assert gate(FAILING | {"t0": [None] * 3}, PASSING).verdict == "worse"
    assert gate(PASSING | {"t0": [1, 1, None]}, PASSING, margin=0.1).passed


def test_systems_are_paired_by_name_or_as_they_are():
    def pairs(now, was):
        sides = (side(*(table(PASSING, name) for name in names)) for names in (now, was))
        report = gate_of(*sides, GateOptions())
        return {s.system: s.baseline_system for s in report.systems}, report.unpaired_systems

    assert pairs(["new"], ["old"]) == ({"new": "old"}, [])
    assert pairs(["a", "b", "c"], ["b", "a", "d"]) == ({"a": "a", "b": "b"}, ["c"])
    assert pairs(["new", "oracle"], ["old", "oracle"]) == ({"new": "old", "oracle": "oracle"}, [])
    with pytest.raises(InputError, match="no system can be paired"):
        pairs(["a", "b", "oracle"], ["c", "oracle"])


def test_tasks_are_paired_within_their_benchmark_and_variant():
    now = side(table(PASSING, benchmark="a"), table(FAILING, benchmark="b"))
    was = side(table(PASSING, benchmark="a"), table(PASSING, benchmark="b"))
    assert gate_of(now, was, GateOptions()).systems[0].regressed_tasks[0] == "b/t0"
    assert gate(table(FAILING, benchmark="a"), PASSING).systems[0].regressed_tasks[0] == "t0"
    varied = (table(each, variant="v") for each in (FAILING, PASSING))
    assert gate(*varied).systems[0].regressed_tasks[0] == "t0@v"
    with pytest.raises(InputError, match="no task in common"):
        gate(table(PASSING, benchmark="a"), table(PASSING, benchmark="b"))


def test_each_further_measure_can_fail_it_and_shares_the_risk():
    figures = {"cost_usd": 1.0, "seconds": 10.0, "serious_failures": 0}
    margins = {"cost_margin": 0.2, "time_margin": 0.2, "serious_margin": 0.1}
    was = table(PASSING, **figures)
    for number, changed in enumerate(
        [{"cost_usd": 1.5}, {"seconds": 15.0}, {"serious_failures": 2}]
    ):
        (system,) = gate(table(PASSING, **figures | changed), was, **margins).systems
        worse = [change.verdict == "worse" for change in system.measures[1:]]
        assert (system.verdict, worse) == ("worse", [place == number for place in range(3)])
        assert system.measures[number + 1].difference == (0.5, 0.5, 1)[number]
        assert system.confidence == 0.975
    assert (
        gate(table(PASSING, **figures | {"cost_usd": 1.1}), was, **margins).verdict == "not_worse"
    )


@pytest.mark.parametrize("cost", [None, 0.0])
def test_an_unknown_cost_is_no_pass(cost):
    known, unknown = table(PASSING, cost_usd=1.0), table(PASSING, cost_usd=cost)
    report = gate(unknown, known, cost_margin=0.2)
    assert (report.outcome, report.systems[0].measures[1].interval) == ("incomplete", (-1, None))
    with pytest.raises(InputError, match="--cost-margin: no trial"):
        gate(known, unknown, cost_margin=0.2)


@pytest.mark.parametrize(
    "options",
    [{"margin": 5}, {"margin": float("nan")}, {"cost_margin": -1}, {"max_repeats": 4}],
    ids=str,
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-')}"):
        GateOptions(**options)


NAMES = [
    "<img src=x onerror=alert(1)>",
    "[link](https://example.com) @someone #12",
    "a|b\n# heading\n```",
    "nul\x01 \x1b[31m \ufffe ]]> & 'é\"",
    "x" * 5000,
]


def test_names_stay_text_in_every_file(tmp_path):
    for system in NAMES:
        for name, score in (("now", 0), ("was", 1)):
            table({task: [score] * 3 for task in NAMES}, system).write_parquet(tmp_path / name)
        report = gate(tmp_path / "now", tmp_path / "was")
        page = MarkdownIt("commonmark").enable("table").render(gate_markdown(report))
        tags = {"h2", "h3", "p", "table", "thead", "tbody", "tr", "th", "td", "pre", "code"}
        assert set(re.findall(r"<(\w+)", page)) <= tags
        assert page.count("<tr>") == 2 + 1 + len(NAMES)
        root = ElementTree.fromstring(junit_of(report))
        assert root.get("failures") == str(len(root.findall(".//failure"))) == str(1 + len(NAMES))
    save_chart(gate_document(report).chart, tmp_path / "chart.svg")
    assert "Change in score" in (tmp_path / "chart.svg").read_text()


def test_the_markdown_fits_in_a_comment_and_starts_with_the_verdict():
    names = [f"{n}{'*' * 300}" for n in range(40)]
    now, was = (
        side(*(table({task: [score] for task in names}, system) for system in names[:25]))
        for score in (0, 1)
    )
    text = gate_markdown(gate_of(now, was, GateOptions()))
    assert len(text) < 65_536
    assert "The gate fails." in text[:100]


@pytest.mark.parametrize(
    ("now", "counts"),
    [
        (PASSING | {"t0": [0, 0, 1], "t1": [0, 1, 1]}, ("0", "0")),
        (PASSING | {"t0": [0]}, ("0", "0")),
        (FAILING, ("31", "0")),
        ({"t0": [1]}, ("0", "1")),
    ],
)
def test_the_junit_file_fails_only_with_the_gate(now, counts):
    report = gate(now, PASSING)
    root = ElementTree.fromstring(junit_of(report))
    assert (root.get("failures"), root.get("errors")) == counts
    assert report.passed == (counts == ("0", "0"))


def test_files_are_replaced_only_if_they_are_the_gates_own(tmp_path):
    paths = {name: tmp_path / name for name in ("markdown", "junit", "save_baseline")}
    options, report = GateOptions(**paths), gate(PASSING, PASSING)
    for _ in range(2):
        assert "Saved" in write_gate_files(side(PASSING), report, options)
    with pytest.raises(InputError, match="is a baseline"):
        write_gate_files(side(PASSING), report, GateOptions(junit=paths["save_baseline"]))
    paths["markdown"].write_text("My notes")
    with pytest.raises(InputError, match="did not write it"):
        write_gate_files(side(PASSING), report, options)


def test_a_baseline_is_not_saved_from_a_failure_or_with_trials_missing(tmp_path):
    options = GateOptions(save_baseline=tmp_path / "baseline.json")
    assert "was not saved" in write_gate_files(side(FAILING), gate(FAILING, PASSING), options)
    with pytest.raises(NotSaved, match="1 of 90 trials"):
        write_gate_files(side(PASSING | {"t0": [1, None, 1]}), None, options)
    assert not options.save_baseline.exists()


def test_a_baseline_keeps_every_figure_whatever_the_order(tmp_path):
    parts = [
        table({"t": [1, 1 / 3], NAMES[2]: [0]}, system, benchmark=benchmark, variant=variant)
        for system, benchmark, variant in (("a", "x", None), ("a", "y", None), ("b", "x", "v"))
    ]
    whole = pl.concat(parts, how="vertical_relaxed").with_columns(cost_usd=pl.col("score") + 1)
    for name, rows in (("one", whole), ("other", whole.reverse())):
        save_baseline(side(rows), tmp_path / name)
    assert (tmp_path / "one").read_text() == (tmp_path / "other").read_text()
    columns = ["system", "benchmark", "task", "variant", "repeat", "score"]
    back = side(tmp_path / "one").frame
    assert set(back.select(columns).rows()) == set(side(whole).frame.select(columns).rows())
    assert back["cost_usd"].sum() == pytest.approx(whole["cost_usd"].sum(), rel=1e-5)


def test_the_first_format_of_baseline_is_still_read_and_written(tmp_path):
    stored = side(BASELINE)
    assert set(stored.frame.select("system", "task", "score").rows()) >= {("oracle", "sum", 1)}
    report = gate_of(side(FIXTURES / "format-1/run"), stored, GateOptions())
    assert {(s.difference, *s.changed_tasks) for s in report.systems} == {(0,)}
    save_baseline(stored, tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == BASELINE.read_text()


def test_a_stored_run_that_went_on_is_still_judged_strictly(tmp_path):
    shutil.copytree(FIXTURES / "format-1/run", tmp_path / "run")
    shutil.copytree(FIXTURES / "looks-1", tmp_path / "run/looks")
    systems = gate(tmp_path / "run", BASELINE).systems
    assert {s.system: s.confidence for s in systems} == {"oracle": 0.9, "scripted": 0.98}


def test_a_baseline_is_never_pooled_with_a_system_of_its_name():
    systems = set(side(FIXTURES / "format-1/run", BASELINE).frame["system"])
    assert {"oracle"} < systems
    assert any(name.startswith("oracle#") for name in systems)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('"version": 1', '"version": 2', "Upgrade worktrial"),
        ('  "systems"', '<<<<<<< HEAD\n  "systems"', "merge conflict"),
        ('"sum": [1', '"sum": [7', r"systems\.oracle\.score\.sum\.0: damaged"),
        ('"sum": [1', '"sum": [1, 1', "different lengths"),
        ('"sum": {', '"other": {', "not among the tasks"),
        ("}\n}", "", "damaged"),
    ],
)
def test_a_damaged_baseline_is_refused(tmp_path, old, new, told):
    (tmp_path / "b.json").write_text(BASELINE.read_text().replace(old, new))
    with pytest.raises(InputError, match=told):
        side(tmp_path / "b.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_survives_a_formatter_and_windows(tmp_path, encoding):
    text = json.dumps(dict(reversed(json.loads(BASELINE.read_text()).items())), indent="\t")
    (tmp_path / "b.json").write_text(text, encoding, newline="\r\n")
    assert side(tmp_path / "b.json").frame.equals(side(BASELINE).frame)
    assert "Saved" in save_baseline(side(BASELINE), tmp_path / "b.json")
