"""A server and models that we did not write, with no script. They show plumbing, not ability.

The first run downloads llama-server and two SmolLM2 models into worktrial's cache.
"""

import asyncio
import json
import socket

import pytest
from support import FIXTURES, by, command, processes, write
from support.judging import chart_png, hand_in
from system.builtin_agent.helpers import trajectory
from system.engine.real_model.llama import CONTEXT, PROVIDERS, QUESTIONS, recorded

from worktrial.core.errors import InputError
from worktrial.runner import demo
from worktrial.runner.llama.install import LARGE, SMALL
from worktrial.runner.progress import Progress

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("llama")]


def test_the_converted_model_is_the_published_one(start):
    """The ids and the chance are what tokenizers and transformers give for the download."""
    llama = start(SMALL)
    ids = [
        39614,
        83,
        4593,
        216,
        33,
        34,
        35,
        30,
        38,
        24927,
        8866,
        753,
        17097,
        247,
        126,
        16736,
        122,
        2,
    ]
    assert llama.post("/tokenize", content="Écris 123.6 €\n\n  def 東京<|im_end|>")["tokens"] == ids
    question = {"role": "user", "content": "What is the capital of Japan?"}
    reply = llama.post(
        "/v1/chat/completions", messages=[question], temperature=0, max_tokens=7, logprobs=True
    )
    (choice,) = reply["choices"]
    assert choice["logprobs"]["content"][0]["logprob"] == pytest.approx(-0.213, abs=0.1)
    assert "Tokyo" in choice["message"]["content"]


@pytest.mark.parametrize("api", PROVIDERS)
def test_it_answers_questions_and_every_token_is_counted(files, start, api):
    llama = start(SMALL)
    write(files.root, {"quiz.csv": QUESTIONS})
    agent = {"harness": "model", "price": {"input": 1, "output": 10}, **llama.model(api)}
    rows = files.run(agent, tasks=["quiz.csv"])
    assert {row["task"]: row["score"] for row in rows} == {"quiz/right": 1, "quiz/wrong": 0}
    assert not any(row["scripted"] or row["estimated"] for row in rows)
    own = llama.counts()
    assert recorded(files) == own
    assert 0 < own["uncached"] < own["tokens"] - own["output"]  # The questions begin alike.
    assert sum(row["tokens"] for row in rows) == own["tokens"]
    bill = (own["tokens"] + 9 * own["output"]) / 1e6
    assert sum(row["cost_usd"] for row in rows) == pytest.approx(bill)


def test_a_question_too_long_for_it_is_missing_and_a_cut_answer_is_flagged(files, start):
    llama = start(SMALL)
    questions = f"id,question,answer\nlong,Is {'very ' * CONTEXT}long?,yes\nshort,Why rain?,7\n"
    write(files.root, {"quiz.csv": questions})
    agents = [
        {"harness": "model", "name": api, **llama.model(api, max_output_tokens=2)}
        for api in PROVIDERS
    ]
    rows = files.run(*agents, tasks=["quiz.csv"], status=1)
    for api in PROVIDERS:
        own = by("task", (row for row in rows if row["system"] == api))
        long, short = own["quiz/long"], own["quiz/short"]
        assert (long["score"], long["tokens"]) == (None, 0)
        assert "context size" in json.dumps(files.show(long))
        assert (short["score"], short["output_tokens"]) == (0, 2)
        assert short["cut_off"]
    assert sum(row["tokens"] for row in rows) == llama.counts()["tokens"]


def test_it_drives_builtin_in_a_sandbox(project, start):
    llama = start(LARGE, "--chat-template-file", FIXTURES / "smollm2-tools.jinja")
    instruction = 'Write the text "hello" to the file "output/answer.txt".'
    project.task(files={"instruction.md": instruction, "reference/answer.txt": "hello"})
    model = llama.model(
        tools=["write_text"], context_window=4096, max_output_tokens=100, max_steps=4
    )
    (row,) = project.run({"harness": "builtin", **model})
    assert (row["score"], row["stop"]) == (1, "finished")
    assert row["isolated"] and not row["scripted"]
    work, last = (step for step in trajectory(project) if step["source"] == "agent")
    assert [call["name"] for call in work["tool_calls"]] == ["write_text"]
    assert "Wrote 5 bytes" in work["observations"][0]["content"]
    assert last["message"] and not last["tool_calls"]
    assert recorded(project) == llama.counts()
    assert row["tokens"] == llama.counts()["tokens"]


def test_it_acts_as_a_judge(project, start):
    """So small a judge is a bad one, so its grade may be either."""
    llama = start(LARGE)
    check = {"type": "judge", "output": "answer.txt", "rubric": ["Names Paris"]}
    files = {"instruction.md": "Name the capital of France.", "reference/answer.txt": None}
    project.task(files=files, checks=[check])
    judge = llama.model(max_output_tokens=60) | {"price": {"input": 1, "output": 10}}
    (row,) = project.run(
        command("echo Paris > output/answer.txt"), judge=judge, judge_controls=False
    )
    assert f"the judge finds {row['score']:.0f} of 1 met" in project.reasons(row)
    assert row["deterministic"] is False and row["tokens"] == 0
    own = llama.counts()
    assert recorded(project) == own and own["output"] > 0
    assert row["judge_cost_usd"] == pytest.approx((own["tokens"] + 9 * own["output"]) / 1e6)


def test_a_picture_that_it_cannot_see_is_missing(project, start):
    judge = start(SMALL).model(max_output_tokens=60)
    (row,) = project.run(hand_in(project, "a.png", chart_png()), status=1, judge=judge)
    assert (row["score"], row["fault"]) == (None, "grader")
    assert "the judge refused images" in row["fault_message"]
    assert len(project.stored("grade-1/calls.jsonl")[0].read_text().splitlines()) == 2  # One call.


def test_the_real_demo_resumes_and_leaves_no_server(files, installed, monkeypatch):
    def run():
        notices = []
        outcome = asyncio.run(demo.run_real_demo(files.out, Progress(notices.append)))
        return list(outcome.trials.results()), " ".join(notices)

    first_question = (demo.BUNDLED / "demo/quiz.csv").read_text().splitlines(keepends=True)[:2]
    write(files.root, {"bundled/demo/quiz.csv": "".join(first_question)})
    monkeypatch.setattr(demo, "BUNDLED", files.root / "bundled")
    results, said = run()
    assert "2 to run" in said and "Downloading" not in said
    assert [(r.system, r.score is None, r.scripted) for r in results] == [
        (model.name, False, False) for model in (SMALL, LARGE)
    ]
    again, said = run()
    assert "2 already graded." in said and again == results

    ports = list(demo._ports_of(files.out).values())
    refusal = pytest.raises(InputError, match=f"port {ports[1]}: Address already in use.*--out")
    with socket.create_server(("127.0.0.1", ports[1])), refusal:
        run()
    lines = [line for _, line in processes().values()]
    assert not [line for line in lines for port in ports if f"--port {port} " in line]
