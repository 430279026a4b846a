"""An output that breaks a sound grader is a 0."""

import pytest
from support import GRADER, SOLVE, by, command, scores


@pytest.mark.parametrize("solution", [SOLVE, None], ids=["by solution", "by reference"])
@pytest.mark.real
def test_an_output_that_breaks_a_sound_grader_is_a_zero(project, solution):
    slow_on_demand = "if 'hang' in open('output/answer.txt').read(): __import__('time').sleep(99)\n"
    project.script_task(slow_on_demand + GRADER, files={"solution/solve.sh": solution}, timeout=5)
    rows = project.run(
        "noop",
        command(r"printf '\xff' > output/answer.txt", "undecodable"),
        command("echo hang > output/answer.txt", "hang"),
    )
    assert scores(rows) == {"noop": 0, "undecodable": 0, "hang": 0}
    assert "UnicodeDecodeError" in project.reasons(by("system", rows)["undecodable"])
