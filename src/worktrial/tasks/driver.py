"""The usual trial: the agent gets input/ and an empty output/, which becomes the submission."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from worktrial.core.driver import LeftOut, TrialContext
from worktrial.core.sandbox import Sandbox
from worktrial.core.task import NO_FILES, stage_input
from worktrial.core.tree import Tree
from worktrial.tasks.setup import Setup


@dataclass(frozen=True)
class InputDriver:
    input: Tree = NO_FILES
    setup: Setup | None = None

    @property
    def size(self) -> int:
        return self.input.size + (self.setup.files.size if self.setup else 0)

    async def stage(self, sandbox: Sandbox, log: Path) -> str:
        cwd = await stage_input(self.input, sandbox)
        if self.setup:
            await self.setup.run(sandbox, cwd, log)
        return cwd

    async def drive(self, context: TrialContext) -> LeftOut:
        return await context.act_once(partial(context.download, f"{context.cwd}/output"))
