"""The rows in one JSON document: promptfoo's results, Terminal-Bench 1's, or any one list."""

from pathlib import Path
from typing import Any

from pydantic import Field

from worktrial.core.errors import first_few
from worktrial.core.text import shorten
from worktrial.core.tree import digest_of
from worktrial.core.units import plural
from worktrial.files.errors import BadFile
from worktrial.files.jsontext import keys_with_rows
from worktrial.results.logs.jsonfile import read_json, understood
from worktrial.results.logs.shapes import Amount, Count, Shape

Rows = list[dict[str, Any]]

_PROMPTFOO_ERROR = 2  # Its `failureReason` where no reply could be had or graded.
_TB_STOPS = {
    "agent_timeout": "time_limit",
    "context_length_exceeded": "token_limit",
    "output_length_exceeded": "token_limit",
    "fatal_llm_parse_error": "crashed",
}


def rows_in(document: dict[str, Any], path: Path) -> tuple[list[Any], list[str]]:
    """The rows, and what to say about how they were read."""
    results = document.get("results")
    results = results.get("results") if isinstance(results, dict) else results
    first = results[0] if isinstance(results, list) and results else None
    if isinstance(results, list) and isinstance(first, dict):
        if {"provider", "success"} <= first.keys():
            return _promptfoo(results, path)
        if {"task_id", "trial_name"} <= first.keys():
            return _terminal_bench(results, path)
    if len(lists := keys_with_rows(document)) != 1:
        raise BadFile(
            f"is one JSON object, with {first_few(list(map(repr, document)), 8) or 'no keys'}, and "
            "no table. Give a list of objects or one object on each line, with one for each trial"
        )
    return document[lists[0]], [f"took the list '{lists[0]}' for the table."]


class _Provider(Shape):
    id: str
    label: str = ""


class _Case(Shape):
    description: str = ""
    variables: dict[str, Any] = Field(default_factory=dict, alias="vars")
    assertions: list[Any] = Field(default_factory=list, alias="assert")


class _Tokens(Shape):
    total: Count | None = None


class _Response(Shape):
    error: str = ""
    cached: bool = False
    tokens: _Tokens = Field(_Tokens(), alias="tokenUsage")


class _PromptfooResult(Shape):
    provider: _Provider
    success: bool
    score: float | None = None
    prompt_id: str = Field(alias="promptId")
    column: Count = Field(alias="promptIdx")  # One provider with one prompt.
    case: _Case = Field(alias="testCase")
    reason: int = Field(0, alias="failureReason")
    response: _Response = _Response()
    cost: Amount | None = None
    milliseconds: Amount | None = Field(None, alias="latencyMs")

    @property
    def system(self) -> str:
        return f"{self.provider.label or self.provider.id}#{self.prompt_id[:6]}"

    @property
    def task(self) -> str:
        """Not by its number, which differs between repeats and between files."""
        digest = digest_of([self.case.variables, self.case.assertions])[:8]
        return f"{shorten(self.case.description, 80)}#{digest}".removeprefix("#")


def _promptfoo(given: list[Any], path: Path) -> tuple[Rows, list[str]]:
    rows, columns = [], dict[str, int]()
    for number, each in enumerate(given, 1):
        with understood(path, f"result {number:,}"):
            result = _PromptfooResult.model_validate(each)
        if columns.setdefault(result.system, result.column) != result.column:
            raise BadFile(
                f"has two providers or prompts that are both '{result.system}'. "
                "Give each provider a label of its own in promptfoo"
            )
        response = result.response
        failed = result.reason == _PROMPTFOO_ERROR or bool(response.error)
        spend = {"tokens": response.tokens.total, "cost_usd": result.cost or None}
        spend["seconds"] = result.milliseconds and result.milliseconds / 1000
        rows.append(
            {
                "system": result.system,
                "task": result.task,
                "score": None if failed else int(result.success),
                "assertion_score": None if failed else result.score,
                "fault": ("model_api" if response.error else "harness") if failed else None,
                **({} if response.cached else spend),  # What a cached reply cost is unknown.
            }
        )
    return rows, _told("promptfoo", rows)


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


def _terminal_bench(given: list[Any], path: Path) -> tuple[Rows, list[str]]:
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
    return rows, _told("Terminal-Bench 1", rows)


def _told(tool: str, rows: Rows) -> list[str]:
    errors = sum(row["fault"] is not None for row in rows)
    counted = f" Its own figure counts {plural(errors, 'error')} as 0, and ours as missing."
    return [f"read as the results of {tool}.{counted if errors else ''}"]
