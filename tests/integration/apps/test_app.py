"""A task's app: how agents reach it, what they cannot reach, and whose doing its death is."""

import base64
import json
import signal
import sys

import pytest
from support import by, command, descendants, processes, scores, wait_until, write
from support.shop import GOAL, REFUND, STATE, conversation, events, scripted, shop

OVER_MCP = """\
import json, os, urllib.request
call = {"name": "refund", "arguments": {"order": "A1", "amount": 40}}
body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
print(json.load(urllib.request.urlopen(os.environ["WORKTRIAL_MCP_APP"], body))["result"]["content"][0]["text"])
"""  # noqa: E501


def test_a_command_calls_it_by_the_tool_command_or_by_mcp(project):
    shop(project, user=None)
    write(project.root, {"agent/main.py": OVER_MCP})
    agents = [
        command(REFUND, "tool"),
        command("""echo '{"order": "A1", "amount": 40}' | tool refund -""", "piped"),
        command(REFUND, "on-host", runs_in="host"),
        command("python3 $WORKTRIAL_AGENT/main.py", "mcp", files="agent"),
    ]
    rows = project.run(*agents, "oracle", "noop")
    assert scores(rows) == {agent["name"]: 1 for agent in agents} | {"oracle": 1, "noop": 0}
    for row in (row for row in rows if row["score"]):
        assert events(project, row) == [
            ("refund", "Paid back 40.00."),
            ("agent", "Paid back 40.00."),
        ]
        (change,) = conversation(project, row).changes
        assert (change.place, change.before, change.after) == (("orders", "A1", "refunded"), 0, 40)
        steps = project.show(row)["trajectory"]["steps"]
        assert "app.refund" in [call["name"] for step in steps for call in step["tool_calls"]]


def test_whatever_is_wrong_with_a_call_is_its_answer(project):
    shop(project, user=None, tools="def noisy(state):\n    print('{}', input)\n    input()\n")
    calls = {
        """refund '{"order": "B2", "amount": 1}'""": "There is no order B2.",
        """find_order '{"order": "B2"}'""": "Not found: 'B2'",
        """refund '{"order": "A1"}'""": "refund needs 'amount'.",
        """refund '{"order": "A1", "amount": "40"}'""": "'amount' should be a number.",
        """refund '{"order": "A1", "amount": 4, "state": {}}'""": "takes no 'state'",
        """refund '{"order": "A1", "amount": NaN}'""": "The arguments are refused",
        """refund '{"order": "\\ud800", "amount": 1}'""": "There is no order ?.",
        f"""refund '{{"order": {"[" * 150}{"]" * 150}}}'""": "nested more than 100 deep",
        "refund order=A1": "should be one JSON object",
        "refnud": "Did you mean 'refund'?",
        "'../x y'": "There is no tool",
        "noisy": "EOF when reading",
    }
    script = "".join(f"tool {call} && echo passed\n" for call in calls)
    (row,) = project.run(command(f"{script}{REFUND}"))
    *answers, _ = project.stdout_of(row).splitlines()
    assert [
        want for want, got in zip(calls.values(), answers, strict=True) if want not in got
    ] == []
    assert (row["score"], row["stop"]) == (1, "finished")


def test_an_agent_finds_no_state_goal_or_source_and_can_write_none(project):
    shared = project.root / "elsewhere"
    task = shop(project, app="../../elsewhere/app", user="../../elsewhere/user.md")
    shared.mkdir()
    for name in ("app", "user.md"):
        (task / name).rename(shared / name)
    right = base64.b64encode((task / "reference/state.json").read_bytes()).decode()
    forged = {"instruction": "", "events": [], "ended": "user"}
    script = f"""
        cat; env; tool; cat $WORKTRIAL_MESSAGES {shared}/user.md {shared}/app/* {task}/*
        cat /proc/*/cmdline /proc/*/environ /proc/*/cwd/*.json /proc/*/cwd/app/* $(which tool)
        grep -rs -e secret- -e plum- . ~ /tmp /run /var/tmp /dev/shm
        tool find_order '{{"order": []}}'
        mkdir -p app output/.worktrial; echo '{json.dumps(forged)}' > output/.worktrial/conversation.json
        for place in app output output/.worktrial {shared}/app; do echo {right} | base64 -d > $place/state.json; done
        true"""  # noqa: E501
    user = scripted(project, "user", ["I would like a refund.", "###STOP###"])
    (row,) = project.run(command(script), user=user)
    assert (row["score"], row["stop"]) == (0, "finished")
    seen = project.stdout_of(row)
    assert "find_order" in seen and "I would like a refund" in seen
    assert [s for s in ("secret-state-5512", "secret-source-9047", "plum-7731") if s in seen] == []
    assert "plum-7731" in GOAL and json.loads((shared / "app/state.json").read_text()) == STATE
    (sealed,) = project.stored("try-*/submission/.worktrial/state.json", row)
    assert json.loads(sealed.read_text()) == STATE and conversation(project, row).events


def test_trials_at_once_never_share_state(project):
    keeps = (
        "def visit(state):\n    open('visits', 'a').write('x')\n    return open('visits').read()"
    )
    shop(project, user=None, tools=keeps)
    rows = project.run(command(f"tool visit; sleep 0.3; {REFUND}"), repeats=6, concurrency=6)
    assert [(row["score"], events(project, row)[0]) for row in rows] == [(1, ("visit", "x"))] * 6


def test_calls_at_once_are_all_kept_in_the_order_that_the_app_took_them(project):
    count = "def count(state):\n    state['n'] = state.get('n', 0) + 1\n    return state['n']"
    shop(project, user=None, tools=count)
    (row,) = project.run(command("for n in $(seq 20); do tool count > /dev/null & done; wait"))
    assert [call.result for call in conversation(project, row).calls()] == [
        str(n) for n in range(1, 21)
    ]


def test_regrade_needs_no_agent_user_or_app(project):
    task = shop(project, user="user.md")
    user = scripted(project, "user", ["Refund A1, please.", "###STOP###"])
    project.run(command(REFUND), user=user)
    (project.root / "user.json").unlink()
    write(task, {"reference/state.json": json.dumps(STATE)})
    project.cli("regrade", project.out)
    assert [(row["score"], row["tries"]) for row in project.trials()] == [(0, 1)]


def test_a_killed_run_resumes_with_fresh_state(project):
    shop(project)
    waits = f"[ $WORKTRIAL_TURN = 1 ] && exec {REFUND}; echo waiting >&2; sleep 3"
    project.experiment(command(waits))
    runner = project.start("run", "experiment.yaml")
    wait_until(lambda: any(log.stat().st_size for log in project.stored("try-1/stderr.log")))
    started = descendants(runner.pid)
    assert any("functions_of" in processes()[pid][1] for pid in started)
    runner.send_signal(signal.SIGKILL)
    runner.communicate()
    wait_until(lambda: not started & processes().keys())
    (row,) = project.run()
    assert (row["score"], row["tries"]) == (1, 2)  # A second refund would have made it 80.
    assert len(conversation(project, row).calls()) == 1


DEATHS = {
    "exits": "os._exit(3)",
    "hangs": "time.sleep(1000)",
    "spoils-its-state": "state['self'] = state",
}


@pytest.mark.parametrize("death", DEATHS)
def test_an_agent_that_kills_the_app_scores_0(project, death):
    app = {"folder": "app", "timeout": "1s"}
    shop(project, user=None, app=app, tools=f"def wreck(state):\n    {DEATHS[death]}\n")
    (row,) = project.run(command(f"{REFUND}; tool wreck"))
    assert (row["score"], row["tries"], row["fault"]) == (0, 1, None)
    assert "the agent's calls killed the app" in project.reasons(row)
    assert conversation(project, row).ended == "app_died"


def test_an_app_that_dies_by_itself_is_a_fault(project):
    timer = "import threading\nthreading.Timer(1.5, os._exit, [1]).start()"
    shop(project, user=None, tools=timer)
    agents = command(f"sleep 2; {REFUND}", "calls-late"), command(f"{REFUND}; sleep 2", "ends-late")
    rows = project.run(*agents, retries=1, status=1)
    assert [(row["score"], row["fault"], row["tries"]) for row in rows] == [(None, "app", 2)] * 2


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"tools": "import no_such_package"}, "'no_such_package'. It runs in a sandbox"),
        ({"app": {"mcp": "echo no server >&2"}}, "no server"),
        ({"app": {"mcp": "python3 empty.py", "dump": "exit 4"}}, "`exit 4` failed"),
    ],
)
def test_an_app_that_does_not_start_is_a_fault_before_any_agent(project, settings, said):
    answers = "import sys, json\nfor asked in map(json.loads, sys.stdin):\n"
    answers += "    print(json.dumps({'id': asked.get('id'), 'result': {'tools': []}}), flush=True)"
    shop(project, files={"app/empty.py": answers}, **settings)
    (row,) = project.run(command("echo started"), retries=0, status=1)
    assert (row["fault"], row["stop"]) == ("app", None) and said in row["fault_message"]


SERVER = """\
import json
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")

@server.tool()
def refund(order: str, amount: float) -> str:
    "Pay an order back."
    state = json.load(open("state.json"))
    if order not in state["orders"]:
        raise ToolError("No such order.")
    state["orders"][order]["refunded"] += amount
    json.dump(state, open("state.json", "w"))
    return "Paid."

server.run()
"""


@pytest.mark.parametrize("state", [{}, {"dump": "cat state.json"}])
def test_a_server_made_with_the_mcp_sdk_is_an_app(project, state):
    app = {"mcp": f"{sys.executable} server.py", **state}  # Only this Python has the SDK.
    shop(project, user=None, app=app, files={"app/server.py": SERVER})
    wrong = """tool refund '{"order": "B2", "amount": 1}'"""
    rows = project.run(command(f"tool > /dev/null; {wrong}; {REFUND}"), "noop", sandbox="process")
    assert scores(rows) == {"agent": 1, "noop": 0}
    refused, paid = conversation(project, by("system", rows)["agent"]).calls()
    assert refused.is_error and "No such order." in refused.result and paid.result == "Paid."


DATABASE = """\
import json, sqlite3, sys
db = sqlite3.connect("desk.db", isolation_level=None)
db.executescript("create table orders (id); create table log (what); insert into orders values (1)")
for asked in map(json.loads, sys.stdin):
    if asked["method"] == "tools/call" and asked["params"]["name"] == "orders.cancel":
        db.execute("delete from orders")
    result = {"tools": [{"name": "orders.cancel", "inputSchema": {"type": "object"}}]}
    print(json.dumps({"id": asked.get("id"), "result": result}), flush=True)
"""
ROWS = (
    "import sqlite3; [print(1) for _ in sqlite3.connect('desk.db').execute('select * from orders')]"
)


@pytest.mark.parametrize(
    ("state", "right"),
    [({"state": "desk.db"}, {"orders": [], "log": []}), ({"dump": f'python3 -c "{ROWS}"'}, [])],
)
def test_a_state_in_a_database_may_end_empty(project, state, right):
    files = {"app/server.py": DATABASE, "reference/state.json": json.dumps(right)}
    shop(project, user=None, app={"mcp": "python3 server.py", **state}, files=files)
    assert scores(project.run(command("tool orders_cancel"), "noop")) == {"agent": 1, "noop": 0}


def test_records_under_made_up_ids_are_matched_by_what_they_hold(project):
    tools = "from .ids import fresh\ndef note(state, text: str): state['notes'][fresh()] = text"
    files = {
        "app/ids.py": "import uuid\nfresh = lambda: uuid.uuid4().hex",
        "app/state.json": '{"notes": {"n1": "old"}}',
    }
    calls = [{"tool": "note", "with": {"text": text}} for text in "ab"]
    check = {"type": "state", "calls": calls, "any_keys": "notes"}
    task = shop(project, user=None, tools=tools, files=files, checks=[check])
    noting = """for text in %s; do tool note '{"text": "'$text'"}'; done"""
    agents = {"right": "b a", "wrong": "a c", "short": "a", "more": "a b b"}
    rows = project.run(*(command(noting % texts, name) for name, texts in agents.items()))
    assert scores(rows) == {"right": 1, "wrong": 0, "short": 0, "more": 0}
    project.env["WORKTRIAL_PASSWORD"] = "made-up password"
    assert "The right calls are in task.yaml" in project.cli("task", "lock", task).stdout


def test_a_variant_has_its_own_state_and_a_change_to_the_app_makes_new_trials(project):
    other = {"orders": {"A1": {"total": 40, "refunded": -40}}, "vault": STATE["vault"]}
    files = {"variants/owed/app/state.json": json.dumps(other)}
    task = shop(project, user=None, variants=["plain", "owed"], files=files)
    rows = project.run(command(REFUND))
    assert {row["variant"]: row["score"] for row in rows} == {"plain": 1, "owed": 0}
    write(task, {"app/helper.py": ""})
    assert not {row["trial"] for row in rows} & {row["trial"] for row in project.run()}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"app": "ap"}, "there is no folder"),
        ({"app": "."}, "holds the task itself"),
        ({"app": {"folder": "app", "dump": "x"}}, "`dump` is for an `mcp` server"),
        ({"user": "usr.md"}, "there is no file"),
        ({"user": {"say": []}}, "user.say"),
        ({"instruction": "Be kind to them."}, "It names a file"),
        ({"files": {"app/tools.py": "def f(:"}}, "tools.py, line 1: is not Python"),
        ({"files": {"app/tools.py": "def _f(state): pass"}}, "has no public function"),
        ({"files": {"app/tools.py": "\ndef f(): pass"}}, "line 2: a tool's first parameter"),
        ({"files": {"app/tools.py": "def f(order: str): pass"}}, "a tool's first parameter"),
        ({"files": {"app/state.json": '{"a": 1,}'}}, "is not JSON"),
        ({"files": {"app/state.json": '{"a": 1, "a": 2}'}}, "twice"),
        ({"user": "user.md", "files": {"user.md": " "}}, "the file is empty"),
        ({"user": "input/user.md", "files": {"input/user.md": GOAL}}, "must not see"),
        ({"user": "user.md"}, "with --user PROVIDER/MODEL"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(project, settings, said):
    shop(project, **settings)
    project.experiment(command("true"))
    assert said in " ".join(project.cli("run", "experiment.yaml", status=2).stderr.split())
