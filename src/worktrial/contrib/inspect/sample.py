"""One sample of an Inspect log, in one epoch: its scores, its spend and how it ended."""

import math
from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from typing import Any

from pydantic import Field

from worktrial.plugins.logs import Amount, Count, Shape, as_text, total_usage
from worktrial.plugins.records import Usage
from worktrial.plugins.text import shorten

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_NO_VERDICT = ("grader_failed", "scoring_failed", "excluded")
_STOPS = {
    "time": "time_limit",
    "working": "time_limit",
    "message": "turn_limit",
    "turn": "turn_limit",
    "token": "token_limit",
    "context": "token_limit",
    "cost": "cost_limit",
}


class ModelUsage(Shape):
    input_tokens: Count = 0
    output_tokens: Count = 0
    total_tokens: Count = 0
    input_tokens_cache_read: Count = 0
    input_tokens_cache_write: Count = 0
    reasoning_tokens: Count = 0
    total_cost: Amount | None = None

    def usage(self) -> Usage:
        """Versions and providers differ on what `input_tokens` includes. The total settles it."""
        given = self.input_tokens + self.input_tokens_cache_read + self.input_tokens_cache_write
        if 0 < self.total_tokens < given + self.output_tokens:
            given = self.input_tokens
        return Usage(
            input=given,
            output=max(self.output_tokens, self.total_tokens - given),
            cache_read=self.input_tokens_cache_read,
            cache_write=self.input_tokens_cache_write,
            reasoning=self.reasoning_tokens,
        )

    def less(self, part: "ModelUsage") -> "ModelUsage":
        counts = {n: max(own - getattr(part, n), 0) for n, own in self if n != "total_cost"}
        cost = self.total_cost and max(self.total_cost - (part.total_cost or 0), 0)
        return ModelUsage(**counts, total_cost=cost)


class Score(Shape):
    value: Any = None
    answer: str | None = None
    explanation: str | None = None
    reason: str | None = None

    def numbers(self, scorer: str) -> dict[str, float | str]:
        """By name. NaN is no score, and text is a value that stands for no number."""
        if isinstance(self.value, dict):
            values = {f"{scorer}/{key}": value for key, value in self.value.items()}
        else:
            values = {scorer: self.value}
        return {
            n: math.nan if self.reason in _NO_VERDICT else _number(v) for n, v in values.items()
        }


def _number(value: Any) -> float | str:
    if value is None or isinstance(value, int | float):
        return math.nan if value is None else float(value)
    try:
        return _GRADES[value] if value in _GRADES else float(_WORDS.get(value.lower(), value))
    except (TypeError, ValueError):
        return shorten(as_text(value), 40)


class _Error(Shape):
    message: str = ""


class _Limit(Shape):
    type: str


class _Fallback(Shape):
    model: str  # The one that was asked for, without its provider.
    fallback_model: str


class Sample(Shape):
    """An entry of an archive's summaries has this shape too, without messages or events."""

    id: int | str
    epoch: Count = 1
    input: str | list[dict[str, Any]] = ""
    choices: list[str] = Field(default_factory=list)
    target: str | list[str] = ""
    messages: list[dict[str, Any]] = Field(default_factory=list)
    output: dict[str, Any] = Field(default_factory=dict)
    events: list[dict[str, Any]] = Field(default_factory=list)
    attachments: dict[str, str] = Field(default_factory=dict)
    scores: dict[str, Score] = Field(default_factory=dict)
    metadata: dict[str, Any] = Field(default_factory=dict)
    model_usage: dict[str, ModelUsage] = Field(default_factory=dict)
    model_fallbacks: list[_Fallback] = Field(default_factory=list)
    completed_at: datetime | None = None
    total_time: float | None = None
    working_time: float | None = None
    error: _Error | str | None = None
    error_retries: list[Any] = Field(default_factory=list)
    limit: _Limit | str | None = None
    invalidation: Any = None

    @cached_property
    def calls(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """The model events of the agent, and those of the scorers."""
        own: list[dict[str, Any]] = []
        judging: list[dict[str, Any]] = []
        scoring_spans, in_scoring_step = set(), False
        for event in self.events:
            kind, of_scorer = event.get("event"), event.get("type") in ("scorer", "scorers")
            if kind == "span_begin" and (of_scorer or event.get("parent_id") in scoring_spans):
                scoring_spans.add(event["id"])
            elif kind == "step" and of_scorer:  # Older logs have steps in place of spans.
                in_scoring_step = event.get("action") == "begin"
            elif kind == "model":
                judges = in_scoring_step or event.get("span_id") in scoring_spans
                (judging if judges else own).append(event)
        return own, judging

    def spend(self, judges: Collection[str]) -> tuple[list[ModelUsage], list[ModelUsage]]:
        """The agent's and the scorers', which Inspect adds up. `judges` serve if no events do."""
        own, judging = dict(self.model_usage), []
        for event in self.calls[1]:
            if event.get("cache") != "read" and event.get("model") in own:
                judging.append(usage_of(event) or ModelUsage(total_cost=0))
                own[event["model"]] = own[event["model"]].less(judging[-1])
        if not self.events:
            judging = [own.pop(model) for model in judges if model in own]
        if not self.model_usage:  # The oldest logs have it only in their events.
            return list(filter(None, map(usage_of, self.calls[0]))), []
        return [each for each in own.values() if each.usage().tokens], judging

    def usage(self, judges: Collection[str]) -> Usage | None:
        return total_usage(each.usage() for each in self.spend(judges)[0])

    def answered_by(self, asked: str, judges: Collection[str]) -> str:
        """Several models are joined by " + ". Inspect's own list has the scorers' fallbacks too."""
        own, judging = (
            [_fallback_of(event) for event in events if not event.get("error")]
            for events in self.calls
        )
        if any(own + judging):
            served = {one.fallback_model if one else asked for one in own}
        else:
            bare = {name.partition("/")[2] for name in judges} | set(judges)
            served = {one.fallback_model for one in self.model_fallbacks if one.model not in bare}
        return " + ".join(sorted(served)) or asked

    def ending(self) -> dict[str, Any]:
        """The columns that say why it stopped, and whose fault it is if it has no score."""
        limit = self.limit.type if isinstance(self.limit, _Limit) else self.limit
        if self.invalidation is not None:
            return {"fault": "task", "fault_message": "It was marked as invalid."}
        if self.error is None:
            return {"stop": "finished" if limit is None else _STOPS.get(limit, "cancelled")}
        message = self.error if isinstance(self.error, str) else self.error.message
        if message.startswith("CancelledError"):
            return {"stop": "cancelled", "status": "pending"}
        return {"fault": self._fault(), "fault_message": shorten(message, 500)}

    def _fault(self) -> str:
        """By how far it had got, since Inspect keeps only the error's text."""
        phase = None
        for event in self.events:
            if event.get("event") == "error":
                break
            if event.get("type") in ("init", "solver", "scorer"):
                phase = event["type"]
        if phase == "scorer":
            return "grader"
        if self.calls[0] and self.calls[0][-1].get("error"):
            return "model_api"
        return "sandbox" if phase == "init" else "harness"


def usage_of(event: dict[str, Any]) -> ModelUsage | None:
    usage = (event.get("output") or {}).get("usage")
    return ModelUsage.model_validate(usage) if usage else None


def _fallback_of(event: dict[str, Any]) -> _Fallback | None:
    fallback = (event.get("output") or {}).get("fallback")
    return _Fallback.model_validate(fallback) if fallback else None


def choice_of(event: dict[str, Any]) -> dict[str, Any]:
    return dict(((event.get("output") or {}).get("choices") or [{}])[0])


def cost_of(usages: list[ModelUsage]) -> float | None:
    costs = [each.total_cost for each in usages if each.total_cost is not None]
    return round(sum(costs), 10) if costs and len(costs) == len(usages) else None
