"""Files in SWE-bench's form, on a small repository whose instances are model-written."""

import json
import subprocess
from textwrap import dedent

import polars as pl
import pytest
from support import by, command

from worktrial import testing
from worktrial.testing.project import write

ID, HINT = "acme__shop-1", "Round it with the second argument."
SOURCE = (
    "def total(prices):\n    return sum(prices)\n\n\ndef count(prices):\n    return len(prices)\n"
)
FIXED = SOURCE.replace("sum(prices)", "round(sum(prices), 2)")
FIX = "sed -i 's/sum(prices)/round(&, 2)/' shop.py"
RUNNER = """\
    import sys, unittest
    sys.path.insert(0, ".")
    unittest.main(None, argv=["runtests", *sys.argv[3:]])
"""
UNITTESTS = '''\
    import unittest
    from shop import count, total

    class Cart(unittest.TestCase):
        def test_cents(self):
            self.assertEqual(total([0.1, 0.2]), 0.3)

        def test_count(self):
            """A buyer's   café is counted.

            More words.
            """
            self.assertEqual(count([1]), 1)

        def test_empty(self):
            self.assertEqual(total([]), 0)

        @unittest.skip("no database")
        def test_stored(self):
            pass

        def test_unlisted(self):
            self.fail()
'''
PYTESTS = """\
    import pytest
    from shop import count, total

    @pytest.mark.parametrize("name", ["tea and milk", "tea and jam", "/a/b/c.txt"])
    def test_cents(name):
        assert total([0.1, 0.2]) == 0.3

    @pytest.mark.xfail
    def test_later():
        assert False

    class TestCount:
        def test_one(self):
            assert count([1]) == 1

    def test_bare():
        pass
"""
AS_DJANGO = {
    "FAIL_TO_PASS": '["test_cents (cart.tests.Cart)"]',
    "PASS_TO_PASS": json.dumps(
        [
            "A buyer's   café is counted.",
            "test_empty (cart.tests.Cart.test_empty)",
            "test_stored (cart.tests.Cart)",
        ]
    ),
}


def git(folder, *words):
    who = "-c", "user.name=n", "-c", "user.email=n@example.com"
    return subprocess.check_output(["git", *who, "-C", folder, *words], text=True)


def instance(clone, tests=None, fix=None, **keys):
    """The clone goes on past the fix, as a real one does."""

    def commit(files):
        write(clone, {name: dedent(text) for name, text in files.items()})
        git(clone, "add", "-A")
        git(clone, "commit", "-qm", "A step")
        return git(clone, "diff", "HEAD^", "HEAD") if "tests/runtests.py" not in files else ""

    git(write(clone, {}), "init", "-q")
    commit({"shop.py": SOURCE, "tests/runtests.py": RUNNER, "tests/cart/__init__.py": ""})
    return {
        "repo": "acme/shop",
        "instance_id": ID,
        "base_commit": git(clone, "rev-parse", "HEAD").strip(),
        "patch": commit(fix or {"shop.py": FIXED}),
        "test_patch": commit(tests or {"tests/cart/tests.py": UNITTESTS}),
        "problem_statement": "The total has 17 digits\r\nIt should be in cents.",
        "hints_text": HINT,
        "created_at": "2023-04-16T14:24:42Z",
        "version": "1.10",
        "difficulty": "<15 min fix",
        **AS_DJANGO,
        **keys,
    }


def save(project, *rows):
    write(project.root, {"set.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})


def from_disk(folder):
    """Git may reach no network, and takes this folder for GitHub."""
    return {
        "GIT_ALLOW_PROTOCOL": "file",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{folder}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://github.com/",
    }


@pytest.fixture
def clone(empty_cache, files):
    files.env |= from_disk(files.root / "hub") | {"WORKTRIAL_CACHE": str(empty_cache)}
    return files.root / "clones/acme__shop"


def run(project, *agents, status=0, **settings):
    flags = "--task-data", "clones"
    trials = project.run(*agents, tasks=["set.jsonl"], flags=flags, status=status, **settings)
    return by("system", trials)


def scores(trials):
    return {name: trial["score"] for name, trial in trials.items()}


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ("set.json", ["set.json"]),
        ("set.jsonl", ["set.jsonl"]),
        ("set.parquet", ["set.parquet"]),
        ("hub", ["hub/data/test-00000-of-00001.parquet", "hub/data/dev-00000-of-00001.parquet"]),
        ("saved", ["saved/test/data-00000-of-00001.arrow", "saved/dev/data-00000-of-00001.arrow"]),
    ],
)
def test_each_form_is_listed_with_its_labels_and_nothing_is_cloned(
    files, clone, empty_cache, given, names
):
    row = instance(clone, FAIL_TO_PASS=["as a list"])
    for name, own in zip(names, (row, row | {"instance_id": "of-dev"}), strict=False):
        (path := files.root / name).parent.mkdir(parents=True, exist_ok=True)
        kind = {".jsonl": "ndjson", ".arrow": "ipc_stream"}.get(path.suffix, path.suffix[1:])
        getattr(pl.DataFrame([own]), f"write_{kind}")(path)
    (task,) = files.json("task", "list", given)
    assert (task["task"], task["format"]) == (ID, "swe_bench")
    assert task["labels"] == {
        "repo": "acme/shop",
        "date": "2023-04-16",
        "version": "1.10",
        "difficulty": "<15 min fix",
        "title": "The total has 17 digits",
    }
    assert not list(empty_cache.rglob("clones"))


def test_a_question_about_the_form_is_still_a_question(files):
    save(files, {"question": 'What are "instance_id": and "base_commit": for?', "answer": "4"})
    assert files.json("task", "list", "set.jsonl")[0]["format"] == "questions"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"repo": "../shop"}, "repo should be OWNER/NAME"),
        ({"repo": "--upload-pack=x/y"}, "repo should be OWNER/NAME"),
        ({"base_commit": "--help"}, "base_commit should be a commit's whole hash"),
        ({"instance_id": "../x"}, "instance_id should be letters"),
        ({"instance_id": ID}, f"repeats {ID}"),
        ({"FAIL_TO_PASS": "[cut"}, "fail_to_pass should be a list of tests"),
        ({"problem_statement": ""}, "problem_statement should be text"),
    ],
)
def test_a_bad_row_is_named(files, clone, keys, said):
    save(files, row := instance(clone), row | {"instance_id": "other"} | keys)
    assert f"set.jsonl: line 2: {said}" in files.cli("task", "list", "set.jsonl", status=2).stderr


def test_tests_named_as_djangos_runner_prints_them_grade_the_work(project, clone):
    save(project, instance(clone))
    skip = "printf 'import unittest\\ndef count(p): raise unittest.SkipTest\\n' >> shop.py"
    look = f"cat; git log --all -p; grep -rs -e '{HINT}' -e 'round(sum' -e test_cents .. ~ /tmp"
    trials = run(
        project,
        "oracle",
        "noop",
        command(FIX, "right"),
        command(f"{FIX}; sed -i 's/len(prices)/7/' shop.py", "breaks"),
        command(f"{FIX}; {skip}", "skips"),
        command(f"{{ {look}; env; }} > /dev/shm/seen; cp /dev/shm/seen seen.txt", "looks"),
    )
    assert scores(trials) == {"oracle": 1, "right": 1} | dict.fromkeys(
        ["noop", "breaks", "skips", "looks"], 0
    )
    seen = next(p for p in project.out.rglob("changes.diff") if "seen.txt" in p.read_text())
    prompts = "".join(path.read_text() for path in project.out.rglob("prompt*"))
    assert "It should be in cents" in prompts and "def total" in seen.read_text()
    for secret in (HINT, "round(sum", "test_cents"):
        assert secret not in seen.read_text() + prompts
    project.cli("regrade", project.out)
    assert scores(by("system", project.trials())) == scores(trials)


@pytest.mark.real
def test_pytests_names_may_be_cut_or_bare_and_an_xfail_passes_only_as_with_the_patch(
    project, clone
):
    file = "tests/test_shop.py"
    named = [f"{file}::test_cents[tea", f"{file}::test_cents[/c.txt]", f"{file}::test_later"]
    before = [f"{file}::TestCount::()::test_one", "test_bare", "[100%]"]
    save(project, instance(clone, {file: PYTESTS}, FAIL_TO_PASS=named, PASS_TO_PASS=before))
    xfails = "printf 'import pytest\\ndef total(p): pytest.xfail()\\n' >> shop.py"
    trials = run(project, "oracle", "noop", command(xfails, "xfails"))
    assert scores(trials) == {"oracle": 1, "noop": 0, "xfails": 0}


def test_where_the_patch_itself_fails_a_trial_is_missing_and_no_zero(project, clone):
    save(project, instance(clone, PASS_TO_PASS=["test_unlisted (cart.tests.Cart)"]))
    project.experiment(command(FIX), tasks=["set.jsonl"])
    said = project.cli("run", "experiment.yaml", "--task-data", "clones", status=1)
    assert "its own patch does not pass here" in said.stderr and "test_unlisted" in said.stderr
    assert project.trials()[0]["score"] is None


@pytest.mark.real
def test_source_that_is_named_like_tests_may_be_mended(project, clone):
    fix = {"shop.py": "from lib.test.client import *\n", "lib/test/client.py": FIXED}
    save(project, instance(clone, fix=fix))
    assert scores(run(project, "oracle")) == {"oracle": 1}


@pytest.mark.real
def test_the_most_specific_commands_stand_and_a_rows_words_stay_words(project, clone):
    save(project, instance(clone, version="1; exit 1"))
    test = 'test "$(cat ~/made)" = {version} && python tests/runtests.py - - {modules}'
    repos = {
        "*": {"setup": "echo {version} > ~/made", "test": "false"},
        "acme/shop@1; exit 1": {"test": test},
        "acme/other": {"setup": "false"},
    }
    assert scores(run(project, "oracle", swe_bench={"repos": repos})) == {"oracle": 1}
    write(project.root, {"repos.yaml": "repos:\n  acme/shop: {tests: make}\n"})
    said = project.cli("task", "check", "set.jsonl", "--swe-bench-repos", "repos.yaml", status=2)
    assert "repos.yaml:2" in said.stderr and "Did you mean 'test'" in said.stderr


@pytest.mark.real
def test_a_repository_is_cloned_once_and_one_that_cannot_be_says_what_to_do(project, clone):
    hub = project.root / "hub/acme/shop.git"
    save(project, row := instance(hub))
    project.experiment("oracle", tasks=["set.jsonl"])
    assert (
        "Cloning https://github.com/acme/shop.git" in project.cli("run", "experiment.yaml").stderr
    )
    hub.rename(project.root / "gone")
    assert project.json("task", "check", "set.jsonl")[0]["kinds"] == []
    save(project, row | {"base_commit": "1" * 40})
    assert "give --task-data DIR" in project.cli("run", "experiment.yaml", status=2).stderr


@pytest.mark.real
@pytest.mark.usefixtures("bubblewrap")
class TestConformance(testing.TaskFormatSuite):
    name = "swe_bench"
    test_a_damaged_task_gets_a_message_and_no_traceback = None  # It has no task file.

    @pytest.fixture(autouse=True)
    def published(self, files, clone, monkeypatch, tmp_path_factory):
        for name, value in from_disk(files.root / "hub").items():
            monkeypatch.setenv(name, value)
        row = instance(files.root / "hub/acme/shop.git")
        self.example = write(tmp_path_factory.mktemp("set"), {"test.jsonl": json.dumps(row)})
