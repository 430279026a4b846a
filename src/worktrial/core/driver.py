"""How a task takes a trial through: stage a sandbox, have the agent work, collect what it left."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from worktrial.core.app import Dialogue, OpenChat
from worktrial.core.sandbox import MAX_FILES, Exit, OpenSandbox, Sandbox
from worktrial.core.settings import Limits

if TYPE_CHECKING:
    from worktrial.core.task import Solution, Task

LeftOut = Mapping[str, str]  # The paths that a submission lacks, each with the reason.
# Copies the agent's work, as it is now, into an empty folder on the host.
Collect = Callable[[Path], Awaitable[LeftOut]]


@dataclass(frozen=True)
class Step:
    """What an agent is started for once. It remembers nothing of an earlier step."""

    instruction: str
    solution: "Solution | None" = None
    share: float = 1.0  # Of the trial's time.
    collect: Collect | None = None  # For `submit`, and to keep work that a fault cuts short.
    dialogue: Dialogue | None = None  # The app and the user, if the task has either.


@dataclass(frozen=True)
class TrialContext:
    """All that a driver may use."""

    task: "Task"
    sandbox: Sandbox  # Staged.
    cwd: str
    limits: Limits
    agent: Callable[["TrialContext", Step], Awaitable[object]]
    open_sandbox: OpenSandbox  # Always a fresh one.
    submission: Path  # An empty folder on the host, for all that grading will need.
    log: Path
    # False for a stand-in, such as the task's solution. It has one turn, and the user's tools too.
    meets_user: bool = False
    open_user: OpenChat | None = None  # If the task's user is a model.

    async def act(self, step: Step) -> None:
        """Have the agent work. If that ends the trial, this raises what a driver must let pass."""
        await self.agent(self, step)
        if not self.task.environment.is_live:
            await self.sandbox.kill_all()

    async def act_once(self, collect: Collect) -> LeftOut:
        """The whole trial of most tasks."""
        await self.act(Step(self.task.instruction, self.task.solution, collect=collect))
        return await collect(self.submission)

    async def download(
        self,
        folder: str,
        destination: Path,
        exclude: Sequence[str] = (),
        more_bytes: int = 0,
        more_files: int = 0,
    ) -> LeftOut:
        """Copy a folder of the agent's, within the trial's limit on output and so much more."""
        task, limits = self.task, self.limits
        max_bytes = task.max_output(limits) + more_bytes
        max_files = MAX_FILES * (1 + 2 * len(task.contents.reference.entries) // MAX_FILES)
        files = self.sandbox.files
        return await files.download(folder, destination, max_bytes, exclude, max_files + more_files)


class Driver(Protocol):
    @property
    def size(self) -> int:
        """The bytes that staging puts into a sandbox."""

    async def stage(self, sandbox: Sandbox, log: Path) -> str:
        """Make a fresh sandbox ready, and return the folder in which the agent starts."""

    async def drive(self, context: TrialContext) -> LeftOut:
        """Call `context.act` once or more, and fill `context.submission`.

        `SubmissionRefused` and `FileError` are the agent's doing, and score 0.
        """


async def run_solution(context: TrialContext, step: Step) -> Exit | None:
    """Stands in for the agent, if the step has a solution."""
    if step.solution is None:
        return None
    command = await step.solution.stage(context.sandbox, context.cwd)
    return await context.sandbox.run(replace(command, timeout=context.limits.time * step.share))
