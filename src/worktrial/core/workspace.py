"""What an agent works in, where that is something else than input/ and output/."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from worktrial.core.driver import Driver
from worktrial.core.sandbox import OpenSandbox, Sandbox
from worktrial.core.settings import Settings
from worktrial.core.text import Notify
from worktrial.core.tree import Tree

if TYPE_CHECKING:
    from worktrial.core.task import Solution


class Workspace(Driver, Protocol):
    """What a `worktrial.workspaces` entry point names, for `workspace:` in a task.yaml."""

    settings_model: type[Settings]

    def __init__(self, settings: Any, folder: Path, notify: Notify) -> None:
        """`folder` is the task's. Raises a `SettingError`, and runs none of the task's code."""

    @property
    def identity(self) -> object:
        """Of all that the agent finds there, as a JSON value."""

    @property
    def private(self) -> Sequence[Path]:
        """Where on the host the answer may lie."""

    async def mounts(self, open_sandbox: OpenSandbox, machine: object) -> Mapping[str, Path]:
        """Host folders that the task's sandboxes need, built on first use.

        `machine` is a JSON value that tells kinds of sandbox apart.
        """

    def solution(self, files: Tree, script: "Solution | None") -> "Solution | None":
        """From the task's solution/, and its solve.sh if it has one."""

    async def find_answer(self, sandbox: Sandbox, right: Tree) -> str | None:
        """Where a staged sandbox holds what this passing submission adds, for `task check`."""
