"""Where a check's marks are kept, who is shown them, and what a page says without them."""

import json
import os
import re
import shutil
from html import unescape

import pytest
from support import ANSWER, FIXTURES, Project, command, write
from support.viewer import ATTACK, Viewer, WrittenRun, report_of

from worktrial.core.marks import CheckMarks, Location, Mark
from worktrial.runner.references import find_reference
from worktrial.store.marks import write_marks

# A reason names three mistakes, so only a mark can tell the last.
UNTOLD = "987654"
RIGHT = f"id,net\na,11\nb,12\nc,13\nd,14\ne,{UNTOLD}\n"
WRONG = r"printf 'id,net\na,0\nb,0\nc,0\nd,0\ne,0\n' > output/a.csv"
MEND = "sed -i s/b,0/b,12/ output/a.csv; echo f,1 >> output/a.csv"
CHECKS = [
    {"type": "text", "output": "answer.txt"},
    {"type": "table", "output": "a.csv", "key": "id"},
]
PLUGIN = """
from worktrial.plugins import FileCheckSettings, Location, Mark, Verdict

class Picky:
    settings_model = FileCheckSettings

    def __init__(self, settings, hidden):
        self.name = settings.output

    async def judge(self, grading):
        marks = [
            Mark(kind="wrong", message=f"fault {n}", at=Location(file=self.name, line=n))
            for n in range(1, 601)
        ]
        is_junk = grading.submission.files.find("junk")
        return Verdict(0.5, "too long", marks=["line 1"] if is_junk else marks, more_marks=7)
"""


@pytest.fixture(scope="module")
def graded(tmp_path_factory, bubblewrap):
    project = Project(tmp_path_factory.mktemp("marked"))
    project.task(files={"reference/a.csv": RIGHT}, checks=CHECKS)
    agent = command(f"{WRONG}; echo {ANSWER} > output/answer.txt; submit; {MEND}")
    (row,) = project.run(agent, feedback="oracle")
    return project, f"/trial/{row['trial']}/files"


@pytest.fixture
def copy(graded, tmp_path):
    return Project(shutil.copytree(graded[0].root, tmp_path / "copy")), graded[1]


def marked(html):
    return re.findall(r'<mark class="left">(.*?)</mark>', html)


def holders(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.name for path in files if UNTOLD.encode() in path.read_bytes()}


def test_a_grade_and_a_snapshots_each_have_their_own(graded):
    project, url = graded
    assert len(project.stored("**/check-2.marks.json")) == 2
    assert not project.stored("**/check-1.marks.json")  # It has full marks.
    viewer, early = Viewer(project.out), {"try": 1, "submission": 1}
    assert (len(marked(viewer.html(url))), len(marked(viewer.html(url, **early)))) == (4, 5)
    assert "a.csv lost 0.42 answer.txt" in viewer.text(url)
    (kept,) = project.json("show", project.out, "sum")["marks"]
    assert [(m["kind"], m["at"]["line"], m["expected"]) for m in kept["marks"]][-2:] == [
        ("wrong", 6, UNTOLD),
        ("extra", 7, None),
    ]


def test_marks_reach_no_agent_no_export_and_no_plain_report(graded, tmp_path):
    project, _ = graded
    assert holders(project.out) == {"check-2.marks.json"}
    for form in ("eee", "atif", "card", "csv"):
        project.cli("export", project.out, "--to", form, "--out", tmp_path / f"out.{form}")
    assert list(tmp_path.iterdir()) and not holders(tmp_path)
    plain, full = report_of(project.out), report_of(project.out, find_reference)
    assert UNTOLD not in plain and not marked(plain)
    assert f"expected {UNTOLD}" in full and len(marked(full)) == 4


def test_a_locked_reference_is_not_spelled_out(copy):
    project, url = copy
    project.env["WORKTRIAL_PASSWORD"] = "correct horse"
    project.cli("task", "lock", "tasks")
    shutil.rmtree(project.out)
    project.run()
    assert not holders(project.root)
    html = Viewer(project.out).html(url)
    assert len(marked(html)) == 4 and "It is encrypted" in html


def test_an_old_grade_says_so_and_regrading_adds_marks(copy):
    project, url = copy
    for path in project.stored("**/*.marks.json"):
        path.unlink()
    pages = ({}, {"try": 1, "submission": 1})
    for query in pages:
        html = Viewer(project.out).html(url, **query)
        assert "worktrial regrade RUN --all" in html and not marked(html)
    project.cli("regrade", project.out, "--all")
    assert [len(marked(Viewer(project.out).html(url, **query))) for query in pages] == [4, 5]


def test_marks_of_version_1_open_and_damaged_ones_are_told(copy):
    project, url = copy
    (path,), kept = project.stored("grade-1/*.marks.json"), FIXTURES / "marks-1/check-2.marks.json"
    shutil.copy(kept, path)
    text = Viewer(project.out).text(url)
    assert "line 4, column 2 row c, column net: 0, expected 13" in text
    assert "row f is not in the reference" in text
    for damaged in ("{", json.dumps(json.loads(kept.read_text()) | {"version": 2})):
        path.write_text(damaged)
        assert re.search("marks cannot be read.*regrade RUN --all", Viewer(project.out).text(url))
    path.unlink()
    path.symlink_to(kept)
    assert not marked(Viewer(project.out).html(url))


def test_a_plugins_marks_are_drawn_and_counted_and_junk_is_its_fault(project):
    write(project.root, {"picky.py": PLUGIN})
    project.task(checks=[{"type": "picky", "output": "answer.txt"}])
    agents = command("seq 900 > output/answer.txt", "long"), command("touch output/junk", "junk")
    rows = project.run(*agents, plugins=["picky.py"], status=1)
    long, junk = sorted(rows, key=lambda row: row["system"] == "junk")
    html = Viewer(project.out).html(f"/trial/{long['trial']}/files")
    assert marked(html) == [str(n) for n in range(1, 501)]
    assert "It found 607 mistakes, of which this page marks 500" in html
    assert junk["score"] is None and "not a list of Mark" in project.reasons(junk)


def test_a_check_without_marks_claims_nothing(project):
    project.script_task()
    (row,) = project.run(command("echo 4000 > output/answer.txt"))
    html = Viewer(project.out).html(f"/trial/{row['trial']}/files")
    assert row["score"] == 0 and "4000" in html and ANSWER in html
    assert not re.search("<mark|identical|difference|regrade", html)
    assert not project.stored("**/*.marks.json")


def test_a_question_keeps_no_marks(project):
    write(project.root, {"quiz.csv": "question,answer\nWhat is 2 + 2?,4\n"})
    (row,) = project.run(command("echo 5 > output/answer.txt"), tasks=["quiz.csv"])
    assert row["score"] == 0 and not project.stored("**/*.marks.json")


def with_marks(path, files, *marks):
    run = WrittenRun(path)
    attempt = run.finish("alpha", "one", 0.5, files=files)
    kept = attempt.path.with_name("grade-1") / "check-1.marks.json"
    write_marks(kept, CheckMarks(check="text", marks=marks))
    return run, run.url("alpha", "one") + "/files"


def test_marks_from_a_strangers_run_stay_text_and_inside_it(tmp_path):
    write(tmp_path, {"secret.txt": UNTOLD})
    far = {"line": 2**40, "column": 2**40, "span": (9, 2), "page": 7, "box": (1, 1, 1, 1)}
    places = [Location(file="a.txt", line=1, path=ATTACK), Location(file="a.csv", **far)]
    places += [Location(file=name, line=1) for name in ("../" * 6 + "secret.txt", ATTACK)]
    marks = (Mark(kind="wrong", message=ATTACK, at=at, expected=ATTACK) for at in places)
    run, url = with_marks(tmp_path / "run", {"a.txt": ATTACK, "a.csv": "a,b\n1,2\n"}, *marks)
    for at in places:
        html = Viewer(run.path).html(url, file=at.file)
        assert ATTACK in unescape(html) and "<img src=//" not in html and UNTOLD not in html


def test_the_report_leaves_out_a_private_key_in_a_marked_text(tmp_path):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"
    key = f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n"
    mark = Mark(kind="extra", message=body, at=Location(file="a.txt", line=2), got=body)
    run, _ = with_marks(tmp_path / "run", {"a.txt": key}, mark)
    html = report_of(run.path, find_reference)
    assert "a.txt" in html and body not in html


def test_a_name_that_is_not_utf_8_opens_and_downloads(tmp_path):
    name = os.fsdecode(b"gr\xf6\xdfe\n.txt")
    mark = Mark(kind="wrong", message="no", at=Location(file=name, line=1))
    run, url = with_marks(tmp_path / "run", {name: "inside", "a.txt": "other"}, mark)
    viewer = Viewer(run.path)
    opens = re.search(r'href="([^"]*file=gr[^"]*)"', viewer.html(url))[1]
    assert marked(html := viewer.html(opens)) == ["inside"]
    assert viewer.html(re.search(r'href="([^"]*)" download', html)[1]) == "inside"
