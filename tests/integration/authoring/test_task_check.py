"""Each kind of flaw is planted in a task, and `task check` names it."""

import gzip
import shutil
import subprocess

import pytest
from PIL import Image
from support import ANSWER, FIXTURES, SCRIPT_CHECK, SOLVE, TEXT_CHECK, require, write
from support.checks import saved, workbook

TABLE = "id,net\n" + "".join(f"INV-{n},{n * 37}.25\n" for n in range(1, 9))
CELLS = [line.split(",")[::-1] for line in TABLE.splitlines()]
TABLE_CHECK = {"type": "table", "output": "open.csv", "key": "id"}
TABLE_TASK = {
    "instruction.md": "Write output/open.csv, with id and net, rounded to cents.",
    "reference/open.csv": TABLE,
    "solution/open.csv": TABLE,
    "solution/solve.sh": "cp solution/open.csv output/",
}
GRADER = """\
import json, os, random
def read(folder):
    try:
        with open(folder + "/answer.txt", encoding="utf-8-sig") as file:
            return file.read().strip()
    except (OSError, ValueError):
        return None
score = float(read("output") == read("reference"))
json.dump({"score": score, "reason": "compared"}, open(os.environ["WORKTRIAL_GRADE"], "w"))
"""
FLIPS = GRADER.replace("json.dump", "if score: score -= random.random() / 10**4\njson.dump")
SEEDED = {"generator": "echo $WORKTRIAL_SEED > input/n"}


def script(grader):
    return {"files": {"grader/grade.py": grader}, "checks": [SCRIPT_CHECK]}


def table(files=(), **check):
    return {"files": TABLE_TASK | dict(files), "checks": [TABLE_CHECK | check]}


def with_tests(tests, solved=True):
    solve = "echo 'def fee(x): return 2 * x' > output/fees.py" if solved else None
    files = {"instruction.md": "Write output/fees.py.", "solution/solve.sh": solve}
    files["grader/tests.py"] = "import pytest\nfrom fees import *\n" + tests
    return {"files": files, "checks": [{"type": "tests", "module": "fees.py"}]}


def masked(**check):
    (mask := Image.new("I;16", (20, 20))).paste(Image.new("I;16", (2, 2), 2))
    files = {"instruction.md": "Draw output/a.png.", "solution/solve.sh": None}
    files["reference/a.png"] = saved(mask, format="PNG")
    return {"files": files, "checks": [{"type": "image", "output": "a.png", **check}]}


def searched(kind, answer, **check):
    files = {
        "instruction.md": "In a few words, in output/a.md: approve or reject, and which?",
        "input/all.csv": TABLE + "Acme,1\n" + "".join(f"x{n},a long remark\n" for n in range(30)),
        "solution/solve.sh": f"echo {answer} > output/a.md",
    }
    check = {"type": kind, "output": "a.md", "contains": [answer], **check}
    return {"files": files, "checks": [check], "waive": ["leak"]}


ZERO, TWO = "def test_zero(): assert fee(0) == 0\n", "def test_two(): assert fee(2) == 4\n"
IN_CLASS = "class TestFee:\n    def test_two(self): assert fee(2) == 4\n"

# By the task's name, which starts with the kind of flaw: the task, and words in its problem.
PLANTED = {
    "load": ({"checks": [{"type": "tabel"}]}, "Did you mean 'table'?"),
    "solution-stale": ({"files": {"reference/answer.txt": "newer"}}, "expected 'newer'"),
    "solution-crashes": ({"files": {"solution/solve.sh": "nosuch"}}, "exit status 127"),
    "nothing": (script(GRADER.replace("float(", "0.2 + 0.8 * (")), "`floor: 0.2`"),
    "copy": (table({"input/old.csv": TABLE.replace("7.25", "7.99")[:60]}), "input/old.csv to"),
    "shortcut-idle": (with_tests("def test_it(): fee(1)"), "only return None"),
    "shortcut-constant": (with_tests(TWO, solved=False), "only return 4"),
    "shortcut-parameters": (
        with_tests(
            "@pytest.mark.parametrize('a, b', [(2, 4)])\ndef test_it(a, b): assert fee(a) == b"
        ),
        "only return 4",
    ),
    "shortcut-empty": (
        with_tests("def test_it():\n    for x in fee([1]): assert x > 0"),
        "only return []",
    ),
    "shortcut-month": (searched("text", "March"), "such as 'January' too"),
    "shortcut-blank": (masked(tolerance=255), "A blank picture passes"),
    "shortcut-pasted": (searched("text", "reject"), "Pasting in the instruction"),
    "shortcut-listed": (searched("document", "INV-3", max_words=60), "such as 'INV-1' too"),
    "unrun": (with_tests(ZERO + TWO + TWO, solved=False), "test_two: never ran"),
    "unrun-skipped": (with_tests(ZERO + "@pytest.mark.skip\n" + TWO, False), "it was skipped"),
    "wrong": ({"files": {"solution/wrong-lazy.sh": SOLVE}}, "wrong-lazy.sh passes"),
    "damage-tolerance": (table(tolerance=1000), "wrong numbers in the column 'net'"),
    "damage-small": (
        table(
            {f"{f}/open.csv": "id,net\na,900.5\nb,0.25\n" for f in ("reference", "solution")},
            tolerance=0.5,
        ),
        "0 for the smaller",
    ),
    "damage-existence": (script(GRADER.replace('== read("reference")', "is not None")), "emptied"),
    "crash": (script(GRADER.replace("(OSError, ValueError)", "OSError")), "full of junk"),
    "reformatting": (script(GRADER.replace("utf-8-sig", "utf-8")), "byte order mark"),
    "unrepeatable-grader": (script(FLIPS), "gives one submission"),
    "unrepeatable-generator": (
        {"generator": "date +%N > input/n", "variants": {"public": {"seed": 1}}},
        "different files from one seed",
    ),
    "seeds": (SEEDED, "3 seeds give one answer"),
    "leak-instruction": (
        {"files": {"instruction.md": f"Write output/answer.txt, such as {ANSWER}."}},
        "is in the instruction",
    ),
    "leak-input": (table({"input/x.dat": TABLE.replace(",", ";")}), "is in input/x.dat"),
    "leak-sheet": (table({"input/a.xlsx": workbook(Raw=[[1]], Old=[["Title"], *CELLS])}), "a.xlsx"),
    "leak-archive": (table({"input/b.gz": gzip.compress(TABLE.encode())}), "b in input/b.gz"),
    "leak-canary": ({"canary": "canary-123456", "files": {"input/a": "canary-123456"}}, "canary"),
    "unstated-column": (table({"instruction.md": "Round output/open.csv by id."}), "column 'net'"),
    "unstated-rounding": (table({"instruction.md": "output/open.csv: id, net"}), "2 decimal"),
    "unstated-order": (table(ordered=True), "an order of rows"),
    "unstated-name": ({"files": {"instruction.md": "Add them."}}, "the name output/answer.txt"),
}
SOUND = {
    "text": {},
    "tested": with_tests(ZERO + IN_CLASS),
    "excludes": searched("text", "INV-3", excludes=["INV-4"]),
    "worked-out": searched("text", "1334.75"),
    "sorts": table(
        {
            "instruction.md": "Sort id and net, rounded, into output/open.csv.",
            "input/a.txt": "id,net\n" + "".join(TABLE.splitlines(True)[:0:-1]),
        },
        ordered=True,
    ),
    "drops-repeats": table({"input/a.txt": TABLE + "INV-1,37.25\n"}),
    "stated": {
        "checks": [{"type": "number", "output": "answer.txt", "equals": 4217}],
        "files": {"solution/solve.sh": "echo 4217 > output/answer.txt"},
    },
    "script": script(GRADER),
    "table": table(),
    "floor": table({"input/old.csv": TABLE[:40]}, floor=0.5),
    "strict": table({"instruction.md": "Exactly id,net, in output/open.csv."}, strict=True),
    "waived": SEEDED | {"waive": "seeds"},
    "unsolved": {"files": {"solution/solve.sh": None}},
    "judged": {"checks": [TEXT_CHECK, {"type": "judge", "output": "answer.txt", "rubric": "Good"}]},
    "picks-rows": table({"input/all.txt": TABLE.replace("\n", "\nINV-0,1\nX,2\nY,3\n")}),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_flaw_is_named_with_its_mend(project, name):
    task, words = PLANTED[name]
    project.task(**task)
    [row] = project.json("task", "check", "tasks", status=1)
    assert (row["ok"], row["kinds"]) == (False, [name.partition("-")[0]]), row["problems"]
    assert words in row["problems"][0]


@pytest.mark.real
def test_sound_tasks_are_left_alone(project):
    for name, task in SOUND.items():
        project.task(name, **task)
    rows = project.json("task", "check", "tasks", "builtin:demo")
    assert [row["problems"] for row in rows] == [[]] * (len(SOUND) + 3)
    assert {row["task"] for row in rows if row["notes"]} == {"unsolved", "judged"}


def test_an_answer_that_only_git_remembers(project):
    require(shutil.which("git"), "git is not installed")
    folder = write(project.task(**table()) / "input/repo", {"notes.csv": TABLE})
    git = "git -c user.name=t -c user.email=t@example.invalid"
    history = f"git init -q && git add . && {git} commit -qm a && echo no > notes.csv"
    subprocess.run(f"{history} && {git} commit -qam b --amend", shell=True, cwd=folder, check=True)
    shown = project.cli("task", "check", "tasks", status=1).stdout
    assert "[leak] The answer output/open.csv is in the history of input/repo/.git" in shown


def test_questions_and_ale_tasks_are_checked_as_far_as_they_allow(project):
    quiz = "id,question,answer,grade\n1,Sum?,4,\n2,Any?,.*,pattern\n3,The answer is 5. Sum?,5,\n"
    write(project.root, {"quiz.csv": quiz})
    rows = project.json("task", "check", "quiz.csv", status=1)
    assert [row["kinds"] for row in rows] == [[], ["nothing"], ["leak"]]

    shutil.copytree(FIXTURES / "ale", project.root / "ale")
    assert project.json("task", "check", "ale")[0]["ok"]
    with (project.root / "ale/tasks/office/double_it/main.py").open("a") as main:
        main.write("\n@cb.evaluate_task(split='train')\nasync def evaluate(*_): return [0.5]\n")
    assert project.json("task", "check", "ale", status=1)[0]["kinds"] == ["nothing"]
