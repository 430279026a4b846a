"""So small a model is a bad judge, and its grades must not count."""

from support import command

from worktrial.runner.llama.install import LARGE
from worktrial.store.controls import controls_in
from worktrial.store.run import RunFolder


def test_a_real_judge_that_passes_nonsense_is_caught(project, start):
    llama = start(LARGE)
    check = {"type": "judge", "output": "answer.txt", "rubric": ["Names Paris"]}
    files = {"instruction.md": "Name the capital of France.", "reference/answer.txt": "Paris"}
    project.task(files=files | {"input/numbers.txt": None}, checks=[check])
    agent = command("echo Purple monkey dishwasher > output/answer.txt")
    (row,) = project.run(agent, judge=llama.model(max_output_tokens=100), status=1)
    (record,) = controls_in(RunFolder(project.out))
    print(*record.controls, sep="\n")
    results = {each.control: (each.score, each.outcome) for each in record.controls}
    assert results["nonsense"] == (1, "failed")
    assert (row["score"], row["fault"]) == (None, "grader")
    assert "failed its controls" in row["fault_message"]
    assert record.spend.calls == llama.counts()["calls"]  # The trial itself was not put to it.
