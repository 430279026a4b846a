"""The two agents that test a task: one that must pass it, and one that must not."""

from collections.abc import Mapping
from pathlib import Path

from worktrial.core.agent import AgentSettings, Job, Traits
from worktrial.core.sandbox import Command, Platform, Sandbox
from worktrial.core.text import Notify


class Oracle:
    """Runs the task's own solution."""

    traits = Traits(needs_solution=True)
    version: str | None = None

    def __init__(self, agent: AgentSettings) -> None:
        pass

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        return {}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        assert job.solution is not None
        return await job.solution.stage(sandbox, job.cwd)


class Noop:
    """Does nothing."""

    traits = Traits()
    version: str | None = None

    def __init__(self, agent: AgentSettings) -> None:
        pass

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        return {}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        return Command(sandbox.platform.in_shell("exit 0"))
