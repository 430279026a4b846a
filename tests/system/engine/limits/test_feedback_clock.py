"""Grading a submission takes none of the agent's time, and gives it none."""

import pytest
from support import GRADER, command

WRONG = "echo wrong > output/answer.txt"


@pytest.mark.real
def test_grading_is_out_of_reach_and_off_the_agents_clock(project):
    project.script_task("import time; time.sleep(5)\n" + GRADER)
    thief = "(while :; do cp reference/* /tmp/*grade* output/ 2>/dev/null; sleep 0.5; done) &"
    script = f"{thief} {WRONG}; submit; ls output"
    (row,) = project.run(command(script), feedback="oracle", limits={"time": "4s"})
    assert (row["stop"], row["score"]) == ("finished", 0)
    assert project.stdout_of(row) == "Submission 1 of 10 received. Score: 0.\nanswer.txt\n"


@pytest.mark.parametrize("runs_in", ["sandbox", "host"])
@pytest.mark.real
def test_an_agent_cannot_work_while_its_clock_is_stopped(project, runs_in):
    project.script_task("import time; time.sleep(4)\n" + GRADER)
    agent = command("submit & for n in {1..35}; do sleep 0.1; done; echo worked", runs_in=runs_in)
    (row,) = project.run(agent, feedback="oracle", limits={"time": "2.5s"})
    assert row["stop"] == "time_limit"
    assert "worked" not in project.stdout_of(row)
