"""What the viewer's pages say, asked without a browser."""

import io
import re
import shutil
from hashlib import sha256

import openpyxl
import pytest
from support import FIXTURES, command, write
from support.viewer import Viewer, WrittenRun, picture, report_of, text_in, tool_step

import worktrial
from worktrial.contrib.evaluators.frozen import open_evaluator
from worktrial.core.plan import Recipe
from worktrial.core.reference import Expected, Reference
from worktrial.core.stopping import EarlyStop, StopWhen
from worktrial.core.trajectory import Step
from worktrial.reports.figures import format_interval
from worktrial.runner.references import find_reference
from worktrial.store.run import record_early_stops
from worktrial.store.trial import TrialFolder
from worktrial.viewer import app, search


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(app, "_PATIENCE", 120)


@pytest.fixture
def run(tmp_path):
    run = WrittenRun(tmp_path / "run", tasks=("one", "two", "three"))
    run.finish("alpha", "one", 1, steps=[tool_step(output="a Needle here", command="ls")])
    run.finish("alpha", "two", 1)
    run.finish("alpha", "three", 0.25, reason="row 7 is wrong")
    run.finish("beta", "one", 0)
    run.finish("beta", "two", 1)
    run.fail("beta", "three")
    return run


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIXTURES / "format-1", tmp_path / "project")


def table(tmp_path, systems, tasks):
    rows = [
        f"s{s:02},t{t:03},{int((s * 7 + t * 3) % 10 < 2 + s % 7)},0.{s + 1},b{t % 2},{1 + t}"
        for s in range(systems)
        for t in range(tasks)
    ]
    header = "system,task,score,cost_usd,benchmark,human_minutes"
    return write(tmp_path, {"results.csv": "\n".join([header, *rows])}) / "results.csv"


def tasks_in(html):
    return re.findall(r'<th class="task" scope="row"><a[^>]* title="([^"]*)"', html)


def test_the_leaderboard_has_the_reports_figures(run):
    text = Viewer(run.path).text("/")
    for s in worktrial.report(run.path)["systems"]:
        assert f"{s['score']:.2f} {format_interval(s['score_interval'])}" in text
    assert "Trials graded 5 of 6 Missing 1" in text
    assert "beta: 1 of 3 trials missing (1 sandbox fault)" in text
    assert "Cost against quality" in text and "What does the mean hide?" in text


def test_views_by_a_label(run):
    viewer = Viewer(run.path)
    assert "System last-exam near-term alpha 1.00" in viewer.text("/", by="tier")
    assert "Tasks 1 Trials graded 2 of 2" in viewer.text("/", by="tier", value="last-exam")
    assert "System time=600 alpha 0.75" in viewer.text("/", by="protocol")
    assert "Did you mean 'tier'?" in viewer.text("/", 404, by="teir")


@pytest.mark.parametrize(
    ("query", "tasks"),
    [
        ({}, "one three two"),
        ({"sort": "hardest"}, "three one two"),
        ({"sort": "easiest"}, "two one three"),
        ({"best": "beta"}, "two one three"),
        ({"show": "differing"}, "one"),
        ({"show": "unsolved"}, "three"),
        ({"show": "unsolved", "systems": "beta"}, "one"),
        ({"show": "unsolved", "systems": "B*"}, "one"),
        ({"systems": "bet"}, ""),
        ({"show": "missing"}, "three"),
        ({"show": "flaky"}, ""),
        ({"show": "flaky", "systems": "nobody"}, ""),
        ({"q": "T"}, "three two"),
        ({"by": "tier", "value": "last-exam"}, "two"),
        ({"q": "(none"}, ""),
        ({"systems": "nobody"}, ""),
    ],
)
def test_the_grid_sorts_and_filters(run, query, tasks):
    assert tasks_in(Viewer(run.path).html("/grid", **query)) == tasks.split()


def test_flaky_tasks_are_those_whose_repeats_differ_more_than_is_usual(tmp_path):
    def score(system, task, repeat):
        slips = system == task % 8 and repeat == 0
        return (system + repeat) % 2 if task == 0 else int((system > task % 5) != slips)

    cells = [(s, t, r) for s in range(8) for t in range(30) for r in range(4)]
    rows = [f"s{s},t{t:02},{r + 1},{score(s, t, r)}" for s, t, r in cells]
    write(tmp_path, {"results.csv": "\n".join(["system,task,repeat,score", *rows, "s0,t01,5,"])})
    viewer = Viewer(tmp_path / "results.csv")
    assert len(tasks_in(viewer.html("/grid", show="varying"))) == 30
    assert tasks_in(viewer.html("/grid", show="flaky")) == ["t00"]
    assert tasks_in(viewer.html("/grid", show="flaky", systems="s1")) == []


def test_a_large_table_is_paged(tmp_path):
    viewer = Viewer(table(tmp_path, 40, 120))
    assert tasks_in(viewer.html("/grid", page=3))[-1] == "t119"
    assert "37\u201340 of 40 systems" in viewer.text("/grid", columns=2)
    assert "4,751\u20134,800 of 4,800 trials" in viewer.text("/trials", page=10**9)
    assert "no reason for it" in viewer.text("/trial/row-4800")
    assert "has no trajectories" in viewer.text("/search", q="x")
    assert "Nothing to review yet" in viewer.text("/review")
    assert "Only a run has progress" in viewer.text("/progress")


def test_two_systems_side_by_side(run):
    viewer = Viewer(run.path)
    text, found = viewer.text("/compare"), worktrial.compare(run.path, "alpha", "beta")
    assert found["summary"].removeprefix("Undecided. ") in text
    assert "Better on 1 of 2 tasks Task A B one 1.00" in text
    assert "is named twice" in viewer.text("/compare", a="beta", b="beta")


def test_a_trial_tells_why_first(run):
    viewer = Viewer(run.path)
    assert "text answer.txt: row 7 is wrong" in viewer.text("/trials", system="alpha")
    text = viewer.text(run.url("alpha", "three"))
    assert text.index("row 7 is wrong") < text.index("Trajectory")
    text = viewer.text(run.url("beta", "three"))
    assert "It is missing, and no zero. the machine went away" in text


def test_earlier_tries_grades_and_submissions(run, old):
    run.finish("beta", "three", 0.5, reason="the first grader's word")
    run.grade("beta", "three", 1)
    text = Viewer(run.path).text(run.url("beta", "three") + "/history")
    assert "Try 1 sandbox fault" in text and "Grade 2: 1.00 counts" in text
    assert "Grade 1: 0.50 superseded" in text and "the first grader's word" in text

    viewer, url = Viewer(old / "run"), "/trial/894f4d3c0b1e8539"
    assert "Number 1" in viewer.text(url + "/history")
    assert "This is submission 1" in viewer.text(url + "/files", **{"try": 1, "submission": 1})


def test_the_timeline_marks_clicks_and_nests_sub_agents(run):
    steps = [
        tool_step("screenshot", images=["images/a.png"]),
        tool_step("mcp__desktop__click", coordinate=[250, 500]),
        tool_step("computer", action="left_click", coordinate=[300, 50]),
        tool_step("delegate", inner=[Step(source="agent", message="I am the helper")]),
    ]
    run.finish("beta", "three", 1, steps=steps, images={"images/a.png": picture()})
    viewer, url = Viewer(run.path), run.url("beta", "three")
    html = viewer.html(url)
    marks = re.findall(r'class="centre" cx="([\d.]+)%" cy="([\d.]+)%"', html)
    assert marks == [("25.0", "50.0"), ("75.0", "25.0")]  # Thousandths, then pixels of 400 by 200.
    assert "5 Sub-agent started at step 4 I am the helper" in text_in(html)
    assert "1.2k in · 34 out $0.0041" in text_in(html)
    assert viewer.client.get(url + "/image/images/a.png").content == picture()


def test_a_long_trajectory_is_paged_and_searched(run):
    steps = [tool_step(output=f"line {n}.", error=n == 777) for n in range(1, 1001)]
    steps[0] = tool_step(output="x" * 5000 + "the middle" + "x" * 5000)
    run.finish("beta", "three", 1, steps=steps)
    viewer, url = Viewer(run.path), run.url("beta", "three")

    def numbers(**query):
        return list(map(int, re.findall(r'id="step-(\d+)"', viewer.html(url, **query))))

    assert numbers() == list(range(1, 41)) and 840 in numbers(step=840)
    assert numbers(only="errors") == [777] and numbers(q="LINE 55.") == [55]
    assert "the middle" not in viewer.text(url) and "the middle" in viewer.text(url + "/step/1")


def test_search_goes_on_where_it_stopped(run, monkeypatch):
    run.finish("beta", "three", 1, steps=[tool_step(command="grep needle")])
    monkeypatch.setattr(search, "HITS_A_PAGE", 1)
    viewer = Viewer(run.path)
    first = viewer.html("/search", q="needle")
    assert "alpha on one" in first and '<mark class="found">Needle</mark>' in first
    assert "beta on three" in viewer.text("/search", q="needle", **{"from": 1})
    assert "Nothing found" in viewer.text("/search", q="needle", outcome="failed")


def test_a_deliverable_lies_beside_the_reference_that_graded_it(old):
    url = "/trial/894f4d3c0b1e8539/files"
    viewer = Viewer(old / "run")
    assert "The agent left no file of this name" in viewer.text(url, file="parts.csv")
    assert "Reference total.txt" in viewer.text(url, file="total.txt")

    write(old / "tasks/sum", {"reference/total.txt": "987654"})
    text = viewer.text(url, file="total.txt")
    assert "have changed since this run" in text and "987654" not in text
    write(old / "tasks/sum", {"reference.locked": ""})
    assert "It is encrypted" in viewer.text(url)
    shutil.rmtree(old / "tasks")
    assert "moved or deleted" in viewer.text(url)


def test_a_generated_reference_comes_from_the_cache(project, monkeypatch):
    monkeypatch.setenv("WORKTRIAL_CACHE", cache := str(project.root / "cache"))
    project.env["WORKTRIAL_CACHE"] = cache
    files = {"reference/answer.txt": None, "generator/make.sh": "echo 4217 > reference/answer.txt"}
    project.task(files=files, generator="sh generator/make.sh")
    (row,) = project.run(command("echo 4000 > output/answer.txt"))
    viewer, url = Viewer(project.out), f"/trial/{row['trial']}/files"
    assert '<mark class="right">4217</mark>' in viewer.html(url)
    shutil.rmtree(project.root / "cache/generated")
    assert "It was generated, and this machine's cache" in viewer.text(url)


def test_an_ale_tasks_reference_is_known_by_its_digest(tmp_path):
    name = "base/reference/right.txt"
    data = write(tmp_path / "office/sum", {name: "cba"})
    plan = WrittenRun(tmp_path / "run", tasks=["office/sum"]).folder.current_plan()
    task = plan.tasks[0].model_copy(update={"format": "ale", "labels": {"variant": "base"}})
    recipe = Recipe.model_construct(task_files={task.id: {name: sha256(b"cba").hexdigest()}})
    plan = plan.model_copy(update={"task_data": str(tmp_path), "recipe": recipe})
    assert find_reference(tmp_path, plan, task).files == {"output/right.txt": Expected(data / name)}
    write(data, {name: "abc"})
    assert "moved or changed" in find_reference(tmp_path, plan, task).why_absent


def workbook(formula):
    book = openpyxl.Workbook()
    for row in (["part", "total"], ["bolts", formula]):
        book.active.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def test_workbooks_pictures_and_pdfs_are_previewed(run, tmp_path):
    left = {"a.xlsx": workbook("=6*7"), "b.png": picture(), "c.pdf": picture("PDF")}
    run.finish("beta", "three", 0, files=left | {"d.pdf": b"%PDF-torn", "e.bin": b"\0\1"})
    right = write(tmp_path, {"a.xlsx": workbook(43), "b.png": picture(box=(40, 40, 120, 81))})
    reference = Reference({name: Expected(right / name) for name in ("a.xlsx", "b.png")})
    viewer = Viewer(run.path, references=lambda *_: reference)
    url = run.url("beta", "three") + "/files"
    assert re.search("bolts 42 Reference .* bolts 43", viewer.text(url, file="a.xlsx"))
    assert viewer.text(url, file="b.png").count("400 by 200 pixels") == 2
    assert re.search(r'src="data:image/webp[^"]+" alt="Page 1"', viewer.html(url, file="c.pdf"))
    assert "No preview: Failed to load" in viewer.text(url, file="d.pdf")
    assert "neither text nor" in viewer.text(url, file="e.bin")


def test_a_live_run_is_followed_without_reading_it_again(tmp_path, monkeypatch):
    monkeypatch.setattr("worktrial.store.stamps.SETTLING_NS", 0)
    run = WrittenRun(tmp_path / "run", tasks=[f"t{n}" for n in range(20)])
    read, state = [], TrialFolder.state
    with run.folder.writing():
        for n in range(19):
            run.finish("alpha", f"t{n}", 1)
        viewer = Viewer(run.path)
        before = viewer.client.get("/status").json()
        monkeypatch.setattr(TrialFolder, "state", lambda s, d: read.append(s) or state(s, d))
        viewer.source.refresh()
        assert not read and viewer.client.get("/status").json() == before

        attempt = run.begin("beta", "t3")
        viewer.source.refresh()
        assert "Graded 19 of 40 trials Running 1 with 20 waiting" in viewer.text("/progress")
        run.finish("beta", "t3", 0.5, attempt=attempt)
        viewer.source.refresh()
        assert len(read) == 2 and viewer.client.get("/status").json() != before
        assert "Graded 20 of 40 trials Running 0" in (text := viewer.text("/progress"))
        assert "Spent $5.00" in text
        run.grade("alpha", "t0", 0)
    viewer.source.refresh()
    assert "not running, with trials missing" in viewer.text("/progress")
    assert viewer.source.catalog.frame.equals(worktrial.load(run.path))


def test_an_early_stop_is_shown(tmp_path):
    run = WrittenRun(tmp_path / "run")
    run.finish("alpha", "one", 1)
    viewer = Viewer(run.path)
    stop = EarlyStop(
        rule=StopWhen(half_width=0.1),
        systems=["alpha"],
        basis="",
        time=0,
        reason="it is known",
        planned=2,
        trials_used=1,
        estimate=1,
        saved=0.5,
        saved_usd=None,
        skipped=[run.trials["alpha", "two", 1].id],
    )
    record_early_stops(run.folder, [stop])
    viewer.source.refresh()
    text = viewer.text("/progress")
    assert "Stop when a score is known to \u00b10.1" in text and stop.in_words() in text
    assert "An early stop spared it" in viewer.text(run.url("alpha", "two"))


def test_a_damaged_record_spoils_only_its_own_trial(run):
    viewer = Viewer(run.path)
    next(run.path.glob("trials/one/alpha*/try-1/trajectory.json")).write_text("{")
    assert "trajectory.json: damaged" in viewer.text(run.url("alpha", "one"))
    assert "1 trial whose records are damaged" in viewer.text("/search", q="x")


def test_analyses_are_offered_where_there_is_data(tmp_path):
    viewer = Viewer(source := table(tmp_path, 3, 12))
    best = worktrial.analyze("value", source, review="1m", rate=80)["systems"][0]
    html = viewer.html("/analyses/value", review="1m", rate=80)
    lead = "leads, though not beyond doubt, and saves"
    assert f"{best['system']} {lead} ${best['usd_saved']:,.2f}" in html
    assert 'class="chart" src="data:image/svg+xml' in html
    assert "What a larger budget buys" in viewer.text("/analyses/curves")
    assert "What should I deploy?" in viewer.text("/analyses")
    assert "50% horizon" in viewer.text("/analyses/horizon")
    assert "One scale for 3 systems on 2 benchmarks" in viewer.text("/analyses/index")
    assert "It needs votes" in viewer.text("/analyses/ratings")
    assert "give a time, such as 5m" in viewer.text("/analyses/value", review="soon")
    assert "reached \u00b10.05" in viewer.text("/analyses/stopping")
    pair = ", ".join(each["system"] for each in worktrial.report(source)["systems"][:2])
    assert "of trials" in viewer.text("/analyses/stopping", half_width="", compare=pair)
    assert viewer.post("/analyses/value/look").status_code == 404


def test_sealed_data_is_looked_at_only_when_asked(tmp_path):
    folder = shutil.copytree(FIXTURES / "evaluator-1", tmp_path / "kept")
    with (results := folder / "results.csv").open("a") as file:
        header, *rows = results.read_text().splitlines()
        at = header.split(",").index("system")
        for cells in (row.split(",") for row in rows):
            print(*cells[:at], f"new-{cells[at]}", *cells[at + 1 :], sep=",", file=file)
    frozen = open_evaluator(folder / "evaluator")
    viewer, looks = Viewer(results, flags={"evaluator": [str(frozen.path)]}), frozen.looks()
    page = viewer.text("/analyses/evaluator", asked=1, development_only="no")
    assert "Agreement" in page and "Look at sealed data" in page and frozen.looks() == looks
    assert "sealed" in text_in(viewer.post("/analyses/evaluator/look").text)
    assert frozen.looks() == looks + 1


def test_other_tools_logs():
    assert "The logs' own figures" in Viewer(FIXTURES / "logs/lm-eval").text("/")
    viewer = Viewer(FIXTURES / "logs/ale")
    (url,) = re.findall(r'href="(/trial/[^"]+)"', viewer.html("/trials"))
    screenshot = re.findall(r'<img src="([^"]+)"', viewer.html(url))[0]
    assert viewer.client.get(screenshot).headers["content-type"] == "image/png"
    assert "Set-up" in viewer.text(url + "/history")


def test_a_log_with_only_totals(tmp_path):
    shutil.copy(next(FIXTURES.glob("logs/lm-eval/results_*.json")), tmp_path)
    viewer = Viewer(tmp_path)
    assert "Only totals" in viewer.text("/") and "only totals" in viewer.text("/grid", 400)
    assert "The logs' own figures" in text_in(report_of(tmp_path))


def test_a_table_of_votes_opens_on_its_ratings(tmp_path):
    write(tmp_path, {"votes.csv": "system_a,system_b,wins_a,wins_b,ties\nx,y,90,10,0\n"})
    viewer = Viewer(tmp_path / "votes.csv")
    assert "On 100 votes, x is rated highest" in viewer.text("/")
    assert "These are votes" in viewer.text("/grid", 400)
