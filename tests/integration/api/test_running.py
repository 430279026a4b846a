"""`worktrial.run`, with real workers: from keywords, a dict or a file, and from any thread."""

import asyncio
import copy
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import scores, wait_until, write

import worktrial

SUMS = [{"id": f"q{n}", "question": f"{n} + 1", "answer": n + 1} for n in range(12)]


@pytest.fixture(autouse=True)
def own_cache(files, empty_cache):
    pass


def adder(extra=1):
    def answer(turn):
        return str(int(turn.message.split()[0]) + extra)

    return answer


def test_a_function_answers_a_list_of_questions(capfd):
    run = worktrial.run(tasks=SUMS, agents=adder(), limits={"time": "1m"}, fail_under=1).check()
    assert run == worktrial.trials("runs/questions") == pickle.loads(pickle.dumps(run))
    assert {(row.system, row["score"], row.limits["time"]) for row in run} == {("answer", 1, 60)}
    assert run.folder == Path("runs/questions").resolve() and run.passed
    assert worktrial.report(run) == worktrial.report(run.folder)
    assert worktrial.show(run[0]) == worktrial.show(run.folder, "questions/q0")
    assert "12 trials in runs/questions" in str(run) and "<img" in run._repr_html_()
    assert capfd.readouterr() == ("", "")


def test_a_result_stays_what_it_was_when_its_folder_is_run_again():
    before = worktrial.run(tasks=SUMS, agents=adder())
    after = worktrial.run(tasks=SUMS, agents=adder(2), baseline=before)
    assert before.folder == after.folder and not after.passed
    assert before and not after and not copy.deepcopy(after).gate
    assert after.gate.systems[0].regressions[0].baseline_trial.command is None
    assert [each.trial for each in worktrial.transcripts(before)] == [row.trial for row in before]
    assert {each.score for each in worktrial.transcripts(after.to_pandas())} == {0}
    assert after.gate == worktrial.gate(after, baseline=before)
    assert after.gate.systems[0].difference == -1
    with pytest.raises(AssertionError, match=r"(?s)worse.*questions/q0"):
        after.check()
    assert [s.score for s in worktrial.report([before, after]).systems] == [1, 0]
    assert worktrial.show(before[0]).score == 1
    assert worktrial.diff(before, after).differences
    worktrial.export(before, to="card", out="card")
    assert worktrial.verify("card")
    with pytest.raises(worktrial.InputError, match="two experiments"):
        worktrial.export([before, after], to="card", out="both")
    # The folder has an earlier whole run, which must not take the place of the one that is named.
    assert (
        worktrial.run(tasks=SUMS, agents=adder(2), baseline=after).gate.systems[0].difference == 0
    )


def test_some_rows_or_edited_rows_are_a_source_too():
    run = worktrial.run(tasks=SUMS[:4], agents="oracle")
    assert worktrial.report(run[:3]).systems[0].trials == 3
    for row in run:
        row["score"] = 0.5
    assert worktrial.report(run).systems[0].score == run[0].score == 0.5


def test_every_kind_of_table_gives_the_same_questions():
    rows = [
        {"question": "A tenth?", "answer": 0.1, "choices": None},
        {"question": "A fruit?", "answer": 2.0, "choices": None},
    ]
    frame = pd.DataFrame(rows).astype({"answer": "float32"})
    tables = [
        rows,
        frame,
        frame.set_index("question"),
        pl.DataFrame(rows).cast({"answer": pl.Float32}),
    ]
    plans = [worktrial.run(tasks=each, agents="oracle", dry_run=True) for each in tables]
    assert all(plan.trials == plans[0].trials for plan in plans)
    assert plans[0].first_question["key"] == ["0.1"]
    chosen = pd.DataFrame(
        {"Ask": ["Fruit?"], "choices": [np.array(["Oak", "Pear"])], "answer": "B"}
    )
    plan = worktrial.run(tasks=chosen, agents="oracle", column={"question": "Ask"}, dry_run=True)
    assert "Pear" in plan.first_question["prompt"] and not Path("runs").exists()


def test_a_mended_table_of_answers_is_regraded():
    wrong = [row | {"answer": 0} for row in SUMS[:2]]
    run = worktrial.run(tasks=wrong, agents=adder())
    assert scores(run) == scores(worktrial.regrade(run, all=True)) == {"answer": 0}
    assert scores(worktrial.regrade(run, tasks=SUMS[:2])) == {"answer": 1}


def test_keywords_override_a_file_or_a_dict(files):
    experiment = {"name": "mine", "tasks": Path("q.csv"), "agents": ("oracle",), "repeats": 3}
    questions = "question,answer\n1 + 1,2\n"
    write(files.root, {"q.csv": questions, "sub/q.csv": questions + "2 + 2,4\n"})
    write(files.root, {"sub/mine.yaml": "tasks: q.csv\nagents: oracle\nrepeats: 3"})
    counts = [
        len(worktrial.run(given, dry_run=True, **keys).trials)
        for given in (experiment, "sub/mine.yaml")
        for keys in ({}, {"repeats": np.int64(2), "tasks": "q.csv"})
    ]
    assert counts == [3, 2, 6, 2]
    assert len(worktrial.run("sub/mine.yaml", tasks=[], agents=(), dry_run=True).trials) == 6
    agent = worktrial.AgentSettings(harness="noop")
    assert worktrial.run(experiment, agents=agent, dry_run=True).systems == ["noop"]
    assert worktrial.run(experiment).folder.name == "mine"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"agent": "noop"}, "Did you mean 'agents'"),
        ({"agents": None}, "'agents' is missing"),
        ({"agents": [{"harness": "noop", "nam": "x"}]}, r"agents\[0\].nam: unknown key"),
        ({"agents": 3}, r"agents\[0\]: should be keys"),
        ({"limits": {"tim": "1m"}}, "limits.tim: unknown key. Did you mean 'time'"),
        ({"repeats": 0}, "repeats: "),
        ({"tasks": pd.DataFrame()}, "no rows"),
        ({"tasks": [3]}, "tasks: should be a path"),
        ({"tasks": [{"question": "Why?"}]}, "^The table of questions.*answer"),
        ({"tasks": [*SUMS, {"answer": 1}]}, "^The table of questions, row 13: has no question"),
        ({"tasks": {"question": ["a", "b"]}}, "one dict for each question"),
        ({"only_tasks": []}, "nothing would run"),
        ({"fail_under": "80%"}, "should be a number"),
        ({"margin": 0.1}, "needs something to compare with"),
        ({"fail_under": 80}, "from 0 to 1"),
    ],
)
def test_bad_input_starts_nothing(keys, words):
    with pytest.raises(worktrial.InputError, match=words):
        worktrial.run(**{"tasks": SUMS, "agents": "noop"} | keys)
    assert not Path("runs").exists()


def test_a_missing_trial_never_passes(project, caplog):
    project.script_task("raise SystemExit(1)")
    run = worktrial.run(tasks="tasks", agents="oracle", save_baseline="base.json")
    assert not run.passed and not Path("base.json").exists()
    assert "1 of 1 trial missing" in caplog.text and "grader fault" in run.failures[0]


def test_it_runs_within_an_event_loop_and_in_threads():
    def run(out):
        return scores(worktrial.run(tasks=SUMS[:2], agents="oracle", out=out))

    async def within():
        return run("a"), scores(await worktrial.arun(tasks=SUMS[:2], agents="oracle", out="b"))

    with ThreadPoolExecutor() as threads:
        assert [*threads.map(run, "cd"), *asyncio.run(within())] == [{"oracle": 1}] * 4


def stalling(folder):
    """It answers the first two questions, and the rest only once there is a file `go`."""

    def answer(turn):
        calls = Path(folder, "calls")
        with calls.open("a") as file:
            print(os.getpid(), file=file)
        while len(calls.read_text().split()) > 2 and not Path(folder, "go").is_dir():
            time.sleep(0.05)
        return adder()(turn)

    return answer


def calls(files):
    return (files.root / "calls").read_text().split() if (files.root / "calls").exists() else []


@pytest.mark.real
@pytest.mark.suite("engine/python")
def test_a_cancelled_run_leaves_nothing_running_and_resumes(files):
    keys = {"tasks": SUMS[:4], "agents": stalling(str(files.root)), "concurrency": 1}

    async def cancel():
        task = asyncio.create_task(worktrial.arun(**keys))
        while len(calls(files)) < 3:  # The caller's loop goes on meanwhile.
            assert not task.done(), task.result()
            await asyncio.sleep(0.02)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert not Path("/proc", calls(files)[-1]).exists()
    assert [row.score for row in worktrial.trials("runs/questions")].count(1) == 2
    (files.root / "go").mkdir()
    assert [row.score for row in worktrial.run(**keys)] == [1] * 4
    assert len(calls(files)) == 5


SCRIPT = """\
import pathlib, time, worktrial

def answer(turn):
    pathlib.Path("started").mkdir()
    time.sleep(600)

worktrial.run(tasks=[{"question": "1 + 1", "answer": 2}], agents=answer, progress=True)
"""


@pytest.mark.real
@pytest.mark.suite("engine/python")
def test_ctrl_c_in_a_script_scores_nothing_and_says_how_to_resume(files):
    write(files.root, {"script.py": SCRIPT})
    with subprocess.Popen(
        [sys.executable, "script.py"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as script:
        wait_until(lambda: (files.root / "started").exists() or script.poll() is not None)
        os.killpg(script.pid, signal.SIGINT)  # As a terminal does.
        told = script.communicate(timeout=60)[1]
    assert "1 trial in runs/questions: 1 to run" in told and "The same call resumes" in told
    assert [row.status for row in worktrial.trials("runs/questions")] == ["pending"]


@pytest.mark.real
@pytest.mark.suite("engine/python")
def test_tasks_are_written_checked_locked_and_run_again(project, monkeypatch):
    monkeypatch.setenv("WORKTRIAL_PASSWORD", "a made-up password")
    assert worktrial.task.new("fresh").checks
    assert worktrial.task.lock("fresh") == [project.root / "fresh"]
    assert worktrial.task.unlock("fresh") == [project.root / "fresh"]
    run = worktrial.run(tasks="fresh", agents="oracle").check()
    assert worktrial.reproduce(run).agrees
    assert not worktrial.task.check([{"question": "Why?"}]).ok


@pytest.mark.real
@pytest.mark.suite("engine/python")
def test_the_demo_and_the_machine(project):
    assert len(scores(run := worktrial.demo().check())) == 4
    assert "ok" in {finding.status for finding in worktrial.doctor()}
    assert list(worktrial.clean(run)) == ["removed"] and worktrial.verify(run)
