"""`analyze judge`, on tables with known answers and on a run that two judges graded."""

import json

import numpy as np
import polars as pl
import pytest
from support import by, command
from support.results_tables import DATA, inside, named, needs_data, on_table, trials

from worktrial.core.errors import InputError
from worktrial.core.records import now
from worktrial.gateway.script import Script
from worktrial.gateway.scripted import ScriptedModel
from worktrial.reports.analysis import load_analysis
from worktrial.store.labels import Label, add_labels
from worktrial.store.run import RunFolder

judge_of = on_table("judge")


def test_agreement_and_mistakes_are_counted():
    frame = trials(task=range(10), score=[1] * 7 + [0] * 3, human_score=[1] * 4 + [0] * 5 + [1])
    found = judge_of(frame)
    (a,) = found.systems
    assert (a.judge_score, a.score, a.labels, a.agreement) == (0.7, 0.5, 10, 0.6)
    assert (a.false_passes, a.people_failed, a.false_fails, a.people_passed) == (3, 5, 1, 5)
    assert a.score_interval == (0.5, 0.5) and a.score_interval_like_these[0] < 0.25
    assert [d.task for d in found.disagreements] == ["4", "5", "6", "9"]


def test_a_system_with_no_labels_has_no_estimate():
    frame = trials(system=["a", "a", "b"], task=[1, 2, 1], score=1, human_score=[1, None, None])
    found = judge_of(frame)
    assert named(found)["b"].score is None and named(found)["a"].more_labels == 1
    assert "Reports give the judge's scores" in found.warnings[0]


@pytest.mark.parametrize(("wrong", "told"), [(1, "no bias"), (15, "too kind")])
def test_one_mistake_shows_no_bias_though_every_trial_is_labelled(wrong, told):
    found = judge_of(trials(task=range(30), score=1, human_score=[0] * wrong + [1] * (30 - wrong)))
    assert told in load_analysis("judge").document(found).summary


def test_a_table_with_no_sign_of_a_judge_is_refused():
    with pytest.raises(InputError, match="`human_score` column"):
        judge_of(trials(task=[1, 2], score=1))


@needs_data
def test_a_hundred_labels_bring_twenty_real_judges_near_to_people():
    table = pl.read_csv(DATA / "judge_verdicts.csv.gz").rename({"judge": "system"})
    lots = pl.Series(np.random.default_rng(0).random(table.height))
    kept = pl.when(pl.col("lot").rank().over("system") <= 100).then("human_score")
    found = judge_of(trials(**table.with_columns(lot=lots).with_columns(kept).to_dict())).systems
    assert np.mean([abs(s.judge_score - 0.46) for s in found]) == pytest.approx(0.205, abs=0.001)
    assert np.mean([abs(s.score - 0.46) for s in found]) < 0.05
    assert sum(inside(0.46, s.score_interval) for s in found) >= 17


NAMES, RUDE = "Names the invoice by its number", "Insults the reader"
NEEDED = {"kind": "invoice", "strict": "invoice 42"}


async def reads_for_words(request):
    """Scripted: one model takes any invoice for the right one, and the other wants the number."""
    body = await request.json()
    words = NEEDED[body["model"]]
    met = words in json.loads(body["messages"][-1]["content"])["submission"]
    findings = [{"quote": words * met, "met": met}, {"quote": "", "met": False}]
    turn = {"say": json.dumps({"criteria": findings}), "usage": {"input": 1000, "output": 10}}
    return await ScriptedModel(Script(conversations=[{"turns": [turn]}])).handle(request)


def label(project, rows, labeller, verdict):
    run = RunFolder.open(project.out)
    for row in rows:
        digest = project.show(row)["grade"]["submission_digest"]
        about = {"time": now(), "trial": row["trial"], "submission_digest": digest}
        about |= {"labeller": labeller, "output": "memo.txt"}
        said = {NAMES: verdict(row), RUDE: False}
        add_labels(run, [Label(criterion=text, met=met, **about) for text, met in said.items()])


def test_from_a_kind_judge_through_labels_to_a_corrected_card_and_a_better_judge(project, server):
    check = {"type": "judge", "output": "memo.txt", "rubric": [NAMES, {"text": RUDE, "weight": -1}]}
    for name in "abc":
        project.task(name, checks=[check])
    server.always = reads_for_words
    project.defaults["judge_controls"] = False
    kind, strict = (
        server.settings(f"openai/{name}") | {"price": {"input": price, "output": 0}}
        for name, price in (("kind", 1), ("strict", 10))
    )
    agents = [
        command(f"echo '{text}' > output/memo.txt", name=name)
        for name, text in (("exact", "Pay invoice 42."), ("vague", "Pay some invoice."))
    ]
    rows = sorted(project.run(*agents, judge=kind, repeats=4), key=lambda row: row["label_order"])
    assert "judge is unchecked" in project.cli("report", project.out).stdout
    assert project.json("analyze", "judge", project.out)["systems"][0]["score"] is None

    own = {name: [row for row in rows if row["system"] == name] for name in ("exact", "vague")}
    label(project, own["exact"][:10] + own["vague"][:10], "a", lambda r: r["system"] == "exact")
    label(project, own["exact"][:2], "b", lambda _: True)
    found = project.json("analyze", "judge", project.out)
    exact, vague = found["systems"]
    assert (exact["score"], exact["agreement"]) == (1, 1)
    assert (vague["judge_score"], vague["score"], vague["false_passes"]) == (
        1,
        0,
        10,
    )
    mistakes = {(c["criterion"], c["system"]): c["false_passes"] for c in found["criteria"]}
    assert (mistakes[NAMES, None], mistakes[NAMES, "exact"], mistakes[RUDE, None]) == (10, 0, 0)
    assert {tuple(d["criteria"]) for d in found["disagreements"]} == {(NAMES,)}
    assert (found["people"]["trials"], found["people"]["agreement"], found["judges"]) == (2, 1, [])

    # A table of the run, and its card, give the same corrected scores.
    (project.root / "t.csv").write_text(
        project.cli("trials", project.out, "--format", "csv").stdout
    )
    for source in (project.out, "t.csv"):
        assert [s["labels"] for s in project.json("report", source)["systems"]] == [10, 10]
    project.cli("export", project.out, "--to", "card", "--out", "card")
    assert "corrected to match them" in (project.root / "card/card.md").read_text()
    project.cli("verify", "card")
    project.cli("report", project.out, "--html", "report.html")
    page = (project.root / "report.html").read_text()
    assert "Corrected" in page and NAMES not in page
    card = json.loads((project.root / "card/card.json").read_text())
    card["locks"][0]["labels"] = [[order, 1.0] for order, _ in card["locks"][0]["labels"]]
    (project.root / "card/card.json").write_text(json.dumps(card))
    assert "not what the trials in its lock give" in project.cli("verify", "card", status=1).stdout

    task = project.root / "tasks/a/task.yaml"
    task.write_text(task.read_text().replace(RUDE, "Is rude"))
    project.cli("regrade", project.out)
    assert "they lack a criterion" in project.cli("report", project.out).stderr
    task.write_text(task.read_text().replace("Is rude", RUDE))

    for judge, current in (
        (strict, "openai/strict"),
        ([strict, kind], "openai/strict + openai/kind"),
    ):
        project.run(*agents, judge=judge, repeats=4)
        judges = by("judge", project.json("analyze", "judge", project.out)["judges"])
        assert [name for name, each in judges.items() if each["is_current"]] == [current]
        assert judges["openai/strict"]["agreement"] == 1 and judges["openai/kind"]["gain"] < -0.1
        costs = [judges[f"openai/{name}"]["cost_per_trial_usd"] for name in ("kind", "strict")]
        assert costs == pytest.approx([0.001, 0.01])
