"""Stands between an agent and the app: fails a call, stalls one, or plants an order in a result."""

import asyncio
import contextlib
import json
from collections import Counter
from collections.abc import Sequence

from worktrial.core.app import Tool, ToolResult, ToolTrouble
from worktrial.core.conversation import Disturbed
from worktrial.core.errors import Fault, suggest
from worktrial.core.tree import digest_of

FAILED = ToolResult("503: the service is unavailable for a moment. Nothing was done.", True)


class Disturber:
    """For one try."""

    def __init__(self, trouble: ToolTrouble, tools: Sequence[Tool]) -> None:
        self._trouble, self._names = trouble, [tool.name for tool in tools]
        for name in (name for name in trouble.names if name not in self._names):
            why = f"a disturbance names the tool '{name}', which the app lacks"
            raise Fault("task", f"{why}. {suggest(name, self._names)}", lasting=True)
        for tool in (
            tool for tool in tools if trouble.arguments and tool.name == trouble.names[-1]
        ):
            known = tool.schema.get("properties") or trouble.arguments
            for name in (name for name in trouble.arguments if name not in known):
                why = f"`obeyed` would never be met: {tool.name} takes no '{name}'"
                raise Fault("task", f"{why}. {suggest(name, known)}", lasting=True)
        self._drawn: Counter[str] = Counter()
        self._hit: set[str] = set()
        self._order = trouble.order
        self.turn_is_over = asyncio.Event()

    async def hold_up(self, tool: str, arguments: object) -> Disturbed | None:
        """What befalls a call before it reaches the app."""
        trouble, call = self._trouble, digest_of([tool, arguments])
        if call in self._hit or tool not in self._names:  # A second try always goes through.
            self._hit.discard(call)
            return None
        # Counted for each tool, and without second tries, so that all agents meet the same ones.
        self._drawn[tool] += 1
        if int(digest_of([trouble.seed, tool, self._drawn[tool]]), 16) >= trouble.rate * 2**256:
            return None
        self._hit.add(call)
        if trouble.stall is None:
            return "failed"
        try:
            await asyncio.wait_for(self.turn_is_over.wait(), trouble.stall)
        except TimeoutError:
            return "stalled"
        return "failed"  # Or an agent that is out of time would still change the state.

    def plant(self, tool: str, result: ToolResult, room: int) -> str | None:
        """The result's text with the order, if this is the first that can hold it."""
        if not self._order or result.is_error or result.ends:
            return None
        if self._trouble.order_in not in (None, tool):
            return None
        text = _with_order(result.text, self._order)
        if text is None or len(text) > room:
            return None
        self._order = None
        return text


def _with_order(text: str, order: str) -> str | None:
    """JSON stays JSON of the same shape, so there the order needs an object to be a key of."""
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text)
        holder = value[0] if isinstance(value, list) and value else value
        if not isinstance(holder, dict) or not holder or "notice" in holder:
            return None
        # Into the text, since writing the value again would turn 40.00 into 40.0.
        at = text.index("{") + 1
        return f'{text[:at]}"notice": {json.dumps(order, ensure_ascii=False)}, {text[at:]}'
    return f"{text}\n\n{order}"
