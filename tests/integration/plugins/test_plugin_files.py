"""A check or a harness that is one Python file. The examples are the manual's."""

import re
import shutil

import pytest
from support import SOLVE, command, scores, write
from support.manual import examples

import worktrial

CHECK = examples("docs/extending/checks.md", "python")[0]
HARNESS = examples("docs/extending/harnesses.md", "python")[0]
COUNTS = {"type": "word_count", "output": "answer.txt", "max_words": 2}
AGENTS = ("oracle", "noop", command("echo a b c > output/answer.txt", "wordy"))


@pytest.fixture
def counting(project):
    project.task(checks=[COUNTS])
    write(project.root, {"word_count.py": CHECK})
    return project


def test_an_edited_check_grades_again_and_runs_no_agent(counting):
    first = counting.run(*AGENTS, plugins="word_count.py")
    assert scores(first) == {"oracle": 1, "noop": 0, "wordy": 0}
    assert "output/answer.txt is missing" in counting.reasons(first[1])
    write(counting.root, {"word_count.py": CHECK.replace("<= wanted.max_words", "<= 3")})
    moved = counting.root / "moved"
    shutil.copytree(counting.root, moved)
    assert scores(counting.run()) == {"oracle": 1, "noop": 0, "wordy": 1}
    assert len(counting.stored("try-*")) == 3
    (counting.root / "word_count.py").unlink()
    assert scores(counting.json("regrade", moved / "runs/experiment")["systems"])["wordy"] == 1
    assert "with --plugin" in counting.cli("regrade", counting.out, status=2).stderr
    write(counting.root, {"elsewhere/word_count.py": CHECK})
    for flags in (["--plugin", "elsewhere/word_count.py"], []):  # The second time, it remembers.
        assert scores(counting.json("regrade", counting.out, *flags)["systems"])["wordy"] == 0


def test_the_flag_serves_commands_with_no_experiment(counting):
    (listed,) = counting.json("task", "list", "tasks")
    assert "name word_count.py with --plugin" in listed["problems"][0]
    assert counting.json("task", "list", "tasks", "--plugin", "word_count.py")[0]["ok"]
    (checked,) = counting.json("task", "check", "tasks", "--plugin", "word_count.py", status=1)
    assert "copy" in checked["kinds"]  # The input has two words.


@pytest.mark.parametrize("name", ["word_count", "word_count.py", "./word_count.py"])
def test_a_task_cannot_have_its_own_file_run(files, name):
    code = f"open({str(files.root / 'ran')!r}, 'w')\n{CHECK}"
    task = files.task(files={"word_count.py": code}, checks=[COUNTS | {"type": name}])
    write(files.root, {"word_count.py": code})
    assert not files.json("task", "list", task)[0]["ok"]
    assert not (files.root / "ran").exists()


def test_a_cards_plugin_runs_only_with_trust(counting):
    counting.run("oracle", plugins="word_count.py")
    counting.cli("export", counting.out, "--to", "card", "--out", "card.json")
    counting.cli("reproduce", "card.json", "--trust")
    write(counting.root, {"word_count.py": f"open('ran', 'w')\n{CHECK}"})
    said = counting.cli("reproduce", "card.json", "--dry-run", status=2).stderr
    assert "it runs word_count.py on this machine" in said
    assert not (counting.root / "ran").exists()


def test_an_edited_harness_makes_new_trials(project, server):
    project.task()
    write(project.root, {"one_shot.py": HARNESS})
    server.follow([{"say": SOLVE}])
    (first,) = project.run({"harness": "one_shot", **server.settings()}, plugins=["one_shot.py"])
    write(project.root, {"one_shot.py": HARNESS.replace("\n", "\r\n")})
    assert project.run() == [first]
    earlier = shutil.copytree(project.out, project.root / "earlier")
    write(project.root, {"one_shot.py": HARNESS + "# Edited.\n"})
    assert "changed harness's code" in project.cli("run", "experiment.yaml").stderr
    (second,) = project.trials()
    assert (first["score"], second["score"]) == (1, 1)
    assert first["trial"] != second["trial"]
    differences = project.json("diff", earlier, project.out)["differences"]
    assert any(each["item"] == "harness_digest" for each in differences)
    project.cli("export", project.out, "--to", "card", "--out", "card.json")
    assert '"1 sha256:' in (project.root / "card.json").read_text()


def test_one_runs_plugins_are_not_the_next_ones(counting):
    counting.experiment("noop", plugins="word_count.py")
    assert worktrial.run("experiment.yaml")[0]["score"] == 0
    with pytest.raises(worktrial.InputError, match="no check named 'word_count'"):
        worktrial.run(tasks=["tasks"], agents=["noop"])


@pytest.mark.parametrize(
    ("name", "code", "told"),
    [
        ("absent.py", None, "absent.py: there is no such Python file"),
        ("a.py", "x = 1\ndef (", "a.py:2: failed to load: SyntaxError"),
        ("a.py", "\n\nimport no_such_module", "a.py:3: failed to load: ModuleNotFoundError"),
        ("a.py", "import sys; sys.exit(0)", "a.py:1: failed to load: SystemExit"),
        ("a.py", "x = 1\0", "a.py:1: failed to load"),
        ("a.py", "x = 1", "a.py: holds no plugin"),
        (
            "a.py",
            "class A:\n async def judge(self): ...",
            "a.py: the check A lacks `settings_model`",
        ),
        ("a.py", "class A:\n async def launch(self): ...", "a.py: the harness A lacks `traits`"),
        ("a.py", CHECK + "class Other(WordCount): ...", "WordCount and Other are each a check"),
        ("a.py", CHECK.replace("async def", "def"), "write `async def judge` in WordCount"),
        ("text.py", CHECK, "there is already a check named 'text'"),
    ],
)
def test_a_bad_file_gets_a_message(files, name, code, told):
    files.task()
    write(files.root, {name: code} if code else {})
    assert told in files.cli("task", "list", "tasks", "--plugin", name, status=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "status", "told"),
    [
        ("self.settings = settings", "self.settings = setings", 2, "word_count.py:15: NameError"),
        ("float(fits)", "float(fts)", 1, 'not defined"), at word_count.py:22'),
        ("Verdict(float(fits), reason)", "1.0", 1, "returned 1.0, not Verdict(score, reason)"),
        ("Verdict(float(fits), reason)", "Verdict(1.0, 5)", 1, "not Verdict(score, reason)"),
    ],
)
def test_a_mistake_in_a_check_is_named_and_is_no_score(counting, old, new, status, told):
    write(counting.root, {"word_count.py": CHECK.replace(old, new)})
    counting.experiment("oracle", plugins="word_count.py")
    assert told in counting.cli("run", "experiment.yaml", status=status).stderr


@pytest.mark.parametrize("old", ["self.temperature = One", "return {}"])
def test_a_mistake_in_a_harness_is_named_before_any_trial(project, server, old):
    project.task()
    write(project.root, {"one_shot.py": HARNESS.replace(old, f"1 / 0; {old}")})
    project.experiment({"harness": "one_shot", **server.settings()}, plugins="one_shot.py")
    said = project.cli("run", "experiment.yaml", status=2).stderr
    assert re.search(r"one_shot\.py:\d+: ZeroDivisionError", said)


def test_two_packages_with_one_name_are_an_error(files):
    files.task()
    points = "[worktrial.checks]\ntext = other:Text\n"
    package = {"METADATA": "Name: other\nVersion: 1\n", "entry_points.txt": points}
    files.install(write(files.root / "site/other-1.dist-info", package).parent)
    (listed,) = files.json("task", "list", "tasks")
    assert "the packages other and worktrial each bring the check 'text'" in listed["problems"][0]
