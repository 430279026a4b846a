"""What a result has besides its JSON: attributes, data frames, a figure and a drawing."""

import copy
import io
import subprocess
import sys
import urllib.request

import pandas as pd
import polars as pl
import pytest
from lxml import html
from matplotlib.figure import Figure
from support import write

import worktrial

HOSTILE = "_$x^$ <img src=x onerror=alert(1)> \x1b[31m"
ROWS = [
    {"system": system, "task": f"t{n}", "score": float(n < solved), "tier": f"tier{n % 2}"}
    for system, solved in (("a", 18), (HOSTILE.replace("[31m", ""), 6))
    for n in range(20)
]


def test_attributes_are_typed_all_the_way_down():
    report = worktrial.report(ROWS, by="tier")
    assert report.systems[0].score == report["systems"][0]["score"] == 0.9
    assert report.systems[0].score_interval == tuple(report["systems"][0]["score_interval"])
    assert report.groups[1].systems[0].tasks == 10
    assert copy.deepcopy(report).systems == report.systems
    with pytest.raises(AttributeError, match="Did you mean 'systems'"):
        report.sytems  # noqa: B018


def test_data_frames_keep_each_interval_and_show_unknown_as_missing():
    report = worktrial.report(ROWS, by="tier")
    whole = report.to_pandas("systems").set_index("system").loc["a"]
    assert (whole.score_interval_low, whole.score_interval_high) == report.systems[0].score_interval
    assert pd.isna(whole.cost_usd)
    assert report.to_polars()["value"].to_list() == ["tier0", "tier0", "tier1", "tier1"]
    gaps = worktrial.compare(ROWS, *(s.system for s in report.systems)).to_polars()
    assert gaps["difference"].to_list() == [1] * 12
    savings = worktrial.analyze("stopping", ROWS, half_width=0.3).to_polars()
    assert "system" in savings.columns and pl.List not in map(type, savings.dtypes)
    with pytest.raises(worktrial.InputError, match="no table 'nothing'"):
        report.to_polars("nothing")


def test_a_figure_can_be_changed_and_saved_whatever_the_names(files):
    figure = worktrial.report(ROWS).plot("chart.svg")
    assert isinstance(figure, Figure) and "<svg" in (files.root / "chart.svg").read_text()
    figure.axes[0].set_title("Mine")
    figure.savefig(drawn := io.BytesIO(), format="png")  # Outside our style, a $ starts a formula.
    assert drawn.getvalue()[1:4] == figure._repr_png_()[1:4] == b"PNG"
    with pytest.raises(worktrial.InputError, match="no chart"):
        worktrial.trials(ROWS).plot()


def test_a_name_stays_text():
    rows = [row | {"task": HOSTILE + row["task"]} for row in ROWS]
    for found in (
        worktrial.report(rows),
        worktrial.trials(rows),
        worktrial.gate(rows, baseline=rows),
    ):
        page = html.fromstring(found._repr_html_())
        assert "<img src=x onerror=alert(1)>" in page.text_content()
        assert all(src.startswith("data:image/svg") for src in page.xpath("//img/@src"))
        assert "\x1b" not in found._repr_html_() + str(found)


def test_a_gate_is_true_only_if_it_passed(files):
    now = [row | {"score": 0} for row in ROWS]
    assert worktrial.gate(ROWS, save_baseline="base.json") is None
    assert worktrial.gate(ROWS, baseline="base.json")
    failed = worktrial.gate(now, baseline="base.json", junit="gate.xml")
    assert not failed and failed.systems[0].verdict == "worse"
    assert "<failure" in (files.root / "gate.xml").read_text()
    assert not worktrial.gate([row | {"score": None} for row in ROWS], baseline="base.json")


def test_files_from_a_table_that_was_never_a_file(files):
    worktrial.report(ROWS, html="report.html")
    assert "worktrial report" in (files.root / "report.html").read_text()
    worktrial.export(ROWS, to="card", out="card", about={"organization": "Our team"})
    assert "Our team" in (files.root / "card/card.md").read_text()
    assert worktrial.verify("card")
    write(files.root, {"card/card.md": "Edited."})
    assert not worktrial.verify("card")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: worktrial.report({"system": "a"}), "of type dict"),
        (lambda: worktrial.report(None), "of type NoneType"),
        (lambda: worktrial.report([]), "Give a run folder"),
        (lambda: worktrial.report(ROWS, benchmrk="x"), "Did you mean 'benchmark'"),
        (lambda: worktrial.report(ROWS, column=["system=llm"]), "should be a dict"),
        (lambda: worktrial.gate(ROWS, baseline=ROWS, margn=1), "Did you mean 'margin'"),
        (lambda: worktrial.report(ROWS, by=["tier"]), "one column"),
        (lambda: worktrial.report(ROWS, scale=(1, 2, 3)), "WORST..BEST"),
        (lambda: worktrial.gate(ROWS, baseline=ROWS, margin="5%"), "should be a number"),
        (lambda: worktrial.gate(ROWS), "give baseline="),
        (lambda: worktrial.verify(ROWS), "reads files and folders"),
        (lambda: worktrial.show(ROWS), "say which trial"),
        (lambda: worktrial.export(ROWS, to="csv", out=3), "out: should be a path"),
        (lambda: worktrial.task.check("tasks", seeds=0), "from 1 to 1,000"),
        (lambda: worktrial.task.list("tasks", colum={}), "Did you mean 'column'"),
    ],
)
def test_bad_input_is_named(files, call, words):
    with pytest.raises(worktrial.InputError, match=words):
        call()


def test_the_viewer_serves_until_it_is_stopped(old_run):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    with worktrial.view("run", port=0) as viewer:
        assert b"oracle" in opener.open(viewer.url).read()
    with pytest.raises(OSError, match="refused"):
        opener.open(viewer.url)


SCRIPT = """\
import pandas as pd
import worktrial

def answer(turn: worktrial.Turn) -> str:
    return turn.message

run = worktrial.run(tasks=pd.DataFrame(), agents=answer, limits={"time": "1m"}, baseline="b.json")
worktrial.run(tasks=["a.csv", [{"question": "q"}]], agents=[answer, "noop", {"function": answer}])
score: float | None = run[0].score
as_before: list[dict[str, object]] = [dict(row) for row in run]
plan: list[str] = worktrial.run("e.yaml", dry_run=True).obstacles
report = worktrial.report([run, "other.csv"], empty="zero")
ends: tuple[float, float] | None = report.systems[0].score_interval
name: str = report["systems"][0]["system"]
regressed: list[str] = worktrial.gate(run, baseline=pd.DataFrame()).systems[0].regressed_tasks
system: str = worktrial.analyze("horizon", run).systems[0].system
built = worktrial.evaluator.build(pd.DataFrame(), budget=5, out="e")
estimate: float | None = worktrial.evaluator.open(built).estimate().score
sound: bool = worktrial.task.check("tasks")[0].ok

worktrial.repot(run)  # wrong
worktrial.run(tasks="t", agent=answer)  # wrong
worktrial.report(3)  # wrong
report.sytems  # wrong
report.systems[0].scor  # wrong
run[0].scor  # wrong
text: str = report.systems[0].score  # wrong
worktrial.analyze("horizon", run).systems[0].rating  # wrong
worktrial.evaluator.open(built).tell("t", "high")  # wrong
"""


@pytest.mark.real
@pytest.mark.suite("engine/python", "evaluators", "analyses")
def test_a_type_checker_sees_the_api(files):
    write(files.root, {"script.py": SCRIPT})
    command = [sys.executable, "-m", "mypy", "--strict", "--no-error-summary", "script.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    found = {int(line.split(":")[1]) for line in printed.splitlines() if ": error:" in line}
    lines = enumerate(SCRIPT.splitlines(), 1)
    assert found == {number for number, line in lines if line.endswith("# wrong")}, printed
