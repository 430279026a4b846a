"""Question sets, and the `model` harness."""

import asyncio
import json

import pytest
from support import by, scores, write
from support.checks import workbook
from support.model_server import error

from worktrial.contrib.questions.file import read_questions
from worktrial.core.errors import InputError

CSV = """\
id,question,answer,A,B,tolerance,topic
q1,Capital of Switzerland?,Bern,Oslo,Bern,,places
q2,Half of 2.5?,1.25,,,0.01,sums
q3,Who is Zoë?,A friend,,,,people
"""
ROWS = [
    {"id": "q1", "question": "Capital of Switzerland?", "choices": ["Oslo", "Bern"], "answer": "B"},
    {"id": "q2", "input": "Half of 2.5?", "target": 1.25, "tolerance": 0.01},
    {"id": "q3", "Question": "Who is Zoë?", "answer": ["A friend"], "metadata": {"topic": "x"}},
]
FORMS = {
    "a.csv": CSV,
    "bom.csv": "\ufeffQuiz\r\n\r\n" + CSV.replace("\n", "\r\n").replace("question", "Question"),
    "german.csv": CSV.replace(",", ";")
    .replace("1.25", "1,25")
    .replace("0.01", "0,01")
    .encode("cp1252"),
    "a.tsv": CSV.replace(",", "\t").encode("utf-16"),
    "a.xlsx": workbook(Notes=[["hello"]], Quiz=[line.split(",") for line in CSV.splitlines()]),
    "a.jsonl": "\n\n".join(map(json.dumps, ROWS)),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_holds_the_same_questions(tmp_path, name):
    questions = read_questions(write(tmp_path, FORMS) / name)
    assert [(q.id, q.text, q.grade, q.answers, q.choices, q.tolerances) for q in questions] == [
        ("q1", "Capital of Switzerland?", "choice", ["B"], ["Oslo", "Bern"], {}),
        ("q2", "Half of 2.5?", "numeric", ["1.25"], [], {"tolerance": 0.01}),
        ("q3", "Who is Zoë?", "exact", ["A friend"], [], {}),
    ]
    assert "topic" in questions[2].labels


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", "frage,answer\na,b", "has no column 'question'"),
        ("q.csv", "question,answer\na,b\nc,", "q.csv:3: has no answer"),
        ("q.csv", "question,answer\na, b,c\nd,e\nf,g", "more cells than columns in line 2"),
        ("q.csv", 'question,answer\na,"1,234"', "could group thousands"),
        ("q.csv", "question,answer,choices\na,1,x|y", "could count from 0 or from 1"),
        ("q.csv", "question,answer,choices\na,A,O|A", "could be (A) or (B)"),
        ("q.csv", "question,answer,A,B,C,D\na,A,w,x,,z", "none left empty"),
        ("q.csv", "question,answer,grade\na,b,numric", "Did you mean 'numeric'"),
        ("q.csv", "id,question,answer\n1,a,b\n1,c,d", "line 2 has the id '1' too"),
        ("q.csv", "question,answer\n", "should hold from 1"),
        ("q.jsonl", '[{"question": "a"}]', "should look like"),
        ("q.jsonl", '{"question": "a", "answer": "b"}\n{"question"', "line 2 is not JSON"),
        ("q.jsonl", '{"question": [{"role": "user"}], "answer": "b"}', "should be text"),
        ("q.xlsx", "question,answer", "is not an xlsx workbook"),
    ],
)
def test_a_bad_question_file(tmp_path, name, content, message):
    with pytest.raises(InputError) as refusal:
        read_questions(write(tmp_path, {name: content}) / name)
    assert message in str(refusal.value)


@pytest.fixture
def quiz(files, server):
    """With no PATH, so that no sandbox could start."""
    files.env |= {"TEST_KEY": "sk-made-up-but-real-to-this-server-7741", "PATH": ""}
    write(files.root, {"quiz.csv": CSV})
    server.follow([{"say": "Surely.\nANSWER: B", "usage": {"input": 100, "output": 10}}])
    return files


def ask(project, server, model="openai/m", status=0, agent=(), **settings):
    asker = {"harness": "model", "price": {"input": 1, "output": 1}, **server.settings(model)}
    return project.run(asker | dict(agent), tasks=["quiz.csv"], status=status, **settings)


@pytest.mark.parametrize(
    ("model", "api"),
    [
        ("openai/m", "chat"),
        ("openai/m", "responses"),
        ("anthropic/m", "messages"),
        ("google/m", "gemini"),
    ],
)
def test_a_model_is_asked_directly_with_no_sandbox(quiz, server, model, api):
    settings = {"system": "Be brief.", "temperature": 0, "max_output_tokens": 77, "effort": "low"}
    rows = by("task", ask(quiz, server, model, agent={"api": api, "settings": settings}))
    assert [rows[f"quiz/q{n}"]["score"] for n in (1, 2, 3)] == [1, 0, 0]
    first = rows["quiz/q1"]
    assert (first["tokens"], first["sandbox"], first["labels"]) == (
        110,
        "none",
        {"topic": "places"},
    )
    steps = quiz.show(first)["trajectory"]["steps"]
    assert [step["source"] for step in steps] == ["system", "user", "agent"]
    assert "A) Oslo\nB) Bern" in steps[1]["message"]
    for sent in (b'"temperature": 0', b": 77", b'"low"'):
        assert sent in server.requests[0][2]


def test_a_new_question_runs_alone_and_a_mended_answer_is_only_regraded(quiz, server):
    write(quiz.root, {"quiz.csv": "question,answer\nSecond letter?,C\n"})
    assert [row["score"] for row in ask(quiz, server)] == [0]
    write(quiz.root, {"quiz.csv": "question,answer\nSecond letter?,B\n"})
    quiz.cli("regrade", quiz.out)
    assert [row["score"] for row in quiz.trials()] == [1]
    write(quiz.root, {"quiz.csv": "question,answer\nFirst letter?,A\nSecond letter?,B\n"})
    assert [row["score"] for row in quiz.run()] == [0, 1]
    assert len(server.requests) == 2


@pytest.mark.parametrize("trouble", [error(503, headers={"x-should-retry": "false"}), error(400)])
def test_no_reply_is_a_fault_and_never_a_0(quiz, server, trouble):
    server.always = trouble
    assert {row["fault"] for row in ask(quiz, server, status=1, retries=0)} == {"model_api"}


def test_the_time_limit_and_the_budget_hold(quiz, server):
    rows = ask(quiz, server, status=1, budget_usd=0.0001, concurrency=1)
    assert sorted(row["status"] for row in rows) == ["graded", "pending", "pending"]
    server.always = lambda request: asyncio.sleep(30)
    rows = ask(quiz, server, status=1, limits={"time": 0.3}, retries=0)
    assert all("was silent" in row["fault_message"] for row in rows)


def test_agents_answer_questions_too_and_a_model_does_no_other_work(project, server):
    write(project.root, {"quiz.csv": CSV})
    rows = project.run("oracle", "noop", tasks=["quiz.csv"], flags=["--only-task", "quiz/q1"])
    assert scores(rows) == {"oracle": 1, "noop": 0}
    refusal = project.cli("run", "--tasks", "builtin:demo", "--agent", "model:openai/m", status=2)
    assert "Use builtin:openai/m" in refusal.stderr


def test_a_question_graded_by_a_judge(quiz, server):
    write(quiz.root, {"quiz.csv": "question,answer,grade\nWhy?,Because,judge\n"})
    verdict = {"conversations": [{"turns": [{"say": '{"criteria": [{"met": true}]}'}]}]}
    write(quiz.root, {"judge.yaml": json.dumps(verdict)})
    [row] = ask(quiz, server, judge={"model": "scripted/j", "script": "judge.yaml"})
    assert (row["score"], row["deterministic"]) == (1, False)
