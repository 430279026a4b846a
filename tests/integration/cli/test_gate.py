"""`gate` and `run --baseline`, as a team would use them on a function of its own."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import FIXTURES, ROOT, command, wait_until, write
from support.manual import examples
from support.model_server import REAL_KEY

from worktrial.core.places import BUNDLED

AGENT = {"name": "mine", "harness": "python", "function": "helpdesk:answer"}
RUN = ("run", "eval.yaml")
GATED = (*RUN, "--baseline", "baseline.json")
SAVE = (*RUN, "--save-baseline", "baseline.json")


def questions(count, word="Double"):
    return "id,question,answer\n" + "".join(f"q{n},{word} {n}.,{2 * n}\n" for n in range(count))


def helpdesk(wrong_below=0, more="pass"):
    return (
        "import os, re, time\n"
        "def answer(turn):\n"
        f"    {more}\n"
        "    n = int(re.search(r'(\\d+)\\.', turn.message)[1])\n"
        f"    return f'ANSWER: {{2 * n + (n < {wrong_below})}}'\n"
    )


@pytest.fixture
def team(files):
    experiment = yaml.safe_dump({"tasks": ["qs.csv"], "agents": [AGENT]})
    write(files.root, {"eval.yaml": experiment, "qs.csv": questions(10), "helpdesk.py": helpdesk()})
    files.out = files.root / "runs/eval"
    return files


def test_a_broken_function_fails_and_every_link_leads_to_its_trial(team):
    team.cli(*SAVE)
    saved = (team.root / "baseline.json").read_text()
    assert str(team.root) not in saved
    assert "ANSWER" not in saved
    write(team.root, {"helpdesk.py": helpdesk(wrong_below=6)})
    found = team.json(*GATED, *SAVE[2:], "--markdown", "g.md", "--junit", "out/g.xml", status=3)
    (system,) = found["gate"]["systems"]
    assert (system["verdict"], system["difference"]) == ("worse", -0.6)
    assert system["regressed_tasks"] == [f"qs/q{n}" for n in range(6)]
    assert (team.root / "baseline.json").read_text() == saved
    assert "qs/q5" in (team.root / "g.md").read_text()
    assert "<failure" in (team.root / "out/g.xml").read_text()
    for side, score in (("trial", 0), ("baseline_trial", 1)):
        shown = team.json(*system["regressions"][0][side]["command"].split()[1:])
        assert (shown["task"], shown["score"]) == ("qs/q0", score)
    assert team.json("gate", "runs/eval", *GATED[2:], status=3) == found["gate"]


def test_changed_tasks_are_left_out_and_named(team):
    team.cli(*SAVE)
    changed = questions(11).replace("Double 1.", "Twice 1.").replace("Double 2.,4", "Double 2.,5")
    write(team.root, {"qs.csv": changed})
    (system,) = team.json(*GATED)["gate"]["systems"]
    assert (system["changed_tasks"], system["new_tasks"]) == (["qs/q1", "qs/q2"], ["qs/q10"])
    assert (system["tasks"], system["difference"]) == (8, 0)


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--baseline", "lost.json"], "lost.json: not found"),
        (["--baseline", "two.csv"], "no system can be paired"),
        (["--baseline", "other.csv"], "no task in common"),
        (["--baseline", "changed.csv"], "every task that it shares"),
        (["--baseline", "changed.csv", "--dry-run"], "every task that it shares"),
        (["--baseline", "same.csv", "--cost-margin", "0.2"], "--cost-margin: no trial"),
        (["--baseline", "same.csv", "--markdown", "helpdesk.py"], "did not write it"),
        (["--junit", "g.xml"], "--junit: needs something to compare with"),
    ],
)
def test_bad_input_spends_nothing(team, flags, told):
    tables = {
        "other.csv": "system,task,score\nmine,z,1",
        "two.csv": "system,task,score\na,qs/q1,1\nb,qs/q1,1",
        "same.csv": "system,task,score\nmine,qs/q1,1",
        "changed.csv": "system,task,score,seen_digest\nmine,qs/q1,1,abc",
    }
    write(team.root, tables)
    assert told in team.cli(*RUN, *flags, status=2).stderr
    assert not team.out.exists()


def test_the_baseline_may_be_the_runs_own_folder(team):
    team.cli(*RUN)
    write(team.root, {"helpdesk.py": helpdesk(wrong_below=10)})
    for _ in range(2):  # A job that is tried again must not meet its own results.
        found = team.json(*RUN, "--baseline", "runs/eval", status=3)["gate"]
        earlier = found["systems"][0]["regressions"][0]["baseline_trial"]
        assert earlier["command"] is None
        assert list((team.root / earlier["folder"]).glob("try-1/submission/answer.txt"))


def test_what_failed_the_gate_does_not_become_the_baseline(team):
    on_host = command("true", "unversioned", runs_in="host")  # It is new in every run.
    write(
        team.root, {"eval.yaml": yaml.safe_dump({"tasks": ["qs.csv"], "agents": [AGENT, on_host]})}
    )
    team.cli(*RUN)
    for edit in ("pass", "pass", "0"):
        write(team.root, {"helpdesk.py": helpdesk(wrong_below=10, more=edit)})
        team.cli(*RUN, "--baseline", "runs/eval", status=3)


def test_a_run_goes_on_until_it_is_settled_and_is_judged_alike_later(team):
    team.cli(*SAVE)
    flags = ("--margin", "0.15", "--require", "not-worse")
    team.cli(*GATED, *flags, status=3)
    found = team.json(*GATED, *flags, "--until-settled")["gate"]
    (system,) = found["systems"]
    assert (system["verdict"], system["trials"]) == ("not_worse", 40)
    assert system["confidence"] == pytest.approx(1 - 2 * 0.05 * 0.4 / 3, abs=1e-6)
    assert team.json("gate", "runs/eval", *GATED[2:], *flags) == found
    assert team.json(*GATED, *flags, "--until-settled")["gate"] == found
    refused = team.cli(*GATED, "--until-settled", "--max-repeats", 16, status=2)
    assert "--max-repeats 8" in refused.stderr


def test_going_on_resumes_as_one_measurement(project):
    project.task()
    count, hold = project.root / "count", project.root / "hold"
    script = (
        f"echo >> {count}; while [ -e {hold} ] && [ $(wc -l < {count}) -gt 2 ]; do sleep 0.05; done"
    )
    project.experiment(command(script, runs_in="host"), concurrency=1)
    write(project.root, {"was.csv": "system,task,score\nagent,sum,0", "hold": ""})
    arguments = ("run", "experiment.yaml", "--baseline", "was.csv", "--until-settled")
    with project.start(*arguments, "--max-repeats", 4) as process:
        wait_until(lambda: count.exists() and len(count.read_text()) == 3)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    hold.unlink()
    (system,) = project.json(*arguments, "--max-repeats", 4)["gate"]["systems"]
    assert (system["trials"], system["confidence"]) == (4, 0.94)
    assert len(count.read_text()) == 5  # Only the trial that was interrupted ran twice.


def test_going_on_draws_new_data_and_still_pairs_the_task(project):
    make = "echo $WORKTRIAL_SEED > input/seed; echo $WORKTRIAL_SEED > reference/answer.txt"
    project.task(files={"reference/answer.txt": None}, generator=make)
    project.experiment(command("cp input/seed output/answer.txt"))
    project.cli("run", "experiment.yaml", "--out", "first", "--save-baseline", "b.json")
    flags = ("--baseline", "b.json", "--until-settled", "--max-repeats", 2)
    rows = project.run(flags=flags)
    assert (len({row["seed"] for row in rows}), [row["score"] for row in rows]) == (2, [1, 1])
    project.task(files={"reference/answer.txt": None}, generator=f"{make}; true")
    assert "has changed since" in project.cli("run", "experiment.yaml", *flags, status=2).stderr


def test_going_on_ends_with_the_budget(team, server):
    server.follow([{"say": "ANSWER: 2"}])
    team.env["TEST_KEY"] = REAL_KEY
    agent = {"harness": "model", "price": {"input": 1000, "output": 1000}, **server.settings()}
    write(team.root, {"eval.yaml": yaml.safe_dump({"tasks": ["qs.csv"], "agents": [agent]})})
    cost = team.json(*SAVE)["systems"][0]["cost_usd"]
    ended = team.cli(*GATED, "--until-settled", "--budget-usd", 3.5 * cost)
    assert "The baseline has one trial of each task" in ended.stderr
    assert "going on to 4 repeats would cost" in ended.stderr
    assert len(server.requests) == 20
    team.cli(*GATED, "--until-settled", "--budget-usd", 4.5 * cost)
    assert len(server.requests) == 40


def test_a_system_that_is_down_is_no_pass_and_no_baseline(team, server):
    team.cli(*SAVE)
    team.env["TEST_KEY"] = "not-the-servers-key"
    agent = {"harness": "model", **server.settings()}
    write(team.root, {"eval.yaml": yaml.safe_dump({"tasks": ["qs.csv"], "agents": [agent]})})
    found = team.json(*GATED, "--until-settled", status=1)["gate"]
    assert (found["verdict"], found["systems"][0]["regressed_tasks"]) == ("undecided", [])
    assert "could not be measured" in team.cli("gate", "runs/eval", *GATED[2:], status=1).stdout
    team.cli("gate", "runs/eval", *GATED[2:], "--require", "not-worse", status=3)
    assert "was not saved" in team.cli(*RUN, "--save-baseline", "new.json", status=1).stderr
    team.cli("gate", "runs/eval", "--save-baseline", "new.json", status=2)
    assert not (team.root / "new.json").exists()


def test_another_tools_logs_can_be_either_side(files):
    logs = FIXTURES / "logs/lm-eval"
    files.cli("gate", logs, "--benchmark", "picks", "--save-baseline", "b.json")
    for now, was in ((logs, "b.json"), ("b.json", logs)):
        (system,) = files.json("gate", now, "--baseline", was, "--benchmark", "picks")["systems"]
        assert (system["difference"], system["tasks"] > 1) == (0, True)


def test_the_flags_for_tables_serve_both_sides_but_not_a_baseline_file(files):
    def percentages(score):
        return "case,mark\n" + "".join(f"c{n},{score + n}\n" for n in range(10))

    write(files.root, {"was.csv": percentages(80), "now.csv": percentages(40)})
    flags = ("--system", "mine", "--column=task=case", "--column=score=mark", "--scale", 100)
    files.cli("gate", "was.csv", *flags, "--save-baseline", "b.json")
    for baseline in ("was.csv", "b.json"):
        found = files.json("gate", "now.csv", "--baseline", baseline, *flags, status=3)
        assert found["systems"][0]["difference"] == -0.4
        link = found["systems"][0]["regressions"][0]["baseline_trial"]
        assert files.json(*shlex.split(link["command"])[1:])["score"] == link["score"]
    assert "give --baseline" in files.cli("gate", "b.json", status=2).stderr


def test_the_example_workflow_is_the_template_filled_in():
    source = "worktrial @ git+https://github.com/YOUR-ORGANISATION/worktrial"
    template = (BUNDLED / "starter/workflow.yml").read_text()
    example = (ROOT / "examples/github-actions.yml").read_text()
    assert example == template.replace("WORKTRIAL_SOURCE", source) != template


def run_job(project):
    """As GitHub would, but for its own actions and the installing. Returns the job's page."""
    workflow = yaml.safe_load((ROOT / "examples/github-actions.yml").read_text())
    steps, failed = workflow["jobs"]["gate"]["steps"], False
    page = write(project.root, {"page.md": ""}) / "page.md"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    env = project.env | {"PATH": path, "GITHUB_STEP_SUMMARY": str(page)}
    for step in (step for step in steps if not step.get("name", "Install").startswith("Install")):
        if failed and step.get("if") != "${{ !cancelled() }}":
            continue
        if "run" in step:
            ended = subprocess.run(
                ["bash", "-ec", step["run"]], cwd=project.root, env=env, check=False
            )
            failed |= ended.returncode != 0
        else:
            assert all((project.root / kept).exists() for kept in step["with"]["path"].split())
    return failed, page.read_text()


def test_the_example_workflow_passes_and_fails(team):
    team.cli(*SAVE, "--out", "elsewhere")
    failed, page = run_job(team)
    assert (failed, "gate: passed" in page) == (False, True)
    write(team.root, {"helpdesk.py": helpdesk(wrong_below=10)})
    failed, page = run_job(team)
    assert (failed, "gate: failed" in page) == (True, True)


def test_the_manuals_baseline_is_one(files):
    write(files.root, {"baseline.json": examples("docs/reference/gate.md", "json")[0]})
    assert files.json("report", "baseline.json")["systems"][0]["trials"] == 6
