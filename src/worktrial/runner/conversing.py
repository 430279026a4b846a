"""An agent's side of a dialogue: how it reaches the app, what it is told, and its turns."""

import contextlib
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TYPE_CHECKING

from worktrial.core.app import CallTool, Dialogue, results_of
from worktrial.core.clock import Clock
from worktrial.core.conversation import Event, Said
from worktrial.core.records import Stop
from worktrial.core.sandbox import Sandbox
from worktrial.gateway.meter import Meter

if TYPE_CHECKING:
    from worktrial.bridges.host import BridgeHost
    from worktrial.gateway.thread import Thread

TakeTurn = Callable[[str], Awaitable[str | None]]  # From a message to a reply. None if it stopped.

_APP = (
    "The task's tools are on the MCP server `app`. If you have no MCP, the command `tool` lists "
    "them, and `tool NAME 'JSON'` calls one."
)
_USER = (
    "You are talking with a user. End each turn with your message to them, which is all that they "
    "see. Their answer starts your next turn."
)


async def converse(dialogue: Dialogue, clock: Clock, meter: Meter | None, turn: TakeTurn) -> None:
    """The user's time is not the agent's."""
    with clock.stopped():
        message: str | None = await dialogue.begin()
    while message is not None:
        reply = await turn(message)
        if reply is None or (meter and meter.fault(ran_out_of_time=False)):
            return
        if meter and meter.cutoff:  # What it prints then is an error, and no reply.
            return
        with clock.stopped():
            message = await dialogue.answer(reply)


def stop_of(dialogue: Dialogue | None) -> Stop | None:
    """If it was the dialogue that stopped the agent."""
    if dialogue is None or dialogue.ended is None:
        return None
    if dialogue.ended.endswith("_limit"):
        return "turn_limit"
    return "finished" if dialogue.interrupted.is_set() else None


async def model_turn(thread: "Thread", dialogue: Dialogue, message: str) -> str | None:
    """For a model that is asked directly, and calls the app's tools as its own."""
    step = await thread.send(message)
    while step and step.tool_calls:
        results = await results_of(step, dialogue.call)
        step = None if dialogue.ended else await thread.send(results)
    return step.message if step else None


def briefing(dialogue: Dialogue) -> list[str]:
    """For an agent that is launched."""
    return [_APP] * bool(dialogue.tools) + [_USER] * dialogue.has_user


def transcript(events: Sequence[Event]) -> str:
    """As the agent saw it. The heading also keeps a CLI from reading "/exit" as a command."""
    parts = []
    for event in events:
        if isinstance(event, Said):
            parts.append(f"{'The user says' if event.by == 'user' else 'You said'}:\n{event.text}")
        elif event.by == "agent":
            given = json.dumps(event.arguments, ensure_ascii=False)
            outcome = "failed" if event.is_error else "gave"
            parts.append(f"You called {event.tool} {given}, which {outcome}:\n{event.result}")
    return "\n\n".join(parts) + "\n"


def as_messages(instruction: str, events: Sequence[Event]) -> list[dict[str, str]]:
    """In the form that chat APIs take."""
    roles = {"user": "user", "agent": "assistant"}
    said = [{"role": roles[e.by], "content": e.text} for e in events if isinstance(e, Said)]
    return [{"role": "system" if said else "user", "content": instruction}, *said]


@contextlib.asynccontextmanager
async def serve_app(host: "BridgeHost", dialogue: Dialogue, call: CallTool) -> AsyncIterator[str]:
    """Yields its path on the host's port."""
    from worktrial.bridges.app import AppBridge

    async with host.serve(AppBridge(dialogue.tools, call)) as path:
        yield path


async def app_variables(sandbox: Sandbox, address: str, path: str) -> dict[str, str]:
    """Installs the `tool` command. `address` is the bridges', as it is seen from the sandbox."""
    from worktrial.bridges.app import install_tool_command

    command = await install_tool_command(sandbox, int(address.rpartition(":")[2]), path)
    return command | {"WORKTRIAL_MCP_APP": address + path}
