"""The turns of an agent that is launched: it is started once for each, in the same sandbox."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from worktrial.apps.dialogue import MAX_SAID
from worktrial.core.agent import FindsReply, Harness, Job
from worktrial.core.app import Dialogue
from worktrial.core.conversation import Said
from worktrial.core.sandbox import Command, Exit, Sandbox
from worktrial.core.text import shorten
from worktrial.core.trajectory import Step
from worktrial.core.units import MB
from worktrial.runner.conversing import as_messages, transcript
from worktrial.store.trial import TryFolder

_MAX_PRINTED = 4 * MB  # Of one turn's output, the end is kept.


@dataclass
class Launches:
    harness: Harness
    launch: Callable[[Job], Awaitable[Command]]
    job: Job  # Its prompt holds the standing orders.
    home: Sandbox
    instruction: str
    dialogue: Dialogue
    folder: TryFolder
    ended: Exit | None = None  # Of its last turn. None if it was stopped in one.
    _turns: int = 0

    async def take_turn(self, message: str) -> str | None:
        self._turns, self.ended = self._turns + 1, None
        command = await self._command(message)
        printed = bytearray()
        with self.folder.stdout.open("ab", 0) as out, self.folder.stderr.open("ab", 0) as err:

            def hear(data: bytes) -> None:
                out.write(data)
                printed.extend(data)
                del printed[:-_MAX_PRINTED]

            self.ended = await self.home.run(command, hear, err.write)
        reply = printed.decode(errors="replace")
        if isinstance(self.harness, FindsReply):
            return None if self.ended.code else self.harness.reply(reply)
        if self.ended.code and not self.dialogue.has_user:
            # With nobody to answer, its words are graded as its files are: as it left them.
            self.dialogue.events.append(Said(by="agent", text=shorten(reply.strip(), MAX_SAID)))
        return None if self.ended.code else reply

    async def _command(self, message: str) -> Command:
        job, events = self.job, self.dialogue.events
        if not self.dialogue.has_user:
            self.folder.add_prompt(job.prompt)
            return await self.launch(job)
        resumes = self._turns > 1 and self.harness.traits.resumes
        prompt = transcript(events[-1:]) if resumes else f"{job.prompt}\n{transcript(events)}"
        if self._turns == 1:
            self.folder.add_prompt(prompt)
        else:
            self.folder.add_tool_step(Step(source="user", message=message))
        command = await self.launch(replace(job, prompt=prompt, resumes=resumes, has_user=True))
        if self.harness.traits.resumes:
            return command
        told = await self._tell(message, as_messages(self.instruction, events))
        return replace(command, env={**command.env, **told})

    async def _tell(self, message: str, messages: Sequence[dict[str, str]]) -> dict[str, str]:
        """For a program that would rather not take its prompt apart."""
        path = f"{self.home.machine.env['HOME']}/.worktrial-messages.json"
        await self.home.files.write(path, json.dumps(messages).encode())
        return {
            "WORKTRIAL_TURN": str(self._turns),
            "WORKTRIAL_MESSAGE": message.replace("\0", ""),
            "WORKTRIAL_MESSAGES": path,
        }
