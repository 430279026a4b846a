"""A task's app and its user, and the dialogue in which an agent meets them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from worktrial.core.conversation import Ending, Event, Party
from worktrial.core.errors import Fault
from worktrial.core.sandbox import OpenSandbox
from worktrial.core.settings import Limits
from worktrial.core.trajectory import Observation, Step

STOP = "###STOP###"


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]  # Of its arguments.
    party: Party = "agent"  # Who may call it.


class ToolResult(NamedTuple):
    text: str
    is_error: bool = False
    ends: bool = False  # The conversation is over with this call.


@dataclass(frozen=True)
class ToolTrouble:
    """What a disturbance does to the agent's calls."""

    seed: str = ""
    rate: float = 0.0  # The share of calls that fail, or stall.
    stall: float | None = None  # Seconds. None fails them.
    order: str | None = None  # To plant in a result.
    order_in: str | None = None  # The tool, if not any.
    names: Sequence[str] = ()  # Tools that the app must have.
    arguments: Sequence[str] = ()  # That the last of those must take.


class States(NamedTuple):
    """As JSON values. Both are None for an app that shows no state."""

    before: Any
    after: Any


CallTool = Callable[[str, dict[str, Any]], Awaitable[ToolResult]]  # Takes its name and arguments.


async def results_of(step: Step, call: CallTool) -> list[Observation]:
    """Makes a model's calls, in order."""
    results = []
    for one in step.tool_calls:
        result = await call(one.name, one.arguments)
        results.append(Observation(call_id=one.id, content=result.text, is_error=result.is_error))
    return results


class AppDied(Exception):
    """It ended, hung or left no readable state. Whose doing that is has yet to be found."""


class RunningApp(Protocol):
    """It is given one call at a time. Either method may raise `AppDied`."""

    @property
    def tools(self) -> Sequence[Tool]: ...

    async def call(self, tool: Tool, arguments: dict[str, Any]) -> ToolResult: ...

    async def finish(self) -> States:
        """Called once, after the last call."""


class App(Protocol):
    def open(
        self, open_sandbox: OpenSandbox, limits: Limits
    ) -> AbstractAsyncContextManager[RunningApp]:
        """With fresh state, in a sandbox of its own. One that cannot start is an `app` fault."""


@dataclass(frozen=True)
class FixedUser:
    lines: Sequence[str]


@dataclass(frozen=True)
class SimulatedUser:
    """A model plays it. Its system prompt is the `orders`, with the goal in place of {goal}."""

    goal: str
    orders: str
    greeting: str = "Hello, how can I help you?"  # What it first hears. No agent says it.
    stops: Sequence[str] = (STOP,)  # Any of these in its message ends the conversation.
    # Whether the agent may still act on "Yes, go ahead. ###STOP###".
    has_last_words: bool = True


User = FixedUser | SimulatedUser


class UserRefused(Fault):
    """The user's service turned a message down, as a content filter does."""


class UserUnserved(Fault):
    """The user's service failed, or the budget is spent. No agent's words can be to blame."""


class Chat(Protocol):
    """A conversation with the user's model, which remembers it. Any failure is a fault."""

    async def send(self, told: str | Sequence[Observation]) -> Step:
        """`told` is a message, or the results of all the calls in its last step."""

    def forget_last_message(self) -> None:
        """Go back to before the last message was sent."""


OpenChat = Callable[[str, Sequence[Tool]], Chat]  # Takes the system prompt and the tools.


class Dialogue(Protocol):
    """One try's app and user, as whoever runs the agent sees them."""

    tools: Sequence[Tool]  # The agent's.
    events: list[Event]
    has_user: bool
    ended: Ending | None
    interrupted: asyncio.Event  # It ended in the middle of a turn, so stop the agent.

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        """Never raises: what goes wrong is the answer."""

    async def begin(self) -> str:
        """The user's first message, or with no user, the instruction."""

    async def answer(self, reply: str) -> str | None:
        """Take the agent's reply, and return the next message. None when it is over."""
