"""What every harness must do, in a real sandbox and with a scripted model."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pytest

import worktrial
from worktrial.testing.project import write

_Run = Callable[..., dict[str, Any]]
_TASK = {
    "task/task.yaml": "checks: [{type: text, output: answer.txt}]",
    "task/instruction.md": "Copy input/number.txt to output/answer.txt.",
    "task/input/number.txt": "4217",
    "task/reference/answer.txt": "4217",
}


class HarnessSuite:
    SOLVE = "cp input/number.txt output/answer.txt"  # The shell command that does the task.

    name: ClassVar[str]
    file: ClassVar[Path | None] = None  # If it is a plugin file, and not in a package.
    agent: ClassVar[Mapping[str, Any]] = {}  # Its other keys in an experiment.
    # What a scripted model answers to make it do the task. None for a harness with no model.
    turns: ClassVar[Sequence[Mapping[str, Any]] | None] = ({"shell": SOLVE}, {"say": "Done."})
    sandbox: ClassVar[str | None] = None

    @pytest.fixture
    def run(self, tmp_path: Path) -> _Run:
        def run(limits: Mapping[str, Any] | None = None, **more: Any) -> dict[str, Any]:
            model = {"model": "scripted/model", "script": "script.json"} if self.turns else {}
            experiment = {
                "tasks": ["task"],
                "agents": [{"harness": self.name, **model, **self.agent, **more}],
                "plugins": [str(self.file.absolute())] if self.file else [],
                "limits": limits or {},
            }
            script = {"conversations": [{"turns": self.turns}]}
            files = {"experiment.yaml": json.dumps(experiment), "script.json": json.dumps(script)}
            file = write(tmp_path, _TASK | files) / "experiment.yaml"
            (row,) = worktrial.run(file, sandbox=self.sandbox, out=tmp_path / "run")
            return row

        return run

    def test_it_does_a_task_once_and_its_calls_are_metered(self, run: _Run) -> None:
        row = run()
        assert (row["score"], row["stop"]) == (1, "finished"), row
        assert bool(row["tokens"]) == bool(self.turns), "its model calls passed the gateway by"
        assert run() == row, "the same experiment made another trial"

    def test_a_limit_on_tokens_gives_a_score_and_no_fault(self, run: _Run) -> None:
        if not self.turns:
            pytest.skip("it uses no model")
        assert (row := run({"tokens": 1}))["status"] == "graded", row

    def test_an_unknown_setting_is_refused_before_any_trial(self, run: _Run) -> None:
        with pytest.raises(worktrial.InputError, match="no_such_setting"):
            run(settings={"no_such_setting": 1})
