"""The usual workspace: input/, and an empty output/ that becomes the submission."""

from dataclasses import dataclass
from pathlib import Path

from worktrial.core.sandbox import Sandbox
from worktrial.core.task import Workplace
from worktrial.core.tree import Tree


@dataclass(frozen=True)
class InputStager:
    input: Tree

    @property
    def size(self) -> int:
        return self.input.size

    async def stage(self, sandbox: Sandbox, log: Path) -> Workplace:
        workspace = sandbox.machine.workspace
        await sandbox.files.upload(self.input, f"{workspace}/input")
        await sandbox.files.make_folder(f"{workspace}/output")
        return Workplace(cwd=workspace, submission=f"{workspace}/output")
