"""How reports, paths and commands are read."""

import json

import pytest

from worktrial.contrib.projects.junit import key_of, outcomes_in
from worktrial.contrib.projects.protected import Protected
from worktrial.contrib.projects.recipes import Files, build_steps, portable, reporting, usual_setup

SUITE = b"""<?xml version="1.0" encoding="ISO-8859-1"?>
<testsuites><testsuite name="all">
  <testcase classname="shop.PricesTest" name="caf\xe9"><system-out>\x1b[1m</system-out></testcase>
  <testcase classname="shop.PricesTest" name="net"><failure>expected 1\nat x</failure></testcase>
  <testcase classname="shop.PricesTest" name="later"><skipped/></testcase>
  <testcase classname="shop.PricesTest" name="twice"/>
  <testcase classname="shop.PricesTest" name="twice"><error message="boom"/></testcase>
</testsuite></testsuites>
"""


def troubles(*reports, printed=b""):
    return {name: one.trouble for name, one in outcomes_in(reports, printed).items()}


def test_junit_xml_is_read_from_a_file_or_from_what_was_printed():
    assert troubles(SUITE) == {
        "shop.PricesTest.café": None,
        "shop.PricesTest.net": "expected 1",
        "shop.PricesTest.later": "was skipped",
        "shop.PricesTest.twice": None,
        "shop.PricesTest.twice #2": "boom",
    }
    printed = b"> test\n<testsuite><testcase name='a'/></testsuite>\nDone.\n"
    assert troubles(printed=printed) == {"a": None}


def test_no_test_passes_in_a_report_that_was_cut_short():
    for end in range(SUITE.index(b"</testsuite>")):
        assert troubles(SUITE[:end]) == {}
    assert troubles(printed=b"ok 1 - first\n") == {}
    assert troubles(b"{", b'{"testResults": 3}', b"\xff\0") == {}


def test_a_report_reads_no_file_of_the_hosts(tmp_path):
    (tmp_path / "secret").write_text("hidden")
    entity = f'<!DOCTYPE a [<!ENTITY x SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    case = "<testsuite><testcase name='a'><failure>&x;</failure></testcase></testsuite>"
    assert troubles((entity + case).encode()) == {"a": "failed"}


def test_pytests_two_spellings_agree():
    assert key_of("t/test_a.py::B::test_c[x/y.py::z]") == key_of("t.test_a.B.test_c[x/y.py::z]")


@pytest.mark.parametrize(
    "path",
    [
        *(
            "tests/data/a.sql",
            "a/test_b.py",
            "a/b_test.go",
            "src/a.spec.ts",
            "test.js",
            "app/tests.py",
        ),
        *("src/test/java/A.java", "a/__snapshots__/b.snap", "a/conftest.py", "pyproject.toml"),
        *("package.json", ".mocharc.yml", "vitest.config.ts", "x.egg-info/entry_points.txt"),
        *("src/sitecustomize/__init__.py", "a/node_modules/b/c.js", "ci/check.sh", "checks/a.py"),
    ],
)
def test_what_is_protected(path):
    assert path in Protected("cd . && ./ci/check.sh -q", more=["checks"])


@pytest.mark.parametrize(
    "path",
    [
        "src/latest.py",
        "contest/a.py",
        "numpy/testing/a.py",
        "django/test/a.py",
        "main.c",
        "spec.py",
    ],
)
def test_what_is_not(path):
    assert path not in Protected("cc main.c && ./a.out", editable=["django/test"])


@pytest.mark.parametrize(
    ("setup", "build"),
    [
        ("pip install -e '.[a]'", None),
        ("cd api && npm ci", None),
        ("rm -rf node_modules && pnpm i; yarn --frozen-lockfile; sh install.sh; make deps", None),
        ("npm ci && npm run build", "npm run build"),
        ("sh gen.sh; pip install .\n", "sh gen.sh"),
        (
            "uv sync\npython -c 'a; b' 2>&1 && sh ci/make.sh",
            "python -c 'a; b' 2>&1 && sh ci/make.sh",
        ),
    ],
)
def test_the_build_steps_of_a_set_up(setup, build):
    assert build_steps(setup) == build


def files_of(texts):
    return Files(texts, lambda path: texts.get(path, "").encode())


@pytest.mark.parametrize(
    ("texts", "setup"),
    [
        ({}, "pip install pytest"),
        ({"setup.py": "extras_require={'test': ['a']}"}, "pip install -e '.[test]' pytest"),
        (
            {"pyproject.toml": "[tool.ruff]", "requirements.txt": ""},
            "pip install -r requirements.txt pytest",
        ),
        (
            {"pyproject.toml": "[dependency-groups]\ndev = ['ruff', 'a>1']"},
            "pip install 'a>1' pytest",
        ),
        ({"pyproject.toml": "not toml"}, "pip install pytest"),
    ],
)
def test_the_usual_set_up(texts, setup):
    assert usual_setup(files_of(texts), "pytest") == setup


def test_commands_are_changed_only_as_needed():
    assert portable("/opt/v/bin/python3.12 -m pytest") == "python -m pytest"
    assert portable(".venv/bin/pytest bin/python") == "pytest bin/python"
    package = files_of({"package.json": json.dumps({"scripts": {"test": "ava && tsd"}})})
    assert reporting("npm test", package) == "npm test"
    assert reporting("npx ava", package) == "npx ava --tap"
