"""`evaluator run --agent`, on scripted candidates and in real sandboxes."""

import asyncio
import json
import shutil

import pytest
import yaml
from support import SOLVE, by, command, wait_until, write
from support.model_server import error
from system.evaluators.studies import ANSWER_USD, candidate, pupil, sums

import worktrial
from worktrial.contrib.evaluators.cli.printing import gate
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.results.index import index_of

LEVELS, BUDGET = range(1, 25), 6
RUN = ("evaluator", "run", "small", "agents.yaml", "--out", "live")


def build(project, *flags, tasks="quiz.jsonl"):
    rows = (
        f"past-{skill},quiz/q{level},{int(level <= skill)},{ANSWER_USD}\n"
        for skill in range(2, 24, 3)
        for level in LEVELS
    )
    table = "system,task,score,cost_usd\n" + "".join(rows)
    write(project.root, {"past.csv": table, "quiz.jsonl": sums(LEVELS)})
    flags = [*(flags or ("--budget", BUDGET)), *(("--tasks", tasks) if tasks else ())]
    project.cli("evaluator", "build", "past.csv", "--out", "small", "--override", "a test", *flags)


def enter(project, server, skills, **settings):
    server.always = pupil
    agents = [candidate(server, f"new-{skill}", skill) for skill in skills]
    write(project.root, {"agents.yaml": yaml.safe_dump({"agents": agents, **settings})})


def used(system):
    return [each["task"] for each in system["tasks_used"]]


def trials(project):
    return list(index_of(project.root / "live").trials.results())


def test_a_live_system_gets_what_its_replay_would_and_is_not_run_twice(project, server):
    build(project)
    enter(project, server, [4, 19])
    live = by("system", project.json(*RUN, "-j", 1)["systems"])
    rows = (f"new-{s},quiz/q{level},{int(level <= s)}\n" for s in (4, 19) for level in LEVELS)
    write(project.root, {"whole.csv": "system,task,score\n" + "".join(rows)})
    for replayed in project.json("evaluator", "run", "small", "--replay", "whole.csv")["systems"]:
        for key in ("score", "score_interval", "tasks_used"):
            assert live[replayed["system"]][key] == replayed[key]
    assert set(used(live["new-4"])) != set(used(live["new-19"]))  # It adapted.
    assert live["new-4"]["cost_usd"] == pytest.approx(BUDGET * ANSWER_USD)
    # The run is an ordinary one, and what was never asked is not missing from it.
    assert [trial.status for trial in trials(project)] == ["graded"] * 2 * BUDGET

    del project.env["TEST_KEY"]
    again = by("system", project.json(*RUN)["systems"])
    assert [again[name]["score"] for name in live] == [live[name]["score"] for name in live]
    assert len(server.requests) == 2 * BUDGET
    gated = project.cli(*RUN, "--fail-under", 0.5, status=3).stderr
    assert "new-4 is predicted" in gated and "new-19 is predicted" not in gated
    project.cli(*RUN, "--fail-under", 0.5, "--only-agent", "new-19")
    assert "no fair sample" in str(worktrial.report(project.root / "live")["warnings"])
    project.cli("evaluator", "run", "small", "--replay", "whole.csv", "--fail-under", 0.5, status=3)


def test_nobody_passes_the_gate_by_answering_fewer_tasks():
    told = {"system": "a", "score": 0.7, "score_interval": (0.3, 0.9), "tasks_used": []}
    for coverage, status in ((1, 0), (0.2, 3)):
        system = SystemScore.model_construct(**told, tasks_planned=5, coverage=coverage)
        assert gate([system], 0.6) == status


@pytest.mark.real
def test_a_dry_run_says_what_is_left_and_spends_nothing(project, server):
    build(project)
    enter(project, server, [4, 19], budget_usd=5)

    def left():
        systems = project.json(*RUN, "--dry-run")["systems"]
        return [(s["system"], s["tasks_answered"], s["tasks_left"]) for s in systems]

    assert left() == [("new-4", 0, BUDGET), ("new-19", 0, BUDGET)]
    assert not server.requests and not (project.root / "live").exists()
    project.cli(*RUN, "--only-agent", "new-4")
    assert left() == [("new-4", BUDGET, 0), ("new-19", 0, BUDGET)]
    del project.env["TEST_KEY"]
    told = project.cli(*RUN, "--dry-run", "--system-usd", 2)
    assert "stops at $2.00 for each system and $5.00 for the run folder" in told.stdout
    assert "It cannot start yet: new-19 needs an API key" in told.stderr
    assert len(server.requests) == BUDGET


@pytest.mark.real
def test_several_trials_are_in_flight_and_the_budget_in_tasks_holds(project, server):
    build(project)
    enter(project, server, [10])
    arrived, together = [], asyncio.Event()

    async def when_three_have_come(request):
        arrived.append(request)
        if len(arrived) == 3:
            together.set()
        await together.wait()
        return await pupil(request)

    server.always = when_three_have_come
    (system,) = project.json(*RUN, "-j", 3)["systems"]
    assert len(set(used(system))) == len(arrived) == BUDGET and system["coverage"] == 1


@pytest.mark.real
def test_each_system_keeps_to_its_dollars_and_a_missing_trial_is_no_zero(project, server):
    build(project, "--system-usd", 6.5 * ANSWER_USD)
    enter(project, server, [10])
    dear = candidate(server, "dear", 10, price={"input": 0, "output": 20})
    agents = [candidate(server, "cheap", 11), dear]
    write(project.root, {"agents.yaml": yaml.safe_dump({"agents": agents})})
    server.mishaps = [error(400, "prompt is too long")]
    found = by("system", project.json(*RUN, "-j", 1, status=1)["systems"])
    assert (len(used(found["cheap"])), len(found["cheap"]["tasks_missing"])) == (6, 1)
    assert len(used(found["dear"])) == 3 and found["dear"]["out_of_budget"]
    assert max(system["cost_usd"] for system in found.values()) <= 6.5 * ANSWER_USD


@pytest.mark.real
def test_what_cannot_be_measured_is_refused_before_any_call(project, server):
    build(project)
    enter(project, server, [10])

    def refusal(*arguments):
        return project.cli(*arguments, status=2).stderr

    assert "either agents to run" in refusal(*RUN, "--replay", "past.csv")
    for flag in (["--sandbox", "local"], ["-j", 2], ["--dry-run"], ["--out", "live"]):
        assert "is for live agents" in refusal(*RUN[:3], "--replay", "past.csv", *flag)
    assert "amount above 0" in refusal(*RUN, "--system-usd", 0)
    write(project.root, {"quiz.jsonl": sums(LEVELS).replace('"answer": 23', '"answer": 24')})
    assert "quiz/q1: changed since the evaluator was frozen" in refusal(*RUN)
    write(project.root, {"quiz.jsonl": sums(LEVELS[1:])})
    assert "lacks 1 of the evaluator's 24 tasks: quiz/q1" in refusal(*RUN)
    assert not server.requests and not (project.root / "live").exists()


@pytest.mark.real
def test_an_evaluator_of_a_bare_table_is_told_where_its_tasks_are(project, server):
    build(project, tasks=None)
    oracle = ("evaluator", "run", "small", "--agent", "oracle")
    assert "Say where, with --tasks" in project.cli(*oracle, status=2).stderr
    write(project.root, {"some/quiz.jsonl": sums(LEVELS[::2])})
    done = project.cli(*oracle, "--tasks", "some/quiz.jsonl", "--json")
    (system,) = json.loads(done.stdout)["systems"]
    assert "lacks 12 of the evaluator's 24 tasks" in done.stderr
    assert len(used(system)) == BUDGET and all(int(task[6:]) % 2 for task in used(system))

    project.cli("run", "--tasks", "some/quiz.jsonl", "--agent", "noop", "--out", "other")
    told = project.cli(*oracle, "--tasks", "quiz.jsonl", "--out", "other", status=2).stderr
    assert "this evaluator did not choose" in told


@pytest.mark.real
def test_a_system_that_only_faults_is_given_up_and_measured_once_mended(project, server):
    build(project)
    enter(project, server, [10])
    server.always = error(400, "prompt is too long")
    (system,) = project.json(*RUN, "-j", 1, status=1)["systems"]
    assert system["score"] is None and len(server.requests) == BUDGET
    server.always = pupil
    assert project.json(*RUN)["systems"][0]["coverage"] == 1


@pytest.mark.real
def test_a_killed_run_resumes_with_the_tasks_that_it_had_begun(project, server):
    build(project)
    enter(project, server, [10])

    async def hang(request):
        await asyncio.Future()

    server.mishaps = [pupil, pupil, pupil, hang, hang]
    running = project.start(*RUN, "-j", 2)
    try:
        wait_until(lambda: not server.mishaps, 120)
    finally:
        running.kill()
        running.communicate()
    assert project.json(*RUN)["systems"][0]["coverage"] == 1
    assert sorted(trial.tries for trial in trials(project)) == [1, 1, 1, 1, 2, 2]
    assert len({body for _, _, body in server.requests}) == BUDGET


@pytest.mark.real
def test_from_a_run_to_an_evaluator_to_a_new_agent_in_sandboxes(project):
    for level in range(1, 5):
        project.task(f"level-{level}", {"input/level": str(level)})

    def agent(skill):
        return command(f"[ $(cat input/level) -gt {skill} ] || {SOLVE}", f"skill-{skill}")

    project.run(*map(agent, (0, 1, 3, 4)), limits={"time": "7m"})
    project.cli(
        *("evaluator", "build", project.out, "--budget", 3, "--out", "small"),
        *("--override", "a test"),
    )
    write(project.root, {"agents.yaml": yaml.safe_dump({"agents": ["oracle", agent(2), "noop"]})})
    ranked = project.json(*RUN)["systems"]
    assert [(s["system"], len(used(s))) for s in ranked] == [
        (name, 3) for name in ("oracle", "skill-2", "noop")
    ]
    assert {trial.limits["time"] for trial in trials(project)} == {420}  # The frozen limit.

    shutil.move(project.root / "tasks", project.root / "moved")
    assert "no such folder" in project.cli(*RUN, status=2).stderr
    assert project.json(*RUN, "--tasks", "moved")["systems"][1]["score"] == ranked[1]["score"]
