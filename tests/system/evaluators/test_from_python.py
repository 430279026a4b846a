"""`worktrial.evaluator`, and an evaluator that someone else's runner drives."""

import math
import random
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from support.model_server import REAL_KEY
from system.evaluators.studies import (
    open_candidates,
    scripted_researcher,
    sums,
    write_study,
    writing,
)

import worktrial
from worktrial import evaluator


def past_results(systems=14, tasks=60):
    chance = random.Random(0)
    return pd.DataFrame(
        {
            "system": f"s{rank:02}",
            "benchmark": f"b{task % 2}",
            "task": f"t{task // 2}",  # Each name is in both benchmarks.
            "score": float(chance.gauss(rank / systems, 0.3) > task / tasks),
            "cost_usd": chance.uniform(0.5, 1.5),
        }
        for rank in range(systems)
        for task in range(tasks)
    )


PAST = past_results()


def build(**keys):
    return evaluator.build(PAST, out="e", sealed_systems="s07", override="a test", **keys)


@pytest.mark.parametrize("method", ["adaptive", "subset", "stratified"])
@pytest.mark.parametrize("budget", [{"budget": 12}, {"system_usd": 12}], ids=["tasks", "dollars"])
@pytest.mark.parametrize("dearer", [1, 5])
def test_a_driven_session_equals_a_replay(files, method, budget, dearer):
    built = build(method=method, **budget)
    new = PAST[PAST.system == "s07"].assign(cost_usd=lambda f: f.cost_usd * dearer)
    new.loc[new.index[::4], ["score", "cost_usd"]] = math.nan
    new.to_csv("new.csv", index=False)
    known = new.set_index(["benchmark", "task"])
    session = evaluator.open(built, "s07")
    for task in session:
        session.tell(task, known.score[task], known.cost_usd[task])
    assert session.result() == files.json("evaluator", "run", "e", "--replay", "new.csv")
    low, high = session.estimate().score_interval
    assert low <= session.estimate().score <= high and not session.pending


def test_several_tasks_at_once_from_several_threads(files):
    session, known = (
        evaluator.open(build(budget=12)),
        PAST.set_index(["system", "benchmark", "task"]),
    )
    assert session.estimate().score is None
    told = []
    with ThreadPoolExecutor(4) as threads:
        while tasks := session.ask(4):
            assert session.pending == tasks and "not yet told: 4" in session.result().warnings[0]
            told += [(task, known.score["s07", *task]) for task in tasks]
            list(threads.map(lambda pair: session.tell(*pair), told[-4:]))
    assert len(set(told)) == 12 and session.estimate().coverage == 1
    assert session.estimate().to_polars()["score_interval_low"][0] > 0

    resumed = evaluator.open("e")
    for pair in reversed(told):
        resumed.tell(*pair)
    assert resumed.ask() == [] and resumed.estimate().score == session.estimate().score


def test_what_cannot_be_meant_is_refused_and_changes_nothing(files):
    session = evaluator.open(build(budget=12))
    (task,) = session.ask()
    for given, words in [
        ((task, 80), "from 0 to 1"),
        ((task, "1"), "from 0 to 1"),
        ((task, 1, -2), "0 or more"),
        (("nothing", 1), "asks no task 'nothing'"),
    ]:
        with pytest.raises(worktrial.InputError, match=words):
            session.tell(*given)
    assert session.pending == [task]
    session.tell(task.task, None)  # Its name will do, as no other of that name is pending.
    with pytest.raises(worktrial.InputError, match="told already"):
        session.tell(task, 1)
    assert len(session.estimate().tasks_missing) == 1 and session.estimate().score is None


def test_a_defect_freezes_nothing(files):
    with pytest.raises(worktrial.InputError, match=r"(?s)bunching.*override="):
        evaluator.build(PAST.assign(score=lambda f: (f.index % 97 > 0) * 1.0), budget=12, out="e")
    assert not (files.root / "e").exists()


def test_a_backtest_is_the_commands(files):
    PAST.to_csv("past.csv", index=False)
    found = evaluator.backtest(PAST, budgets=10, seeds=1, splits="random", methods="subset")
    flags = "--budget 10 --seeds 1 --split random --method subset"
    assert found == files.json("evaluator", "backtest", "past.csv", *flags.split())
    assert found.to_polars()["method"].to_list() == ["subset", "stratified"]
    assert found.plot().axes


def test_a_function_is_measured_live(files, empty_cache):
    questions = [{"id": f"t{n}", "question": f"{n} + 1", "answer": n + 1} for n in range(30)]
    past = PAST[PAST.benchmark == "b0"].assign(benchmark="questions")
    built = evaluator.build(past, budget=6, out="e", override="a test")

    def answer(turn):
        return str(int(turn.message.split()[0]) + 1 if len(turn.message.split()[0]) < 2 else 0)

    plan = evaluator.run(built, agents=answer, tasks=questions, dry_run=True)
    assert plan.systems[0].tasks_left == 6
    found = evaluator.run(built, agents=answer, tasks=questions, fail_under=0.9)
    assert not found.passed and "fails --fail-under" in found.failures[0]
    assert len(worktrial.trials(found.folder)) == 6 and found.plot().axes
    again = evaluator.run(built, {"agents": answer, "tasks": questions})
    assert again.passed and again.systems[0].score == found.systems[0].score
    with pytest.raises(worktrial.InputError, match="out: is for live agents"):
        evaluator.run(built, replay=past, out="x")


def test_a_study_is_the_commands(project, server, monkeypatch):
    monkeypatch.setenv("TEST_KEY", REAL_KEY)
    draft = {"tasks/new.jsonl": sums(range(1, 6)), "evaluator.yaml": "domains: {sums: ['new/*']}"}
    freeze = "research pilot; research freeze override='A test.'"
    researcher = scripted_researcher(project, "quick", writing(draft), freeze)
    write_study(project, server, researcher, candidates=open_candidates(server))
    plan = evaluator.research("study.yaml", dry_run=True)
    assert plan == project.json("evaluator", "research", "study.yaml", "--dry-run")
    assert plan.instruction.strip() in str(plan)
    found = evaluator.research("study.yaml", results="references.csv")
    assert found.researchers[0].tasks == 5 and "Researchers" in str(found)
    again = project.json("evaluator", "research", "study.yaml")  # It resumes, and is done.
    for system in (s for each in (found, again) for s in each["researchers"][0]["systems"]):
        system["tasks_used"].sort(key=str)  # A live run lists them as they ended.
    assert found == again
