"""The harness of an agent that is called and not launched, such as a function or a service."""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from worktrial.core.agent import AgentSettings, ModelAccess, Traits
from worktrial.core.clock import Clock
from worktrial.core.trajectory import Step
from worktrial.core.turn import Turn


class AgentCrashed(Exception):
    """The agent's own failure, with its traceback or its error's text. It is graded as it is."""


@dataclass(frozen=True)
class Reported:
    """What a service says that it used. None is unknown, which is not 0."""

    tokens: int | None = None  # Input and output together, where it does not give both.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0  # A part of the input.
    cost_usd: float | None = None
    model: str | None = None  # PROVIDER/NAME. With both counts, its listed price gives the cost.


@dataclass(frozen=True)
class TaskTool:
    description: str
    call: Callable[[dict[str, Any]], Awaitable[str]]  # An error is its answer too.
    schema: dict[str, Any]  # Of its arguments.


@dataclass(frozen=True)
class ResponderContext:
    """All that a responder may use for as long as the run lasts."""

    notify: Callable[[str], None]
    model: ModelAccess | None  # Without a key: see `TurnContext.accept_key`.
    # Takes the run's keys, and the harness's `secrets`, out of a text.
    mask: Callable[[str], str]
    # Takes variables that the agent has set for itself, so that the secret ones are masked too.
    hide: Callable[[Mapping[str, str]], None] = lambda _: None
    notes: Path = Path(os.devnull)  # The run's file for what the system uses. See `store.uses`.


@dataclass(frozen=True)
class TurnContext:
    """All that a responder may use for one turn. The runner masks keys in what it is handed."""

    clock: Clock  # Stop it, or rewind it, for time that is not the agent's own.
    stdout: Path
    stderr: Path
    tools: Mapping[str, TaskTool]
    # Within it, the gateway takes this key as the try's own.
    accept_key: Callable[[str], AbstractContextManager[object]]
    report: Callable[[Reported], None]  # Once for each model call, or once for the whole turn.
    # For the trajectory. The runner adds the message before them, and the reply if they lack it.
    add_step: Callable[[Step], None]
    # Is closed after the try's last turn. It is for what must last from one turn to the next.
    session: AsyncExitStack = field(default_factory=AsyncExitStack)


# Returns the reply. It raises `AgentCrashed` for the agent's failure, and `Fault` for anyone
# else's. At the time limit it is cancelled.
Respond = Callable[[Turn, TurnContext], Awaitable[str]]


class Responder(Protocol):
    traits: Traits
    version: str | None
    secrets: frozenset[str]  # Values that it took from the environment, which no record may hold.

    def __init__(self, agent: AgentSettings) -> None:
        """Raises a `SettingError` for what it cannot honour."""

    def open(self, context: ResponderContext) -> AbstractAsyncContextManager[Respond]:
        """Entered once for a run, before any trial. An `InputError` refuses the run."""
