"""The usual trial: the agent gets input/ and an empty output/, which becomes the submission."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from worktrial.core.driver import Driver, LeftOut, TrialContext
from worktrial.core.sandbox import Sandbox
from worktrial.core.task import NO_FILES, stage_input
from worktrial.core.tree import Tree
from worktrial.tasks.setup import Setup


@dataclass(frozen=True)
class InputDriver:
    input: Tree = NO_FILES
    setup: Setup | None = None
    workspace: Driver | None = None  # The agent then starts in that, and it gives the submission.

    @property
    def size(self) -> int:
        parts = self.input, self.setup and self.setup.files, self.workspace
        return sum(part.size for part in parts if part)

    async def stage(self, sandbox: Sandbox, log: Path) -> str:
        cwd = await stage_input(self.input, sandbox)
        start = await self.workspace.stage(sandbox, log) if self.workspace else cwd
        if self.setup:
            await self.setup.run(sandbox, cwd, log)
        return start

    async def drive(self, context: TrialContext) -> LeftOut:
        if self.workspace:
            return await self.workspace.drive(context)
        return await context.act_once(partial(context.download, f"{context.cwd}/output"))
