"""The trial of a task with an app or a user: one conversation, sealed beside the agent's files."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from worktrial.apps.dialogue import LiveDialogue
from worktrial.core.app import AppDied, RunningApp, States
from worktrial.core.conversation import (
    CONVERSATION_FILE,
    MAX_CHANGES,
    SEALED_FOLDER,
    STATE_FILE,
    Conversation,
    changes_between,
)
from worktrial.core.driver import Driver, LeftOut, Step, TrialContext
from worktrial.core.errors import Fault
from worktrial.core.places import remove_tree
from worktrial.core.sandbox import FileError, Sandbox, SubmissionRefused
from worktrial.core.task import ANSWER_FILE


@dataclass(frozen=True)
class ConversationDriver:
    files: Driver  # Stages the agent's sandbox, with an output/.

    @property
    def size(self) -> int:
        return self.files.size

    async def stage(self, sandbox: Sandbox, log: Path) -> str:
        return await self.files.stage(sandbox, log)

    async def drive(self, context: TrialContext) -> LeftOut:
        task, states = context.task, None
        collect = partial(context.download, f"{context.cwd}/output")
        async with _opened(context) as app:
            dialogue = LiveDialogue(context, app)
            try:
                await context.act(Step(task.instruction, task.solution, 1, collect, dialogue))
                await dialogue.settle()
                if app and not dialogue.death:
                    try:
                        states = await app.finish()
                    except AppDied as death:
                        dialogue.death, dialogue.ended = death, "app_died"
                left_out = dict(await collect(context.submission))
                has_files = any(context.submission.iterdir())
            finally:  # After a fault too, since the conversation shows what went wrong.
                dialogue.abandon()
                was_forged = await asyncio.to_thread(_seal, context, dialogue, states)
        if dialogue.death:
            raise await _blame(context, dialogue)
        if _gave_up_idle(dialogue, states, has_files):
            raise SubmissionRefused("the agent cut the conversation short, with nothing done")
        return left_out | ({SEALED_FOLDER: "is a name that worktrial keeps"} if was_forged else {})


def _gave_up_idle(dialogue: LiveDialogue, states: States | None, has_files: bool) -> bool:
    """Or an agent that crashes at once would pass every task in which it should refuse."""
    is_cut_short = dialogue.ended in (None, "derailed", "call_limit", "length_limit")
    has_acted = states is not None and states.before != states.after
    is_all_done = not dialogue.has_user and bool(dialogue.reached)  # It may only have had to look.
    return is_cut_short and not (has_acted or has_files or is_all_done)


@contextlib.asynccontextmanager
async def _opened(context: TrialContext) -> AsyncIterator[RunningApp | None]:
    async with contextlib.AsyncExitStack() as stack:
        app, running = context.task.app, None
        try:
            if app:
                opening = app.open(context.open_sandbox, context.limits)
                running = await stack.enter_async_context(opening)
        except FileError as error:  # No agent has been near it.
            raise Fault("app", f"the app did not start: {error}") from None
        yield running


async def _blame(context: TrialContext, dialogue: LiveDialogue) -> Exception:
    """The agent's, if its calls kill a fresh app too, and none at all do not."""
    calls, fault = dialogue.reached, Fault("app", f"the app died: {dialogue.death}")
    if not calls or calls[-1][0].party == "user":
        return fault
    if await _survives(context, dialogue, len(calls)):
        return fault
    if not await _survives(context, dialogue, 0):
        return fault
    return SubmissionRefused(
        f"the agent's calls killed the app ({dialogue.death}). They killed a fresh one too, and "
        f"one with no calls was fine. The last was to {calls[-1][0].name}"
    )


async def _survives(context: TrialContext, dialogue: LiveDialogue, calls: int) -> bool:
    async with _opened(context) as app:
        assert app is not None
        try:
            for tool, arguments in dialogue.reached[:calls]:
                await app.call(tool, arguments)
            await app.finish()
        except AppDied:
            return False
    return True


def _seal(context: TrialContext, dialogue: LiveDialogue, states: States | None) -> bool:
    """Returns whether the agent had left something under the same name."""
    root = context.submission
    root.mkdir(exist_ok=True)
    if was_forged := (folder := root / SEALED_FOLDER).exists():
        remove_tree(folder) if folder.is_dir() else folder.unlink()
    folder.mkdir()
    listed, more = None, 0
    if states and states.after is not None:
        (root / STATE_FILE).write_bytes(json.dumps(states.after, ensure_ascii=False).encode())
        changes = changes_between(*states)
        listed, more = tuple(islice(changes, MAX_CHANGES)), sum(1 for _ in changes)
    conversation = Conversation(
        instruction=context.task.instruction,
        events=tuple(dialogue.events),
        ended=dialogue.ended or "stopped",
        changes=listed,
        more_changes=more,
    )
    written = json.dumps(conversation.model_dump(), ensure_ascii=False, indent=1)
    (root / CONVERSATION_FILE).write_bytes(written.encode())
    if (replies := conversation.said()) and replies[-1] and not (root / ANSWER_FILE).exists():
        (root / ANSWER_FILE).write_bytes(replies[-1].encode())
    return was_forged
