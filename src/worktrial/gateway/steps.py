"""Builds a trajectory's steps from the traffic of a try, the same way for every harness."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from worktrial.core.records import Call
from worktrial.core.text import shorten
from worktrial.core.trajectory import Observation, Step, ToolCall
from worktrial.gateway.traffic import read_traffic
from worktrial.gateway.wire import STORED_IMAGE, ModelInput
from worktrial.gateway.wires import WIRES

_MAX_STEPS = 20_000
_MAX_REPEATED = 500


def steps_from_traffic(path: Path, calls: Iterable[Call]) -> list[Step]:
    """One agent step for each call, each after whatever the model was newly told."""
    by_number = {call.number: call for call in calls}
    without_reply = dict(by_number)
    main = _Conversation()
    for line in read_traffic(path):
        if (call := by_number.get(line["call"])) is None:
            continue
        wire, conversation = WIRES[call.api], main.of_subagent(call.parent)
        if "reply" in line:
            without_reply.pop(call.number, None)
            conversation.add_answer(wire.step(line["reply"]), call)
        else:
            told = islice(wire.inputs(line["request"]), _MAX_STEPS)
            conversation.add_request(list(told), call)
    for call in without_reply.values():
        main.of_subagent(call.parent).add_answer(Step(source="agent"), call)
    return main.steps


class _Conversation:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._unanswered: list[tuple[Step, ToolCall]] = []  # The latest step's come first.
        self._places: dict[tuple[str, str], set[int]] = {}  # Where each message has been seen.
        self._subagents: dict[str, _Conversation] = {}

    def of_subagent(self, parent: str | None) -> "_Conversation":
        if parent is None:
            return self
        if parent not in self._subagents:
            # Where an API has no ids, the harness made this one up. Take the first that is free.
            free = [(s, call) for s, call in self._unanswered if call.id not in s.subagents]
            if not (found := [pair for pair in free if pair[1].id == parent] or free):
                return self
            step, call = found[0]
            self._subagents[parent] = _Conversation()
            step.subagents[call.id] = self._subagents[parent].steps
        return self._subagents[parent]

    def add_request(self, told: list[ModelInput], call: Call) -> None:
        """What stands before the model's last turn is history, which compaction may have moved."""
        last_turn = max((place for place, part in enumerate(told) if part is None), default=-1)
        for place, part in enumerate(told):
            if isinstance(part, Observation) and place > last_turn:
                self._observe(part)
            elif isinstance(part, Step) and part.message and len(self.steps) < _MAX_STEPS:
                places = self._places.setdefault((part.source, part.message), set())
                if not places or (place > last_turn and place not in places):
                    if places:  # The log holds it once, and so must the runner's memory.
                        part.message = shorten(part.message, _MAX_REPEATED)
                    part.time, part.images = call.started, STORED_IMAGE.findall(part.message)
                    self.steps.append(part)
                places.add(place)

    def _observe(self, seen: Observation) -> None:
        for position, (step, call) in enumerate(self._unanswered):
            if seen.call_id in (call.id, call.name):
                del self._unanswered[position]
                self._subagents.pop(call.id, None)  # Some servers use an id again.
                seen.call_id, seen.images = call.id, STORED_IMAGE.findall(seen.content)
                step.observations.append(seen)
                return

    def add_answer(self, step: Step, call: Call) -> None:
        step.time, step.call, step.model = call.started, call.number, call.model
        step.usage, step.cost_usd, step.cut_off = call.usage, call.cost_usd, call.cut_off
        step.error = "the call was cut short" if call.outcome == "unfinished" else call.error
        self.steps.append(step)
        self._unanswered = [(step, tool_call) for tool_call in step.tool_calls] + self._unanswered
