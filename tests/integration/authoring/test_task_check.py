"""Each kind of flaw is planted in a task, and `task check` names it."""

import gzip
import shutil
import subprocess

import pytest
from PIL import Image
from support import ANSWER, FIXTURES, SOLVE, Project, by, require, write
from support.checks import saved, workbook
from support.flaws import GRADER, SEEDED, TABLE, script, searched, table

CELLS = [line.split(",")[::-1] for line in TABLE.splitlines()]
FLIPS = GRADER.replace("json.dump", "if score: score -= random.random() / 10**4\njson.dump")


def masked(**check):
    (mask := Image.new("I;16", (20, 20))).paste(Image.new("I;16", (2, 2), 2))
    files = {"instruction.md": "Draw output/a.png.", "solution/solve.sh": None}
    files["reference/a.png"] = saved(mask, format="PNG")
    return {"files": files, "checks": [{"type": "image", "output": "a.png", **check}]}


# By the task's name, which starts with the kind of flaw: the task, and words in its problem.
PLANTED = {
    "load": ({"checks": [{"type": "tabel"}]}, "Did you mean 'table'?"),
    "solution-stale": ({"files": {"reference/answer.txt": "newer"}}, "expected 'newer'"),
    "solution-crashes": ({"files": {"solution/solve.sh": "nosuch"}}, "exit status 127"),
    "nothing": (script(GRADER.replace("float(", "0.2 + 0.8 * (")), "`floor: 0.2`"),
    "copy": (table({"input/old.csv": TABLE.replace("7.25", "7.99")[:60]}), "input/old.csv to"),
    "shortcut-month": (searched("text", "March"), "such as 'January' too"),
    "shortcut-blank": (masked(tolerance=255), "A blank picture passes"),
    "shortcut-pasted": (searched("text", "reject"), "Pasting in the instruction"),
    "shortcut-listed": (searched("document", "INV-3", max_words=60), "such as 'INV-1' too"),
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
    "unstated-narrow": (
        table({"instruction.md": "output/open.csv: id, net"}, tolerance=0.001),
        "(or widen the check's tolerance to 0.005)",
    ),
    "unstated-order": (table(ordered=True), "an order of rows"),
    "unstated-name": ({"files": {"instruction.md": "Add them."}}, "the name output/answer.txt"),
}


@pytest.fixture(scope="module")
def checked(tmp_path_factory, bubblewrap):
    """All at once, so that the workers which read outputs start once."""
    project = Project(tmp_path_factory.mktemp("planted"))
    for name, (task, _) in PLANTED.items():
        project.task(name, **task)
    return by("task", project.json("task", "check", "tasks", status=1))


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_flaw_is_named_with_its_mend(checked, name):
    row, (_, words) = checked[name], PLANTED[name]
    assert (row["ok"], row["kinds"]) == (False, [name.partition("-")[0]]), row["problems"]
    assert words in row["problems"][0]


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
