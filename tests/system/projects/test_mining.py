"""`task mine`, on repositories that the tests make."""

import json
import shutil
import signal

import pytest
import yaml
from support import FIXTURES, command, scores, wait_until, write
from support.diffs import git
from system.projects.cheats import CHEATS
from system.projects.repositories import (
    FIX,
    FIXED,
    MEND,
    MESSAGE,
    NEW_TEST,
    PACKAGING,
    START,
    TESTS,
    UNITTEST,
    commit,
    grow,
    shop,
    state_of,
)

import worktrial

MINE = ("task", "mine", "shop", "--out", "tasks", "--test")


def lines(task, name):
    return (task / f"reference/{name}.txt").read_text().splitlines()


def only_task(project, *arguments):
    [made] = project.json(*MINE, *arguments)["tasks"]
    return project.root / made["path"]


def test_it_keeps_the_changes_that_a_test_tells_apart(project):
    repository = project.root / "shop"
    commit(repository, START, "Start")
    git(repository, "checkout", "-b", "net")
    commit(repository, {"shop/prices.py": FIXED})
    commit(repository, FIX, "Add a test")
    git(repository, "checkout", "main")
    commit(repository, {"README.md": "A shop.", "tests/data.txt": "No source changes."})
    git(repository, "merge", "--no-edit", "net")
    merge, date = git(repository, "log", "-1", "--format=%H %cs").decode().split()
    tidy = commit(repository, {path: text + "\n" for path, text in FIX.items()}, "Tidy up")
    commit(repository, {"shop/__init__.py": "# No test changes.\n"})
    write(repository, {"shop/prices.py": "Not committed."})
    before = state_of(repository)

    made = project.json(*MINE, UNITTEST)
    assert state_of(repository) == before
    assert [task["task"] for task in made["tasks"]] == [f"shop-{merge[:8]}"]
    assert made["skipped"] == [
        {"case": tidy[:8], "reason": "No test fails before it and passes after."}
    ]
    task = project.root / made["tasks"][0]["path"]
    assert MESSAGE in (task / "instruction.md").read_text()
    assert lines(task, "fail_to_pass") == ["tests.test_prices.Prices.test_net"]
    assert lines(task, "pass_to_pass") == ["tests.test_prices.Prices.test_gross"]

    shutil.rmtree(repository)  # The tasks stand by themselves.
    assert project.json("task", "check", "tasks")[0]["ok"]
    (row,) = project.run("oracle")
    assert row["score"] == 1
    by_date = project.json("report", project.out, "--by", "date")
    assert [group["value"] for group in by_date["groups"]] == [date]


def test_a_test_that_cannot_be_imported_before_counts(project):
    commit(project.root / "shop", START, "Start")
    new = "import unittest\nfrom shop.fees import FEE\n"
    new += "class A(unittest.TestCase):\n    def test(self): self.assertEqual(FEE, 1)"
    commit(project.root / "shop", {"shop/fees.py": "FEE = 1", "tests/test_fees.py": new})
    task = only_task(project, UNITTEST)
    assert lines(task, "fail_to_pass") == ["tests.test_fees.A.test"]
    assert "FEE" in (task / "instruction.md").read_text()


def test_flaky_tests_are_left_out_and_make_no_task(project):
    toss = "    def test_{}(self):\n        self.assertTrue(__import__('os').urandom(1)[0] % 2)\n"
    flaky = "".join(map(toss.format, range(3)))
    commit(project.root / "shop", START, "Start")
    commit(project.root / "shop", FIX | {"tests/test_prices.py": TESTS + NEW_TEST + flaky})
    task = only_task(project, UNITTEST, "--repeats", "10")
    assert lines(task, "fail_to_pass") == ["tests.test_prices.Prices.test_net"]
    assert lines(task, "pass_to_pass") == ["tests.test_prices.Prices.test_gross"]
    assert "# Doubtful: These flaky tests" in (task / "task.yaml").read_text()


@pytest.mark.real
def test_it_sets_a_python_project_up_by_itself(project):
    """The fix needs a new dependency, and brings a doctest that no agent would write."""
    needs = PACKAGING.replace("[tool", 'dependencies = ["six"]\n[tool')
    doctest = 'import six\ndef example():\n    """\n    >>> 1\n    1\n    """\n'
    commit(project.root / "shop", START | {"pyproject.toml": PACKAGING}, "Start")
    commit(
        project.root / "shop", FIX | {"pyproject.toml": needs, "shop/prices.py": FIXED + doctest}
    )
    task = only_task(project, "/home/someone/shop/.venv/bin/pytest --doctest-modules")
    assert lines(task, "fail_to_pass") == ["tests.test_prices.Prices.test_net"]
    rows = project.run("oracle", command(CHEATS["search"], "search"))
    assert scores(rows) == {"oracle": 1, "search": 0}


def test_a_set_ups_build_step_is_done_again_for_each_answer(project):
    start = {"words.src": "old", ".gitignore": "words.out\n", "tests/__init__.py": ""}
    test = "import unittest\nclass A(unittest.TestCase):\n  def test(s): assert open('words.out').read() == 'new'"  # noqa: E501
    commit(project.root / "shop", start, "Start")
    commit(project.root / "shop", {"words.src": "new", "tests/test_words.py": test})
    task = only_task(project, UNITTEST, "--setup", "echo install && cp words.src words.out")
    workspace = yaml.safe_load((task / "task.yaml").read_text())["workspace"]
    assert workspace["build"] == "cp words.src words.out"


def test_it_resumes_and_keeps_edits(project):
    grow(project.root / "shop", 5)
    killed = project.start(*MINE, UNITTEST, "--concurrency", "1")
    wait_until(lambda: len(list(project.root.glob("tasks/shop-*"))) >= 2)
    killed.send_signal(signal.SIGKILL)
    killed.communicate()
    ledger = (project.root / "tasks/mined.jsonl").read_text()
    deleted = project.root / "tasks" / json.loads(ledger.split("\n")[0])["task"]
    shutil.rmtree(deleted)
    edited = next(project.root.glob("tasks/shop-*/instruction.md"))
    edited.write_text("My own words.")

    made = project.json(*MINE, UNITTEST)
    assert len(made["tasks"]) == 4
    assert 1 <= sum(task["is_new"] for task in made["tasks"]) <= 3
    assert "deleted" in made["skipped"][0]["reason"]
    assert edited.read_text() == "My own words."
    assert not deleted.exists()
    assert [row["score"] for row in project.run("oracle")] == [1] * 4


def test_a_big_repository_is_stored_once(project):
    grow(project.root / "shop", 4, ballast=2_000_000)
    made = worktrial.task.mine("shop", test=UNITTEST, out="tasks", limit=3, repeats=1)
    assert len(made.tasks) == 3
    project.run("oracle")
    files = [*(project.root / "tasks").rglob("*"), *project.out.rglob("*")]
    assert 2_000_000 < sum(path.stat().st_size for path in files if path.is_file()) < 2_200_000


def test_it_gives_up_soon_on_a_command_that_runs_no_test(project):
    grow(project.root / "shop", 12)
    said = project.cli(*MINE, "pytset", status=2).stderr
    assert "pytset: command not found" in said
    assert "[8/12]" not in said
    assert len(project.json(*MINE, UNITTEST, "--limit", "1")["tasks"]) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere"], "is no git repository"),
        (["shop/tests"], "is only a folder of the repository shop"),
        (["shop", "--branch", "--all"], "has no commit or branch --all"),
        (["shop", "--branch", "HEAD~1"], "no commit changes both source and tests"),
        (["shop", "--issues", "none.json"], "none.json"),
        (["shop", "--sandbox", "process"], "a file system of its own"),
    ],
)
def test_bad_input_is_named(project, arguments, words):
    shop(project.root)
    flags = "--test", UNITTEST, "--out", "tasks"
    assert words in project.cli("task", "mine", *arguments, *flags, status=2).stderr


def test_what_the_first_version_mined_still_runs_and_resumes(project):
    shutil.copytree(FIXTURES / "mined-1", project.root, dirs_exist_ok=True)
    assert scores(project.run("oracle", "noop")) == {"oracle": 1, "noop": 0}
    git(project.root, "clone", "-b", "main", "shop.bundle", "shop")
    made = project.json(*MINE, UNITTEST)
    assert [task["is_new"] for task in made["tasks"]] == [False]
    assert len(made["skipped"]) == 1
    assert len((project.root / "tasks/mined.jsonl").read_text().splitlines()) == 2


def test_instructions_can_come_from_issues(project):
    commit(project.root / "shop", START, "Start")
    commit(project.root / "shop", FIX, "Fixes #7")
    issue = {"number": 7, "title": "Wrong net", "body": "A customer saw 96 net for 120 gross."}
    write(project.root, {"issues.json": json.dumps([issue])})
    assert "no issue" not in project.cli(*MINE, UNITTEST, "--issues", "issues.json").stderr
    [instruction] = project.root.glob("tasks/*/instruction.md")
    assert issue["body"] in instruction.read_text()


def test_it_says_when_the_issues_were_of_no_use(project):
    shop(project.root)
    write(project.root, {"issues.json": json.dumps([{"number": 7, "title": "Another matter"}])})
    said = project.cli(*MINE, UNITTEST, "--issues", "issues.json").stderr
    assert "issues.json has no issue for 1 of 1 new task." in said


def test_data_that_the_tests_read_comes_with_them(project):
    reads = NEW_TEST.replace("100", "int(open('examples/net.json').read())")
    commit(project.root / "shop", START | {"runs/old/worktrial-run.json": "{}"}, "Start")
    more = {"tests/test_prices.py": TESTS + reads, "examples/net.json": "100"}
    commit(project.root / "shop", FIX | more)
    only_task(project, UNITTEST)
    assert scores(project.run(command(MEND))) == {"agent": 1}


@pytest.mark.real
def test_a_speed_up_is_no_task_that_doing_nothing_passes(project):
    slow = {"shop/__init__.py": "import time; time.sleep(25)"}
    commit(project.root / "shop", START | slow, "Start")
    commit(project.root / "shop", {"shop/__init__.py": "", "tests/test_prices.py": TESTS + "\n"})
    [skipped] = project.json(*MINE, UNITTEST, status=1)["skipped"]
    assert skipped["reason"] == "No test fails before it and passes after."


@pytest.mark.real
def test_an_application_that_is_no_package_is_set_up(project):
    app = {"pyproject.toml": '[project]\nname = "a"\nversion = "1"\ndependencies = ["six"]\n'}
    shop(project.root, app | {"migrations/__init__.py": "", "shop/__init__.py": "import six"})
    assert lines(only_task(project, "pytest"), "fail_to_pass")
