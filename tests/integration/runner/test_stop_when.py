"""Early stopping in a live run."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest
from support import SOLVE, by, command, write

from worktrial.core.plan import TrialRecord
from worktrial.core.stopping import StopWhen
from worktrial.runner.order import fair_order
from worktrial.runner.resuming import Reached
from worktrial.runner.watch import Watch

DECIDE = {"compare": ["noop", "oracle"]}


def planned(tasks, repeats, variants=(None,)):
    records = [
        TrialRecord(
            id=f"{task}.{repeat}.{v}", task=f"t{task}", system="s", repeat=repeat, variant=v
        )
        for repeat in range(1, repeats + 1)
        for task in range(tasks)
        for v in variants
    ]
    return [
        SimpleNamespace(record=record, task=SimpleNamespace(id=record.task, grading_digest=""))
        for record in records
    ]


def ended(score):
    return Reached(tries=1, score=score, cost_usd=0.5)


def statuses(rows):
    return Counter(row["status"] for row in rows)


def stops(project):
    return [json.loads(path.read_text())["stops"] for path in sorted(project.out.glob("stops/*"))]


@pytest.fixture
def three_tasks(project):
    for name in "abc":
        project.task(name)
    return project


def test_each_round_has_every_task_once_and_mixes_their_variants():
    order = [trial.record for trial in fair_order(planned(40, 2, ("public", "fresh")))]
    rounds = [order[start : start + 40] for start in range(0, 160, 40)]
    assert all(len({record.task for record in each}) == 40 for each in rounds)
    assert all(10 < sum(record.variant == "public" for record in each) < 30 for each in rounds)
    assert len({tuple(record.task for record in each) for each in rounds}) == 4


def test_the_extra_variants_of_some_tasks_come_after_the_rounds_that_have_every_task():
    trials = planned(4, 3, ("public", "fresh", "misleading"))
    uneven = [
        t for t in trials if t.record.variant == "public" or t.record.task == trials[0].record.task
    ]
    order = [trial.record.task for trial in fair_order(uneven)]
    assert [len(set(order[start : start + 4])) for start in (0, 4, 8, 12)] == [4, 4, 4, 1]


def test_quick_failures_decide_nothing_while_an_earlier_trial_runs():
    order = fair_order(planned(200, 1))
    watch = Watch(StopWhen(half_width=0.1), ["s"], order)
    slow_passes, quick_failures = order[::2], order[1::2]
    for trial in quick_failures:
        watch.note_end(trial.record.id, ended(0))
        assert watch.look(set()) is None
    for trial in slow_passes:
        watch.note_end(trial.record.id, ended(1))
    stop = watch.look({order[-1].record.id})
    assert stop.estimate == pytest.approx(0.5, abs=0.01)
    assert stop.skipped == [trial.record.id for trial in order[stop.trials_used : -1]]
    assert stop.saved_usd == 0.5 * len(stop.skipped)


def test_it_says_once_that_more_repeats_will_not_do():
    order = fair_order(planned(40, 10))
    watch, said = Watch(StopWhen(half_width=0.05, target="like-these"), ["s"], order), []
    for number, trial in enumerate(order, 1):
        watch.note_end(trial.record.id, ended(int(trial.task.id[1:]) % 2))
        assert watch.look(set()) is None
        said += [(number, notice) for notice in watch.forecast()]
    ((number, notice),) = said
    assert number == 80
    assert "More repeats help little: it takes about 3" in notice


def test_a_decided_run_skips_the_rest_until_its_grades_change(three_tasks):
    project = three_tasks
    project.experiment("oracle", "noop", repeats=4, stop_when=DECIDE, concurrency=1)
    printed = project.json("run", "experiment.yaml")
    (stop,) = printed["early_stops"]
    assert (stop["verdict"], stop["trials_used"], stop["planned"]) == ("b", 20, 24)
    assert stop["reason"] == "oracle beats noop on exactly these tasks"
    assert [(s["trials"], s["missing"], s["skipped"]) for s in printed["systems"]] == [
        (10, 0, 2)
    ] * 2
    assert statuses(project.trials()) == {"graded": 20, "skipped": 4}
    listed = project.cli("trials", project.out)
    assert "24 trials, 0 missing, 4 skipped" in listed.stdout
    assert "Stopped after 20 of 24 trials" in listed.stderr

    again = project.cli("run", "experiment.yaml")
    assert "20 already graded." in again.stderr
    steps = project.json("run", "experiment.yaml", "--dry-run")["trials"]
    assert Counter(step["next"] for step in steps) == {None: 20, "skip": 4}
    write(project.root, {"tasks/a/reference/answer.txt": "another"})
    assert statuses(project.run()) == {"graded": 24}  # The new grades decide nothing.
    assert [len(each) for each in stops(project)] == [1, 0]


def test_shadow_mode_records_the_stop_and_runs_on(three_tasks):
    rule = {"half_width": 0.45, "shadow": True}
    rows = three_tasks.run("oracle", repeats=3, stop_when=rule, concurrency=1)
    assert statuses(rows) == {"graded": 9}
    ((stop,),) = stops(three_tasks)
    assert (stop["trials_used"], len(stop["skipped"]), stop["estimate"]) == (6, 3, 1)


def test_each_system_stops_by_itself_and_a_filter_keeps_the_others_stops(three_tasks):
    project, agents = three_tasks, ("oracle", command(SOLVE))
    settings = {"repeats": 3, "stop_when": {"half_width": 0.45}, "concurrency": 1}
    project.run(*agents, flags=["--only-agent", "oracle"], **settings)
    assert statuses(project.run(flags=["--only-agent", "agent"])) == {"graded": 12, "skipped": 6}
    assert "stop_when is off" in project.cli("run", "experiment.yaml", "--only-task", "a").stderr
    assert by("task", project.trials())["a"]["status"] == "graded"
    del settings["stop_when"]
    assert statuses(project.run(*agents, **settings)) == {"graded": 18}


@pytest.mark.parametrize(
    ("rule", "status", "message"),
    [
        ({"half_width": 0.03}, 0, "cannot be met: all 6 trials of a system will give ±0.417"),
        ({"half_width": 0.3, "target": "like-these"}, 0, "More repeats help little"),
        (DECIDE, 0, "6 pairs of trials are too few"),
        ({"compare": ["noop", "orakle"]}, 2, "Did you mean 'oracle'?"),
        ({"compare": ["noop"]}, 2, "two different agents"),
        ({"half_width": 3}, 2, "less than 0.5"),
        ({"shadow": True}, 2, "give one rule"),
    ],
)
def test_what_cannot_work_is_said_before_anything_runs(three_tasks, rule, status, message):
    three_tasks.experiment("oracle", "noop", repeats=2, stop_when=rule)
    assert message in three_tasks.cli("run", "experiment.yaml", "--dry-run", status=status).stderr
    assert not three_tasks.out.exists()
