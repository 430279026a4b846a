"""A trajectory as one numbered list, in which a sub-agent's steps follow the call that began it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from pathlib import Path
from typing import Any

from PIL import Image

from worktrial.core.trajectory import Observation, Step, ToolCall, Trajectory
from worktrial.viewer.files import first_bytes, picture_type, plain_path

MAX_BARS = 160
_BRIDGE_SCALE = 1000  # The desktop bridge counts from 0 to this, whatever the screen's size.
_BRIDGE_TOOL = re.compile(r"(^|[_.])(click|drag|mouse_move|scroll)$")


@dataclass(frozen=True)
class Pointer:
    """Where a call acted, in percent of the last picture that the agent had seen."""

    image: str
    x: float
    y: float
    start: tuple[float, float] | None  # Of a drag.


@dataclass(frozen=True)
class NumberedStep:
    number: int
    step: Step
    depth: int  # Of sub-agents.
    parent: int | None  # The step that started its agent.
    screen: str | None  # The last picture before it.

    @cached_property
    def calls(self) -> list[tuple[ToolCall | None, list[Observation]]]:
        """Each with its results. Results that answer none come last."""
        results = self.step.observations
        calls: list[tuple[ToolCall | None, list[Observation]]] = [
            (call, [seen for seen in results if seen.call_id == call.id])
            for call in self.step.tool_calls
        ]
        ids = {call.id for call in self.step.tool_calls}
        stray = [seen for seen in results if seen.call_id not in ids]
        return [*calls, (None, stray)] if stray else calls

    def calls_to_show(
        self, most: int, wanted: str
    ) -> list[tuple[ToolCall | None, list[Observation]]]:
        """Of too many, those that hold the `wanted` text."""

        def lacks(number: int) -> bool:
            call, results = self.calls[number]
            texts = [*(_texts_of(call) if call else ()), *(seen.content for seen in results)]
            return not any(wanted.lower() in text.lower() for text in texts)

        return [self.calls[n] for n in sorted(sorted(range(len(self.calls)), key=lacks)[:most])]

    @property
    def failed(self) -> bool:
        return bool(self.step.error) or any(seen.is_error for seen in self.step.observations)

    @property
    def _texts(self) -> list[str]:
        step = self.step
        parts = [step.message, step.reasoning, step.error or ""]
        parts += [text for call in step.tool_calls for text in _texts_of(call)]
        return [*parts, *(seen.content for seen in step.observations)]

    @cached_property
    def text(self) -> str:
        """All that can be searched."""
        return "\n".join(filter(None, self._texts))

    @property
    def longest(self) -> int:
        return max(map(len, self._texts))


@dataclass(frozen=True)
class Bar:
    first: int
    last: int
    tokens: int
    failed: bool


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _texts_of(call: ToolCall) -> list[str]:
    return [call.name, *map(as_text, call.arguments.values())]


def images_of(step: Step) -> list[str]:
    return [*step.images, *(image for seen in step.observations for image in seen.images)]


class Timeline:
    def __init__(self, trajectory: Trajectory | None, folder: Path | None) -> None:
        self.folder = folder
        self.moments: list[NumberedStep] = []
        self._add(trajectory.steps if trajectory else [], 0, None)

    def _add(self, steps: list[Step], depth: int, parent: int | None) -> None:
        screen = None
        for step in steps:
            screen = step.images[-1] if step.images else screen
            number = len(self.moments) + 1
            self.moments.append(NumberedStep(number, step, depth, parent, screen))
            for inner in step.subagents.values():
                self._add(inner, depth + 1, number)
            screen = next(reversed(images_of(step)), screen)

    @cached_property
    def images(self) -> set[str]:
        return {image for moment in self.moments for image in images_of(moment.step)}

    @cached_property
    def bars(self) -> list[Bar]:
        """Tokens over the whole trajectory. In a long one, a bar stands for several steps."""
        width = -(-len(self.moments) // MAX_BARS) or 1
        parts = (self.moments[n : n + width] for n in range(0, len(self.moments), width))
        return [
            Bar(
                first=part[0].number,
                last=part[-1].number,
                tokens=sum(moment.step.usage.tokens for moment in part if moment.step.usage),
                failed=any(moment.failed for moment in part),
            )
            for part in parts
        ]

    @cached_property
    def failures(self) -> list[NumberedStep]:
        return [moment for moment in self.moments if moment.failed]

    def seconds_at(self, moment: NumberedStep) -> float | None:
        start, then = self.moments[0].step.time, moment.step.time
        return max(then.timestamp() - start.timestamp(), 0) if start and then else None

    def matching(self, text: str) -> Iterator[NumberedStep]:
        wanted = text.lower()
        return (moment for moment in self.moments if wanted in moment.text.lower())

    def picture(self, name: str) -> Path | None:
        """None unless the trajectory names it, and it is a picture within the folder."""
        path = plain_path(self.folder, name) if self.folder and name in self.images else None
        return path if path and path.is_file() and picture_type(first_bytes(path, 16)) else None

    def pointer(self, moment: NumberedStep, call: ToolCall) -> Pointer | None:
        given = call.arguments
        given = given["action"] if isinstance(given.get("action"), dict) else given
        place = _pair(given.get("coordinate")) or _pair([given.get("x"), given.get("y")])
        path = self.picture(moment.screen) if place and moment.screen else None
        if not (place and path and moment.screen):
            return None
        is_ours = "coordinate" in given and "action" not in given and _BRIDGE_TOOL.search(call.name)
        size = (_BRIDGE_SCALE, _BRIDGE_SCALE) if is_ours else _size_of(path)
        if size is None or not all(0 <= at <= side for at, side in zip(place, size, strict=True)):
            return None

        def in_percent(point: tuple[float, float]) -> tuple[float, float]:
            return round(100 * point[0] / size[0], 2), round(100 * point[1] / size[1], 2)

        start = _pair(given.get("start_coordinate"))
        return Pointer(moment.screen, *in_percent(place), start and in_percent(start))


def _pair(value: Any) -> tuple[float, float] | None:
    if not (isinstance(value, list) and len(value) == 2):
        return None
    usable = all(isinstance(n, int | float) and abs(n) < 1e9 and isfinite(n) for n in value)
    return (value[0], value[1]) if usable else None


def _size_of(path: Path) -> tuple[int, int] | None:
    """From its header alone."""
    try:
        with Image.open(path, formats=["PNG", "JPEG", "GIF", "WEBP"]) as image:
            return image.size
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
