"""The raw log of a try's model calls, and the trajectory that is built from it.

Each request repeats the whole conversation. So that the log grows with the conversation and not
with its square, each message and tool list is written once, and requests name it by digest.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from worktrial.core.records import Call
from worktrial.core.trajectory import Observation, Step
from worktrial.core.tree import digest_of
from worktrial.core.units import MB
from worktrial.gateway.chat import Chat
from worktrial.gateway.messages import Messages
from worktrial.gateway.wire import Json, Wire, parse_object

WIRES: dict[str, Wire] = {"messages": Messages(), "chat": Chat()}
MOST_BYTES = 128 * MB  # Past this, calls are still metered but their content is not kept.
_WHOLE = ("system", "tools")


class TrafficLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: set[str] = set()
        self._size = 0

    def add_request(self, call: int, request: Json) -> None:
        if self._size >= MOST_BYTES:
            return
        lines: list[Json] = []

        def name(piece: object) -> str:
            digest = digest_of(piece)[:20]
            if digest not in self._known:
                self._known.add(digest)
                lines.append({"piece": digest, "value": piece})
            return digest

        short = request | {key: name(request[key]) for key in _WHOLE if key in request}
        short["messages"] = [name(message) for message in request["messages"]]
        self._append([*lines, {"call": call, "request": short}])

    def add_reply(self, call: int, reply: Json) -> None:
        if self._size < MOST_BYTES:
            self._append([{"call": call, "reply": reply}])

    def _append(self, lines: list[Json]) -> None:
        with self._path.open("a") as file:
            self._size += file.write("".join(json.dumps(line) + "\n" for line in lines))


def read_traffic(path: Path) -> Iterator[Json]:
    """Requests, made whole again, and replies, in the order in which they passed."""
    if not path.exists():
        return
    pieces: dict[str, Any] = {}
    with path.open("rb") as file:
        for line in map(parse_object, file):
            if "piece" in line:
                pieces[line["piece"]] = line["value"]
            elif request := line.get("request"):
                request |= {key: pieces.get(request[key]) for key in _WHOLE if key in request}
                request["messages"] = [pieces.get(digest) for digest in request["messages"]]
                yield line
            elif line:
                yield line


def steps_from_traffic(path: Path, calls: Iterable[Call]) -> list[Step]:
    """One agent step for each call, each after whatever the model was newly told."""
    waiting = {call.number: call for call in calls}
    by_number = dict(waiting)
    steps: list[Step] = []
    told: set[tuple[object, ...]] = set()
    callers: dict[str, Step] = {}
    for line in read_traffic(path):
        if (call := by_number.get(line["call"])) is None:
            continue
        wire = WIRES[call.api]
        if "reply" in line:
            steps.append(_metered(wire.step(line["reply"]), waiting.pop(call.number, call)))
            callers |= {tool_call.id: steps[-1] for tool_call in steps[-1].tool_calls}
            continue
        for place, part in wire.inputs(line["request"]):
            if isinstance(part, Observation):
                # With the place, because some servers give every tool call the same id.
                if _is_new((place, part.call_id), told) and part.call_id in callers:
                    callers.pop(part.call_id).observations.append(part)
            elif part.message and _is_new((place, part.source, part.message), told):
                steps.append(part.model_copy(update={"time": call.started}))
    return steps + [_metered(Step(source="agent"), call) for call in waiting.values()]


def _is_new(mark: tuple[object, ...], told: set[tuple[object, ...]]) -> bool:
    new = mark not in told
    told.add(mark)
    return new


def _metered(step: Step, call: Call) -> Step:
    unfinished = "the call was cut short" if call.outcome == "unfinished" else None
    return step.model_copy(
        update={
            "time": call.started,
            "call": call.number,
            "model": call.model,
            "usage": call.usage,
            "cost_usd": call.cost_usd,
            "error": call.error or unfinished,
        }
    )
