"""The commands, as a user meets them."""

import json
import os
import pty
import shutil
import subprocess
import sys

import pytest
from support import FIXTURES, SOLVE, by, command, scores, write
from typer.testing import CliRunner

import worktrial
from worktrial.cli.app import build_app
from worktrial.store.run import FORMAT_VERSION


def test_the_demo_ends_with_a_leaderboard(project):
    shown = project.cli("demo")
    leaderboard = shown.stdout.partition("\n\n")[0]
    ranks = [line.split()[0] for line in leaderboard.splitlines()[1:]]
    assert ranks == ["1", "2", "control", "control"]
    assert "careful wins" in shown.stdout.splitlines()[-1]
    assert leaderboard in (FIXTURES.parent.parent / "README.md").read_text()
    assert "Scripted model" in shown.stdout
    assert "[120/120 done, 0 running, 0 missing, $" in shown.stderr
    assert "\x1b" not in shown.stdout + shown.stderr
    again = project.cli("demo", "--json")
    assert "120 already graded" in again.stderr
    assert [s["on_frontier"] for s in json.loads(again.stdout)["systems"]] == [
        None,
        True,
        True,
        None,
    ]


def test_the_json_has_the_shapes_of_the_contract(project):
    project.task("a")
    project.task("b", {"solution/solve.sh": "true"})
    printed = project.json("run", "--tasks", "tasks", "--agent", "oracle", "--repeats", 2)
    (standing,) = project.json("report", "runs/tasks")["systems"]
    assert printed["systems"] == [standing]
    expected = {"system": "oracle", "tasks": 2, "trials": 4, "missing": 0, "score": 0.5}
    expected |= {"pass_rate": 0.5, "rank_interval": [1, 1], "pass_at_k": {"1": 0.5, "2": 0.5}}
    assert standing.items() >= expected.items()
    assert standing["score_interval"] == pytest.approx([0.01258, 0.98742], abs=1e-5)
    row = project.json("trials", "runs/tasks")[0]
    expected = {"task": "a", "system": "oracle", "repeat": 1, "score": 1, "passed": True}
    expected |= {"stop": "finished", "fault": None, "tokens": 0, "cost_usd": 0}
    assert row.items() >= expected.items()
    assert row["seconds"] > 0
    listed = project.json("task", "list", "tasks")[0]
    assert listed.items() >= {"task": "a", "format": "native", "ok": True, "problems": []}.items()


def test_a_command_gets_the_instruction_its_limit_its_files_and_its_settings(project):
    project.task(limits={"time": "10m"})
    write(
        project.root,
        {"mine/main.sh": "cat; ls -A . *put; echo $WORKTRIAL_{TIME_LIMIT,SETTINGS} $X"},
    )
    agent = command("bash $WORKTRIAL_AGENT/main.sh", files="mine", env={"X": 1}, settings={"a": 2})
    (row,) = project.run(agent)
    assert project.stdout_of(row) == (
        "Write the answer to sum in output/answer.txt.\n\nYou have 10 minutes for this task.\n"
        '.:\ninput\noutput\n\ninput:\nnumbers.txt\n\noutput:\n600 {"a": 2} 1\n'
    )


def test_a_solution_saved_on_windows_runs(project):
    project.task(files={"solution/solve.sh": f"\ufeffset -e\r\n{SOLVE}\r\n"})
    assert scores(project.run("oracle")) == {"oracle": 1}


def test_a_dry_run_prints_the_plan_and_writes_nothing(project):
    project.task(limits={"time": "10m"})
    project.experiment("oracle", "noop", repeats=3)
    assert (
        "1 task x 2 systems x 3 repeats = 6 trials"
        in project.cli("run", "experiment.yaml", "--dry-run").stdout
    )
    assert not (project.root / "runs").exists()
    project.run(flags=["--repeats", 1])
    planned = project.json("run", "experiment.yaml", "--dry-run")["trials"]
    assert [trial["next"] for trial in planned] == [None, None] + ["run"] * 4


def test_evidence_is_only_ever_added(project):
    task = project.task()
    (first,) = project.run("oracle")

    write(task, {"reference/answer.txt": "another"})
    (regraded,) = project.run()
    assert (regraded["trial"], regraded["score"], regraded["tries"]) == (first["trial"], 0, 1)

    instruction = (task / "instruction.md").read_text()
    write(task, {"instruction.md": "Another."})
    assert (
        "1 earlier trial (sum: changed instruction or input)"
        in project.cli("run", "experiment.yaml").stderr
    )
    assert project.trials()[0]["trial"] != first["trial"]

    write(task, {"instruction.md": instruction})
    (renamed,) = project.run({"harness": "oracle", "name": "renamed"})
    assert renamed == regraded | {"system": "renamed"}
    assert len(project.stored("try-*")) == 2


def test_filters_choose_what_runs_and_hide_nothing_that_ran(project):
    project.task("a")
    project.task("b")
    project.experiment("oracle", "noop")

    def after(*flags):
        return [
            (row["task"], row["system"]) for row in project.run(flags=flags) if row["tries"] == 1
        ]

    assert after("--only-task", "a", "--only-agent", "noop") == [("a", "noop")]
    assert after("--only-task", "b") == [("a", "noop"), ("b", "oracle"), ("b", "noop")]
    assert "different tasks" in project.cli("report", project.out).stdout


def test_a_filter_changes_neither_what_an_agent_sees_nor_who_has_a_score(project):
    first = project.task("a")
    (project.task("b") / "reference/answer.txt").unlink()
    write(project.root, {"answers/b.txt": "secret", "main.sh": ""})
    (project.root / "tasks/b/reference/answer.txt").symlink_to(project.root / "answers/b.txt")
    before = project.run(command("find $WORKTRIAL_AGENT -type f", files="."), "oracle")
    write(project.root, {"run.log": "the last run's output"})
    write(first, {"reference/answer.txt": "changed"})
    after = project.run(flags=["--only-task", "a", "--only-agent", "agent"])
    assert [(row["trial"], row["tries"]) for row in after] == [(row["trial"], 1) for row in before]
    assert [row["score"] for row in after] == [0, 0, 0, 0]


def test_fail_under_counts_missing_trials_as_zero_and_comes_before_them(project):
    project.task("a")
    project.script_task("raise SystemExit(1)", "b")
    project.experiment("oracle", retries=0)
    assert (
        "between 0.50 and 1.00"
        in project.cli("run", "experiment.yaml", "--fail-under", 0.5, status=1).stdout
    )
    assert (
        "scores 0.5000"
        in project.cli("run", "experiment.yaml", "--fail-under", 0.6, status=3).stderr
    )
    project.cli("run", "experiment.yaml", "--fail-under", 80, status=2)


def test_several_sources_neither_count_twice_nor_pool_different_systems(project):
    project.task()
    project.run(command(SOLVE))
    shutil.copytree(project.out, project.root / "copy")
    assert len(project.json("trials", project.out, "copy")) == 1
    project.experiment(command("true"))
    project.cli("run", "experiment.yaml", "--out", "other")
    standings = project.json("report", project.out, "other")["systems"]
    assert [(s["system"][:6], s["score"]) for s in standings] == [("agent#", 1), ("agent#", 0)]


def test_what_an_agent_wrote_stays_text(project):
    project.task()
    nasty = r"printf '\e]0;title\a\e[2J[bold]x[/red] \u202e\r' | tee output/answer.txt"
    (row,) = project.run(command(nasty, "[/b]\x1b[31m"))
    for arguments in (
        ("show", project.out, "sum", "--full"),
        ("trials", project.out),
        ("report", project.out),
    ):
        shown = project.cli(*arguments).stdout
        assert "[/b]\\x1b[31m" in shown
        assert not set(shown) & set("\x1b\a\u202e")
    assert "[bold]x[/red]" in project.cli("show", project.out, row["trial"][:4]).stdout


def test_on_a_terminal_progress_is_live(project):
    project.task()
    project.experiment(command("sleep 1"), repeats=2, concurrency=1)
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-m", "worktrial", "run", "experiment.yaml"]
    runner = subprocess.Popen(
        argv, env=project.env | {"TERM": "xterm"}, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    screen = b""
    with open(ours, "rb", 0) as terminal, pytest.raises(OSError, match="Input/output"):
        while True:
            screen += terminal.read(4096)
    assert runner.wait() == 0
    assert b"1/2 done, 1 running, 0 missing, $0.00 spent, ~" in screen
    assert b"working" in screen
    assert b"[1/2 done" not in screen


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        (["run"], "both --tasks and --agent"),
        (["run", "tasks"], "write --tasks tasks"),
        (["run", "missing.yaml"], "missing.yaml: no such file"),
        (["report", "tasks"], "not a run folder"),
        (["report", "runs"], "Did you mean runs/old?"),
        (["show", "runs/old", "nonesuch"], "there is no trial"),
        (["show", "runs/old", "sum"], "could be any of"),
        (["task", "list", "runs"], "holds no task"),
        (["run", "-j", "0"], "error: invalid value for '-j'"),
        (["report", "--nonesuch"], "See `worktrial report --help`"),
        (["trials", "runs/old", "--format", "csv", "--json"], "Give one of them"),
        (["run", "--tasks=tasks", "--agent=noop", "--budget-usd=0"], "--budget-usd: should be"),
        (["run", "--tasks=tasks", "--agent=noop", "--only-task=x*"], "there is no 'x*'"),
        (["analyze"], "Commands:"),
    ],
)
def test_bad_usage_exits_2_with_the_mend(files, arguments, mend):
    files.task()
    shutil.copytree(FIXTURES / "format-1/run", files.root / "runs/old")
    assert mend in files.cli(*arguments, status=2).stderr


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_what_each_format_version_stored_still_opens_resumes_and_regrades(project, version):
    shutil.copytree(FIXTURES / f"format-{version}", project.root, dirs_exist_ok=True)
    stored = json.loads((project.root / "trials.json").read_text())

    def assert_unchanged():
        for row, expected in zip(project.json("trials", "run"), stored, strict=True):
            assert row.items() >= expected.items()

    assert_unchanged()
    assert "> bash: " in project.cli("show", "run", "sum/scripted").stdout
    resumed = project.cli("run", "experiment.yaml", "--out", "run")
    assert "to run" not in resumed.stderr  # A check that has been mended since grades again.
    assert_unchanged()
    resumed = project.cli("run", "experiment.yaml", "--out", "run")
    assert f": {len(stored)} already graded." in resumed.stderr
    project.cli("regrade", "run", "--all")
    assert_unchanged()


def test_a_newer_format_and_a_damaged_record_are_named(files):
    run = shutil.copytree(FIXTURES / "format-1/run", files.root / "run")
    record = next(run.glob("trials/*/*/try-1/try.json"))
    record.write_text(record.read_text()[:20])
    assert "try-1/try.json: damaged" in files.cli("trials", "run", status=2).stderr
    write(run, {"worktrial-run.json": '{"version": 99}'})
    assert "run format 99" in files.cli("trials", "run", status=2).stderr


def test_help_loads_nothing_heavy():
    code = "import atexit, sys; from worktrial.cli.app import main\n"
    code += "atexit.register(lambda: print(*sys.modules)); main()"
    argv = [sys.executable, "-c", code, "--help"]
    printed = subprocess.run(argv, capture_output=True, text=True, check=True).stdout.split()
    heavy = {"pydantic", "polars", "aiohttp", "scipy", "numpy", "yaml", "asyncio"}
    assert "Usage:" in printed and heavy.isdisjoint(printed)


@pytest.mark.parametrize("command", ["", "task", "evaluator", "analyze", "task check", "view"])
def test_help_is_the_same_when_only_the_named_commands_are_built(command):
    words = [*command.split(), "--help"]
    whole, named = (CliRunner().invoke(build_app(w), words) for w in (None, frozenset(words)))
    assert whole.exit_code == 0 and named.stdout == whole.stdout


def test_the_python_api(project):
    project.task()
    rows = worktrial.run(tasks=["tasks"], agents=["oracle", "noop"], out="here")
    assert by("system", rows) == by("system", project.json("trials", "here"))
    with pytest.raises(worktrial.InputError, match="no such folder"):
        worktrial.run(tasks=["nowhere"], agents=["noop"])


def test_an_outside_package_adds_a_check(project):
    plugin = """
from worktrial.core.task import Verdict
from worktrial.core.check import CheckSettings
class CountFiles:
    settings_model = CheckSettings
    def __init__(self, settings, folder): pass
    async def judge(self, grading): return Verdict(len(grading.submission.files.entries) / 4, "")
"""
    entry_points = "[worktrial.checks]\ncount = extra:CountFiles\nbroken = absent:Check\n"
    metadata = {"extra-1.dist-info/METADATA": "Name: extra\nVersion: 1\n"}
    write(
        project.root / "site",
        {"extra.py": plugin, "extra-1.dist-info/entry_points.txt": entry_points} | metadata,
    )
    project.install(project.root / "site")
    project.task(checks=[{"type": "count"}])
    assert scores(project.run("oracle")) == {"oracle": 0.25}
    project.task(checks=[{"type": "broken"}])
    assert "failed to load" in project.cli("run", "experiment.yaml", status=2).stderr


def test_filters_take_patterns(files):
    for name in ("sum-1", "sum-2", "other"):
        files.task(name)
    files.experiment("oracle", "noop")
    plan = files.json("run", "experiment.yaml", "--dry-run", "--only-task=sum*", "--only-agent=*p")
    assert [(t["task"], t["system"]) for t in plan["trials"]] == [
        ("sum-1", "noop"),
        ("sum-2", "noop"),
    ]


def test_the_limit_on_open_files_is_raised_for_many_trials_at_once_or_named(project):
    project.task()
    project.experiment(command(f"sleep 1; {SOLVE}"), repeats=12, concurrency=12)
    project.prefix = ["sh", "-c", 'ulimit -n 48; exec "$@"', "sh"]
    assert "ulimit -Hn" in project.cli("run", "experiment.yaml", status=2).stderr
    project.prefix = ["sh", "-c", 'ulimit -Sn 48; exec "$@"', "sh"]
    assert [row["score"] for row in project.run()] == [1] * 12


def test_all_problems_come_at_once_and_nothing_is_started(files):
    files.task("a", {"instruction.md": None}, id="same")
    files.task("b", {"reference/answer.txt": None}, id="same")
    files.experiment("nop", sandbox="dokker")
    said = files.cli("run", "experiment.yaml", status=2).stderr
    assert said.count("error: ") == 5
    assert "both have the id 'same'" in said
    assert not (files.root / "runs").exists()
