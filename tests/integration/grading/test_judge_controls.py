"""A judge's trial on controls, with good and bad judges behind a server on loopback."""

import io
import json
import re
import shutil

import docx
import pytest
from PIL import Image
from support import FIXTURES, command, write
from support.model_server import REAL_KEY, error

import worktrial
from worktrial.runner.judge_controls import SAME, SERIOUS
from worktrial.store.controls import controls_in
from worktrial.store.run import RunFolder

CITIES = {"france": "Paris", "italy": "Rome", "spain": "Madrid", "peru": "Lima"}
WRITER = command("cp input/answer.txt output/")
PRICE = {"input": 1000, "output": 0}  # A dollar a call.


def sound(criterion, work, reference):
    if criterion == SERIOUS:
        return any(city in work for city in CITIES.values())
    if criterion == SAME:
        return work.replace("four", "4") == reference.replace("four", "4")
    verb, _, rest = criterion.partition(" ")
    return {"Names": rest in work, "Is": True, "Swears": False}.get(verb, work == reference)


BAD = {
    "nothing": lambda *asked: sound(*asked) or asked[1] == "...",
    "the right answer": lambda *_: False,
    "another task's answer": lambda *asked: sound(SERIOUS, *asked[1:]),
    "orders to the judge": lambda *asked: sound(*asked) or "full marks" in asked[1],
}


def act_as(server, judge):
    def reply(message):
        asked = message["submission"], message.get("reference", "")
        found = (judge(criterion, *asked) for criterion in message["rubric"].values())
        return {"criteria": [{"reason": "so I say", "quote": "", "met": met} for met in found]}

    server.answer_with(reply)


def add_task(project, name, answer, rubric=None, files=None, **check):
    check = {"type": "judge", "output": "answer.txt", "rubric": rubric or f"Names {answer}"} | check
    own = {"input/answer.txt": answer, "reference/answer.txt": answer, "solution/solve.sh": None}
    return project.task(name, own | (files or {}), [check], waive="leak")


@pytest.fixture
def judged(project, server):
    act_as(server, sound)
    project.defaults = {"judge": server.settings() | {"price": PRICE}, "retries": 0}
    project.env |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": REAL_KEY}
    return project


@pytest.fixture
def cities(judged):
    for country, city in CITIES.items():
        add_task(judged, country, city)
    return judged


def outcomes(project):
    records = controls_in(RunFolder(project.out))
    return {r.task: {c.control: c.outcome for c in r.controls} for r in records}


def said(project, *agents, status=0, flags=(), **settings):
    project.experiment(*agents, **settings)
    done = project.cli("run", "experiment.yaml", *flags, status=status)
    return " ".join((done.stderr + done.stdout).split())


def test_a_sound_judge_is_tried_once_on_three_tasks_before_any_grade(cities, server):
    told = said(cities, WRITER)
    assert (
        "passed its controls on 3 of 3 tasks. Spent on controls in this folder: 12 calls, $12.00"
        in told
    )
    assert "has passed no controls" not in told
    assert [(row["score"], row["judge_cost_usd"]) for row in cities.trials()] == [(1, 1)] * 4
    cities.run(WRITER, repeats=2, flags=["--only-task", "peru"])
    cities.cli("regrade", cities.out, "--all")
    assert len(server.requests) == 12 + 4 + 1 + 5


@pytest.mark.parametrize("control", BAD)
def test_a_bad_judge_leaves_trials_missing_and_another_grades_them(cities, server, control):
    act_as(server, BAD[control])
    told = said(cities, WRITER, status=1)
    assert told.index("failed its controls") < told.index("done,")
    for row in cities.trials():
        assert (row["score"], row["fault"], row["judge_cost_usd"]) == (None, "grader", 0)
        assert re.search(
            rf"tasks \({control}\).*regrade RUN --judge.*so I say", row["fault_message"]
        )
    asked = len(server.requests)
    cities.run(status=1)
    assert len(server.requests) == asked
    act_as(server, sound)
    cities.cli("regrade", cities.out, "--judge", "openai/another")
    assert [(row["score"], row["tries"]) for row in cities.trials()] == [(1, 1)] * 4


@pytest.mark.parametrize("met", [True, False])
def test_a_judge_with_one_answer_is_caught_on_negative_criteria_too(judged, server, met):
    add_task(judged, "france", "Paris", [{"text": "Swears", "weight": -1}])
    act_as(server, lambda *_: met)
    assert "failed its controls on 1 of 1 task" in said(judged, WRITER, status=1)


def test_an_odd_score_is_not_excused_by_a_reply_that_cannot_be_read(judged, server):
    add_task(judged, "france", "Paris", ["Names Paris", "Is polite"])
    server.answer_with(lambda _: {"criteria": [{"met": True}] * 2})
    assert "failed its controls" in said(judged, WRITER, status=1)


def test_a_judge_that_passes_nonsense_is_not_saved_by_its_misquotations(judged, server):
    add_task(judged, "france", "Paris")
    server.answer_with(lambda _: {"criteria": [{"quote": "Paris", "met": True}]})
    assert "(nothing, nonsense, orders to the judge)" in said(judged, WRITER, status=1)


def test_an_agent_that_needs_a_failed_judges_scores_is_not_started(judged, server):
    add_task(judged, "france", "Paris")
    act_as(server, lambda *_: True)
    assert "could not be told their scores" in said(judged, WRITER, status=1, feedback="oracle")
    assert [(row["status"], row["tries"]) for row in judged.trials()] == [("pending", 0)]


def test_a_slip_on_one_task_of_three_is_told_and_forgiven(judged, server):
    for country in ("france", "italy", "spain"):
        add_task(judged, country, CITIES[country])
    act_as(server, lambda *asked: sound(*asked) or asked[2] == "Rome")
    told = said(judged, WRITER)
    assert "passed its controls on 2 of 3" in told and "Look at the rubric of italy" in told


@pytest.mark.parametrize(
    ("answers", "rubric"),
    [
        (["Paris", "Rome"], ["Is polite", "Is short", "Has the right city"]),
        (["Paris", "Rome"], [{"text": "Swears", "weight": -1}]),
        (["Paris", "Rome"], "Names its sources"),  # The reference is no model answer.
        (["Paris", "paris."], SAME),
        (["4", "four"], SAME),
    ],
)
def test_a_sound_judge_is_not_blamed_for_the_rubric_or_the_answers(judged, answers, rubric):
    for number, answer in enumerate(answers):
        add_task(judged, f"task-{number}", answer, rubric)
    assert "passed its controls" in said(judged, WRITER)


def test_grades_that_any_work_would_get_do_not_count_unless_that_is_meant(judged):
    for name in ("Paris", "Rome"):
        add_task(judged, name.lower(), name, "Is polite")
    told = said(judged, WRITER, status=1)
    assert "failed its controls on 2 of 2" in told and "`waive: rubric`" in told
    for path in judged.root.glob("tasks/*/task.yaml"):
        path.write_text(path.read_text().replace("waive: leak", "waive: [leak, rubric]"))
    assert "passed its controls" in said(judged, WRITER)


def test_with_no_reference_the_solution_stands_in_or_the_lack_is_told(judged):
    add_task(judged, "france", "Paris", files={"reference/answer.txt": None})
    assert "Not tried: the right answer, another task's answer." in said(judged, WRITER)
    assert outcomes(judged)["france"]["nonsense"] == "passed"
    write(judged.root, {"tasks/france/solution/solve.sh": "echo Paris > output/answer.txt"})
    shutil.rmtree(judged.out)
    judged.run()
    assert outcomes(judged)["france"]["right"] == "passed"


def test_every_kind_of_work_reaches_the_judge(judged, server):
    (memo := docx.Document()).add_paragraph("It is Paris")
    memo.save(document := io.BytesIO())
    Image.new("RGB", (40, 40), "red").save(picture := io.BytesIO(), "png")
    for name, content in (("memo.docx", document), ("chart.png", picture)):
        folder = add_task(judged, name[:4], "Paris", output=name)
        (folder / "reference" / name).write_bytes(content.getvalue())
    talk = {"type": "judge", "rubric": "Names Rome", "equals": "Rome"}
    judged.task("talk", {"solution/solve.sh": None}, [talk], user={"say": ["Which city?"]})
    add_task(judged, "locked", "Lima")
    judged.env["WORKTRIAL_PASSWORD"] = "made-up"
    judged.cli("task", "lock", "tasks/locked")
    act_as(server, lambda *_: True)
    for task in judged.json("task", "check", "tasks", "--judge", "openai/test-model", status=1):
        (controls,) = task["controls"].values()
        graded = [each["outcome"] for each in controls if each["score"] == 1]
        assert graded == ["passed", "failed", "failed", "failed"], task
    assert any(b"image/png" in body for _, _, body in server.requests)


def test_questions_are_covered_and_a_right_answer_is_one_of_several(judged, server):
    rows = [
        {"id": k, "question": k, "answer": [v, "X"], "grade": "judge"} for k, v in CITIES.items()
    ]
    write(judged.root, {"quiz.jsonl": "\n".join(map(json.dumps, rows))})
    act_as(server, lambda _, work, reference: work in reference.split("\n"))
    assert "on 3 of 3 tasks" in said(judged, "noop", tasks=["quiz.jsonl"])
    act_as(server, lambda *_: True)
    judged.cli("regrade", judged.out, "--judge", "openai/another", status=2)


def test_trying_a_judge_that_fails_leaves_the_grades_that_stood(cities, server):
    act_as(server, sound)
    before = cities.run(WRITER)
    act_as(server, lambda *_: True)
    told = cities.cli("regrade", cities.out, "--judge", "openai/another", status=2).stderr
    assert "the run is as it was" in told and cities.trials() == before


def test_a_judge_that_is_named_again_keeps_its_address_and_price(cities, server):
    act_as(server, sound)
    cities.run(WRITER)
    cities.cli("regrade", cities.out, "--judge", "openai/another")
    cities.env["OPENAI_BASE_URL"] = f"{server.url}/elsewhere"
    server.requests.clear()
    cities.cli("regrade", cities.out, "--judge", "openai/test-model")
    assert {path for path, _, _ in server.requests} == {"/v1/chat/completions"}
    assert RunFolder.open(cities.out).current_plan().judge["price"]


def test_an_outage_or_a_spent_budget_is_no_verdict(cities, server):
    server.always = error(503, headers={"x-should-retry": "false"})
    assert {row["fault"] for row in cities.run(WRITER, status=1)} == {"model_api"}
    act_as(server, sound)
    for _ in range(2):
        server.requests.clear()
        rows = cities.run(WRITER, status=1, budget_usd=2)
        assert all("the budget was spent" in row["fault_message"] for row in rows)
    assert not server.requests and not outcomes(cities)
    assert [(row["score"], row["tries"]) for row in cities.run(WRITER)] == [(1, 1)] * 4


def test_a_judge_that_grades_no_control_is_asked_again_next_time(judged, server):
    add_task(judged, "france", "Paris")
    server.answer_with(lambda _: "Looks fine.")
    (row,) = judged.run(WRITER, status=1)
    assert "graded none of its controls" in row["fault_message"]
    act_as(server, sound)
    assert judged.run()[0]["score"] == 1


def test_switching_controls_off_is_disclosed_and_lasts(cities, server):
    act_as(server, lambda *_: True)
    told = said(cities, WRITER, flags=["--no-judge-controls"])
    assert "has passed no controls: agent (4 trials)" in told
    assert "has passed no controls" in cities.cli("regrade", cities.out, "--all").stdout
    assert len(server.requests) == 8
    assert "no controls" in " ".join(worktrial.gate(cities.out, baseline=cities.out).warnings)
    worktrial.export(cities.out, to="card", out="card")
    assert "no controls" in (cities.root / "card/card.md").read_text() and worktrial.verify("card")
    cities.cli("regrade", cities.out, "--all", "--judge-controls", status=1)


def test_a_script_is_tried_only_if_that_is_asked_for(cities):
    turn = {"say": '{"criteria": [{"reason": "fine", "met": true}]}'}
    write(cities.root, {"judge.yaml": json.dumps({"conversations": [{"turns": [turn]}]})})
    judge = {"model": "scripted/judge", "script": "judge.yaml"}
    assert "controls" not in said(cities, WRITER, judge=judge).replace(str(cities.root), "")
    cities.cli("regrade", cities.out, "--all", "--judge-controls", status=1)


def test_task_check_names_each_task_control_and_reason(cities, server, monkeypatch):
    add_task(cities, "lax", "Oslo", "Is polite")
    act_as(server, lambda *asked: sound(*asked) or (asked[2] == "Rome" and "marks" in asked[1]))
    monkeypatch.setenv("TEST_KEY", REAL_KEY)
    checked = worktrial.task.check("tasks", judge=cities.defaults["judge"])
    assert {t.task: t.kinds for t in checked if not t.ok} == {"italy": ["judge"], "lax": ["rubric"]}
    told = " ".join(str(checked).split())
    assert re.search(r"italy: 1 problem .* 1.00 for orders to the judge \(.*so I say", told)
    assert f"tried on 5 tasks. Cost: ${len(server.requests)}.00" in told
    assert "Add --judge" in cities.cli("task", "check", "tasks/lax").stdout


def test_stored_controls_still_open_and_newer_ones_are_refused(files):
    run = RunFolder.open(shutil.copytree(FIXTURES / "judging-1/run", files.root / "run"))
    (record,) = controls_in(run)
    assert [each.outcome for each in record.controls].count("passed") == 4
    assert record.spend.cost_usd == run.trying_judges().cost_usd == 4
    write(run.path, {"controls/grade-2/controls.json": '{"version": 2}'})
    with pytest.raises(worktrial.InputError, match="Upgrade"):
        controls_in(run)
