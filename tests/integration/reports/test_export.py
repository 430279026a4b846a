"""`export` and `verify`, on one run that has missing trials, odd names, keys and U+2028."""

import json
import re

import polars as pl
import pytest
from support import FIXTURES, write
from support.sharing import HIDDEN, LEAKED_KEY, PLACES, all_text, copy_of, edit_json, exported

import worktrial
from worktrial.contrib.eee.layout import folder_name
from worktrial.core.errors import InputError
from worktrial.reports.card.card import read_card
from worktrial.reports.leaderboard import report_from
from worktrial.reports.verify import verify
from worktrial.results.masking import MASK, Masker
from worktrial.results.sources import load_sources
from worktrial.viewer.report import report_html

GATEWAY_KEY = re.compile(r"worktrial-[0-9a-f]{32}")


@pytest.mark.parametrize("to", ["eee", "csv", "parquet"])
def test_export_then_import_gives_the_same_report(awkward, to):
    report = worktrial.report(awkward.out, by="tier")
    assert {s["missing"] for s in report["systems"]} == {2}
    assert worktrial.report(awkward.root / PLACES[to], by="tier") == report
    curves = worktrial.load(awkward.root / PLACES[to])["submissions"].explode().drop_nulls()
    assert len(curves) == len(worktrial.load(awkward.out)["submissions"].explode().drop_nulls()) > 0


def test_a_run_and_its_export_count_once_and_exporting_again_adds_nothing(awkward, tmp_path):
    assert worktrial.report([awkward.out, awkward.root / "eee"]) == worktrial.report(awkward.out)
    store = copy_of(awkward.root / "eee", tmp_path)
    before = sorted(store.rglob("*"))
    exported(awkward.root / "eee", "eee", store)
    assert sorted(store.rglob("*")) == before
    assert worktrial.report(store) == worktrial.report(awkward.out)


def test_a_missing_trial_has_no_row_and_a_transcript_comes_back(awkward):
    rows = [json.loads(line) for p in awkward.root.glob("eee/**/*.jsonl") for line in p.open()]
    assert len(rows) == 20 and "broken" not in {row["sample_id"] for row in rows}
    assert all_text(awkward.root / "eee").isascii()
    loaded = load_sources([awkward.root / "eee"])
    row = loaded.frame.with_row_index().filter(system="agent 2", task="sum", repeat=1)["index"][0]
    steps = loaded.detail(row).trajectory.steps
    assert any("A line\u2028and" in step.message for step in steps)
    assert [step.message for step in steps[-1].subagents["s"]] == ["Look.", "Seen."]


@pytest.mark.parametrize("to", ["eee", "card", "atif", "csv"])
def test_references_reasons_and_keys_stay_out_unless_asked_for(awkward, tmp_path, to):
    text = all_text(awkward.root / PLACES[to])
    assert HIDDEN not in text and LEAKED_KEY not in text and not GATEWAY_KEY.search(text)
    assert str(awkward.root) not in text
    exported(awkward.out, to, tmp_path / "all", references=True, keys=True)
    whole = all_text(tmp_path / "all")
    assert (HIDDEN in whole) == (to != "card")
    assert (LEAKED_KEY in whole) == (to in ("eee", "atif"))


def test_the_html_report_has_no_key_no_folder_and_no_copy_of_a_reference(awkward, files):
    run = copy_of(awkward.out, files.root)
    left = {"right.txt": HIDDEN, "note.txt": f"see {awkward.root}/tasks, key {LEAKED_KEY}"}
    write(_trial(run, "try-1/submission"), left)
    page = report_html(loaded := load_sources([run]), [run], report_from(loaded))
    assert f"see tasks, key {MASK}" in page and not GATEWAY_KEY.search(page)
    assert not [secret for secret in (HIDDEN, LEAKED_KEY, str(awkward.root)) if secret in page]


def test_a_card_has_no_digest_from_which_a_short_answer_could_be_guessed(awkward):
    plan = json.loads((awkward.out / "plans/plan-1.json").read_text())
    files = plan["recipe"]["task_files"]["sum"]
    text = all_text(awkward.root / "card")
    assert {name for name, digest in files.items() if digest in text} == {
        "instruction.md",
        "input/numbers.txt",
    }


def test_no_cell_of_a_table_is_a_formula(awkward):
    for table in (pl.read_csv(awkward.root / "t.csv"), pl.read_parquet(awkward.root / "t.parquet")):
        assert "'=other" in table["task"] and "'-submits" in table["system"]
        cells = [cell for column in table.select(pl.col(pl.String)) for cell in column if cell]
        assert not [cell for cell in cells if cell[0] in "=+-@"]


def test_atif_copies_only_the_trials_own_images(awkward):
    assert [path.read_text() for path in awkward.root.glob("atif/**/*.png")] == ["inside"]


def test_our_own_runs_disclose_all_eight_items_and_the_card_says_what_the_mean_hides(awkward):
    card = read_card(awkward.root / "card/card.json")
    for entry in card.results:
        assert len(entry.reproducibility) == 8
        assert not [each for each in entry.reproducibility if each.status == "undisclosed"]
    agent = next(entry for entry in card.results if entry.system == "agent 0")
    assert agent.protocol.tools == ["bash"]
    hidden = " ".join(card.answers[3].sentences)
    assert "10 of 30 have no score" in hidden and "Contamination: not tested" in hidden
    page = (awkward.root / "card/card.html").read_text()
    assert "<script" not in page and "src=" not in page and "What does the mean hide?" in page


def test_the_about_file_fills_the_card_and_stays_text(awkward, files):
    about = "organization: <script>Acme\nrelationship: first_party\nlanguages: [en, de]\ngoal: x"
    write(files.root, {"about.yaml": about, "bad.yaml": "organisation: Acme"})
    arguments = ("export", awkward.out, "--to", "card", "--out", "card", "--about")
    assert len(files.json(*arguments, "about.yaml")["files"]) == 3
    card, bare = (read_card(root / "card/card.json") for root in (files.root, awkward.root))
    assert card.completeness.score == pytest.approx(bare.completeness.score + 4 / 28)
    assert card.provenance.only_the_developer
    for page in ("card.html", "card.md"):
        assert not re.search(r"(?<!\\)<script", (files.root / "card" / page).read_text())
    assert "bad.yaml:1" in files.cli(*arguments, "bad.yaml", status=2).stderr


def test_an_export_never_writes_over_its_source(awkward, files):
    table = awkward.root / "t.csv"
    assert (
        "one of the sources"
        in files.cli("export", table, "--to=csv", "--out", table, status=2).stderr
    )
    with pytest.raises(InputError, match="lies in a run folder"):
        exported(awkward.out, "csv", awkward.out / "plans/plan-1.json")
    with pytest.raises(InputError, match="no trajectory"):
        exported(table, "atif", files.root / "atif")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("OPENAI_API_KEY=abcd1234efgh5678 next", "OPENAI_API_KEY={} next"),
        ('{"api_key": "abcd1234efgh5678"}', '{{"api_key": "{}"}}'),
        ("Authorization: Bearer abcd1234efgh5678", "Authorization: Bearer {}"),
        ("https://me:hunter2@example.com/x", "https://me:{}@example.com/x"),
        ("see ours-has-no-known-look.", "see {}."),
        ("AKIAABCDEFGHIJKLMNOP", "{}"),
        ("max_tokens=1000000000000; token = settings.next_token", None),
        ("task-0123456789abcdef0123456789", None),
    ],
)
def test_what_is_taken_for_a_key(text, kept):
    masked = Masker({"MY_TOKEN": "ours-has-no-known-look"}).masked({"said": [text]})
    assert masked == {"said": [kept.format(MASK) if kept else text]}


def test_different_names_get_different_folders():
    names = ["a:b", "a_b", "a|b", "data", "CON", "con.txt", "..", "", "x" * 300, "x" * 301]
    assert len({folder_name(name) for name in names}) == len(names)
    assert folder_name("gpt-5.5") == "gpt-5.5"


def test_what_is_whole_verifies(awkward):
    found = awkward.json("verify", awkward.out, "eee", "card")
    assert found["ok"] and len(found["not_checked"]) == 1
    assert found["checked"]["submissions"] == 36 and found["checked"]["headlines"] == 21
    assert verify([awkward.root]).checked == found["checked"]


def _replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def _trial(run, name):
    return next(run.glob(f"trials/other/agent-0.1.*/{name}"))


def _set(*path, to):
    def change(content):
        for key in path[:-1]:
            content = content[key]
        content[path[-1]] = to

    return change


RUN_DAMAGE = {
    "not the files that were sealed": lambda run: write(_trial(run, "try-1/submission"), {"a": ""}),
    "its checks give 0": lambda run: edit_json(
        _trial(run, "grade-1/grade.json"), _set("score", to=1)
    ),
    "not those of its calls": lambda run: _trial(run, "try-1/calls.jsonl").write_text(""),
    "damaged": lambda run: _trial(run, "try-1/try.json").write_text("{"),
    "did not make": lambda run: edit_json(
        _trial(run, "grade-1/grade.json"), _set("submission_digest", to="0")
    ),
    "its digest was made from": lambda run: edit_json(
        run / "plans/plan-1.json", _set("systems", 0, "model", to="openai/better")
    ),
    "that the plan states": lambda run: edit_json(
        run / "plans/plan-1.json", _set("tasks", 0, "limits", "time", to=1)
    ),
}
SCORE = ("evaluation_results", 0, "score_details")
RECORD_DAMAGE = {
    "and its rows give 0.5": lambda record, _: edit_json(record, _set(*SCORE, "score", to=0.6)),
    "is not its rows'": lambda record, _: edit_json(
        record, _set(*SCORE, "uncertainty", "confidence_interval", "lower", to=0.45)
    ),
    "checksum": lambda _, rows: _replace_in(rows, "Write the answer", "Guess the answer"),
    "a row comes twice": lambda _, rows: rows.write_text(rows.read_text() * 2),
    "contradicts itself": lambda _, rows: _replace_in(rows, '"score": 0.0', '"score": 1.0'),
    "another model": lambda _, rows: _replace_in(rows, '"model_id": "', '"model_id": "x'),
    "do not lie beside it": lambda _, rows: rows.unlink(),
    "cut short": lambda record, _: record.write_text("{"),
}


@pytest.mark.parametrize("problem", RUN_DAMAGE)
def test_verify_finds_what_was_changed_in_a_run(awkward, tmp_path, problem):
    RUN_DAMAGE[problem](run := copy_of(awkward.out, tmp_path))
    assert any(problem in each.problem for each in verify([run]).problems)


@pytest.mark.parametrize("problem", RECORD_DAMAGE)
def test_verify_finds_what_was_changed_in_a_record(awkward, tmp_path, problem):
    store = copy_of(awkward.root / "eee", tmp_path)
    RECORD_DAMAGE[problem](*sorted(store.glob("data/*/scripted/qwen*/*")))
    assert any(problem in each.problem for each in verify([store]).problems)


def test_verify_exits_1_for_a_card_with_a_better_score(awkward, files):
    card = copy_of(awkward.root / "card", files.root) / "card.json"
    edit_json(card, _set("report", "systems", -1, "score", to=0.9))
    edit_json(card, _set("report", "systems", 0, "pass_rate", to=0.9))
    said = files.cli("verify", "card/card.md", status=1).stdout
    assert ": score is not" in said and "pass_rate is not" in said and "card.md: it is not" in said


def test_verify_tells_of_a_grade_that_is_gone(awkward, tmp_path):
    _trial(run := copy_of(awkward.out, tmp_path), "grade-1/grade.json").unlink()
    assert "1 of 30 trials have neither" in verify([run]).not_checked[0].problem


def test_other_columns_give_away_no_answer_and_no_key(project):
    quiz = f"id,question,answer,topic,hint,why\nq,Six by 7?,42,sums,{HIDDEN},as six times 7 is 42\n"
    table = f"system,task,score,note\na,t,1,{LEAKED_KEY}\n"
    write(project.root, {"quiz.csv": quiz, "table.csv": table})
    project.run("oracle", tasks=["quiz.csv"])
    for to in ("eee", "csv", "card"):
        exported([project.out, project.root / "table.csv"], to, project.root / to)
        text = all_text(project.root / to)
        assert not [secret for secret in (HIDDEN, LEAKED_KEY, "six times") if secret in text]
        assert to == "card" or "sums" in text


def test_a_corrected_table_replaces_its_record(files):
    for scores in ((1, 0), (0, 0)):
        write(files.root, {"t.csv": "system,task,score\na,t1,{}\na,t2,{}\n".format(*scores)})
        exported(files.root / "t.csv", "eee", files.root / "eee")
    assert worktrial.report(files.root / "eee") == worktrial.report(files.root / "t.csv")
    write(files.root, {"rows.csv": "system,score\nb,1\nb,1\nb,0\n"})
    exported(files.root / "rows.csv", "eee", files.root / "rows")
    assert worktrial.report(files.root / "rows") == worktrial.report(files.root / "rows.csv")


def test_what_version_1_exported_still_opens_and_verifies():
    stored = FIXTURES / "export-1"
    expected = json.loads((stored / "report.json").read_text())["systems"]
    for found in (
        worktrial.report(stored / "eee"),
        read_card(stored / "card.json").report.model_dump(),
    ):
        assert [(s["system"], s["score"], s["missing"]) for s in found["systems"]] == [
            (s["system"], s["score"], s["missing"]) for s in expected
        ]
    assert verify([stored / "eee", stored / "card.json"]).ok
