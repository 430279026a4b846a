"""The order of trials, unknown costs, blank labels, and what a card says of chance."""

import asyncio
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import SOLVE, by, command, write
from support.logs import harbor_job, harbor_trial
from support.results_tables import grid, named, on_table, trials
from support.sharing import exported

import worktrial
from worktrial.core.errors import InputError
from worktrial.reports.card.card import read_card
from worktrial.reports.graded import Graded
from worktrial.results.logs.shapes import total_cost
from worktrial.results.sources import load_sources
from worktrial.runner.experiment import RunOptions
from worktrial.runner.plan import make_plan
from worktrial.runner.run import Preview

horizons_of = on_table("horizon")
bayes_of = on_table("bayes")

EASY_FIRST = "id,question,answer\n" + "".join(
    f"q{n:03},Question {n}?,{'yes' if n < 50 else 'no'}\n" for n in range(100)
)


def preview(**options):
    options = {"tasks": ["quiz.csv"], "agents": ["oracle", "noop"], "out": Path("run")} | options
    return Preview.of(asyncio.run(make_plan(RunOptions(**options))))


def order(found):
    return [trial.record.id for trial in found.to_run]


def test_any_start_of_a_run_is_a_fair_sample_with_the_systems_in_step(files):
    write(files.root, {"quiz.csv": EASY_FIRST})
    records = [trial.record for trial in preview(repeats=2).to_run]
    assert [r.task for r in records[::2]] == [r.task for r in records[1::2]]
    assert [r.repeat for r in records] == [1] * 200 + [2] * 200
    assert 12 <= sum(r.task < "quiz/q050" for r in records[:80:2]) <= 28


def test_the_seed_chooses_the_order_and_a_run_keeps_it(files):
    write(files.root, {"quiz.csv": EASY_FIRST})
    first = preview(seed=1)
    assert order(preview(seed=1)) == order(first) != order(preview(seed=2))
    with first.plan.run.writing():
        first.plan.run.add_plan(first.record)
    assert order(preview()) == order(first)


def test_a_run_that_its_budget_ends_has_not_taken_only_the_easy_tasks(files):
    script = "conversations: [{turns: [{say: 'ANSWER: yes'}]}]"
    write(files.root, {"quiz.csv": EASY_FIRST, "yes.yaml": script})
    agent = {"harness": "model", "model": "scripted/yes", "script": "yes.yaml"}
    agent["price"] = {"input": 100, "output": 100}
    files.experiment(agent, tasks=["quiz.csv"], budget_usd=0.2, concurrency=1)
    (found,) = files.json("run", "experiment.yaml", status=1)["systems"]
    assert 10 <= found["tasks_graded"] <= 50
    assert found["score_interval"][0] < 0.5 < found["score_interval"][1]


def test_an_agent_that_could_pass_the_gateway_by_has_an_unknown_cost_everywhere(project):
    project.task(human_minutes=30)
    project.task("online", network="public", human_minutes=30)
    rows = project.run("oracle", command(SOLVE, "inside"), command("true", "host", runs_in="host"))
    spent = {(row["system"], row["task"]): (row["cost_usd"], row["tokens"]) for row in rows}
    free = {("oracle", "sum"), ("oracle", "online"), ("inside", "sum")}
    assert spent == {key: (0, 0) if key in free else (None, None) for key in spent}
    for to, name in (("csv", "t.csv"), ("parquet", "t.parquet"), ("eee", "eee"), ("card", "card")):
        exported(project.out, to, project.root / name)
    # As earlier releases exported it.
    table = pl.read_csv("t.csv").with_columns(pl.col("cost_usd", "tokens").fill_null(0))
    table.write_csv("zeros.csv")
    for source in (project.out, "t.csv", "t.parquet", "eee", "zeros.csv"):
        found = by("system", worktrial.report(source)["systems"])
        assert [found["host"][key] for key in ("cost_usd", "tokens", "on_frontier")] == [None] * 3
        assert (found["inside"]["trials_with_cost"], found["oracle"]["cost_usd"]) == (1, 0)
    assert (
        by("system", worktrial.analyze("value", project.out)["systems"])["host"]["usd_saved"]
        is None
    )
    assert "$0.00" not in project.cli("show", project.out, "sum/host").stdout
    networks = {e.system: e.protocol.network for e in read_card(Path("card/card.json")).results}
    assert networks["host"] == "host"
    assert "with their machine's own network" in Path("card/card.md").read_text()


def test_a_tables_zeros_are_unknown_to_every_reader(files):
    rows = "".join(f"a,t{n},{n % 2},{n and 2},{n and 10},60\nb,t{n},1,0,0,60\n" for n in range(5))
    write(files.root, {"t.csv": "system,task,score,cost_usd,tokens,human_minutes\n" + rows})
    found = by("system", worktrial.report("t.csv")["systems"])
    assert (found["a"]["cost_per_trial_usd"], found["a"]["tokens_per_trial"]) == (2, 10)
    assert (found["a"]["cost_usd"], found["a"]["known_cost_usd"]) == (None, 8)
    assert (found["b"]["cost_per_trial_usd"], found["b"]["on_frontier"]) == (None, None)
    assert "$8.00 for 4 of 5" in files.cli("report", "t.csv", "--format", "markdown").stdout
    (curve,) = worktrial.analyze("curves", "t.csv", against="cost")["systems"]
    assert (curve["system"], curve["trials"]) == ("a", 4)
    a, b = worktrial.analyze("value", "t.csv")["systems"]
    assert (a["cost_usd"], b["usd_saved"], b["usd_saved_before_cost"]) == (2, None, 40)
    said = files.cli("analyze", "value", "t.csv", "--plot", "value.svg").stdout
    assert "count at their system's average: 1." in said
    assert "cost unknown" in Path("value.svg").read_text()
    files.cli("analyze", "curves", "t.csv", "--against", "cost", "--plot", "curves.svg")
    assert "with no cost on record: b." in Path("curves.svg").read_text()
    files.cli("report", "t.csv", "--plot", "report.svg", "--html", "report.html")
    for name in ("report.svg", "report.html"):
        assert "Left out, as the cost is unknown: b." in Path(name).read_text()
    said = files.cli("analyze", "value", "t.csv", "--column", "cost_usd=").stdout
    assert "b saves time worth $40.00 a task, but what it costs is unknown" in said


def test_a_step_without_a_cost_leaves_its_trial_without_one():
    assert total_cost([(True, 1.0), (False, None), (True, 0.5)]) == 1.5
    assert total_cost([(True, 1.0), (True, None)]) is total_cost([(True, 1.0), (True, 0)]) is None


def test_blank_values_of_a_factor_are_not_one_level():
    system, task = grid(8, 12)
    models = np.array(["x", "x", "y", "y", None, None, None, None])
    passes = np.array([8, 8, 3, 3, 12, 11, 12, 11])
    frame = trials(
        system=system.astype(str),
        task=task.astype(str),
        model=models[system].tolist(),
        score=((task + system) % 12 < passes[system]) * 1.0,
    )
    found = bayes_of(frame, factors=["model"])
    assert [(level.level, level.systems) for level in found.factors] == [("x", 2), ("y", 2)]
    assert found.factors[0].chance_best > 0.8
    assert sum(level.chance_best for level in found.factors) == pytest.approx(1)
    with pytest.raises(InputError, match="a blank is unknown"):
        bayes_of(frame.filter(pl.col("model").ne_missing("y")), factors=["model"])


def test_tasks_without_a_group_or_a_name_are_not_taken_for_one():
    minutes, scores = [1, 2, 4, 8, 16, 32, 64, 128], [1, 1, 0, 1, 1, 0, 1, 0]

    def horizon(groups):
        frame = trials(task=range(8), human_minutes=minutes, score=scores, group=groups)
        return named(horizons_of(frame))["a"].p50_minutes

    assert horizon(["g", "g", *[None] * 6]) == pytest.approx(horizon(list("ggabcdef")))
    mixed = Graded(trials(task=["x", "x", None, None], score=[1, 0, 1, 0]))
    assert mixed.frame["task_number"].n_unique() == 3


def test_the_interval_of_the_widest_gap_among_equal_harnesses_holds_0(tmp_path):
    model, harness, task = grid(20, 8, 60)
    random = np.random.default_rng(0)
    pl.DataFrame(
        {
            "system": [f"{m}-{h}" for m, h in zip(model, harness, strict=True)],
            "model": model.astype(str),
            "task": task,
            "score": (random.random(len(task)) < random.random(60)[task]) * 1,
        }
    ).write_csv(tmp_path / "t.csv")
    exported(tmp_path / "t.csv", "card", tmp_path / "card.json")
    found = json.loads((tmp_path / "card.json").read_text())["comparability"]
    assert len(found) == 20
    assert sum(each["gap_interval"][0] > 0 for each in found) <= 2
    assert all((e["gap_interval"][0] > 0) == (e["verdict"] == "differs") for e in found)


def test_a_logged_reward_off_the_scale_cannot_hide_in_a_mean(tmp_path):
    harbor_trial(tmp_path / "job", "one", {"a": 2, "b": 0})
    harbor_job(tmp_path / "job", 1, 1.0)
    with pytest.raises(InputError, match="outside the scale"):
        load_sources([tmp_path / "job"])
