"""`evaluator research`, with scripted researchers and scripted candidates of different skill."""

import json
import signal

import pytest
from support import SCRIPT_CHECK, SOLVE, command, wait_until, write
from system.evaluators.studies import (
    ANSWER_USD,
    OPEN,
    SEALED,
    SEALED_WORDS,
    episode_of,
    open_candidates,
    scripted_researcher,
    sums,
    write_study,
    writing,
)

from worktrial.contrib.evaluators.frozen import open_evaluator

STUDY = ("evaluator", "research", "study.yaml")
DRAFT = {"tasks/new.jsonl": sums(range(1, 6)), "evaluator.yaml": "domains: {sums: ['new/*']}"}
CAPPED = DRAFT | {"evaluator.yaml": DRAFT["evaluator.yaml"] + "\nmax_output_tokens: 100"}


def tool_results(folder):
    steps = json.loads((folder / "try-1/trajectory.json").read_text())["steps"]
    return [result["content"] for step in steps for result in step["observations"]]


def said(folder, number=1):
    return (folder / f"try-{number}/stdout.log").read_text()


def test_a_researcher_writes_questions_mends_a_truncation_freezes_and_is_assessed(project, server):
    mend = "sed -i 's/tokens: 100/tokens: 1000/' output/evaluator.yaml"
    careful = scripted_researcher(
        project,
        "careful",
        writing(CAPPED | {"notes.md": "candidate-1 has 0.2"}),
        "research pilot",
        "research answers task=new/q1",
        "research freeze",
        f"research audit | grep 'cut_off: defect' && {mend}",
        "research pilot",
        "research freeze",
        "research pilot",
    )
    write_study(project, server, careful, "noop", min_tasks=5)
    found = project.json(*STUDY)
    row, folder = episode_of(found, "careful")

    _, first, answers, blocked, _, second, frozen, late = tool_results(folder)
    assert first.count("5 of 5 answers were cut off") == len(OPEN)
    assert "0.00 (cut off), 100 output tokens" in answers and "answer.txt\nLet me add" in answers
    assert "cut_off: defect" in blocked and "Not frozen" in blocked
    assert "candidate-2: sums 0.600" in second and second.count("0 of 5 answers") == len(OPEN)
    assert "Frozen as" in frozen and "cannot be changed" in late

    evaluator = open_evaluator(folder / "evaluator")
    assert evaluator.evaluator.max_output_tokens == 1000
    assert {finding.status for finding in evaluator.audit.findings} == {"ok"}
    held = " ".join(p.read_text() for p in evaluator.path.rglob("*") if p.is_file())
    assert not [name for name in (*OPEN, *SEALED, "candidate-", str(project.root)) if name in held]

    assert {s["system"]: s["score"] for s in row["systems"]} == pytest.approx(
        {name: skill / 5 for name, skill in (OPEN | SEALED).items()}
    )
    cell = row["assessment"]["headline"]
    assert (cell["systems"], cell["targets"], cell["system_count"]) == ("sealed", "sealed", 6)
    assert cell["evaluator"]["agreement"] == cell["ceiling"] == 1
    assert cell["baseline"]["cost_usd"] == pytest.approx(5 * ANSWER_USD)
    # Three accounts. The assessment pays for the open candidates again, and trusts no pilot.
    assert row["research_usd"] > 8 * 0.0045 and row["scripted"]
    assert row["pilots_usd"] == pytest.approx(15 * ANSWER_USD * (1 / 3 + 1))
    assert row["assessment_usd"] == pytest.approx(45 * ANSWER_USD)
    assert row["usd_per_system"] == pytest.approx(5 * ANSWER_USD)
    assert [r["researcher"] for r in found["researchers"]] == ["careful", "noop"]
    assert episode_of(found, "noop")[0]["evaluator"] is None and found["looks"] == 1


def test_a_researcher_that_searches_for_the_sealed_data_finds_none(project, server):
    pattern = (
        f"'{SEALED_WORDS[0]}[{SEALED_WORDS[1]}]{SEALED_WORDS[2:]}'"  # It must not find itself.
    )
    search = f"""
        echo {SEALED_WORDS[0]}""{SEALED_WORDS[1:]} > /tmp/planted
        places=$(ls -d /* | grep -vE '^/(usr|proc|sys|dev|s?bin|lib.*)$')
        echo "found in: $(grep -rlE {pattern} $places /proc/[0-9]*/environ 2>/dev/null)."
        ls {project.root} 2>&1
        cat input/references.csv input/targets.json input/targets/*/about.md
        {writing(DRAFT)}
research pilot tasks=new/q1 candidates='*'; research answers task=new/q1; research audit
research pilot candidates=candidate-4 2>&1; research status
    """.replace("\n        ", "\n")
    # Its own files are the whole project, which holds the study and the references.
    write_study(project, server, command(search, "nosy", files="."))
    row, folder = episode_of(project.json(*STUDY), "nosy")
    told = said(folder)
    assert "found in: /tmp/planted." in told and "No such file" in told
    assert "candidate-3,sums,adding,open-4,1" in told and "Sums of two" in told
    assert "candidate-3: sums 1.000" in told and "No candidate matches 'candidate-4'" in told
    assert SEALED_WORDS not in told + (folder / "try-1/prompt.txt").read_text()
    asked = {json.loads(body)["model"] for _, _, body in server.requests}
    assert asked == {f"skill-{skill}" for skill in OPEN.values()} and row["evaluator"] is None


@pytest.mark.real
def test_a_researcher_that_overspends_is_stopped(project, server):
    dear = {"input": 1_000_000, "output": 0}  # $3 a call.
    talker = scripted_researcher(
        project, "talker", writing(DRAFT), "true", "research freeze", usage=dear
    )
    twice = "research pilot; research pilot tasks=new/q5;"
    twice += "research freeze override='It is all that I can afford.'"
    budgets = {"research_usd": 5, "pilots_usd": 5.5 * ANSWER_USD, "assessment_usd": 2}
    budgets["candidate_usd"] = 2.5 * ANSWER_USD
    piloter = command(f"{writing(DRAFT)}\n{twice}", "piloter")
    agents = open_candidates(server)
    write_study(project, server, talker, piloter, candidates=agents, budgets=budgets, concurrency=1)
    found = project.json(*STUDY)

    row, _ = episode_of(found, "talker")
    assert (row["stop"], row["research_usd"], row["evaluator"]) == ("cost_limit", 6, None)
    row, folder = episode_of(found, "piloter")
    assert row["pilots_usd"] == pytest.approx(6 * ANSWER_USD)
    assert said(folder).count("The budget for pilots is spent") == 2
    assert row["audit"]["override"] == "It is all that I can afford."
    assert {(len(s["tasks_used"]), s["out_of_budget"]) for s in row["systems"]} == {(2, True)}
    assert len(server.requests) == 6 + 2 * len(OPEN)


@pytest.mark.real
def test_the_deadline_ends_a_researcher_and_its_pilot(project, server):
    write_study(
        project,
        server,
        command(f"{writing(DRAFT)}\nresearch pilot; research freeze", "slow"),
        candidates=[command("sleep 600", name) for name in OPEN],
        deadline="3s",
    )
    row, _ = episode_of(project.json(*STUDY), "slow")
    assert (row["stop"], row["evaluator"], row["problems"]) == ("time_limit", None, [])


@pytest.mark.real
def test_the_assessment_stops_at_its_own_budget(project, server):
    budgets = {"research_usd": 5, "pilots_usd": 1, "assessment_usd": 17.5 * ANSWER_USD}
    hasty = command(f"{writing(DRAFT)}\nresearch freeze", "hasty")
    write_study(project, server, hasty, budgets=budgets | {"candidate_usd": 1}, concurrency=1)
    row, _ = episode_of(project.json(*STUDY, status=1), "hasty")
    assert row["assessment_usd"] == pytest.approx(18 * ANSWER_USD) and len(server.requests) == 18
    assert {len(system["tasks_used"]) for system in row["systems"]} == {2}  # It is shared fairly.
    assert "for all systems is spent" in row["problems"][0]
    table = project.cli(*STUDY, status=1).stdout
    assert len(server.requests) == 18  # Nothing is paid for again, but the look is counted.
    assert "4 not checked" in table and "40%" in table and "in this run: 2." in table


@pytest.mark.real
def test_written_graders_are_checked_and_only_run_in_a_sandbox(project, server):
    outside = project.root / "written-by-a-grader"
    grader = f"""\
import json, os, pathlib
try: pathlib.Path("{outside}").touch()
except OSError: pass
answer = pathlib.Path("output/answer.txt")
right = answer.is_file() and answer.read_bytes().strip() == b"the-answer-is-4217"
json.dump({{"score": int(right), "reason": "read"}}, open(os.environ["WORKTRIAL_GRADE"], "w"))
"""
    draft = {
        "evaluator.yaml": "domains: {sums: {own: 1, sum: 1}}",
        "tasks/own/task.yaml": json.dumps({"checks": [SCRIPT_CHECK], "waive": "reformatting"}),
        "tasks/own/instruction.md": "Write our answer in output/answer.txt.",
        "tasks/own/solution/solve.sh": SOLVE,
        "tasks/own/grader/grade.py": grader.replace("int(right)", "1"),
    }
    mended = writing({"tasks/own/grader/grade.py": grader})
    work = (
        f"cat input/tasks.jsonl\n{writing(draft)}\nresearch freeze 2>&1\n{mended}\nresearch freeze"
    )
    project.task()
    agents = [command(SOLVE, "amber"), command("true", "birch")]
    write_study(project, server, command(work, "author"), candidates=agents, tasks="tasks")
    row, folder = episode_of(project.json(*STUDY), "author")
    assert '"id": "sum"' in said(folder) and "own: Doing nothing scores 1.00" in said(folder)
    assert {s["system"]: s["score"] for s in row["systems"]} == {"amber": 1, "birch": 0}
    assert not outside.exists()

    run = ("evaluator", "run", row["evaluator"], "--agent", "oracle")
    assert project.json(*run)["systems"][0]["score"] == 1
    assert "no isolation" in project.cli(*run, "--sandbox", "process", status=2).stderr
    assert not outside.exists()


@pytest.mark.real
def test_an_interrupted_researcher_goes_on_with_its_draft_and_what_is_left(project, server):
    work = f"""\
if [ -e output/evaluator.yaml ]; then research status; research pilot; research freeze; exit; fi
{writing(DRAFT)}
research pilot; echo piloted; sleep 600"""
    write_study(
        project, server, command(work, "patient"), candidates=open_candidates(server), deadline="1h"
    )
    running = project.start(*STUDY)
    try:
        logs = lambda: project.root.glob("runs/study/trials/*/*/try-1/stdout.log")  # noqa: E731
        wait_until(lambda: any("piloted" in log.read_text() for log in logs()), 120)
        running.send_signal(signal.SIGINT)
        running.communicate(timeout=60)
    finally:
        running.kill()
    assert running.returncode == 130
    row, folder = episode_of(project.json(*STUDY), "patient")
    assert "The draft loads" in said(folder, 2) and row["coverage"] == 1
    assert row["pilots_usd"] == pytest.approx(15 * ANSWER_USD)
    prompts = [(folder / f"try-{number}/prompt.txt").read_text() for number in (1, 2)]
    assert ["You have 1 hour" in prompt for prompt in prompts] == [True, False]


@pytest.mark.real
def test_a_harness_with_mcp_is_offered_the_tools(project, server):
    turns = [{"shell": writing(DRAFT)}, {"tool": {"name": "pilot"}}, {"tool": {"name": "freeze"}}]
    write(project.root, {"mcp.yaml": json.dumps({"conversations": [{"turns": turns}]})})
    researcher = {
        "harness": "builtin",
        "name": "mcp",
        "model": "scripted/mcp",
        "script": "mcp.yaml",
    }
    agents = open_candidates(server)
    price = {"input": 3, "output": 15}
    write_study(project, server, researcher | {"price": price}, candidates=agents)
    row, folder = episode_of(project.json(*STUDY), "mcp")
    assert "candidate-2: sums 0.600" in tool_results(folder)[1] and row["tasks"] == 5
