"""What a judge is shown, how its quotations are checked, and panels."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from support import command, write
from support.checks import saved
from support.judging import bars_in, chart_png, finds, hand_in, sent
from support.model_server import MODELS, error

from worktrial.core.picture import MAX_IMAGE_BYTES, MAX_SIDE
from worktrial.gateway.script import Script
from worktrial.gateway.scripted import ScriptedModel
from worktrial.gateway.scripted_rules import flaw_in

MEMO = b"Acme overcharged us by 1,200.50 euros. Ask for a refund."


def says(*findings):
    return ScriptedModel(Script(conversations=[{"turns": finds(*findings)}])).handle


def check_of(project, row):
    return project.show(row)["grade"]["checks"][0]


def pdf(pages, text=False):
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    with PdfPages(data := io.BytesIO()) as file:
        for number in range(1, pages + 1):
            figure = Figure((1, 1), facecolor="green")
            figure.text(0.1, 0.5, f"Page {number}" * text)
            file.savefig(figure)
    return data.getvalue()


def test_a_picture_reaches_all_four_apis_with_the_reference_and_the_inputs(project, server):
    files = {"reference/a.png": chart_png((1, 2)), "input/old.png": chart_png((2, 1))}
    server.follow(finds((True, "[image] three green bars")))
    panel = [server.settings(model) | {"api": api} for api, model in MODELS.items()]
    [row] = project.run(hand_in(project, "a.png", chart_png(), files), judge=panel)
    assert row["score"] == 1 and len({path for path, _, _ in server.requests}) == 4
    for _, images in map(sent, server.requests):
        assert {label: bars_in(image) for label, image in images.items()} == {
            "input/old.png, picture 1": [1, 0.5],
            "the reference, picture 1": [1, 2],
            "the submission, picture 1": [1, 3, 2],
        }


def test_the_scripted_model_refuses_the_images_that_vendors_refuse():
    def flaw(api, part, count=1):
        turn = {"role": "user", "parts" if api == "gemini" else "content": [part] * count}
        key = {"responses": "input", "gemini": "contents"}.get(api, "messages")
        request = {"model": "m", key: [turn]} | ({"max_tokens": 9} if api == "messages" else {})
        return " ".join(flaw_in(api, {"anthropic-version": "2023-06-01"}, request) or ())

    def block(side, kind="image/png"):
        data = base64.b64encode(saved(Image.new("1", (side, 9)), format="png")).decode()
        return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}

    assert not flaw("messages", block(2001), 20) and "2000" in flaw("messages", block(2001), 21)
    assert "too many" in flaw("messages", block(9), 101)
    assert "media_type" in flaw("messages", block(9, "image/jpeg"))
    assert "another API" in flaw("chat", block(9))
    assert "another API" in flaw("chat", {"type": "image_url", "image_url": "data:"})
    junk = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
    assert "process image" in flaw("responses", junk)
    assert "mimeType" in flaw("gemini", {"inlineData": {"data": "AAAA"}})


def test_a_large_photograph_is_brought_within_the_limits(project, server):
    noise = np.random.default_rng(0).integers(0, 256, (1800, 2400, 3), np.uint8)
    server.follow(finds(True))
    agent = hand_in(project, "a.bmp", saved(Image.fromarray(noise), format="bmp"))
    [row] = project.run(agent, judge=server.settings("anthropic/m"))
    [image] = sent(server.requests[0])[1].values()
    assert row["score"] == 1 and 500 < image.width <= MAX_SIDE
    assert len(server.requests[0][2]) < 1.4 * MAX_IMAGE_BYTES


def test_pages_past_the_limit_go_as_text_and_are_named(project, server):
    server.follow(finds((True, "Page 5")))
    agent = hand_in(project, "a.pdf", pdf(5, text=True))
    [row] = project.run(agent, judge=server.settings() | {"max_images": 3})
    message, images = sent(server.requests[0])
    assert (row["score"], len(images)) == (1, 3)
    assert message["not_shown"] == ["the submission has no image of page 4 and all after it"]
    assert message["not_shown"][0] in project.reasons(row)


@pytest.mark.parametrize(
    "refusals",
    [
        [error(404, "No endpoints found that support image input")],
        [error(400, "messages[1].content must be a string")] * 2,
        [error(400, "the context is too long")],
    ],
)
def test_a_judge_that_refuses_images_reads_the_text(project, server, refusals):
    server.follow(finds(True))
    server.mishaps = list(refusals)
    [row] = project.run(hand_in(project, "a.pdf", pdf(1, text=True)), judge=server.settings())
    assert (row["score"], row["broke_grader"]) == (1, False)
    assert not sent(server.requests[-1])[1] and b"json_schema" in server.requests[-1][2]
    assert "the submission has no image of page 1, as the judge" in project.reasons(row)


@pytest.mark.parametrize("settings", [{}, {"max_images": 0}])
def test_a_scan_that_the_judge_cannot_see_is_missing(project, server, settings):
    server.follow(finds(True))
    server.mishaps = [error(400, "this model does not support image input")]
    agent = hand_in(project, "a.pdf", pdf(1))
    [row] = project.run(agent, status=1, judge=server.settings() | settings)
    assert (row["score"], row["fault"]) == (None, "grader")
    assert "only a picture" in row["fault_message"] and len(server.requests) == 1 - len(settings)


def test_a_scan_in_place_of_words_does_not_escape_its_0(project, server):
    server.follow(finds(True))
    agent = hand_in(project, "a.pdf", pdf(1), equals="Acme is to blame.")
    [row] = project.run(agent, judge=server.settings() | {"max_images": 0})
    assert (row["score"], row["broke_grader"]) == (0, True)


@pytest.mark.parametrize(("inputs", "padding", "score"), [(500, 0, 0), (500, 600, 0), (2000, 0, 1)])
def test_padding_cannot_push_out_the_input_that_shows_a_mistake(
    project, server, inputs, padding, score
):
    def reply(message):
        if len(json.dumps(message)) > 6000:
            return error(400, "the context is too long")
        return {"criteria": [{"met": True}, {"met": "inputs" in message}]}

    server.answer_with(reply)
    rubric = ["Gives a price", {"text": "Gives a price that is not in the quotes", "weight": -1}]
    files = {"input/quotes.txt": "cheap " * inputs}
    agent = hand_in(project, "a.txt", MEMO + b" words" * padding, files, rubric=rubric)
    [row] = project.run(agent, judge=server.settings())
    assert (row["score"], row["broke_grader"]) == (score, bool(padding))


@pytest.mark.parametrize(
    ("name", "content", "certain"),
    [
        ("a.txt", b" \n", True),
        ("a.png", saved(Image.new("RGB", (50, 50), "white"), format="png"), True),
        ("a.png", chart_png()[:200], False),
        ("a.txt", b"word " * 50_000, False),
    ],
    ids=["empty", "blank", "damaged", "long"],
)
def test_only_a_0_for_no_work_is_certain(project, server, name, content, certain):
    [row] = project.run(hand_in(project, name, content), judge=server.settings())
    assert (row["score"], row["deterministic"], server.requests) == (0, certain, [])
    assert [one["met"] for one in check_of(project, row)["criteria"]] == [None] * (not certain)


def test_inputs_are_shown_or_named_and_a_check_may_choose_them(project, server):
    files = {"input/a.csv": "x,1", "input/b/big.txt": "many " * 10_000, "input/c.bin": b"\0\1\2"}
    server.follow(finds(True))
    [row] = project.run(hand_in(project, "a.txt", MEMO, files), judge=server.settings())
    message, _ = sent(server.requests[-1])
    assert message["inputs"] == {"input/a.csv": "x,1"}
    assert [gap.split()[0] for gap in message["not_shown"]] == ["input/c.bin", "input/b/big.txt"]
    assert all(gap in project.reasons(row) for gap in message["not_shown"])

    hand_in(project, "a.txt", MEMO, files, inputs="b")
    project.run()
    message, _ = sent(server.requests[-1])
    assert list(message["inputs"]) == ["input/b/big.txt"] and "not_shown" not in message

    hand_in(project, "a.txt", MEMO, files, inputs=["a.cvs"])
    assert "a.csv" in project.cli("run", "experiment.yaml", status=2).stderr


def test_inputs_that_a_small_judge_has_no_room_for_do_not_cost_the_agent(project, server):
    server.follow(finds(True))
    server.mishaps = [error(400, "the context is too long")]
    agent = hand_in(project, "a.txt", MEMO, {"input/a.csv": "x,1"})
    [row] = project.run(agent, judge=server.settings())
    assert row["score"] == 1 and "input/a.csv is left out" in project.reasons(row)


@pytest.mark.parametrize(
    ("second", "score"),
    [((True, "Acme overcharged"), 1), ((True, "Acme is to blame"), 0), ((True, ""), 0)],
)
def test_a_quotation_from_the_reference_earns_nothing_unless_mended(project, server, second, score):
    server.mishaps = [says((True, "Acme is to blame")), says(second)]
    agent = hand_in(project, "a.txt", MEMO, equals="Acme is to blame.")
    [row] = project.run(agent, judge=server.settings())
    assert (row["score"], row["misquotes"], len(server.requests)) == (score, 1 - score, 2)
    assert ("not in the work" in project.reasons(row)) == (not score)
    assert ("not in the work" in project.cli("report", project.out).stdout) == (not score)


def test_weights_penalties_and_gates_and_a_misquoted_penalty_stands(project, server):
    rubric = [{"text": "Names it", "weight": 3}, "Is short", {"text": "Is rude", "weight": -1}]
    server.follow(finds(True, False, (True, "You fools")))
    [row] = project.run(hand_in(project, "a.txt", MEMO, rubric=rubric), judge=server.settings())
    assert (row["score"], row["misquotes"]) == (0.5, 1) and len(server.requests) == 1
    hand_in(project, "a.txt", MEMO, rubric=[*rubric[:2], rubric[2] | {"gate": True}])
    [row] = project.run()
    assert row["score"] == 0 and "a gate makes the score 0" in project.reasons(row)


def test_a_panel_votes_and_each_members_cost_is_kept(project, server):
    rubric = ["Names it", "Is short", {"text": "Is rude", "weight": -0.5}]
    agent = hand_in(project, "a.txt", MEMO, rubric=rubric)
    models = {"openai/a": 1000, "openai/b": 2000}
    a, b = (server.settings(m) | {"price": {"input": p, "output": 0}} for m, p in models.items())
    first, second = says(True, True, False), says(True, False, True)
    server.mishaps = [first, second, first]
    [row] = project.run(agent, judge=[a, b, a])
    grade = project.show(row)["grade"]
    assert (row["score"], row["split_criteria"], row["judge_cost_usd"]) == (1, 2, 4)
    assert grade["judge"] == "openai/a + openai/b + openai/a #2"
    votes = {"openai/a": True, "openai/b": False, "openai/a #2": True}
    assert grade["checks"][0]["criteria"][1]["votes"] == votes
    assert "openai/b disagreed" in project.reasons(row)
    assert "judges split" in " ".join(project.cli("report", project.out).stdout.split())
    calls = map(json.loads, project.stored("grade-1/calls.jsonl")[0].read_text().splitlines())
    costs = {call["number"]: (call["judge"], call["cost_usd"]) for call in calls}
    assert list(costs.values()) == [("openai/a", 1), ("openai/b", 2), ("openai/a #2", 1)]
    assert "Nothing needs grading" in project.cli("regrade", project.out).stderr

    server.mishaps = [first, second]
    [row] = project.run(agent, judge=[a, b])
    assert row["score"] == 0.25  # Both ties go against the work.


def test_a_member_that_the_work_throws_off_counts_against_it(project, server):
    server.follow(finds(True))
    server.mishaps = [error(400, "the context is too long")]
    panel = [server.settings("openai/a"), server.settings("openai/b")]
    [row] = project.run(hand_in(project, "a.txt", MEMO), judge=panel)
    assert (row["score"], row["broke_grader"]) == (0, True)
    assert check_of(project, row)["criteria"][0]["votes"] == {"openai/b": True}


def test_judge_may_be_repeated_as_a_flag_and_one_is_stored_as_ever(project, server):
    server.follow(finds(True))
    project.env |= {"OPENAI_API_KEY": project.env["TEST_KEY"]}
    project.env |= {"OPENAI_BASE_URL": server.settings()["base_url"]}
    flags = ["--judge", "openai/a", "--judge", "openai/b"]
    [row] = project.run(hand_in(project, "a.txt", MEMO), flags=flags)
    assert project.show(row)["grade"]["judge"] == "openai/a + openai/b"
    project.cli("regrade", project.out, *flags[:2])
    project.cli("regrade", project.out, *flags[2:], *flags[:2])
    plans = sorted(project.out.glob("plans/*.json"))[-2:]
    a, b = {"model": "openai/a"}, {"model": "openai/b"}
    assert [json.loads(plan.read_text())["judge"] for plan in plans] == [a, [b, a]]


def test_a_question_may_have_weights(project, server):
    rubric = [{"criterion": "Says rest", "points": 3, "tags": ["a"]}, "Is short"]
    write(project.root, {"q.jsonl": json.dumps({"question": "A cold?", "rubric": rubric})})
    server.follow(finds((True, "Rest"), False))
    agent = command("echo Rest. > output/answer.txt")
    [row] = project.run(agent, tasks=["q.jsonl"], judge=server.settings(), judge_controls=False)
    assert row["score"] == 0.75
