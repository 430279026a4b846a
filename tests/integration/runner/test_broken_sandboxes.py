"""A sandbox that dies under an agent again is its failure, unless a control's dies too."""

import os
import signal

from support import (
    GRADER,
    SOLVE,
    by,
    command,
    descendants,
    processes,
    scores,
    unique_sleep,
    wait_until,
)
from support.cheats import KILL


def kill_sandbox_of(runner, sleep, times):
    """From outside, each time that this command is running in one."""
    for _ in range(times):
        wait_until(lambda: any(line == sleep for _, line in processes().values()))
        table = processes()
        agent = guest = next(pid for pid, (_, line) in table.items() if line == sleep)
        while table[table[guest][0]][1].partition(" ")[0].rpartition("/")[2] != "bwrap":
            guest = table[guest][0]
        assert guest in descendants(runner.pid)
        os.kill(guest, signal.SIGKILL)
        wait_until(lambda killed=(agent, guest): processes().keys().isdisjoint(killed))


def test_two_deaths_score_0_and_one_is_forgiven(project):
    project.task()
    once = f"mkdir {project.root}/died && {{ {KILL}; }}; {SOLVE}"
    agents = command(f"{SOLVE}; {KILL}", "killer"), command(once, "unlucky")
    rows = by("system", project.run(*agents, sandbox="process"))
    outcome = {name: (r["score"], r["tries"], r["broke_sandbox"]) for name, r in rows.items()}
    assert outcome == {"killer": (0, 2, True), "unlucky": (1, 2, False)}
    assert "the agent broke its sandbox" in project.reasons(rows["killer"])
    warnings = project.json("report", project.out)["warnings"]
    assert sum("broke its sandbox in 1 trial" in warning for warning in warnings) == 1
    project.cli("verify", project.out)
    project.cli("regrade", project.out, "--all")
    assert scores(project.run()) == {"killer": 0, "unlucky": 1}


def test_the_retry_may_come_in_a_later_run_and_an_outage_clears_the_agent(project):
    outage = project.root / "outage"
    project.task(setup=f"[ ! -e {outage} ] || {{ {KILL}; }}")
    deaths = project.root / "deaths"
    script = f"echo >> {deaths}; [ $(wc -l < {deaths}) != 2 ] || touch {outage}; {KILL}"
    project.experiment(command(script), sandbox="process", retries=0)

    def run(status):
        (row,) = project.run(status=status)
        return row["score"], row["fault"], "control" in (row["fault_message"] or "")

    assert run(1) == (None, "sandbox", False)
    assert run(1) == (None, "sandbox", True)
    assert run(1) == (None, "sandbox", False)  # It never started, so that is no death under it.
    outage.unlink()
    assert run(1) == (None, "sandbox", False)
    assert run(0) == (0, None, False)


def test_machines_that_end_at_a_set_age_are_not_the_agents_failure(project):
    project.task(setup="guest=$PPID; (sleep 1; kill -9 $guest) >/dev/null 2>&1 &")
    (row,) = project.run(command("sleep 60"), sandbox="process", retries=1, status=1)
    assert (row["score"], row["fault"], row["tries"]) == (None, "sandbox", 2)


def test_a_graders_sandbox_that_dies_on_one_output_alone(project):
    kill = "import os, time; os.kill(int(os.environ['GUEST']), 9); time.sleep(5)"
    grader = f"import os\nif os.path.exists('output/bomb'): exec({kill!r})\n{GRADER}"
    task = project.script_task(grader, run="GUEST=$PPID python3 grader/grade.py")
    rows = project.run(command("touch output/bomb"), "oracle", sandbox="process")
    assert scores(rows) == {"agent": 0, "oracle": 1}
    assert "the grader's sandbox died" in project.reasons(by("system", rows)["agent"])
    (task / "grader/grade.py").write_text(kill)
    assert {(row["score"], row["fault"]) for row in project.run(status=1)} == {(None, "sandbox")}


def test_on_local_where_only_an_outsider_can_end_it(project):
    project.task()
    project.experiment(command(sleep := unique_sleep()))
    with project.start("run", "experiment.yaml") as runner:
        try:
            kill_sandbox_of(runner, sleep, times=2)
            runner.communicate(timeout=60)
        finally:
            runner.kill()
    assert [(row["score"], row["tries"]) for row in project.trials()] == [(0, 2)]
