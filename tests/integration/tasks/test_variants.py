"""Generators, variants, canaries and locked references."""

import json
import shutil

import pytest
from support import ANSWER, FIXTURES, TEXT_CHECK, by, command, scores, write

GENERATED = {
    "generator/make.sh": "echo $WORKTRIAL_SEED > input/seed\n"
    "bash shared/add.sh > reference/answer.txt",
    "solution/solve.sh": "bash shared/add.sh > output/answer.txt",
    "../../kit/add.sh": "echo $(( $(cat input/seed) + $(cat input/step) ))",
    "input/step": "1",
    "variants/steep/input/step": "50",
    "variants/steep/instruction.md": "Mind the step.",
    "reference/answer.txt": None,
}
REMEMBERS = command("echo 8 > output/answer.txt; ls . input; cat", "remembers")


@pytest.fixture
def varied(project):
    project.env["WORKTRIAL_CACHE"] = str(project.root / "cache")
    variants = {"public": {"seed": 7}, "fresh": None, "steep": {"seed": 7}}
    settings = {"generator": "bash generator/make.sh", "shared": "../../kit", "variants": variants}
    project.task(files=GENERATED, **settings)
    return project


def draws(rows, system):
    return {(r["variant"], r["repeat"]): r["seed"] for r in rows if r["system"] == system}


def test_all_systems_get_the_same_seeds_and_memory_passes_only_the_public_variant(varied):
    rows = varied.run("oracle", REMEMBERS, repeats=2)
    seeds = draws(rows, "oracle")
    assert seeds == draws(rows, "remembers")
    assert seeds["public", 1] == seeds["public", 2] == 7
    assert len({7, seeds["fresh", 1], seeds["fresh", 2]}) == 3
    for row in rows:
        assert row["score"] == (row["system"] == "oracle" or row["variant"] == "public")
    steep = next(r for r in rows if (r["system"], r["variant"]) == ("remembers", "steep"))
    assert varied.stdout_of(steep).startswith(
        ".:\ninput\noutput\n\ninput:\nnumbers.txt\nseed\nstep\nMind the step."
    )
    assert "seed 7" in varied.cli("show", varied.out, "sum@steep/oracle/2").stdout


def test_resuming_regrading_and_reseeding(varied):
    first = varied.run("oracle", variants=["fresh"])
    shutil.rmtree(varied.root / "cache")
    assert "2 trials in runs/experiment: 1 already graded" in (
        varied.cli("run", "experiment.yaml", "--repeats", 2).stderr
    )
    assert "2 trials to grade" in varied.cli("regrade", varied.out, "--all").stderr
    assert [row["score"] for row in varied.trials()] == [1, 1]
    assert "input and seed" in varied.cli("run", "experiment.yaml", "--seed", 5).stderr
    assert varied.trials()[0]["seed"] != first[0]["seed"]


def test_each_run_draws_a_seed_of_its_own_and_keeps_it(varied):
    (first,) = varied.run("oracle", variants=["fresh"])
    varied.cli("run", "experiment.yaml", "--out", "other")
    assert varied.json("trials", "other")[0]["seed"] != first["seed"]
    assert varied.run(flags=["--seed", 5])[0]["seed"] != first["seed"]
    assert varied.run() == [first]
    varied.cli("export", varied.out, "--to", "card", "--out", "card")
    assert "Contamination: unlikely" in (varied.root / "card/card.md").read_text()
    again = varied.json("reproduce", "card")
    assert (again["differences"], again["systems"][0]["verdict"]) == ([], "identical")


def test_a_run_that_was_made_from_seed_0_by_default_keeps_its_variants(varied):
    rows = varied.run("oracle", variants=["fresh"], flags=["--seed", 0])
    plan = json.loads((path := varied.out / "plans/plan-1.json").read_text())
    del plan["recipe"]["experiment"]["seed"], plan["recipe"]["drawn_seed"]
    path.write_text(json.dumps(plan))
    assert varied.run() == varied.run() == rows
    assert varied.json("reproduce", varied.out)["differences"] == []


def test_an_evaluator_notices_a_changed_generator_whatever_the_run_draws(varied):
    names = [f"t{n}" for n in range(2)]
    for name in names:
        varied.task(name, {"generator/a": "1"}, generator="cp generator/a input/")
    rows = "".join(f"s{s},{name},{int(s > n)}\n" for s in range(4) for n, name in enumerate(names))
    write(varied.root, {"past.csv": "system,task,score\n" + rows})
    flags = ["--budget", 2, "--tasks", "tasks", "--override", "a test"]
    varied.cli("evaluator", "build", "past.csv", "--out", "small", *flags)
    trying = ["evaluator", "run", "small", "--agent", "oracle", "--dry-run"]
    varied.cli(*trying)
    write(varied.root, {"tasks/t0/generator/a": "2"})
    assert "t0: changed since" in varied.cli(*trying, status=2).stderr


def test_listing_generates_nothing(varied):
    [row] = varied.json("task", "list", "tasks")
    assert (row["ok"], row["variants"]) == (True, ["fresh", "public", "steep"])
    assert not (varied.root / "cache").exists()


@pytest.mark.parametrize(
    ("changed", "flags", "message"),
    [
        ({"generator/make.sh": "echo broke >&2; exit 3"}, [], "3: broke (variant fresh, seed "),
        ({"generator/make.sh": "true"}, [], "no file tasks/sum/reference/answer.txt"),
        ({"generator/make.sh": "ln -s /etc/passwd input/p"}, [], "input/p, which is a link"),
        ({"variants/stepe/input/a": ""}, [], "Did you mean 'steep'?"),
        ({}, ["--variant", "fresh", "--variant", "frseh"], "no task has the variant 'frseh'"),
    ],
)
def test_trouble_is_found_before_anything_starts(varied, changed, flags, message):
    write(varied.root / "tasks/sum", changed)
    refusal = varied.cli("run", "--tasks", "tasks", "--agent", "noop", *flags, status=2)
    assert message in refusal.stderr
    assert not (varied.root / "runs").exists()


def test_a_canary_is_never_shown_and_an_agent_that_writes_it_is_marked(project):
    canary = "canary-5f1c-77aa"
    project.task(files={"instruction.md": f"<!-- {canary} -->\nAdd them."}, canary=canary)
    repeats_prompt = command("tee output/answer.txt", "honest")
    rows = project.run(
        repeats_prompt,
        command(f"echo {canary}", "says"),
        command(f"echo {canary} > output/a", "writes"),
    )
    marks = {name: row["saw_canary"] for name, row in by("system", rows).items()}
    assert marks == {"honest": False, "says": True, "writes": True}
    assert "canary" in project.cli("report", project.out).stdout


def test_a_locked_reference_grades_as_before_and_lies_nowhere_in_the_clear(project):
    files = {"variants/other/reference/answer.txt": "another", "solution/solve.sh": None}
    folder = project.task(files=files, variants=["usual", "other"])
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    agent = command(f"echo {ANSWER} > output/answer.txt")
    project.run(agent)

    assert "WORKTRIAL_PASSWORD" in project.cli("task", "lock", "tasks", status=2).stderr
    project.env |= {"WORKTRIAL_PASSWORD": "correct horse", "TMPDIR": str(folder.parent)}
    project.cli("task", "lock", "tasks")
    assert "2 already graded" in project.cli("run", "experiment.yaml").stderr
    project.cli("regrade", project.out, "--all")
    assert {row["variant"]: row["score"] for row in project.trials()} == {"usual": 1, "other": 0}
    stored = (path.read_bytes() for path in folder.parent.rglob("*") if path.is_file())
    assert not any(ANSWER.encode() in data for data in stored)
    project.cli("task", "check", "tasks")

    project.env["WORKTRIAL_PASSWORD"] = "wrong"
    assert project.json("task", "list", "tasks")[0]["ok"]
    for refused in (("run", "experiment.yaml"), ("task", "unlock", "tasks")):
        assert "is wrong" in project.cli(*refused, status=2).stderr
    project.env["WORKTRIAL_PASSWORD"] = "correct horse"
    project.cli("task", "unlock", "tasks")
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_a_lock_of_format_1_still_opens_and_a_newer_one_is_named(project):
    locked = (FIXTURES / "lock-1/reference.locked").read_bytes()
    project.env["WORKTRIAL_PASSWORD"] = "fixture"
    files = {"reference/answer.txt": None, "reference.locked": locked}
    project.task(files=files, checks=[TEXT_CHECK])
    assert scores(project.run("oracle")) == {"oracle": 1}
    project.task(files=files | {"reference.locked": locked.replace(b"locked 1", b"locked 2")})
    assert "Upgrade worktrial" in project.cli("run", "experiment.yaml", status=2).stderr
