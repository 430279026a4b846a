"""`init`, and the README's way from an empty folder to a gate."""

import shlex
import subprocess

import pytest
import yaml
from support import write
from support.manual import examples

import worktrial
from worktrial.authoring import starter
from worktrial.core import extras
from worktrial.core.errors import InputError
from worktrial.core.places import BUNDLED


def test_the_readme_measures_and_gates_a_function(project):
    (function,) = examples("README.md", "python")
    assert function == (BUNDLED / "starter/support.py").read_text()
    assert len(function.splitlines()) <= 10
    write(project.root, {"support.py": function})
    (block,) = [each for each in examples("README.md", "sh") if "worktrial init" in each]
    *first, last = [shlex.split(line, comments=True) for line in block.splitlines()]
    for program, *arguments in first:
        if program == "worktrial":
            project.cli(*arguments)
        else:
            assert project.json(*last[1:])["gate"]["systems"][0]["verdict"] == "not_worse"
            subprocess.run([program, *arguments], cwd=project.root, check=True)
    (gated,) = project.json(*last[1:], status=3)["gate"]["systems"]
    assert gated["verdict"] == "worse" and len(gated["regressed_tasks"]) == 3
    assert all("refund" in task for task in gated["regressed_tasks"])


def test_in_a_new_folder_it_writes_a_function_that_passes(project):
    started = project.json("init", "new", "--function", "bot:reply")
    assert "new/bot.py" in started["written"] and not started["kept"]
    (standing,) = project.json("run", started["experiment"])["systems"]
    assert (standing["score"], standing["tasks"]) == (1, 12)


def test_the_guides_function_does_a_task_with_files(project):
    code = examples("docs/guides/test-a-function.md", "python")[-1]
    write(project.root, {"desk.py": code})
    files = {"input/orders.csv": "order,customer,amount\n1,A,1.5\n2,B,2\n"}
    project.task(files=files, checks=[{"type": "number", "output": "total.txt", "equals": 3.5}])
    assert project.run("python:desk:answer")[0]["score"] == 1


def test_a_url_stays_text_and_nothing_is_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"tasks/questions.csv": "mine"}))
    url = 'http://127.0.0.1:8000/a#b:"{c}"'
    started = worktrial.init(url=url)
    assert started.kept == ["tasks/questions.csv"]
    assert (tmp_path / "tasks/questions.csv").read_text() == "mine"
    assert yaml.safe_load((tmp_path / "eval.yaml").read_text())["agents"][0]["url"] == url
    with pytest.raises(InputError, match="is there already"):
        starter.start_project(tmp_path)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"url": "localhost:8000"}, "should look like"),
        ({"url": "http://me:secret@host/"}, "no password"),
        ({"function": "answer"}, "MODULE:FUNCTION"),
        ({"function": "no.such:answer"}, "no module"),
        ({"function": "a:b", "url": "http://host"}, "not both"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, given, words):
    with pytest.raises(InputError, match=words):
        starter.start_project(tmp_path, **given)
    assert not any(tmp_path.iterdir())


def test_the_workflow_installs_the_very_commit_that_is_installed_here(tmp_path, monkeypatch):
    origin = {"url": "https://example.com/w.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    monkeypatch.setattr(extras, "_origin", lambda: origin)
    assert not starter.start_project(tmp_path).notes
    workflow = (tmp_path / starter.WORKFLOW).read_text()
    assert "pip install 'worktrial @ git+https://example.com/w.git@abc'" in workflow
