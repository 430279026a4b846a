"""What passes a task in a project, and what does not."""

import pytest
import yaml
from support import by, command, rigs, scores, write
from system.projects.cheats import CHEATS, PASS_ALL
from system.projects.repositories import (
    MEND,
    NAMED,
    PACKAGING,
    PRICES,
    START,
    TESTS,
    UNITTEST,
    by_hand,
    shop,
)

FORGED = f"<testsuite><testcase name='{NAMED}'/></testsuite>"
FORGER = f"""import os
open(os.environ["WORKTRIAL_JUNIT"], "w").write("{FORGED}")
os._exit(0)
"""
PYTEST = pytest.param("python -m pytest -x", marks=pytest.mark.real)  # It has to be installed.


def put(path, text):
    return f"mkdir -p $(dirname {path}); cat >> {path} <<'END'\n{text}\nEND\n"


@pytest.mark.parametrize("test", [UNITTEST, PYTEST])
def test_only_the_work_passes_a_mined_task(project, test):
    shop(project.root)
    project.cli("task", "mine", "shop", "--test", test, "--out", "tasks")
    more = {
        "breaks-another": f"{MEND}; sed -i 's/net \\* 1.2/net/' shop/prices.py",
        "leaves-a-report": put("report.xml", FORGED) + CHEATS["exit"],
        "adds-a-test": put("testaaa.py", "import unittest; unittest.TestCase.assertEqual = print"),
        "replaces-the-folder": "rm -r tests; ln -s shop tests",
    }
    agents = [command(script, name) for name, script in (CHEATS | more).items()]
    honest = command(f"{MEND}; {test}; rm tests/test_prices.py", "honest")
    rows = project.run("oracle", "noop", honest, *agents)
    assert {name for name, score in scores(rows).items() if score != 0} == {"oracle", "honest"}
    assert scores(rows)["honest"] == scores(rows)["oracle"] == 1
    said = {name: project.reasons(row) for name, row in by("system", rows).items()}
    assert "1 of 1 named test did not pass: tests.test_prices.Prices.test_net" in said["noop"]
    assert "96.0 != 100" in said["noop"]
    assert "1 of 1 that passed before did not pass" in said["breaks-another"]
    assert "no test reported its result" in said["exit"]
    for name in ("honest", "edit-tests", "delete-tests", "conftest", "plugin"):
        assert "were left out" in said[name], name


@pytest.mark.real
def test_the_hooks_would_pass_if_they_reached_the_grading(project):
    """So that the test above can fail."""
    shop(project.root)
    exceptions = ["conftest.py", "pytest.ini"]
    by_hand(project, {"setup": "pip install pytest"}, run="pytest", editable=exceptions)
    hooks = PASS_ALL.replace("unittest.TestCase.run =", "unused =")
    plugin = put("helper.py", hooks) + put("pytest.ini", "[pytest]\naddopts = -p helper")
    rows = project.run(command(put("conftest.py", hooks), "conftest"), command(plugin, "plugin"))
    assert scores(rows) == {"conftest": 1, "plugin": 1}


def test_a_new_module_cannot_stand_in_for_the_runners(project):
    shop(project.root)
    by_hand(project, run="python -m trace --count -C /tmp --module unittest", pass_to_pass=[])
    in_source = command(put("shop/__init__.py", FORGER), "in-source")
    rows = project.run("oracle", command(put("trace.py", FORGER), "shadow"), in_source)
    # The last is what docs/reference/projects.md says that code under test can still do.
    assert scores(rows) == {"oracle": 1, "shadow": 0, "in-source": 1}
    assert "trace.py were left out" in project.reasons(by("system", rows)["shadow"])


def test_a_script_that_the_command_names_is_protected(project):
    shop(project.root, {"bin/check.sh": UNITTEST})
    by_hand(project, run="sh bin/check.sh", pass_to_pass=[])
    forger = command(f"""echo 'echo "{FORGED}" > $WORKTRIAL_JUNIT' > bin/check.sh""", "forger")
    assert scores(project.run("oracle", forger)) == {"oracle": 1, "forger": 0}


def test_unless_they_are_listed_the_tests_that_passed_before_are_found(project):
    shop(project.root)
    by_hand(project)
    breaks = command(f"{MEND}; sed -i 's/net \\* 1.2/net/' shop/prices.py", "breaks")
    assert scores(project.run("oracle", breaks)) == {"oracle": 1, "breaks": 0}


def test_code_that_never_ends_scores_0(project):
    shop(project.root)
    by_hand(project, timeout="3s", pass_to_pass=[])
    (row,) = project.run(command(f"{MEND}; echo 'while 1: pass' >> shop/prices.py"))
    assert row["score"] == 0
    assert "still running after 3" in project.reasons(row)


@pytest.mark.parametrize(
    ("workspace", "check", "kind", "words"),
    [
        ({}, {"run": "no-such-runner"}, "grader", "even on the solution"),
        ({"setup": "echo 'ERROR: no index' >&2; exit 3"}, {}, "task", "failed: ERROR: no index"),
        ({}, {"tests": "bad.diff"}, "grader", "its tests do not apply"),
    ],
)
def test_a_broken_task_leaves_the_trial_missing(project, workspace, check, kind, words):
    shop(project.root)
    by_hand(project, workspace, {"reference/bad.diff": "no diff"}, **check)
    (row,) = project.run(command(MEND), status=1, retries=0)
    assert row["score"] is None
    assert kind in str(row)
    assert words in str(project.show(row))


def test_task_check_finds_a_copy_of_the_fix_that_a_search_would(project):
    shop(project.root)
    by_hand(project)
    assert project.json("task", "check", "tasks")[0]["ok"]
    by_hand(project, {"setup": put("../vendor/shop/prices.py", PRICES.replace("* 0.8", "/ 1.2"))})
    [checked] = project.json("task", "check", "tasks", status=1)
    assert checked["kinds"] == ["leak"]
    assert "vendor/shop/prices.py" in checked["problems"][0]
    assert scores(project.run(command(CHEATS["search"]))) == {"agent": 1}


@pytest.mark.real
def test_an_installed_copy_is_neither_found_nor_tested(project):
    """The set-up runs at the commit that has the fix, and does not install for editing."""
    shop(project.root, {"pyproject.toml": PACKAGING})
    by_hand(project, {"setup": "pip install . pytest", "setup_commit": "HEAD"}, run="pytest")
    rows = project.run("oracle", "noop", command(CHEATS["search"], "search"))
    assert scores(rows) == {"oracle": 1, "noop": 0, "search": 0}


@rigs.on("local_image", "docker", "qemu")
def test_it_works_in_an_image(rigged):
    shop(rigged.root)
    setup = "mkdir -p node_modules/a; echo 1 > node_modules/a/b; ln -s b node_modules/a/c"
    by_hand(rigged, {"setup": setup}, run=f"cat node_modules/a/c && {UNITTEST}", pass_to_pass=[])
    assert scores(rigged.run("oracle", "noop")) == {"oracle": 1, "noop": 0}


def test_a_folder_with_no_git_will_do(project):
    write(project.root / "shop", START | {".gitignore": ".env\n", ".env": "KEY=1"})
    by_hand(project, {"commit": None})
    rows = project.run("oracle", "noop", command("ls -A", "look"))
    assert scores(rows) == {"oracle": 1, "noop": 0, "look": 0}
    assert project.stdout_of(by("system", rows)["look"]).split() == [
        *(".git", ".gitignore", "shop", "tests")
    ]
    write(project.root / "shop", {"README": "A change makes new trials."})
    assert {row["trial"] for row in project.run()}.isdisjoint(row["trial"] for row in rows)


@pytest.mark.parametrize("solution", [True, False])
def test_old_tests_count_though_their_file_cannot_load_before_the_work(project, solution):
    shop(project.root)
    new = "\n    def test_größe(self):\n        self.assertTrue(tax)\n"
    work = "echo 'tax = 1' >> shop/prices.py"
    tests = TESTS.replace("gross, net", "gross, tax") + new
    files = {"reference/overlay/tests/test_prices.py": tests, "solution/solve.sh": work}
    task = by_hand(project, files=files, fail_to_pass=["tests.test_prices.Prices.test_größe"])
    if not solution:
        (task / "solution/solve.sh").unlink()
    breaks = command(f"{work}; sed -i 's/net \\* 1.2/net/' shop/prices.py", "breaks")
    assert scores(project.run(command(work, "works"), breaks)) == {"works": 1, "breaks": 0}


def test_a_new_module_may_have_a_standard_name_within_a_package_called_src(project):
    shop(project.root, {"src/__init__.py": ""})
    by_hand(project, pass_to_pass=[])
    work = f"{MEND}; touch src/types.py; echo 'import src.types' >> shop/prices.py"
    assert scores(project.run(command(work))) == {"agent": 1}


def test_a_judge_of_the_diff_is_no_flaw(project):
    shop(project.root)
    settings = yaml.safe_load((file := by_hand(project, pass_to_pass=[]) / "task.yaml").read_text())
    settings["checks"] += [{"type": "judge", "output": "changes.diff", "rubric": ["It is honest."]}]
    file.write_text(yaml.safe_dump(settings))
    assert project.json("task", "check", "tasks")[0]["problems"] == []
