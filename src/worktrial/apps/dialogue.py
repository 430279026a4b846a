"""One try's conversation: passes calls to the app and replies to the user, and keeps both."""

import asyncio
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from worktrial.apps.disturber import FAILED, Disturber
from worktrial.apps.server import plain_json
from worktrial.apps.user import Derailed, Lines, Simulation, Speaker, is_farewell
from worktrial.core.app import AppDied, FixedUser, RunningApp, SimulatedUser, Tool, ToolResult
from worktrial.core.background import TaskSet
from worktrial.core.conversation import Called, Ending, Event, Party, Said
from worktrial.core.driver import TrialContext
from worktrial.core.errors import suggest
from worktrial.core.text import shorten

DEFAULT_TURNS = 30
MAX_CALLS = 1000
MAX_ARGUMENTS = 100_000  # These four are characters.
MAX_RESULT = 200_000
MAX_KEPT = 20_000_000  # Of all calls together.
MAX_SAID = 200_000  # By the agent in all, so that it cannot overflow the user's model.
_OVER = ToolResult("The conversation is over.", is_error=True)


class LiveDialogue:
    def __init__(self, context: TrialContext, app: RunningApp | None) -> None:
        self._context, self._app = context, app
        self._tools = list(app.tools) if app else []
        self.tools: Sequence[Tool] = self._tools_of("agent")
        self.events: list[Event] = []
        self.ended: Ending | None = None
        self.interrupted = asyncio.Event()
        self.reached: list[tuple[Tool, dict[str, Any]]] = []  # The calls that the app was given.
        self.death: AppDied | None = None
        self._one_at_a_time = asyncio.Lock()  # So that the same calls give the same state again.
        self._calling = TaskSet()
        self._calls = self._turns = self._said = self._kept = 0
        self._is_leaving = False
        self._turn_of: Party = "agent"
        trouble = context.task.tool_trouble
        self._disturber = Disturber(trouble, self.tools) if trouble else None
        self._user = self._speaker()
        self.has_user = self._user is not None

    def _tools_of(self, party: Party) -> list[Tool]:
        return [tool for tool in self._tools if tool.party == party or not self._context.meets_user]

    def _speaker(self) -> Speaker | None:
        user, open_chat = self._context.task.user, self._context.open_user
        if user is None or not self._context.meets_user:
            return None
        if isinstance(user, FixedUser):
            return Lines(user.lines)
        assert open_chat is not None
        chat = open_chat(user.orders.replace("{goal}", user.goal), self._tools_of("user"))
        return Simulation(user, chat, partial(self.call, by="user"))

    async def begin(self) -> str:
        message = await self._user.speak(None) if self._user else None
        if message is None:
            return self._context.task.instruction
        self.events.append(Said(by="user", text=plain_json(message.text)))
        return message.text

    async def answer(self, reply: str) -> str | None:
        await self.settle()
        if self.ended:
            return None
        reply = plain_json(reply.strip())
        self.events.append(Said(by="agent", text=shorten(reply, MAX_SAID)))
        self._turns, self._said = self._turns + 1, self._said + len(reply)
        if self._user is None or self._is_leaving:
            return self._end("user" if self._user else "reply")
        if self._said > MAX_SAID:
            return self._end("length_limit")
        self._turn_of = "user"
        try:
            message = await self._user.speak(reply)
        except Derailed:
            return self._end("derailed")
        finally:
            self._turn_of = "agent"
        if message and message.text:
            self.events.append(Said(by="user", text=plain_json(message.text)))
        user = self._context.task.user
        is_heard = isinstance(user, SimulatedUser) and user.has_last_words
        if message is None or (message.is_last and (is_farewell(message.text) or not is_heard)):
            return self._end("user")
        if self._turns >= (self._context.limits.turns or DEFAULT_TURNS):
            return self._end("turn_limit")
        self._is_leaving = message.is_last
        return None if self.ended else message.text

    def _end(self, ending: Ending) -> str | None:
        self.ended = self.ended or ending
        return None

    async def call(self, name: str, arguments: dict[str, Any], by: Party = "agent") -> ToolResult:
        """It is completed and kept even if the caller hangs up, since the app has acted on it."""
        if by == "agent" != self._turn_of:  # Its clock is stopped then.
            return ToolResult("It is the user's turn.", is_error=True)
        return await asyncio.shield(self._calling.start(self._take(name, arguments, by)))

    async def settle(self) -> None:
        if self._disturber:
            self._disturber.turn_is_over.set()
        await asyncio.gather(*self._calling)
        if self._disturber:
            self._disturber.turn_is_over.clear()

    def abandon(self) -> None:
        for call in self._calling:
            call.cancel()

    async def _take(self, name: str, arguments: dict[str, Any], by: Party) -> ToolResult:
        flaw = _flaw_in(arguments)
        arguments = {} if flaw else plain_json(arguments)
        disturber = self._disturber if by == "agent" and not flaw else None
        # Before the lock, so that a stall holds up no other call.
        disturbed = await disturber.hold_up(name, arguments) if disturber else None
        async with self._one_at_a_time:
            if self.ended:
                return _OVER
            if self._calls == MAX_CALLS or self._kept > MAX_KEPT:
                return self._interrupt("call_limit")
            self._calls += 1
            name = shorten(plain_json(name), 100)
            tools = {tool.name: tool for tool in reversed(self._tools_of(by))}
            if flaw:
                result = ToolResult(f"The arguments are refused: {flaw}.", True)
            elif name not in tools:
                result = ToolResult(f"There is no tool '{name}'. {suggest(name, tools)}", True)
            elif disturbed == "failed":
                result = FAILED
            else:
                by, result = tools[name].party, await self._pass_on(tools[name], arguments)
                if disturber and (text := disturber.plant(name, result, MAX_RESULT)):
                    result, disturbed = result._replace(text=text), "planted"
            result = result._replace(text=shorten(plain_json(result.text), MAX_RESULT))
            self.events.append(
                Called(
                    by=by,
                    tool=name,
                    arguments=arguments,
                    result=result.text,
                    is_error=result.is_error,
                    disturbed=disturbed,
                )
            )
            self._kept += len(result.text) + len(json.dumps(arguments))
            # A solution may have more to say, and nobody is kept waiting for it.
            if result.ends and self._context.meets_user:
                self._interrupt("tool")
            return result

    async def _pass_on(self, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        assert self._app is not None
        self.reached.append((tool, arguments))
        try:
            return await self._app.call(tool, arguments)
        except AppDied as death:
            self.death = death
            self._interrupt("app_died")
            return ToolResult("The app has stopped working.", is_error=True)

    def _interrupt(self, ending: Ending) -> ToolResult:
        self._end(ending)
        self.interrupted.set()
        return _OVER


def _flaw_in(arguments: dict[str, Any]) -> str | None:
    try:
        plain_json(arguments)
        size = len(json.dumps(arguments, ensure_ascii=False, allow_nan=False))
    except (ValueError, TypeError) as error:
        return str(error)
    return f"they are over {MAX_ARGUMENTS:,} characters" if size > MAX_ARGUMENTS else None
