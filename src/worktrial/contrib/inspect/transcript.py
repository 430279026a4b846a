"""What one sample was asked, and what it did, from its messages and its events."""

from collections.abc import Collection, Iterable
from typing import Any

from worktrial.contrib.inspect.sample import Sample, choice_of, usage_of
from worktrial.plugins import Detail, Reading
from worktrial.plugins.logs import add_observation, as_text, shown_score
from worktrial.plugins.records import CheckResult, Observation, Step, ToolCall, Trajectory

Json = dict[str, Any]
_ATTACHMENT = "attachment://"


def detail_of(sample: Sample, judges: Collection[str], reading: Reading) -> Detail:
    transcript = _Transcript(sample)
    asked = [{"content": sample.input}] if isinstance(sample.input, str) else sample.input
    options = [f"{chr(ord('A') + n)}) {choice}" for n, choice in enumerate(sample.choices[:26])]
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    final = transcript.text(choice_of({"output": sample.output}).get("message", {}).get("content"))
    steps = transcript.steps()
    return Detail(
        instruction="\n".join(
            [*(transcript.text(each.get("content")) for each in asked), *options]
        ),
        references=list(filter(None, targets)),
        answer=sample.output.get("completion") or final or None,
        checks=[
            CheckResult(
                name=name,
                score=None if isinstance(value, str) else shown_score(value, reading),
                reason=f"The value is {as_text(score.value)}. {score.explanation or ''}".strip(),
            )
            for scorer, score in sample.scores.items()
            for name, value in score.numbers(scorer).items()
        ],
        usage=sample.usage(judges),
        trajectory=Trajectory(steps=steps) if steps else None,
    )


class _Transcript:
    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._call_of = {_message_of(event).get("id"): event for event in sample.calls[0]}
        self._call_of.pop(None, None)

    def steps(self) -> list[Step]:
        steps = self._steps(self._sample.messages)
        inner = self._subagents()
        for step in (*steps, *(step for own in inner.values() for step in own)):
            step.subagents = {c.id: inner.pop(c.id) for c in step.tool_calls if c.id in inner}
        return steps

    def _subagents(self) -> dict[str, list[Step]]:
        """An agent that was called as a tool leaves its messages only in the events of its span."""
        events, known = self._sample.events, {each.get("id") for each in self._sample.messages}
        call_in = {e["agent_span_id"]: e["id"] for e in events if e.get("agent_span_id")}
        messages: dict[str, list[Json]] = {}
        for event in events:
            kind, call = event.get("event"), call_in.get(event.get("span_id"))
            if kind == "span_begin" and event.get("parent_id") in call_in:
                call_in.setdefault(event["id"], call_in[event["parent_id"]])
            elif call and kind == "model" and _message_of(event).get("id") not in known:
                messages.setdefault(call, []).append({"role": "assistant"} | _message_of(event))
            elif call in messages and kind == "tool":
                result = {"content": event.get("result"), "error": event.get("error")}
                messages[call].append({"role": "tool", "tool_call_id": event["id"]} | result)
        return {call: self._steps(own) for call, own in messages.items()}

    def _steps(self, messages: Iterable[Json]) -> list[Step]:
        steps: list[Step] = []
        for message in messages:
            role, content = message["role"], self.text(message.get("content"))
            if role == "tool":
                error = message.get("error")
                if error and not content:
                    content = as_text(error.get("message") if isinstance(error, dict) else error)
                call = message.get("tool_call_id") or ""
                seen = Observation(call_id=call, content=content, is_error=bool(error))
                add_observation(steps, seen)
            elif role == "assistant":
                steps.append(self._agent_step(message, content))
            else:
                steps.append(Step(source="system" if role == "system" else "user", message=content))
        return steps

    def _agent_step(self, message: Json, content: str) -> Step:
        event = self._call_of.get(message.get("id"), {})
        used, parts = usage_of(event), _parts(message.get("content"))
        thoughts = [
            self._resolved(part.get("summary" if part.get("redacted") else "reasoning") or "")
            for part in parts
            if part.get("type") == "reasoning"
        ]
        step = Step(
            source="agent",
            message=content,
            reasoning="\n".join(thoughts),
            tool_calls=[
                ToolCall(
                    id=call["id"],
                    name=call["function"],
                    arguments={k: self._resolved(v) for k, v in call.get("arguments", {}).items()},
                )
                for call in message.get("tool_calls") or ()
            ],
            cut_off=choice_of(event).get("stop_reason") == "max_tokens",
            time=event.get("timestamp"),
            model=message.get("model"),
            usage=used.usage() if used else None,
            cost_usd=used.total_cost if used else None,
        )
        for part in (part for part in parts if part.get("type") == "tool_use"):  # The provider's.
            arguments = {"arguments": self._resolved(part.get("arguments"))}
            step.tool_calls.append(ToolCall(id=part["id"], name=part["name"], arguments=arguments))
            result = self._resolved(part.get("error") or part.get("result") or "")
            seen = Observation(call_id=part["id"], content=result, is_error=bool(part.get("error")))
            step.observations.append(seen)
        return step

    def text(self, content: Any) -> str:
        """Images and the like lie within the log, and not in files, so only their place is kept."""
        return "\n".join(
            self._resolved(part.get("text") or "")
            if part.get("type") == "text"
            else f"[{part.get('type')}]"
            for part in _parts(content)
            if part.get("type") not in ("reasoning", "tool_use")
        )

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return self._sample.attachments.get(value.removeprefix(_ATTACHMENT), value)
        return value


def _parts(content: Any) -> list[Json]:
    listed = content if isinstance(content, list) else [] if content is None else [content]
    return [p if isinstance(p, dict) else {"type": "text", "text": as_text(p)} for p in listed]


def _message_of(event: Json) -> Json:
    return dict(choice_of(event).get("message") or {})
