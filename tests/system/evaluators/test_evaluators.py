"""Building, freezing and replaying an evaluator, as a user meets them."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import FIXTURES, by, write
from support.results_tables import DATA, needs_data
from system.evaluators.helpers import build, evaluator, evaluator_json, simulated

from worktrial.contrib.evaluators import building
from worktrial.contrib.evaluators.format import FORMAT_VERSION
from worktrial.contrib.evaluators.frozen import open_evaluator
from worktrial.contrib.evaluators.replay import replay, replay_all
from worktrial.contrib.evaluators.results import Results
from worktrial.contrib.evaluators.stats.design import METHODS, Budget
from worktrial.results.sources import load_sources

pytestmark = pytest.mark.usefixtures("files")
TABLE = simulated()
FEW = TABLE.filter(pl.col("system").str.contains("[258]$"))


def replayed(table, *flags, folder="built"):
    table.write_csv("new.csv")
    return evaluator_json("run", folder, "--replay", "new.csv", *flags)


def with_gaps(table):
    """Graded scores, some of them empty, and some rows gone."""
    chance = pl.Series(np.random.default_rng(1).random(table.height))
    score = pl.when(chance > 0.1).then(pl.col("score") * (0.7 + 0.3 * chance))
    return table.with_columns(score=score).filter((chance < 0.5) | (chance > 0.6))


@pytest.mark.parametrize("method", METHODS)
def test_a_replay_keeps_its_budget_and_predicts_the_whole(method):
    build(TABLE, "--budget", 30, "--method", method, "--sealed-system", "*[13579]")
    found = replayed(TABLE.filter(pl.col("system").str.contains("[13579]$")))["systems"]
    whole = dict(TABLE.group_by("system").agg(pl.mean("score")).rows())
    costs = {row[:3]: row[5] for row in TABLE.rows()}
    for row in found:
        asked = {(row["system"], used["benchmark"], used["task"]) for used in row["tasks_used"]}
        assert (len(asked), row["coverage"]) == (30, 1)
        assert row["cost_usd"] == pytest.approx(sum(costs[each] for each in asked))
        assert row["score_interval"][0] <= row["score"] <= row["score_interval"][1]
    assert np.mean([abs(row["score"] - whole[row["system"]]) for row in found]) < 0.09
    asked = {json.dumps(row["tasks_used"]) for row in found}
    assert (len(asked) > 1) == (method == "adaptive")


@pytest.mark.parametrize(
    "flags",
    [
        "--budget 12",
        "--system-usd 14 --domain-column area",
        "--budget 12 --method subset",
        "--system-usd 14 --method stratified",
    ],
)
def test_scrambling_what_a_replay_did_not_ask_for_changes_nothing(flags):
    build(with_gaps(FEW), *flags.split(), "--override", "a test")
    table = with_gaps(FEW)
    before = replayed(table)
    asked = [
        f"{row['system']} {used['task']}"
        for row in before["systems"]
        for used in row["tasks_used"] + row["tasks_missing"]
    ]
    was_asked = pl.format("{} {}", "system", "task").is_in(asked)
    noise = pl.Series(np.random.default_rng(2).random(FEW.height))
    others = FEW.with_columns(score=pl.when(noise > 0.2).then(noise), cost_usd=9 * noise)
    scrambled = pl.concat([table.filter(was_asked), others.filter(~was_asked)])
    assert len(asked) < table.height / 2
    assert replayed(scrambled.sample(fraction=1, shuffle=True, seed=3)) == before
    assert replayed(table.with_columns(score=1 - pl.col("score"))) != before


@pytest.mark.parametrize("method", METHODS)
def test_the_quick_replay_of_assess_and_audit_is_the_same_replay(method):
    results = Results.of(load_sources([with_gaps(FEW)]).frame)
    built = building.build(results, building.Recipe(Budget(usd=14), method), "area")
    for parts, slow in zip(replay_all(built, results), replay(built, results), strict=True):
        tasks = [part.domain.tasks[task].task for part in parts for task in part.answered]
        assert tasks == [used.task for used in slow.tasks_used]


def test_a_budget_in_dollars_is_never_passed_even_by_a_dear_system():
    build(TABLE, "--system-usd", 20)
    dear = pl.when(system="agent-05").then(4).otherwise(1) * pl.col("cost_usd")
    found = replayed(TABLE.with_columns(cost_usd=dear), "--only-agent", "agent-0[3-5]")
    rows = by("system", found["systems"])
    assert max(row["cost_usd"] for row in rows.values()) <= 20 + 1e-9
    assert (rows["agent-05"]["out_of_budget"], rows["agent-03"]["out_of_budget"]) == (True, False)
    assert rows["agent-05"]["coverage"] < 0.3 < rows["agent-03"]["coverage"] == 1
    assert "The budget of $20.00 ended early" in " ".join(found["warnings"])


def test_a_budget_of_any_size_buys_the_whole_pool():
    build(FEW, "--budget", 10**400, "--method", "stratified")
    assert {row["coverage"] for row in replayed(FEW)["systems"]} == {1}


def test_a_result_without_a_cost_is_not_free():
    build(TABLE, "--system-usd", 20, "--method", "stratified")
    first = replayed(FEW)["systems"][0]["tasks_used"][0]["task"]
    (row,) = replayed(
        FEW.filter(system="agent-05").with_columns(cost_usd=pl.when(task=first).then(8))
    )["systems"]
    assert (row["out_of_budget"], row["cost_usd"]) == (True, None)
    assert len(row["tasks_used"]) < 5


def test_each_domain_has_a_score_and_a_part_of_the_budget():
    table = TABLE.rename({"area": "domain"})
    made = build(table, "--budget", 70)
    assert {d["domain"]: d["budget"]["tasks"] for d in made["domains"]} == {"code": 40, "maths": 30}
    no_maths = table.with_columns(score=pl.when(domain="code").then("score").otherwise(0))
    (row,) = replayed(no_maths, "--only-agent", "agent-15")["systems"]
    code, maths = (domain["score"] for domain in row["domains"])
    assert maths < 0.15 < 0.7 < code
    assert row["score"] == pytest.approx((code + maths) / 2)
    assert "By domain" in evaluator("run", "built", "--replay", "new.csv", "--only-agent", "*5")
    assert len(build(table, "--budget", 9, "--domain-column", "none", out="one")["domains"]) == 1
    unscored = replayed(table.filter(domain="code"), "--only-agent", "agent-15")
    assert unscored["systems"][0]["score"] is None
    assert "No score" in unscored["warnings"][-1]


def test_an_extrapolation_names_its_domain():
    build(
        TABLE.filter(pl.col("system").str.contains("0[5-9]")),
        "--budget",
        40,
        "--domain-column",
        "area",
    )
    lopsided = TABLE.with_columns(score=1.0 * (pl.col("area") == "code"))
    above, below = replayed(lopsided, "--only-agent", "agent-07")["warnings"]
    assert above.startswith("Stronger") and above.endswith("agent-07 in 'code'.")
    assert below.startswith("Weaker") and below.endswith("agent-07 in 'maths'.")


def test_four_systems_with_gaps_and_graded_scores_are_enough():
    table = with_gaps(TABLE)
    build(table.filter(pl.col("system").str.contains("04|06|08|10")), "--budget", 25)
    found = replayed(table, "--only-agent", "*[057]")
    rows = by("system", found["systems"])
    assert [rows[f"agent-{n}"]["beyond"] for n in ("00", "07", "15")] == ["below", None, "above"]
    assert rows["agent-00"]["score"] < rows["agent-07"]["score"] < rows["agent-15"]["score"]
    assert "Stronger than the systems that it was built from" in found["warnings"][0]


def test_the_folder_knows_no_system_and_nothing_that_is_sealed():
    sealing = ("--budget", 20, "--sealed-system", "agent-1*", "--sealed-target", "sums")
    digest = build(TABLE, *sealing)["evaluator"]
    stored = "".join(path.read_text() for path in Path("built").iterdir())
    assert "agent-" not in stored
    assert "sums" not in stored
    numbers = []
    json.loads(Path("built/evaluator.json").read_text(), parse_float=numbers.append)
    references = TABLE.filter(area="code").group_by("system").agg(pl.mean("score"))["score"]
    unround = [score for score in references if abs(score - round(score, 2)) > 1e-6]
    assert len(unround) > 4
    assert np.abs(np.array(numbers, float)[:, None] - unround).min() > 1e-9

    sealed = pl.col("system").str.starts_with("agent-1") | (pl.col("benchmark") == "sums")
    other = TABLE.with_columns(
        pl.when(sealed).then(0.5).otherwise(name).alias(name) for name in ("score", "cost_usd")
    ).with_columns(system=pl.col("system") + "-renamed")
    assert build(other.reverse(), *sealing, out="again")["evaluator"] == digest


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        ({"evaluator.json": "{}"}, "evaluator.json was changed"),
        ({"audit.json": '{"findings": []}'}, "audit.json was changed"),
        ({"more/task.yaml": ""}, "more/task.yaml was added"),
        ({"digest.json": "{"}, "digest.json: edited or damaged"),
        ({"digest.json": '{"version": 99}'}, "evaluator format 99"),
    ],
)
def test_an_edit_is_detected(edit, told):
    shutil.copytree(FIXTURES / "evaluator-1", ".", dirs_exist_ok=True)
    write(Path("evaluator"), edit)
    for command in (
        ("run", "evaluator", "--replay"),
        ("audit", "evaluator"),
        ("assess", "evaluator"),
    ):
        assert told in evaluator(*command, "results.csv", status=2)


def test_a_frozen_evaluator_is_never_replaced():
    first = build(TABLE, "--budget", 10)
    assert build(TABLE, "--budget", 10) == first
    again = ("build", "past.csv", "--budget", 11, "--out")
    assert "never changed" in evaluator(*again, "built", status=2)
    assert "is no evaluator" in evaluator(*again, ".", status=2)
    assert "past.csv is a file" in evaluator(*again, "past.csv/in", status=2)
    assert open_evaluator(Path("built")).digest == first["evaluator"]
    assert sorted(path.name for path in Path().iterdir()) == ["built", "past.csv"]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_what_each_format_version_stored_still_gives_the_same_scores(version):
    shutil.copytree(FIXTURES / f"evaluator-{version}", ".", dirs_exist_ok=True)
    stored = json.loads(Path("scores.json").read_text())
    for folder, expected in stored.items():
        found = by("system", evaluator_json("run", folder, "--replay", "results.csv")["systems"])
        for system, (tasks, *figures) in expected.items():
            row = found[system]
            assert " ".join(used["task"] for used in row["tasks_used"]) == tasks
            assert [row["score"], *row["score_interval"]] == pytest.approx(figures, abs=1e-5)
    assert evaluator_json("assess", "evaluator", "results.csv")["looks"] == 2


def test_tasks_are_found_again_without_their_benchmark():
    build(TABLE, "--budget", 8)
    assert replayed(FEW.drop("benchmark")) == replayed(FEW)
    run = FEW.with_columns(task=pl.format("{}/{}", "benchmark", "task"), benchmark=None)
    both = pl.concat(
        [FEW.filter(system="agent-05"), run.filter(pl.col("system") != "agent-05")],
        how="vertical_relaxed",
    )
    assert replayed(both) == replayed(FEW)
    assert len(evaluator_json("assess", "built", "new.csv")["cells"]) == 1
    elsewhere = TABLE.with_columns(benchmark=pl.lit("other"))
    elsewhere.write_csv("new.csv")
    assert "none of the evaluator's" in evaluator("run", "built", "--replay", "new.csv", status=2)


def test_only_tasks_at_hand_are_asked_and_they_are_frozen_by_digest():
    write(
        Path(),
        {"quiz.csv": "id,question,answer\n" + "".join(f"t{n},{n}+1?,{n + 1}\n" for n in range(40))},
    )
    table = TABLE.with_columns(benchmark=pl.lit("quiz"))
    made = build(table, "--budget", 10, "--tasks", "quiz.csv", "--limit", "time=90s")
    assert by("check", made["findings"])["graders"]["status"] == "ok"
    frozen = open_evaluator(Path("built"))
    assert {task.task for task in frozen.evaluator.tasks} == {f"t{n}" for n in range(40)}
    assert frozen.task_sources() == [str(Path("quiz.csv").resolve())]
    assert frozen.evaluator.limits.model_dump(exclude_unset=True) == {"time": 90}
    assert evaluator_json("audit", "built")["ok"]
    Path("quiz.csv").write_text(Path("quiz.csv").read_text().replace("7+1?,8", "7+2?,9"))
    assert "quiz/t7: It has changed" in evaluator("audit", "built", status=1)


@pytest.mark.parametrize(
    ("flags", "mend"),
    [
        ("", "Give --budget TASKS or --system-usd X"),
        ("--budget 5 --system-usd 5", "not both"),
        ("--system-usd nan", "dollars above 0"),
        ("--system-usd 0.01", "buys no task"),
        ("--system-usd 9 --column cost_usd=", "have no costs"),
        ("--budget 1 --domain-column area", "too few tasks for 2 domains"),
        ("--budget 5 --domain-column arae", "Did you mean 'area'"),
        ("--budget 5 --domain-column system", "gives no domain, or several"),
        ("--budget 5 --sealed-target sum", "Did you mean 'sums'"),
        ("--budget 5 --sealed-system *", "seals every system"),
        ("--budget 5 --sealed-system *0? --sealed-system *1[012]", "at least 4 systems"),
        ("--budget 5 --limit tiem=5m", "Did you mean 'time'"),
        ("--budget 5 --limit time=soon", "not a duration"),
        ("--budget 5 --panel 9", "also give --panel-usd"),
        ("--budget 5 --column task= --column benchmark=", "needs the task of every trial"),
    ],
)
def test_bad_input_is_told_its_mend_and_leaves_nothing(flags, mend):
    TABLE.write_csv("past.csv")
    assert mend in evaluator("build", "past.csv", "--out", "built", *flags.split(), status=2)
    assert not Path("built").exists()


@needs_data
@pytest.mark.real
def test_on_swe_bench_it_beats_the_sample_on_the_newest_systems():
    source = DATA / "swebench_verified.csv.gz"
    evaluator("build", source, "--budget", 25, "--sealed-system", "2025[01][7-9]*", "--out", "swe")
    headline = evaluator_json("assess", "swe", source)["headline"]
    assert (headline["systems"], headline["verdict"]) == ("sealed", "better")
