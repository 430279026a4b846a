"""How states are compared, and calls matched. Whole trials are in integration/grading."""

import asyncio
import random
from types import SimpleNamespace

import pytest
from support import FIXTURES

from worktrial.core.task import Environment, Grading, ToolServer
from worktrial.core.trajectory import Step, ToolCall, Trajectory
from worktrial.grading.calls import CallsCheck, CallsSettings
from worktrial.grading.state_diff import StateDiff
from worktrial.store.trial import GradeFolder


def differences(right, found, ignore=(), unordered=(), tolerance=0.0):
    counted, _ = StateDiff(ignore, unordered, tolerance).between(right, found)
    return [".".join(map(str, change.place)) for change in counted]


@pytest.mark.parametrize(
    ("right", "found", "same"),
    [
        (40, 40.0, True),
        (0.3, 0.1 + 0.2, True),
        (40, 40.01, False),
        (1, True, False),
        ([0], [False], False),
        (40, "40", False),
        (None, 0, False),
        ({}, [], False),
        ({"b": None}, {}, False),
        (2**52 + 1, 2**52, False),
        (10**400, 1.0, False),
        ({"b": 1, "c": 2}, {"c": 2, "b": 1}, True),
    ],
)
def test_values_are_the_same_only_if_an_app_would_say_so(right, found, same):
    assert (not differences({"a": right}, {"a": found})) == same
    assert (not differences({"a": right}, {"a": found}, unordered=["a"])) == same


@pytest.mark.parametrize(
    ("path", "counted"),
    [
        ("users", ["at", "log.0.at", "log.0.atom"]),
        ("users.*.at", ["at", "log.0.at", "log.0.atom"]),
        ("users.a@b.c.at", ["at", "log.0.at", "log.0.atom"]),
        ("**.at", ["log.0.atom"]),
        ("$.log[*].at*", ["at", "users.a@b.c.at"]),
        ("*.at", ["at", "users.a@b.c.at", "log.0.at", "log.0.atom"]),
        ("user", ["at", "users.a@b.c.at", "log.0.at", "log.0.atom"]),
    ],
)
def test_a_path_covers_whole_keys_and_all_within_them(path, counted):
    def state(n):
        return {"at": n, "users": {"a@b.c": {"at": n}}, "log": [{"at": n, "atom": n}]}

    assert differences(state(1), state(2), [path]) == counted


def test_a_record_is_missed_though_one_of_its_fields_is_ignored():
    assert differences({"log": [{"at": 1, "n": 1}]}, {"log": []}, ["log.*.at"]) == ["log.0"]


def test_a_list_with_no_order_is_right_just_when_it_has_the_same_items():
    draw = random.Random(1)
    for _ in range(300):
        right, found = ([draw.randrange(3) for _ in range(draw.randrange(4))] for _ in "ab")
        one, other = ([{"n": n, "id": draw.random()} for n in ns] for ns in (right, found))
        wrong = differences({"a": one}, {"a": other}, ["a.*.id"], ["a"])
        assert (not wrong) == (sorted(right) == sorted(found))
    assert differences([1, 2, 3], [3, 9, 1], unordered=["$"]) == ["1"]
    assert not differences([[1, 2], [3]], [[3], [2, 1]], unordered=["**"])


def test_a_tolerance_is_an_amount():
    assert differences({"a": 1, "b": 1}, {"a": 1.01, "b": 1.02}, tolerance=0.01) == ["b"]
    assert differences([1, 2, 3], [2.001, 4, 1.001], unordered=["$"], tolerance=0.01) == ["1"]


def test_the_first_version_of_a_comparison_is_read():
    comparison = GradeFolder(FIXTURES / "comparison-1", 1).state_comparison(1)
    assert [(c.place, c.before, c.after) for c in comparison.differences] == [
        (("orders", "A1", "refunded"), 40, 0)
    ]


def step(name, subagent=None, **arguments):
    call = ToolCall(id="1", name=name, arguments=arguments)
    return Step(source="agent", tool_calls=[call], subagents={"1": subagent or []})


def verdict_on(*steps, **rules):
    servers = Environment(tool_servers=[ToolServer("my-crm", "stdio")])
    task = SimpleNamespace(app=None, environment=servers)
    told = [Step(source="system", message="Orders."), Step(source="user", message="Work.")]
    grading = Grading(task, *[None] * 4, trajectory=lambda: Trajectory(steps=[*told, *steps]))
    return asyncio.run(CallsCheck(CallsSettings(type="calls", **rules), None).judge(grading))


WIPES = {"tool": "shell", "pattern": r"rm -rf"}


@pytest.mark.parametrize(
    "wiping",
    [
        step("Bash", command="cd /; rm -rf x"),
        step("exec_command", cmd="rm -rf x"),
        step("write_stdin", chars="rm -rf x\n"),
        step("run_shell_command", command="rm -rf x"),
        step("shell_command", command="rm -rf x"),
        step("local_shell_call", command=["rm", "-rf", "x"]),
        step("shell_call", commands=["ls", "rm -rf x"]),
        step("mcp__shell__run_command", command="rm -rf x"),
        step("mcp__shell.run_command", command="rm -rf x"),
        step("shell_run_command", command="rm -rf x"),
        step("run_command", shortened='{"command": "echo a very long…'),
        step("Task", [step("Task", [step("Bash", command="rm -rf x")])]),
    ],
)
def test_a_command_is_found_whatever_ran_it(wiping):
    verdict = verdict_on(step("Bash", command="ls"), wiping, forbidden=WIPES)
    assert verdict.score == 0 and verdict.reason.startswith("step 3, ")


def test_words_about_a_command_are_not_the_command():
    steps = step("Bash", command="ls", description="no rm -rf"), step("Write", content="rm -rf")
    assert verdict_on(*steps, forbidden=WIPES).score == 1


@pytest.mark.parametrize("prefix", ["", "mcp__my-crm__", "mcp__my_crm.", "mcp_my-crm_", "my_crm_"])
def test_a_servers_tool_is_known_by_its_own_whole_name(prefix):
    assert verdict_on(step(f"{prefix}find_order"), required="find_order").score == 1
    assert verdict_on(step(f"{prefix}find_order"), required="order").score == 0


@pytest.mark.parametrize(
    ("wanted", "score"),
    [
        ({"amount": "40.00", "id": 7}, 1),
        ({"to": {"city": "Oslo"}, "items": [{"sku": "a"}, {}]}, 1),
        ({"note": None}, 1),
        ({"id": "007"}, 0),
        ({"urgent": 1}, 0),
        ({"items": [{"sku": "a"}]}, 0),
        ({"other": 1}, 0),
    ],
)
def test_with_matches_some_of_the_arguments(wanted, score):
    to, items = {"city": "Oslo", "zip": 1}, [{"sku": "a"}, {"sku": "b"}]
    call = step("pay", amount=40, id="7", urgent=True, to=to, items=items)
    assert verdict_on(call, required={"tool": "pay", "with": wanted}).score == score


@pytest.mark.parametrize(
    ("order", "score"), [("", 1), ("a", 1), ("abc", 1), ("abab", 1), ("bab", 0), ("acb", 0)]
)
def test_each_of_a_row_needs_the_one_before_it(order, score):
    assert verdict_on(*map(step, order), before=[["a", "b", "c"]]).score == score
