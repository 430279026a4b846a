"""CI runs every system test that a change can break, and all of them when in doubt."""

import re
import subprocess
import sys

import pytest
import select_tests
from select_tests import ALL, ALWAYS, ENGINE, PLUGINS, PROVIDERS, SUITES, TABLE, select
from support import ROOT, write
from support.suites import SYSTEM, suite_of

QEMU = "src/worktrial/contrib/qemu/provider.py"
MARKED = r'mark\.suite\("([\w/]+)"'
HELM = "src/worktrial/contrib/helm/reader.py"


@pytest.mark.parametrize(
    ("paths", "suites"),
    [
        ([QEMU], [ALWAYS, "qemu"]),
        (["tests/system/qemu/rig.py", HELM], [ALWAYS, "helm", "qemu"]),
        (["tests/system/engine/desktop/test_desktop.py"], ["engine/desktop", ALWAYS]),
        (["docs/any.md", "README.md"], ["docs", ALWAYS]),
        (["tests/unit/stats/test_stats.py"], [ALWAYS]),
        ([QEMU, "src/worktrial/core/sandbox.py"], [ALL]),
        (["src/worktrial/contrib/qemu_too/provider.py"], [ALL]),
        (["src/worktrial/plugins.py"], [ALL]),
        (["tests/support/rigs/__init__.py"], [ALL]),
        (["README.md.orig"], [ALL]),
        (["pyproject.toml"], [ALL]),
        ([], [ALL]),
    ],
)
def test_what_a_change_selects(paths, suites):
    assert select(paths) == suites


def folders_in(path):
    return {each.parent.name for each in path.glob("*/*.py")}


def test_the_table_knows_every_plugin_and_every_suite():
    assert folders_in(ROOT / "src/worktrial/contrib") <= PLUGINS
    assert {suite_of(path) for path in SYSTEM.rglob("test_*.py")} == PLUGINS | ENGINE
    assert set().union(*TABLE.values()) <= SUITES


def test_a_suite_is_selected_by_each_plugin_that_it_imports():
    for path in SYSTEM.rglob("*.py"):
        text = path.read_text()
        imported = re.findall(r"from (?:system|worktrial\.contrib)\.(\w+)", text)
        for plugin in set(imported) - {"engine", *re.findall(MARKED, text)}:
            assert suite_of(path) in select([f"src/worktrial/contrib/{plugin}/a.py"]), path


def test_a_system_test_that_reads_the_manual_says_so():
    for path in SYSTEM.rglob("test_*.py"):
        text = path.read_text()
        if re.search(r'"docs/[\w/{}-]+\.md"|support\.manual', text):
            assert 'mark.suite("docs")' in text, path


def test_a_change_to_a_heavy_test_among_the_quick_ones_selects_it():
    for path in (ROOT / "tests/integration").glob("*/test_*.py"):
        text, suites = path.read_text(), set(select([str(path.relative_to(ROOT))]))
        assert suites >= set(re.findall(MARKED, text)), path
        assert suites >= PROVIDERS or "rigs.on(" not in text, path


def git(*arguments):
    author = ("-c", "user.name=Tests", "-c", "user.email=tests@example.com")
    return subprocess.check_output(["git", *author, *arguments], text=True).strip()


def commit(folder, *paths):
    write(folder, dict.fromkeys(paths, "changed"))
    git("add", "--all")
    git("commit", "--quiet", "--message", "Change")
    return git("rev-parse", "HEAD")


def selected(*flags):
    argv = [sys.executable, select_tests.__file__, *flags]
    return subprocess.check_output(argv, text=True).split()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    folder = write(tmp_path / "checkout", {"pyproject.toml": ""})
    monkeypatch.chdir(folder)
    monkeypatch.delenv("CI_BASE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    git("init", "--quiet", "--initial-branch", "main")
    commit(folder)
    return folder


def test_a_branch_is_all_its_commits_and_what_is_not_committed(checkout):
    git("switch", "--quiet", "--create", "work")
    commit(checkout, QEMU)
    commit(checkout, HELM)
    write(checkout, {"docs/café.md": ""})
    assert selected() == ["docs", ALWAYS, "helm", "qemu"]


def test_a_moved_file_selects_where_it_was_too(checkout):
    commit(checkout, QEMU)
    git("mv", QEMU, "README.md")
    assert selected() == ["docs", ALWAYS, "qemu"]


def test_a_fresh_clone_of_main_runs_everything_unless_a_base_is_given(checkout, monkeypatch):
    first = git("rev-parse", "HEAD")
    commit(checkout, QEMU)
    commit(checkout, HELM)
    git("clone", "--quiet", ".", "../clone")
    monkeypatch.chdir("../clone")
    assert selected() == [ALL]
    for base, suites in {first: [ALWAYS, "helm", "qemu"], "HEAD": [ALL], "0" * 40: [ALL]}.items():
        monkeypatch.setenv("CI_BASE", base)
        assert selected() == suites


def test_the_last_commit_that_passed_here_is_a_base(checkout):
    selected("--passed")
    assert selected() == [ALL]
    commit(checkout, QEMU)
    write(checkout, {HELM: ""})
    selected("--passed")  # What passed is no commit.
    commit(checkout)
    assert selected() == [ALWAYS, "helm", "qemu"]
    select_tests.passed_file().write_text("0" * 40)
    assert selected() == [ALL]


def test_without_git_everything_runs(checkout, monkeypatch):
    write(checkout, {QEMU: ""})
    monkeypatch.setenv("PATH", "")
    assert selected() == [ALL]
