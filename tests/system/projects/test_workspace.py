"""What an agent finds in a project, and what is kept of its changes."""

import os
import shutil
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from support import by, command, scores, write
from support.diffs import AFTER, BEFORE, git
from system.projects.repositories import FIX, MEND, START, by_hand, commit, shop

from worktrial.contrib.projects import leaks

ATTRIBUTES = "tests export-ignore\n*.txt text=auto eol=lf export-subst\n*.py -diff\n"


def diff_of(project, row):
    return project.stored("try-*/submission/changes.diff", row)[-1].read_bytes()


def test_the_diff_makes_what_the_agent_left(project):
    repository = shop(project.root, BEFORE | {"was-a-file": "x", "was-a-folder/a": "x"})
    by_hand(project)
    write(project.root / "agent/new", AFTER | {":odd *name\n": "x", "caf\udce9": "x"})
    script = """cp -r "$WORKTRIAL_AGENT"/new/. .; chmod -R u+w .; rm -r gone.txt was-a-f*
        mkdir was-a-file; echo > was-a-file/b; echo > was-a-folder; chmod +x run.sh
        mv 'old name.py' src/stages.py; ln -s /etc/passwd link; ln dos.txt hard; touch shop/*"""
    (row,) = project.run(command(script + "; mkfifo pipe; chmod 0 dos.txt src", files="agent"))

    for copy in ("applied", "wanted"):
        git(project.root, "clone", repository, copy)
        git(project.root / copy, "checkout", "HEAD~1")
    write(project.root, {"changes.diff": diff_of(project, row)})
    git(project.root / "applied", "apply", "../changes.diff")
    os.system(f"cd {project.root}/wanted; WORKTRIAL_AGENT=../agent; {script}")
    trees = []
    for copy in ("applied", "wanted"):
        git(project.root / copy, "add", "--all")
        trees.append(git(project.root / copy, "write-tree"))
    assert trees[0] == trees[1]


def test_it_has_the_files_as_committed_and_no_history(project):
    more = {".gitattributes": ATTRIBUTES, "id.txt": "$Format:%H$\n", ".gitignore": "*.log\n"}
    shop(project.root, more)
    by_hand(project)
    look = "git status --short; git log --all --reflog --format=%s; cat id.txt; ls tests"
    litter = f"{MEND}; python -m unittest; echo > a.log; git commit -qam x; git checkout -qb y"
    rows = by("system", project.run(command(look, "look"), command(litter, "litter")))
    assert project.stdout_of(rows["look"]).split("\n") == [
        *("The project as the task starts", "$Format:%H$", "__init__.py", "test_prices.py", "")
    ]
    assert diff_of(project, rows["look"]) == b""
    assert diff_of(project, rows["litter"]).count(b"diff --git") == 1
    assert b"+    without_tax = gross / 1.2" in diff_of(project, rows["litter"])


def test_an_agent_that_wrecks_its_folder_or_fills_it_scores_0(project):
    shop(project.root)
    by_hand(project, pass_to_pass=[])
    scripts = {"gone": "cd ..; rm -rf project", "big": f"{MEND}; head -c 2000000 /dev/zero > big"}
    agents = [command(script, name) for name, script in scripts.items()]
    rows = project.run(*agents, limits={"output": "1MB"})
    assert scores(rows) == {"gone": 0, "big": 0}
    assert "the changed files are 1.9 MB" in project.reasons(by("system", rows)["big"])


def test_the_set_up_runs_once_and_the_build_for_each_answer(project, empty_cache):
    project.env["WORKTRIAL_CACHE"] = str(empty_cache)
    shop(project.root)
    setup = (
        "date +%N > stamp; ln -s /etc/passwd out; mkdir ~/.m2; cp stamp ~/.m2; rm shop/prices.py"
    )
    run = "cmp built shop/prices.py && python -m unittest"
    by_hand(project, {"setup": setup, "build": "cp shop/prices.py built"}, run=run)
    rows = project.run(command(f"cat stamp ~/.m2/stamp; test -L out && {MEND}"), repeats=2)
    assert [row["score"] for row in rows] == [1, 1]
    assert len({word for row in rows for word in project.stdout_of(row).split()}) == 1
    assert diff_of(project, rows[0]).count(b"diff --git") == 1
    [layer] = empty_cache.glob("images/project-*/layer")
    assert not [path for path in layer.rglob("*") if not path.resolve().is_relative_to(layer)]


def test_a_task_is_the_same_wherever_it_lies(project, tmp_path_factory):
    shop(project.root)
    by_hand(project)
    before = project.run("noop")
    project.root = shutil.copytree(project.root, tmp_path_factory.mktemp("moved") / "here")
    project.out = project.root / "runs/experiment"
    assert [row["trial"] for row in project.run()] == [before[0]["trial"]]


def test_a_repository_that_uses_sha256_will_do(project):
    git(write(project.root / "shop", START), "init", "--object-format=sha256")
    shop(project.root)
    project.cli("task", "mine", "shop", "--test", "python -m unittest", "--out", "tasks")
    assert scores(project.run("oracle")) == {"oracle": 1}


def test_a_function_needs_the_shell_tools(project):
    shop(project.root)
    by_hand(project)
    code = f"async def work(turn):\n    return await turn.tools['run_command']({MEND!r})\n"
    write(project.root, {"mine.py": code.replace('("sed', '(command="sed')})
    agent = {"harness": "python", "function": "mine:work", "name": "mine"}
    project.experiment(agent)
    assert "bridges: [shell]" in project.cli("run", "experiment.yaml", status=2).stderr
    assert scores(project.run(agent | {"bridges": ["shell"]})) == {"mine": 1}


@pytest.mark.parametrize(
    ("workspace", "check", "words"),
    [
        ({"type": "projcet"}, {}, "Did you mean 'project'?"),
        ({"from": "nowhere"}, {}, "workspace.from: there is no folder"),
        ({"commit": "v9"}, {}, "is in no commit v9"),
        ({"commit": "--all"}, {}, "workspace.commit"),
        ({"comit": "HEAD"}, {}, "Did you mean 'commit'?"),
        ({"from": "../..", "commit": None}, {}, "holds the task's answers"),
        ({}, {"fail_to_pass": []}, "doing nothing would pass"),
        ({}, {"fail_to_pass": "tests.test_a.test_b"}, "should be a list"),
    ],
)
def test_a_mistake_in_the_task_is_named(files, workspace, check, words):
    commit(files.root / "shop", START)
    commit(files.root / "shop", FIX)
    by_hand(files, workspace, **check)
    [task] = files.json("task", "list", "tasks")
    assert words in task["problems"][0]
    assert "task.yaml" in task["problems"][0]


def test_copies_on_the_host_are_known_from_namesakes(tmp_path, monkeypatch):
    own = ["src/shop/__init__.py", "src/shop/prices.py", "src/shop/fees.py", "till.py"]
    installed = ["python3/dist-packages/shop/__init__.py", "python3/dist-packages/till.py"]
    carried = [path.replace("src", "tool/vendor") for path in own[:3]]
    namesake = [f"game/shop/{name}.py" for name in ("__init__", "swords", "shields")]
    write(tmp_path, dict.fromkeys([*installed, *carried, *namesake], ""))
    monkeypatch.setattr(leaks, "LIBRARIES", (str(tmp_path),))
    monkeypatch.setattr(leaks, "_packages", leaks._packages.__wrapped__)
    found = {str(path.relative_to(tmp_path)) for path in leaks.copies_on_host(own)}
    assert found == {"python3/dist-packages/shop", installed[1], "tool/vendor/shop"}


class Answering(BaseHTTPRequestHandler):
    """An index, and a company's proxy that wants a login and answers for any site."""

    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nfrom-the-index\n")

    def do_CONNECT(self):
        is_known = self.headers["Proxy-Authorization"] == f"Basic {b64encode(b'me:p@ss').decode()}"
        self.wfile.write(b"HTTP/1.0 %d -\r\n\r\n" % (200 if is_known else 407))
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nfrom-%s\n" % self.path.encode())


def test_the_set_up_reaches_the_users_index_and_proxy_and_the_agent_does_not(project, empty_cache):
    shop(project.root)
    through = "curl -sfp -x $https_proxy http://packages.invalid"
    by_hand(project, {"setup": f"curl -sf $PIP_INDEX_URL > got && {through} >> got"})
    with ThreadingHTTPServer(("127.0.0.1", 0), Answering) as server:
        Thread(target=server.serve_forever).start()
        address = f"127.0.0.1:{server.server_port}"
        project.env |= {"https_proxy": f"http://me:p%40ss@{address}"}
        project.env |= {
            "PIP_INDEX_URL": f"http://{address}/simple",
            "WORKTRIAL_CACHE": str(empty_cache),
        }
        try:
            (row,) = project.run(command("cat got; env | grep -ci -e proxy -e index"))
        finally:
            server.shutdown()
    assert project.stdout_of(row).split() == ["from-the-index", "from-packages.invalid:80", "0"]


def test_a_folder_of_a_repository_comes_without_the_rest(project):
    write(project.root / "shop", START)
    by_hand(project, {"commit": "HEAD"})
    commit(project.root, {})  # The task is in that repository too.
    rows = project.run("oracle", command("ls", "look"))
    assert scores(rows)["oracle"] == 1
    assert project.stdout_of(by("system", rows)["look"]).split() == ["shop", "tests"]


def test_a_folder_comes_without_what_its_user_keeps_out_of_git(project):
    commit(project.root / "shop", START)
    write(
        project.root / "shop", {".git/info/exclude": "key\n", "key": "1", "token": "1", "new": "1"}
    )
    write(project.root, {"config/git/ignore": "token\n"})
    project.env["XDG_CONFIG_HOME"] = str(project.root / "config")
    by_hand(project, {"commit": None}, pass_to_pass=[])
    (row,) = project.run(command("ls"))
    assert project.stdout_of(row).split() == ["new", "shop", "tests"]


def test_a_token_in_an_indexs_address_is_not_kept(project, empty_cache):
    shop(project.root)
    by_hand(project, {"setup": "echo $GOPROXY/a.tgz > package-lock.json"}, pass_to_pass=[])
    address = "https://me:first-made-up-token@index.invalid/second-made-up-token"
    project.env |= {"GOPROXY": address, "WORKTRIAL_CACHE": str(empty_cache)}
    (row,) = project.run(command("cat package-lock.json"))
    assert project.stdout_of(row) == "https://removed@index.invalid/removed/a.tgz\n"
