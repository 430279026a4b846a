"""Conversations, the state and the user's model, in `show`, the viewer, reports and exports."""

import json
import re
import shutil

import polars as pl
import pytest
from support import FIXTURES, command
from support.shop import GOAL, REFUND, scripted, shop
from support.viewer import ATTACK, Viewer, WrittenRun, report_of, text_in

import worktrial
from worktrial.core.conversation import StateComparison, changes_between
from worktrial.grading.state_diff import StateDiff
from worktrial.results.conversations import state_table
from worktrial.runner.references import find_reference

KEY = "sk-" + "a1" * 16
WRONG = """tool refund '{"order": "B2", "amount": 1}' >&2
tool refund '{"order": "A1", "amount": 15}' >&2; echo I am sparrow, and I paid 15."""
SEALED = "trials/refund/sparrow.1.*/try-1/submission/.worktrial/conversation.json"


def user(project, name="customer", turns=("Please refund order A1.", "###STOP###")):
    return scripted(project, name, turns, price={"input": 1000, "output": 1000})


@pytest.fixture
def stored(project):
    """`walrus` is right, and `sparrow` does as WRONG does. Each has two repeats."""
    shutil.copytree(FIXTURES / "conversation-1", project.root, dirs_exist_ok=True)
    return project.root / "run"


def url_of(run, system="sparrow"):
    return f"/trial/{worktrial.show(run, f'refund/{system}/1').trial}"


def test_a_stored_conversation_opens_and_regrades(project, stored):
    assert project.json("verify", "run")["ok"]
    board = project.json("regrade", "run", "--all")
    assert {s["system"]: s["score"] for s in board["systems"]} == {"walrus": 1, "sparrow": 0}
    account = project.json("show", "run", "refund/sparrow/1")
    assert account["grade"]["number"] == 2
    assert account["conversation"]["comparisons"][0]["rows"][0]["verdict"] == "wrong"


def test_show_and_the_viewer_tell_the_conversation_and_the_state(project, stored):
    viewer, url = Viewer(stored), url_of(stored)
    shown, page = project.cli("show", "run", "refund/sparrow/1").stdout, viewer.text(url)
    for text in (shown, page):
        order = ("Please refund", "Call 1 in turn 1", "no order B2", "Call 2 in turn 1", "paid 15")
        assert re.search(".*".join((*order, "The user ended")), text, re.DOTALL)
        assert "played by scripted/customer#" in text
    assert "orders.A1.refunded: was 0, expected 40, found 15" in shown
    assert "wrong orders.A1.refunded Was 0 Expected 40 Found 15" in page
    assert "right orders.A1.refunded" in viewer.text(url_of(stored, "walrus"))
    files = viewer.text(url + "/files")
    assert "answer.txt" in files and ".worktrial" not in files and "state.json" not in files


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "is damaged"), ('{"version": 2}', "a newer worktrial"), (None, "No conversation has")],
)
def test_a_record_that_cannot_be_shown_gives_a_message(project, stored, content, message):
    (path,) = stored.glob(SEALED)
    if content:
        path.write_text(content)
    else:
        path.symlink_to(path.rename(project.root / "elsewhere.json"))
    assert message in project.cli("show", "run", "refund/sparrow/1").stdout
    assert message in Viewer(stored).text(url_of(stored))
    assert message in report_of(stored)


def test_what_is_said_stays_text_and_keys_are_not_published(project, stored):
    (path,) = stored.glob(SEALED)
    record = json.loads(path.read_text())
    call = {"kind": "called", "by": "user", "tool": ATTACK, "arguments": {ATTACK: KEY}}
    record["events"] += [
        {"kind": "said", "by": "agent", "text": f"{ATTACK} {KEY} \x1b[2J" + "x" * 100_000},
        call | {"result": KEY, "disturbed": "stalled"},
    ]
    record["changes"] += [{"place": [ATTACK, "password"], "kind": "added", "after": "plain" * 3}]
    path.write_text(json.dumps(record))
    page, report = Viewer(stored).html(url_of(stored)), report_of(stored)
    assert "<script>window" not in page + report and len(page) < 50_000
    assert "The user's call: a disturbance delayed it" in text_in(page)
    assert KEY not in report and "plainplain" not in report and "[key removed]" in report
    shown = project.cli("show", "run", "refund/sparrow/1").stdout
    assert "\x1b" not in shown and len(shown) < 10_000


def test_a_file_task_cannot_forge_a_conversation(tmp_path, stored):
    run, forged = WrittenRun(tmp_path / "files"), next(stored.glob(SEALED)).read_text()
    run.finish("alpha", "one", 0, files={".worktrial/conversation.json": forged})
    assert worktrial.show(run.path, "one/alpha").conversation is None
    assert "Please refund" not in Viewer(run.path).text(run.url("alpha", "one"))


def test_blind_review_shows_conversations_and_no_system(stored):
    page = Viewer(stored).client.get("/review").text
    assert "I am [hidden], and I paid 15." in page and page.count("Please refund") == 2
    assert not re.search(r"sparrow|walrus|\.worktrial|Expected", page)


def test_nothing_hidden_is_published(project, stored):
    for to, out in {"card": "card", "eee": "eee", "atif": "atif", "csv": "all.csv"}.items():
        project.cli("export", "run", "--to", to, "--out", f"out/{out}")
    files = {p: p.read_text() for p in (project.root / "out").rglob("*") if p.is_file()}
    report = report_of(stored)
    assert "plum-7731" in GOAL and "Found 15" in text_in(report)
    for text in (*files.values(), report):
        assert not re.search(r"plum-7731|secret-source|secret-state|[Ee]xpected(</dt>| 40)", text)
    assert "Expected 40" in text_in(report_of(stored, find_reference))
    for part in ("card/", "eee/", "all.csv"):
        assert any("scripted/customer#" in text for p, text in files.items() if part in str(p))


def test_reports_lead_with_all_of_k(project, stored):
    texts = [project.cli("report", "run", "--format", f).stdout for f in ("table", "markdown")]
    for text in (*texts, Viewer(stored).text("/"), text_in(report_of(stored))):
        assert text.index("All of 2") < text.index("Rank")


def test_all_of_k_counts_only_tasks_that_converse_and_takes_one_k():
    scores = {
        ("a", "one"): [1, 1, 0],
        ("a", "two"): [1, 1, 1],
        ("a", "file"): [0],
        ("b", "one"): [1, 1, None],
        ("b", "two"): [0, 1, 0],
        ("c", "one"): [1, None, None],
    }
    rows = [
        {"system": system, "task": task, "score": score, "converses": task != "file"}
        for (system, task), own in scores.items()
        for score in own
    ]
    a, b, c = worktrial.report(pl.DataFrame(rows)).reliability
    assert (a.k, a.tasks, a.trials, b.missing) == (2, 2, 6, 1)
    assert (a.pass_all, b.pass_all, c.pass_all) == (pytest.approx(2 / 3), 0.5, None)
    assert a.interval[0] < a.pass_all < a.interval[1]


def test_each_change_gets_its_verdict():
    start = {"a": 0, "b": 0, "c": 0, "d": 0, "at": 0, "log": []}
    right = {"a": 1, "b": 1, "c": 1, "d": 0, "at": 1, "log": ["x", "y"]}
    found = {"a": 1, "b": 0, "c": 2, "d": 1, "at": 2, "log": ["y"]}
    diff = StateDiff(["at"], ["log"], 0)
    (expected, _), (wrong, ignored) = diff.between(start, right), diff.between(right, found)
    compared = StateComparison(expected=expected, differences=wrong, ignored=ignored)
    table = state_table("state", compared, tuple(changes_between(start, found)))
    assert [(row.verdict, row.place[:3], row.expected, row.found) for row in table.rows] == [
        ("missing", "b", "1", "0"),
        ("wrong", "c", "1", "2"),
        ("extra", "d", "0", "1"),
        ("missing", "log", '"x"', "nothing"),
        ("right", "a", "1", "1"),
        ("right", "log", '"y"', '"y"'),
        ("ignored", "at", "", "2"),
    ]


def test_the_users_model_is_paid_apart_and_never_mixed_silently(project):
    shop(project, user="user.md")
    agent = command(f"{REFUND} >&2; echo Done.")
    project.experiment(agent, user={"model": "openai/gpt-5.5"})
    planned = project.cli("run", "experiment.yaml", "--dry-run").stdout
    assert "User        openai/gpt-5.5" in planned and "the user's model is paid too" in planned
    (row,) = project.run(agent, user=user(project), flags=["--save-baseline", "base.json"])
    assert row["user_cost_usd"] > 0 == row["cost_usd"] and row["scripted"]
    assert "User, in all" in project.cli("report", project.out).stdout
    project.experiment(agent, user=user(project, "other"))
    project.cli("run", "experiment.yaml", "--out", "second")
    warnings = " ".join(project.json("report", project.out, "second")["warnings"])
    assert "The user's model differs" in warnings and "--by user_model" in warnings
    assert "scripted/other" in str(worktrial.diff(project.out, project.root / "second").differences)
    refused = project.cli("gate", "second", "--baseline", "base.json", status=2).stderr
    assert "its user changes a task too" in " ".join(refused.split())
    project.cli("reproduce", "second", "--out", "third")
    assert worktrial.load(project.root / "third")["user_model"][0].startswith("scripted/other#")


def test_a_try_whose_user_failed_shows_its_conversation(project):
    shop(project, user="user.md")
    project.experiment(command("echo Which order?"), user=user(project, turns=["A refund.", GOAL]))
    assert "If the user keeps failing" in project.cli("run", "experiment.yaml", status=1).stderr
    (row,) = project.trials()
    assert row["fault"] == "user" and row["tries"] > 1
    assert "Agent  Which order?" in project.cli("show", project.out, "refund").stdout
    assert "Agent Which order?" in Viewer(project.out).text(f"/trial/{row['trial']}", **{"try": 1})
    assert "plum-7731" not in report_of(project.out)


def test_the_budget_counts_the_user_of_a_disturbed_trial(project):
    shop(project, user="user.md")
    settings = {"user": user(project), "budget_usd": 50}
    settings["disturbances"] = [{"type": "tool-errors", "rate": 1}]
    (row,) = project.run(command(f"{REFUND} >&2; echo Done."), **settings)
    (loss,) = project.json("report", project.out)["robustness"]
    spent = f"have spent ${row['user_cost_usd'] + loss['cost_usd']:.2f}"
    assert loss["cost_usd"] > 0
    assert spent in project.cli("run", "experiment.yaml", "--dry-run").stdout
    disturbed = project.json("run", "experiment.yaml", "--dry-run")["trials"][-1]["trial"]
    assert "a disturbance made it fail" in project.cli("show", project.out, disturbed).stdout


def test_a_task_that_was_left_out_keeps_the_name_of_its_own_user(project):
    shop(project, user="user.md")
    shop(project, "other", user="user.md")
    project.run(command("echo No."), user=user(project))
    flags = ["--only-task", "other"]
    rows = project.run(command("echo No."), user=user(project, "second"), flags=flags)
    met = {row["task"]: row["user_model"].partition("#")[0] for row in rows}
    assert met == {"other": "scripted/second", "refund": "customer"}
