"""Turns spans that follow OpenTelemetry's GenAI conventions into steps, and counts their tokens."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from pydantic import TypeAdapter

from worktrial.contrib.services.template import as_text
from worktrial.contrib.services.usage import count_of, tokens_of
from worktrial.plugins import Reported
from worktrial.plugins.records import Observation, Pricing, Step, ToolCall, Usage

if TYPE_CHECKING:
    from worktrial.contrib.services.spans import Span

_CHATS = ("chat", "generate_content", "text_completion")
_PROVIDERS = {
    **dict.fromkeys(("gcp.gemini", "gcp.gen_ai", "gemini", "google-gla"), "google"),
    **dict.fromkeys(("gcp.vertex_ai", "vertex_ai", "google-vertex"), "vertex"),
    **dict.fromkeys(("azure.ai.openai", "azure.ai.inference", "az.ai.openai"), "azure"),
    "aws.bedrock": "bedrock",
    "mistral_ai": "mistral",
    "x_ai": "x-ai",
}
_JSON: TypeAdapter[Any] = TypeAdapter(Any)
_MAX_DEPTH = 24  # Deeper spans are kept, beside their parents.
_LOOK_BACK = 200  # Steps. Results that answer no call must not take quadratic time.


@dataclass
class Node:
    """A GenAI span, with the nearest such spans below it."""

    span: "Span"
    children: list["Node"] = field(default_factory=list)

    def get(self, *names: str) -> Any:
        values = (self.span.attributes.get(f"gen_ai.{name}") for name in names)
        return next((value for value in values if value is not None), None)

    def text(self, *names: str) -> str:
        return "" if (value := self.get(*names)) is None else as_text(value)

    @property
    def operation(self) -> str:
        """Older instrumentations do not name it."""
        if named := self.text("operation.name"):
            return "chat" if named in _CHATS else named
        if self.get("tool.name"):
            return "execute_tool"
        is_call = self.get("request.model", "response.model") or tokens_of(self.usage) is not None
        return "chat" if is_call else ""

    @property
    def model(self) -> str:
        return self.text("response.model", "request.model")[:200]

    @property
    def usage(self) -> Reported:
        read = count_of(self.get("usage.input_tokens", "usage.prompt_tokens"))
        written = count_of(self.get("usage.output_tokens", "usage.completion_tokens"))
        cached = self.get("usage.cache_read.input_tokens", "usage.cache_read_input_tokens")
        provider = self.text("provider.name", "system").lower()[:100]
        provider = _PROVIDERS.get(provider, provider)
        return Reported(
            input_tokens=read,
            output_tokens=written or 0 if self.get("operation.name") == "embeddings" else written,
            cache_read_tokens=min(count_of(cached) or 0, read or 0),
            model=f"{provider}/{self.model}" if provider and self.model else None,
        )


def forest_of(spans: Sequence["Span"]) -> list[Node]:
    """In the order in which they began. Spans of other kinds, as of HTTP, are left out."""
    known = {(span.trace, span.id) for span in spans}
    below: defaultdict[tuple[str, str] | None, list[Span]] = defaultdict(list)
    for span in spans:
        below[(span.trace, span.parent) if (span.trace, span.parent) in known else None].append(
            span
        )
    roots: list[Node] = []
    families = [roots]
    pending = deque((span, roots, 0) for span in below[None])
    while pending:
        span, siblings, depth = pending.popleft()
        if span.attributes:
            siblings.append(node := Node(span))
            if depth < _MAX_DEPTH:
                siblings, depth = node.children, depth + 1
                families.append(siblings)
        pending.extend((child, siblings, depth) for child in below[span.trace, span.id])
    for family in families:
        family.sort(key=lambda node: node.span.start)
    return roots


def calls_in(nodes: Iterable[Node]) -> list[Reported]:
    """Each model call once. An agent's span, or a wrapper's, repeats the tokens of those below."""
    calls = []
    for node in nodes:
        inner, own = calls_in(node.children), tokens_of(node.usage)
        counts = [tokens_of(call) for call in inner]
        # The calls' own counts are preferred: some agents' spans add up all their runs so far.
        shows_calls = any(c.operation not in ("execute_tool", "embeddings") for c in node.children)
        is_told_below = inner and None not in counts and shows_calls
        if own is not None and not is_told_below and own >= sum(filter(None, counts)):
            calls.append(node.usage)
        elif inner:
            calls += inner
        elif node.operation in ("chat", "embeddings") and not node.span.error:
            calls.append(Reported())  # It used tokens, and does not say how many.
    return calls


def steps_of(nodes: Iterable[Node], said: Iterable[str], *, with_system: bool) -> list[Step]:
    """`said` is what the trajectory has already."""
    builder = _Steps(set(said), with_system)
    builder.add(nodes)
    return builder.steps


class _Steps:
    def __init__(self, said: set[str], with_system: bool) -> None:
        self.steps: list[Step] = []
        self._said, self._with_system = said, with_system
        self._without_result: dict[str, Observation] = {}  # Their tools' spans hold no content.

    def add(self, nodes: Iterable[Node]) -> None:
        for node in map(_unwrapped, nodes):
            inner = {child.operation for child in node.children}
            if node.operation == "execute_tool":
                self._add_tool(node)
                continue
            is_whole_agent = not inner and node.get("output.messages") is not None
            if is_whole_agent or (node.operation == "chat" and "chat" not in inner):
                self._add_inputs(node)
                self.steps.append(_answer_of(node))
            self.add(node.children)

    def _add_inputs(self, node: Node) -> None:
        self._tell("system", _text_of(_parts(node.get("system_instructions"))), node)
        messages = _objects(node.get("input.messages"))
        roles = [message.get("role") for message in messages]
        last_turn = max(
            (place for place, role in enumerate(roles) if role == "assistant"), default=-1
        )
        for place, message in enumerate(messages):
            parts = _parts(message.get("parts") or message.get("content"))
            if roles[place] in ("system", "developer"):
                self._tell("system", _text_of(parts), node)
            elif place > last_turn:
                for part in parts:
                    if part.get("type") == "tool_call_response":
                        self._add_result(part)
                if roles[place] == "user":
                    self._tell("user", _text_of(parts), node)

    def _tell(self, source: Literal["system", "user"], text: str, node: Node) -> None:
        if text and text not in self._said and (self._with_system or source == "user"):
            self._said.add(text)
            self.steps.append(Step(source=source, message=text, time=_time_of(node)))

    def _add_result(self, part: dict[str, Any]) -> None:
        call_id = str(part.get("id") or "")
        content = as_text(part.get("response", part.get("result", "")))
        if seen := self._without_result.pop(call_id, None):
            seen.content = content
        elif call_id and (found := self._unanswered(call_id, "")):
            found[0].observations.append(Observation(call_id=call_id, content=content))

    def _unanswered(self, call_id: str, name: str) -> tuple[Step, ToolCall] | None:
        for step in reversed(self.steps[-_LOOK_BACK:]):
            answered = {seen.call_id for seen in step.observations}
            for call in step.tool_calls[:_LOOK_BACK]:
                is_it = call.id == call_id if call_id else call.name == name
                if is_it and call.id not in answered:
                    return step, call
        return None

    def _add_tool(self, node: Node) -> None:
        call_id = node.text("tool.call.id")
        name = node.text("tool.name") or node.span.name.removeprefix("execute_tool ")
        if found := self._unanswered(call_id, name):
            step, call = found
        else:  # No model's span says that it asked for this.
            arguments = _arguments(node.get("tool.call.arguments"))
            call = ToolCall(id=call_id or node.span.id, name=name, arguments=arguments)
            if not self.steps or self.steps[-1].source != "agent" or self.steps[-1].message:
                self.steps.append(Step(source="agent", time=_time_of(node)))
            step = self.steps[-1]
            step.tool_calls.append(call)
        call.arguments = call.arguments or _arguments(node.get("tool.call.arguments"))
        content = node.text("tool.call.result") or node.span.error or ""
        seen = Observation(call_id=call.id, content=content, is_error=bool(node.span.error))
        step.observations.append(seen)
        if node.get("tool.call.result") is None:
            self._without_result[call.id] = seen
        if inner := steps_of(node.children, (), with_system=True):
            step.subagents[call.id] = inner


def _unwrapped(node: Node) -> Node:
    """A framework and the client below it may each make a span for one call."""
    while [n.operation for n in (node, *node.children)] == ["chat", "chat"]:
        inner = node.children[0]
        attributes = inner.span.attributes | node.span.attributes
        node = Node(replace(node.span, attributes=attributes), inner.children)
    return node


def _answer_of(node: Node) -> Step:
    message = next(iter(_objects(node.get("output.messages"))), {})
    parts = _parts(message.get("parts") or message.get("content"))
    reasons = as_text([node.get("response.finish_reasons"), message.get("finish_reason")])
    step = Step(
        source="agent",
        message=_text_of(parts),
        reasoning="\n".join(_contents(parts, "reasoning", "thinking")),
        cut_off="length" in reasons or "max_tokens" in reasons.lower(),
        time=_time_of(node),
        model=node.model or None,
        error=node.span.error,
    )
    for part in parts:
        if part.get("type") == "tool_call":
            call_id = str(part.get("id") or f"{node.span.id}-{len(step.tool_calls) + 1}")
            name, arguments = str(part.get("name") or ""), _arguments(part.get("arguments"))
            step.tool_calls.append(ToolCall(id=call_id, name=name, arguments=arguments))
    used = node.usage
    if used.input_tokens is not None and used.output_tokens is not None:
        step.usage = Usage(
            input=used.input_tokens, output=used.output_tokens, cache_read=used.cache_read_tokens
        )
        if used.model:
            listed = Pricing(used.model.partition("/")[0], node.model).cost(step.usage, node.model)
            step.cost_usd = listed.usd if listed else None
    return step


def _time_of(node: Node) -> datetime | None:
    return datetime.fromtimestamp(node.span.start, UTC) if node.span.start else None


def _parsed(value: Any) -> Any:
    """A structure may come as such, or as JSON in a text."""
    try:
        if not isinstance(value, str):
            return value
        # A record can hold neither half of a surrogate pair, nor more levels than pydantic reads.
        return _JSON.validate_json(as_text(json.loads(value)).encode(errors="replace"))
    except (ValueError, RecursionError):
        return value


def _objects(value: Any) -> list[dict[str, Any]]:
    items = _parsed(value)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _parts(value: Any) -> list[dict[str, Any]]:
    is_text = isinstance(value, str) and not isinstance(_parsed(value), list)
    return [{"type": "text", "content": value}] if is_text else _objects(value)


def _contents(parts: Iterable[dict[str, Any]], *kinds: str) -> Iterator[str]:
    for part in parts:
        if part.get("type") in kinds and (content := part.get("content") or part.get("text")):
            yield as_text(content)


def _text_of(parts: Iterable[dict[str, Any]]) -> str:
    return "\n".join(_contents(parts, "text"))


def _arguments(value: Any) -> dict[str, Any]:
    if isinstance(parsed := _parsed(value), dict):
        return parsed
    return {} if parsed in (None, "") else {"input": parsed}
