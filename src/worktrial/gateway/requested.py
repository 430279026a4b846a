"""The settings that a harness really sent to its model, whatever it was asked to send."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from worktrial.core.records import Requested
from worktrial.core.text import shorten
from worktrial.gateway.traffic import read_traffic
from worktrial.gateway.wire import Json, as_object, as_text, objects

_FIRST_CALLS = 4  # A CLI may start with side calls, for a title or the like.
_MAX_TOOLS = 200
# Each setting's places in the four wire APIs.
_PLACES = {
    "temperature": ("temperature", "generationConfig.temperature"),
    "top_p": ("top_p", "generationConfig.topP"),
    "top_k": ("top_k", "generationConfig.topK"),
    "seed": ("seed", "generationConfig.seed"),
    "max_tokens": (
        *("max_tokens", "max_completion_tokens", "max_output_tokens"),
        "generationConfig.maxOutputTokens",
    ),
    "reasoning_effort": (
        *("reasoning_effort", "reasoning.effort", "output_config.effort"),
        "generationConfig.thinkingConfig.thinkingLevel",
    ),
    "reasoning_tokens": (
        "thinking.budget_tokens",
        "generationConfig.thinkingConfig.thinkingBudget",
    ),
    "reasoning": ("thinking.type",),
}


def requested_in(traffic: Path) -> Requested | None:
    """Those of the agent's main loop, which is taken to be the call that offers most tools."""
    requests = (line["request"] for line in read_traffic(traffic) if "request" in line)
    if (main := max(islice(requests, _FIRST_CALLS), key=_tool_count, default=None)) is None:
        return None
    found = ((name, _at(main, place)) for name, places in _PLACES.items() for place in places)
    return Requested(
        settings={name: value for name, value in found if value is not None},
        tools=[shorten(name, 100) for name in islice(_tools(main), _MAX_TOOLS)],
    )


def _at(request: Json, place: str) -> int | float | str | None:
    value: object = request
    for key in place.split("."):
        value = as_object(value).get(key)
    if isinstance(value, str):
        return shorten(value, 40)
    return value if isinstance(value, int | float) and abs(value) < 2**53 else None


def _tool_count(request: Json) -> int:
    return sum(1 for _ in _tools(request))


def _tools(request: Json) -> Iterator[str]:
    for tool in objects(request.get("tools")):
        for one in objects(tool.get("functionDeclarations")) or [tool.get("function", tool)]:
            if name := as_text(as_object(one).get("name")) or as_text(tool.get("type")):
                yield name
