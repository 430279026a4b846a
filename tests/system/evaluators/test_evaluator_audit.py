"""Each defect is planted in a sound evaluator, and is the only one that the audit then finds."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import by, command
from system.evaluators.helpers import (
    build,
    evaluator,
    evaluator_json,
    results_of,
    simulated,
    weighted,
)

from worktrial.contrib.evaluators.audit import Panel, audit
from worktrial.contrib.evaluators.frozen import open_evaluator

# Of six systems, each solves three more of twenty tasks, which are its own choice.
SOUND = np.array([np.roll(np.arange(20) < 3 + 3 * n, 7 * n) for n in range(6)], float)
EVEN, ONES, NONE = [1] * 20, np.ones((6, 20)), np.zeros((6, 20))


def defects(weights=EVEN, scores=SOUND, costs=ONES, cut_off=NONE, cap=20, panel_usd=120):
    results = results_of(scores, cost_usd=costs, cut_off=cut_off)
    found = audit(weighted(weights, budget_usd=cap), results, {}, Panel(6, panel_usd))
    assert "not_checked" not in [finding.status for finding in found.findings]
    return " | ".join(f"{finding.check}: {finding.message}" for finding in found.defects)


def changed(array, where, value):
    array = array.copy()
    array[where] = value
    return array


def test_a_sound_evaluator_has_no_defect():
    assert defects() == ""
    assert defects(weights=[2] * 10 + [1] * 10) == ""


@pytest.mark.parametrize(
    ("planted", "told"),
    [
        ({"cut_off": changed(NONE, np.s_[2, :3], 1)}, "cut_off: 3 of 120 answers were cut off"),
        ({"costs": changed(ONES, 4, 1.5)}, "budget: $20.00 ends before the last task for 1 of 6"),
        ({"panel_usd": 100}, "a panel of 6 needs $120.00 and has $100.00"),
        ({"weights": [50] * 6 + [1] * 14}, "tasks carry 96% of the weight: q0, q1, q2"),
        ({"weights": [1] * 19 + [100]}, "dominance: 1 of 20 tasks carries 84% of the weight: q19"),
        ({"scores": changed(SOUND, np.s_[:, 3:], 0.5)}, "3 of 20 tasks carry 100% of the variance"),
        ({"scores": 1 - SOUND / 12}, "bunching: 4 of 6 systems score within 0.05 of the ceiling"),
        ({"scores": 0.06 + SOUND / 30}, "bunching: 6 of 6 systems score within 0.1 of the floor"),
        ({"scores": ONES / 2}, "bunching: All 6 systems get the same score"),
    ],
)
def test_a_planted_defect_is_caught(planted, told):
    found = defects(**planted)
    assert told in found
    assert " | " not in found


def test_tasks_that_one_system_alone_ran_are_not_taken_for_tasks_that_never_vary():
    assert defects(scores=changed(SOUND, np.s_[1:, 3:], np.nan)) == ""


def test_what_a_bare_table_cannot_show_is_not_checked_and_does_not_block(files):
    made = build(simulated().drop("cost_usd"), "--budget", 20)
    assert {finding["check"]: finding["status"] for finding in made["findings"]} == {
        "cut_off": "not_checked",
        "budget": "not_checked",
        "dominance": "ok",
        "bunching": "ok",
        "graders": "not_checked",
    }
    assert "No defect found, and 3 of 5 checks not made" in evaluator("audit", "built", "past.csv")


@pytest.mark.parametrize(
    ("check", "columns", "flags"),
    [
        ("cut_off", {"cut_off": (pl.col("system") == "agent-03").cast(int)}, "--budget 20"),
        ("budget", {}, "--budget 20 --panel 50 --panel-usd 300"),
        (
            "budget",
            {"cost_usd": pl.when(pl.col("system") < "agent-05").then(9).otherwise(0.1)},
            "--system-usd 30",
        ),
        (
            "dominance",
            {"score": pl.when(pl.col("task").str.contains("t[12]$")).then("score").otherwise(0.5)},
            "--budget 90 --method stratified",
        ),
        ("bunching", {"score": 1 - pl.col("score") / 20}, "--budget 20 --method stratified"),
    ],
)
def test_a_defect_blocks_the_freeze_unless_it_is_overridden_on_the_record(
    files, check, columns, flags
):
    simulated().with_columns(**columns).write_csv("past.csv")
    building = ("build", "past.csv", "--out", "built", *flags.split())
    found = evaluator_json(*building, status=1)["findings"]
    assert [finding["check"] for finding in found if finding["status"] == "defect"] == [check]
    assert not Path("built").exists()
    assert "give the reason" in evaluator(*building, "--override", " ", status=2)

    evaluator(*building, "--override", "only a trial run")
    assert json.loads(Path("built/audit.json").read_text())["override"] == "only a trial run"
    assert "because: only a trial run" in evaluator("audit", "built", status=1)
    shown = evaluator("run", "built", "--replay", "past.csv", "--only-agent", "agent-08")
    assert f"in spite of its audit ({check}), because: only a trial run" in shown


def test_a_later_pilot_can_show_what_the_table_could_not(files):
    build(simulated(), "--budget", 20)
    simulated(4).with_columns(cut_off=1).write_csv("pilot.csv")
    found = evaluator_json("audit", "built", "pilot.csv", status=1)
    assert "80 of 80 answers" in by("check", found["findings"])["cut_off"]["message"]


@pytest.mark.real
def test_a_grader_that_fails_task_check_blocks_a_build_from_a_run(project):
    project.task("sound")
    project.task("unsolved", {"solution/solve.sh": "echo wrong > output/answer.txt"})
    agents = [
        "oracle",
        "noop",
        command("true"),
        command("echo the-answer-is-4217 >output/answer.txt", "lucky"),
    ]
    project.run(*agents, limits={"time": "5m"})
    building = ("evaluator", "build", project.out, "--budget", 2, "--out", "built")
    blocked = project.cli(*building, status=1)
    assert "`task check` fails on 1 task. unsolved: " in blocked.stdout
    assert "--override REASON" in blocked.stderr

    project.task("unsolved")
    assert by("check", project.json(*building)["findings"])["graders"]["status"] == "ok"
    frozen = open_evaluator(project.root / "built")
    assert frozen.evaluator.limits.time == 300
    assert all(task.digests for task in frozen.evaluator.tasks)
