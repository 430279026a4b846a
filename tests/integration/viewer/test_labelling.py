"""`label`: its sample, its pages and its sheets, and the `human` check."""

import io
import json
import re
import shutil
from collections import Counter
from html import unescape

import openpyxl
import pytest
from openpyxl import Workbook
from openpyxl.chart import BarChart, Reference
from starlette.testclient import TestClient
from support import FIXTURES, TEXT_CHECK, by, command, copy_released, scores, signed
from support.labelling import SYSTEMS, judge, judged_run, label_by_sheet, rows_of, save_rows
from support.shop import REFUND, shop
from support.viewer import ATTACK, HERE, Viewer, WrittenRun, text_in

import worktrial
from worktrial import InputError
from worktrial.core.records import CriterionResult
from worktrial.runner.references import find_reference
from worktrial.store.labels import labels_in, labels_path
from worktrial.store.run import RunFolder
from worktrial.viewer.app import create_app
from worktrial.viewer.label_progress import site_of
from worktrial.viewer.labelling import sample_of

FAULT = {"text": "Is rude", "weight": -1}
HUMAN = {"type": "human", "output": "answer.txt", "rubric": ["Is right", "Is clear", FAULT]}
WRITER = command("echo the-answer-is-4217 > output/answer.txt", "writer")


class Labeller:
    """Each is a viewer that has just started."""

    def __init__(self, path, name="Ada", sample=None):
        app = create_app(site_of(path, sample, find_reference))
        self.client = TestClient(app, base_url=HERE, headers={"origin": HERE})
        self.page = self.client.get("/", params={"name": name})

    def press(self, **form):
        action = re.search(r'id="rubric" method="post" action="([^"]*)"', self.page.text)[1]
        self.page = self.client.post(unescape(action), data=form)

    def answer(self, *words):
        for word in words:
            marked = self.page.text.partition('<li aria-current="true">')[2]
            self.press(**{word: re.search(r'value="(work-[^"]*)"', marked)[1]})

    def enter(self):
        link = re.search(r'href="([^"]*)" data-press="Enter"', self.page.text)[1]
        self.page = self.client.get(unescape(link))


@pytest.fixture
def run(tmp_path):
    return judged_run(tmp_path / "run", tasks=3)


def sample(path, size):
    return [item.trial.result for item in sample_of(site_of(path, size, None).source.catalog, size)]


def standing(path):
    return [(label.labeller, label.met) for label in labels_in(RunFolder(path))]


def exported(path, sheet, **more):
    worktrial.label(path, export=sheet, **more)
    return rows_of(sheet)


def test_the_sample_is_each_systems_start_of_the_order_in_no_telling_order(tmp_path):
    path = judged_run(tmp_path / "run").path
    usual, rows = sample(path, None), worktrial.trials(path)
    for system in SYSTEMS:
        order = sorted(row.label_order for row in rows if row.system == system)
        assert [one.label_order for one in usual if one.system == system] == order[:30]
    assert sample(path, 7) == usual[:7] and sample(path, 70)[:60] == usual
    assert len(sample(path, 500)) == 80
    assert Counter(one.system for one in usual[:20]) == dict.fromkeys(SYSTEMS, 10)
    assert {one.system for one in usual[::2]} == set(SYSTEMS)


def test_nothing_tells_the_system_the_judge_or_other_people(run, tmp_path):
    Labeller(run.path, "Grace").answer("no", "no")
    ada = Labeller(run.path)
    download = ada.client.get(ada.page.url.path + "/1")
    exported(run.path, tmp_path / "sheet.csv")
    copies = [path for path in tmp_path.glob("sheet*/**/*") if path.is_file()]
    seen = [ada.page.text, str(ada.page.url), download.text, str(download.headers)]
    seen += [
        f"{path.relative_to(tmp_path)} {path.read_text()}"
        for path in (*copies, tmp_path / "sheet.csv")
    ]
    secrets = [*SYSTEMS, "sound", "Grace", "own.log", 'aria-pressed="true"']
    secrets += [trial.id for trial in run.trials.values()]
    assert not [secret for secret in secrets if secret in " ".join(seen)]
    assert "[hidden] on task" in text_in(ada.page.text) and len(copies) == 9
    assert int(download.headers["content-length"]) == len(download.content)
    for other in ("/trials", run.url("marten", "task-0"), "/search?q=on", "/review"):
        assert (answer := ada.client.get(other)).status_code == 404
        assert not re.search("marten|osprey|pilot", answer.text)


def test_undo_goes_back_through_changes_and_restarts_and_only_adds(run):
    ada = Labeller(run.path)
    ada.answer("yes", "yes")
    first = ada.page.url.path
    ada.press(no=re.search(r'value="(work-[^"]*)"', ada.page.text)[1])
    ada.enter()
    ada.answer("no")
    Labeller(run.path, "Grace").answer("yes")
    before = labels_path(run.folder).read_bytes()
    again = Labeller(run.path, " ADA")
    found = []
    for _ in range(5):
        again.press(undo=1)
        found.append([row.human_score for row in worktrial.trials(run.path) if row.human_score])
    assert found == [[0.5], [1], [], [], []]
    assert again.page.url.path == first and labels_path(run.folder).read_bytes().startswith(before)
    assert standing(run.path)[5:] == [("Ada", None), ("Ada", True), ("Ada", None), ("Ada", None)]


def test_gaps_are_told_and_come_back_to(run):
    ada = Labeller(run.path, sample=2)
    first = ada.page.url.path
    ada.enter()
    ada.answer("yes", "no")
    progress = worktrial.label(run.path, sample=2, serve=False)
    assert progress["labellers"] == [{"name": "Ada", "trials": 1, "verdicts": 2}]
    assert progress.gaps == [1] and "analyze judge" in str(progress)
    ada.enter()
    assert ada.page.url.path == first
    ada.answer("yes", "no")
    ada.enter()
    assert "You have labelled them all" in ada.page.text


def test_a_verdict_needs_a_name_its_own_trial_and_the_viewers_page(run):
    ada = Labeller(run.path)
    key, url = re.search(r'value="(work-[^"]*)"', ada.page.text)[1], ada.page.url
    elsewhere = {"origin": "http://127.0.0.1:1"}
    assert ada.client.post(url, data={"yes": key}, headers=elsewhere).status_code == 403
    assert ada.client.post(url.path, data={"yes": key}).status_code == 400
    ada.enter()
    ada.press(yes=key)
    assert ada.page.status_code == 400 and standing(run.path) == []


def test_a_live_viewer_has_the_page_and_notices_labels(run):
    viewer = Viewer(run.path)
    assert 'href="/label"' in viewer.html("/") and "Who is labelling" in viewer.text("/label")
    Labeller(run.path, ATTACK[:40]).answer("no", "yes")
    viewer.source.refresh()
    (row,) = viewer.source.catalog.frame.drop_nulls("human_score").rows(named=True)
    page = viewer.html(f"/trial/{row['trial']}")
    assert "<script>window" not in page
    assert f"Is right they differ Judge: yes . People: {ATTACK[:40]} no" in text_in(page)
    assert "reason: sound on task" in text_in(page)


def test_a_new_criterion_asks_only_for_itself(run, tmp_path):
    ada = Labeller(run.path, sample=1)
    ada.answer("yes", "no")
    for system, task, _ in run.trials:
        judge(run, system, task, ["Is right", "Is kind", "Is short"])
    (row,) = exported(run.path, tmp_path / "sheet.csv", sample=1, name="ada")
    assert (row["criterion"], row["labeller"]) == ("Is kind", "Ada")
    Labeller(run.path, sample=1).answer("yes")
    assert [r.human_score for r in worktrial.trials(run.path) if r.human_score] == [2 / 3]


def test_labels_outlast_another_judge_and_a_renamed_check(project, server):
    def grade(model, **check):
        project.task(checks=[{"type": "judge", "output": "answer.txt", "rubric": rubric} | check])
        return project.run(WRITER, judge=server.settings(model), judge_controls=False)

    rubric = ["Is right", "Is clear"]
    server.follow([{"say": json.dumps({"criteria": [{"reason": "so", "met": False}] * 2})}])
    grade("openai/one")
    label_by_sheet(project, "Ada", lambda row: "y" if row["criterion"] == "Is right" else "n")
    (row,) = grade("openai/another", name="renamed", weight=2)
    assert (row["score"], row["human_score"], row["tries"]) == (0, 0.5, 1)
    shown = project.cli("show", project.out, row["trial"]).stdout
    assert re.search(r"- Is right\s+Judge: no\s+People: Ada yes\s+Reason: so", shown)


def test_labellers_get_the_reference_without_the_judges_variables(project, server):
    folder = project.task(checks=[{"type": "judge", "output": "answer.txt", "rubric": "Is right"}])
    server.follow([{"say": json.dumps({"criteria": [{"met": True}]})}])
    project.env["OPENAI_BASE_URL"] = f"{server.url}/v1"
    judge = {"model": "openai/one", "api_key_env": "TEST_KEY"}
    project.run(WRITER, judge=judge, judge_controls=False)
    assert "A right answer" in Labeller(project.out).page.text
    (folder / "reference/answer.txt").write_text("another")
    assert "have changed since this run" in Labeller(project.out).page.text


def test_a_sheet_is_taken_as_people_save_it_and_only_once(run, tmp_path):
    rows = exported(run.path, sheet := tmp_path / "sheet.csv")
    words = ["Yes", " n ", "TRUE", "0", "y", "false", "1", "NO", "", ""]
    filled = [
        {"Verdict ": word, "My notes": "Zoë; hm", "ID": row["id"], "Labeller": ""}
        for row, word in zip(rows, words, strict=False)
    ]
    filled[3]["Labeller"] = "Zoë"
    save_rows(sheet, filled[::-1], "cp1252", delimiter=";")
    assert [worktrial.label(run.path, import_=sheet).imported for _ in range(2)] == [8, 0]
    assert standing(run.path) == [("Zoë", False), ("Zoë", True)] * 4
    with pytest.raises(InputError, match="not replaced"):
        worktrial.label(run.path, export=sheet)
    assert len(exported(run.path, tmp_path / "new.csv")) == 12
    assert len(exported(run.path, tmp_path / "new.csv", sample=1)) == 2


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"verdict": "maybe"}, r"line \d+, column 'verdict': 'maybe'"),
        ({"id": "work-1"}, "column 'id': this run does not ask 'work-1'"),
        ({"labeller": ""}, "column 'labeller': is empty"),
        ({"verdict": "no", "id": None}, "Ada gave work-.* the other one"),
    ],
)
def test_one_bad_cell_adds_nothing(run, tmp_path, change, told):
    rows = exported(run.path, sheet := tmp_path / "sheet.csv", name="Ada")
    rows = [row | {"verdict": "yes"} for row in rows]
    rows[1]["labeller"] = "Grace"
    rows[-1] |= {name: rows[0]["id"] if value is None else value for name, value in change.items()}
    save_rows(sheet, rows)
    with pytest.raises(InputError, match=told):
        worktrial.label(run.path, import_=sheet)
    assert standing(run.path) == []


def test_a_sheet_cannot_quietly_replace_verdicts_or_pass_for_anothers(run, tmp_path):
    rows = exported(run.path, sheet := tmp_path / "sheet.csv", name="Ada")
    for verdict, is_told in (("yes", False), ("no", True)):
        save_rows(sheet, [rows[0] | {"verdict": verdict}])
        notices = " ".join(worktrial.label(run.path, import_=sheet, name="ada").notices)
        assert ("took the place of 1 earlier verdict" in notices) == is_told
    with pytest.raises(InputError, match="is Ada's sheet, and --name says Bo"):
        worktrial.label(run.path, import_=sheet, name="Bo")


def test_work_that_is_signed_or_has_a_chart_is_not_seen_the_less(project):
    def book(title, with_chart):
        sheet = (made := Workbook()).active
        sheet.title, sheet["A1"] = title, 5
        if with_chart:
            (chart := BarChart()).add_data(Reference(sheet, 1, 1, 1, 1))
            sheet.add_chart(chart)
        made.save(content := io.BytesIO())
        return content.getvalue()

    books = {"plain": book("a", False), "chart": book("a", True), "signed": book("maker", True)}
    for name, content in books.items():
        check = {"type": "human", "output": "a.xlsx", "rubric": "Is clear"}
        project.task(name, {"input/a.xlsx": content}, [check])
    project.run(command("cp input/a.xlsx output/", "maker"), status=1)
    ada, opened = Labeller(project.out), {}
    for _ in books:
        task = re.search(r'<h1>Trial \d <span class="dim">(\w+)', ada.page.text)[1]
        opened[task] = re.search(r'<details( open)?><summary data-press="p"', ada.page.text)[1]
        ada.enter()
    assert opened == {"plain": None, "chart": " open", "signed": " open"}


def test_a_labeller_gets_cleaned_copies_in_the_browser_and_with_a_sheet(tmp_path):
    run, name = WrittenRun(tmp_path / "run", ["claude-code"], ["one"]), "my\nmemo.docx"
    run.finish("claude-code", "one", 1, files={name: signed.word()})
    criteria = [CriterionResult(text="Is clear", met=True)]
    run.grade("claude-code", "one", 1, criteria=criteria, output=name, deterministic=False)
    ada = Labeller(run.path)
    exported(run.path, tmp_path / "sheet.csv")
    (copy,) = tmp_path.glob("sheet-files/*/*.docx")
    for data in (copy.read_bytes(), ada.client.get(ada.page.url.path + "/1").content):
        assert "chose birch" in signed.all_in(data) and signed.telling_in(data) == []


def test_another_runs_sheet_is_refused(run, tmp_path):
    rows = exported(run.path, sheet := tmp_path / "sheet.csv")
    save_rows(sheet, [row | {"verdict": "yes"} for row in rows])
    with pytest.raises(InputError, match="none of its ids is of this run"):
        worktrial.label(judged_run(tmp_path / "twin", tasks=3).path, import_=sheet, name="Ada")


def test_text_stays_text_in_a_sheet(tmp_path):
    rubric = ["=1+1", "@SUM(A1)", "-2 is named\x07\uffff", "#N/A"]
    path = judged_run(tmp_path / "run", tasks=1, rubric=rubric).path
    assert [row["criterion"][:2] for row in exported(path, tmp_path / "a.csv")[:3]] == [
        "'=",
        "'@",
        "'-",
    ]
    worktrial.label(path, export=tmp_path / "a.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["D"][1:5]
    assert [cell.value for cell in cells] == ["=1+1", "@SUM(A1)", "-2 is named\\x07", "#N/A"]
    assert {cell.data_type for cell in cells} == {"s"}


def test_a_damaged_line_loses_no_other_and_is_told(run, files):
    Labeller(run.path).answer("yes", "no")
    first, second = (path := labels_path(run.folder)).read_bytes().splitlines(keepends=True)
    path.write_bytes(first + b'{"version": 1, "ti\xff\n' + second)
    assert "left out 1 damaged line of 3" in files.cli("report", run.path).stderr
    assert [r.human_score for r in worktrial.trials(run.path) if r.human_score] == [0.5]
    assert "damaged line" in str(worktrial.label(run.path, serve=False))
    assert "damaged line" in str(worktrial.verify(run.path))
    path.write_bytes(first.replace(b'"version":1', b'"version":2'))
    with pytest.raises(InputError, match="labels of format 2"):
        worktrial.report(run.path)


def test_the_first_format_of_labels_opens(tmp_path):
    shutil.copytree(FIXTURES / "labels-1", tmp_path / "run")
    assert [row.score for row in worktrial.trials(tmp_path / "run")] == [0.75]
    assert [each.name for each in worktrial.label(tmp_path / "run", serve=False).labellers] == [
        "a",
        "b",
    ]


def test_a_released_judges_grade_is_to_be_renewed_first(tmp_path):
    copy_released(tmp_path)
    with pytest.raises(InputError, match="has nothing to label"):
        worktrial.label(tmp_path / "run")
    for path in tmp_path.glob("run/trials/*/*/grade-*/grade.json"):
        grade = json.loads(path.read_text())
        grade["checks"][0] |= {"name": "judge total.txt", "deterministic": False}
        path.write_text(json.dumps(grade))
    with pytest.raises(InputError, match="worktrial regrade"):
        worktrial.label(tmp_path / "run")


def test_a_human_check_waits_and_then_every_reader_has_peoples_score(project):
    project.task(checks=[HUMAN | {"weight": 3}, TEXT_CHECK | {"gate": True}])
    project.experiment(WRITER, command("echo wrong > output/answer.txt", "wrong"), "noop")
    told = project.cli("run", "experiment.yaml", status=1)
    assert "worktrial label runs/experiment" in told.stderr and "waiting for people" in told.stdout
    rows = by("system", project.run(status=1))
    assert scores(rows.values()) == {"writer": None, "wrong": 0, "noop": 0}
    assert (rows["writer"]["status"], rows["writer"]["fault"]) == ("pending", None)
    project.cli("regrade", project.out, status=1)
    assert len(project.stored("grade-*")) == len(project.stored("try-*")) == 3
    assert "worktrial label" in str(worktrial.show(project.out, "sum/writer"))
    with pytest.raises(InputError, match="worktrial label"):
        worktrial.gate(project.out, baseline=project.out)
    assert "worktrial label" in Viewer(project.out).text(f"/trial/{rows['writer']['trial']}")
    assert "interrupted" not in str(worktrial.verify(project.out))

    page = text_in((ada := Labeller(project.out, "Lovelace")).page.text)
    assert "A right answer answer.txt" in page and "numbers.txt Download 4000 217" in page
    assert "Is rude This is a flaw. Yes means" in page
    ada.answer("yes", "yes")
    assert by("system", project.trials())["writer"]["status"] == "pending"
    ada.answer("no")
    label_by_sheet(project, "Hopper", lambda row: "yes")
    row = by("system", project.run())["writer"]
    assert (row["score"], row["deterministic"], row["label_order"]) == (0.8125, True, None)
    assert project.show(row)["grade"]["checks"][0]["score"] == 0.75
    assert "0.81" in Viewer(project.out).text(f"/trial/{row['trial']}")
    (project.root / "shared").mkdir()
    project.cli("report", project.out, "--html", "shared/report.html")
    project.cli("gate", project.out, "--baseline", project.out, "--save-baseline", "shared/b.json")
    for form, out in {"card": "card", "eee": "eee", "atif": "atif", "csv": "t.csv"}.items():
        project.cli("export", project.out, "--to", form, "--out", f"shared/{out}")
    project.cli("verify", project.out, "shared/card", "shared/eee")
    for source in ("shared/b.json", "shared/eee", "shared/t.csv"):
        assert scores(project.json("report", source)["systems"])["writer"] == 0.8125
    published = " ".join(p.read_text() for p in project.root.glob("shared/**/*") if p.is_file())
    assert not re.search("Lovelace|Hopper|Is rude", published)
    again = project.cli("reproduce", project.out, "--trust", "--out", "again", status=1)
    assert "waits for labels" in again.stderr
    assert (
        "worktrial label"
        in project.cli("gate", "again", "--baseline", project.out, status=1).stdout
    )


def test_a_task_can_have_a_judge_and_people_who_differ_on_a_gate(project, server):
    judged = {"type": "judge", "output": "answer.txt", "rubric": "Is short"}
    project.task(checks=[judged, HUMAN | {"rubric": "Is safe", "gate": True}])
    server.follow([{"say": json.dumps({"criteria": [{"reason": "so", "met": False}]})}])
    project.run(WRITER, judge=server.settings(), judge_controls=False, status=1)
    assert len(label_by_sheet(project, "Ada", lambda row: "yes")) == 2
    (row,) = project.trials()
    assert (row["score"], row["human_score"], row["deterministic"]) == (0.5, 1, False)
    label_by_sheet(project, "Grace", lambda row: row["criterion"] == "Is short")
    (row,) = project.trials()
    assert (row["score"], row["human_score"]) == (0.25, 0.5)


def test_what_needs_a_score_at_once_is_refused_and_task_check_passes(project):
    project.task(checks=[HUMAN])
    project.experiment(WRITER, stop_when={"half_width": 0.1}, feedback="oracle")
    told = project.cli("run", "experiment.yaml", status=2).stderr
    assert "as `stop_when` needs" in told and "as `feedback` needs" in told
    assert "only people can grade" in project.cli("task", "check", "tasks").stdout


def test_people_can_grade_a_conversation(project):
    shop(project, checks=[{"type": "human", "rubric": "Is polite"}])
    project.run(command(f"{REFUND} >/dev/null; echo Done, says clerk.", "clerk"), status=1)
    assert "Paid back 40.00" in Labeller(project.out).page.text
    (row,) = label_by_sheet(project, "Ada", lambda row: "yes")
    assert "Agent: Done, says [hidden]." in row["work"] and project.trials()[0]["score"] == 1
