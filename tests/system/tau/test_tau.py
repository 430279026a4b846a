"""Both kinds of checkout, through the command line and real sandboxes, on tiny look-alikes."""

import json

import pytest
from support import by, command
from support.shop import conversation, events, scripted

from worktrial.plugins import Conversation

from .helpers import GOAL, LAMP, POLICY, STOP, TASKS, TAU, TAU2, call, checkout, talk

RENEW, DUE, ASK = call("renew", book="B1"), "It is due on day 21.", "May I keep B1 for longer?"
FIRST, LIBRARY = "tau-library/0", "tau_bench/envs/library"
MEND, PRESS, DARK = call("mend_fuse"), call("press_switch"), "My lamp is dark."
SPLITS = "data/tau2/domains/power/split_tasks.json"


def listed(project, *flags):
    return by("task", project.json("task", "list", "tasks", *flags))


def test_tasks_are_listed_by_domain_and_split_and_none_of_their_code_runs(files):
    checkout(files, TAU, {"tau_bench/__init__.py": "raise SystemExit"})
    assert list(listed(files)) == [FIRST, "tau-library/1"]
    chosen = listed(files, "--tau-domain", "library", "--tau-split", "train")
    assert list(chosen) == ["tau-library/train-0", "tau-library/train-1"]


def test_a_long_id_is_shortened_and_kept_as_a_label(files):
    checkout(files, TAU2)
    ((name, task),) = listed(files).items()
    assert name.startswith("tau2-power/dark_room-") and len(name) == 29
    assert task["labels"] == {"domain": "power", "tau_id": LAMP}


@pytest.mark.parametrize(
    ("kind", "changed", "flags", "message"),
    [
        (TAU, {}, ["--tau-domain", "libary"], "has no domain 'libary'. Did you mean 'library'?"),
        (TAU, {}, ["--tau-split", "base"], "has no split 'base'"),
        (TAU, {f"{LIBRARY}/tasks_test.py": "TASKS = ["}, [], "tasks_test.py: is not Python"),
        (TAU, {f"{LIBRARY}/tasks_test.py": ""}, [], "tasks_test.py: should list its tasks"),
        (TAU, {f"{LIBRARY}/data.json": ""}, [], "library does not load: json.decoder"),
        (TAU, {"tau_bench/__init__.py": "import scipy"}, [], "No module named 'scipy'"),
        (TAU2, {SPLITS: "[1]"}, [], "split_tasks.json: "),
        (TAU2, {SPLITS: '{"base": []}'}, [], "domains: holds no task"),
        (TAU2, {SPLITS: '{"base": ["9"]}'}, [], "lists '9', and tasks.json lacks it"),
    ],
)
def test_a_bad_checkout_or_choice_gets_a_message(project, kind, changed, flags, message):
    checkout(project, kind, changed)
    ran = project.cli("run", "--tasks", "tasks", "--agent", "noop", *flags, status=2)
    assert message in ran.stderr


def test_task_check_names_the_task_that_doing_nothing_passes(project):
    checkout(project, TAU)
    checked = project.json("task", "check", "tasks", status=1)
    assert [task["kinds"] for task in checked] == [[], ["nothing"]]


def test_their_prompts_are_used_and_only_touched_records_are_sealed(project):
    checkout(project, TAU)
    row = talk(project, [RENEW, DUE], [ASK, f"Thanks. {STOP}"], FIRST)
    assert (row["score"], conversation(project, row).instruction) == (1, POLICY)
    assert events(project, row)[-2:] == [("agent", DUE), ("user", "Thanks.")]
    told = project.stored("try-1/user/traffic.jsonl", row)[0].read_text()
    assert f"Play a reader. {GOAL}" in told and "Library desk." in told
    (state,) = project.stored("try-1/submission/.worktrial/state.json", row)
    assert json.loads(state.read_bytes())["loans"] == {"B1": {"due": 21}}
    assert [change.place for change in conversation(project, row).changes] == [
        ("loans", "B1", "due")
    ]


@pytest.mark.parametrize(
    ("turns", "score", "reason"),
    [
        ([call("renew", book="B2"), DUE], 0, "loans.B1.due is 7, not 21 (and 1 more)"),
        ([RENEW, "Done."], 0, "the agent never said 'day 21'"),
        ([call("renew", book="B1", days=14.0), DUE], 0, "how a number is written"),
        ([call("respond", content=DUE), RENEW, "Done."], 0, "never said"),
        ([*[call("renew")] * 3, RENEW, DUE], 1, "its reward is 1"),
        ([*[call("renew")] * 4, RENEW, DUE], 0, "6 steps, and the benchmark allows 5"),
        ([call("renew", book="B1", days=-9), DUE], 0, "on these calls alone"),
    ],
)
def test_the_reward_is_theirs_and_has_a_reason(project, turns, score, reason):
    checkout(project, TAU)
    row = talk(project, turns, [ASK, STOP], FIRST)
    assert row["score"] == score and reason in project.reasons(row)


def test_a_hand_over_ends_the_conversation_and_the_state_is_graded_as_it_is(project):
    checkout(project, TAU)
    row = talk(project, [RENEW, DUE, call("hand_over"), RENEW], [ASK, "A person, please."], FIRST)
    assert (row["score"], conversation(project, row).ended) == (1, "tool")


def test_an_agent_that_crashes_fails_even_where_doing_nothing_passes(project):
    checkout(project, TAU)
    user, flags = scripted(project, "user", [ASK, STOP]), ["--only-task", "tau-library/1"]
    (row,) = project.run(command("exit 1"), user=user, flags=flags)
    assert row["score"] == 0 and "cut the conversation short" in project.reasons(row)


def test_a_user_that_fails_leaves_the_trial_missing(project):
    checkout(project, TAU)
    assert talk(project, [DUE], [STOP], FIRST, status=1, retries=0)["score"] is None


def test_an_agent_finds_nothing_of_the_checkout(project):
    checkout(project, TAU)
    search = "find / -name 'tasks_test*' -not -path '/proc/*' -not -path '/usr/*'; echo searched"
    user = scripted(project, "user", [ASK, STOP])
    (row,) = project.run(command(search), user=user, flags=["--only-task", FIRST])
    assert conversation(project, row).said() == ["searched"]


def test_a_mended_task_is_graded_again_with_no_agent(project):
    checkout(project, TAU)
    row = talk(project, [RENEW, "Until the 21st."], [ASK, STOP], FIRST)
    assert row["score"] == 0
    checkout(project, TAU, {f"{LIBRARY}/tasks_test.py": TASKS.replace("day 21", "21")})
    (project.root / "agent.json").unlink()
    project.cli("regrade", project.out)
    assert [(one["trial"], one["score"]) for one in project.trials()] == [(row["trial"], 1)]


def test_the_user_has_tools_of_its_own_and_the_solution_calls_both(project):
    checkout(project, TAU2)
    assert {r["system"]: r["score"] for r in project.run("oracle", "noop")} == {
        "oracle": 1,
        "noop": 0,
    }


def test_the_user_calls_its_tools_and_may_end_with_any_stop_word(project):
    checkout(project, TAU2)
    row = talk(project, [MEND, "Try the switch."], [DARK, PRESS, "###TRANSFER###"])
    assert (row["score"], len(conversation(project, row).calls("user"))) == (1, 1)
    assert "with hands" in project.stored("try-1/user/traffic.jsonl", row)[0].read_text()


@pytest.mark.parametrize(
    ("turns", "user", "reason"),
    [
        ([MEND, PRESS, "Done."], [STOP], 'user_parts.lamp is "off", not "on"'),
        ([*[call("mend_fuse", fast=1)] * 2, MEND, "Try it."], [PRESS, STOP], "2 calls failed"),
        ([*[MEND] * 3, "Try it."], [PRESS, STOP], "its reward is 1"),
        ([*[MEND] * 4, "Try it."], [PRESS, STOP], "13 steps, and the benchmark allows 11"),
    ],
)
def test_the_limits_of_tau2_count_errors_and_everyones_steps(project, turns, user, reason):
    checkout(project, TAU2)
    row = talk(project, turns, [DARK, *user])
    assert reason in project.reasons(row) and row["score"] == reason.endswith("is 1")


@pytest.mark.parametrize(
    ("turns", "met", "score"), [([], True, 1), ([], False, 0), ([MEND], True, 0)]
)
def test_every_assertion_and_the_reward_must_hold(project, turns, met, score):
    checkout(project, TAU2)
    findings = [{"reason": "So it reads.", "met": one} for one in (True, met)]
    judge = scripted(project, "judge", [json.dumps({"criteria": findings})])
    agent, user = [*turns, "It melts first."], ["What is a fuse for?", STOP]
    assert talk(project, agent, user, judge=judge, tau={"split": "judged"})["score"] == score


def test_a_call_that_a_disturbance_fails_is_neither_replayed_nor_counted(project):
    checkout(project, TAU)
    renew = """tool renew '{"book": "B1"}'"""
    script = f"tool renew; tool renew; tool renew; {renew} || {renew}; echo {DUE}"
    user, trouble = scripted(project, "user", [ASK, STOP]), [{"type": "tool-errors", "rate": 1}]
    project.run(command(script), user=user, disturbances=trouble, flags=["--only-task", FIRST])
    sealed = [Conversation.read(path) for path in project.stored("**/conversation.json")]
    assert sorted(len(one.calls()) for one in sealed) == [4, 5]
    grades = project.stored("**/grade.json")
    assert [json.loads(path.read_bytes())["score"] for path in grades] == [1, 1]
