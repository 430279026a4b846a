"""The results.json of Terminal-Bench 1, as the rows of a table."""

from pathlib import Path
from typing import Any

from worktrial.plugins.logs import Count, Shape, read_json, understood
from worktrial.plugins.results import Rows, ToolsTable

_TB_STOPS = {
    "agent_timeout": "time_limit",
    "context_length_exceeded": "token_limit",
    "output_length_exceeded": "token_limit",
    "fatal_llm_parse_error": "crashed",
}


class _TerminalBenchRun(Shape):
    agent_name: str
    model_name: str = ""
    dataset_name: str | None = None


class _TerminalBenchTrial(Shape):
    task_id: str
    is_resolved: bool | None = None
    failure_mode: str = "unset"
    total_input_tokens: Count = 0
    total_output_tokens: Count = 0

    @property
    def fault(self) -> str | None:
        if self.is_resolved or self.failure_mode in _TB_STOPS:
            return None
        if self.failure_mode in ("test_timeout", "parse_error"):
            return "grader"
        never_ran = self.is_resolved is None or self.failure_mode == "agent_installation_failed"
        return "harness" if never_ran else None


def _read(given: list[Any], path: Path) -> Rows:
    shared = {}
    if (beside := path.with_name("run_metadata.json")).exists():
        with understood(beside, ""):
            run = _TerminalBenchRun.model_validate(read_json(beside))
        shared["system"] = ":".join(filter(None, (run.agent_name, run.model_name)))
        shared |= {"benchmark": run.dataset_name} if run.dataset_name else {}
    rows: Rows = []
    for number, each in enumerate(given, 1):
        with understood(path, f"result {number:,}"):
            trial = _TerminalBenchTrial.model_validate(each)
        rows.append(
            {
                **shared,
                "task": trial.task_id,
                "score": None if trial.fault else int(bool(trial.is_resolved)),
                "fault": trial.fault,
                "stop": _TB_STOPS.get(trial.failure_mode),
                # Installed agents report no tokens, which it writes as 0.
                "tokens": trial.total_input_tokens + trial.total_output_tokens or None,
            }
        )
    return rows


TABLE = ToolsTable("Terminal-Bench 1", {"task_id", "trial_name"}, _read)
