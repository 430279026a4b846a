"""One task's app, and its reward: both are the checkout's own code, each in a fresh sandbox."""

import contextlib
import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from worktrial.contrib.tau.worker import Ask, Worker
from worktrial.plugins import (
    AppDied,
    Conversation,
    Fault,
    Grading,
    Limits,
    RunningApp,
    States,
    Tool,
    ToolResult,
    Verdict,
    output_file,
)
from worktrial.plugins.sandboxes import OpenSandbox
from worktrial.plugins.tasks import (
    CONVERSATION_FILE,
    MAX_CHANGES,
    STATE_FILE,
    Called,
    StateComparison,
    changes_between,
)
from worktrial.plugins.text import MB, shorten

MAX_SEALED = 512 * MB
# In the sealed state: the calls that the app was given, which are not all that were tried.
_CALLS = "$calls"


@dataclass(frozen=True)
class Rules:
    """When their runner cuts a conversation short, which scores 0."""

    max_steps: int
    # Only τ²-bench has this. It also counts the user's messages and the tools' answers as steps.
    max_errors: int | None = None

    @property
    def turns(self) -> int:
        return self.max_steps if self.max_errors is None else self.max_steps // 2

    def breach(self, calls: int, errors: int, replies: int) -> str | None:
        if self.max_errors is None:
            steps, most = calls + replies, self.max_steps
        elif errors >= self.max_errors:
            return f"{errors} calls failed, and the benchmark stops at {self.max_errors}"
        else:  # The user speaks first, and the step that reaches the limit is already too late.
            steps, most = 1 + 2 * (calls + replies), self.max_steps - 1
        return f"it took {steps} steps, and the benchmark allows {most}" if steps > most else None


@dataclass(frozen=True)
class TauApp:
    worker: Worker
    task: dict[str, Any]
    rules: Rules

    @contextlib.asynccontextmanager
    async def open(self, open_sandbox: OpenSandbox, limits: Limits) -> AsyncIterator[RunningApp]:
        async with self.worker.open(open_sandbox, limits) as ask:
            try:
                listed = await ask("start", task=self.task)
            except AppDied as death:
                raise Fault("app", f"the app did not start: {death}") from None
            tools = [
                Tool(one["name"], one["description"], one["parameters"], party)
                for party in ("agent", "user")
                for one in (schema["function"] for schema in listed.get(party, ()))
            ]
            yield _Running(ask, self.rules, tools)


@dataclass
class _Running:
    ask: Ask
    rules: Rules
    tools: Sequence[Tool]
    calls: list[dict[str, Any]] = field(default_factory=list)
    errors: int = 0

    async def call(self, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        self.calls.append({"by": tool.party, "tool": tool.name, "arguments": arguments})
        result = ToolResult(**await self.ask("call", **self.calls[-1]))
        self.errors += result.is_error
        is_lost = self.rules.breach(len(self.calls), self.errors, 0) is not None
        return result._replace(ends=result.ends or is_lost)

    async def finish(self) -> States:
        # The calls are in both, so that they are not listed as a change.
        states = (await self.ask("finish"))["states"]
        return States(*(state | {_CALLS: self.calls} for state in states))


@dataclass(frozen=True)
class Reward:
    app: TauApp

    async def judge(self, grading: Grading) -> Verdict:
        sealed = grading.submission
        talk = Conversation.read(output_file(sealed, CONVERSATION_FILE, MAX_SEALED))
        # A call that a disturbance made fail is nobody's step, and nobody's error.
        tried = [e for e in talk.events if isinstance(e, Called) and e.disturbed != "failed"]
        tried = [call for call in tried if call.disturbed != "failed"]  # No mistake of the agent's.
        errors, said = sum(call.is_error for call in tried), talk.said()
        if breach := self.app.rules.breach(len(tried), errors, len(said)):
            return Verdict(0.0, breach)
        if talk.ended not in ("user", "tool", "reply"):
            return Verdict(0.0, f"the conversation was cut short ({talk.ended.replace('_', ' ')})")
        calls = json.loads(output_file(sealed, STATE_FILE, MAX_SEALED).read_bytes())[_CALLS]
        try:
            graded = await self._grade(grading, calls, said)
        except AppDied as death:
            return await self._blame(grading, calls, said, death)
        misses = graded["misses"]
        if "states" in graded:
            comparison = _compared(*graded["states"])
            StateComparison.beside(grading.log).write_bytes(comparison.model_dump_json().encode())
            misses = [_first_difference(comparison)] * graded["is_state_wrong"] + misses
        return Verdict(graded["reward"], "; ".join(misses) or f"its reward is {graded['reward']:g}")

    async def _grade(self, grading: Grading, calls: list[Any], said: list[str]) -> dict[str, Any]:
        async with self.app.worker.open(grading.open_sandbox, grading.limits) as ask:
            return await ask("grade", task=self.app.task, calls=calls, said=said)

    async def _blame(
        self, grading: Grading, calls: list[Any], said: list[str], death: AppDied
    ) -> Verdict:
        """The agent's, if its calls break the evaluator twice, and none at all do not."""
        fault = Fault("grader", f"the benchmark's evaluator failed: {death}")
        try:
            await self._grade(grading, [], [])
        except AppDied:
            raise fault from None
        try:
            await self._grade(grading, calls, said)
        except AppDied:
            return Verdict(0.0, f"on these calls alone, {fault}", broke_grader=True)
        raise fault


def _compared(start: Any, right: Any, found: Any) -> StateComparison:
    expected, differences = changes_between(start, right), changes_between(right, found)
    return StateComparison(
        expected=tuple(islice(expected, MAX_CHANGES)),
        differences=tuple(islice(differences, MAX_CHANGES)),
        more_expected=sum(1 for _ in expected),
        more_differences=sum(1 for _ in differences),
    )


def _first_difference(comparison: StateComparison) -> str:
    if not comparison.differences:
        return "the state differs in how a number is written, such as 250.0 for 250"
    first, *others = comparison.differences
    right, found = (shorten(json.dumps(value), 100) for value in (first.before, first.after))
    what = {"added": "should not be there", "removed": "is missing"}
    more = f" (and {len(others) + comparison.more_differences} more)" if others else ""
    place = ".".join(map(str, first.place))
    return f"{place} {what.get(first.kind, f'is {found}, not {right}')}{more}"
