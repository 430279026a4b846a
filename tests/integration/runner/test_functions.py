"""The `python` harness, through the real command line and real worker processes."""

import json
import re
import signal
import socket
import textwrap

import pytest
from support import ANSWER, by, descendants, is_running, processes, unique_sleep, wait_until, write
from support.model_server import REAL_KEY, error

import worktrial

MINE = {"name": "mine", "harness": "python", "function": "desk:answer"}
SUMS = "id,question,answer\n" + "".join(f"q{n},What is {n} plus 2?,{n + 2}\n" for n in range(4))
PRELUDE = """\
import json, os, re, subprocess, sys, time, urllib.request
from pathlib import Path

def number(turn):
    return int(re.search(r"\\d+", turn.message)[0])

def right(turn):
    return f"ANSWER: {number(turn) + 2}"

def count():
    with open("calls.txt", "a") as file:
        file.write("x")

"""
# Its address and key are taken at import, as a framework's client takes them.
ASKS = """\
URL, KEY = os.environ["OPENAI_BASE_URL"], os.environ["OPENAI_API_KEY"]

def ask(turn):
    body = json.dumps({"model": turn.model, "messages": turn.messages}).encode()
    request = urllib.request.Request(URL + "/chat/completions", body, {"Authorization": KEY})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""


@pytest.fixture
def refusing():
    """The address of a port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def define(project, code, before=""):
    write(project.root, {"desk.py": PRELUDE + before + textwrap.dedent(code), "q.csv": SUMS})


def ask(project, code, agent=MINE, before="", **settings):
    define(project, code, before)
    rows = project.run(agent, tasks=["q.csv"], **settings)
    return [row for _, row in sorted(by("task", rows).items())]


def calls(project):
    return len((project.root / "calls.txt").read_text())


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "kind",
    ["def answer(turn): return", "async def answer(turn): return", "async def answer(turn): yield"],
)
def test_a_function_answers_questions_with_no_sandbox(project, kind):
    project.env["PATH"] = "/nowhere"  # And so no bubblewrap.
    rows = ask(project, f"{kind} right(turn) if number(turn) else 'ANSWER: 9'")
    assert [row["score"] for row in rows] == [0, 1, 1, 1]
    facts = {(r["sandbox"], r["isolated"], r["cost_usd"], r["tokens"]) for r in rows}
    assert facts == {("none", False, None, None)}
    steps = project.show(rows[1])["trajectory"]["steps"]
    assert [(step["source"], step["message"][:9]) for step in steps] == [
        ("user", "What is 1"),
        ("agent", "ANSWER: 3"),
    ]


def test_a_function_gets_a_tasks_files_and_nothing_else(project):
    project.task(checks=[{"type": "text", "output": "sub/total.txt", "equals": "4217"}])
    code = """
    def answer(turn):
        seen = sorted(str(p.relative_to(turn.input.parent)) for p in turn.input.parent.rglob("*"))
        (turn.output / "sub").mkdir()
        total = sum(map(int, (turn.input / "numbers.txt").read_text().split()))
        (turn.output / "sub/total.txt").write_text(str(total))
        (turn.output / "link").symlink_to("/etc/passwd")
        os.chdir(turn.output)
        return json.dumps([seen, repr(turn), turn.messages, turn.session, os.environ.copy()])
    """
    define(project, code)
    rows = project.run(MINE, repeats=2, concurrency=1)
    assert [row["score"] for row in rows] == [1, 1]
    replies = [json.loads(path.read_text()) for path in project.stored("*/submission/answer.txt")]
    seen, _, messages, session, _ = replies[0]
    assert seen == ["input", "input/numbers.txt", "output"] and session != replies[1][3]
    assert messages == [
        {"role": "user", "content": "Write the answer to sum in output/answer.txt."}
    ]
    assert ANSWER not in str(replies) and "tasks/sum" not in str(replies)
    assert list(project.show(rows[0])["all_tries"][0]["submission"]["left_out"]) == ["link"]


@pytest.mark.parametrize("tasks", ["tasks", "q.csv"])
def test_a_file_that_it_wrote_stands_before_its_reply(project, tasks):
    project.task()
    code = f"""
    def answer(turn):
        own = right(turn) if "plus" in turn.message else "{ANSWER}"
        (turn.output / "answer.txt").write_text(own)
        return "I wrote the file."
    """
    define(project, code)
    assert {row["score"] for row in project.run(MINE, tasks=[tasks])} == {1}


@pytest.mark.parametrize("tasks", ["tasks", "q.csv"])
def test_output_past_the_limit_scores_nothing(project, tasks):
    project.task()
    define(project, "def answer(turn): (turn.output / 'big').write_bytes(bytes(3_000_000))")
    row = project.run(MINE, tasks=[tasks], limits={"output": "1MB"})[0]
    assert row["score"] == 0 and "the limit is 1" in project.reasons(row)


def test_it_finds_what_the_set_up_made_and_may_change_or_delete_that(project):
    project.task(setup="echo made > input/more.txt; echo a > output/a; echo b > output/b")
    code = """
    def answer(turn):
        (turn.output / "a").unlink()
        (turn.output / "b").write_text((turn.input / "more.txt").read_text())
    """
    define(project, code)
    project.run(MINE)
    assert {path.name: path.read_text() for path in project.stored("*/submission/*")} == {
        "b": "made\n"
    }


def test_it_can_call_the_tools_that_it_is_given(project):
    project.task(checks=[{"type": "text", "output": "answer.txt", "equals": "4000"}])
    define(
        project, "def answer(turn): return turn.tools['run_command']('head -1 input/numbers.txt')"
    )
    (row,) = project.run(MINE | {"bridges": ["shell"]})
    assert "4000" in project.stored("*/submission/answer.txt")[0].read_text()
    (call,) = project.show(row)["trajectory"]["steps"][1]["tool_calls"]
    assert call["arguments"] == {"command": "head -1 input/numbers.txt"}


def test_every_way_of_failing_is_a_score_and_spoils_no_other_trial(project):
    sleep = unique_sleep()
    code = f"""
    def answer(turn):
        print("working on", number(turn))
        if number(turn) == 0:
            return {{}}["missing"]
        if number(turn) == 1:
            os._exit(7)
        if number(turn) == 2:
            subprocess.Popen("{sleep}".split())
            while True:
                pass
        return right(turn)
    """
    rows = ask(project, code, limits={"time": "1s"}, concurrency=1)
    assert [(row["stop"], row["score"], row["tries"]) for row in rows] == [
        ("crashed", 0, 1),
        ("crashed", 0, 1),
        ("time_limit", 0, 1),
        ("finished", 1, 1),
    ]
    assert not is_running(sleep)
    assert [project.stdout_of(row) for row in rows] == [f"working on {n}\n" for n in range(4)]
    shown = project.cli("show", project.out, rows[0]["trial"]).stdout
    assert "Traceback" in shown and "desk.py" in shown and "KeyError: 'missing'" in shown
    assert "worker.py" not in shown and "status None" not in shown
    assert "exited with status 7" in project.cli("show", project.out, rows[1]["trial"]).stdout


def test_a_slow_import_is_not_the_agents_time(project):
    code = "def answer(turn): return right(turn)"
    rows = ask(project, code, before="time.sleep(0.8)\n", limits={"time": "0.5s"})
    assert {row["score"] for row in rows} == {1}


@pytest.mark.parametrize(
    ("function", "code", "words"),
    [
        ("deks:answer", "", "Did you mean 'desk'?"),
        ("desk", "", "MODULE:FUNCTION"),
        ("desk:answer", "", "has no attribute 'answer'"),
        ("desk:answer", "def answer(): pass", "should take one argument"),
        ("desk:answer", "answer = 3", "Name a function"),
        ("desk:answer", "def answer(turn:", 'desk.py", line 14'),
        ("desk:answer", "import nothing_such", "No module named 'nothing_such'"),
        ("desk:answer", "import worktrial; worktrial.run('experiment.yaml')", "__main__"),
        ("desk:answer", "os._exit(3)", "exited with status 3"),
    ],
)
def test_a_function_that_cannot_be_loaded_starts_nothing(project, function, code, words):
    define(project, code)
    project.experiment(MINE | {"function": function}, tasks=["q.csv"])
    assert words in project.cli("run", "experiment.yaml", status=2).stderr
    assert not project.out.exists()


def test_its_model_calls_are_metered_for_each_trial_and_no_key_is_kept(project, server, refusing):
    server.follow([{"say": "ANSWER: 3"}])
    project.env |= {"TEST_KEY": REAL_KEY, "ANTHROPIC_API_KEY": "sk-another-real-key-1"}
    project.env |= {"DB_PASSWORD": "a-password-of-its-own", "http_proxy": refusing}
    code = """
    def answer(turn):
        assert not {"TEST_KEY", "ANTHROPIC_API_KEY"} & set(os.environ)
        print(os.environ["DB_PASSWORD"])
        return [ask(turn) for _ in range(number(turn) + 1)][-1]
    """
    agent = MINE | server.settings() | {"price": {"input": 1, "output": 1}}
    rows = ask(project, code, agent, ASKS, concurrency=2)
    assert [row["score"] for row in rows] == [0, 1, 0, 0]
    assert [project.show(row)["all_tries"][0]["spend"]["calls"] for row in rows] == [1, 2, 3, 4]
    assert all(row["cost_usd"] == pytest.approx(row["tokens"] / 1e6) for row in rows)
    assert [step["source"] for step in project.show(rows[0])["trajectory"]["steps"]] == [
        "user",
        "agent",
    ]
    stored = everything_in(project.out)
    assert REAL_KEY.encode() not in stored and b"a-password-of-its-own" not in stored


def test_a_models_outage_is_no_crash_and_a_limit_ends_it(project, server):
    project.env["TEST_KEY"] = REAL_KEY
    agent, code = MINE | server.settings(), "def answer(turn):\n    while True: ask(turn)"
    rows = ask(project, code, agent, ASKS, limits={"tokens": 100})
    assert {(row["stop"], row["score"]) for row in rows} == {("token_limit", 0)}
    server.always = error(401)
    rows = ask(project, code, agent, ASKS, status=1)
    assert {row["score"] for row in rows} == {None} and "model_api" in by("fault", rows)


CHANGES = {
    "its module": ("", {"desk.py": "\n# edited"}),
    "a module that it imports late": ("import helper", {"helper.py": "\n# edited"}),
    "a package's module": ("from kit import a", {"kit/b.py": "\n# edited"}),
    "a module that it finds by name": ("__import__('helper')", {"helper.py": "\n# edited"}),
    "a file that it reads": ("Path('prompt.txt').read_text()", {"prompt.txt": "Be brief."}),
    "a file that a child reads": (
        "os.wait() if os.fork() else (open('prompt.txt'), os._exit(0))",
        {"prompt.txt": "Be brief."},
    ),
    "a script that it starts": ("subprocess.run(['cat', 'helper.py'])", {"helper.py": "# edited"}),
    "a library's version": ("import shop", {"lib/site-packages/shop-1.dist-info/METADATA": ".1"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_function_is_measured_again_only_when_what_it_uses_changes(project, change):
    line, edits = CHANGES[change]
    files = {"helper.py": "", "kit/a.py": "from . import b", "kit/b.py": "", "prompt.txt": ""}
    files |= {
        "lib/site-packages/shop.py": "",
        "lib/site-packages/shop-1.dist-info/METADATA": "Name: shop\nVersion: 1",
        "lib/site-packages/shop-1.dist-info/RECORD": "shop.py,,",
    }
    write(project.root, files)
    project.install(project.root / "lib/site-packages")
    code = f"def answer(turn):\n    count(); open('calls.txt').read()\n    {line}\n    return 1"
    first = ask(project, code)
    write(project.root, {"notes.md": "Nothing reads this.", "unused.py": ""})
    project.run()
    assert calls(project) == 4
    before = {name: (project.root / name).read_text() for name in edits}
    write(project.root, {name: before[name] + more for name, more in edits.items()})
    second = project.run()
    assert calls(project) == 8 and not by("trial", first).keys() & by("trial", second).keys()
    write(project.root, before)
    assert by("trial", project.run()).keys() == by("trial", first).keys() and calls(project) == 8


def test_a_variable_and_a_folders_files_count_but_a_keys_value_does_not(project):
    code = """
    def answer(turn):
        count(); os.environ.copy(); list(Path("notes").glob("*"))
        return os.getenv("STYLE"), os.getenv("MAX_TOKENS"), os.environ["SHOP_KEY"]
    """
    write(project.root, {"notes/a": ""})
    assert {row["stop"] for row in ask(project, code)} == {"crashed"}
    for variables, files, is_new in (
        ({"SHOP_KEY": "one"}, {}, True),
        ({"SHOP_KEY": "two", "UNREAD": "1"}, {}, False),
        ({"STYLE": "terse"}, {}, True),
        ({"MAX_TOKENS": "100"}, {}, True),
        ({"MAX_TOKENS": "200"}, {}, True),
        ({}, {"notes/b": ""}, True),
    ):
        before = calls(project)
        project.env |= variables
        write(project.root, files)
        project.run()
        assert calls(project) - before == 4 * is_new
    assert not project.json("verify", project.out)["problems"]


def test_a_prompt_beside_its_package_counts_wherever_the_experiment_is(project):
    code = "def answer(turn): return open(__file__[:-6] + 'prompt.txt').read()"
    files = {"acme/__init__.py": "", "acme/bot.py": code, "acme/prompt.txt": "ANSWER: 2"}
    write(project.root.parent / f"{project.root.name}-src", files)
    project.install(f"{project.root}-src")
    agent = MINE | {"function": "acme.bot:answer"}
    assert ask(project, "", agent)[0]["score"] == 1
    write(project.root.parent / f"{project.root.name}-src", {"acme/prompt.txt": "ANSWER: 9"})
    (differs,) = project.json("reproduce", project.out, "--dry-run")["differences"]
    assert differs["item"].endswith("acme/prompt.txt")
    assert ask(project, "", agent)[0]["score"] == 0


def test_a_refused_connection_in_its_own_call_is_tried_again_and_never_a_zero(
    project, server, refusing
):
    code = f"""
    def answer(turn):
        if not os.path.exists("up"):
            urllib.request.urlopen("{server.url}" if number(turn) else "{refusing}", b"")
        return right(turn)
    """
    rows = ask(project, code, retries=1, status=1)
    assert [(row["fault"], row["tries"]) for row in rows[:2]] == [("service", 2), ("service", 1)]
    assert "401" in rows[1]["fault_message"]
    write(project.root, {"up": ""})
    assert {row["score"] for row in project.run()} == {1}


def test_secrets_that_it_loads_are_masked_and_it_cannot_leave_the_gateway(project, server):
    write(project.root, {".env": "DB_PASSWORD='from-the-file-123'\n"})
    code = """
    def answer(turn):
        os.environ["SHOP_TOKEN"] = "set-in-" + "code-12345"
        raise ValueError(open(".env").read() + os.environ["SHOP_TOKEN"])
    """
    ask(project, code)
    stored = everything_in(project.out)
    assert b"DB_PASSWORD" in stored and not re.search(b"from-the-file|set-in-code", stored)
    project.env["TEST_KEY"] = REAL_KEY
    before = "os.environ['OPENAI_BASE_URL'] = 'elsewhere'\n"
    define(project, code, before)
    project.experiment(MINE | server.settings(), tasks=["q.csv"])
    assert "would miss the gateway" in project.cli("run", "experiment.yaml", status=2).stderr


def test_runs_of_one_source_with_different_prompts_are_not_pooled(project):
    define(project, "def answer(turn): return Path('prompt.txt').read_text()")
    project.experiment(MINE, tasks=["q.csv"])
    for out, prompt in (("a", "ANSWER: 2"), ("b", "ANSWER: 2"), ("c", "ANSWER: 9")):
        write(project.root, {"prompt.txt": prompt})
        project.cli("run", "experiment.yaml", "--out", out)
    assert [s["trials"] for s in project.json("report", "a", "b")["systems"]] == [8]
    assert [s["trials"] for s in project.json("report", "a", "b", "c")["systems"]] == [8, 4]


def test_an_edit_during_the_run_is_never_measured_as_the_old_code(project):
    code = """
    def answer(turn):
        Path("desk.py").write_text("def answer(turn): return 'ANSWER: 2'")
        os._exit(1)
    """
    rows = ask(project, code, concurrency=1, status=1)
    assert sorted(row["status"] for row in rows) == ["fault", "fault", "fault", "graded"]
    assert "desk.py changed during the run" in by("status", rows)["fault"]["fault_message"]


def test_nothing_outlives_a_killed_runner_and_the_run_resumes(project):
    sleep = unique_sleep()
    code = f"""
    def answer(turn):
        count()
        if os.path.getsize("calls.txt") == 3:
            subprocess.Popen("{sleep}".split())
            re.match("(a+)+$", "a" * 99 + "b")  # This holds Python's lock.
        return right(turn)
    """
    define(project, code)
    project.experiment(MINE, tasks=["q.csv"], concurrency=1)
    runner = project.start("run", "experiment.yaml")
    wait_until(lambda: is_running(sleep))
    started = descendants(runner.pid)
    runner.send_signal(signal.SIGKILL)
    runner.communicate()
    wait_until(lambda: not started & processes().keys())
    assert {row["score"] for row in project.run()} == {1} and calls(project) == 5


def test_a_closure_is_an_agent_and_is_known_by_what_it_holds(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"q.csv": SUMS}))

    def saying(number):
        return lambda turn: f"ANSWER: {number}"

    def passed(number):
        rows = worktrial.run(tasks=["q.csv"], agents=[saying(number)])
        return [row["task"] for row in rows if row["passed"]]

    assert (passed(2), passed(3)) == (["q/q0"], ["q/q1"])


def test_what_cannot_be_sent_to_a_worker_says_how_to_mend_it(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"q.csv": SUMS}))
    with open("log.txt", "w") as log, pytest.raises(worktrial.InputError, match="into a file"):
        worktrial.run(tasks=["q.csv"], agents=[lambda turn: log.write("x")])
