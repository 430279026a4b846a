"""The results.json of promptfoo, as the rows of a table."""

from pathlib import Path
from typing import Any

from pydantic import Field

from worktrial.plugins import digest_of
from worktrial.plugins.files import BadFile
from worktrial.plugins.logs import Amount, Count, Shape, understood
from worktrial.plugins.results import Rows, ToolsTable
from worktrial.plugins.text import shorten

_PROMPTFOO_ERROR = 2  # Its `failureReason` where no reply could be had or graded.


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


def _read(given: list[Any], path: Path) -> Rows:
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
    return rows


TABLE = ToolsTable("promptfoo", {"provider", "success"}, _read)
