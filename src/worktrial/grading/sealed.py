"""What the checks of a conversation share: the sealed record of it, and a fresh app to ask."""

import asyncio
import json
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from worktrial.core.app import AppDied, Tool
from worktrial.core.check import ListedCall
from worktrial.core.conversation import CONVERSATION_FILE, Conversation
from worktrial.core.errors import Fault, suggest
from worktrial.core.sandbox import FileError
from worktrial.core.task import Grading
from worktrial.core.text import shorten


def sealed_file(grading: Grading, name: str) -> Path | None:
    """In any other task, the agent could have written it."""
    entry = grading.submission.files.find(name) if grading.task.converses else None
    return entry.source if entry else None


async def conversation_of(grading: Grading) -> Conversation:
    if (path := sealed_file(grading, CONVERSATION_FILE)) is None:
        raise Fault("grader", "no conversation was sealed with this submission", lasting=True)
    return await asyncio.to_thread(Conversation.read, path)


@dataclass(frozen=True)
class Replay:
    tools: Sequence[Tool]
    before: str  # As JSON, which takes a fraction of the memory.
    after: str


@dataclass
class _Once:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    replay: Replay | None = None


# By the app and not by the check, since a locked check is made anew for every grade.
_replays: dict[int, dict[str, _Once]] = {}


async def replay(grading: Grading, calls: Sequence[ListedCall] = ()) -> Replay:
    """What a fresh app makes of these calls. It is asked once for all the trials of a task."""
    app = grading.task.app
    if id(app) not in _replays:
        weakref.finalize(app, _replays.pop, id(app))
    once = _replays.setdefault(id(app), {}).setdefault(repr(list(calls)), _Once())
    async with once.lock:
        try:
            once.replay = once.replay or await _replay(grading, calls)
        except (AppDied, FileError) as death:
            raise Fault("app", f"a fresh app failed: {death}") from None
        return once.replay


async def _replay(grading: Grading, calls: Sequence[ListedCall]) -> Replay:
    assert grading.task.app is not None
    async with grading.task.app.open(grading.open_sandbox, grading.limits) as app:
        for number, call in enumerate(calls, start=1):
            result = await app.call(tool_named(call.tool, app.tools), call.arguments)
            if result.is_error:
                failure = f"listed call {number}, to {call.tool}, fails on a fresh app"
                raise Fault("task", f"{failure}: {shorten(result.text, 300)}", lasting=True)
        before, after = await app.finish()
        return Replay(app.tools, json.dumps(before), json.dumps(after))


def tool_named(name: str, tools: Sequence[Tool]) -> Tool:
    if found := next((tool for tool in tools if tool.name == name), None):
        return found
    mend = suggest(name, (tool.name for tool in tools))
    raise Fault("task", f"the app has no tool '{name}'. {mend}", lasting=True)
